//! Writes whose rows are hard to place, to carry or to count.

use std::sync::Barrier;

use shardcat_tests::{Bed, Detail, Order};

use super::{serve, write_difference};

const T: &str = "t = { ALL, key = 'id', plugin = 'mod' }\n";

/// Runs each line on both sides, with its warnings.
#[track_caller]
pub(super) fn same_writes(bed: &Bed, script: &str) {
    let mut pair = bed.pair();
    for sql in script.lines().map(str::trim) {
        if sql.starts_with("SELECT") {
            pair.same_as(sql, Order::Any, Detail::Values).into_result().expect(sql);
        } else if let Some(found) = write_difference(&mut pair, sql) {
            panic!("{sql}\n{found}");
        } else {
            let [expected, actual] = [&mut pair.reference, &mut pair.proxy].map(|client| {
                // Some messages name the database, which differs.
                let plain = |row: Vec<String>| row.join(" ").split('`').step_by(2).collect::<String>();
                client.rows("SHOW WARNINGS").into_iter().map(plain).collect::<Vec<_>>()
            });
            // The proxy keeps only the error of a statement that fails.
            let error = expected.iter().position(|row| row.starts_with("Error"));
            assert_eq!(actual, error.map_or(&expected[..], |at| &expected[at..=at]), "{sql}");
        }
    }
    bed.cli(&["verify"]).ok();
}

#[test]
fn lenient_modes_and_defaults_place_rows_by_what_is_stored() {
    let tables = format!("{T}b = {{ ALL, key = 'k', plugin = 'slots' }}\nmade = {{ ALL, key = 'k', plugin = 'mod' }}");
    let script = "CREATE TABLE t (id TINYINT PRIMARY KEY, u INT NOT NULL UNIQUE, n TINYINT NOT NULL);
        CREATE TABLE b (k VARBINARY(4) DEFAULT 'xy', n INT);
        CREATE TABLE made (n INT, k INT AS (n * 3) STORED)";
    same_writes(
        &serve(&tables, script),
        "INSERT INTO t VALUES (1, 1, 1), (2, 2, 300), (3, 3, 'x')
        INSERT INTO t (u, n) VALUES (1, 1)
        SET sql_mode = ''
        INSERT INTO t VALUES (1, 1, 1), (2, 2, 300), (3, 3, 400), (5, 5, 500)
        INSERT INTO t VALUES (6, 6, NULL), (7, 7, 1)
        INSERT INTO t (u, n) VALUES (8, 1)
        INSERT INTO t VALUES (9, NULL, 1), (300, 10, 1)
        INSERT INTO t VALUES (10, NULL, 1), (11, 11, 1)
        INSERT INTO t VALUES (12, id + 1, 1)
        UPDATE t SET id = -500 WHERE id = 1
        SELECT * FROM t
        INSERT INTO b (n) VALUES (1)
        SELECT * FROM b WHERE k = 'xy'
        INSERT INTO made (n) VALUES (1), (2), (3)
        UPDATE made SET n = n + 1
        SELECT * FROM made WHERE k = 9",
    );
}

#[test]
fn moved_and_copied_values_keep_every_bit() {
    let columns = "(id INT PRIMARY KEY, f FLOAT, d DOUBLE, n DECIMAL(40, 10), b BIT(12), y YEAR, day DATE, at TIMESTAMP(3) NULL, \
        t TIME(2), raw BLOB, j JSON, e ENUM('', '2', '1'), s SET('a', 'b'), gbk VARCHAR(4) CHARSET gbk, z INT(5) ZEROFILL, \
        stamp TIMESTAMP NULL ON UPDATE CURRENT_TIMESTAMP)";
    let script = format!("CREATE TABLE t {columns};\nCREATE TABLE u {columns}");
    same_writes(
        &serve(&format!("{T}u = {{ nodes = ['dn0', 'dn1', 'dn2'], key = 'id', plugin = 'mod' }}"), &script),
        r#"SET sql_mode = '', time_zone = '+08:00', timestamp = 1700000000
        INSERT INTO t VALUES (1, 1.2345678, 1e-300, 1.0000000001, 2049, 0, '2024-00-00', '2024-01-01 01:02:03.456', '-800:00:00.5', x'00ff27', '{"a": [1.0, "é\\\\"]}', '1', 'b', '中文', 5, NULL)
        INSERT INTO t (id, e, at) VALUES (2, 'bad', 0), (3, '', NULL)
        SET NAMES latin1
        UPDATE t SET id = id + 5
        INSERT INTO u SELECT * FROM t WHERE id <> 7 ORDER BY id
        UPDATE u JOIN t ON t.id = 6 SET u.f = t.f, u.at = t.at, u.gbk = t.gbk, u.b = t.b, u.j = t.j, u.e = t.e, u.z = t.day WHERE u.id = 8
        SET NAMES utf8mb4
        SELECT *, f + 0e0, e + 0 FROM t
        SELECT *, f + 0e0, e + 0 FROM u"#,
    );
}

#[test]
fn insert_ids_are_those_of_the_rows_that_were_stored() {
    let script = "CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, u INT UNIQUE, n INT);
        CREATE TABLE o (id INT AUTO_INCREMENT PRIMARY KEY, k INT, u INT, n INT, UNIQUE (k, u))";
    let bed = serve(&format!("{T}o = {{ ALL, key = 'k', plugin = 'mod' }}"), script);
    let mut client = bed.client();
    for (table, columns, row) in [("t", "u", ""), ("o", "k, u", "1, ")] {
        let mut write = |verb: &str, values: [u8; 2], tail: &str| {
            let sql = format!("{verb} {table} ({columns}) VALUES ({row}{}), ({row}{}) {tail}", values[0], values[1]);
            let reported = client.run(&sql).last_insert_id.unwrap().to_string();
            assert_eq!(client.value("SELECT LAST_INSERT_ID()"), reported, "{sql}");
            client.value(format!("SELECT u FROM {table} WHERE id = {reported}"))
        };
        assert_eq!(write("INSERT", [1, 2], ""), "1");
        assert_eq!(write("INSERT IGNORE", [1, 3], ""), "3");
        assert_eq!(write("INSERT", [2, 4], "ON DUPLICATE KEY UPDATE n = 1"), "4");
        assert_eq!(write("REPLACE", [4, 5], ""), "4");
        client
            .run(format!("INSERT {table} ({columns}) VALUES ({row}3) ON DUPLICATE KEY UPDATE id = LAST_INSERT_ID(id)"));
        assert_eq!(client.value(format!("SELECT u FROM {table} WHERE id = LAST_INSERT_ID()")), "3");
        client.run(format!("UPDATE {table} SET id = 5000 WHERE u = 1"));
        assert!(client.run(format!("INSERT {table} ({columns}) VALUES ({row}9)")).last_insert_id > Some(5000));
    }
}

#[test]
fn copies_stay_identical() {
    let tables =
        "g = { ALL, global = true }\nr = { ALL, key = 'id', plugin = 'ring', properties = { replication = 3 } }";
    let columns = "(id INT AUTO_INCREMENT PRIMARY KEY, token CHAR(36) DEFAULT (UUID()), x DOUBLE, \
        at DATETIME(6) DEFAULT CURRENT_TIMESTAMP(6) ON UPDATE CURRENT_TIMESTAMP(6))";
    let bed = serve(tables, &format!("CREATE TABLE g {columns};\nCREATE TABLE r {columns}"));
    for table in ["g", "r"] {
        bed.load(
            &"INSERT INTO T (x) VALUES (RAND()), (1), (2);
            INSERT INTO T (token, x) SELECT UUID(), RAND() FROM T;
            UPDATE T SET x = RAND(), token = DEFAULT;
            UPDATE T SET x = 5 LIMIT 2;
            UPDATE T SET at = SYSDATE(6) WHERE id = 1;
            UPDATE T SET x = (@last := x + 1) ORDER BY id;
            INSERT INTO T (id) VALUES (1), (2) ON DUPLICATE KEY UPDATE token = UUID();
            REPLACE INTO T (id, token, at) VALUES (3, 'fixed', NOW(6));
            DELETE FROM T ORDER BY RAND() LIMIT 1"
                .replace(" T ", &format!(" {table} "))
                .replace(" T;", &format!(" {table};")),
        );
    }
    bed.cli(&["verify"]).ok();
}

#[test]
fn statements_that_read_other_shards() {
    let script = "CREATE TABLE t (id INT PRIMARY KEY, n INT, s VARCHAR(9));
        CREATE TABLE u (id INT PRIMARY KEY, n DECIMAL(12, 8));
        INSERT INTO t VALUES (1, 10, 'a'), (2, 20, '2'), (3, 30, 'c'), (4, 0, 'd')";
    let bed = serve(&format!("{T}u = {{ nodes = ['dn0', 'dn1', 'dn2'], key = 'id', plugin = 'mod' }}"), script);
    same_writes(
        &bed,
        "SET sql_select_limit = 1
        INSERT INTO u SELECT id, n FROM t WHERE id < 3
        INSERT INTO u SELECT id, n FROM t WHERE id < 0
        INSERT INTO u SELECT id FROM t
        INSERT INTO u SELECT id + 10, 1 / n FROM t
        INSERT INTO u SELECT id + 40, n / 3 AS third FROM t ORDER BY third DESC
        INSERT INTO u SELECT t.id, 5 FROM t ORDER BY t.id ON DUPLICATE KEY UPDATE n = u.n + LENGTH(t.s) + VALUES(n)
        INSERT INTO u (SELECT id + 20, n FROM t WHERE id = 1) UNION (SELECT id + 20, n FROM t WHERE id > 2)
        INSERT INTO u SET id = (SELECT SUM(n) FROM t), n = EXISTS (SELECT 1 FROM t WHERE n = 30)
        INSERT INTO u VALUES (1, 1) ON DUPLICATE KEY UPDATE n = n + (SELECT COUNT(*) FROM t)
        SET sql_select_limit = DEFAULT, @rank = 0
        UPDATE t SET n = (@rank := @rank + 1) ORDER BY id DESC
        SELECT @rank
        UPDATE t, u SET t.s = 'both', u.n = 0 WHERE u.id = t.n AND t.id > 2
        UPDATE t JOIN (SELECT MAX(id) AS top FROM u) d SET n = top + n, s = id > ANY (SELECT u.n FROM u) WHERE id = 1
        UPDATE t SET id = id + 1 WHERE s = 2 AND id < 3 ORDER BY id DESC
        SELECT * FROM t
        SELECT * FROM u
        DELETE t, u FROM t JOIN u ON u.id = t.id + 1
        DELETE FROM u WHERE id > 1 ORDER BY id LIMIT 1 RETURNING *, n + 1
        INSERT INTO u VALUES (70, 1), (71, 2) RETURNING *
        SELECT * FROM t
        SELECT * FROM u"
            .lines()
            .filter(|sql| !sql.contains("RETURNING") || bed.reference().value("SELECT VERSION()").contains("MariaDB"))
            .collect::<Vec<_>>()
            .join("\n")
            .as_str(),
    );
}

#[test]
fn a_failure_undoes_every_batch_of_a_large_insert() {
    let script = "CREATE TABLE t (id INT PRIMARY KEY, s TEXT);
        CREATE TABLE u (id INT PRIMARY KEY, s TEXT);
        INSERT INTO t VALUES (0, REPEAT('x', 40000));
        INSERT INTO u VALUES (31, '')";
    let doubling: String =
        [1, 2, 4, 8, 16].map(|step| format!("INSERT INTO t SELECT id + {step}, s FROM t\n")).concat();
    same_writes(
        &serve(&format!("{T}u = {{ nodes = ['dn0', 'dn1', 'dn2'], key = 'id', plugin = 'mod' }}"), script),
        &(doubling
            + "BEGIN
            INSERT INTO u VALUES (100, '')
            INSERT INTO u SELECT * FROM t ORDER BY id
            COMMIT
            SELECT id FROM u
            UPDATE t SET id = id + 101
            SELECT SUM(id), SUM(LENGTH(s)) FROM t"),
    );
}

#[test]
fn racing_clients_share_one_row_for_each_unique_value() {
    const CLIENTS: usize = 4;
    const VALUES: usize = 12;
    let bed = serve(T, "CREATE TABLE t (id INT PRIMARY KEY, u INT UNIQUE, n INT)");
    let barrier = Barrier::new(CLIENTS);
    let race = |number: usize| {
        let mut client = bed.client();
        let write = |value: usize| {
            let upsert = if value.is_multiple_of(2) { "ON DUPLICATE KEY UPDATE n = n + 1" } else { "" };
            barrier.wait();
            let answer =
                client.ask(format!("INSERT INTO t VALUES ({}, {value}, 1) {upsert}", value * CLIENTS + number));
            answer.error.map(|error| error.code)
        };
        (0..VALUES).filter_map(write).collect::<Vec<_>>()
    };
    let errors = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..CLIENTS).map(|number| scope.spawn(move || race(number))).collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect::<Vec<_>>()
    });
    assert_eq!(errors, [1062; VALUES / 2 * (CLIENTS - 1)]);
    assert_eq!(bed.client().column("SELECT n FROM t ORDER BY u"), ["4", "1"].repeat(VALUES / 2));
}

#[test]
fn a_trusted_key_is_not_looked_for() {
    let bed =
        serve("t = { ALL, key = 'id', plugin = 'mod', trusted_keys = ['U'] }", "CREATE TABLE t (id INT, u INT UNIQUE)");
    assert_eq!(bed.client().run("INSERT INTO t VALUES (1, 1), (2, 1)").affected_rows, 2);
}

#[test]
fn a_delete_may_name_its_target_by_an_alias() {
    let script = "CREATE TABLE t (id INT PRIMARY KEY, n INT);
        CREATE TABLE plain (id INT);
        INSERT INTO t VALUES (1, 1), (2, 2), (3, 3), (4, 4), (5, 5), (6, 6), (7, 7), (8, 8);
        INSERT INTO plain VALUES (1), (2), (3)";
    same_writes(
        &serve(T, script),
        "DELETE a FROM t a WHERE a.id = 1
        DELETE a.* FROM t AS a WHERE a.n = 2
        DELETE FROM a USING t a WHERE id = 3
        DELETE t FROM t WHERE t.id = 4
        DELETE a FROM t a JOIN t b ON a.id = b.id WHERE b.id = 5
        DELETE b FROM t a
        DELETE p FROM plain p WHERE p.id = 1
        DELETE p FROM plain p JOIN plain q ON q.id = p.id + 1
        SELECT * FROM plain
        SELECT * FROM t
        DELETE a FROM t a",
    );
}

#[test]
fn staged_update_sets_the_on_update_timestamp_of_a_table_with_a_binary_default() {
    let script = "CREATE TABLE t (id INT PRIMARY KEY, b VARBINARY(4) DEFAULT x'61', at TIMESTAMP NULL ON UPDATE NOW());
        INSERT INTO t (id) VALUES (1), (2)";
    same_writes(&serve(T, script), "SET timestamp = 1700000000\nUPDATE t SET id = id + 4 ORDER BY id\nSELECT * FROM t");
}

#[test]
fn insert_with_a_subquery_can_be_prepared() {
    let bed = serve(
        &format!("{T}u = {{ ALL, key = 'id', plugin = 'mod' }}"),
        "CREATE TABLE t (id INT, n INT);\nCREATE TABLE u (id INT)",
    );
    let answer = bed.pair().same_prepared("INSERT INTO t VALUES (?, (SELECT COUNT(*) FROM u))", &[1.into()]);
    assert_eq!(answer.into_result().map(|reply| reply.affected_rows), Ok(1));
}
