//! Talks to the servers: connections of our own, apart from those that run clients' statements.

mod columns;
mod link;
pub mod sql;
mod survey;
mod views;

use std::fmt;

use shardcat_config::{Config, GroupId, NodeId};
use shardcat_placement::{Layout, Shard};

pub use link::{Link, Servers, connect, is_absent, is_mariadb, server_code, ssl_options};
pub use survey::{ddl_count, ddl_is_running, definitions, list_tables, server_info};
pub use views::{PhysicalName, StoredView, get_view_dialect, list_views, read_views};

/// The servers' own databases, as an SQL list.
pub const SYSTEM_DATABASES: &str = "'sys', 'mysql', 'information_schema', 'performance_schema'";

/// One physical table. It may be on a node that the configuration no longer lists.
#[derive(Clone, Debug, Eq)]
pub struct Place {
    /// For messages only: renaming a node moves nothing.
    pub node: String,
    pub group: GroupId,
    pub database: String,
    pub table: String,
}

impl Place {
    pub fn new(config: &Config, node: NodeId, table: &str) -> Self {
        let node = &config.nodes[node];
        Self { node: node.name.clone(), group: node.group, database: node.database.clone(), table: table.to_owned() }
    }

    pub fn copies(config: &Config, shard: &Shard) -> Vec<Self> {
        shard.copies.iter().map(|&node| Self::new(config, node, &shard.table)).collect()
    }

    /// The copies of each shard.
    pub fn all(config: &Config, layout: &Layout) -> Vec<Vec<Self>> {
        layout.shards.iter().map(|shard| Self::copies(config, shard)).collect()
    }

    pub fn sql(&self) -> String {
        sql::table(&self.database, &self.table)
    }
}

impl PartialEq for Place {
    fn eq(&self, other: &Self) -> bool {
        (self.group, &self.database, &self.table) == (other.group, &other.database, &other.table)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}.{}", self.node, self.table)
    }
}
