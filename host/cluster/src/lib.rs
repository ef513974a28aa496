//! Connections to the database servers. Each worker thread has its own, so nothing here is shared or locked.

mod backlog;
mod connection;
mod errand;
mod exact;
mod lease;
mod pipeline;
mod pool;
mod result_set;
mod settings;

pub use connection::{Connection, NEUTRAL_DATABASE, deadlock};
pub use errand::{Errand, interrupted};
pub use lease::Lease;
pub use pipeline::{SharedReply, Slot};
pub use pool::Pool;
pub use result_set::ResultSet;
pub use settings::{Isolation, Settings};
