//! The path of a statement: hint, plan, then the module that runs that kind of plan.

use std::rc::Rc;

use shardcat_placement::Rule;
use shardcat_plan::{Context, Plan, PlanError, syntax_error};
use shardcat_sql::{Hint, Statement};
use shardcat_wire::{Outcome, SqlError, code};

use crate::catlet::Verdict;
use crate::next_value::draws_values;
use crate::run::Run;
use crate::servers::Choice;
use crate::{Session, Sink, copies};

const MAX_VIEWS: usize = 200;

/// Only a plain read of tables can go to a replica.
fn choice(plan: &Plan, statement: &Statement<'_>) -> Choice {
    match (plan, &statement.hint) {
        (Plan::Select(select), _) if select.locks || plan.named_locks().is_some() => Choice::Primary,
        (Plan::Select(_), Some(Hint::Side(side))) => Choice::Hinted(*side),
        (Plan::Select(select), _) if !select.routed.routing.references.is_empty() => Choice::Undecided,
        _ => Choice::Primary,
    }
}

/// A procedure, DDL or a load may have done a part of its work when it fails, and so is never repeated.
fn fails_whole(plan: &Plan) -> bool {
    matches!(plan, Plan::Insert(_) | Plan::Change(_))
}

impl Session {
    pub(crate) async fn run(&mut self, statement: &Statement<'_>, sink: &mut dyn Sink) -> Result<Outcome, SqlError> {
        self.isolate_user_variables(statement);
        if draws_values(statement) {
            return Box::pin(self.run_with_values(statement, sink)).await;
        }
        let Some(Hint::Schema(schema)) = &statement.hint else { return self.run_in_schema(statement, sink).await };
        self.facts.context(&self.worker.catalog()).check_schema(schema)?;
        let own = self.facts.schema.replace(schema.as_str().into());
        let result = Box::pin(self.run_in_schema(statement, sink)).await;
        self.facts.schema = own;
        result
    }

    async fn run_in_schema(&mut self, statement: &Statement<'_>, sink: &mut dyn Sink) -> Result<Outcome, SqlError> {
        let facts = self.facts.clone();
        let mut refreshed = Vec::new();
        loop {
            let catalog = self.worker.catalog();
            let mut context = facts.context(&catalog);
            let mut run = Run {
                statement,
                catalog: &catalog,
                schema: context.schema,
                pin: None,
                value: &|value| facts.sql(value),
            };
            let pin = match &statement.hint {
                None => None,
                Some(hint) => Box::pin(self.follow_hint(hint, run, &mut context)).await?,
            };
            run.pin = pin.as_ref();

            let plan = match self.plan(statement, context) {
                Err(PlanError::Missing { schema, table }) if !refreshed.contains(&table) => {
                    refreshed.push(table);
                    self.refresh(&schema, &refreshed[refreshed.len() - 1..]).await?;
                    continue;
                }
                Err(PlanError::Expanded(sql)) => return Box::pin(self.run_expanded(sql, statement, sink)).await,
                other => other,
            };
            if let Ok(plan) = &plan
                && !(self.enter_tables(plan).await? && self.worker.is_newest(&catalog))
            {
                continue;
            }
            if !self.is_nested {
                self.catlet_routes.clear();
            }
            let mut verdict = Verdict::Declined;
            if Self::may_concern_catlets(plan.as_deref().ok(), run) {
                verdict = Box::pin(self.offer_to_catlets(plan.as_deref().ok(), run, context, sink)).await?;
            }
            let run = match verdict {
                Verdict::Declined => run,
                Verdict::Pinned(ref pin) => Run { pin: Some(pin), ..run },
                Verdict::Answered(outcome) => return Ok(outcome),
            };
            let (plan, is_alone) = (plan?, self.transaction.is_none() && !self.is_nested && self.facts.autocommit);
            if is_alone && catalog.has_replicas {
                self.servers.choice.set(choice(&plan, statement));
            }
            match self.execute_guarded(&plan, run, sink).await {
                Ok(Some(outcome)) => return Ok(outcome),
                Ok(None) => tokio::task::yield_now().await,
                // A primary that is being replaced refused it.
                Err(error) if error.code == code::READ_ONLY_SERVER && is_alone && fails_whole(&plan) => {
                    self.servers.end_statement();
                    self.leave_tables();
                    if !Box::pin(self.worker.shared.control.await_new_primary(&catalog.topology)).await {
                        return Err(error);
                    }
                }
                Err(error) => return Err(self.name_routing_catlets(error)),
            }
        }
    }

    /// Runs `sql`, in which one view is expanded, with the original's hint.
    async fn run_expanded(
        &mut self,
        sql: Vec<u8>,
        original: &Statement<'_>,
        sink: &mut dyn Sink,
    ) -> Result<Outcome, SqlError> {
        let sql = self.expand_views(sql, original)?;
        let (mut statement, _) = Statement::lex(&sql, &original.dialect).map_err(syntax_error)?;
        statement.hint = original.hint.clone();
        self.run_in_schema(&statement, sink).await
    }

    /// Replaces each remaining view in `sql` by its query.
    pub(crate) fn expand_views(&self, mut sql: Vec<u8>, original: &Statement<'_>) -> Result<Vec<u8>, SqlError> {
        for _ in 0..MAX_VIEWS {
            let (mut statement, _) = Statement::lex(&sql, &original.dialect).map_err(syntax_error)?;
            statement.hint = original.hint.clone();
            match self.plan(&statement, self.facts.context(&self.worker.catalog())) {
                Err(PlanError::Expanded(next)) => sql = next,
                _ => return Ok(sql),
            }
        }
        Err(SqlError::own(code::UNKNOWN, format_args!("a statement may use {MAX_VIEWS} views at most")))
    }

    /// Runs a logical statement as a part of the current one: with its grants, and inside any open transaction.
    pub async fn run_nested(&mut self, sql: &[u8], sink: &mut dyn Sink) -> Result<Outcome, SqlError> {
        let (statement, rest) = Statement::lex(sql, &self.variables.dialect).map_err(syntax_error)?;
        if !rest.is_empty() {
            return Err(SqlError::own(code::SYNTAX, "a nested query holds several statements"));
        }
        let outer = (self.rows_sent, self.diagnostics.keeps_previous, std::mem::replace(&mut self.is_nested, true));
        let result = Box::pin(self.run(&statement, sink)).await;
        (self.rows_sent, self.diagnostics.keeps_previous, self.is_nested) = outer;
        self.found_rows = None;
        result
    }

    pub(crate) fn plan(&self, statement: &Statement<'_>, context: Context<'_>) -> Result<Rc<Plan>, PlanError> {
        self.worker.plans.borrow_mut().plan(statement, context, &self.variables.plan_key)
    }

    pub(crate) async fn refresh(&self, schema: &str, tables: &[String]) -> Result<(), SqlError> {
        let refreshed = Box::pin(self.worker.shared.control.refresh(schema, tables)).await;
        refreshed.map_err(|error| SqlError::own(code::NODE_UNREACHABLE, format_args!("{error:#}")))
    }

    /// Keeps a change of placement from overtaking the statement. None means that it has to be planned again.
    async fn execute_guarded(
        &mut self,
        plan: &Plan,
        run: Run<'_>,
        sink: &mut dyn Sink,
    ) -> Result<Option<Outcome>, SqlError> {
        let references = plan.routing().map_or(&[][..], |routing| &routing.references);
        let sharded = references
            .iter()
            .filter(|reference| reference.written && !matches!(reference.table.layout.rule, Rule::Single));
        let writers: Vec<_> =
            sharded.map(|reference| (reference.table.writers.enter(), &reference.table.writers)).collect();
        let no_moves = match !self.holds_off_moves && references.iter().any(|reference| reference.table.misplaced) {
            true => Some(Box::pin(self.worker.shared.control.hold_off_moves()).await),
            false => None,
        };
        if !writers.is_empty() && !self.worker.is_newest(run.catalog) {
            return Ok(None);
        }
        if !references.is_empty() && !self.facts.autocommit {
            self.begin_implicitly();
        }
        self.diagnostics.keeps_previous = references.is_empty() && run.statement.dialect.mariadb;
        self.holds_off_moves |= no_moves.is_some();
        let result = match plan.named_locks() {
            Some(names) => Box::pin(self.execute_with_named_locks(plan, names, run, sink)).await,
            None if copies::has_choice(plan) || self.servers.choice.get() != Choice::Primary => {
                Box::pin(self.execute_on_any_copy(plan, run, sink)).await
            }
            None => self.execute(plan, run, sink).await,
        };
        self.holds_off_moves &= no_moves.is_none();
        if let Some(transaction) = &mut self.transaction {
            writers.into_iter().for_each(|(guard, writers)| transaction.hold(guard, writers));
        }
        if let Err(error) = &result {
            Box::pin(self.check_transaction(error)).await;
        }
        result
    }

    /// All but SELECT are boxed, so that the future of the most common statement stays small.
    pub(crate) async fn execute(
        &mut self,
        plan: &Plan,
        run: Run<'_>,
        sink: &mut dyn Sink,
    ) -> Result<Option<Outcome>, SqlError> {
        let outcome = match plan {
            Plan::Select(select) => self.select(select, run, sink).await?,
            Plan::Change(change) => Box::pin(self.change(change, run, sink)).await?,
            Plan::Insert(insert) => return Box::pin(self.insert(insert, run, sink)).await,
            Plan::Ddl(ddl) => Box::pin(self.ddl(ddl, run, sink)).await?,
            Plan::Load(load) => Box::pin(self.load(load, run, sink)).await?,
            Plan::Lock(tables) => Box::pin(self.lock_tables(tables)).await?,
            Plan::Call(call) => Box::pin(self.call(call, run, sink)).await?,
            Plan::Set(set) => Box::pin(self.set(set, run, sink)).await?,
            Plan::Describe(describe) => Box::pin(self.describe(describe, run, sink)).await?,
            Plan::Metadata(metadata) => Box::pin(self.metadata(metadata, run, sink)).await?,
            Plan::Equivalent(sql) => {
                let (statement, _) = Statement::lex(sql, &run.statement.dialect).map_err(syntax_error)?;
                Box::pin(self.run(&statement, sink)).await?
            }
            Plan::Diagnostics(show) => {
                self.rows_sent = Some(Box::pin(self.diagnostics.show(show, run.statement, sink)).await?);
                self.found_rows = (!show.count_only).then_some(self.facts.found_rows);
                Outcome::default()
            }
            Plan::Explain(inner) => Box::pin(self.explain(inner, run, sink)).await?,
            Plan::Transaction(control) => {
                Box::pin(self.control_transaction(control)).await.map(|()| Outcome::default())?
            }
            Plan::NextTransaction(sql) => Box::pin(self.set_next_transaction(sql)).await?,
            Plan::Use(schema) => {
                self.changes.schema(schema);
                self.facts.schema = Some(schema.as_str().into());
                Outcome::default()
            }
            Plan::Nothing => Outcome::default(),
        };
        Ok(Some(outcome))
    }
}
