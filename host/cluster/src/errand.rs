//! What one client's command has under way on the servers, so that it can be stopped.

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use shardcat_topology::Atom;
use shardcat_wire::{SqlError, code};
use tokio::sync::Notify;

use crate::Connection;
use crate::connection::unreachable_server;

/// The statements that read or write rows. Only these are interrupted: DDL that stops halfway would leave shards
/// unlike, and a commit is best left to finish.
const WORK: [&str; 12] =
    ["SELECT", "INSERT", "UPDATE", "DELETE", "REPLACE", "WITH", "(", "VALUES", "TABLE", "CALL", "DO", "LOAD"];
const KILL_TIME: Duration = Duration::from_secs(5);
/// How long the reply to a killed statement may be on its way.
const REPLY_TIME: Duration = Duration::from_secs(2);

tokio::task_local! {
    static ERRAND: Rc<Errand>;
}

/// Connections report to the errand of the task that uses them, so no plan has to pass it along. A shared connection
/// is driven by a task of its own, and so belongs to none.
#[derive(Default)]
pub struct Errand {
    remotes: RefCell<Vec<Rc<Remote>>>,
    exact_floats: Cell<bool>,
    interrupted: Notify,
}

/// The server's end of a connection.
pub(crate) struct Remote {
    pub atom: Arc<Atom>,
    id: u32,
    errand: RefCell<Weak<Errand>>,
    /// The replies still to come, up to that of the last statement that is work.
    replies_due: Cell<usize>,
    /// Those before a write. If the BEGIN among them were interrupted, the write would commit by itself.
    replies_spared: Cell<usize>,
    was_targeted: Cell<bool>,
    /// When the last request was first killed.
    killed_at: Cell<Option<Instant>>,
    /// Why the proxy has given the connection up.
    cut: Cell<Option<&'static str>>,
    waker: RefCell<Option<Waker>>,
}

pub(crate) fn is_work(sql: &[u8]) -> bool {
    let word = shardcat_sql::opening(sql);
    WORK.iter().any(|work| word.eq_ignore_ascii_case(work.as_bytes()))
}

impl Remote {
    pub fn new(atom: Arc<Atom>, id: u32) -> Rc<Self> {
        atom.health.connections.fetch_add(1, Ordering::Relaxed);
        let (errand, replies_due, replies_spared, was_targeted, killed_at, cut, waker) = Default::default();
        Rc::new(Self { atom, id, errand, replies_due, replies_spared, was_targeted, killed_at, cut, waker })
    }

    /// Fails whatever waits for the connection, and keeps anything more from being sent on it.
    pub fn cut(&self, why: &'static str) {
        self.cut.set(Some(why));
        self.waker.take().into_iter().for_each(Waker::wake);
    }

    pub fn is_cut(&self) -> bool {
        self.cut.get().is_some()
    }

    #[inline]
    pub fn unless_cut<T>(
        &self,
        context: &mut Context<'_>,
        poll: impl FnOnce(&mut Context<'_>) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        if let Some(why) = self.cut.get() {
            return Poll::Ready(Err(io::Error::other(why)));
        }
        let polled = poll(context);
        if polled.is_pending() {
            self.waker.borrow_mut().get_or_insert_with(|| context.waker().clone()).clone_from(context.waker());
        }
        polled
    }

    /// `awaited` includes this statement.
    pub fn note_request(self: &Rc<Self>, sql: &[u8], awaited: usize) {
        self.killed_at.set(None);
        let errand = ERRAND.try_with(Rc::clone).ok();
        if !errand.as_ref().is_some_and(|errand| self.belongs_to(errand)) {
            self.errand.replace(errand.as_ref().map(Rc::downgrade).unwrap_or_default());
            self.replies_due.set(0);
            errand.inspect(|errand| errand.remotes.borrow_mut().push(self.clone()));
        }
        let is_query = shardcat_sql::opening(sql).eq_ignore_ascii_case(b"SELECT");
        if (is_query || is_work(sql)) && self.replies_due.replace(awaited) == 0 {
            self.replies_spared.set(if is_query { 0 } else { awaited - 1 });
        }
    }

    pub fn note_replies(&self, count: usize) {
        for replies in [&self.replies_due, &self.replies_spared] {
            replies.set(replies.get().saturating_sub(count));
        }
    }

    fn is_working(&self) -> bool {
        self.replies_due.get() > 0 && self.replies_spared.get() == 0
    }

    /// Then it must never serve another client, whom a late KILL would hit.
    pub fn was_targeted(&self) -> bool {
        self.was_targeted.get()
    }

    fn belongs_to(&self, errand: &Errand) -> bool {
        std::ptr::eq(self.errand.borrow().as_ptr(), errand)
    }

    /// On a new connection, since the pool may be full of the very statements that are to be stopped.
    async fn interrupt(&self) -> Result<(), SqlError> {
        let opened = Connection::open(&self.atom, false).await;
        let mut connection = opened.map_err(|error| unreachable_server(&self.atom, &error))?;
        let killed_at = self.killed_at.get().unwrap_or_else(Instant::now);
        self.killed_at.set(Some(killed_at));
        // A server that is still undoing the statement will answer. One that is idle has answered, and nothing came.
        if killed_at.elapsed() > REPLY_TIME {
            let busy = format!("SELECT 1 FROM PROCESSLIST WHERE ID = {} AND INFO IS NOT NULL", self.id);
            if connection.query(busy).await?.rows.is_empty() {
                self.cut("the statement had to be stopped, and its connection stayed silent");
                return Ok(());
            }
        }
        // A server that has restarted counts from one again, and the id would be somebody else's.
        if connection.id > self.id {
            connection.execute(format!("KILL QUERY {}", self.id)).await?;
        }
        Ok(())
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        self.atom.health.connections.fetch_sub(1, Ordering::Relaxed);
    }
}

/// In a server's words.
pub fn interrupted() -> SqlError {
    SqlError::new(code::INTERRUPTED, "Query execution was interrupted")
}

impl Errand {
    /// For a wait inside the proxy, which no KILL on a server would end.
    pub async fn unless_interrupted<T>(wait: impl Future<Output = T>) -> Result<T, SqlError> {
        let Ok(errand) = ERRAND.try_with(Rc::clone) else { return Ok(wait.await) };
        tokio::select! {
            done = wait => Ok(done),
            () = errand.interrupted.notified() => Err(interrupted()),
        }
    }

    pub fn scope<F: Future>(self: &Rc<Self>, work: F) -> impl Future<Output = F::Output> + use<F> {
        ERRAND.scope(self.clone(), work)
    }

    /// Makes rows come with every digit of their FLOAT and DOUBLE cells, at the price of another round trip.
    pub fn set_exact_floats(&self, wanted: bool) {
        self.exact_floats.set(wanted);
    }

    /// Whether the running task's errand does.
    #[inline]
    pub fn wants_exact_floats() -> bool {
        ERRAND.try_with(|errand| errand.exact_floats.get()).unwrap_or(false)
    }

    /// Stops what the servers are doing for it now. The errand must not be polled meanwhile, or the KILL could hit its
    /// next statement.
    pub async fn interrupt(&self) {
        self.interrupted.notify_waiters();
        let is_busy = |remote: &&Rc<Remote>| remote.belongs_to(self) && remote.is_working();
        let busy: Vec<_> = self.remotes.borrow().iter().filter(is_busy).cloned().collect();
        interrupt_all(busy).await;
    }

    /// Ends a command. Work on a connection that it closed is stopped, because a server notices only when it writes.
    pub fn finish(&self) {
        let mut abandoned = Vec::new();
        for remote in self.remotes.borrow_mut().drain(..).filter(|remote| remote.belongs_to(self)) {
            remote.errand.take();
            if remote.is_working() && Rc::strong_count(&remote) == 1 {
                abandoned.push(remote);
            }
        }
        if !abandoned.is_empty() {
            tokio::task::spawn_local(interrupt_all(abandoned));
        }
    }
}

async fn interrupt_all(remotes: Vec<Rc<Remote>>) {
    remotes.iter().for_each(|remote| remote.was_targeted.set(true));
    let interrupt = async |remote: &Rc<Remote>| {
        let killed = tokio::time::timeout(KILL_TIME, remote.interrupt()).await;
        if !killed.is_ok_and(|killed| killed.err().is_none_or(|error| error.code == code::UNKNOWN_THREAD)) {
            remote.cut("the statement had to be stopped, and the server took no KILL");
        }
    };
    futures_util::future::join_all(remotes.iter().map(interrupt)).await;
}
