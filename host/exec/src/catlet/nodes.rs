//! Runs the statements of one query or route, and makes one result of their answers.

use std::io;
use std::rc::Rc;
use std::task::{Context, Poll};

use shardcat_plan::routing::Reference;
use shardcat_plan::{Plan, catlet, syntax_error};
use shardcat_sql::{Hint, Statement};
use shardcat_wire::{ColumnDefinition, Outcome, SqlError, code};

use super::bindings::list_bindings;
use super::queries::Order;
use crate::diagnostics::Diagnostics;
use crate::relay::{Access, stream};
use crate::run::{Job, Run};
use crate::{Session, Sink};

impl Session {
    /// Reads run at once where each is one server's work. Anything else runs in the order given.
    pub(super) async fn run_orders(&mut self, orders: &[Order], sink: &mut dyn Sink) -> Result<Outcome, SqlError> {
        let mut statements = Vec::new();
        for Order { node, sql, .. } in orders {
            let (mut statement, _) = Statement::lex(sql, &self.variables.dialect).map_err(syntax_error)?;
            statement.hint = node.clone().map(|name| Hint::Node { name, renames: None });
            statements.push(statement);
        }
        if let [only] = &statements[..] {
            return Box::pin(self.run(only, sink)).await;
        }
        let (facts, catalog) = (self.facts.clone(), self.worker.catalog());
        let (context, value) = (facts.context(&catalog), |value| facts.sql(value));
        let run =
            Run { statement: &statements[0], catalog: &catalog, schema: context.schema, pin: None, value: &value };
        let (mut reads, mut sink) =
            (Vec::new(), Concatenation { sink, width: None, is_first: false, is_ragged: false });
        for (statement, order) in statements.iter().zip(orders) {
            let Ok(plan) = self.plan(statement, context) else { continue };
            let is_copied = |reference: &Reference| reference.written && reference.has_copies();
            if plan.routing().is_some_and(|routing| routing.references.iter().any(is_copied)) {
                return Err(SqlError::unsupported(
                    "a write for each node of a table with copies",
                    "send it once, and all copies change",
                ));
            }
            let pin = catlet::pin(&catlet::resolve_nodes(context, order.node.as_deref())?, None)?;
            reads.extend(self.as_read(plan, Run { statement, pin: Some(&pin), ..run }).await.filter(|_| !order.writes));
        }
        let mut total = Outcome::default();
        let mut add = |outcome: Outcome| {
            total.affected_rows += outcome.affected_rows;
            total.insert_id = total.insert_id.max(outcome.insert_id);
            total.warnings = total.warnings.saturating_add(outcome.warnings);
        };
        let mut rows = None;
        if reads.len() == statements.len() {
            self.read_at_once(reads, run, &mut sink, &mut rows, &mut add).await?;
        } else {
            for statement in &statements {
                self.rows_sent = None;
                add(Box::pin(self.run(statement, &mut sink)).await?);
                rows = self.rows_sent.map(|found| found + rows.unwrap_or(0)).or(rows);
            }
        }
        (self.rows_sent, self.found_rows) = (rows, None);
        if sink.is_ragged {
            return Err(SqlError::own(code::UNKNOWN, "the nodes' results have different numbers of columns"));
        }
        Ok(total)
    }

    /// None unless one server can answer it, and it needs nothing else on the way.
    async fn as_read(&self, plan: Rc<Plan>, run: Run<'_>) -> Option<(Rc<Plan>, Job)> {
        let Plan::Select(select) = &*plan else { return None };
        let routed = &select.routed;
        let is_ours = list_bindings(&plan, run.catalog).iter().all(|binding| self.is_inside(binding.catlet));
        let is_plain = routed.effects.changes.is_empty() && !routed.routing.references.is_empty();
        let [target] = self.route(run, &routed.routing).await.ok()?.into_inner().ok()?;
        let job = run.job(routed, target);
        (is_ours && is_plain).then_some((plan, job))
    }

    /// A connection takes one statement at a time, so each round sends one to every server that has any left.
    async fn read_at_once(
        &mut self,
        mut reads: Vec<(Rc<Plan>, Job)>,
        run: Run<'_>,
        sink: &mut dyn Sink,
        rows: &mut Option<u64>,
        add: &mut impl FnMut(Outcome),
    ) -> Result<(), SqlError> {
        // Taking connections in one order keeps two queries from each waiting for the other's.
        reads.sort_by_key(|(_, job)| job.target.group);
        let groups: Vec<_> = reads.chunk_by(|one, other| one.1.target.group == other.1.target.group).collect();
        for round in 0..groups.iter().map(|reads| reads.len()).max().unwrap_or(0) {
            let (mut sent, mut result) = (Vec::new(), Ok(()));
            for read in groups.iter().filter_map(|reads| reads.get(round)) {
                result = self.send(&read.1).await;
                if result.is_err() {
                    break;
                }
                sent.push(read);
            }
            // After a failure the other replies are still read, so that their connections stay usable.
            for (plan, job) in sent {
                let names = run.names(plan.routing().expect("a SELECT has one"), &job.target);
                let (mut line, mut found) = (self.line(&job.target, Access::Read, true).await?, None);
                match stream(line.connection(), names, sink, &mut found).await {
                    Ok(outcome) => {
                        let warnings = Diagnostics::collect(line.connection(), &outcome, names).await?;
                        self.diagnostics.add(warnings);
                        *rows.get_or_insert(0) += found.unwrap_or(0);
                        add(outcome);
                    }
                    Err(error) => result = result.and(Err(names.error(error))),
                }
            }
            if let Err(error) = &result {
                self.check_transaction(error).await;
                return result;
            }
        }
        Ok(())
    }

    async fn send(&mut self, job: &Job) -> Result<(), SqlError> {
        let mut line = self.line(&job.target, Access::Read, true).await?;
        line.connection().send(&job.sql);
        line.connection().flush().await
    }
}

/// Passes on the first result's columns and every result's rows.
struct Concatenation<'a> {
    sink: &'a mut dyn Sink,
    width: Option<usize>,
    is_first: bool,
    is_ragged: bool,
}

impl Sink for Concatenation<'_> {
    fn begin(&mut self, columns: usize) {
        self.is_first = self.width.is_none();
        self.is_ragged |= *self.width.get_or_insert(columns) != columns;
        if self.is_first {
            self.sink.begin(columns);
        }
    }

    fn column(&mut self, definition: &ColumnDefinition<'_>) {
        if self.is_first {
            self.sink.column(definition);
        }
    }

    fn end_columns(&mut self, so_far: &Outcome) {
        if self.is_first {
            self.sink.end_columns(so_far);
        }
    }

    fn row(&mut self, row: &[u8]) -> bool {
        !self.is_ragged && self.sink.row(row)
    }

    fn end_result(&mut self, _: &Outcome) {}

    fn poll_drain(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.sink.poll_drain(context)
    }
}
