//! INSERT, REPLACE, UPDATE and DELETE.

use super::{Parsed, Parser};
use crate::ast::{Action, Assignment, Change, Insert, InsertRows, Item, Source, TableName, Values, ValuesRow};
use crate::{Kind, Span};

impl Parser<'_> {
    pub(super) fn insert(&mut self, replace: bool) -> Parsed<Insert> {
        self.eat_any(&["LOW_PRIORITY", "DELAYED", "HIGH_PRIORITY"]);
        let ignore = self.eat_words("IGNORE");
        self.eat_words("INTO");
        let table = self.table_source(false)?;
        let start = self.at;
        let has_columns = self.kind() == Kind::Open && self.kind_ahead(1) != Kind::Open && !self.starts_query(1);
        let columns = if has_columns { self.parenthesized_list(Self::column_name)? } else { Vec::new() };
        let columns_span = self.since(start);
        let rows = if self.eat_any(&["VALUES", "VALUE"]) {
            InsertRows::Values(self.values()?)
        } else if self.eat_words("SET") {
            InsertRows::Set(self.list(Self::assignment)?)
        } else {
            InsertRows::Query(self.query()?.into())
        };
        if self.eat_words("AS") {
            self.name()?;
            if self.kind() == Kind::Open {
                self.parenthesized_list(Self::name)?;
            }
        }
        let updates = if self.eat_words("ON DUPLICATE KEY UPDATE") { self.list(Self::assignment)? } else { Vec::new() };
        Ok(Insert { replace, ignore, table, columns_span, columns, rows, updates, returning: self.returning()? })
    }

    fn values(&mut self) -> Parsed<Values> {
        let mut values = Values::default();
        loop {
            let (start, first_cell) = (self.at, values.cells.len());
            if self.kind() != Kind::Open {
                self.eat_words("ROW");
            }
            // A list of units takes no memory.
            self.parenthesized_list(|parser| parser.cell(&mut values))?;
            let width = (values.cells.len() - first_cell) as u32;
            values.rows.push(ValuesRow { span: self.since(start), first_cell: first_cell as u32, width });
            if !self.eat(Kind::Comma) {
                return Ok(values);
            }
        }
    }

    fn cell(&mut self, values: &mut Values) -> Parsed<()> {
        if matches!(self.kind_ahead(1), Kind::Comma | Kind::Close) && (self.kind().is_literal() || self.is("NULL")) {
            values.cells.push(Span::of(self.advance()));
        } else {
            let expr = self.expr()?;
            values.cells.push(expr.span);
            values.expressions.push(expr);
        }
        Ok(())
    }

    pub(super) fn assignment(&mut self) -> Parsed<Assignment> {
        let column = self.column_name()?;
        self.assignment_operator()?;
        Ok(Assignment { column, value: self.expr()? })
    }

    pub(super) fn assignment_operator(&mut self) -> Parsed<()> {
        if self.eat(Kind::Equal) || self.eat(Kind::Assign) { Ok(()) } else { self.fail("=") }
    }

    fn returning(&mut self) -> Parsed<Vec<Item>> {
        if self.eat_words("RETURNING") { self.list(Self::item) } else { Ok(Vec::new()) }
    }

    /// Says whether IGNORE is among them.
    fn modifiers(&mut self) -> bool {
        let start = self.at;
        while self.eat_any(&["LOW_PRIORITY", "QUICK", "IGNORE"]) {}
        self.since(start).tokens().any(|token| self.statement.is(token, "IGNORE"))
    }

    fn spanned_sources(&mut self) -> Parsed<(Vec<Source>, Span)> {
        let start = self.at;
        Ok((self.sources()?, self.since(start)))
    }

    pub(super) fn update(&mut self) -> Parsed<Change> {
        let (ignore, sources) = (self.modifiers(), self.spanned_sources()?);
        self.expect_words("SET")?;
        let assignments = self.list(Self::assignment)?;
        self.change(Action::Update(assignments), ignore, sources)
    }

    pub(super) fn delete(&mut self) -> Parsed<Change> {
        let (ignore, starts_with_from) = (self.modifiers(), self.eat_words("FROM"));
        let start = self.at;
        let targets = self.list(Self::delete_target)?;
        if self.eat_words(if starts_with_from { "USING" } else { "FROM" }) {
            let sources = self.spanned_sources()?;
            return self.change(Action::Delete(Some(targets)), ignore, sources);
        }
        if !starts_with_from {
            return self.fail("FROM");
        }
        self.at = start;
        let source = Source::Table(self.table_source(!self.statement.dialect.mariadb)?);
        self.change(Action::Delete(None), ignore, (vec![source], self.since(start)))
    }

    fn delete_target(&mut self) -> Parsed<TableName> {
        let name = self.table_name()?;
        if self.eat(Kind::Dot) {
            self.expect(Kind::Star, "*")?;
        }
        Ok(name)
    }

    fn change(&mut self, action: Action, ignore: bool, (sources, sources_span): (Vec<Source>, Span)) -> Parsed<Change> {
        let (filter, order_by, limit) = (self.clause("WHERE")?, self.order_by("ORDER BY")?, self.limit()?);
        Ok(Change { action, ignore, sources, sources_span, filter, order_by, limit, returning: self.returning()? })
    }
}
