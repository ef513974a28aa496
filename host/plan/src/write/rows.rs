//! The rows of one INSERT: the values that place them, and the SQL for any subset of them.

use std::borrow::Cow;
use std::ops::Range;

use shardcat_catalog::Column;
use shardcat_placement::Value;
use shardcat_sql::{Kind, Span, quote};

use super::{InsertPlan, Stand};
use crate::routing::{Conversions, Target};
use crate::template::Piece;
use crate::{Bindings, Template};

pub struct Rows<'a> {
    plan: &'a InsertPlan,
    bindings: Bindings<'a>,
    /// By the table's column, the SQL that takes the place of some rows' cells.
    supplied: Cow<'a, [(usize, Vec<Option<String>>)]>,
}

/// What a row gives a column.
pub enum Given {
    Known(Value),
    /// Only a server can tell what the column makes of this.
    Sql(Vec<u8>),
}

impl<'a> Rows<'a> {
    pub fn new(plan: &'a InsertPlan, bindings: Bindings<'a>) -> Self {
        Self { plan, bindings, supplied: Cow::default() }
    }

    pub fn count(&self) -> usize {
        self.plan.values.rows.len()
    }

    pub fn column(&self, column: usize) -> &'a Column {
        &self.plan.reference().definition().columns[column]
    }

    fn cell(&self, row: usize, position: usize) -> Span {
        self.plan.values.cells[self.plan.values.rows[row].first_cell as usize + position]
    }

    /// The cell, unless the row leaves the column to its default.
    fn explicit(&self, row: usize, position: Option<usize>) -> Option<Span> {
        let cell = self.cell(row, position?);
        (cell.tokens().len() > 1 || !self.bindings.statement.is(cell.start, "DEFAULT")).then_some(cell)
    }

    /// What each row gives the column. A default that is not declared counts as NULL.
    pub fn given(&self, column: usize, conversions: Conversions) -> Vec<Given> {
        let (statement, definition) = (self.bindings.statement, self.column(column));
        let position = self.plan.columns.iter().position(|&listed| listed == column);
        let strict = statement.dialect.strict && !self.plan.ignore;
        let anywhere = Target {
            group: 0,
            places: [(0, self.plan.reference().table.layout.shards[0].copies[0])].into_iter().collect(),
            is_copy: false,
        };
        let of_row = |row| match (self.explicit(row, position), &definition.default) {
            (Some(cell), _) => {
                match statement.literal(cell).and_then(|literal| conversions.stored(&literal, &definition.kind, strict))
                {
                    Some(value) => Given::Known(value),
                    None => Given::Sql(self.plan.edits.expression(cell).to_sql(&self.bindings, &anywhere)),
                }
            }
            (None, Some(default)) => Given::Sql(statement.dialect.charset.encode(default).into_owned()),
            (None, None) => Given::Known(Value::Null),
        };
        (0..self.count()).map(of_row).collect()
    }

    /// Whether the cell is one literal, which a shard will read just as any other server did.
    pub fn is_literal(&self, row: usize, column: usize) -> bool {
        let cell = self.explicit(row, self.plan.columns.iter().position(|&listed| listed == column));
        cell.is_some_and(|cell| {
            cell.tokens().len() == 1
                && self.bindings.statement.kind(cell.start) != Kind::Word
                && self.bindings.statement.kind(cell.start).is_literal()
        })
    }

    /// Whether the statement leaves the column to its default in this row.
    pub fn omits(&self, row: usize, column: usize) -> bool {
        self.explicit(row, self.plan.columns.iter().position(|&listed| listed == column)).is_none()
    }

    pub fn supply(&mut self, row: usize, column: usize, sql: String) {
        let position = self.supplied.iter().position(|(supplied, _)| *supplied == column).unwrap_or_else(|| {
            self.supplied.to_mut().push((column, vec![None; self.plan.values.rows.len()]));
            self.supplied.len() - 1
        });
        self.supplied.to_mut()[position].1[row] = Some(sql);
    }

    pub fn render(&self, rows: &[usize], target: &Target) -> Vec<u8> {
        self.render_between(&self.plan.head, rows, &self.plan.tail, target)
    }

    /// The whole statement, for a stage.
    pub fn render_staged(&self, stage: &Stand) -> Vec<u8> {
        let verb = match (self.plan.replace, self.plan.ignore) {
            (true, _) => "REPLACE ",
            (_, true) => "INSERT IGNORE ",
            _ => "INSERT ",
        };
        self.render_for(stage, verb, &Vec::from_iter(0..self.count()), &self.plan.tail)
    }

    /// Stores some rows in a stage, as far as that can be done, to see what values they have.
    pub fn render_candidates(&self, rows: Range<usize>, stage: &Stand) -> Vec<u8> {
        self.render_for(stage, "INSERT IGNORE ", &Vec::from_iter(rows), &Template::default())
    }

    fn render_for(&self, stage: &Stand, verb: &str, rows: &[usize], tail: &Template) -> Vec<u8> {
        let bindings = Bindings { routing: &stage.routing, ..self.bindings };
        let staged = Rows { plan: self.plan, bindings, supplied: Cow::Borrowed(&self.supplied) };
        staged.render_between(&Template::of([verb.into(), Piece::Table(0)]), rows, tail, &stage.target)
    }

    fn render_between(&self, head: &Template, rows: &[usize], tail: &Template, target: &Target) -> Vec<u8> {
        let (plan, statement) = (self.plan, self.bindings.statement);
        let added = self.supplied.iter().map(|(column, _)| *column).filter(|column| !plan.columns.contains(column));
        let columns: Vec<_> = plan.columns.iter().copied().chain(added).collect();
        let size: usize = rows.iter().map(|&row| statement.bytes(plan.values.rows[row].span).len() + 1).sum();
        let mut sql = Vec::with_capacity(size + 256);
        head.render(&self.bindings, target, &mut sql);
        push_list(&mut sql, b" (", &columns, b") VALUES ", |sql, &column| {
            quote::push_name(
                sql,
                &statement.dialect.charset.encode(&self.column(column).name),
                statement.dialect.charset,
            );
        });
        push_list(&mut sql, b"", rows, b" ", |sql, &row| {
            let span = plan.values.rows[row].span;
            if self.supplied.is_empty()
                && statement.kind(span.start) == Kind::Open
                && !span.is_empty()
                && !plan.edits.touch(span)
            {
                return sql.extend_from_slice(statement.bytes(span));
            }
            push_list(sql, b"(", columns.iter().enumerate(), b")", |sql, (position, &column)| {
                self.render_cell(row, position, column, target, sql)
            });
        });
        tail.render(&self.bindings, target, &mut sql);
        sql
    }

    fn render_cell(&self, row: usize, position: usize, column: usize, target: &Target, sql: &mut Vec<u8>) {
        let supplied =
            self.supplied.iter().find(|(supplied, _)| *supplied == column).and_then(|(_, cells)| cells[row].as_ref());
        match (supplied, (position < self.plan.columns.len()).then(|| self.cell(row, position))) {
            (Some(text), _) => sql.extend_from_slice(text.as_bytes()),
            (None, Some(cell)) if self.plan.edits.touch(cell) => {
                self.plan.edits.expression(cell).render(&self.bindings, target, sql)
            }
            (None, Some(cell)) => sql.extend_from_slice(self.bindings.statement.bytes(cell)),
            (None, None) => sql.extend_from_slice(b"DEFAULT"),
        }
    }
}

fn push_list<T>(
    sql: &mut Vec<u8>,
    open: &[u8],
    items: impl IntoIterator<Item = T>,
    close: &[u8],
    mut push: impl FnMut(&mut Vec<u8>, T),
) {
    sql.extend_from_slice(open);
    for (position, item) in items.into_iter().enumerate() {
        sql.extend((position > 0).then_some(b','));
        push(sql, item);
    }
    sql.extend_from_slice(close);
}
