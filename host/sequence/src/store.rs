//! The databases that hold the counters.

use std::fmt;
use std::sync::Arc;

use anyhow::{Context, Result};
use futures_util::future::BoxFuture;
use shardcat_config::{Config, GroupId, NodeId};
use shardcat_sql::quote;

/// NULL is the empty text.
pub type Rows = Vec<Vec<String>>;

pub trait Primaries: Send + Sync {
    /// Runs statements, separated by `;`, on a connection that is in no client's transaction, and returns all their
    /// rows. It takes bounded time, and after an error the connection is closed.
    /// A script that writes needs `database` as its default, or replication filters drop it.
    fn run<'a>(&'a self, group: GroupId, database: Option<&'a str>, script: String) -> BoxFuture<'a, Result<Rows>>;
}

/// The context that [`Primaries::run`] gives to error 1146.
#[derive(Debug)]
pub struct NoSuchTable;

impl fmt::Display for NoSuchTable {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a table is missing")
    }
}

#[derive(Clone)]
pub(crate) struct Store {
    pub config: Arc<Config>,
    pub primaries: Arc<dyn Primaries>,
}

impl Store {
    pub fn new(config: Arc<Config>, primaries: Arc<dyn Primaries>) -> Self {
        Self { config, primaries }
    }

    pub async fn run(&self, node: NodeId, script: String) -> Result<Rows> {
        let node = &self.config.nodes[node];
        self.primaries
            .run(node.group, Some(&node.database), script)
            .await
            .with_context(|| format!("node {}", node.name))
    }

    /// As [`Self::run`], but a table that does not exist has no rows.
    pub async fn run_if_exists(&self, node: NodeId, script: String) -> Result<Rows> {
        self.run(node, script)
            .await
            .or_else(|error| if error.is::<NoSuchTable>() { Ok(Rows::new()) } else { Err(error) })
    }

    /// The quoted name of a table or function on a node.
    pub fn name(&self, node: NodeId, name: &str) -> String {
        quote::name(&[&self.config.nodes[node].database, name])
    }
}

/// The first row, which has `N` numbers.
pub(crate) fn numbers<const N: usize>(rows: &Rows) -> Result<Option<[u64; N]>> {
    let parse = |row: &Vec<String>| {
        let numbers: Option<Vec<u64>> = row.iter().map(|cell| cell.parse().ok()).collect();
        numbers.and_then(|numbers| numbers.try_into().ok()).with_context(|| format!("a counter holds {row:?}"))
    };
    rows.first().map(parse).transpose()
}
