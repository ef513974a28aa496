//! Merges shards' sorted rows, and folds those with equal keys if the plan says so.

use std::cell::Cell;
use std::cmp::Ordering;
use std::ops::Range;

use futures_util::future::join_all;
use shardcat_plan::select::SortKey;
use shardcat_wire::{Cells, SqlError};

use super::Merging;
use super::compare::{compare, is_equal_when_truncated, may_be_truncated};
use super::fold::fold;
use super::lane::Lane;
use super::output::Output;
use super::spool::{Spool, Spooled};
use crate::sink::Collector;

enum Source<'a, 'l> {
    Live(&'a mut Lane<'l>),
    Spooled(Spooled<'a>),
}

/// A shard's next row.
struct Cursor<'a, 'l> {
    source: Source<'a, 'l>,
    /// Where each of the row's cells is, up to the last key.
    cells: Vec<Option<Range<usize>>>,
}

/// The keys, each with its position in a row.
struct Order<'a> {
    keys: Vec<(usize, &'a SortKey)>,
    width: usize,
    max_sort_length: usize,
    /// A comparison depended on bytes that a server may have ignored when it sorted.
    is_ambiguous: Cell<bool>,
}

pub(super) async fn merge(
    lanes: &mut [Lane<'_>],
    merging: &Merging,
    spool: &Spool,
    output: &mut Output<'_>,
) -> Result<(), SqlError> {
    let plan = &merging.merge;
    let mut sources = Vec::new();
    if lanes.iter().any(|lane| lane.waits_its_turn) {
        for lane in lanes {
            sources.extend(open(lane, spool).await?);
        }
    } else {
        // Every lane runs to its end even if another fails, so that none is left inside a statement of its own.
        for opened in join_all(lanes.iter_mut().map(|lane| open(lane, spool))).await {
            sources.extend(opened?);
        }
    }
    sources.iter().try_for_each(|(columns, _)| output.begin(columns))?;
    let keys: Vec<_> = plan.keys.iter().map(|key| (key.cell.position(output.visible()), key)).collect();
    let width = keys.iter().map(|(position, _)| position + 1).max().unwrap_or(0);
    let order = Order { keys, width, max_sort_length: merging.max_sort_length, is_ambiguous: Cell::new(false) };

    // Sorted with the least row last. Shards are few or their rows are, so inserting beats a heap.
    let mut cursors: Vec<Box<Cursor<'_, '_>>> = Vec::new();
    for (_, source) in sources {
        let mut cursor = Box::new(Cursor { source, cells: Vec::new() });
        if cursor.advance(order.width).await? {
            order.insert(&mut cursors, cursor);
        }
    }
    let mut group: Vec<Vec<u8>> = Vec::new();
    while !(output.is_complete() || order.is_ambiguous.get())
        && let Some(mut least) = cursors.pop()
    {
        let wants_drain = match &plan.folds {
            None => output.push(least.row()),
            Some(_) => {
                group.push(least.row().to_vec());
                false
            }
        };
        if least.advance(order.width).await? {
            order.insert(&mut cursors, least);
        }
        let folded = match &plan.folds {
            Some(folds) if cursors.last().is_none_or(|next| !order.is_same_group(&group[0], next)) => {
                output.check_sums(&group);
                Some(fold(std::mem::take(&mut group), folds, &output.columns)?)
            }
            _ => None,
        };
        if wants_drain || folded.is_some_and(|row| output.push(&row)) {
            output.drain().await?;
        }
    }
    if order.is_ambiguous.get() {
        output.mark_inexact();
    }
    Ok(())
}

async fn open<'a, 'l>(lane: &'a mut Lane<'l>, spool: &'a Spool) -> Result<Vec<(Collector, Source<'a, 'l>)>, SqlError> {
    let mut sources = Vec::new();
    while lane.start_next().await? {
        lane.read_columns().await?;
        let columns = std::mem::take(&mut lane.columns);
        if lane.is_on_last() && !lane.waits_its_turn {
            sources.push((columns, Source::Live(lane)));
            return Ok(sources);
        }
        sources.push((columns, Source::Spooled(spool.take(lane).await?)));
    }
    Ok(sources)
}

impl Cursor<'_, '_> {
    #[inline]
    fn row(&self) -> &[u8] {
        match &self.source {
            Source::Live(lane) => lane.row(),
            Source::Spooled(spooled) => spooled.row(),
        }
    }

    #[inline]
    fn cell(&self, position: usize) -> Option<&[u8]> {
        self.cells.get(position)?.clone().map(|range| &self.row()[range])
    }

    async fn advance(&mut self, width: usize) -> Result<bool, SqlError> {
        let row = match &mut self.source {
            Source::Live(lane) => lane.advance().await?.then(|| lane.row()),
            Source::Spooled(spooled) => spooled.advance().await?.then(|| spooled.row()),
        };
        let Some(row) = row else { return Ok(false) };
        let mut cells = Cells::new(row);
        self.cells.clear();
        while self.cells.len() < width
            && let Some(cell) = cells.next()
        {
            let end = row.len() - cells.rest().len();
            self.cells.push(cell.map(|cell| end - cell.len()..end));
        }
        Ok(true)
    }
}

impl Order<'_> {
    fn between<'r>(&self, one: impl Fn(usize) -> Option<&'r [u8]>, other: &Cursor<'_, '_>) -> Ordering {
        for &(position, key) in &self.keys {
            let (one, other) = (one(position), other.cell(position));
            let order = compare(key, one, other);
            if order.is_ne() {
                if may_be_truncated(key, self.max_sort_length)
                    && is_equal_when_truncated(key, [one, other], self.max_sort_length)
                {
                    self.is_ambiguous.set(true);
                }
                return order;
            }
        }
        Ordering::Equal
    }

    fn insert<'a, 'l>(&self, cursors: &mut Vec<Box<Cursor<'a, 'l>>>, cursor: Box<Cursor<'a, 'l>>) {
        let position = cursors.partition_point(|other| self.between(|position| cursor.cell(position), other).is_lt());
        cursors.insert(position, cursor);
    }

    fn is_same_group(&self, row: &[u8], next: &Cursor<'_, '_>) -> bool {
        self.between(|position| Cells::new(row).nth(position).flatten(), next).is_eq()
    }
}
