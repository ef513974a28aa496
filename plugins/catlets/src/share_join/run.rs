//! The join itself. It holds one batch of the driver's rows at a time.

use std::ops::Range;

use shardcat_sdk::catlet::{Column, Cursor, Host, Result, Rows};

use super::grid::{self, Grid};
use super::keys::Keys;
use super::output::Output;
use super::plan::Plan;

#[derive(Clone, Copy)]
pub struct Limits {
    pub batch_rows: usize,
    /// Also bounds the matches that an ordered join holds. With more, it halves the batch.
    pub batch_bytes: usize,
    /// An inner join with a LIMIT first probes this many of the driver's rows for each row that it needs.
    pub probe_factor: u64,
}

/// Returns the number of rows sent, and skipped by OFFSET.
pub fn join(plan: &Plan, limits: Limits, host: &mut impl Host) -> Result<u64> {
    let (needed, factor) = (plan.limit.map(|limit| limit.saturating_add(plan.offset)), limits.probe_factor);
    let probe = needed.filter(|_| !plan.outer).map(|rows| rows.saturating_add(factor).saturating_mul(factor));
    if let Some(rows) = probe.filter(|&rows| rows <= limits.batch_rows as u64)
        && let Some(found_rows) = Join::run(plan, limits, host, Some(rows), true)?
    {
        return Ok(found_rows);
    }
    // Each row of an outer join's driver gives at least one.
    let found_rows = Join::run(plan, limits, host, needed.filter(|_| plan.outer), false)?;
    Ok(found_rows.expect("only a probe can fail to reach the answer"))
}

struct Join<'a, H> {
    plan: &'a Plan<'a>,
    limits: Limits,
    host: &'a mut H,
    driver_columns: Vec<Column>,
    /// The first lookup tells the rest of the columns.
    output: Option<Output>,
    is_probe: bool,
}

impl<'a, H: Host> Join<'a, H> {
    /// Returns None, with nothing sent, if a probe did not reach the answer.
    fn run(
        plan: &'a Plan<'a>,
        limits: Limits,
        host: &'a mut H,
        most_rows: Option<u64>,
        is_probe: bool,
    ) -> Result<Option<u64>> {
        let cursor = host.query(&plan.driver_sql(most_rows), &[]);
        let driver_columns = host.columns(cursor)?;
        let mut join = Self { plan, limits, host, driver_columns, output: None, is_probe };
        let (mut rows_read, mut has_more) = (0, true);
        while has_more && !join.must_stop() {
            let batch;
            (batch, has_more) = join.fetch(cursor, join.driver_columns.len(), limits.batch_rows, limits.batch_bytes)?;
            rows_read += batch.height() as u64;
            join.join_rows(&batch, 0..batch.height())?;
        }
        // The cursor is left open, since `finish` would wait for rows that are not needed.
        let read_all = !join.must_stop() && Some(rows_read) != most_rows;
        let mut output = join.output.expect("there was a lookup");
        let is_answer = !is_probe || (output.held_bytes() <= limits.batch_bytes && (read_all || output.is_full()));
        if is_answer {
            output.flush(join.host);
        }
        Ok(is_answer.then_some(output.found_rows))
    }

    fn must_stop(&self) -> bool {
        self.output
            .as_ref()
            .is_some_and(|output| output.is_full() || (self.is_probe && output.held_bytes() > self.limits.batch_bytes))
    }

    /// Reads until it has this many rows or bytes. Also says whether there may be more.
    fn fetch(&mut self, cursor: Cursor, width: usize, rows: usize, bytes: usize) -> Result<(Grid, bool)> {
        let mut all = Rows::default();
        while all.lengths.len() / width < rows && grid::size(&all) < bytes {
            match self.host.fetch(cursor)? {
                Some(more) if all.is_empty() => all = more,
                Some(more) => all.append(&more),
                None => return Ok((Grid::new(width, all), false)),
            }
        }
        Ok((Grid::new(width, all), true))
    }

    fn join_rows(&mut self, batch: &Grid, rows: Range<usize>) -> Result<()> {
        if self.must_stop() || (rows.is_empty() && self.output.is_some()) {
            return Ok(());
        }
        let (keys, sql) = Keys::of(batch, rows.clone(), &self.plan.matching, &self.plan.lookup)?;
        let cursor = self.host.query(&sql, &[]);
        let columns = self.host.columns(cursor)?;
        let flush_bytes = (!self.is_probe).then_some(self.limits.batch_bytes / 64);
        self.output.get_or_insert_with(|| Output::new(self.plan, &self.driver_columns, &columns, flush_bytes));
        if !self.plan.ordered || rows.len() <= 1 {
            return self.stream_matches(batch, rows.start, &keys, cursor, columns.len());
        }
        let (found, is_too_much) = self.fetch(cursor, columns.len(), usize::MAX, self.limits.batch_bytes)?;
        self.host.finish(cursor)?;
        if is_too_much {
            drop(found);
            let middle = rows.start.midpoint(rows.end);
            return self.join_rows(batch, rows.start..middle).and_then(|()| self.join_rows(batch, middle..rows.end));
        }
        let found_keys: Vec<_> =
            (0..found.height()).map(|row| keys.matched_by(found.last_cell(row))).collect::<Result<_>>()?;
        let matches = Chains::new(&found_keys, keys.count);
        for (row, &key) in rows.zip(&keys.of_row) {
            matches.of(key).for_each(|matched| self.push((batch, row), Some((&found, matched))));
            if self.plan.outer && matches.of(key).next().is_none() {
                self.push((batch, row), None);
            }
        }
        Ok(())
    }

    /// Sends each looked-up row as it comes, with every row of the batch that has its key.
    fn stream_matches(&mut self, batch: &Grid, first: usize, keys: &Keys, cursor: Cursor, width: usize) -> Result<()> {
        let (waiting, mut is_matched) = (Chains::new(&keys.of_row, keys.count), vec![false; keys.count]);
        while let Some(found) = self.host.fetch(cursor)?.map(|rows| Grid::new(width, rows)) {
            for matched in 0..found.height() {
                let Some(key) = keys.matched_by(found.last_cell(matched))? else { continue };
                is_matched[key as usize] = true;
                waiting.of(Some(key)).for_each(|row| self.push((batch, first + row), Some((&found, matched))));
            }
            if self.must_stop() {
                return Ok(());
            }
        }
        for (row, key) in keys.of_row.iter().enumerate() {
            if self.plan.outer && !key.is_some_and(|key| is_matched[key as usize]) {
                self.push((batch, first + row), None);
            }
        }
        self.host.finish(cursor).map(drop)
    }

    fn push(&mut self, driver: (&Grid, usize), found: Option<(&Grid, usize)>) {
        if !self.must_stop() {
            self.output.as_mut().expect("there was a lookup").push(driver, found, self.host);
        }
    }
}

/// The rows that have each key, in their order.
struct Chains {
    first: Vec<Option<u32>>,
    next: Vec<Option<u32>>,
}

impl Chains {
    fn new(key_of_row: &[Option<u32>], keys: usize) -> Self {
        let (mut first, mut next) = (vec![None; keys], vec![None; key_of_row.len()]);
        for (row, key) in key_of_row.iter().enumerate().rev() {
            if let Some(key) = *key {
                next[row] = first[key as usize].replace(row as u32);
            }
        }
        Self { first, next }
    }

    fn of(&self, key: Option<u32>) -> impl Iterator<Item = usize> {
        let first = key.and_then(|key| self.first[key as usize]);
        std::iter::successors(first, |&row| self.next[row as usize]).map(|row| row as usize)
    }
}
