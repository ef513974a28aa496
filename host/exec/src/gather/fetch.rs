//! Reads inputs from their shards.

use std::cell::RefCell;
use std::rc::Rc;

use futures_util::future::join_all;
use shardcat_cluster::{Connection, Settings};
use shardcat_config::{GroupId, NodeId};
use shardcat_placement::{Rule, ShardId};
use shardcat_plan::gather::{Form, Input};
use shardcat_plan::routing::{Routing, Target};
use shardcat_plan::{Plan, syntax_error};
use shardcat_sql::Statement;
use shardcat_wire::{Part, ResultColumn, SqlError};

use super::budget::{QUERY_ROWS, Reservation};
use super::{Fetched, Gathering};
use crate::Session;
use crate::diagnostics::{Diagnostics, Warnings};
use crate::run::{Job, Run};

/// One input's statements.
pub(super) struct Fetch {
    plan: Rc<Plan>,
    pub jobs: Vec<Job>,
    /// The LIMIT of each job.
    row_limit: usize,
    /// The gathering server repeats every other input's conditions, and with them their warnings.
    keeps_warnings: bool,
    received: RefCell<Received>,
}

#[derive(Default)]
struct Received {
    rows: Vec<Vec<u8>>,
    /// A shard reached `row_limit`, so `rows` may lack some of the input's rows.
    is_truncated: bool,
    formats: Vec<ResultColumn>,
    warnings: Vec<(u16, Warnings)>,
}

impl Fetch {
    fn routing(&self) -> &Routing {
        self.plan.routing().expect("it is a query")
    }
}

impl Gathering<'_> {
    /// The one shard that holds the input, if that is on the gathering server. The first such input chooses the server.
    pub(super) fn stays(&mut self, input: &Input, fetch: &Fetch) -> Option<(ShardId, NodeId)> {
        let ([job], true, Form::Rows { may_stay: true }) = (&fetch.jobs[..], self.owns_view, input.form) else {
            return None;
        };
        let home = *self.home.get_or_insert(job.target.node()?);
        (self.run.catalog.config.nodes[home].group == job.target.group).then_some(job.target.places[0])
    }
}

impl Session {
    pub(super) async fn join_view(
        &mut self,
        group: GroupId,
        settings: &Rc<Settings>,
    ) -> Result<&mut Connection, SqlError> {
        let transaction = self.transaction.as_mut().expect("a Gather runs in one");
        transaction.join(&self.servers, group, settings, false).await
    }

    pub(super) async fn plan_fetch(
        &self,
        gathering: &Gathering<'_>,
        input: usize,
        conditions: &[u8],
        row_limit: usize,
    ) -> Result<Fetch, SqlError> {
        let (run, outer, input) = (gathering.run, &gathering.plan.finish.routing, &gathering.plan.inputs[input]);
        let sql = input.query(&run.bindings(outer), conditions, row_limit as u64)?;
        let (statement, _) = Statement::lex(&sql, &run.statement.dialect).map_err(syntax_error)?;
        let mut context = self.context_of(run);
        // The whole statement has passed that check, perhaps by a condition on another table.
        context.is_pinned |= input.references.iter().any(|&reference| {
            matches!(outer.references[reference].table.layout.rule, Rule::Keyed { allow_full_scan: false, .. })
        });
        let plan = self.plan(&statement, context)?;
        let Plan::Select(select) = &*plan else {
            return Err(SqlError::unsupported("joining this table with others", "read it in a query of its own"));
        };
        let run = Run { statement: &statement, ..run };
        let home = gathering.home.map(|node| run.catalog.config.nodes[node].group);
        let cost = |group| if gathering.plan.locks { 0 } else { 2 * self.cost(group) + u8::from(Some(group) != home) };
        let (routing, circumstances) = (&select.routed.routing, self.circumstances(run, &cost));
        let mut targets = routing.route_knowing(circumstances, &|name| self.integer_in(name)).await?;
        let matters = |target: &Target| {
            let mut places = input.references.iter().zip(&target.places);
            input.references.len() > 1
                || places.all(|(&reference, (shard, _))| gathering.reach[reference].contains(shard))
        };
        // One is kept in any case, to give the types of the sums.
        match targets.iter().any(matters) {
            true => targets.retain(|target| matters(target)),
            false => targets.truncate(1),
        }
        let (bindings, lists) = (run.bindings(routing), routing.lists(circumstances).await?);
        let job = |target| Job { sql: select.routed.sql.to_own_sql(&bindings, &target, &lists), target };
        let jobs = targets.into_iter().map(job).collect();
        Ok(Fetch {
            jobs,
            row_limit,
            keeps_warnings: matches!(input.form, Form::Groups),
            received: RefCell::default(),
            plan,
        })
    }

    pub(super) async fn fetch(&mut self, gathering: &mut Gathering<'_>, wave: &[usize]) -> Result<(), SqlError> {
        let mut fetches = Vec::new();
        let mut prepared = Vec::new();
        for &input in wave {
            let row_limit = gathering.get_probe_limit(input).unwrap_or(QUERY_ROWS + 1);
            let (fetched, fetch) = self.prepare_input(gathering, input, row_limit).await?;
            prepared.push((input, fetched));
            fetches.push(fetch);
        }
        let jobs = || fetches.iter().flatten().flat_map(|fetch| fetch.jobs.iter().map(move |job| (fetch, job)));
        for (_, job) in jobs() {
            self.join_view(job.target.group, &gathering.settings).await?;
        }
        let (run, reservation) = (gathering.run, RefCell::new(&mut gathering.reservation));
        let mut leases: Vec<_> = self.transaction.as_mut().expect("a Gather runs in one").connections().collect();
        leases.sort_by_key(|lease| lease.group());
        let reads = leases.into_iter().map(|lease| {
            let own: Vec<_> = jobs().filter(|(_, job)| job.target.group == lease.group()).collect();
            read(lease, own, run, &reservation)
        });
        if gathering.plan.locks {
            // Servers are locked in one order, so that two such reads cannot each wait for the other.
            for read in reads {
                read.await?;
            }
        } else {
            join_all(reads).await.into_iter().collect::<Result<(), _>>()?;
        }

        for ((input, mut fetched), fetch) in prepared.into_iter().zip(fetches) {
            let received = fetch.map(|fetch| fetch.received.into_inner());
            if let Some(Received { rows, is_truncated, formats, warnings }) = received {
                if is_truncated {
                    gathering.reservation.release(&rows);
                    // Only a probe gets here: a full fetch exceeds the row budget before it reaches its LIMIT.
                    if fetched.stays.is_none() {
                        gathering.failed_probes[input] += 1;
                        continue;
                    }
                } else {
                    fetched.rows = Some(rows);
                }
                fetched.formats = formats;
                gathering.warnings.extend(warnings);
            }
            gathering.fetched[input] = Some(fetched);
            gathering.note_keys_of(input);
        }
        Ok(())
    }

    /// Decides whether the input travels, and what to ask its shards.
    async fn prepare_input(
        &mut self,
        gathering: &mut Gathering<'_>,
        position: usize,
        row_limit: usize,
    ) -> Result<(Fetched, Option<Fetch>), SqlError> {
        let plan = gathering.plan.clone();
        let (input, conditions) = (&plan.inputs[position], gathering.key_conditions(position));
        let fetch = self.plan_fetch(gathering, position, &conditions, row_limit).await?;
        let first = &fetch.jobs[0].target;
        if let stays @ Some(_) = gathering.stays(input, &fetch) {
            let fetched = Fetched { stays, ..Fetched::default() };
            let gives_keys = (input.is_filtered || !conditions.is_empty()) && gathering.is_awaited(position);
            let fetch = match gives_keys {
                true => Some(
                    self.plan_fetch(gathering, position, &conditions, shardcat_thresholds::get().gather_max_keys + 1)
                        .await?,
                ),
                false => None,
            };
            return Ok((fetched, fetch));
        }
        gathering.visited.extend(fetch.jobs.iter().filter_map(|job| job.target.node()));
        let mut blueprints = Vec::new();
        for reference in 0..input.references.len() {
            blueprints.push(self.blueprint(gathering, fetch.routing(), reference, first).await?);
        }
        Ok((Fetched { blueprints, ..Fetched::default() }, Some(fetch)))
    }
}

/// Runs one server's jobs, and leaves its connection between statements even if one fails.
async fn read(
    connection: &mut Connection,
    jobs: Vec<(&Fetch, &Job)>,
    run: Run<'_>,
    reservation: &RefCell<&mut Reservation>,
) -> Result<(), SqlError> {
    // A statement's warnings can be had only until the next one starts.
    for batch in jobs.split_inclusive(|(fetch, _)| fetch.keeps_warnings) {
        batch.iter().for_each(|(_, job)| connection.send(&job.sql));
        for (fetch, job) in batch {
            if let Err(error) = receive(connection, fetch, job, run, reservation).await {
                let _ = connection.settle().await;
                return Err(error);
            }
        }
    }
    Ok(())
}

async fn receive(
    connection: &mut Connection,
    fetch: &Fetch,
    job: &Job,
    run: Run<'_>,
    reservation: &RefCell<&mut Reservation>,
) -> Result<(), SqlError> {
    let (names, table) = (run.names(fetch.routing(), &job.target), &fetch.routing().references[0].table.name);
    // Other servers add to `fetch.received` between this job's rows.
    let (mut formats, mut row_count) = (Vec::new(), 0);
    let outcome = loop {
        match connection.part().await? {
            Part::Row => {
                row_count += 1;
                reservation.borrow_mut().add(connection.payload(), table)?;
                fetch.received.borrow_mut().rows.push(connection.payload().to_vec());
            }
            Part::Column => formats.push(connection.column()?.format),
            Part::Header(_) | Part::ColumnsEnd(_) => {}
            Part::Done(outcome) => break outcome,
            Part::Failed(error) => return Err(names.error(error)),
        }
    };
    {
        let received = &mut *fetch.received.borrow_mut();
        received.is_truncated |= row_count >= fetch.row_limit;
        received.formats = formats;
    }
    if fetch.keeps_warnings {
        let warnings = Diagnostics::collect(connection, &outcome, names).await?;
        fetch.received.borrow_mut().warnings.push((outcome.warnings, warnings));
    }
    Ok(())
}
