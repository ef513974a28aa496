//! Runs a query: on a shared connection, on one of its own, as a Merge or as a Gather.

use std::sync::Arc;

use shardcat_plan::routing::{Routing, Targets};
use shardcat_plan::select::SelectPlan;
use shardcat_wire::{ColumnDefinition, Outcome, Part, SqlError, code};

use crate::relay::Access;
use crate::run::{Job, Run};
use crate::variables::format_user_variable;
use crate::{Session, Sink};

impl Session {
    pub(crate) async fn select(
        &mut self,
        plan: &SelectPlan,
        run: Run<'_>,
        sink: &mut dyn Sink,
    ) -> Result<Outcome, SqlError> {
        let routed = self.route_read(run, &plan.routed.routing, plan.locks).await;
        let targets = routed.as_deref().unwrap_or_default();
        self.servers.decide(targets.iter().map(|target| target.group));
        self.count_shards(&plan.routed.routing, targets);
        let mut targets = match routed {
            Ok(targets) if targets.len() == 1 => targets,
            routed => return Box::pin(self.select_across(plan, run, routed, sink)).await,
        };
        let job = run.job(&plan.routed, targets.remove(0));
        if plan.is_point_read
            && self.transaction.is_none()
            && self.next_transaction.is_empty()
            && let Some(outcome) = self.read_shared(plan, &job, run, sink).await
        {
            return Ok(outcome);
        }
        Box::pin(self.relay(&plan.routed.routing, &plan.routed.effects, &job, Access::Read, run, sink)).await
    }

    /// A locking read takes the copy that writers lock first.
    pub(crate) async fn route_read(&self, run: Run<'_>, routing: &Routing, locks: bool) -> Result<Targets, SqlError> {
        let cost = |group| if locks && self.locks.confined_to.is_none() { 0 } else { self.cost(group) };
        routing.route_knowing(self.circumstances(run, &cost), &|name| self.integer_in(name)).await
    }

    /// The value of a user variable, or else the last insert id, if that is an integer.
    pub(crate) fn integer_in(&self, variable: Option<&str>) -> Option<i128> {
        let Some(name) = variable else { return Some(self.facts.insert_id.into()) };
        let sql = self.variables.settings.get(&format_user_variable(name))?;
        sql.strip_prefix("CAST(").and_then(|rest| rest.strip_suffix(" AS UNSIGNED)")).unwrap_or(sql).parse().ok()
    }

    async fn select_across(
        &mut self,
        plan: &SelectPlan,
        run: Run<'_>,
        routed: Result<Targets, SqlError>,
        sink: &mut dyn Sink,
    ) -> Result<Outcome, SqlError> {
        if let Some(targets) = self.mergeable(plan, run, routed).await?
            && let Some(outcome) = self.merge(plan, run, targets, sink).await?
        {
            return Ok(outcome);
        }
        self.gather(&plan.gather, run, sink).await
    }

    /// None if the query needs a Gather.
    pub(crate) async fn mergeable(
        &mut self,
        plan: &SelectPlan,
        run: Run<'_>,
        routed: Result<Targets, SqlError>,
    ) -> Result<Option<Targets>, SqlError> {
        let checked = match (routed, &plan.merge) {
            (Ok(_), Err(_)) => return Ok(None),
            // The types of the sort keys may rule a merge out.
            (Ok(targets), Ok(merge)) if merge.finished().is_none() => {
                self.prepare_merge(plan, run, targets.clone()).await.map(|_| targets)
            }
            (routed, _) => routed,
        };
        match checked {
            Err(error) if error.code == code::NOT_SUPPORTED => Ok(None),
            other => other.map(Some),
        }
    }

    /// None if the read was not answered there.
    async fn read_shared(
        &mut self,
        plan: &SelectPlan,
        job: &Job,
        run: Run<'_>,
        sink: &mut dyn Sink,
    ) -> Option<Outcome> {
        let routing = &plan.routed.routing;
        let table = Arc::as_ptr(&routing.references[0].table.layout).addr();
        if !self.servers.pool(job.target.group).ok()?.submit(&job.sql, table, &self.variables.settings, &self.slot) {
            return None;
        }
        let mut reply = self.slot.reply().await;
        let outcome = reply.outcome.take()?;
        let names = run.names(routing, &job.target);
        let mut rows = 0;
        for (part, payload) in reply.parts() {
            match part {
                Part::Header(count) => sink.begin(*count),
                Part::Column => {
                    sink.column(&names.column(ColumnDefinition::parse(payload).expect("the pipeline checked it")))
                }
                Part::ColumnsEnd(so_far) => sink.end_columns(so_far),
                _ => {
                    // One narrow row needs no draining.
                    let _ = sink.row(payload);
                    rows += 1;
                }
            }
        }
        self.rows_sent = Some(rows);
        Some(outcome)
    }
}
