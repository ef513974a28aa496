//! What WHERE and ON say about shard keys.
//!
//! Every term used here is false for NULL, so it narrows even the padded side of an outer join: a row that loses its
//! partner to the narrowing is padded, and then fails the same term.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use shardcat_sql::ast::{Body, Expr, ExprKind, Query};
use shardcat_sql::{Kind, Span};

use super::functions::Class;
use super::scope::{Found, Lookup};
use super::{Analysis, Walked, functions};
use crate::routing::{End, Filter, keys_meet};
use crate::template::Piece;
use crate::{SessionValue, Template};

/// By reference, the names of its key columns in a condition, each with its position in the key.
type KeyParts = BTreeMap<usize, BTreeMap<Span, usize>>;

impl Analysis<'_> {
    /// Walks a condition that rows of the scope's sources in `narrowed` must pass to matter.
    pub(super) fn condition(&mut self, condition: &Expr, narrowed: Range<usize>) -> Walked {
        let narrowed = self.references_in(&narrowed);
        // Even COUNT(*), which names no column, can here only be an aggregate of a query around this one.
        if condition.any(&|expr| functions::is(Class::Aggregate, self.statement, expr)) {
            (self.obstacle, self.has_outer_aggregate) = (Some("an aggregate of an outer query's rows"), true);
            self.survey.iter_mut().for_each(|survey| survey.counts_outer_rows = true);
        }
        for term in condition.conjuncts() {
            if let ExprKind::In(operands) = &term.kind
                && let [value, Expr { kind: ExprKind::Subquery(query), .. }] = &operands[..]
            {
                self.in_subquery(value, query, &narrowed)?;
                continue;
            }
            self.expr(term)?;
            self.long_list(term);
            for (one, other) in self.equal_columns(term) {
                self.equate(one, other, &narrowed);
            }
        }
        let mut key_parts = KeyParts::default();
        self.collect_key_parts(condition, &mut key_parts);
        for reference in narrowed {
            self.survey_condition(condition, reference);
            let filter = key_parts.get(&reference).map_or(Filter::Any, |parts| self.filter(condition, parts));
            self.references[reference].filter.and(filter);
        }
        Ok(())
    }

    pub(super) fn using(&mut self, columns: &[u32], sides: [Range<usize>; 2], narrowed: &Range<usize>) {
        let narrowed = self.references_in(narrowed);
        for &column in columns {
            let name = self.statement.name(column);
            self.survey_sources(sides[0].start..sides[1].end, |column| column.to_lowercase() == name.to_lowercase());
            if let [Lookup::Found(one), Lookup::Found(other)] =
                sides.clone().map(|side| self.look_among(self.scope(), side, None, &name))
            {
                self.equate(one, other, &narrowed);
            }
        }
    }

    fn references_in(&self, sources: &Range<usize>) -> Vec<usize> {
        self.scope().sources[sources.clone()].iter().filter_map(|source| source.reference).collect()
    }

    fn equate(&mut self, one: Found, other: Found, narrowed: &[usize]) {
        self.survey_equality(one, other, narrowed);
        let side = |found: Found| (&*self.references[found.reference].table, found.column);
        if keys_meet(side(one), side(other)) {
            let both_ways = [(one.reference, other.reference), (other.reference, one.reference)];
            self.follows.extend(both_ways.into_iter().filter(|(_, follower)| narrowed.contains(follower)));
        }
    }

    /// As a term that must hold, `a.key IN (SELECT b.key ...)` needs only the rows of `b` with that key.
    fn in_subquery(&mut self, value: &Expr, query: &Query, narrowed: &[usize]) -> Walked {
        self.expr(value)?;
        let (Some(scope), Body::Select(select)) = (self.query(query)?, &query.body) else { return Ok(()) };
        let folds = |expr: &Expr| expr.any(&|expr| functions::spans_rows(self.statement, expr));
        if let [item] = &select.items[..]
            && let ExprKind::Column(name) = item.expr.bare().kind
            && let (Some(outer), Lookup::Found(inner)) = (self.column_of(value), self.look_up(&scope, name))
        {
            self.survey_equality(outer, inner, narrowed);
            if query.limit.is_none()
                && select.having.is_none()
                && select.group_by.keys.is_empty()
                && !query.order_by.keys.iter().any(|key| folds(&key.expr))
            {
                self.equate(outer, inner, &[inner.reference]);
            }
        }
        Ok(())
    }

    /// The pairs of columns that are equal wherever a condition holds.
    fn equal_columns(&self, condition: &Expr) -> Vec<(Found, Found)> {
        match &condition.bare().kind {
            ExprKind::Compare(Kind::Equal, sides) => {
                Vec::from_iter(self.column_of(&sides[0]).and_then(|one| Some((one, self.column_of(&sides[1])?))))
            }
            ExprKind::And(terms) => terms.iter().flat_map(|term| self.equal_columns(term)).collect(),
            ExprKind::Or(terms) => {
                let mut common = self.equal_columns(&terms[0]);
                for term in &terms[1..] {
                    if !common.is_empty() {
                        let own = BTreeSet::from_iter(self.equal_columns(term));
                        common.retain(|pair| own.contains(pair));
                    }
                }
                common
            }
            _ => Vec::new(),
        }
    }

    /// Marks an IN list on a key, so that each shard can be given its own values.
    fn long_list(&mut self, term: &Expr) {
        let (ExprKind::In(_), [value, list @ ..]) = (&term.kind, term.children()) else { return };
        let is_long = list.len() >= shardcat_thresholds::get().routing_split_list_length;
        let Some(found) = self.column_of(value).filter(|_| is_long) else { return };
        // A list of mixed types is compared in a type that depends on all of it.
        let kind = |item: &Expr| matches!(item.kind, ExprKind::Literal).then(|| self.statement.kind(item.span.end - 1));
        if self.references[found.reference].key == [found.column]
            && list.iter().all(|item| kind(item).is_some() && kind(item) == kind(&list[0]))
        {
            let span = Span::new(list[0].span.start, list[list.len() - 1].span.end);
            Arc::make_mut(&mut self.references[found.reference].lists)
                .push(list.iter().map(|item| item.span).collect());
            self.edits.replace(span, Template::of([Piece::List(span)]));
        }
    }

    /// A literal, or a value of the session's that this statement does not change.
    fn is_constant(&self, expr: &Expr) -> bool {
        let statement = self.statement;
        let assigns = |token: u32| {
            statement.kind(token) == Kind::Assign
                || (statement.is(token, "LAST_INSERT_ID") && statement.kind(token + 2) != Kind::Close)
        };
        let is_held = matches!(expr.kind, ExprKind::UserVariable)
            || functions::is(Class::Session(SessionValue::InsertId), statement, expr);
        matches!(expr.kind, ExprKind::Literal)
            || (is_held && *self.keeps_session.get_or_init(|| !statement.all().tokens().any(assigns)))
    }

    /// Resolves each column name once, and not once for each table of a join.
    fn collect_key_parts(&self, expr: &Expr, key_parts: &mut KeyParts) {
        if matches!(expr.kind, ExprKind::Column(_))
            && let Some(Found { reference, column }) = self.column_of(expr)
            && let Some(part) = self.references[reference].key.iter().position(|&key| key == column)
        {
            key_parts.entry(reference).or_default().insert(expr.span, part);
        }
        expr.children().iter().for_each(|child| self.collect_key_parts(child, key_parts));
    }

    /// `parts` has the names in `condition` of one reference's key columns.
    fn filter(&self, condition: &Expr, parts: &BTreeMap<Span, usize>) -> Filter {
        let part_of = |expr: &Expr| parts.get(&expr.bare().span).copied();
        let literal = |expr: &Expr| self.is_constant(expr.bare()).then(|| expr.bare().span);
        let end = |expr, inclusive| literal(expr).map(|literal| End { literal, inclusive });
        let inner = |term| self.filter(term, parts);
        let narrowing = match &condition.bare().kind {
            ExprKind::And(terms) => return Filter::all_of(terms.iter().map(inner)),
            ExprKind::Or(terms) => return Filter::any_of(terms.iter().map(inner)),
            ExprKind::In(operands) => part_of(&operands[0]).and_then(|part| {
                Some(Filter::Among { part, literals: operands[1..].iter().map(literal).collect::<Option<_>>()? })
            }),
            ExprKind::Between(parts) => part_of(&parts[0]).and_then(|part| {
                Some(Filter::Range { part, low: Some(end(&parts[1], true)?), high: Some(end(&parts[2], true)?) })
            }),
            ExprKind::Compare(operator, sides) => [(0, 1), (1, 0)].into_iter().find_map(|(column, value)| {
                let (literal, part) = (literal(&sides[value])?, part_of(&sides[column])?);
                let end =
                    Some(End { literal, inclusive: matches!(operator, Kind::LessOrEqual | Kind::GreaterOrEqual) });
                match (operator, column == 0) {
                    (Kind::Equal | Kind::NullSafeEqual, _) => Some(Filter::Among { part, literals: [literal].into() }),
                    (Kind::NotEqual, _) => None,
                    (Kind::Less | Kind::LessOrEqual, true) | (Kind::Greater | Kind::GreaterOrEqual, false) => {
                        Some(Filter::Range { part, low: None, high: end })
                    }
                    _ => Some(Filter::Range { part, low: end, high: None }),
                }
            }),
            _ => None,
        };
        narrowing.unwrap_or(Filter::Any)
    }
}
