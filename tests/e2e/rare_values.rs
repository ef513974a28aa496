//! Reads of values, types and names for which a shortcut of Merge, Gather or share-join would be wrong.

use shardcat_testbed::Flavor;
use shardcat_tests::{Bed, Detail, Order, install, statements};

const TABLES: &str = "
    [schemas.shop.tables]
    t = { nodes = ['dn$0-3'], key = 'id', plugin = 'mod' }
    u = { nodes = ['dn$0-3'], key = 'id', plugin = 'mod' }
";

/// Each statement must succeed with one server's rows.
#[track_caller]
fn compare_script(bed: &Bed, script: &str) {
    for sql in statements(script) {
        let order = if sql.contains("ORDER BY") || sql.contains("LIMIT") { Order::Exact } else { Order::Any };
        bed.same_as(&sql, order, Detail::Values).into_result().expect(&sql);
    }
}

#[test]
fn a_gather_keeps_invisible_columns_invisible_and_zeros_signed() {
    compare_script(
        &Bed::new(TABLES),
        "CREATE TABLE t (id INT PRIMARY KEY, g INT, d DOUBLE, deleted INT DEFAULT 7 INVISIBLE, KEY (g, deleted));
         INSERT INTO t (id, g, d) VALUES (1, 1, -0e0), (2, 2, 0), (3, 1, 1);
         SELECT * FROM t WHERE g IN (SELECT g FROM t);",
    );
}

#[test]
fn collations_whose_weights_mislead_sort_and_group_as_on_one_server() {
    compare_script(
        &Bed::new(TABLES),
        "CREATE TABLE t (id INT PRIMARY KEY, big VARCHAR(9) CHARSET big5, baltic VARCHAR(9) CHARSET latin7,
           czech VARCHAR(9) COLLATE cp1250_czech_cs, expanding VARCHAR(255) COLLATE utf8mb4_unicode_520_ci);
         INSERT INTO t VALUES (1, '王', 'a', 'a', CONCAT(REPEAT('㍿', 200), 'c')), (2, '毛', 'a-b', 'a ', CONCAT(REPEAT('㍿', 200), 'b')),
           (3, '方', 'b', 'b', CONCAT(REPEAT('㍿', 200), 'a')), (5, '王', 'c', 'b', CONCAT(REPEAT('㍿', 200), 'b'));
         SELECT big, COUNT(*) FROM t GROUP BY big;
         SELECT MIN(big), MAX(big) FROM t;
         SELECT id FROM t ORDER BY baltic;
         SELECT MIN(id) FROM t GROUP BY czech;
         SELECT id FROM t ORDER BY expanding, id;
         SELECT MIN(id), COUNT(*) FROM t GROUP BY expanding;",
    );
}

#[test]
fn a_set_with_an_empty_member_groups_as_on_one_server() {
    compare_script(
        &Bed::new(TABLES),
        "CREATE TABLE t (id INT PRIMARY KEY, s SET('2','1',''));
         INSERT INTO t VALUES (1, 4), (2, 0), (3, 5), (4, 7), (5, 4), (6, 0);
         SELECT MIN(id), COUNT(*) FROM t GROUP BY s;",
    );
}

#[test]
fn groups_that_stay_on_their_shard_sort_by_a_text_expression_under_only_full_group_by() {
    compare_script(
        &Bed::new(TABLES),
        "CREATE TABLE t (id INT, note VARCHAR(9));
         INSERT INTO t VALUES (1, 'b'), (1, 'B'), (2, 'a'), (3, 'c');
         SET sql_mode = 'ONLY_FULL_GROUP_BY';
         SELECT id, UPPER(note) AS label, COUNT(*) FROM t GROUP BY id, UPPER(note) ORDER BY label, id;",
    );
}

#[test]
fn sums_of_expressions_keep_the_digits_that_a_result_rounds() {
    compare_script(
        &Bed::new(TABLES),
        &format!(
            "CREATE TABLE t (id INT PRIMARY KEY, p DECIMAL(36,18), d DECIMAL(30,20), wide DECIMAL(60,2));
             INSERT INTO t VALUES (1, 7e-16, 7e-20, {wide}), (2, 7e-16, 7e-20, {wide});
             SELECT SUM(p * p), SUM(d * d) FROM t;
             SELECT SUM(p * p) + 0, SUM(d * d) + 0 FROM t;
             SELECT AVG(PI() * id) FROM t;
             SET div_precision_increment = 30;
             SELECT AVG(wide) FROM t;",
            wide = "8".repeat(58) + ".07"
        ),
    );
}

#[test]
fn simple_joins_match_zero_dates_and_binary_sessions_as_one_server_does() {
    compare_script(
        &Bed::new(TABLES),
        "SET sql_mode = '';
         CREATE TABLE t (id INT PRIMARY KEY, g INT, s VARCHAR(9));
         CREATE TABLE u (id INT PRIMARY KEY, g INT, d DATE NOT NULL);
         INSERT INTO t VALUES (1, 1, 'a'), (2, 5, 'a');
         INSERT INTO u VALUES (2, 1, '0000-00-00');
         SELECT t.id, u.id FROM t LEFT JOIN u ON t.g = u.g AND u.d IS NULL;
         SELECT t.id, u.id FROM t JOIN u ON t.g = u.g WHERE u.d IS NULL;
         SET NAMES binary;
         SELECT a.id, b.id FROM t a JOIN t b ON a.s = b.s;",
    );
}

#[test]
fn statements_that_are_not_queries_leave_found_rows() {
    let bed = Bed::new(TABLES);
    bed.load("CREATE TABLE t (id INT PRIMARY KEY);\nINSERT INTO t VALUES (1), (2), (3)");
    let mut pair = bed.pair();
    for sql in ["SELECT missing FROM t", "SHOW CREATE TABLE t", "SHOW WARNINGS"] {
        pair.same("SELECT SQL_CALC_FOUND_ROWS id FROM t ORDER BY id LIMIT 1");
        for client in [&mut pair.reference, &mut pair.proxy] {
            client.ask(sql);
            assert_eq!(client.rows("SELECT FOUND_ROWS(), ROW_COUNT()"), [["3", "-1"]], "{sql}");
        }
    }
}

#[test]
fn a_cte_that_is_named_twice_keeps_labels_and_assigns_once() {
    let bed = Bed::new(TABLES);
    compare_script(
        &bed,
        "CREATE TABLE t (id INT PRIMARY KEY);
         INSERT INTO t VALUES (1), (2), (3);
         SET @i = 0;
         WITH x AS (SELECT * FROM t) SELECT id, (SELECT COUNT(*) FROM x) FROM x;",
    );
    let sql = "WITH x AS (SELECT id, @i := @i + 1 AS n FROM t) SELECT COUNT(*) FROM x a JOIN x b ON b.n = a.n + 1";
    match install().flavor {
        Flavor::MariaDb => compare_script(&bed, sql),
        Flavor::MySql => drop(bed.refused(sql)),
    }
}

#[test]
fn a_view_is_refused_in_a_character_set_that_lacks_its_literals() {
    let bed = Bed::new(TABLES);
    compare_script(
        &bed,
        "CREATE TABLE t (id INT PRIMARY KEY, city VARCHAR(9) CHARSET utf8mb4);
         INSERT INTO t VALUES (1, '東京'), (2, 'Zürich');
         CREATE VIEW tokyo AS SELECT id FROM t WHERE city = '東京';
         CREATE VIEW zurich AS SELECT id FROM t WHERE city = 'Zürich';
         SET NAMES latin1;
         SELECT id FROM zurich;",
    );
    assert!(bed.refused("SELECT id FROM tokyo").message.contains("SET NAMES utf8mb4"));
}

#[test]
fn a_view_keeps_its_order() {
    let bed = Bed::new(TABLES);
    compare_script(
        &bed,
        "CREATE TABLE t (id INT PRIMARY KEY);
         INSERT INTO t VALUES (0), (1), (2), (3), (4), (5);
         CREATE VIEW newest AS SELECT id FROM t ORDER BY id DESC;
         CREATE VIEW starred AS SELECT * FROM t ORDER BY id DESC;
         SELECT * FROM newest LIMIT 2;
         SELECT * FROM starred WHERE id < 5 LIMIT 2;
         CREATE VIEW renamed (number) AS SELECT id FROM t ORDER BY id DESC;",
    );
    compare_script(&bed, "SELECT * FROM renamed LIMIT 2");
}

#[test]
fn a_schema_qualifier_never_means_another_schemas_table() {
    let bed = Bed::new(
        "users.app.schemas = ['shop', 'old']\nschemas.old.default_node = 'dn1'\nschemas.old.tables.v.node = 'dn1'\nschemas.shop.tables.v.node = 'dn0'",
    );
    let mut client = bed.client();
    for sql in [
        "CREATE TABLE shop.v (id INT)",
        "CREATE TABLE old.v (id INT)",
        "INSERT INTO shop.v VALUES (1), (2)",
        "INSERT INTO old.v VALUES (2)",
    ] {
        client.run(sql);
    }
    for statement in ["SELECT shop.v.id", "DELETE"] {
        let sql = format!("{statement} FROM shop.v WHERE EXISTS (SELECT 1 FROM old.v WHERE old.v.id = shop.v.id)");
        assert!(client.error(sql).message.contains("give each an alias"));
    }
    assert_eq!(client.error("SELECT old.v.id FROM shop.v").code, 1054);
    assert_eq!(
        client.column("SELECT shop.v.id FROM shop.v WHERE EXISTS (SELECT 1 FROM old.v o WHERE o.id = shop.v.id)"),
        ["2"]
    );
}
