//! Rule expressions against what TDDL computed.

use std::collections::{BTreeMap, BTreeSet};

use jiff::SignedDuration;
use jiff::civil::DateTime;
use serde_json::Value as Json;
use shardcat_sdk::partition::{Node, Partition, Setup, Span, Value};

use crate::component::Twins;
use crate::support::{assert_refused, build, datetime, items, native, setup, span, string, text, typed, vectors};

/// These name tables without end, so theirs must be listed.
const ENDLESS: [&str; 2] = ["user-by-month", "year-day"];

/// The database and table of a case, unless TDDL throws or makes a name from a negative number.
fn target(case: &Json) -> Option<(&str, &str)> {
    let is_negative =
        ["db_value", "tb_value"].iter().any(|name| case[name].as_str().is_some_and(|it| it.starts_with('-')));
    case["db"].as_str().zip(case["tb"].as_str()).filter(|_| !is_negative)
}

fn needed(range: &Json) -> BTreeSet<(&str, &str)> {
    items(&range["needed"]).iter().map(|name| string(name).split_once('.').unwrap()).collect()
}

fn setup_of(rule: &Json, is_listed: bool) -> Setup {
    let mut tables: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    let named = items(&rule["cases"]).iter().filter_map(target).chain(items(&rule["ranges"]).iter().flat_map(needed));
    named.for_each(|(database, table)| tables.entry(database).or_default().push(table));
    for database in rule["topology"]["names"].as_object().into_iter().flat_map(|names| names.keys()) {
        tables.entry(database).or_default();
    }
    let mut setup = Setup::with_shards(tables.len() as u32);
    setup.nodes = tables.keys().map(|&name| Node { name: name.into(), ..setup.nodes[0].clone() }).collect();
    let columns = rule["columns"].as_object().unwrap();
    setup.columns = columns.keys().map(|name| name.to_lowercase()).collect();
    let types: Vec<_> = columns.values().map(|name| string(name).trim_end_matches("time")).collect();
    setup.properties.insert("types", &types.join(","));
    for (theirs, ours) in [
        ("db_name_pattern", "db_pattern"),
        ("db_rule", "db_rules"),
        ("tb_name_pattern", "table_pattern"),
        ("tb_rule", "table_rules"),
    ] {
        rule[theirs].as_str().into_iter().for_each(|text| setup.properties.insert(ours, &text.replace('\n', " ")));
    }
    if is_listed {
        let lines: Vec<_> =
            tables.iter().map(|(database, tables)| format!("{database}={}", tables.join(","))).collect();
        setup.properties.insert("topology", &lines.join("\n"));
    }
    setup
}

fn shard_names(function: &dyn Partition, setup: &Setup) -> Vec<(String, String)> {
    let shards = function.describe().shards.unwrap().into_iter();
    shards.map(|shard| (setup.nodes[shard.copies[0] as usize].name.clone(), shard.table.unwrap())).collect()
}

fn span_of(column: &str, range: &Json) -> Span {
    let mut span = Span { low: None, high: None };
    for term in items(&range["where"]).iter().filter(|term| term[0] == column) {
        let bound = |nudge: i64| match string(&term[2]).parse::<i64>() {
            Ok(number) => Some(Value::Int(number + nudge)),
            Err(_) => typed(string(&term[2])),
        };
        match string(&term[1]) {
            "=" => span = Span { low: bound(0), high: bound(0) },
            operator @ (">" | ">=") => span.low = bound((operator == ">").into()),
            operator => span.high = bound(-i64::from(operator == "<")),
        }
    }
    span
}

fn check(rule: &Json, is_listed: bool) {
    let (id, setup) = (string(&rule["id"]), setup_of(rule, is_listed));
    let twins = Twins::new("expression", &setup).unwrap_or_else(|error| panic!("{id}: {error}"));
    let names = shard_names(&*twins.native, &setup);
    let name = |shard: u32| (&*names[shard as usize].0, &*names[shard as usize].1);
    let columns = rule["columns"].as_object().unwrap();
    for case in items(&rule["cases"]) {
        let value = |(column, java_type): (&String, &Json)| match case["in"][column].as_str() {
            None => Value::Null,
            Some(written) if java_type == "string" => text(written),
            Some(written) => typed(written).unwrap(),
        };
        let key: Vec<_> = columns.iter().map(value).collect();
        let found = twins.place(&key, 0).ok().map(|place| name(place.shard));
        // A negative key can also reach names that no other does, and a large one those past the declared count.
        let has_odd_key = key.iter().any(|value| value.to_string().starts_with('-')) || id == "id-ranges";
        if found.is_some() || is_listed || !has_odd_key {
            assert_eq!(found, target(case), "{id}: {case}");
        }
    }
    for range in items(&rule["ranges"]) {
        let spans: Vec<_> = columns.keys().map(|column| span_of(column, range)).collect();
        let cover: BTreeSet<_> = twins.cover(&spans).unwrap().into_iter().map(name).collect();
        assert_eq!(cover, needed(range), "{id}: {}", range["where"]);
    }
    // TDDL pairs every database with every table when the rules read two columns, and cannot see high bits.
    if let Some(theirs) = rule["topology"]["names"].as_object()
        && !is_listed
        && !["two-columns", "high-bits"].contains(&id)
    {
        let theirs =
            theirs.iter().flat_map(|(database, tables)| items(tables).iter().map(move |it| (&**database, string(it))));
        let is_declared = |(database, _): &(&str, &str)| rule["topology"]["names"][database].is_array();
        let ours: BTreeSet<_> = (0..names.len() as u32).map(name).filter(is_declared).collect();
        assert_eq!(ours, theirs.collect(), "{id}");
    }
}

#[test]
fn listed_tables_match_tddl() {
    items(&vectors("tddl.json")["rules"]).iter().for_each(|rule| check(rule, true));
}

#[test]
fn derived_tables_match_tddl() {
    for rule in items(&vectors("tddl.json")["rules"]) {
        if ENDLESS.contains(&string(&rule["id"])) {
            assert!(native("expression", &setup_of(rule, false)).err().unwrap().contains("`topology`"));
        } else {
            check(rule, false);
        }
    }
}

#[test]
fn operators_follow_java() {
    for (rule, expected) in [
        ("2147483647 + 2 == -2147483647 ? 1 : 0", "1"),
        ("2147483647L + 2", "2147483649"),
        ("(-8 >>> 28) + (1 << 33) + 010 + 0x10", "41"),
        ("(int) (7 / 2) + 8 / 2 .longValue()", "!"),
        ("(long) (59999999999 / 30000000000)", "2"),
        ("(79999999999 / 40000000000).longValue()", "1"),
        ("1 + 2 + 'a' + 1 + 2", "3a12"),
        ("long n = 3; if (n > 5 || !(n == 3)) n = 0; else if (n >= 3 && n != 4) n = n * 2; n", "6"),
    ] {
        let properties = format!("table_rules=def key = #id#; {rule} | topology=n0={expected}");
        let placed = build("expression", 1, &properties).locate(&[Value::Int(0)]);
        assert_eq!(placed.is_ok(), expected != "!", "{rule}: {placed:?}");
    }
}

#[test]
fn any_alternative_finds_the_row() {
    let mut setup = setup(4, "db_pattern=n{0} | db_rules=#user,1,4# % 4\n#ticket,1,4#.intdiv(10) % 4");
    setup.columns = vec!["user".into(), "ticket".into()];
    let function = native("expression", &setup).unwrap();
    assert_eq!(function.locate(&[Value::Int(6), Value::Int(25)]), Ok(2));
    assert_eq!(function.locate(&[Value::Null, Value::Int(35)]), Ok(3));
    assert!(function.locate(&[Value::Int(6), Value::Int(35)]).unwrap_err().contains("disagree"));
    let open = Span { low: None, high: None };
    assert_eq!(function.cover(&[open.clone(), span(Value::Int(25), Value::Int(35))]), Some(vec![2, 3]));
    assert_eq!(function.cover(&[open.clone(), open]), None);
}

#[test]
fn wide_spans_narrow_where_the_rule_allows() {
    let blocks = build("expression", 1, "table_pattern=t_{0} | table_rules=#id,1000000,8#.longValue().intdiv(1000000)");
    assert_eq!(blocks.cover(&[span(Value::Int(1_999_999), Value::Int(4_000_000))]), Some(vec![1, 2, 3, 4]));
    let months = build("expression", 1, "table_pattern=t_{00} | table_rules=month(#id,1_month,12#)");
    let start: DateTime = "2023-11-30 23:00".parse().unwrap();
    let end = start + SignedDuration::from_hours(24 * 31 + 1);
    assert_eq!(months.cover(&[span(datetime(start), datetime(end))]), Some(vec![0, 10, 11]));
    assert_eq!(months.locate(&[text("2024-02-29")]), Ok(1));
}

#[test]
fn wrong_rules_are_named() {
    let refused = |rule: &str, cause| assert_refused("expression", 1, &format!("table_rules={rule}"), cause);
    refused("#user# % 4", "`user`, which is not in the table's key");
    refused("mine(#id#)", "no function `mine`");
    refused("(#id# % 4", "expected `)` at the end");
    refused("#id# % 4 4", "expected an operator at `4`");
    refused("#id# / 4 % 2", "follow it with .longValue()");
    for (open, close) in [("(", ")"), ("-", ""), ("1+", ""), ("", ".abs()"), ("if (1) ", ""), ("1||", "")] {
        refused(&format!("{}#id#{}", open.repeat(5000), close.repeat(5000)), "nests more than");
    }
    assert_refused("expression", 2, "db_pattern=db{0} | db_rules=#id# % 2", "such as `db0`");
}
