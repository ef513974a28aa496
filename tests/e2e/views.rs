//! Views over sharded tables, which the proxy expands into the statements that name them.

use shardcat_tests::{Bed, Detail, Order};

const TABLES: &str = "
    [schemas.shop.tables]
    people = { nodes = ['dn0', 'dn2'], key = 'id', plugin = 'mod' }
    orders = { nodes = ['dn1', 'dn2', 'dn3'], key = 'id', plugin = 'mod' }
    far = { nodes = ['dn2', 'dn3'], key = 'id', plugin = 'mod' }";

fn shop() -> Bed {
    let bed = Bed::new(TABLES);
    bed.load(
        "CREATE TABLE people (id INT PRIMARY KEY, name VARCHAR(20));
        CREATE TABLE orders (id INT PRIMARY KEY, person INT, total DECIMAL(8,2));
        INSERT INTO people VALUES (1, 'ann'), (2, 'bo'), (3, 'cy'), (4, 'it''s');
        INSERT INTO orders VALUES (1, 1, 5.5), (2, 1, 7), (3, 2, NULL), (4, 4, 1.25);
        CREATE VIEW everyone AS SELECT * FROM people;
        CREATE VIEW spent (who, sum) AS SELECT p.name, SUM(total) FROM people p JOIN orders o ON o.person = p.id GROUP BY p.name;
        CREATE VIEW big AS SELECT who, sum * 2 FROM spent WHERE sum > 2 OR who = 'it''s'",
    );
    bed
}

/// Each line must succeed, with one server's rows and types.
#[track_caller]
fn same(bed: &Bed, lines: &str) {
    for sql in lines.lines() {
        let order = if sql.contains("ORDER BY") { Order::Exact } else { Order::Any };
        assert_eq!(bed.same_as(sql.trim(), order, Detail::Values).error, None, "{sql}");
    }
}

#[test]
fn a_view_reads_every_shard_and_outlives_the_proxy() {
    let mut bed = shop();
    let reads = "SELECT * FROM everyone ORDER BY id DESC
        SELECT everyone.name FROM everyone WHERE id = 3
        SELECT * FROM spent ORDER BY who
        SELECT * FROM big
        SELECT COUNT(*), MAX(e.id) FROM everyone e LEFT JOIN spent s ON s.who = e.name WHERE s.sum IS NULL
        SELECT id, (SELECT COUNT(*) FROM everyone WHERE id > o.person) FROM orders o
        WITH everyone AS (SELECT 1 AS id) SELECT * FROM everyone
        WITH people AS (SELECT 1 AS id) SELECT * FROM everyone";
    same(&bed, reads);
    bed.restart();
    same(&bed, reads);
    for id in [1, 2] {
        bed.pair().same_prepared("SELECT name FROM everyone WHERE id = ?", &[id.into()]);
    }
}

#[test]
fn views_are_listed_changed_and_dropped() {
    let bed = shop();
    let listed = bed.client().rows("SHOW FULL TABLES WHERE Table_type = 'VIEW'");
    assert_eq!(listed, [["big", "VIEW"], ["everyone", "VIEW"], ["spent", "VIEW"]]);
    assert_eq!(bed.client().column("SHOW COLUMNS FROM spent"), ["who", "sum"]);
    let shown = bed.client().rows("SHOW CREATE VIEW everyone").remove(0).remove(1);
    same(
        &bed,
        "ALTER TABLE people ADD town INT
        SELECT * FROM everyone
        CREATE OR REPLACE VIEW everyone AS SELECT name FROM people WHERE id > 1
        SELECT * FROM everyone
        ALTER VIEW everyone AS SELECT id FROM people
        SELECT * FROM everyone
        DROP VIEW everyone, big
        DROP VIEW IF EXISTS big",
    );
    assert_eq!(bed.same("SELECT * FROM everyone").error.unwrap().code, 1146);
    assert_eq!(bed.same("CREATE VIEW spent AS SELECT 1").error.unwrap().code, 1050);
    bed.client().run(shown);
    assert_eq!(bed.client().rows("SELECT id FROM everyone").len(), 4);
}

#[test]
fn a_write_may_read_a_view_but_not_change_one() {
    let bed = shop();
    same(
        &bed,
        "INSERT INTO orders SELECT id + 10, id, 1 FROM everyone
        UPDATE orders o JOIN everyone e ON e.id = o.person SET o.total = LENGTH(e.name) WHERE o.id > 11
        DELETE FROM orders WHERE person IN (SELECT id FROM everyone WHERE name = 'bo')
        SELECT * FROM orders",
    );
    for sql in ["INSERT INTO everyone VALUES (9, 'x')", "UPDATE everyone SET name = 'x'", "DELETE FROM everyone"] {
        assert!(bed.refused(sql).message.contains("view"), "{sql}");
    }
    for sql in [
        "UPDATE orders o JOIN everyone e ON e.id = o.person SET e.name = 'x'",
        "DELETE e FROM orders o JOIN everyone e ON e.id = o.person",
        "TRUNCATE everyone",
    ] {
        bed.client().error(sql);
    }
    same(&bed, "SELECT * FROM people\nCREATE TABLE far (id INT)");
    assert!(bed.refused("CREATE VIEW distant AS SELECT * FROM far").message.contains("`far`"));
}
