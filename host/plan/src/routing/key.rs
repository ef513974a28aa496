//! A literal as a value of a column's type. None always means "not sure", and never a guess.

use std::cmp::Ordering;

use shardcat_catalog::ColumnType;
use shardcat_placement::{Date, Datetime, Value};
use shardcat_sql::{Literal, quote};

use super::number::Number;
use super::placement::compares_code_points;
use super::temporal;

/// The session's settings that change what a literal means.
#[derive(Clone, Copy, Debug, Default)]
pub struct Conversions {
    /// TIMESTAMP keys are placed by the server's default time zone.
    pub own_time_zone: bool,
    /// Strings pass through another character set than the client's.
    pub recodes_strings: bool,
    /// MariaDB's `EMPTY_STRING_IS_NULL`.
    pub empty_is_null: bool,
}

/// The side of a comparison that a literal is on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Side {
    Equal,
    Low { inclusive: bool },
    High { inclusive: bool },
}

impl Conversions {
    /// The value that equals the literal, or an inclusive bound that leaves out no value that passes.
    pub(crate) fn compared(self, literal: &Literal<'_>, kind: &ColumnType, side: Side) -> Option<Value> {
        match kind {
            &ColumnType::Integer { min, max } => Number::read(literal)?.integer_bound(side, min..=max),
            // A string is compared with a decimal as a double.
            &ColumnType::Decimal { scale, .. } => {
                Number::read(literal).filter(|number| number.is_written_exactly())?.decimal(scale)
            }
            ColumnType::Text { collation, fixed, .. }
                if side == Side::Equal || (compares_code_points(collation) && !fixed) =>
            {
                self.text(literal, *fixed).map(Value::Text)
            }
            &ColumnType::Binary { length, fixed } => {
                self.bytes(literal).filter(|bytes| !fixed || bytes.len() as u64 == length).map(Value::Bytes)
            }
            ColumnType::Timestamp { .. } if self.own_time_zone || side != Side::Equal => None,
            ColumnType::Date | ColumnType::DateTime { .. } | ColumnType::Timestamp { .. } => {
                temporal::value(literal, kind, side)
            }
            _ => None,
        }
    }

    /// The value that the column holds after it is given the literal. With `strict`, the statement fails if the value
    /// does not fit, so it does not matter where it is sent.
    pub(crate) fn stored(self, literal: &Literal<'_>, kind: &ColumnType, strict: bool) -> Option<Value> {
        match kind {
            _ if *literal == Literal::Null => Some(Value::Null),
            ColumnType::Text { charset, length, fixed, .. } => {
                let text = self.text(literal, *fixed)?;
                let fits = text.len() as u64 <= *length || (*length < 255 && text.chars().count() as u64 <= *length);
                (fits && (text.is_ascii() || charset == "utf8mb4" || strict)).then_some(Value::Text(text))
            }
            ColumnType::Binary { length, .. } => self
                .compared(literal, kind, Side::Equal)
                .filter(|value| matches!(value, Value::Bytes(bytes) if bytes.len() as u64 <= *length)),
            &ColumnType::Decimal { precision, scale } => {
                Number::read(literal).filter(|number| strict || number.fits_unsigned(precision - scale))?.decimal(scale)
            }
            ColumnType::Timestamp { .. } if !strict => None,
            _ => self.compared(literal, kind, Side::Equal),
        }
    }

    fn text(self, literal: &Literal<'_>, fixed: bool) -> Option<String> {
        let Literal::String { bytes, charset: Some(charset) } = literal else { return None };
        let text = charset
            .decode(bytes)
            .filter(|_| bytes.is_ascii() || (charset.decodes_as_servers_do() && !self.recodes_strings))?;
        (!text.is_empty() || !self.empty_is_null)
            .then(|| if fixed { text.trim_end_matches(' ') } else { &text }.to_owned())
    }

    fn bytes(self, literal: &Literal<'_>) -> Option<Vec<u8>> {
        match literal {
            Literal::String { bytes, .. } if bytes.is_empty() && self.empty_is_null => None,
            Literal::String { bytes, charset } if charset.is_none() || !self.recodes_strings => Some(bytes.to_vec()),
            Literal::Hex(bytes) => Some(bytes.clone()),
            _ => None,
        }
    }
}

/// None where the order depends on more than the two values.
pub(super) fn order(one: &Value, other: &Value) -> Option<Ordering> {
    let fields =
        |time: &Datetime| (time.year, time.month, time.day, time.hour, time.minute, time.second, time.microsecond);
    let day = |date: &Date| (date.year, date.month, date.day);
    match (one, other) {
        (Value::Date(one), Value::Date(other)) => Some(day(one).cmp(&day(other))),
        (Value::Datetime(one), Value::Datetime(other)) => Some(fields(one).cmp(&fields(other))),
        (Value::Bytes(one), Value::Bytes(other)) => Some(one.cmp(other)),
        _ => Some(integer(one)?.cmp(&integer(other)?)),
    }
}

pub fn integer(value: &Value) -> Option<i128> {
    match *value {
        Value::Int(number) => Some(number.into()),
        Value::Uint(number) => Some(number.into()),
        _ => None,
    }
}

/// SQL that gives a column of this type the value again, in any session.
pub fn literal_of(value: &Value, kind: &ColumnType) -> String {
    match (value, kind) {
        (Value::Text(text), _) => quote::string(text.as_bytes(), "utf8mb4"),
        (Value::Bytes(bytes), ColumnType::Bit) => {
            bytes.iter().fold(0, |bits, &byte| bits << 8 | u64::from(byte)).to_string()
        }
        (Value::Bytes(bytes), _) => quote::string(bytes, "binary"),
        (Value::Datetime(time), ColumnType::Timestamp { .. }) if time.year > 0 => {
            format!("CONVERT_TZ('{value}', @@global.time_zone, @@session.time_zone)")
        }
        (Value::Date(_) | Value::Datetime(_), _) => format!("'{value}'"),
        _ => value.to_string(),
    }
}
