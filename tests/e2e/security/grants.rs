use shardcat_tests::{Bed, Client};

const SECRET: &str = "90210";

fn shop() -> Bed {
    let bed = Bed::new(
        "[schemas.shop.tables]
         things = { nodes = ['dn0', 'dn2'], key = 'id', plugin = 'mod' }
         salaries = { nodes = ['dn0', 'dn2'], key = 'id', plugin = 'mod' }
         [users.clerk]
         password = 'pw'
         grants.shop = { allow = ['select', 'insert', 'update', 'delete', 'ddl'], tables.salaries = [] }
         [users.blind]
         password = 'pw'
         grants.shop = { allow = ['select'], tables.salaries = ['insert', 'update', 'delete'] }
         [users.reader]
         password = 'pw'
         read_only = true",
    );
    bed.load(&format!(
        "CREATE TABLE things (id INT PRIMARY KEY, v INT);
         CREATE TABLE salaries (id INT PRIMARY KEY, v INT);
         INSERT INTO things VALUES (1, 1), (2, 2);
         INSERT INTO salaries VALUES (1, {SECRET}), (2, {SECRET});"
    ));
    bed
}

/// Runs each statement as text, prepared both ways, and behind each hint. None may succeed or show the secret.
fn assert_denied(bed: &Bed, user: &str, statements: &[&str]) {
    let mut client = Client::connect(bed.proxy().opts().user(Some(user)).pass(Some("pw")));
    let mut passed = Vec::new();
    for sql in statements.iter().map(|sql| bed.backends.expand(sql)) {
        let answers = [
            client.ask(&sql),
            client.execute(&sql, &[]),
            client.ask(format!("PREPARE s FROM '{}'; EXECUTE s", sql.replace('\'', "''"))),
            client.ask(format!("/*!mycat:dataNode=dn0*/ {sql}")),
            client.ask(format!("/*!mycat:catlet=share-join*/ {sql}")),
        ];
        let is_denied = |error: &shardcat_tests::Failure| !error.message.contains(SECRET);
        let ways = answers.iter().enumerate().filter(|(_, answer)| !answer.error.as_ref().is_some_and(is_denied));
        passed.extend(ways.map(|(way, _)| format!("{sql} (way {way})")));
    }
    assert!(passed.is_empty(), "{passed:#?}");
    bed.same("SELECT * FROM salaries");
    bed.same("SELECT * FROM things");
}

#[test]
fn a_hidden_table_cannot_be_reached_from_another() {
    assert_denied(
        &shop(),
        "clerk",
        &[
            "SELECT t.id, s.v FROM things t JOIN salaries s ON s.id = t.v",
            "SELECT id FROM things ORDER BY (SELECT MAX(v) FROM salaries)",
            "SELECT SUM(v) OVER (ORDER BY (SELECT MAX(v) FROM salaries)) FROM things",
            "SELECT id FROM things WINDOW w AS (ORDER BY (SELECT MAX(v) FROM {dn0}.salaries))",
            "SELECT * FROM JSON_TABLE((SELECT JSON_ARRAY(MAX(v)) FROM {dn0}.salaries), '$[*]' COLUMNS (v INT PATH '$')) j",
            "SELECT GROUP_CONCAT(id ORDER BY (SELECT MAX(v) FROM {dn0}.salaries)) FROM things",
            "SELECT 1 IN (TABLE {dn0}.salaries)",
            "VALUES ((SELECT MAX(v) FROM {dn0}.salaries))",
            "DO (SELECT MAX(v) FROM salaries)",
            "INSERT INTO things SELECT id + 10, v FROM salaries",
            "INSERT INTO things VALUES (2, 0) ON DUPLICATE KEY UPDATE v = (SELECT MAX(v) FROM {dn0}.salaries)",
            "INSERT INTO things VALUES (4, 0) RETURNING (SELECT MAX(v) FROM {dn0}.salaries)",
            "DELETE FROM things WHERE id = 2 RETURNING (SELECT MAX(v) FROM {dn0}.salaries)",
            "UPDATE things t JOIN salaries s USING (id) SET t.v = s.v",
            "DELETE s FROM things t JOIN salaries s USING (id)",
            "CREATE TABLE copied SELECT * FROM salaries",
            "CREATE TABLE copied LIKE salaries",
            "CREATE TABLE copied (id INT) ENGINE = MERGE UNION = ({dn0}.salaries)",
            "CREATE TABLE copied (id INT, FOREIGN KEY (id) REFERENCES {dn0}.salaries (id))",
            "CREATE VIEW copied AS SELECT * FROM salaries",
            "RENAME TABLE salaries TO copied",
            "HANDLER salaries OPEN",
            "CHECKSUM TABLE salaries",
            "LOCK TABLES salaries READ",
            "SET STATEMENT max_statement_time = 1 FOR SELECT * FROM {dn0}.salaries",
            "BEGIN NOT ATOMIC SELECT * FROM {dn0}.salaries; END",
        ],
    );
}

#[test]
fn the_servers_account_lends_no_power() {
    assert_denied(
        &shop(),
        "clerk",
        &[
            "SELECT * FROM things INTO DUMPFILE 'rows.txt'",
            "SELECT `load_file`('rows.txt')",
            "LOAD DATA INFILE 'rows.txt' INTO TABLE things",
            "ALTER TABLE things ADD leak BLOB DEFAULT (LOAD_FILE('rows.txt'))",
            "SET @@global.max_connections = 1",
            "SET PERSIST max_connections = 1",
            "SET @a = 1, GLOBAL max_connections = 1",
            "SET PASSWORD = 'new'",
            "SET ROLE ALL",
            "CREATE USER other",
            "DROP DATABASE {dn0}",
            "SHOW BINARY LOGS",
            "SHOW ENGINE INNODB STATUS",
            "SHOW TABLES FROM mysql",
            "SELECT asynchronous_connection_failover_reset()",
            "SELECT * FROM performance_schema.threads",
            "SELECT * FROM information_schema.INNODB_TRX",
            "SELECT * FROM _shardcat_layouts",
            "CREATE TABLE _shardcat_commits (id INT)",
            // Were the name taken for the CTE's here and not there, the server would look in its information_schema.
            "WITH innodb_trx AS (SELECT 1) SELECT trx_id FROM INNODB_TRX",
            "WITH RECURSIVE a AS (SELECT trx_id FROM INNODB_TRX), INNODB_TRX AS (SELECT 1) SELECT * FROM a",
            "WITH INNODB_TRX AS (SELECT trx_id FROM INNODB_TRX) SELECT * FROM INNODB_TRX",
            "(WITH INNODB_TRX AS (SELECT 1) SELECT * FROM INNODB_TRX) UNION SELECT trx_id FROM INNODB_TRX",
        ],
    );
}

#[test]
fn writing_does_not_imply_reading_nor_reading_writing() {
    let bed = shop();
    let blind = [
        "UPDATE salaries SET v = v WHERE v > 50000",
        "UPDATE salaries SET v = @leak := v",
        "DELETE FROM salaries WHERE v > 50000",
        "DELETE FROM salaries RETURNING *",
        "UPDATE salaries JOIN things USING (v) SET salaries.v = 1",
        "DELETE FROM salaries WHERE EXISTS (SELECT 1 FROM things t WHERE t.v < salaries.v)",
        "INSERT INTO salaries VALUES (2, 0) ON DUPLICATE KEY UPDATE v = LAST_INSERT_ID(v)",
    ];
    assert_denied(&bed, "blind", &blind);
    let mut writer = Client::connect(bed.proxy().opts().user(Some("blind")).pass(Some("pw")));
    for sql in ["INSERT INTO salaries VALUES (3, 1)", "UPDATE salaries SET v = 5"] {
        assert_eq!(writer.run(sql).affected_rows, bed.reference().run(sql).affected_rows);
    }
    let writes = [
        "REPLACE INTO things VALUES (2, 0)",
        "UPDATE things SET v = 0",
        "WITH c AS (SELECT 1) DELETE FROM things",
        "EXPLAIN ANALYZE DELETE things FROM things JOIN salaries USING (id)",
        "ANALYZE DELETE FROM things",
        "TRUNCATE things",
        "OPTIMIZE TABLE things",
        "LOCK TABLES things WRITE",
    ];
    assert_denied(&bed, "reader", &writes);
}
