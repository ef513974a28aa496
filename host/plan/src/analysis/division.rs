//! When the shards of one table divide a SELECT's rows, so that each can compute its own.

use shardcat_catalog::ColumnType;
use shardcat_sql::ast::{Body, Call, Expr, ExprKind, Query};
use shardcat_sql::{Block, Kind, Span};

use super::functions::{self, Class};
use super::{Analysis, Found, Lookup, Scope};
use crate::routing::{Reference, followers, places_equal_keys_together};

impl Analysis<'_> {
    /// Whether the statement's rows are on this reference's shards, whichever way it is divided.
    pub fn leads_every_sharded_table(&self, reference: usize) -> bool {
        self.leads(reference, 0..self.references.len())
    }

    /// Whether the shards of one of the scope's tables may divide its rows. Where the copies are is not considered.
    pub fn may_be_together(&self, scope: &Scope) -> bool {
        scope.anchors().any(|anchor| self.leads(anchor, scope.sources.iter().filter_map(|source| source.reference)))
    }

    fn leads(&self, leader: usize, mut others: impl Iterator<Item = usize>) -> bool {
        let led = followers(&self.follows, self.references.len(), [leader]);
        others.all(|other| led[other] || self.references[other].table.layout.shards.len() == 1)
    }

    /// Whether rows that are equal in `columns` have their rows of this reference on one shard.
    pub fn holds_key(&self, reference: usize, columns: &[Found]) -> bool {
        let Reference { table, key, .. } = &self.references[reference];
        let is_held = |&column: &usize| {
            let found = Found { reference, column };
            let definition = self.definition_of(found);
            // On MySQL two instants of a repeated hour are equal, because it compares their local times.
            let compares_local_times =
                !self.statement.dialect.mariadb && matches!(definition.kind, ColumnType::Timestamp { .. });
            columns.contains(&found) && !compares_local_times && places_equal_keys_together(table, definition)
        };
        !key.is_empty() && key.iter().all(is_held)
    }

    /// A quotient, and a FLOAT with a fixed scale, have more digits inside a server than a shard's sum shows.
    pub fn sums_exactly(&self, call: &Call, column_of: impl Fn(&Expr) -> Option<Found>) -> bool {
        let statement = self.statement;
        let is_rounded = |expr: &Expr| match column_of(expr).map(|found| self.definition_of(found)) {
            Some(column) => {
                matches!(column.kind, ColumnType::Float | ColumnType::Double) && column.declared_type.contains('(')
            }
            None => false,
        };
        let divides = |token| statement.kind(token) == Kind::Slash || statement.is(token, "AVG");
        // A derived table's column may stand for a quotient.
        let is_unknown = |expr: &Expr| matches!(expr.kind, ExprKind::Column(_)) && column_of(expr).is_none();
        let is_within = |test: &dyn Fn(&Expr) -> bool| call.arguments.iter().any(|argument| argument.any(&test));
        let count_divisions = |span: Span| span.tokens().filter(|&token| divides(token)).count();
        let has_quotient = if is_within(&is_unknown) {
            *self.division_count.get_or_init(|| count_divisions(self.span)) > usize::from(divides(call.name))
        } else {
            count_divisions(call.inside) > 0
        };
        !is_within(&is_rounded) && !has_quotient
    }

    /// The references whose shards divide a derived table's rows.
    pub(super) fn derived_anchors(&self, query: &Query, scope: &Scope) -> Vec<usize> {
        let Body::Select(select) = &query.body else { return Vec::new() };
        let computes = |test: &dyn Fn(&Expr) -> bool| {
            Block { select, query: Some(query), locking: None }.computed().any(|expr| expr.any(&test))
        };
        // MySQL keeps a derived table's order if the query around it has none.
        let order_shows = !query.order_by.keys.is_empty() && !self.scope().only_counts;
        if query.limit.is_some() || select.rollup || order_shows || computes(&functions::is_window) {
            return Vec::new();
        }
        let column = |expr: &Expr| match expr.bare().kind {
            ExprKind::Column(name) => match self.look_up(scope, name) {
                Lookup::Found(found) => Some(found),
                _ => None,
            },
            _ => None,
        };
        let groups: Vec<_> = select.group_by.keys.iter().filter_map(|key| column(&key.expr)).collect();
        let items: Vec<_> = select.items.iter().filter_map(|item| column(&item.expr)).collect();
        let is_grouped =
            !select.group_by.keys.is_empty() || computes(&|expr| functions::is(Class::Aggregate, self.statement, expr));
        let keeps_equals_together = |&anchor: &usize| {
            (!is_grouped || self.holds_key(anchor, &groups)) && (!select.distinct || self.holds_key(anchor, &items))
        };
        scope.anchors().filter(keeps_equals_together).collect()
    }
}
