//! The records of a file for LOAD DATA.
#![no_main]

use shardcat_fuzz::sql::charset;
use shardcat_sql::records::{Format, Splitter};

const MARKS: [&[u8]; 8] = [b",", b"\n", b"", b"\t", b"\r\n", b"||", b"\"", b",\\"];
const SINGLES: [Option<u8>; 4] = [None, Some(b'"'), Some(b'\\'), Some(b',')];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [ends, singles, shape, text @ ..] = input else { return };
    let mark = |choice: u8| MARKS[usize::from(choice % 8)].to_vec();
    let single = |choice: u8| SINGLES[usize::from(choice % 4)];
    let format = Format {
        field_end: mark(*ends),
        line_end: mark(ends / 8),
        line_start: mark(singles / 16),
        quote: single(*singles),
        escape: single(singles / 4),
    };
    if format.is_fixed() {
        return;
    }
    let splitter =
        Splitter::new(format, charset(*shape), (0..=shape / 8 % 4).map(|at| shape >> (4 + at) & 1 == 0).collect());
    assert!(splitter.ignored(text, true).is_none_or(|length| length <= text.len()));

    let (mut text, mut fields, mut early_fields) = (text, Vec::new(), Vec::new());
    while let Some(length) = splitter.record(text, true, &mut fields) {
        assert!(fields.iter().all(|field| text[..length].get(field.bytes.clone()).is_some()));
        for arrived in (length.saturating_sub(4)..length + 6).filter_map(|count| text.get(..count)) {
            if let Some(early) = splitter.record(arrived, false, &mut early_fields) {
                assert_eq!((early, &early_fields), (length, &fields), "a record depends on how the file arrives");
            }
        }
        assert!(length > 0, "the splitter did not advance");
        text = &text[length..];
    }
});
