//! The parts of a written value that come from other tables. They are read first, and put in as values.

use shardcat_sql::ast::{Expr, ExprKind};
use shardcat_sql::{Kind, Span, Statement};

/// Adds the smallest parts of `expr` that hold a subquery or pass `is_foreign`, in the order of the text.
pub(super) fn collect<'a>(
    statement: &Statement<'_>,
    expr: &'a Expr,
    is_foreign: &impl Fn(&Expr) -> bool,
    found: &mut Vec<&'a Expr>,
) {
    let gives_rows = |child: &Expr| match &child.kind {
        ExprKind::Call(call) => ["ANY", "ALL", "SOME"].iter().any(|word| statement.is(call.name, word)),
        ExprKind::Subquery(_) => {
            let is_compared_with_row =
                |other: &Expr| matches!(&other.kind, ExprKind::Parenthesized(row) if row.len() > 1);
            let before = child.span.start - 1;
            ["IN", "EXISTS"].iter().any(|word| statement.is(before, word))
                || expr.children().iter().any(is_compared_with_row)
        }
        _ => false,
    };
    if matches!(expr.kind, ExprKind::Subquery(_)) || is_foreign(expr) || expr.children().iter().any(gives_rows) {
        found.push(expr);
    } else if !is_values_call(statement, expr.span.start) || !matches!(expr.kind, ExprKind::Call(_)) {
        expr.children().iter().for_each(|child| collect(statement, child, is_foreign, found));
    }
}

/// `VALUES(column)` in an upsert.
pub(super) fn is_values_call(statement: &Statement<'_>, token: u32) -> bool {
    (statement.is(token, "VALUES") || statement.is(token, "VALUE")) && statement.kind(token + 1) == Kind::Open
}

/// The stretches of `span` around the `holes`, one more than there are holes.
pub(super) fn around(span: Span, holes: &[Span]) -> impl Iterator<Item = Span> {
    let starts = [span.start].into_iter().chain(holes.iter().map(|hole| hole.end));
    let ends = holes.iter().map(|hole| hole.start).chain([span.end]);
    starts.zip(ends).map(|(start, end)| Span::new(start, end))
}
