//! Clients that keep reading and writing, and count what happens to them.

use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crate::{Client, Failure};
use mysql_async::OptsBuilder;

use super::wait_until;

/// `place` can be given another value on each server, to tell who answered.
pub const TABLES: &str = "CREATE TABLE events (id BIGINT PRIMARY KEY);
    CREATE TABLE place (id INT PRIMARY KEY, server INT);
    INSERT INTO place VALUES (1, 0)";
pub const READ: &str = "SELECT server FROM place WHERE id = 1";
const PAUSE: Duration = Duration::from_millis(3);

/// Clear of the ids that tests write themselves.
static NEXT_ID: AtomicU64 = AtomicU64::new(1_000_000);

pub struct Load {
    shared: Arc<Shared>,
    threads: Vec<JoinHandle<()>>,
}

#[derive(Default)]
struct Shared {
    is_over: AtomicBool,
    lap: Mutex<Lap>,
    /// For each client, when its last successful statement began.
    successes: Mutex<Vec<Option<Instant>>>,
    acknowledged: Mutex<Vec<u64>>,
}

#[derive(Default)]
pub struct Lap {
    pub reads: Tally,
    pub writes: Tally,
}

#[derive(Default)]
pub struct Tally {
    pub answered: u64,
    pub failures: Vec<Failure>,
    pub slowest: Duration,
}

impl Load {
    /// A reader and a writer for each entry.
    pub fn start(proxies: impl IntoIterator<Item = OptsBuilder>) -> Self {
        let clients = Vec::from_iter(proxies.into_iter().flat_map(|opts| [(opts.clone(), false), (opts, true)]));
        let shared = Arc::new(Shared { successes: vec![None; clients.len()].into(), ..Shared::default() });
        let spawn = |(index, (opts, writes))| {
            let shared = shared.clone();
            thread::spawn(move || shared.work(index, &opts, writes))
        };
        let load = Self { threads: clients.into_iter().enumerate().map(spawn).collect(), shared };
        load.wait_for_all();
        load
    }

    /// Waits until every client has succeeded with a new statement.
    #[track_caller]
    pub fn wait_for_all(&self) -> Duration {
        let now = Some(Instant::now());
        wait_until("every client is served", || self.shared.successes.lock().unwrap().iter().all(|last| *last > now))
    }

    /// What happened since the last lap.
    #[track_caller]
    pub fn lap(&self) -> Lap {
        self.wait_for_all();
        std::mem::take(&mut self.shared.lap.lock().unwrap())
    }

    #[track_caller]
    pub fn assert_nothing_failed(&self, during: &str) {
        let lap = self.lap();
        assert!(lap.reads.failures.is_empty() && lap.writes.failures.is_empty(), "{during}: {lap}");
    }

    /// Holds the clients up meanwhile, for what a busy machine might never finish beside them.
    pub fn pause_for(&self, work: impl FnOnce()) {
        let _stopped = self.shared.lap.lock().unwrap();
        work();
    }

    /// The ids whose INSERT has succeeded.
    pub fn acknowledged(&self) -> Vec<u64> {
        self.shared.acknowledged.lock().unwrap().clone()
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.shared.is_over.store(true, SeqCst);
        if !thread::panicking() {
            self.threads.drain(..).for_each(|thread| thread.join().unwrap());
        }
    }
}

impl Shared {
    fn work(&self, index: usize, opts: &OptsBuilder, writes: bool) {
        let mut client = Client::connect(opts.clone());
        while !self.is_over.load(SeqCst) {
            let (id, began) = (NEXT_ID.fetch_add(1, SeqCst), Instant::now());
            let sql = if writes { format!("INSERT INTO events VALUES ({id})") } else { READ.to_owned() };
            let (outcome, took) = (client.ask(sql).into_result(), began.elapsed());
            {
                let lap = &mut *self.lap.lock().unwrap();
                let tally = if writes { &mut lap.writes } else { &mut lap.reads };
                tally.slowest = tally.slowest.max(took);
                match &outcome {
                    Ok(_) => tally.answered += 1,
                    Err(failure) => tally.failures.push(failure.clone()),
                }
            }
            match outcome {
                Ok(reply) => {
                    assert_eq!(reply.rows.len() as u64 + reply.affected_rows, 1);
                    self.acknowledged.lock().unwrap().extend(writes.then_some(id));
                    self.successes.lock().unwrap()[index] = Some(began);
                }
                Err(failure) if failure.code == 0 => client = Client::connect(opts.clone()),
                Err(_) => {}
            }
            thread::sleep(PAUSE);
        }
    }
}

impl fmt::Display for Lap {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "reads {}; writes {}", self.reads, self.writes)
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { answered, failures, slowest } = self;
        write!(out, "{answered} answered, {} failed, slowest {} ms", failures.len(), slowest.as_millis())?;
        failures.first().map_or(Ok(()), |first| write!(out, " (first: {first})"))
    }
}
