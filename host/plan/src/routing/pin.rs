//! The part of the cluster that a hint confines a statement to.

use std::sync::Arc;

use shardcat_catalog::{Catalog, Table};
use shardcat_config::NodeId;
use shardcat_placement::ShardId;
use shardcat_sql::Renames;
use shardcat_wire::{SqlError, code};

use super::{Reference, Routing, Shards, Target};
use crate::context::shard_named;
use crate::{Context, PlanError};

#[derive(Debug, Default)]
pub struct Pin {
    /// Empty if the hint speaks of one table only.
    nodes: Vec<NodeId>,
    /// The tables that are confined to certain shards.
    tables: Vec<(Arc<Table>, Vec<ShardId>)>,
}

impl Pin {
    /// A node by its name, or by that of a group with no other.
    pub fn to_node(context: Context<'_>, name: &str, renames: Option<&Renames>) -> Result<Self, SqlError> {
        let config = &context.catalog.config;
        let schemas = || context.account().into_iter().flat_map(|user| user.grants.keys());
        let visible = || {
            config
                .listed_nodes()
                .map(|(node, _)| node)
                .filter(|&node| schemas().any(|schema| context.uses_node(schema, node)))
        };
        let in_group: Vec<_> = visible().filter(|&node| config.groups[config.nodes[node].group].name == name).collect();
        let node = visible()
            .find(|&node| config.nodes[node].name == name)
            .or(in_group.first().copied().filter(|_| in_group.len() == 1));
        let node = node.ok_or_else(|| {
            SqlError::own(code::UNKNOWN, format_args!("the hint names '{name}', which is no node of yours"))
        })?;

        let schema = context.schema.unwrap_or_default();
        let mut tables = Vec::new();
        for (position, logical) in renames.iter().flat_map(|renames| &renames.logical).enumerate() {
            let missing =
                |table: &str| SqlError::from(PlanError::Missing { schema: schema.into(), table: table.into() });
            let table = context.catalog.table(schema, logical).ok_or_else(|| missing(logical))?;
            let physical = renames.iter().flat_map(|renames| &renames.physical).map(|names| &names[position]);
            let shards = physical.map(|name| shard_named(table, node, name).ok_or_else(|| missing(name)));
            tables.push((table.clone(), shards.collect::<Result<_, _>>()?));
        }
        Ok(Self { nodes: vec![node], tables })
    }

    /// The shards that another statement goes to, and with `whole_nodes` their nodes for any other table.
    pub fn like(routing: &Routing, targets: &[Target], whole_nodes: bool) -> Self {
        let shards = |position: usize| targets.iter().map(|target| target.places[position].0).collect();
        let mut nodes: Vec<_> = targets.iter().filter(|_| whole_nodes).filter_map(Target::node).collect();
        nodes.sort_unstable();
        nodes.dedup();
        let tables = routing
            .references
            .iter()
            .enumerate()
            .map(|(position, reference)| (reference.table.clone(), shards(position)));
        Self { nodes, tables: tables.collect() }
    }

    /// None if this pin allows none of `nodes`.
    pub(crate) fn restrict_to_nodes(&self, nodes: &[NodeId]) -> Option<Self> {
        let mut nodes: Vec<_> = nodes.iter().copied().filter(|&node| self.allows(node)).collect();
        nodes.sort_unstable();
        nodes.dedup();
        (!nodes.is_empty()).then(|| Self { nodes, tables: self.tables.clone() })
    }

    pub fn only_node(&self) -> Option<NodeId> {
        if let [only] = self.nodes[..] { Some(only) } else { None }
    }

    pub(crate) fn allows(&self, node: NodeId) -> bool {
        self.nodes.is_empty() || self.nodes.contains(&node)
    }

    pub(crate) fn shards_of(&self, reference: &Reference, catalog: &Catalog) -> Result<Shards, SqlError> {
        let table = &reference.table;
        let named = self.tables.iter().find(|(named, _)| named.schema == table.schema && named.name == table.name);
        let is_allowed = |shard: &ShardId| {
            named.is_none_or(|(_, shards)| shards.contains(shard))
                && table.layout.shards[*shard].copies.iter().any(|&node| self.allows(node))
        };
        let shards: smallvec::SmallVec<_, _> = (0..table.layout.shards.len()).filter(is_allowed).collect();
        if shards.is_empty() {
            let nodes: Vec<_> = self.nodes.iter().map(|&node| catalog.config.nodes[node].name.as_str()).collect();
            let message = format_args!(
                "`{}` has no shard on {}, where a hint or a Catlet sends it",
                table.name,
                nodes.join(", ")
            );
            return Err(SqlError::own(code::NO_SUCH_TABLE, message));
        }
        Ok(Some(shards))
    }
}
