//! CALL, which runs a procedure on one node.

use shardcat_config::{NodeId, Verb};
use shardcat_sql::ast::{Expr, ExprKind, TableName};
use shardcat_sql::quote;
use shardcat_wire::{SqlError, code};

use crate::analysis::Analysis;
use crate::{PlanError, Routed, Template};

#[derive(Debug)]
pub struct CallPlan {
    pub node: NodeId,
    pub routed: Routed,
}

pub(crate) fn plan_call(
    analysis: &mut Analysis<'_>,
    procedure: TableName,
    arguments: &[Expr],
) -> Result<CallPlan, PlanError> {
    let (context, statement) = (analysis.context, analysis.statement);
    let schema = context.schema_of(statement, procedure.schema)?;
    // What a procedure does is out of the proxy's sight.
    let has_all = |verbs: &[Verb]| Verb::ALL.iter().all(|verb| verbs.contains(verb));
    let grant = context.account().and_then(|user| user.grants.get(&schema));
    if !grant.is_some_and(|grant| has_all(&grant.verbs) && grant.tables.values().all(|verbs| has_all(verbs))) {
        return Err(
            SqlError::own(code::PRIVILEGE_NEEDED, format_args!("CALL needs every privilege on `{schema}`")).into()
        );
    }
    let tables = &context.catalog.schemas[&schema];
    let is_alone = |&node: &NodeId| {
        tables.tables.values().flat_map(|table| &table.layout.shards).all(|shard| shard.copies == [node])
    };
    let node = context.node.filter(|&node| context.uses_node(&schema, node)).or(tables.default_node.filter(is_alone));
    let node = node.ok_or_else(|| {
        SqlError::unsupported("CALL in a schema on several nodes", "name one with /*!mycat:dataNode=NODE*/")
    })?;
    for argument in arguments {
        analysis.expr(argument)?;
        if matches!(argument.kind, ExprKind::UserVariable) {
            analysis.assigns(argument.span.start)?;
        }
    }
    if !analysis.references.is_empty() {
        return Err(
            SqlError::unsupported("a subquery in the arguments of CALL", "select it into a variable first").into()
        );
    }
    let name = quote::qualified(
        &[&context.catalog.config.nodes[node].database, &statement.name(procedure.table)],
        statement.dialect.charset,
    );
    analysis.edits.replace(procedure.span(), Template::of([name.into()]));
    Ok(CallPlan { node, routed: analysis.routed(None)? })
}
