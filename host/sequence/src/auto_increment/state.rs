//! What one proxy knows of a table's ids. No I/O.

use std::ops::Range;
use std::sync::{Arc, Weak};
use std::time::Instant;

use super::row::Reading;
use super::{GRACE, InFlight, LEASE};
use crate::hand::{Hand, Run};

#[derive(Default)]
pub struct State {
    /// None also while no proxy generates ids for the table.
    pub row: Option<Reading>,
    /// When the last reading was asked for.
    pub read_at: Option<Instant>,
    pub hand: Hand,
    /// No id below this is generated.
    pub floor: u64,
    /// The highest `next_id` that was seen, which a promoted replica may lack.
    pub reserved: u64,
    /// The shards' counters are in `floor`.
    pub is_started: bool,
    /// Ids that no other proxy has had in hand.
    own: Range<u64>,
    /// No proxy issues an id below this any more. It follows `void_below` by [`GRACE`].
    safe_below: u64,
    voided_at: Option<Instant>,
    in_flight: Vec<Weak<Range<u64>>>,
}

/// What must happen before a statement may store the ids that it gives.
#[derive(Debug, PartialEq)]
pub enum Obstacle {
    /// Some proxy could still reserve them.
    Unreserved,
    /// Another proxy may hold some, all below this.
    Held(u64),
    /// They are void, but another proxy may not have seen that before this time.
    Settling(Instant),
}

impl State {
    pub fn is_fresh(&self, at: Instant) -> bool {
        self.read_at.is_some_and(|read_at| at < read_at + LEASE)
    }

    pub fn adopt(&mut self, row: Option<Reading>, asked: Instant) {
        let (before, now) = (self.row, Instant::now());
        if before.map(|row| row.epoch) != row.map(|row| row.epoch) {
            *self = Self::default();
        }
        let void_below = |row: Option<Reading>| row.map_or(0, |row| row.void_below);
        if void_below(row) > void_below(self.row) {
            self.settle(now);
            self.voided_at = Some(now);
            self.hand.drop_below(void_below(row));
        }
        let next_id = |row: Option<Reading>| row.map_or(0, |row| row.next_id);
        // The row lost reservations in a failover. The shards know how far other proxies had come.
        self.is_started &= next_id(row) >= next_id(self.row);
        self.reserved = self.reserved.max(next_id(row));
        (self.row, self.read_at) = (row, Some(asked));
    }

    /// Follows [`Self::adopt`] of the row as it was before `ids` were reserved.
    pub fn add(&mut self, ids: Range<u64>) {
        let from = std::mem::replace(&mut self.reserved, ids.end);
        self.own = if self.own.end == from { self.own.start } else { from }..ids.end;
        self.row.iter_mut().for_each(|row| row.next_id = ids.end);
        self.hand.add(ids);
        self.hand.drop_below(self.floor);
    }

    pub fn take(&mut self, run: Run) -> Option<InFlight> {
        let ids = Arc::new(self.hand.take_run(run)?);
        self.in_flight.retain(|ids| ids.strong_count() > 0);
        self.in_flight.push(Arc::downgrade(&ids));
        Some(InFlight(ids))
    }

    /// `given` is sorted.
    pub fn is_in_flight(&self, given: &[u64]) -> bool {
        let first_from = |start| given.get(given.partition_point(|id| *id < start));
        self.in_flight.iter().filter_map(Weak::upgrade).any(|ids| first_from(ids.start).is_some_and(|id| *id < ids.end))
    }

    /// Generates only higher ids from now on, as a server does. `given` is sorted.
    pub fn pass(&mut self, given: &[u64], now: Instant) -> Option<Obstacle> {
        let (row, highest) = (self.row?, *given.last()?);
        self.floor = self.floor.max(highest.saturating_add(1));
        self.hand.drop_below(self.floor);
        if self.floor > row.next_id {
            return Some(Obstacle::Unreserved);
        }
        self.settle(now);
        let foreign = *given.iter().rfind(|id| !self.own.contains(id) && **id < u64::MAX)?;
        match foreign {
            id if id < self.safe_below => None,
            id if id < row.void_below => self.voided_at.map(|at| Obstacle::Settling(at + GRACE)),
            id if id < self.own.start => Some(Obstacle::Held(self.own.start)),
            _ => Some(Obstacle::Held(row.next_id)),
        }
    }

    fn settle(&mut self, now: Instant) {
        if let Some(row) = self.row.filter(|_| self.voided_at.is_some_and(|at| now >= at + GRACE)) {
            self.safe_below = row.void_below;
        }
    }
}
