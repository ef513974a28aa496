//! Keeps statements off tables: for LOCK TABLES, a change of placement, or a switch of primary.
//!
//! A session notes its tables and then looks for holds. A holder publishes its hold and then looks at the sessions. So
//! one of them sees the other, and while nothing is held a statement touches only its own session's memory.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use tokio::sync::watch;

/// How long a statement waits for a change. It takes this long only when the proxy is cut off from etcd.
const CHANGE_PATIENCE: Duration = Duration::from_secs(15);

/// Stands among the tables of every transaction that may have a snapshot.
pub const SNAPSHOTS: u64 = 0;

/// A table's key, and whether it is written or held against readers too.
type Use = (u64, bool);

#[derive(Default)]
pub struct Holds {
    count: AtomicUsize,
    held: Mutex<Vec<Arc<Claim>>>,
    visitors: Mutex<Vec<Weak<Visitor>>>,
}

struct Claim {
    tables: Vec<Use>,
    /// The session of a LOCK TABLES.
    owner: Option<Weak<Visitor>>,
    /// Those who use the tables already go on, so that they can finish.
    drains: bool,
    released: watch::Receiver<()>,
}

/// One session.
pub struct Visitor {
    holds: Arc<Holds>,
    uses: Mutex<Vec<Use>>,
}

/// Released when it is dropped.
pub struct Hold {
    holds: Arc<Holds>,
    claim: Arc<Claim>,
    _release: watch::Sender<()>,
}

/// Somebody else's hold.
pub struct Obstacle(Arc<Claim>);

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Claim {
    fn stops(&self, uses: &[Use]) -> bool {
        let stops = |&(table, writes): &Use| {
            let start = self.tables.partition_point(|held| held.0 < table);
            self.tables[start..].iter().take_while(|held| held.0 == table).any(|held| held.1 || writes)
        };
        uses.iter().any(stops)
    }

    fn is_owned_by(&self, visitor: &Visitor) -> bool {
        self.owner.as_ref().is_some_and(|owner| std::ptr::eq(owner.as_ptr(), visitor))
    }
}

impl Holds {
    pub fn visitor(self: &Arc<Self>) -> Arc<Visitor> {
        let (visitor, mut all) =
            (Arc::new(Visitor { holds: self.clone(), uses: Mutex::default() }), lock(&self.visitors));
        if all.len() == all.capacity() {
            all.retain(|visitor| visitor.strong_count() > 0);
            let present = all.len();
            all.reserve(present);
        }
        all.push(Arc::downgrade(&visitor));
        visitor
    }

    /// For LOCK TABLES.
    pub fn lock(self: &Arc<Self>, tables: Vec<Use>, owner: &Arc<Visitor>) -> Result<Hold, Obstacle> {
        self.place(tables, Some(Arc::downgrade(owner)), true)
    }

    /// For a change. Unless it `drains`, it stops even the next statement of a transaction that uses the tables.
    pub fn close(self: &Arc<Self>, tables: impl Iterator<Item = u64>, drains: bool) -> Result<Hold, Obstacle> {
        self.place(tables.map(|table| (table, true)).collect(), None, drains)
    }

    fn place(
        self: &Arc<Self>,
        mut tables: Vec<Use>,
        owner: Option<Weak<Visitor>>,
        drains: bool,
    ) -> Result<Hold, Obstacle> {
        let (mut held, (release, released)) = (lock(&self.held), watch::channel(()));
        if let Some(other) = held.iter().find(|other| drains && other.stops(&tables)) {
            return Err(Obstacle(other.clone()));
        }
        tables.sort_unstable();
        let claim = Arc::new(Claim { tables, owner, drains, released });
        held.push(claim.clone());
        self.count.fetch_add(1, SeqCst);
        Ok(Hold { holds: self.clone(), claim, _release: release })
    }
}

impl Visitor {
    /// The tables count as in use until [`Self::leave`].
    #[inline]
    pub fn enter(&self, tables: impl Iterator<Item = Use> + Clone) -> Result<(), Obstacle> {
        let mut uses = lock(&self.uses);
        let earlier = uses.len();
        for table in tables.clone() {
            if !uses.contains(&table) {
                uses.push(table);
            }
        }
        if self.holds.count.load(SeqCst) == 0 {
            return Ok(());
        }
        let wanted: Vec<_> = tables.collect();
        let stops = |claim: &&Arc<Claim>| {
            !claim.is_owned_by(self) && claim.stops(&wanted) && !(claim.drains && claim.stops(&uses[..earlier]))
        };
        let obstacle = lock(&self.holds.held).iter().find(stops).cloned();
        obstacle.map_or(Ok(()), |claim| {
            uses.truncate(earlier);
            Err(Obstacle(claim))
        })
    }

    /// True if it wrote.
    #[inline]
    pub fn leave(&self) -> bool {
        lock(&self.uses).drain(..).any(|(_, writes)| writes)
    }
}

impl Hold {
    /// False if some session still uses the tables after `patience`.
    pub async fn drain(&self, patience: Duration) -> bool {
        let (began, mut others) = (Instant::now(), lock(&self.holds.visitors).clone());
        loop {
            let is_inside =
                |visitor: Arc<Visitor>| !self.claim.is_owned_by(&visitor) && self.claim.stops(&lock(&visitor.uses));
            others.retain(|visitor| visitor.upgrade().is_some_and(is_inside));
            if others.is_empty() || began.elapsed() >= patience {
                return others.is_empty();
            }
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    }

    /// None if it does not cover the table.
    pub fn is_exclusive(&self, table: u64) -> Option<bool> {
        self.claim.tables.iter().filter(|held| held.0 == table).map(|held| held.1).max()
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        lock(&self.holds.held).retain(|claim| !Arc::ptr_eq(claim, &self.claim));
        self.holds.count.fetch_sub(1, SeqCst);
    }
}

impl Obstacle {
    /// None for a client's lock, which is waited for as on a server.
    pub fn patience(&self) -> Option<Duration> {
        self.0.owner.is_none().then_some(CHANGE_PATIENCE)
    }

    pub async fn released(&self) {
        // Nothing is ever sent, so this ends when the sender does.
        let _ = self.0.released.clone().changed().await;
    }
}
