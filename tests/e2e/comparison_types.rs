//! Conditions that a server evaluates in another type than the shard key's still find every row.

use shardcat_tests::Bed;

struct KeyCase {
    column_type: &'static str,
    /// The table's partition function.
    plugin: &'static str,
    /// Some of them are equal as DOUBLE.
    stored_keys: &'static [&'static str],
    operands: &'static [&'static str],
}

const CASES: [KeyCase; 7] = [
    KeyCase {
        column_type: "BIGINT",
        plugin: "plugin = 'mod'",
        stored_keys: &["9007199254740992", "9007199254740993", "9007199254740994", "5", "0"],
        operands: &[
            "9007199254740993",
            "'9007199254740993'",
            "'9007199254740992'",
            "5",
            "'5.0'",
            "5e0",
            "NULL",
            "@big",
        ],
    },
    KeyCase {
        column_type: "BIGINT UNSIGNED",
        plugin: "plugin = 'mod'",
        stored_keys: &["18446744073709551613", "18446744073709551614", "18446744073709551615", "5"],
        operands: &["18446744073709551614", "'18446744073709551614'", "'18446744073709551615'", "5", "'-5'"],
    },
    KeyCase {
        column_type: "DECIMAL(40,20)",
        plugin: "plugin = 'slots'",
        stored_keys: &["1.1", "1.10000000000000000001", "1.10000000000000000002", "1.09999999999999999999", "0.5"],
        operands: &["1.1", "'1.1'", "0.5", "'0.5'", "11e-1"],
    },
    KeyCase {
        column_type: "DATE",
        plugin: "plugin = 'month', properties = { begin = '2024-01-01', end = '2024-04-30' }",
        stored_keys: &["'2024-01-02'", "'2024-02-03'", "'2024-03-04'", "'2024-04-05'"],
        operands: &["'2024-01-02'", "20240203", "20240102120000", "DATE '2024-03-04'", "2024", "5e0", "'2024-2-3'"],
    },
    KeyCase {
        column_type: "DATETIME(6)",
        plugin: "plugin = 'month', properties = { begin = '2024-01-01', end = '2024-04-30' }",
        stored_keys: &["'2024-01-31 23:59:59.999999'", "'2024-02-01'", "'2024-03-04 10:00:00'", "'2024-04-05'"],
        operands: &["'2024-02-01'", "20240201000000", "20240201", "TIMESTAMP '2024-03-04 10:00:00'", "2024", "5e0"],
    },
    KeyCase {
        column_type: "VARCHAR(9) CHARSET utf8mb4 COLLATE utf8mb4_general_ci",
        plugin: "collation = 'utf8mb4_general_ci'",
        stored_keys: &["'10'", "'10.0'", "'1e1'", "' 10'", "'9'", "'a'"],
        operands: &["'10'", "'A'", "10", "_binary'10'", "0x3130"],
    },
    KeyCase {
        column_type: "VARBINARY(9)",
        plugin: "plugin = 'slots'",
        stored_keys: &["'10'", "'10.0'", "'1e1'", "' 10'", "'9'", "'a'"],
        operands: &["'10'", "10", "0x3130", "0x0A"],
    },
];

/// The tables have no index, since with one a server's own answer depends on its plan.
#[test]
fn mixed_operands_match_one_server() {
    let layouts = CASES.iter().enumerate().map(|(index, case)| {
        format!("schemas.shop.tables.t{index} = {{ nodes = ['dn$0-3'], key = 'k', {} }}\n", case.plugin)
    });
    let bed = Bed::new(&layouts.collect::<String>());
    let mut pair = bed.pair();
    pair.load("SET @big = 9007199254740993");
    let mut differences = Vec::new();
    for (index, KeyCase { column_type, stored_keys, operands, .. }) in CASES.iter().enumerate() {
        let rows: Vec<_> = stored_keys.iter().enumerate().map(|(id, key)| format!("({id}, {key})")).collect();
        pair.load(&format!(
            "CREATE TABLE t{index} (id INT, k {column_type});\nINSERT INTO t{index} VALUES {}",
            rows.join(",")
        ));
        for one in *operands {
            let comparisons = ["=", "<=>", "<", "<=", ">", ">="].map(|operator| format!("a.k {operator} {one}"));
            let pairs = operands.iter().flat_map(|other| {
                [
                    format!("a.k IN ({one}, {other})"),
                    format!("a.k IN ({one}, {other}, {other}, {other})"),
                    format!("a.k BETWEEN {one} AND {other}"),
                    format!("(a.k, 1) IN (({one}, 1), ({other}, 1))"),
                ]
            });
            for condition in comparisons.into_iter().chain(pairs) {
                let join = format!(
                    "SELECT b.id FROM t{index} a STRAIGHT_JOIN t{index} b ON b.k = a.k WHERE {condition} ORDER BY 1"
                );
                for sql in [format!("SELECT id FROM t{index} a WHERE {condition} ORDER BY 1"), join] {
                    let [expected, actual] = [&mut pair.reference, &mut pair.proxy].map(|client| {
                        client.ask(&sql).into_result().map(|reply| reply.text().concat()).map_err(|error| error.code)
                    });
                    if actual != expected {
                        differences.push(format!("{column_type}: {sql}: expected {expected:?}, got {actual:?}"));
                    }
                }
            }
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}
