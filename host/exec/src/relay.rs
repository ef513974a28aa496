//! The Relay plan: one statement to one server, and its reply streamed back with only the names changed.

use std::borrow::Cow;

use shardcat_cluster::{Connection, Lease};
use shardcat_plan::routing::{Routing, Target};
use shardcat_plan::utility::{CallPlan, SetPlan};
use shardcat_plan::{Effects, Variable};
use shardcat_wire::{Outcome, Part, SqlError, StatusFlags};

use crate::diagnostics::{Diagnostics, Warnings};
use crate::names::Names;
use crate::run::{Job, Run};
use crate::sink::drain;
use crate::variables::{Readback, read_back};
use crate::{Session, Sink};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    Write,
    /// DDL on the session's temporary table, which takes no part in a commit.
    TemporaryDdl,
    /// It may do anything, also to the connection.
    Procedure,
}

/// The connection for one statement: one that the session holds, or one that goes back to the pool afterwards.
pub(crate) enum Line<'a> {
    Held(&'a mut Connection),
    Own(Lease),
}

impl Line<'_> {
    pub fn connection(&mut self) -> &mut Connection {
        match self {
            Self::Held(connection) => connection,
            Self::Own(lease) => lease,
        }
    }
}

impl Session {
    /// `joins` is false for a statement that needs no transaction, and so opens none on this server.
    pub(crate) async fn line(&mut self, target: &Target, access: Access, joins: bool) -> Result<Line<'_>, SqlError> {
        let settings = &self.variables.settings;
        if let Some(lease) = &mut self.pinned {
            return lease.adopt(settings).await.map(|()| Line::Held(lease));
        }
        let writes = matches!(access, Access::Write | Access::Procedure);
        if writes {
            self.servers.check_writable(target.group)?;
        }
        match &mut self.transaction {
            Some(transaction) if joins || transaction.has_joined(target.group) => {
                transaction.join(&self.servers, target.group, settings, writes).await.map(Line::Held)
            }
            _ => self.servers.pool(target.group)?.lease(settings).await.map(Line::Own),
        }
    }

    pub(crate) async fn relay(
        &mut self,
        routing: &Routing,
        effects: &Effects,
        job: &Job,
        access: Access,
        run: Run<'_>,
        sink: &mut dyn Sink,
    ) -> Result<Outcome, SqlError> {
        let joins = !routing.references.is_empty() || access == Access::Procedure;
        if joins && self.transaction.is_none() && !self.next_transaction.is_empty() {
            // `SET TRANSACTION` holds for this statement alone.
            let scope = self.begin_statement();
            let result = Box::pin(self.relay(routing, effects, job, access, run, sink)).await;
            return self.end_statement(scope, result).await;
        }
        let insert_id = self.facts.insert_id;
        if access == Access::Write {
            self.count_shards(routing, std::slice::from_ref(&job.target));
        }
        let mut line = self.line(&job.target, access, joins).await?;
        if matches!(access, Access::Write | Access::TemporaryDdl) {
            let database = run.get_written_database(routing, &job.target);
            let selected = if access == Access::Write {
                run.select_dml_database(line.connection(), database, &job.sql).await
            } else {
                Box::pin(run.select_ddl_database(line.connection(), database, &job.sql)).await
            };
            selected.map_err(|error| run.names(routing, &job.target).error(error))?;
        } else if effects.reads_database_charset {
            let selected = Box::pin(run.select_schema_database(line.connection(), job.target.group, &job.sql)).await;
            selected.map_err(|error| run.names(routing, &job.target).error(error))?;
        }
        let reply = execute_job(line.connection(), routing, effects, job, insert_id, run, sink).await?;
        if let (Line::Own(lease), Access::Procedure) = (&mut line, access)
            && !lease.pool().is_kept()
        {
            lease.taint();
        }
        drop(line);
        self.apply_reply(reply, run).await
    }

    pub(crate) async fn apply_reply(&mut self, reply: JobReply, run: Run<'_>) -> Result<Outcome, SqlError> {
        self.diagnostics.add(reply.warnings);
        (self.rows_sent, self.found_rows) = (reply.rows_sent, reply.found_rows);
        if let Some(readback) = reply.readback {
            Box::pin(self.adopt(readback, run.catalog)).await?;
        }
        reply.result
    }

    pub(crate) async fn set(&mut self, plan: &SetPlan, run: Run<'_>, sink: &mut dyn Sink) -> Result<Outcome, SqlError> {
        let routed = &plan.routed;
        let target = match self.route(run, &routed.routing).await {
            Ok(mut targets) if targets.len() == 1 => targets.remove(0),
            Err(error) if error.code != shardcat_wire::code::NOT_SUPPORTED => return Err(error),
            _ => return Box::pin(self.gather(&Default::default(), run, sink)).await,
        };
        self.relay(&routed.routing, &routed.effects, &run.job(routed, target), Access::Read, run, sink).await
    }

    pub(crate) async fn call(
        &mut self,
        plan: &CallPlan,
        run: Run<'_>,
        sink: &mut dyn Sink,
    ) -> Result<Outcome, SqlError> {
        let target =
            Target { group: run.catalog.config.nodes[plan.node].group, places: Default::default(), is_copy: false };
        if !self.facts.autocommit {
            self.begin_implicitly();
        }
        let result = self
            .relay(
                &plan.routed.routing,
                &plan.routed.effects,
                &run.job(&plan.routed, target),
                Access::Procedure,
                run,
                sink,
            )
            .await;
        self.note_write();
        self.check_procedure().await.and(result)
    }
}

/// What a job leaves for its session. Give it to [`Session::apply_reply`].
pub(crate) struct JobReply {
    result: Result<Outcome, SqlError>,
    rows_sent: Option<u64>,
    found_rows: Option<u64>,
    warnings: Warnings,
    readback: Option<Readback>,
}

/// Streams the job's result to `sink`, then reads the session state that the job changed on `connection`.
pub(crate) async fn execute_job(
    connection: &mut Connection,
    routing: &Routing,
    effects: &Effects,
    job: &Job,
    insert_id: u64,
    run: Run<'_>,
    sink: &mut dyn Sink,
) -> Result<JobReply, SqlError> {
    let names = run.names(routing, &job.target);
    if effects.changes.contains(&Variable::InsertId) {
        connection.execute(format!("SET last_insert_id = {insert_id}")).await?;
    }
    connection.send(&job.sql);
    let mut rows_sent = None;
    let result = stream(connection, names, sink, &mut rows_sent).await.map_err(|error| names.error(error));
    let warnings = match &result {
        Ok(outcome) => Diagnostics::collect(connection, outcome, names).await?,
        Err(_) => Warnings::default(),
    };

    // FOUND_ROWS() includes the rows that OFFSET skipped. If no row follows them, only the server knows their number.
    let offset = effects.offset_token.and_then(|token| run.statement.unsigned(token)).unwrap_or(0);
    let found_rows = rows_sent.map(|row_count| row_count.saturating_add(offset));
    let mut changes = Cow::Borrowed(&effects.changes[..]);
    if offset > 0 && rows_sent == Some(0) {
        changes.to_mut().push(Variable::FoundRows);
    }
    let mut readback = None;
    if !changes.is_empty() && connection.is_ready() {
        readback = Some(Box::pin(read_back(connection, &changes, result.is_ok())).await?);
    }
    Ok(JobReply { result, rows_sent, found_rows, warnings, readback })
}

/// Passes a reply on, and counts the rows of its last result.
pub(crate) async fn stream(
    connection: &mut Connection,
    names: Names<'_>,
    sink: &mut dyn Sink,
    rows: &mut Option<u64>,
) -> Result<Outcome, SqlError> {
    loop {
        match connection.part().await? {
            Part::Row => {
                *rows.get_or_insert(0) += 1;
                if sink.row(connection.payload()) {
                    drain(sink).await?;
                }
            }
            Part::Header(count) => {
                *rows = Some(0);
                sink.begin(count);
            }
            Part::Column => sink.column(&names.column(connection.column()?)),
            Part::ColumnsEnd(so_far) => sink.end_columns(&so_far),
            Part::Done(outcome) if outcome.status.contains(StatusFlags::SERVER_MORE_RESULTS_EXISTS) => {
                sink.end_result(&outcome)
            }
            Part::Done(outcome) => return Ok(outcome),
            Part::Failed(error) => return Err(error),
        }
    }
}
