//! Transactions across servers.

mod bank;
mod copies;
mod recovery;
mod semantics;
mod views;

use std::time::{Duration, Instant};

use shardcat_tests::{Bed, Client, Servers, Setup, Trigger, Wiretap};

/// Account n is on node n mod 4. With two servers, 0 and 1 are on the first.
const ACCOUNTS: &str = r#"schemas.shop.tables.accounts = { nodes = ["dn$0-3"], key = "id", plugin = "mod" }
"#;
const FILL: &str = "CREATE TABLE accounts (id INT PRIMARY KEY, balance INT NOT NULL);
    INSERT INTO accounts VALUES (0, 100), (1, 100), (2, 100), (3, 100)";
const BALANCES: &str = "SELECT balance FROM accounts ORDER BY id";
const TOTAL: &str = "SELECT SUM(balance) FROM accounts";

/// The steps of a commit in two phases.
pub const DECISION: Trigger = |_, sql| is_decision(sql);
pub const PREPARE: Trigger = |_, sql| sql.starts_with("XA PREPARE");
pub const COMMIT_POINT: Trigger = |last, sql| is_decision(last) && sql == "COMMIT";
pub const BRANCH_COMMIT: Trigger = |last, sql| last.starts_with("XA PREPARE") && sql.starts_with("XA COMMIT");

fn is_decision(sql: &str) -> bool {
    sql.contains("`_shardcat_commits` VALUES")
}

fn filled() -> Bed {
    let bed = Bed::new(ACCOUNTS);
    bed.load(FILL);
    bed
}

fn tapped(servers: Servers, toml: &str) -> (Bed, Wiretap) {
    let (Servers::Shared(groups) | Servers::Private(groups)) = servers;
    let mut bed = Setup { servers, ..Setup::default() }.without_proxy();
    let tap = Wiretap::new(&bed.backends, groups);
    bed.serve(&format!("{}{ACCOUNTS}{toml}", tap.toml()));
    bed.load(FILL);
    (bed, tap)
}

fn add(id: usize, amount: i64) -> String {
    format!("UPDATE accounts SET balance = balance + {amount} WHERE id = {id}")
}

/// Leaves the transaction open.
fn transfer(client: &mut Client, from: usize, to: usize, amount: i64) {
    for sql in ["BEGIN".to_owned(), add(from, -amount), add(to, amount)] {
        client.run(sql);
    }
}

fn prepared(bed: &Bed, group: usize) -> Vec<String> {
    Client::connect(bed.backends.server_opts(group)).rows("XA RECOVER").into_iter().map(|row| row[3].clone()).collect()
}

/// Recovery promises to take no longer.
#[track_caller]
fn within_ten_seconds(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(10), "still waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}
