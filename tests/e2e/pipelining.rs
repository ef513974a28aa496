//! Point reads share connections, and no client can tell.

use std::collections::BTreeSet;
use std::sync::{Barrier, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use mysql_async::consts::Command;
use shardcat_tests::{Bed, Client, Raw, Servers, Setup};

const TABLES: &str = r#"
    server.workers = 1
    [schemas.shop.tables]
    things = { nodes = ["dn0", "dn1"], key = "id", plugin = "mod" }
    wide = { nodes = ["dn0", "dn1"], key = "id", plugin = "mod" }
    others = { nodes = ["dn0", "dn1"], key = "id", plugin = "mod" }
"#;

fn filled(setup: Setup<'_>) -> Bed {
    let bed = setup.serve(TABLES);
    let rows = (0..16).map(|id| format!("({id}, 0, 'é', '2024-06-01 12:00:00')")).collect::<Vec<_>>().join(", ");
    for table in ["things", "others"] {
        let columns = "id INT PRIMARY KEY, v INT, name VARCHAR(9) CHARSET utf8mb4, at TIMESTAMP NULL";
        bed.load(&format!("CREATE TABLE {table} ({columns});\nINSERT INTO {table} VALUES {rows}"));
    }
    bed
}

fn in_parallel(count: usize, work: impl Fn(usize) + Sync) {
    thread::scope(|scope| {
        (0..count).for_each(|id| {
            drop(scope.spawn({
                let work = &work;
                move || work(id)
            }))
        })
    });
}

/// The server's ids of the connections that wait for a lock on `things`.
fn wait_for_blocked(bed: &Bed, node: &mut Client) -> String {
    let database = bed.backends.database("dn0");
    let sql = format!(
        "SELECT id FROM information_schema.processlist WHERE state LIKE 'Waiting for table%' AND info LIKE '%{database}%' ORDER BY id"
    );
    std::iter::repeat_with(|| node.column(&sql)).find_map(|mut ids| ids.pop()).unwrap()
}

#[test]
fn many_clients_use_few_connections_and_each_gets_its_own_row() {
    let bed = filled(Setup { servers: Servers::Private(1), options: &["--log-output=TABLE"], ..Setup::default() });
    let mut node = bed.node("dn0");
    node.run("SET GLOBAL general_log = ON");
    in_parallel(16, |id| {
        let mut client = bed.client();
        (0..50)
            .for_each(|_| assert_eq!(client.value(format!("SELECT id FROM things WHERE id = {id}")), id.to_string()));
    });
    let threads = node.column("SELECT thread_id FROM mysql.general_log WHERE argument LIKE 'SELECT id FROM%things%'");
    let busiest =
        BTreeSet::from_iter(&threads).into_iter().map(|id| threads.iter().filter(|other| *other == id).count()).max();
    assert!(
        threads.len() >= 800 && busiest > Some(50),
        "{} reads, at most {busiest:?} on one connection",
        threads.len()
    );
}

#[test]
fn a_client_reads_its_own_last_write_under_its_own_settings() {
    let bed = filled(Setup::default());
    in_parallel(8, |id| {
        let mut pair = bed.pair();
        pair.same(format!("SET time_zone = '+0{}:00'", id % 3));
        pair.same(if id % 2 == 0 { "SET NAMES latin1" } else { "SET NAMES utf8mb4" });
        for _ in 0..20 {
            pair.same(format!("UPDATE things SET v = v + 1 WHERE id = {id}"));
            pair.same(format!("SELECT * FROM things WHERE id = {id}"));
        }
        pair.same(format!("SELECT v FROM things WHERE id = {id} AND name = 0"));
        assert_eq!(pair.proxy.rows("SHOW WARNINGS"), pair.reference.rows("SHOW WARNINGS"));
    });
}

#[test]
fn a_locked_table_holds_up_its_own_readers_only() {
    let bed = filled(Setup::default());
    let mut locker = bed.node("dn0");
    locker.run("LOCK TABLES things WRITE");
    thread::scope(|scope| {
        let blocked = scope.spawn(|| bed.client().value("SELECT id FROM things WHERE id = 2"));
        wait_for_blocked(&bed, &mut bed.node("dn0"));
        in_parallel(4, |id| {
            assert_eq!(bed.client().value(format!("SELECT id FROM others WHERE id = {id}")), id.to_string())
        });
        assert!(!blocked.is_finished());
        locker.run("UNLOCK TABLES");
        assert_eq!(blocked.join().unwrap(), "2");
    });
}

/// Deep enough for replies to be collected, and with sizes that make a guess at their bytes wrong.
#[test]
fn a_long_queue_of_unlike_replies_is_answered_and_outlasts_a_lock() {
    let bed = filled(Setup::default());
    bed.load(
        "CREATE TABLE wide (id INT PRIMARY KEY, v VARCHAR(4000));\nINSERT INTO wide VALUES (0, REPEAT('x', 4000))",
    );
    let (clients, longest) = (Barrier::new(24), Mutex::new(Duration::ZERO));
    in_parallel(24, |id| {
        let mut client = bed.client();
        for round in 0..100 {
            if round == 50 {
                clients.wait();
            }
            if (id, round) == (0, 50) {
                let mut locker = bed.node("dn0");
                locker.run("LOCK TABLES things WRITE");
                thread::scope(|scope| {
                    scope.spawn(|| assert_eq!(client.value("SELECT id FROM things WHERE id = 2"), "2"));
                    wait_for_blocked(&bed, &mut bed.node("dn0"));
                    thread::sleep(Duration::from_millis(200));
                    locker.run("UNLOCK TABLES");
                });
            }
            let asked = Instant::now();
            match round % 20 {
                19 => assert!(client.run("SELECT id FROM others WHERE id = 99").rows.is_empty()),
                _ => assert_eq!(client.value("SELECT v FROM wide WHERE id = 0").len(), 4000),
            }
            let mut longest = longest.lock().unwrap();
            *longest = asked.elapsed().max(*longest);
        }
    });
    println!("readers of other tables waited at most {:.1?}", longest.into_inner().unwrap());
}

#[test]
fn a_connection_that_is_killed_under_its_readers_gives_no_wrong_row() {
    let bed = filled(Setup { servers: Servers::Private(1), ..Setup::default() });
    thread::scope(|scope| {
        let readers = scope.spawn(|| {
            in_parallel(8, |id| {
                let mut client = bed.client();
                for _ in 0..200 {
                    match client.ask(format!("SELECT id FROM things WHERE id = {id}")).into_result() {
                        Ok(reply) => assert_eq!(reply.text(), [[id.to_string()]]),
                        Err(failure) => assert!([1317, 1429].contains(&failure.code), "{failure}"),
                    }
                }
            });
        });
        let mut node = bed.node("dn0");
        for verb in ["KILL QUERY", "KILL"].into_iter().cycle().take_while(|_| !readers.is_finished()) {
            for id in node.column("SELECT id FROM information_schema.processlist WHERE db = 'information_schema'") {
                node.ask(format!("{verb} {id}"));
            }
            thread::sleep(std::time::Duration::from_millis(5));
        }
    });
    bed.same("SELECT id FROM things WHERE id = 3");
}

#[test]
fn a_client_that_does_not_read_holds_up_nobody() {
    let bed = filled(Setup::default());
    // Together the replies overflow the sockets' buffers, so its session has to wait.
    let columns: String = (0..100).map(|column| format!(", c{column:060} CHAR(1) DEFAULT 'x'")).collect();
    bed.load(&format!("CREATE TABLE wide (id INT PRIMARY KEY{columns});\nINSERT INTO wide (id) VALUES (2)"));
    let mut slow = Raw::connect(bed.proxy().opts(), true);
    let count = 500;
    (0..count).for_each(|_| slow.send(Command::COM_QUERY, "SELECT * FROM wide WHERE id = 2"));
    in_parallel(4, |id| {
        let mut client = bed.client();
        (0..100)
            .for_each(|_| assert_eq!(client.value(format!("SELECT id FROM things WHERE id = {id}")), id.to_string()));
    });
    let rows = slow.replies().into_iter().filter(|packet| packet.starts_with(b"\x012") && packet.len() > 200);
    assert_eq!(rows.count(), count);
}
