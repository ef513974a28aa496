//! Decides where a call to a pure plugin runs, so that it is cheap when healthy and stalls nobody when not.
//!
//! A call first runs on the caller's thread, with a short deadline. A pure call may be repeated, so one that fails
//! there moves to other threads: first with the short deadline again, where it waits behind no long call, then with
//! the full one. After a failure, calls skip the caller's thread for a while, so that stalls cannot add up.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use thread_local::ThreadLocal;
use tokio::sync::Semaphore;

use crate::error::Cause;
use crate::limits;

/// Counted from the first tick that the call meets, so a worker is held for two ticks at most.
const SHORT_TIME: Duration = Duration::from_millis(1);
const PROBATION: Duration = Duration::from_secs(1);
/// Bounds the threads and the instances that one plugin can keep busy.
const CALLS_PER_LANE: usize = 2;

/// A configured plugin, whose instances all give the same answers.
pub(crate) trait Program: Send + Sync + 'static {
    type Instance: Send + 'static;

    fn start(&self) -> Result<Box<Self::Instance>, Cause>;
}

/// Aligned, so that two workers' slots never share a cache line.
#[repr(align(128))]
struct Slot<I>(Cell<Option<Box<I>>>);

pub(crate) struct Runner<P: Program> {
    pub(crate) program: Arc<P>,
    instances: ThreadLocal<Slot<P::Instance>>,
    on_probation: AtomicBool,
    last_failure: Mutex<Instant>,
    short_lane: Arc<Semaphore>,
    long_lane: Arc<Semaphore>,
}

impl<P: Program> Runner<P> {
    pub(crate) fn new(program: P) -> Self {
        Self {
            program: Arc::new(program),
            instances: ThreadLocal::new(),
            on_probation: AtomicBool::new(false),
            last_failure: Mutex::new(Instant::now()),
            short_lane: Arc::new(Semaphore::new(CALLS_PER_LANE)),
            long_lane: Arc::new(Semaphore::new(CALLS_PER_LANE)),
        }
    }

    /// None means that the call must be made [`Self::elsewhere`].
    #[inline]
    pub(crate) fn here<T>(&self, call: impl FnOnce(&mut P::Instance, Duration) -> Result<T, Cause>) -> Option<T> {
        if self.on_probation.load(Relaxed) {
            return None;
        }
        let Slot(slot) = self.instances.get()?;
        let mut instance = slot.take()?;
        let answer = call(&mut instance, SHORT_TIME).inspect_err(|_| self.begin_probation()).ok()?;
        slot.set(Some(instance));
        Some(answer)
    }

    pub(crate) async fn elsewhere<T, F>(&self, call: F) -> Result<T, Cause>
    where
        T: Send + 'static,
        F: Fn(&mut P::Instance, Duration) -> Result<T, Cause> + Send + Sync + 'static,
    {
        let call = Arc::new(call);
        let reuse = || self.instances.get().and_then(|Slot(slot)| slot.take());
        match self.in_lane(&self.short_lane, SHORT_TIME, reuse, Arc::clone(&call)).await {
            Ok(answer) => {
                if self.last_failure().elapsed() > PROBATION {
                    self.on_probation.store(false, Relaxed);
                }
                Ok(answer)
            }
            Err(_) => {
                self.begin_probation();
                // A fresh instance, so that a call never fails for what earlier ones leaked.
                self.in_lane(&self.long_lane, limits::CALL_TIME, || None, call).await
            }
        }
    }

    async fn in_lane<T, F>(
        &self,
        lane: &Arc<Semaphore>,
        time_allowed: Duration,
        reuse: impl FnOnce() -> Option<Box<P::Instance>>,
        call: Arc<F>,
    ) -> Result<T, Cause>
    where
        T: Send + 'static,
        F: Fn(&mut P::Instance, Duration) -> Result<T, Cause> + Send + Sync + 'static,
    {
        let permit = Arc::clone(lane).acquire_owned().await.expect("lanes are never closed");
        let (program, instance) = (Arc::clone(&self.program), reuse());
        // The permit travels with the job: it is held while an abandoned call runs on, and until the instance is back.
        let job = tokio::task::spawn_blocking(move || {
            let mut instance = instance.map_or_else(|| program.start(), Ok)?;
            call(&mut instance, time_allowed).map(|answer| (answer, instance, permit))
        });
        let (answer, instance, _permit) = job.await.map_err(|error| Cause::Crash(error.to_string()))??;
        self.instances.get_or(|| Slot(Cell::new(None))).0.set(Some(instance));
        Ok(answer)
    }

    /// Any failure counts: a call may work for milliseconds before it traps, and its instance is slow to drop.
    fn begin_probation(&self) {
        *self.last_failure() = Instant::now();
        self.on_probation.store(true, Relaxed);
    }

    fn last_failure(&self) -> MutexGuard<'_, Instant> {
        self.last_failure.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
