//! A transaction behaves as on one server, and costs no more than it must.

use std::collections::BTreeSet;

use shardcat_tests::{Client, Detail, Heard, Order, Servers, difference};

use super::*;

#[test]
fn control_statements_do_what_one_server_does() {
    let bed = filled();
    let scripts = [
        "BEGIN; +0; SAVEPOINT a; +2; SAVEPOINT b; +all; ROLLBACK TO b; ?; ROLLBACK TO A; ?; ROLLBACK TO b; +3; COMMIT",
        "BEGIN; SAVEPOINT a; +all; SAVEPOINT b; +2; SAVEPOINT a; +0; RELEASE SAVEPOINT b; ROLLBACK TO a; ?; ROLLBACK",
        "BEGIN; +2; SAVEPOINT a; SAVEPOINT b; SAVEPOINT a; +0; ROLLBACK TO a; ROLLBACK TO b; ROLLBACK TO a; COMMIT",
        "SAVEPOINT a; ROLLBACK TO a; RELEASE SAVEPOINT a; COMMIT; ROLLBACK",
        "SET autocommit = 0; +0; +2; ROLLBACK; ?; SAVEPOINT a; +3; ROLLBACK TO a; +all; SET autocommit = 1; ROLLBACK",
        "BEGIN; +0; +2; BEGIN; +1; +3; ROLLBACK",
        "BEGIN; +0; +2; CREATE TABLE other (id INT); ROLLBACK; DROP TABLE other",
        "BEGIN; +0; +2; COMMIT AND CHAIN; +all; ROLLBACK AND CHAIN; +3; ROLLBACK",
        "START TRANSACTION READ ONLY; ?; +0; +2; +all; COMMIT AND CHAIN; +2; COMMIT; +2",
        "SET TRANSACTION READ ONLY; +all; SET TRANSACTION READ ONLY; BEGIN; ?; +3; COMMIT; +all",
        "SET SESSION TRANSACTION READ ONLY; +all; START TRANSACTION READ WRITE; +0; +2; COMMIT; BEGIN; +2; ROLLBACK",
        "BEGIN; +0; SET SESSION TRANSACTION READ ONLY; +2; COMMIT; +2",
        "BEGIN; +0; SET TRANSACTION ISOLATION LEVEL SERIALIZABLE; COMMIT",
        "BEGIN; +0; INSERT INTO accounts VALUES (4, 1), (6, 1), (3, 1); ?; +2; COMMIT",
        "BEGIN; UPDATE accounts SET balance = IF(id = 3, NULL, 0); ?; +all; UPDATE accounts SET balance = IF(id = 3, NULL, 0); COMMIT",
        "INSERT INTO accounts VALUES (4, 1), (6, 1), (3, 1)",
        "BEGIN; SELECT balance FROM accounts WHERE id = 0 FOR UPDATE; +2; COMMIT",
        "SELECT balance FROM accounts ORDER BY id FOR UPDATE; START TRANSACTION WITH CONSISTENT SNAPSHOT; +all; COMMIT",
    ];
    for script in scripts {
        let mut pair = bed.pair();
        for step in script.split("; ") {
            pair.same(match step.strip_prefix('+') {
                Some("all") => "UPDATE accounts SET balance = balance + 7".to_owned(),
                Some(id) => add(id.parse().unwrap(), 1),
                None => step.replace('?', BALANCES),
            });
        }
        bed.same(BALANCES);
    }
}

#[test]
fn every_branch_has_the_isolation_level() {
    let bed = filled();
    let cases = [
        ("DO 0", "DO 0"),
        ("SET TRANSACTION ISOLATION LEVEL READ COMMITTED", "DO 0"),
        ("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED", "DO 0"),
        ("SET SESSION TRANSACTION ISOLATION LEVEL READ UNCOMMITTED", "DO 0"),
        ("DO 0", "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED"),
    ];
    for (before, inside) in cases {
        let (mut reader, mut writer) = (bed.pair(), bed.pair());
        for sql in [before, "BEGIN", "SELECT balance FROM accounts WHERE id = 0", inside, BALANCES] {
            reader.same(sql);
        }
        for sql in ["BEGIN", "UPDATE accounts SET balance = balance + 1", "COMMIT"] {
            writer.same(sql);
            reader.same(BALANCES);
            reader.same("SELECT balance FROM accounts WHERE id = 3");
        }
    }
}

#[test]
fn a_deadlock_across_servers_ends_one_transaction() {
    let bed = filled();
    let shared_lock = |id| format!("SELECT balance FROM accounts WHERE id = {id} LOCK IN SHARE MODE");
    for (round, lock) in [|id| add(id, 0), shared_lock].into_iter().enumerate() {
        let mut clients = [(bed.client(), 0, 2), (bed.client(), 2, 0)];
        for (client, first, _) in &mut clients {
            client.run("BEGIN");
            client.run(lock(*first));
        }
        let finish = |(client, _, second): &mut (Client, usize, usize)| {
            // An undetected deadlock would end at the lock timeout, with error 1205.
            let error = client.ask(add(*second, 1)).error;
            client.run("COMMIT");
            error.map(|error| (error.code, error.state))
        };
        let mut errors = std::thread::scope(|scope| {
            clients.each_mut().map(|client| scope.spawn(|| finish(client))).map(|thread| thread.join().unwrap())
        });
        errors.sort();
        assert_eq!(errors, [None, Some((1213, "40001".to_owned()))]);
        assert_eq!(clients[0].0.value(TOTAL), (401 + round).to_string());
    }
}

#[test]
fn busy_transactions_neither_starve_each_other_of_connections_nor_deadlock() {
    let bed = Bed::new(&format!(
        "{ACCOUNTS}server.workers = 1\ngroups.g0.max_connections = 4\ngroups.g1.max_connections = 4"
    ));
    bed.load(FILL);
    let work = |first: usize| {
        let mut client = bed.client();
        for order in ["", "ORDER BY balance", "", "ORDER BY balance"] {
            client.run(format!("BEGIN; SELECT balance FROM accounts WHERE id = {first}"));
            client.run(format!("SELECT balance FROM accounts WHERE id IN (0, 2) {order} FOR UPDATE"));
            client.run(format!("{}; {}; COMMIT", add(2, 1), add(0, -1)));
        }
    };
    std::thread::scope(|scope| (0..16).for_each(|client| drop(scope.spawn(move || work(client % 4)))));
    assert_eq!(bed.client().column(BALANCES), ["36", "100", "164", "100"]);
}

#[test]
fn a_procedure_may_end_the_transaction() {
    let bed = Bed::new(ACCOUNTS);
    bed.load(FILL);
    for mut server in [bed.node("dn0"), bed.reference()] {
        server.run("CREATE PROCEDURE finish() COMMIT");
        server.run("CREATE PROCEDURE give_up() BEGIN ROLLBACK; SIGNAL SQLSTATE '23000'; END");
    }
    let [finish, give_up] = ["finish", "give_up"].map(|name| format!("/*!mycat:dataNode=dn0*/ CALL {name}()"));
    let mut pair = bed.pair();
    for call in [&finish, &give_up] {
        for sql in ["SET autocommit = 0", &add(0, 1), call, &add(1, 1), "ROLLBACK", BALANCES] {
            let plain = sql.replace("/*!mycat:dataNode=dn0*/", "");
            let (expected, actual) = (pair.reference.ask(plain), pair.proxy.ask(sql));
            assert_eq!(difference(&expected, &actual, Order::Exact, Detail::Values), None, "{sql}");
        }
    }
    drop(pair);
    let mut client = bed.client();
    transfer(&mut client, 0, 2, 1);
    assert!(client.error(give_up).message.contains("now rolled back"));
    client.run("COMMIT");
    assert_eq!(client.column(BALANCES), ["101", "100", "100", "100"]);
}

fn round_trips(heard: &[Heard], group: usize) -> usize {
    heard.iter().filter(|it| it.group == group).map(|it| it.flight).collect::<BTreeSet<_>>().len()
}

#[test]
fn a_transaction_sends_no_more_than_it_must() {
    let (bed, tap) = tapped(Servers::Shared(2), "server.workers = 1");
    let mut client = bed.client();
    let mut run = |to: usize, marker: &str| {
        let whole = tap.listen("UPDATE", || transfer(&mut client, 0, to, 1));
        (whole, tap.listen(marker, || drop(client.run("COMMIT"))))
    };
    run(2, "COMMIT");

    let (body, commit) = run(1, "COMMIT");
    let verbs: Vec<_> = body.iter().chain(&commit).map(|it| it.sql.split(' ').next().unwrap()).collect();
    assert_eq!(verbs, ["START", "UPDATE", "UPDATE", "COMMIT"]);

    let (_, commit) = run(2, "COMMIT");
    assert_eq!((round_trips(&commit, 0), round_trips(&commit, 1)), (2, 2), "{commit:#?}");
}
