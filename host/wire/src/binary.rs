//! Rows of the binary protocol, to and from those of the text protocol.

use crate::encoding::put_string;
use crate::row::NULL;
use crate::{Cells, ColumnFlags, ResultColumn, Value};

/// The first two bits of a row's bitmap of NULLs are unused.
const BITMAP_OFFSET: usize = 2;

/// The marker, and the bitmap.
fn head_length(columns: usize) -> usize {
    1 + (columns + BITMAP_OFFSET).div_ceil(8)
}

/// The byte of the row, and the bit in it.
fn null_bit(column: usize) -> (usize, u8) {
    (1 + (column + BITMAP_OFFSET) / 8, 1 << ((column + BITMAP_OFFSET) % 8))
}

/// Replaces the content of `binary`. An error is the position of a cell that is no value of its column's type.
pub fn row_to_binary(text: &[u8], formats: &[ResultColumn], binary: &mut Vec<u8>) -> Result<(), usize> {
    binary.clear();
    binary.resize(head_length(formats.len()), 0);
    let mut cells = Cells::new(text);
    for (position, format) in formats.iter().enumerate() {
        match cells.next().ok_or(position)? {
            Some(cell) => {
                Value::parse(cell, format.kind).and_then(|value| value.put(format.kind, binary)).ok_or(position)?;
            }
            None => {
                let (byte, bit) = null_bit(position);
                binary[byte] |= bit;
            }
        }
    }
    Ok(())
}

/// Replaces the content of `text`. None if the row is malformed.
pub fn row_to_text(mut binary: &[u8], formats: &[ResultColumn], text: &mut Vec<u8>) -> Option<()> {
    text.clear();
    let head = binary.split_off(..head_length(formats.len()))?;
    let mut cell = Vec::new();
    for (position, &format) in formats.iter().enumerate() {
        let (byte, bit) = null_bit(position);
        if head[byte] & bit != 0 {
            text.push(NULL);
            continue;
        }
        cell.clear();
        let unsigned = format.flags.contains(ColumnFlags::UNSIGNED_FLAG);
        Value::take(&mut binary, format.kind, unsigned)?.write_cell(format, &mut cell);
        put_string(text, &cell);
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::ColumnType::{self, *};
    use crate::row_of;

    fn format(kind: ColumnType, decimals: u8) -> ResultColumn {
        ResultColumn { kind, decimals, ..ResultColumn::TEXT }
    }

    fn round_trip(cells: &[(ResultColumn, Option<String>)]) -> Result<bool, usize> {
        let formats: Vec<_> = cells.iter().map(|cell| cell.0).collect();
        let (row, mut binary, mut text) = (row_of(cells.iter().map(|cell| cell.1.as_ref())), Vec::new(), Vec::new());
        row_to_binary(&row, &formats, &mut binary)?;
        Ok(row_to_text(&binary, &formats, &mut text).is_some() && text == row)
    }

    #[test]
    fn a_cell_that_is_no_value_of_its_type_is_found() {
        let cells =
            [(MYSQL_TYPE_TINY, "256"), (MYSQL_TYPE_TINY, "-129"), (MYSQL_TYPE_LONG, "x"), (MYSQL_TYPE_DATE, "1")];
        for (kind, text) in cells {
            assert_eq!(round_trip(&[(ResultColumn::TEXT, None), (format(kind, 0), Some(text.into()))]), Err(1));
        }
    }

    fn cell() -> impl Strategy<Value = (ResultColumn, Option<String>)> {
        let of = |format: ResultColumn| move |text: String| (format, Some(text));
        prop_oneof![
            Just((format(MYSQL_TYPE_LONG, 0), None)),
            any::<i8>().prop_map(|number| number.to_string()).prop_map(of(format(MYSQL_TYPE_TINY, 0))),
            any::<i64>().prop_map(|number| number.to_string()).prop_map(of(format(MYSQL_TYPE_LONGLONG, 0))),
            any::<u32>().prop_map(|n| n.to_string()).prop_map(of(ResultColumn::unsigned(MYSQL_TYPE_LONG, 10))),
            (1f32..1e9).prop_map(|number| number.to_string()).prop_map(of(format(MYSQL_TYPE_FLOAT, 31))),
            "[0-9]{4}-0[0-9]-[0-2][0-9] [01]0:00:0[01]\\.00[01]".prop_map(of(format(MYSQL_TYPE_DATETIME, 3))),
            "-?[1-7]?[0-9]{2}:[0-5]0:0[01]".prop_map(of(format(MYSQL_TYPE_TIME, 0))),
            ".{0,300}".prop_map(of(ResultColumn::TEXT)),
        ]
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn rows_survive_both_conversions(cells in prop::collection::vec(cell(), 1..20)) {
            prop_assert_eq!(round_trip(&cells), Ok(true));
        }
    }
}
