//! What a Catlet is told about a statement, and how its own queries become statements.

mod select;
mod text;
mod values;

use shardcat_config::NodeId;
use shardcat_plugin::catlet::Verb;
use shardcat_sql::ast::{Body, Command, Source};
use shardcat_sql::{Kind, Span, Statement};
use shardcat_wire::{SqlError, code};

pub use select::analyze;
pub use text::{bind, text_of};
pub use values::values_of;

use crate::Context;
use crate::routing::Pin;

/// The token where the statement starts, after any EXPLAIN.
pub fn start(statement: &Statement<'_>) -> u32 {
    ["EXPLAIN", "DESCRIBE", "DESC"].iter().any(|word| statement.is(0, word)).into()
}

/// From the first words alone, since a Catlet may take SQL that the proxy cannot parse.
pub fn verb(statement: &Statement<'_>, start: u32) -> Option<Verb> {
    const VERBS: [(&str, Verb); 11] = [
        ("SELECT", Verb::Select),
        ("INSERT", Verb::Insert),
        ("UPDATE", Verb::Update),
        ("DELETE", Verb::Delete),
        ("REPLACE", Verb::Insert),
        ("VALUES", Verb::Select),
        ("CREATE", Verb::Define),
        ("ALTER", Verb::Define),
        ("DROP", Verb::Define),
        ("TRUNCATE", Verb::Define),
        ("RENAME", Verb::Define),
    ];
    let verb_at = |token| VERBS.iter().find(|(word, _)| statement.is(token, word)).map(|&(_, verb)| verb);
    if statement.kind(start) == Kind::Open {
        return Some(Verb::Select);
    }
    if !statement.is(start, "WITH") {
        return verb_at(start);
    }
    let mut depth = 0;
    let mut outermost = (start..statement.all().end).filter(|&token| {
        depth += i32::from(statement.kind(token) == Kind::Open) - i32::from(statement.kind(token) == Kind::Close);
        depth == 0
    });
    outermost.find_map(verb_at).or(Some(Verb::Select))
}

/// Resolves the names of the nodes that a Catlet chose.
pub fn resolve_nodes<'a>(
    context: Context<'_>,
    names: impl IntoIterator<Item = &'a str>,
) -> Result<Vec<NodeId>, SqlError> {
    let resolve = |name| {
        let node = Pin::to_node(context, name, None).ok().and_then(|pin| pin.only_node());
        node.ok_or_else(|| SqlError::own(code::DATABASE_DENIED, format_args!("`{name}` is no node of this user's")))
    };
    names.into_iter().map(resolve).collect()
}

/// Confines a statement to those of `nodes` that `outer` allows.
pub fn pin(nodes: &[NodeId], outer: Option<&Pin>) -> Result<Pin, SqlError> {
    outer.unwrap_or(&Pin::default()).restrict_to_nodes(nodes).ok_or_else(|| {
        SqlError::own(code::UNKNOWN, "it routes the statement elsewhere than its hint or another Catlet does")
    })
}

/// Whether it has a clause such as FOR UPDATE.
pub fn locks(statement: &Statement<'_>) -> bool {
    let pairs = [("FOR", "UPDATE"), ("FOR", "SHARE"), ("LOCK", "IN")];
    let mut tokens = statement.all().tokens();
    tokens
        .any(|token| pairs.iter().any(|(first, second)| statement.is(token, first) && statement.is(token + 1, second)))
}

/// Mycat's `FROM a, b ON ...` with a JOIN for its comma. None for any other statement.
pub fn with_join_keyword(statement: &Statement<'_>) -> Option<Vec<u8>> {
    let Command::Query(query) = shardcat_sql::parse(statement, start(statement)).ok()? else { return None };
    let Body::Select(select) = &query.body else { return None };
    let [Source::Join(join)] = &select.from[..] else { return None };
    let Source::Table(right) = &join.right else { return None };
    let comma = right.name.span().start - 1;
    (statement.kind(comma) == Kind::Comma).then(|| splice(statement, Span::of(comma), " JOIN "))
}

/// A SELECT with a LIMIT that limits nothing, so that no default one applies. None if it needs none.
pub fn unlimited(statement: &Statement<'_>) -> Option<Vec<u8>> {
    let Command::Query(query) = shardcat_sql::parse(statement, 0).ok()? else { return None };
    query
        .limit
        .is_none()
        .then(|| splice(statement, Span::before(query.order_by.span.end), &format!(" LIMIT {} ", u64::MAX)))
}

fn splice(statement: &Statement<'_>, span: Span, with: &str) -> Vec<u8> {
    let (before, after) = (Span::new(0, span.start), Span::new(span.end, statement.all().end));
    [statement.preamble(), statement.bytes(before), with.as_bytes(), statement.bytes(after)].concat()
}
