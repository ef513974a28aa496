//! What drivers, ORMs and dump tools send: each statement gets one server's answer, or a refusal with its reason.

use futures_util::{StreamExt, stream};
use shardcat_tests::{Answer, Detail, Order, Setup, difference};

const LAYOUT: &str = "
    [schemas.shop.tables]
    t = { nodes = ['dn0', 'dn2'], key = 'id', plugin = 'mod' }
    u = { nodes = ['dn0', 'dn1', 'dn3'], key = 'id', plugin = 'mod' }
    c1 = { nodes = ['dn0', 'dn2'], key = 'id', plugin = 'mod' }
    c3 = { nodes = ['dn0', 'dn2'], key = 'a', plugin = 'mod' }
    c5 = { nodes = ['dn0', 'dn2'], key = 'a', plugin = 'mod' }
    c6 = { nodes = ['dn0', 'dn2'], key = 'id', plugin = 'mod' }
    c7 = { nodes = ['dn0', 'dn2'], global = true }";

const TABLES: &str = r#"
    CREATE TABLE t (id INT PRIMARY KEY DEFAULT 10, a INT, b INT, s VARCHAR(9), j JSON, KEY k (a), FULLTEXT (s));
    CREATE TABLE u (id INT PRIMARY KEY, a INT, b INT, s VARCHAR(9), j JSON);
    INSERT INTO t VALUES (1, 2, 3, 'x', '{"a": 1}'), (2, 2, 4, 'y', '[1]'), (3, 5, 6, NULL, NULL), (4, 7, 8, 'z', '2');
    INSERT INTO u VALUES (2, 1, 1, 'p', NULL), (3, 4, 4, 'q', NULL), (5, 9, 9, 'r', NULL);
"#;

/// A part of each statement whose rows describe the server, the account or the storage, or are any few of a table's,
/// or take a parameter's type. Only the names of their columns are compared.
const OWN_ROWS: [&str; 9] = [
    "CURRENT_USER()",
    "SHOW DATABASES",
    "SHOW INDEX",
    "SHOW KEYS",
    "SHOW TABLE STATUS",
    "SHOW GLOBAL STATUS",
    "PROCESSLIST",
    "EXECUTE s",
    "FROM t LIMIT 1,2",
];

/// A part of each statement that may be refused, and of its reason.
const REFUSED: [(&str, &str); 17] = [
    ("`d2`", "add the schema to the configuration"),
    ("FLUSH TABLES WITH READ LOCK", "whole servers"),
    ("TRIGGER tr", "see only that shard"),
    ("CREATE PROCEDURE", "see only that shard"),
    ("CALL", "several nodes"),
    ("GLOBAL", "beyond your session"),
    ("SET PERSIST", "beyond your session"),
    ("SET STATEMENT", "SET SESSION"),
    ("SHOW ENGINE", "describes one server"),
    ("SHOW REPLICA", "describes one server"),
    ("SHOW GRANTS FOR", "describes one server"),
    ("EXPLAIN FORMAT", "each shard has a plan"),
    ("XA ", "across servers"),
    ("HANDLER", "one shard's index"),
    ("CHECKSUM", "shards' checksums"),
    ("MYCATSEQ_X", "no sequence X"),
    ("LIMIT ?", "number of rows"),
];

/// A session ends after these, which change how later statements are read or run.
const LASTING: [&str; 5] = ["SET", "LOCK", "START", "COMMIT", "/*!"];

fn column_names(answer: Answer) -> Vec<String> {
    let columns = answer.replies.iter().flat_map(|reply| &reply.columns);
    columns.map(|column| String::from_utf8_lossy(&column.name).into_owned()).collect()
}

#[test]
fn each_is_answered_as_one_server_would_or_refused_with_a_reason() {
    let bed = Setup { private_reference: true, ..Setup::default() }.serve(LAYOUT);
    bed.load(TABLES);
    let (mut pair, mut problems) = (bed.pair(), String::new());
    for line in include_str!("../conformance/client-statements.txt").lines() {
        let sql = line.replace("`d`", "`shop`");
        for client in [&mut pair.reference, &mut pair.proxy].into_iter().filter(|_| sql.starts_with("LOAD DATA")) {
            client.driver().set_infile_handler(async { Ok(stream::iter([Ok("a,b\n6,7\n".into())]).boxed()) });
        }
        let actual = pair.proxy.ask(&sql);
        let refusal = actual.error.as_ref().filter(|error| error.message.contains("shardcat:"));
        let problem = match refusal {
            Some(error) if REFUSED.iter().any(|(part, why)| sql.contains(part) && error.message.contains(why)) => None,
            Some(error) => Some(format!("{error}\n")),
            // A server takes the hint for SQL.
            None if sql.starts_with("/*!mycat") => actual.error.as_ref().map(ToString::to_string),
            None if OWN_ROWS.iter().any(|part| sql.contains(part)) => {
                let [expected, actual] = [pair.reference.ask(&sql), actual.clone()].map(column_names);
                (actual.is_empty() || !expected.starts_with(&actual)).then(|| format!("{expected:?}\n{actual:?}\n"))
            }
            None => difference(&pair.reference.ask(&sql), &actual, Order::Any, Detail::Values),
        };
        problems.extend(problem.map(|problem| format!("--- {sql}\n{problem}")));
        if refusal.is_some() || LASTING.iter().any(|opening| sql.to_uppercase().starts_with(opening)) {
            pair = bed.pair();
        }
    }
    assert!(problems.is_empty(), "{problems}");
}
