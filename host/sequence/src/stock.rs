//! A named sequence: ids in hand, and the source that they come from.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use crate::hand::{Hand, Run};
use crate::lock;
use crate::source::{Source, Status};
use crate::turn::Turn;

/// Other proxies' reservations may cut ours into pieces that are too short for a run.
const ATTEMPTS: usize = 8;

pub struct Stock {
    pub name: String,
    source: Arc<dyn Source>,
    /// With the time of the last reservation.
    hand: Mutex<(Hand, Instant)>,
    turn: Turn,
    is_prefetching: AtomicBool,
}

impl Stock {
    pub(crate) fn new(name: &str, source: Arc<dyn Source>) -> Self {
        let hand = Mutex::new((Hand::default(), Instant::now()));
        Self { name: name.to_owned(), source, hand, turn: Turn::new(), is_prefetching: false.into() }
    }

    pub async fn take(self: &Arc<Self>, count: u64) -> Result<Vec<u64>> {
        self.draw(count, move |hand| hand.take_any(count)).await
    }

    /// Returns the run's first id.
    pub async fn take_run(self: &Arc<Self>, run: Run) -> Result<u64> {
        let most = (self.source.longest_run() / run.stride.increment).max(1);
        ensure!(
            run.count <= most,
            "sequence {} gives at most {most} consecutive ids; insert fewer rows at a time, or write NEXT VALUE FOR in each",
            self.name
        );
        self.draw(run.room(), move |hand| hand.take_run(run).map(|ids| ids.start)).await
    }

    /// With `refill`, a source that keeps a list fills it first.
    pub async fn status(&self, refill: bool) -> Result<Status> {
        let in_hand = lock(&self.hand).0.count();
        let status = self.source.status(refill).await.with_context(|| format!("sequence {}", self.name))?;
        Ok(Status { stock: status.stock + in_hand, ..status })
    }

    async fn draw<T, F>(self: &Arc<Self>, room: u64, take: F) -> Result<T>
    where
        T: Send + 'static,
        F: Fn(&mut Hand) -> Option<T> + Send + Sync + 'static,
    {
        let in_hand = {
            let ((hand, reserved), now) = (&mut *lock(&self.hand), Instant::now());
            if now - *reserved > self.source.shelf_life() {
                hand.clear();
            }
            hand.note_use(room, now);
            take(hand)
        };
        let taken = match in_hand {
            Some(taken) => taken,
            None => {
                let this = self.clone();
                let waited = self.turn.runtime.spawn(async move { this.turn.take(this.wait_for(room, take)).await });
                waited.await?.with_context(|| format!("sequence {} has no ids", self.name))?
            }
        };
        self.prefetch();
        Ok(taken)
    }

    async fn wait_for<T>(&self, room: u64, take: impl Fn(&mut Hand) -> Option<T>) -> Result<T> {
        let mut taken = take(&mut lock(&self.hand).0);
        for _ in 0..ATTEMPTS {
            if taken.is_none() {
                taken = self.reserve(room, &take).await?;
            }
        }
        taken.context("others kept taking ids from the middle of the run; try again, or insert fewer rows at a time")
    }

    /// `then` sees the new ids before any other caller does.
    async fn reserve<T>(&self, at_least: u64, then: impl FnOnce(&mut Hand) -> T) -> Result<T> {
        let size = lock(&self.hand).0.next_block(self.source.largest_block()).max(at_least);
        let ranges = self.source.reserve(size).await?;
        let is_bigint = ranges.iter().all(|ids| ids.start > 0 && ids.end - 1 <= i64::MAX as u64);
        ensure!(is_bigint, "it has reached the largest BIGINT");
        let (hand, reserved) = &mut *lock(&self.hand);
        ranges.into_iter().for_each(|ids| hand.add(ids));
        *reserved = Instant::now();
        Ok(then(hand))
    }

    fn is_low(&self) -> bool {
        lock(&self.hand).0.is_low(self.source.largest_block())
    }

    fn prefetch(self: &Arc<Self>) {
        if !self.is_low() || self.is_prefetching.swap(true, Ordering::Relaxed) {
            return;
        }
        let this = self.clone();
        self.turn.runtime.spawn(async move {
            // A failure is reported to the caller that finds the hand empty.
            let _ = this.turn.take(async { if this.is_low() { this.reserve(0, |_| ()).await } else { Ok(()) } }).await;
            this.is_prefetching.store(false, Ordering::Relaxed);
        });
    }
}
