//! Temporary tables and named locks, which keep a server connection for as long as they last.

use std::thread;

use mysql_async::prelude::Queryable;
use shardcat_tests::{Bed, Client, Detail, NODES, Order, Pair, difference, runtime};

use crate::catlets::wait_for;

fn bed(toml: &str) -> Bed {
    let bed = Bed::new(&format!(
        "schemas.shop.tables.t = {{ nodes = {NODES:?}, key = 'id', plugin = 'mod' }}
         schemas.shop.tables.far = {{ node = 'dn3' }}
         {toml}"
    ));
    bed.load(
        "CREATE TABLE t (id INT PRIMARY KEY, n INT);
         CREATE TABLE far (id INT PRIMARY KEY);
         INSERT INTO t VALUES (1, 10), (2, 20), (3, 30), (4, 40);
         INSERT INTO far VALUES (2), (3)",
    );
    bed
}

/// Runs each line on both sides. It must fail if it starts with `!`, and else succeed.
#[track_caller]
pub fn same_lines(pair: &mut Pair, script: &str) {
    let mut faults = String::new();
    for line in script.lines().map(str::trim) {
        let [expected, actual] = [&mut pair.reference, &mut pair.proxy].map(|it| it.ask(line.trim_start_matches('!')));
        assert_eq!(expected.error.is_some(), line.starts_with('!'), "{line}: {:?}", expected.error);
        faults.extend(difference(&expected, &actual, Order::Any, Detail::Values).map(|it| format!("{line}\n{it}")));
    }
    assert!(faults.is_empty(), "{faults}");
}

#[test]
fn a_temporary_table_works_beside_sharded_ones() {
    same_lines(
        &mut bed("").pair(),
        "CREATE TEMPORARY TABLE tmp (id INT AUTO_INCREMENT PRIMARY KEY, n INT, note VARCHAR(9) DEFAULT '青竹')
        !CREATE TEMPORARY TABLE tmp (id INT)
        CREATE TEMPORARY TABLE IF NOT EXISTS tmp (id INT)
        INSERT INTO tmp (n) VALUES (20), (30), (99)
        SELECT LAST_INSERT_ID()
        !INSERT INTO tmp (id) VALUES (1)
        SELECT * FROM tmp WHERE id = 2
        SELECT tmp.id, t.id, note FROM tmp JOIN t USING (n)
        SELECT * FROM far WHERE id IN (SELECT id FROM tmp)
        SELECT id FROM t WHERE n NOT IN (SELECT n FROM tmp)
        INSERT INTO tmp (id, n) SELECT id + 10, n FROM t
        INSERT INTO t SELECT id + 100, n FROM tmp
        UPDATE t JOIN tmp ON tmp.id = t.id SET t.n = tmp.n + 1
        UPDATE tmp JOIN t ON tmp.id = t.id SET tmp.note = t.n
        DELETE FROM t WHERE id IN (SELECT id + 100 FROM tmp WHERE n = 20)
        SELECT * FROM t
        SET NAMES latin1
        ALTER TABLE tmp ADD COLUMN extra INT DEFAULT 7
        CREATE INDEX by_n ON tmp (n)
        SELECT * FROM tmp JOIN t USING (id)
        DESCRIBE tmp
        SHOW CREATE TABLE tmp
        SELECT COUNT(*) FROM information_schema.tables WHERE table_schema = DATABASE() AND table_type = 'BASE TABLE'
        TRUNCATE tmp
        SELECT * FROM tmp
        CREATE TEMPORARY TABLE alike LIKE t
        INSERT INTO alike SELECT * FROM t
        CREATE TEMPORARY TABLE sums AS SELECT id % 2 AS odd, SUM(n) AS total FROM t GROUP BY odd
        CREATE TEMPORARY TABLE copied SELECT * FROM sums
        SELECT * FROM copied, alike
        CREATE TEMPORARY TABLE from_far SELECT * FROM far
        SELECT * FROM from_far JOIN alike USING (id)
        DROP TABLE tmp, alike
        DROP TEMPORARY TABLE IF EXISTS sums, nothing, t
        !SELECT * FROM tmp
        !SELECT * FROM sums
        !DROP TEMPORARY TABLE t
        SELECT * FROM t",
    );
}

#[test]
fn a_temporary_table_takes_part_in_transactions() {
    same_lines(
        &mut bed("").pair(),
        "BEGIN
        UPDATE t SET n = 0
        CREATE TEMPORARY TABLE tmp (id INT PRIMARY KEY)
        INSERT INTO tmp VALUES (1)
        ROLLBACK
        SELECT * FROM tmp
        SELECT * FROM t
        BEGIN
        INSERT INTO far VALUES (9)
        INSERT INTO tmp VALUES (2), (9)
        UPDATE t SET n = n + 1
        SELECT * FROM tmp JOIN far USING (id)
        COMMIT
        SELECT * FROM tmp JOIN t USING (id)
        BEGIN
        DELETE FROM far
        DROP TEMPORARY TABLE tmp
        ROLLBACK
        SELECT * FROM far
        !SELECT * FROM tmp",
    );
}

#[test]
fn a_temporary_table_is_one_sessions_and_hides_a_real_one() {
    let bed = bed("server.workers = 1");
    let (mut first, mut second) = (bed.pair(), bed.pair());
    let point = "SELECT * FROM t WHERE id = ?";
    first.same_prepared(point, &[1.into()]);
    same_lines(&mut first, "SELECT * FROM t\nCREATE TEMPORARY TABLE t (id INT PRIMARY KEY, word TEXT)");
    same_lines(&mut first, "INSERT INTO t VALUES (1, 'mine')\nSELECT * FROM t\nCREATE TEMPORARY TABLE own (a INT)");
    first.same_prepared(point, &[1.into()]);
    same_lines(&mut second, "SELECT * FROM t\n!SELECT * FROM own\nCREATE TEMPORARY TABLE own (b TEXT)");
    for pair in [&mut first, &mut second] {
        pair.same("SELECT * FROM own");
    }
    same_lines(&mut first, "DROP TABLE t\nSELECT * FROM t\nCREATE TEMPORARY TABLE t (id INT)");
    for client in [&mut first.reference, &mut first.proxy] {
        runtime().block_on(client.driver().reset()).unwrap();
    }
    same_lines(&mut first, "!SELECT * FROM own\nSELECT * FROM t");
    // Whoever gets that connection next finds nothing on it.
    same_lines(&mut first, "CREATE TEMPORARY TABLE t (id INT)");
    drop(first);
    for _ in 0..5 {
        same_lines(&mut bed.pair(), "SELECT * FROM t\nCREATE TEMPORARY TABLE own (a INT)");
    }
}

/// Locks are a whole server's, which other tests share.
fn lock_names(bed: &Bed, script: &str) -> String {
    script.replace('#', &bed.backends.database("dn0"))
}

#[test]
fn named_locks_exclude_other_sessions() {
    let bed = bed("");
    let (mut first, mut second) = (bed.client(), bed.client());
    let ask = |client: &mut Client, sql: &str| client.rows(lock_names(&bed, sql)).concat().join(" ");
    assert_eq!(ask(&mut first, "SELECT GET_LOCK('#a', 0), GET_LOCK('#a', 0), GET_LOCK(CONCAT('#', 'b'), 0)"), "1 1 1");
    first.run("BEGIN; UPDATE t SET n = 0; ROLLBACK; SET NAMES latin1");
    assert_eq!(ask(&mut second, "SELECT GET_LOCK('#a', 0), IS_FREE_LOCK('#b'), RELEASE_LOCK('#a')"), "0 0 0");
    assert_eq!(ask(&mut second, "SELECT IS_FREE_LOCK('#c'), IS_USED_LOCK('#c'), RELEASE_LOCK('#c')"), "1 NULL NULL");
    assert_eq!(ask(&mut first, "SELECT RELEASE_LOCK('#a')"), "1");
    assert_eq!(ask(&mut second, "SELECT IS_USED_LOCK('#a') IS NOT NULL"), "1");
    thread::scope(|scope| {
        let waiter = scope.spawn(|| ask(&mut second, "SELECT GET_LOCK('#a', 100)"));
        first.run(lock_names(&bed, "DO RELEASE_LOCK('#a')"));
        assert_eq!(waiter.join().unwrap(), "1");
    });
    assert_eq!(ask(&mut first, "SELECT RELEASE_ALL_LOCKS(), IS_FREE_LOCK('#a'), IS_FREE_LOCK('#b')"), "1 0 1");

    first.run(lock_names(&bed, "BEGIN; DELETE FROM far; SET @name = '#d'; SET @got = GET_LOCK(@name, 0); COMMIT"));
    assert_eq!(ask(&mut second, "SELECT IS_FREE_LOCK('#d')"), "0");
    let prepared = first.execute("SELECT RELEASE_LOCK(?) = @got", &[lock_names(&bed, "#d").into()]);
    assert_eq!(prepared.into_result().unwrap().text(), [["Int(1)"]]);
    // It would be taken on whichever servers have the rows.
    assert!(first.error(lock_names(&bed, "SELECT GET_LOCK('#e', 0) FROM t")).is_refusal());
}

#[test]
fn named_locks_end_with_their_session() {
    let bed = bed("");
    let is_free = || bed.client().value(lock_names(&bed, "SELECT IS_FREE_LOCK('#')")) == "1";
    for ending in ["quit", "reset", "kill"] {
        let mut holder = bed.client();
        assert_eq!(holder.value(lock_names(&bed, "SELECT GET_LOCK('#', 0)")), "1");
        assert!(!is_free());
        match ending {
            "quit" => drop(holder),
            "reset" => drop(runtime().block_on(holder.driver().reset()).unwrap()),
            _ => drop(bed.client().run(format!("KILL {}", holder.driver().id()))),
        }
        wait_for(is_free);
    }
}

#[test]
fn a_session_learns_that_its_lock_was_lost() {
    let bed = bed("");
    let mut holder = bed.client();
    holder.run(lock_names(&bed, "DO GET_LOCK('#', 0)"));
    let mut server = bed.node("dn0");
    let connection = server.value(lock_names(&bed, "SELECT IS_USED_LOCK('#')"));
    server.run(format!("KILL {connection}"));
    wait_for(|| bed.node("dn0").value(lock_names(&bed, "SELECT IS_FREE_LOCK('#')")) == "1");
    // On one server the session ends with its locks, so it cannot go on as if it had them.
    assert!(holder.ask("UPDATE far SET id = id + 10").error.is_some());
    assert!(runtime().block_on(holder.driver().ping()).is_err());
}

#[test]
fn the_connection_is_given_back() {
    let bed = bed("server.workers = 1\ngroups.g0.max_connections = 2");
    let mut clients: Vec<Client> = (0..6).map(|_| bed.client()).collect();
    for script in [
        "DO GET_LOCK('#', 0); DO RELEASE_LOCK('#')",
        "DO GET_LOCK('#a', 0), GET_LOCK('#b', 0); DO RELEASE_ALL_LOCKS()",
        "CREATE TEMPORARY TABLE tmp (id INT); INSERT INTO tmp VALUES (1); DROP TABLE tmp",
        "BEGIN; CREATE TEMPORARY TABLE tmp (id INT); DROP TEMPORARY TABLE tmp; COMMIT",
    ] {
        clients.iter_mut().for_each(|client| drop(client.run(lock_names(&bed, script))));
    }
    clients[0].run(lock_names(&bed, "DO GET_LOCK('#', 0)"));
    for client in &mut clients[1..] {
        assert_eq!(client.value(lock_names(&bed, "SELECT GET_LOCK('#', 0)")), "0");
        assert_eq!(client.error("CREATE TEMPORARY TABLE tmp (a INT, a INT)").code, 1060);
    }
}

#[test]
fn a_temporary_table_gives_no_further_rights() {
    let bed = bed("[users.clerk]
        password = 'pw'
        grants.shop = { allow = ['select', 'insert', 'ddl'], tables.t = [] }
        [users.reader]
        password = 'pw'
        read_only = true");
    let login = |user| Client::connect(bed.proxy().opts().user(Some(user)).pass(Some("pw")));
    assert!(login("reader").ask("CREATE TEMPORARY TABLE tmp (id INT)").error.is_some());
    let mut clerk = login("clerk");
    clerk.run("CREATE TEMPORARY TABLE tmp (id INT, n INT)");
    for sql in [
        "CREATE TEMPORARY TABLE stolen SELECT * FROM t",
        "CREATE TEMPORARY TABLE stolen SELECT * FROM {dn0}.t",
        "CREATE TEMPORARY TABLE stolen LIKE t",
        "CREATE TEMPORARY TABLE {dn0}.stolen (id INT)",
        "INSERT INTO tmp SELECT * FROM t",
        "ALTER TABLE tmp RENAME TO t",
        "SELECT GET_LOCK((SELECT MAX(n) FROM t), 0)",
        "SELECT IS_FREE_LOCK((SELECT MAX(n) FROM {dn0}.t))",
    ] {
        assert!(clerk.ask(bed.backends.expand(sql)).error.is_some_and(|error| error.code != 0), "{sql}");
    }
    bed.same("SELECT * FROM t");
}
