//! A Mycat folder, served on shards that are already filled as Mycat fills them.

use shardcat_tests::{Bed, NODES, Setup};

const SCHEMA: &str = r#"<?xml version="1.0"?>
<!DOCTYPE mycat:schema SYSTEM "schema.dtd">
<mycat:schema xmlns:mycat="http://io.mycat/">
    <schema name="shop" checkSQLschema="true" sqlMaxLimit="3" dataNode="dn0">
        <table name="CUSTOMER" primaryKey="ID" autoIncrement="true" dataNode="dn$0-3" rule="by-id">
            <childTable name="purchase" primaryKey="id" joinKey="customer_id" parentKey="id">
                <childTable name="line" joinKey="purchase_id" parentKey="id"/>
            </childTable>
        </table>
        <table name="visit" subTables="visit$1-2" dataNode="dn1" rule="by-range" needAddLimit="false"/>
        <table name="coupon" dataNode="dn$0-3" rule="by-slot" needAddLimit="false"/>
        <table name="country" type="global" dataNode="dn$0-3" needAddLimit="false"/>
    </schema>
    <dataNode name="dn0" dataHost="first" database="{dn0}"/>
    <dataNode name="dn1" dataHost="first" database="{dn1}"/>
    <dataNode name="dn2" dataHost="second" database="{dn2}"/>
    <dataNode name="dn3" dataHost="second" database="{dn3}"/>
    <dataHost name="first" maxCon="20" minCon="1" balance="0" dbType="mysql" dbDriver="native">
        <writeHost host="a" url="{g0}" user="{user}" password="{g0.password}"/>
    </dataHost>
    <dataHost name="second" maxCon="20" minCon="1" balance="0" dbType="mysql" dbDriver="native">
        <writeHost host="b" url="{g1}" user="{user}" password="{g1.password}"/>
    </dataHost>
</mycat:schema>"#;

const RULES: &str = r#"<mycat:rule xmlns:mycat="http://io.mycat/">
    <tableRule name="by-id"><rule><columns>id</columns><algorithm>mod</algorithm></rule></tableRule>
    <tableRule name="by-range"><rule><columns>id</columns><algorithm>range</algorithm></rule></tableRule>
    <tableRule name="by-slot"><rule><columns>id</columns><algorithm>crc</algorithm></rule></tableRule>
    <function name="mod" class="io.mycat.route.function.PartitionByMod"><property name="count">4</property></function>
    <function name="range" class="org.opencloudb.route.function.AutoPartitionByLong">
        <property name="mapFile">ranges.txt</property>
    </function>
    <function name="crc" class="io.mycat.route.function.PartitionByCRC32PreSlot"/>
</mycat:rule>"#;

const TABLES: [&str; 5] = [
    "customer (id BIGINT PRIMARY KEY AUTO_INCREMENT, country INT)",
    "purchase (id BIGINT PRIMARY KEY, customer_id BIGINT)",
    "line (purchase_id BIGINT, quantity INT)",
    "coupon (id BIGINT PRIMARY KEY, _slot INT)",
    "country (id INT PRIMARY KEY)",
];

fn taken_over() -> Bed {
    let mut bed = Setup::default().without_proxy();
    let (mut nodes, mut reference) = (NODES.map(|node| bed.node(node)), bed.reference());
    for client in nodes.iter_mut().chain([&mut reference]) {
        TABLES.iter().for_each(|table| drop(client.run(format!("CREATE TABLE {table}"))));
        client.run("INSERT INTO country VALUES (1), (2)");
    }
    for id in 1..=12 {
        let purchase = 100 + id / 2 * 2 + (id + 1) % 2;
        for sql in [
            format!("customer VALUES ({id}, {})", id % 3),
            format!("purchase VALUES ({purchase}, {id})"),
            format!("line VALUES ({purchase}, {id})"),
        ] {
            nodes[id % 4].run(format!("INSERT INTO {sql}"));
            reference.run(format!("INSERT INTO {sql}"));
        }
        let slot = format!("CRC32('{id}') % 102400");
        let node: usize = reference.value(format!("SELECT {slot} DIV 25600")).parse().unwrap();
        for client in [&mut nodes[node], &mut reference] {
            client.run(format!("INSERT INTO coupon VALUES ({id}, {slot})"));
        }
    }
    for (table, id) in [("visit1", 5), ("visit2", 15_000)] {
        nodes[1].run(format!("CREATE TABLE {table} (id BIGINT PRIMARY KEY) SELECT {id} AS id"));
    }
    reference.run("CREATE TABLE visit (id BIGINT PRIMARY KEY) SELECT 5 AS id UNION SELECT 15000");
    bed.serve_mycat(&[("schema.xml", SCHEMA), ("rule.xml", RULES), ("ranges.txt", "# ids\r\n0-1M=0\r\n1M1-2M=1\r\n")]);
    bed
}

#[test]
fn every_row_is_found_by_its_key() {
    let bed = taken_over();
    for id in 1..=12 {
        for sql in ["customer WHERE id", "purchase WHERE customer_id", "coupon WHERE id"]
            .map(|from| format!("SELECT * FROM {from} = {id}"))
        {
            assert_eq!(bed.same(&sql).replies[0].rows.len(), 1);
            assert_eq!(bed.client().rows(format!("EXPLAIN {sql}")).len(), 1, "{sql}");
        }
    }
    bed.same("SELECT id FROM visit WHERE id > 3 ORDER BY id");
    bed.same("SELECT id FROM country");
    let family = "SELECT c.id, l.quantity FROM customer c JOIN purchase p ON p.customer_id = c.id JOIN line l ON l.purchase_id = p.id";
    assert_eq!(bed.same(family).replies[0].rows.len(), 12);
    assert!(bed.client().rows(format!("EXPLAIN {family}"))[0][0].starts_with("Merge"));
    assert_eq!(bed.client().column("SELECT id FROM Customer ORDER BY id DESC"), ["12", "11", "10"]);
}

#[test]
fn new_rows_go_where_mycat_would_put_them() {
    let bed = taken_over();
    let id = bed.client().run("INSERT INTO customer (country) VALUES (1)").last_insert_id.unwrap();
    assert!(id > 12);
    assert_eq!(bed.node(NODES[id as usize % 4]).value(format!("SELECT country FROM customer WHERE id = {id}")), "1");

    bed.load("INSERT INTO purchase VALUES (500, 2), (501, 3);\nINSERT INTO line VALUES (500, 77), (501, 78)");
    assert_eq!(bed.node("dn3").value("SELECT purchase_id FROM line WHERE quantity > 70"), "501");
    assert!(bed.client().error("INSERT INTO line VALUES (999, 1)").message.contains("insert the parent first"));

    bed.client().run("INSERT INTO coupon (id) VALUES (41), (42)");
    assert_eq!(bed.client().value("SELECT COUNT(*) FROM coupon WHERE _slot = CRC32(id) % 102400"), "14");
    bed.cli(&["verify"]).ok();
}
