//! The values that rules compute with, and Groovy's operators on them.

use std::borrow::Cow;

use super::syntax::{Operator, common_divisor};

/// Why a rule has no result. It is `Copy`, which keeps the evaluator's results cheap to pass.
pub type Outcome<T> = Result<T, &'static str>;

#[derive(Clone, PartialEq)]
pub enum Datum<'a> {
    Null,
    Bool(bool),
    Int(i32),
    Long(i64),
    /// The result of `/`, cut to its whole part, and whether that is all of it.
    Quotient(i64, bool),
    Text(Cow<'a, str>),
    /// Hours since 1970 on the wall clock. No function reads a finer part.
    Hours(i64),
}

impl<'a> Datum<'a> {
    #[inline]
    pub fn integer(&self) -> Outcome<i64> {
        match *self {
            Self::Int(number) => Ok(number.into()),
            Self::Long(number) => Ok(number),
            Self::Null => Err("it computes with NULL"),
            Self::Quotient(..) => Err("`/` gives a decimal: follow it with .longValue(), or use .intdiv()"),
            _ => Err("it computes with something that is not a number"),
        }
    }

    pub fn into_text(self) -> Outcome<Cow<'a, str>> {
        match self {
            Self::Text(text) => Ok(text),
            Self::Null => Ok("null".into()),
            Self::Bool(value) => Ok(if value { "true" } else { "false" }.into()),
            Self::Quotient(whole, true) => Self::Long(whole).into_text(),
            Self::Hours(_) => Err("it uses a date as text: use a helper such as yyyymm()"),
            number => Ok(itoa::Buffer::new().format(number.integer()?).to_owned().into()),
        }
    }

    #[inline]
    pub fn is_true(&self) -> bool {
        match self {
            Self::Null | Self::Bool(false) | Self::Int(0) | Self::Long(0) | Self::Quotient(0, true) => false,
            Self::Text(text) => !text.is_empty(),
            _ => true,
        }
    }

    /// A number as wide as this one.
    #[inline]
    pub fn with_number(&self, number: i64) -> Self {
        if matches!(self, Self::Int(_)) { Self::Int(number as i32) } else { Self::Long(number) }
    }

    #[inline]
    pub fn apply(self, operator: Operator, right: Self) -> Outcome<Self> {
        match (self.integer(), right.integer()) {
            (Ok(a), Ok(b)) => {
                arithmetic(operator, (a, matches!(self, Self::Int(_))), (b, matches!(right, Self::Int(_))))
            }
            (Err(cause), _) | (_, Err(cause)) => self.apply_to_others(operator, right, cause),
        }
    }

    fn apply_to_others(self, operator: Operator, right: Self, cause: &'static str) -> Outcome<Self> {
        match (operator, &self, &right) {
            (Operator::Add, Self::Text(_), _) | (Operator::Add, _, Self::Text(_)) => {
                Ok(Self::Text((self.into_text()?.into_owned() + &right.into_text()?).into()))
            }
            (Operator::Equal | Operator::Unequal, Self::Null, _)
            | (Operator::Equal | Operator::Unequal, _, Self::Null)
            | (Operator::Equal | Operator::Unequal, Self::Text(_), Self::Text(_)) => {
                Ok(Self::Bool((self == right) == (operator == Operator::Equal)))
            }
            _ => Err(cause),
        }
    }
}

/// Each operand comes with whether it is an int. The result is a long unless both are.
#[inline]
fn arithmetic(operator: Operator, (a, a_is_int): (i64, bool), (b, b_is_int): (i64, bool)) -> Outcome<Datum<'static>> {
    use Operator::*;
    let sized = |number: i64, is_int| if is_int { Datum::Int(number as i32) } else { Datum::Long(number) };
    let number = |number| sized(number, a_is_int && b_is_int);
    let shift = b as u32 & if a_is_int { 31 } else { 63 };
    Ok(match operator {
        Divide | IntDivide | Remainder if b == 0 => return Err("it divides by zero"),
        Add => number(a.wrapping_add(b)),
        Subtract => number(a.wrapping_sub(b)),
        Multiply => number(a.wrapping_mul(b)),
        Divide => quotient(a, b),
        IntDivide => number(a.wrapping_div(b)),
        Remainder => number(a.wrapping_rem(b)),
        And => number(a & b),
        Or => number(a | b),
        Xor => number(a ^ b),
        ShiftLeft => sized(a << shift, a_is_int),
        ShiftRight => sized(a >> shift, a_is_int),
        ShiftRightUnsigned if a_is_int => Datum::Int((a as u32 >> shift) as i32),
        ShiftRightUnsigned => Datum::Long((a as u64 >> shift) as i64),
        Equal => Datum::Bool(a == b),
        Unequal => Datum::Bool(a != b),
        Less => Datum::Bool(a < b),
        AtMost => Datum::Bool(a <= b),
        Greater => Datum::Bool(a > b),
        AtLeast => Datum::Bool(a >= b),
    })
}

/// Groovy rounds a fraction that never ends to ten places, which can carry into the whole part.
fn quotient(dividend: i64, divisor: i64) -> Datum<'static> {
    let (whole, remainder) = (dividend.wrapping_div(divisor), dividend.wrapping_rem(divisor));
    let is_near_next = divisor.unsigned_abs() - remainder.unsigned_abs() <= divisor.unsigned_abs() / 20_000_000_000;
    if is_near_next {
        let mut denominator = divisor.unsigned_abs() / common_divisor(dividend, divisor).unsigned_abs();
        for factor in [2, 5] {
            while denominator.is_multiple_of(factor) {
                denominator /= factor;
            }
        }
        if denominator != 1 {
            return Datum::Quotient(whole + dividend.signum() * divisor.signum(), false);
        }
    }
    Datum::Quotient(whole, remainder == 0)
}
