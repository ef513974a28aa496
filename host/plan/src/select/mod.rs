//! Plans a query: as it stands for one shard, and as a merge for several.

mod keys;
mod merge;
mod merge_planner;
pub(crate) mod outputs;
mod point;

use shardcat_sql::ast::{Body, Expr, ExprKind, Limit, Query, Select};
use shardcat_sql::{Span, Statement};
use shardcat_wire::{SqlError, code};

pub use keys::{Cell, Comparison, KeyType, SortKey};
pub use merge::{Fold, Merge, MergePlan};

use crate::analysis::{Analysis, Lookup, Scope};
use crate::gather::GatherCache;
use crate::{PlanError, Routed, Template, Variable};

#[derive(Debug)]
pub struct SelectPlan {
    pub routed: Routed,
    /// How to put several shards' answers together, or why that cannot be done.
    pub merge: Result<MergePlan, SqlError>,
    pub locks: bool,
    pub(crate) window: Window,
    pub gather: GatherCache,
    /// A quick read of at most one narrow row that depends on nothing but the session's settings.
    pub is_point_read: bool,
}

/// A LIMIT, by its tokens.
#[derive(Clone, Copy, Debug, Default)]
pub struct Window {
    offset: Option<u32>,
    count: Option<u32>,
    /// From the configuration.
    default_count: Option<u64>,
}

impl Window {
    pub(crate) fn of(limit: Option<Limit>) -> Self {
        limit.map_or_else(Self::default, |limit| Self { offset: limit.offset, count: limit.count, default_count: None })
    }

    /// The rows to skip, and the most to return.
    pub fn bind(self, statement: &Statement<'_>) -> Result<(u64, Option<u64>), SqlError> {
        let number = |token| {
            statement
                .unsigned(token)
                .ok_or_else(|| SqlError::own(code::SYNTAX, "a LIMIT must be a 64-bit number of rows"))
        };
        Ok((self.offset.map_or(Ok(0), number)?, self.count.map(number).transpose()?.or(self.default_count)))
    }
}

pub(crate) fn plan(analysis: &mut Analysis<'_>, query: &Query) -> Result<SelectPlan, PlanError> {
    let scope = analysis.query(query)?;
    let top = match (&query.body, &scope) {
        (Body::Select(select), Some(scope)) => Some((&**select, scope)),
        _ => None,
    };
    let default_count =
        top.filter(|_| query.limit.is_none()).and_then(|(select, scope)| default_limit(analysis, select, scope));
    let window = Window { default_count, ..Window::of(query.limit) };
    let merge = match top {
        Some((select, scope)) => merge_planner::plan(analysis, query, select, scope, window),
        None => Err(across_shards("a UNION or a query in parentheses")),
    };
    if needs_found_rows_readback(analysis.statement, query) {
        analysis.changes(Variable::FoundRows);
    }
    let mut routed = Routed { sql: whole(analysis, query, window), ..analysis.routed(scope.as_ref())? };
    routed.effects.offset_token = window.offset;
    let is_point_read =
        window.offset.is_none() && top.is_some_and(|(select, scope)| point::is_point_read(analysis, select, scope));
    Ok(SelectPlan { routed, merge, locks: analysis.locks, window, gather: GatherCache::default(), is_point_read })
}

/// The edited statement, with the configuration's LIMIT if that applies.
pub(crate) fn whole(analysis: &Analysis<'_>, query: &Query, window: Window) -> Template {
    let Some(count) = window.default_count else { return analysis.spliced(analysis.span.end) };
    let end = query.order_by.span.end;
    let mut sql = analysis.spliced(end);
    sql.push(format!(" LIMIT {count} ").as_str()).append(&rest(analysis, end));
    sql
}

/// Whether FOUND_ROWS() may be other than the rows returned plus the outermost OFFSET.
fn needs_found_rows_readback(statement: &Statement<'_>, query: &Query) -> bool {
    let has_limit =
        || query.span.tokens().any(|token| ["LIMIT", "OFFSET", "FETCH"].iter().any(|word| statement.is(token, word)));
    query.into.is_some()
        || first_select(&query.body).is_some_and(|select| select.calc_found_rows || select.into.is_some())
        || (!matches!(query.body, Body::Select(_)) && has_limit())
}

fn first_select(body: &Body) -> Option<&Select> {
    match body {
        Body::Select(select) => Some(select),
        Body::Nested(query) => first_select(&query.body),
        Body::Compound(operands) => first_select(&operands[0]),
        Body::Values(_) => None,
    }
}

/// The statement from a token on.
fn rest(analysis: &Analysis<'_>, start: u32) -> Template {
    analysis.edits.apply(Span::new(start, analysis.span.end))
}

pub(crate) fn across_shards(what: &str) -> SqlError {
    SqlError::unsupported(format_args!("{what} across shards"), "restrict the statement to one shard by its key")
}

/// Mycat's `sqlMaxLimit`.
fn default_limit(analysis: &Analysis<'_>, select: &Select, scope: &Scope) -> Option<u64> {
    let ([reference], [_]) = (&analysis.references[..], &scope.sources[..]) else { return None };
    let configured = analysis
        .context
        .catalog
        .config
        .schemas
        .get(&reference.table.schema)?
        .tables
        .get(&reference.table.name.to_lowercase())?;
    let exempting =
        configured.default_limit_unless.as_deref().and_then(|column| reference.definition().position(column));
    let is_exempting = |expr: &Expr| match expr.kind {
        ExprKind::Column(name) => {
            matches!(analysis.look_up(scope, name), Lookup::Found(found) if Some(found.column) == exempting)
        }
        _ => false,
    };
    configured.default_limit.filter(|_| !select.filter.as_ref().is_some_and(|filter| filter.any(&is_exempting)))
}
