//! Queries on values at a server's internal limits: strings longer than `max_sort_length`, sums beyond 65 digits,
//! and keys that a DOUBLE cannot tell apart.
//!
//! Most queries on such values have several right answers, so these come from a list of forms that have one.

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use shardcat_tests::Order;

use super::literals::{Template, format_placeholder};

pub const LAYOUT: &str = "boundary = { nodes = ['dn$0-3'], key = 'k', plugin = 'mod' }\n";

const KEYS: [&str; 4] = ["9007199254740992", "9007199254740993", "9007199254740994", "9007199254740995"];

/// `$key` is an integer, and `$text` an integer in quotes.
const QUERIES: [&str; 15] = [
    "SELECT RIGHT(body, 1), COUNT(*), SUM(id) FROM boundary WHERE id > {-1|3|9} GROUP BY body",
    "SELECT DISTINCT body FROM boundary WHERE id > {-1|3|9}",
    "SELECT DISTINCT CONCAT(body, id % 2) FROM boundary",
    "SELECT id FROM boundary ORDER BY body, id",
    "SELECT id FROM boundary ORDER BY body DESC, id DESC LIMIT {0|2}, {3|9}",
    "SELECT id FROM boundary ORDER BY CAST(body AS BINARY), id",
    "SELECT RIGHT(MIN(body), 1), MAX(body) FROM boundary WHERE id > {-1|3|9}",
    "SELECT a.id, b.id FROM boundary a JOIN boundary b ON a.body = b.body WHERE a.id > {-1|3|20}",
    "SELECT SUM(amount) FROM boundary WHERE id > {-1|3|20}",
    "SELECT SUM(amount) + 0, COUNT(*) FROM boundary WHERE id > {-1|3|20}",
    "SELECT AVG(amount) FROM boundary WHERE id > {-1|3|20}",
    "SELECT id FROM boundary WHERE k BETWEEN $key AND $text",
    "SELECT id FROM boundary WHERE k IN ($text, 5)",
    "SELECT id FROM boundary WHERE k = $text OR k = $key",
    "SELECT id FROM boundary WHERE k + {'0'|'1'} = $key",
];

pub fn create_table(random: &mut StdRng) -> String {
    let amount = format!("{}.{}", "9".repeat(35), "9".repeat(30));
    let format_row = |id| {
        let (key, suffix) = (KEYS.choose(random).expect("a key"), random.random_range('a'..='c'));
        let prefix_length = [1, 1100, 1100, 2100].choose(random).expect("a length");
        format!("({id}, {key}, CONCAT(REPEAT('a', {prefix_length}), '{suffix}'), {amount})")
    };
    format!(
        "CREATE TABLE boundary (id INT, k BIGINT, body TEXT, amount DECIMAL(65,30));\nINSERT INTO boundary VALUES {};\n",
        (0..24).map(format_row).collect::<Vec<_>>().join(", ")
    )
}

pub fn generate_query(random: &mut StdRng) -> Template {
    let quoted_keys = KEYS.map(|key| format!("'{key}'"));
    let sql = QUERIES
        .choose(random)
        .expect("a query")
        .replace("$key", &format_placeholder(&KEYS))
        .replace("$text", &format_placeholder(&quoted_keys.each_ref().map(String::as_str)));
    let order = if sql.contains("ORDER BY") { Order::Exact } else { Order::Any };
    Template { sql, order, checks_found_rows: true }
}
