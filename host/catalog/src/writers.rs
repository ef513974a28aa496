//! Counts the transactions that write a table, so that a change of placement can wait for them.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

/// Clones share one count. To wait for those who planned by an old catalog, publish the table with a new `Writers`
/// and wait until the old one is idle.
#[derive(Clone, Debug, Default)]
pub struct Writers(Arc<AtomicUsize>);

/// Held until the transaction ends.
#[derive(Debug)]
#[must_use]
pub struct WriterGuard(Writers);

impl Writers {
    /// Afterwards, confirm that the catalog is still the newest. If it is not, nobody waits for this guard: plan again.
    pub fn enter(&self) -> WriterGuard {
        self.0.fetch_add(1, Ordering::SeqCst);
        WriterGuard(self.clone())
    }

    pub fn is_idle(&self) -> bool {
        self.0.load(Ordering::SeqCst) == 0
    }
}

/// Equal if they share one count.
impl PartialEq for Writers {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl WriterGuard {
    /// Lets a transaction keep one guard for many statements.
    pub fn belongs_to(&self, writers: &Writers) -> bool {
        self.0 == *writers
    }
}

impl Drop for WriterGuard {
    fn drop(&mut self) {
        self.0.0.fetch_sub(1, Ordering::SeqCst);
    }
}
