//! Statistics of clients' statements, the slow log, and the limits on them. Each worker counts on a sheet of its own.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use arc_swap::ArcSwap;
use foldhash::HashMap;
use shardcat_config::NodeId;
use shardcat_placement::ShardId;
use shardcat_topology::{Limiter, Tick};

/// In microseconds.
pub const LATENCY_BOUNDS: [u64; 14] =
    [100, 250, 500, 1000, 2500, 5000, 10_000, 25_000, 50_000, 100_000, 250_000, 1_000_000, 2_500_000, 10_000_000];
/// On each sheet. When it is full, the half that took the least time goes.
const MAX_SHAPES: usize = 4096;
const MAX_SLOW: usize = 200;
const SLOW_BYTES: usize = 4096;

#[derive(Default)]
pub struct Traffic {
    sheets: Mutex<Vec<Arc<Sheet>>>,
    slow: Mutex<VecDeque<Slow>>,
    rules: ArcSwap<Rules>,
    last_write: AtomicU64,
    last_move: AtomicU64,
}

#[derive(Default)]
pub struct Rules {
    pub slow: Duration,
    /// By digest. A block is a limit of none at once.
    pub shapes: HashMap<u64, ShapeRule>,
    pub users: HashMap<String, Arc<Limiter>>,
}

pub struct ShapeRule {
    pub text: String,
    pub limiter: Arc<Limiter>,
}

#[derive(Default)]
pub struct Sheet(Mutex<Counts>);

#[derive(Default)]
struct Counts {
    totals: Totals,
    shapes: HashMap<u64, Shape>,
    shards: HashMap<ShardKey, u64>,
}

/// A table's key, one of its shards, and the node of the copy.
pub type ShardKey = (u64, ShardId, NodeId);

#[derive(Clone, Default)]
pub struct Totals {
    pub statements: u64,
    pub errors: u64,
    pub micros: u64,
    /// How many took up to each of [`LATENCY_BOUNDS`] and longer than the one before, then the rest.
    pub buckets: [u64; LATENCY_BOUNDS.len() + 1],
}

#[derive(Clone, Default)]
pub struct Shape {
    pub digest: u64,
    pub text: String,
    pub count: u64,
    pub errors: u64,
    pub micros: u64,
    pub max_micros: u64,
    pub rows: u64,
}

#[derive(Clone)]
pub struct Slow {
    pub time: jiff::Timestamp,
    pub user: String,
    pub took: Duration,
    pub text: String,
}

pub struct Finished {
    pub digest: u64,
    pub took: Duration,
    /// Returned or changed.
    pub rows: u64,
    pub has_failed: bool,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Sheet {
    #[inline]
    pub fn count(&self, &Finished { digest, took, rows, has_failed }: &Finished, text: impl FnOnce() -> String) {
        let (Counts { totals, shapes, .. }, micros, errors) =
            (&mut *lock(&self.0), took.as_micros() as u64, has_failed.into());
        totals.statements += 1;
        totals.errors += errors;
        totals.micros += micros;
        totals.buckets[LATENCY_BOUNDS.partition_point(|&bound| bound < micros)] += 1;
        if shapes.len() == MAX_SHAPES {
            let mut times: Vec<_> = shapes.values().map(|shape| shape.micros).collect();
            let median = *times.select_nth_unstable(MAX_SHAPES / 2).1;
            shapes.retain(|_, shape| shape.micros > median);
        }
        let shape = shapes.entry(digest).or_insert_with(|| Shape { digest, text: text(), ..Shape::default() });
        shape.add(&Shape { digest, text: String::new(), count: 1, errors, micros, max_micros: micros, rows });
    }

    #[inline]
    pub fn count_shards(&self, table: u64, places: impl Iterator<Item = (ShardId, NodeId)>) {
        let shards = &mut lock(&self.0).shards;
        places.for_each(|(shard, node)| *shards.entry((table, shard, node)).or_default() += 1);
    }
}

impl Shape {
    #[inline]
    fn add(&mut self, other: &Self) {
        self.count += other.count;
        self.errors += other.errors;
        self.micros += other.micros;
        self.max_micros = self.max_micros.max(other.max_micros);
        self.rows += other.rows;
    }
}

impl Traffic {
    pub fn new_sheet(&self) -> Arc<Sheet> {
        lock(&self.sheets).push_mut(Arc::default()).clone()
    }

    pub fn rules(&self) -> Arc<Rules> {
        self.rules.load_full()
    }

    pub(crate) fn set_rules(&self, rules: Rules) {
        self.rules.store(Arc::new(rules));
    }

    /// A write has been committed. Returns a time after that.
    pub fn note_write(&self) -> Tick {
        let now = shardcat_topology::now();
        self.last_write.fetch_max(now, Relaxed);
        now
    }

    pub fn last_write(&self) -> Tick {
        self.last_write.load(Relaxed)
    }

    /// Physical tables have been swapped. A replica that is behind this has the old ones under the new ones' names.
    pub(crate) fn note_move(&self) {
        self.last_move.fetch_max(shardcat_topology::now(), Relaxed);
    }

    pub fn last_move(&self) -> Tick {
        self.last_move.load(Relaxed)
    }

    pub fn note_slow(&self, user: &str, took: Duration, mut text: String) {
        text.truncate(text.floor_char_boundary(SLOW_BYTES));
        tracing::info!(user, ms = took.as_millis() as u64, statement = text.as_str(), "slow statement");
        let mut slow = lock(&self.slow);
        slow.truncate(MAX_SLOW - 1);
        slow.push_front(Slow { time: jiff::Timestamp::now(), user: user.to_owned(), took, text });
    }

    /// The newest first.
    pub fn slow(&self) -> Vec<Slow> {
        lock(&self.slow).iter().cloned().collect()
    }

    fn each_sheet(&self, mut read: impl FnMut(&Counts)) {
        lock(&self.sheets).iter().for_each(|sheet| read(&lock(&sheet.0)));
    }

    pub fn totals(&self) -> Totals {
        let mut sum = Totals::default();
        self.each_sheet(|Counts { totals, .. }| {
            sum.statements += totals.statements;
            sum.errors += totals.errors;
            sum.micros += totals.micros;
            sum.buckets.iter_mut().zip(totals.buckets).for_each(|(sum, count)| *sum += count);
        });
        sum
    }

    /// Those that took the most time first.
    pub fn shapes(&self) -> Vec<Shape> {
        let mut all = HashMap::<u64, Shape>::default();
        self.each_sheet(|counts| {
            for shape in counts.shapes.values() {
                all.entry(shape.digest).and_modify(|sum| sum.add(shape)).or_insert_with(|| shape.clone());
            }
        });
        let mut shapes: Vec<_> = all.into_values().collect();
        shapes.sort_by_key(|shape| (std::cmp::Reverse(shape.micros), shape.digest));
        shapes
    }

    /// How many statements each has been sent.
    pub fn shards(&self) -> HashMap<ShardKey, u64> {
        let mut all = HashMap::default();
        self.each_sheet(|counts| counts.shards.iter().for_each(|(key, count)| *all.entry(*key).or_default() += count));
        all
    }
}
