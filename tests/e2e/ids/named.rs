use std::time::UNIX_EPOCH;

use mysql_async::prelude::Queryable;
use shardcat_tests::{Bed, Servers, Setup, runtime};

use super::{assert_distinct, draw, install_mycat_function, select_next};

const BLOCKS: &str = r#"
[sequences]
ids = { node = "dn2", start = 100 }
other = { node = "dn2" }
[schemas.shop.tables]
orders = { nodes = ["dn0", "dn3"], key = "id", plugin = "mod" }
tags = { node = "dn1", sequence = "other", sequence_column = "code" }
"#;

#[test]
fn next_value_works_anywhere_in_a_statement() {
    let bed = Bed::new(BLOCKS);
    let mut client = bed.client();
    client.run("CREATE TABLE orders (id BIGINT PRIMARY KEY, note VARCHAR(40))");
    assert_eq!(client.value("select next value for mycatseq_ids"), "100");
    client.run(
        "INSERT INTO orders VALUES (NEXT VALUE FOR MYCATSEQ_IDS, 'next value for MYCATSEQ_IDS'), \
         (next /* a */ value\nfor `MYCATSEQ_IDS`, NEXT VALUE FOR MYCATSEQ_OTHER)",
    );
    assert_eq!(bed.node("dn3").rows("SELECT * FROM orders"), [["101", "next value for MYCATSEQ_IDS"]]);
    assert_eq!(bed.node("dn0").rows("SELECT * FROM orders"), [["102", "1"]]);
    client.run("SET @id = NEXT VALUE FOR MYCATSEQ_IDS");
    client.run("UPDATE orders SET note = CONCAT(@id, '-', NEXT VALUE FOR MYCATSEQ_IDS) WHERE id = 101");
    assert_eq!(client.value("SELECT note FROM orders WHERE id = 101"), "103-104");
    let pinned = client.rows("/*!mycat:dataNode=dn0*/ SELECT id, NEXT VALUE FOR MYCATSEQ_IDS FROM orders");
    assert_eq!(pinned, [["102", "105"]]);

    assert!(client.error(select_next("NONE", 1)).message.contains("there is no sequence NONE"));
    assert_eq!(client.error(format!("EXPLAIN {}", select_next("IDS", 1))).code, 1235);
    assert_eq!(client.error("CREATE TABLE t (id BIGINT DEFAULT (NEXT VALUE FOR MYCATSEQ_IDS))").code, 1235);
    assert_eq!(draw(&mut client, "IDS", 1), [106]);
}

#[test]
fn a_prepared_statement_draws_at_each_execution() {
    let bed = Bed::new(BLOCKS);
    let mut client = bed.client();
    client.run("CREATE TABLE orders (id BIGINT PRIMARY KEY, note TEXT)");
    for note in ["a", "b"] {
        let insert = client.driver().exec_drop("INSERT INTO orders VALUES (NEXT VALUE FOR MYCATSEQ_IDS, ?)", (note,));
        runtime().block_on(insert).unwrap();
    }
    assert_eq!(client.rows("SELECT * FROM orders ORDER BY id"), [["100", "a"], ["101", "b"]]);
    assert_eq!(runtime().block_on(client.driver().exec_first(select_next("IDS", 1), ())).unwrap(), Some(102));
}

#[test]
fn a_sequence_fills_a_column_that_is_not_auto_increment() {
    let bed = Bed::new(BLOCKS);
    let mut client = bed.client();
    client.run("CREATE TABLE tags (code VARCHAR(1) PRIMARY KEY, name TEXT)");
    assert_eq!(client.run("INSERT INTO tags (name) VALUES ('a'), ('b')").last_insert_id, Some(1));
    client.run("INSERT INTO tags VALUES ('x', 'c'), (NULL, 'd')");
    assert_eq!(client.column("SELECT code FROM tags ORDER BY name"), ["1", "2", "x", "3"]);
    draw(&mut client, "OTHER", 6);
    assert!(client.error("INSERT INTO tags (name) VALUES ('e')").message.contains("widen its column `code`"));
}

#[test]
fn mycats_batch_insert_catlet_adds_the_key() {
    let bed = Bed::new(&BLOCKS.replace("ids = ", "orders = "));
    let mut client = bed.client();
    let hinted = |sql| format!("/*!mycat:catlet=io.mycat.route.sequence.BatchInsertSequence*/ {sql}");
    client.run("CREATE TABLE orders (id BIGINT PRIMARY KEY, note TEXT)");
    client.run(hinted(r"INSERT INTO shop.`orders` (note) VALUES ('a\'), ('), /* ) */ (CONCAT('b', ''')')) -- (x)"));
    client.run("SET sql_mode = 'NO_BACKSLASH_ESCAPES'");
    client.run(hinted(r"insert orders(note) values ('\'),('c') ON DUPLICATE KEY UPDATE note = VALUES(note)"));
    client.run(hinted("INSERT INTO orders (ID, note) VALUES (1, 'given')"));
    let rows = client.column("SELECT CONCAT(id, ' ', note) FROM orders ORDER BY id");
    assert_eq!(rows, ["1 given", "100 a'), (", "101 b')", r"102 \", "103 c"]);

    client.run("DROP TABLE orders");
    client.run("CREATE TABLE orders (id BIGINT AUTO_INCREMENT PRIMARY KEY, note TEXT) AUTO_INCREMENT = 7");
    assert_eq!(client.run(hinted("INSERT INTO orders (note) VALUES ('a'), ('b')")).last_insert_id, Some(7));
    assert_eq!(client.value("SELECT LAST_INSERT_ID()"), "7");
}

#[test]
fn a_counter_goes_on_after_its_node_is_changed() {
    let mut bed = Bed::new(BLOCKS);
    let before = draw(&mut bed.client(), "IDS", 1)[0];
    bed.serve(&BLOCKS.replace("dn2", "dn1"));
    assert!(draw(&mut bed.client(), "IDS", 1)[0] > before);
}

#[test]
fn mycats_function_is_called_whichever_block_it_yields() {
    let bed =
        Bed::new("[sequences]\nold = { source = 'mycat', node = 'dn0' }\nnew = { source = 'mycat', node = 'dn2' }");
    let mut client = bed.client();
    for (name, node, first, expected) in
        [("OLD", "dn0", "current_value - increment + 1", 501), ("NEW", "dn2", "current_value", 510)]
    {
        let mut node = bed.node(node);
        install_mycat_function(&mut node, first);
        assert!(client.error(select_next(name, 1)).message.contains("MYCAT_SEQUENCE"));
        node.run(format!("INSERT INTO MYCAT_SEQUENCE VALUES ('{name}', 500, 10)"));
        assert_eq!(draw(&mut client, name, 25), Vec::from_iter(expected..expected + 25));
    }
}

#[test]
fn a_mycat_folder_continues_from_its_sequence_file() {
    let schema = r#"<mycat:schema xmlns:mycat="http://io.mycat/">
        <schema name="shop"><table name="orders" primaryKey="id" autoIncrement="true" dataNode="dn0,dn1" rule="r"/></schema>
        <dataNode name="dn0" dataHost="h" database="{dn0}"/><dataNode name="dn1" dataHost="h" database="{dn1}"/>
        <dataHost name="h" dbType="mysql"><writeHost host="w" url="{g0}" user="{user}" password="{g0.password}"/></dataHost>
        </mycat:schema>"#;
    let rule = r#"<mycat:rule xmlns:mycat="http://io.mycat/">
        <tableRule name="r"><rule><columns>id</columns><algorithm>f</algorithm></rule></tableRule>
        <function name="f" class="io.mycat.route.function.PartitionByMod"><property name="count">2</property></function>
        </mycat:rule>"#;
    let sequences = ("sequence_conf.properties", "ORDERS.MINID=1001\nORDERS.MAXID=2000\nORDERS.CURID=1999\n");
    let mut bed = Setup::default().without_proxy();
    bed.serve_mycat(&[("schema.xml", schema), ("rule.xml", rule), sequences]);
    bed.client().run("CREATE TABLE orders (id BIGINT PRIMARY KEY, note TEXT)");
    bed.client().run("INSERT INTO orders (note) VALUES ('a'), ('b'), ('c')");
    assert_eq!(bed.node("dn0").column("SELECT id FROM orders ORDER BY id"), ["2000", "2002"]);
    bed.restart();
    assert!(draw(&mut bed.client(), "ORDERS", 1)[0] > 2002);
}

#[test]
fn a_group_sequence_keeps_tddls_slots_and_outlives_a_server() {
    let toml = "[sequences.ids]\nsource = 'group'\nnodes = ['dn0', 'dn2', 'gone-OFF']\nslots = 4\n\
                [schemas.shop.tables.orders]\nnode = 'dn3'\nsequence = 'ids'";
    let bed = Setup { servers: Servers::Private(2), ..Setup::default() }.serve(toml);
    let mut client = bed.client();
    for (node, value) in [("dn0", 0), ("dn2", 1001)] {
        bed.node(node).run("CREATE TABLE sequence (name VARCHAR(64), value BIGINT, gmt_modified DATETIME)");
        bed.node(node).run(format!("INSERT INTO sequence VALUES ('ids', {value}, NOW())"));
    }
    assert_eq!(draw(&mut client, "IDS", 2), [4001, 4002]);

    bed.backends.private_server(0).kill();
    assert!(client.error(select_next("IDS", 1000)).message.contains("whose value mod 4000 is 1000"));
    bed.node("dn2").run("UPDATE sequence SET value = 1000");
    assert_eq!(draw(&mut client, "IDS", 1000)[997..], [5000, 5001, 5002]);
    assert_eq!(draw(&mut client, "IDS", 1000)[997..], [6000, 9001, 9002]);

    client.run("CREATE TABLE orders (id BIGINT AUTO_INCREMENT PRIMARY KEY)");
    let insert = |rows| format!("INSERT INTO orders VALUES {}", vec!["()"; rows].join(", "));
    assert!(client.error(insert(1001)).message.contains("at most 1000 consecutive ids"));
    let first = client.run(insert(1000)).last_insert_id.unwrap();
    assert_eq!(client.value("SELECT MAX(id) FROM orders"), (first + 999).to_string());
}

#[test]
fn adjust_lifts_a_row_above_every_slot() {
    let bed = Bed::new("[sequences.ids]\nsource = 'group'\nnodes = ['dn0', 'dn2']\nblock = 10\nadjust = true");
    bed.node("dn0").run("CREATE TABLE sequence (name VARCHAR(64), value BIGINT, gmt_modified DATETIME)");
    bed.node("dn0").run("INSERT INTO sequence VALUES ('ids', 705, NOW())");
    let mut client = bed.client();
    let mut ids: Vec<_> = (0..30).flat_map(|_| draw(&mut client, "IDS", 100)).collect();
    assert_distinct(&mut ids);
    assert!(ids[0] > 715, "{}", ids[0]);
}

#[test]
fn snowflake_ids_have_mycats_layout_and_rise_when_the_clock_is_behind() {
    let mut bed = Bed::new("[sequences.'*']\nsource = 'snowflake'\nnode = 'dn1'\ndatacenter = 3\nworker = 17");
    let now = || UNIX_EPOCH.elapsed().unwrap().as_millis() as u64 - 1_288_834_974_657;
    let (before, id, after) = (now(), draw(&mut bed.client(), "ANY", 1)[0], now());
    assert!((before..=after).contains(&(id >> 22)));
    assert_eq!((id >> 17 & 31, id >> 12 & 31), (3, 17));

    // As if ids had been issued while the clock was an hour ahead.
    bed.node("dn1").run("UPDATE _shardcat_sequences_v1 SET next_id = next_id + 3600000");
    bed.restart();
    assert!(draw(&mut bed.client(), "OTHER", 1)[0] >> 22 > (id >> 22) + 3_600_000);
}
