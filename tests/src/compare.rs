//! Says how the proxy's answer differs from a plain server's.

use std::collections::BTreeMap;

use crate::answer::{Answer, Column, Reply, Row};

const ROWS_SHOWN: usize = 8;
const BYTES_SHOWN: usize = 300;

#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    Exact,
    Any,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    /// Column names and types, rows, affected rows and error codes.
    Values,
    /// Also each column's flags, collation and decimals, and the count of warnings.
    Full,
}

/// `None` when the answers agree.
pub fn difference(expected: &Answer, actual: &Answer, order: Order, detail: Detail) -> Option<String> {
    // Code 0 is a broken connection, which is nobody's right answer.
    let code = |answer: &Answer| answer.error.as_ref().map(|error| error.code);
    let outcomes = || Some(sides("the outcome", &summary(expected), &summary(actual)));
    if code(expected) != code(actual) || code(actual) == Some(0) || expected.replies.len() != actual.replies.len() {
        return outcomes();
    }
    let pairs = expected.replies.iter().zip(&actual.replies);
    let found: String =
        pairs.flat_map(|(expected, actual)| reply_differences(expected, actual, order, detail)).collect();
    (!found.is_empty()).then_some(found)
}

fn sides(what: &str, expected: &str, actual: &str) -> String {
    format!("{what} differs\n  server: {expected}\n  proxy:  {actual}\n")
}

fn summary(answer: &Answer) -> String {
    let replies = answer.replies.iter().map(|reply| match reply.columns.len() {
        0 => format!("OK, {} affected", reply.affected_rows),
        _ => format!("{} rows", reply.rows.len()),
    });
    replies.chain(answer.error.iter().map(ToString::to_string)).collect::<Vec<_>>().join("; ")
}

fn reply_differences(expected: &Reply, actual: &Reply, order: Order, detail: Detail) -> Vec<String> {
    let facts = |reply: &Reply| {
        let mut facts = vec![
            ("the number of columns".to_owned(), reply.columns.len().to_string()),
            ("the number of affected rows".to_owned(), reply.affected_rows.to_string()),
        ];
        if detail == Detail::Full {
            facts.push(("the number of warnings".to_owned(), reply.warnings.to_string()));
        }
        let columns = reply.columns.iter().zip(1..);
        facts.extend(columns.map(|(column, number)| (format!("column {number}"), describe(column, detail))));
        facts
    };
    let differing = facts(expected).into_iter().zip(facts(actual)).filter(|(expected, actual)| expected != actual);
    let differing = differing.map(|((what, expected), (_, actual))| sides(&what, &expected, &actual));
    differing.chain(row_difference(&expected.rows, &actual.rows, order)).collect()
}

fn describe(column: &Column, detail: Detail) -> String {
    let Column { name, kind, flags, collation, decimals, .. } = column;
    match detail {
        Detail::Values => format!("{} {kind:?}", printable(name)),
        Detail::Full => format!("{} {kind:?}, collation {collation}, {decimals} decimals, {flags:?}", printable(name)),
    }
}

fn row_difference(expected: &[Row], actual: &[Row], order: Order) -> Option<String> {
    if expected == actual {
        return None;
    }
    let mut surplus = BTreeMap::<&Row, isize>::new();
    for (rows, step) in [(expected, -1), (actual, 1)] {
        rows.iter().for_each(|row| *surplus.entry(row).or_default() += step);
    }
    let list = |label: &str, sign: isize| -> String {
        let rows = surplus.iter().filter(|(_, count)| count.signum() == sign).take(ROWS_SHOWN);
        rows.map(|(row, count)| format!("  {label} {} x{}\n", show(row), count.abs())).collect()
    };
    let unmatched = list("server only:", -1) + &list("proxy only: ", 1);
    if !unmatched.is_empty() {
        return Some(format!("the rows differ: server {}, proxy {}\n{unmatched}", expected.len(), actual.len()));
    }
    let at = expected.iter().zip(actual).position(|(expected, actual)| expected != actual)?;
    (order == Order::Exact)
        .then(|| sides(&format!("the order at row {}", at + 1), &show(&expected[at]), &show(&actual[at])))
}

fn show(row: &Row) -> String {
    let cells = row.iter().map(|cell| cell.as_ref().map_or("NULL".to_owned(), |bytes| format!("'{}'", excerpt(bytes))));
    format!("({})", cells.collect::<Vec<_>>().join(", "))
}

/// Different bytes always print differently.
fn printable(bytes: &[u8]) -> String {
    let chunks = bytes.utf8_chunks();
    chunks.map(|chunk| format!("{}{}", chunk.valid().escape_debug(), chunk.invalid().escape_ascii())).collect()
}

pub fn excerpt(bytes: &[u8]) -> String {
    let start = printable(&bytes[..bytes.len().min(BYTES_SHOWN)]).replace("\\'", "'");
    if bytes.len() > BYTES_SHOWN { format!("{start}... ({} bytes)", bytes.len()) } else { start }
}
