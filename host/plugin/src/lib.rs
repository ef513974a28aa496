//! Compiles and runs plugins in a WebAssembly sandbox. The only crate that names wasmtime.

mod cache;
pub mod catlet;
mod engine;
mod error;
pub mod limits;
mod partition;
mod runner;
mod sandbox;
mod ticker;
mod usage;
mod wasi;

pub use engine::{Engine, Plugin};
pub use error::{Cause, PluginError};
pub use partition::{
    Date, Datetime, DescribedShard, Description, Node, Partitioner, Place, Setup, Span, Value, ZonePeriod,
};
pub use usage::Usage;
