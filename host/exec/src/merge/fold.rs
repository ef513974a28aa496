//! Makes one row of several shards' partial aggregates.

use std::borrow::Cow;

use bigdecimal::{BigDecimal, RoundingMode, Zero};
use shardcat_plan::select::Fold;
use shardcat_wire::{Cells, ColumnType, ResultColumn, SqlError, code, row_of};

use super::compare::{compare, double};

/// Servers keep decimals in words of this many digits.
const WORD_DIGITS: i64 = 9;

type Row<'a> = Vec<Option<&'a [u8]>>;

/// `columns` includes the hidden ones. The row that results may lack them.
pub(super) fn fold(mut rows: Vec<Vec<u8>>, folds: &[Fold], columns: &[ResultColumn]) -> Result<Vec<u8>, SqlError> {
    if rows.len() == 1 {
        return Ok(rows.remove(0));
    }
    let rows: Vec<Row<'_>> =
        rows.iter().map(|row| Cells::new(row).chain(std::iter::repeat(None)).take(columns.len()).collect()).collect();
    let cells = folds
        .iter()
        .zip(columns)
        .enumerate()
        .map(|(position, (fold, &format))| fold_column(fold, position, format, &rows, folds.len()));
    let cells = cells.collect::<Option<Vec<_>>>();
    cells.map(row_of).ok_or_else(|| {
        SqlError::own(code::NOT_SUPPORTED, "an aggregate of values that are no numbers cannot be merged")
    })
}

/// The outer None is a value that cannot be read, and the inner one NULL.
fn fold_column<'a>(
    fold: &Fold,
    position: usize,
    format: ResultColumn,
    rows: &[Row<'a>],
    visible: usize,
) -> Option<Option<Cow<'a, [u8]>>> {
    let values = |position: usize| rows.iter().filter_map(move |row| row[position]);
    let bits = |combine: fn(u64, u64) -> u64| {
        let numbers = values(position)
            .map(|value| str::from_utf8(value).ok().filter(|_| format.kind.is_numeric_type())?.parse().ok());
        Some(numbers.collect::<Option<Vec<u64>>>()?.into_iter().reduce(combine)?.to_string())
    };
    let is_double = format.kind == ColumnType::MYSQL_TYPE_DOUBLE;
    let text = match fold {
        Fold::First => return Some(rows[0][position].map(Cow::from)),
        _ if values(position).next().is_none() => return Some(None),
        Fold::Extreme(key) => {
            let at = key.cell.position(visible);
            let best =
                rows.iter().filter(|row| row[position].is_some()).min_by(|one, other| compare(key, one[at], other[at]));
            return Some(best?[position].map(Cow::from));
        }
        Fold::Sum if is_double => print_double(values(position).map(double).sum::<Option<f64>>()?, format),
        Fold::Sum => decimal_sum(values(position))?.to_plain_string(),
        Fold::Average { sum, count } if is_double => {
            let [sum, count] = [sum, count].map(|cell| values(cell.position(visible)).map(double).sum::<Option<f64>>());
            print_double(sum? / count?, format)
        }
        Fold::Average { sum, count } => {
            let [sum, count] = [sum, count].map(|cell| decimal_sum(values(cell.position(visible))));
            average(&sum?, &count.filter(|count| !count.is_zero())?, format.decimals.into()).to_plain_string()
        }
        Fold::BitAnd => bits(|one, other| one & other)?,
        Fold::BitOr => bits(|one, other| one | other)?,
        Fold::BitXor => bits(|one, other| one ^ other)?,
    };
    Some(Some(text.into_bytes().into()))
}

fn decimal_sum<'a>(mut values: impl Iterator<Item = &'a [u8]>) -> Option<BigDecimal> {
    let (sum, scale) = values.try_fold((BigDecimal::zero(), 0), |(sum, scale), text| {
        let value = BigDecimal::parse_bytes(text, 10)?;
        Some((sum + &value, value.fractional_digit_count().max(scale)))
    })?;
    Some(sum.with_scale(scale))
}

/// A server divides to a whole number of words, dropping the rest, and only then rounds.
fn average(sum: &BigDecimal, count: &BigDecimal, scale: i64) -> BigDecimal {
    let computed = (scale + WORD_DIGITS - 1) / WORD_DIGITS * WORD_DIGITS;
    let quotient = sum.with_scale(computed).into_bigint_and_scale().0 / count.with_scale(0).into_bigint_and_scale().0;
    BigDecimal::new(quotient, computed).with_scale_round(scale, RoundingMode::HalfUp)
}

/// With the fewest digits that tell it from other doubles, and an exponent only far from 1.
fn print_double(value: f64, format: ResultColumn) -> String {
    // Servers print a sum that overflowed as 0.
    let value = if value.is_finite() { value } else { 0.0 };
    if let Some(decimals) = format.fixed_decimals() {
        return format!("{value:.decimals$}");
    }
    let is_plain =
        value == 0.0 || (1e-15..1e15).contains(&value.abs()) || (value.abs() >= 1e15 && value.fract() != 0.0);
    if is_plain { value.to_string() } else { format!("{value:e}") }
}
