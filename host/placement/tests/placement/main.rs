mod collations;
#[path = "../../../plugin/tests/guest/mod.rs"]
mod guest;
mod layouts;

use std::collections::BTreeMap;
use std::fs;
use std::sync::Arc;

use shardcat_config::{Config, Problem};
use shardcat_placement::{Layout, RuleEngine};
use tempfile::TempDir;

const CLUSTER: &str = r#"[users.app]
password = "secret"
[groups.main]
primary = "127.0.0.1:3306"
user = "proxy"
password = "secret"
[nodes]
"dn$0-3" = { group = "main", database = "shop_$0-3" }
[schemas.shop.tables]
"#;

/// A configuration with these tables, beside the plugin `own.wasm`.
fn config(tables: &str, own: guest::Guest) -> (Config, TempDir) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("shardcat.toml");
    fs::write(folder.path().join("own.wasm"), own.bytes()).unwrap();
    fs::write(&path, format!("{CLUSTER}{tables}")).unwrap();
    (shardcat_config::load(&path).unwrap().config, folder)
}

fn build(tables: &str, own: guest::Guest) -> Result<BTreeMap<String, Arc<Layout>>, Vec<Problem>> {
    let (config, _folder) = config(tables, own);
    RuleEngine::new(None).layouts(&config).map(|mut layouts| layouts.remove("shop").unwrap())
}
