//! One lexed statement: its text, its tokens and its shape.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::OnceLock;

use crate::ast::Scope;
use crate::lexer::{is_space, lex};
use crate::{Dialect, Hint, Kind, Span, SyntaxError, Token, quote};

#[derive(Clone, Debug)]
pub struct Statement<'a> {
    /// Without hints and versioned comments, so that every server runs exactly the tokens that were analysed.
    text: Cow<'a, [u8]>,
    tokens: Vec<Token>,
    has_assignment: OnceLock<bool>,
    pub dialect: Dialect,
    pub hint: Option<Hint>,
}

impl<'a> Statement<'a> {
    /// Lexes the first statement of `text`. Also returns what follows its `;`, which is empty if that is all blank.
    pub fn lex(text: &'a [u8], dialect: &Dialect) -> Result<(Self, &'a [u8]), SyntaxError> {
        let lexed = lex(text, dialect)?;
        let (own, mut rest) = text.split_at(lexed.end);
        while let [b';' | b' ' | b'\t'..=b'\r', tail @ ..] = rest {
            rest = tail;
        }
        let mut statement = Self {
            text: own.into(),
            tokens: lexed.tokens,
            has_assignment: OnceLock::new(),
            dialect: *dialect,
            hint: lexed.hint,
        };
        if !lexed.cuts.is_empty() {
            let plain = without(own, &lexed.cuts);
            let again = lex(&plain, dialect)?;
            if !again.cuts.is_empty() || again.tokens.len() != statement.tokens.len() {
                return Err(SyntaxError::at("a versioned comment splits a token or a comment", own));
            }
            (statement.text, statement.tokens) = (plain.into(), again.tokens);
        }
        Ok((statement, rest))
    }

    /// Appends what is left of the statement without its literals' values, its spacing and its comments.
    pub fn write_shape(&self, shape: &mut Vec<u8>) {
        for token in &self.tokens {
            shape.push(token.kind as u8);
            if token.kind.has_shaping_text() {
                shape.extend_from_slice(&(token.end - token.start).to_le_bytes());
                shape.extend_from_slice(&self.text[token.start as usize..token.end as usize]);
            }
        }
    }

    /// Whether it has a `:=`. Only the first call scans the tokens.
    pub fn has_assignment(&self) -> bool {
        *self.has_assignment.get_or_init(|| self.tokens.iter().any(|token| token.kind == Kind::Assign))
    }

    pub fn all(&self) -> Span {
        Span::new(0, self.tokens.len() as u32)
    }

    #[inline]
    pub fn kind(&self, token: u32) -> Kind {
        self.tokens.get(token as usize).map_or(Kind::End, |token| token.kind)
    }

    #[inline]
    pub fn token(&self, token: u32) -> &[u8] {
        self.bytes(Span::of(token))
    }

    /// From the first token's first byte to the last one's last.
    #[inline]
    pub fn bytes(&self, span: Span) -> &[u8] {
        match self.tokens.get(span.start as usize..span.end as usize) {
            Some([first, .., last]) => &self.text[first.start as usize..last.end as usize],
            Some([only]) => &self.text[only.start as usize..only.end as usize],
            _ => b"",
        }
    }

    /// The comments before the first token, which often carry a trace id for the server's logs.
    pub fn preamble(&self) -> &[u8] {
        self.tokens.first().map_or(b"", |first| &self.text[..first.start as usize])
    }

    /// The spacing and comments between a token and the one before it.
    #[inline]
    pub fn gap_before(&self, token: u32) -> &[u8] {
        match self.tokens.get((token as usize).wrapping_sub(1)..=token as usize) {
            Some([before, after]) => &self.text[before.end as usize..after.start as usize],
            _ => b"",
        }
    }

    /// Whether a token is this keyword, given in upper case.
    pub fn is(&self, token: u32, keyword: &str) -> bool {
        self.kind(token) == Kind::Word && self.token(token).eq_ignore_ascii_case(keyword.as_bytes())
    }

    /// What a bare or quoted name, a string or a variable spells, without quotes or `@`.
    pub fn name(&self, token: u32) -> String {
        let bytes = match (self.kind(token), self.token(token)) {
            (Kind::SystemVariable, bytes) => &bytes[2..],
            (Kind::UserVariable, bytes) => &bytes[1..],
            (_, bytes) => bytes,
        };
        let plain = match bytes.first() {
            Some(b'`' | b'"' | b'\'') => {
                let is_string = self.kind(token) != Kind::QuotedName && bytes[0] != b'`';
                quote::unquote(bytes, self.dialect.charset, is_string && !self.dialect.no_backslash_escapes)
            }
            _ => bytes.into(),
        };
        self.dialect.charset.decode(&plain).unwrap_or_else(|| String::from_utf8_lossy(&plain)).into_owned()
    }

    /// The scope and the name, in lower case, of a token such as `@@session.time_zone`.
    pub fn system_variable(&self, token: u32) -> (Scope, String) {
        let path = self.name(token).replace('`', "").to_ascii_lowercase();
        match path.split_once('.') {
            Some(("session" | "local", name)) => (Scope::Session, name.to_owned()),
            Some(("global" | "persist" | "persist_only", name)) => (Scope::Global, name.to_owned()),
            // The rest with a dot are the variables of key caches and components, which are all global.
            Some(_) => (Scope::Global, path),
            None => (Scope::Unstated, path),
        }
    }

    pub(crate) fn error_at(&self, token: u32, reason: impl Into<String>) -> SyntaxError {
        SyntaxError::at(reason, self.bytes(Span::new(token, self.all().end)))
    }
}

fn without(text: &[u8], cuts: &[Range<usize>]) -> Vec<u8> {
    let mut plain = Vec::with_capacity(text.len());
    let mut from = 0;
    for cut in cuts {
        plain.extend_from_slice(&text[from..cut.start]);
        from = cut.end;
        let apart = plain.last().into_iter().chain(text.get(from)).filter(|&&byte| !is_space(byte)).count() < 2;
        if !apart {
            plain.push(b' ');
        }
    }
    plain.extend_from_slice(&text[from..]);
    plain
}
