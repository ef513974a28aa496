//! Mycat's and TDDL's routing hints, and the grants that no hint gets round.

use shardcat_tests::{Bed, Client};

const TABLES: &str = r#"
    [users.clerk]
    password = "clerk"
    grants.shop = { allow = ["select"], tables = { salaries = [] } }

    [schemas.shop.tables]
    things = { nodes = ["dn$0-3"], key = "id", plugin = "mod" }
    parts = { nodes = ["dn0", "dn1"], subtables = ["parts_$0-1"], key = "id", plugin = "mod", allow_full_scan = false }
    salaries = { nodes = ["dn0"], subtables = ["salaries_$0-1"], key = "id", plugin = "mod" }

    [schemas.archive.tables]
    things = { nodes = ["dn3"], subtables = ["old_things"], key = "id", plugin = "mod" }
"#;

fn shop() -> Bed {
    let bed = Bed::new(TABLES);
    for table in ["things", "parts", "salaries"] {
        bed.load(&format!(
            "CREATE TABLE {table} (id INT PRIMARY KEY, v INT);\nINSERT INTO {table} (id) VALUES (0), (1), (2), (3), (5)"
        ));
    }
    let mut owner = owner(&bed);
    owner.run("CREATE TABLE archive.things (id INT)");
    owner.run("INSERT INTO archive.things VALUES (99)");
    bed
}

fn owner(bed: &Bed) -> Client {
    let admin = shardcat_tests::ADMIN;
    Client::connect(bed.proxy().opts().user(Some(admin.user)).pass(Some(admin.password)))
}

#[test]
fn hints_choose_the_nodes() {
    let bed = shop();
    let mut client = owner(&bed);
    for (hint, table, expected) in [
        ("/*!mycat:dataNode=dn1*/", "things", "1 5"),
        ("/* mycat:sql=select 1 from things where id in (2, 3) */", "things", "2 3"),
        ("/*#mycat:sql=insert into things (id) values (9)*/", "things", "1 5"),
        ("/**mycat:schema=archive*/", "things", "99"),
        ("/*!mycat:db_type=master*/", "things", "0 1 2 3 5"),
        ("/*!mycat:dataNode=dn1*/", "parts_1", "3"),
        ("/*+TDDL({'type':'direct','dbid':'dn0'})*/", "parts", "0 1 5"),
        ("/*+TDDL({'type':'direct','dbid':'dn0','vtab':'parts','realtabs':['parts_1']})*/", "parts", "1 5"),
        (
            "/*+TDDL({type:executeByDBAndTab,dbId:dn1,virtualTableName:parts,tables:[parts_0,parts_1]})*/",
            "parts",
            "2 3",
        ),
        (
            "/*+TDDL({'type':'condition','vtab':'parts','params':[{'relation':'and','expr':['id>=2','id<4'],'paramtype':'long'}]})*/",
            "parts",
            "2 3",
        ),
        ("/*+TDDL({type:executeByCondition,virtualTableName:parts,parameters:[\"id=1;l\"]})*/", "parts", "1 5"),
    ] {
        assert_eq!(client.column(format!("{hint} SELECT id FROM {table} ORDER BY id")).join(" "), expected, "{hint}");
    }
    assert_eq!(client.run("/*!mycat:dataNode=dn1*/ UPDATE things SET v = 1").affected_rows, 2);
    assert!(client.error("SELECT id FROM parts").message.contains("forbids full scans"));
}

#[test]
fn a_hint_runs_a_procedure_on_its_node() {
    let bed = shop();
    bed.node("dn1")
        .run("CREATE PROCEDURE ids(OUT total INT) BEGIN SELECT id FROM things ORDER BY id; SET total = 6; END");
    let mut client = bed.client();
    let replies = client.ask("/*!mycat:sql=select 1 from things where id = 1*/ CALL ids(@total)").replies;
    assert_eq!(replies[0].text(), [["1"], ["5"]]);
    assert_eq!(client.value("SELECT @total"), "6");
}

#[test]
fn a_hint_cannot_strand_a_row() {
    let bed = shop();
    assert!(
        bed.client()
            .error("/*!mycat:dataNode=dn1*/ INSERT INTO things (id) VALUES (8)")
            .message
            .contains("another shard")
    );
    bed.same("SELECT id FROM things");
}

#[test]
fn nothing_reaches_what_the_grants_deny() {
    let bed = shop();
    let mut clerk = Client::connect(bed.proxy().opts().user(Some("clerk")).pass(Some("clerk")));
    assert_eq!(clerk.value("SELECT COUNT(*) FROM things"), "5");
    let physical = bed.backends.database("dn0");
    for (sql, code) in [
        ("SELECT * FROM salaries", 1142),
        ("SELECT * FROM SALARIES", 1142),
        ("DELETE FROM things", 1142),
        ("DROP TABLE things", 1142),
        ("SELECT (SELECT MAX(v) FROM salaries WHERE id = 1) FROM things WHERE id = 0", 1142),
        ("SELECT 1 /*! FROM salaries */", 1142),
        ("SET @v = (SELECT v FROM salaries WHERE id = 1)", 1142),
        ("WITH salaries AS (SELECT * FROM salaries) SELECT * FROM salaries", 1142),
        ("EXPLAIN SELECT * FROM salaries", 1142),
        ("SHOW CREATE TABLE salaries", 1142),
        ("/*!mycat:dataNode=dn0*/ SELECT * FROM salaries", 1142),
        ("/*!mycat:dataNode=dn0*/ SELECT * FROM salaries_1", 1142),
        ("/*!mycat:dataNode=dn0*/ DELETE FROM things", 1142),
        ("/*!mycat:sql=select 1 from things where id = 0*/ SELECT * FROM salaries", 1142),
        ("/*+TDDL({type:direct,dbid:dn0,vtab:things,realtabs:[salaries_0]})*/ SELECT * FROM things", 1146),
        ("/*!mycat:dataNode=dn3*/ SELECT * FROM old_things", 1146),
        ("/*!mycat:dataNode=dn0*/ CALL anything()", 1227),
        ("/*!mycat:schema=archive*/ SELECT * FROM things", 1044),
        ("SELECT * FROM archive.things", 1044),
        ("SELECT * FROM salaries_1", 1146),
        (&format!("SELECT * FROM {physical}.salaries_1"), 1146),
        ("SELECT * FROM _shardcat_layout", 1146),
        ("SELECT 1 INTO OUTFILE 'rows.txt'", 1227),
        ("SET GLOBAL max_connections = 1", 1227),
        ("SET sql_log_bin = 0", 1227),
        ("SELECT LOAD_FILE('rows.txt')", 1235),
        ("SELECT * FROM mysql.user", 1044),
    ] {
        assert_eq!(clerk.error(sql).code, code, "{sql}");
    }
    assert_eq!(clerk.column("SHOW TABLES"), ["parts", "things"]);
    assert_eq!(clerk.column("SHOW DATABASES"), ["information_schema", "shop"]);
    assert_eq!(
        clerk.column("SELECT DISTINCT table_name FROM information_schema.columns ORDER BY 1"),
        ["parts", "things"]
    );
}
