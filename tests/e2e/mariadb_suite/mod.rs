//! The queries of MariaDB's own test suite, on sharded copies of their tables. The files stay where they are installed.
//!
//! A plain server runs each script's DDL and writes, and gives the expected answers. Nothing else in a script is run.

mod mirror;
mod script;

use std::collections::BTreeMap;
use std::path::PathBuf;

use shardcat_testbed::{Flavor, locate_mariadb_tests};
use shardcat_tests::{Answer, Bed, Client, Detail, Order, Pair, Servers, Setup, Thresholds, difference, install};

use crate::generated::widen_types;
use mirror::Mirror;
use script::{pieces, words};

const FILES: &str = "select,join,join_nested,join_outer,subselect,subselect2,subselect4,subselect_sj,derived,\
    cte_nonrecursive,cte_recursive,union,distinct,group_by,having,olap,func_group,func_gconcat,order_by,limit,win,\
    win_avg,win_first_last_value,win_lead_lag,win_min_max,win_nth_value,win_ntile,win_orderby,win_percentile,win_rank,win_sum";

const WRITES: [&str; 12] = [
    "CREATE TABLE ",
    "CREATE OR REPLACE TABLE ",
    "CREATE INDEX ",
    "CREATE VIEW ",
    "ALTER TABLE ",
    "DROP TABLE",
    "DROP VIEW ",
    "INSERT ",
    "REPLACE ",
    "UPDATE ",
    "DELETE ",
    "TRUNCATE ",
];
const SETTINGS: [&str; 3] = ["sql_mode", "group_concat_max_len", "div_precision_increment"];
/// These reach outside the script's database.
const FOREIGN: [&str; 8] =
    ["outfile", "dumpfile", "load_file", "directory", "global", "mysql", "information_schema", "sleep"];
const SHUFFLES: usize = 12;
/// Bounds on the verdicts for all of `FILES`.
const MIN_MATCHED: usize = 3650;
const MAX_UNDETERMINED: usize = 170;
const MAX_REFUSED: usize = 5;
/// The rows are copied within one server. As a second group, it is to the proxy a server of its own.
const SECOND_GROUP: &str = "groups.g1 = { primary = '{g0}', user = '{user}', password = '{g0.password}' }
    nodes.dn1.group = 'g1'\n";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Verdict {
    Matched,
    BothFail,
    /// The plain server's own answer changes with the order of the rows, or without the indexes.
    Undetermined,
    Refused,
    Wrong,
}

fn has_word(sql: &str, wanted: &[&str]) -> bool {
    words(sql).any(|word| wanted.contains(&&*word.to_lowercase()))
}

fn ask(client: &mut Client, sql: &str) -> Answer {
    let mut answer = client.ask(sql);
    widen_types(&mut answer);
    answer
}

/// The plain server's answer on copies of the tables that have no indexes, and their rows in another order.
fn ask_shuffled(bed: &Bed, settings: &[&String], tables: &[String], sql: &str, seed: usize) -> Answer {
    let (mut spare, source) = (bed.node("dn3"), bed.backends.database("reference"));
    spare.run("SET sql_mode = ''");
    for table in tables {
        spare
            .ask(format!("CREATE TEMPORARY TABLE {table} SELECT * FROM {source}.{table} ORDER BY RAND({seed} * 7919)"));
    }
    settings.iter().for_each(|setting| drop(spare.ask(setting)));
    ask(&mut spare, sql)
}

fn run_script(name: &str, text: &str, thresholds: Thresholds) -> BTreeMap<Verdict, usize> {
    // Sharded tables are InnoDB, and an engine can change a column's type.
    let is_engine = |piece: &str| ["myisam", "aria", "memory", "heap"].contains(&&*piece.to_lowercase());
    let text: String = pieces(text).map(|piece| if is_engine(piece) { "InnoDB" } else { piece }).collect();
    let mut statements = script::statements(&text);
    statements.retain(|sql| !has_word(sql, &FOREIGN));
    let keys = mirror::name_by_key(&mut statements);
    let setup = Setup { servers: Servers::Shared(1), thresholds, ..Setup::default() };
    let bed = setup.serve(&format!("{SECOND_GROUP}{}", mirror::toml(&keys)));
    let (mut mirror, Pair { mut reference, mut proxy }) = (Mirror::new(&bed, keys), bed.pair());
    let start = "SET max_statement_time = 10, sql_mode = DEFAULT".to_owned();
    reference.run(&start);
    proxy.run(&start);
    let (mut settings, mut tally) = (vec![&start], BTreeMap::new());
    for sql in &statements {
        let spaced = words(sql).collect::<Vec<_>>().join(" ").to_uppercase();
        if WRITES.iter().any(|opening| spaced.starts_with(opening)) {
            reference.ask(sql);
        } else if spaced.starts_with("SET ") && !spaced.starts_with("SET STATEMENT") && has_word(sql, &SETTINGS) {
            if proxy.ask(sql).error.is_none() {
                reference.ask(sql);
                settings.push(sql);
            }
        } else if ["SELECT ", "WITH "].iter().any(|opening| spaced.starts_with(opening))
            && let Some(tables) = mirror.prepare(sql).filter(|_| !spaced.contains(" SEQ_"))
        {
            let order = if spaced.contains("ORDER BY") { Order::Exact } else { Order::Any };
            let (expected, actual) = (ask(&mut reference, sql), ask(&mut proxy, sql));
            let found = difference(&expected, &actual, order, Detail::Values);
            // A server that only reorders its rows does not excuse other rows.
            let is_reordered = difference(&expected, &actual, Order::Any, Detail::Values).is_none();
            let excuse = if is_reordered { order } else { Order::Any };
            let varies = |seed| {
                let other = ask_shuffled(&bed, &settings, &tables, sql, seed);
                other.error.is_none() && difference(&expected, &other, excuse, Detail::Values).is_some()
            };
            let verdict = match (&expected.error, &actual.error) {
                (Some(_), Some(error)) if error.code != 0 => Verdict::BothFail,
                _ if found.is_none() => Verdict::Matched,
                (_, Some(error)) if error.is_refusal() => Verdict::Refused,
                (None, None) if (0..SHUFFLES).any(varies) => Verdict::Undetermined,
                _ => Verdict::Wrong,
            };
            if let (Verdict::Refused | Verdict::Wrong, Some(found)) = (verdict, found) {
                println!("--- {verdict:?} in {name}\n{sql}\n{found}");
            }
            *tally.entry(verdict).or_default() += 1;
        }
    }
    tally
}

#[test]
fn its_queries_match_one_server() {
    assert_eq!(install().flavor, Flavor::MariaDb, "the scripts are in MariaDB's dialect; unset SHARDCAT_TEST_SERVER");
    let directory = std::env::var_os("SHARDCAT_SUITE").map_or_else(|| locate_mariadb_tests().unwrap(), PathBuf::from);
    let chosen_files = std::env::var("SHARDCAT_SUITE_FILES").ok();
    let base_seed: u64 = std::env::var("SHARDCAT_SEED").map_or(0, |seed| seed.parse().expect("SHARDCAT_SEED"));
    let mut total = BTreeMap::<Verdict, usize>::new();
    for name in chosen_files.as_deref().unwrap_or(FILES).split(',') {
        let path = directory.join(format!("{name}.test"));
        let text = std::fs::read(&path).unwrap_or_else(|error| panic!("cannot read {}: {error}", path.display()));
        // A file has the same thresholds when it runs alone.
        let seed = name.bytes().map(u64::from).fold(base_seed, u64::wrapping_add);
        let tally = run_script(name, &String::from_utf8_lossy(&text), Thresholds::Seed(seed));
        println!("=== {name}, with threshold seed {seed}: {tally:?}");
        tally.into_iter().for_each(|(verdict, count)| *total.entry(verdict).or_default() += count);
    }
    println!("=== in all: {total:?}");
    let get_count = |verdict| total.get(&verdict).copied().unwrap_or_default();
    assert_eq!(get_count(Verdict::Wrong), 0, "wrong answers");
    assert!(get_count(Verdict::Matched) >= if chosen_files.is_some() { 1 } else { MIN_MATCHED }, "{total:?}");
    assert!(get_count(Verdict::Undetermined) <= MAX_UNDETERMINED, "{total:?}");
    assert!(get_count(Verdict::Refused) <= MAX_REFUSED, "{total:?}");
}
