//! Java's `SimpleDateFormat` in its lenient mode, for patterns of numbers.

use shardcat_sdk::Result;
use shardcat_sdk::partition::Datetime;

use crate::{calendar, java};

pub const DAY: i64 = 86_400_000;

/// The letters of the fields, from the year to the millisecond.
const LETTERS: &str = "yMdHmsS";
const HOUR: usize = 3;
/// What stands before each field in an SQL literal.
const SQL_SEPARATORS: [&str; 7] = ["", "-", "-", " ", ":", ":", "."];

type Fields = [i64; 7];
const UNSET: Fields = [1970, 1, 1, 0, 0, 0, 0];

struct Field {
    before: String,
    index: usize,
    width: usize,
    twelve_hour: bool,
    /// Another number follows directly, so this one takes only its width.
    abuts: bool,
    /// Which part of a DATETIME value it is read from.
    source: usize,
}

impl Field {
    #[inline]
    fn set(&self, fields: &mut Fields, number: i64) {
        fields[self.index] = if self.twelve_hour && number == 12 { 0 } else { number };
    }
}

/// How the order of DATETIME values carries over to the times that the pattern reads from them.
#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    Kept,
    KeptBetweenDays,
    Lost,
}

pub struct DateFormat {
    pub pattern: String,
    fields: Vec<Field>,
    after: String,
}

impl DateFormat {
    pub fn new(pattern: String) -> Result<Self> {
        let (mut fields, mut literal, mut quoted) = (Vec::<Field>::new(), String::new(), false);
        let mut characters = pattern.chars().peekable();
        while let Some(character) = characters.next() {
            if character == '\'' && characters.next_if_eq(&'\'').is_none() {
                quoted = !quoted;
            } else if quoted || !character.is_ascii_alphabetic() {
                literal.push(character);
            } else {
                let width = 1 + std::iter::from_fn(|| characters.next_if_eq(&character)).count();
                let twelve_hour = character == 'h';
                let index = if twelve_hour { Some(HOUR) } else { LETTERS.find(character) };
                let index = index.filter(|_| character != 'M' || width <= 2).ok_or_else(|| {
                    format!("`format` is `{pattern}`, but its fields must be among yyyy, MM, dd, HH, hh, mm, ss, SSS")
                })?;
                if let Some(previous) = fields.last_mut() {
                    previous.abuts = literal.is_empty();
                }
                let before = std::mem::take(&mut literal);
                fields.push(Field { before, index, width, twelve_hour, abuts: false, source: index });
            }
        }
        if quoted || fields.is_empty() {
            return Err(format!("`format` is `{pattern}`, but must be a date pattern such as yyyy-MM-dd"));
        }
        // Mycat read SQL literals by position, so a slip such as `yyyy-mm-dd` took the month for minutes.
        if fields.len() > 1 && fields.iter().zip(SQL_SEPARATORS).all(|(field, sql)| field.before == sql) {
            fields.iter_mut().zip(0..LETTERS.len()).for_each(|(field, source)| field.source = source);
        }
        Ok(Self { pattern, fields, after: literal })
    }

    pub fn order(&self) -> Order {
        let has = |index| self.fields.iter().any(|field| field.index == index);
        let leading = (0..LETTERS.len()).take_while(|&index| has(index)).count();
        let is_plain = |field: &Field| field.index < leading && field.source == field.index && !field.twelve_hour;
        if self.fields.iter().all(is_plain) {
            Order::Kept
        } else if leading >= HOUR
            && self.fields.iter().all(|it| is_plain(it) || it.index >= HOUR && it.source == it.index)
        {
            Order::KeptBetweenDays
        } else {
            Order::Lost
        }
    }

    /// The wall-clock time of a value, in milliseconds, from just the fields that the pattern has.
    #[inline]
    pub fn read(&self, datetime: &Datetime) -> i64 {
        let &Datetime { year, month, day, hour, minute, second, microsecond } = datetime;
        let parts: [u32; 7] =
            [year.into(), month.into(), day.into(), hour.into(), minute.into(), second.into(), microsecond / 1000];
        let mut fields = UNSET;
        self.fields.iter().for_each(|field| field.set(&mut fields, parts[field.source].into()));
        wall_time(fields)
    }

    /// The wall-clock time that `text` starts with, in milliseconds.
    pub fn parse(&self, mut text: &str) -> Option<i64> {
        let mut fields = UNSET;
        for field in &self.fields {
            text = text.strip_prefix(field.before.as_str())?;
            let room = if field.abuts { java::substring(text, 0, field.width)? } else { text };
            let start = room.trim_start_matches([' ', '\t']);
            let (mut number, digits, rest) = leading_number(start)?;
            if field.index == 0 && field.width <= 2 && digits == 2 && !start.starts_with('-') {
                number += if number < 70 { 2000 } else { 1900 };
            }
            field.set(&mut fields, number);
            text = &text[room.len() - rest.len()..];
        }
        text.starts_with(&self.after).then(|| wall_time(fields))
    }
}

/// The number cut to 32 bits, how many digits it had, and the text after it.
#[inline]
fn leading_number(text: &str) -> Option<(i64, usize, &str)> {
    let (sign, mut rest) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
    let (mut number, mut digits) = (0_i32, 0);
    let mut characters = rest.chars();
    while let Some(digit) = characters.next().and_then(|character| java::digit(character, 10)) {
        (number, digits, rest) = (number.wrapping_mul(10).wrapping_add(digit as i32), digits + 1, characters.as_str());
    }
    (1..=18).contains(&digits).then_some((number.wrapping_mul(sign).into(), digits, rest))
}

#[inline]
fn wall_time([year, month, day, hour, minute, second, millisecond]: Fields) -> i64 {
    let time_of_day = ((hour * 60 + minute) * 60 + second) * 1000 + millisecond;
    calendar::day_number(year, month, day).wrapping_mul(DAY).wrapping_add(time_of_day).clamp(-FAR, FAR)
}

/// Beyond every real date, and small enough that sums and differences of times cannot overflow.
pub const FAR: i64 = 1 << 61;
