//! Decides whether and how a SELECT can be merged.

use std::cell::OnceCell;

use shardcat_catalog::{ColumnType, cells};
use shardcat_sql::Span;
use shardcat_sql::ast::{Call, Expr, ExprKind, OrderKey, Query, Select};
use shardcat_wire::SqlError;

use super::merge::{Aggregate, Key};
use super::outputs::{Outputs, Term};
use super::{Fold, KeyType, MergePlan, Window, across_shards, rest};
use crate::Template;
use crate::analysis::functions::{self, Class};
use crate::analysis::{Analysis, Found, Scope};

struct Planner<'a> {
    outputs: Outputs<'a>,
    types: Vec<Option<KeyType>>,
    undescribed: Vec<Template>,
    sums_expressions: bool,
}

pub(super) fn plan(
    analysis: &mut Analysis<'_>,
    query: &Query,
    select: &Select,
    scope: &Scope,
    window: Window,
) -> Result<MergePlan, SqlError> {
    let mut planner = Planner {
        outputs: Outputs::new(analysis, select, scope),
        types: Vec::new(),
        undescribed: Vec::new(),
        sums_expressions: false,
    };
    let plan = planner.plan(query, select, scope, window);
    analysis.reusable &= !planner.outputs.used_literal;
    plan
}

impl<'a> Planner<'a> {
    fn plan(
        &mut self,
        query: &'a Query,
        select: &'a Select,
        scope: &Scope,
        window: Window,
    ) -> Result<MergePlan, SqlError> {
        let analysis = self.outputs.analysis;
        let computed = || {
            select
                .items
                .iter()
                .map(|item| &item.expr)
                .chain(query.order_by.keys.iter().map(|key| &key.expr))
                .chain(&select.having)
        };
        let obstacle =
            analysis.obstacle.or(computed().any(|expr| expr.any(&functions::is_window)).then_some("a window function"));
        let obstacle = obstacle
            .or(select.rollup.then_some("WITH ROLLUP"))
            .or(query.limit.filter(|limit| !limit.plain).map(|_| "this form of LIMIT"));
        if let Some(what) = obstacle {
            return Err(across_shards(what));
        }
        let mut resolve = |keys: &'a [OrderKey], ordering| -> Result<Vec<_>, SqlError> {
            keys.iter().map(|key| Ok((self.outputs.resolve(&key.expr, ordering)?, key.descending))).collect()
        };
        let (mut order, groups) = (resolve(&query.order_by.keys, true)?, resolve(&select.group_by.keys, false)?);
        // MariaDB sorts groups unless told otherwise.
        if query.order_by.keys.is_empty() && analysis.statement.dialect.mariadb {
            order.clone_from(&groups);
        }
        order.retain(|(term, _)| !term.expr.is_some_and(|expr| matches!(expr.bare().kind, ExprKind::Literal)));

        let aggregates = !groups.is_empty()
            || computed().any(|expr| expr.any(&|inner| functions::is(Class::Aggregate, analysis.statement, inner)));
        let folds_groups = aggregates && !self.hold_a_key(scope, groups.iter().map(|(term, _)| term));
        let folds_duplicates = select.distinct
            && (!self.hold_a_key(scope, self.outputs.terms()) || order.iter().any(|(term, _)| self.may_split(term)));
        let folds = match (folds_groups, folds_duplicates) {
            (false, false) => None,
            _ if !self.outputs.is_complete => {
                return Err(across_shards("grouping by `*` of a derived table or of USING"));
            }
            (true, true) if !groups.is_empty() => return Err(across_shards("DISTINCT together with GROUP BY")),
            (true, _) if select.having.is_some() => {
                return Err(across_shards("HAVING without the shard key in GROUP BY"));
            }
            (true, _) => {
                order.retain(|_| !groups.is_empty());
                self.order_by_all(&mut order, groups.iter().map(|(term, _)| term.clone()).collect())?;
                Some(self.aggregates(groups.is_empty())?)
            }
            (false, true) => {
                self.order_by_all(&mut order, self.outputs.terms().cloned().collect())?;
                Some(self.outputs.terms().map(|_| Aggregate::Simple(Fold::First)).collect())
            }
        };
        let mut keys = Vec::new();
        for (term, descending) in &order {
            let is_group_expression = !folds_groups
                && term.column.is_none()
                && !self.outputs.is_volatile(term)
                && groups.iter().any(|(group, _)| self.outputs.same_text(term, group));
            keys.push(Key { is_group_expression, ..self.key(term, term, *descending)? });
        }

        let items_end = select.items.last().map_or(select.start, |item| item.end());
        let order_span = query.order_by.span;
        let parts = [
            analysis.spliced(items_end),
            analysis.edits.apply(Span::new(items_end, order_span.start)),
            rest(analysis, query.limit.map_or(order_span.end, |limit| limit.span.end)),
        ];
        // One group needs no order, but a server still checks the clause.
        let keeps_order =
            (folds.is_none() || keys.is_empty()) && !order_span.is_empty() && !keys.iter().any(|key| key.is_volatile);
        Ok(MergePlan {
            // Groups that stay whole may be ordered by their aggregates.
            describe: self.describe(query, select, if folds_groups { &[] } else { &groups }),
            window,
            counts_all: select.calc_found_rows,
            types: std::mem::take(&mut self.types),
            keys,
            is_grouped: folds_groups,
            is_mariadb: analysis.statement.dialect.mariadb,
            sums_expressions: self.sums_expressions,
            folds,
            parts,
            order_by: keeps_order.then(|| analysis.edits.apply(order_span)),
            types_vary: analysis.has_variables,
            finished: OnceCell::new(),
        })
    }

    /// Whether rows that are equal in `terms` are all on one shard.
    fn hold_a_key<'t>(&self, scope: &Scope, terms: impl Iterator<Item = &'t Term<'t>>) -> bool {
        let analysis = self.outputs.analysis;
        let columns: Vec<_> = terms.filter_map(|term| term.column).collect();
        let mut spread = scope.anchors().filter(|&anchor| analysis.references[anchor].table.layout.shards.len() > 1);
        spread.any(|anchor| analysis.holds_key(anchor, &columns) && analysis.leads_every_sharded_table(anchor))
    }

    /// Whether the hidden column for this sort key may tell apart rows that DISTINCT would make one.
    fn may_split(&self, key: &Term<'_>) -> bool {
        let Some(found) = key.column else { return true };
        let definition = self.outputs.analysis.references[found.reference].definition();
        let is_output =
            |&column: &usize| self.outputs.terms().any(|term| term.column == Some(Found { column, ..found }));
        let is_printed =
            matches!(KeyType::of_column(&definition.columns[found.column].kind), Ok(Some(KeyType::Printed(_))));
        let is_determined = cells::identifying(definition).is_some_and(|key| key.iter().all(is_output));
        !(is_determined || (is_printed && key.output.is_some()))
    }

    /// Extends the client's order to all of `terms`, so that equal rows from different shards meet in the merge.
    fn order_by_all(&mut self, order: &mut Vec<(Term<'a>, bool)>, terms: Vec<Term<'a>>) -> Result<(), SqlError> {
        self.outputs.spend_steps(terms.len().saturating_mul(terms.len() + order.len()))?;
        for (key, _) in order.iter_mut() {
            let same = terms.iter().find(|term| self.outputs.same_text(key, term));
            *key = same.ok_or_else(|| across_shards("ordering groups by anything but their keys"))?.clone();
        }
        if terms.iter().any(|term| self.outputs.is_volatile(term)) {
            return Err(across_shards("grouping by a random value"));
        }
        for term in terms {
            if !order.iter().any(|(key, _)| self.outputs.same(key, &term)) {
                order.push((term, false));
            }
        }
        Ok(())
    }

    fn aggregates(&mut self, is_one_group: bool) -> Result<Vec<Aggregate>, SqlError> {
        let terms: Vec<_> = self.outputs.terms().cloned().collect();
        let statement = self.outputs.analysis.statement;
        let reads_a_row =
            |expr: &Expr| expr.any(&|inner| matches!(inner.kind, ExprKind::Column(_) | ExprKind::Subquery(_)));
        let aggregate = |term: &Term<'a>| match term.expr.map(Expr::bare) {
            Some(expr @ Expr { kind: ExprKind::Call(call), .. })
                if functions::is(Class::Aggregate, statement, expr) =>
            {
                self.aggregate(term, call)
            }
            _ if self.outputs.has(term, Class::Aggregate) => Err(across_shards("an expression around an aggregate")),
            // A shard without rows would answer NULL.
            expr if is_one_group && expr.is_none_or(reads_a_row) => {
                Err(across_shards("a column beside an aggregate, without GROUP BY,"))
            }
            _ => Ok(Aggregate::Simple(Fold::First)),
        };
        terms.iter().map(aggregate).collect()
    }

    fn aggregate(&mut self, term: &Term<'a>, call: &'a Call) -> Result<Aggregate, SqlError> {
        let statement = self.outputs.analysis.statement;
        let name = functions::name(statement, call);
        let is_rounded = !self.outputs.analysis.sums_exactly(call, |expr| self.outputs.column(expr));
        let arguments: Vec<_> = call.arguments.iter().map(|argument| self.outputs.term(argument)).collect();
        self.sums_expressions |=
            matches!(name.as_str(), "SUM" | "AVG") && arguments.iter().any(|it| it.column.is_none());
        Ok(match (name.as_str(), &call.arguments[..]) {
            ("MIN" | "MAX", [argument]) => {
                Aggregate::Extreme(self.key(term, &self.outputs.term(argument), name == "MAX")?)
            }
            ("COUNT", _) if self.hold_a_key(self.outputs.scope, arguments.iter()) => Aggregate::Simple(Fold::Sum),
            _ if call.distinct => return Err(across_shards(&format!("{name}(DISTINCT)"))),
            ("SUM" | "AVG", _) if is_rounded => return Err(across_shards(&format!("{name} of rounded values"))),
            ("COUNT" | "SUM", _) => Aggregate::Simple(Fold::Sum),
            ("AVG", _) => Aggregate::Average(self.outputs.analysis.edits.expression(call.inside)),
            ("BIT_AND", _) => Aggregate::Simple(Fold::BitAnd),
            ("BIT_OR", _) => Aggregate::Simple(Fold::BitOr),
            ("BIT_XOR", _) => Aggregate::Simple(Fold::BitXor),
            _ => return Err(across_shards(&name)),
        })
    }

    /// A key on `term`, which has the type of `typed`.
    fn key(&mut self, term: &Term<'_>, typed: &Term<'_>, descending: bool) -> Result<Key, SqlError> {
        let analysis = self.outputs.analysis;
        let of_column = |found| KeyType::of_column(&analysis.definition_of(found).kind);
        // MariaDB describes its UUID and address types as text, but sorts them otherwise.
        let is_opaque = |inner: &Expr| {
            self.outputs.column(inner).is_some_and(|found| analysis.definition_of(found).kind == ColumnType::Other)
        };
        if typed.expr.is_some_and(|expr| expr.any(&is_opaque)) && analysis.statement.dialect.mariadb {
            return Err(across_shards("comparing geometry, UUID or address values"));
        }
        if typed.column.is_some_and(|found| analysis.definition_of(found).has_empty_set_member()) {
            return Err(across_shards("comparing a SET that has an empty member"));
        }
        let known = typed.column.map_or(Ok(None), of_column)?;
        self.undescribed.extend(known.is_none().then(|| typed.sql.clone()));
        self.types.push(known);
        let is_volatile = self.outputs.is_volatile(term);
        let column_length = typed.column.map(|found| match analysis.definition_of(found).kind {
            ColumnType::Text { length, .. } | ColumnType::Binary { length, .. } => length,
            _ => 0,
        });
        let kind = self.types.len() - 1;
        Ok(Key {
            sql: term.sql.clone(),
            output: term.output,
            kind,
            descending,
            is_volatile,
            is_group_expression: false,
            column_length,
        })
    }

    fn describe(&self, query: &Query, select: &Select, groups: &[(Term<'_>, bool)]) -> Option<Template> {
        let edits = &self.outputs.analysis.edits;
        let names = || (0..self.undescribed.len()).map(|position| format!("k{position}"));
        let mut sql = Template::of(["SELECT ".into()]);
        sql.push(names().map(|name| KeyType::describing(&name)).collect::<Vec<_>>().join(", ").as_str());
        sql.push(" FROM (SELECT 1) AS one LEFT JOIN (").append(&edits.apply(Span::new(query.span.start, select.start)));
        sql.push(" SELECT ").push_list(
            self.undescribed.iter().zip(names()).map(|(value, name)| value.inside(&format!("{{}} AS {name}"))),
        );
        sql.push(" ").append(&edits.apply(select.from_span));
        if !groups.is_empty() {
            sql.push(" GROUP BY ").push_list(groups.iter().map(|(term, _)| term.sql.clone()));
        }
        sql.push(" LIMIT 0) AS described ON TRUE");
        (!self.undescribed.is_empty()).then_some(sql)
    }
}
