//! `shardcat reshard`.

mod batches;
mod dependents;
mod fence;
mod layouts;
mod proof;
mod refusals;

use std::time::{Duration, Instant};

use shardcat_testbed::Scratch;
use shardcat_tests::config::write_toml;
use shardcat_tests::{Bed, Client, NODES, Output, TEST_TIMEOUT};

/// A table's entry in the configuration, on the first `count` nodes.
fn spread(table: &str, key: &str, count: usize) -> String {
    format!("schemas.shop.tables.{table} = {{ nodes = {:?}, key = '{key}', plugin = 'mod' }}\n", &NODES[..count])
}

/// Runs the command with a configuration that has `toml`.
fn reshard(bed: &Bed, table: &str, toml: &str, options: &[&str]) -> Output {
    let scratch = Scratch::new().unwrap();
    let target = write_toml(&scratch, &bed.backends, toml);
    bed.cli(&[&["reshard", table, "--to", target.to_str().unwrap()], options].concat())
}

/// The admin statement that starts the same without waiting.
fn statement(bed: &Bed, table: &str, toml: &str) -> String {
    let scratch = Scratch::new().unwrap();
    let target = std::fs::read_to_string(write_toml(&scratch, &bed.backends, toml)).unwrap();
    format!("RESHARD TABLE {table} TO '{}'", target.replace('\\', "\\\\").replace('\'', "''"))
}

/// Waits until SHOW RESHARD's row, with `|` between its cells, has `wanted` in it.
#[track_caller]
fn wait_for(admin: &mut Client, wanted: &str) {
    let (mut last, mut changed) = (String::new(), Instant::now());
    loop {
        let row = admin.rows("SHOW RESHARD").concat().join("|");
        if row.contains(wanted) {
            return;
        }
        assert!(!row.contains("|failed|") && changed.elapsed() < TEST_TIMEOUT * 3, "still waiting for {wanted}: {row}");
        if row != last {
            (last, changed) = (row, Instant::now());
        }
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
fn wait_until(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < TEST_TIMEOUT, "the condition did not become true");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// Inserts the rows that `values` makes of each `n` from 1 to `count`.
fn fill(clients: &mut [Client], table: &str, count: u64, values: impl Fn(u64) -> String) {
    for first in (1..=count).step_by(5000) {
        let rows: Vec<_> = (first..=count).take(5000).map(|n| format!("({})", values(n))).collect();
        let insert = format!("INSERT INTO {table} VALUES {}", rows.join(","));
        clients.iter_mut().for_each(|client| drop(client.run(&insert)));
    }
}

/// How many rows the table has on each node, with `-` where it does not exist.
fn counts(bed: &Bed, table: &str) -> [String; 4] {
    NODES.map(|node| {
        let reply = bed.node(node).ask(format!("SELECT COUNT(*) FROM {table}")).into_result();
        reply.map_or("-".to_owned(), |reply| reply.text().concat().concat())
    })
}

#[track_caller]
fn assert_nothing_is_left(bed: &Bed) {
    for node in NODES {
        let mut left = bed.node(node).column("SHOW TABLES");
        left.extend(bed.node(node).column("SHOW TRIGGERS"));
        let lasting = ["layouts", "commits", "sequences_v1"];
        left.retain(|name| name.strip_prefix("_shardcat_").is_some_and(|rest| !lasting.contains(&rest)));
        assert_eq!(left, [""; 0], "on {node}");
    }
}
