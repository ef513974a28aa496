//! Sends many clients' point reads over one connection, so that they share its system calls.
//!
//! A read that meets anything unusual here is not answered: its session repeats it on a connection of its own.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::future::poll_fn;
use std::ops::Range;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use shardcat_wire::{Command, Outbox, Outcome, Part};
use tokio::time::{Instant, Interval, MissedTickBehavior};

use crate::backlog::Backlog;
use crate::{Connection, Errand, Pool, Settings};

const TICK: Duration = Duration::from_millis(10);
/// Ticks without an answer after which the reads behind the first are let go.
const STALL_TICKS: u32 = 3;
/// Ticks without work after which the connection goes back to the pool.
const IDLE_TICKS: u32 = 10;
/// How long a table that stalled is kept off shared connections.
const QUARANTINE: Duration = Duration::from_secs(1);

pub(crate) struct Pipelines {
    most: usize,
    open: RefCell<Vec<Rc<Pipeline>>>,
    quarantined: RefCell<Vec<(usize, Instant)>>,
    backlog: RefCell<Backlog>,
}

struct Pipeline {
    settings: Rc<Settings>,
    queue: RefCell<Queue>,
}

#[derive(Default)]
struct Queue {
    requests: Outbox,
    unsent: usize,
    /// Each with the time when it was submitted.
    waiting: VecDeque<(Rc<Slot>, Instant)>,
    driver: Option<Waker>,
}

/// Where a session's reply is put. A session keeps one for all its reads.
#[derive(Default)]
pub struct Slot {
    table: Cell<usize>,
    is_settled: Cell<bool>,
    waker: Cell<Option<Waker>>,
    reply: RefCell<SharedReply>,
}

#[derive(Default)]
pub struct SharedReply {
    bytes: Vec<u8>,
    parts: Vec<(Part, Range<usize>)>,
    /// None if the read must be repeated.
    pub outcome: Option<Outcome>,
}

impl SharedReply {
    /// As the server sent it: each part has a header, and the outcome is a packet too.
    fn size(&self) -> usize {
        self.bytes.len() + 4 * self.parts.len() + 9
    }

    /// Everything before the outcome, each with its payload.
    pub fn parts(&self) -> impl Iterator<Item = (&Part, &[u8])> {
        self.parts.iter().map(|(part, range)| (part, &self.bytes[range.clone()]))
    }
}

impl Slot {
    fn settle(&self, outcome: Option<Outcome>) {
        self.reply.borrow_mut().outcome = outcome;
        self.is_settled.set(true);
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
    }

    /// Waits for the read that was submitted.
    pub async fn reply(&self) -> std::cell::RefMut<'_, SharedReply> {
        poll_fn(|context| {
            if self.is_settled.get() {
                return Poll::Ready(());
            }
            self.waker.set(Some(context.waker().clone()));
            Poll::Pending
        })
        .await;
        self.reply.borrow_mut()
    }
}

impl Pipelines {
    pub fn new(most: usize) -> Self {
        Self { most, open: RefCell::default(), quarantined: RefCell::default(), backlog: Backlog::new().into() }
    }

    fn is_quarantined(&self, table: usize) -> bool {
        let mut quarantined = self.quarantined.borrow_mut();
        quarantined.retain(|(_, since)| since.elapsed() < QUARANTINE);
        quarantined.iter().any(|&(stalled, _)| stalled == table)
    }
}

impl Pool {
    /// Queues a read of the table that `table` identifies. False if it has to go on a connection of its own.
    pub fn submit(self: &Rc<Self>, sql: &[u8], table: usize, settings: &Rc<Settings>, slot: &Rc<Slot>) -> bool {
        if Errand::wants_exact_floats() || self.pipelines.is_quarantined(table) {
            return false;
        }
        let mut open = self.pipelines.open.borrow_mut();
        let fits = |pipeline: &Rc<Pipeline>| {
            pipeline.settings == *settings
                && pipeline.queue.borrow().waiting.len() < shardcat_thresholds::get().pipeline_max_depth
        };
        let position = open.iter().position(fits).unwrap_or(open.len());
        if position == open.len() {
            if position >= self.pipelines.most {
                return false;
            }
            open.push(Rc::new(Pipeline { settings: settings.clone(), queue: RefCell::default() }));
            tokio::task::spawn_local(self.clone().drive(open[position].clone()));
        }
        slot.table.set(table);
        slot.is_settled.set(false);
        let mut reply = slot.reply.borrow_mut();
        reply.bytes.clear();
        reply.parts.clear();

        let mut queue = open[position].queue.borrow_mut();
        queue.requests.push_command(Command::COM_QUERY, sql);
        queue.unsent += 1;
        queue.waiting.push_back((slot.clone(), Instant::now()));
        // The driver runs after the sessions that are ready now, so their reads leave in one write.
        if let Some(driver) = queue.driver.take() {
            driver.wake();
        }
        true
    }

    async fn drive(self: Rc<Self>, pipeline: Rc<Pipeline>) {
        if let Ok(mut lease) = self.lease(&pipeline.settings).await {
            let mut clock = tokio::time::interval(TICK);
            clock.set_missed_tick_behavior(MissedTickBehavior::Delay);
            let (queue, backlog) = (&pipeline.queue, &self.pipelines.backlog);
            let mut driver = Driver { connection: &mut lease, queue, backlog, wakes_at: 1, clock, quiet_ticks: 0 };
            if let Some(table) = poll_fn(|context| driver.poll(context)).await {
                self.pipelines.quarantined.borrow_mut().push((table, Instant::now()));
            }
        }
        self.pipelines.open.borrow_mut().retain(|other| !Rc::ptr_eq(other, &pipeline));
        pipeline.queue.take().waiting.into_iter().for_each(|(slot, _)| slot.settle(None));
    }
}

struct Driver<'a> {
    connection: &'a mut Connection,
    queue: &'a RefCell<Queue>,
    backlog: &'a RefCell<Backlog>,
    wakes_at: u16,
    clock: Interval,
    quiet_ticks: u32,
}

impl Driver<'_> {
    /// Ends when the connection is idle, lost or stalled. In the last case it gives the table at fault.
    fn poll(&mut self, context: &mut Context<'_>) -> Poll<Option<usize>> {
        let queue = &mut *self.queue.borrow_mut();
        if queue.unsent == queue.waiting.len() && queue.unsent > 0 {
            self.quiet_ticks = 0;
        }
        self.connection.send_batch(&mut queue.requests, std::mem::take(&mut queue.unsent));
        let (mut backlog, mut now) = (self.backlog.borrow_mut(), None);
        while let Some((slot, submitted)) = queue.waiting.front() {
            let outcome = match self.connection.poll_part(context) {
                Poll::Pending => break,
                Poll::Ready(Err(_)) => return Poll::Ready(None),
                Poll::Ready(Ok(Part::Column)) if self.connection.column().is_err() => return Poll::Ready(None),
                Poll::Ready(Ok(Part::Done(outcome))) => Some(outcome).filter(|outcome| outcome.warnings == 0),
                Poll::Ready(Ok(Part::Failed(_))) => None,
                Poll::Ready(Ok(part)) => {
                    let reply = &mut *slot.reply.borrow_mut();
                    let start = reply.bytes.len();
                    reply.bytes.extend_from_slice(self.connection.payload());
                    reply.parts.push((part, start..reply.bytes.len()));
                    continue;
                }
            };
            if outcome.is_some() {
                backlog.note_reply(slot.reply.borrow().size(), *now.get_or_insert_with(Instant::now) - *submitted);
            }
            slot.settle(outcome);
            queue.waiting.pop_front();
            self.quiet_ticks = 0;
        }
        while self.clock.poll_tick(context).is_ready() {
            self.quiet_ticks += 1;
            match queue.waiting.front() {
                Some((head, _)) if self.quiet_ticks >= STALL_TICKS => return Poll::Ready(Some(head.table.get())),
                None if self.quiet_ticks >= IDLE_TICKS => return Poll::Ready(None),
                _ => {}
            }
        }
        // A tick lets out the replies that are held up by a slow read behind them.
        let wakes_at = if self.quiet_ticks == 0 { backlog.worth_waking_for(queue.waiting.len()) } else { 1 };
        if std::mem::replace(&mut self.wakes_at, wakes_at) != wakes_at && self.connection.wake_at(wakes_at).is_err() {
            return Poll::Ready(None);
        }
        queue.driver.get_or_insert_with(|| context.waker().clone());
        Poll::Pending
    }
}
