//! A Catlet that misbehaves fails its own statement, by name, and hurts nothing else.

use std::io::ErrorKind;
use std::net::TcpListener;
use std::thread;

use shardcat_tests::Bed;

use crate::catlets::{acme, shop, told, wait_for};

const ONE_WORKER: &str = "[server]\nworkers = 1";

/// Each misdeed follows a write to every shard, once on its own and once inside a transaction that must survive.
#[track_caller]
fn check(bed: &Bed, misdeeds: &[(&str, &str)]) {
    let (mut client, mut other) = (bed.client(), bed.client());
    for (steps, cause) in misdeeds {
        for in_transaction in [false, true] {
            if in_transaction {
                client.run("BEGIN");
                client.run("UPDATE t SET n = 1 WHERE id = 1");
            }
            let message = client.error(told(&format!("do UPDATE t SET n = n + 5 | {steps}"))).message;
            assert!(message.contains("plugin `puppet`") && message.contains(cause), "{steps}: {message}");
            assert_eq!(client.value("SELECT SUM(n) FROM t"), u8::from(in_transaction).to_string(), "{steps}");
            client.run("ROLLBACK");
            // A connection that was still held would hold its locks.
            assert_eq!(other.column("SELECT n FROM t FOR UPDATE NOWAIT"), ["0"; 4], "{steps}");
        }
    }
    assert_eq!(client.value(told("version")), "1");
}

#[test]
fn endless_work_meets_the_deadline() {
    let bed = shop("");
    check(&bed, &[("spin", "deadline"), ("pester", "deadline")]);
    assert!(bed.client().error(told("route spin")).message.contains("deadline"));
}

#[test]
fn crashes_and_wrong_answers_name_their_cause() {
    let misdeeds = [
        ("grow", "memory limit"),
        ("recurse", "recursion is too deep"),
        ("trap", "crashed"),
        ("nodes dn9 SELECT 1", "no node `dn9`"),
        ("ragged", "3 cells do not make rows of 2 columns"),
        ("short", "the lengths add up to 4"),
        ("version | version", "columns twice"),
        ("cursor", "cursor 99 is not open"),
        ("inject 1 OR 1", "not a number"),
        ("try COMMIT", "not a SELECT, INSERT, UPDATE or DELETE"),
        ("try DROP TABLE t", "not a SELECT, INSERT, UPDATE or DELETE"),
        ("try SELECT 1; COMMIT", "more than one statement"),
    ];
    let bed = shop("");
    check(&bed, &misdeeds);
    assert!(bed.client().error(told("route do SELECT 1")).message.contains("`route` may not query"));
    assert!(bed.client().error(told("route to dn9")).message.contains("no node `dn9`"));
}

#[test]
fn endless_output_is_cut_off() {
    check(&shop(""), &[("gush", "256 MiB of rows")]);
}

#[test]
fn a_flood_of_queries_is_cut_off() {
    check(&shop(""), &[("flood SELECT 1", "10000 queries"), ("hoard SELECT id FROM t", "64 open queries")]);
}

#[test]
fn files_sockets_and_other_schemas_are_out_of_reach() {
    let bed = shop("");
    let file = bed.scratch.write("note.txt", "private").unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (read, connect) =
        (format!("read {}", file.display()), format!("connect {}", listener.local_addr().unwrap().port()));
    let physical = format!("do SELECT id FROM {}.t", bed.node("dn1").value("SELECT DATABASE()"));
    let load_file = format!("do SELECT LOAD_FILE('{}')", file.display());
    let misdeeds = [
        (&read[..], "cannot read"),
        (&connect, "cannot connect"),
        (&load_file, "may not read a server's files"),
        ("try SELECT id FROM secret.vault", "Access denied"),
        ("nodes dn3,dn3 SELECT id FROM secret.vault", "Access denied"),
        (&physical, "doesn't exist"),
    ];
    check(&bed, &misdeeds);
    listener.set_nonblocking(true).unwrap();
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn no_state_passes_between_users() {
    let bed = shop(ONE_WORKER);
    let (mut app, mut acme) = (bed.client(), acme(&bed));
    assert_eq!(app.value(told("remember mine")), "");
    assert_eq!(acme.value(told("remember theirs")), "");
    assert_eq!(app.value(told("remember")), "mine");
}

#[test]
fn the_worker_serves_others_while_a_catlet_spins() {
    let bed = shop(ONE_WORKER);
    let (mut spinner, mut other) = (bed.client(), bed.client());
    let spinning = thread::spawn(move || spinner.error(told("log spinning | spin")));
    wait_for(|| bed.log().contains("spinning"));
    for _ in 0..5 {
        assert_eq!(other.value(told("show SELECT COUNT(id) FROM t")), "4");
    }
    assert!(!spinning.is_finished());
    assert!(spinning.join().unwrap().message.contains("deadline"));
}

#[test]
fn a_catlet_cannot_ignore_kill() {
    let bed = shop("");
    let (mut blocker, mut client) = (bed.client(), bed.client());
    blocker.run("BEGIN");
    blocker.run("UPDATE t SET n = 1 WHERE id = 1");
    let id = client.value("SELECT CONNECTION_ID()");
    let stubborn = thread::spawn(move || client.error(told("log begun | flood UPDATE t SET n = 2 WHERE id = 1")));
    wait_for(|| bed.log().contains("begun"));
    bed.client().run(format!("KILL QUERY {id}"));
    assert_eq!(stubborn.join().unwrap().code, 1317);
}
