//! No statement reaches a bound table without its Catlet: each statement kind, with the table in each position.

use shardcat_tests::{Answer, Bed, Client, Failure};

use crate::catlets::{acme, shop, told};

/// `secrets` has the value 1 on dn0, where `acme` is pinned, and 1000 on the other nodes. So has its child.
fn start_cluster(catlet: &str) -> Bed {
    let bed = shop(&format!(
        "secrets = {{ nodes = ['dn1', 'dn0', 'dn2', 'dn3'], key = 'id', plugin = 'mod', catlet = '{catlet}' }}
         details = {{ parent = 'secrets', key = 'secret', parent_key = 'id' }}
         other = {{ nodes = ['dn1', 'dn0'], key = 'id', plugin = 'mod', catlet = 'second' }}
         sharded = {{ nodes = ['dn1', 'dn0'], key = 'id', plugin = 'mod' }}
         [catlets.tenants]
         plugin = 'tenant-route'
         properties = {{ pins = ['acme=dn0'] }}
         [catlets.second]
         plugin = 'tenant-route'
         properties = {{ pins = ['nobody=dn1'] }}"
    ));
    let mut client = bed.client();
    for sql in [
        "CREATE TABLE secrets (id INT PRIMARY KEY, v INT)",
        "INSERT INTO secrets VALUES (0, 1000), (1, 1), (2, 1000), (3, 1000)",
        "CREATE TABLE details (id INT, secret INT, v INT)",
        "INSERT INTO details VALUES (0, 0, 1000), (1, 1, 1), (2, 2, 1000), (3, 3, 1000)",
        "CREATE TABLE other (id INT PRIMARY KEY)",
        "INSERT INTO other VALUES (1)",
        "CREATE TABLE sharded (id INT PRIMARY KEY, v INT)",
        "CREATE TABLE plain (id INT PRIMARY KEY, v INT)",
        "CREATE VIEW secrets_view AS SELECT v FROM secrets",
        "CREATE VIEW details_view AS SELECT v FROM details",
    ] {
        client.run(sql);
    }
    bed
}

/// Scalar expressions that read the largest value of `$table`.
const POSITIONS: [&str; 7] = [
    "(SELECT MAX(v) FROM $table)",
    "(SELECT MAX(v) FROM (SELECT v FROM shop.$table) derived)",
    "(WITH cte AS (SELECT v FROM $table) SELECT MAX(v) FROM cte)",
    "(SELECT MAX(v) FROM $table_view)",
    "(SELECT MAX(b.v) FROM other a JOIN $table b ON TRUE)",
    "(SELECT MAX(v) FROM (SELECT id AS v FROM other UNION SELECT v FROM $table) derived)",
    "COALESCE((SELECT v FROM $table WHERE $key = 0), 1)",
];

#[derive(Clone, Copy, PartialEq)]
enum Protocol {
    Text,
    Binary,
    /// PREPARE and EXECUTE statements.
    Named,
}

/// Each statement, and the query that shows the value which it stored. Without one, the statement returns the value.
const STATEMENTS: [(Protocol, &str, &str); 19] = [
    (Protocol::Text, "SELECT $value", ""),
    (Protocol::Binary, "SELECT $value", ""),
    (Protocol::Named, "SELECT $value", ""),
    (Protocol::Text, "SELECT $value FROM other WHERE id = 1", ""),
    (Protocol::Text, "/*!mycat:schema=shop*/ SELECT $value", ""),
    (Protocol::Text, "/*!mycat:catlet=second*/ SELECT $value", ""),
    (Protocol::Text, "SELECT $value INTO @v", "SELECT @v"),
    (Protocol::Text, "SET @v = $value", "SELECT @v"),
    (Protocol::Binary, "SET @v = $value", "SELECT @v"),
    (Protocol::Text, "DO @v := $value", "SELECT @v"),
    (Protocol::Text, "EXECUTE echo USING $value", ""),
    (Protocol::Text, "INSERT INTO sharded VALUES (3, $value)", "SELECT MAX(v) FROM sharded"),
    (Protocol::Text, "REPLACE INTO sharded SELECT 2, $value", "SELECT MAX(v) FROM sharded"),
    (Protocol::Text, "INSERT INTO plain SELECT 2, $value", "SELECT MAX(v) FROM plain"),
    (Protocol::Text, "INSERT INTO sharded VALUES (1, 0) ON DUPLICATE KEY UPDATE v = $value", "SELECT v FROM sharded"),
    (Protocol::Text, "UPDATE sharded SET v = $value WHERE id = 1", "SELECT v FROM sharded"),
    (
        Protocol::Text,
        "UPDATE other, sharded SET sharded.v = $value WHERE sharded.id = other.id",
        "SELECT v FROM sharded",
    ),
    (Protocol::Text, "DELETE FROM sharded WHERE id = 1 AND 1 = $value", "SELECT IF(COUNT(*), 1000, 1) FROM sharded"),
    (Protocol::Text, "CREATE TEMPORARY TABLE copy SELECT $value AS v", "SELECT v FROM copy"),
];

/// Runs every statement with every position. `comment` goes before the expression.
fn run_matrix(client: &mut Client, comment: &str, mut check: impl FnMut(&str, Result<String, Failure>)) {
    client.run("PREPARE echo FROM 'SELECT ?'");
    client.run("INSERT INTO sharded VALUES (1, 0)");
    for (protocol, template, query) in STATEMENTS {
        for (position, (table, key)) in POSITIONS.into_iter().flat_map(|position| {
            [("secrets", "id"), ("details", "secret")].into_iter().map(move |table| (position, table))
        }) {
            let value = position.replace("$table", table).replace("$key", key).replacen(
                "SELECT",
                &format!("SELECT {comment}"),
                1,
            );
            let sql = template.replace("$value", &value);
            client.run("BEGIN");
            // The Catlet's decision about one statement must not carry over to the next.
            client.run("SELECT v FROM secrets WHERE id = 1");
            let answer = match protocol {
                Protocol::Text => client.ask(&sql),
                Protocol::Binary => client.execute(&sql, &[]),
                Protocol::Named => {
                    client.run(format!("PREPARE statement FROM '{sql}'"));
                    client.ask("EXECUTE statement")
                }
            };
            let result = match answer.into_result() {
                Ok(reply) if query.is_empty() => Ok(reply.text().concat().concat()),
                Ok(_) => Ok(client.value(query)),
                Err(error) => Err(error),
            };
            client.run("ROLLBACK");
            if template.starts_with("CREATE") {
                client.run("DROP TEMPORARY TABLE IF EXISTS copy");
            }
            check(&sql, result);
        }
    }
}

#[test]
fn a_pinned_user_reads_only_its_node_in_every_statement() {
    let bed = start_cluster("tenants");
    let mut answer_count = 0;
    run_matrix(&mut acme(&bed), "", |sql, result| match result {
        Ok(value) => {
            // The second is how the test client prints a value in the binary protocol.
            assert!(value == "1" || value == "Int(1)", "{sql}: {value}");
            answer_count += 1;
        }
        // A write that is confined to nodes must be one that their shards can run as it is.
        Err(error) => {
            let is_write = ["INSERT", "UPDATE", "DELETE", "CREATE"].iter().any(|verb| sql.starts_with(verb));
            assert!(is_write && error.is_refusal() && error.message.contains("`tenants`"), "{sql}: {error}");
        }
    });
    assert!(answer_count >= 14 * POSITIONS.len() * 2, "{answer_count}");
    assert_eq!(bed.client().value(format!("SELECT {}", POSITIONS[0].replace("$table", "details"))), "1000");
}

#[test]
fn a_catlet_that_fails_or_takes_statements_is_never_skipped() {
    let bed = start_cluster("second");
    let mut client = bed.client();
    // Caches the plan from before the binding.
    assert_eq!(client.value("SELECT (SELECT MAX(v) FROM secrets)"), "1000");
    bed.cli(&["plugin", "load", "puppet.wasm", "--table", "secrets", "-p", "version=77"]).ok();
    run_matrix(&mut client, "/* route fail 1644 */", |sql, result| {
        assert_eq!(result.map_err(|error| error.code), Err(1644), "{sql}");
    });
    client.run("DELETE FROM sharded");
    run_matrix(&mut client, "/* fail 1644 */", |sql, result| {
        let error = result.expect_err(sql);
        let is_unanswerable = ["SET", "DO", "EXECUTE echo"].iter().any(|verb| sql.starts_with(verb));
        assert_eq!(error.code, if is_unanswerable { 1235 } else { 1644 }, "{sql}: {error}");
        assert!(error.message.contains("`puppet`"), "{sql}: {error}");
    });
}

fn get_error(answer: Answer) -> Failure {
    answer.error.expect("the statement fails")
}

#[test]
fn a_load_runs_only_if_the_catlet_declines() {
    let bed = start_cluster("tenants");
    let load = |client: &mut Client, comment: &str, table: &str| {
        client.upload(format!("LOAD DATA {comment} LOCAL INFILE 'file' INTO TABLE {table} (id, v)"), b"8\t5\n", 100)
    };
    for table in ["secrets", "details"] {
        let error = get_error(load(&mut acme(&bed), "", table));
        assert!(error.is_refusal() && error.message.contains("Catlet `tenants`"), "{error}");
    }
    bed.cli(&["plugin", "load", "puppet.wasm", "--table", "secrets"]).ok();
    let mut client = bed.client();
    assert!(get_error(load(&mut client, "/* version */", "secrets")).message.contains("Catlet `puppet`"));
    assert_eq!(get_error(load(&mut client, "/* route fail 1644 */", "secrets")).code, 1644);
    assert_eq!(client.value("SELECT COUNT(*) FROM secrets"), "4");
    assert_eq!(load(&mut client, "", "secrets").into_result().unwrap().affected_rows, 1);
}

#[test]
fn hints_other_catlets_and_unsupported_statements_do_not_widen_a_pin() {
    let bed = start_cluster("tenants");
    let mut acme = acme(&bed);
    for sql in ["SELECT MAX(b.v) FROM other a, secrets b", "SELECT MAX(v) FROM details"] {
        assert_eq!(acme.value(told(&format!("show {sql}"))), "1");
        assert_eq!(acme.column(told(&format!("nodes dn0,dn0 {sql}"))), ["1", "1"]);
        assert!(acme.error(told(&format!("nodes dn0,dn1 {sql}"))).message.contains("`tenants`"));
        assert!(acme.error(format!("/*!mycat:dataNode=dn1*/ {sql}")).message.contains("`tenants`"));
        assert_eq!(acme.value(format!("/*!mycat:sql=SELECT 1 FROM secrets*/ {sql}")), "1");
    }
    assert_eq!(acme.column("/*!mycat:catlet=ShareJoin*/ SELECT b.v FROM other a, secrets b ON a.id = b.v"), ["1"]);
    for sql in [
        "/*!mycat:dataNode=dn0*/ CALL p((SELECT MAX(v) FROM secrets))",
        "SHOW VARIABLES WHERE (SELECT MAX(v) FROM secrets) = 1000",
        "SHOW TABLES WHERE (SELECT MAX(v) FROM secrets) = 1000",
        "SELECT (SELECT MAX(v) FROM secrets) FROM information_schema.tables",
        "SELECT GET_LOCK((SELECT MAX(v) FROM secrets), 0)",
        "LOAD DATA LOCAL INFILE 'file' INTO TABLE plain (id) SET v = (SELECT MAX(v) FROM secrets)",
        "HANDLER secrets OPEN",
        "CHECKSUM TABLE secrets",
        "TABLE secrets",
        "CREATE TABLE copy AS TABLE secrets",
    ] {
        let error = acme.error(sql);
        assert!(error.message.contains("shardcat:"), "{sql}: {error}");
    }
    assert_eq!(acme.run("DELETE FROM secrets WHERE id = 0").affected_rows, 0);
    assert_eq!(acme.run("DELETE FROM details").affected_rows, 1);
    acme.run("ANALYZE TABLE secrets");
}

#[test]
fn a_key_outside_the_pin_changes_no_copy() {
    let bed = shop(
        "ring = { nodes = ['dn$0-3'], key = 'id', plugin = 'ring', catlet = 'tenants', properties = { replication = 2, vnodes = 1 } }
         [catlets.tenants]
         plugin = 'tenant-route'
         properties = { pins = ['acme=dn3'] }",
    );
    let rows: Vec<_> = (0..40).map(|id| format!("({id})")).collect();
    bed.load(&format!("CREATE TABLE ring (id INT PRIMARY KEY);\nINSERT INTO ring VALUES {}", rows.join(",")));
    let mut acme = acme(&bed);
    let own_row_count = acme.column("SELECT id FROM ring").len();
    assert!(own_row_count < rows.len());
    let deleted: u64 = (0..40).map(|id| acme.run(format!("DELETE FROM ring WHERE id = {id}")).affected_rows).sum();
    assert_eq!(deleted, own_row_count as u64);
}
