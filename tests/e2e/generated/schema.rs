//! Random tables, layouts and rows.

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};

/// What may be done with a value while a statement still has only one right answer.
#[derive(Clone, Copy, PartialEq)]
pub enum Class {
    Integer,
    Decimal,
    /// Small multiples of a quarter, which add up alike in any order.
    Double,
    /// No two values are equal in their collation.
    Text,
    /// Values have several spellings, and which one stands for a group is a server's choice.
    Spelled,
    Date,
    /// Comparable only with its own type.
    Other,
}

pub struct Type {
    pub name: &'static str,
    sql: &'static str,
    pub class: Class,
    pub values: &'static [&'static str],
}

impl Type {
    /// Whether its character set differs from the connection's.
    pub fn is_recoded(&self) -> bool {
        self.sql.contains("COLLATE") && !self.sql.contains("utf8mb4")
    }
}

const fn of(name: &'static str, sql: &'static str, class: Class, values: &'static [&'static str]) -> Type {
    Type { name, sql, class, values }
}

const SMALL: &[&str] = &["-1", "0", "1", "2", "3", "4", "5", "6", "7", "8", "11", "25"];
const WORDS: &[&str] = &["''", "'a'", "'ab'", "'b c'", "'it''s'", r"'x\\y'", "'zé'", "'10'", "'9'", "'中'"];
const SPELLINGS: &[&str] = &["'a'", "'A'", "'a '", "'ä'", "'b'", "'B'", "'ss'", "'ß'", "'s'", "''", "' '"];
const DAYS: &[&str] = &["'2023-12-31'", "'2024-01-01'", "'2024-02-29'", "'2024-03-01'", "'2024-03-15'", "'1999-09-09'"];
const TIMES: &[&str] =
    &["'2024-01-01 00:00:00'", "'2024-01-01 00:00:00.5'", "'2024-03-01 12:30:59.125'", "'2001-02-03 04:05:06'"];

static KEYS: [Type; 3] = [
    of("id", "INT", Class::Integer, SMALL),
    of("k", "BIGINT", Class::Integer, SMALL),
    of("w", "VARCHAR(8) COLLATE utf8mb4_general_ci", Class::Spelled, SPELLINGS),
];

static TYPES: [Type; 23] = [
    of("i", "INT", Class::Integer, SMALL),
    of("tiny", "TINYINT", Class::Integer, &["-128", "0", "1", "2", "127"]),
    of("uns", "SMALLINT UNSIGNED", Class::Integer, &["0", "1", "5", "65535"]),
    of("huge", "BIGINT UNSIGNED", Class::Other, &["0", "7", "9223372036854775808", "18446744073709551615"]),
    of("price", "DECIMAL(10,2)", Class::Decimal, &["-3.50", "0", "1", "2.25", "7.07", "99999999.99"]),
    of("fine", "DECIMAL(30,12)", Class::Decimal, &["-0.000000000001", "1", "2.25", "123456789012345678.123456789012"]),
    of("dbl", "DOUBLE", Class::Double, &["-2.5", "0", "0.25", "1", "1024.75"]),
    of("flt", "FLOAT", Class::Other, &["0.1", "1.0000001", "1.0000002", "-3e30", "16777217"]),
    of("word", "VARCHAR(12) COLLATE utf8mb4_general_ci", Class::Text, WORDS),
    of("exact", "CHAR(5) COLLATE utf8mb4_bin", Class::Text, WORDS),
    of("note", "TEXT COLLATE utf8mb4_general_ci", Class::Text, WORDS),
    of("han", "VARCHAR(6) COLLATE gbk_chinese_ci", Class::Other, &["'乗'", "'张'", "'中文'", "'a'", "''"]),
    of("latin", "VARCHAR(6) COLLATE latin1_swedish_ci", Class::Other, &["'å'", "'z'", "'a'", "'€'"]),
    of("uni", "VARCHAR(8) COLLATE utf8mb4_unicode_ci", Class::Spelled, SPELLINGS),
    of("day", "DATE", Class::Date, DAYS),
    of("moment", "DATETIME(3)", Class::Date, TIMES),
    of("stamp", "TIMESTAMP(3)", Class::Date, TIMES),
    of("span", "TIME(1)", Class::Other, &["'-100:00:00'", "'-00:00:00.5'", "'00:00:00'", "'09:00:00'", "'838:00:00'"]),
    of("yr", "YEAR", Class::Other, &["0", "1901", "2000", "2155"]),
    of("state", "ENUM('new','2','done','')", Class::Other, &["'new'", "'2'", "'done'", "''"]),
    of("tags", "SET('z','a','m')", Class::Other, &["''", "'z'", "'a'", "'z,m'", "'a,m'"]),
    of("bits", "BIT(9)", Class::Other, &["0", "1", "39", "92", "511"]),
    of("raw", "VARBINARY(4)", Class::Other, &["x''", "x'00'", "x'0000'", "x'275c'", "x'ff'", "x'61'"]),
];

pub struct Table {
    pub name: String,
    /// `id`, `k` and `w` come first.
    pub columns: Vec<&'static Type>,
    pub layout: String,
    pub script: String,
}

pub fn tables(random: &mut StdRng, count: usize) -> Vec<Table> {
    // Tables that have columns in common can be joined on them.
    let shared: Vec<_> = TYPES.sample(random, 9).collect();
    let usual = nodes(random);
    (0..count).map(|number| table(random, number, &shared, &usual)).collect()
}

fn nodes(random: &mut StdRng) -> String {
    let mut nodes = shardcat_tests::NODES.to_vec();
    nodes.shuffle(random);
    format!("{:?}", &nodes[..random.random_range(2..=4)])
}

fn table(random: &mut StdRng, number: usize, shared: &[&'static Type], usual: &str) -> Table {
    let (name, own) = (format!("t{number}"), nodes(random));
    let key = ["id", "k"].choose(random).expect("two keys");
    let layout = match if number == 0 { 0 } else { random.random_range(0..11) } {
        0..3 => format!("nodes = {usual}, key = '{key}', plugin = 'mod'"),
        3 => format!("nodes = {own}, key = '{key}', plugin = 'mod'"),
        4 => format!("nodes = ['dn1', 'dn2'], key = '{key}', plugin = 'range', properties.map = ['0-5=0', '6-999=1']"),
        5 => format!("nodes = {usual}, key = 'w', plugin = 'slots', collation = 'utf8mb4_general_ci'"),
        6 => format!("nodes = ['dn3'], subtables = ['{name}_$0-2'], key = '{key}', plugin = 'mod'"),
        7 => format!("nodes = {own}, global = true"),
        8 => format!("node = 'dn{}'", random.random_range(0..4)),
        9 => "parent = 't0', key = 'k', parent_key = 'id'".to_owned(),
        _ => format!(
            "nodes = ['dn$0-3'], key = '{key}', plugin = 'ring', properties = {{ replication = 2, vnodes = 2 }}"
        ),
    };
    let columns: Vec<_> = KEYS.iter().chain(shared.sample(random, 5).copied()).collect();
    let nullable: Vec<_> = (0..columns.len()).map(|at| at >= KEYS.len() && random.random_bool(0.7)).collect();
    let declared = columns.iter().zip(&nullable);
    let mut items: Vec<_> = declared
        .map(|(kind, &null)| format!("{} {} {}", kind.name, kind.sql, if null { "NULL" } else { "NOT NULL" }))
        .collect();
    items.extend((number == 0 || random.random_bool(0.8)).then(|| "PRIMARY KEY (id)".into()));
    items.extend(["KEY (k)", "KEY (w, k)"].into_iter().filter(|_| random.random_bool(0.4)).map(str::to_owned));

    let count = if number == 0 { 24 } else { *[0, 1, 9, 16, 24, 24, 24].choose(random).expect("sizes") };
    let mut row = |id: usize| {
        let mut cells = vec![id.to_string(), random.random_range(0..12).to_string()];
        for (kind, &null) in columns.iter().zip(&nullable).skip(2) {
            let value = kind.values.choose(random).expect("values");
            cells.push(if null && random.random_bool(0.25) { "NULL" } else { value }.into());
        }
        format!("({})", cells.join(", "))
    };
    let rows: Vec<_> = (0..count).map(&mut row).collect();
    let mut script = format!("CREATE TABLE {name} ({});\n", items.join(", "));
    if count > 0 {
        script += &format!("INSERT INTO {name} VALUES {};\n", rows.join(", "));
    }
    Table { layout: format!("{name} = {{ {layout} }}\n"), name, columns, script }
}
