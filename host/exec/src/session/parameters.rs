//! A parameter's value as a literal.

use std::io::Write;

use shardcat_sql::{Charset, Dialect, Role};
use shardcat_wire::{Clock, Moment, SqlError, Value, code};

const MAX_TIME_HOURS: u64 = 838;

pub(super) fn write(value: Value<'_>, role: Role, dialect: &Dialect, sql: &mut Vec<u8>) -> Result<(), SqlError> {
    let wrong = |what: &str| SqlError::new(code::WRONG_ARGUMENTS, format!("Incorrect arguments to EXECUTE: {what}"));
    match (value, role) {
        (_, Role::RowCount) => {
            Value::Uint(row_count(value).ok_or_else(|| wrong("a LIMIT must be a number of rows"))?).write_text(sql);
        }
        (Value::Null, _) => sql.extend_from_slice(b"NULL"),
        (Value::Int(_) | Value::Uint(_), _) => {
            value.write_text(sql);
            // Only MariaDB takes such a parameter for a position.
            if role == Role::SortKey && !dialect.mariadb {
                sql.extend_from_slice(b"+0");
            }
        }
        (Value::Float(number), _) => return write(Value::Double(number.into()), role, dialect, sql),
        (Value::Double(number), _) if !number.is_finite() => return Err(wrong("a number must be finite")),
        (Value::Double(number), _) => write!(sql, "{number:e}").expect("a vector takes any bytes"),
        (Value::Decimal(text), _) if is_decimal(text) => {
            sql.extend_from_slice(text);
            // Without a point it would be an integer, whose arithmetic overflows.
            sql.extend((!text.contains(&b'.')).then_some(b'.'));
        }
        // Go's driver and others send bytes as text. A server stores them as they are, but warns of such a literal.
        (Value::Text(bytes), _) if dialect.charset == Charset::UTF8 && str::from_utf8(bytes).is_err() => {
            return write(Value::Binary(bytes), role, dialect, sql);
        }
        (Value::Decimal(bytes) | Value::Text(bytes), _) => dialect.push_string(sql, bytes),
        (Value::Binary(bytes), _) => {
            sql.extend_from_slice(b"_binary");
            dialect.push_string(sql, bytes);
        }
        (Value::Date(moment), _) => temporal("DATE", exists(moment), value, sql),
        (Value::DateTime(moment), _) => temporal("TIMESTAMP", exists(moment) && fits(moment.clock, 23), value, sql),
        (Value::Time { clock, .. }, _) => temporal("TIME", fits(clock, MAX_TIME_HOURS), value, sql),
    }
    Ok(())
}

/// PDO binds every value as a string, and Node's driver every number as a double.
fn row_count(value: Value<'_>) -> Option<u64> {
    match value {
        Value::Int(count) => count.try_into().ok(),
        Value::Uint(count) => Some(count),
        Value::Float(count) => row_count(Value::Double(count.into())),
        Value::Double(count) => (count >= 0.0).then_some(count.round() as u64),
        Value::Decimal(text) | Value::Text(text) | Value::Binary(text) => {
            str::from_utf8(text).ok()?.trim().parse().ok()
        }
        _ => None,
    }
}

fn is_decimal(text: &[u8]) -> bool {
    let digits = text.strip_prefix(b"-").unwrap_or(text);
    let others = digits.iter().filter(|byte| !byte.is_ascii_digit());
    digits.iter().any(u8::is_ascii_digit) && (others.clone().next().is_none() || others.eq(b"."))
}

/// A typed literal with an impossible or zero value is an error, where a parameter is left to the `sql_mode`.
fn temporal(keyword: &str, is_valid: bool, value: Value<'_>, sql: &mut Vec<u8>) {
    sql.extend_from_slice(if is_valid { keyword.as_bytes() } else { b"" });
    sql.push(b'\'');
    value.write_text(sql);
    sql.push(b'\'');
}

fn exists(Moment { year, month, day, .. }: Moment) -> bool {
    (1..=9999).contains(&year)
        && jiff::civil::Date::new(year.cast_signed(), month.cast_signed(), day.cast_signed()).is_ok()
}

fn fits(clock: Clock, most_hours: u64) -> bool {
    clock.hours <= most_hours && clock.minutes < 60 && clock.seconds < 60 && clock.microseconds < 1_000_000
}
