//! Queries that one server finishes on rows from the others.

use std::path::Path;

use shardcat_testbed::Flavor;
use shardcat_tests::{Bed, Detail, Order, Servers, Setup, install};

const TABLES: &str = r#"
    [schemas.shop.tables]
    people = { nodes = ["dn0", "dn2"], key = "id", plugin = "mod" }
    orders = { nodes = ["dn0", "dn2"], key = "person", plugin = "mod" }
    items = { nodes = ["dn1", "dn3"], key = "order_id", plugin = "mod" }
    towns = { nodes = ["dn0", "dn2"], global = true }
    odd = { nodes = ["dn0", "dn2"], key = "id", plugin = "mod" }
"#;

const SHOP: &str = "
    CREATE TABLE people (id INT PRIMARY KEY AUTO_INCREMENT, name VARCHAR(20) NOT NULL, town INT DEFAULT 1, KEY (town, name));
    CREATE TABLE orders (id INT PRIMARY KEY, person INT NOT NULL, total DECIMAL(8,2), placed DATE, state ENUM('new', 'done') NOT NULL);
    CREATE TABLE items (order_id INT, line INT, count INT NOT NULL, PRIMARY KEY (order_id, line));
    CREATE TABLE towns (id INT PRIMARY KEY, name VARCHAR(20));
    INSERT INTO people VALUES (1, 'ann', 1), (2, 'bo', 2), (3, 'cy', 1), (4, 'di', NULL);
    INSERT INTO orders VALUES (1, 1, 5.5, '2024-01-01', 'done'), (2, 1, 7, '2024-02-01', 'new'), (3, 2, NULL, '2023-01-05', 'new'), (4, 3, 1.25, NULL, 'done');
    INSERT INTO items VALUES (1, 1, 2), (1, 2, 3), (2, 1, 1), (3, 1, 9), (9, 1, 4);
    INSERT INTO towns VALUES (1, 'Ely'), (2, 'Rye');
";

fn shop() -> Bed {
    let bed = Bed::new(TABLES);
    bed.load(SHOP);
    bed
}

/// Requires the server's rows and types, and gives the rows. Flags are left out, since they vary with a server's plan.
#[track_caller]
fn same_rows(bed: &Bed, sql: &str) -> Vec<Vec<String>> {
    bed.same_as(sql, Order::Any, Detail::Values).into_result().unwrap().text()
}

/// `SHARDCAT_REWRITE_PLANS=1` updates the file.
#[test]
fn plans_are_as_recorded() {
    let (bed, path) = (shop(), Path::new(env!("CARGO_MANIFEST_DIR")).join("e2e/plans.txt"));
    let (recorded, mut client) = (std::fs::read_to_string(&path).unwrap(), bed.client());
    let prefix = bed.backends.database("");
    bed.same("SET @two = 2");
    client.run("SET @two = 2");
    let mut plans = String::new();
    for sql in recorded.lines().filter(|line| !line.is_empty() && !line.starts_with(' ')) {
        same_rows(&bed, sql);
        plans += &format!("{sql}\n");
        let mut last = String::new();
        for step in client.rows(format!("EXPLAIN {sql}")) {
            let sql = step[2].replace(&prefix, "").replace('`', "").split_whitespace().collect::<Vec<_>>().join(" ");
            let shape = sql.replace(&step[1], "");
            let is_repeat = std::mem::replace(&mut last, shape.clone()) == shape;
            plans += &format!("    {} on {}: {}\n", step[0], step[1], if is_repeat { "the same" } else { &sql });
        }
        plans += "\n";
    }
    if std::env::var_os("SHARDCAT_REWRITE_PLANS").is_some() {
        return std::fs::write(path, plans).unwrap();
    }
    plans.lines().zip(recorded.lines()).for_each(|(now, then)| assert_eq!(now, then));
    assert_eq!(plans.len(), recorded.len());
}

#[test]
fn columns_keep_their_origins_and_flags() {
    let bed = shop();
    for sql in [
        "SELECT * FROM people p JOIN orders ON orders.id = p.id LEFT JOIN items i ON i.order_id = p.town",
        "SELECT o.state FROM orders o, items",
        "SELECT p.name AS who, i.count + 1, i.line FROM people p, items i WHERE p.town = i.order_id",
        "SELECT COUNT(*) + 1, COALESCE(SUM(total), 0), MIN(placed), COUNT(total) FROM orders",
    ] {
        let (mut expected, actual) = (bed.reference().run(sql).columns, bed.client().run(sql).columns);
        expected.iter_mut().filter(|column| !column.schema.is_empty()).for_each(|column| column.schema = "shop".into());
        assert_eq!(actual, expected, "{sql}");
    }
}

#[test]
fn values_travel_unchanged() {
    let bed = shop();
    bed.load(
        r#"SET sql_mode = 'ALLOW_INVALID_DATES';
        CREATE TABLE odd (id INT PRIMARY KEY, f FLOAT, d DATE, t TIMESTAMP(2) NULL, e ENUM('', 'a?') COLLATE utf8mb4_bin,
            g VARCHAR(4) CHARACTER SET gbk, u CHAR(2) CHARACTER SET utf16, j JSON, p POINT, twice INT AS (id * 2), hidden INT INVISIBLE);
        INSERT INTO odd (id, f, d, t, e, g, u, j, p) VALUES (1, 1.0000001, '0000-00-00', 0, 'none', '乗', '😀', '{"a": [1.5]}', POINT(1, 2)),
            (2, -3e30, '2023-02-31', '2024-10-27 01:30:00.25', '', "'", '\\', '"é"', NULL), (3, 0, NULL, NULL, 'a?', '', '', NULL, NULL);
        SET sql_mode = 'TRADITIONAL,NO_BACKSLASH_ESCAPES', time_zone = '-03:00', NAMES latin1;
        "#,
    );
    let sql = "SELECT *, f + 0e0, e + 0, HEX(g), HEX(u), JSON_ARRAY(j), hidden, COUNT(*) OVER () FROM odd ORDER BY id";
    assert_eq!(same_rows(&bed, sql).len(), 3);
    bed.same("SELECT @@sql_mode, @@time_zone, @@character_set_client, COUNT(*) + 0 FROM odd");
    if install().flavor == Flavor::MySql {
        bed.load("UPDATE odd SET j = JSON_ARRAY(DATE '2024-01-01')");
        assert!(bed.refused(sql).message.contains("`j`"));
    }
}

#[test]
fn a_transaction_sees_its_changes_and_locks_what_it_reads() {
    let bed = shop();
    let join =
        "SELECT o.id, i.count FROM orders o JOIN items i ON i.order_id = o.id + 0 WHERE o.id < 3 AND i.order_id < 3";
    for opening in
        ["START TRANSACTION READ ONLY", "SET SESSION TRANSACTION READ ONLY", "SET SESSION TRANSACTION READ WRITE"]
    {
        bed.load(opening);
        assert_eq!(same_rows(&bed, join).len(), 3);
        bed.load("COMMIT");
    }
    bed.load("BEGIN;\nUPDATE items SET count = 77 WHERE order_id = 1;\n");
    same_rows(&bed, &format!("{join} FOR UPDATE"));
    assert!(bed.node("dn3").ask("SELECT * FROM items WHERE order_id = 1 FOR UPDATE NOWAIT").error.is_some());
    assert!(bed.node("dn2").ask("SELECT * FROM orders WHERE id = 2 FOR UPDATE NOWAIT").error.is_some());
    bed.load("ROLLBACK");
}

#[test]
fn variables_take_gathered_values() {
    let bed = shop();
    bed.load(
        "SELECT COUNT(*), MAX(total) INTO @count, @most FROM orders;
         SET @items = (SELECT SUM(count) FROM items), @other = 1;
         DO (SELECT @name := MAX(name) FROM people);
         SELECT SQL_CALC_FOUND_ROWS a.id FROM orders a, items b ORDER BY 1 LIMIT 1;\n",
    );
    assert_eq!(same_rows(&bed, "SELECT @count, @most, @items, @name, FOUND_ROWS()"), [["4", "7.00", "19", "di", "20"]]);
    assert_eq!(bed.same("SELECT id INTO @id FROM orders").error.unwrap().code, 1172);
}

#[test]
fn shards_whose_keys_clash_lose_no_row() {
    let bed = shop();
    bed.node("dn0").run("INSERT INTO orders VALUES (1, 2, 0, NULL, 'new')");
    assert_eq!(bed.client().column("SELECT COUNT(*) OVER () FROM orders WHERE id = 1"), ["2", "2"]);
}

#[test]
fn a_query_past_a_budget_fails_by_name_and_gives_its_share_back() {
    for (setting, limit) in
        [("query_memory_mb", "this query may gather 1 MB"), ("total_memory_mb", "all queries together")]
    {
        let bed = Bed::new(&format!("server.{setting} = 1\n{TABLES}"));
        bed.load("CREATE TABLE odd (id INT PRIMARY KEY, body MEDIUMTEXT);\nINSERT INTO odd VALUES (1, REPEAT('x', 600000)), (2, REPEAT('y', 600000));\n");
        let (mut client, sql) = (bed.client(), "SELECT LENGTH(body), COUNT(*) OVER () FROM odd");
        client.run("BEGIN");
        let message = client.error(sql).message;
        assert!([limit, setting, "`odd`"].iter().all(|part| message.contains(part)), "{message}");
        for _ in 0..3 {
            assert_eq!(client.rows(format!("{sql} WHERE id + 0 = 1")), [["600000", "1"]]);
        }
    }
}

#[test]
fn a_ctes_table_may_be_named_twice() {
    let bed = shop();
    let chain = "WITH RECURSIVE a AS (SELECT id, town FROM people), b (n) AS (SELECT x.id FROM a x JOIN a y ON x.town = y.id \
        UNION SELECT p.id FROM b JOIN people p ON p.id = n + 1) SELECT * FROM b, b c WHERE b.n IN (SELECT id FROM a)";
    assert_eq!(same_rows(&bed, chain).len(), 16);
    bed.same("SELECT nothing FROM people a JOIN people b JOIN people c");
    same_rows(&bed, "SELECT COUNT(*) FROM people a JOIN people b JOIN people c");
}

#[test]
fn rare_forms_match_one_server() {
    let bed = shop();
    bed.load("INSERT INTO orders VALUES (5, 1, 7, '2020-01-01', 'new');\nSET sql_mode = 'ONLY_FULL_GROUP_BY';\n");
    for sql in [
        "SELECT DISTINCT person, SUM(total) FROM orders GROUP BY person, placed",
        "SELECT person, (SELECT MAX(id) FROM towns WHERE id = COUNT(*)) FROM orders GROUP BY person",
        "SELECT state, (SELECT MAX(id) FROM towns WHERE id = COUNT(*)) FROM orders GROUP BY state",
        "SELECT COUNT(*) FROM orders ORDER BY nothing",
        "SELECT * FROM people p JOIN orders o RIGHT JOIN items i ON i.order_id = o.id ON p.id = i.line",
        "SELECT * FROM people p JOIN orders o JOIN towns USING (id) USING (id)",
        "SELECT id FROM people WHERE id = ANY ((SELECT line FROM items) UNION SELECT person FROM orders)",
        "WITH RECURSIVE a AS (SELECT * FROM b), b AS (SELECT id FROM people) SELECT * FROM a",
        "SELECT p.id FROM people = p",
        "SELECT DISTINCT p.id, p.name FROM items i JOIN people p ON p.name = 'bo' ORDER BY 1 LIMIT 1, 5",
        "SELECT MIN(p.id) FROM people p, items i WHERE p.name = 'bo' AND i.count = 9 AND i.count = RAND()",
    ] {
        bed.same_as(sql, Order::Any, Detail::Values);
    }
    bed.load("SET sql_mode = ''");
    if install().flavor == Flavor::MariaDb {
        bed.load("CREATE TABLE odd (id INT, y YEAR(2));\nINSERT INTO odd VALUES (1, 2000), (2, 1970), (3, 2060)");
        assert_eq!(bed.client().column("SELECT id FROM odd ORDER BY y"), ["2", "1", "3"]);
    }
    assert_eq!(same_rows(&bed, "SELECT DISTINCT person FROM orders ORDER BY placed").len(), 3);
    let padded = "SELECT DISTINCT person, CONCAT('a', REPEAT(' ', id)) COLLATE utf8mb4_bin AS a FROM orders ORDER BY a";
    assert_eq!(bed.client().rows(padded).len(), bed.reference().rows(padded).len());
}

#[test]
fn only_matching_rows_travel_and_nothing_is_logged() {
    let options = ["--log-bin=changes", "--server-id=1"];
    let bed = Setup { servers: Servers::Private(1), options: &options, ..Setup::default() }.serve(TABLES);
    bed.load(SHOP);
    let rows: Vec<_> = (100..1100).map(|order| format!("({order}, 1, 1)")).collect();
    bed.load(&format!("INSERT INTO items VALUES {}", rows.join(", ")));
    let mut server = bed.node("dn0");
    let logged = server.rows("SHOW BINARY LOGS");
    let mut bytes_sent_by = |sql: &str| {
        let mut sent = || server.rows("SHOW GLOBAL STATUS LIKE 'Bytes_sent'")[0][1].parse::<u64>().unwrap();
        same_rows(&bed, sql);
        // The counter is global, so the proxy's periodic queries can add to a measurement.
        let measure = |_| {
            let before = sent();
            same_rows(&bed, sql);
            sent() - before
        };
        (0..3).map(measure).min().unwrap()
    };
    let whole = bytes_sent_by("SELECT COUNT(*) FROM people p JOIN items i ON i.order_id = p.id + 0");
    for sql in [
        "SELECT COUNT(*) FROM people p JOIN items i ON i.order_id = p.id",
        "SELECT line, COALESCE(SUM(count), 0) FROM items GROUP BY line HAVING COUNT(*) > 1",
        "SELECT COUNT(*) FROM (SELECT order_id FROM items GROUP BY order_id HAVING SUM(count) > 2 AND COUNT(*) < 2) heavy, people",
        "SELECT COUNT(*) FROM (SELECT * FROM items ORDER BY line) page",
        "SELECT SUM(count) FROM (SELECT count FROM items ORDER BY order_id, line LIMIT 3) page",
    ] {
        assert!(bytes_sent_by(sql) * 4 < whole, "{sql}");
    }
    assert_eq!(bed.node("dn0").rows("SHOW BINARY LOGS"), logged);
}

#[test]
fn a_large_input_waits_for_a_small_ones_keys() {
    let bed = Bed::new(&format!("server.query_memory_mb = 1\n{TABLES}"));
    bed.load(SHOP);
    let rows: Vec<_> = (100..30_000).map(|order| format!("({order}, 1, 1)")).collect();
    bed.load(&format!("INSERT INTO items VALUES {}", rows.join(", ")));
    let filtered = "SELECT COUNT(*) FROM items i, people p WHERE i.count = 1 AND p.name > 'a' AND i.order_id = p.id";
    assert_eq!(same_rows(&bed, filtered), [["1"]]);
    // Both sides fail their trials here, and no row of either is lost.
    let large =
        "SELECT COUNT(*) FROM items a, items b WHERE a.order_id = b.line AND a.order_id < 5000 AND b.order_id < 5000";
    assert_eq!(same_rows(&bed, large), [["9809"]]);
}

#[test]
fn having_is_left_to_the_end_unless_a_shard_has_whole_groups() {
    let bed = shop();
    for inner in [
        "SELECT line AS k FROM items GROUP BY line HAVING COUNT(*) > 3",
        "SELECT order_id AS k FROM items GROUP BY order_id HAVING COUNT(*) > 1 AND COUNT(DISTINCT line) > 1",
        "SELECT order_id AS k FROM items GROUP BY order_id WITH ROLLUP HAVING SUM(count) > 4",
        "SELECT order_id AS k FROM items GROUP BY order_id HAVING SUM(count) > 4 OR MIN(count) = 1",
    ] {
        assert!(!same_rows(&bed, &format!("SELECT k, p.id FROM ({inner}) g, people p")).is_empty());
    }
}
