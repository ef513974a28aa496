//! TOML text to a document, and back.

mod parse;
mod print;

pub use parse::parse;
pub use print::print;
