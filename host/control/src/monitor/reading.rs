//! Asks one server about its role and its progress.

use anyhow::{Context, Result};
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Row};

use super::position::Position;
use crate::backend::is_mariadb;

#[derive(Clone, Default)]
pub struct Reading {
    pub is_read_only: bool,
    pub replication: Replication,
    /// What it has logged, as a primary. None if it gives transactions no GTID.
    pub logged: Option<Position>,
    /// What it has applied, as a replica.
    pub applied: Position,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Replication {
    /// It has no source.
    None,
    Running,
    /// Half of it runs, or it is looking for its source.
    Troubled,
    Stopped,
    /// The account may not see.
    #[default]
    Unknown,
}

pub async fn read(conn: &mut Conn) -> Result<Reading> {
    let version = conn.server_version();
    let facts = match is_mariadb(conn) {
        true => "SELECT @@read_only + 0, @@log_bin + 0, @@gtid_binlog_pos, @@gtid_slave_pos",
        false => "SELECT @@read_only + 0, @@gtid_mode = 'ON', @@global.gtid_executed, @@global.gtid_executed",
    };
    let facts: Option<(f64, f64, String, String)> = conn.query_first(facts).await?;
    let (read_only, has_gtids, logged, applied) = facts.context("the server did not report its settings")?;
    let show = match version {
        _ if is_mariadb(conn) => "SHOW ALL SLAVES STATUS",
        _ if version >= (8, 0, 22) => "SHOW REPLICA STATUS",
        _ => "SHOW SLAVE STATUS",
    };
    let replication = match conn.query::<Row, _>(show).await {
        Err(mysql_async::Error::Server(_)) => Replication::Unknown,
        channels => replication(&channels?),
    };
    let logged = (has_gtids != 0.0).then(|| Position::parse(&logged));
    Ok(Reading { is_read_only: read_only != 0.0, replication, logged, applied: Position::parse(&applied) })
}

fn replication(channels: &[Row]) -> Replication {
    let threads = ["Slave_IO_Running", "Slave_SQL_Running", "Replica_IO_Running", "Replica_SQL_Running"];
    let states: Vec<String> =
        channels.iter().flat_map(|row| threads.iter().filter_map(|name| row.get_opt(*name)?.ok())).collect();
    match () {
        () if states.is_empty() => Replication::None,
        () if states.iter().all(|state| state == "Yes") => Replication::Running,
        () if states.iter().all(|state| state == "No") => Replication::Stopped,
        () => Replication::Troubled,
    }
}
