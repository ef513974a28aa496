//! Runs the statements that change rows or tables.

mod apply;
mod attempt;
mod counts;
mod ddl;
mod feed;
mod filling;
mod ids;
mod insert;
mod keyed;
mod keys;
mod load;
mod lookup;
mod maintenance;
mod new_keys;
mod parent;
mod place;
mod record;
mod referrers;
mod rehearsal;
mod stage;
mod staged_insert;
mod temporary;
mod values;

use std::ops::Range;

use shardcat_plan::routing::Routing;
use shardcat_plan::write::{ChangePlan, General, Reach, names_shard};
use shardcat_plan::{Effects, Variable};
use shardcat_wire::{Outcome, SqlError, code, row_of};

use counts::total;

use crate::relay::Access;
use crate::run::{Job, Run};
use crate::sink::{Collector, send_rows};
use crate::{Session, Sink};

impl Session {
    /// None if the shards cannot run the statement as it stands.
    pub(crate) async fn direct_jobs(&self, plan: &ChangePlan, run: Run<'_>) -> Result<Option<Vec<Job>>, SqlError> {
        let reach = plan.reach(run.statement);
        if reach == Reach::Nowhere {
            return Ok(None);
        }
        let targets = match self.route(run, &plan.routed.routing).await {
            Err(error) if error.code == code::NOT_SUPPORTED => return Ok(None),
            other => other?,
        };
        let shards = targets.iter().filter(|target| !target.is_copy).count();
        Ok(reach.includes(shards).then(|| targets.into_iter().map(|target| run.job(&plan.routed, target)).collect()))
    }

    /// The plan of the read that comes first, and a row for the writes.
    pub(crate) async fn explain_general(
        &mut self,
        plan: &ChangePlan,
        run: Run<'_>,
        sink: &mut dyn Sink,
    ) -> Result<Outcome, SqlError> {
        let (read, step) = match plan.general()? {
            General::Keyed(keyed) => (keyed.read(run.statement, &self.import_types(keyed, run).await?), "Write by key"),
            General::Feed(feed) => (feed.read(run.statement, &[]), "Insert the rows"),
        };
        let mut steps = Collector::default();
        let outcome = self.run_nested(&[b"EXPLAIN ", &read[..]].concat(), &mut steps).await?;
        steps.rows.push(row_of([step, "", ""].map(Some)));
        self.send_returned(steps, outcome, sink).await
    }

    pub(crate) async fn change(
        &mut self,
        plan: &ChangePlan,
        run: Run<'_>,
        sink: &mut dyn Sink,
    ) -> Result<Outcome, SqlError> {
        let routing = &plan.routed.routing;
        let Some(jobs) = self.direct_jobs(plan, run).await? else {
            let clock = self.stop_clock(reads_clock(routing, &plan.routed.effects));
            let result = Box::pin(self.change_generally(plan, run, sink)).await;
            self.restore(clock);
            return result;
        };
        let is_generated = plan.insert_id.is_generated(run.statement);
        let mut effects = plan.routed.effects.clone();
        effects.changes.extend(is_generated.is_none().then_some(Variable::InsertId));
        let outcome = match &jobs[..] {
            [only] => self.relay(routing, &effects, only, Access::Write, run, sink).await?,
            _ => {
                let scope = self.begin_statement();
                let written = self.write_all(routing, &effects, &jobs, run, sink).await;
                total(self.end_statement(scope, written).await?.iter().map(|(outcome, _)| outcome))
            }
        };
        if is_generated == Some(true) && outcome.insert_id != 0 {
            self.record_generated_id(outcome.insert_id);
        }
        Ok(outcome)
    }

    async fn change_generally(
        &mut self,
        plan: &ChangePlan,
        run: Run<'_>,
        sink: &mut dyn Sink,
    ) -> Result<Outcome, SqlError> {
        check_unpinned(&plan.routed.routing, run)?;
        match plan.general()? {
            General::Feed(feed) => {
                let scope = self.begin_statement();
                let result = self.feed(feed, plan.routed.routing.references[0].definition(), run, sink).await;
                self.end_statement(scope, result).await
            }
            General::Keyed(keyed) => {
                match self
                    .persist(async |session, patience| session.keyed(keyed, &plan.routed, patience, run).await)
                    .await?
                {
                    Some((outcome, returned)) => self.send_returned(returned, outcome, sink).await,
                    None => {
                        tokio::task::yield_now().await;
                        Box::pin(self.run(run.statement, sink)).await
                    }
                }
            }
        }
    }

    /// The rows of a RETURNING clause are held back until the write is sure.
    async fn send_returned(
        &mut self,
        returned: Collector,
        outcome: Outcome,
        sink: &mut dyn Sink,
    ) -> Result<Outcome, SqlError> {
        if returned.definitions.is_empty() {
            return Ok(outcome);
        }
        self.rows_sent = Some(returned.rows.len() as u64);
        returned.replay_columns(returned.definitions.len(), sink);
        send_rows(sink, returned.rows).await?;
        Ok(Outcome { warnings: outcome.warnings, ..Outcome::default() })
    }

    /// Runs them in the open transaction. For those that are no copies, in the order given, it returns the outcome and
    /// the positions of the warnings among the statement's.
    ///
    /// They run one at a time and in a fixed order, so that two statements cannot each hold a lock on one server that
    /// the other waits for on another, and so that no statement follows one that ended the transaction.
    async fn write_all(
        &mut self,
        routing: &Routing,
        effects: &Effects,
        jobs: &[Job],
        run: Run<'_>,
        sink: &mut dyn Sink,
    ) -> Result<Vec<(Outcome, Range<usize>)>, SqlError> {
        let (shards, mut copies): (Vec<_>, Vec<_>) = jobs.iter().partition(|job| !job.target.is_copy);
        let mut order: Vec<_> = (0..shards.len()).collect();
        order.sort_by_key(|&position| shards[position].target.group);
        copies.sort_by_key(|job| job.target.group);
        let clock = self.stop_clock(jobs.len() > 1 && reads_clock(routing, effects));
        let written = async {
            let mut written = vec![Default::default(); shards.len()];
            for position in order {
                let earlier = self.diagnostics.fresh.len();
                let outcome = self.relay(routing, effects, shards[position], Access::Write, run, sink).await?;
                written[position] = (outcome, earlier..self.diagnostics.fresh.len());
            }
            for job in copies {
                let mut line = self.line(&job.target, Access::Write, true).await?;
                line.connection().prepare_for_dml(run.get_written_database(routing, &job.target));
                let copied = line.connection().execute(&job.sql).await;
                copied.map_err(|error| run.names(routing, &job.target).error(error))?;
            }
            Ok(written)
        };
        let written = written.await;
        self.restore(clock);
        written
    }
}

fn reads_clock(routing: &Routing, effects: &Effects) -> bool {
    let mut written = routing.references.iter().filter(|reference| reference.written);
    effects.reads_clock || written.any(|reference| reference.definition().reads_clock())
}

fn is_pinned(routing: &Routing, run: Run<'_>) -> bool {
    run.pin.is_some() || routing.references.iter().any(names_shard)
}

fn check_unpinned(routing: &Routing, run: Run<'_>) -> Result<(), SqlError> {
    match is_pinned(routing, run) {
        true => Err(SqlError::unsupported("a hint that confines a write which needs other shards", "leave it out")),
        false => Ok(()),
    }
}
