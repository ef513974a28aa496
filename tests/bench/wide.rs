//! Workloads that the proxy was not tuned for: few or many shards, and statements of unusual size.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::Result;
use shardcat_tests::{Client, NODES, SCHEMA};

use crate::stage::{Stage, TABLE};
use crate::workload::Workload;

pub const WITH_TLS: [Workload; 3] = [Workload::Point, Workload::Latency, Workload::Scan];

const SPREAD_ROWS: u64 = 10_240;
const WIDE_ROWS: u64 = 2000;
const WIDE_COLUMNS: usize = 200;
const BLOB_BYTES: usize = 32 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Case {
    Point { shards: usize },
    Count { shards: usize },
    LongIn,
    WideRow,
    WideScan,
    ReadBlob,
    WriteBlob,
    NewShapes,
    Offset(u64),
    ReadWrite,
}

pub fn workloads(rows: u64) -> Vec<Workload> {
    use Case::*;
    let spread = [1, 4, 64, 1024].into_iter().flat_map(|shards| [Point { shards }, Count { shards }]);
    // The last changes the table that others read.
    let others = [LongIn, WideRow, WideScan, ReadBlob, WriteBlob, NewShapes, Offset(rows * 3 / 4), ReadWrite];
    spread.chain(others).map(Workload::Wide).collect()
}

/// The configuration's lines for the tables that these workloads add.
pub fn tables(workloads: &[Workload]) -> BTreeSet<String> {
    let line = |(name, shards): (String, usize)| {
        let nodes = &NODES[..shards.min(NODES.len())];
        let subtables = match shards / NODES.len() {
            0 | 1 => String::new(),
            each => format!(", subtables = '{{table}}_$0-{}'", each - 1),
        };
        format!("schemas.{SCHEMA}.tables.{name} = {{ nodes = {nodes:?}, key = 'id', plugin = 'mod'{subtables} }}")
    };
    let table = |workload: &Workload| if let Workload::Wide(case) = workload { case.table() } else { None };
    workloads.iter().filter_map(table).map(line).collect()
}

impl Case {
    pub fn title(self) -> String {
        match self {
            Self::Point { shards } => format!("point select on {shards} shard(s), one client"),
            Self::Count { shards } => format!("COUNT of {SPREAD_ROWS} rows on {shards} shard(s)"),
            Self::LongIn => "IN with 10,000 keys".into(),
            Self::WideRow => format!("one row of {WIDE_COLUMNS} columns"),
            Self::WideScan => format!("{WIDE_ROWS} rows of {WIDE_COLUMNS} columns"),
            Self::ReadBlob => "reading a 32 MB blob".into(),
            Self::WriteBlob => "writing a 32 MB blob".into(),
            Self::NewShapes => "a point select whose shape never repeats".into(),
            Self::Offset(offset) => format!("ten rows at OFFSET {offset}"),
            Self::ReadWrite => "sysbench read-write, 8 clients; a unit is a transaction".into(),
        }
    }

    /// The name and the shards of its table, unless that is sysbench's.
    fn table(self) -> Option<(String, usize)> {
        match self {
            Self::Point { shards } | Self::Count { shards } => Some((format!("spread{shards}"), shards)),
            Self::WideRow | Self::WideScan => Some(("wide".into(), NODES.len())),
            Self::ReadBlob | Self::WriteBlob => Some(("blobs".into(), NODES.len())),
            _ => None,
        }
    }

    /// Makes its table, in the plain database and through shardcat, unless an earlier case has.
    pub fn load(self, stage: &Stage) -> Result<()> {
        let Some((table, _)) = self.table() else { return Ok(()) };
        let mut plain = Client::connect(stage.plain.clone());
        if plain.column("SHOW TABLES").contains(&table) {
            return Ok(());
        }
        let (columns, rows, values) = match self {
            Self::WideRow | Self::WideScan => (
                (1..WIDE_COLUMNS).map(|column| format!(", c{column} VARBINARY(30)")).collect(),
                WIDE_ROWS,
                format!(", '{:030}'", 0).repeat(WIDE_COLUMNS - 1),
            ),
            Self::ReadBlob | Self::WriteBlob => (", c LONGBLOB".into(), 2, format!(", REPEAT('x', {BLOB_BYTES})")),
            _ => (String::from(", c CHAR(120)"), SPREAD_ROWS, format!(", '{:0119}'", 0)),
        };
        let rows: Vec<_> = (1..=rows).map(|id| format!("({id}{values})")).collect();
        for mut client in [plain, Client::connect(stage.shardcat_opts()?)] {
            client.run(format!("CREATE TABLE {table} (id INT PRIMARY KEY{columns})"));
            client.run(format!("INSERT INTO {table} VALUES {}", rows.join(", ")));
        }
        Ok(())
    }

    /// Each has the same digest as the last.
    pub fn statement(self) -> String {
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        let serial = SERIAL.fetch_add(1, Relaxed);
        let table = self.table().map_or(TABLE.into(), |(name, _)| name);
        match self {
            Self::Point { .. } => format!("SELECT c FROM {table} WHERE id = {}", serial * 7919 % SPREAD_ROWS + 1),
            Self::Count { .. } => format!("SELECT COUNT(*) FROM {table}"),
            Self::LongIn => {
                let keys: Vec<_> = (0..10_000).map(|step| (step * 37 + 1).to_string()).collect();
                format!("SELECT id, c FROM {table} WHERE id IN ({})", keys.join(", "))
            }
            Self::WideRow | Self::ReadBlob => format!("SELECT * FROM {table} WHERE id = 1"),
            Self::WideScan => format!("SELECT * FROM {table}"),
            Self::WriteBlob => format!("UPDATE {table} SET c = '{serial}{}' WHERE id = 2", "x".repeat(BLOB_BYTES)),
            Self::NewShapes => format!("SELECT c AS label{serial} FROM {table} WHERE id = 1"),
            Self::Offset(offset) => format!("SELECT id, c FROM {table} ORDER BY id LIMIT 10 OFFSET {offset}"),
            Self::ReadWrite => unreachable!("sysbench writes its statements"),
        }
    }
}
