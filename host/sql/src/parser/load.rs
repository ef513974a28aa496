//! LOAD DATA LOCAL.

use super::{Parsed, Parser};
use crate::ast::Load;
use crate::records::Format;
use crate::{Kind, Literal, Span};

impl Parser<'_> {
    /// None for the forms that read a server's own file, XML, or chosen partitions.
    pub(super) fn load(&mut self) -> Parsed<Option<Load>> {
        let is_data = self.eat_words("DATA");
        self.eat_any(&["LOW_PRIORITY", "CONCURRENT"]);
        if !(is_data && self.eat_words("LOCAL INFILE")) {
            return Ok(None);
        }
        let (file, replace) = (self.expect(Kind::String, "a file's name")?, self.eat_words("REPLACE"));
        self.eat_words("IGNORE");
        self.expect_words("INTO TABLE")?;
        let table = self.table_name()?;
        if self.is("PARTITION") {
            return Ok(None);
        }
        let charset = self.eat_any(&["CHARACTER SET", "CHARSET"]).then(|| self.any_name()).transpose()?;
        let (start, format) = (self.at, self.format()?);
        let (format_span, mut ignored_lines) = (self.since(start), 0);
        if self.eat_words("IGNORE") {
            let count = self.expect(Kind::Integer, "a number of lines")?;
            ignored_lines = self.statement.unsigned(count).unwrap_or(u64::MAX);
            self.eat_any(&["LINES", "ROWS"]);
        }
        let start = self.at;
        let field =
            |parser: &mut Self| if parser.kind() == Kind::UserVariable { Ok(parser.advance()) } else { parser.name() };
        let fields = if self.kind() == Kind::Open { self.parenthesized_list(field)? } else { Vec::new() };
        let assignments = if self.eat_words("SET") { self.list(Self::assignment)? } else { Vec::new() };
        let tail = self.since(start);
        Ok(Some(Load { file, replace, table, charset, format, format_span, ignored_lines, fields, assignments, tail }))
    }

    fn format(&mut self) -> Parsed<Format> {
        let escape = (!self.statement.dialect.no_backslash_escapes).then_some(b'\\');
        let mut format =
            Format { field_end: b"\t".into(), quote: None, escape, line_start: Vec::new(), line_end: b"\n".into() };
        let has_fields = self.eat_any(&["FIELDS", "COLUMNS"]);
        while has_fields && self.is_any(&["TERMINATED", "OPTIONALLY", "ENCLOSED", "ESCAPED"]) {
            if self.eat_words("TERMINATED BY") {
                format.field_end = self.separator()?;
            } else if self.eat_words("ESCAPED BY") {
                format.escape = self.separator()?.first().copied();
            } else {
                self.eat_words("OPTIONALLY");
                self.expect_words("ENCLOSED BY")?;
                format.quote = self.separator()?.first().copied();
            }
        }
        let has_lines = self.eat_words("LINES");
        while has_lines && self.is_any(&["STARTING", "TERMINATED"]) {
            if self.eat_words("STARTING BY") {
                format.line_start = self.separator()?;
            } else {
                self.expect_words("TERMINATED BY")?;
                format.line_end = self.separator()?;
            }
        }
        Ok(format)
    }

    fn separator(&mut self) -> Parsed<Vec<u8>> {
        let bytes = match self.statement.literal(Span::of(self.at)) {
            Some(Literal::String { bytes, .. }) => bytes.into_owned(),
            Some(Literal::Hex(bytes)) => bytes,
            _ => return self.fail("a string"),
        };
        self.at += 1;
        Ok(bytes)
    }
}
