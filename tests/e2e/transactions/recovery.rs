//! What recovery finishes, what it leaves alone, and what it needs.

use std::thread::scope;

use shardcat_testbed::{Flavor, Scratch};
use shardcat_tests::{Moment, Proxy, Servers, install};

use super::*;

/// Leaves a transfer from account 0 to account 2 with its branch prepared, and no proxy running.
fn crash(bed: &mut Bed, tap: &Wiretap, moment: Moment) {
    let mut client = bed.client();
    transfer(&mut client, 0, 2, 10);
    let trap = tap.arm(COMMIT_POINT, moment);
    scope(|scope| {
        scope.spawn(|| client.error("COMMIT"));
        let held = trap.wait();
        bed.kill_proxy();
        held.cut();
    });
}

#[test]
fn only_a_proxy_that_can_read_the_decision_finishes_a_branch() {
    let (mut bed, tap) = tapped(Servers::Private(2), "");
    let alien = "'another program', '1'";
    bed.node("dn3")
        .run(format!("XA START {alien}; INSERT INTO accounts VALUES (7, 0); XA END {alien}; XA PREPARE {alien}"));
    crash(&mut bed, &tap, Moment::After);

    // Another cluster on the same servers, with nodes of the same names.
    let mut other = Setup::default().without_proxy();
    let databases = ["dn0", "dn1", "dn2", "dn3"].map(|node| format!("nodes.{node}.database = 'other_{node}'\n"));
    other.serve(&bed.backends.expand(&format!(
        "groups.g0 = {{ primary = '{{g0}}', password = '{{g0.password}}' }}\n\
         groups.g1 = {{ primary = '{{g1}}', password = '{{g1.password}}' }}\n{}",
        databases.concat()
    )));
    assert_eq!(prepared(&bed, 1).len(), 2);
    drop(other);

    bed.backends.private_server(0).kill();
    bed.restart();
    let doubts = bed.admin().rows("SHOW TRANSACTIONS");
    assert!(matches!(&doubts[..], [row] if row[1..3] == ["g1", "dn0"] && row[4].starts_with("unknown")), "{doubts:?}");
    assert_eq!(prepared(&bed, 1).len(), 2);

    bed.backends.private_server(0).restart().unwrap();
    within_ten_seconds("only the other program's branch is left", || prepared(&bed, 1) == ["another program1"]);
    assert_eq!(bed.client().column(BALANCES), ["90", "100", "110", "100"]);
    assert!(bed.admin().rows("SHOW TRANSACTIONS").is_empty());
}

#[test]
fn a_branch_is_finished_after_the_groups_are_reordered_and_the_nodes_renamed() {
    let (mut bed, tap) = tapped(Servers::Shared(2), "");
    for (moment, balance) in [(Moment::Before, "100"), (Moment::After, "110")] {
        crash(&mut bed, &tap, moment);
        let usual = std::fs::read_to_string(bed.config()).unwrap();
        let renamed =
            ["nodes.dn", "\"dn"].iter().fold(usual.clone(), |text, old| text.replace(old, &format!("{old}x")));
        let (before, groups) = renamed.split_once("[groups.g0]").unwrap();
        let (first, after) = groups.split_once('[').unwrap();
        std::fs::write(bed.config(), format!("{before}[{after}\n[groups.g0]{first}")).unwrap();
        bed.restart();
        let locked = "SELECT balance FROM accounts WHERE id = 2 FOR UPDATE";
        assert_eq!(bed.node("dn2").value(format!("SET innodb_lock_wait_timeout = 10; {locked}")), balance);
        std::fs::write(bed.config(), usual).unwrap();
        bed.restart();
    }
}

#[test]
fn another_proxy_finishes_the_commit_of_one_that_is_stuck() {
    let (bed, tap) = tapped(Servers::Shared(2), "");
    let scratch = Scratch::new().unwrap();
    let other = Proxy::start(&scratch, bed.config()).unwrap();
    let mut client = bed.client();
    transfer(&mut client, 0, 2, 10);
    let trap = tap.arm(PREPARE, Moment::After);
    scope(|scope| {
        let commit = scope.spawn(|| client.error("COMMIT"));
        let held = trap.wait();
        let unchanged =
            "SET innodb_lock_wait_timeout = 20; SELECT SUM(balance) FROM accounts WHERE id IN (0, 2) FOR UPDATE";
        let total = Client::connect(other.opts()).ask(unchanged);
        drop(held);
        assert_eq!(total.into_result().unwrap().text(), [["200"]]);
        assert_eq!(commit.join().unwrap().code, 1429);
    });
    assert_eq!(bed.client().column(BALANCES), ["100"; 4]);
}

#[test]
fn an_old_decision_goes_once_its_branches_are_known_to_be_finished() {
    let mut bed = filled();
    let mut node = bed.node("dn0");
    let branches = node.value("SELECT branches FROM _shardcat_commits");
    let old = |last: u8| format!("{last:028x}");
    node.run(format!(
        "INSERT INTO _shardcat_commits VALUES ('{}', '{branches}', 0), ('{}', 'removed', 0)",
        old(1),
        old(2)
    ));
    bed.restart();
    let mut left = || node.column("SELECT serial FROM _shardcat_commits ORDER BY serial");
    within_ten_seconds("a row is deleted", || left().len() == 2);
    assert_eq!(left()[0], old(2));
}

#[test]
fn a_missing_privilege_is_named_and_a_second_writer_refused() {
    let mut bed = filled();
    let (mut root, user) = (bed.node("dn2"), format!("{}_user", bed.backends.database("dn2")));
    root.run(bed.backends.expand(&format!(
        "DROP TABLE _shardcat_commits; CREATE USER {user}@'127.0.0.1' IDENTIFIED BY 'secret';
         GRANT SELECT, INSERT, UPDATE, DELETE ON {{dn2}}.* TO {user}@'127.0.0.1';
         GRANT SELECT, INSERT, UPDATE, DELETE ON {{dn3}}.* TO {user}@'127.0.0.1'"
    )));
    bed.serve(&format!("{ACCOUNTS}groups.g1 = {{ user = '{user}', password = 'secret' }}"));
    let mut client = bed.client();
    for (first, second) in [(0, 2), (2, 0)] {
        client.run(format!("BEGIN; {TOTAL}; {}", add(first, 1)));
        let refusal = client.error(add(second, 1));
        assert!(refusal.code == 1227 && refusal.message.contains("GRANT CREATE"), "{refusal}");
        client.run("COMMIT");
    }
    assert_eq!(client.column(BALANCES), ["101", "100", "101", "100"]);

    let log = bed.log();
    assert!(
        log.contains("GRANT PROCESS") && log.contains("XA_RECOVER_ADMIN") == (install().flavor == Flavor::MySql),
        "{log}"
    );
    log.lines().filter_map(|line| line.split_once("Run there: ")).for_each(|(_, grants)| {
        root.run(grants.replace("Run there: ", ""));
    });
    bed.restart();
    assert!(!bed.log().contains("Run there"), "{}", bed.log());
    bed.client().run("UPDATE accounts SET balance = 0");
}
