//! The rule engine: which shard holds a key. Opens no socket.
//!
#![doc = include_str!("../README.md")]

mod build;
mod collation;
mod engine;
mod key;
mod layout;
mod zone;

pub use collation::Collation;
pub use engine::{Layouts, RuleEngine};
pub use key::parse_key;
pub use layout::{Layout, Rule, Shard, ShardId};
pub use shardcat_plugin::{Cause, Date, Datetime, Place, Plugin, PluginError, Span, Value, limits};
