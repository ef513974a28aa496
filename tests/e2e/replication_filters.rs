//! Writes through the proxy reach a replica whose primary, or which itself, filters by database.

use shardcat_testbed::{Flavor, Scratch, Server, USER};
use shardcat_tests::config::write_toml;
use shardcat_tests::{Backends, Bed, Client, NODES, Setup, TEST_TIMEOUT, install};

const TABLES: &str = r#"
    sequences.ticket = { node = "dn1" }
    [schemas.shop.tables]
    item = { nodes = ["dn$0-3"], key = "id", plugin = "mod" }
    kind = { nodes = ["dn$0-3"], global = true }
"#;

/// The first server has dn0 and dn1, and the second dn2 and dn3. In the transaction, the first server is the XA branch.
const WRITES: &str = "CREATE TABLE item (id INT AUTO_INCREMENT PRIMARY KEY, n INT)
    CREATE TABLE kind (id INT PRIMARY KEY, name VARCHAR(20))
    CREATE TABLE plain (id INT PRIMARY KEY, n INT)
    CREATE TABLE moved (id INT PRIMARY KEY)
    CREATE TABLE dropped (id INT PRIMARY KEY)
    INSERT INTO item VALUES (1, 1)
    INSERT INTO item VALUES (2, 2), (3, 3), (4, 4), (5, 5), (6, 6)
    INSERT INTO item (n) VALUES (NEXT VALUE FOR MYCATSEQ_TICKET), (ABS(-8))
    INSERT INTO kind VALUES (1, 'one'), (2, 'two')
    INSERT INTO moved VALUES (1), (2), (3), (4)
    SELECT n FROM item WHERE id = 1
    UPDATE kind SET name = REVERSE(name)
    UPDATE item SET id = 103 WHERE id = 1
    DELETE FROM item WHERE id = 5
    BEGIN
    UPDATE item SET n = n + 10 WHERE id = 2
    SELECT COUNT(*) FROM item a JOIN item b ON a.n = b.id
    SAVEPOINT undone
    UPDATE item SET n = 0
    ROLLBACK TO undone
    UPDATE item SET n = n + 20 WHERE id = 4
    SELECT n FROM item WHERE id = 4
    COMMIT
    CREATE TEMPORARY TABLE scratch (id INT PRIMARY KEY)
    INSERT INTO scratch VALUES (7), (8)
    INSERT INTO plain SELECT id, 1 FROM scratch
    DROP TEMPORARY TABLE scratch
    CREATE TABLE copied AS SELECT * FROM plain
    TRUNCATE TABLE plain
    INSERT INTO plain VALUES (9, 9)
    ALTER TABLE item ADD extra INT DEFAULT 3
    CREATE INDEX by_n ON item (n)
    CREATE VIEW total AS SELECT SUM(n) AS n FROM item
    SHOW TABLES
    DROP TABLE dropped";

const LOG_NODES: &str = "--binlog-do-db={dn0} --binlog-do-db={dn1}";
const REPLICATE_NODES: &str = "--replicate-do-db={dn0} --replicate-do-db={dn1}";

fn choose_by_flavor<T>(mariadb: T, mysql: T) -> T {
    if install().flavor == Flavor::MariaDb { mariadb } else { mysql }
}

fn start_server(options: &str) -> Server {
    Server::start(install(), &options.split_whitespace().collect::<Vec<_>>()).unwrap()
}

/// A replica of the first server, with the same empty databases.
fn start_replica(bed: &Bed, filter: &str) -> Server {
    let replica = start_server(&format!("--server-id=2 --relay-log=relay {filter}"));
    let mut client = Client::connect(replica.opts());
    NODES[..2].iter().for_each(|node| drop(client.run(format!("CREATE DATABASE {}", bed.backends.database(node)))));
    let (file, offset) = get_binlog_position(bed);
    let port = bed.backends.private_server(0).address().port();
    let source = bed.backends.expand(&format!(
        "SOURCE_HOST = '127.0.0.1', SOURCE_PORT = {port}, SOURCE_USER = '{USER}', SOURCE_PASSWORD = '{{g0.password}}', \
         SOURCE_LOG_FILE = '{file}', SOURCE_LOG_POS = {offset}"
    ));
    client.run(choose_by_flavor(
        format!("CHANGE MASTER TO {}; START REPLICA", source.replace("SOURCE_", "MASTER_")),
        format!("CHANGE REPLICATION SOURCE TO {source}, GET_SOURCE_PUBLIC_KEY = 1; START REPLICA"),
    ));
    replica
}

fn get_binlog_position(bed: &Bed) -> (String, String) {
    let status = bed.node("dn0").rows(choose_by_flavor("SHOW MASTER STATUS", "SHOW BINARY LOG STATUS")).remove(0);
    (status[0].clone(), status[1].clone())
}

/// Each table's name, columns, indexes and rows.
fn dump_database(client: &mut Client, database: &str) -> Vec<(String, Vec<Vec<String>>)> {
    let tables = client.column(format!("SHOW TABLES FROM {database}"));
    let dump_table = |table: String| {
        let mut rows = client.rows(format!("SELECT * FROM {database}.{table}"));
        rows.sort();
        rows.extend(client.rows(format!("SHOW COLUMNS FROM {database}.{table}")));
        (table, rows)
    };
    tables.into_iter().map(dump_table).collect()
}

#[track_caller]
fn assert_replica_matches(bed: &Bed, replica: &Server, context: &str) {
    let (mut client, (file, offset)) = (Client::connect(replica.opts()), get_binlog_position(bed));
    let wait = choose_by_flavor("MASTER_POS_WAIT", "SOURCE_POS_WAIT");
    let waited = client.value(format!("SELECT {wait}('{file}', {offset}, {}) >= 0", TEST_TIMEOUT.as_secs() / 2));
    assert_eq!(waited, "1", "{context}: {:?}", client.rows("SHOW REPLICA STATUS"));
    let mut tables = Vec::new();
    for database in NODES[..2].iter().map(|node| bed.backends.database(node)) {
        let expected = dump_database(&mut bed.node("dn0"), &database);
        assert_eq!(dump_database(&mut client, &database), expected, "{context}: {database}");
        tables.extend(expected.into_iter().map(|(table, _)| table));
    }
    for table in ["item", "moved", "_shardcat_commits", "_shardcat_layouts", "_shardcat_sequences_v1"] {
        assert!(tables.iter().any(|name| name == table), "{context}: {table} is not among {tables:?}");
    }
}

/// `primary_filter` and `replica_filter` are options, in which `{dn0}` and `{dn1}` are those nodes' databases.
fn check_replication(format: &str, primary_filter: &str, replica_filter: &str) {
    // The options must name the databases before the servers start, so these have a fixed prefix.
    let expand = |options: &str| options.replace("{dn", "filtered_dn").replace('}', "");
    let options = format!("--log-bin=binlog --sync-binlog=0 --server-id=1 --local-infile=1 --binlog-format={format}");
    let first = format!("{options} {}", expand(primary_filter));
    let servers = [first, options].map(|options| start_server(&options));
    let mut bed = Setup::default().without_proxy();
    bed.backends = Backends::on(servers.into(), "filtered");
    let replica = start_replica(&bed, &expand(replica_filter));
    bed.serve(TABLES);

    let mut client = bed.client();
    WRITES.lines().for_each(|sql| drop(client.run(sql.trim())));
    let load = "LOAD DATA LOCAL INFILE 'rows' INTO TABLE item (id, @n) SET n = ABS(@n), extra = 4";
    assert_eq!(client.upload(load, b"200\t-1\n201\t-2\n202\t-3\n", 64).error, None);

    // A repair moves this row from dn0 to dn1.
    bed.node("dn0").run("INSERT INTO item VALUES (301, 1, 1)");
    bed.cli(&["verify", "item", "--repair"]).ok();
    assert_eq!(bed.node("dn1").column("SELECT id FROM item WHERE id = 301"), ["301"]);

    // A reshard refuses the STATEMENT format.
    if format != "STATEMENT" {
        let scratch = Scratch::new().unwrap();
        let layout = format!("{TABLES}moved = {{ nodes = ['dn0', 'dn1', 'dn2'], key = 'id', plugin = 'mod' }}");
        bed.cli(&["reshard", "moved", "--to", write_toml(&scratch, &bed.backends, &layout).to_str().unwrap()]).ok();
    }

    assert_stored_functions_are_unreachable(&bed);
    assert_replica_matches(&bed, &replica, format);
}

/// The default database of a write is the shard's, and an unqualified name must still not resolve there.
fn assert_stored_functions_are_unreachable(bed: &Bed) {
    let mut client = bed.client();
    for name in ["count_items", "`now`"] {
        let create = format!("CREATE FUNCTION {name}() RETURNS INT READS SQL DATA RETURN (SELECT COUNT(*) FROM item)");
        bed.node("dn0").run(create);
    }
    client.run("BEGIN");
    for sql in [
        "UPDATE item SET n = count_items() WHERE id = 4",
        "INSERT INTO plain VALUES (1, 1), (2, count_items())",
        "UPDATE plain SET n = NOW ()",
        "SELECT count_items() FROM item WHERE id = 4",
        "COMMIT; SELECT count_items() FROM plain",
        "CREATE VIEW counted AS SELECT count_items() AS n",
    ] {
        client.run("UPDATE plain SET n = n + 1");
        let error = client.error(sql);
        assert!([1305, 1630].contains(&error.code), "{sql}: {error}");
    }
    let load = "LOAD DATA LOCAL INFILE 'rows' INTO TABLE plain (id) SET n = count_items()";
    assert_eq!(client.upload(load, b"50\n", 64).error.map(|error| error.code), Some(1305));
}

#[test]
fn a_filtering_replica_gets_every_write_in_statement_format() {
    check_replication("STATEMENT", "--binlog-ignore-db=information_schema", REPLICATE_NODES);
}

#[test]
fn a_filtering_replica_gets_every_write_in_mixed_format() {
    check_replication("MIXED", LOG_NODES, "--replicate-ignore-db=information_schema");
}

#[test]
fn a_filtering_replica_gets_every_write_in_row_format() {
    check_replication("ROW", LOG_NODES, REPLICATE_NODES);
}
