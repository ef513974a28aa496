//! Values of the binary protocol, and their text.

use std::io::Write;
use std::str::FromStr;

use crate::ColumnType::*;
use crate::encoding::{put_string, take_array, take_string};
use crate::{ColumnFlags, ColumnType, ResultColumn};

const MAX_DECIMALS: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    Null,
    Int(i64),
    Uint(u64),
    Float(f32),
    Double(f64),
    Decimal(&'a [u8]),
    /// As a parameter, in the client's character set.
    Text(&'a [u8]),
    Binary(&'a [u8]),
    Date(Moment),
    DateTime(Moment),
    Time {
        negative: bool,
        clock: Clock,
    },
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Moment {
    pub year: u16,
    pub month: u8,
    pub day: u8,
    pub clock: Clock,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Clock {
    pub hours: u64,
    pub minutes: u8,
    pub seconds: u8,
    pub microseconds: u32,
}

fn integer_width(kind: ColumnType) -> Option<usize> {
    match kind {
        MYSQL_TYPE_TINY => Some(1),
        MYSQL_TYPE_SHORT | MYSQL_TYPE_YEAR => Some(2),
        MYSQL_TYPE_LONG | MYSQL_TYPE_INT24 => Some(4),
        MYSQL_TYPE_LONGLONG => Some(8),
        _ => None,
    }
}

/// Trailing fields of a date or a time are left out when they are zero.
fn padded<const N: usize>(bytes: &[u8]) -> Option<[u8; N]> {
    let mut whole = [0; N];
    whole.get_mut(..bytes.len())?.copy_from_slice(bytes);
    Some(whole)
}

impl<'a> Value<'a> {
    pub(crate) fn take(input: &mut &'a [u8], kind: ColumnType, unsigned: bool) -> Option<Self> {
        if let Some(width) = integer_width(kind) {
            let (bits, unused) = (u64::from_le_bytes(padded(input.split_off(..width)?)?), 64 - 8 * width);
            return Some(if unsigned { Self::Uint(bits) } else { Self::Int((bits << unused).cast_signed() >> unused) });
        }
        Some(match kind {
            MYSQL_TYPE_NULL => Self::Null,
            MYSQL_TYPE_FLOAT => Self::Float(f32::from_le_bytes(take_array(input)?)),
            MYSQL_TYPE_DOUBLE => Self::Double(f64::from_le_bytes(take_array(input)?)),
            MYSQL_TYPE_DATE | MYSQL_TYPE_DATETIME | MYSQL_TYPE_TIMESTAMP => {
                let [low, high, month, day, hours, rest @ ..] = padded::<11>(take_string(input)?)?;
                let clock = Clock::of(hours.into(), rest);
                let moment = Moment { year: u16::from_le_bytes([low, high]), month, day, clock };
                if kind == MYSQL_TYPE_DATE { Self::Date(moment) } else { Self::DateTime(moment) }
            }
            MYSQL_TYPE_TIME => {
                let [sign, a, b, c, d, hours, rest @ ..] = padded::<12>(take_string(input)?)?;
                let hours = u64::from(u32::from_le_bytes([a, b, c, d])) * 24 + u64::from(hours);
                Self::Time { negative: sign != 0, clock: Clock::of(hours, rest) }
            }
            _ => Self::string(take_string(input)?, kind),
        })
    }

    pub(crate) fn string(bytes: &'a [u8], kind: ColumnType) -> Self {
        match kind {
            MYSQL_TYPE_DECIMAL | MYSQL_TYPE_NEWDECIMAL => Self::Decimal(bytes),
            MYSQL_TYPE_TINY_BLOB | MYSQL_TYPE_MEDIUM_BLOB | MYSQL_TYPE_LONG_BLOB | MYSQL_TYPE_BLOB => {
                Self::Binary(bytes)
            }
            _ => Self::Text(bytes),
        }
    }

    /// A cell of a text row. None if it is no value of this type.
    pub fn parse(text: &'a [u8], kind: ColumnType) -> Option<Self> {
        Some(match kind {
            _ if integer_width(kind).is_some() => match text {
                [b'-', ..] => Self::Int(number(text)?),
                _ => Self::Uint(number(text)?),
            },
            MYSQL_TYPE_FLOAT => Self::Float(number(text)?),
            MYSQL_TYPE_DOUBLE => Self::Double(number(text)?),
            MYSQL_TYPE_DATE => Self::Date(Moment::parse(text)?),
            MYSQL_TYPE_DATETIME | MYSQL_TYPE_TIMESTAMP => Self::DateTime(Moment::parse(text)?),
            MYSQL_TYPE_TIME => {
                let unsigned = text.strip_prefix(b"-");
                Self::Time { negative: unsigned.is_some(), clock: Clock::parse(unsigned.unwrap_or(text))? }
            }
            _ => Self::string(text, kind),
        })
    }

    /// None if it does not fit a column of this type.
    pub(crate) fn put(self, kind: ColumnType, output: &mut Vec<u8>) -> Option<()> {
        let mut put_integer = |bits: u64, needed: u32| {
            let width = integer_width(kind).filter(|&width| 8 * width >= needed as usize)?;
            output.extend_from_slice(&bits.to_le_bytes()[..width]);
            Some(())
        };
        match self {
            Self::Null => {}
            Self::Int(number) => {
                put_integer(number.cast_unsigned(), 65 - number.leading_ones().max(number.leading_zeros()))?
            }
            Self::Uint(number) => put_integer(number, 64 - number.leading_zeros())?,
            Self::Float(number) => output.extend_from_slice(&number.to_le_bytes()),
            Self::Double(number) => output.extend_from_slice(&number.to_le_bytes()),
            Self::Decimal(bytes) | Self::Text(bytes) | Self::Binary(bytes) => put_string(output, bytes),
            Self::Date(Moment { year, month, day, clock }) | Self::DateTime(Moment { year, month, day, clock }) => {
                let [low, high] = year.to_le_bytes();
                clock.put(&[low, high, month, day, clock.hours.try_into().ok()?], &[0, 4, 7, 11], output);
            }
            Self::Time { negative, clock } => {
                let [a, b, c, d] = u32::try_from(clock.hours / 24).ok()?.to_le_bytes();
                clock.put(&[negative.into(), a, b, c, d, (clock.hours % 24) as u8], &[0, 8, 12], output);
            }
        }
        Some(())
    }

    /// As a server prints it, but that a FLOAT or DOUBLE has every digit that it needs.
    pub(crate) fn write_cell(self, format: ResultColumn, text: &mut Vec<u8>) {
        let width = if format.flags.contains(ColumnFlags::ZEROFILL_FLAG) { format.length as usize } else { 0 };
        let decimals = format.fixed_decimals();
        self.write(width.min(u8::MAX.into()), decimals, text);
    }

    /// With six decimals of a second, or none if they are zero.
    pub fn write_text(self, text: &mut Vec<u8>) {
        self.write(0, None, text);
    }

    fn write(self, width: usize, decimals: Option<usize>, text: &mut Vec<u8>) {
        let is_moderate = |number: f64| number == 0.0 || (1e-15..1e15).contains(&number.abs());
        let written = match self {
            Self::Null => Ok(()),
            Self::Int(number) => write!(text, "{number:0width$}"),
            Self::Uint(number) => write!(text, "{number:0width$}"),
            Self::Float(number) if is_moderate(number.into()) => write!(text, "{number}"),
            Self::Float(number) => write!(text, "{number:e}"),
            Self::Double(number) if is_moderate(number) => write!(text, "{number}"),
            Self::Double(number) => write!(text, "{number:e}"),
            Self::Decimal(bytes) | Self::Text(bytes) | Self::Binary(bytes) => text.write_all(bytes),
            Self::Date(Moment { year, month, day, .. }) => write!(text, "{year:04}-{month:02}-{day:02}"),
            Self::DateTime(moment) => {
                Self::Date(moment).write_text(text);
                moment.clock.write(" ", decimals, text)
            }
            Self::Time { negative, clock } => clock.write(if negative { "-" } else { "" }, decimals, text),
        };
        written.expect("a vector takes any bytes");
    }
}

fn number<T: FromStr>(text: &[u8]) -> Option<T> {
    str::from_utf8(text).ok()?.parse().ok()
}

impl Moment {
    fn parse(text: &[u8]) -> Option<Self> {
        let mut fields = text.splitn(4, |byte| b"- ".contains(byte));
        Some(Self {
            year: number(fields.next()?)?,
            month: number(fields.next()?)?,
            day: number(fields.next()?)?,
            clock: fields.next().map_or(Some(Clock::default()), Clock::parse)?,
        })
    }
}

impl Clock {
    fn of(hours: u64, [minutes, seconds, fraction @ ..]: [u8; 6]) -> Self {
        Self { hours, minutes, seconds, microseconds: u32::from_le_bytes(fraction) }
    }

    fn parse(text: &[u8]) -> Option<Self> {
        let mut fields = text.splitn(4, |byte| b":.".contains(byte));
        let (hours, minutes, seconds) = (number(fields.next()?)?, number(fields.next()?)?, number(fields.next()?)?);
        let fraction = fields.next().unwrap_or(b"0");
        let scale = 10u32.pow(MAX_DECIMALS.checked_sub(fraction.len())? as u32);
        Some(Self { hours, minutes, seconds, microseconds: number::<u32>(fraction)? * scale })
    }

    /// Appends `head` and the fields after the hour, cut to the first of `lengths` that drops only zeros.
    fn put(self, head: &[u8], lengths: &[usize], output: &mut Vec<u8>) {
        let mut whole = [0; 12];
        let fields = head.iter().copied().chain([self.minutes, self.seconds]).chain(self.microseconds.to_le_bytes());
        whole.iter_mut().zip(fields).for_each(|(place, byte)| *place = byte);
        let length = lengths.iter().find(|&&length| whole[length..].iter().all(|&byte| byte == 0));
        put_string(output, &whole[..*length.expect("the last length drops nothing")]);
    }

    fn write(self, prefix: &str, decimals: Option<usize>, text: &mut Vec<u8>) -> std::io::Result<()> {
        let Self { hours, minutes, seconds, microseconds } = self;
        write!(text, "{prefix}{hours:02}:{minutes:02}:{seconds:02}")?;
        match decimals.unwrap_or(if microseconds == 0 { 0 } else { MAX_DECIMALS }).min(MAX_DECIMALS) {
            0 => Ok(()),
            digits => write!(text, ".{:0digits$}", microseconds / 10u32.pow((MAX_DECIMALS - digits) as u32)),
        }
    }
}
