//! The one model behind the TOML, Mycat and TDDL readers. Every name in it refers to something that exists.

use std::collections::BTreeMap;
use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::{Fleet, Group, Limits, ListenerTls, Monitoring, Node, Password, Sequence, TableSequence};

#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    pub server: Server,
    pub users: IndexMap<String, User>,
    pub groups: Vec<Group>,
    pub nodes: Vec<Node>,
    pub schemas: IndexMap<String, Schema>,
    /// By name in lower case.
    pub catlets: IndexMap<String, Catlet>,
    /// By name in upper case.
    pub sequences: IndexMap<String, Sequence>,
    pub monitoring: Monitoring,
    pub limits: Limits,
    /// None for a proxy that is on its own.
    pub fleet: Option<Fleet>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Server {
    pub listen: SocketAddr,
    pub admin_listen: SocketAddr,
    /// Holds loaded plugins and compiled code.
    pub state_dir: PathBuf,
    /// Threads that serve clients. None chooses by the number of cores.
    pub workers: Option<usize>,
    /// The IANA zone that date plugins use. None is the system's.
    pub time_zone: Option<String>,
    /// The login method offered first. Both are accepted.
    pub auth_plugin: AuthPlugin,
    pub tls: Option<ListenerTls>,
    /// Where this proxy runs. Reads prefer copies in groups of the same data centre.
    pub datacenter: Option<String>,
    /// The most that one query, and all running queries together, may gather from their shards.
    pub query_memory_mb: usize,
    pub total_memory_mb: usize,
    /// How long SIGTERM waits for statements and transactions to end.
    pub drain: Duration,
    /// The log has a JSON object on each line.
    pub json_log: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AuthPlugin {
    MysqlNativePassword,
    CachingSha2Password,
}

/// A password. It has no `Display`, and `Debug` hides it, so it cannot reach a log by accident.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("<secret>")
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct User {
    pub password: Password,
    /// May log in on the admin port.
    pub admin: bool,
    /// What the user may do in each schema. A schema that is not listed is invisible.
    pub grants: IndexMap<String, Grant>,
    pub default_schema: Option<String>,
    /// Addresses that may log in, where `*` matches any text. None allows all.
    pub hosts: Option<Vec<String>>,
    pub max_connections: Option<usize>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Grant {
    pub verbs: Vec<Verb>,
    /// Replaces `verbs` for these tables, whose names are in lower case.
    pub tables: IndexMap<String, Vec<Verb>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verb {
    Select,
    Insert,
    Update,
    Delete,
    Ddl,
}

impl Verb {
    pub const ALL: [Self; 5] = [Self::Select, Self::Insert, Self::Update, Self::Delete, Self::Ddl];
}

impl User {
    pub fn may(&self, verb: Verb, schema: &str, table: &str) -> bool {
        self.grants
            .get(schema)
            .is_some_and(|grant| grant.tables.get(&table.to_lowercase()).unwrap_or(&grant.verbs).contains(&verb))
    }

    pub fn may_connect_from(&self, address: IpAddr) -> bool {
        let address = address.to_canonical().to_string();
        self.hosts.as_ref().is_none_or(|hosts| hosts.iter().any(|pattern| matches_wildcard(pattern, &address)))
    }
}

fn matches_wildcard(pattern: &str, text: &str) -> bool {
    let Some((head, tail)) = pattern.split_once('*') else { return pattern == text };
    text.strip_prefix(head).is_some_and(|rest| (0..=rest.len()).any(|skip| matches_wildcard(tail, &rest[skip..])))
}

/// A position in [`Config::groups`].
pub type GroupId = usize;
/// A position in [`Config::nodes`].
pub type NodeId = usize;

/// A logical database, as clients see it.
#[derive(Clone, Debug, PartialEq)]
pub struct Schema {
    /// Holds the tables that are not listed. Without it they do not exist.
    pub default_node: Option<NodeId>,
    /// By name in lower case: clients may spell a listed table in any case.
    pub tables: IndexMap<String, Table>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Table {
    /// As the configuration spells it, which is also the physical name unless the layout gives another.
    pub name: String,
    pub placement: Placement,
    /// Added as the LIMIT of a single-table SELECT that has none (Mycat's `sqlMaxLimit`).
    pub default_limit: Option<u64>,
    /// With a condition on this column, `default_limit` is not added.
    pub default_limit_unless: Option<String>,
    /// The Catlet that is offered every statement on this table, in lower case. It may be a default one.
    pub catlet: Option<String>,
    pub sequence: Option<TableSequence>,
    /// The unique indexes whose values the application keeps unique, as the configuration spells them.
    pub trusted_keys: Vec<String>,
    pub origin: Origin,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Placement {
    /// All rows on one node.
    Plain(NodeId),
    /// A full copy on each node.
    Global(Vec<NodeId>),
    Sharded(Sharding),
    /// Each row lives on the shard of the parent's row whose `parent_key` equals its `key`.
    Child {
        parent: String,
        key: String,
        parent_key: String,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Sharding {
    pub nodes: Vec<NodeId>,
    /// The physical tables on each node. Shards are numbered node by node. Empty means one, named as the table.
    pub subtables: Vec<String>,
    /// The key's columns, in lower case.
    pub key: Vec<String>,
    pub function: Function,
    pub text_keys: TextKeys,
    /// False refuses statements that have no condition on the key.
    pub allow_full_scan: bool,
}

/// A partition plugin and all that it is configured with.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Function {
    pub plugin: PluginRef,
    pub properties: BTreeMap<String, String>,
    /// The text of each map file, by the name that the plugin knows it by.
    pub files: BTreeMap<String, String>,
}

/// A handler for statements, under the name that hints and tables know it by.
#[derive(Clone, Debug, PartialEq)]
pub struct Catlet {
    pub plugin: PluginRef,
    pub properties: BTreeMap<String, String>,
    pub origin: Origin,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PluginRef {
    /// A default plugin.
    Builtin(String),
    File(PathBuf),
}

/// How keys that differ in bytes but are equal under the column's collation are placed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TextKeys {
    /// By their text, so equal keys may be apart and equality asks every shard.
    Raw,
    /// By their text, and the operator promises that each key is always spelled the same way.
    Exact,
    /// By their weights under this collation, so equal keys meet.
    Collated(String),
}

/// Where a setting was written, for messages.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    pub file: PathBuf,
    pub line: usize,
}

impl fmt::Display for Origin {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.file.display(), self.line)
    }
}

/// Something wrong in a configuration, and how to mend it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{origin}: {message}\n  fix: {fix}")]
pub struct Problem {
    pub origin: Origin,
    pub message: String,
    pub fix: String,
}
