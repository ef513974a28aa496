//! Grants and Catlet bindings rest on the set of tables that a statement names. sqlparser must find the same set.

use std::collections::BTreeSet;
use std::fs;

use rand::prelude::*;
use shardcat_plan::{Context, Plan};
use shardcat_sql::Statement;

use crate::fixture::{get_context, get_dialect, get_repository_path, read_repository_file};
use crate::table_names::{assert_no_table_is_missed, find_with_own_parser, find_with_sqlparser};

/// How many statements were compared.
#[derive(Debug, Default)]
struct Counts {
    parsed: usize,
    planned: usize,
}

fn compare_tables<'a>(statements: impl IntoIterator<Item = &'a str>) -> Counts {
    let mut counts = Counts::default();
    for sql in statements {
        let Ok((statement, [])) = Statement::lex(sql.as_bytes(), &get_dialect()) else { continue };
        let (Some(ours), Some(theirs)) = (find_with_own_parser(&statement), find_with_sqlparser(sql)) else { continue };
        assert_eq!(&ours.tables - &ours.ambiguous, &theirs.tables - &ours.ambiguous, "{sql}");
        counts.parsed += usize::from(!ours.tables.is_empty());

        let plan = match shardcat_plan::plan(&statement, Context { is_pinned: true, ..get_context() }) {
            Ok(Plan::Metadata(_)) | Err(_) => continue,
            Ok(plan) => plan,
        };
        let planned: BTreeSet<_> =
            plan.list_table_accesses().iter().map(|(table, _)| table.name.to_lowercase()).collect();
        let ambiguous = &ours.ambiguous | &theirs.ambiguous;
        assert_eq!(&planned - &ambiguous, &theirs.tables - &ambiguous, "{sql}");
        counts.planned += usize::from(!planned.is_empty());
    }
    println!("{counts:?}");
    counts
}

fn read_conformance_statements() -> Vec<String> {
    let files = fs::read_dir(get_repository_path("tests/conformance/cases")).unwrap();
    let text: String = files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()).collect();
    let mut statements: Vec<_> = text.lines().filter_map(|line| Some(line.rsplit_once(';')?.0.to_owned())).collect();
    statements.sort();
    statements
}

#[test]
fn conformance_cases_name_the_same_tables() {
    let counts = compare_tables(read_conformance_statements().iter().map(String::as_str));
    assert!(counts.parsed >= 400 && counts.planned >= 400, "{counts:?}");
}

#[test]
fn client_statements_name_the_same_tables() {
    let counts = compare_tables(read_repository_file("host/sql/tests/client-statements.txt").lines());
    assert!(counts.parsed >= 35, "{counts:?}");
}

/// The productions of each symbol, separated by `|`. The first two of each end the recursion.
const GRAMMAR: [(&str, &str); 5] = [
    (
        "$statement",
        "$query|$query|INSERT INTO by_mod (a) $query|INSERT INTO by_mod (a, b) VALUES (1, $value)\
         |REPLACE INTO setting (name) $query|INSERT INTO by_pair SET a = 1, b = $value\
         |INSERT INTO by_mod (a) VALUES (1) ON DUPLICATE KEY UPDATE b = $value\
         |UPDATE by_range SET c = $value WHERE $value|UPDATE by_range r JOIN $source ON $value SET r.c = 1\
         |DELETE FROM by_range WHERE $value ORDER BY $value LIMIT 1|DELETE r FROM by_range r, $source WHERE $value\
         |SET @v = $value|CREATE TABLE report AS $query|CREATE VIEW report AS $query",
    ),
    (
        "$query",
        "SELECT 1 FROM $source|SELECT $value FROM $source|SELECT $value|SELECT 1 FROM $source, $source WHERE $value\
         |SELECT 1 FROM $source LEFT JOIN $source ON $value|SELECT 1 FROM $source NATURAL JOIN $source\
         |SELECT 1 FROM $source GROUP BY $value HAVING $value ORDER BY $value\
         |SELECT 1 FROM $source UNION ALL ($query)|SELECT 1 EXCEPT SELECT 1 FROM $source ORDER BY $value\
         |WITH cte AS ($query) SELECT 1 FROM cte, $source\
         |SELECT RANK() OVER w FROM $source WINDOW w AS (PARTITION BY $value)",
    ),
    (
        "$source",
        "$table|shop.$table AS x|($query) AS derived|$table x USE INDEX (PRIMARY)|($table JOIN $source ON $value)\
         |LATERAL ($query) AS derived|JSON_TABLE($value, '$[*]' COLUMNS (n INT PATH '$')) AS j",
    ),
    (
        "$value",
        "1|'FROM typed'|($query)|EXISTS ($query)|(1 IN ($query))|(1 > ALL ($query))|($value + $value)|(NOT $value)\
         |(1 BETWEEN $value AND $value)|CASE $value WHEN 1 THEN $value ELSE $value END|COALESCE($value, $value)\
         |CAST($value AS CHAR)|CONVERT($value USING utf8mb4)|TRIM(LEADING $value FROM $value)\
         |SUBSTRING($value FROM 1 FOR $value)|EXTRACT(YEAR FROM $value)|(NOW() + INTERVAL $value DAY)\
         |GROUP_CONCAT($value ORDER BY $value SEPARATOR ',')|SUM(1) OVER (ORDER BY $value)|('a' LIKE $value)\
         |/* FROM typed */ $value|($query)",
    ),
    ("$table", "customer|orders|`order_item`|product|company|event_log|setting|guarded"),
];

fn expand_symbols(text: &str, depth: usize, random: &mut StdRng) -> String {
    let occurrences =
        GRAMMAR.iter().filter_map(|&(symbol, productions)| Some((text.find(symbol)?, symbol, productions)));
    let Some((start, symbol, productions)) = occurrences.min() else { return text.into() };
    let choice_count = if depth == 0 && symbol != "$table" { 2 } else { usize::MAX };
    let production = productions.split('|').take(choice_count).choose(random).unwrap();
    let expansion = expand_symbols(production, depth.saturating_sub(1), random);
    [&text[..start], &expansion, &expand_symbols(&text[start + symbol.len()..], depth, random)].concat()
}

fn generate_statements(count: u64, depth: usize) -> Vec<String> {
    (0..count).map(|seed| expand_symbols("$statement", depth, &mut StdRng::seed_from_u64(seed))).collect()
}

#[test]
fn generated_statements_name_the_same_tables() {
    let counts = compare_tables(generate_statements(2000, 5).iter().map(String::as_str));
    assert!(counts.parsed >= 1500 && counts.planned >= 1400, "{counts:?}");
}

/// The fuzz target's check, on statements in which one word is deleted, replaced or inserted.
#[test]
fn no_table_is_missed_in_mutated_statements() {
    let statements = [generate_statements(500, 3), read_conformance_statements()].concat();
    let words: Vec<_> = statements.iter().flat_map(|sql| sql.split(' ')).collect();
    let (random, mut compared_count) = (&mut StdRng::seed_from_u64(0), 0);
    for _ in 0..10_000 {
        let mut parts: Vec<_> = statements.choose(random).unwrap().split(' ').collect();
        let start = random.random_range(0..parts.len());
        let insertion = words.choose(random).copied().filter(|_| random.random_bool(0.7));
        parts.splice(start..start + random.random_range(0..2), insertion);
        if let Ok((statement, _)) = Statement::lex(parts.join(" ").as_bytes(), &get_dialect()) {
            compared_count += usize::from(assert_no_table_is_missed(&statement));
        }
    }
    assert!(compared_count >= 1000, "{compared_count}");
}
