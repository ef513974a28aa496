//! A session's state is its own, although its statements run on connections that others use.

use shardcat_tests::{Bed, Detail, Order};

fn shop() -> Bed {
    let bed = Bed::new(
        r#"
        server.workers = 1
        groups.g0.max_connections = 1
        schemas.shop.tables.things = { nodes = ["dn$0-3"], key = "id", plugin = "mod" }
        "#,
    );
    bed.load("CREATE TABLE things (id INT PRIMARY KEY);\nINSERT INTO things VALUES (0), (1), (2), (3)");
    bed.load("CREATE TABLE notes (id INT PRIMARY KEY AUTO_INCREMENT, v INT UNIQUE)");
    bed
}

#[test]
fn nothing_passes_to_the_next_user_of_a_connection() {
    let bed = shop();
    let (mut one, mut other) = (bed.pair(), bed.pair());
    let state = "SELECT @a, @b, @c, @@sql_mode, @@time_zone, @@collation_connection, @@autocommit, LAST_INSERT_ID(), 1 / 3 FROM things";
    for change in [
        "SET @a = 1.50, @b = _latin1 'x' COLLATE latin1_bin, @c = 1e3",
        "SET sql_mode = 'ANSI', time_zone = '+05:45', div_precision_increment = 9",
        "SET NAMES gbk",
        "SET @a = 2, absent_variable = 1",
        "INSERT INTO notes (v) VALUES (1)",
        "SELECT @c := 18446744073709551615",
        "SET sql_mode = DEFAULT",
    ] {
        one.same_as(change, Order::Any, Detail::Values);
        for pair in [&mut other, &mut one] {
            pair.same_as(state, Order::Any, Detail::Values);
        }
    }
}

#[test]
fn last_insert_id_changes_only_when_an_id_is_generated() {
    let bed = shop();
    for insert in [
        "INSERT INTO notes (v) VALUES (1), (2)",
        "INSERT INTO notes VALUES (50, 3)",
        "INSERT INTO notes VALUES (0, 4)",
        "INSERT INTO notes VALUES (NULL, 1) ON DUPLICATE KEY UPDATE v = 9",
        "INSERT IGNORE INTO notes (v) VALUES (2)",
        "INSERT INTO notes (v) VALUES (2) ON DUPLICATE KEY UPDATE id = LAST_INSERT_ID(id)",
    ] {
        bed.same(insert);
        bed.client().run("DO LAST_INSERT_ID(777)");
        bed.same("SELECT LAST_INSERT_ID() + 0, ROW_COUNT() + 0");
    }
}

#[test]
fn the_sessions_row_limit_applies_once() {
    let bed = shop();
    for sql in [
        "SET sql_select_limit = 3",
        "SELECT id FROM things ORDER BY id",
        "SELECT id FROM things ORDER BY id LIMIT 4",
        "SELECT COUNT(*) FROM things",
    ] {
        bed.same(sql);
    }
}
