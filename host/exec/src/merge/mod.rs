//! The Merge plan: each shard answers its part, and the rows are merged and folded as they stream.

mod compare;
mod fold;
mod lane;
mod output;
mod pace;
mod sorted;
mod spool;

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Instant;

use shardcat_plan::Bindings;
use shardcat_plan::routing::Targets;
use shardcat_plan::select::{KeyType, Merge, SelectPlan};
use shardcat_wire::{Outcome, SqlError};

use crate::relay::Access;
use crate::run::{Job, Run};
use crate::transaction::{Reads, View};
use crate::{Session, Sink};
use lane::Lane;
use output::Output;
use pace::Pace;
use spool::Spool;

/// The warning with which WEIGHT_STRING returns NULL for a value whose weights exceed `max_allowed_packet`.
const PACKET_OVERFLOW_WARNING: &[u8] = b"1301";

pub(crate) struct Merging {
    pub merge: Rc<Merge>,
    pub jobs: Vec<Job>,
    pub offset: u64,
    pub count: Option<u64>,
    counts_all: bool,
    /// The lowest that any of the servers applies to this session.
    max_sort_length: usize,
}

impl Session {
    pub(crate) async fn prepare_merge(
        &mut self,
        plan: &SelectPlan,
        run: Run<'_>,
        targets: Targets,
    ) -> Result<Merging, SqlError> {
        let (routing, merge_plan) = (&plan.routed.routing, plan.merge.as_ref().map_err(SqlError::clone)?);
        let bindings = run.bindings(routing);
        let merge = match (merge_plan.finished(), &merge_plan.describe) {
            (Some(merge), _) => merge,
            (None, None) => merge_plan.finish(Vec::new())?,
            (None, Some(describe)) => {
                let target = &targets[0];
                let mut line = self.line(target, Access::Read, false).await?;
                let described = line.connection().query(describe.to_sql(&bindings, target)).await;
                let described = described.map_err(|error| run.names(routing, target).error(error))?;
                let width = KeyType::DESCRIPTION_WIDTH;
                let cells = described.first();
                let types = cells
                    .chunks_exact(width)
                    .zip(described.columns.chunks_exact(width))
                    .map(|(cells, columns)| KeyType::described(columns[0], cells, run.statement.dialect.mariadb));
                merge_plan.finish(types.collect::<Result<_, _>>()?)?
            }
        };
        let (offset, count) = merge_plan.window.bind(run.statement)?;
        let count = count.or(self.variables.select_limit);
        // MariaDB skips no row for `LIMIT n, 0`, as FOUND_ROWS() shows.
        let offset = if count == Some(0) && run.statement.dialect.mariadb { 0 } else { offset };
        // Without a LIMIT of its own, a shard would apply the session's.
        let limit = count.map(|count| if merge.limits_shards { offset.saturating_add(count) } else { u64::MAX });
        let bindings = Bindings { limit, ..bindings };
        let own_sort_length = self.variables.settings.get("max_sort_length").and_then(|value| value.parse().ok());
        let global_sort_lengths = targets.iter().map(|target| run.catalog.servers[target.group].max_sort_length);
        let max_sort_length = own_sort_length.or(global_sort_lengths.min()).unwrap_or(0);
        let jobs =
            targets.into_iter().map(|target| Job { sql: merge.sql.to_sql(&bindings, &target), target }).collect();
        Ok(Merging { merge, jobs, offset, count, counts_all: merge_plan.counts_all, max_sort_length })
    }

    /// Returns None, with nothing sent to `sink`, if the shards return values that only a Gather combines exactly.
    pub(crate) async fn merge(
        &mut self,
        plan: &SelectPlan,
        run: Run<'_>,
        targets: Targets,
        sink: &mut dyn Sink,
    ) -> Result<Option<Outcome>, SqlError> {
        let merging = self.prepare_merge(plan, run, targets).await?;
        let settings = match plan.routed.effects.reads_clock {
            true => self.variables.at_one_instant().settings,
            false => self.variables.settings.clone(),
        };
        let pace = if plan.locks { Pace::InLockOrder } else { Pace::of(&merging.merge) };
        let reads = Reads {
            groups: merging.jobs.iter().map(|job| job.target.group).collect(),
            locks: plan.locks,
            settings,
            // A write to a joined table of one shard passes no gate, so it could fall between two snapshots.
            in_parallel: pace.is_parallel() && plan.routed.routing.references.len() == 1,
            stages: false,
        };
        let mut view = self.open_view(reads).await?;
        let result = self.merge_in_view(plan, &merging, pace, &mut view, run, sink).await;
        self.end_reads(view, result).await
    }

    async fn merge_in_view(
        &mut self,
        plan: &SelectPlan,
        merging: &Merging,
        pace: Pace,
        view: &mut View,
        run: Run<'_>,
        sink: &mut dyn Sink,
    ) -> Result<Option<Outcome>, SqlError> {
        let started = Instant::now();
        let mut leases: Vec<_> = self.transaction.iter_mut().flat_map(|it| it.connections()).collect();
        leases.sort_by_key(|lease| lease.group());
        let mut shares = vec![VecDeque::new(); leases.len()];
        for job in &merging.jobs {
            let on_group = (0..leases.len()).filter(|&lane| leases[lane].group() == job.target.group);
            let lane = on_group.min_by_key(|&lane| shares[lane].len()).expect("the view has joined each group");
            shares[lane].push_back(job);
        }
        let lane = |(lease, share)| Lane::new(lease, share, pace, &plan.routed.routing, run);
        let mut lanes: Vec<_> =
            leases.into_iter().zip(shares).filter(|(_, share)| !share.is_empty()).map(lane).collect();

        let spool = Spool::new();
        let mut output = Output::new(sink, merging, &spool);
        let merged = match (view.confirm(lanes.iter_mut().map(Lane::lease)).await, &merging.merge.folds) {
            (Err(error), _) => Err(error),
            (Ok(()), None) if merging.merge.keys.is_empty() => concatenate(&mut lanes, &mut output).await,
            (Ok(()), _) => sorted::merge(&mut lanes, merging, &spool, &mut output).await,
        };
        let needed_all = lanes.iter().all(Lane::is_on_last);
        // What is left of each reply is read, so that its connection and transaction stay usable.
        let keeps_connections = merged.is_ok() || !output.is_client_lost();
        let (mut merged, mut outcome, mut warnings) = (merged, Outcome::default(), Vec::new());
        for mut lane in lanes.into_iter().filter(|_| keeps_connections) {
            merged = merged.and(lane.finish().await);
            if merged.is_ok() {
                merged = lane.fetch_warnings().await;
            }
            outcome.warnings = outcome.warnings.saturating_add(lane.outcome.warnings);
            outcome.status |= lane.outcome.status;
            warnings.append(&mut lane.warnings);
        }
        Pace::record(&merging.merge, started.elapsed(), merging.jobs.len(), needed_all && outcome.warnings == 0);
        if warnings.iter().flat_map(|warnings| &warnings.0).any(|entry| entry.code == PACKET_OVERFLOW_WARNING) {
            output.mark_inexact();
        }
        if merged.is_ok() && output.is_inexact() {
            return Ok(None);
        }
        warnings.into_iter().for_each(|warnings| self.diagnostics.add_once(warnings));
        (self.rows_sent, self.found_rows) = (Some(output.get_rows_sent()), Some(output.get_found_rows()));
        merged?;
        output.finish().await.map(|()| Some(outcome))
    }
}

async fn concatenate(lanes: &mut [Lane<'_>], output: &mut Output<'_>) -> Result<(), SqlError> {
    for lane in lanes.iter_mut().filter(|lane| !lane.waits_its_turn) {
        lane.lease().flush().await?;
    }
    for lane in lanes {
        while lane.start_next().await? {
            lane.read_columns().await?;
            output.begin(&lane.columns)?;
            while !output.is_complete() && lane.advance().await? {
                if output.push(lane.row()) {
                    output.drain().await?;
                }
            }
            if output.is_complete() {
                return Ok(());
            }
        }
    }
    Ok(())
}
