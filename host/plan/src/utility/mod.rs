//! Plans SET, SHOW, DO and CALL.

mod call;
mod locks;
mod metadata;
mod refusals;
mod set;
mod show;

pub use call::CallPlan;
pub(crate) use call::plan_call;
pub(crate) use locks::plan_locks;
pub use metadata::{METADATA_SCHEMA, MetadataPlan, Subject, TOTALS};
pub(crate) use metadata::{mixed_with_tables, plan_metadata, view_as_table};
pub(crate) use refusals::refusal;
pub use set::SetPlan;
pub(crate) use set::{plan_do, plan_set, plan_set_transaction};
pub(crate) use show::plan_show;
pub use show::{DescribePlan, DiagnosticsPlan};
