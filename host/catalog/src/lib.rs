//! A snapshot of the logical schemas: their tables, columns and layouts.
//!
//! Plain data that is never changed in place: a DDL statement or a plugin load publishes a new snapshot.

mod catlets;
pub mod cells;
mod definition;
mod trial;
mod value;
mod view;
mod writers;

use std::sync::Arc;

use foldhash::HashMap;
use shardcat_config::{Config, NodeId};
use shardcat_placement::Layout;

pub use catlets::{Catlets, NamedCatlet};
pub use definition::{Column, ColumnType, Definition, UniqueKey, is_same_name};
pub use trial::Trial;
pub use view::View;
pub use writers::{WriterGuard, Writers};

/// Our own tables start with this. Clients can neither see nor name them.
pub const OWN_TABLE_PREFIX: &str = "_shardcat_";

/// The physical names of sessions' temporary tables start with this.
pub const TEMPORARY_PREFIX: &str = "_shardcat_temporary_";

#[derive(Clone, Debug)]
pub struct Catalog {
    /// Differs between any two snapshots, so that cached plans can tell that they are stale.
    pub generation: u64,
    pub config: Arc<Config>,
    /// What each group's primary is, by `GroupId`.
    pub servers: Vec<ServerInfo>,
    pub schemas: HashMap<String, Schema>,
    pub catlets: Arc<Catlets>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ServerInfo {
    /// As `SELECT VERSION()` gives it.
    pub version: String,
    /// The global `sql_mode`.
    pub sql_mode: String,
    pub max_allowed_packet: usize,
    /// The global `max_sort_length`.
    pub max_sort_length: usize,
    /// The global `auto_increment_increment` and `auto_increment_offset`.
    pub auto_increment: (u64, u64),
    /// The name and the character set of each collation id that a client's handshake may carry.
    pub collations: HashMap<u16, (String, String)>,
}

#[derive(Clone, Debug)]
pub struct Schema {
    pub default_node: Option<NodeId>,
    /// By name in lower case: the configured tables, and those found on the default node.
    pub tables: HashMap<String, Arc<Table>>,
}

#[derive(Clone, Debug)]
pub struct Table {
    pub schema: String,
    pub name: String,
    pub layout: Arc<Layout>,
    /// None until the table is created.
    pub definition: Option<Arc<Definition>>,
    /// Stored rows are not all where the layout says, so a key narrows no read and covers no unique key.
    pub misplaced: bool,
    /// The error for every statement on it, if this proxy would see only part of its rows.
    pub unavailable: Option<String>,
    /// A layout that stored keys are being checked against.
    pub trial: Option<Arc<Trial>>,
    pub writers: Writers,
}

impl Table {
    /// One that no configuration lists.
    pub fn plain(schema: &str, name: &str, layout: Arc<Layout>, definition: Option<Arc<Definition>>) -> Self {
        let (schema, name) = (schema.to_owned(), name.to_owned());
        Self {
            schema,
            name,
            layout,
            definition,
            misplaced: false,
            unavailable: None,
            trial: None,
            writers: Writers::default(),
        }
    }

    /// The same in every catalog of this process.
    #[inline]
    pub fn key(&self) -> u64 {
        table_key(&self.schema, &self.name)
    }

    pub fn is_temporary(&self) -> bool {
        self.layout.shards[0].table.starts_with(TEMPORARY_PREFIX)
    }
}

#[inline]
pub fn table_key(schema: &str, name: &str) -> u64 {
    use std::hash::BuildHasher;
    let hasher = foldhash::fast::FixedState::default();
    match name.bytes().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase()) {
        true => hasher.hash_one((schema, name)),
        false => hasher.hash_one((schema, name.to_lowercase().as_str())),
    }
}

impl Catalog {
    /// The server whose version and defaults clients are given: the first that has answered.
    pub fn server(&self) -> &ServerInfo {
        self.servers.iter().find(|server| !server.version.is_empty()).unwrap_or(&self.servers[0])
    }

    pub fn tables(&self) -> impl Iterator<Item = &Arc<Table>> {
        self.schemas.values().flat_map(|schema| schema.tables.values())
    }

    pub fn table(&self, schema: &str, name: &str) -> Option<&Arc<Table>> {
        self.schemas.get(schema)?.tables.get(&name.to_lowercase())
    }
}
