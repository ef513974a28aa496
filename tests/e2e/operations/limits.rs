//! Blocks, limits, timeouts, and the record of what ran.

use std::thread::scope;

use super::*;

const BLOCKED: u16 = 1148;
const OVER_LIMIT: u16 = 1226;
const TIMED_OUT: u16 = 3024;

/// Sends reads until one is refused, and checks that they are admitted again later.
#[track_caller]
fn assert_rate_is_limited(client: &mut Client, sql: &str) {
    let failure = (0..200).find_map(|_| client.ask(sql).error).expect("a refusal");
    assert!(failure.code == OVER_LIMIT && failure.message.contains("5 statements a second"), "{failure}");
    wait_until("the rate allows another", || client.ask(sql).error.is_none());
}

/// While one statement waits for a lock, a second of its shape is refused.
#[track_caller]
fn assert_one_runs_at_a_time(bed: &Bed, marker: u32) {
    let (mut node, mut first, mut second) = (bed.node("dn0"), bed.client(), bed.client());
    node.run("BEGIN; SELECT * FROM place FOR UPDATE");
    scope(|scope| {
        scope.spawn(|| first.run(format!("UPDATE place SET server = 0 WHERE id < {marker}")));
        wait_for_statement(bed, &marker.to_string(), true);
        let refused = second.ask("UPDATE place SET server = 0 WHERE id < 0").error;
        node.run("COMMIT");
        assert!(
            refused.as_ref().is_some_and(|it| it.code == OVER_LIMIT && it.message.contains("at once")),
            "{refused:?}"
        );
    });
    second.run("UPDATE place SET server = 0 WHERE id < 0");
}

#[test]
fn a_shape_is_blocked_in_every_spelling_until_it_is_unblocked() {
    let mut bed = plain("");
    let (mut admin, mut client) = (bed.admin(), bed.client());
    let prepared = "SELECT server FROM place WHERE id = ?";
    client.run(READ);
    assert!(client.execute(prepared, &[1.into()]).error.is_none());
    admin.run("BLOCK 'SELECT server FROM place WHERE id = 7'");
    for sql in [READ, "select  server from place /* again */ where id=2", "SELECT server FROM place WHERE id = '3'"] {
        assert_fails(&mut client, sql, BLOCKED, "block");
    }
    assert_eq!(client.execute(prepared, &[1.into()]).error.map(|it| it.code), Some(BLOCKED));
    client.run("SELECT id FROM place WHERE id = 1");
    let [block] = &records(&mut admin, "SHOW BLOCKS")[..] else { panic!("one block") };
    assert_eq!(block["refused"], "4");

    bed.restart();
    assert_fails(&mut bed.client(), READ, BLOCKED, "block");
    bed.cli(&["admin", &format!("UNBLOCK '{}'", block["digest"])]).ok();
    bed.same(READ);
    assert!(bed.admin().rows("SHOW BLOCKS").is_empty());
}

#[test]
fn rate_and_concurrency_are_limited_by_shape_user_and_server() {
    let bed = plain("");
    let (mut admin, mut client) = (bed.admin(), bed.client());
    admin.run(format!("LIMIT '{READ}' PER_SECOND 5"));
    assert_rate_is_limited(&mut client, READ);
    (0..50).for_each(|_| drop(client.run("SELECT id FROM place")));
    admin.run("LIMIT 'UPDATE place SET server = 1 WHERE id < 1' CONCURRENT 1");
    assert_one_runs_at_a_time(&bed, 918_273_001);
    for block in records(&mut admin, "SHOW BLOCKS") {
        admin.run(format!("UNBLOCK '{}'", block["digest"]));
    }

    for (scope, marker) in [("users.app", 918_273_002), ("groups.g0", 918_273_003)] {
        reload(&bed, &format!("limits.{scope}.per_second = 5"));
        assert_rate_is_limited(&mut client, READ);
        reload(&bed, &format!("limits.{scope}.concurrent = 1"));
        assert_one_runs_at_a_time(&bed, marker);
    }
}

#[test]
fn a_limit_never_keeps_a_transaction_from_ending() {
    let bed = plain("");
    let mut client = bed.client();
    for (scope, id) in [("users.app", 1), ("groups.g0", 2)] {
        reload(&bed, &format!("limits.{scope}.per_second = 5"));
        client.run(format!("BEGIN; INSERT INTO events VALUES ({id})"));
        assert_eq!((0..200).find_map(|_| client.ask(READ).error).map(|it| it.code), Some(OVER_LIMIT));
        client.run("COMMIT");
    }
    assert_eq!(bed.node("dn0").column("SELECT id FROM events"), ["1", "2"]);
}

#[test]
fn statements_idle_clients_and_idle_transactions_time_out() {
    let bed = plain("");
    let (mut client, mut node) = (bed.client(), bed.node("dn0"));
    reload(&bed, "limits.statement_timeout_ms = 500");
    node.run("BEGIN; SELECT * FROM place FOR UPDATE");
    assert_fails(&mut client, "UPDATE place SET server = 918273004", TIMED_OUT, "statement_timeout_ms");
    wait_for_statement(&bed, "918273004", false);
    node.run("COMMIT");
    assert_eq!(node.value(READ), "0");
    assert_eq!(client.value(READ), "0");

    reload(&bed, "limits.users.app.idle_transaction_timeout_ms = 300");
    let mut idle = bed.client();
    client.run("BEGIN; UPDATE place SET server = 5");
    assert_eq!(node.value("SELECT server FROM place FOR UPDATE"), "0");
    client.error("COMMIT");
    idle.run(READ);

    reload(&bed, "limits.idle_timeout_ms = 300\nlimits.users.admin.idle_timeout_ms = 0");
    let (mut idle, mut admin) = (bed.client(), bed.admin());
    let id = idle.driver().id().to_string();
    wait_until("the idle client is gone", || records(&mut admin, "show @@connection").iter().all(|it| it["Id"] != id));
    idle.error(READ);
}

#[test]
fn shapes_shards_and_slow_statements_are_recorded() {
    let sharded = "schemas.shop.tables.events = { nodes = ['dn0', 'dn2'], key = 'id', plugin = 'mod' }\n";
    let bed = plain(&format!("{sharded}monitor.slow_ms = 200"));
    let (mut admin, mut client) = (bed.admin(), bed.client());
    for id in [1, 2, 3, 5, 5] {
        client.ask(format!("INSERT INTO events VALUES ({id})"));
    }
    let slow = "SELECT SLEEP(0.25), 'private' FROM place";
    client.run(slow);

    let shapes = records(&mut admin, "SHOW SHAPES");
    let insert = shapes.iter().find(|row| row["shape"].to_lowercase().starts_with("insert into events")).unwrap();
    assert_eq!([&insert["count"], &insert["errors"]], ["5", "1"]);
    let mut statements = |node| record(&mut admin, "SHOW SHARDS", "node", node)["statements"].parse::<u32>().unwrap();
    assert_eq!(statements("dn2"), 4);

    let logged = |text: &str| text.to_lowercase().contains("sleep");
    let entries = records(&mut admin, "SHOW SLOW");
    let entry = entries.iter().find(|entry| logged(&entry["statement"])).unwrap();
    assert!(entry["user"] == "app" && entry["ms"].parse::<f64>().unwrap() >= 250.0, "{entry:?}");
    assert!(logged(&bed.log()) && !format!("{}{entries:?}{shapes:?}", bed.log()).contains("private"));

    reload(&bed, &format!("{sharded}monitor = {{ slow_ms = 200, slow_literals = true }}"));
    client.run(slow);
    record(&mut admin, "SHOW SLOW", "statement", slow);
}
