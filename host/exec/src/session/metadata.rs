//! Describes a statement's parameters and columns without running it.

use shardcat_catalog::Catalog;
use shardcat_config::GroupId;
use shardcat_plan::routing::{Reference, Routing, Target};
use shardcat_plan::{Context, Plan, PlanError};
use shardcat_sql::ast::{Command, InsertRows};
use shardcat_sql::{Hint, Span, Statement, quote};
use shardcat_wire::{ColumnDefinition, Description, SqlError, code};

use crate::Session;
use crate::relay::Access;
use crate::run::Run;

/// Errors that say nothing about whether the statement will run once it has its values.
const UNDECIDED: [u16; 4] =
    [code::NOT_SUPPORTED, code::UNSUPPORTED_PREPARED, code::TOO_MANY_STATEMENTS, code::NO_PARTITION];

impl Session {
    /// None if that is known only once it runs. Also says whether it is a query that changes nothing.
    pub(super) async fn describe_unrun(
        &mut self,
        statement: &Statement<'_>,
    ) -> Result<(Option<Description>, bool), SqlError> {
        let mut refreshed = Vec::new();
        let described = loop {
            match self.try_to_describe(statement).await {
                Err(PlanError::Missing { schema, table }) if !refreshed.contains(&table) => {
                    refreshed.push(table);
                    self.refresh(&schema, &refreshed[refreshed.len() - 1..]).await?;
                }
                Err(PlanError::Expanded(sql)) if needs_parameter_types(statement) => {
                    break Box::pin(self.describe_over_views(sql, statement)).await;
                }
                other => break other.map_err(SqlError::from),
            }
        };
        self.let_go();
        match described {
            // A hint can make physical names valid.
            Err(error) if UNDECIDED.contains(&error.code) || statement.hint.is_some() => Ok((None, false)),
            other => other,
        }
    }

    /// Describes only the parameters, since the columns of an expanded view would name a derived table.
    async fn describe_over_views(
        &mut self,
        sql: Vec<u8>,
        original: &Statement<'_>,
    ) -> Result<(Option<Description>, bool), SqlError> {
        let sql = self.expand_views(sql, original)?;
        let (mut statement, _) = Statement::lex(&sql, &original.dialect).map_err(shardcat_plan::syntax_error)?;
        statement.hint = original.hint.clone();
        let (description, _) = self.try_to_describe(&statement).await?;
        Ok((description.map(|description| Description { columns: Vec::new(), ..description }), false))
    }

    async fn try_to_describe(&mut self, statement: &Statement<'_>) -> Result<(Option<Description>, bool), PlanError> {
        let command = shardcat_sql::parse(statement, 0).map_err(shardcat_plan::syntax_error)?;
        let needs_types = needs_parameter_types(statement);
        let is_described = matches!(command, Command::Query(_) | Command::Change(_) | Command::Insert(_));
        if !(is_described || (needs_types && matches!(command, Command::Set(_) | Command::Do(_)))) {
            return Ok((None, false));
        }
        let (facts, catalog) = (self.facts.clone(), self.worker.catalog());
        let mut context = Context { is_pinned: true, ..facts.context(&catalog) };
        if let Some(Hint::Schema(schema)) = &statement.hint {
            context.check_schema(schema)?;
            context.schema = Some(schema);
        }
        let plan = self.plan(statement, context)?;
        if !self.enter_tables(&plan).await? || !self.worker.is_newest(&catalog) {
            return Box::pin(self.try_to_describe(statement)).await;
        }
        let is_repeatable = plan.named_locks().is_none()
            && matches!(&*plan, Plan::Select(select) if select.routed.effects.changes.is_empty());
        let Some(routing) = plan.routing() else { return Ok((None, is_repeatable)) };
        let value = &|value| facts.sql(value);
        let run = Run { statement, catalog: &catalog, schema: context.schema, pin: None, value };
        let render = |target: &Target| match (&*plan, &command) {
            (Plan::Select(select), _) => Some(select.routed.sql.to_sql(&run.bindings(routing), target)),
            (Plan::Change(change), _) => Some(change.routed.sql.to_sql(&run.bindings(routing), target)),
            (Plan::Set(set), _) => Some(set.routed.sql.to_sql(&run.bindings(routing), target)),
            (Plan::Insert(_), Command::Insert(insert)) => Some(render_insert(insert, routing, target, run)),
            _ => None,
        };
        // Only for these is a shard's error also the statement's.
        let is_exact = match (&*plan, &command) {
            (Plan::Select(_), _) => true,
            (Plan::Change(_), Command::Change(_)) => routing.references.len() == 1,
            (_, Command::Insert(insert)) => is_self_contained(insert, routing, statement),
            _ => false,
        };
        let target = self.any_target(routing, &catalog).filter(|_| is_exact);
        let sql = target.as_ref().and_then(|target| match &command {
            Command::Insert(insert) => Some(render_insert(insert, routing, target, run)),
            _ => render(target),
        });
        let Some((sql, target)) = sql.zip(target) else {
            let description = if needs_types { self.describe_parameters(routing, render, run).await? } else { None };
            return Ok((description, is_repeatable));
        };
        let names = run.names(routing, &target);
        let described = self.line(&target, Access::Read, false).await?.connection().describe(&sql).await;
        let mut description = described.map_err(|error| names.error(error))?;
        for payload in &mut description.columns {
            let physical = std::mem::take(payload);
            let column = ColumnDefinition::parse(&physical);
            names.column(column.ok_or_else(|| SqlError::own(code::UNKNOWN, "a malformed column"))?).write(payload);
        }
        Ok((Some(description), is_repeatable))
    }

    /// A shard of each table, all on one server.
    fn any_target(&self, routing: &Routing, catalog: &Catalog) -> Option<Target> {
        let nodes = &catalog.config.nodes;
        let place = |reference: &Reference, group: GroupId| {
            let mut shards = reference.table.layout.shards.iter().enumerate();
            shards.find_map(|(id, shard)| Some((id, *shard.copies.iter().find(|&&node| nodes[node].group == group)?)))
        };
        let mut groups: Vec<_> = catalog.config.listed_nodes().map(|(_, node)| node.group).collect();
        groups.sort_by_key(|&group| (self.cost(group), group));
        groups.dedup();
        groups.into_iter().find_map(|group| {
            let places = routing.references.iter().map(|reference| place(reference, group)).collect::<Option<_>>()?;
            Some(Target { group, places, is_copy: false })
        })
    }
}

fn needs_parameter_types(statement: &Statement<'_>) -> bool {
    !statement.dialect.mariadb
        && statement.all().tokens().any(|token| statement.kind(token) == shardcat_sql::Kind::Parameter)
}

/// The statement with the physical name of the table that it writes.
fn render_insert(insert: &shardcat_sql::ast::Insert, routing: &Routing, target: &Target, run: Run<'_>) -> Vec<u8> {
    let (statement, name) = (run.statement, insert.table.name.span());
    let (database, table) = routing.physical_name(0, target, run.catalog);
    let before = statement.bytes(Span::new(0, name.start));
    let after = statement.bytes(Span::new(name.end, statement.all().end));
    [before, &quote::qualified(&[database, table], statement.dialect.charset), after].join(&b' ')
}

/// Whether the table's name is all that has to be changed for a shard.
fn is_self_contained(insert: &shardcat_sql::ast::Insert, routing: &Routing, statement: &Statement<'_>) -> bool {
    let mut rest = insert.table.name.span().end..statement.all().end;
    routing.references.len() == 1
        && !matches!(insert.rows, InsertRows::Query(_))
        && !rest.any(|token| {
            statement.kind(token) == shardcat_sql::Kind::Dot
                || ["NEXT", "SELECT"].iter().any(|word| statement.is(token, word))
        })
}
