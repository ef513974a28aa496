//! A parameter takes the type that one server gives it in its context.

use mysql_async::Value;
use shardcat_testbed::Flavor;
use shardcat_tests::{Answer, Bed, Pair, Setup, Wiretap, install};

const TABLES: &str = r#"
    [schemas.shop.tables]
    account = { nodes = ["dn$0-3"], key = "id", plugin = "mod" }
    near = { node = "dn0" }
    far = { node = "dn3" }
"#;
const COLUMNS: &str = "id INT PRIMARY KEY, big BIGINT, size BIGINT UNSIGNED, money DECIMAL(30, 18), ratio DOUBLE, \
    word VARCHAR(40), day DATE, moment DATETIME(3), span TIME(2)";
const ROW: &str =
    "9007199254740993, 9007199254740993, 0.1, 0.1, '10', '2020-01-02', '2020-01-02 03:04:05.5', '03:04:05'";

/// `#` stands for a column.
const EXPRESSIONS: [&str; 9] = [
    "# = ?",
    "? < #",
    "# IN (?, #)",
    "# BETWEEN ? AND #",
    "GREATEST(#, ?)",
    "COALESCE(?, #)",
    "IF(id = 0, #, ?)",
    "CASE WHEN id > 0 THEN ? ELSE # END",
    "NULLIF(#, ?)",
];
const ARITHMETIC: [&str; 6] = ["# + ?", "? - #", "# * (?)", "# / ?", "# % ?", "# - ? >= 0"];

fn load_tables(bed: &Bed) {
    for table in ["account", "near", "far"] {
        bed.load(&format!("CREATE TABLE {table} ({COLUMNS})"));
        bed.load(&format!("INSERT INTO {table} VALUES (1, {ROW}), (2, {ROW})"));
    }
}

fn start_proxy() -> Bed {
    let bed = Bed::new(TABLES);
    load_tables(&bed);
    bed
}

/// Each statement is new to both sides, because MySQL keeps the types of an earlier execution.
fn find_difference(pair: &mut Pair, sql: &str, value: &Value) -> Option<String> {
    let sql = format!("{sql} /* {value:?} */");
    let summarize = |answer: Answer| answer.into_result().map(|reply| reply.text()).map_err(|error| error.code);
    let values = std::slice::from_ref(value);
    let (expected, actual) =
        (summarize(pair.reference.execute(&sql, values)), summarize(pair.proxy.execute(&sql, values)));
    (expected != actual).then(|| format!("{sql}: expected {expected:?}, got {actual:?}"))
}

#[test]
fn each_type_of_value_in_each_context_gives_one_servers_result() {
    let bed = start_proxy();
    let strings = |texts: &[&str]| texts.iter().map(|&text| Value::from(text)).collect::<Vec<_>>();
    let mut numbers = strings(&["9", "-3", " 2 ", "0.10", "1e1", "9007199254740992", "9x"]);
    numbers.extend([Value::Int(9), Value::Double(2.5), Value::NULL]);
    let mut dates = strings(&["2020-01-02", "2020-1-3", "2020-01-02 03:04:05.5", "2020-02-31"]);
    dates.extend([Value::Date(2020, 1, 2, 3, 4, 5, 6), Value::NULL]);
    let times = strings(&["03:04:05", "3:4:6.5", "100:00:00"]);
    let numeric = [&EXPRESSIONS[..], &ARITHMETIC].concat();
    let functions = ["-?", "ABS(?)", "? + 1", "? * 1.5", "? DIV 2", "SUBSTR(word, ?)", "big LIKE ?"];
    let (mut pair, mut differences) = (bed.pair(), Vec::new());
    for (columns, expressions, values) in [
        (&["big", "size", "money", "ratio", "word"][..], &numeric[..], &numbers),
        (&["day", "moment"], &EXPRESSIONS, &dates),
        (&["span"], &EXPRESSIONS, &times),
        (&[""], &functions, &numbers),
        (&[""], &["? + INTERVAL 1 DAY", "DATEDIFF(?, day)"], &dates),
    ] {
        for expression in columns.iter().flat_map(|column| expressions.iter().map(|it| it.replace('#', column))) {
            let sql = format!("SELECT CONCAT({expression}) AS result FROM account WHERE id = 1");
            differences.extend(values.iter().filter_map(|value| find_difference(&mut pair, &sql, value)));
        }
    }
    assert!(differences.is_empty(), "{} differences:\n{}", differences.len(), differences.join("\n"));
}

#[test]
fn strings_keep_arithmetic_exact_in_every_kind_of_statement() {
    let bed = start_proxy();
    let mut pair = bed.pair();
    for (sql, values) in [
        ("UPDATE account SET money = money + ?, big = big + ? WHERE id = ?", &["0.2", "2", "1"][..]),
        ("UPDATE account SET money = money - ? WHERE id = ? AND money - ? >= 0.20", &["0.10", "1", "0.10"]),
        ("UPDATE account SET big = big - ?, word = ?", &["2", "007"]),
        ("UPDATE account SET id = id + ?, big = big + ? WHERE id = ?", &["5", "4", "2"]),
        ("INSERT INTO account (id) VALUES (?) ON DUPLICATE KEY UPDATE big = big + ?", &["1", "2"]),
        ("INSERT INTO account (id) VALUES (?) ON DUPLICATE KEY UPDATE big = account.big + ?", &["1", "2"]),
        ("INSERT INTO near (id, big) SELECT id + ?, big + ? FROM far", &["10", "2"]),
        ("UPDATE near JOIN far USING (id) SET near.money = far.money + ?", &["0.2"]),
        ("DELETE FROM near WHERE big - ? IN (SELECT big FROM far)", &["1"]),
        ("SELECT near.big + ? AS a, far.big + ? AS b FROM near JOIN far USING (id) ORDER BY id", &["2", "4"]),
        ("SELECT SUM(money + ?) AS total FROM account", &["0.2"]),
        ("SET @total = 9007199254740993 + ?", &["2"]),
    ] {
        let values: Vec<_> = values.iter().map(|&text| Value::from(text)).collect();
        assert_eq!(pair.same_prepared(sql, &values).error, None, "{sql}");
        pair.same("SELECT * FROM account ORDER BY id");
        pair.same("SELECT * FROM near ORDER BY id");
    }
    pair.load("SELECT @total;\nPREPARE named FROM 'SELECT big + ? AS n FROM far';\nSET @step = '2';\nEXECUTE named USING @step");
}

#[test]
fn a_stored_number_keeps_its_scale_and_a_time_function_keeps_the_date() {
    let bed = start_proxy();
    let mut pair = bed.pair();
    let expressions = [
        "money * ?",
        "money / ?",
        "GREATEST(money, ?)",
        "ABS(money - ?)",
        "JSON_ARRAY(money * ?)",
        "LEFT(money * ?, 40)",
    ];
    for expression in expressions {
        for value in [Value::Int(3), Value::from("0.50")] {
            let sql = format!("UPDATE account SET word = {expression} WHERE id = 1");
            assert_eq!(find_difference(&mut pair, &sql, &value), None);
            pair.same("SELECT word FROM account WHERE id = 1");
        }
    }
    for expression in ["ADDTIME(?, '01:00:00')", "TIMEDIFF(?, moment - INTERVAL 1 DAY)", "EXTRACT(DAY_HOUR FROM ?)"] {
        let sql = format!("SELECT CONCAT({expression}) FROM account WHERE id = 1");
        assert_eq!(find_difference(&mut pair, &sql, &Value::from("2020-01-03 10:00:00")), None);
    }
}

#[test]
fn a_statement_that_names_a_view_types_its_parameters() {
    let bed = start_proxy();
    bed.load("CREATE VIEW balance AS SELECT id, money FROM account");
    let mut pair = bed.pair();
    pair.same_prepared("SELECT id FROM balance WHERE money + ? = 0.3 ORDER BY id", &["0.2".into()]);
    pair.same_prepared("UPDATE near SET big = big + ? WHERE id IN (SELECT id FROM balance)", &["2".into()]);
    // MariaDB adds a string as a DOUBLE, also on one server.
    let expected = if install().flavor == Flavor::MySql { "9007199254740995" } else { "9007199254740994" };
    assert_eq!(pair.same("SELECT DISTINCT big FROM near").into_result().unwrap().text(), [[expected]]);
}

#[test]
fn parameter_types_outlive_an_altered_column_as_on_one_server() {
    let bed = start_proxy();
    let mut pair = bed.pair();
    for change in ["DO 0", "ALTER TABLE near MODIFY big VARCHAR(20)"] {
        bed.load(change);
        pair.same_prepared("SELECT id FROM near WHERE big = ? ORDER BY id", &["09007199254740993".into()]);
    }
}

#[test]
fn a_string_parameter_still_selects_one_shard() {
    let mut bed = Setup::default().without_proxy();
    let tap = Wiretap::new(&bed.backends, 2);
    bed.serve(&format!("{}{TABLES}", tap.toml()));
    load_tables(&bed);
    let mut client = bed.client();
    for (condition, values) in
        [("id = ?", &["1"][..]), ("? = id", &["1"]), ("id IN (?, ?)", &["1", "5"]), ("id BETWEEN ? AND ?", &["1", "1"])]
    {
        let values: Vec<_> = values.iter().map(|&text| Value::from(text)).collect();
        let sql = format!("SELECT word AS marked FROM account WHERE {condition}");
        let mut execute = || assert_eq!(client.execute(&sql, &values).into_result().unwrap().text(), [["10"]]);
        // The first execution also prepares the statement.
        execute();
        let sent = tap.listen("marked", execute);
        let reads: Vec<_> = sent.iter().filter(|statement| statement.sql.contains("marked")).collect();
        // A pipelined read that stalls is sent again.
        assert!(!reads.is_empty() && reads.iter().all(|read| read.sql.contains("_dn1")), "{condition}: {reads:?}");
    }
}
