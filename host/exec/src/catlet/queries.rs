//! Runs a Catlet's queries in the client's session, in the order that they were started, as one statement.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;

use shardcat_catalog::NamedCatlet;
use shardcat_plan::catlet;
use shardcat_plan::routing::plugin_failed;
use shardcat_plugin::catlet::{self as guest, Query, Target, Value, Verb};
use shardcat_plugin::{Cause, PluginError};
use shardcat_sql::{Charset, Statement};
use shardcat_wire::{Outcome, SqlError, code};

use super::host::{Failure, Host, reported};
use super::pipe::{Inlet, Pipe, Signals};
use super::scope::Scope;
use super::{Subject, blamed};
use crate::variables::Variables;
use crate::{Session, Sink};

const QUEUED_BYTES: usize = 64 << 20;
/// A Catlet cannot carry on after these.
const FINAL_ERRORS: [u16; 4] = [code::DATABASE_DENIED, code::TABLE_DENIED, code::PRIVILEGE_NEEDED, code::INTERRUPTED];

/// One statement of a query.
pub(super) struct Order {
    /// The node that it is confined to.
    pub node: Option<String>,
    pub sql: Vec<u8>,
    /// Or takes locks.
    pub writes: bool,
}

struct Task {
    orders: Vec<Order>,
    writes: bool,
    pipe: Rc<RefCell<Pipe>>,
}

pub(super) struct Queue<'a> {
    pub name: &'a str,
    /// The character set that the client reads.
    pub results: Charset,
    pub signals: Signals,
    own: &'a Statement<'a>,
    variables: Rc<Variables>,
    /// Some setting would put a LIMIT on a SELECT that has none.
    has_default_limits: bool,
    tasks: RefCell<VecDeque<Task>>,
    queued_bytes: Cell<usize>,
    count: Cell<usize>,
    /// Whether the Catlet succeeded, once it has ended.
    succeeded: Cell<Option<bool>>,
}

impl Queue<'_> {
    pub fn push(&self, query: Query, parameters: &[Value]) -> Result<Rc<RefCell<Pipe>>, SqlError> {
        let orders = match query {
            Query::Logical(sql) => vec![self.order(None, Some(&sql), parameters, false)?],
            Query::OnNodes(targets) => self.on_nodes(targets, parameters, false)?,
        };
        let writes = orders.iter().any(|order| order.writes);
        let pipe = Rc::new(RefCell::new(Pipe::new(self.count.replace(self.count.get() + 1))));
        self.tasks.borrow_mut().push_back(Task { orders, writes, pipe: pipe.clone() });
        Ok(pipe)
    }

    fn on_nodes(&self, targets: Vec<Target>, parameters: &[Value], may_define: bool) -> Result<Vec<Order>, SqlError> {
        targets
            .into_iter()
            .map(|Target { node, sql }| self.order(Some(node), sql.as_deref(), parameters, may_define))
            .collect()
    }

    fn order(
        &self,
        node: Option<String>,
        sql: Option<&str>,
        parameters: &[Value],
        may_define: bool,
    ) -> Result<Order, SqlError> {
        let refuse = |reason| plugin_failed(PluginError::new(self.name, Cause::Query(reason)));
        let dialect = &self.variables.dialect;
        let sql = match sql {
            Some(sql) => catlet::bind(sql, parameters, dialect, results_name(&self.variables)).map_err(refuse)?,
            None => self.own.bytes(self.own.all()).to_vec(),
        };
        // Each of a query's targets gets its own copy of the parameters.
        self.queued_bytes.update(|bytes| bytes + sql.len());
        if self.queued_bytes.get() > QUEUED_BYTES {
            return Err(refuse(format!("over {} MiB of SQL would be waiting to run", QUEUED_BYTES >> 20)));
        }
        let (statement, _) = Statement::lex(&sql, dialect).map_err(|error| refuse(error.to_string()))?;
        let verb = catlet::verb(&statement, 0).filter(|&verb| verb != Verb::Define || may_define);
        let verb = verb.ok_or_else(|| refuse("it is not a SELECT, INSERT, UPDATE or DELETE".into()))?;
        let writes = verb != Verb::Select || catlet::locks(&statement);
        let unlimited = (verb == Verb::Select && self.has_default_limits).then(|| catlet::unlimited(&statement));
        Ok(Order { node, sql: unlimited.flatten().unwrap_or(sql), writes })
    }

    /// None when there will be no more. Once the Catlet has ended, only the writes of one that succeeded still run.
    async fn next(&self) -> Option<Task> {
        poll_fn(|_| match (self.succeeded.get(), &mut *self.tasks.borrow_mut()) {
            (None, tasks) => tasks.pop_front().map_or(Poll::Pending, |task| Poll::Ready(Some(task))),
            (Some(succeeded), tasks) => {
                Poll::Ready(std::iter::from_fn(|| tasks.pop_front()).find(|task| succeeded && task.writes))
            }
        })
        .await
    }
}

/// Without one, a server sends names in UTF-8 and each string as it is stored.
fn results_name(variables: &Variables) -> &str {
    let text = |name| variables.settings.get(name).map(|value| value.trim_matches('\''));
    match text("character_set_results") {
        None | Some("NULL" | "binary" | "") => "utf8mb4",
        // The id of the connection's collation.
        Some(id) if id.parse::<u16>().is_ok() => {
            text("collation_connection").and_then(|name| name.split('_').next()).unwrap_or("utf8mb4")
        }
        Some(name) => name,
    }
}

impl Session {
    pub(super) fn results_charset(&self) -> Charset {
        Charset::named(results_name(&self.variables))
    }

    /// Runs the Catlet's `process`, or else the statements that it gave for `targets`.
    pub(super) async fn answer(
        &mut self,
        named: &Arc<NamedCatlet>,
        told: &Arc<guest::Statement>,
        subject: &mut Subject<'_>,
        targets: Option<Vec<Target>>,
        sink: &mut dyn Sink,
    ) -> Result<Outcome, SqlError> {
        let catalog = subject.context.catalog;
        let mut tables = catalog.config.schemas.values().flat_map(|schema| schema.tables.values());
        let queue = Queue {
            name: &named.name,
            results: self.results_charset(),
            signals: Signals::default(),
            own: subject.statement,
            variables: self.variables.clone(),
            has_default_limits: self.variables.select_limit.is_some()
                || tables.any(|table| table.default_limit.is_some()),
            tasks: RefCell::default(),
            queued_bytes: Cell::new(0),
            count: Cell::new(0),
            succeeded: Cell::new(None),
        };
        let defines = told.verb == Verb::Define;
        let forwarded = targets.map(|targets| queue.on_nodes(targets, &[], defines)).transpose()?;
        if !self.facts.autocommit {
            self.begin_implicitly();
        }
        let mut scope = match &forwarded {
            Some(orders) => Scope::on_nodes(orders, catalog),
            None => self.scope_for(subject.plan, catalog),
        };
        self.catlet = Some(named.clone());
        let result = match forwarded {
            Some(orders) => {
                let writes = orders.iter().any(|order| order.writes);
                match if defines { Ok(()) } else { self.widen(&mut scope, writes).await } {
                    Ok(()) => self.run_orders(&orders, sink).await.map_err(|error| blamed(&named.name, error)),
                    Err(error) => Err(error),
                }
            }
            None => self.process(named, told, subject, &queue, &mut scope, sink).await,
        };
        self.catlet = None;
        self.close(&mut scope, result).await
    }

    async fn process(
        &mut self,
        named: &NamedCatlet,
        told: &Arc<guest::Statement>,
        subject: &mut Subject<'_>,
        queue: &Queue<'_>,
        scope: &mut Scope,
        sink: &mut dyn Sink,
    ) -> Result<Outcome, SqlError> {
        let plugin = named.get().map_err(plugin_failed)?;
        let mut host = Host { queue, sink, width: 0, rows_sent: 0 };
        let (signals, mut answer, is_snapshot) = (&queue.signals, None, Cell::new(false));
        let warnings = {
            let mut guest = pin!(plugin.process(told, subject, &mut host));
            let mut queries = pin!(self.run_queue(queue, told.verb, scope, &is_snapshot));
            poll_fn(|context| {
                loop {
                    if answer.is_none()
                        && let Poll::Ready(ended) = guest.as_mut().poll(context)
                    {
                        queue.succeeded.set(Some(matches!(ended, Ok(Ok(_)))));
                        signals.may_abort.set(is_snapshot.get());
                        answer = Some(ended);
                    }
                    signals.has_news.set(false);
                    let polled = queries.as_mut().poll(context);
                    if polled.is_ready() || !(signals.is_waiting.get() && signals.has_news.get()) {
                        return polled;
                    }
                }
            })
            .await
        };
        let answer = answer.transpose().map_err(|Failure(error)| error)?;
        let answer = answer.transpose().map_err(|error| reported(&named.name, error, queue.results))?;
        let mut outcome =
            Outcome { warnings: warnings.map_err(|error| blamed(&named.name, error))?, ..Outcome::default() };
        self.rows_sent = (host.width > 0).then_some(host.rows_sent);
        self.found_rows = self.rows_sent.max(answer.as_ref().filter(|_| host.width > 0).map(|it| it.affected_rows));
        if let Some(answer) = answer.filter(|_| host.width == 0) {
            (outcome.affected_rows, outcome.insert_id) = (answer.affected_rows, answer.insert_id);
        }
        Ok(outcome)
    }

    /// Counts the warnings. An error is one that the Catlet may not carry on after.
    async fn run_queue(
        &mut self,
        queue: &Queue<'_>,
        verb: Verb,
        scope: &mut Scope,
        is_snapshot: &Cell<bool>,
    ) -> Result<u16, SqlError> {
        let (mut warnings, mut failed_writes, is_alone) = (0u16, Vec::new(), self.transaction.is_none());
        while let Some(Task { orders, writes, pipe }) = queue.next().await {
            queue.queued_bytes.update(|bytes| bytes.saturating_sub(orders.iter().map(|order| order.sql.len()).sum()));
            self.widen(scope, writes || verb != Verb::Select).await?;
            is_snapshot.set(is_alone && matches!(scope, Scope::Reading(_)));
            let mut inlet = Inlet { pipe: &pipe, signals: &queue.signals, charset: queue.results, skipped_bytes: 0 };
            let result = self.run_orders(&orders, &mut inlet).await;
            match &result {
                Ok(outcome) => warnings = warnings.saturating_add(outcome.warnings),
                // An unwanted result was cut short, along with the snapshot that nothing needs any more.
                Err(error) if queue.signals.may_abort.get() && !writes => {
                    drop(self.close::<()>(scope, Err(error.clone())).await);
                    queue.signals.may_abort.set(false);
                }
                Err(error) if self.transaction.is_none() || FINAL_ERRORS.contains(&error.code) => {
                    return Err(error.clone());
                }
                // Some of the statements may have been done.
                Err(error) if writes && orders.len() > 1 => return Err(error.clone()),
                Err(error) => failed_writes.extend(writes.then(|| (pipe.clone(), error.clone()))),
            }
            pipe.borrow_mut().result = Some(result);
            queue.signals.has_news.set(true);
        }
        failed_writes.into_iter().find(|(pipe, _)| !pipe.borrow().is_seen).map_or(Ok(warnings), |(_, error)| Err(error))
    }
}
