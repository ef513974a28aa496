//! Chooses the planner for each kind of statement.

use std::collections::HashSet;
use std::sync::Arc;

use shardcat_sql::ast::Command;
use shardcat_sql::{Statement, SyntaxError};
use shardcat_wire::{SqlError, code};

use crate::analysis::Analysis;
use crate::{Context, Plan, PlanError, select, utility, write};

pub fn plan(statement: &Statement<'_>, context: Context<'_>) -> Result<Plan, PlanError> {
    plan_reusable(statement, context).map(|(plan, _)| plan)
}

pub fn syntax_error(error: SyntaxError) -> SqlError {
    SqlError::new(code::SYNTAX, format!("You have an error in your SQL syntax; shardcat: {error}"))
}

/// Also says whether the plan serves every statement of this shape, or depends on a literal's value.
pub(crate) fn plan_reusable(statement: &Statement<'_>, context: Context<'_>) -> Result<(Plan, bool), PlanError> {
    let mut analysis = Analysis::new(statement, context);
    let plan = plan_from(&mut analysis, 0)?;
    check_bound_tables_are_listed(&analysis, &plan)?;
    // The budget depends on the lengths of literals.
    Ok((plan, analysis.reusable && !analysis.budget.was_exceeded()))
}

/// Refuses a plan that does not list a bound table which the statement names, since its Catlet would be skipped.
fn check_bound_tables_are_listed(analysis: &Analysis<'_>, plan: &Plan) -> Result<(), SqlError> {
    let catalog = analysis.context.catalog;
    if catalog.catlets.bound.is_empty() {
        return Ok(());
    }
    let listed: HashSet<_> = plan.list_table_accesses().into_iter().map(|(table, _)| Arc::as_ptr(table)).collect();
    for table in analysis.references.iter().map(|reference| &reference.table) {
        if !listed.contains(&Arc::as_ptr(table))
            && let Some(catlet) = catalog.list_bound_catlets(table).next()
        {
            let what = format_args!("this use of `{}`, which is bound to Catlet `{}`,", table.name, catlet.name);
            return Err(SqlError::unsupported(what, "read the table in a SELECT of its own"));
        }
    }
    Ok(())
}

fn plan_from(analysis: &mut Analysis<'_>, start: u32) -> Result<Plan, PlanError> {
    let (statement, context) = (analysis.statement, analysis.context);
    analysis.span.start = start;
    let command = shardcat_sql::parse(statement, start).map_err(syntax_error)?;
    let is_frequent =
        matches!(command, Command::Query(_) | Command::Insert(_) | Command::Change(_) | Command::Transaction(_));
    analysis.reusable &= is_frequent;
    let plan = match command {
        Command::Query(query) => match select::plan(analysis, &query)? {
            select if reads_metadata(analysis) => {
                analysis.reusable = false;
                Plan::Metadata(utility::plan_metadata(statement, select.routed, Some(&query))?)
            }
            select => Plan::Select(select.into()),
        },
        Command::Insert(insert) => write::plan_insert(analysis, insert)?,
        Command::Change(change) => Plan::Change(write::plan_change(analysis, &change)?),
        Command::Ddl(ddl) => Plan::Ddl(write::plan_ddl(analysis, &ddl)?),
        Command::Load(load) => Plan::Load(write::plan_load(analysis, *load)?.into()),
        Command::Lock(locks) => Plan::Lock(utility::plan_locks(analysis, &locks)?),
        Command::Do(values) => Plan::Set(utility::plan_do(analysis, &values)?),
        Command::Set(items) => Plan::Set(utility::plan_set(analysis, &items)?),
        Command::SetTransaction { scope } => utility::plan_set_transaction(analysis, scope)?,
        Command::Call { procedure, arguments } => Plan::Call(utility::plan_call(analysis, procedure, &arguments)?),
        Command::Show(show) => utility::plan_show(analysis, &show)?,
        Command::Explain(inner) => Plan::Explain(plan_from(analysis, inner)?.into()),
        Command::Transaction(control) => Plan::Transaction(control),
        Command::Use(name) => Plan::Use(context.usable_schema(&statement.name(name))?),
        Command::CreateDatabase { name, if_not_exists: true } if context.schema_of(statement, Some(name)).is_ok() => {
            Plan::Nothing
        }
        Command::CreateDatabase { .. } => {
            return Err(SqlError::unsupported("CREATE DATABASE", "add the schema to the configuration").into());
        }
        Command::Empty => Plan::Nothing,
        Command::Other(words) => return Err(utility::refusal(statement, words).into()),
    };
    if analysis.effects.named_locks.is_some() && !(analysis.references.is_empty() && plan.named_locks().is_some()) {
        let what = "a named lock in a statement that uses tables, which are on other servers than the lock,";
        return Err(SqlError::unsupported(what, "call the function in a SELECT of its own").into());
    }
    match plan {
        Plan::Set(set) if reads_metadata(analysis) => {
            Ok(Plan::Metadata(utility::plan_metadata(statement, set.routed, None)?))
        }
        Plan::Metadata(_) | Plan::Explain(_) => Ok(plan),
        _ if reads_metadata(analysis) => Err(utility::mixed_with_tables().into()),
        _ => Ok(plan),
    }
}

fn reads_metadata(analysis: &Analysis<'_>) -> bool {
    analysis.references.iter().any(|reference| reference.table.schema == utility::METADATA_SCHEMA)
}
