//! The limits on a sum's digits, past which the shards' partial sums do not add up to one server's.

use shardcat_wire::{ColumnType, ResultColumn};

/// The highest precision of a DECIMAL column.
pub(crate) const MAX_DIGITS: usize = 65;

/// The highest scale of a DECIMAL on MySQL. That of MariaDB is 38.
const MAX_SCALE: u8 = 30;

/// Whether the sum of an expression has more digits inside a server than a result of this type shows.
pub(crate) fn may_be_rounded(format: ResultColumn) -> bool {
    format.loses_digits_as_text() || (format.kind == ColumnType::MYSQL_TYPE_NEWDECIMAL && format.decimals >= MAX_SCALE)
}

pub(crate) fn count_digits(text: &[u8]) -> usize {
    text.iter().filter(|byte| byte.is_ascii_digit()).count()
}

/// Whether the total of these partial sums may reach [`MAX_DIGITS`]. A server keeps more digits in a running sum but
/// clamps one that passes through a table, so such a total can only be computed from the rows.
/// `added_digits` are those that a division adds to the total.
pub(crate) fn may_overflow<'a>(partial_sums: impl Iterator<Item = &'a [u8]>, added_digits: usize) -> bool {
    let (count, digits) =
        partial_sums.fold((1_usize, 0), |(count, digits), sum| (count + 1, count_digits(sum).max(digits)));
    digits + added_digits + count.ilog10() as usize + 1 >= MAX_DIGITS
}
