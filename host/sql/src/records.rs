//! Finds the records and fields in a file for LOAD DATA, exactly where a server would. It interprets no value.

use std::ops::Range;

use crate::Charset;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Format {
    pub field_end: Vec<u8>,
    pub quote: Option<u8>,
    pub escape: Option<u8>,
    pub line_start: Vec<u8>,
    pub line_end: Vec<u8>,
}

pub struct Splitter {
    format: Format,
    charset: Charset,
    /// For each field of a whole record. MariaDB reads those that are not text byte by byte, whatever the encoding.
    are_text: Vec<bool>,
    /// False if the statement gives lines no terminator.
    has_lines: bool,
    /// The bytes that a scan cannot simply step over.
    is_special: [bool; 256],
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    /// Without its quotes.
    pub bytes: Range<usize>,
    /// It has no escape and no doubled quote, so the bytes are its value.
    pub is_plain: bool,
}

/// What a field ends in.
#[derive(PartialEq, Eq)]
enum End {
    Field,
    Line,
    Text,
}

impl Format {
    /// The fields then have their columns' widths.
    pub fn is_fixed(&self) -> bool {
        self.field_end.is_empty() && self.quote.is_none()
    }
}

impl Splitter {
    pub fn new(mut format: Format, charset: Charset, are_text: Vec<bool>) -> Self {
        let has_lines = !format.line_end.is_empty();
        if format.line_end == format.field_end {
            format.line_end.clear();
        }
        let mut is_special = std::array::from_fn(|byte| byte >= 0x80 && charset.hides_punctuation());
        let openings =
            [format.field_end.first().copied(), format.line_end.first().copied(), format.quote, format.escape];
        openings.into_iter().flatten().for_each(|byte| is_special[usize::from(byte)] = true);
        Self { format, charset, are_text, has_lines, is_special }
    }

    /// The length of what IGNORE 1 LINES skips. None if it may go on past the text.
    pub fn ignored(&self, text: &[u8], is_last: bool) -> Option<usize> {
        if self.has_lines { self.line(text) } else { self.record(text, is_last, &mut Vec::new()) }
    }

    /// The length of the first line. As on a server, quotes do not count here.
    fn line(&self, text: &[u8]) -> Option<usize> {
        let (Format { line_end, escape, .. }, mut at) = (&self.format, 0);
        while !text.get(at..).filter(|rest| !rest.is_empty())?.starts_with(line_end) {
            at += if Some(text[at]) == *escape { 2 } else { self.charset.step(&text[at..]) };
        }
        Some(at + line_end.len())
    }

    /// The length of the first record, whose fields replace those in `fields`. None if the text holds no whole one.
    /// Unless it `is_last`, a record counts only with enough after it to be sure of its end.
    pub fn record(&self, text: &[u8], is_last: bool, fields: &mut Vec<Field>) -> Option<usize> {
        fields.clear();
        let mut at = match &self.format.line_start[..] {
            [] => 0,
            start => memchr::memmem::find(text, start)? + start.len(),
        };
        let mut end = End::Field;
        while end == End::Field && fields.len() < self.are_text.len() && at < text.len() {
            let field;
            (field, at, end) = self.field(text, at, self.are_text[fields.len()]);
            fields.push(field);
        }
        if end == End::Field && at < text.len() {
            at = self.line(&text[at..]).map_or(text.len(), |length| at + length);
        }
        let doubt = self.format.line_end.len().max(self.format.field_end.len()) + 1;
        (!fields.is_empty() && (is_last || at + doubt < text.len())).then_some(at)
    }

    /// Older releases of MariaDB read every field as text, and so may find other fields in this record.
    pub fn depends_on_release(&self, text: &[u8], fields: &[Field]) -> bool {
        let mut fields = fields.iter().zip(&self.are_text);
        self.charset.hides_punctuation()
            && fields.any(|(field, is_text)| !is_text && !text[field.bytes.clone()].is_ascii())
    }

    /// Also gives where the next one starts.
    fn field(&self, text: &[u8], start: usize, is_text: bool) -> (Field, usize, End) {
        let Format { quote, escape, .. } = self.format;
        let is_quoted = Some(text[start]) == quote;
        let first = start + usize::from(is_quoted);
        let (mut at, mut is_plain) = (first, true);
        while let Some(run) =
            text.get(at..).and_then(|rest| rest.iter().position(|&it| self.is_special[usize::from(it)]))
        {
            at += run;
            let (byte, next) = (Some(text[at]), text.get(at + 1).copied());
            let closes = is_quoted && byte == quote;
            if (byte == escape && (escape != quote || next == escape || next.is_none())) || (closes && next == quote) {
                (at, is_plain) = (at + 2, false);
            } else if let Some((after, end)) = self.end(text, at + usize::from(closes)).filter(|_| closes || !is_quoted)
            {
                return (Field { bytes: first..at, is_plain }, after, end);
            } else {
                at += if is_text { self.charset.step(&text[at..]) } else { 1 };
            }
        }
        (Field { bytes: start..text.len(), is_plain: is_plain && !is_quoted }, text.len(), End::Text)
    }

    fn end(&self, text: &[u8], at: usize) -> Option<(usize, End)> {
        let follows = |end: &[u8]| (!end.is_empty() && text[at..].starts_with(end)).then_some(at + end.len());
        let line = follows(&self.format.line_end).map(|after| (after, End::Line));
        let field = || follows(&self.format.field_end).map(|after| (after, End::Field));
        line.or_else(field).or((at == text.len()).then_some((at, End::Text)))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn csv(width: usize) -> Splitter {
        let (field_end, line_end) = (b",".into(), b"\r\n".into());
        let format = Format { field_end, quote: Some(b'"'), escape: Some(b'\\'), line_start: Vec::new(), line_end };
        Splitter::new(format, Charset::named("gbk"), vec![true; width])
    }

    #[test]
    fn separators_inside_quotes_escapes_and_characters_do_not_count() {
        let (text, mut fields) = (b"\"a,\r\n\"\"b\",c\\,d,\x95\\,extra\r\nnext", Vec::new());
        assert_eq!(csv(3).record(text, true, &mut fields), Some(text.len() - 4));
        let found: Vec<_> = fields.into_iter().map(|field| (&text[field.bytes], field.is_plain)).collect();
        assert_eq!(found, [(&b"a,\r\n\"\"b"[..], false), (b"c\\,d", false), (b"\x95\\", true)]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_record_does_not_depend_on_where_the_text_is_cut(
            text in proptest::collection::vec(proptest::sample::select(&b"a,\"\\\r\n\x95"[..]), 0..40),
            cut in 0..40usize,
        ) {
            let (mut early, mut whole) = (Vec::new(), Vec::new());
            if let Some(length) = csv(2).record(&text[..cut.min(text.len())], false, &mut early) {
                prop_assert_eq!(csv(2).record(&text, true, &mut whole), Some(length));
                prop_assert_eq!(early, whole);
            }
        }
    }
}
