//! Keeps as much of a script's results as a page can show.

use std::io;
use std::task::{Context, Poll};
use std::time::Duration;

use serde::Serialize;
use shardcat_exec::Sink;
use shardcat_wire::{Cells, ColumnDefinition, ColumnType, Outcome};

/// For each result.
const MAX_ROWS: usize = 1000;
/// For all together.
const MAX_BYTES: usize = 8 << 20;
const MAX_CELL_BYTES: usize = 16 << 10;
const SHOWN_SQL_BYTES: usize = 300;

#[derive(Default)]
pub struct Results {
    pub finished: Vec<Kept>,
    /// The start of the statement that runs.
    pub sql: String,
    current: Kept,
    bytes: usize,
    may_cut_off: bool,
}

#[derive(Default, Serialize)]
pub struct Kept {
    sql: String,
    columns: Vec<Column>,
    rows: Vec<Vec<Option<String>>>,
    /// There were rows after these.
    more: bool,
    affected: u64,
    warnings: u16,
    /// Only a statement's last result has it.
    ms: Option<f64>,
}

#[derive(Serialize)]
struct Column {
    name: String,
    numeric: bool,
    #[serde(skip)]
    is_bytes: bool,
}

impl Results {
    /// With `may_cut_off`, the statement is made to fail once its rows are no longer kept.
    pub fn begin_statement(&mut self, sql: &[u8], may_cut_off: bool) {
        (self.sql, self.may_cut_off) = (shorten(sql.trim_ascii(), SHOWN_SQL_BYTES, false), may_cut_off);
    }

    pub fn is_cut_off(&self) -> bool {
        self.may_cut_off && self.current.more
    }

    pub fn end_statement(&mut self, outcome: &Outcome, took: Duration) {
        self.current.ms = Some(took.as_secs_f64() * 1e3);
        self.end_result(outcome);
    }
}

impl Sink for Results {
    fn begin(&mut self, _: usize) {}

    fn column(&mut self, definition: &ColumnDefinition<'_>) {
        let (name, format) = (String::from_utf8_lossy(definition.label).into_owned(), definition.format);
        let is_bytes = format.kind == ColumnType::MYSQL_TYPE_BIT;
        self.current.columns.push(Column { name, numeric: format.kind.is_numeric_type(), is_bytes });
    }

    fn end_columns(&mut self, _: &Outcome) {}

    fn row(&mut self, row: &[u8]) -> bool {
        self.current.more |= self.current.rows.len() == MAX_ROWS || self.bytes > MAX_BYTES;
        if !self.current.more {
            let cells = Cells::new(row).zip(&self.current.columns);
            let cells: Vec<_> =
                cells.map(|(cell, column)| cell.map(|cell| shorten(cell, MAX_CELL_BYTES, column.is_bytes))).collect();
            self.bytes += size_of_val(&cells[..]) + cells.iter().flatten().map(String::len).sum::<usize>();
            self.current.rows.push(cells);
        }
        self.is_cut_off()
    }

    fn end_result(&mut self, outcome: &Outcome) {
        let (sql, affected, warnings) = (self.sql.clone(), outcome.affected_rows, outcome.warnings);
        self.finished.push(Kept { sql, affected, warnings, ..std::mem::take(&mut self.current) });
    }

    fn poll_drain(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(if self.is_cut_off() { Err(io::ErrorKind::FileTooLarge.into()) } else { Ok(()) })
    }
}

/// What is not text is shown in hexadecimal.
fn shorten(bytes: &[u8], limit: usize, is_bytes: bool) -> String {
    let (shown, length) = match str::from_utf8(bytes).ok().filter(|text| !is_bytes && !text.contains('\0')) {
        Some(text) => (text[..text.floor_char_boundary(limit)].to_owned(), limit),
        None => (format!("0x{}", hex::encode_upper(&bytes[..bytes.len().min(limit / 2)])), limit / 2),
    };
    if bytes.len() > length { shown + "…" } else { shown }
}
