//! ShareJoin against one plain server.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use shardcat_tests::{Bed, Detail, Order, Pair, difference};

const HINT: &str = "/*!mycat:catlet=io.mycat.catlets.ShareJoin*/";
const TABLES: &str = "[schemas.shop.tables]
customer = { nodes = ['dn0', 'dn1', 'dn2', 'dn3'], key = 'id', plugin = 'mod', default_limit = 3 }
company = { nodes = ['dn1', 'dn2', 'dn3'], key = 'id', plugin = 'mod', default_limit = 3 }
l = { nodes = ['dn0', 'dn1', 'dn2', 'dn3'], key = 'id', plugin = 'mod' }
r = { nodes = ['dn1', 'dn2', 'dn3'], key = 'id', plugin = 'mod' }";

fn shop() -> Bed {
    let bed = Bed::new(TABLES);
    bed.load(
        "CREATE TABLE customer (id INT PRIMARY KEY, name VARCHAR(20) NOT NULL, company_id INT, paid DECIMAL(30, 4));
         CREATE TABLE company (id BIGINT UNSIGNED PRIMARY KEY, name VARCHAR(20) NOT NULL, since DATETIME(3), logo BLOB);
         INSERT INTO customer VALUES (1, 'Ann', 2, 1.5), (2, 'bob', 1, NULL), (3, 'Çem', 2, 12345678901234567890.1234),
            (4, 'dee', NULL, 0), (5, 'Eve', 9, -1), (6, '猫', 3, 2), (7, 'ann', 1, 2);
         INSERT INTO company VALUES (1, 'one', '2024-02-29 01:02:03.400', x'00FF27'), (2, 'two', NULL, ''),
            (3, 'three', NULL, NULL), (18446744073709551615, 'last', NULL, NULL);",
    );
    bed
}

fn is_taken(pair: &mut Pair, sql: &str) -> bool {
    let plan = pair.proxy.ask(format!("EXPLAIN {sql}")).into_result();
    plan.is_ok_and(|plan| plan.text()[0][0] == "Catlet (share-join)")
}

/// A server's key flags and warnings follow its plan, such as whether it sorts in a temporary table.
#[track_caller]
fn check(pair: &mut Pair, sql: &str) {
    assert!(is_taken(pair, sql), "ShareJoin did not take {sql}");
    pair.same_as(sql, if sql.contains("ORDER BY") { Order::Exact } else { Order::Any }, Detail::Values);
}

#[test]
fn the_form_that_mycat_documents_works_under_each_name() {
    let bed = shop();
    let expected =
        bed.reference().ask("select a.*, b.id, b.name as tit from customer a join company b on a.company_id=b.id");
    let sql = "select a.*, b.id, b.name as tit from customer a, company b on a.company_id=b.id";
    for name in ["io.mycat.catlets.ShareJoin", "demo.catlets.ShareJoin", "share-join"] {
        let actual = bed.client().ask(format!("/*!mycat:catlet={name}*/ {sql}"));
        assert_eq!(difference(&expected, &actual, Order::Any, Detail::Full), None);
        let origins = |answer: &shardcat_tests::Answer| -> Vec<_> {
            answer.replies[0]
                .columns
                .iter()
                .map(|it| (it.table.clone(), it.original_table.clone(), it.length))
                .collect()
        };
        assert_eq!(origins(&expected), origins(&actual));
    }
    assert!(bed.client().error("/*!mycat:catlet=nope*/ SELECT 1").message.contains("no Catlet named 'nope'"));
}

#[test]
fn joins_with_no_hint_give_one_servers_answer() {
    let bed = shop();
    let mut pair = bed.pair();
    let (inner, left) =
        ("customer a JOIN company b ON a.company_id = b.id", "customer a LEFT JOIN company b ON b.id = company_id");
    for sql in [
        format!("SELECT * FROM {inner}"),
        format!("SELECT b.*, 1 + 1, a.*, b.*, UPPER( b.name ), 'x' FROM {inner} WHERE a.id > 1 AND b.name <> 'one'"),
        format!("SELECT b.name FROM {inner} WHERE b.name = 'two' OR b.since IS NOT NULL"),
        format!("SELECT * FROM {inner} WHERE a.id = 99 OR a.id = 98"),
        format!("SELECT * FROM {inner} WHERE 1 = 0"),
        format!("SELECT * FROM {inner} LIMIT 0"),
        format!("SELECT a.id, b.name FROM {inner} ORDER BY a.name DESC, 1 LIMIT 1, 3"),
        format!("SELECT a.id AS paid, paid AS id FROM {inner} ORDER BY id, paid"),
        format!("SELECT a.*, b.name AS firm FROM {inner} ORDER BY b.id DESC, paid, a.id LIMIT 4"),
        format!("SELECT * FROM {left}"),
        format!("SELECT a.id, b.name FROM {left} AND a.id > 2 AND b.name LIKE 't%' WHERE a.id <> 6"),
        format!("SELECT a.id, b.id FROM {left} AND 0 ORDER BY a.id DESC LIMIT 2 OFFSET 1"),
        "SELECT b.name, a.name FROM company b LEFT JOIN customer a ON company_id = b.id ORDER BY b.id, a.id DESC"
            .into(),
        "SELECT customer.name, company.name FROM customer, company WHERE company.id = company_id".into(),
        "SELECT a.id, b.id FROM customer a JOIN customer b ON a.name = b.name".into(),
    ] {
        check(&mut pair, &sql);
    }
    pair.same(format!("SELECT * FROM {left}"));
    pair.same("SELECT FOUND_ROWS()");
    pair.same(format!("SELECT a.id FROM {inner} WHERE b.name = 'x' COLLATE latin1_bin"));

    pair.load("SET sql_select_limit = 2;\nBEGIN;\nUPDATE company SET name = 'new' WHERE id = 3;");
    check(&mut pair, &format!("SELECT a.id, b.name FROM {inner} ORDER BY a.id DESC"));
    pair.load("ROLLBACK;\nSET sql_select_limit = DEFAULT;\nSET NAMES latin1;");
    check(&mut pair, "SELECT a.name, b.id FROM customer a JOIN customer b ON a.name = b.name");
}

#[test]
fn it_declines_what_it_cannot_answer_exactly() {
    let bed = shop();
    let mut pair = bed.pair();
    let (inner, left) =
        ("customer a JOIN company b ON a.company_id = b.id", "customer a LEFT JOIN company b ON a.company_id = b.id");
    for sql in [
        format!("SELECT COUNT(*) FROM {inner}"),
        format!("SELECT DISTINCT b.name FROM {inner}"),
        format!("SELECT a.id + b.id FROM {inner}"),
        format!("SELECT a.id FROM {inner} AND a.id > b.id"),
        format!("SELECT a.id FROM {inner} WHERE RAND() < 2"),
        format!("SELECT a.id FROM {inner} FOR UPDATE"),
        format!("SELECT a.id FROM {inner} WHERE nope = 1"),
        format!("SELECT name FROM {inner}"),
        format!("SELECT a.id, b.id FROM {inner} ORDER BY id"),
        format!("SELECT a.id, b.id FROM {inner} ORDER BY a.name, b.id"),
        format!("SELECT a.id FROM {left} WHERE b.id IS NULL"),
        format!("SELECT COALESCE(b.name, 'none') FROM {left}"),
        format!("SELECT a.id FROM {left} ORDER BY b.name"),
        "SELECT a.id FROM customer a JOIN company b ON a.name = b.logo".into(),
    ] {
        assert!(!is_taken(&mut pair, &format!("{HINT} {sql}")), "ShareJoin took {sql}");
        let (expected, actual) = (pair.reference.ask(&sql), pair.proxy.ask(format!("{HINT} {sql}")));
        assert_eq!(difference(&expected, &actual, Order::Any, Detail::Values), None, "{sql}");
    }
}

#[test]
fn keys_meet_as_the_server_compares_them() {
    let numbers = ["0", "1", "5", "5", "255", "NULL"];
    let texts = [
        "''",
        "' '",
        "'a'",
        "'A'",
        "'a '",
        "'á'",
        "'5'",
        "'05'",
        "'5.0'",
        "'1x'",
        "'ß'",
        "'ss'",
        "'s'",
        "'q\"\\\\'",
        "NULL",
    ];
    let columns: [(&str, &str, &[&str]); 11] = [
        ("i", "BIGINT", &["-1", "0", "5", "9007199254740993", "9007199254740992", "NULL"]),
        ("u", "BIGINT UNSIGNED", &["0", "5", "18446744073709551615", "9007199254740993"]),
        ("z", "INT(6) ZEROFILL", &numbers),
        ("d", "DECIMAL(25, 2)", &["-1", "0", "5", "5.5", "9007199254740993", "NULL"]),
        ("ci", "VARCHAR(20) COLLATE utf8mb4_general_ci", &texts),
        ("uc", "VARCHAR(20) COLLATE utf8mb4_unicode_ci", &texts),
        ("bn", "CHAR(20) COLLATE utf8mb4_bin", &texts),
        ("la", "VARCHAR(20) COLLATE latin1_swedish_ci", &texts),
        ("gb", "TEXT COLLATE gbk_chinese_ci", &["'猫'", "'a'", "'A '", "'5'", "NULL"]),
        ("vb", "VARBINARY(20)", &["''", "'a'", "'A'", "'5'", "x'6100'", "x'FF'", "NULL"]),
        ("fb", "BINARY(2)", &["'a'", "'5'", "x'6100'", "NULL"]),
    ];
    let bed = Bed::new(TABLES);
    let definitions: String = columns.iter().map(|(name, kind, _)| format!(", {name} {kind}")).collect();
    for (table, shift) in [("l", 0), ("r", 3)] {
        let cells =
            |id: usize| columns.iter().map(move |(_, _, values)| format!(", {}", values[(id + shift) % values.len()]));
        let rows: Vec<_> = (0..20).map(|id| format!("({id}{})", cells(id).collect::<String>())).collect();
        bed.load(&format!(
            "CREATE TABLE {table} (id INT PRIMARY KEY{definitions});\nINSERT INTO {table} VALUES {};",
            rows.join(",")
        ));
    }
    let (mut pair, mut declined) = (bed.pair(), Vec::new());
    for (one, other) in columns.iter().flat_map(|one| columns.iter().map(move |other| (one.0, other.0))) {
        let sql = format!("SELECT l.id, l.{one}, r.id, r.{other} FROM l LEFT JOIN r ON l.{one} = r.{other}");
        if is_taken(&mut pair, &sql) { check(&mut pair, &sql) } else { declined.push([one, other]) }
    }
    let is_unsure = |pair: &[&str; 2]| {
        let has = |names: &[&str]| pair.iter().any(|name| names.contains(name));
        (has(&["vb", "fb"]) && has(&["ci", "uc", "bn", "la", "gb"]))
            || (has(&["ci"]) && has(&["uc"]))
            || (has(&["la"]) && has(&["gb"]))
    };
    assert!(declined.iter().all(is_unsure), "{declined:?}");
}

/// `l` has more rows than a batch, and a few keys have megabytes of matches.
#[test]
fn large_and_random_joins_match() {
    let bed = Bed::new(TABLES);
    let mut random = StdRng::seed_from_u64(4);
    for (table, count) in [("l", 9000), ("r", 3000)] {
        bed.load(&format!("CREATE TABLE {table} (id INT PRIMARY KEY, k INT, s VARCHAR(9), n INT, KEY (k), KEY (s))"));
        let row = |id: usize| {
            let key: i32 = random.random_range(-50..6000);
            let k = if key % 9 == 0 { "NULL".into() } else { key.to_string() };
            format!("({id}, {k}, '{}{key}', {})", ["k", "K"][id % 2], id % 7)
        };
        bed.load(&format!("INSERT INTO {table} VALUES {}", (0..count).map(row).collect::<Vec<_>>().join(",")));
    }
    bed.load("ALTER TABLE r ADD wide TEXT;\nUPDATE r SET wide = REPEAT('x', 3000 + n) WHERE id < 1600;");
    let mut pair = bed.pair();
    check(&mut pair, "SELECT l.id, r.id, r.wide FROM l JOIN r ON l.n = r.n WHERE l.id < 7 ORDER BY l.id, r.id");
    for _ in 0..std::env::var("SHARDCAT_JOINS").map_or(12, |count| count.parse().unwrap()) {
        let mut pick = |choices: &[&'static str]| *choices.choose(&mut random).unwrap();
        let sql = format!(
            "SELECT l.id, r.id, r.s, l.s FROM l {} JOIN r ON {} {} {} {}",
            pick(&["INNER", "LEFT"]),
            pick(&["l.k = r.k", "r.id = l.k", "l.id = r.k", "l.s = r.s"]),
            pick(&["", "AND r.n < 2", "AND l.n = 3", "AND r.id % 500 = 0"]),
            pick(&["", "", "WHERE l.n > 0", "WHERE l.id < 40"]),
            pick(&[
                "",
                "ORDER BY l.id DESC, r.id",
                "ORDER BY l.n, l.id, r.id LIMIT 7, 20",
                "ORDER BY l.id, r.id LIMIT 2000"
            ]),
        );
        check(&mut pair, &sql);
    }
}
