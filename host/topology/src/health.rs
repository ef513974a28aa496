//! What is known of one address. It outlives changes to the account and the pool.

use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use thread_local::ThreadLocal;
use tokio::sync::watch;

use crate::Tick;

/// After a server returns, twice as many connections may be opened in each stage.
const STAGE: Duration = Duration::from_millis(20);
const RECOVERY: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct Health {
    circuit: Mutex<Circuit>,
    /// As a replica it has every write that was acknowledged before this. Zero keeps it out of rotation.
    fresh_as_of: AtomicU64,
    /// Why it is out of rotation.
    remark: Mutex<String>,
    severed: watch::Sender<&'static str>,
    statements: ThreadLocal<Count>,
    pub connections: AtomicI64,
}

/// Aligned, so that two threads never write one cache line.
#[derive(Default)]
#[repr(align(128))]
struct Count(AtomicU64);

#[derive(Default)]
enum Circuit {
    #[default]
    Up,
    Down {
        cause: String,
        is_probed: bool,
    },
    Returning {
        since: Instant,
        admitted: u32,
    },
}

/// Leave to open a connection, after `delay`.
pub struct Attempt<'a> {
    health: &'a Health,
    is_probe: bool,
    pub delay: Duration,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Health {
    /// While the server is down one caller at a time tries it, and the others get the last failure at once.
    pub fn attempt(&self) -> Result<Attempt<'_>, String> {
        let (is_probe, delay) = match &mut *lock(&self.circuit) {
            Circuit::Down { cause, is_probed: true } => return Err(cause.clone()),
            Circuit::Down { is_probed, .. } => (!std::mem::replace(is_probed, true), Duration::ZERO),
            Circuit::Returning { since, admitted } if since.elapsed() < RECOVERY => {
                *admitted += 1;
                (false, (STAGE * admitted.ilog2()).saturating_sub(since.elapsed()))
            }
            _ => (false, Duration::ZERO),
        };
        Ok(Attempt { health: self, is_probe, delay })
    }

    /// True if it was thought to be down.
    pub fn mark_up(&self) -> bool {
        let mut circuit = lock(&self.circuit);
        let was_down = matches!(*circuit, Circuit::Down { .. });
        if was_down {
            *circuit = Circuit::Returning { since: Instant::now(), admitted: 0 };
        }
        was_down
    }

    /// True if it was thought to be up.
    pub fn mark_down(&self, cause: String) -> bool {
        self.leave_rotation(&cause);
        let mut circuit = lock(&self.circuit);
        let (was_up, is_probed) = match *circuit {
            Circuit::Down { is_probed, .. } => (false, is_probed),
            _ => (true, false),
        };
        *circuit = Circuit::Down { cause, is_probed };
        was_up
    }

    pub fn is_down(&self) -> bool {
        matches!(*lock(&self.circuit), Circuit::Down { .. })
    }

    pub fn fresh_as_of(&self) -> Tick {
        self.fresh_as_of.load(Relaxed)
    }

    pub fn enter_rotation(&self, fresh_as_of: Tick) {
        self.fresh_as_of.store(fresh_as_of, Relaxed);
        lock(&self.remark).clear();
    }

    /// True if that is news.
    pub fn leave_rotation(&self, why: &str) -> bool {
        self.fresh_as_of.store(0, Relaxed);
        std::mem::replace(&mut *lock(&self.remark), why.to_owned()) != why
    }

    pub fn remark(&self) -> String {
        lock(&self.remark).clone()
    }

    /// Ends every connection that clients' statements have to it.
    pub fn sever(&self, why: &'static str) {
        self.severed.send_replace(why);
    }

    pub fn severances(&self) -> watch::Receiver<&'static str> {
        self.severed.subscribe()
    }

    #[inline]
    pub fn count_statement(&self) {
        let Count(count) = self.statements.get_or_default();
        count.store(count.load(Relaxed) + 1, Relaxed);
    }

    pub fn statements(&self) -> u64 {
        self.statements.iter().map(|Count(count)| count.load(Relaxed)).sum()
    }
}

impl Drop for Attempt<'_> {
    fn drop(&mut self) {
        if let (true, Circuit::Down { is_probed, .. }) = (self.is_probe, &mut *lock(&self.health.circuit)) {
            *is_probed = false;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_caller_probes_and_the_rest_return_gradually() {
        let health = Health::default();
        assert!(health.mark_down("refused".into()));
        let probe = health.attempt().unwrap();
        assert_eq!(health.attempt().err().unwrap(), "refused");
        drop(probe);
        assert!(health.attempt().is_ok());

        let began = Instant::now();
        assert!(health.mark_up());
        let delays: Vec<_> = (0..8).map(|_| health.attempt().unwrap().delay).collect();
        assert_eq!(delays[0], Duration::ZERO);
        assert!(delays[7] + began.elapsed() >= STAGE * 3);
    }
}
