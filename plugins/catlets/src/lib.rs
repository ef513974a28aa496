//! The default Catlets. `plugins/build` compiles this once for each, with `--cfg catlet="NAME"`.

pub mod batch_insert;
pub mod hello_join;
pub mod share_join;
pub mod tenant_route;

#[cfg(catlet = "batch-insert")]
shardcat_sdk::export_catlet!(batch_insert::BatchInsert);
#[cfg(catlet = "hello-join")]
shardcat_sdk::export_catlet!(hello_join::HelloJoin);
#[cfg(catlet = "share-join")]
shardcat_sdk::export_catlet!(share_join::ShareJoin);
#[cfg(catlet = "tenant-route")]
shardcat_sdk::export_catlet!(tenant_route::TenantRoute);
