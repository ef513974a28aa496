//! One connection's part of a merge: the statements of the shards on its server, one after another.

use std::collections::VecDeque;

use shardcat_cluster::Lease;
use shardcat_plan::routing::Routing;
use shardcat_wire::{Outcome, Part, SqlError, code};

use super::pace::Pace;
use crate::Sink;
use crate::diagnostics::{Diagnostics, Warnings};
use crate::names::Names;
use crate::run::{Job, Run};
use crate::sink::Collector;

pub(super) struct Lane<'a> {
    lease: &'a mut Lease,
    routing: &'a Routing,
    run: Run<'a>,
    /// The one whose reply is being read.
    current: Option<&'a Job>,
    waiting: VecDeque<&'a Job>,
    /// The first so many of those have been sent.
    sent: usize,
    sends_batches: bool,
    /// Those whose warnings could not be fetched, because another statement had been sent behind them.
    warned: Vec<&'a Job>,
    /// It may start only when the lanes before it have ended.
    pub waits_its_turn: bool,
    /// Of the current statement.
    pub columns: Collector,
    /// Summed over the statements that have ended.
    pub outcome: Outcome,
    pub warnings: Vec<Warnings>,
}

impl<'a> Lane<'a> {
    /// Queues the jobs that need wait for nothing.
    pub fn new(
        lease: &'a mut Lease,
        waiting: VecDeque<&'a Job>,
        pace: Pace,
        routing: &'a Routing,
        run: Run<'a>,
    ) -> Self {
        let mut lane = Self {
            lease,
            routing,
            run,
            current: None,
            waiting,
            sent: 0,
            sends_batches: matches!(pace, Pace::AtOnce | Pace::AtOnceInParallel),
            waits_its_turn: pace == Pace::InLockOrder,
            warned: Vec::new(),
            columns: Collector::default(),
            outcome: Outcome::default(),
            warnings: Vec::new(),
        };
        if !lane.waits_its_turn {
            lane.send_more();
        }
        lane
    }

    /// Queues the next statement, and those that fit in its batch. None may be under way.
    fn send_more(&mut self) {
        let mut bytes = 0;
        for job in &self.waiting {
            bytes += job.sql.len();
            if self.sent > 0 && (!self.sends_batches || bytes > shardcat_thresholds::get().merge_batch_bytes) {
                break;
            }
            self.lease.send(&job.sql);
            self.sent += 1;
        }
    }

    pub fn lease(&mut self) -> &mut Lease {
        self.lease
    }

    pub fn is_on_last(&self) -> bool {
        self.waiting.is_empty()
    }

    /// False if there is no other statement.
    pub async fn start_next(&mut self) -> Result<bool, SqlError> {
        if self.sent == 0 {
            self.send_more();
        }
        self.current = self.waiting.pop_front();
        if self.current.is_none() {
            return Ok(false);
        }
        self.sent -= 1;
        self.lease.flush().await.map(|()| true)
    }

    fn names(&self) -> Names<'a> {
        self.run.names(self.routing, &self.current.expect("a statement was started").target)
    }

    pub async fn read_columns(&mut self) -> Result<(), SqlError> {
        self.columns.definitions.clear();
        loop {
            match self.lease.part().await? {
                Part::Header(_) => {}
                Part::Column => self.columns.column(&self.names().column(self.lease.column()?)),
                Part::ColumnsEnd(_) => return Ok(()),
                other => {
                    return self
                        .end(other)
                        .await
                        .and(Err(SqlError::own(code::UNKNOWN, "a shard answered a query without rows")));
                }
            }
        }
    }

    /// Moves to the next row of the current statement. False at its end.
    #[inline]
    pub async fn advance(&mut self) -> Result<bool, SqlError> {
        match self.lease.part().await? {
            Part::Row => Ok(true),
            other => Box::pin(self.end(other)).await.map(|()| false),
        }
    }

    #[inline]
    pub fn row(&self) -> &[u8] {
        self.lease.payload()
    }

    async fn end(&mut self, last: Part) -> Result<(), SqlError> {
        let (names, job) = (self.names(), self.current.take());
        match last {
            Part::Failed(error) => Err(names.error(error)),
            Part::Done(outcome) => {
                self.outcome.warnings = self.outcome.warnings.saturating_add(outcome.warnings);
                self.outcome.status |= outcome.status;
                match (outcome.warnings, self.sent) {
                    (0, _) => {}
                    (_, 0) => self.warnings.push(Diagnostics::collect(self.lease, &outcome, names).await?),
                    _ => self.warned.extend(job),
                }
                Ok(())
            }
            _ => Err(SqlError::own(code::UNKNOWN, "a shard's reply is out of order")),
        }
    }

    /// Reads past whatever the merge did not need, and returns the first error.
    pub async fn finish(&mut self) -> Result<(), SqlError> {
        let mut finished = Ok(());
        while !self.lease.is_lost() && (self.current.is_some() || self.sent > 0 && self.start_next().await?) {
            if let last @ (Part::Done(_) | Part::Failed(_)) = self.lease.part().await? {
                finished = finished.and(self.end(last).await);
            }
        }
        finished
    }

    /// Runs again, on the same snapshot, the statements whose warnings were missed.
    pub async fn fetch_warnings(&mut self) -> Result<(), SqlError> {
        for job in std::mem::take(&mut self.warned) {
            let names = self.run.names(self.routing, &job.target);
            let outcome = self.lease.execute(&job.sql).await.map_err(|error| names.error(error))?;
            self.warnings.insert(
                self.warnings.len().saturating_sub(1),
                Diagnostics::collect(self.lease, &outcome, names).await?,
            );
        }
        Ok(())
    }
}
