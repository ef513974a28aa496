//! Planning, routing and rendering cost no more than linearly in the statement's size.
//!
//! The measure is the bytes allocated. Every name lookup and every copy of a value or a template allocates.

use shardcat_plan::gather::Reach;
use shardcat_plan::{Plan, PlanError};
use shardcat_wire::SqlError;

use crate::fixture::{block_on, get_bindings, get_circumstances, get_context, lex};

/// Does for a statement what a session does before it sends it, and for a query also what a Catlet and a Gather do.
fn plan_and_render(sql: &str) -> Result<(), PlanError> {
    let statement = &lex(sql);
    let plan = shardcat_plan::plan(statement, get_context())?;
    let (routing, circumstances) = (plan.routing().unwrap(), get_circumstances(statement));
    let targets = block_on(routing.route(circumstances));
    let Plan::Select(select) = &plan else { return Ok(()) };
    if let (Ok(targets), Ok(merge)) = (&targets, &select.merge) {
        let (bindings, lists) = (get_bindings(statement, &select.routed), block_on(routing.lists(circumstances))?);
        let sql = merge.describe.clone().unwrap_or_else(|| merge.finish(Vec::new()).unwrap().sql.clone());
        sql.to_own_sql(&bindings, &targets[0], &lists);
    }
    shardcat_plan::catlet::analyze(statement, get_context());
    let gather = select.gather.get(statement, get_context(), Reach::Joins)?;
    for input in &gather.inputs {
        input.query(&get_bindings(statement, &gather.finish), b"", 1)?;
    }
    Ok(())
}

fn count_allocated_bytes(sql: &str) -> u64 {
    allocation_counter::measure(|| plan_and_render(sql).unwrap_or_else(|error| panic!("{sql:.200}: {error:?}")))
        .bytes_total
}

/// `count` copies of `pattern`, each with its index in place of `#`.
fn repeat(count: usize, pattern: &str, separator: &str) -> String {
    (0..count).map(|index| pattern.replace('#', &index.to_string())).collect::<Vec<_>>().join(separator)
}

#[test]
fn a_conjunction_of_disjunctions_costs_a_few_megabytes() {
    for table in ["by_mod", "by_range", "by_pair"] {
        for term in ["(a > 0 OR a > 1)", "(a > -# OR a < 99# OR b > #)", "(a IN (1, 2) OR b IN (1, 2) OR a > #)"] {
            for count in [1, 12, 20, 200] {
                let sql = format!("SELECT COUNT(*) FROM {table} WHERE {}", repeat(count, term, " AND "));
                let bytes = count_allocated_bytes(&sql);
                assert!(bytes < 16 << 20, "{bytes} bytes for {count} times {term} on {table}");
            }
        }
    }
}

/// A name, a size, and the statement of any size.
type Family = (&'static str, usize, fn(usize) -> String);

const FAMILIES: [Family; 25] = [
    ("list and ranges", 500, |n| {
        format!("SELECT c FROM by_mod WHERE a IN ({}) AND {}", repeat(n, "#", ","), repeat(n, "a > -#", " AND "))
    }),
    ("many lists", 500, |n| format!("SELECT c FROM by_mod WHERE {}", repeat(n, "a IN (1, 2, 3, 4, #)", " AND "))),
    ("composite lists", 500, |n| format!("SELECT c FROM by_pair WHERE a IN ({0}) AND b IN ({0})", repeat(n, "#", ","))),
    ("composite products", 50, |n| {
        let list = repeat(20, "#", ",");
        format!("SELECT c FROM by_pair WHERE {}", repeat(n, &format!("(a IN ({list}) AND b IN ({list}))"), " OR "))
    }),
    ("row list", 500, |n| format!("SELECT c FROM by_pair WHERE (a, b) IN ({})", repeat(n, "(#, 1)", ","))),
    ("long key", 500, |n| {
        format!("SELECT 1 FROM product WHERE sku = '{}' AND ({})", "x".repeat(100 * n), repeat(n, "sku = '#'", " OR "))
    }),
    ("repeated equality", 500, |n| {
        format!("SELECT 1 FROM by_mod x, by_mod y WHERE ({0}) OR ({0})", repeat(n, "x.a = y.a", " AND "))
    }),
    ("subqueries", 400, |n| {
        format!(
            "SELECT 1 FROM guarded x WHERE a = 1 AND {}",
            repeat(n, "EXISTS (SELECT * FROM guarded WHERE a = x.a)", " AND ")
        )
    }),
    ("widest join", 100, |n| {
        format!("SELECT 1 FROM {} WHERE {}", repeat(61, "by_mod t#", ","), repeat(n, "t0.a > #", " AND "))
    }),
    ("union", 400, |n| repeat(n, "SELECT b, SUM(c) FROM by_mod WHERE a > # GROUP BY b", " UNION ")),
    ("chained CTEs", 400, |n| {
        let ctes: Vec<_> = (0..n).map(|index| format!("c{} AS (SELECT * FROM c{index})", index + 1)).collect();
        format!("WITH c0 AS (SELECT a FROM by_mod), {} SELECT * FROM c{n}", ctes.join(","))
    }),
    ("alias expansion", 2000, |n| {
        format!("SELECT LENGTH('{}') AS x FROM by_mod ORDER BY {}", "x".repeat(20 * n), repeat(n, "x", "+"))
    }),
    ("sort keys", 1500, |n| {
        format!("SELECT {} FROM by_mod ORDER BY {}", repeat(n, "b + # AS x#", ","), repeat(n, "x#", ","))
    }),
    ("aggregates", 1500, |n| format!("SELECT {} FROM (SELECT b FROM by_mod) d", repeat(n, "SUM(b + #)", ","))),
    ("grouped aggregates", 1500, |n| format!("SELECT 1 + {} FROM by_mod GROUP BY c", repeat(n, "SUM(b + #)", "+"))),
    ("restated key", 1000, |n| {
        format!("UPDATE by_mod SET {} WHERE {} AND a = 1", repeat(n, "a = 1", ","), repeat(n, "c > #", " AND "))
    }),
    ("assignments and lists", 500, |n| {
        format!("UPDATE by_mod SET {} WHERE {}", repeat(n, "c = #", ","), repeat(n, "a IN (1, 2, 3, #)", " AND "))
    }),
    ("joined assignments", 500, |n| format!("UPDATE by_mod x, by_range y SET {}", repeat(n, "x.c = y.c + #", ","))),
    ("upsert", 500, |n| {
        format!("INSERT INTO by_mod SELECT * FROM by_range y ON DUPLICATE KEY UPDATE {}", repeat(n, "c = y.c + #", ","))
    }),
    ("inserted rows", 500, |n| format!("INSERT INTO by_mod VALUES {}", repeat(n, "(#, # + 1, NOW())", ","))),
    ("user variables", 500, |n| {
        format!("SELECT 1 FROM by_mod x, by_range y WHERE {}", repeat(n, "x.b > @v#", " AND "))
    }),
    ("distinct items", 1000, |n| format!("SELECT DISTINCT {} FROM by_mod", repeat(n, "b + #", ","))),
    ("aliases in a join", 500, |n| {
        format!("SELECT {} FROM by_mod, company ORDER BY {}", repeat(n, "1 AS x#", ","), repeat(n, "c", "+"))
    }),
    ("variables", 1000, |n| format!("SET {}", repeat(n, "@v# = #", ","))),
    ("assignments", 500, |n| {
        format!("UPDATE by_mod SET {} WHERE a IN ({})", repeat(n, "c = #", ","), repeat(n, "#", ","))
    }),
];

#[test]
fn four_times_the_statement_costs_at_most_six_times_the_bytes() {
    let mut failures = Vec::new();
    for (name, size, generate) in FAMILIES {
        // The first run starts plugin instances.
        count_allocated_bytes(&generate(1));
        let [small, large] = [size, 4 * size].map(|size| count_allocated_bytes(&generate(size)));
        println!("{name}: {small} bytes at size {size}, {large} at four times that");
        if large > 6 * small {
            failures.push(name);
        }
    }
    assert!(failures.is_empty(), "{failures:?}");
}

#[test]
fn statements_past_a_limit_are_refused() {
    let doubling: Vec<_> =
        (0..30).map(|index| format!("c{0} AS (SELECT 1 FROM c{index} x, c{index} y)", index + 1)).collect();
    for (sql, message) in [
        (format!("SELECT 1 FROM {}", repeat(62, "by_mod t#", ",")), "a join may use 61"),
        (repeat(2001, "SELECT 1 FROM by_mod", " UNION "), "may name 2000 tables"),
        (format!("WITH {} SELECT 1", repeat(2001, "c# AS (SELECT 1)", ",")), "may define 2000 CTEs"),
        (format!("WITH c0 AS (SELECT a FROM by_mod), {} SELECT 1 FROM c30", doubling.join(",")), "mentions of CTEs"),
        (
            format!(
                "WITH c AS (SELECT '{}' FROM by_mod) {}",
                "x".repeat(1 << 20),
                repeat(100, "SELECT 1 FROM c", " UNION ")
            ),
            "mentions of CTEs",
        ),
    ] {
        let error = SqlError::from(plan_and_render(&sql).unwrap_err());
        assert!(String::from_utf8_lossy(&error.message).contains(message), "{sql:.100}: {error:?}");
    }
}
