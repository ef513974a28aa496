//! Starts, builds and tries plugin projects. Opens no socket.

mod project;
mod starter;
mod toolchain;
pub mod trial;

pub use project::{Kind, Language, Project};
