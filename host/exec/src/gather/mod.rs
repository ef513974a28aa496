//! The Gather plan: fetches the rows that a statement needs, and has one server run it on temporary tables of them.

mod blueprint;
mod budget;
mod explain;
mod fetch;
mod finish;
mod keys;
mod origins;
mod schedule;
mod stand_in;

use std::rc::Rc;

use shardcat_cluster::Settings;
use shardcat_config::{GroupId, NodeId};
use shardcat_placement::ShardId;
use shardcat_plan::gather::{Form, GatherCache, GatherPlan, Reach, Role};
use shardcat_plan::routing::Pin;
use shardcat_wire::{Cells, Outcome, ResultColumn, SqlError, code};

use crate::decimal;
use crate::diagnostics::Warnings;
use crate::run::Run;
use crate::{Session, Sink};
use blueprint::Blueprint;
use budget::Reservation;

/// One run of a plan.
struct Gathering<'a> {
    plan: Rc<GatherPlan>,
    run: Run<'a>,
    settings: Rc<Settings>,
    /// For each reference, the shards whose rows can matter.
    reach: Vec<Vec<ShardId>>,
    /// The statement has a transaction to itself, whose connection can take temporary tables.
    owns_view: bool,
    /// A node on the gathering server, once that is chosen.
    home: Option<NodeId>,
    /// The nodes that rows have come from.
    visited: Vec<NodeId>,
    /// By input.
    fetched: Vec<Option<Fetched>>,
    /// By input: how often it has had too many rows to go before the others.
    failed_probes: Vec<usize>,
    reservation: Reservation,
    /// Of the inputs that the shards aggregate, with the count that each shard reported.
    warnings: Vec<(u16, Warnings)>,
}

#[derive(Default)]
struct Fetched {
    /// Where the gathering server reads the table itself. Any rows were then fetched only for their keys.
    stays: Option<(ShardId, NodeId)>,
    /// None if they were not needed, or were too many to be of use as keys.
    rows: Option<Vec<Vec<u8>>>,
    formats: Vec<ResultColumn>,
    /// Of each reference that the input reads.
    blueprints: Vec<Rc<Blueprint>>,
}

impl Gathering<'_> {
    fn has_inexact_sum(&self) -> bool {
        self.plan.inputs.iter().zip(self.fetched.iter().flatten()).any(|(input, fetched)| {
            input.columns.iter().zip(&fetched.formats).enumerate().any(|(index, (column, &format))| {
                let sums = fetched.rows.iter().flatten().filter_map(|row| Cells::new(row).nth(index)?);
                let Role::Sum { is_computed } = column.role else { return false };
                (is_computed && decimal::may_be_rounded(format)) || decimal::may_overflow(sums, 0)
            })
        })
    }
}

impl Session {
    /// Runs a SELECT, SET or DO that reads shards on several servers, or several shards of one table.
    pub(crate) async fn gather(
        &mut self,
        plans: &GatherCache,
        run: Run<'_>,
        sink: &mut dyn Sink,
    ) -> Result<Outcome, SqlError> {
        let mut gathering = self.prepare_gather(plans, run).await?;
        loop {
            let view = self.begin_gathering(self.groups_read(&gathering), gathering.plan.locks).await?;
            let result = self.gather_in_view(&mut gathering, sink).await;
            if let Some(outcome) = self.end_reads(view, result).await? {
                return Ok(outcome);
            }
            drop(gathering);
            gathering = self.gathering(plans, run, Reach::Nothing).await?;
        }
    }

    /// Returns None, with nothing sent to `sink`, if adding the shards' partial sums may be inexact.
    async fn gather_in_view(
        &mut self,
        gathering: &mut Gathering<'_>,
        sink: &mut dyn Sink,
    ) -> Result<Option<Outcome>, SqlError> {
        while let Some(wave) = gathering.next_wave() {
            self.fetch(gathering, &wave).await?;
        }
        if gathering.has_inexact_sum() {
            return Ok(None);
        }
        self.finish_gather(gathering, sink).await.map(Some)
    }

    async fn prepare_gather<'a>(&mut self, plans: &GatherCache, run: Run<'a>) -> Result<Gathering<'a>, SqlError> {
        let mut gathering = self.gathering(plans, run, Reach::Joins).await?;
        for (position, input) in gathering.plan.clone().inputs.iter().enumerate() {
            if matches!(input.form, Form::Groups) && input.references.len() > 1 {
                match self.plan_fetch(&gathering, position, b"", 0).await {
                    Err(error) if error.code == code::NOT_SUPPORTED => {
                        gathering = self.gathering(plans, run, Reach::SingleTables).await?;
                        break;
                    }
                    other => drop(other?),
                }
            }
        }
        Ok(gathering)
    }

    async fn gathering<'a>(&self, plans: &GatherCache, run: Run<'a>, reach: Reach) -> Result<Gathering<'a>, SqlError> {
        let plan = plans.get(run.statement, self.context_of(run), reach)?;
        let routing = &plan.finish.routing;
        let settings = match plan.finish.effects.reads_clock {
            true => self.variables.at_one_instant().settings,
            false => self.variables.settings.clone(),
        };
        // A whole table that nothing narrows is the worst one to move.
        let unmoved = plan.inputs.iter().filter(|input| !input.is_filtered && matches!(input.form, Form::Rows { .. }));
        let home = unmoved.into_iter().find_map(|input| {
            match &routing.references[input.references[0]].table.layout.shards[..] {
                [only] if only.copies.len() == 1 => Some(only.copies[0]),
                _ => None,
            }
        });
        Ok(Gathering {
            reach: routing.reach(self.circumstances(run, &|_| 0), &|name| self.integer_in(name)).await?,
            owns_view: self.transaction.is_none(),
            fetched: plan.inputs.iter().map(|_| None).collect(),
            failed_probes: vec![0; plan.inputs.len()],
            reservation: Reservation::new(&run.catalog.config.server),
            warnings: Vec::new(),
            visited: Vec::new(),
            home,
            settings,
            run,
            plan,
        })
    }

    fn context_of<'a>(&'a self, run: Run<'a>) -> shardcat_plan::Context<'a> {
        let mut context = self.facts.context(run.catalog);
        (context.schema, context.node) = (run.schema, run.pin.and_then(Pin::only_node));
        context.is_pinned = run.pin.is_some();
        context
    }

    /// In order. A shard with copies adds no group if it has a copy in one that is read anyway.
    fn groups_read(&self, gathering: &Gathering<'_>) -> Vec<GroupId> {
        let nodes = &gathering.run.catalog.config.nodes;
        let references = gathering.plan.finish.routing.references.iter().zip(&gathering.reach);
        let mut copies: Vec<_> = references
            .flat_map(|(reference, shards)| shards.iter().map(|&shard| &reference.table.layout.shards[shard].copies))
            .collect();
        copies.sort_by_key(|copies| copies.len());
        let mut groups = Vec::new();
        for copies in copies {
            let cost = |group: &GroupId| (!gathering.plan.locks).then(|| (!groups.contains(group), self.cost(*group)));
            let best = copies.iter().map(|&node| nodes[node].group).min_by_key(cost);
            groups.extend(best.filter(|best| !groups.contains(best)));
        }
        groups.sort_unstable();
        groups
    }
}
