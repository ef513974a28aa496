//! The operands of one predicate on a key column.
//!
//! A server compares all operands of an IN or a BETWEEN in one type, which depends on all of them. With mixed operands
//! that type is DOUBLE, in which distinct BIGINT, DECIMAL and DATETIME(6) values are equal.

use shardcat_catalog::ColumnType;
use shardcat_placement::Value;
use shardcat_sql::Literal;

use super::key::{Conversions, Side};
use super::number::Number;
use super::temporal;

/// Converts a predicate's operands to the column's type. The values are valid only if [`is_exact`](Self::is_exact).
pub(crate) struct Operands<'a> {
    conversions: Conversions,
    column_type: &'a ColumnType,
    count: usize,
    /// Exact numbers that are valid for the column's type.
    number_count: usize,
    /// Strings that are valid for the column's type.
    string_count: usize,
    /// Numbers and strings that, as a DOUBLE, differ from every other value of a numeric column.
    double_safe_count: usize,
}

impl<'a> Operands<'a> {
    pub fn new(conversions: Conversions, column_type: &'a ColumnType) -> Self {
        Self { conversions, column_type, count: 0, number_count: 0, string_count: 0, double_safe_count: 0 }
    }

    /// Returns the values of an IN list, or None unless only those values can match. A None literal is unknown.
    pub fn convert_list<'l>(mut self, literals: impl Iterator<Item = Option<Literal<'l>>>) -> Option<Vec<Value>> {
        let values = literals.map(|literal| self.convert(literal.as_ref(), Side::Equal)).collect::<Option<_>>();
        values.filter(|_| self.is_exact())
    }

    /// Records an operand and converts it as [`Conversions::compared`] does. A None literal is unknown.
    pub fn convert(&mut self, literal: Option<&Literal<'_>>, side: Side) -> Option<Value> {
        self.count += 1;
        let literal = literal?;
        let value = self.conversions.compared(literal, self.column_type, side);
        let is_number = matches!(literal, Literal::Exact { .. });
        let is_valid = match *self.column_type {
            ColumnType::Integer { .. } => {
                self.record_number(literal, 0);
                // The servers convert a quoted integer within the column's range exactly.
                is_number
                    || (value.is_some() && matches!(literal, Literal::String { bytes, .. } if !bytes.contains(&b'.')))
            }
            ColumnType::Decimal { scale, .. } => {
                self.record_number(literal, scale);
                is_number
            }
            ColumnType::Date | ColumnType::DateTime { .. } => {
                temporal::parse_literal(literal, self.column_type).is_some()
            }
            _ => value.is_some() && !is_number,
        };
        self.number_count += usize::from(is_valid && is_number);
        self.string_count += usize::from(is_valid && !is_number);
        value
    }

    fn record_number(&mut self, literal: &Literal<'_>, scale: u8) {
        self.double_safe_count += usize::from(Number::read(literal).is_some_and(|number| number.fits_double(scale)));
    }

    /// Whether the server's comparison of these operands equals the comparison in the column's type.
    pub fn is_exact(&self) -> bool {
        [1, self.number_count, self.string_count, self.double_safe_count].contains(&self.count)
    }
}
