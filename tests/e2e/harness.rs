//! The other tests are only as good as the harness, so it is tried here, with no proxy running.

use shardcat_tests::config::{write_mycat, write_toml};
use shardcat_tests::{Client, Detail, Order, Servers, Setup, difference};

fn plain_client() -> Client {
    Setup::default().without_proxy().reference()
}

#[test]
fn each_kind_of_difference_is_seen() {
    let mut client = plain_client();
    client.run("CREATE TABLE t (n INT NOT NULL, m INT); INSERT INTO t VALUES (1, 1), (2, 2)");
    for (first, second, seen) in [
        ("SELECT 1 AS a", "SELECT 1 AS b", "column 1"),
        ("SELECT 1 AS a", "SELECT '1' AS a", "column 1"),
        ("SELECT n AS a FROM t", "SELECT m AS a FROM t", "NOT_NULL"),
        ("SELECT n FROM t", "SELECT n, m FROM t", "number of columns"),
        ("SELECT x'fe' AS a", "SELECT x'ff' AS a", r"proxy only:  ('\xff')"),
        ("SELECT NULLIF('NULL', '') AS a", "SELECT NULLIF('NULL', 'NULL') AS a", "proxy only:  (NULL)"),
        ("SELECT 1 UNION ALL SELECT 1 UNION ALL SELECT 2", "SELECT 1 UNION ALL SELECT 2 UNION ALL SELECT 2", "rows"),
        ("SELECT n FROM t ORDER BY n", "SELECT n FROM t ORDER BY n DESC", "order at row 1"),
        ("SELECT m + '1' AS a FROM t", "SELECT m + '1x' AS a FROM t", "warnings"),
        ("DO 1 + '1'", "DO 1 + '1x'", "warnings"),
        ("UPDATE t SET m = 5", "UPDATE t SET m = 5", "affected"),
        ("SELECT 1; DO 1; SELECT 2 AS a", "SELECT 1; DO 1; SELECT 3 AS a", "rows"),
        ("DO 1; DO 1", "DO 1", "outcome"),
        ("DO 1; SELECT nothing", "DO 1", "1054"),
        ("SELECT nothing", "SELECT 1 FROM nowhere", "1146"),
    ] {
        let found = difference(&client.ask(first), &client.ask(second), Order::Exact, Detail::Full);
        assert!(found.as_ref().is_some_and(|found| found.contains(seen)), "{first} against {second}: {found:?}");
        assert_eq!(difference(&client.ask(second), &client.ask(second), Order::Exact, Detail::Full), None, "{second}");
    }
    let (up, down) = (client.ask("SELECT n FROM t ORDER BY n"), client.ask("SELECT n FROM t ORDER BY n DESC"));
    assert_eq!(difference(&up, &down, Order::Any, Detail::Full), None);
}

#[test]
fn each_statement_of_a_request_keeps_its_own_counts() {
    let answer = plain_client()
        .ask("CREATE TABLE t (n INT); INSERT INTO t VALUES (1), (2); DELETE FROM t LIMIT 1; SELECT n + '1x' FROM t");
    let counts: Vec<_> =
        answer.replies.iter().map(|reply| (reply.affected_rows, reply.rows.len(), reply.warnings)).collect();
    assert_eq!(counts, [(0, 0, 0), (2, 0, 0), (1, 0, 0), (0, 1, 1)]);
}

#[test]
fn killing_a_private_server_takes_only_its_nodes() {
    let bed = Setup { servers: Servers::Private(2), ..Setup::default() }.without_proxy();
    bed.backends.private_server(1).kill();
    assert_eq!(bed.node("dn1").value("SELECT DATABASE()"), bed.backends.database("dn1"));
    assert!(Client::try_connect(bed.backends.node_opts("dn2")).is_err());
}

#[test]
fn the_written_configurations_are_sound() {
    let bed = Setup::default().without_proxy();
    let toml = "schemas.shop.tables.t = { nodes = ['dn2', 'dn3'], key = 'id', plugin = 'mod' }";
    let schema = r#"<mycat:schema xmlns:mycat="http://io.mycat/">
        <schema name="shop"><table name="t" dataNode="dn2,dn3" rule="by-id"/></schema>
        <dataNode name="dn2" dataHost="g1" database="{dn2}"/><dataNode name="dn3" dataHost="g1" database="{dn3}"/>
        <dataHost name="g1" maxCon="10" minCon="1" balance="0" dbType="mysql" dbDriver="native">
            <writeHost host="primary" url="{g1}" user="{user}" password="{g1.password}"/>
        </dataHost>
    </mycat:schema>"#;
    let rule = r#"<mycat:rule xmlns:mycat="http://io.mycat/">
        <tableRule name="by-id"><rule><columns>id</columns><algorithm>mod</algorithm></rule></tableRule>
        <function name="mod" class="io.mycat.route.function.PartitionByMod"><property name="count">2</property></function>
    </mycat:rule>"#;
    for config in [
        write_toml(&bed.scratch, &bed.backends, toml),
        write_mycat(&bed.scratch, &bed.backends, &[("schema.xml", schema), ("rule.xml", rule)]),
    ] {
        assert_eq!(bed.cli(&["locate", &config.to_string_lossy(), "t", "--", "1"]).ok(), "dn3\tt\n");
    }
}
