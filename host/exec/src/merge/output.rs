//! The end of a merge: applies OFFSET and LIMIT, and drops the hidden columns.
//!
//! Some values cannot be merged exactly: strings that a server sorted by a prefix only, and sums beyond the precision
//! or scale of their type. A result whose types allow such values is buffered, so that a Gather can replace it if one occurs.

use shardcat_plan::select::Fold;
use shardcat_wire::{Cells, ColumnType, ResultColumn, SqlError, code};

use super::Merging;
use super::compare::may_be_truncated;
use super::spool::{Spool, SpoolWriter};
use crate::sink::{Collector, drain};
use crate::{Sink, decimal};

/// A column of the shards' rows that is added up.
struct Sum {
    position: usize,
    format: ResultColumn,
    /// The decimals that an average has beyond those of its sum.
    added_digits: usize,
}

impl Sum {
    fn is_wide(&self) -> bool {
        let max_digits = self.format.length as usize + self.added_digits;
        self.format.kind == ColumnType::MYSQL_TYPE_NEWDECIMAL && max_digits >= decimal::MAX_DIGITS
    }
}

pub(super) struct Output<'a> {
    sink: &'a mut dyn Sink,
    merging: &'a Merging,
    spool: &'a Spool,
    /// The columns and rows that have not been sent to `sink`, if the merge may prove inexact.
    buffer: Option<(Collector, SpoolWriter<'a>)>,
    /// The sums that may overflow.
    wide_sums: Vec<Sum>,
    is_inexact: bool,
    /// With the hidden ones. Empty until the first shard has answered.
    pub columns: Vec<ResultColumn>,
    seen: u64,
    /// The position after the last row to send.
    end: u64,
    is_client_lost: bool,
}

impl<'a> Output<'a> {
    pub fn new(sink: &'a mut dyn Sink, merging: &'a Merging, spool: &'a Spool) -> Self {
        let end = merging.count.map_or(u64::MAX, |count| merging.offset.saturating_add(count));
        Self {
            sink,
            merging,
            spool,
            buffer: None,
            wide_sums: Vec::new(),
            is_inexact: false,
            columns: Vec::new(),
            seen: 0,
            end,
            is_client_lost: false,
        }
    }

    pub fn visible(&self) -> usize {
        self.columns.len().saturating_sub(self.merging.merge.hidden)
    }

    /// Sends the first shard's columns on, and checks that every other has the same.
    pub fn begin(&mut self, shard: &Collector) -> Result<(), SqlError> {
        if self.columns.is_empty() {
            self.columns = shard.columns().map(|column| column.format).collect();
            let sums = self.list_sums();
            self.is_inexact =
                self.merging.merge.sums_expressions && sums.iter().any(|sum| decimal::may_be_rounded(sum.format));
            self.wide_sums = sums.into_iter().filter(Sum::is_wide).collect();
            if !self.is_inexact && self.wide_sums.is_empty() && !self.has_long_keys() {
                shard.replay_columns(self.visible(), self.sink);
            } else {
                let columns = Collector { definitions: shard.definitions.clone(), rows: Vec::new() };
                self.buffer = Some((columns, self.spool.create_writer()));
            }
        }
        let class = |column: ResultColumn| {
            (column.kind.is_numeric_type(), column.kind.is_numeric_type().then_some(column.decimals))
        };
        if shard.columns().map(|column| class(column.format)).eq(self.columns.iter().copied().map(class)) {
            return Ok(());
        }
        Err(SqlError::own(
            code::UNKNOWN,
            "the shards of this table have different columns; run the ALTER again to finish it",
        ))
    }

    fn list_sums(&self) -> Vec<Sum> {
        let folds = self.merging.merge.folds.iter().flatten().zip(&self.columns).enumerate();
        let sums = folds.filter_map(|(index, (fold, column))| {
            let (position, quotient_scale) = match fold {
                Fold::Sum => (index, 0),
                Fold::Average { sum, .. } => (sum.position(self.visible()), column.decimals),
                _ => return None,
            };
            let format = *self.columns.get(position)?;
            Some(Sum { position, format, added_digits: quotient_scale.saturating_sub(format.decimals).into() })
        });
        sums.collect()
    }

    fn has_long_keys(&self) -> bool {
        let merge = &self.merging.merge;
        let extremes = merge.folds.iter().flatten().filter_map(|fold| match fold {
            Fold::Extreme(key) => Some(key),
            _ => None,
        });
        merge.keys.iter().chain(extremes).any(|key| may_be_truncated(key, self.merging.max_sort_length))
    }

    /// Marks the result inexact if adding these shards' rows could overflow a sum.
    pub fn check_sums(&mut self, rows: &[Vec<u8>]) {
        let may_overflow = |sum: &Sum| {
            decimal::may_overflow(rows.iter().filter_map(|row| Cells::new(row).nth(sum.position)?), sum.added_digits)
        };
        self.is_inexact |= self.wide_sums.iter().any(may_overflow);
    }

    /// Ends the merge, if its result is still in the buffer.
    pub fn mark_inexact(&mut self) {
        self.is_inexact |= self.buffer.is_some();
    }

    pub fn is_inexact(&self) -> bool {
        self.is_inexact
    }

    #[inline]
    pub fn is_complete(&self) -> bool {
        self.is_inexact || (self.seen >= self.end && !self.merging.counts_all)
    }

    /// Takes a shard's row. True asks for [`drain`](Self::drain).
    #[inline]
    #[must_use]
    pub fn push(&mut self, mut row: &[u8]) -> bool {
        self.seen += 1;
        if self.seen <= self.merging.offset || self.seen > self.end {
            return false;
        }
        if self.merging.merge.hidden > 0 {
            let mut cells = Cells::new(row);
            cells.by_ref().take(self.visible()).for_each(drop);
            row = &row[..row.len() - cells.rest().len()];
        }
        match &mut self.buffer {
            None => self.sink.row(row),
            Some((_, writer)) => writer.push(row),
        }
    }

    /// Sends the buffered result, if there is one.
    pub async fn finish(&mut self) -> Result<(), SqlError> {
        let Some((columns, writer)) = self.buffer.take() else { return Ok(()) };
        let mut rows = writer.finish()?;
        columns.replay_columns(self.visible(), self.sink);
        while rows.advance().await? {
            if self.sink.row(rows.row()) {
                self.drain().await?;
            }
        }
        Ok(())
    }

    pub async fn drain(&mut self) -> Result<(), SqlError> {
        if let Some((_, writer)) = &mut self.buffer {
            return writer.flush();
        }
        drain(self.sink).await.inspect_err(|_| self.is_client_lost = true)
    }

    pub fn is_client_lost(&self) -> bool {
        self.is_client_lost
    }

    pub fn get_rows_sent(&self) -> u64 {
        self.seen.min(self.end).saturating_sub(self.merging.offset)
    }

    pub fn get_found_rows(&self) -> u64 {
        self.seen
    }
}
