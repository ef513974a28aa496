//! No read sees half of a transaction.

use std::thread::{scope, sleep};
use std::time::Duration;

use shardcat_tests::{Detail, Moment, Order, Servers};

use super::*;

/// Long enough for a read that does not wait to have ended.
const PAUSE: Duration = Duration::from_millis(150);

#[test]
fn a_read_waits_for_a_commit_that_is_half_done() {
    let (bed, tap) = tapped(Servers::Shared(2), "");
    let read_committed = "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; BEGIN";
    let openings = ["DO 0", "BEGIN", "START TRANSACTION READ ONLY", read_committed];
    let after_write = format!("{read_committed}; {}; {}", add(1, 0), add(3, 0));
    for opening in openings.into_iter().chain([&*after_write, "START TRANSACTION WITH CONSISTENT SNAPSHOT"]) {
        let (mut writer, mut reader) = (bed.client(), bed.client());
        transfer(&mut writer, 0, 2, 1);
        let trap = tap.arm(BRANCH_COMMIT, Moment::Before);
        scope(|scope| {
            scope.spawn(|| writer.run("COMMIT"));
            let held = trap.wait();
            let total = scope.spawn(|| reader.value(format!("{opening}; {TOTAL}")));
            sleep(PAUSE);
            drop(held);
            assert_eq!(total.join().unwrap(), "400", "{opening}");
        });
        reader.run("COMMIT");
    }
}

#[test]
fn a_snapshot_is_taken_on_every_group_at_once() {
    let bed = filled();
    for opening in ["START TRANSACTION WITH CONSISTENT SNAPSHOT", "BEGIN; SELECT id FROM accounts LIMIT 1"] {
        let (mut reader, mut writer) = (bed.client(), bed.client());
        let before = writer.column(BALANCES);
        reader.run(opening);
        transfer(&mut writer, 0, 3, 5);
        writer.run("COMMIT");
        let each = [3, 0].map(|id| reader.value(format!("SELECT balance FROM accounts WHERE id = {id}")));
        assert_eq!(each, [&*before[3], &*before[0]], "{opening}");
    }
}

#[test]
fn connections_to_one_server_share_a_view() {
    let (bed, tap) = tapped(Servers::Shared(1), "");
    let (mut writer, mut reader) = (bed.client(), bed.client());
    transfer(&mut writer, 0, 3, 1);
    let trap = tap.arm(|_, sql| sql.contains("CONSISTENT SNAPSHOT"), Moment::Before);
    let heard = tap.listen("SUM", || {
        scope(|scope| {
            let total = scope.spawn(|| reader.value(TOTAL));
            let held = trap.wait();
            sleep(PAUSE);
            scope.spawn(|| writer.run("COMMIT"));
            sleep(PAUSE);
            drop(held);
            assert_eq!(total.join().unwrap(), "400");
        })
    });
    let reads: Vec<_> = heard.iter().filter(|it| it.sql.starts_with("START")).collect();
    assert_eq!(reads.len(), 4, "{heard:#?}");
}

#[test]
fn a_small_scatter_takes_one_round_trip_and_keeps_its_warnings() {
    let (bed, tap) = tapped(Servers::Shared(1), "server.workers = 1");
    let query = |text: &str| format!("SELECT id FROM accounts WHERE CONCAT(id, '{text}') + 0 < 99 ORDER BY id");
    within_ten_seconds("the query has been quick once", || {
        let heard = tap.listen("CONCAT(id", || drop(bed.same(query("1"))));
        let reads: Vec<_> = heard.iter().filter(|it| it.sql != "ROLLBACK").collect();
        reads.iter().all(|it| it.flight == reads[0].flight)
    });
    let mut pair = bed.pair();
    pair.same(query("x"));
    let warnings = pair.same_as("SHOW WARNINGS", Order::Any, Detail::Values);
    assert_eq!(warnings.replies[0].rows.len(), 4);
}
