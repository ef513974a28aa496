//! Write shardcat plugins in Rust.
//!
//! A plugin is one trait and one macro: see [`partition`] and [`catlet`].

pub mod catlet;
pub mod partition;
mod properties;

pub use properties::{Properties, Property};

/// The error is shown to an operator or a client, so it should name the cause and the way out.
pub type Result<T> = std::result::Result<T, String>;
