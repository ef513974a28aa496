//! Holds shards' rows until they are merged. A connection answers one statement at a time, so of the shards on one
//! server only the last can be merged as it arrives.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;

use shardcat_wire::{Inbox, MAX_PAYLOAD, Outbox, SqlError, code};
use tempfile::SpooledTempFile;

use super::lane::Lane;

pub(super) struct Spool(RefCell<SpooledTempFile>);

/// Appends one sequence of rows to a spool, which other writers may share.
pub(super) struct SpoolWriter<'a> {
    spool: &'a Spool,
    chunks: VecDeque<Range<u64>>,
    rows: Outbox,
}

/// Reads the rows of one [`SpoolWriter`].
pub(super) struct Spooled<'a> {
    spool: &'a Spool,
    chunks: VecDeque<Range<u64>>,
    inbox: Inbox,
}

fn failed(error: io::Error) -> SqlError {
    SqlError::own(code::CANNOT_WRITE_FILE, format_args!("cannot keep a shard's rows in a temporary file: {error}"))
}

impl Spool {
    pub fn new() -> Self {
        Self(RefCell::new(SpooledTempFile::new(shardcat_thresholds::get().merge_spool_memory_bytes)))
    }

    /// Reads the rest of the lane's current statement.
    pub async fn take(&self, lane: &mut Lane<'_>) -> Result<Spooled<'_>, SqlError> {
        let mut writer = self.create_writer();
        while lane.advance().await? {
            if writer.push(lane.row()) {
                writer.flush()?;
            }
        }
        writer.finish()
    }

    pub fn create_writer(&self) -> SpoolWriter<'_> {
        SpoolWriter { spool: self, chunks: VecDeque::new(), rows: Outbox::default() }
    }

    fn append(&self, bytes: &[u8]) -> io::Result<Range<u64>> {
        let mut file = self.0.borrow_mut();
        let start = file.seek(SeekFrom::End(0))?;
        file.write_all(bytes).map(|()| start..start + bytes.len() as u64)
    }
}

impl<'a> SpoolWriter<'a> {
    /// True asks for [`flush`](Self::flush).
    #[must_use]
    pub fn push(&mut self, row: &[u8]) -> bool {
        self.rows.push(row);
        self.rows.pending().len() >= shardcat_thresholds::get().merge_spool_write_bytes
    }

    pub fn flush(&mut self) -> Result<(), SqlError> {
        let pending = self.rows.pending();
        if !pending.is_empty() {
            self.chunks.push_back(self.spool.append(pending).map_err(failed)?);
            self.rows.consume(pending.len());
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Spooled<'a>, SqlError> {
        self.flush()?;
        Ok(Spooled { spool: self.spool, chunks: self.chunks, inbox: Inbox::new(MAX_PAYLOAD) })
    }
}

impl Spooled<'_> {
    pub async fn advance(&mut self) -> Result<bool, SqlError> {
        while !self.inbox.advance().map_err(failed)? {
            if self.chunks.is_empty() {
                return Ok(false);
            }
            self.refill().map_err(failed)?;
            // Skipping a deep OFFSET touches no socket, and would keep the thread from other clients.
            tokio::task::consume_budget().await;
        }
        Ok(true)
    }

    fn refill(&mut self) -> io::Result<()> {
        let (chunk, spare) = (&mut self.chunks[0], self.inbox.spare());
        let count =
            spare.len().min(shardcat_thresholds::get().merge_spool_read_bytes).min((chunk.end - chunk.start) as usize);
        let mut file = self.spool.0.borrow_mut();
        file.seek(SeekFrom::Start(chunk.start))?;
        file.read_exact(&mut spare[..count])?;
        self.inbox.filled(count);
        chunk.start += count as u64;
        self.chunks.pop_front_if(|chunk| chunk.is_empty());
        Ok(())
    }

    #[inline]
    pub fn row(&self) -> &[u8] {
        self.inbox.payload()
    }
}
