//! A load is one statement: it happens whole or not at all, and only for a client that may.

use mysql_async::consts::Command::COM_QUERY;
use mysql_common::constants::CapabilityFlags;
use shardcat_tests::{Bed, Client, NODES, Raw};
use shardcat_wire::SqlError;

use super::{PACKET, T, load_difference, serve, statement};
use crate::catlets::wait_for;

const TABLE: &str = "CREATE TABLE t (id INT PRIMARY KEY, body TEXT)";

/// Enough for the proxy to have sent some of them on.
fn many_rows() -> String {
    (1..=4000).map(|id| format!("{id}\t{id:03000}\n")).collect()
}

/// Also counts those that are not committed.
fn rows_on_nodes(bed: &Bed) -> usize {
    let count = "SET TRANSACTION ISOLATION LEVEL READ UNCOMMITTED; SELECT id FROM t";
    NODES.iter().map(|node| bed.node(node).rows(count).len()).sum()
}

fn start_load(bed: &Bed) -> Raw {
    let mut raw = Raw::with(bed.proxy().opts(), CapabilityFlags::CLIENT_LOCAL_FILES);
    raw.send(COM_QUERY, statement("t"));
    assert_eq!(raw.read(), b"\xFBrows.txt");
    many_rows().as_bytes().chunks(PACKET).for_each(|packet| raw.write(packet));
    wait_for(|| rows_on_nodes(bed) > 0);
    raw
}

#[test]
fn a_late_error_undoes_the_load_and_keeps_the_transaction() {
    let (bed, mut file) = (serve(T, TABLE), many_rows());
    file.insert_str(file.len() - 3006 * 500, "9999\tboom\n");
    let failing = "t (id, @body) SET body = IF(@body = 'boom', EXP(id), LENGTH(@body))";
    let mut pair = bed.pair();
    assert_eq!(pair.proxy.upload(statement(failing), file.as_bytes(), PACKET).error.map(|it| it.code), Some(1690));
    assert_eq!(rows_on_nodes(&bed), 0);
    for (end, rows) in [("ROLLBACK", 0), ("COMMIT", 3)] {
        pair.load("BEGIN;\nINSERT INTO t VALUES (0, 'before')");
        assert_eq!(load_difference(&mut pair, failing, file.as_bytes(), PACKET), None);
        assert_eq!(load_difference(&mut pair, "t", b"1\ta\n2\tb\n", PACKET), None);
        pair.same(end);
        assert_eq!(rows_on_nodes(&bed), rows);
    }
}

#[test]
fn the_error_is_about_the_first_bad_row_of_the_file() {
    let bed = serve(T, "CREATE TABLE t (id INT PRIMARY KEY, n TINYINT)");
    let error = bed.client().upload(statement("REPLACE t"), b"1\t1\n3\t300\n4\tx\n", PACKET).error.unwrap();
    assert!(error.code == 1264 && error.message.ends_with("at row 2"), "{error}");
    assert_eq!(rows_on_nodes(&bed), 0);
}

#[test]
fn a_client_that_leaves_or_is_killed_loads_nothing() {
    let bed = serve(T, TABLE);
    drop(start_load(&bed));
    wait_for(|| rows_on_nodes(&bed) == 0);

    let raw = start_load(&bed);
    assert_eq!(bed.client().value("SELECT COUNT(*) FROM t"), "0");
    bed.client().run(format!("KILL {}", raw.id));
    wait_for(|| rows_on_nodes(&bed) == 0);

    let mut raw = start_load(&bed);
    bed.client().run(format!("KILL QUERY {}", raw.id));
    raw.write(b"5000\tmore\n");
    raw.write(b"");
    assert_eq!(SqlError::parse(&raw.read()).map(|error| error.code), Some(1317));
    assert_eq!(raw.ask(COM_QUERY, "DO 1")[0][0], 0);
    wait_for(|| rows_on_nodes(&bed) == 0);
}

#[test]
fn a_row_with_no_place_fails_the_load() {
    let tables = format!("{T}note = {{ parent = 't', key = 'code', parent_key = 'code' }}");
    let script = "CREATE TABLE t (id INT PRIMARY KEY, code INT UNIQUE);
        CREATE TABLE note (code INT);
        INSERT INTO t VALUES (1, 11), (2, 12)";
    let bed = serve(&tables, script);
    let mut client = bed.client();
    assert!(client.upload(statement("note"), b"11\n12\n13\n", PACKET).error.is_some_and(|error| error.code != 0));
    assert_eq!(client.value("SELECT COUNT(*) FROM note"), "0");
}

#[test]
fn it_is_one_of_several_statements() {
    let bed = serve(T, TABLE);
    let answer = bed.client().upload(format!("DO 1; {}; SELECT ROW_COUNT()", statement("t (id)")), b"1\n2\n", PACKET);
    assert_eq!(answer.into_result().unwrap().text(), [["2"]]);
}

#[test]
fn it_needs_the_rights_of_an_insert_and_reads_no_file_of_a_server() {
    let users = "secret = { node = 'dn0' }
        [users.clerk]
        password = 'pw'
        grants.shop = { allow = ['select'], tables = { t = ['insert'], secret = [] } }
        [users.reader]
        password = 'pw'
        read_only = true";
    let bed = serve(&format!("{T}{users}"), &format!("{TABLE};\nCREATE TABLE secret (id INT)"));
    let login = |user| Client::connect(bed.proxy().opts().user(Some(user)).pass(Some("pw")));
    let code = |user, sql: String| login(user).upload(sql, b"1\n", PACKET).error.map(|error| error.code);
    let insert = |user, sql| Some(login(user).error(sql).code);
    assert_eq!(code("reader", statement("t (id)")), insert("reader", "INSERT INTO t (id) VALUES (1)"));
    assert_eq!(code("clerk", statement("secret")), Some(1142));
    assert_eq!(code("clerk", statement("REPLACE t (id)")), Some(1142));
    let physical = bed.backends.expand("{dn0}.secret");
    for sql in [
        statement(&physical),
        statement("t (id) SET body = (SELECT MAX(id) FROM secret)"),
        statement(&format!("t (id) SET body = (SELECT MAX(id) FROM {physical})")),
        statement("t (id) SET body = LOAD_FILE('rows.txt')"),
        format!("/*!mycat:dataNode=dn0*/ {}", statement("secret")),
    ] {
        assert!(code("clerk", sql.clone()).is_some_and(|code| code != 0), "{sql}");
    }
    bed.refused("LOAD DATA INFILE 'rows.txt' INTO TABLE t");
    bed.refused("LOAD XML LOCAL INFILE 'rows.txt' INTO TABLE t");
    bed.refused(statement("t FIELDS TERMINATED BY ''"));
    let answer = Raw::connect(bed.proxy().opts(), false).ask(COM_QUERY, statement("t"));
    assert!(SqlError::parse(&answer[0]).is_some(), "a client that offers no files was asked for one");
    let mut client = bed.client();
    client.run("START TRANSACTION READ ONLY");
    assert_eq!(client.upload(statement("t (id)"), b"1\n", PACKET).error.map(|error| error.code), Some(1792));
    assert_eq!(rows_on_nodes(&bed), 0);
    assert_eq!(code("clerk", statement("t (id)")), None);
}
