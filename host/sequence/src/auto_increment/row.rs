//! The row that the proxies share for one table, and the shards' own counters that it starts from.

use std::collections::BTreeMap;

use anyhow::Result;
use futures_util::future::try_join_all;
use shardcat_catalog::Table;
use shardcat_config::{Config, NodeId, Placement};

use crate::counter::Counter;
use crate::store::{Store, numbers};

#[derive(Clone, Copy, Debug)]
pub struct Reading {
    /// Tells this row from those that DDL deleted.
    pub epoch: u64,
    /// No proxy has reserved this id or a higher one. Zero before the first reservation.
    pub next_id: u64,
    /// Proxies drop the ids below this from their hands.
    pub void_below: u64,
}

pub struct Row(Counter);

impl Row {
    pub fn new(table: &Table, store: &Store) -> Self {
        let name = table.name.to_lowercase();
        let home = first_node(&store.config, &table.schema, &name).unwrap_or(table.layout.shards[0].copies[0]);
        Self(Counter::new(store, home, &format!("table:{}.{name}", table.schema)))
    }

    fn select(&self) -> String {
        format!("SELECT epoch, next_id, void_below FROM {} WHERE name = {}", self.0.table, self.0.name)
    }

    async fn run(&self, script: String) -> Result<Option<Reading>> {
        let rows = self.0.store.run_if_exists(self.0.node, script).await?;
        Ok(numbers(&rows)?.map(|[epoch, next_id, void_below]| Reading { epoch, next_id, void_below }))
    }

    pub async fn read(&self) -> Result<Option<Reading>> {
        self.run(self.select()).await
    }

    pub async fn create(&self) -> Result<()> {
        let (Counter { table, name, .. }, epoch) = (&self.0, rand::random::<u64>());
        self.0
            .write(format!("INSERT IGNORE {table} (name, next_id, epoch) VALUES ({name}, 0, {epoch})"))
            .await
            .map(drop)
    }

    pub async fn delete(&self) -> Result<()> {
        self.run(format!("DELETE FROM {} WHERE name = {}", self.0.table, self.0.name)).await.map(drop)
    }

    /// Moves `next_id` up to `floor` and then on by `count`, stopping at the largest id. Returns the row as it was.
    pub async fn advance(&self, epoch: u64, floor: u64, count: u64) -> Result<Option<Reading>> {
        let next = format!("next_id = LEAST(GREATEST(next_id, {floor}), {}) + {count}", u64::MAX - count);
        self.run(format!("START TRANSACTION; {} FOR UPDATE; {}; COMMIT", self.select(), self.update(epoch, &next)))
            .await
    }

    pub async fn void(&self, epoch: u64, below: u64) -> Result<()> {
        self.run(self.update(epoch, &format!("void_below = GREATEST(void_below, {below})"))).await.map(drop)
    }

    fn update(&self, epoch: u64, assignment: &str) -> String {
        format!("UPDATE {} SET {assignment} WHERE name = {} AND epoch = {epoch}", self.0.table, self.0.name)
    }

    /// The highest of the shards' own counters. Unlike `information_schema`, SHOW CREATE TABLE is never cached.
    pub async fn next_of_shards(&self, table: &Table) -> Result<u64> {
        let store = &self.0.store;
        let mut scripts = BTreeMap::<_, Vec<_>>::new();
        for shard in &table.layout.shards {
            for &node in &shard.copies {
                let show = format!("SHOW CREATE TABLE {}", store.name(node, &shard.table));
                scripts.entry(store.config.nodes[node].group).or_default().push(show);
            }
        }
        let shown = scripts.into_iter().map(|(group, shows)| store.primaries.run(group, None, shows.join("; ")));
        let shown = try_join_all(shown).await?.concat();
        Ok(shown.iter().filter_map(|row| next_auto_increment(row.get(1)?)).max().unwrap_or(1))
    }
}

/// From the configuration, since loading a plugin may change the layout's first node under a running proxy.
fn first_node(config: &Config, schema: &str, table: &str) -> Option<NodeId> {
    match &config.schemas.get(schema)?.tables.get(table)?.placement {
        Placement::Plain(node) => Some(*node),
        Placement::Global(nodes) => nodes.first().copied(),
        Placement::Sharded(sharding) => sharding.nodes.first().copied(),
        Placement::Child { parent, .. } => first_node(config, schema, parent),
    }
}

/// A table's own counter, from its SHOW CREATE TABLE.
pub fn next_auto_increment(definition: &str) -> Option<u64> {
    let options = definition.lines().find(|line| line.starts_with(") "))?;
    let after_engine = options.split(' ').skip_while(|option| !option.starts_with("ENGINE=")).nth(1)?;
    after_engine.strip_prefix("AUTO_INCREMENT=")?.parse().ok()
}
