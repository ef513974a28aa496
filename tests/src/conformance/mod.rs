//! The cases in `tests/conformance`. They store no answers: a plain server gives those on every run.

mod cases;
mod prepared;
mod runner;

pub use cases::{Case, folder};
pub use runner::{Outcome, Runner};
