//! AUTO_INCREMENT for a table with several shards or copies.
//!
//! Proxies reserve blocks from a shared row. An id that a client gives, or DDL, can spoil a block that another proxy
//! holds. So a proxy trusts its block only for [`LEASE`] after it read the row, and whoever spoils a block says so in
//! the row and waits [`GRACE`].

mod row;
mod state;

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use shardcat_catalog::Table;
use tokio::time::{sleep, sleep_until};

use crate::hand::{LARGEST_BLOCK, Run};
use crate::store::Store;
use crate::turn::Turn;
use row::Row;
pub use row::next_auto_increment;
use state::{Obstacle, State};

const LEASE: Duration = Duration::from_millis(50);
/// A lease, and as long again for the last INSERT under it to reach its shard.
const GRACE: Duration = Duration::from_millis(100);
/// The longest wait for an INSERT that is storing an id which another statement gives.
const LONGEST_FLIGHT: Duration = Duration::from_secs(1);
/// Each DDL statement on the table may undo one.
const ATTEMPTS: usize = 8;
const TOO_MUCH_DDL: &str = "DDL kept restarting its ids; try again";

pub struct AutoIncrement {
    row: Row,
    state: Mutex<State>,
    turn: Turn,
    /// Held until a voiding has settled, which bounds the ids that voidings waste.
    voiding: tokio::sync::Mutex<()>,
    is_tending: AtomicBool,
}

/// Generated ids. Keep it until their INSERT has run.
pub struct InFlight(Arc<Range<u64>>);

impl InFlight {
    pub fn first(&self) -> u64 {
        self.0.start
    }
}

impl AutoIncrement {
    pub(crate) fn new(table: &Table, store: &Store) -> Self {
        let (state, voiding, is_tending) = Default::default();
        Self { row: Row::new(table, store), state, turn: Turn::new(), voiding, is_tending }
    }

    /// For a column that holds up to `max`.
    pub async fn take(self: &Arc<Self>, table: &Arc<Table>, run: Run, max: u64) -> Result<InFlight> {
        let asked = Instant::now();
        let in_hand = {
            let mut state = self.state();
            state.hand.note_use(run.room(), asked);
            state.is_fresh(asked).then(|| state.take(run)).flatten()
        };
        let ids = match in_hand {
            Some(ids) => ids,
            None => {
                let (this, table) = (self.clone(), table.clone());
                self.spawn(async move { this.turn.take(this.wait_for(&table, run, max, asked)).await }).await?
            }
        };
        self.tend(Some(max));
        Ok(ids)
    }

    /// Returns once no proxy can generate any of these ids, which a statement is about to store.
    pub async fn pass(self: &Arc<Self>, table: &Arc<Table>, mut given: Vec<u64>, max: u64) -> Result<()> {
        given.sort_unstable();
        let asked = Instant::now();
        let is_clear = {
            let mut state = self.state();
            state.hand.note_use(given.len() as u64, asked);
            state.pass(&given, asked).is_none() && state.is_fresh(asked)
        };
        if !is_clear {
            let (this, table) = (self.clone(), table.clone());
            self.spawn(async move { this.clear_way(&table, &given, max, asked).await }).await?;
        }
        self.tend(None);
        Ok(())
    }

    /// Waits for this proxy's INSERTs that generated any of these sorted ids, so that a unique key will see their rows.
    pub async fn wait_for_inserts(&self, given: &[u64]) {
        let asked = Instant::now();
        while self.state().is_in_flight(given) && asked.elapsed() < LONGEST_FLIGHT {
            sleep(Duration::from_millis(1)).await;
        }
    }

    /// After DDL, every proxy starts again from the shards' own counters.
    pub async fn restart(self: &Arc<Self>) -> Result<()> {
        let this = self.clone();
        let forget = async move { this.turn.take(async { this.row.delete().await.and(this.read().await) }).await };
        self.spawn(forget).await
    }

    fn state(&self) -> MutexGuard<'_, State> {
        crate::lock(&self.state)
    }

    async fn spawn<T: Send + 'static>(&self, work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
        self.turn.runtime.spawn(work).await?
    }

    async fn wait_for(&self, table: &Table, run: Run, max: u64, asked: Instant) -> Result<InFlight> {
        self.renew(asked).await?;
        let mut ids = self.state().take(run);
        for _ in 0..ATTEMPTS {
            if let Some(ids) = ids {
                return Ok(ids);
            }
            let is_used_up = self.state().row.is_some_and(|row| row.next_id > max.min(u64::MAX - 1));
            ensure!(!is_used_up, "it has run out of ids; widen its column");
            self.start(table).await?;
            ids = self.reserve(run.room(), max, |state| state.take(run)).await?;
        }
        bail!(TOO_MUCH_DDL)
    }

    async fn clear_way(&self, table: &Table, given: &[u64], max: u64, asked: Instant) -> Result<()> {
        self.turn.take(self.renew(asked)).await?;
        let mut voiding = None;
        for _ in 0..ATTEMPTS {
            let obstacle = self.state().pass(given, Instant::now());
            match obstacle {
                None => return Ok(()),
                Some(Obstacle::Unreserved) => self.turn.take(self.reserve_past(table, given, max)).await?,
                Some(Obstacle::Held(_)) if voiding.is_none() => voiding = Some(self.voiding.lock().await),
                Some(Obstacle::Held(below)) => self.turn.take(self.void(below)).await?,
                Some(Obstacle::Settling(until)) => {
                    sleep_until(until.into()).await;
                    return Ok(());
                }
            }
        }
        bail!(TOO_MUCH_DDL)
    }

    async fn reserve_past(&self, table: &Table, given: &[u64], max: u64) -> Result<()> {
        self.start(table).await?;
        let is_unreserved = self.state().pass(given, Instant::now()) == Some(Obstacle::Unreserved);
        if is_unreserved { self.reserve(0, max, |_| ()).await } else { Ok(()) }
    }

    async fn void(&self, below: u64) -> Result<()> {
        let Some(row) = self.state().row else { return Ok(()) };
        self.row.void(row.epoch, below.min(row.next_id)).await?;
        self.read().await
    }

    async fn renew(&self, needed_at: Instant) -> Result<()> {
        if self.state().is_fresh(needed_at) { Ok(()) } else { self.read().await }
    }

    async fn read(&self) -> Result<()> {
        let asked = Instant::now();
        let row = self.row.read().await?;
        self.state().adopt(row, asked);
        Ok(())
    }

    /// Makes the row if there is none, and puts the floor above every stored id.
    async fn start(&self, table: &Table) -> Result<()> {
        if self.state().row.is_none() {
            self.row.create().await?;
            self.read().await?;
        }
        let (row, is_started) = {
            let state = self.state();
            (state.row.context(TOO_MUCH_DDL)?, state.is_started)
        };
        if is_started {
            return Ok(());
        }
        let is_new = row.next_id == 0;
        if is_new {
            // Other proxies may still act on an earlier row, or on there being none.
            sleep(GRACE).await;
        }
        // A row in use is above all but the ids that were stored behind the proxies' backs.
        let next = self.row.next_of_shards(table).await.or_else(|error| if is_new { Err(error) } else { Ok(1) })?;
        let mut state = self.state();
        (state.floor, state.is_started) = (state.floor.max(next), true);
        Ok(())
    }

    /// `then` sees the new ids before any other caller does.
    async fn reserve<T>(&self, at_least: u64, max: u64, then: impl FnOnce(&mut State) -> T) -> Result<T> {
        let (known, floor, count) = {
            let state = self.state();
            let count = state.hand.next_block(largest_block(max)).max(at_least);
            (state.row.context(TOO_MUCH_DDL)?, state.floor.max(state.reserved), count)
        };
        let asked = Instant::now();
        let before = self.row.advance(known.epoch, floor, count).await?;
        let mut state = self.state();
        state.adopt(before, asked);
        if let Some(before) = before.filter(|before| before.epoch == known.epoch) {
            let first = before.next_id.max(floor);
            state.add(first..first.saturating_add(count));
        }
        Ok(then(&mut state))
    }

    /// Renews the lease ahead of time and, for a caller that generates ids up to `max`, reserves ahead.
    fn tend(self: &Arc<Self>, max: Option<u64>) {
        let low = move |state: &State| max.filter(|max| state.is_started && state.hand.is_low(largest_block(*max)));
        let soon = Instant::now() + LEASE / 2;
        let is_due = {
            let state = self.state();
            low(&state).is_some() || !state.is_fresh(soon)
        };
        if !is_due || self.is_tending.swap(true, Ordering::Relaxed) {
            return;
        }
        let this = self.clone();
        self.turn.runtime.spawn(async move {
            let work = async {
                let max = low(&this.state());
                if let Some(max) = max { this.reserve(0, max, |_| ()).await } else { this.renew(soon).await }
            };
            // A failure is reported to the caller that cannot do without.
            let _ = this.turn.take(work).await;
            this.is_tending.store(false, Ordering::Relaxed);
        });
    }
}

/// A restart loses the rest of a block, so a small column gets small blocks.
fn largest_block(max: u64) -> u64 {
    (max / 10_000).clamp(1, LARGEST_BLOCK)
}
