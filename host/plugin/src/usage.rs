//! How often a component was called, and how often it failed.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use thread_local::ThreadLocal;

#[derive(Default)]
pub struct Usage {
    calls: ThreadLocal<Calls>,
    failures: AtomicU64,
}

/// Aligned, so that two threads never write one cache line.
#[derive(Default)]
#[repr(align(128))]
struct Calls(AtomicU64);

impl Usage {
    pub fn calls(&self) -> u64 {
        self.calls.iter().map(|Calls(count)| count.load(Relaxed)).sum()
    }

    /// Traps, missed deadlines, exceeded limits and unusable answers.
    pub fn failures(&self) -> u64 {
        self.failures.load(Relaxed)
    }

    #[inline]
    pub(crate) fn count_call(&self) {
        let Calls(count) = self.calls.get_or_default();
        count.store(count.load(Relaxed) + 1, Relaxed);
    }

    pub(crate) fn count_failure(&self) {
        self.failures.fetch_add(1, Relaxed);
    }
}
