//! What a listener needs from a session for the commands and statements that it answers itself.

use shardcat_sql::{Dialect, quote};
use shardcat_wire::{Cells, ColumnDefinition, Outcome, SessionChanges, SqlError, Value, code, row_of};

use crate::sink::Collector;
use crate::{PreparedCache, Session};

/// The values of some expressions.
pub struct Evaluated(Collector);

impl Evaluated {
    pub fn values(&self) -> Vec<Value<'_>> {
        let cells = self.0.rows.iter().flat_map(|row| Cells::new(row));
        let value = |(cell, ColumnDefinition { format, .. })| match (cell, format) {
            (None, _) => Value::Null,
            (Some(cell), format) => match Value::parse(cell, format.kind) {
                Some(Value::Text(_) | Value::Binary(_)) | None if format.is_binary() => Value::Binary(cell),
                Some(Value::Text(_) | Value::Binary(_)) | None => Value::Text(cell),
                Some(value) => value,
            },
        };
        cells.zip(self.0.columns()).map(value).collect()
    }
}

impl Session {
    pub fn dialect(&self) -> Dialect {
        self.variables.dialect
    }

    /// What has changed since the last call, for a client that tracks its session.
    pub fn take_changes(&mut self) -> SessionChanges {
        std::mem::take(&mut self.changes)
    }

    pub fn schema(&self) -> Option<&str> {
        self.facts.schema.as_deref()
    }

    /// Makes this the last statement's result, for SHOW WARNINGS and `ROW_COUNT()`.
    pub fn conclude(&mut self, mut result: Result<Outcome, SqlError>) -> Result<Outcome, SqlError> {
        self.diagnostics.begin_statement();
        self.rows_sent = None;
        self.note(&mut result);
        result
    }

    /// `list` is expressions with commas between them.
    pub async fn values_of(&mut self, list: &[u8]) -> Result<Evaluated, SqlError> {
        let mut result = Collector::default();
        // The query is part of no statement that a Catlet has seen.
        self.catlet_routes.clear();
        self.run_nested(&[b"SELECT ", list, b" LIMIT 1"].concat(), &mut result).await?;
        Ok(Evaluated(result))
    }

    /// The packets that answer COM_FIELD_LIST: each column's definition, followed by its default.
    pub async fn list_fields(
        &mut self,
        table: &[u8],
        pattern: &[u8],
        cache: &PreparedCache,
    ) -> Result<Vec<Vec<u8>>, SqlError> {
        const NAME: usize = 0;
        const DEFAULT: usize = 4;
        if table.is_empty() {
            return Err(SqlError::new(code::SYNTAX, "No table was named"));
        }
        let (dialect, mut name) = (self.dialect(), Vec::new());
        quote::push_name(&mut name, table, dialect.charset);
        let all = self.prepare(&[b"SELECT * FROM ", &name[..]].concat(), cache).await?;
        let (mut show, mut matching) = ([b"SHOW COLUMNS FROM ", &name[..], b" LIKE "].concat(), Collector::default());
        dialect.push_string(&mut show, if pattern.is_empty() { b"%" } else { pattern });
        let shown = self.run_nested(&show, &mut matching).await;
        self.let_go();
        shown?;
        let field = |row: &Vec<u8>| {
            let cell = |position| Cells::new(row).nth(position).flatten();
            let is_named =
                |payload: &&Vec<u8>| ColumnDefinition::parse(payload).map(|column| column.label) == cell(NAME);
            Some([&all.description.columns.iter().find(is_named)?[..], &row_of([cell(DEFAULT)])].concat())
        };
        Ok(matching.rows.iter().filter_map(field).collect())
    }
}
