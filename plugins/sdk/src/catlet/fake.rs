//! A host for native tests, which answers from a script.

use super::{Column, Cursor, Host, Level, Outcome, Result, Rows, Select, Target, Value};

/// A row is written as its cells with `|` between them, and `NULL` for NULL.
#[derive(Debug, Default)]
pub struct FakeHost {
    /// What [`Host::analyze`] says.
    pub analysis: Option<Select>,
    /// What [`Host::values_of`] says, by column.
    pub values: Vec<(String, Vec<Value>)>,
    /// Each query so far, with its parameters. One for nodes is written `node: sql; node: sql`.
    pub queries: Vec<(String, Vec<Value>)>,
    pub log: Vec<String>,
    pub sent_columns: Vec<Column>,
    sent_rows: Rows,
    script: Vec<(String, Result<Answer>)>,
    cursors: Vec<Result<Answer>>,
}

#[derive(Clone, Debug, Default)]
struct Answer {
    columns: Vec<Column>,
    rows: Option<Rows>,
    outcome: Outcome,
}

impl FakeHost {
    /// Gives these rows to queries that start with `sql`. The first match counts, and a query with none fails.
    pub fn answer(self, sql: &str, columns: &[Column], rows: &[&str]) -> Self {
        let cells = rows.iter().flat_map(|row| row.split('|')).map(|cell| (cell != "NULL").then_some(cell.as_bytes()));
        let rows = (!rows.is_empty()).then(|| cells.collect());
        self.script(sql, Ok(Answer { columns: columns.into(), rows, ..Answer::default() }))
    }

    /// Gives this outcome or error to statements that start with `sql`.
    pub fn outcome(self, sql: &str, outcome: Result<Outcome>) -> Self {
        self.script(sql, outcome.map(|outcome| Answer { outcome, ..Answer::default() }))
    }

    /// The rows that the Catlet has sent.
    pub fn reply(&self) -> Vec<String> {
        let cells: Vec<_> =
            self.sent_rows.cells().map(|cell| String::from_utf8_lossy(cell.unwrap_or(b"NULL"))).collect();
        cells.chunks(self.sent_columns.len().max(1)).map(|row| row.join("|")).collect()
    }

    fn script(mut self, sql: &str, answer: Result<Answer>) -> Self {
        self.script.push((sql.into(), answer));
        self
    }

    fn open(&mut self, cursor: Cursor) -> Result<&mut Answer> {
        self.cursors[cursor as usize].as_mut().map_err(|error| error.clone())
    }
}

impl Host for FakeHost {
    fn analyze(&mut self) -> Option<Select> {
        self.analysis.clone()
    }

    fn values_of(&mut self, column: &str) -> Option<Vec<Value>> {
        self.values.iter().find(|(name, _)| name == column).map(|(_, values)| values.clone())
    }

    fn log(&mut self, _level: Level, message: &str) {
        self.log.push(message.into());
    }

    fn query(&mut self, sql: &str, parameters: &[Value]) -> Cursor {
        self.queries.push((sql.into(), parameters.into()));
        self.cursors.push(match self.script.iter().find(|(start, _)| sql.starts_with(start)) {
            Some((_, answer)) => answer.clone(),
            None => Err(format!("the fake host has no answer for: {sql}").into()),
        });
        self.cursors.len() as Cursor - 1
    }

    fn query_nodes(&mut self, targets: &[Target], parameters: &[Value]) -> Cursor {
        let describe = |target: &Target| format!("{}: {}", target.node, target.sql.as_deref().unwrap_or_default());
        self.query(&targets.iter().map(describe).collect::<Vec<_>>().join("; "), parameters)
    }

    fn columns(&mut self, cursor: Cursor) -> Result<Vec<Column>> {
        self.open(cursor).map(|answer| answer.columns.clone())
    }

    fn fetch(&mut self, cursor: Cursor) -> Result<Option<Rows>> {
        self.open(cursor).map(|answer| answer.rows.take())
    }

    fn finish(&mut self, cursor: Cursor) -> Result<Outcome> {
        std::mem::replace(&mut self.cursors[cursor as usize], Err("the cursor is finished".into()))
            .map(|answer| answer.outcome)
    }

    fn send_columns(&mut self, columns: &[Column]) {
        assert!(self.sent_columns.is_empty(), "columns are sent once");
        self.sent_columns = columns.into();
    }

    fn send_rows(&mut self, rows: &Rows) {
        assert_eq!(rows.lengths.len().checked_rem(self.sent_columns.len()), Some(0), "a row has a cell per column");
        self.sent_rows.append(rows);
    }
}
