//! MySQL 8 gives a `?` the type of its context, and converts the value to it. A string literal in its place would
//! make arithmetic floating-point and `GREATEST` textual. MariaDB takes the value's own type, as a literal has it.

use std::io::Write;

use shardcat_sql::{Dialect, Role};
use shardcat_wire::{ColumnFlags, ColumnType, ResultColumn, Value};

/// A decimal parameter is a DECIMAL(65,30).
const DECIMAL_PRECISION: usize = 65;
const DECIMAL_SCALE: usize = 30;

/// Appends SQL for `value` as the type that PREPARE reported. False if the value's own literal is right.
///
/// A valid value in a comparison stays a plain literal, so that routing can read it.
pub(super) fn write_coerced(
    value: Value<'_>,
    expected: ResultColumn,
    role: Role,
    dialect: &Dialect,
    sql: &mut Vec<u8>,
) -> bool {
    use ColumnType::*;
    let is_compared = role == Role::Compared;
    let is_temporal =
        matches!(expected.kind, MYSQL_TYPE_DATE | MYSQL_TYPE_DATETIME | MYSQL_TYPE_TIMESTAMP | MYSQL_TYPE_TIME);
    let is_numeric = is_integer(expected.kind) || expected.kind.is_numeric_type();
    let mut digits = Vec::new();
    let (text, is_string) = match (value, role) {
        _ if !is_numeric && !is_temporal => return false,
        (_, Role::Stored | Role::RowCount | Role::SortKey) => return false,
        (Value::Text(text) | Value::Binary(text), _) => (text, true),
        (_, Role::Compared | Role::Branch) => return false,
        (Value::Null, _) => return write_null(expected.kind, sql),
        (Value::Decimal(text), _) => (text, false),
        (Value::Int(_) | Value::Uint(_), _) if !is_integer(expected.kind) => {
            value.write_text(&mut digits);
            (&digits[..], false)
        }
        _ => return false,
    };
    let is_unsigned = expected.flags.contains(ColumnFlags::UNSIGNED_FLAG);
    let number = Decimal::parse(text);
    let cast_type = match (expected.kind, number) {
        (MYSQL_TYPE_YEAR | MYSQL_TYPE_BIT | MYSQL_TYPE_DOUBLE | MYSQL_TYPE_FLOAT, _) if is_compared => return false,
        (kind, Some(number)) if is_integer(kind) || kind == MYSQL_TYPE_NEWDECIMAL => {
            // MySQL prepares the statement again, with a decimal, for any string but an unsigned integer in range.
            let limit = if is_unsigned { u64::MAX } else { i64::MAX.cast_unsigned() };
            let is_in_range =
                || str::from_utf8(text).is_ok_and(|it| it.trim().parse().is_ok_and(|it: u64| it <= limit));
            let is_plain = is_compared || role == Role::Branch || (is_string && is_integer(kind) && is_in_range());
            number.write(if is_plain { 0 } else { DECIMAL_SCALE }, sql);
            return true;
        }
        (MYSQL_TYPE_DOUBLE | MYSQL_TYPE_FLOAT, Some(number)) => {
            number.write(0, sql);
            sql.extend_from_slice(b"e0");
            return true;
        }
        _ if !is_string || (role == Role::Branch && !is_temporal) => return false,
        (_, Some(number)) if is_temporal => {
            if role == Role::Arithmetic {
                number.write(0, sql);
            }
            return role == Role::Arithmetic;
        }
        (MYSQL_TYPE_DATE | MYSQL_TYPE_DATETIME | MYSQL_TYPE_TIMESTAMP, _) if is_compared && is_iso_datetime(text) => {
            return false;
        }
        (MYSQL_TYPE_DATE, _) if !text.trim_ascii().iter().any(|byte| b" T".contains(byte)) => "DATE",
        (MYSQL_TYPE_DATE | MYSQL_TYPE_DATETIME | MYSQL_TYPE_TIMESTAMP, _) => "DATETIME(6)",
        // ADDTIME, TIMEDIFF and EXTRACT report TIME, but keep a date that they are given.
        (MYSQL_TYPE_TIME, _) if role == Role::Value && text.len() > 10 && is_iso_datetime(text) => "DATETIME(6)",
        (MYSQL_TYPE_TIME, _) => "TIME(6)",
        // A number with more digits than a DECIMAL has.
        (kind, _) if (is_integer(kind) || kind == MYSQL_TYPE_NEWDECIMAL) && is_double(text) => "DOUBLE",
        (MYSQL_TYPE_DOUBLE | MYSQL_TYPE_FLOAT, _) => "DOUBLE",
        (MYSQL_TYPE_NEWDECIMAL, _) => "DECIMAL(65,30)",
        (kind, _) if is_integer(kind) && is_unsigned => "UNSIGNED",
        (kind, _) if is_integer(kind) => "SIGNED",
        _ => return false,
    };
    sql.extend_from_slice(b"CAST(");
    dialect.push_string(sql, text);
    write!(sql, " AS {cast_type})").expect("a vector takes any bytes");
    true
}

/// A NULL of these types still sets the scale of the expression that it is in.
fn write_null(kind: ColumnType, sql: &mut Vec<u8>) -> bool {
    sql.extend_from_slice(match kind {
        ColumnType::MYSQL_TYPE_NEWDECIMAL => b"CAST(NULL AS DECIMAL(65,30))",
        ColumnType::MYSQL_TYPE_DATETIME => b"CAST(NULL AS DATETIME(6))",
        ColumnType::MYSQL_TYPE_TIME => b"CAST(NULL AS TIME(6))",
        _ => return false,
    });
    true
}

fn is_integer(kind: ColumnType) -> bool {
    use ColumnType::*;
    matches!(
        kind,
        MYSQL_TYPE_TINY
            | MYSQL_TYPE_SHORT
            | MYSQL_TYPE_INT24
            | MYSQL_TYPE_LONG
            | MYSQL_TYPE_LONGLONG
            | MYSQL_TYPE_YEAR
            | MYSQL_TYPE_BIT
    )
}

fn is_double(text: &[u8]) -> bool {
    str::from_utf8(text).is_ok_and(|text| text.trim().parse().is_ok_and(f64::is_finite))
}

/// A valid `YYYY-MM-DD`, with or without a time and without an offset.
fn is_iso_datetime(text: &[u8]) -> bool {
    let is_plain = |time: &[u8]| time.iter().all(|byte| byte.is_ascii_digit() || b" T:.".contains(byte));
    text.get(4) == Some(&b'-')
        && text.get(10..).is_some_and(is_plain)
        && str::from_utf8(text).is_ok_and(|text| text.parse::<jiff::civil::DateTime>().is_ok())
}

/// A number that fits a DECIMAL, with its exponent applied.
#[derive(Debug, PartialEq)]
struct Decimal {
    is_negative: bool,
    /// Without leading zeros.
    integer: Vec<u8>,
    fraction: Vec<u8>,
}

impl Decimal {
    fn parse(text: &[u8]) -> Option<Self> {
        let text = str::from_utf8(text).ok()?.trim_matches(' ');
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let exponent = isize::from(exponent.parse::<i8>().ok()?);
        let unsigned = mantissa.strip_prefix(['+', '-']).unwrap_or(mantissa);
        let (integer, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let mut digits = [integer, fraction].concat().into_bytes();
        if digits.is_empty() || !digits.iter().all(u8::is_ascii_digit) {
            return None;
        }
        let point = integer.len().cast_signed() + exponent;
        digits.splice(..0, std::iter::repeat_n(b'0', point.min(0).unsigned_abs()));
        let point = point.max(0).cast_unsigned();
        digits.resize(digits.len().max(point), b'0');
        let fraction = digits.split_off(point);
        let integer: Vec<u8> = digits.into_iter().skip_while(|&digit| digit == b'0').collect();
        (integer.len() + fraction.len() <= DECIMAL_PRECISION).then(|| Self {
            is_negative: mantissa.starts_with('-'),
            integer,
            fraction,
        })
    }

    /// Pads the fraction with zeros to `min_scale` digits, as far as the precision allows.
    fn write(&self, min_scale: usize, sql: &mut Vec<u8>) {
        sql.extend(self.is_negative.then_some(b'-'));
        sql.extend_from_slice(if self.integer.is_empty() { b"0" } else { &self.integer });
        let scale = min_scale.min(DECIMAL_PRECISION - self.integer.len()).max(self.fraction.len());
        sql.extend((scale > 0).then_some(b'.'));
        sql.extend(self.fraction.iter().copied().chain(std::iter::repeat(b'0')).take(scale));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_number_is_written_without_quotes() {
        let format = |text: &str| {
            let mut sql = Vec::new();
            Decimal::parse(text.as_bytes())?.write(0, &mut sql);
            String::from_utf8(sql).ok()
        };
        for (text, expected) in
            [(" 007 ", "7"), ("-.50", "-0.50"), ("+1.5e3", "1500"), ("12e-4", "0.0012"), ("3.", "3"), ("0", "0")]
        {
            assert_eq!(format(text).as_deref(), Some(expected), "{text}");
        }
        for text in ["", ".", "-", "--1", "1 OR 1", "1e", "1e1e1", "0x10", "1.2.3", "1e70", "1e999", "1 1"] {
            assert_eq!(format(text), None, "{text}");
        }
    }
}
