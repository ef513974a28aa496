//! Turns a statement into a plan, and a plan with a statement's literals into SQL for the shards. Opens no socket.
//!
//! A plan is data that refers to tokens by position, so it serves every statement of the same shape.

mod analysis;
mod budget;
mod cache;
pub mod catlet;
mod context;
pub mod gather;
mod plan;
mod planner;
pub mod routing;
pub mod select;
mod template;
pub mod utility;
pub mod write;

pub use cache::PlanCache;
pub use context::{Context, PlanError};
pub use plan::{Effects, Plan, Routed, TableAccess, Variable};
pub use planner::{plan, syntax_error};
pub use template::{Bindings, SessionValue, Template};
