//! What is measured, and the checks that every column does the same work.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, OptsBuilder, Row, Value};
use shardcat_tests::{Client, Failure, TEST_TIMEOUT, runtime, sysbench};

use crate::catlets;
use crate::meter::Meter;
use crate::report::Sample;
use crate::stage::{ACCOUNTS_TABLE, Column, LARGE_TABLE, SINK_TABLE, Stage, TABLE};
use crate::wide::Case;

const INSERT_ROWS: u64 = 1000;
const TRIAL_KEYS: u64 = 2000;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Workload {
    /// sysbench point select, 32 clients; a unit is a query
    Point,
    /// sysbench point select, 256 clients; a unit is a query
    #[value(name = "point-256")]
    Point256,
    /// sysbench prepared point select, 32 clients; a unit is a query
    Prepared,
    /// sysbench point select, one client; a unit is a query
    Latency,
    /// a scan of every row; a unit is a scan
    Scan,
    /// every row, ordered by an integer with no index; a unit is a scan
    OrderBy,
    /// every row, counted and summed in 100,000 groups; a unit is a query
    GroupBy,
    /// five rows joined to two more tables, on other shards; a unit is a query
    SmallJoin,
    /// the 22 query shapes of TPC-H, each against the direct connection
    Tpch,
    /// 1,000-row INSERTs from one client; a unit is a statement
    Insert,
    /// BEGIN, two UPDATEs on one node and COMMIT, from one client; a unit is a transaction
    Transaction,
    /// the same on the first node and the last, which --servers 2 puts apart; a unit is a transaction
    Transfer,
    /// one client's COUNT of eight rows on four shards; a unit is a query
    Scatter,
    /// one scan of ten times the rows, by a client that keeps pausing
    Memory,
    /// LOAD DATA LOCAL of as many rows as the table has; a unit is a file
    Load,
    /// eight clients that log in and quit; a unit is a connection
    Login,
    /// eight clients that log in, read a row and quit; a unit is a connection
    Connect,
    /// shardcat's memory and server connections under an idle client for every 40 rows, so 10,000 by default
    Idle,
    /// ShareJoin of 50,000 by 100,000 rows; a unit is a join
    ShareJoin,
    /// ShareJoin of ten rows; a unit is a join
    ShareJoinSmall,
    /// one client's point select, which a Catlet routes; a unit is a query
    Routed,
    /// the same with no Catlet; a unit is a query
    Unrouted,
    /// the same while one of shardcat's Catlets spins; a unit is a query
    Spinning,
    /// shardcat's time from launch to its first answer, with the plugins cached
    Ready,
    /// Moves the table from four shards to three and back, beside INSERT ... SELECT
    Reshard,
    /// the largest statements, beside another client on the same worker
    Limits,
    /// three proxies' recovery from reloads, lost replicas and a lost primary; each outage lasts --seconds
    Failover,
    #[value(skip)]
    Wide(Case),
}

/// Sums up returned rows, cheaply enough to do while timing.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Digest {
    rows: u64,
    bytes: usize,
    hash: u64,
}

impl Digest {
    /// The first cell is hashed and the others only measured.
    fn add(&mut self, row: &Row, ordered: bool) {
        let cell = |index| match row.as_ref(index) {
            Some(Value::Bytes(bytes)) => &bytes[..],
            _ => &[],
        };
        let mut hasher = DefaultHasher::new();
        (cell(0), ordered.then_some(self.rows)).hash(&mut hasher);
        self.hash = self.hash.wrapping_add(hasher.finish());
        self.bytes += (0..row.len()).map(|index| cell(index).len()).sum::<usize>();
        self.rows += 1;
    }
}

impl Workload {
    pub fn title(self) -> String {
        if let Self::Wide(case) = self {
            return case.title();
        }
        let value = self.to_possible_value().expect("no workload is hidden");
        format!("{}: {}", value.get_name(), value.get_help().expect("each has a description"))
    }

    fn sysbench_clients(self) -> Option<u16> {
        match self {
            Self::Point | Self::Prepared => Some(32),
            Self::Point256 => Some(256),
            Self::Latency => Some(1),
            Self::Wide(Case::ReadWrite) => Some(8),
            _ => None,
        }
    }

    /// An untimed sample of the work, which warms the column up and shows what it returns or refuses.
    pub fn trial(self, stage: &Stage, opts: &OptsBuilder) -> Result<Digest, Failure> {
        let mut client = Client::try_connect(opts.clone())?;
        let connection = client.driver();
        if self.sysbench_clients().is_some() {
            return runtime().block_on(self.look_up_keys(connection, stage.rows));
        }
        let digest = runtime().block_on(self.execute(connection, &self.statement(0), false));
        stage.drain_sink();
        digest
    }

    /// One column's turn. `expected` is what the server gave in the trial.
    pub fn run(self, stage: &Stage, column: &Column, length: Duration, expected: Digest) -> Result<Sample> {
        match self.sysbench_clients() {
            Some(clients) => self.run_sysbench(stage, column, length, clients),
            None if self == Self::Spinning => {
                catlets::while_spinning(stage.shardcat_opts()?, || self.run_statements(stage, column, length, expected))
            }
            None => self.run_statements(stage, column, length, expected),
        }
        .with_context(|| format!("measuring {}", column.name))
    }

    fn run_sysbench(self, stage: &Stage, column: &Column, length: Duration, clients: u16) -> Result<Sample> {
        let mut command = sysbench::command(&column.opts)?;
        command.args([
            format!("--threads={clients}"),
            format!("--time={}", length.as_secs()),
            format!("--table-size={}", stage.rows),
            format!("--db-ps-mode={}", if self == Self::Prepared { "auto" } else { "disable" }),
        ]);
        if stage.has_tls() {
            // It reads its certificates from the working folder.
            command.arg("--mysql-ssl=on").current_dir(stage.scratch.path());
        }
        match self {
            // It retries a deadlock's victim, and counts the transaction once.
            Self::Wide(Case::ReadWrite) => command.args(["--mysql-ignore-errors=1213", "oltp_read_write"]),
            _ => command.arg("oltp_point_select"),
        };
        let mut process = stage.scratch.spawn(command.arg("run"), "sysbench.log")?;
        // Logins are over by then, so they are not charged to the queries.
        process.wait_for_line("Threads started", TEST_TIMEOUT)?;
        let meter = column.pid.map(Meter::start).transpose()?;
        // Polling for its end would take CPU from the run.
        std::thread::sleep(length);
        let report = process.finish(TEST_TIMEOUT)?;
        Ok(Sample {
            usage: meter.map(Meter::stop).transpose()?,
            units: sysbench::figure(&report, "transactions:")?,
            seconds: sysbench::figure(&report, "total time:")?,
            p99_ms: sysbench::figure(&report, "99th percentile:")?,
        })
    }

    fn run_statements(self, stage: &Stage, column: &Column, length: Duration, expected: Digest) -> Result<Sample> {
        let mut client = Client::try_connect(column.opts.clone())?;
        let meter = column.pid.map(Meter::start).transpose()?;
        let (started, mut times) = (Instant::now(), Vec::new());
        while times.is_empty() || started.elapsed() < length {
            let sql = self.statement(times.len() as u64);
            let sent = Instant::now();
            let digest = runtime().block_on(self.execute(client.driver(), &sql, self == Self::Memory))?;
            times.push(sent.elapsed().as_secs_f64());
            ensure!(digest == expected, "it returned {digest:?}, but the server {expected:?}");
        }
        let usage = meter.map(Meter::stop).transpose()?;
        if self == Self::Insert {
            let (stored, sent) = (stage.drain_sink(), times.len() as u64 * INSERT_ROWS);
            ensure!(stored == sent, "{stored} of {sent} rows were stored");
        }
        Ok(Sample::of(times, usage))
    }

    fn statement(self, number: u64) -> String {
        match self {
            Self::Insert => {
                let ids = number * INSERT_ROWS + 1..=(number + 1) * INSERT_ROWS;
                let rows: Vec<_> = ids.map(|id| format!("({id}, {}, '{id:0119}', '{id:059}')", id % 997)).collect();
                format!("INSERT INTO {SINK_TABLE} (id, k, c, pad) VALUES {}", rows.join(", "))
            }
            Self::Transaction | Self::Transfer => {
                let add = |id: u8| format!("UPDATE {ACCOUNTS_TABLE} SET k = k + 1 WHERE id = {id}");
                ["BEGIN", &add(4), &add(if self == Self::Transfer { 7 } else { 8 }), "COMMIT"].join("\n")
            }
            Self::Scatter => format!("SELECT COUNT(*) FROM {ACCOUNTS_TABLE}"),
            Self::OrderBy => format!("SELECT id, k, c, pad FROM {TABLE} ORDER BY k, id"),
            Self::GroupBy => format!("SELECT k % 100000 AS part, COUNT(*), SUM(id) FROM {TABLE} GROUP BY part"),
            Self::SmallJoin => format!(
                "SELECT a.id, b.c, c.pad FROM {TABLE} a JOIN {TABLE} b ON b.id = a.k JOIN {TABLE} c ON c.id = b.k \
                 WHERE a.id IN (1, 2, 3, 4, 5)"
            ),
            Self::Wide(case) => case.statement(),
            Self::Memory => format!("SELECT id, k, c, pad FROM {LARGE_TABLE}"),
            _ => catlets::statement(self).unwrap_or_else(|| format!("SELECT id, k, c, pad FROM {TABLE}")),
        }
    }

    async fn execute(self, connection: &mut Conn, sql: &str, slowly: bool) -> Result<Digest, Failure> {
        let mut digest = Digest::default();
        if matches!(self, Self::Transaction | Self::Transfer) {
            for statement in sql.lines() {
                connection.query_drop(statement).await?;
                digest.rows += connection.affected_rows();
            }
            return Ok(digest);
        }
        let mut result = connection.query_iter(sql).await?;
        while let Some(row) = result.next().await? {
            // The first pause is long enough for a proxy without back-pressure to swallow most of the table.
            if slowly && digest.rows % 100_000 == 0 {
                tokio::time::sleep(Duration::from_millis(if digest.rows == 0 { 5000 } else { 100 })).await;
            }
            digest.add(&row, self == Self::OrderBy);
        }
        digest.rows += result.affected_rows();
        Ok(digest)
    }

    /// sysbench ignores what it reads, so its statement is checked here.
    async fn look_up_keys(self, connection: &mut Conn, rows: u64) -> Result<Digest, Failure> {
        let mut digest = Digest::default();
        let select = |id: &str| format!("SELECT c FROM {TABLE} WHERE id={id}");
        for id in (0..TRIAL_KEYS).map(|step| step * 7919 % rows + 1) {
            let found: Vec<Row> = match self {
                Self::Prepared => connection.exec(select("?"), (id,)).await?,
                _ => connection.query(select(&id.to_string())).await?,
            };
            found.iter().for_each(|row| digest.add(row, true));
        }
        Ok(digest)
    }
}
