//! Groups with replicas, proxies that share an etcd, and client load, for the operations tests and the benchmark.

mod fault_sequence;
mod load;
mod sites;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

pub use fault_sequence::{FaultReport, FaultSequence};
pub use load::{Load, READ, TABLES};
pub use sites::{Fleet, Site, shares, wait_for_shares};

use crate::Client;

/// Far more than anything should take, even on a busy machine.
pub const LONG: Duration = Duration::from_secs(30);

/// Returns how long it took.
#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) -> Duration {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < LONG, "still waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
    started.elapsed()
}

/// Rows by their columns' names.
#[track_caller]
pub fn records(client: &mut Client, sql: &str) -> Vec<BTreeMap<String, String>> {
    let reply = client.run(sql);
    let names = || reply.columns.iter().map(|column| String::from_utf8_lossy(&column.name).into_owned());
    reply.text().into_iter().map(|row| names().zip(row).collect()).collect()
}

/// The only row that has this value in this column.
#[track_caller]
pub fn record(client: &mut Client, sql: &str, column: &str, value: &str) -> BTreeMap<String, String> {
    let all = records(client, sql);
    let found = Vec::from_iter(all.iter().filter(|row| row[column] == value));
    assert_eq!(found.len(), 1, "{sql} should have one row whose {column} is {value}: {all:#?}");
    found[0].clone()
}
