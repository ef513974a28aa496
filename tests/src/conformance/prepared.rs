//! Turns a case's statement into the prepared one that an application would write.

use mysql_async::Value;
use shardcat_sql::{Charset, Dialect, Kind, Literal, Span, Statement};

/// None for a statement that applications do not prepare. Parameters take the place of the whole numbers and strings
/// that are compared with, inserted or counted by.
pub fn parameterized(sql: &str) -> Option<(Vec<u8>, Vec<Value>)> {
    let (statement, rest) = Statement::lex(sql.as_bytes(), &Dialect::new("8.0.0", "", Charset::UTF8)).ok()?;
    let is_any = |token, words: &[&str]| words.iter().any(|word| statement.is(token, word));
    if !rest.is_empty() || !is_any(0, &["SELECT", "WITH", "INSERT", "REPLACE", "UPDATE", "DELETE"]) {
        return None;
    }
    // The lexer drops hints, and reads a backslash by an sql_mode that it is not told.
    if sql.contains("/*") || sql.contains('\\') {
        return Some((sql.into(), Vec::new()));
    }
    let (mut text, mut values, mut lists) = (statement.token(0).to_vec(), Vec::new(), Vec::new());
    for token in 1..statement.all().end {
        let (before, after) = (statement.kind(token - 1), statement.kind(token + 1));
        match statement.kind(token) {
            Kind::Open => {
                lists.push(is_any(token - 1, &["IN", "VALUES"]) || (before == Kind::Comma && is_any(0, &["INSERT"])))
            }
            Kind::Close => drop(lists.pop()),
            _ => {}
        }
        let is_listed = lists.last() == Some(&true)
            && matches!((before, after), (Kind::Open | Kind::Comma, Kind::Close | Kind::Comma));
        let is_compared = matches!(before, Kind::Equal | Kind::Less | Kind::Greater | Kind::GreaterOrEqual);
        let is_wanted = (is_listed || is_compared || is_any(token - 1, &["LIMIT", "OFFSET", "LIKE", "BETWEEN"]))
            && after != Kind::String
            && !is_any(token + 1, &["PRECEDING", "FOLLOWING"]);
        let value = match statement.literal(Span::of(token)).filter(|_| is_wanted) {
            Some(Literal::String { bytes, .. }) => Some(Value::Bytes(bytes.into())),
            Some(Literal::Exact { .. }) => statement.unsigned(token).and_then(|n| n.try_into().ok()).map(Value::Int),
            _ => None,
        };
        text.extend_from_slice(statement.gap_before(token));
        text.extend_from_slice(if value.is_some() { b"?" } else { statement.token(token) });
        values.extend(value);
    }
    Some((text, values))
}
