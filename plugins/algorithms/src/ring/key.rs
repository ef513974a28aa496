//! A key's bytes, as Cassandra serialises them.

use shardcat_sdk::Result;
use shardcat_sdk::partition::{Span, Value};

use crate::text::with_text;

#[derive(Clone, Copy, PartialEq)]
pub enum KeyType {
    Auto,
    Int,
    Bigint,
    Text,
}

/// The byte strings from the first to the second, which is None for no end.
type Interval = (Vec<u8>, Option<Vec<u8>>);

impl KeyType {
    pub const NAMES: &[(&str, Self)] = &[
        ("auto", Self::Auto),
        ("int", Self::Int),
        ("bigint", Self::Bigint),
        ("text", Self::Text),
        ("blob", Self::Text),
    ];

    #[inline]
    fn with_bytes<T>(self, value: &Value, read: impl FnOnce(&[u8]) -> T) -> Result<T> {
        let number = match (self, value) {
            (_, Value::Null) => return Ok(read(&[])),
            (Self::Auto | Self::Text, Value::Bytes(bytes)) => return Ok(read(bytes)),
            (Self::Auto | Self::Bigint, Value::Uint(number)) => return Ok(read(&number.to_be_bytes())),
            (Self::Auto | Self::Int | Self::Bigint, Value::Int(number)) => Some(*number),
            (Self::Auto | Self::Text, _) => return Ok(with_text(value, |text| read(text.as_bytes()))),
            (Self::Int | Self::Bigint, _) => with_text(value, |text| text.parse().ok()),
        };
        match number {
            Some(number) if self != Self::Int => Ok(read(&number.to_be_bytes())),
            Some(number) if i32::try_from(number).is_ok() => Ok(read(&number.to_be_bytes()[4..])),
            _ => Err(format!("the key `{value}` does not fit the integer type that `types` gives it")),
        }
    }

    /// Intervals that hold the bytes of every value in `span`. None if the bytes do not sort as the column does.
    pub fn intervals(self, span: &Span) -> Option<Vec<Interval>> {
        let bytes = |value: &Value| self.with_bytes(value, <[u8]>::to_vec).ok();
        match (self, span.low.as_ref().or(span.high.as_ref())?) {
            (Self::Auto | Self::Int | Self::Bigint, Value::Int(_) | Value::Uint(_)) => {
                let (low, high) = span.integers()?.into_inner();
                let (width, least, most) = match self {
                    Self::Int => (4, i32::MIN.into(), i32::MAX.into()),
                    _ => (8, i64::MIN.into(), u64::MAX.into()),
                };
                let bytes = |number: i128| number.to_be_bytes()[16 - width..].to_vec();
                // Negative numbers sort after the others.
                let halves = [(low.max(least), high.min(-1)), (low.max(0), high.min(most))].into_iter();
                Some(
                    halves
                        .filter(|(low, high)| low <= high)
                        .map(|(low, high)| (bytes(low), Some(bytes(high))))
                        .collect(),
                )
            }
            (Self::Auto | Self::Text, sample @ (Value::Text(_) | Value::Bytes(_))) => {
                let mut low = span.low.as_ref().and_then(bytes).unwrap_or_default();
                let mut high = span.high.as_ref().and_then(bytes);
                // Most collations pad with spaces, which makes `a ` equal to `a` and puts `a\t` before it.
                if matches!(sample, Value::Text(_)) {
                    low.truncate(low.iter().position(|&byte| byte <= b' ').unwrap_or(low.len()));
                    high.iter_mut().for_each(|high| high.push(b'!'));
                }
                Some(vec![(low, high)])
            }
            _ => None,
        }
    }
}

/// Each part of a key of several columns has its length before it and a zero after it.
#[inline]
pub fn with_key_bytes<T>(key: &[Value], types: &[KeyType], read: impl FnOnce(&[u8]) -> T) -> Result<T> {
    if let ([value], [key_type]) = (key, types) {
        return key_type.with_bytes(value, read);
    }
    let mut framed = Vec::with_capacity(64);
    for (value, key_type) in key.iter().zip(types) {
        key_type.with_bytes(value, |bytes| {
            framed.extend((bytes.len() as u16).to_be_bytes());
            framed.extend(bytes);
            framed.push(0);
        })?;
    }
    Ok(read(&framed))
}
