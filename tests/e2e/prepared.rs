//! Prepared statements, through a driver and through SQL.

use mysql_async::Value;
use mysql_async::prelude::Queryable;
use shardcat_tests::{Bed, Client, Detail, Order, runtime};

fn bed() -> Bed {
    let bed =
        Bed::new(r#"schemas.shop.tables.t = { nodes = ["dn0", "dn1", "dn2", "dn3"], key = "id", plugin = "mod" }"#);
    bed.load(
        "CREATE TABLE t (id BIGINT PRIMARY KEY, u BIGINT UNSIGNED, f FLOAT, d DOUBLE, r DOUBLE(10,2), n DECIMAL(30,10),
            s VARCHAR(50), b LONGBLOB, day DATE, at DATETIME(6), span TIME(3), z INT(5) ZEROFILL) CHARSET utf8mb4",
    );
    bed
}

#[test]
fn values_of_every_type_go_in_and_come_out_exactly() {
    let bed = bed();
    let mut pair = bed.pair();
    let texts = ["it's \\ \"q\" ? \0 \n", "青竹 😀", "", "\\' OR 1 -- "];
    for (mode, first) in [("", -4), ("NO_BACKSLASH_ESCAPES,ANSI_QUOTES,STRICT_ALL_TABLES", 0)] {
        pair.same(format!("SET sql_mode = '{mode}'"));
        for (text, id) in texts.into_iter().zip(first..) {
            let scale = 1e-3f64.powi(3 * id);
            let row = [
                Value::from(id + 4),
                Value::UInt(u64::MAX),
                Value::Float(1.234_567_9 * scale as f32),
                Value::Double(-scale / 3.0),
                Value::Double(0.07 * f64::from(id)),
                "-12345678901234567890.0123456789".into(),
                text.into(),
                Value::Bytes((0..=255).collect()),
                Value::Date(2024, 2, 29, 0, 0, 0, 0),
                Value::Date(1999, 12, 31, 23, 59, 59, id.unsigned_abs()),
                Value::Time(id < 0, 30, 1, 2, 3, 4000),
                if id == 0 { Value::NULL } else { 42.into() },
            ];
            assert_eq!(pair.same_prepared("INSERT INTO t VALUES (?,?,?,?,?,?,?,?,?,?,?,?)", &row).error, None);
            for columns in ["*", "id, f", "id, s, at, span"] {
                let found = pair.same_prepared(&format!("SELECT {columns} FROM t WHERE id = ?"), &row[..1]);
                assert_eq!(found.replies[0].rows.len(), 1);
            }
            pair.same_prepared(
                "SELECT id FROM t WHERE s = ? AND b = ? AND day = ? AND at = ? ORDER BY id",
                &row[6..10],
            );
        }
    }
    pair.same("SELECT * FROM t ORDER BY id");
    pair.same_prepared("SELECT * FROM t ORDER BY f LIMIT ?, ?", &[1.into(), 6.into()]);
    pair.same_prepared("SELECT MAX(f), MIN(r) FROM t", &[]);
    pair.same_prepared("SELECT r / 3, @kept := f FROM t WHERE id = ?", &[1.into()]);
    pair.same("BEGIN");
    pair.same_prepared("UPDATE t SET f = f * ? WHERE id > ?", &[Value::Double(1.1), 2.into()]);
    pair.same_prepared("SELECT f FROM t ORDER BY id", &[]);
}

#[test]
fn a_parameter_is_labelled_and_read_as_a_server_would() {
    let bed = bed();
    bed.load("INSERT INTO t (id, s) VALUES (1, 'b'), (2, 'a'), (3, 'c')");
    let mut pair = bed.pair();
    let large = || Value::Int(-(1 << 40));
    for (sql, values) in [
        ("SELECT ?, 1-?, ? = '?' /* ? */", vec![large(), large(), "x".into()]),
        ("SELECT * FROM (SELECT ?, ? AS b) d", vec![large(), Value::Double(0.1)]),
        ("SELECT id, s FROM t ORDER BY ?, id", vec![2.into()]),
        ("SELECT id FROM t WHERE id IN (?,?) ORDER BY id", vec!["1".into(), Value::Double(3.0)]),
        ("SELECT id FROM t WHERE s LIKE ? ORDER BY id LIMIT ?", vec!["%".into(), "2".into()]),
        ("SELECT missing FROM t WHERE id = ?", vec![1.into()]),
        ("SELECT * FROM missing", vec![]),
        ("SELECT ? FROM", vec![]),
        ("SELECT 1; SELECT 2", vec![]),
        ("SET @v = ?", vec!["x".into()]),
    ] {
        pair.same_prepared(sql, &values);
    }
    pair.same("SELECT @v");
}

#[test]
fn the_prepare_reply_is_one_servers() {
    let bed = bed();
    let describe = |client: &mut Client, sql: &str| {
        let statement = runtime().block_on(client.driver().prep(sql)).expect(sql);
        let facts = |column: &mysql_async::Column| {
            let names = [column.name_str(), column.table_str(), column.org_table_str()];
            format!("{names:?} {:?} {:?} {}", column.column_type(), column.flags(), column.column_length())
        };
        [statement.params().iter().map(facts).collect::<Vec<_>>(), statement.columns().iter().map(facts).collect()]
    };
    let mut pair = bed.pair();
    for sql in [
        "SELECT * FROM t WHERE id = ? AND s LIKE ? LIMIT ?",
        "SELECT COUNT(*), a.s FROM t a JOIN t b ON a.u = b.id WHERE b.at > ? GROUP BY a.s",
        "INSERT INTO t (id, s, at) VALUES (?, ?, ?)",
        "UPDATE t SET n = ? WHERE id = ?",
    ] {
        assert_eq!(describe(&mut pair.proxy, sql), describe(&mut pair.reference, sql), "{sql}");
    }
}

#[test]
fn a_statement_outlives_a_change_of_its_table() {
    let bed = bed();
    bed.load("INSERT INTO t (id, d) VALUES (1, 1.23456789)");
    let mut pair = bed.pair();
    for change in ["DO 0", "ALTER TABLE t MODIFY d FLOAT, ADD extra INT DEFAULT 7", "DROP TABLE t"] {
        bed.load(change);
        pair.same_prepared("SELECT d FROM t WHERE id = ?", &[1.into()]);
        pair.same_prepared("SELECT id, d FROM t WHERE id > ?", &[0.into()]);
    }
}

#[test]
fn a_statement_is_not_read_again_under_other_quoting() {
    let bed = bed();
    let mut client = bed.client();
    let sql = r"SELECT 'a\', ', ?";
    assert_eq!(client.execute(sql, &["x".into()]).replies[0].text(), [["a', ", "x"]]);
    client.run("SET sql_mode = 'NO_BACKSLASH_ESCAPES'");
    assert_eq!(client.execute(sql, &["x".into()]).error.map(|error| error.code), Some(1615));
}

#[test]
fn sql_prepares_and_executes_by_name() {
    let bed = bed();
    let mut pair = bed.pair();
    for sql in [
        "PREPARE put FROM 'INSERT INTO t (id, s, n) VALUES (?, ?, ?)'",
        "SET @id = 5, @s = 'it''s 青', @n = 1.50, @sql = 'SELECT id, s, n FROM t WHERE id > ? AND s = ? LIMIT ?'",
        "EXECUTE put USING @id, @s, @n",
        "EXECUTE put USING @id, @s, @never_set",
        "PREPARE `Get` FROM @sql",
        "SET @s = 'IT''S 青'",
        "EXECUTE `get` USING @n, @s, @id",
        "EXECUTE `get` USING @n",
        "PREPARE `get` FROM 'SELECT nonsense FROM'",
        "EXECUTE `get`",
        "PREPARE inside FROM 'EXECUTE put'",
        "DEALLOCATE PREPARE put",
        "DROP PREPARE put",
        "PREPARE one FROM 'SELECT COUNT(*) FROM t'; EXECUTE one",
    ] {
        pair.same_as(sql, Order::Exact, Detail::Values);
    }
}
