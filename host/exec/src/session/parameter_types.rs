//! Asks MySQL for the parameter types of a statement that no server can run as it is.

use std::collections::BTreeSet;

use shardcat_catalog::Table;
use shardcat_config::NodeId;
use shardcat_plan::routing::{Reference, Routing, Target};
use shardcat_sql::quote;
use shardcat_wire::{Description, SqlError};

use crate::Session;
use crate::run::Run;

impl Session {
    /// Prepares the statement on one server, where an empty temporary table replaces each table that has no shard
    /// there. The description has no columns. None if the server cannot prepare what `render` gives.
    pub(super) async fn describe_parameters(
        &self,
        routing: &Routing,
        render: impl Fn(&Target) -> Option<Vec<u8>>,
        run: Run<'_>,
    ) -> Result<Option<Description>, SqlError> {
        let nodes = &run.catalog.config.nodes;
        let find_shard = |reference: &Reference, home: NodeId| {
            let mut shards = reference.table.layout.shards.iter().enumerate();
            let is_local = |node: &&NodeId| nodes[**node].group == nodes[home].group && !reference.table.is_temporary();
            shards.find_map(|(id, shard)| Some((id, *shard.copies.iter().find(is_local)?)))
        };
        let count_missing = |home| routing.references.iter().filter(|it| find_shard(it, home).is_none()).count();
        let homes = run.catalog.config.listed_nodes().map(|(id, _)| id);
        let Some(home) = homes.min_by_key(|&home| (count_missing(home), self.cost(nodes[home].group))) else {
            return Ok(None);
        };
        let places = routing.references.iter().map(|it| find_shard(it, home).unwrap_or((0, home))).collect();
        let target = Target { group: nodes[home].group, places, is_copy: false };
        let Some(sql) = render(&target) else { return Ok(None) };

        let mut lease = self.worker.primary(target.group).side_lease(&self.worker.own_settings).await?;
        let mut created = BTreeSet::new();
        for (index, reference) in routing.references.iter().enumerate() {
            let name = quote::name(&<[_; 2]>::from(routing.physical_name(index, &target, run.catalog)));
            if find_shard(reference, home).is_none() && created.insert(name.clone()) {
                // The reset drops the table.
                lease.mark_dirty();
                lease.send(format!("CREATE TEMPORARY TABLE {name} ({})", format_columns(&reference.table)));
            }
        }
        let described = async {
            lease.settle().await?;
            lease.adopt(&self.variables.settings).await?;
            lease.describe(&sql).await
        };
        match described.await {
            Ok(description) => Ok(Some(Description { columns: Vec::new(), ..description })),
            Err(error) if lease.is_lost() => Err(error),
            Err(_) => Ok(None),
        }
    }
}

/// Strings are TEXT or BLOB, which keeps any table under the limit on a row's size.
fn format_columns(table: &Table) -> String {
    let columns = table.definition.iter().flat_map(|definition| &definition.columns).map(|column| {
        let declared_type = match &column.kind {
            shardcat_catalog::ColumnType::Text { collation, .. } => format!("TEXT COLLATE `{collation}`"),
            shardcat_catalog::ColumnType::Binary { .. } => "BLOB".to_owned(),
            _ => column.declared_type.clone(),
        };
        format!("{} {declared_type}", quote::name(&[&column.name]))
    });
    columns.collect::<Vec<_>>().join(", ")
}
