//! Which nodes a statement is sent to, and that the answer is still one server's.

use shardcat_tests::Bed;

const TABLES: &str = r#"
    [schemas.shop.tables]
    by_mod = { nodes = ["dn$0-3"], key = "id", plugin = "mod" }
    beside = { nodes = ["dn$0-3"], key = "owner", plugin = "mod" }
    by_range = { nodes = ["dn$0-3"], key = "id", plugin = "range", properties.map = ["0-99=0", "100-199=1", "200-299=2", "300-399=3"] }
    named = { nodes = ["dn$0-3"], key = "name", collation = "utf8mb4_general_ci" }
    everywhere = { nodes = ["dn$0-3"], global = true }
    plain = { node = "dn3" }
"#;

fn shop() -> Bed {
    let bed = Bed::new(TABLES);
    let ids = (0..400).step_by(7).map(|id| format!("({id}, {})", id % 10)).collect::<Vec<_>>().join(", ");
    for table in ["by_mod", "by_range", "everywhere", "plain"] {
        bed.load(&format!("CREATE TABLE {table} (id BIGINT PRIMARY KEY, v INT);\nINSERT INTO {table} VALUES {ids}"));
    }
    bed.load(&format!("CREATE TABLE beside (owner INT, v INT);\nINSERT INTO beside VALUES {ids}"));
    bed
}

/// The digits of the nodes that EXPLAIN names.
fn nodes(bed: &Bed, sql: &str) -> String {
    let mut nodes: Vec<_> =
        bed.client().rows(format!("EXPLAIN {sql}")).into_iter().map(|row| row[1].replace("dn", "")).collect();
    nodes.sort();
    nodes.concat()
}

#[test]
fn conditions_on_the_key_narrow_the_shards() {
    let bed = shop();
    for (table, condition, expected) in [
        ("by_mod", "id = 7", "3"),
        ("by_mod", "'14' = id AND v < 9", "2"),
        ("by_mod", "id = 21.0", "1"),
        ("by_mod", "id IN (7, 14, 35)", "23"),
        ("by_mod", "id = 7 OR (id = 28 AND v = 8)", "03"),
        ("by_mod", "id BETWEEN 13 AND 14", "12"),
        ("by_mod", "id > 13 AND id < 15", "2"),
        ("by_mod", "id IN (7, 14) AND id > 10", "2"),
        ("by_mod", "id = 7 OR v = 1", "0123"),
        ("by_mod", "id + 0 = 7", "0123"),
        ("by_mod", "id NOT IN (7)", "0123"),
        ("by_mod", "id = 6.5", "0123"),
        ("by_mod", "id = 7 /*!50000 OR id = 14 */", "23"),
        ("by_range", "id BETWEEN 150 AND 250", "12"),
        ("by_range", "id >= 200", "23"),
        ("by_range", "100 > id", "0"),
        ("by_range", "id <= 100", "01"),
        ("by_range", "id < 50 OR id > 350", "03"),
    ] {
        let sql = format!("SELECT id, v FROM {table} WHERE {condition}");
        assert_eq!(nodes(&bed, &sql), expected, "{sql}");
        bed.same(sql);
    }
}

#[test]
fn joins_on_the_key_and_with_global_tables_run_on_the_shards() {
    let bed = shop();
    for (sql, expected) in [
        ("SELECT a.id, b.v FROM by_mod a JOIN beside b ON b.owner = a.id WHERE a.id = 7", "3"),
        ("SELECT a.id, b.v FROM by_mod a LEFT JOIN beside b ON b.owner = a.id AND b.owner = 7", "0123"),
        ("SELECT a.id, e.v FROM by_mod a JOIN everywhere e ON e.id = a.v WHERE a.id IN (7, 14)", "23"),
        ("SELECT id FROM by_mod WHERE id = 14 AND EXISTS (SELECT 1 FROM beside WHERE owner = id)", "2"),
        ("SELECT COUNT(*) FROM everywhere", "0"),
        ("SELECT id FROM plain", "3"),
    ] {
        assert_eq!(nodes(&bed, sql), expected, "{sql}");
        bed.same(sql);
    }
}

#[test]
fn quoted_ids_beyond_a_doubles_precision_find_their_row_only() {
    let bed = shop();
    bed.load("INSERT INTO by_mod VALUES (9007199254740992, 1), (9007199254740993, 2), ('9007199254740994', 3)");
    for condition in [
        "= '9007199254740993'",
        "IN ('9007199254740993', 7)",
        "IN ('9007199254740993', '7')",
        "BETWEEN '9007199254740993' AND '9007199254740993'",
    ] {
        bed.same(format!("SELECT id FROM by_mod WHERE id {condition}"));
    }
}

#[test]
fn keys_that_a_collation_finds_equal_meet_on_one_shard() {
    let bed = Bed::new(TABLES);
    bed.load("CREATE TABLE named (name VARCHAR(20) PRIMARY KEY) CHARSET utf8mb4 COLLATE utf8mb4_general_ci");
    bed.load("INSERT INTO named VALUES ('café'), ('tea'), ('mate'), ('茶')");
    for spelling in ["CAFE", "Café  ", "茶"] {
        let sql = format!("SELECT name FROM named WHERE name = '{spelling}'");
        assert_eq!(nodes(&bed, &sql).len(), 1);
        assert_eq!(bed.same(sql).replies[0].rows.len(), 1);
    }
    assert_eq!(bed.same("INSERT INTO named VALUES ('TEA ')").error.unwrap().code, 1062);
}

#[test]
fn explain_shows_the_plan_and_each_nodes_sql() {
    let bed = shop();
    let table = |node| format!("`{}`.`by_mod`", bed.backends.database(node));
    let relay = bed.client().rows("EXPLAIN SELECT v FROM by_mod WHERE id = 7");
    assert_eq!(relay, [["Relay", "dn3", &format!("SELECT v FROM {} WHERE id = 7", table("dn3"))]]);

    let split = bed.client().rows("EXPLAIN INSERT INTO by_mod VALUES (1000, 1), (1001, 2), (1004, 3)");
    let part = |node, rows| {
        ["Split".to_owned(), String::from(node), format!("INSERT INTO {} (`id`,`v`) VALUES {rows}", table(node))]
    };
    assert_eq!(split, [part("dn0", "(1000, 1),(1004, 3)"), part("dn1", "(1001, 2)")]);
    assert_eq!(bed.client().value("SELECT COUNT(*) FROM by_mod WHERE id >= 1000"), "0");

    let merge = bed.client().rows("EXPLAIN SELECT id FROM by_mod ORDER BY id LIMIT 5, 10");
    assert_eq!(merge[0][0], "Merge (sort, limit)");
    assert!(merge.len() == 4 && merge.iter().all(|row| row[2].ends_with("LIMIT 15")), "{merge:?}");
}

#[test]
fn ddl_reaches_every_shard_and_copy() {
    let bed = shop();
    for table in ["by_mod", "everywhere"] {
        let on_nodes =
            |sql: &str| shardcat_tests::NODES.map(|node| bed.node(node).ask(sql).error.map(|error| error.code));
        bed.load(&format!("ALTER TABLE {table} ADD COLUMN note VARCHAR(9) DEFAULT 'new'"));
        assert_eq!(on_nodes(&format!("SELECT note FROM {table}")), [None; 4]);
        bed.same(format!("SELECT * FROM {table} WHERE id IN (7, 14)"));
        bed.same(format!("CREATE TABLE {table} (id INT)"));
        bed.load(&format!("DROP TABLE {table}"));
        assert_eq!(on_nodes(&format!("SELECT 1 FROM {table}")), [Some(1146); 4]);
        bed.same(format!("SELECT 1 FROM {table}"));
    }
}

#[test]
fn a_key_that_no_shard_takes_fails_the_whole_insert() {
    let bed = shop();
    let refusal = bed.client().error("INSERT INTO by_range VALUES (1, 1), (5000, 1)");
    assert!(refusal.message.contains("has no shard for 5000"), "{refusal}");
    bed.same("SELECT id FROM by_range WHERE id IN (1, 5000)");
}
