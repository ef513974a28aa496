//! DDL, which runs on every copy of every shard.

use std::sync::Arc;

use shardcat_catalog::{TEMPORARY_PREFIX, Table, table_key};
use shardcat_config::{NodeId, Verb};
use shardcat_placement::Layout;
use shardcat_sql::Span;
use shardcat_sql::ast::{Ddl, DdlKind, Query, Relation, TableName};
use shardcat_wire::{SqlError, code};

use super::foreign_key::check_foreign_key;
use super::guards::Guards;
use super::view::plan_view;
use crate::analysis::Analysis;
use crate::routing::{Circumstances, Filter, Reference, Routing, Target};
use crate::template::{Edits, Piece};
use crate::{PlanError, Template};

#[derive(Debug)]
pub struct DdlPlan {
    pub kind: DdlKind,
    /// It says TEMPORARY, and so does not commit.
    pub temporary: bool,
    /// One for each table of a DROP or of maintenance, and otherwise one.
    pub steps: Vec<DdlStep>,
    /// For CREATE TABLE ... SELECT, whose one step only names the table.
    pub filling: Option<Box<Filling>>,
}

#[derive(Debug)]
pub struct Filling {
    /// The tables that the query reads.
    pub routing: Routing,
    /// The query, for any shards of them, without its rows.
    pub empty_query: Template,
    /// Up to the end of the table's name.
    pub head: Span,
    pub definition: Span,
    /// INSERT, INSERT IGNORE or REPLACE.
    pub verb: &'static str,
    pub query: Span,
}

impl Filling {
    /// A server that has a shard of every table.
    pub fn target(&self, circumstances: Circumstances<'_>) -> Result<Target, SqlError> {
        let way_out = "write the definition out, and use INSERT ... SELECT";
        let targets = self.routing.place(&vec![None; self.routing.references.len()], circumstances);
        let refuse = |_| SqlError::unsupported("CREATE TABLE from a query of tables with no server in common", way_out);
        Ok(targets.map_err(refuse)?.remove(0))
    }
}

#[derive(Debug)]
pub struct DdlStep {
    /// The table is the first reference.
    pub routing: Routing,
    pub sql: Template,
    pub guards: Guards,
}

impl DdlStep {
    pub fn targets(&self, circumstances: Circumstances<'_>) -> Result<Vec<Target>, SqlError> {
        let (first, config) = (&self.routing.references[0], &circumstances.catalog.config);
        let pinned = circumstances.pin.map(|pin| pin.shards_of(first, circumstances.catalog)).transpose()?.flatten();
        let is_wanted = |shard| {
            pinned.as_ref().is_none_or(|shards| shards.contains(&shard))
                && !matches!(first.filter, Filter::Shard(named) if named != shard)
        };
        let copies = first
            .table
            .layout
            .shards
            .iter()
            .enumerate()
            .flat_map(|(shard, copies)| copies.copies.iter().map(move |&node| (shard, node)));
        let target = |(shard, node): (usize, NodeId)| {
            let group = config.nodes[node].group;
            // A related table's shard at the same position is taken if it is on this server, and else any that is.
            let beside = |reference: &Reference| {
                let all = reference
                    .table
                    .layout
                    .shards
                    .iter()
                    .enumerate()
                    .flat_map(|(other, copies)| copies.copies.iter().map(move |&copy| (other, copy)));
                let nearest = all
                    .filter(|&(_, copy)| config.nodes[copy].group == group)
                    .min_by_key(|&(other, copy)| (copy != node, other != shard));
                nearest.ok_or_else(|| {
                    let what = format_args!(
                        "DDL that needs `{}` on node {}, where it is not,",
                        reference.table.name, config.nodes[node].name
                    );
                    SqlError::unsupported(what, "write the definition out, without foreign keys to other servers")
                })
            };
            Ok(Target {
                group,
                places: self.routing.references.iter().map(beside).collect::<Result<_, SqlError>>()?,
                is_copy: node != first.table.layout.shards[shard].copies[0],
            })
        };
        copies
            .filter(|&(shard, node)| is_wanted(shard) && circumstances.pin.is_none_or(|pin| pin.allows(node)))
            .map(target)
            .collect()
    }
}

pub(crate) fn plan_ddl(analysis: &mut Analysis<'_>, ddl: &Ddl) -> Result<DdlPlan, PlanError> {
    let steps = match ddl.kind {
        DdlKind::Drop | DdlKind::Maintain => one_by_one(analysis, ddl)?,
        _ => vec![match &ddl.view {
            Some(view) => plan_view(analysis, ddl, view)?,
            None => step(analysis, ddl)?,
        }],
    };
    let filling = ddl.query.as_ref().map(|(end, query)| filling(analysis, ddl, *end, query)).transpose()?;
    Ok(DdlPlan { kind: ddl.kind, temporary: ddl.temporary, steps, filling })
}

fn filling(analysis: &mut Analysis<'_>, ddl: &Ddl, end: u32, query: &Query) -> Result<Box<Filling>, PlanError> {
    let statement = analysis.statement;
    if !ddl.related.is_empty() || statement.is(analysis.span.start + 1, "OR") {
        let what = "CREATE TABLE ... SELECT with OR REPLACE or a foreign key";
        return Err(SqlError::unsupported(what, "create the table, and use INSERT ... SELECT").into());
    }
    analysis.query(query)?;
    let mut empty_query = analysis.edits.apply(Span::new(query.span.start, query.order_by.span.end));
    empty_query.push(" LIMIT 0");
    let name_end = ddl.targets[0].span().end;
    Ok(Box::new(Filling {
        routing: analysis.routed(None)?.routing,
        empty_query,
        head: Span::new(analysis.span.start, name_end),
        definition: Span::new(name_end, end),
        verb: match () {
            () if statement.is(end, "IGNORE") => "INSERT IGNORE",
            () if statement.is(end, "REPLACE") => "REPLACE",
            () => "INSERT",
        },
        query: query.span,
    }))
}

fn one_by_one(analysis: &Analysis<'_>, ddl: &Ddl) -> Result<Vec<DdlStep>, PlanError> {
    let before = Span::new(analysis.span.start, ddl.targets[0].span().start);
    let after = Span::new(ddl.targets[ddl.targets.len() - 1].span().end, analysis.span.end);
    let sql = Template::of([Piece::Source(before), " ".into(), Piece::Table(0), " ".into(), Piece::Source(after)]);
    let mut steps = Vec::new();
    for &name in &ddl.targets {
        let found =
            resolve(analysis, name, Verb::Ddl).and_then(|found| match found.table.is_temporary() || !ddl.temporary {
                true => Ok(found),
                false => {
                    Err(PlanError::Missing { schema: found.table.schema.clone(), table: found.table.name.clone() })
                }
            });
        let reference = match found {
            Err(PlanError::Missing { .. }) if ddl.conditional => continue,
            Err(PlanError::Missing { schema, table }) if ddl.kind == DdlKind::Drop => {
                return Err(SqlError::new(code::UNKNOWN_TABLE, format!("Unknown table '{schema}.{table}'")).into());
            }
            other => other?,
        };
        steps.push(DdlStep { routing: Routing::of(vec![reference]), sql: sql.clone(), guards: Guards::default() });
    }
    Ok(steps)
}

fn step(analysis: &Analysis<'_>, ddl: &Ddl) -> Result<DdlStep, PlanError> {
    let (mut references, mut edits, mut foreign_keys) = (Vec::new(), Edits::default(), ddl.foreign_keys.iter());
    let targets = ddl.targets.iter().map(|&name| (None, name));
    for (relation, name) in targets.chain(ddl.related.iter().map(|&(relation, name)| (Some(relation), name))) {
        let verb =
            if matches!(relation, Some(Relation::Like | Relation::References)) { Verb::Select } else { Verb::Ddl };
        let is_new_temporary = ddl.temporary && relation.is_none();
        let reference = if is_new_temporary { temporary(analysis, name)? } else { resolve(analysis, name, verb)? };
        let table = references.first().unwrap_or(&reference);
        match relation {
            Some(Relation::References) => {
                let key = foreign_keys.next().expect("each reference is a key's");
                check_foreign_key(analysis.statement, key, table, &reference)?;
            }
            Some(Relation::NewName) => check_rename([table, &reference])?,
            None if ddl.kind == DdlKind::Rename => check_rename([table, &reference])?,
            _ => {}
        }
        edits.replace(name.span(), Template::of([Piece::Table(references.len())]));
        references.push(reference);
    }
    let guards = Guards::of(analysis, ddl, &references[0])?;
    Ok(DdlStep { sql: edits.apply(analysis.span), routing: Routing::of(references), guards })
}

/// It has a physical name of its own, so that it hides no shard on its connection.
fn temporary(analysis: &Analysis<'_>, name: TableName) -> Result<Reference, PlanError> {
    let (context, statement) = (analysis.context, analysis.statement);
    let (schema, table) = (context.schema_of(statement, name.schema)?, statement.name(name.table));
    context.require(Verb::Ddl, &schema, &table)?;
    let used =
        || context.catalog.config.listed_nodes().map(|(node, _)| node).find(|&it| context.uses_node(&schema, it));
    let node = context.catalog.schemas[&schema].default_node.or_else(used).unwrap_or_default();
    let layout = Layout::single(&format!("{TEMPORARY_PREFIX}{:x}", table_key(&schema, &table)), vec![node]);
    Ok(Reference::new(Table::plain(&schema, &table, layout.into(), None).into(), Filter::Any))
}

/// The table need not exist: an unlisted one would be on the default node.
pub(super) fn resolve(analysis: &Analysis<'_>, name: TableName, verb: Verb) -> Result<Reference, PlanError> {
    let (context, statement) = (analysis.context, analysis.statement);
    let (schema, table) = (context.schema_of(statement, name.schema)?, statement.name(name.table));
    let found = context.find(&schema, &table);
    context.require(verb, &schema, found.as_ref().map_or(&table, |(found, _)| &found.name))?;
    if let Some((table, shard)) = found {
        // Dropping or replacing a view is the remedy for one that is unavailable.
        if !(analysis.span.start..name.table).any(|token| statement.is(token, "VIEW")) {
            context.check_available(&table)?;
        }
        return Ok(Reference::new(table, shard.map_or(Filter::Any, Filter::Shard)));
    }
    match context.catalog.schemas[&schema].default_node {
        Some(node) if context.is_free(node, &table) => {
            let layout = Arc::new(Layout::single(&table, vec![node]));
            Ok(Reference::new(Table::plain(&schema, &table, layout, None).into(), Filter::Any))
        }
        _ if !statement.is(analysis.span.start, "CREATE") => Err(PlanError::Missing { schema, table }),
        Some(_) => {
            Err(SqlError::own(code::TABLE_DENIED, format_args!("the name `{table}` is taken by a shard or reserved"))
                .into())
        }
        None => {
            let message =
                format_args!("`{table}` has no place in `{schema}`; list it in the configuration, or set default_node");
            Err(SqlError::own(code::NOT_SUPPORTED, message).into())
        }
    }
}

fn check_rename(tables: [&Reference; 2]) -> Result<(), SqlError> {
    match tables.iter().all(|table| table.is_plain() && !table.table.is_temporary()) {
        true => Ok(()),
        false => Err(SqlError::unsupported(
            "renaming a sharded, global or temporary table",
            "create the new table and copy the rows",
        )),
    }
}
