//! Random schemas, layouts, rows and queries, compared with one plain server.
//!
//! Each seed also chooses the number of servers, the proxy's thresholds and the delays of the servers' replies.
//! `SHARDCAT_SEEDS=100..200` runs those seeds.

mod boundaries;
mod large;
mod literals;
mod queries;
mod schema;
mod values;

use std::ops::Range;

use mysql_async::consts::ColumnType as Type;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use shardcat_testbed::Flavor;
use shardcat_tests::config::shrink_share_join;
use shardcat_tests::{Answer, Client, Detail, Order, Pair, Setup, difference, install};

use literals::{Request, Template};
use values::Generator;

const QUERIES_PER_SEED: usize = 250;
const DEFAULT_SEEDS: Range<u64> = 0..10;
/// One difference in this many queries may be put down to a fault of the plain server. The default run allows none.
const QUERIES_PER_SERVER_FAULT: usize = 10_000;

#[derive(Debug, Default)]
struct Counts {
    matched: usize,
    /// Among the matched: both sides gave the same error.
    errors: usize,
    /// Among the matched: the result had rows.
    with_rows: usize,
    /// The plain server gives the proxy's answer once one of its own optimizations is off.
    server_faults: usize,
    refused: usize,
    wrong: usize,
}

fn get_seeds() -> Range<u64> {
    let Ok(range) = std::env::var("SHARDCAT_SEEDS") else { return DEFAULT_SEEDS };
    let ends = range.split_once("..").and_then(|(start, end)| Some(start.parse().ok()?..end.parse().ok()?));
    ends.expect("SHARDCAT_SEEDS is a range, such as 100..200")
}

/// One server picks among these types for a computed column by whether its plan has a temporary table.
pub fn widen_types(answer: &mut Answer) {
    for reply in &mut answer.replies {
        for (at, _) in reply.columns.iter().enumerate().filter(|(_, column)| column.kind == Type::MYSQL_TYPE_YEAR) {
            let zeros = reply.rows.iter_mut().filter_map(|row| row[at].as_mut()).filter(|year| *year == b"0000");
            zeros.for_each(|year| year.truncate(1));
        }
    }
    for column in answer.replies.iter_mut().flat_map(|reply| &mut reply.columns) {
        column.kind = match column.kind {
            Type::MYSQL_TYPE_LONG | Type::MYSQL_TYPE_YEAR => Type::MYSQL_TYPE_LONGLONG,
            Type::MYSQL_TYPE_TINY | Type::MYSQL_TYPE_SHORT if column.original_table.is_empty() => {
                Type::MYSQL_TYPE_LONGLONG
            }
            Type::MYSQL_TYPE_STRING => Type::MYSQL_TYPE_VAR_STRING,
            Type::MYSQL_TYPE_BLOB | Type::MYSQL_TYPE_MEDIUM_BLOB => Type::MYSQL_TYPE_LONG_BLOB,
            other => other,
        };
    }
}

/// Every column here has an alias, and MariaDB mixes up those of a derived column that is selected twice.
fn get_normalized_answer(client: &mut Client, request: &Request) -> Answer {
    let mut answer = request.send(client);
    widen_types(&mut answer);
    answer.replies.iter_mut().flat_map(|reply| &mut reply.columns).for_each(|column| column.name.clear());
    answer
}

/// The optimization without which the server gives the answer `actual`.
fn find_faulty_optimization(server: &mut Client, request: &Request, actual: &Answer, order: Order) -> Option<String> {
    let switches = server.value("SELECT @@optimizer_switch");
    let explains_difference = |name: &&str| {
        let is_off = server.ask(format!("SET optimizer_switch = '{name}=off'")).error.is_none();
        let answer = get_normalized_answer(server, request);
        server.run(format!("SET optimizer_switch = '{switches}'"));
        is_off && difference(&answer, actual, order, Detail::Values).is_none()
    };
    switches.split(',').filter_map(|switch| switch.strip_suffix("=on")).find(explains_difference).map(str::to_owned)
}

/// Compares the answers, and then FOUND_ROWS(). Returns a description of any difference.
fn compare_answers(pair: &mut Pair, template: &Template, request: &Request, counts: &mut Counts) -> Option<String> {
    let order = template.order;
    let [expected, actual] =
        [&mut pair.reference, &mut pair.proxy].map(|client| get_normalized_answer(client, request));
    if let Some(found) = difference(&expected, &actual, order, Detail::Values) {
        let server_fault = find_faulty_optimization(&mut pair.reference, request, &actual, order);
        *match &actual.error {
            Some(error) if error.is_refusal() => &mut counts.refused,
            _ if server_fault.is_some() => &mut counts.server_faults,
            _ => &mut counts.wrong,
        } += 1;
        return Some(format!("{found}server's fault: {server_fault:?}"));
    }
    if expected.error.is_none() && template.checks_found_rows {
        let [expected, actual] =
            [&mut pair.reference, &mut pair.proxy].map(|client| client.value("SELECT FOUND_ROWS()"));
        if expected != actual {
            counts.wrong += 1;
            return Some(format!("FOUND_ROWS() differs: server {expected}, proxy {actual}"));
        }
    }
    counts.matched += 1;
    counts.errors += usize::from(expected.error.is_some());
    counts.with_rows += usize::from(expected.replies.iter().any(|reply| !reply.rows.is_empty()));
    None
}

fn run_seed(seed: u64, counts: &mut Counts) {
    let random = &mut StdRng::seed_from_u64(seed);
    let tables = schema::tables(random, 6);
    let layouts: String = tables.iter().map(|table| table.layout.as_str()).chain([boundaries::LAYOUT]).collect();
    let script =
        tables.iter().map(|table| table.script.as_str()).collect::<String>() + &boundaries::create_table(random);
    let bed = Setup::from_seed(seed).serve(&format!("{}[schemas.shop.tables]\n{layouts}", shrink_share_join(seed)));
    let (mut pair, wrong_before) = (bed.pair(), counts.wrong);
    pair.load(&format!("{script}SET @three = 3;\n"));
    if install().flavor == Flavor::MySql {
        // MySQL 8.4 loses conditions or repeats rows when it turns a subquery in an outer join's ON into a semijoin.
        pair.load("SET optimizer_switch = 'semijoin=off'");
    }
    let mut templates: Vec<Template> = Vec::new();
    for number in 0..QUERIES_PER_SEED {
        // The last fifth sees a transaction's own changes, in another time zone.
        if number == QUERIES_PER_SEED * 4 / 5 {
            let level = ["REPEATABLE READ", "READ COMMITTED", "SERIALIZABLE"][random.random_range(0..3)];
            pair.load(&format!("SET time_zone = '+05:30';\nSET SESSION TRANSACTION ISOLATION LEVEL {level};\nBEGIN;\nDELETE FROM t1 WHERE id % 5 = 1;\n"));
        }
        // A template that runs again, with other literals, uses the cached plan and what its last run measured.
        let template = match random.random_range(0..20) {
            0..4 if number > 0 => templates[random.random_range(0..templates.len())].clone(),
            4 => templates.push_mut(boundaries::generate_query(random)).clone(),
            _ => templates.push_mut(Generator { random, tables: &tables, nesting: 2, aliases: 0 }.query()).clone(),
        };
        let request = Request::from_template(random, &template.sql);
        if let Some(found) = compare_answers(&mut pair, &template, &request, counts) {
            println!("--- seed {seed}, query {number}\n{request}\n{found}");
        }
    }
    if counts.wrong > wrong_before {
        println!("=== seed {seed}\n{layouts}{script}");
    }
}

#[test]
fn random_queries_match_one_server() {
    let mut counts = Counts::default();
    for seed in get_seeds() {
        run_seed(seed, &mut counts);
        println!("after seed {seed}: {counts:?}");
        // A longer run lists every difference.
        if counts.wrong > 0 && get_seeds() == DEFAULT_SEEDS {
            break;
        }
    }
    let Counts { matched, errors, with_rows, server_faults, refused, wrong } = counts;
    assert_eq!(wrong, 0, "{counts:?}");
    assert!(server_faults <= matched / QUERIES_PER_SERVER_FAULT, "{counts:?}");
    assert!(refused * 200 < matched && errors * 10 < matched && with_rows * 2 > matched, "{counts:?}");
}
