//! The keys that a partition function is tried on.

use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use jiff::SignedDuration;
use jiff::civil::{DateTime, datetime};
use rand::RngExt;
use rand::rngs::StdRng;
use shardcat_plugin::{Date, Datetime, Value};

const USUAL_KEYS: i128 = 20_000;
const UNUSUAL_KEYS: usize = 2_000;
const EPOCH: DateTime = datetime(1970, 1, 1, 0, 0, 0, 0);
const MICROSECONDS_PER_DAY: i128 = 86_400_000_000;
/// In days from the epoch.
const YEAR_1000: i128 = -354_285;
const YEAR_2024: i128 = 19_723;
const YEAR_10000: i128 = 2_932_897;

/// A column of the key, written `NAME:TYPE`.
#[derive(Clone)]
pub struct Column {
    pub(super) name: String,
    kind: Type,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Type {
    Int,
    Text,
    Bytes,
    Date,
    Datetime,
}

/// A value that sorts as its column does. Dates count days, and times microseconds.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Cell {
    Null,
    Number(i128),
    Text(String),
}

/// A cell for each column.
pub(super) type Key = Vec<Cell>;

impl FromStr for Column {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = |(name, kind): (&str, _)| {
            Some(Self { name: name.to_lowercase(), kind: <Type as ValueEnum>::from_str(kind, true).ok()? })
        };
        text.rsplit_once(':').and_then(parse).ok_or("write NAME:TYPE, where TYPE is int, text, bytes, date or datetime")
    }
}

impl Default for Column {
    fn default() -> Self {
        Self { name: "id".into(), kind: Type::Int }
    }
}

impl Column {
    pub(super) fn value(&self, cell: &Cell) -> Value {
        let number = match cell {
            Cell::Null => return Value::Null,
            Cell::Text(text) if self.kind == Type::Bytes => return Value::Bytes(text.clone().into()),
            Cell::Text(text) => return Value::Text(text.clone()),
            Cell::Number(number) if self.kind == Type::Int => {
                return i64::try_from(*number).map_or(Value::Uint(*number as u64), Value::Int);
            }
            Cell::Number(number) => number,
        };
        let time = EPOCH + SignedDuration::from_micros((number * self.microseconds_per_step()) as i64);
        let (year, month, day) = (time.year() as u16, time.month() as u8, time.day() as u8);
        if self.kind == Type::Date {
            return Value::Date(Date { year, month, day });
        }
        let (hour, minute, second) = (time.hour() as u8, time.minute() as u8, time.second() as u8);
        let microsecond = time.subsec_nanosecond() as u32 / 1000;
        Value::Datetime(Datetime { year, month, day, hour, minute, second, microsecond })
    }

    fn microseconds_per_step(&self) -> i128 {
        if self.kind == Type::Date { MICROSECONDS_PER_DAY } else { 1 }
    }

    fn parse(&self, text: &str) -> Option<Cell> {
        let number = match self.kind {
            _ if text == "NULL" => return Some(Cell::Null),
            Type::Text | Type::Bytes => return Some(Cell::Text(text.into())),
            Type::Int => text.trim().parse().ok()?,
            Type::Date | Type::Datetime => {
                let time: DateTime = text.trim().parse().ok()?;
                time.duration_since(EPOCH).as_micros().div_euclid(self.microseconds_per_step())
            }
        };
        let (lowest, highest) = self.bounds();
        (lowest..=highest).contains(&number).then_some(Cell::Number(number))
    }

    fn bounds(&self) -> (i128, i128) {
        let steps = |days| days * MICROSECONDS_PER_DAY / self.microseconds_per_step();
        if self.kind == Type::Int {
            (i64::MIN.into(), u64::MAX.into())
        } else {
            (steps(YEAR_1000), steps(YEAR_10000) - 1)
        }
    }

    /// What an application would store as its nth key: a counter, or a time within two years.
    fn usual(&self, nth: i128) -> Cell {
        const SECOND: i128 = 1_000_000;
        let time = YEAR_2024 * MICROSECONDS_PER_DAY + (nth - 1) * 731 * 86_400 / USUAL_KEYS * SECOND;
        match self.kind {
            Type::Int => Cell::Number(nth),
            Type::Text | Type::Bytes => Cell::Text(format!("key{nth}")),
            Type::Date | Type::Datetime => Cell::Number(time / self.microseconds_per_step()),
        }
    }

    /// NULL, the type's ends, and values of every magnitude between them.
    fn unusual(&self, random: &mut StdRng) -> Cell {
        const LETTERS: [char; 12] = ['0', '7', '-', ' ', 'a', 'z', 'A', '\'', '\0', 'é', '猫', '🐈'];
        if random.random_ratio(1, 100) {
            return Cell::Null;
        }
        let bits = random.random_range(0..=66);
        if matches!(self.kind, Type::Text | Type::Bytes) {
            return Cell::Text((0..bits / 4).map(|_| LETTERS[random.random_range(0..LETTERS.len())]).collect());
        }
        let (lowest, highest) = self.bounds();
        let offset = if random.random() { random.random_range(0..1_i128 << bits) } else { 1 << bits };
        Cell::Number((if random.random_ratio(1, 4) { -offset } else { offset }).clamp(lowest, highest))
    }
}

pub(super) fn values<'a>(columns: &[Column], keys: impl IntoIterator<Item = &'a Key>) -> Vec<Value> {
    keys.into_iter().flat_map(|key| columns.iter().zip(key).map(|(column, cell)| column.value(cell))).collect()
}

pub(super) fn show(columns: &[Column], key: &Key) -> String {
    let show = |value| match value {
        Value::Text(text) => format!("{text:?}"),
        other => other.to_string(),
    };
    values(columns, [key]).into_iter().map(show).collect::<Vec<_>>().join(",")
}

/// The first column counts up, and the others vary apart from it.
pub(super) fn usual(columns: &[Column], random: &mut StdRng) -> Vec<Key> {
    let key = |nth| {
        let others = columns[1..].iter().map(|column| column.usual(random.random_range(1..=USUAL_KEYS)));
        [columns[0].usual(nth)].into_iter().chain(others).collect()
    };
    (1..=USUAL_KEYS).map(key).collect()
}

pub(super) fn unusual(columns: &[Column], random: &mut StdRng) -> Vec<Key> {
    (0..UNUSUAL_KEYS).map(|_| columns.iter().map(|column| column.unusual(random)).collect()).collect()
}

/// A key on each line, with commas between its columns.
pub(super) fn parse(columns: &[Column], text: &str) -> Result<Vec<Key>> {
    let key = |(index, line): (usize, &str)| {
        let cells = line.splitn(columns.len(), ',').zip(columns).map(|(text, column)| column.parse(text));
        cells.collect::<Option<Key>>().filter(|key| key.len() == columns.len()).with_context(|| {
            format!("line {} of the sample is not a key: {line:.80}; give each column's type with --column", index + 1)
        })
    };
    let lines = text.lines().enumerate().filter(|(_, line)| !line.trim().is_empty());
    let keys: Vec<_> = lines.map(key).collect::<Result<_>>()?;
    ensure!(!keys.is_empty(), "the sample has no key");
    Ok(keys)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ends_of_each_type_are_the_servers() {
        for (column, lowest, highest) in [
            ("a:int", "-9223372036854775808", "18446744073709551615"),
            ("a:date", "1000-01-01", "9999-12-31"),
            ("a:DATETIME", "1000-01-01 00:00:00", "9999-12-31 23:59:59.999999"),
        ] {
            let column: Column = column.parse().unwrap();
            let (low, high) = column.bounds();
            for (number, text) in [(low, lowest), (high, highest)] {
                assert_eq!(column.value(&Cell::Number(number)).to_string(), text);
                assert!(column.parse(text) == Some(Cell::Number(number)));
            }
        }
    }
}
