//! The Gather plan: the rows that a statement needs go to one server, into stand-ins for its tables, and that server
//! runs the statement. The proxy evaluates nothing.

mod ctes;
mod groups;
mod input;
mod rows;

use std::cell::OnceCell;
use std::rc::Rc;

use shardcat_catalog::ColumnType;
use shardcat_sql::ast::{Command, Expr, ExprKind, SetItem};
use shardcat_sql::{Block, Statement};

pub use input::{Carried, Form, Input, KeySource, Role};

use crate::analysis::{Analysis, Found, Survey, functions};
use crate::select::{self, across_shards};
use crate::{Context, PlanError, Routed, syntax_error, utility};

#[derive(Debug)]
pub struct GatherPlan {
    /// The statement that gives the answer.
    pub finish: Routed,
    pub inputs: Vec<Input>,
    pub locks: bool,
    /// It only joins, filters and sorts: one SELECT, without DISTINCT, groups or windows.
    pub is_plain: bool,
    /// False if it depends on a literal's value.
    is_reusable: bool,
}

/// What the shards are asked to aggregate before their rows travel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// Whether the joined rows are together is known only when their query is routed.
    Joins,
    SingleTables,
    Nothing,
}

/// Few statements need a Gather, so it is planned at the first need.
#[derive(Debug, Default)]
pub struct GatherCache([OnceCell<Rc<GatherPlan>>; 3]);

impl GatherCache {
    pub fn get(
        &self,
        statement: &Statement<'_>,
        context: Context<'_>,
        reach: Reach,
    ) -> Result<Rc<GatherPlan>, PlanError> {
        let kept = &self.0[reach as usize];
        if let Some(plan) = kept.get() {
            return Ok(plan.clone());
        }
        let plan = Rc::new(plan(statement, context, reach)?);
        Ok(if plan.is_reusable { kept.get_or_init(|| plan).clone() } else { plan })
    }
}

fn plan(statement: &Statement<'_>, context: Context<'_>, reach: Reach) -> Result<GatherPlan, PlanError> {
    let mut analysis = Analysis::new(statement, context);
    analysis.survey = Some(Survey::default());
    let command = loop {
        match shardcat_sql::parse(statement, analysis.span.start).map_err(syntax_error)? {
            Command::Explain(inner) => analysis.span.start = inner,
            command => break command,
        }
    };
    let (mut blocks, mut window) = (Vec::new(), None);
    let mut finish = match &command {
        Command::Query(query) => {
            query.add_blocks(&mut blocks);
            let plan = select::plan(&mut analysis, query)?;
            window = Some((query, plan.window));
            plan.routed
        }
        Command::Do(values) => {
            values.iter().for_each(|value| value.add_blocks(&mut blocks));
            utility::plan_do(&mut analysis, values)?.routed
        }
        Command::Set(items) => {
            for item in items {
                if let SetItem::User { value, .. } | SetItem::System { value, .. } = item {
                    value.add_blocks(&mut blocks);
                }
            }
            utility::plan_set(&mut analysis, items)?.routed
        }
        _ => return Err(across_shards("this statement").into()),
    };
    check_functions(&analysis, &blocks)?;

    let mut inputs = Vec::new();
    for &block in &blocks {
        match groups::input(&mut analysis, block, reach) {
            Some(input) => inputs.push(input),
            None => inputs.extend(rows::inputs(&mut analysis, block)),
        }
    }
    connect(&analysis, &mut inputs);
    ctes::expand(&mut analysis)?;
    // An item that names a CTE has changed too.
    blocks.iter().flat_map(|block| &block.select.items).for_each(|item| analysis.keep_label(item));
    finish.sql = match window {
        Some((query, window)) => select::whole(&analysis, query, window),
        None => analysis.spliced(analysis.span.end),
    };
    let spans_rows = |expr: &Expr| expr.any(&|inner| functions::spans_rows(statement, inner));
    let is_plain = matches!(blocks[..], [only]
        if !only.select.distinct && only.select.group_by.keys.is_empty() && !only.computed().any(spans_rows));
    Ok(GatherPlan { finish, inputs, is_plain, locks: analysis.locks, is_reusable: analysis.reusable })
}

/// Refuses the functions that look at more of a table than a stand-in has.
fn check_functions(analysis: &Analysis<'_>, blocks: &[Block<'_>]) -> Result<(), PlanError> {
    let calls = |name: &str, test: &dyn Fn(&Expr) -> bool| {
        let is_call = |expr: &Expr| {
            matches!(&expr.kind, ExprKind::Call(call) if functions::name(analysis.statement, call) == name)
                && expr.children().iter().any(test)
        };
        blocks.iter().any(|block| block.computed().chain(block.conditions()).any(|expr| expr.any(&is_call)))
    };
    let has_computed_default = |expr: &Expr| {
        let mut columns = analysis.surveyed().uses.get(&expr.span).into_iter().flat_map(|name| &name.perhaps);
        columns.any(|&found| {
            let column = analysis.definition_of(found);
            column.generated || column.default.as_ref().is_some_and(|default| default.contains('('))
        })
    };
    if calls("MATCH", &|_| true) {
        Err(across_shards("MATCH in a query that gathers rows").into())
    } else if calls("DEFAULT", &has_computed_default) {
        Err(across_shards("DEFAULT() of a computed default").into())
    } else {
        Ok(())
    }
}

/// Tells each input which others' values narrow it.
fn connect(analysis: &Analysis<'_>, inputs: &mut [Input]) {
    for &(leader, follower) in &analysis.surveyed().equalities {
        let holds = |(input, plan): (usize, &Input)| {
            let is_leader = |carried: &Carried| carried.role == Role::Copy && carried.origin == Some(leader);
            Some((input, plan.columns.iter().position(is_leader)?))
        };
        let source = inputs.iter().enumerate().find_map(holds);
        let narrowed = inputs.iter().position(|input| input.references.contains(&follower.reference));
        if let (Some((input, column)), Some(narrowed)) = (source, narrowed)
            && input != narrowed
            && !matches!(inputs[narrowed].form, Form::First(_))
            && compare_as_literals(analysis, leader, follower)
        {
            let name = input::column_name(analysis, follower);
            inputs[narrowed].keys.push(KeySource { input, column, name });
        }
    }
}

/// Whether the first column's values, as literals, find the same rows in the second as the column does.
fn compare_as_literals(analysis: &Analysis<'_>, one: Found, other: Found) -> bool {
    use ColumnType::{Binary, Date, DateTime, Decimal, Integer, Text};
    match (&analysis.definition_of(one).kind, &analysis.definition_of(other).kind) {
        (Text { collation: one, .. }, Text { collation: other, .. }) => one == other,
        (Integer { .. }, Integer { .. })
        | (Decimal { .. }, Decimal { .. })
        | (Binary { .. }, Binary { .. })
        | (Date, Date)
        | (DateTime { .. }, DateTime { .. }) => true,
        _ => false,
    }
}
