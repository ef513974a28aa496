//! LOCK TABLES.

use std::thread;
use std::time::Duration;

use mysql_async::consts::Command::COM_QUERY;
use shardcat_tests::{Bed, Client, NODES, Raw, runtime};
use shardcat_wire::SqlError;

use crate::pinning::same_lines;

fn bed(toml: &str) -> Bed {
    let bed = Bed::new(&format!(
        "[schemas.shop.tables]
         t = {{ nodes = {NODES:?}, key = 'id', plugin = 'mod' }}
         u = {{ nodes = {NODES:?}, key = 'id', plugin = 'mod' }}
         {toml}"
    ));
    bed.load(
        "CREATE TABLE t (id INT PRIMARY KEY, n INT UNIQUE);
         CREATE TABLE u (id INT PRIMARY KEY);
         CREATE TABLE plain (id INT PRIMARY KEY);
         INSERT INTO t VALUES (1, 1), (2, 2), (3, 3), (4, 4)",
    );
    bed
}

#[test]
fn the_holder_may_use_only_what_it_locked() {
    same_lines(
        &mut bed("").pair(),
        "UNLOCK TABLES
        !LOCK TABLES nothing READ
        LOCK TABLES t WRITE, u READ LOCAL
        INSERT INTO t VALUES (5, 5), (6, 6), (7, 7)
        !INSERT INTO t VALUES (8, 1)
        UPDATE t SET id = id + 10 WHERE id = 1
        SELECT * FROM t LEFT JOIN u ON u.id = t.n
        SELECT COUNT(*) > 0 FROM information_schema.tables WHERE table_schema = DATABASE()
        !SELECT * FROM plain
        !SELECT * FROM plain WHERE id = 1
        !INSERT INTO plain VALUES (1)
        !INSERT INTO u VALUES (1)
        !DELETE FROM u
        !TRUNCATE u
        !DROP TABLE plain
        CREATE TEMPORARY TABLE tmp SELECT * FROM t
        SELECT * FROM tmp
        ALTER TABLE t ADD COLUMN extra INT
        SELECT * FROM t
        LOCK TABLE plain WRITE, t AS other READ
        INSERT INTO plain SELECT id FROM t AS other
        !SELECT * FROM u
        UNLOCK TABLE
        SELECT * FROM u",
    );
}

#[test]
fn locks_and_transactions_end_each_other() {
    same_lines(
        &mut bed("").pair(),
        "BEGIN
        INSERT INTO u VALUES (1), (2)
        UNLOCK TABLES
        ROLLBACK
        BEGIN
        INSERT INTO u VALUES (3), (4)
        LOCK TABLES t WRITE
        ROLLBACK
        !SELECT * FROM u
        BEGIN
        SELECT * FROM u
        SET autocommit = 0
        LOCK TABLES u WRITE
        INSERT INTO u VALUES (5), (6)
        ROLLBACK
        !SELECT * FROM t
        INSERT INTO u VALUES (7), (8)
        UNLOCK TABLES
        ROLLBACK
        SELECT * FROM u",
    );
}

#[test]
fn others_wait_for_a_lock() {
    let bed = bed("");
    let (mut holder, mut other) = (bed.pair(), bed.pair());
    same_lines(&mut other, "SET lock_wait_timeout = 1\nSELECT * FROM t WHERE id = 1");
    holder.same("LOCK TABLES t WRITE, u READ");
    same_lines(&mut other, "SELECT * FROM u\nINSERT INTO plain VALUES (1)\nLOCK TABLES u READ\nUNLOCK TABLES");
    thread::scope(|scope| {
        for sql in ["SELECT * FROM t WHERE id = 1", "INSERT INTO u VALUES (1)", "LOCK TABLES u WRITE", "TRUNCATE t"] {
            let mut waiter = bed.pair();
            scope.spawn(move || same_lines(&mut waiter, &format!("SET lock_wait_timeout = 1\n!{sql}")));
        }
    });

    let mut killed = Raw::connect(bed.proxy().opts(), false);
    killed.send(COM_QUERY, "SELECT * FROM t AS waits");
    crate::catlets::wait_for(|| bed.client().rows("SHOW PROCESSLIST").concat().concat().contains("waits"));
    bed.client().run(format!("KILL QUERY {}", killed.id));
    assert_eq!(SqlError::parse(&killed.read()).map(|error| error.code), Some(1317));

    thread::scope(|scope| {
        let reader = scope.spawn(|| bed.client().value("SELECT COUNT(*) FROM t"));
        thread::sleep(Duration::from_millis(200));
        holder.load("DELETE FROM t WHERE id > 1;\nUNLOCK TABLES");
        assert_eq!(reader.join().unwrap(), "1");
    });
}

#[test]
fn a_lock_waits_for_transactions_and_ends_with_its_session() {
    let bed = bed("");
    let (mut writer, mut locker) = (bed.pair(), bed.pair());
    same_lines(&mut writer, "BEGIN\nINSERT INTO u VALUES (1)");
    same_lines(&mut locker, "SET lock_wait_timeout = 1\n!LOCK TABLES u READ\nSELECT * FROM t");
    thread::scope(|scope| {
        let count = scope.spawn(|| bed.client().value("LOCK TABLES u READ; SELECT COUNT(*) FROM u"));
        thread::sleep(Duration::from_millis(200));
        writer.proxy.run("INSERT INTO u VALUES (2); COMMIT");
        assert_eq!(count.join().unwrap(), "2");
    });
    locker.proxy.run("SET lock_wait_timeout = 100; LOCK TABLES u WRITE");
    runtime().block_on(locker.proxy.driver().reset()).unwrap();
    writer.proxy.run("DELETE FROM u");
}

#[test]
fn a_write_lock_makes_read_and_update_atomic() {
    let bed = bed("");
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                let mut client = bed.client();
                for _ in 0..15 {
                    let next = client.value("LOCK TABLES u WRITE; SELECT COUNT(*) FROM u");
                    client.run(format!("INSERT INTO u VALUES ({next}); UNLOCK TABLES"));
                }
            });
        }
    });
    assert_eq!(bed.client().value("SELECT COUNT(*) FROM u"), "60");
}

#[test]
fn only_those_who_may_change_a_table_lock_it() {
    let bed = bed("[users.clerk]
        password = 'pw'
        grants.shop = { allow = ['select', 'insert'], tables = { t = ['select'], plain = [] } }
        [users.reader]
        password = 'pw'
        read_only = true");
    let login = |user| Client::connect(bed.proxy().opts().user(Some(user)).pass(Some("pw")));
    assert!(login("reader").ask("LOCK TABLES u READ").error.is_some());
    let mut clerk = login("clerk");
    for tables in ["t READ", "u READ, plain READ", "{dn0}.t WRITE"] {
        assert!(clerk.ask(bed.backends.expand(&format!("LOCK TABLES {tables}"))).error.is_some(), "{tables}");
    }
    clerk.run("LOCK TABLES u WRITE");
    assert_eq!(clerk.error("DELETE FROM u").code, 1142);
}
