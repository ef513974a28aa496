//! Splits the bytes of one statement into tokens, as the server will.

use std::ops::Range;

use crate::{Dialect, Hint, Kind, SyntaxError, Token};

pub struct Lexed {
    pub tokens: Vec<Token>,
    pub hint: Option<Hint>,
    /// Routing hints, the markers of versioned comments, and such comments whole where this server skips them.
    pub cuts: Vec<Range<usize>>,
    /// Where the statement's `;` is, or the end of the text.
    pub end: usize,
}

pub fn lex(text: &[u8], dialect: &Dialect) -> Result<Lexed, SyntaxError> {
    let lexed = Lexed { tokens: Vec::with_capacity(32), hint: None, cuts: Vec::new(), end: 0 };
    let mut lexer = Lexer { text, dialect, at: 0, in_versioned_comment: false, lexed };
    lexer.run()?;
    Ok(lexer.lexed)
}

struct Lexer<'a> {
    text: &'a [u8],
    dialect: &'a Dialect,
    at: usize,
    in_versioned_comment: bool,
    lexed: Lexed,
}

const fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$'
}

pub const fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

impl Lexer<'_> {
    fn run(&mut self) -> Result<(), SyntaxError> {
        while let Some(&byte) = self.text.get(self.at) {
            let start = self.at;
            let kind = match byte {
                b' ' | b'\t'..=b'\r' => {
                    self.at += 1;
                    continue;
                }
                b',' => self.take(1, Kind::Comma),
                b'(' => self.take(1, Kind::Open),
                b')' => self.take(1, Kind::Close),
                b'\'' => self.quoted(Kind::String)?,
                b'"' => self.quoted(if self.dialect.ansi_quotes { Kind::QuotedName } else { Kind::String })?,
                b'`' => self.quoted(Kind::QuotedName)?,
                b'0'..=b'9' if !self.follows_qualifier() => self.number(),
                b'.' if self.peek(1).is_ascii_digit() && !self.touches(&[Kind::Name]) => self.number(),
                b'@' => self.variable()?,
                b';' if !self.in_versioned_comment => break,
                _ if self.starts_word(0) => self.word()?,
                _ if self.comment()? => continue,
                _ => self.symbol()?,
            };
            self.lexed.tokens.push(Token { kind, start: start as u32, end: self.at as u32 });
        }
        if self.in_versioned_comment {
            return Err(self.error("a comment is not closed"));
        }
        self.lexed.end = self.at;
        Ok(())
    }

    #[inline]
    fn peek(&self, ahead: usize) -> u8 {
        self.text.get(self.at + ahead).copied().unwrap_or(0)
    }

    #[inline]
    fn take(&mut self, length: usize, kind: Kind) -> Kind {
        self.at += length;
        kind
    }

    fn error(&self, reason: &str) -> SyntaxError {
        SyntaxError::at(reason, &self.text[self.at..])
    }

    /// Whether the last token is one of `kinds` and ends here.
    #[inline]
    fn touches(&self, kinds: &[Kind]) -> bool {
        self.lexed.tokens.last().is_some_and(|last| last.end as usize == self.at && kinds.contains(&last.kind))
    }

    #[inline]
    fn follows_qualifier(&self) -> bool {
        self.touches(&[Kind::Dot])
    }

    #[inline]
    fn starts_word(&self, ahead: usize) -> bool {
        let byte = self.peek(ahead);
        is_word_byte(byte) || (!byte.is_ascii() && self.dialect.charset.is_letter(byte))
    }

    #[inline]
    fn skip_while(&mut self, wanted: impl Fn(&u8) -> bool) -> usize {
        let count = self.text[self.at..].iter().take_while(|byte| wanted(byte)).count();
        self.at += count;
        count
    }

    #[inline]
    fn skip_word(&mut self) {
        loop {
            self.skip_while(|&byte| is_word_byte(byte));
            if !self.starts_word(0) {
                return;
            }
            self.at += self.dialect.charset.step(&self.text[self.at..]);
        }
    }

    fn word(&mut self) -> Result<Kind, SyntaxError> {
        let qualified = self.follows_qualifier();
        if self.peek(1) == b'\'' && !qualified {
            let prefixed = match self.peek(0).to_ascii_lowercase() {
                b'x' => Some(Kind::Hex),
                b'b' => Some(Kind::Bits),
                b'n' => Some(Kind::NationalString),
                _ => None,
            };
            if let Some(kind) = prefixed {
                self.at += 1;
                return self.quoted(kind);
            }
        }
        Ok(self.rest_of_name(qualified))
    }

    fn rest_of_name(&mut self, qualified: bool) -> Kind {
        self.skip_word();
        if qualified || (self.peek(0) == b'.' && self.starts_word(1)) { Kind::Name } else { Kind::Word }
    }

    /// A name may start with digits: `1a`, `0x`, `1e`.
    fn number(&mut self) -> Kind {
        let radix = match (self.peek(0), self.peek(1)) {
            (b'0', b'x') => Some((16, Kind::Hex)),
            (b'0', b'b') => Some((2, Kind::Bits)),
            _ => None,
        };
        if let Some((radix, kind)) = radix {
            self.at += 2;
            let digits = self.skip_while(|&byte| char::from(byte).is_digit(radix));
            return if digits > 0 && !self.starts_word(0) { kind } else { self.rest_of_name(false) };
        }
        self.skip_while(u8::is_ascii_digit);
        let fraction = self.peek(0) == b'.';
        if fraction {
            self.at += 1;
            self.skip_while(u8::is_ascii_digit);
        }
        let sign = usize::from(matches!(self.peek(1), b'+' | b'-'));
        if matches!(self.peek(0), b'e' | b'E') && self.peek(1 + sign).is_ascii_digit() {
            self.at += 1 + sign;
            self.skip_while(u8::is_ascii_digit);
            Kind::Float
        } else if fraction {
            Kind::Decimal
        } else if self.starts_word(0) {
            self.rest_of_name(false)
        } else {
            Kind::Integer
        }
    }

    fn quoted(&mut self, kind: Kind) -> Result<Kind, SyntaxError> {
        let quote = self.peek(0);
        let escapes = matches!(kind, Kind::String | Kind::NationalString) && !self.dialect.no_backslash_escapes;
        let escape = if escapes { b'\\' } else { quote };
        let mut at = self.at + 1;
        loop {
            let found = self.text.get(at..).and_then(|rest| self.find_either(quote, escape, rest));
            at += found.ok_or_else(|| self.error("a quote is not closed"))?;
            if self.text[at] == quote && self.text.get(at + 1) != Some(&quote) {
                self.at = at + 1;
                return Ok(kind);
            }
            at += 2;
        }
    }

    #[inline]
    fn find_either(&self, one: u8, other: u8, text: &[u8]) -> Option<usize> {
        let charset = self.dialect.charset;
        if !charset.hides_punctuation() {
            return memchr::memchr2(one, other, text);
        }
        let mut at = 0;
        while ![one, other].contains(text.get(at)?) {
            at += charset.step(&text[at..]);
        }
        Some(at)
    }

    fn variable(&mut self) -> Result<Kind, SyntaxError> {
        let kind =
            if self.peek(1) == b'@' { self.take(2, Kind::SystemVariable) } else { self.take(1, Kind::UserVariable) };
        loop {
            match self.peek(0) {
                b'`' if matches!(self.text[self.at - 1], b'@' | b'.') => return self.quoted(kind),
                b'\'' | b'"' if self.text[self.at - 1] == b'@' => return self.quoted(Kind::String).map(|_| kind),
                b'.' => self.at += 1,
                _ if self.starts_word(0) => self.skip_word(),
                _ => return Ok(kind),
            }
        }
    }

    fn symbol(&mut self) -> Result<Kind, SyntaxError> {
        let (length, kind) = match &self.text[self.at..] {
            [b'=', ..] => (1, Kind::Equal),
            [b'.', ..] => (1, Kind::Dot),
            [b'*', ..] => (1, Kind::Star),
            [b'?', ..] => (1, Kind::Parameter),
            [b'<', b'=', b'>', ..] => (3, Kind::NullSafeEqual),
            [b'<', b'=', ..] => (2, Kind::LessOrEqual),
            [b'>', b'=', ..] => (2, Kind::GreaterOrEqual),
            [b'<', b'>', ..] | [b'!', b'=', ..] => (2, Kind::NotEqual),
            [b'-', b'>', b'>', ..] => (3, Kind::Operator),
            [b'<', b'<', ..] | [b'>' | b'-', b'>', ..] => (2, Kind::Operator),
            [b'<', ..] => (1, Kind::Less),
            [b'>', ..] => (1, Kind::Greater),
            [b':', b'=', ..] => (2, Kind::Assign),
            [b'|', b'|', ..] => (2, if self.dialect.pipes_as_concat { Kind::Operator } else { Kind::Pipes }),
            [b'&', b'&', ..] => (2, Kind::Ampersands),
            [b'|' | b'&' | b'^' | b'%', ..] => (1, Kind::Operator),
            [b'!' | b'~', ..] => (1, Kind::Negation),
            [b'+', ..] => (1, Kind::Plus),
            [b'-', ..] => (1, Kind::Minus),
            [b'/', ..] => (1, Kind::Slash),
            [b'{', ..] => (1, Kind::OpenBrace),
            [b'}', ..] => (1, Kind::CloseBrace),
            _ => return Err(self.error("this character needs quotes")),
        };
        Ok(self.take(length, kind))
    }

    /// Skips a comment, or a marker of a versioned one, if that is what comes next.
    fn comment(&mut self) -> Result<bool, SyntaxError> {
        match &self.text[self.at..] {
            [b'#', ..] | [b'-', b'-'] | [b'-', b'-', 0..=b' ' | 0x7F, ..] => {
                self.skip_while(|&byte| byte != b'\n' && byte != 0);
            }
            [b'*', b'/', ..] if self.in_versioned_comment => {
                self.in_versioned_comment = false;
                self.cut(2);
            }
            [b'/', b'*', ..] => self.block_comment()?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn block_comment(&mut self) -> Result<(), SyntaxError> {
        let length = self.comment_length(2)?;
        let body = &self.text[self.at + 2..self.at + length - 2];
        if self.lexed.tokens.is_empty()
            && let Some(hint) = Hint::parse(body, self.dialect).map_err(|reason| self.error(&reason))?
        {
            // A hint that only picks a side of a group leaves the routing to any other.
            if self.lexed.hint.is_none() || !matches!(hint, Hint::Side(_)) {
                self.lexed.hint = Some(hint);
            }
            self.cut(length);
            return Ok(());
        }
        match body {
            [b'!', rest @ ..] => self.versioned_comment(3, rest, length),
            [b'M', b'!', rest @ ..] if self.dialect.mariadb => self.versioned_comment(4, rest, length),
            _ => {
                self.at += length;
                Ok(())
            }
        }
    }

    /// The bytes from here to the end of the first `*/` at or after `from`.
    fn comment_length(&self, from: usize) -> Result<usize, SyntaxError> {
        let found = memchr::memmem::find(&self.text[self.at + from..], b"*/");
        found.map(|offset| from + offset + 2).ok_or_else(|| self.error("a comment is not closed"))
    }

    fn versioned_comment(&mut self, marker: usize, body: &[u8], mut length: usize) -> Result<(), SyntaxError> {
        let digits = match body.iter().take(6).take_while(|byte| byte.is_ascii_digit()).count() {
            6 if self.dialect.mariadb || body.get(6).copied().is_some_and(is_space) => 6,
            5.. => 5,
            _ => 0,
        };
        let version = body[..digits].iter().fold(0, |sum, digit| sum * 10 + u32::from(digit - b'0'));
        let mysql_only = self.dialect.mariadb && marker == 3 && (50_700..100_000).contains(&version);
        if version <= self.dialect.version && !mysql_only {
            self.in_versioned_comment = true;
            self.cut(marker + digits);
            return Ok(());
        }
        // Unlike a plain comment, a skipped one may hold others.
        let mut from = marker;
        while memchr::memmem::find(&self.text[self.at + from..self.at + length - 2], b"/*").is_some() {
            (from, length) = (length, self.comment_length(length)?);
        }
        self.cut(length);
        Ok(())
    }

    fn cut(&mut self, length: usize) {
        self.lexed.cuts.push(self.at..self.at + length);
        self.at += length;
    }
}
