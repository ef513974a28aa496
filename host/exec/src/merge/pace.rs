//! How a merge sends the statements of the shards that share a server. It goes by how the same plan ran last time.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use shardcat_plan::select::Merge;

const MOST_REMEMBERED: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pace {
    /// Each on a connection of its own, as far as the pool has them to spare.
    InParallel,
    /// In one write to one connection.
    AtOnce,
    /// Both, for very many short statements.
    AtOnceInParallel,
    /// One after another, so that a LIMIT can spare the later ones, and each one's warnings can be fetched.
    InTurn,
    /// Also one server after another, as writes go, so that two locking reads do not deadlock.
    InLockOrder,
}

thread_local! {
    /// By the plan's address. One that is reused costs only a run at the wrong pace.
    static LAST: RefCell<HashMap<usize, Pace>> = RefCell::default();
}

impl Pace {
    pub fn of(merge: &Rc<Merge>) -> Self {
        LAST.with_borrow(|last| last.get(&Rc::as_ptr(merge).addr()).copied().unwrap_or(Self::InParallel))
    }

    pub fn is_parallel(self) -> bool {
        matches!(self, Self::InParallel | Self::AtOnceInParallel)
    }

    /// `is_plain` says that every shard was needed, and that none warned.
    pub fn record(merge: &Rc<Merge>, took: Duration, shards: usize, is_plain: bool) {
        let (thresholds, micros) = (shardcat_thresholds::get(), took.as_micros() as usize);
        let pace = if micros <= thresholds.merge_parallel_micros {
            if is_plain { Self::AtOnce } else { Self::InTurn }
        } else if is_plain && micros < thresholds.merge_batch_micros_per_shard * shards {
            Self::AtOnceInParallel
        } else {
            Self::InParallel
        };
        LAST.with_borrow_mut(|last| {
            if last.len() >= MOST_REMEMBERED {
                last.clear();
            }
            last.insert(Rc::as_ptr(merge).addr(), pace);
        });
    }
}
