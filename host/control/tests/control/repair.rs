//! A repair changes where rows are, and nothing else.

use crate::site::{Site, admin, is_misplaced};

const BY_ID: &str = "t = { nodes = ['a', 'b'], key = 'id', plugin = 'mod' }";

#[tokio::test]
async fn every_kind_of_value_arrives_unchanged() {
    let site = Site::new(
        "CREATE TABLE t (id BIGINT UNSIGNED, name VARCHAR(9) CHARACTER SET gbk, serial INT AUTO_INCREMENT UNIQUE,
         f FLOAT, d DOUBLE, n DECIMAL(40,20), raw VARBINARY(9), latin CHAR(3) CHARACTER SET latin1,
         wide TEXT CHARACTER SET utf16, bits BIT(64), e ENUM('', '2', '1'), s SET('2', '1'), day DATE, at DATETIME(6),
         stamp TIMESTAMP(6) NULL, span TIME(2), y YEAR, j JSON, g GEOMETRY, twice DOUBLE AS (f * 2) STORED,
         hidden INT INVISIBLE, PRIMARY KEY (id, name))",
    )
    .await;
    site.run(
        r#"SET sql_mode = 'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES';
        INSERT INTO a.t (id, name, serial, f, d, n, raw, latin, wide, bits, e, s, day, at, stamp, span, y, j, g, hidden) VALUES
        (18446744073709551615, x'955c', 0, 1.2345678, 0.1e0 + 0.2e0, -1.00000000000000000001, x'00ff275c', x'81e9',
         _utf8mb4 x'f09f9880', x'ffffffffffffffff', 1, 3, '2023-02-30', '0000-00-00', '2024-10-27 02:30:00.000001',
         '-838:59:59', 0, '{"a": [1, "it''s \\"é\\""]}', POINT(1.5, 2), 5),
        (3, '', 1, 3e38, -5e-324, 0, '', '', '', 0, 'other', '', '0000-00-00', '9999-12-31 23:59:59.999999', 0, 0, 2155, 'null', NULL, 6);
        INSERT INTO a.t (id, name) VALUES (5, 'a '), (2, 'stays')"#,
    )
    .await;
    let all = "*, hidden, f + 0e0, e + 0, HEX(name), HEX(latin), HEX(wide)";
    let before = site.run(&format!("SELECT {all} FROM a.t WHERE id <> 2 ORDER BY id")).await;

    let control = site.start(BY_ID).await;
    assert!(is_misplaced(&control.catalog(), "t"));
    assert_eq!(admin(&control, "VERIFY REPAIR").await, ["shop.t 4 0 0 3"]);
    assert_eq!(site.run(&format!("SELECT {all} FROM b.t ORDER BY id")).await, before);
    assert_eq!(site.run("SELECT id FROM a.t").await, ["2"]);
    assert!(!is_misplaced(&control.catalog(), "t"));
}

#[tokio::test]
async fn twin_rows_move_without_a_primary_key() {
    let site = Site::new("CREATE TABLE t (id INT, n INT)").await;
    site.run("INSERT INTO a.t VALUES (1, 1), (1, 1), (2, 0); INSERT INTO b.t VALUES (1, 1)").await;
    assert_eq!(admin(&site.start(BY_ID).await, "VERIFY REPAIR").await, ["shop.t 4 0 0 2"]);
    assert_eq!(site.run("SELECT * FROM b.t").await, ["1 1"; 3]);
}

#[tokio::test]
async fn a_row_that_cannot_move_stays_and_the_others_go() {
    let site = Site::new("CREATE TABLE t (id INT PRIMARY KEY, note VARCHAR(9))").await;
    site.run(
        "ALTER TABLE b.t MODIFY note VARCHAR(4); INSERT INTO b.t VALUES (3, 'twin');
         INSERT INTO a.t VALUES (1, 'ok'), (3, 'same'), (5, 'too long'), (7, 'ok')",
    )
    .await;
    let control = site.start(BY_ID).await;
    let report = admin(&control, "VERIFY REPAIR").await.remove(0);
    assert!(report.starts_with("shop.t 5 2 0 2") && report.contains("would change"), "{report}");
    assert_eq!(site.run("SELECT * FROM a.t").await, ["3 same", "5 too long"]);
    assert_eq!(site.run("SELECT * FROM b.t").await, ["1 ok", "3 twin", "7 ok"]);
    assert!(is_misplaced(&control.catalog(), "t"));
}

#[tokio::test]
async fn a_table_whose_move_would_do_more_is_refused() {
    let site = Site::new("CREATE TABLE t (id INT PRIMARY KEY) ENGINE = MyISAM").await;
    site.run("INSERT INTO a.t VALUES (1)").await;
    let control = site.start(BY_ID).await;
    assert!(control.admin("admin", "VERIFY REPAIR").await.unwrap_err().message.contains("InnoDB"));
    site.run(
        "ALTER TABLE a.t ENGINE = InnoDB; ALTER TABLE b.t ENGINE = InnoDB;
         CREATE TRIGGER b.bump BEFORE INSERT ON b.t FOR EACH ROW SET NEW.id = NEW.id + 2",
    )
    .await;
    assert!(control.admin("admin", "VERIFY REPAIR").await.unwrap_err().message.contains("triggers"));
    assert_eq!(site.run("SELECT * FROM a.t").await, ["1"]);
}

#[tokio::test]
async fn children_follow_their_parents() {
    let site = Site::new(
        "CREATE TABLE t (id INT PRIMARY KEY);
         CREATE TABLE item (no INT PRIMARY KEY, t INT, FOREIGN KEY (t) REFERENCES t (id) ON DELETE CASCADE);
         CREATE TABLE note (id INT PRIMARY KEY, item INT)",
    )
    .await;
    site.run(
        "USE a; INSERT INTO t VALUES (1), (2); INSERT INTO item VALUES (10, 1), (11, 2);
         INSERT INTO note VALUES (100, 10), (101, 11), (102, 99), (103, NULL)",
    )
    .await;
    let children = "item = { parent = 't', key = 't', parent_key = 'id' }\n\
                    note = { parent = 'item', key = 'item', parent_key = 'no' }";
    let control = site.start(&format!("{BY_ID}\n{children}")).await;
    let report = admin(&control, "VERIFY TABLE t REPAIR").await;
    assert_eq!(report, ["shop.t 2 0 0 1", "shop.item 2 0 0 1", "shop.note 4 0 0 1"]);
    assert_eq!(site.run("SELECT * FROM b.t, b.item, b.note").await, ["1 10 1 100 10"]);
    assert!(["t", "item", "note"].iter().all(|table| !is_misplaced(&control.catalog(), table)));
}

#[tokio::test]
async fn copies_are_made_alike_and_lose_no_row() {
    let site =
        Site::new("CREATE TABLE t (code VARCHAR(9) PRIMARY KEY, n FLOAT); INSERT INTO t VALUES ('same', 1)").await;
    site.run(
        "INSERT INTO a.t VALUES ('first', 1), ('near', 1.0000001), ('case', NULL);
         INSERT INTO b.t VALUES ('second', 2), ('near', 1), ('CASE', NULL)",
    )
    .await;
    let control = site.start("t = { nodes = ['a', 'b'], global = true }").await;
    let report = admin(&control, "VERIFY").await.remove(0);
    assert!(report.starts_with("shop.t 4 0 4 0 row "), "{report}");
    assert!(admin(&control, "VERIFY REPAIR").await[0].starts_with("shop.t 5 0 0 4"));
    for node in ["a", "b"] {
        let rows = site.run(&format!("SELECT code, n > 1 FROM {node}.t ORDER BY code")).await;
        assert_eq!(rows, ["case NULL", "first 0", "near 1", "same 0", "second 1"]);
    }
}
