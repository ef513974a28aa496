//! Turns a result's rows into those of the binary protocol, for the client or for a cursor.

use std::io;
use std::task::{Context, Poll};

use shardcat_exec::Sink;
use shardcat_wire::{ColumnDefinition, Mark, Outcome, ResultColumn, SqlError, code, row_to_binary};

use super::cursor::{Cursor, CursorWriter};
use crate::reply::Reply;

pub struct BinaryRows<'a> {
    reply: &'a mut Reply,
    formats: Vec<ResultColumn>,
    row: Vec<u8>,
    opens_cursor: bool,
    cursor: Option<Box<CursorWriter>>,
    /// Where the result starts, if it may be declined for lacking digits.
    start: Option<Mark>,
    has_declined: bool,
    failure: Option<SqlError>,
}

impl<'a> BinaryRows<'a> {
    pub fn new(reply: &'a mut Reply, opens_cursor: bool, may_decline: bool) -> Self {
        let start = may_decline.then(|| reply.mark());
        let (formats, row) = Default::default();
        Self { reply, formats, row, opens_cursor, cursor: None, start, has_declined: false, failure: None }
    }

    /// Whether nothing was sent, because the result has a column whose text is rounded.
    pub fn has_declined(&self) -> bool {
        self.has_declined
    }

    pub fn finish(self) -> Result<Option<Cursor>, SqlError> {
        self.failure.map_or_else(|| self.cursor.map(|cursor| cursor.finish()).transpose(), Err)
    }

    fn is_open(&self) -> bool {
        !self.has_declined && self.failure.is_none()
    }

    fn convert(&mut self, text: &[u8]) -> Result<bool, SqlError> {
        row_to_binary(text, &self.formats, &mut self.row).map_err(|position| {
            let (number, kind) = (position + 1, self.formats[position].kind);
            SqlError::own(code::UNKNOWN, format_args!("column {number} has a value that is no {kind:?}"))
        })?;
        match &mut self.cursor {
            Some(cursor) => cursor.push(&self.row).map(|()| false),
            None => Ok(self.reply.row(&self.row)),
        }
    }
}

impl Sink for BinaryRows<'_> {
    fn begin(&mut self, columns: usize) {
        self.formats.clear();
        if self.is_open() {
            self.reply.begin(columns);
        }
    }

    fn column(&mut self, definition: &ColumnDefinition<'_>) {
        self.formats.push(definition.format);
        if self.is_open() {
            self.reply.column(definition);
        }
    }

    fn end_columns(&mut self, so_far: &Outcome) {
        if let Some(start) = self.start.take().filter(|_| self.formats.iter().any(ResultColumn::loses_digits_as_text)) {
            self.reply.rewind(start);
            self.has_declined = true;
        } else if self.opens_cursor {
            // The packet that ends the reply then ends the columns too.
            self.cursor = Some(Box::new(CursorWriter::new()));
        } else if self.is_open() {
            self.reply.end_columns(so_far);
        }
    }

    fn row(&mut self, text: &[u8]) -> bool {
        self.is_open() && self.convert(text).map_err(|error| self.failure = Some(error)).unwrap_or(false)
    }

    fn end_result(&mut self, outcome: &Outcome) {
        if self.is_open() {
            self.reply.end_result(outcome);
        }
    }

    fn poll_drain(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.reply.poll_drain(context)
    }
}
