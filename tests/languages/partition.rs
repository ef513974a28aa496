use shardcat_tests::{Bed, NODES};

use crate::project::{Project, assert_says};

const TABLES: &str = "[schemas.shop.tables]
orders = { nodes = ['dn0', 'dn1', 'dn2', 'dn3'], key = 'id', plugin = 'mod' }
refunds = { nodes = ['dn0', 'dn1', 'dn2', 'dn3'], key = 'id', plugin = 'mod' }";

pub fn check(language: &'static str) {
    let project = Project::new(language, "partition", "blocks");
    let component = project.build_and_lint();
    let report = project.plugin(&["test", "-p", "size=8000"]).ok();
    assert_says(&report, &["7999  40.0%", "8000  40.0%", "4001  20.0%", "determinism: ok", "ranges:      ok"]);
    for wrong in ["sise=10", "size=0", "size=ten"] {
        assert_says(&project.plugin(&["test", "-p", wrong]).failed(), &["refuses its configuration", "size"]);
    }

    let bed = Bed::new(TABLES);
    bed.load("CREATE TABLE orders (id BIGINT UNSIGNED PRIMARY KEY);\nCREATE TABLE refunds (id BIGINT PRIMARY KEY);");
    for table in ["orders", "refunds"] {
        bed.cli(&["plugin", "load", &component, "--table", table, "-p", "size=7"]).ok();
    }
    // Past 2^53 a float would misplace keys, and past 2^63 a signed integer.
    let keys: Vec<u64> =
        [0, 1 << 53, (1 << 63) - 300, u64::MAX - 600].iter().flat_map(|&low| low..=low + 600).collect();
    let rows: Vec<_> = keys.iter().map(|key| format!("({key})")).collect();
    bed.same(format!("INSERT INTO orders VALUES {}", rows.join(",")));
    for (shard, node) in NODES.iter().enumerate() {
        let expected: Vec<_> = keys.iter().filter(|&key| key / 7 % 4 == shard as u64).map(u64::to_string).collect();
        assert_eq!(bed.node(node).column("SELECT id FROM orders ORDER BY id"), expected, "{node}");
    }
    for filter in ["= 27", "IN (6, 7, 599)", "BETWEEN 20 AND 28", "BETWEEN 28 AND 20", "> 18446744073709551600"] {
        bed.same(format!("SELECT id FROM orders WHERE id {filter}"));
    }
    let plan = bed.client().rows("EXPLAIN SELECT id FROM orders WHERE id BETWEEN 27 AND 28").concat().join(" ");
    assert_eq!(NODES.map(|node| plan.contains(node)), [true, false, false, true], "{plan}");
    let refusal = bed.client().error("INSERT INTO refunds VALUES (-1)").to_string();
    assert_says(&refusal, &["the key must be an integer, 0 or more"]);
}
