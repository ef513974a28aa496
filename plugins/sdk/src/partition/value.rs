//! Conveniences on keys and spans.

use std::fmt;
use std::ops::RangeInclusive;

use super::{Date, Datetime, Span, Value};
use crate::Result;

impl Value {
    /// The value of an integer column, signed or not.
    #[inline]
    pub fn integer(&self) -> Result<i128> {
        match *self {
            Self::Int(number) => Ok(number.into()),
            Self::Uint(number) => Ok(number.into()),
            _ => Err(format!("the key `{self}` is not an integer")),
        }
    }

    /// The value of a DATETIME column, or the midnight of a DATE.
    pub fn datetime(&self) -> Option<Datetime> {
        match *self {
            Self::Date(Date { year, month, day }) => {
                Some(Datetime { year, month, day, hour: 0, minute: 0, second: 0, microsecond: 0 })
            }
            Self::Datetime(datetime) => Some(datetime),
            _ => None,
        }
    }
}

/// As a server prints the value, except that bytes are in hexadecimal and a zero fraction of a second is left out.
impl fmt::Display for Value {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => formatter.write_str("NULL"),
            Self::Int(number) => write!(formatter, "{number}"),
            Self::Uint(number) => write!(formatter, "{number}"),
            Self::Decimal(text) | Self::Text(text) => formatter.write_str(text),
            Self::Bytes(bytes) => {
                formatter.write_str("0x")?;
                bytes.iter().try_for_each(|byte| write!(formatter, "{byte:02X}"))
            }
            Self::Date(Date { year, month, day }) => write!(formatter, "{year:04}-{month:02}-{day:02}"),
            &Self::Datetime(Datetime { year, month, day, hour, minute, second, microsecond }) => {
                write!(formatter, "{} {hour:02}:{minute:02}:{second:02}", Self::Date(Date { year, month, day }))?;
                if microsecond == 0 { Ok(()) } else { write!(formatter, ".{microsecond:06}") }
            }
        }
    }
}

impl Span {
    /// The span's only value, if both ends are the same.
    pub fn point(&self) -> Option<&Value> {
        self.low.as_ref().filter(|_| self.low == self.high)
    }

    /// The span of an integer column, an open end being the furthest that any such column reaches.
    /// None if the column is of another type, or if both ends are open and so do not tell.
    pub fn integers(&self) -> Option<RangeInclusive<i128>> {
        self.low.as_ref().or(self.high.as_ref())?;
        let end = |end: &Option<Value>, open: i128| end.as_ref().map_or(Some(open), |value| value.integer().ok());
        Some(end(&self.low, i64::MIN.into())?..=end(&self.high, u64::MAX.into())?)
    }
}
