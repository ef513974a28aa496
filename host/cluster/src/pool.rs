//! One worker's connections to one server.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::Duration;

use shardcat_topology::Atom;
use shardcat_wire::{SqlError, code};
use tokio::sync::{Semaphore, SemaphorePermit, oneshot};
use tokio::time::{Instant, sleep, timeout};

use crate::connection::unreachable_server;
use crate::errand::Remote;
use crate::pipeline::Pipelines;
use crate::{Connection, Errand, Lease, Settings};

/// How often a server that reads of copies avoid is tried again.
const RETRY: Duration = Duration::from_secs(1);
/// The proxy's own statements have connections of their own, so that a transaction which needs one cannot wait for
/// itself. Each client's statement may hold one for long, and these are left for the short ones.
const EXTRA_SIDE_CONNECTIONS: usize = 2;
/// How long a transaction waits before it begins on a connection that is kept for those already under way.
const RESERVE_WAIT: Duration = Duration::from_secs(1);
/// The reserve is open to all when no transaction has joined for this long.
const RESERVE_MEMORY: Duration = Duration::from_secs(10);

pub struct Pool {
    pub atom: Arc<Atom>,
    /// The pool that a session's own connection came from, and still counts in.
    parent: Option<Rc<Pool>>,
    clients: Shelf,
    side: Shelf,
    /// Permits to begin a transaction here. If every connection went to one that next needs another group, and the same
    /// happened there, none could go on. So a part is kept for transactions that began elsewhere.
    pub(crate) beginnings: Semaphore,
    /// When one of those last came.
    joined_at: Cell<Option<Instant>>,
    /// Unless a connection has been made since.
    failed_at: Cell<Option<Instant>>,
    is_retrying: Cell<bool>,
    pub(crate) pipelines: Pipelines,
    remotes: RefCell<Vec<Weak<Remote>>>,
    /// Dropping it ends the task that severs the connections.
    watch: Cell<Option<oneshot::Sender<()>>>,
}

struct Shelf {
    size: usize,
    permits: Semaphore,
    #[expect(clippy::vec_box, reason = "a lease is small to move because its connection stays where it is")]
    idle: RefCell<Vec<Box<Connection>>>,
}

impl Pool {
    /// Takes its share of the server's `max_connections`.
    pub fn new(atom: Arc<Atom>, workers: usize) -> Rc<Self> {
        let mut severances = atom.health.severances();
        let size = (atom.terms.max_connections / workers).max(1);
        let (pool, (watch, mut dropped)) = (Rc::new(Self::of_size(atom, size, None)), oneshot::channel());
        pool.watch.set(Some(watch));
        let watched = Rc::downgrade(&pool);
        tokio::task::spawn_local(async move {
            loop {
                tokio::select! {
                    _ = &mut dropped => return,
                    _ = severances.changed() => watched.upgrade().iter().for_each(|pool| pool.sever(*severances.borrow())),
                }
            }
        });
        pool
    }

    fn of_size(atom: Arc<Atom>, size: usize, parent: Option<Rc<Self>>) -> Self {
        let reserve = if atom.terms.is_one_of_several { size / 4 } else { 0 };
        let (joined_at, failed_at, is_retrying, remotes, watch) = Default::default();
        Self {
            parent,
            clients: Shelf::new(size),
            side: Shelf::new(size + EXTRA_SIDE_CONNECTIONS),
            beginnings: Semaphore::new(size - reserve),
            pipelines: Pipelines::new(if atom.terms.pipelining { size / 4 } else { 0 }),
            atom,
            joined_at,
            failed_at,
            is_retrying,
            remotes,
            watch,
        }
    }

    /// For a connection of this pool that is in use.
    pub(crate) fn of_one(self: &Rc<Self>) -> Rc<Self> {
        let own = Self::of_size(self.atom.clone(), 1, Some(self.clone()));
        own.clients.permits.forget_permits(1);
        Rc::new(own)
    }

    pub fn is_kept(&self) -> bool {
        self.parent.is_some()
    }

    /// False once a kept pool has lost its connection.
    pub fn is_intact(&self) -> bool {
        self.clients.permits.available_permits() == 0
            || self.clients.idle.borrow_mut().iter_mut().any(|it| it.is_idle())
    }

    fn sever(&self, why: &'static str) {
        self.remotes.take().iter().filter_map(Weak::upgrade).for_each(|remote| remote.cut(why));
        [&self.clients, &self.side].iter().for_each(|shelf| shelf.idle.borrow_mut().clear());
    }

    /// Orders the copies that a read may use: in our data centre, in another, failed earlier, and failed just now.
    /// A server that has failed is tried again in the background, so that no read waits to find out.
    pub fn distance(self: &Rc<Self>) -> u8 {
        match self.failed_at.get() {
            None => self.atom.terms.is_remote.into(),
            Some(failure) if failure.elapsed() < RETRY => 3,
            Some(_) => {
                if !self.is_retrying.replace(true) {
                    let pool = self.clone();
                    tokio::task::spawn_local(async move {
                        let _ = pool.connect(false).await;
                        pool.is_retrying.set(false);
                    });
                }
                2
            }
        }
    }

    /// Whether a statement may take a connection that it could do without.
    pub fn has_spare(&self) -> bool {
        !self.is_kept() && self.clients.permits.available_permits() > self.clients.size / 2
    }

    pub async fn lease(self: &Rc<Self>, settings: &Rc<Settings>) -> Result<Lease, SqlError> {
        self.take(false, settings).await
    }

    /// For a transaction's first connection.
    pub async fn lease_to_begin(self: &Rc<Self>, settings: &Rc<Settings>) -> Result<Lease, SqlError> {
        let permit = match self.beginnings.try_acquire() {
            Ok(permit) => Some(permit),
            Err(_) => Box::pin(Errand::unless_interrupted(self.wait_to_begin())).await??,
        };
        let mut lease = self.take(false, settings).await?;
        lease.holds_beginning = permit.map(SemaphorePermit::forget).is_some();
        Ok(lease)
    }

    /// None if the reserve may be used, because nobody has needed it lately.
    async fn wait_to_begin(&self) -> Result<Option<SemaphorePermit<'_>>, SqlError> {
        let (mut permit, wait) = (std::pin::pin!(self.beginnings.acquire()), self.atom.terms.pool_wait);
        match timeout(RESERVE_WAIT.min(wait / 2), &mut permit).await {
            Ok(permit) => Ok(permit.ok()),
            Err(_) if self.joined_at.get().is_none_or(|joined| joined.elapsed() > RESERVE_MEMORY) => Ok(None),
            Err(_) => {
                let rest = wait - RESERVE_WAIT.min(wait / 2);
                timeout(rest, permit).await.map(Result::ok).map_err(|_| self.exhausted(&self.clients))
            }
        }
    }

    /// For a transaction that has a connection to another group.
    pub async fn lease_to_join(self: &Rc<Self>, settings: &Rc<Settings>) -> Result<Lease, SqlError> {
        self.joined_at.set(Some(Instant::now()));
        self.take(false, settings).await
    }

    /// For a statement of the proxy's own that waits for no client.
    pub async fn side_lease(self: &Rc<Self>, settings: &Rc<Settings>) -> Result<Lease, SqlError> {
        self.parent.as_ref().unwrap_or(self).take(true, settings).await
    }

    fn shelf(&self, is_side: bool) -> &Shelf {
        if is_side { &self.side } else { &self.clients }
    }

    async fn take(self: &Rc<Self>, is_side: bool, settings: &Rc<Settings>) -> Result<Lease, SqlError> {
        let shelf = self.shelf(is_side);
        let permit = match shelf.permits.try_acquire() {
            Ok(permit) => permit,
            Err(_) => {
                let wait = timeout(self.atom.terms.pool_wait, shelf.permits.acquire());
                let waited = Box::pin(Errand::unless_interrupted(wait)).await?;
                waited.ok().and_then(Result::ok).ok_or_else(|| self.exhausted(shelf))?
            }
        };
        let idle = if self.is_kept() { shelf.idle.borrow_mut().pop() } else { shelf.take_idle(settings) };
        let connection = match idle {
            Some(connection) => connection,
            None if self.is_kept() => return Err(self.lost()),
            None => Box::pin(self.connect(settings.found_rows)).await?,
        };
        permit.forget();
        let mut lease = Lease { connection: Some(connection), pool: self.clone(), is_side, holds_beginning: false };
        match self.is_kept() {
            true => Box::pin(lease.adopt(settings)).await?,
            false => lease.take_over(settings).await?,
        }
        Ok(lease)
    }

    pub(crate) fn take_back(&self, mut connection: Box<Connection>, is_side: bool) {
        let shelf = self.shelf(is_side);
        if connection.is_cut {
            self.failed_at.set(Some(Instant::now()));
            self.atom.health.leave_rotation("a connection to it was lost");
        }
        if if self.is_kept() { connection.is_idle() } else { connection.is_reusable() } {
            connection.victim_flag = None;
            shelf.idle.borrow_mut().push(connection);
        }
        shelf.permits.add_permits(1);
    }

    async fn connect(&self, found_rows: bool) -> Result<Box<Connection>, SqlError> {
        let opened = self.try_to_connect(found_rows).await;
        self.failed_at.set(opened.is_err().then(Instant::now));
        let connection = opened.map_err(|cause| unreachable_server(&self.atom, &cause))?;
        let mut remotes = self.remotes.borrow_mut();
        remotes.retain(|remote| remote.strong_count() > 0);
        remotes.push(Rc::downgrade(&connection.remote));
        Ok(Box::new(connection))
    }

    async fn try_to_connect(&self, found_rows: bool) -> Result<Connection, String> {
        let Atom { terms, health } = &*self.atom;
        let attempt = health.attempt()?;
        if !attempt.delay.is_zero() {
            sleep(attempt.delay).await;
        }
        let mut severances = health.severances();
        let opened = tokio::select! {
            biased;
            _ = severances.changed() => return Err(severances.borrow().to_string()),
            opened = timeout(terms.connect_timeout, Connection::open(&self.atom, found_rows)) => opened,
        };
        let opened = opened.unwrap_or_else(|_| Err(std::io::ErrorKind::TimedOut.into())).map_err(|it| it.to_string());
        match &opened {
            Err(cause) if health.mark_down(cause.clone()) => tracing::warn!("cannot reach {}: {cause}", terms.label),
            Err(_) => {}
            Ok(_) => _ = health.mark_up(),
        }
        opened
    }

    pub fn lost(&self) -> SqlError {
        unreachable_server(&self.atom, &"the connection with this session's temporary tables and locks was lost")
    }

    fn exhausted(&self, shelf: &Shelf) -> SqlError {
        let (size, server, wait) = (shelf.size, &self.atom.terms.label, self.atom.terms.pool_wait);
        let message = format!(
            "all {size} connections to {server} stayed busy for {wait:?}; end transactions sooner, or raise max_connections"
        );
        SqlError::own(code::TOO_MANY_CONNECTIONS, message)
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.parent.iter().for_each(|parent| parent.clients.permits.add_permits(1));
    }
}

impl Shelf {
    fn new(size: usize) -> Self {
        Self { size, permits: Semaphore::new(size), idle: RefCell::default() }
    }

    /// The most recently used one that needs no SET, or else the least recently used that can take the settings.
    fn take_idle(&self, settings: &Rc<Settings>) -> Option<Box<Connection>> {
        let mut idle = self.idle.borrow_mut();
        while !idle.is_empty() {
            let equal = idle.iter().rposition(|it| it.settings == *settings && it.is_compatible(settings));
            let Some(position) = equal.or_else(|| idle.iter().position(|it| it.is_compatible(settings))) else {
                if idle.len() > self.permits.available_permits() {
                    idle.remove(0);
                }
                break;
            };
            let mut connection = idle.remove(position);
            if connection.is_reusable() {
                return Some(connection);
            }
        }
        None
    }
}
