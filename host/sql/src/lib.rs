//! A byte lexer and a structural parser for MySQL statements. Knows no table and no shard.
//!
//! Nothing here prints SQL. Every node of the tree is a span of tokens, and statements for the shards are spliced
//! from the client's own bytes, so literals, labels and syntax that the parser only skims all arrive unchanged.

pub mod ast;
mod blocks;
mod dialect;
mod digest;
mod form;
mod hint;
mod lexer;
mod literal;
mod parser;
pub mod quote;
pub mod records;
mod statement;
mod token;

pub use blocks::Block;
pub use dialect::{Charset, Dialect};
pub use form::{Form, Role, opening};
pub use hint::{Hint, Renames, Side};
pub use literal::Literal;
pub use parser::{MAX_NESTING, parse};
pub use statement::Statement;
pub use token::{Kind, Span, Token};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{reason} near '{near}'")]
pub struct SyntaxError {
    pub reason: String,
    pub near: String,
}

impl SyntaxError {
    fn at(reason: impl Into<String>, rest: &[u8]) -> Self {
        const SHOWN: usize = 60;
        Self { reason: reason.into(), near: String::from_utf8_lossy(&rest[..rest.len().min(SHOWN)]).into_owned() }
    }
}
