//! Runs a client's statements: plans each, sends it to its shards, and keeps the session that one server would.

mod catlet;
mod copies;
mod decimal;
mod default_database;
mod describe;
mod diagnostics;
mod dispatch;
mod explain;
mod gather;
mod hints;
mod locks;
mod merge;
mod metadata;
mod names;
mod next_value;
mod relay;
mod run;
mod select;
mod servers;
mod session;
mod sink;
mod traffic;
mod transaction;
mod variables;
mod worker;
mod write;

pub use session::prepared::{Prepared, PreparedCache, Rows};
pub use session::{Identity, Session};
pub use sink::{Sink, drain, emit, emit_text};
pub use worker::{Shared, Worker};
