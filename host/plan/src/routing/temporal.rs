//! Literals as dates and times. Only the usual spellings are read; the server is left with the many others.

use jiff::SignedDuration;
use jiff::civil::{DateTime, Time};
use shardcat_catalog::ColumnType;
use shardcat_placement::{Date, Datetime, Value};
use shardcat_sql::Literal;

use super::key::Side;

const PATTERNS: [&[u8]; 5] =
    [b"YYYY-MM-DD", b"YYYY-MM-DD hh:mm:ss", b"YYYY-MM-DDThh:mm:ss", b"YYYYMMDD", b"YYYYMMDDhhmmss"];

pub(super) fn parse_literal(literal: &Literal<'_>, kind: &ColumnType) -> Option<DateTime> {
    match literal {
        Literal::String { bytes, .. } | Literal::Temporal(bytes) => read(bytes),
        // A number that the column cannot hold may be compared as a number.
        Literal::Exact { negative: false, digits } if !digits.contains('.') => {
            read(digits.as_bytes()).filter(|time| *kind != ColumnType::Date || time.time() == Time::midnight())
        }
        _ => None,
    }
}

pub(super) fn value(literal: &Literal<'_>, kind: &ColumnType, side: Side) -> Option<Value> {
    let written = parse_literal(literal, kind)?;
    let (step, is_storable) = match *kind {
        ColumnType::DateTime { decimals } | ColumnType::Timestamp { decimals } => {
            let nanoseconds = 10_i32.pow(9 - u32::from(decimals));
            (SignedDuration::from_nanos(nanoseconds.into()), written.subsec_nanosecond() % nanoseconds == 0)
        }
        _ => (SignedDuration::from_hours(24), written.time() == Time::midnight()),
    };
    let bound = match side {
        Side::Low { inclusive: false } if is_storable => written.checked_add(step).ok()?,
        Side::High { inclusive: false } if is_storable => written.checked_sub(step).ok()?,
        _ if is_storable => written,
        // Dropping the time leaves a day that is a bound on either side.
        Side::Low { .. } | Side::High { .. } if *kind == ColumnType::Date => written,
        _ => return None,
    };
    let (year, month, day) = (bound.year() as u16, bound.month() as u8, bound.day() as u8);
    let (hour, minute, second) = (bound.hour() as u8, bound.minute() as u8, bound.second() as u8);
    let microsecond = bound.subsec_nanosecond() as u32 / 1000;
    Some(match kind {
        ColumnType::Date => Value::Date(Date { year, month, day }),
        _ => Value::Datetime(Datetime { year, month, day, hour, minute, second, microsecond }),
    })
}

fn read(text: &[u8]) -> Option<DateTime> {
    let (whole, fraction) = match text.split_at_checked(19) {
        Some((whole, [b'.', fraction @ ..])) if fraction.len() <= 6 && fraction.iter().all(u8::is_ascii_digit) => {
            (whole, fraction)
        }
        _ => (text, &[][..]),
    };
    let matches = |pattern: &&[u8]| {
        let fits = |(byte, wanted): (&u8, &u8)| {
            if b"YMDhms".contains(wanted) { byte.is_ascii_digit() } else { byte == wanted }
        };
        pattern.len() == whole.len() && whole.iter().zip(*pattern).all(fits)
    };
    let pattern = PATTERNS.into_iter().find(matches)?;
    let number =
        |digits: &mut dyn Iterator<Item = &u8>| digits.fold(0, |sum, digit| sum * 10 + i32::from(digit - b'0'));
    let field = |letter| {
        number(&mut whole.iter().zip(pattern).filter(|(_, wanted)| **wanted == letter).map(|(digit, _)| digit))
    };
    let nanoseconds = number(&mut fraction.iter()) * 10_i32.pow(9 - fraction.len() as u32);
    let [month, day, hour, minute, second] = b"MDhms".map(|letter| field(letter) as i8);
    DateTime::new(field(b'Y') as i16, month, day, hour, minute, second, nanoseconds)
        .ok()
        .filter(|time| time.year() >= 1000)
}
