//! Recognises the reads that may share a server's connection with other clients'.

use shardcat_catalog::ColumnType;
use shardcat_sql::Kind;
use shardcat_sql::ast::{Expr, ExprKind, Select};

use crate::analysis::{Analysis, Lookup, Scope};

/// The most characters that a column of a narrow row holds.
const NARROW: u64 = 4096;

pub(super) fn is_point_read(analysis: &Analysis<'_>, select: &Select, scope: &Scope) -> bool {
    let ([reference], [_], Some(filter)) = (&analysis.references[..], &scope.sources[..], &select.filter) else {
        return false;
    };
    let definition = reference.definition();
    let column = |expr: &Expr| match expr.bare().kind {
        ExprKind::Column(name) => match analysis.look_up(scope, name) {
            Lookup::Found(found) => Some(found.column),
            _ => None,
        },
        _ => None,
    };
    let is_narrow = |position: usize| match definition.columns[position].kind {
        ColumnType::Text { length, .. } | ColumnType::Binary { length, .. } => length <= NARROW,
        ColumnType::Json | ColumnType::Other => false,
        _ => true,
    };
    let selects_narrow = |expr: &Expr| match expr.kind {
        ExprKind::Star(_) => (0..definition.columns.len()).all(is_narrow),
        _ => column(expr).is_some_and(is_narrow),
    };
    // A string column that is compared with a number cannot use its index.
    let finds_by_index = |position: usize, value: &Expr| {
        let is_string = definition.columns[position].kind.is_string();
        matches!(value.kind, ExprKind::Literal)
            && (!is_string || analysis.statement.kind(value.span.end - 1) == Kind::String)
    };
    let fixed_by = |term: &Expr| match &term.kind {
        ExprKind::Compare(Kind::Equal, sides) => {
            column(&sides[0]).filter(|&position| finds_by_index(position, &sides[1]))
        }
        _ => None,
    };
    let fixed: Vec<_> = filter.conjuncts().into_iter().filter_map(fixed_by).collect();
    let statement = analysis.statement;
    let is_hinted = statement.gap_before(select.start + 1).contains(&b'+')
        || statement.all().tokens().any(|token| statement.is(token, "INDEX") || statement.is(token, "KEY"));
    !(analysis.has_calls || analysis.has_variables || analysis.locks || is_hinted || select.calc_found_rows)
        && select.items.iter().all(|item| selects_narrow(&item.expr))
        && definition.unique_keys.iter().any(|key| !key.partial && key.columns.iter().all(|part| fixed.contains(part)))
}
