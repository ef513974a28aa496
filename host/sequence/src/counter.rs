//! A row of our own table. docs/sequences.md describes its format.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result};
use futures_util::future::join_all;
use shardcat_catalog::OWN_TABLE_PREFIX;
use shardcat_config::{GroupId, NodeId};
use shardcat_sql::quote;
use tokio::sync::OnceCell;

use crate::store::{NoSuchTable, Rows, Store, numbers};

const COLUMNS: &str = "name VARBINARY(600) PRIMARY KEY, next_id BIGINT UNSIGNED NOT NULL, \
    epoch BIGINT UNSIGNED NOT NULL DEFAULT 0, void_below BIGINT UNSIGNED NOT NULL DEFAULT 0";

pub(crate) struct Counter {
    pub store: Store,
    pub node: NodeId,
    /// Both as SQL.
    pub table: String,
    pub name: String,
    elsewhere: OnceCell<u64>,
    /// The end of the last reservation, which a promoted replica may lack.
    reserved: AtomicU64,
}

fn table_name() -> String {
    format!("{OWN_TABLE_PREFIX}sequences_v1")
}

impl Counter {
    pub fn new(store: &Store, node: NodeId, name: &str) -> Self {
        let (table, name) = (store.name(node, &table_name()), quote::string(name.as_bytes(), "binary"));
        Self { store: store.clone(), node, table, name, elsewhere: OnceCell::new(), reserved: 0.into() }
    }

    /// Creates the table if the script's first statement misses it.
    pub async fn write(&self, script: String) -> Result<Rows> {
        match self.store.run(self.node, script.clone()).await {
            Err(error) if error.is::<NoSuchTable>() => {
                let create = format!("CREATE TABLE IF NOT EXISTS {} ({COLUMNS}) ENGINE=InnoDB", self.table);
                self.store.run(self.node, format!("{create}; {script}")).await
            }
            other => other,
        }
    }

    /// `count` numbers that nobody has had, none of them below `floor`.
    pub async fn advance(&self, floor: u64, count: u64) -> Result<Range<u64>> {
        let Self { table, name, .. } = self;
        let floor = floor.max(*self.elsewhere.get_or_init(|| self.highest_on_any_node()).await);
        let floor = floor.max(self.reserved.load(Ordering::Relaxed));
        let script = format!(
            "INSERT INTO {table} (name, next_id) VALUES ({name}, LAST_INSERT_ID(CAST({floor} AS UNSIGNED) + {count})) \
             ON DUPLICATE KEY UPDATE next_id = LAST_INSERT_ID(GREATEST(next_id, {floor}) + {count}); \
             SELECT LAST_INSERT_ID()"
        );
        let [end] = numbers(&self.write(script).await?)?.context("the counter did not answer")?;
        self.reserved.fetch_max(end, Ordering::Relaxed);
        Ok(end - count..end)
    }

    /// The last number that was reserved.
    pub async fn highest(&self) -> Result<Option<u64>> {
        let select = format!("SELECT next_id - 1 FROM {} WHERE name = {}", self.table, self.name);
        Ok(numbers(&self.store.run_if_exists(self.node, select).await?)?.map(|[highest]| highest))
    }

    /// So that a counter whose `node` was changed goes on. A server that is down does not stop the sequence.
    async fn highest_on_any_node(&self) -> u64 {
        let groups = (0..self.store.config.groups.len()).map(|group| self.highest_in(group));
        join_all(groups).await.into_iter().flatten().max().unwrap_or(0)
    }

    async fn highest_in(&self, group: GroupId) -> Option<u64> {
        let (Store { config, primaries }, table) = (&self.store, table_name());
        config.nodes_of(group).next()?;
        let holders = format!("SELECT table_schema FROM information_schema.tables WHERE table_name = '{table}'");
        let holders = primaries.run(group, None, holders).await.ok()?.concat();
        let nodes = config.nodes.iter().filter(|node| {
            node.group == group && holders.iter().any(|database| database.eq_ignore_ascii_case(&node.database))
        });
        let select =
            |database| format!("SELECT next_id FROM {} WHERE name = {}", quote::name(&[database, &table]), self.name);
        let script = nodes.map(|node| select(&node.database)).reduce(|all, one| format!("{all}; {one}"))?;
        primaries.run(group, None, script).await.ok()?.concat().iter().filter_map(|next| next.parse().ok()).max()
    }
}
