//! Decides where a guest runs, so that it is cheap when quick and stalls nobody when not.
//!
//! A guest is resumed on its session's thread. If it is still computing after a slice, it moves to another thread
//! until its next request, and for a while all calls of that Catlet are resumed there, so that stalls cannot add up.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use tokio::sync::Semaphore;

use super::guest::{Job, Reply, Request};
use crate::engine::Plugin;
use crate::error::Cause;
use crate::limits;
use crate::sandbox::thread_time;

/// Bounds the threads that one Catlet can keep busy. Its calls take turns, a slice each.
const LANES: usize = 2;
const PROBATION: Duration = Duration::from_millis(250);
/// A longer stay on the session's thread means that the thread lost the processor, which is not the guest's doing.
const LONGEST_STAY: Duration = Duration::from_millis(5);

pub(super) enum Step<T> {
    Asks(Request),
    Paused,
    Ended(Result<T, Cause>),
}

/// The processor time of one call.
pub(super) struct Clock {
    pub(super) allowed: Duration,
    used: Duration,
}

impl Clock {
    pub(super) fn new(allowed: Duration) -> Self {
        Self { allowed, used: Duration::ZERO }
    }

    pub(super) fn used(&self) -> Duration {
        self.used
    }

    /// Charges for work on the session's thread, where the thread's own clock is too slow to read.
    pub(super) fn charge_since(&mut self, start: Instant) -> Result<(), Cause> {
        self.charge(start.elapsed().min(LONGEST_STAY))
    }

    fn charge(&mut self, time: Duration) -> Result<(), Cause> {
        self.used += time;
        if self.used > self.allowed { Err(Cause::Deadline(self.allowed)) } else { Ok(()) }
    }
}

/// A job that is dropped away from the session's thread if it is abandoned, since freeing its memory takes a while.
pub(super) struct Running<T: Send + 'static>(Option<Job<T>>);

impl<T: Send + 'static> Running<T> {
    pub(super) fn new(job: Job<T>) -> Self {
        Self(Some(job))
    }

    pub(super) fn reply(&self, reply: Reply) {
        if let Some(job) = &self.0 {
            job.mailbox.open().reply = Some(reply);
        }
    }

    fn resume(&mut self, plugin: &Plugin, now: Instant) -> Step<T> {
        let job = self.0.as_mut().expect("an ended job is not resumed");
        plugin.compiled.ticker.keep_awake();
        job.mailbox.open().resumed = now;
        match job.future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Pending => job.mailbox.open().request.take().map_or(Step::Paused, Step::Asks),
            Poll::Ready(result) => {
                self.0 = None;
                Step::Ended(result)
            }
        }
    }

    fn resume_timed(&mut self, plugin: &Plugin) -> (Step<T>, Duration) {
        let before = thread_time();
        (self.resume(plugin, Instant::now()), thread_time().saturating_sub(before))
    }
}

impl<T: Send + 'static> Drop for Running<T> {
    fn drop(&mut self) {
        if let Some(job) = self.0.take() {
            drop_elsewhere(job);
        }
    }
}

pub(super) fn drop_elsewhere(value: impl Send + 'static) {
    if let Ok(runtime) = tokio::runtime::Handle::try_current() {
        runtime.spawn_blocking(move || drop(value));
    }
}

pub(super) struct Lanes {
    turns: Arc<Semaphore>,
    created: Instant,
    /// In milliseconds since `created`.
    probation_ends: AtomicU64,
}

impl Lanes {
    pub(super) fn new() -> Self {
        Self { turns: Arc::new(Semaphore::new(LANES)), created: Instant::now(), probation_ends: AtomicU64::new(0) }
    }

    /// Runs the guest until it asks for something or ends.
    pub(super) async fn advance<T: Send + 'static>(
        &self,
        job: &mut Running<T>,
        plugin: &Plugin,
        clock: &mut Clock,
    ) -> Result<Step<T>, Cause> {
        let now = Instant::now();
        if self.millis(now) >= self.probation_ends.load(Relaxed) {
            let step = job.resume(plugin, now);
            clock.charge_since(now)?;
            if let Step::Ended(Err(_)) = step {
                self.begin_probation();
            }
            if !matches!(step, Step::Paused) {
                return Ok(step);
            }
        }
        loop {
            match Box::pin(self.slice_elsewhere(job, plugin, clock)).await? {
                Step::Paused => self.begin_probation(),
                step => return Ok(step),
            }
        }
    }

    /// Runs a job that only configures an instance. That may be slow, and is no sign of a slow Catlet.
    pub(super) async fn start<T: Send + 'static>(&self, job: Job<T>, plugin: &Plugin) -> Result<T, Cause> {
        let (mut job, mut clock) = (Running::new(job), Clock::new(limits::START_TIME));
        loop {
            let step = self.slice_elsewhere(&mut job, plugin, &mut clock).await?;
            if let Some(started) = while_starting(step, &job)? {
                return Ok(started);
            }
        }
    }

    async fn slice_elsewhere<T: Send + 'static>(
        &self,
        job: &mut Running<T>,
        plugin: &Plugin,
        clock: &mut Clock,
    ) -> Result<Step<T>, Cause> {
        let turn = Arc::clone(&self.turns).acquire_owned().await.expect("lanes are never closed");
        let (mut moved, plugin) = (Running(job.0.take()), plugin.clone());
        let slice = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            (moved.resume_timed(&plugin), moved)
        });
        let ((step, time), back) = slice.await.map_err(|error| Cause::Crash(error.to_string()))?;
        *job = back;
        if let Step::Ended(Err(cause)) = step {
            return Err(cause);
        }
        clock.charge(time).map(|()| step)
    }

    fn begin_probation(&self) {
        self.probation_ends.store(self.millis(Instant::now() + PROBATION), Relaxed);
    }

    fn millis(&self, time: Instant) -> u64 {
        time.duration_since(self.created).as_millis() as u64
    }
}

/// As [`Lanes::start`], for a thread that may block.
pub(super) fn start_here<T: Send + 'static>(job: Job<T>, plugin: &Plugin) -> Result<T, Cause> {
    let (mut job, mut clock) = (Running::new(job), Clock::new(limits::START_TIME));
    loop {
        let (step, time) = job.resume_timed(plugin);
        if let Some(started) = while_starting(step, &job)? {
            return Ok(started);
        }
        clock.charge(time)?;
    }
}

fn while_starting<T: Send + 'static>(step: Step<T>, job: &Running<T>) -> Result<Option<T>, Cause> {
    match step {
        Step::Ended(started) => return started.map(Some),
        Step::Paused => {}
        // Every instance would say the same again.
        Step::Asks(Request::Log(..)) => job.reply(Reply::Done),
        Step::Asks(_) => return Err(Cause::Answer("`configure` has no statement, so it may not call the host".into())),
    }
    Ok(None)
}
