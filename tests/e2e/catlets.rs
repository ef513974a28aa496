//! What a Catlet can do through the host, and how one is chosen, loaded and replaced.

use std::thread;

use mysql_async::prelude::Queryable;
use shardcat_tests::{Bed, Client, runtime};

const PUPPET: &[u8] = include_bytes!("../../plugins/builtin/components/example-puppet.wasm");
const TABLES: &str = "
[users.acme]
password = 'acme'
schemas = ['shop']
[schemas.secret.tables]
vault = { node = 'dn3' }
[schemas.shop.tables]
t = { nodes = ['dn0', 'dn1', 'dn2', 'dn3'], key = 'id', plugin = 'mod' }
hotnews = { nodes = ['dn0', 'dn1', 'dn2'], key = 'id', plugin = 'mod' }
copied = { nodes = ['dn0', 'dn1'], global = true }
";

/// `t` holds the ids 1 to 4, and `puppet` is loaded.
pub fn shop(more: &str) -> Bed {
    let bed = Bed::new(&format!("{TABLES}{more}"));
    bed.scratch.write("puppet.wasm", PUPPET).unwrap();
    bed.cli(&["plugin", "load", "puppet.wasm", "-p", "version=1"]).ok();
    bed.load("CREATE TABLE t (id INT PRIMARY KEY, n INT);\nINSERT INTO t VALUES (1, 0), (2, 0), (3, 0), (4, 0);");
    bed
}

pub fn told(steps: &str) -> String {
    format!("/*!mycat:catlet=puppet*/ SELECT /* {steps} */ 1")
}

pub fn acme(bed: &Bed) -> Client {
    Client::connect(bed.proxy().opts().user(Some("acme")).pass(Some("acme")))
}

fn sorted(mut cells: Vec<String>) -> Vec<String> {
    cells.sort();
    cells
}

#[test]
fn parameters_and_cells_are_exact() {
    let bed = shop("");
    let literals = "NULL, -9223372036854775808, 18446744073709551615, 1e-1, -12345678901234567890.50, \
                    'it''s \\\\ 猫?', x'0027FF', 'é'";
    let expected = bed.reference().run(format!("SELECT {literals}")).rows;
    let mut client = bed.client();
    for mode in ["", "NO_BACKSLASH_ESCAPES,ANSI_QUOTES"] {
        client.run(format!("SET sql_mode = '{mode}'"));
        assert_eq!(client.run(told("bind SELECT ?, ?, ?, ?, ?, ?, ?, ?")).rows, expected);
    }
    assert!(client.error(told("bind SELECT ?, '?'")).message.contains("1 `?` for 8 parameters"));
}

#[test]
fn queries_run_on_nodes_and_out_of_step() {
    let bed = shop("");
    let mut client = bed.client();
    assert_eq!(sorted(client.column(told("nodes dn1,dn3,dn0 SELECT id FROM t"))), ["1", "3", "4"]);
    assert_eq!(client.column(told("nodes dn1,dn2 SELECT COUNT(id) FROM t")), ["1", "1"]);
    assert_eq!(client.error(told("nodes dn1,dn2 SELECT nope FROM t")).code, 1054);
    assert_eq!(sorted(client.column(told("route to dn2,dn3 SELECT id + 10 FROM t"))), ["12", "13"]);
    assert_eq!(client.run(told("route to dn2,dn3 UPDATE t SET n = 1")).affected_rows, 2);
    assert_eq!(client.value("/*!mycat:catlet=puppet*/ SELECT /* route to dn1,dn2 */ SUM(id) FROM t"), "3");
    assert!(client.error(told("route to dn1 INSERT INTO t VALUES (6, 0)")).message.contains("another shard"));
    client.run("CREATE TABLE copied (n INT)");
    assert!(client.error(told("route to dn0,dn1 INSERT INTO copied VALUES (1)")).message.contains("send it once"));

    // More than waits in memory, and more than is worth skipping.
    let large = "SELECT id, REPEAT(id, 900000) FROM t ORDER BY id";
    for opening in ["DO 0", "BEGIN"] {
        client.run(opening);
        assert!(client.run(told(&format!("overtake {large}"))).rows == bed.reference().run(large).rows);
        assert_eq!(client.value(told(&format!("start {large} | version"))), "1");
    }
    assert_eq!(client.value("SELECT COUNT(*) FROM t"), "4");
}

#[test]
fn writes_are_one_statement_of_the_callers_transaction() {
    let bed = shop("");
    let (mut client, mut other) = (bed.client(), bed.client());
    let sum = "SELECT SUM(n) FROM t";
    assert_eq!(client.run(told("do SELECT id FROM t | do UPDATE t SET n = n + 1")).affected_rows, 4);
    assert_eq!(client.value("SELECT ROW_COUNT()"), "4");
    assert_eq!(other.value(sum), "4");

    client.run("BEGIN");
    client.run("UPDATE t SET n = 10 WHERE id = 1");
    assert_eq!(client.value(told(&format!("do UPDATE t SET n = n + 1 | show {sum}"))), "17");
    let failure = client.error(told("do DELETE FROM t | do INSERT INTO t VALUES (7, 7), (8, 8) | fail 1644"));
    assert_eq!((failure.code, &failure.state[..]), (1644, "45000"));
    assert_eq!((client.value(sum), other.value(sum)), ("17".into(), "4".into()));
    client.run("ROLLBACK");

    assert_eq!(client.value(told(&format!("try INSERT INTO t VALUES (5, 5), (2, 2) | show {sum}"))), "4");
    assert_eq!(client.error(told("do DELETE FROM t WHERE id = 1 | start INSERT INTO t VALUES (2, 2)")).code, 1062);
    client.run(told("start INSERT INTO t VALUES (5, 5)"));
    assert_eq!(other.value(sum), "9");
    assert_eq!(client.error(told("fail 1213")).code, 1105);
}

#[test]
fn the_host_says_which_values_a_statement_allows() {
    let bed = shop("");
    let mut client = bed.client();
    for (statement, expected) in [
        ("SELECT # 1 FROM t WHERE n = '07' AND id > 1", "Some([Value::Int(7)])"),
        ("DELETE # FROM t WHERE n IN (1, 2) OR 3 = t.n", "Some([Value::Int(1), Value::Int(2), Value::Int(3)])"),
        ("INSERT # INTO t VALUES (8, 1), (9, NULL)", "Some([Value::Int(1), Value::Null])"),
        ("SELECT # 1 FROM t WHERE n = 1 OR id = 1", "None"),
        ("SELECT # (SELECT MAX(id) FROM t) FROM t WHERE n = 1", "None"),
        ("UPDATE # t SET n = 2 WHERE n = 1", "None"),
        ("REPLACE # INTO t VALUES (1, 1)", "None"),
    ] {
        let sql = format!("/*!mycat:catlet=puppet*/ {}", statement.replace('#', "/* values n */"));
        assert_eq!(client.value(sql), expected, "{statement}");
    }
}

#[test]
fn my_hello_join_appends_a_column_of_the_configured_table() {
    let bed = shop("[catlets.hello-join]\nproperties = { column = 'headline' }");
    bed.load(
        "CREATE TABLE hotnews (id INT PRIMARY KEY, headline TEXT);\nINSERT INTO hotnews VALUES (2, 'b'), (3, NULL);",
    );
    let rows = bed.client().rows("/*!mycat:catlet=demo.catlets.MyHellowJoin*/ SELECT id, n FROM t ORDER BY id");
    assert_eq!(rows, [["2", "0", "b"], ["3", "0", "NULL"]]);
}

#[test]
fn a_tenant_keeps_to_its_node() {
    let bed = shop(
        "notes = { nodes = ['dn0', 'dn1'], key = 'tenant', plugin = 'mod', catlet = 'tenants' }
         [catlets.tenants]
         plugin = 'tenant-route'
         properties = { pins = ['acme=dn1'] }",
    );
    bed.load("CREATE TABLE notes (tenant INT, id INT);\nINSERT INTO notes VALUES (0, 1), (1, 2);");
    let mut acme = acme(&bed);
    assert_eq!(acme.column("SELECT id FROM notes"), ["2"]);
    assert_eq!(acme.rows("EXPLAIN SELECT id FROM notes")[0][..2], ["Catlet (tenants), Relay", "dn1"]);
    assert_eq!(acme.column(told("show SELECT id FROM notes")), ["2"]);
    assert_eq!(acme.column(told("nodes dn1,dn1 SELECT id FROM notes")), ["2", "2"]);
    assert!(acme.error(told("nodes dn0,dn1 SELECT id FROM notes")).message.contains("elsewhere"));
    assert!(acme.error("/*!mycat:dataNode=dn0*/ SELECT id FROM notes").message.contains("plugin `tenants`"));
    acme.error("INSERT INTO notes VALUES (0, 3)");
    assert_eq!(acme.run("DELETE FROM notes").affected_rows, 1);
    assert_eq!(bed.client().column("SELECT id FROM notes"), ["1"]);
}

#[test]
fn loads_are_listed_logged_kept_and_undone() {
    let mut bed = shop("");
    let on_table = "SELECT /* version */ COUNT(*) FROM t";
    assert_eq!(bed.client().value(on_table), "4");
    bed.cli(&["plugin", "load", "puppet.wasm", "--table", "t", "-p", "version=2"]).ok();
    let listed = bed.admin().rows("PLUGIN LIST").pop().unwrap();
    assert_eq!(listed[..4], ["shop.t", "puppet", "version=2", "catlet"]);
    assert!(bed.log().contains(&format!("plugin load of Catlet puppet by admin: now sha256 {}", listed[6])));
    assert!(bed.cli(&["plugin", "load", "puppet.wasm", "-p", "typo=1"]).failed().contains("unknown property `typo`"));
    assert!(bed.cli(&["plugin", "load", "puppet.wasm", "-t", "t", "-c", "twin"]).failed().contains("Unload that one"));
    assert!(bed.cli(&["plugin", "load", "mod"]).failed().contains("add --table"));
    bed.client().error("PLUGIN UNLOAD FOR CATLET puppet");

    bed.restart();
    let mut client = bed.client();
    assert_eq!(client.value(on_table), "2");
    assert_eq!(client.rows(format!("EXPLAIN {on_table}")), [["Catlet (puppet)", "", on_table]]);
    assert_eq!(client.value("SELECT COUNT(*) FROM t"), "4");
    bed.cli(&["plugin", "rollback", "--catlet", "puppet"]).ok();
    assert_eq!((client.value(on_table), client.value(told("version"))), ("4".into(), "1".into()));
    bed.cli(&["plugin", "unload", "--catlet", "puppet"]).ok();
    assert_eq!(client.error(told("version")).code, 1305);
}

#[test]
fn a_statement_finishes_on_the_version_that_it_began_with() {
    let bed = shop("");
    let (mut blocker, mut client) = (bed.client(), bed.client());
    blocker.run("BEGIN");
    blocker.run("UPDATE t SET n = 1 WHERE id = 1");
    let slow = thread::spawn(move || client.value(told("log begun | do UPDATE t SET n = 2 WHERE id = 1 | version")));
    wait_for(|| bed.log().contains("plugin `puppet`: begun"));
    bed.cli(&["plugin", "load", "puppet.wasm", "-p", "version=2"]).ok();
    assert_eq!(bed.client().value(told("version")), "2");
    blocker.run("COMMIT");
    assert_eq!(slow.join().unwrap(), "1");
}

#[test]
fn check_finds_a_wrong_catlet_setting() {
    let mut bed = shardcat_tests::Setup::default().without_proxy();
    for (setting, cause) in [
        ("x = { node = 'dn0', catlet = 'nope' }", "there is no Catlet `nope`"),
        ("x = { node = 'dn0', catlet = 'tenant-route' }", "property `pins` is missing"),
        ("[catlets.mine]", "no default Catlet has this name"),
    ] {
        assert!(bed.try_serve(&format!("{TABLES}{setting}")).is_err());
        let message = bed.cli(&["check", bed.config().to_str().unwrap()]).failed();
        assert!(message.contains(cause) && message.contains("shardcat.toml:"), "{message}");
    }
}

#[test]
fn prepared_statements_reach_a_catlet_with_their_parameters() {
    let bed = shop("");
    let mut client = bed.client();
    let sql = "/*mycat:catlet=ShareJoin*/ SELECT a.id, b.n FROM t a, t b ON a.n = b.n WHERE a.id = ? AND b.id < ?";
    for id in [1, 2] {
        let rows: Vec<(i32, i32)> = runtime().block_on(client.driver().exec(sql, (id, 3))).unwrap();
        assert_eq!(rows, [(id, 0); 2]);
    }
    let hinted = "/*mycat:catlet=puppet*/ SELECT /* values n */ id FROM t WHERE n = ?";
    let rows: Vec<String> = runtime().block_on(client.driver().exec(hinted, (7,))).unwrap();
    assert_eq!(rows, ["Some([Value::Int(7)])"]);
}

#[test]
fn a_catlets_reads_see_one_moment() {
    let bed = shop("");
    let mut client = bed.client();
    let steps = "do SELECT n FROM t WHERE id = 1 | log begun | do SELECT SLEEP(1) | show SELECT SUM(n) FROM t";
    let reader = thread::spawn(move || client.value(format!("/*!mycat:catlet=puppet*/ SELECT /* {steps} */ 1 FROM t")));
    wait_for(|| bed.log().contains("begun"));
    bed.client().run("UPDATE t SET n = 1");
    assert_eq!(reader.join().unwrap(), "0");
}

#[test]
fn a_statement_that_is_not_text_keeps_its_bytes() {
    let bed = shop("[catlets.hello-join]\nproperties = { table = 't', column = 'n' }");
    let sql = b"/*!mycat:catlet=hello-join*/ SELECT 1, HEX(_binary'\xFF\\0'), HEX(CAST('\xFE' AS BINARY))";
    assert_eq!(bed.client().rows(sql), [["1", "FF00", "FE", "0"]]);
}

pub fn wait_for(condition: impl Fn() -> bool) {
    let start = std::time::Instant::now();
    while !condition() {
        assert!(start.elapsed() < shardcat_tests::TEST_TIMEOUT, "it never happened");
        thread::sleep(std::time::Duration::from_millis(10));
    }
}
