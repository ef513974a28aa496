//! A statement with `?` in it, made ready to be filled in with literals.

mod context;

use context::ExpressionContext;

use crate::ast::{Body, Command, ExprKind, InsertRows, Item, OrderBy, Query, Source};
use crate::lexer::{is_space, lex};
use crate::{Dialect, Kind, Span, Statement, SyntaxError, parse, quote};

/// Servers cut a label that they make from an expression at this many bytes.
const MAX_LABEL: usize = 255;
/// The longest name that a derived table's column can be given.
const MAX_NAME: usize = 64;

/// What a `?` stands for, where a literal would be read otherwise than a parameter is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// A function's argument, a result column, or anything else that is not listed here.
    Value,
    /// The whole value that an INSERT or UPDATE gives a column, or that EXTRACT reads.
    Stored,
    /// A whole side of a comparison, or a member of an IN list.
    Compared,
    /// An operand of an arithmetic operator.
    Arithmetic,
    /// It is passed on with its own digits: a result of CASE or IF, or a part of a number that is stored.
    Branch,
    /// In a LIMIT, where only digits may stand.
    RowCount,
    /// A whole key of ORDER BY or GROUP BY, where digits are a position.
    SortKey,
}

#[derive(Debug)]
pub struct Form {
    /// With an alias after each result column that would be labelled with a `?`.
    text: Vec<u8>,
    holes: Vec<(usize, Role)>,
    dialect: Dialect,
}

impl Form {
    /// `statement` is the lexed `text`.
    pub fn new(text: &[u8], statement: &Statement<'_>) -> Result<Self, SyntaxError> {
        let mut walk = Walk { statement, labelled: Vec::new(), sort_keys: Vec::new() };
        // What does not parse may still be a Catlet's.
        match parse(statement, 0) {
            Ok(Command::Query(query)) => walk.query(&query, MAX_LABEL),
            Ok(Command::Change(change)) => {
                walk.items(&change.returning, MAX_LABEL);
                walk.keys(&change.order_by);
            }
            Ok(Command::Insert(insert)) => {
                walk.items(&insert.returning, MAX_LABEL);
                if let InsertRows::Query(query) = &insert.rows {
                    walk.query(query, MAX_NAME);
                }
            }
            _ => {}
        }
        walk.labelled.sort_unstable_by_key(|span| span.end);
        walk.sort_keys.sort_unstable();

        // The statement's own offsets are those of a text without hints and versioned comments.
        let lexed = lex(text, &statement.dialect)?;
        let mut form = Self { text: Vec::new(), holes: Vec::new(), dialect: statement.dialect };
        let (mut copied, mut labelled) = (0, walk.labelled.iter().peekable());
        let mut context = ExpressionContext::new(statement);
        for (token, position) in lexed.tokens.iter().zip(0..) {
            form.text.extend_from_slice(&text[copied..token.end as usize]);
            copied = token.end as usize;
            context.advance(position);
            if token.kind == Kind::Parameter {
                form.holes.push((form.text.len() - 1, walk.role(position, &context)));
            }
            if let Some(&span) = labelled.next_if(|span| span.end == position + 1) {
                form.push_alias(statement.bytes(span));
            }
        }
        form.text.extend_from_slice(&text[copied..lexed.end]);
        Ok(form)
    }

    fn push_alias(&mut self, label: &[u8]) {
        let charset = self.dialect.charset;
        let whole = (0..=label.len().min(MAX_LABEL)).rev().find(|&end| charset.decode(&label[..end]).is_some());
        self.text.extend_from_slice(b" AS ");
        quote::push_name(&mut self.text, &label[..whole.unwrap_or(0)], charset);
    }

    pub fn parameters(&self) -> usize {
        self.holes.len()
    }

    pub fn size(&self) -> usize {
        self.text.len()
    }

    /// Whether it still means in `dialect` what it meant when it was made.
    pub fn reads_alike_in(&self, dialect: &Dialect) -> bool {
        let tokens = |dialect| lex(&self.text, dialect).ok().map(|lexed| lexed.tokens);
        self.dialect == *dialect
            || ((self.dialect.charset == dialect.charset || self.text.is_ascii())
                && (self.dialect.no_backslash_escapes == dialect.no_backslash_escapes || !self.text.contains(&b'\\'))
                && tokens(&self.dialect) == tokens(dialect))
    }

    /// The statement, with what `write` appends for each parameter in turn.
    pub fn fill<E>(&self, mut write: impl FnMut(usize, Role, &mut Vec<u8>) -> Result<(), E>) -> Result<Vec<u8>, E> {
        let (mut sql, mut copied) = (Vec::with_capacity(self.text.len() + 16 * self.holes.len()), 0);
        let is_apart = |byte: Option<&u8>| byte.is_none_or(|byte| is_space(*byte) || b"(),=".contains(byte));
        for (position, &(hole, role)) in self.holes.iter().enumerate() {
            sql.extend_from_slice(&self.text[copied..hole]);
            copied = hole + 1;
            sql.extend((!is_apart(sql.last())).then_some(b' '));
            write(position, role, &mut sql)?;
            sql.extend((!is_apart(self.text.get(copied))).then_some(b' '));
        }
        sql.extend_from_slice(&self.text[copied..]);
        Ok(sql)
    }
}

struct Walk<'a> {
    statement: &'a Statement<'a>,
    labelled: Vec<Span>,
    sort_keys: Vec<u32>,
}

impl Walk<'_> {
    /// A label longer than `longest` is left to the server.
    fn query(&mut self, query: &Query, longest: usize) {
        query.ctes.iter().for_each(|cte| self.query(&cte.query, MAX_NAME));
        self.body(&query.body, longest);
        self.keys(&query.order_by);
    }

    fn body(&mut self, body: &Body, longest: usize) {
        match body {
            Body::Select(select) => {
                self.items(&select.items, longest);
                self.keys(&select.group_by);
                select.from.iter().for_each(|source| self.source(source));
            }
            Body::Nested(query) => self.query(query, longest),
            Body::Compound(operands) => operands.iter().for_each(|operand| self.body(operand, longest)),
            Body::Values(_) => {}
        }
    }

    fn source(&mut self, source: &Source) {
        match source {
            Source::Derived { query, .. } => self.query(query, MAX_NAME),
            Source::Join(join) => [&join.left, &join.right].into_iter().for_each(|side| self.source(side)),
            Source::List(sources) => sources.iter().for_each(|source| self.source(source)),
            Source::Table(_) | Source::Function { .. } => {}
        }
    }

    fn items(&mut self, items: &[Item], longest: usize) {
        let statement = self.statement;
        let spans = items.iter().filter(|item| item.alias.is_none()).map(|item| item.expr.span);
        self.labelled.extend(spans.filter(|&span| {
            statement.bytes(span).len().min(MAX_LABEL) <= longest
                && span.tokens().any(|token| statement.kind(token) == Kind::Parameter)
        }));
    }

    fn keys(&mut self, order: &OrderBy) {
        let literals = order.keys.iter().map(|key| key.expr.bare()).filter(|key| matches!(key.kind, ExprKind::Literal));
        self.sort_keys.extend(literals.map(|key| key.span.start));
    }

    fn role(&self, token: u32, context: &ExpressionContext<'_>) -> Role {
        let follows = |distance: u32, word: &str| token >= distance && self.statement.is(token - distance, word);
        let is_second = follows(3, "LIMIT") && self.statement.kind(token - 1) == Kind::Comma;
        if is_second || ["LIMIT", "OFFSET", "FIRST", "NEXT"].iter().any(|word| follows(1, word)) {
            Role::RowCount
        } else if self.sort_keys.binary_search(&token).is_ok() {
            Role::SortKey
        } else {
            context.get_role(token)
        }
    }
}

impl Dialect {
    /// Appends a string literal that a server reads as these bytes.
    pub fn push_string(&self, sql: &mut Vec<u8>, mut bytes: &[u8]) {
        let escape = if self.no_backslash_escapes { b'\'' } else { b'\\' };
        sql.push(b'\'');
        while !bytes.is_empty() {
            let length = match self.charset.hides_punctuation() {
                true => self.charset.step(bytes),
                false => memchr::memchr2(b'\'', escape, bytes).unwrap_or(bytes.len()).max(1),
            };
            let part;
            (part, bytes) = bytes.split_at(length);
            sql.extend_from_slice(part);
            if part == b"'" || part == [escape] {
                sql.extend_from_slice(part);
            }
        }
        sql.push(b'\'');
    }
}

/// The word, or else the one byte, that a statement starts with after any comments. Far cheaper than lexing it.
pub fn opening(mut text: &[u8]) -> &[u8] {
    loop {
        let end: &[u8] = match text {
            [b'/', b'*', ..] => b"*/",
            [b'#', ..] | [b'-', b'-', ..] => b"\n",
            [first, rest @ ..] if is_space(*first) => {
                text = rest;
                continue;
            }
            _ => {
                let letters = text.iter().take_while(|byte| byte.is_ascii_alphabetic()).count();
                return &text[..letters.max(1).min(text.len())];
            }
        };
        text = &text[end.len()..];
        text = memchr::memmem::find(text, end).map_or(b"", |at| &text[at + end.len()..]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Charset, Literal};

    #[test]
    fn any_bytes_stay_one_string() {
        let alphabet = [b'\'', b'\\', b'a', 0, 0x81, 0xBF, 0xE0];
        for (charset, mode) in ["utf8mb4", "latin1", "gbk", "big5", "sjis"]
            .into_iter()
            .flat_map(|charset| ["", "NO_BACKSLASH_ESCAPES"].map(|mode| (Charset::named(charset), mode)))
        {
            let dialect = Dialect::new("8.4.0", mode, charset);
            for number in 0..alphabet.len().pow(4) {
                let bytes = [1, 7, 49, 343].map(|place| alphabet[number / place % 7]);
                let mut sql = Vec::new();
                dialect.push_string(&mut sql, &bytes);
                let (statement, _) = Statement::lex(&sql, &dialect).unwrap();
                let expected = Literal::String { bytes: bytes[..].into(), charset: Some(charset) };
                assert_eq!((statement.all().end, statement.literal(statement.all())), (1, Some(expected)));
            }
        }
    }

    #[test]
    fn labels_are_kept_and_only_real_parameters_are_filled() {
        let text = b"/* ? */ SELECT ?, a-?, '?', ? b FROM t /*!50000 ORDER BY ?*/ LIMIT?,?;";
        let (statement, _) = Statement::lex(text, &Dialect::new("8.4.0", "", Charset::UTF8)).unwrap();
        let filled = Form::new(text, &statement).unwrap().fill(|_, role, sql| {
            sql.extend(format!("{role:?}").bytes());
            Ok::<_, ()>(())
        });
        assert_eq!(
            String::from_utf8(filled.unwrap()).unwrap(),
            "/* ? */ SELECT Value AS `?`, a- Arithmetic AS `a-?`, '?', Value b FROM t /*!50000 ORDER BY SortKey */ \
             LIMIT RowCount,RowCount"
        );
        assert_eq!(opening(b" /*/ a */ -- b\n# c\nKill 1"), b"Kill");
    }
}
