//! Which rows have equal keys. Integers are compared here, and all else by the server, which alone knows how.

use std::fmt::Write;
use std::hash::Hash;
use std::ops::Range;

use foldhash::fast::FixedState;
use shardcat_sdk::catlet::{Cell, Result, TableColumn};

use super::grid::Grid;
use super::plan::Side;

type Map<K> = std::collections::HashMap<K, u32, FixedState>;

/// Keys are fetched as one range if it is at most this many times as long as their list.
const SPARSEST_RANGE: i128 = 2;
/// Longer keys travel as LONGTEXT.
const LONGEST_VARCHAR: usize = 4000;
/// A key as text, in the table that carries the keys to the server.
const CARRIED: &str = "share_join_keys.share_join_text";

#[derive(PartialEq)]
pub enum Matching {
    Integers,
    /// The server joins the lookup table with the numbered keys, and returns the number beside each match.
    OnServer {
        /// The driver's key is a string, and travels in hexadecimal so that no character set changes it.
        is_string: bool,
        /// Makes [`CARRIED`] a value that compares as the driver's column does.
        restored: String,
    },
}

enum Class<'a> {
    Integer,
    Decimal,
    Text { charset: &'a str, collation: &'a str },
    Binary,
}

impl<'a> Class<'a> {
    fn of(column: &'a TableColumn) -> Option<Self> {
        Some(match column.sql_type.split(['(', ' ']).next()? {
            "tinyint" | "smallint" | "mediumint" | "int" | "bigint" => Self::Integer,
            "decimal" => Self::Decimal,
            "binary" | "varbinary" | "tinyblob" | "blob" | "mediumblob" | "longblob" => Self::Binary,
            "char" | "varchar" | "tinytext" | "text" | "mediumtext" | "longtext" => {
                let collation = column.collation.as_deref()?;
                Self::Text { charset: collation.split_once('_')?.0, collation }
            }
            _ => return None,
        })
    }
}

impl Matching {
    /// None for types whose comparison cannot be carried to another server exactly.
    pub fn of(driver: &TableColumn, lookup: &TableColumn) -> Option<Self> {
        let number = |restored| Self::OnServer { is_string: false, restored };
        let string = |restored| Self::OnServer { is_string: true, restored };
        Some(match (Class::of(driver)?, Class::of(lookup)?) {
            (Class::Integer, Class::Integer) => Self::Integers,
            (Class::Integer, _) if driver.sql_type.contains("unsigned") => {
                number(format!("CAST({CARRIED} AS UNSIGNED)"))
            }
            (Class::Integer, _) => number(format!("CAST({CARRIED} AS SIGNED)")),
            (Class::Decimal, _) => number(format!("CAST({CARRIED} AS {})", driver.sql_type.split(' ').next()?)),
            (Class::Binary, Class::Text { .. }) | (Class::Text { .. }, Class::Binary) => return None,
            (Class::Binary, _) => string(format!("UNHEX({CARRIED})")),
            (Class::Text { charset, collation }, other) => {
                let (common_charset, common) = match other {
                    Class::Text { charset: theirs, collation: their } => {
                        prevailing((charset, collation), (theirs, their))?
                    }
                    _ => (charset, collation),
                };
                let text = format!("CONVERT(UNHEX({CARRIED}) USING {charset})");
                string(format!("CONVERT({text} USING {common_charset}) COLLATE {common}"))
            }
        })
    }

    /// What to select for the driver's key.
    pub fn transport(&self, key: &str) -> String {
        if let Self::OnServer { is_string: true, .. } = self { format!("HEX({key})") } else { key.into() }
    }
}

/// The character set and collation that a server compares two columns in, where the rule is beyond doubt.
fn prevailing<'a>(one: (&'a str, &'a str), other: (&'a str, &'a str)) -> Option<(&'a str, &'a str)> {
    let wins = |(charset, collation): (&str, &str), (their_charset, their): (&str, &str)| match charset == their_charset
    {
        true => collation == their || (collation.ends_with("_bin") && !their.ends_with("_bin")),
        false => charset == "utf8mb4" && matches!(their_charset, "utf8mb3" | "utf8" | "latin1" | "gbk" | "ascii"),
    };
    wins(one, other).then_some(one).or(wins(other, one).then_some(other))
}

/// The distinct keys of some of the driver's rows, numbered from 0.
pub struct Keys {
    /// None for NULL.
    pub of_row: Vec<Option<u32>>,
    pub count: usize,
    /// None if the server does the matching.
    integers: Option<Map<i128>>,
}

impl Keys {
    /// Also gives the query for the rows that may match.
    pub fn of(grid: &Grid, rows: Range<usize>, matching: &Matching, lookup: &Side) -> Result<(Self, String)> {
        let cells = rows.map(|row| grid.last_cell(row));
        match matching {
            Matching::Integers => {
                let integers: Vec<_> = cells.map(|cell| cell.map(integer).transpose()).collect::<Result<_>>()?;
                let (of_row, distinct, numbers) = number(&integers);
                let sql = lookup.sql(&lookup.key, "", Some(&among(&lookup.key, &distinct)));
                Ok((Self { of_row, count: distinct.len(), integers: Some(numbers) }, sql))
            }
            Matching::OnServer { restored, .. } => {
                let (of_row, distinct, _) = number(&cells.collect::<Vec<_>>());
                let condition = format!("{} = {restored}", lookup.key);
                let sql = lookup.sql("share_join_keys.share_join_number", &carrier(&distinct)?, Some(&condition));
                Ok((Self { of_row, count: distinct.len(), integers: None }, sql))
            }
        }
    }

    /// The key that a looked-up row matches, given its last cell. A range may bring rows that match none.
    pub fn matched_by(&self, cell: Cell) -> Result<Option<u32>> {
        let Some(value) = cell.map(integer).transpose()? else { return Ok(None) };
        Ok(self.integers.as_ref().map_or(Some(value as u32 - 1), |numbers| numbers.get(&value).copied()))
    }
}

/// Each key's number, the distinct keys by number, and their numbers.
fn number<K: Copy + Eq + Hash>(keys: &[Option<K>]) -> (Vec<Option<u32>>, Vec<K>, Map<K>) {
    let (mut distinct, mut numbers) = (Vec::new(), Map::with_capacity_and_hasher(keys.len(), FixedState::default()));
    let mut number_of = |key| {
        *numbers.entry(key).or_insert_with(|| {
            distinct.push(key);
            distinct.len() as u32 - 1
        })
    };
    (keys.iter().map(|key| key.map(&mut number_of)).collect(), distinct, numbers)
}

fn integer(cell: &[u8]) -> Result<i128> {
    let (negative, digits) = cell.strip_prefix(b"-").map_or((false, cell), |digits| (true, digits));
    let append =
        |value: u64, digit: &u8| Some(value.wrapping_mul(10).wrapping_add(char::from(*digit).to_digit(10)?.into()));
    let magnitude = i128::from(digits.iter().try_fold(0, append).ok_or("an integer key did not come as digits")?);
    Ok(if negative { -magnitude } else { magnitude })
}

fn among(column: &str, keys: &[i128]) -> String {
    let (Some(low), Some(high)) = (keys.iter().min(), keys.iter().max()) else {
        return format!("{column} = 0 AND FALSE");
    };
    // A short list lets the proxy skip shards.
    if keys.len() > 16 && high - low < SPARSEST_RANGE * keys.len() as i128 {
        return format!("{column} BETWEEN {low} AND {high}");
    }
    let mut sql = format!("{column} IN (");
    for (position, key) in keys.iter().enumerate() {
        let (sign, end) = (if *key < 0 { "-" } else { "" }, if position + 1 == keys.len() { ')' } else { ',' });
        write!(sql, "{sign}{}{end}", key.unsigned_abs() as u64).expect("a string takes any text");
    }
    sql
}

/// A table of the keys for a FROM clause, with the comma after it.
fn carrier(keys: &[&[u8]]) -> Result<String> {
    let mut list = String::new();
    for key in keys {
        let is_plain = |text: &&str| text.bytes().all(|byte| byte.is_ascii_hexdigit() || matches!(byte, b'-' | b'.'));
        let text = str::from_utf8(key).ok().filter(is_plain).ok_or("a key did not come as digits")?;
        list.extend([if list.is_empty() { "\"" } else { ",\"" }, text, "\""]);
    }
    let longest = keys.iter().map(|key| key.len()).max().unwrap_or(0);
    let kind = if longest > LONGEST_VARCHAR { "LONGTEXT".into() } else { format!("VARCHAR({})", longest + 1) };
    Ok(format!(
        "JSON_TABLE(_utf8mb4'[{list}]', '$[*]' COLUMNS(share_join_number FOR ORDINALITY, \
         share_join_text {kind} CHARACTER SET ascii PATH '$')) AS share_join_keys, "
    ))
}
