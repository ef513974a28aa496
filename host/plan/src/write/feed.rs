//! An INSERT that reads tables, as a query and then an INSERT of values. Both are logical statements.

use std::sync::Arc;

use shardcat_catalog::{Table, cells};
use shardcat_sql::ast::{Body, Expr, ExprKind, Insert, InsertRows, Query};
use shardcat_sql::{Kind, Span, Statement};
use shardcat_wire::SqlError;

use super::insert::wrong_value_count;
use super::{NO_LIMIT, imports};
use crate::analysis::{Analysis, Lookup};

#[derive(Debug)]
pub struct FeedPlan {
    span: Span,
    /// None if the statement has values, and only subqueries are read.
    query: Option<Source>,
    /// The parts that are replaced by values: the subqueries, or the query's columns that an upsert names.
    holes: Vec<Span>,
    /// The table's column for each of the query's.
    pub columns: Vec<usize>,
    pub ignore: bool,
    pub returns: bool,
    /// The tables that the query or the subqueries read.
    pub source_tables: Vec<Arc<Table>>,
}

#[derive(Debug)]
struct Source {
    span: Span,
    items_end: u32,
    /// By position, the items that may have more digits than a result shows.
    quotients: Vec<(usize, Span)>,
    /// Where a LIMIT would go, if there is none.
    limit_position: Option<u32>,
    takes_lock: bool,
}

impl FeedPlan {
    pub fn has_query(&self) -> bool {
        self.query.is_some()
    }

    pub fn is_quotient(&self, position: usize) -> bool {
        self.query.iter().flat_map(|query| &query.quotients).any(|(known, _)| *known == position)
    }

    /// The values for the holes come last in each of its rows. The `widened` quotients come in all their digits.
    pub fn read(&self, statement: &Statement<'_>, widened: &[usize]) -> Vec<u8> {
        let item = |(position, hole): (usize, &Span)| {
            [statement.bytes(*hole), format!(" AS _shardcat_read_{position}").as_bytes()].concat()
        };
        let items = self.holes.iter().enumerate().map(item).collect::<Vec<_>>().join(&b',');
        let Some(query) = &self.query else { return [b"SELECT ", &items[..], NO_LIMIT.as_bytes()].concat() };
        let limit_position = query.limit_position.unwrap_or(query.span.end);
        let quotients = query.quotients.iter().filter(|(position, _)| widened.contains(position));
        let (quotients, mut head): (Vec<_>, _) = (quotients.map(|(_, span)| *span).collect(), Vec::new());
        for (at, stretch) in imports::around(Span::new(query.span.start, query.items_end), &quotients).enumerate() {
            head.extend_from_slice(statement.bytes(stretch));
            if let Some(&quotient) = quotients.get(at) {
                head.extend([b" CAST(", statement.bytes(quotient), b" AS DECIMAL(65, 27)) "].concat());
            }
        }
        let parts = [
            &head[..],
            if items.is_empty() { b"" } else { b"," },
            &items,
            statement.bytes(Span::new(query.items_end, limit_position)),
            if query.limit_position.is_some() { NO_LIMIT.as_bytes() } else { b"" },
            statement.bytes(Span::new(limit_position, query.span.end)),
            if query.takes_lock { b"LOCK IN SHARE MODE" } else { b"" },
        ];
        parts.join(&b' ')
    }

    /// The query again, with the marked columns as numbers in all their digits.
    pub fn as_numbers(query: &[u8], marked: &[bool]) -> Vec<u8> {
        let names = cells::list((0..marked.len()).map(|position| format!("c{position}")));
        let item = |(position, marked): (usize, &bool)| format!("c{position}{}", if *marked { " + 0e0" } else { "" });
        let select =
            format!(") SELECT {} FROM _shardcat_rows{NO_LIMIT}", cells::list(marked.iter().enumerate().map(item)));
        [format!("WITH _shardcat_rows ({names}) AS (").as_bytes(), query, select.as_bytes()].concat()
    }

    pub fn check_width(&self, width: usize) -> Result<(), SqlError> {
        if width == self.columns.len() + self.holes.len() { Ok(()) } else { Err(wrong_value_count(0)) }
    }

    /// `rows` takes the query's place.
    pub fn insert(&self, statement: &Statement<'_>, rows: &[u8], values: &[String]) -> Vec<u8> {
        let (mut sql, mut rest) = (Vec::new(), self.span);
        if let Some(query) = &self.query {
            sql = [statement.bytes(Span::new(rest.start, query.span.start)), b" VALUES ", rows, b" "].concat();
            rest.start = query.span.end;
        }
        for (position, stretch) in imports::around(rest, &self.holes).enumerate() {
            sql.extend_from_slice(statement.bytes(stretch));
            sql.extend(values.get(position).map(|value| format!(" ({value}) ").into_bytes()).unwrap_or_default());
        }
        sql
    }
}

/// In the scope of the written table.
pub(super) fn plan_feed(analysis: &Analysis<'_>, insert: &Insert, columns: &[usize]) -> Result<FeedPlan, SqlError> {
    let statement = analysis.statement;
    let (mut holes, mut values) = (Vec::new(), insert.updates.iter().map(|update| &update.value).collect::<Vec<_>>());
    let mut plan = FeedPlan {
        span: analysis.span,
        query: None,
        holes: Vec::new(),
        columns: Vec::new(),
        ignore: insert.ignore,
        returns: !insert.returning.is_empty(),
        source_tables: analysis.references[1..].iter().map(|reference| reference.table.clone()).collect(),
    };
    let is_own = |expr: &Expr| match expr.kind {
        ExprKind::Column(name) => matches!(analysis.look_up(analysis.scope(), name), Lookup::Found(_)),
        _ => false,
    };
    match &insert.rows {
        InsertRows::Values(rows) => drop(values.splice(..0, &rows.expressions)),
        InsertRows::Set(assignments) => {
            drop(values.splice(..0, assignments.iter().map(|assignment| &assignment.value)))
        }
        InsertRows::Query(query) => {
            let select = if let Body::Select(select) = &query.body { Some(select) } else { None };
            // A subquery is left for the INSERT of values.
            let mut named = Vec::new();
            let is_foreign = |expr: &Expr| matches!(expr.kind, ExprKind::Column(_)) && !is_own(expr);
            values.drain(..).for_each(|value| imports::collect(statement, value, &is_foreign, &mut named));
            holes.extend(named.into_iter().filter(|expr| is_foreign(expr) && select.is_some_and(|it| !it.distinct)));
            (plan.query, plan.columns) = (Some(source(statement, query)), columns.to_vec());
        }
    }
    values.into_iter().for_each(|value| imports::collect(statement, value, &|_| false, &mut holes));
    let uses_row =
        |hole: &&Expr| hole.any(&is_own) || hole.span.tokens().any(|at| imports::is_values_call(statement, at));
    if plan.query.is_none() && (holes.is_empty() || holes.iter().any(uses_row)) {
        let what = "a subquery across shards that depends on the inserted row";
        return Err(SqlError::unsupported(what, "use INSERT ... SELECT"));
    }
    Ok(FeedPlan { holes: holes.iter().map(|hole| hole.span).collect(), ..plan })
}

fn source(statement: &Statement<'_>, query: &Query) -> Source {
    let select = if let Body::Select(select) = &query.body { Some(select) } else { None };
    // A LIMIT after parentheses can take the place of one inside them.
    let takes_limit = query.limit.is_none() && innermost(query).limit.is_none();
    let items = select.iter().flat_map(|select| &select.items).map(|item| &item.expr);
    let divides = |span: &Span| span.tokens().any(|at| statement.kind(at) == Kind::Slash || statement.is(at, "AVG"));
    let spans = items.take_while(|expr| !matches!(expr.kind, ExprKind::Star(_))).map(|expr| expr.span);
    Source {
        quotients: spans.enumerate().filter(|(_, span)| divides(span)).collect(),
        span: query.span,
        items_end: select.and_then(|select| select.items.last()).map_or(query.span.start, |item| item.end()),
        limit_position: takes_limit.then_some(query.order_by.span.end),
        takes_lock: select.is_some() && !query.locking,
    }
}

fn innermost(query: &Query) -> &Query {
    match &query.body {
        Body::Nested(inner) if query.limit.is_none() => innermost(inner),
        _ => query,
    }
}
