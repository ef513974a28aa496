//! Limits how many statements begin in a second, and how many run at once. Going over is an error, not a wait.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use shardcat_config::Limit;

const SECOND: u64 = 1_000_000_000;

pub struct Limiter {
    pub limit: Limit,
    running: AtomicU32,
    /// When, in nanoseconds, the statements so far would have begun at an even pace. It may be a second ahead.
    paced: AtomicU64,
    refused: AtomicU64,
}

/// Counts as running until it is dropped.
pub struct Permit(Arc<Limiter>);

impl Limiter {
    /// `previous` goes on counting if it has the same limit.
    pub fn renew(limit: Limit, previous: Option<&Arc<Self>>) -> Arc<Self> {
        let new = || Arc::new(Self { limit, running: 0.into(), paced: 0.into(), refused: 0.into() });
        previous.filter(|previous| previous.limit == limit).cloned().unwrap_or_else(new)
    }

    /// The error names the limit, such as "5 statements a second".
    pub fn admit(self: &Arc<Self>) -> Result<Permit, String> {
        self.admit_at(crate::now() * 1000).inspect_err(|_| _ = self.refused.fetch_add(1, Relaxed))
    }

    fn admit_at(self: &Arc<Self>, now: u64) -> Result<Permit, String> {
        let (others, permit) = (self.running.fetch_add(1, Relaxed), Permit(self.clone()));
        if let Some(most) = self.limit.concurrent.filter(|&most| others >= most) {
            return Err(format!("{most} statements at once"));
        }
        let Some(rate) = self.limit.per_second else { return Ok(permit) };
        let next =
            |paced: u64| Some(paced.max(now) + SECOND.checked_div(rate.into())?).filter(|&it| it <= now + SECOND);
        self.paced.try_update(Relaxed, Relaxed, next).map(|_| permit).map_err(|_| format!("{rate} statements a second"))
    }

    pub fn refused(&self) -> u64 {
        self.refused.load(Relaxed)
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.0.running.fetch_sub(1, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn refused_statements_use_up_nothing() {
        let limiter = Limiter::renew(Limit { per_second: Some(4), concurrent: Some(1) }, None);
        let running = limiter.admit_at(0).unwrap();
        assert_eq!(limiter.admit_at(0).err().unwrap(), "1 statements at once");
        drop(running);
        let admitted = |now| (0..10).filter(|_| limiter.admit_at(now).is_ok()).count();
        assert_eq!([admitted(0), admitted(SECOND / 2), admitted(10 * SECOND)], [3, 2, 4]);
    }
}
