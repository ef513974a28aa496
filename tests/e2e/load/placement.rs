//! Loaded rows go where inserted ones would, in every kind of table.

use std::fmt::Write;

use shardcat_tests::NODES;

use super::{PACKET, T, load_difference, same_loads, serve, statement};

#[test]
fn duplicates_are_skipped_or_replaced_across_shards() {
    let tables = format!("{T}u = {{ ALL, key = 'id', plugin = 'mod' }}");
    let script = "CREATE TABLE t (id INT PRIMARY KEY, n INT);
        CREATE TABLE u (id INT PRIMARY KEY, email VARCHAR(9) UNIQUE, n INT)";
    let emails: &[u8] = b"3\ta\t1\n4\tc\t2\n5\tC\t3\n2\td\t4\n6\t\\N\t5\n7\t\\N\t6\n1\tc\t7\n";
    same_loads(
        &serve(&tables, script),
        "DELETE FROM t;\nDELETE FROM u;\nINSERT INTO t VALUES (1, 0), (2, 0);\nINSERT INTO u VALUES (1, 'a', 0), (2, 'b', 0)",
        &[
            ("t", b"1\t1\n3\t2\n3\t3\n4\t4\n"),
            ("IGNORE t", b"1\t1\n3\t2\n3\t3\n4\t4\n"),
            ("REPLACE t", b"1\t1\n3\t2\n3\t3\n4\t4\n2\t0\n"),
            ("u", b"3\tx\t1\n4\ty\t2\n"),
            ("u", emails),
            ("REPLACE u", emails),
        ],
    );
}

#[test]
fn plain_global_and_child_tables() {
    let tables = format!(
        "{T}everywhere = {{ ALL, global = true }}
         line = {{ parent = 't', key = 'of', parent_key = 'id' }}
         note = {{ parent = 't', key = 'code', parent_key = 'code' }}"
    );
    let script = "CREATE TABLE t (id INT PRIMARY KEY, code INT UNIQUE);
        CREATE TABLE plain (id INT AUTO_INCREMENT PRIMARY KEY, n INT);
        CREATE TABLE everywhere (id INT PRIMARY KEY, n TINYINT);
        CREATE TABLE line (`of` INT, n INT, FOREIGN KEY (`of`) REFERENCES t (id));
        CREATE TABLE note (code INT, n INT);
        INSERT INTO t VALUES (1, 14), (2, 13), (3, 12), (4, 11)";
    let bed = serve(&tables, script);
    same_loads(
        &bed,
        "TRUNCATE plain;\nDELETE FROM everywhere;\nDELETE FROM line;\nDELETE FROM note",
        &[
            ("plain", b"\\N\t1\n7\t2\n0\t3\n7\t4\n"),
            ("line", b"1\t1\n2\t2\n9\t3\n3\t4\n"),
            ("note", b"11\t1\n12\t2\n13\t3\n14\t4\n"),
            ("REPLACE everywhere", b"1\t1\n2\t300\n1\t3\n"),
            ("everywhere", b"1\t1\n2\t300\n1\t3\n"),
            ("REPLACE everywhere", b"1\t1\n2\t2\n1\t3\n"),
        ],
    );
    let counts = NODES.map(|node| bed.node(node).value("SELECT COUNT(*) FROM everywhere"));
    assert_eq!(counts, ["2"; 4]);
}

#[test]
fn a_temporary_table() {
    let bed = serve(T, "CREATE TABLE t (id INT PRIMARY KEY)");
    let mut pair = bed.pair();
    pair.load("CREATE TEMPORARY TABLE tmp (id INT AUTO_INCREMENT PRIMARY KEY, n INT DEFAULT 5)");
    for (rest, file) in [("tmp", "1\t1\n2\t2\n"), ("tmp (id)", "\\N\n")] {
        assert_eq!(load_difference(&mut pair, rest, file.as_bytes(), PACKET), None);
    }
    assert_eq!(pair.same("INSERT INTO t SELECT id FROM tmp").replies[0].affected_rows, 3);
}

#[test]
fn copies_get_the_same_made_up_values() {
    let script = "CREATE TABLE g (id INT AUTO_INCREMENT PRIMARY KEY, n INT, token CHAR(36),
        at TIMESTAMP(6) DEFAULT CURRENT_TIMESTAMP(6))";
    let bed = serve("g = { ALL, global = true }", script);
    let mut client = bed.client();
    for rest in ["g (n)", "g (n) SET token = UUID()"] {
        assert_eq!(client.upload(statement(rest), b"1\n2\n3\n", PACKET).into_result().unwrap().affected_rows, 3);
    }
    let copies = NODES.map(|node| bed.node(node).rows("SELECT * FROM g ORDER BY id"));
    assert!(copies.iter().all(|copy| copy.len() == 6 && *copy == copies[0]), "{copies:#?}");
}

#[test]
fn ids_are_generated() {
    let tables = format!("{T}owned = {{ ALL, key = 'n', plugin = 'mod' }}");
    let columns = "(id INT AUTO_INCREMENT PRIMARY KEY, n INT)";
    let bed = serve(&tables, &format!("CREATE TABLE t {columns};\nCREATE TABLE owned {columns}"));
    let mut pair = bed.pair();
    for table in ["t", "owned"] {
        assert_eq!(load_difference(&mut pair, &format!("{table} (n)"), b"1\n2\n3\n4\n5\n6\n7\n", PACKET), None);
        pair.same("SELECT LAST_INSERT_ID()");
        // A server leaves gaps after a bulk insert, so from here only the order of the ids is alike.
        for client in [&mut pair.reference, &mut pair.proxy] {
            let file = b"\\N\t8\n0\t9\n5000\t10\n\\N\t11\n";
            assert_eq!(client.upload(statement(table), file, PACKET).into_result().unwrap().affected_rows, 4);
        }
        pair.same(format!("SELECT n FROM {table} WHERE id = LAST_INSERT_ID()"));
        pair.same(format!("INSERT INTO {table} (n) VALUES (12)"));
        pair.same(format!("SELECT n, id >= 5000 FROM {table} ORDER BY id"));
    }
    bed.cli(&["verify"]).ok();
}

#[test]
fn a_file_of_many_batches_with_a_row_larger_than_one() {
    let bed = serve(T, "CREATE TABLE t (id INT PRIMARY KEY, n TINYINT, body MEDIUMTEXT)");
    let mut file = String::new();
    for id in 1..=12_000 {
        let (n, length) = (if id % 1000 == 999 { 300 } else { 1 }, if id == 7000 { 1 << 20 } else { 200 });
        writeln!(file, "{},{n},\"{}\"", id % 11_990, "a,\n\\\"".repeat(length)).unwrap();
    }
    let rest = "t FIELDS TERMINATED BY ',' ENCLOSED BY '\"' (id, n, @body) SET body = MD5(@body)";
    assert_eq!(load_difference(&mut bed.pair(), rest, file.as_bytes(), 65_521), None);
    bed.cli(&["verify"]).ok();
}
