//! The values of literals.

use std::borrow::Cow;

use crate::{Charset, Kind, Span, Statement, quote};

#[derive(Clone, Debug, PartialEq)]
pub enum Literal<'a> {
    Null,
    /// An integer or a decimal, as written but for its sign.
    Exact {
        negative: bool,
        digits: &'a str,
    },
    Float(f64),
    /// `charset` is None for a binary string.
    String {
        bytes: Cow<'a, [u8]>,
        charset: Option<Charset>,
    },
    /// A hexadecimal literal, which is a number or a binary string by its context.
    Hex(Vec<u8>),
    /// The text of `DATE '...'` or `TIMESTAMP '...'`.
    Temporal(Cow<'a, [u8]>),
}

impl Statement<'_> {
    /// None if the span is not a literal whose value is certain.
    pub fn literal(&self, span: Span) -> Option<Literal<'_>> {
        let last = span.end.checked_sub(1)?;
        let prefix = Span::new(span.start, last);
        match self.kind(last) {
            Kind::Integer | Kind::Decimal | Kind::Float => self.number(prefix, last),
            Kind::String | Kind::Hex if self.kind(span.start) == Kind::Word => self.introduced(span),
            Kind::String => Some(Literal::String { bytes: self.strings(span)?, charset: Some(self.dialect.charset) }),
            _ if !prefix.is_empty() => None,
            Kind::Hex => self.hex(last).map(Literal::Hex),
            _ if self.is(last, "NULL") => Some(Literal::Null),
            _ if self.is(last, "TRUE") => Some(Literal::Exact { negative: false, digits: "1" }),
            _ if self.is(last, "FALSE") => Some(Literal::Exact { negative: false, digits: "0" }),
            _ => None,
        }
    }

    /// The value of an integer token, such as a LIMIT.
    pub fn unsigned(&self, token: u32) -> Option<u64> {
        str::from_utf8(self.token(token)).ok().filter(|_| self.kind(token) == Kind::Integer)?.parse().ok()
    }

    fn number(&self, signs: Span, token: u32) -> Option<Literal<'_>> {
        let negative = signs.tokens().try_fold(false, |negative, sign| match self.kind(sign) {
            Kind::Minus => Some(!negative),
            Kind::Plus => Some(negative),
            _ => None,
        })?;
        let digits = str::from_utf8(self.token(token)).ok()?;
        if self.kind(token) == Kind::Float {
            return digits.parse::<f64>().ok().map(|value| Literal::Float(if negative { -value } else { value }));
        }
        Some(Literal::Exact { negative, digits })
    }

    fn introduced(&self, span: Span) -> Option<Literal<'_>> {
        let body = Span::new(span.start + 1, span.end);
        let bytes = match self.kind(body.start) {
            Kind::Hex if body.end == body.start + 1 => self.hex(body.start)?.into(),
            _ => self.strings(body)?,
        };
        let introducer = self.name(span.start).to_ascii_lowercase();
        Some(match introducer.strip_prefix('_') {
            Some("binary") => Literal::String { bytes, charset: None },
            Some(name @ ("utf8" | "utf8mb3" | "utf8mb4" | "latin1" | "gbk" | "ascii")) => {
                Literal::String { bytes, charset: Some(Charset::named(name)) }
            }
            None if introducer == "date" || introducer == "timestamp" => Literal::Temporal(bytes),
            _ => return None,
        })
    }

    /// Adjacent strings are one.
    fn strings(&self, span: Span) -> Option<Cow<'_, [u8]>> {
        let mut parts = span.tokens().map(|token| {
            (self.kind(token) == Kind::String)
                .then(|| quote::unquote(self.token(token), self.dialect.charset, !self.dialect.no_backslash_escapes))
        });
        let mut whole = parts.next()??;
        for part in parts {
            whole.to_mut().extend_from_slice(&part?);
        }
        Some(whole)
    }

    fn hex(&self, token: u32) -> Option<Vec<u8>> {
        let digits = &self.token(token)[2..];
        let pairs = digits.strip_suffix(b"'").unwrap_or(digits).rchunks(2).rev();
        pairs.map(|pair| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok()).collect()
    }
}
