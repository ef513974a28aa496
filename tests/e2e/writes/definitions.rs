//! DDL on all shards and copies.

use super::serve;

const TABLES: &str = "
    t = { ALL, key = 'id', plugin = 'mod' }
    u = { ALL, key = 't_id', plugin = 'mod' }
    other = { nodes = ['dn0', 'dn1'], key = 'id', plugin = 'mod' }
    kid = { parent = 'u', key = 'u_id', parent_key = 'id' }
    coded = { ALL, key = 'code', plugin = 'slots', collation = 'utf8mb4_general_ci' }
    g = { ALL, global = true }";
const T: &str = "CREATE TABLE t (id INT PRIMARY KEY, n INT, s VARCHAR(9));
    INSERT INTO t VALUES (1, 1, 'a'), (2, 2, 'A'), (3, NULL, 'b'), (4, NULL, 'c'), (6, 300, 'd')";

#[test]
fn ddl_that_stops_names_the_shards_and_finishes_when_run_again() {
    let bed = serve(TABLES, T);
    let alter = "ALTER TABLE t MODIFY n TINYINT, ADD INDEX (s)";
    let failure = bed.client().error(alter);
    assert!(failure.message.contains("dn2.t, dn3.t now differ"), "{failure}");
    bed.same("UPDATE t SET n = 100 WHERE id = 6");
    bed.client().run(alter);
    let expected = bed.node("dn3").rows("SHOW CREATE TABLE t");
    assert_eq!(expected[0][1].matches("KEY `s").count(), 1);
    for node in ["dn0", "dn1", "dn2"] {
        assert_eq!(bed.node(node).rows("SHOW CREATE TABLE t"), expected);
    }

    bed.node("dn1").run("ALTER TABLE t ADD a INT");
    let failure = bed.client().error("ALTER TABLE t ADD a INT, ADD b INT");
    assert!(failure.message.contains("dn1.t now differ"), "{failure}");
}

#[test]
fn a_new_unique_key_is_checked_across_shards() {
    let bed = serve(TABLES, T);
    for sql in [
        "ALTER TABLE t ADD UNIQUE (s)",
        "CREATE UNIQUE INDEX s ON t (s)",
        "ALTER TABLE t MODIFY s VARCHAR(9) UNIQUE",
        "ALTER TABLE t CHANGE s r CHAR(9) NOT NULL UNIQUE",
    ] {
        assert_eq!(bed.same(sql).error.unwrap().code, 1062);
    }
    bed.load("INSERT INTO t VALUES (5, 5, 'a');\nALTER TABLE t ADD UNIQUE (n), ADD mail CHAR(3) UNIQUE");
    assert_eq!(bed.same("INSERT INTO t (id, n) VALUES (7, 1)").error.unwrap().code, 1062);
    bed.refused("ALTER TABLE t ADD UNIQUE (s(2), n)");
}

#[test]
fn ddl_cannot_strand_rows_or_split_copies() {
    let script = "CREATE TABLE coded (code VARCHAR(9), n INT) CHARSET latin1;
        ALTER TABLE coded CONVERT TO CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci;
        INSERT INTO coded VALUES ('é', 1);
        CREATE TABLE other (id INT, n INT);
        INSERT INTO other VALUES (1, 1), (300, 1);
        ALTER TABLE other MODIFY id BIGINT;
        CREATE TABLE g (id INT PRIMARY KEY);
        INSERT INTO g VALUES (0)";
    let bed = serve(TABLES, script);
    for sql in [
        "ALTER TABLE coded CONVERT TO CHARACTER SET ascii",
        "ALTER TABLE coded DROP code",
        "ALTER TABLE other MODIFY id TINYINT",
        "ALTER TABLE other ADD serial_number INT AUTO_INCREMENT UNIQUE",
        "ALTER TABLE other ENGINE = MyISAM",
        "ALTER TABLE g ADD token CHAR(36) DEFAULT (UUID())",
        "ALTER TABLE g MODIFY id INT AUTO_INCREMENT",
    ] {
        bed.refused(sql);
    }
    bed.load("CREATE TABLE t (id INT, engine VARCHAR(9));\nALTER TABLE t ADD memory INT");
}

#[test]
fn foreign_keys_hold_between_tables_that_are_sharded_alike() {
    let bed = serve(TABLES, T);
    bed.load(
        "CREATE TABLE u (id INT PRIMARY KEY, t_id INT, FOREIGN KEY (t_id) REFERENCES t (id) ON DELETE CASCADE);
        CREATE TABLE kid (u_id INT, n INT, CONSTRAINT up FOREIGN KEY (u_id) REFERENCES u (id) ON DELETE CASCADE);
        INSERT INTO u VALUES (10, 1), (11, 2);
        INSERT INTO kid VALUES (10, 1), (10, 1), (11, 2)",
    );
    for sql in [
        "INSERT INTO u VALUES (12, 9)",
        "UPDATE u SET t_id = 9 WHERE id = 10",
        "UPDATE t SET id = 20 WHERE id = 1",
        "UPDATE u SET t_id = 3 WHERE id = 10",
        "UPDATE t SET id = 20 WHERE id = 1",
        "DELETE FROM t WHERE id = 2",
        "SELECT * FROM t JOIN u ON u.t_id = t.id JOIN kid ON kid.u_id = u.id",
        "SELECT * FROM kid",
    ] {
        bed.same(sql);
    }
    bed.cli(&["verify"]).ok();
    for sql in [
        "CREATE TABLE other (id INT, FOREIGN KEY (id) REFERENCES t (id))",
        "ALTER TABLE u ADD FOREIGN KEY (id) REFERENCES t (id)",
        "ALTER TABLE u ADD FOREIGN KEY (t_id) REFERENCES t (id) ON DELETE SET NULL",
    ] {
        bed.refused(sql);
    }
}

#[test]
fn a_table_is_created_from_a_query() {
    let bed = serve(TABLES, T);
    for sql in [
        "CREATE TABLE u (PRIMARY KEY (t_id)) AS SELECT n AS t_id FROM t WHERE n = 1 UNION ALL SELECT 1",
        "SELECT * FROM u",
        "CREATE TABLE other (extra INT DEFAULT 7) SELECT id + 1 AS id, s, n / 3 AS third FROM t ORDER BY id LIMIT 4",
        "CREATE TABLE IF NOT EXISTS other SELECT id FROM t",
        "SELECT * FROM other",
        "CREATE TABLE g AS (SELECT s, COUNT(*) AS n FROM t WHERE id > 1 GROUP BY s)",
        "SELECT * FROM g",
    ] {
        bed.same(sql);
    }
    bed.cli(&["verify"]).ok();
}

#[test]
fn maintenance_reports_on_the_logical_table() {
    let bed = serve(TABLES, &format!("{T};\nCREATE TABLE g (id INT)"));
    for sql in ["ANALYZE TABLE t", "OPTIMIZE LOCAL TABLE t, g", "CHECK TABLE t, g QUICK"] {
        let mut expected = bed.reference().rows(sql);
        expected.iter_mut().for_each(|row| row[0] = format!("shop.{}", row[0].split_once('.').unwrap().1));
        assert_eq!(bed.client().rows(sql), expected);
    }
    bed.node("dn2").run("DROP TABLE t");
    let report = bed.client().rows("CHECK TABLE t");
    assert!(report[report.len() - 1][3].ends_with("(dn2.t)"), "{report:?}");
}
