//! Seeded properties of routing, against a reference evaluator of predicates.

use std::rc::Rc;

use rand::prelude::*;
use shardcat_placement::{ShardId, Value};
use shardcat_plan::{Plan, PlanCache};

use crate::fixture::{CATALOG, block_on, get_bindings, get_circumstances, get_context, lex};

const COLUMNS: [&str; 3] = ["a", "b", "c"];
const OPERATORS: [&str; 7] = ["=", "<=>", "<", "<=", ">", ">=", "<>"];
/// Every stored value and every operand is in this range.
const VALUES: std::ops::Range<i64> = -1..10;

type Row = [i64; 3];

/// A number in halves, so that it may lie between two keys.
#[derive(Clone, Copy)]
struct Operand {
    halves: i64,
    is_quoted: bool,
}

enum Predicate {
    Compare { column: usize, operator: &'static str, operand: Operand, is_reversed: bool },
    In(usize, Vec<Operand>),
    Between(usize, Operand, Operand),
    Not(Box<Self>),
    And(Vec<Self>),
    Or(Vec<Self>),
}

impl Operand {
    fn generate(structure: &mut StdRng, values: &mut StdRng) -> Self {
        let halves = 2 * values.random_range(VALUES) + i64::from(structure.random_bool(0.1));
        Self { halves, is_quoted: structure.random_bool(0.2) }
    }

    fn to_sql(self) -> String {
        let number = self.halves as f64 / 2.0;
        if self.is_quoted { format!("'{number}'") } else { number.to_string() }
    }
}

impl Predicate {
    /// `values` chooses the operands, and `structure` everything else.
    fn generate(structure: &mut StdRng, values: &mut StdRng, depth: u32) -> Self {
        let column = *[0, 0, 0, 1, 1, 2].choose(structure).unwrap();
        let count = structure.random_range(2..5);
        match structure.random_range(if depth == 0 { 0..5 } else { 2..14 }) {
            0..3 => Self::Compare {
                column,
                operator: if structure.random() { "=" } else { OPERATORS.choose(structure).unwrap() },
                operand: Operand::generate(structure, values),
                is_reversed: structure.random(),
            },
            3 => Self::In(column, (0..count).map(|_| Operand::generate(structure, values)).collect()),
            4 => Self::Between(column, Operand::generate(structure, values), Operand::generate(structure, values)),
            5 => Self::Not(Self::generate(structure, values, depth - 1).into()),
            6..11 => Self::And((0..count).map(|_| Self::generate(structure, values, depth - 1)).collect()),
            _ => Self::Or((0..count).map(|_| Self::generate(structure, values, depth - 1)).collect()),
        }
    }

    fn to_sql(&self, names: &[&str; 3]) -> String {
        let join = |terms: &[Self], separator| {
            format!("({})", terms.iter().map(|term| term.to_sql(names)).collect::<Vec<_>>().join(separator))
        };
        match self {
            Self::Compare { column, operator, operand, is_reversed } => {
                let (column, operand) = (names[*column], operand.to_sql());
                if *is_reversed {
                    format!("{operand} {operator} {column}")
                } else {
                    format!("{column} {operator} {operand}")
                }
            }
            Self::In(column, list) => {
                format!(
                    "{} IN ({})",
                    names[*column],
                    list.iter().map(|item| item.to_sql()).collect::<Vec<_>>().join(", ")
                )
            }
            Self::Between(column, low, high) => {
                format!("{} BETWEEN {} AND {}", names[*column], low.to_sql(), high.to_sql())
            }
            Self::Not(inner) => format!("NOT ({})", inner.to_sql(names)),
            Self::And(terms) => join(terms, " AND "),
            Self::Or(terms) => join(terms, " OR "),
        }
    }

    fn matches(&self, row: Row) -> bool {
        match self {
            Self::Compare { column, operator, operand, is_reversed } => {
                let order = (2 * row[*column]).cmp(&operand.halves);
                let order = if *is_reversed { order.reverse() } else { order };
                match *operator {
                    "=" | "<=>" => order.is_eq(),
                    "<" => order.is_lt(),
                    "<=" => order.is_le(),
                    ">" => order.is_gt(),
                    ">=" => order.is_ge(),
                    _ => order.is_ne(),
                }
            }
            Self::In(column, list) => list.iter().any(|item| item.halves == 2 * row[*column]),
            Self::Between(column, low, high) => (low.halves..=high.halves).contains(&(2 * row[*column])),
            Self::Not(inner) => !inner.matches(row),
            Self::And(terms) => terms.iter().all(|term| term.matches(row)),
            Self::Or(terms) => terms.iter().any(|term| term.matches(row)),
        }
    }
}

fn generate_predicate(structure_seed: u64, value_seed: u64) -> Predicate {
    let (mut structure, mut values) = (StdRng::seed_from_u64(structure_seed), StdRng::seed_from_u64(!value_seed));
    Predicate::generate(&mut structure, &mut values, (structure_seed % 4) as u32)
}

/// Rows with every pair of `a` and `b`, each with its shard.
fn place_rows(table: &str, key_length: usize) -> Vec<(Row, ShardId)> {
    let layout = &CATALOG.table("shop", table).unwrap().layout;
    let rows = VALUES.flat_map(|a| VALUES.map(move |b| [a, b, (a + 2 * b).rem_euclid(10)]));
    let locate = |row: Row| {
        let key: Vec<_> = row[..key_length].iter().map(|&value| Value::Int(value)).collect();
        (row, block_on(layout.locate(&key)).unwrap().remove(0).unwrap().shard as ShardId)
    };
    rows.map(locate).collect()
}

/// Asserts that each reference of `sql` reaches the shard of every row that `matches`. Returns the shard count of the first.
fn assert_rows_are_reached(sql: &str, rows: &[(Row, ShardId)], matches: impl Fn(Row) -> bool) -> usize {
    let statement = lex(sql);
    let plan = shardcat_plan::plan(&statement, get_context()).unwrap();
    let reach = block_on(plan.routing().unwrap().reach(get_circumstances(&statement), &|_| None)).unwrap();
    for (row, shard) in rows.iter().filter(|(row, _)| matches(*row)) {
        assert!(
            reach.iter().all(|shards| shards.contains(shard)),
            "{sql}\nreaches {reach:?}, but {row:?} is on {shard}"
        );
    }
    reach[0].len()
}

#[test]
fn every_matching_row_is_on_a_routed_shard() {
    for (table, key_length) in [("by_mod", 1), ("by_range", 1), ("by_pair", 2)] {
        let rows = place_rows(table, key_length);
        let mut narrowed_count = 0;
        for seed in 0..1500 {
            let predicate = generate_predicate(seed, seed);
            let condition = predicate.to_sql(&COLUMNS);
            let sql = match seed % 3 {
                0 => format!("SELECT c FROM {table} WHERE {condition}"),
                1 => format!("UPDATE {table} SET c = 0 WHERE {condition}"),
                _ => format!("DELETE FROM {table} WHERE {condition}"),
            };
            let shard_count = assert_rows_are_reached(&sql, &rows, |row| predicate.matches(row));
            narrowed_count += usize::from((1..4).contains(&shard_count));
        }
        assert!(narrowed_count >= 30, "{table}: only {narrowed_count} routes were narrowed");
    }
}

/// Each row joins with itself, so both references must reach its shard.
#[test]
fn conditions_cross_a_join_without_losing_rows() {
    let rows = place_rows("by_mod", 1);
    let mut narrowed_count = 0;
    for seed in 0..1000 {
        let (on, filter) = (generate_predicate(seed, seed), generate_predicate(seed + 1001, seed));
        let join = ["JOIN", "LEFT JOIN", "RIGHT JOIN"][seed as usize % 3];
        let (on_sql, filter_sql) = (on.to_sql(&["y.a", "x.b", "y.c"]), filter.to_sql(&["x.a", "y.b", "x.c"]));
        let sql = format!("SELECT 1 FROM by_mod x {join} by_mod y ON y.a = x.a AND {on_sql} WHERE {filter_sql}");
        let shard_count = assert_rows_are_reached(&sql, &rows, |row| on.matches(row) && filter.matches(row));
        narrowed_count += usize::from((1..4).contains(&shard_count));
        // An outer join returns each row of its preserved side, whatever its ON clause says.
        let sql = format!("SELECT 1 FROM by_mod x LEFT JOIN company y ON {}", on.to_sql(&["x.a", "x.b", "y.id"]));
        let statement = lex(&sql);
        let plan = shardcat_plan::plan(&statement, get_context()).unwrap();
        assert_eq!(block_on(plan.routing().unwrap().route(get_circumstances(&statement))).unwrap().len(), 4, "{sql}");
    }
    assert!(narrowed_count >= 100, "{narrowed_count}");
}

/// These conditions exceed the routing budget.
#[test]
fn a_route_past_the_budget_keeps_every_matching_row() {
    let rows = place_rows("by_range", 1);
    for seed in 0..30 {
        let random = &mut StdRng::seed_from_u64(seed);
        let mut generate_range = || {
            let [low, high] =
                [-1..4, 3..9].map(|range| Operand { halves: 2 * random.random_range(range), is_quoted: false });
            Predicate::Between(0, low, high)
        };
        let terms = (0..16).map(|_| Predicate::Or((0..4).map(|_| generate_range()).collect()));
        let predicate = Predicate::And(terms.collect());
        let sql = format!("SELECT c FROM by_range WHERE {}", predicate.to_sql(&COLUMNS));
        assert_rows_are_reached(&sql, &rows, |row| predicate.matches(row));
    }
}

#[test]
fn a_cached_plan_gives_the_same_statements_as_a_fresh_one() {
    let (mut cache, mut hit_count) = (PlanCache::default(), 0);
    for structure_seed in 0..300 {
        let mut previous: Option<Rc<Plan>> = None;
        for value_seed in 0..5 {
            let condition = generate_predicate(structure_seed, value_seed).to_sql(&COLUMNS);
            let table = ["by_mod", "by_range", "by_pair"][structure_seed as usize % 3];
            // A position in ORDER BY is a literal on which the plan depends.
            let order = if structure_seed % 5 == 0 { (1 + value_seed % 2).to_string() } else { "c".into() };
            let sql = format!("SELECT a, b FROM {table} WHERE {condition} ORDER BY {order}");
            let statement = lex(&sql);
            let render = |plan: &Plan| {
                let Plan::Select(select) = plan else { panic!("{sql} is a query") };
                let (routing, circumstances) = (&select.routed.routing, get_circumstances(&statement));
                let (targets, lists) =
                    (block_on(routing.route(circumstances)).unwrap(), block_on(routing.lists(circumstances)).unwrap());
                let (merge, bindings) = (
                    select.merge.as_ref().unwrap().finish(Vec::new()).unwrap(),
                    get_bindings(&statement, &select.routed),
                );
                let statements: Vec<_> =
                    targets.iter().map(|target| merge.sql.to_own_sql(&bindings, target, &lists)).collect();
                (statements, format!("{:?}", merge.keys))
            };
            let cached = cache.plan(&statement, get_context(), "").unwrap();
            assert_eq!(render(&cached), render(&shardcat_plan::plan(&statement, get_context()).unwrap()), "{sql}");
            hit_count += usize::from(previous.replace(cached.clone()).is_some_and(|plan| Rc::ptr_eq(&plan, &cached)));
        }
    }
    assert!(hit_count >= 300, "{hit_count}");
}
