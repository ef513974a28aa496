//! Literals as numbers.

use std::ops::RangeInclusive;

use shardcat_placement::Value;
use shardcat_sql::Literal;

use super::key::Side;

/// A double holds every number with this many digits exactly.
const DOUBLE_DIGITS: usize = 15;

/// A number in plain notation, without leading or trailing zeros.
pub(super) struct Number<'a> {
    negative: bool,
    whole: &'a str,
    fraction: &'a str,
    quoted: bool,
}

impl<'a> Number<'a> {
    /// Strings count only if they are a plain number and nothing else.
    pub fn read(literal: &'a Literal<'_>) -> Option<Self> {
        let (negative, digits, quoted) = match literal {
            Literal::Exact { negative, digits } => (*negative, *digits, false),
            Literal::String { bytes, .. } => {
                let text = str::from_utf8(bytes).ok()?;
                text.strip_prefix('-').map_or((false, text, true), |digits| (true, digits, true))
            }
            _ => return None,
        };
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        let is_plain =
            whole.len() + fraction.len() > 0 && whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit());
        let number =
            Self { negative, whole: whole.trim_start_matches('0'), fraction: fraction.trim_end_matches('0'), quoted };
        // The servers compare a quoted integer with an integer column exactly, but anything else as a double.
        (is_plain && (number.is_written_exactly() || !digits.contains('.'))).then_some(number)
    }

    pub fn is_written_exactly(&self) -> bool {
        !self.quoted || self.whole.len() + self.fraction.len() <= DOUBLE_DIGITS
    }

    /// Whether, as a DOUBLE, it differs from every other number with `scale` decimals.
    pub fn fits_double(&self, scale: u8) -> bool {
        self.whole.len() + self.fraction.len().max(scale.into()) <= DOUBLE_DIGITS
    }

    pub fn fits_unsigned(&self, whole_digits: u8) -> bool {
        !self.negative && self.whole.len() <= whole_digits.into()
    }

    pub fn integer_bound(&self, side: Side, range: RangeInclusive<i128>) -> Option<Value> {
        let magnitude: i128 = if self.whole.is_empty() { 0 } else { self.whole.parse::<u64>().ok()?.into() };
        let truncated = if self.negative { -magnitude } else { magnitude };
        let bound = match (side, self.fraction.is_empty()) {
            (Side::Equal | Side::Low { inclusive: true } | Side::High { inclusive: true }, true) => truncated,
            (Side::Low { .. }, true) => truncated + 1,
            (Side::High { .. }, true) => truncated - 1,
            // A server may round the literal before it compares.
            (Side::Equal, false) => return None,
            (Side::Low { .. }, false) => truncated - i128::from(self.negative),
            (Side::High { .. }, false) => truncated + i128::from(!self.negative),
        };
        range.contains(&bound).then(|| i64::try_from(bound).map_or(Value::Uint(bound as u64), Value::Int))
    }

    /// As a DECIMAL with this scale prints it, unless that takes rounding.
    pub fn decimal(&self, scale: u8) -> Option<Value> {
        let (Self { whole, fraction, .. }, scale) = (self, usize::from(scale));
        let sign = if self.negative && whole.len() + fraction.len() > 0 { "-" } else { "" };
        let point = if scale > 0 { "." } else { "" };
        (fraction.len() <= scale).then(|| Value::Decimal(format!("{sign}{whole:0>1}{point}{fraction:0<scale$}")))
    }
}
