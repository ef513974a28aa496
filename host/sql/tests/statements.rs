//! The lexer and the parser, from text to tokens, shapes and hints.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use shardcat_sql::ast::{Body, Command, Expr, ExprKind};
use shardcat_sql::{Charset, Dialect, Hint, Literal, Span, Statement, SyntaxError, parse, quote};

const MARIADB: &str = "10.11.14-MariaDB";
const MYSQL: &str = "8.4.3";

fn mysql() -> Dialect {
    Dialect::new(MYSQL, "", Charset::UTF8)
}

fn lex<'a>(text: &'a [u8], dialect: &Dialect) -> Statement<'a> {
    Statement::lex(text, dialect).unwrap().0
}

fn tokens(text: &str, version: &str) -> String {
    let statement = lex(text.as_bytes(), &Dialect::new(version, "", Charset::UTF8));
    statement.all().tokens().map(|token| str::from_utf8(statement.token(token)).unwrap()).collect::<Vec<_>>().join(" ")
}

fn parse_text(text: &[u8], dialect: &Dialect) -> Result<Command, SyntaxError> {
    parse(&Statement::lex(text, dialect)?.0, 0)
}

fn shape(text: &str) -> Vec<u8> {
    let mut shape = Vec::new();
    lex(text.as_bytes(), &mysql()).write_shape(&mut shape);
    shape
}

fn outline(expr: &Expr) -> String {
    let name = match expr.kind {
        ExprKind::And(_) => "and",
        ExprKind::Or(_) => "or",
        ExprKind::Compare(..) => return "compare".into(),
        ExprKind::Between(_) => return "between".into(),
        ExprKind::In(_) => return "in".into(),
        _ => return "other".into(),
    };
    format!("{name}({})", expr.children().iter().map(outline).collect::<Vec<_>>().join(" "))
}

#[test]
fn what_drivers_and_dump_tools_send_is_parsed() {
    for version in [MARIADB, MYSQL] {
        let dialect = Dialect::new(version, "", Charset::UTF8);
        let failures: Vec<_> = include_str!("client-statements.txt")
            .lines()
            .filter_map(|line| parse_text(line.as_bytes(), &dialect).err().map(|error| format!("{line}: {error}")))
            .collect();
        assert_eq!(failures, Vec::<String>::new());
    }
}

#[test]
fn tokens_end_where_the_server_ends_them() {
    for (text, expected) in [
        ("1--1", "1 - - 1"),
        ("1-- 1\n+2#3", "1 + 2"),
        ("1a 1e3x 1.e2 .5 t.5 0x 0x1G", "1a 1e3 x 1.e2 .5 t . 5 0x 0x1G"),
        (r"'a\\' 'b''c' x'41'", r"'a\\' 'b''c' x'41'"),
        ("@a.b:=@@session.x<=>@`c d`", "@a.b := @@session.x <=> @`c d`"),
        ("1 /* a /* b */ + 1; 2", "1 + 1"),
    ] {
        assert_eq!(tokens(text, MYSQL), expected);
    }
}

#[test]
fn versioned_comments_follow_the_server() {
    let text = "a/*!b*//*!50000 c*/ /*!80000 d*/ /*!99999 e /* f */ */ /*M!100100 g*/";
    assert_eq!(tokens(text, MYSQL), "a b c d");
    assert_eq!(tokens(text, MARIADB), "a b c g");
}

#[test]
fn a_gbk_character_that_ends_in_a_backslash_escapes_nothing() {
    let text = b"'\x81\x5C' OR 1";
    assert_eq!(lex(text, &Dialect::new(MYSQL, "", Charset::named("gbk"))).all(), Span::new(0, 3));
    assert!(Statement::lex(text, &Dialect::new(MYSQL, "", Charset::named("latin1"))).is_err());
}

#[test]
fn a_shape_ignores_values_and_spacing_only() {
    assert_eq!(shape("SELECT a FROM t WHERE id=1"), shape("/* x */ SELECT a  FROM t WHERE id = 22"));
    assert_ne!(shape("SELECT a FROM t WHERE id=1"), shape("SELECT a FROM t WHERE id='1'"));
    assert_ne!(shape("SELECT a FROM t WHERE id=1"), shape("SELECT a FROM u WHERE id=1"));
}

#[test]
fn conditions_keep_the_servers_precedence() {
    for (condition, mode, expected) in [
        ("id = 1 || id = 2", "", "or(compare compare)"),
        ("id = 1 || id = 2", "PIPES_AS_CONCAT", "other"),
        ("a = 1 OR b = 2 AND id = 3", "", "or(compare and(compare compare))"),
        ("id = 1 AND a = 1 XOR b = 2", "", "other"),
        ("BINARY s = 'a' AND id BETWEEN 1 AND 2 AND id IN (1)", "", "and(compare between in)"),
        ("NOT id = 1 AND id NOT IN (1) AND id = 1 IS NULL", "", "and(other other other)"),
    ] {
        let text = format!("SELECT 1 FROM t WHERE {condition}");
        let Ok(Command::Query(query)) = parse_text(text.as_bytes(), &Dialect::new(MYSQL, mode, Charset::UTF8)) else {
            panic!("{text}")
        };
        let Body::Select(select) = query.body else { panic!("{text}") };
        assert_eq!(outline(&select.filter.unwrap()), expected, "{condition}");
    }
}

#[test]
fn long_chains_parse_and_deep_nesting_is_refused() {
    let chain = format!("SELECT 1 FROM t WHERE {}", vec!["id = 1"; 100_000].join(" OR "));
    assert!(parse_text(chain.as_bytes(), &mysql()).is_ok());
    let deep = std::thread::Builder::new().stack_size(32 << 20).spawn(|| {
        for opener in ["(", "f(", "CASE ", "@a:=", "1 FROM (SELECT ", "1 FROM a JOIN b JOIN (SELECT "] {
            let error = parse_text(format!("SELECT {}1", opener.repeat(50_000)).as_bytes(), &mysql()).unwrap_err();
            assert!(error.reason.contains("nests more than"), "{opener}: {error}");
        }
    });
    deep.unwrap().join().unwrap();
}

#[test]
fn hints_are_read_in_every_spelling_and_never_sent_on() {
    let node = Hint::Node { name: "dn2".into(), renames: None };
    for hint in [
        "/*!mycat:dataNode=dn2*/",
        "/*#mycat: datanode = dn2 */",
        "/**mycat:DATANODE='dn2',db_type=master*/",
        "/*mycat:dataNode=dn2*/",
        "/* mycat:dataNode=dn2*/",
        "/*+TDDL({'type':'direct','dbid':'dn2'})*/",
        "/*+ TDDL({type:executeByDB, dbId:dn2}) */",
    ] {
        let text = format!("{hint}SELECT 1");
        let statement = lex(text.as_bytes(), &mysql());
        assert_eq!((statement.hint.as_ref(), statement.preamble()), (Some(&node), &b""[..]), "{hint}");
    }
    let like = lex(b"/*!mycat:sql=select a, b from t where id in (1, 2)*/ SELECT 1", &mysql()).hint;
    assert_eq!(like, Some(Hint::Like(b"select a, b from t where id in (1, 2)".to_vec())));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 512, rng_seed: RngSeed::Fixed(2), ..ProptestConfig::default() })]

    #[test]
    fn any_run_of_fragments_is_parsed_or_refused(fragments in prop::collection::vec(prop::sample::select(&[
        "SELECT ", "FROM ", "t ", "(", ")", "'", "`", "\\", "/*", "/*!", "*/", "-- ", "\n", ",", ".", "1", "e", "@", "IN ",
        "NOT ", "ALTER TABLE ", "CHANGE ", "JOIN ", "ON ", "SHOW COUNT(*", "LIMIT ", "/*+TDDL({", "x", "UNION ", "é",
    ][..]), 0..14)) {
        let text = fragments.concat();
        if let Err(error) = parse_text(text.as_bytes(), &mysql()) {
            prop_assert!(!error.reason.is_empty());
        }
    }

    #[test]
    fn quoted_text_stays_text(text in "[a'\"`\\\\乗 ]{0,8}", charset in prop::sample::select(&["utf8mb4", "gbk"][..])) {
        let dialect = Dialect::new(MYSQL, "", Charset::named(charset));
        let name = quote::qualified(&[&text], dialect.charset);
        prop_assert_eq!(&lex(&name, &dialect).name(0), &text);
        let string = quote::string(text.as_bytes(), "utf8mb4");
        let statement = lex(string.as_bytes(), &dialect);
        let expected = Literal::String { bytes: text.as_bytes().into(), charset: Some(Charset::UTF8) };
        prop_assert_eq!(statement.literal(statement.all()), Some(expected));
    }
}
