//! Carries one query's result to a Catlet.
//!
//! A session runs one query at a time, at its reader's pace. When the Catlet waits for a later query, the earlier one
//! has to run to its end, and its rows wait in memory and then in a temporary file.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::rc::Rc;
use std::task::{Context, Poll};

use shardcat_plugin::catlet::{Column, Rows};
use shardcat_sql::Charset;
use shardcat_wire::{Cells, ColumnDefinition, Outcome, SqlError};

use crate::Sink;

/// For all the queries of one statement.
const BYTES_IN_FILES: u64 = 4 << 30;

/// What the two sides of all of a call's pipes know of each other. Both are polled by one task.
#[derive(Default)]
pub(super) struct Signals {
    /// The position of the query that the Catlet last waited for.
    pub awaited: Cell<usize>,
    pub is_waiting: Cell<bool>,
    /// A query has got further.
    pub has_news: Cell<bool>,
    /// No one will read another row, and the transaction will not be used again.
    pub may_abort: Cell<bool>,
    bytes_in_files: Cell<u64>,
}

pub(super) struct Pipe {
    pub position: usize,
    pub columns: Vec<Column>,
    pub has_columns: bool,
    pub result: Option<Result<Outcome, SqlError>>,
    /// The Catlet has been told how the query ended.
    pub is_seen: bool,
    pub is_wanted: bool,
    filling: Rows,
    in_memory: VecDeque<Rows>,
    /// The batches after those in memory.
    overflow: Option<Overflow>,
}

struct Overflow {
    file: File,
    /// The cells and the bytes of each batch.
    batches: VecDeque<(usize, usize)>,
    read: u64,
    written: u64,
}

fn no_rows() -> Rows {
    Rows { lengths: Vec::new(), data: Vec::new() }
}

fn size(rows: &Rows) -> usize {
    rows.data.len() + size_of_val(&rows.lengths[..])
}

impl Pipe {
    pub fn new(position: usize) -> Self {
        Self {
            position,
            columns: Vec::new(),
            has_columns: false,
            result: None,
            is_seen: false,
            is_wanted: true,
            filling: no_rows(),
            in_memory: VecDeque::new(),
            overflow: None,
        }
    }

    /// None if the query has to get further first. Empty after the last row.
    pub fn take(&mut self) -> io::Result<Option<Rows>> {
        if let Some(rows) = self.in_memory.pop_front() {
            return Ok(Some(rows));
        }
        if let Some(rows) = self.overflow.as_mut().map(Overflow::pop).transpose()?.flatten() {
            return Ok(Some(rows));
        }
        let is_ready = self.result.is_some() || size(&self.filling) >= shardcat_thresholds::get().catlet_batch_bytes;
        Ok(is_ready.then(|| std::mem::replace(&mut self.filling, no_rows())))
    }

    fn set_aside(&mut self, signals: &Signals) -> io::Result<()> {
        let rows = std::mem::replace(&mut self.filling, no_rows());
        if self.overflow.is_none()
            && self.in_memory.iter().map(size).sum::<usize>() < shardcat_thresholds::get().catlet_memory_bytes
        {
            self.in_memory.push_back(rows);
            return Ok(());
        }
        signals.bytes_in_files.update(|bytes| bytes + size(&rows) as u64);
        if signals.bytes_in_files.get() > BYTES_IN_FILES {
            return Err(io::Error::other(format!(
                "over {} GiB of rows are waiting to be fetched",
                BYTES_IN_FILES >> 30
            )));
        }
        let overflow = match &mut self.overflow {
            Some(overflow) => overflow,
            none => {
                none.insert(Overflow { file: tempfile::tempfile()?, batches: VecDeque::new(), read: 0, written: 0 })
            }
        };
        overflow.push(&rows)
    }
}

impl Overflow {
    fn push(&mut self, rows: &Rows) -> io::Result<()> {
        let mut bytes: Vec<u8> = rows.lengths.iter().flat_map(|length| length.to_ne_bytes()).collect();
        bytes.extend_from_slice(&rows.data);
        self.file.write_all_at(&bytes, self.written)?;
        self.written += bytes.len() as u64;
        self.batches.push_back((rows.lengths.len(), bytes.len()));
        Ok(())
    }

    fn pop(&mut self) -> io::Result<Option<Rows>> {
        let Some((cells, length)) = self.batches.pop_front() else { return Ok(None) };
        let mut bytes = vec![0; length];
        self.file.read_exact_at(&mut bytes, self.read)?;
        self.read += length as u64;
        let data = bytes.split_off(cells * size_of::<i32>());
        Ok(Some(Rows { lengths: bytes.as_chunks().0.iter().map(|&length| i32::from_ne_bytes(length)).collect(), data }))
    }
}

/// The session's end of a pipe.
pub(super) struct Inlet<'a> {
    pub pipe: &'a Rc<RefCell<Pipe>>,
    pub signals: &'a Signals,
    pub charset: Charset,
    pub skipped_bytes: usize,
}

impl Inlet<'_> {
    /// Whether to end the query instead of reading the rest of an abandoned result.
    fn should_abort(&self) -> bool {
        self.skipped_bytes > shardcat_thresholds::get().catlet_skip_bytes && self.signals.may_abort.get()
    }
}

impl Sink for Inlet<'_> {
    fn begin(&mut self, _: usize) {}

    fn column(&mut self, definition: &ColumnDefinition<'_>) {
        let text = |bytes| self.charset.decode(bytes).unwrap_or_else(|| String::from_utf8_lossy(bytes)).into_owned();
        let format = definition.format;
        self.pipe.borrow_mut().columns.push(Column {
            label: text(definition.label),
            name: text(definition.name),
            table_alias: text(definition.table_alias),
            table_name: text(definition.table),
            schema: text(definition.schema),
            type_code: format.kind as u8,
            flag_bits: format.flags.bits(),
            collation: format.collation,
            length: format.length,
            decimals: format.decimals,
        });
    }

    fn end_columns(&mut self, _: &Outcome) {
        self.pipe.borrow_mut().has_columns = true;
        self.signals.has_news.set(true);
    }

    fn row(&mut self, row: &[u8]) -> bool {
        let mut pipe = self.pipe.borrow_mut();
        if !pipe.is_wanted {
            self.skipped_bytes += row.len();
            return self.should_abort();
        }
        for cell in Cells::new(row) {
            pipe.filling.lengths.push(cell.map_or(-1, |bytes| bytes.len() as i32));
            pipe.filling.data.extend_from_slice(cell.unwrap_or_default());
        }
        let is_full = size(&pipe.filling) >= shardcat_thresholds::get().catlet_batch_bytes;
        self.signals.has_news.update(|has_news| has_news || is_full);
        is_full
    }

    fn end_result(&mut self, _: &Outcome) {}

    fn poll_drain(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut pipe = self.pipe.borrow_mut();
        if self.should_abort() {
            Poll::Ready(Err(io::ErrorKind::BrokenPipe.into()))
        } else if !pipe.is_wanted || pipe.filling.lengths.is_empty() {
            Poll::Ready(Ok(()))
        } else if self.signals.awaited.get() > pipe.position {
            Poll::Ready(pipe.set_aside(self.signals))
        } else {
            // The task polls the query again whenever the Catlet has run.
            Poll::Pending
        }
    }
}
