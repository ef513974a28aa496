//! EXPLAIN: the plan, and the SQL that each node would get.

use shardcat_plan::Plan;
use shardcat_plan::routing::{Routing, Target};
use shardcat_plan::select::Merge;
use shardcat_wire::{Outcome, SqlError, row_of};

use crate::run::{Job, Run};
use crate::{Session, Sink, emit_text};

impl Session {
    pub(crate) async fn explain(
        &mut self,
        plan: &Plan,
        run: Run<'_>,
        sink: &mut dyn Sink,
    ) -> Result<Outcome, SqlError> {
        let (name, jobs) = match plan {
            Plan::Select(select) => {
                let routed = self.route_read(run, &select.routed.routing, select.locks).await;
                match routed.as_deref() {
                    Ok([only]) => ("Relay".into(), vec![run.job(&select.routed, only.clone())]),
                    _ => {
                        let Some(targets) = self.mergeable(select, run, routed).await? else {
                            let steps = self.explain_gather(&select.gather, run).await?;
                            return emit_steps(steps, run, sink).await;
                        };
                        let merging = self.prepare_merge(select, run, targets).await?;
                        (describe_merge(&merging.merge, merging.offset > 0 || merging.count.is_some()), merging.jobs)
                    }
                }
            }
            Plan::Change(change) => match self.direct_jobs(change, run).await? {
                Some(jobs) => named_write(jobs, "Broadcast"),
                None => return self.explain_general(change, run, sink).await,
            },
            Plan::Insert(insert) => named_write(self.preview_insert(insert, run).await?, "Split"),
            _ => {
                return Err(SqlError::unsupported(
                    "EXPLAIN of this statement",
                    "explain a SELECT, INSERT, UPDATE or DELETE",
                ));
            }
        };
        emit_steps(jobs.into_iter().map(|job| (name.clone(), job)).collect(), run, sink).await
    }

    /// Where a statement would run.
    pub(crate) async fn targets(
        &mut self,
        plan: &Plan,
        routing: &Routing,
        run: Run<'_>,
    ) -> Result<Vec<Target>, SqlError> {
        match plan {
            Plan::Insert(insert) => {
                Ok(self.preview_insert(insert, run).await?.into_iter().map(|job| job.target).collect())
            }
            _ => Ok(self.route(run, routing).await?.into_vec()),
        }
    }
}

async fn emit_steps(steps: Vec<(String, Job)>, run: Run<'_>, sink: &mut dyn Sink) -> Result<Outcome, SqlError> {
    let config = &run.catalog.config;
    let row = |(name, Job { target, sql }): (String, Job)| {
        let node = target.node().map_or(&config.groups[target.group].name, |node| &config.nodes[node].name);
        row_of([name.as_bytes(), node.as_bytes(), sql.trim_ascii()].map(Some))
    };
    emit_text(sink, &["plan", "node", "sql"], steps.into_iter().map(row).collect()).await
}

fn named_write(jobs: Vec<Job>, several: &str) -> (String, Vec<Job>) {
    (if jobs.len() == 1 { "Relay" } else { several }.into(), jobs)
}

fn describe_merge(merge: &Merge, is_limited: bool) -> String {
    let first = if merge.keys.is_empty() { "concatenate" } else { "sort" };
    let steps: Vec<_> = [Some(first), merge.folds.is_some().then_some("fold"), is_limited.then_some("limit")]
        .into_iter()
        .flatten()
        .collect();
    format!("Merge ({})", steps.join(", "))
}
