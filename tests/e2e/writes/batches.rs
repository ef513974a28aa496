//! A write that the proxy runs in batches or rounds has the result of one statement.

use shardcat_tests::{Bed, Setup, Thresholds};

use super::rows::same_writes;
use super::{ALL, write_difference};

/// The smallest batches.
fn serve_with_small_batches(tables: &str, script: &str) -> Bed {
    let thresholds = Thresholds::List("write_batch_bytes=1,write_lookup_terms=1,load_batch_bytes=1");
    let bed = Setup { thresholds, ..Setup::default() }
        .serve(&format!("[schemas.shop.tables]\n{}", tables.replace("ALL", ALL)));
    bed.load(script);
    bed
}

#[test]
fn child_row_that_two_lookups_find_is_moved_once() {
    let tables =
        "parent = { ALL, key = 'k', plugin = 'mod' }\nchild = { parent = 'parent', key = 'tag', parent_key = 'tag' }";
    let script = "CREATE TABLE parent (id INT PRIMARY KEY, k INT, tag INT);
        CREATE TABLE child (tag INT, n INT);
        INSERT INTO parent VALUES (1, 1, 7), (2, 1, 7), (3, 1, 7), (4, 1, 7);
        INSERT INTO child VALUES (7, 1), (7, 1), (7, 2)";
    same_writes(&serve_with_small_batches(tables, script), "UPDATE parent SET k = 2\nSELECT * FROM child");
}

#[test]
fn batches_of_insert_select_give_the_first_id_and_see_the_earlier_one() {
    let tables = "source = { ALL, key = 'id', plugin = 'mod' }\ntarget = { ALL, key = 'k', plugin = 'mod' }";
    let script = "CREATE TABLE source (id INT PRIMARY KEY);
        CREATE TABLE target (id INT AUTO_INCREMENT PRIMARY KEY, k INT UNIQUE, n INT);
        INSERT INTO source VALUES (1), (2), (3)";
    let bed = serve_with_small_batches(tables, script);
    same_writes(
        &bed,
        "SELECT LAST_INSERT_ID(1)\nINSERT INTO target (k) SELECT id FROM source ORDER BY id\nSELECT LAST_INSERT_ID()",
    );
    bed.load(
        "INSERT INTO target (k) SELECT 4 - id + 2 FROM source ORDER BY id ON DUPLICATE KEY UPDATE n = LAST_INSERT_ID()",
    );
    bed.same("SELECT k, n FROM target");
}

#[test]
fn batch_of_one_row_follows_the_rules_for_several_rows() {
    let tables = "source = { ALL, key = 'id', plugin = 'mod' }\ntarget = { ALL, key = 'id', plugin = 'mod' }";
    let script = "CREATE TABLE source (id INT PRIMARY KEY, n INT);
        CREATE TABLE target (id INT PRIMARY KEY, u INT UNIQUE, n INT NOT NULL, CONSTRAINT not_two CHECK (n <> 2));
        INSERT INTO source VALUES (1, NULL), (2, 2), (3, NULL), (4, NULL)";
    let bed = serve_with_small_batches(tables, script);
    let mut pair = bed.pair();
    for sql in [
        "INSERT IGNORE INTO target (id, n) SELECT id + 10, id FROM source ORDER BY id",
        "INSERT IGNORE INTO target VALUES (21, 21, 1), (22, 22, 2), (23, 21, 3)",
        "SET sql_mode = ''",
        "INSERT INTO target (id, n) SELECT id, n FROM source WHERE id <> 2 ORDER BY id",
    ] {
        assert_eq!(write_difference(&mut pair, sql), None, "{sql}");
    }
    for client in [&mut pair.reference, &mut pair.proxy] {
        let answer = client.upload("LOAD DATA LOCAL INFILE 'f' INTO TABLE target", b"31\t31\t1\n32\t32\t2\n", 8);
        assert_eq!(answer.into_result().map(|reply| reply.affected_rows), Ok(1));
    }
    pair.same("SELECT * FROM target");
}

#[test]
fn upsert_finds_a_long_chain_of_conflicting_rows() {
    let bed = serve_with_small_batches(
        "t = { ALL, key = 'id', plugin = 'mod' }",
        "CREATE TABLE t (id INT PRIMARY KEY, u INT UNIQUE)",
    );
    let rows: Vec<_> = (0..13).map(|id| format!("({id}, {id})")).collect();
    bed.load(&format!("INSERT INTO t VALUES {}", rows.join(", ")));
    // Each round finds one more row in the way of `u`.
    let sql = format!("INSERT IGNORE INTO t VALUES {} ON DUPLICATE KEY UPDATE u = u + 1", ["(0, NULL)"; 12].join(", "));
    assert_eq!(write_difference(&mut bed.pair(), &sql), None);
    bed.same("SELECT * FROM t");
}
