//! Connections to each group's primary.

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use arc_swap::ArcSwap;
use mysql_async::prelude::Queryable;
use mysql_async::{ClientIdentity, Conn, OptsBuilder, SslOpts};
use shardcat_config::{BackendTls, Config, Endpoint, GroupId, pem};
use shardcat_topology::{Atom, Topology};
use tokio::time::timeout;

use crate::by_group::ByGroup;

const MOST_IDLE: usize = 4;
/// A connection that has been idle for longer is pinged before use.
const FRESH: Duration = Duration::from_millis(200);
/// The mode is lenient so that a moved row arrives as it was, even with a zero date or a zero id. MySQL would
/// answer questions about tables from a day-old cache.
const SESSION: &str = "SET NAMES utf8mb4, sql_mode = 'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES', autocommit = 1, \
    sql_select_limit = 18446744073709551615, lock_wait_timeout = 5, innodb_lock_wait_timeout = 2, \
    net_write_timeout = 3600, completion_type = 0 /*!80003 , information_schema_stats_expiry = 0 */";
/// Access denied to a database, and unknown database.
const UNUSABLE_DATABASE: [u16; 2] = [1044, 1049];

pub struct Servers {
    pub topology: ArcSwap<Topology>,
    idle: ByGroup<Mutex<Vec<Idle>>>,
}

struct Idle {
    conn: Conn,
    atom: Arc<Atom>,
    database: Option<String>,
    since: Instant,
}

/// Dropping a link closes it, because a cancelled `Conn` would answer its next query with the last one's rows.
pub struct Link<'a> {
    conn: Conn,
    atom: Arc<Atom>,
    /// The default database, if it is a node's.
    database: Option<String>,
    home: &'a Mutex<Vec<Idle>>,
}

impl Servers {
    pub fn new(topology: Topology) -> Self {
        Self { topology: ArcSwap::from_pointee(topology), idle: ByGroup::default() }
    }

    pub fn config(&self) -> Arc<Config> {
        self.topology.load().config.clone()
    }

    pub async fn link(&self, group: GroupId) -> Result<Link<'_>> {
        self.acquire_primary_link(group, None).await
    }

    /// A link for writes to `database`; see [`Link::use_database`].
    pub async fn link_in_database(&self, group: GroupId, database: &str) -> Result<Link<'_>> {
        let mut link = self.acquire_primary_link(group, Some(database)).await?;
        link.use_database(database).await?;
        Ok(link)
    }

    pub async fn link_to(&self, atom: Arc<Atom>) -> Result<Link<'_>> {
        self.acquire_link(atom, None).await
    }

    async fn acquire_primary_link(&self, group: GroupId, database: Option<&str>) -> Result<Link<'_>> {
        let atom = self.topology.load().rosters[group].primary().atom.clone();
        self.acquire_link(atom, database).await.with_context(|| format!("cannot connect to {}", self.describe(group)))
    }

    /// The link's default database is `preferred_database`, or no node's.
    async fn acquire_link(&self, atom: Arc<Atom>, preferred_database: Option<&str>) -> Result<Link<'_>> {
        let (limit, home) = (atom.terms.connect_timeout, &self.idle[atom.terms.group]);
        let idle = {
            let mut idle = home.lock().expect("never poisoned");
            let preferred = idle.iter().rposition(|idle| idle.database.as_deref() == preferred_database);
            preferred.map(|index| idle.remove(index)).or_else(|| idle.pop())
        };
        let reuse_or_connect = async {
            if let Some(Idle { mut conn, mut database, since, .. }) = idle.filter(|idle| Arc::ptr_eq(&idle.atom, &atom))
            {
                let is_alive = if database.take_if(|current| Some(current.as_str()) != preferred_database).is_some() {
                    conn.query_drop("USE information_schema").await.is_ok()
                } else {
                    since.elapsed() < FRESH || conn.ping().await.is_ok()
                };
                if is_alive {
                    return Ok((conn, database));
                }
            }
            connect(&atom.terms.endpoint).await.map(|conn| (conn, None))
        };
        let (conn, database) = match timeout(limit, reuse_or_connect).await {
            // The driver repeats the cause at each level of its error.
            Ok(Err(mysql_async::Error::Io(error))) => anyhow::bail!("{}", anyhow::Error::from(error).root_cause()),
            Ok(acquired) => acquired?,
            Err(_) => anyhow::bail!("no answer within {limit:?}"),
        };
        Ok(Link { conn, atom, database, home })
    }

    /// Names a group, its address and its nodes.
    pub fn describe(&self, id: GroupId) -> String {
        let Topology { config, rosters } = &**self.topology.load();
        let nodes = super::sql::list(config.nodes_of(id).map(|(_, node)| &node.name));
        format!("group {} at {} (node {nodes})", config.groups[id].name, rosters[id].primary().address)
    }
}

pub async fn connect(endpoint: &Endpoint) -> mysql_async::Result<Conn> {
    let options = OptsBuilder::default()
        .ip_or_hostname(&endpoint.host)
        .tcp_port(endpoint.port)
        .user(Some(&endpoint.user))
        .pass(Some(endpoint.password.expose()))
        .ssl_opts(endpoint.tls.as_ref().map(ssl_options).transpose()?)
        .prefer_socket(false)
        .tcp_keepalive(Some(Duration::from_secs(10)))
        .init(vec![SESSION]);
    Conn::new(options).await
}

impl Link<'_> {
    /// Keeps the connection for later. Call it only with every reply read and the session's settings untouched.
    pub fn release(self) {
        let mut idle = self.home.lock().expect("never poisoned");
        if idle.len() < MOST_IDLE {
            idle.push(Idle { conn: self.conn, atom: self.atom, database: self.database, since: Instant::now() });
        }
    }

    /// Call it before a write: replication filters drop DDL, and DML in statement format, by the default database.
    /// If `database` is missing or denied, the statement that follows reports it.
    pub async fn use_database(&mut self, database: &str) -> mysql_async::Result<()> {
        if self.database.as_deref() != Some(database) {
            match self.conn.query_drop(format!("USE {}", super::sql::name(database))).await {
                Ok(()) => self.database = Some(database.to_owned()),
                Err(mysql_async::Error::Server(error)) if UNUSABLE_DATABASE.contains(&error.code) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// False if the binary log has the STATEMENT format, under which InnoDB refuses such a write.
    pub async fn can_write_at_read_committed(&mut self) -> mysql_async::Result<bool> {
        Ok(self.conn.query_first("SELECT @@log_bin AND @@binlog_format = 'STATEMENT'").await? == Some(0))
    }

    pub fn is_mariadb(&self) -> bool {
        is_mariadb(&self.conn)
    }
}

/// The driver exposes only the version's numbers. MariaDB's major versions run from 10, and MySQL's skip from 9 to 26.
pub fn is_mariadb(conn: &Conn) -> bool {
    (10..26).contains(&conn.server_version().0)
}

impl Deref for Link<'_> {
    type Target = Conn;

    fn deref(&self) -> &Conn {
        &self.conn
    }
}

impl DerefMut for Link<'_> {
    fn deref_mut(&mut self) -> &mut Conn {
        &mut self.conn
    }
}

pub fn ssl_options(tls: &BackendTls) -> std::io::Result<SslOpts> {
    let roots = tls.ca.as_deref().map(pem).transpose()?;
    let identity = match &tls.identity {
        Some(identity) => Some(ClientIdentity::new(pem(&identity.certificate)?.into(), pem(&identity.key)?.into())),
        None => None,
    };
    Ok(SslOpts::default()
        .with_disable_built_in_roots(roots.is_some())
        .with_root_certs(roots.into_iter().map(Into::into).collect())
        .with_danger_tls_hostname_override(tls.name.clone())
        .with_client_identity(identity))
}

/// The error code, if a server answered with one.
pub fn server_code(error: &anyhow::Error) -> Option<u16> {
    match error.downcast_ref() {
        Some(mysql_async::Error::Server(error)) => Some(error.code),
        _ => None,
    }
}

/// The table or its database does not exist.
pub fn is_absent(error: &mysql_async::Error) -> bool {
    matches!(error, mysql_async::Error::Server(error) if matches!(error.code, 1049 | 1146))
}
