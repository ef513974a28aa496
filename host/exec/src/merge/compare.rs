//! Orders two cells as the server that printed them does.

use std::cmp::Ordering;

use shardcat_plan::select::{Comparison, SortKey};

/// NULL is least.
#[inline]
pub(super) fn compare(key: &SortKey, one: Option<&[u8]>, other: Option<&[u8]>) -> Ordering {
    let order = match (one.zip(other), &key.comparison) {
        (None, _) => one.is_some().cmp(&other.is_some()),
        (Some((one, other)), Comparison::Number) => signed(one, other, b'.'),
        (Some((one, other)), Comparison::Time) => signed(one, other, b':'),
        (Some((one, other)), Comparison::Double) => double(one).partial_cmp(&double(other)).unwrap_or(Ordering::Equal),
        (Some((one, other)), Comparison::Bytes) => one.cmp(other),
        (Some((one, other)), Comparison::Weights(space)) => padded(one, other, space),
    };
    if key.descending { order.reverse() } else { order }
}

/// Whether a server may sort by a prefix of the key's values.
pub(super) fn may_be_truncated(key: &SortKey, max_sort_length: usize) -> bool {
    key.max_bytes > max_sort_length as u64
}

/// Whether a server may find two different values equal. It truncates either the values or their weights to
/// `max_sort_length` bytes, and in both cases at least half that many bytes of the weights remain.
pub(super) fn is_equal_when_truncated(key: &SortKey, cells: [Option<&[u8]>; 2], max_sort_length: usize) -> bool {
    let [one, other] = cells.map(|cell| cell.map(|bytes| &bytes[..bytes.len().min(max_sort_length / 2)]));
    compare(key, one, other).is_eq()
}

pub(super) fn double(text: &[u8]) -> Option<f64> {
    str::from_utf8(text).ok()?.parse().ok()
}

/// A sign, a whole part of any length up to `separator`, and a rest that compares as text.
#[inline]
fn signed(one: &[u8], other: &[u8], separator: u8) -> Ordering {
    match (one.strip_prefix(b"-"), other.strip_prefix(b"-")) {
        (None, None) => unsigned(one, other, separator),
        (Some(one), Some(other)) => unsigned(other, one, separator),
        (one, other) => other.is_some().cmp(&one.is_some()),
    }
}

#[inline]
fn unsigned(one: &[u8], other: &[u8], separator: u8) -> Ordering {
    let [one, other] = [one, other].map(|digits| &digits[digits.iter().take_while(|&&digit| digit == b'0').count()..]);
    let whole = |digits: &[u8]| digits.iter().position(|&byte| byte == separator).unwrap_or(digits.len());
    let (whole, other_whole) = (whole(one), whole(other));
    let fraction = |digits: &'_ [u8]| digits.len().min(whole + 1);
    (whole.cmp(&other_whole))
        .then_with(|| one[..whole].cmp(&other[..whole]))
        .then_with(|| padded(&one[fraction(one)..], &other[fraction(other)..], b"0"))
}

fn padded(one: &[u8], other: &[u8], padding: &[u8]) -> Ordering {
    let common = one.len().min(other.len());
    let against_padding = |rest: &[u8]| rest.iter().cmp(padding.iter().cycle().take(rest.len()));
    (one[..common].cmp(&other[..common]))
        .then_with(|| against_padding(&one[common..]))
        .then_with(|| against_padding(&other[common..]).reverse())
}

#[cfg(test)]
mod tests {
    use shardcat_plan::select::Cell;

    use super::*;

    fn assert_ascending(comparison: Comparison, cells: &[&str]) {
        let key = SortKey { cell: Cell::Visible(0), comparison, descending: false, max_bytes: 0 };
        let cells: Vec<_> = [None].into_iter().chain(cells.iter().map(|cell| Some(cell.as_bytes()))).collect();
        for (one, other) in (0..cells.len()).flat_map(|one| (0..cells.len()).map(move |other| (one, other))) {
            assert_eq!(compare(&key, cells[one], cells[other]), one.cmp(&other), "{one} and {other}");
        }
    }

    #[test]
    fn cells_order_as_their_values() {
        assert_ascending(
            Comparison::Number,
            &["-10", "-9.5", "-0.05", "0", "0.05", "0.5", "007", "18446744073709551615"],
        );
        assert_ascending(
            Comparison::Time,
            &["-100:00:00", "-99:59:59", "00:00:00", "00:00:01", "09:00:00", "838:00:00"],
        );
        assert_ascending(Comparison::Double, &["-1e20", "-3", "1e-7", "2", "1e15"]);
        assert_ascending(Comparison::Weights(b" ".into()), &["\t", "", "a\t", "a", "a b", "ab"]);
        assert_ascending(Comparison::Weights(Vec::new()), &["", "\t", "a", "a\t", "a "]);
    }
}
