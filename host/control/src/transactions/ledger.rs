//! A group's table of commits. A transaction is committed if, and only if, its row is.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::Result;
use mysql_async::prelude::Queryable;
use shardcat_config::{Config, GroupId, Node};

use super::name::{self, Name};
use crate::backend::{Link, server_code, sql};

const TABLE: &str = "_shardcat_commits";
const COLUMNS: &str = "serial VARBINARY(32) PRIMARY KEY, branches BLOB NOT NULL, connection BIGINT UNSIGNED NOT NULL";
/// The table's comment is this and a random seed, so a ledger has its identity from the moment that it exists.
const LABEL: &str = "shardcat commits 1 ";
/// A row outlives its branches by about this long, for a replica that is promoted before it has heard of their end.
const KEPT: Duration = Duration::from_secs(600);
const PAGE: usize = 2000;
/// Lock wait timeout, and MySQL's answer to NOWAIT.
const LOCKED: [u16; 2] = [1205, 3572];

#[derive(Debug)]
pub struct Ledger {
    pub(super) id: String,
    pub(super) group: GroupId,
    pub(super) node: String,
    pub(super) database: String,
    table: String,
}

/// What a ledger says of a transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Committed,
    RolledBack,
    /// The deciding transaction is still open.
    Undecided,
}

impl Ledger {
    /// The ledgers in a group's databases. There are several if nodes were added, or proxies differ in their nodes.
    pub(super) async fn list(link: &mut Link<'_>, config: &Config, group: GroupId) -> Result<Vec<Self>> {
        let nodes = nodes_by_database(config, group);
        let databases = sql::list(nodes.iter().map(|node| sql::text(&node.database)));
        let listing = format!(
            "SELECT table_schema, table_comment FROM information_schema.tables \
             WHERE table_name = '{TABLE}' AND table_schema IN ({databases}) AND engine = 'InnoDB'"
        );
        let mut tables: Vec<(String, String)> = link.query(listing).await?;
        tables.sort();
        let ledger = |(database, comment): (String, String)| {
            let holders = nodes.iter().filter(|node| node.database.to_lowercase() == database.to_lowercase());
            let node = holders.min_by_key(|node| node.database != database)?.name.clone();
            let id = name::ledger_id(comment.strip_prefix(LABEL)?, &database);
            Some(Self { id, group, node, table: sql::table(&database, TABLE), database })
        };
        Ok(tables.into_iter().filter_map(ledger).collect())
    }

    /// Where a group's ledger is made, as SQL.
    pub(super) fn home(config: &Config, group: GroupId) -> String {
        sql::table(Self::get_home_database(config, group), TABLE)
    }

    pub(super) fn get_home_database(config: &Config, group: GroupId) -> &str {
        nodes_by_database(config, group).first().map_or("", |node| &node.database)
    }

    pub(super) fn creation(config: &Config, group: GroupId) -> String {
        let (table, seed) = (Self::home(config, group), rand::random::<u128>());
        format!("CREATE TABLE IF NOT EXISTS {table} ({COLUMNS}) ENGINE = InnoDB COMMENT = '{LABEL}{seed:032x}'")
    }

    pub(super) fn table(&self) -> &str {
        &self.table
    }

    /// Statements that change nothing, and need every privilege that commits do.
    pub(super) fn trials(&self) -> [String; 3] {
        let table = &self.table;
        [
            format!("INSERT INTO {table} SELECT '', '', 0 FROM DUAL WHERE FALSE"),
            format!("DELETE FROM {table} WHERE FALSE"),
            format!("SELECT 1 FROM {table} WHERE FALSE FOR UPDATE"),
        ]
    }

    /// A name for a transaction that this ledger will decide.
    pub fn name(&self) -> Name {
        Name::new(&self.id, &name::node_id(&self.node))
    }

    /// Makes an open transaction take its snapshot now, if it has none.
    pub fn pin(&self) -> String {
        format!("SELECT 1 FROM {} WHERE serial = '0' LIMIT 1", self.table)
    }

    pub(super) fn entry(&self, name: &Name, branches: &[impl AsRef<Self>]) -> String {
        let branches = sql::join(branches.iter().map(|ledger| &ledger.as_ref().id), " ");
        format!("INSERT INTO {} VALUES ('{}', '{branches}', CONNECTION_ID())", self.table, name.serial())
    }

    /// The row is inserted before any branch is prepared. So for a prepared branch, no row means that none will come.
    pub(super) async fn verdict(&self, link: &mut Link<'_>, name: &Name) -> Result<Verdict> {
        let read = format!("SELECT 1 FROM {} WHERE serial = '{}' FOR UPDATE NOWAIT", self.table, name.serial());
        match link.query_first::<u8, _>(read).await.map_err(anyhow::Error::from) {
            Ok(Some(_)) => Ok(Verdict::Committed),
            Ok(None) => Ok(Verdict::RolledBack),
            Err(error) if server_code(&error).is_some_and(|code| LOCKED.contains(&code)) => Ok(Verdict::Undecided),
            Err(error) => Err(error),
        }
    }

    /// The id of the connection that has an undecided transaction open.
    pub(super) async fn holder(&self, link: &mut Link<'_>, name: &Name) -> Result<Option<u32>> {
        link.query_drop("SET TRANSACTION ISOLATION LEVEL READ UNCOMMITTED").await?;
        Ok(link
            .query_first(format!("SELECT connection FROM {} WHERE serial = '{}'", self.table, name.serial()))
            .await?)
    }

    /// A page of old rows after the serial `after`: each one's serial, and the ledgers of its branches' groups.
    pub(super) async fn old_entries(&self, link: &mut Link<'_>, after: &str) -> Result<Vec<(String, String)>> {
        let (table, after, end) = (&self.table, sql::text(after), name::serial_start(KEPT));
        let range = format!("serial > {after} AND serial < '{end}'");
        Ok(link
            .query(format!("SELECT serial, branches FROM {table} WHERE {range} ORDER BY serial LIMIT {PAGE}"))
            .await?)
    }

    pub(super) async fn delete(&self, link: &mut Link<'_>, serials: &HashSet<&str>) -> Result<()> {
        // For a long list the server may scan instead, and must then lock no gap that a commit inserts into.
        link.use_database(&self.database).await?;
        if link.can_write_at_read_committed().await? {
            link.query_drop("SET TRANSACTION ISOLATION LEVEL READ COMMITTED").await?;
        }
        let serials = sql::list(serials.iter().map(|serial| sql::text(serial)));
        Ok(link.query_drop(format!("DELETE FROM {} WHERE serial IN ({serials})", self.table)).await?)
    }
}

fn nodes_by_database(config: &Config, group: GroupId) -> Vec<&Node> {
    let mut nodes: Vec<_> = config.nodes_of(group).map(|(_, node)| node).collect();
    nodes.sort_by_key(|node| (&node.database, &node.name));
    nodes
}
