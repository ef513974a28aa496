//! What passes through the proxy arrives unharmed.

use mysql_async::prelude::Queryable;
use shardcat_tests::{Bed, runtime};

const TABLES: &str = r#"
    [schemas.shop.tables]
    things = { nodes = ["dn$0-3"], key = "id", plugin = "mod" }
    parts = { nodes = ["dn1"], subtables = ["parts_$0-1"], key = "id", plugin = "mod" }
"#;

fn shop() -> Bed {
    let bed = Bed::new(TABLES);
    bed.load(
        "CREATE TABLE things (id INT PRIMARY KEY, data LONGBLOB, name VARCHAR(20) CHARSET utf8mb4);\n\
         CREATE TABLE parts (id INT PRIMARY KEY, size TINYINT NOT NULL DEFAULT 0)",
    );
    bed
}

#[test]
fn every_byte_survives_in_a_binary_literal() {
    let bed = shop();
    let escaped: Vec<u8> =
        (0..=255).flat_map(|byte| if b"'\\".contains(&byte) { vec![b'\\', byte] } else { vec![byte] }).collect();
    bed.same(
        [b"INSERT INTO things (id, data) VALUES (1, _binary'", &escaped[..], b"'), (2, _binary'", &escaped, b"')"]
            .concat(),
    );
    let stored = bed.same("SELECT data FROM things").replies.remove(0).rows;
    assert_eq!(stored, vec![vec![Some((0..=255).collect())]; 2]);
}

#[test]
fn gbk_text_whose_second_byte_is_punctuation_survives() {
    let bed = shop();
    bed.same("SET NAMES gbk");
    // 乗 ends in a backslash, and 乣 in a backtick.
    bed.same(b"INSERT INTO things (id, name) VALUES (1, '\x81\x5C'), (2, '\x81\x60'), (3, '\x81\x5C\\'),(')");
    bed.same(b"SELECT id, name AS `\x81\x60` FROM things WHERE name <> '\x81\x5C' OR id = 1 ORDER BY name, id");
    assert_eq!(bed.node("dn1").value("SELECT HEX(name) FROM things"), "E4B997");
}

#[test]
fn packets_over_16_mb_pass_both_ways() {
    let bed = shop();
    // The second row's packet is exactly one frame long, so an empty frame ends it.
    for (id, length) in [(1, 17 << 20), (2, 0xFF_FFFF - 4)] {
        bed.same(format!("INSERT INTO things (id, data) VALUES ({id}, '{}'), ({}, '')", "x".repeat(length), id + 2));
        let row = bed.same(format!("SELECT data FROM things WHERE id = {id}")).replies.remove(0).rows.remove(0);
        assert_eq!(row[0].as_ref().map(Vec::len), Some(length));
    }
    bed.same("SELECT data FROM things ORDER BY id DESC");
}

#[test]
fn columns_and_messages_have_logical_names() {
    let bed = shop();
    bed.load("INSERT INTO parts (id) VALUES (1), (2)");
    for (sql, alias) in [("SELECT id FROM parts WHERE id = 1", "parts"), ("SELECT p.id FROM shop.parts p", "p")] {
        let column = bed.client().run(sql).columns.remove(0);
        assert_eq!([column.schema, column.table, column.original_table], ["shop", alias, "parts"]);
    }
    bed.same("DELETE FROM parts WHERE parts.id = 2");
    bed.same("UPDATE parts SET parts.size = 3 WHERE parts.id = 1");
    for sql in [
        "INSERT INTO parts (id) VALUES (1)",
        "INSERT INTO parts VALUES (3, 'large')",
        "SELECT absent(id) FROM parts WHERE id = 1",
    ] {
        let message = bed.client().error(sql).message;
        assert!(
            ![&bed.backends.database("dn1"), "parts_", "information_schema"].iter().any(|name| message.contains(name)),
            "{message}"
        );
    }
    assert!(bed.client().rows("SHOW CREATE TABLE parts")[0][1].starts_with("CREATE TABLE `parts` ("));
}

#[test]
fn warnings_are_the_statements_own() {
    let bed = shop();
    bed.load("INSERT INTO things (id, name) VALUES (1, '1st'), (2, '2nd')");
    for sql in [
        "SELECT name + 0 FROM things WHERE id = 1",
        "SELECT name + 0 FROM things",
        "SELECT name FROM things WHERE id = 2",
    ] {
        bed.same(sql);
        bed.client().run("SELECT CAST('other' AS SIGNED) FROM things");
        let warnings = |client: &mut shardcat_tests::Client| {
            client.run(sql);
            let mut warnings = client.rows("SHOW WARNINGS");
            warnings.sort();
            warnings
        };
        assert_eq!(warnings(&mut bed.client()), warnings(&mut bed.reference()));
    }
}

#[test]
fn status_flags_and_info_are_the_servers() {
    let bed = shop();
    let mut pair = bed.pair();
    for sql in [
        "INSERT INTO things (id) VALUES (1), (2), (5)",
        "UPDATE things SET name = 'a'",
        "BEGIN",
        "UPDATE things SET name = 'b' WHERE id = 1",
        "COMMIT",
        "SET autocommit = 0, sql_mode = 'NO_BACKSLASH_ESCAPES'",
        "DELETE FROM things WHERE id = 5 AND name <> '\\'",
        "ROLLBACK",
        "START TRANSACTION READ ONLY",
    ] {
        let [expected, actual] = [&mut pair.reference, &mut pair.proxy].map(|client| {
            runtime().block_on(client.driver().query_drop(sql)).unwrap();
            let ok = client.driver().last_ok_packet().unwrap();
            // Whether an index was used is each shard's own matter.
            (ok.status_flags().bits() & !0x4030, ok.info_str().map(|info| info.into_owned()))
        });
        assert_eq!(actual, expected, "{sql}");
    }
}

#[test]
fn a_one_node_transaction_is_isolated_and_rolls_back_when_its_client_leaves() {
    let bed = shop();
    let mut writer = bed.client();
    writer.run("BEGIN");
    writer.run("INSERT INTO things (id) VALUES (1), (5)");
    assert_eq!(writer.value("SELECT COUNT(*) FROM things WHERE id IN (1, 5)"), "2");
    assert_eq!(bed.client().value("SELECT COUNT(*) FROM things"), "0");
    drop(writer);
    bed.same("INSERT INTO things (id) VALUES (1)");
    bed.same("SELECT id FROM things");
}
