//! Lays joined rows out as the statement's select list, applies its LIMIT, and sends them in batches.

use std::ops::Range;

use shardcat_sdk::catlet::{Column, Host, Rows};

use super::grid::{self, Grid};
use super::plan::Plan;

const NOT_NULL_FLAG: u16 = 1;

pub struct Output {
    /// Runs of adjacent columns, and whether each is the driver's.
    runs: Vec<(bool, Range<usize>)>,
    /// Until they are sent.
    columns: Vec<Column>,
    rows: Rows,
    to_skip: u64,
    room: u64,
    /// With None, nothing is sent before [`Self::flush`], so the attempt can still be abandoned.
    flush_bytes: Option<usize>,
    /// The rows that were skipped or accepted.
    pub found_rows: u64,
}

impl Output {
    /// Each side's last column is its key, which is not shown.
    pub fn new(plan: &Plan, driver: &[Column], lookup: &[Column], flush_bytes: Option<usize>) -> Self {
        let star_widths = [plan.lookup.star_width(lookup.len() - 1), plan.driver.star_width(driver.len() - 1)];
        let (mut runs, mut columns, mut taken) = (Vec::<(bool, Range<usize>)>::new(), Vec::new(), [0, 0]);
        for &(is_drivers, is_star) in &plan.items {
            let side = usize::from(is_drivers);
            let run = taken[side]..taken[side] + if is_star { star_widths[side] } else { 1 };
            taken[side] = run.end;
            let dropped_flags = if plan.outer && !is_drivers { NOT_NULL_FLAG } else { 0 };
            let shown = |column: &Column| Column { flag_bits: column.flag_bits & !dropped_flags, ..column.clone() };
            columns.extend([lookup, driver][side][run.clone()].iter().map(shown));
            match runs.last_mut() {
                Some((was_drivers, last)) if *was_drivers == is_drivers => last.end = run.end,
                _ => runs.push((is_drivers, run)),
            }
        }
        let room = plan.limit.unwrap_or(u64::MAX);
        Self { runs, columns, rows: Rows::default(), to_skip: plan.offset, room, flush_bytes, found_rows: 0 }
    }

    pub fn is_full(&self) -> bool {
        self.room == 0
    }

    pub fn held_bytes(&self) -> usize {
        grid::size(&self.rows)
    }

    /// Without a `found` row, its columns are NULL.
    pub fn push(&mut self, driver: (&Grid, usize), found: Option<(&Grid, usize)>, host: &mut impl Host) {
        if self.is_full() {
            return;
        }
        self.found_rows += 1;
        if self.to_skip > 0 {
            self.to_skip -= 1;
            return;
        }
        self.room -= 1;
        for (is_drivers, columns) in &self.runs {
            match if *is_drivers { Some(driver) } else { found } {
                Some((grid, row)) => grid.copy(row, columns, &mut self.rows),
                None => self.rows.extend(columns.clone().map(|_| None)),
            }
        }
        if self.flush_bytes.is_some_and(|bytes| self.held_bytes() > bytes) {
            self.flush(host);
        }
    }

    pub fn flush(&mut self, host: &mut impl Host) {
        if !self.columns.is_empty() {
            host.send_columns(&std::mem::take(&mut self.columns));
        }
        host.send_rows(&self.rows);
        self.rows.clear();
    }
}
