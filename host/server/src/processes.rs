//! The connected clients of all threads, for SHOW PROCESSLIST and KILL.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Poll;
use std::time::Instant;

use futures_util::task::AtomicWaker;
use shardcat_cluster::interrupted;
use shardcat_config::Limits;
use shardcat_exec::{Sink, emit};
use shardcat_wire::{ColumnType, Outcome, ResultColumn, SqlError, code, row_of};

const SHOWN_BYTES: usize = 100;
/// For SHOW FULL PROCESSLIST.
const KEPT_BYTES: usize = 4096;

pub struct Processes {
    started: Instant,
    table: Mutex<Table>,
    /// Each client is closed when it is between transactions.
    is_draining: AtomicBool,
}

#[derive(Default)]
struct Table {
    by_id: BTreeMap<u32, Arc<Process>>,
    last_id: u32,
    commands_of_departed: u64,
}

pub struct Process {
    pub id: u32,
    pub address: SocketAddr,
    all: Arc<Processes>,
    signals: AtomicU8,
    waker: AtomicWaker,
    activity: Mutex<Activity>,
}

struct Activity {
    /// None until it has logged in to the client port.
    user: Option<String>,
    schema: Option<String>,
    /// None while it is idle.
    command: Option<&'static str>,
    since: Instant,
    sql: Vec<u8>,
    commands: u64,
    is_in_transaction: bool,
    has_timed_out: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Signal {
    Interrupt = 1,
    Close = 2,
}

#[derive(Clone, Copy)]
pub enum Viewer<'a> {
    /// Sees and kills its own user's connections.
    Client(&'a Process),
    Admin,
}

/// Keeps a process listed, and its id taken.
pub struct Listing(Arc<Process>);

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Processes {
    pub fn new() -> Self {
        Self { started: Instant::now(), table: Mutex::default(), is_draining: false.into() }
    }

    pub fn add(self: &Arc<Self>, address: SocketAddr) -> Listing {
        let mut table = lock(&self.table);
        // Some drivers read the id as a signed number.
        let id = (table.last_id + 1..=i32::MAX as u32).chain(1..).find(|id| !table.by_id.contains_key(id));
        let id = id.expect("few ids are in use");
        let activity = Activity {
            user: None,
            schema: None,
            command: None,
            since: Instant::now(),
            sql: Vec::new(),
            commands: 0,
            is_in_transaction: false,
            has_timed_out: false,
        };
        let (signals, waker) = Default::default();
        let process = Arc::new(Process { id, address, all: self.clone(), signals, waker, activity: activity.into() });
        table.last_id = id;
        table.by_id.insert(id, process.clone());
        Listing(process)
    }

    pub fn kill(&self, id: u64, signal: Signal, viewer: Viewer<'_>) -> Result<Outcome, SqlError> {
        let found = u32::try_from(id).ok().and_then(|id| lock(&self.table).by_id.get(&id).cloned());
        let target = found.ok_or_else(|| SqlError::new(code::UNKNOWN_THREAD, format!("Unknown thread id: {id}")))?;
        if !viewer.sees(&target) {
            return Err(SqlError::new(code::KILL_DENIED, format!("You are not owner of thread {id}")));
        }
        target.signal(signal);
        match viewer {
            Viewer::Client(own) if own.id == target.id => Err(interrupted()),
            _ => Ok(Outcome::default()),
        }
    }

    pub async fn list(
        &self,
        viewer: Viewer<'_>,
        is_full: bool,
        sink: &mut (impl Sink + ?Sized),
    ) -> Result<Outcome, SqlError> {
        let all: Vec<_> = lock(&self.table).by_id.values().cloned().collect();
        let rows = all.iter().filter(|process| viewer.sees(process)).map(|process| process.row(is_full)).collect();
        let (text, number) = (ResultColumn::TEXT, |kind, length| ResultColumn::unsigned(kind, length));
        let columns = [
            ("Id", number(ColumnType::MYSQL_TYPE_LONGLONG, 21)),
            ("User", text),
            ("Host", text),
            ("db", text),
            ("Command", text),
            ("Time", number(ColumnType::MYSQL_TYPE_LONG, 10)),
            ("State", text),
            ("Info", ResultColumn { length: 4 * KEPT_BYTES as u32, ..text }),
        ];
        emit(sink, &columns, rows).await
    }

    /// How many clients are idle, and how many run a command.
    pub fn count(&self) -> [usize; 2] {
        let mut counts = [0; 2];
        for activity in lock(&self.table).by_id.values().map(|process| lock(&process.activity)) {
            counts[usize::from(activity.command.is_some())] += usize::from(activity.user.is_some());
        }
        counts
    }

    pub fn drain(&self) {
        self.is_draining.store(true, Ordering::Relaxed);
    }

    /// Stops the statements and closes the clients that are past their time. Returns how many clients there are.
    pub fn enforce(&self, limits: &Limits) -> usize {
        let (all, now) = (Vec::from_iter(lock(&self.table).by_id.values().cloned()), Instant::now());
        let enforce = |process: &&Arc<Process>| {
            let activity = &mut *lock(&process.activity);
            let Some(timeouts) = activity.user.as_deref().map(|user| limits.timeouts_of(user)) else { return false };
            let is_past =
                |limit: Option<_>| limit.is_some_and(|limit| now.saturating_duration_since(activity.since) > limit);
            let is_unwanted = match activity.is_in_transaction {
                true => is_past(timeouts.idle_transaction),
                false => self.is_draining.load(Ordering::Relaxed),
            };
            match activity.command {
                Some(_) if is_past(timeouts.statement) => {
                    activity.has_timed_out = true;
                    process.signal(Signal::Interrupt);
                }
                None if is_unwanted || is_past(timeouts.idle) => process.signal(Signal::Close),
                _ => {}
            }
            true
        };
        all.iter().filter(enforce).count()
    }

    /// The reply to COM_STATISTICS.
    pub fn statistics(&self) -> String {
        let table = lock(&self.table);
        let present: u64 = table.by_id.values().map(|process| lock(&process.activity).commands).sum();
        let (uptime, threads, questions) =
            (self.started.elapsed(), table.by_id.len(), table.commands_of_departed + present);
        let (seconds, rate) = (uptime.as_secs(), questions as f64 / uptime.as_secs_f64());
        format!("Uptime: {seconds}  Threads: {threads}  Questions: {questions}  Queries per second avg: {rate:.3}")
    }
}

impl Viewer<'_> {
    fn sees(self, process: &Process) -> bool {
        let user = lock(&process.activity).user.clone();
        match self {
            Self::Client(own) => user == lock(&own.activity).user,
            Self::Admin => user.is_some(),
        }
    }
}

impl Process {
    pub fn others(&self) -> &Processes {
        &self.all
    }

    pub fn set_user(&self, user: &str) {
        lock(&self.activity).user = Some(user.to_owned());
    }

    /// A KILL QUERY that came while it was idle is forgotten.
    pub fn begin(&self, command: &'static str) {
        self.signals.fetch_and(!(Signal::Interrupt as u8), Ordering::Relaxed);
        let mut activity = lock(&self.activity);
        (activity.command, activity.since) = (Some(command), Instant::now());
        (activity.commands, activity.has_timed_out) = (activity.commands + 1, false);
    }

    pub fn show(&self, sql: &[u8]) {
        let shown = &mut lock(&self.activity).sql;
        shown.clear();
        shown.extend_from_slice(&sql[..sql.len().min(KEPT_BYTES)]);
    }

    pub fn end(&self, schema: Option<&str>, is_in_transaction: bool) {
        let mut activity = lock(&self.activity);
        (activity.command, activity.since, activity.is_in_transaction) = (None, Instant::now(), is_in_transaction);
        if !is_in_transaction && self.all.is_draining.load(Ordering::Relaxed) {
            self.signal(Signal::Close);
        }
        activity.sql.clear();
        if activity.schema.as_deref() != schema {
            activity.schema = schema.map(str::to_owned);
        }
    }

    /// Says so if it was the time limit that interrupted the command.
    pub fn explain(&self, error: SqlError) -> SqlError {
        match error.code == code::INTERRUPTED && lock(&self.activity).has_timed_out {
            true => SqlError::own(code::TIMED_OUT, "the statement ran for longer than statement_timeout_ms"),
            false => error,
        }
    }

    pub fn signal(&self, signal: Signal) {
        self.signals.fetch_or(signal as u8 | Signal::Interrupt as u8, Ordering::Release);
        self.waker.wake();
    }

    pub fn has(&self, signal: Signal) -> bool {
        let signals = self.signals.load(Ordering::Acquire);
        signals & (signal as u8 | Signal::Close as u8) != 0
    }

    /// A close counts as an interruption too.
    pub async fn signalled(&self, signal: Signal) {
        std::future::poll_fn(|context| {
            self.waker.register(context.waker());
            if self.has(signal) { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }

    fn row(&self, is_full: bool) -> Vec<u8> {
        let activity = lock(&self.activity);
        let mut sql = String::from_utf8_lossy(&activity.sql).into_owned();
        sql.truncate(sql.floor_char_boundary(if is_full { KEPT_BYTES } else { SHOWN_BYTES }));
        let command = if self.has(Signal::Close) { "Killed" } else { activity.command.unwrap_or("Sleep") };
        row_of([
            Some(self.id.to_string()),
            activity.user.clone(),
            Some(self.address.to_string()),
            activity.schema.clone(),
            Some(command.into()),
            Some(activity.since.elapsed().as_secs().to_string()),
            Some(activity.command.map_or("", |_| "executing").into()),
            Some(sql).filter(|sql| !sql.is_empty()),
        ])
    }
}

impl Deref for Listing {
    type Target = Arc<Process>;

    fn deref(&self) -> &Arc<Process> {
        &self.0
    }
}

impl Drop for Listing {
    fn drop(&mut self) {
        let commands = lock(&self.activity).commands;
        let mut table = lock(&self.all.table);
        table.by_id.remove(&self.id);
        table.commands_of_departed += commands;
    }
}
