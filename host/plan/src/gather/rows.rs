//! Inputs that are rows of one table.

use std::collections::BTreeSet;

use shardcat_sql::ast::{JoinKind, Source};
use shardcat_sql::{Block, Span};

use super::input::{Carried, Form, Input, Role, column_name, exact, lock};
use crate::Template;
use crate::analysis::{Analysis, Found, functions};
use crate::select::Window;
use crate::select::outputs::Outputs;
use crate::template::Piece;

/// One for each table in the block's FROM.
pub(super) fn inputs(analysis: &mut Analysis<'_>, block: Block<'_>) -> Vec<Input> {
    let scope = &analysis.surveyed().scopes[&block.select.start];
    let references = scope.sources.iter().filter_map(|source| source.reference);
    let mut inputs: Vec<_> = references.map(|reference| input(analysis, block, reference)).collect();
    let mut outputs = Outputs::new(analysis, block.select, scope);
    if let Some(first) = inputs.first_mut()
        && let Some(order) = leading_order(&mut outputs, block, first.references[0])
    {
        (first.form, first.tail) = (Form::First(Window::of(block.limit())), order);
        (first.is_filtered, first.is_selective) = (true, true);
    }
    analysis.reusable &= !outputs.used_literal;
    inputs
}

fn input(analysis: &Analysis<'_>, block: Block<'_>, reference: usize) -> Input {
    let (mention, definition) = (&analysis.surveyed().tables[reference], analysis.references[reference].definition());
    let read = analysis.surveyed().read.iter().filter(|found| found.reference == reference);
    let mut wanted: BTreeSet<_> = read.map(|found| found.column).collect();
    // Unique keys go whole, for what a server infers from them. The primary key also gives rows their usual order.
    let keys = definition.unique_keys.iter();
    let kept = keys.filter(|key| key.name == "PRIMARY" || key.columns.iter().any(|part| wanted.contains(part)));
    wanted.extend(kept.flat_map(|key| key.columns.clone()).collect::<Vec<_>>());
    if wanted.iter().all(|&column| definition.columns[column].invisible) {
        wanted.extend(definition.columns.iter().position(|column| !column.invisible));
    }
    let found = || wanted.iter().map(|&column| Found { reference, column });
    let selected = |found| exact(analysis.definition_of(found), &Template::of([column_name(analysis, found).into()]));

    let name = mention.source.name.span();
    let mut head = Template::of([Piece::Gap(0), "SELECT ".into()]);
    head.push_list(found().map(selected)).push(" FROM ").push(Piece::Source(Span::new(name.start, mention.source.end)));
    head.push(" WHERE TRUE");
    for term in &mention.terms {
        head.push(" AND ").append(term);
    }
    Input {
        references: vec![reference],
        alias: mention.name.clone(),
        columns: found().map(|found| Carried::of(analysis, found, Role::Copy)).collect(),
        form: Form::Rows { may_stay: mention.source.alias_position == name.end },
        keys: Vec::new(),
        is_filtered: !mention.terms.is_empty(),
        is_selective: mention.is_selective,
        head,
        tail: Template::default(),
        lock: lock(analysis, block, &mention.name),
    }
}

/// The ORDER BY for the block's first table, if its first rows in that order give all of the rows within the LIMIT.
fn leading_order<'a>(outputs: &mut Outputs<'a>, block: Block<'a>, reference: usize) -> Option<Template> {
    let (analysis, select) = (outputs.analysis, block.select);
    let statement = analysis.statement;
    block.limit().filter(|limit| limit.plain && limit.count.is_some())?;
    let [source] = &select.from[..] else { return None };
    let mut source = source;
    while let Source::Join(join) = source
        && join.kind == JoinKind::Left
    {
        source = &join.left;
    }
    let sees_other_rows = |expr: &_| functions::spans_rows(statement, expr) || !functions::is_portable(statement, expr);
    // A name in FROM may be a CTE's, and then `reference` is a later table.
    if !matches!(source, Source::Table(_))
        || outputs.scope.sources[0].reference != Some(reference)
        || (select.distinct || select.calc_found_rows || select.having.is_some() || !select.group_by.keys.is_empty())
        || analysis.has_outer_aggregate
        || block.computed().any(|expr| expr.any(&sees_other_rows))
        || !select.filter.iter().all(|filter| analysis.is_pushed_whole(filter, reference))
    {
        return None;
    }
    let keys = block.order().iter().map(|key| {
        let found = outputs.resolve(&key.expr, true).ok()?.column.filter(|found| found.reference == reference)?;
        Some(Template::of([column_name(analysis, found).into(), if key.descending { " DESC" } else { "" }.into()]))
    });
    let keys = keys.collect::<Option<Vec<_>>>()?;
    Some(if keys.is_empty() { Template::default() } else { Template::joined(keys, ", ").inside(" ORDER BY {}") })
}
