//! The parts of a simple SELECT, with every name resolved, so that a Catlet needs no parser.

use std::collections::HashSet;

use shardcat_catalog::ColumnType;
use shardcat_plugin::catlet::{Condition, Expression, Item, OrderKey, Select, Table, TableColumn};
use shardcat_sql::ast::{
    self, Body, ColumnName, Command, Expr, ExprKind, JoinCondition, JoinKind, Source, TableSource,
};
use shardcat_sql::{Kind, Span, Statement};

use super::text::decoded;
use crate::Context;
use crate::analysis::{Analysis, Found, Lookup, Scope, functions};
use crate::select::Window;

/// Each sort key is looked for among all items.
const MAX_SORT_KEYS: usize = 64;

/// None if the statement has any other part, or would fail. The planner then has the say.
pub fn analyze(statement: &Statement<'_>, context: Context<'_>) -> Option<Select> {
    let start = super::start(statement);
    let Command::Query(query) = shardcat_sql::parse(statement, start).ok()? else { return None };
    let Body::Select(select) = &query.body else { return None };
    let is_grouped = select.distinct || !select.group_by.keys.is_empty() || select.having.is_some();
    let has_more =
        select.calc_found_rows || select.into.is_some() || query.into.is_some() || !select.windows.is_empty();
    let is_plain = query.ctes.is_empty() && !query.locking && query.limit.is_none_or(|limit| limit.plain);
    let mut joined = Vec::new();
    select.from.iter().try_for_each(|source| flatten(source, &mut joined))?;
    if is_grouped || has_more || !is_plain || query.order_by.keys.len() > MAX_SORT_KEYS {
        return None;
    }

    let mut analysis = Analysis::new(statement, context);
    analysis.span.start = start;
    let scope = analysis.query(&query).ok()??;
    analysis.routed(Some(&scope)).ok()?;
    let varies = analysis.volatile.is_some() || analysis.has_variables || analysis.effects.reads_clock;
    let has_twin = |(position, one): (usize, &crate::analysis::Bound)| {
        scope.sources[..position].iter().any(|other| other.name.eq_ignore_ascii_case(&one.name))
    };
    if varies || analysis.obstacle.is_some() || scope.sources.iter().enumerate().any(has_twin) {
        return None;
    }
    let reader = Reader { analysis: &analysis, statement, scope: &scope, items: &select.items };
    let (offset, limit) = Window::of(query.limit).bind(statement).ok()?;
    Some(Select {
        items: select.items.iter().map(|item| reader.items(item)).collect::<Option<Vec<_>>>()?.concat(),
        tables: joined
            .iter()
            .enumerate()
            .map(|(position, joined)| reader.table(position, joined))
            .collect::<Option<_>>()?,
        filter: reader.conditions(select.filter.as_ref())?,
        order_by: query.order_by.keys.iter().map(|key| reader.order_key(key)).collect::<Option<_>>()?,
        limit,
        offset,
    })
}

struct Joined<'a> {
    source: &'a TableSource,
    optional: bool,
    on: Option<&'a Expr>,
}

/// Lists the tables of a chain of inner and left joins.
fn flatten<'a>(source: &'a Source, tables: &mut Vec<Joined<'a>>) -> Option<()> {
    let joined = match source {
        Source::Table(source) => Joined { source, optional: false, on: None },
        Source::Join(join) if join.kind != JoinKind::Right => {
            flatten(&join.left, tables)?;
            let (Source::Table(source), optional) = (&join.right, join.kind == JoinKind::Left) else { return None };
            match &join.condition {
                JoinCondition::On(on) => Joined { source, optional, on: Some(on) },
                JoinCondition::None if !optional => Joined { source, optional, on: None },
                _ => return None,
            }
        }
        _ => return None,
    };
    tables.push(joined);
    Some(())
}

/// Every source is a table and there is no subquery, so a source's position is also its reference's.
struct Reader<'a> {
    analysis: &'a Analysis<'a>,
    statement: &'a Statement<'a>,
    scope: &'a Scope,
    items: &'a [ast::Item],
}

/// A column of the result.
#[derive(Clone, Copy)]
enum Output<'a> {
    Item(&'a Expr),
    OfStar(Found),
}

impl<'a> Reader<'a> {
    fn text(&self, span: Span) -> Option<String> {
        decoded(self.statement.bytes(span), self.statement.dialect.charset).map(Into::into)
    }

    fn qualifier(&self, table: usize) -> String {
        quoted(&self.scope.sources[table].name)
    }

    fn table(&self, position: usize, Joined { source, optional, on }: &Joined<'_>) -> Option<Table> {
        if on.is_some_and(|on| self.may_test_zero_date(on)) {
            return None;
        }
        let (reference, on) = (self.analysis.references.get(position)?, self.conditions(*on)?);
        let definition = reference.definition();
        let primary = definition.unique_keys.iter().find(|key| key.name == "PRIMARY" && !key.partial);
        let end = source.alias.map_or(source.alias_position, |alias| alias + 1);
        on.iter().flat_map(|term| &term.test.tables).all(|&table| table as usize <= position).then_some(Table {
            name: reference.table.name.clone(),
            sql: self.text(Span::new(source.name.span().start, end))?,
            qualifier: self.scope.sources[position].name.clone(),
            primary_key: primary
                .iter()
                .flat_map(|key| &key.columns)
                .map(|&at| definition.columns[at].name.clone())
                .collect(),
            optional: *optional,
            on,
        })
    }

    /// In WHERE, where a Catlet would put it, `IS NULL` is true for the zero date of a NOT NULL column. In ON it is not.
    fn may_test_zero_date(&self, condition: &Expr) -> bool {
        let is_required_date = |expr: &Expr| {
            self.found(expr).map(|found| self.analysis.definition_of(found)).is_some_and(|column| {
                !column.nullable && matches!(column.kind, ColumnType::Date | ColumnType::DateTime { .. })
            })
        };
        let is_null_test = |token| self.statement.is(token, "IS") || self.statement.is(token, "ISNULL");
        condition.span.tokens().any(is_null_test) && condition.any(&is_required_date)
    }

    fn conditions(&self, condition: Option<&Expr>) -> Option<Vec<Condition>> {
        let term = |term: &Expr| {
            let equates = match &term.kind {
                ExprKind::Compare(Kind::Equal, sides) => self.found(&sides[0]).zip(self.found(&sides[1])),
                _ => None,
            };
            let equates = equates.map(|(one, other)| (self.column(one), self.column(other)));
            Some(Condition { test: self.expression(term)?, equates })
        };
        condition.iter().flat_map(|condition| condition.conjuncts()).map(term).collect()
    }

    fn items(&self, item: &ast::Item) -> Option<Vec<Item>> {
        if !matches!(item.expr.kind, ExprKind::Star(_)) {
            let sql = self.text(Span::new(item.expr.span.start, item.end()))?;
            return Some(vec![Item { sql, value: self.expression(&item.expr)?, star: false }]);
        }
        let star = |table: usize| {
            let sql = self.qualifier(table) + ".*";
            Item { sql: sql.clone(), value: Expression { sql, tables: vec![table as u32], column: None }, star: true }
        };
        Some(self.starred(&item.expr).map(star).collect::<Vec<_>>()).filter(|stars| !stars.is_empty())
    }

    /// The tables of a star.
    fn starred(&self, expr: &Expr) -> impl Iterator<Item = usize> {
        let wanted = if let ExprKind::Star(name) = expr.kind {
            Some(name.map(|name| self.statement.name(name.table)))
        } else {
            None
        };
        let is_wanted =
            move |name: &String| wanted.as_ref().is_some_and(|wanted| wanted.as_ref().is_none_or(|it| it == name));
        (0..self.scope.sources.len()).filter(move |&table| is_wanted(&self.scope.sources[table].name))
    }

    fn found(&self, expr: &Expr) -> Option<Found> {
        let ExprKind::Column(name) = expr.bare().kind else { return None };
        if let Lookup::Found(found) = self.analysis.look_up(self.scope, name) { Some(found) } else { None }
    }

    fn column(&self, found: Found) -> TableColumn {
        let column = self.analysis.definition_of(found);
        let collation =
            if let ColumnType::Text { collation, .. } = &column.kind { Some(collation.clone()) } else { None };
        TableColumn {
            table: found.reference as u32,
            name: column.name.clone(),
            sql_type: column.declared_type.clone(),
            collation,
        }
    }

    fn expression(&self, expr: &Expr) -> Option<Expression> {
        let mut tables = Vec::new();
        self.gather_tables(expr, &mut tables)?;
        tables.sort_unstable();
        Some(Expression {
            sql: self.text(expr.span)?,
            tables,
            column: self.found(expr).map(|found| self.column(found)),
        })
    }

    fn gather_tables(&self, expr: &Expr, tables: &mut Vec<u32>) -> Option<()> {
        match expr.kind {
            ExprKind::Column(_) => {
                let table = self.found(expr)?.reference as u32;
                tables.extend((!tables.contains(&table)).then_some(table));
            }
            ExprKind::Subquery(_) | ExprKind::Star(_) | ExprKind::Default => return None,
            _ if functions::spans_rows(self.statement, expr) => return None,
            _ => {}
        }
        expr.children().iter().try_for_each(|child| self.gather_tables(child, tables))
    }

    /// The result's columns, each with the name that ORDER BY knows it by.
    fn outputs(&self) -> Vec<(Option<String>, Output<'a>)> {
        let mut outputs = Vec::new();
        for ast::Item { expr, alias } in self.items {
            for reference in self.starred(expr) {
                let columns = self.analysis.references[reference].definition().columns.iter().enumerate();
                let visible = columns.filter(|(_, column)| !column.invisible);
                outputs.extend(
                    visible.map(|(column, it)| (Some(it.name.clone()), Output::OfStar(Found { reference, column }))),
                );
            }
            let name = match expr.bare().kind {
                ExprKind::Star(_) => continue,
                ExprKind::Column(name) => alias.or(Some(name.column)),
                _ => *alias,
            };
            outputs.push((name.map(|token| self.statement.name(token)), Output::Item(expr)));
        }
        outputs
    }

    fn order_key(&self, key: &'a ast::OrderKey) -> Option<OrderKey> {
        let is_named = |name: Option<&str>, token| {
            name.is_some_and(|name| name.to_lowercase() == self.statement.name(token).to_lowercase())
        };
        let output = match key.expr.bare().kind {
            ExprKind::Literal if key.expr.bare().span.tokens().len() == 1 => {
                self.outputs().get((self.statement.unsigned(key.expr.bare().span.start)? as usize).checked_sub(1)?)?.1
            }
            ExprKind::Literal => return None,
            ExprKind::Column(ColumnName { table: None, column }) => {
                match &self
                    .outputs()
                    .into_iter()
                    .filter(|(name, _)| is_named(name.as_deref(), column))
                    .collect::<Vec<_>>()[..]
                {
                    [] => Output::Item(&key.expr),
                    [(_, only)] => *only,
                    _ => return None,
                }
            }
            _ => Output::Item(&key.expr),
        };
        // In the Catlet's own query, such a name might be read as the alias or as the column.
        let fold_name = |token| self.statement.name(token).to_lowercase();
        let aliases: HashSet<_> = self.items.iter().filter_map(|item| item.alias.map(fold_name)).collect();
        let is_alias = |expr: &Expr| matches!(expr.kind, ExprKind::Column(ColumnName { table: None, column }) if aliases.contains(&fold_name(column)));
        let value = match output {
            Output::Item(expr) if self.found(expr).is_none() && expr.any(&is_alias) => return None,
            Output::Item(expr) => self.expression(expr)?,
            Output::OfStar(found) => {
                let column = self.column(found);
                let sql = format!("{}.{}", self.qualifier(found.reference), quoted(&column.name));
                Expression { sql, tables: vec![column.table], column: Some(column) }
            }
        };
        Some(OrderKey { value, descending: key.descending })
    }
}

fn quoted(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}
