//! The catalog that real servers give.

use mysql_async::Conn;
use mysql_async::prelude::Queryable;
use shardcat_catalog::{Catalog, ColumnType};
use shardcat_config::Config;
use shardcat_control::Control;
use shardcat_testbed::{Scratch, Server};

use crate::site::{self, eventually, run, server};

fn config(scratch: &Scratch, servers: [&Server; 2]) -> Config {
    site::config(scratch, servers, "Regions = { nodes = ['a', 'b'], global = true }")
}

fn width(catalog: &Catalog, table: &str) -> Option<usize> {
    Some(catalog.table("shop", table)?.definition.as_ref()?.columns.len())
}

#[tokio::test]
async fn definitions_are_the_same_on_either_server() {
    let (server, scratch) = (server(), Scratch::new().unwrap());
    let control = Control::start(config(&scratch, [&server, &server])).await.unwrap();
    let create = r"CREATE TABLE a.Items (
        id BIGINT UNSIGNED AUTO_INCREMENT PRIMARY KEY, small TINYINT NOT NULL DEFAULT -1, price DECIMAL(10,2) DEFAULT 1.5,
        code CHAR(4) CHARACTER SET gbk DEFAULT 'a''\\', word VARCHAR(9) DEFAULT 'NULL', nothing INT DEFAULT NULL,
        raw VARBINARY(4) DEFAULT x'ff41', flags BIT(3) DEFAULT b'101', joined VARCHAR(9) DEFAULT (CONCAT('a''', 'b')),
        changed TIMESTAMP(3) NOT NULL DEFAULT CURRENT_TIMESTAMP(3) ON UPDATE CURRENT_TIMESTAMP(3),
        twice INT AS (small * 2), hidden INT INVISIBLE, UNIQUE KEY pair (price, small), UNIQUE KEY head (word(2)), KEY (code))";
    run(&server, create).await;
    control.refresh("shop", &["ITEMS".into()]).await.unwrap();

    let catalog = control.catalog();
    assert_eq!(control.generation(), catalog.generation);
    assert_eq!(catalog.servers[0].collations[&28], ("gbk_chinese_ci".into(), "gbk".into()));
    let table = catalog.table("shop", "items").unwrap();
    assert_eq!((table.name.as_str(), table.layout.shards[0].table.as_str()), ("Items", "Items"));
    let definition = table.definition.as_ref().unwrap();
    let column = |name| definition.column(name).unwrap();
    assert_eq!(column("id").kind, ColumnType::Integer { min: 0, max: u64::MAX.into() });
    assert_eq!(column("small").kind, ColumnType::Integer { min: -128, max: 127 });
    assert_eq!(column("price").kind, ColumnType::Decimal { precision: 10, scale: 2 });
    let gbk = ColumnType::Text { charset: "gbk".into(), collation: "gbk_chinese_ci".into(), length: 4, fixed: true };
    assert_eq!(column("code").kind, gbk);
    assert_eq!(column("changed").kind, ColumnType::Timestamp { decimals: 3 });
    assert!(column("id").auto_increment && column("twice").generated && column("hidden").invisible);
    assert!(column("changed").stamped_on_update && !column("changed").generated && !column("changed").nullable);
    assert_eq!(column("nothing").default, None);
    let keys: Vec<_> =
        definition.unique_keys.iter().map(|key| (key.name.as_str(), &key.columns[..], key.partial)).collect();
    assert_eq!(keys, [("PRIMARY", &[0][..], false), ("head", &[4], true), ("pair", &[2, 1], false)]);

    let mut conn = Conn::new(server.opts()).await.unwrap();
    conn.query_drop("INSERT INTO a.Items () VALUES ()").await.unwrap();
    for name in ["small", "price", "code", "word", "raw", "flags", "joined"] {
        let same = format!("SELECT {name} <=> {} FROM a.Items", column(name).default.as_ref().unwrap());
        assert_eq!(conn.query_first(&same).await.unwrap(), Some(true), "{same}");
    }

    control.refresh("shop", &["items".into(), "absent".into()]).await.unwrap();
    assert_eq!(control.generation(), catalog.generation, "nothing changed, so nothing is published");
}

#[tokio::test]
async fn follows_ddl_made_directly() {
    let (server, scratch) = (server(), Scratch::new().unwrap());
    let control = Control::start(config(&scratch, [&server, &server])).await.unwrap();
    assert_eq!(width(&control.catalog(), "regions"), None);

    run(&server, "CREATE TABLE a.regions (id INT); CREATE TABLE b.regions (id INT); CREATE VIEW a.v AS SELECT 1, 2")
        .await;
    eventually(&control, |catalog| (width(catalog, "regions"), width(catalog, "v")) == (Some(1), Some(2))).await;
    assert_eq!(control.catalog().table("shop", "regions").unwrap().layout.shards[0].table, "regions");

    run(&server, "ALTER TABLE a.regions ADD name TEXT; ALTER TABLE b.regions ADD name TEXT; DROP VIEW a.v").await;
    eventually(&control, |catalog| width(catalog, "regions") == Some(2) && catalog.table("shop", "v").is_none()).await;
    run(&server, "SELECT 1 FROM a._shardcat_layouts").await;
    assert_eq!(Vec::from_iter(control.catalog().schemas["shop"].tables.keys()), ["regions"]);
}

#[tokio::test]
async fn starts_without_a_dead_group_and_catches_up() {
    let (mut first, second, scratch) = (server(), server(), Scratch::new().unwrap());
    run(&first, "CREATE DATABASE a; CREATE TABLE a.Regions (id INT); CREATE TABLE a.notes (id INT)").await;
    run(&second, "CREATE DATABASE b; CREATE TABLE b.Regions (id INT)").await;
    first.kill();
    let control = Control::start(config(&scratch, [&first, &second])).await.unwrap();
    assert_eq!((width(&control.catalog(), "regions"), width(&control.catalog(), "notes")), (Some(1), None));
    let error = control.refresh("shop", &["notes".into()]).await.unwrap_err();
    assert!(format!("{error:#}").contains("(node a)"), "{error:#}");

    first.restart().unwrap();
    eventually(&control, |catalog| width(catalog, "notes") == Some(1)).await;
}

#[tokio::test]
async fn a_wrong_password_stops_the_start() {
    let (server, scratch) = (server(), Scratch::new().unwrap());
    let mut config = config(&scratch, [&server, &server]);
    config.groups[1].members[0].endpoint.password = shardcat_config::Secret::new("not-this-one");
    let error = format!("{:#}", Control::start(config).await.err().unwrap());
    assert!(
        error.contains("(node b)") && error.contains("Access denied") && !error.contains("not-this-one"),
        "{error}"
    );
}
