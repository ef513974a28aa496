//! Running the proxy in production: single servers, groups with replicas, reloads, and several proxies on etcd.

mod atom;
mod failover;
mod fleet;
mod limits;
mod manager;
mod proof;
mod reload;
mod replicas;

use std::time::{Duration, Instant};

use shardcat_tests::config::write_toml;
use shardcat_tests::operations::*;
use shardcat_tests::{Bed, Client};

fn rewrite(bed: &Bed, toml: &str) {
    write_toml(&bed.scratch, &bed.backends, toml);
}

/// Returns what changed.
#[track_caller]
fn reload(bed: &Bed, toml: &str) -> Vec<String> {
    rewrite(bed, toml);
    bed.admin().rows("RELOAD").iter().map(|row| row.join(" ")).collect()
}

/// A proxy with no sharded table.
fn plain(toml: &str) -> Bed {
    let bed = Bed::new(toml);
    bed.load(TABLES);
    bed
}

#[track_caller]
fn assert_fails(client: &mut Client, sql: &str, code: u16, reason: &str) {
    let failure = client.error(sql);
    assert!(failure.code == code && failure.message.contains(reason), "{sql}: {failure}");
}

/// Waits until the server of `dn0` is running a statement with this text in it, or no longer is.
#[track_caller]
fn wait_for_statement(bed: &Bed, marker: &str, is_running: bool) {
    let list =
        format!("SELECT id FROM information_schema.processlist WHERE info LIKE '%{marker}%' AND id <> CONNECTION_ID()");
    let mut node = bed.node("dn0");
    wait_until(&format!("{marker} is running: {is_running}"), || node.rows(&list).is_empty() != is_running);
}
