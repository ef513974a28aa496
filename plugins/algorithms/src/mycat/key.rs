//! A typed key as Mycat saw it: the text of a literal.
//!
//! Mycat trims and unquotes a literal, but also stores the result. So a stored key is the very text that was placed,
//! and cleaning it once more could only lose rows.

use std::ops::RangeInclusive;

use shardcat_sdk::Result;
use shardcat_sdk::partition::{Span, Value};

use crate::java;
use crate::text::with_text;

#[inline]
pub fn long(key: &Value) -> Result<i64> {
    match key {
        Value::Int(number) => Ok(*number),
        _ => with_text(key, |text| java::parse_long(text, 10))
            .ok_or_else(|| format!("the key `{key}` is not an integer that fits 64 signed bits")),
    }
}

/// The keys in the span of a numeric column that [`long`] accepts, and for a DECIMAL perhaps one more at each end.
pub fn longs(span: &Span) -> Option<RangeInclusive<i64>> {
    span.low.as_ref().or(span.high.as_ref())?;
    let end = |end: &Option<Value>, open| match end {
        None => Some(open),
        Some(Value::Int(number)) => Some(*number),
        Some(Value::Uint(_)) => Some(i64::MAX),
        Some(Value::Decimal(text)) => java::parse_long(text.split('.').next()?, 10),
        Some(_) => None,
    };
    Some(end(&span.low, i64::MIN)?..=end(&span.high, i64::MAX)?)
}

#[cold]
pub fn not_in_map(key: &Value) -> String {
    format!("no line of the map takes the key `{key}`: add one")
}
