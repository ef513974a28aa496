//! Recursive descent over tokens. It accepts more than a server does, and leaves the last word on syntax to it.

mod ddl;
mod dml;
mod expression;
mod keywords;
mod load;
mod query;
mod session;
mod source;

use crate::ast::{Command, TableName};
use crate::{Kind, Span, Statement, SyntaxError};

/// How deeply parentheses, calls, subqueries and joins may nest.
pub const MAX_NESTING: usize = 200;

type Parsed<T> = Result<T, SyntaxError>;

/// Parses the tokens from `start` to the end.
pub fn parse(statement: &Statement<'_>, start: u32) -> Parsed<Command> {
    let mut parser = Parser { statement, at: start, depth: 0 };
    let command = parser.command()?;
    match command {
        Command::Other(_) | Command::Explain(_) => Ok(command),
        _ => parser.expect(Kind::End, "the end of the statement").map(|_| command),
    }
}

struct Parser<'a> {
    statement: &'a Statement<'a>,
    at: u32,
    depth: usize,
}

impl Parser<'_> {
    fn command(&mut self) -> Parsed<Command> {
        if self.kind() == Kind::End {
            return Ok(Command::Empty);
        }
        if self.starts_query(0) || self.kind() == Kind::Open {
            return self.query().map(|query| Command::Query(query.into()));
        }
        let start = self.at;
        let first = self.statement.token(start).to_ascii_uppercase();
        self.at += 1;
        let known = match &first[..] {
            b"INSERT" | b"REPLACE" => Some(Command::Insert(self.insert(first == b"REPLACE")?.into())),
            b"UPDATE" => Some(Command::Change(self.update()?.into())),
            b"DELETE" => Some(Command::Change(self.delete()?.into())),
            b"DO" => Some(Command::Do(self.list(Self::expr)?)),
            b"CALL" => {
                let procedure = self.table_name()?;
                let arguments =
                    if self.kind() == Kind::Open { self.parenthesized_list(Self::expr)? } else { Vec::new() };
                Some(Command::Call { procedure, arguments })
            }
            b"CREATE" => self.create()?,
            b"ALTER" => self.alter()?,
            b"DROP" => self.drop()?,
            b"LOAD" => self.load()?.map(|load| Command::Load(load.into())),
            b"LOCK" if self.eat_any(&["TABLE", "TABLES"]) => Some(Command::Lock(self.list(Self::table_lock)?)),
            b"UNLOCK" if self.eat_any(&["TABLE", "TABLES"]) => Some(Command::Lock(Vec::new())),
            b"FLUSH" => self.flush(),
            b"TRUNCATE" => Some(self.truncate()?),
            b"ANALYZE" | b"CHECK" | b"OPTIMIZE" => self.maintain()?,
            b"RENAME" => self.rename()?,
            b"EXPLAIN" | b"DESCRIBE" | b"DESC" => self.explain()?,
            b"SHOW" => self.show()?.map(Command::Show),
            b"SET" => self.set()?,
            b"USE" => Some(Command::Use(self.name()?)),
            b"BEGIN" | b"START" | b"COMMIT" | b"ROLLBACK" | b"SAVEPOINT" | b"RELEASE" => {
                self.transaction_control(&first)?.map(Command::Transaction)
            }
            _ if keywords::starts_statement(&first) => None,
            _ => return Err(self.statement.error_at(start, "expected a statement")),
        };
        Ok(known.unwrap_or_else(|| {
            let words = (start..start + 3).take_while(|&token| self.statement.kind(token) == Kind::Word).count();
            Command::Other(Span::new(start, start + words as u32))
        }))
    }

    fn kind(&self) -> Kind {
        self.kind_ahead(0)
    }

    fn kind_ahead(&self, ahead: u32) -> Kind {
        self.statement.kind(self.at + ahead)
    }

    fn is(&self, keyword: &str) -> bool {
        self.is_ahead(0, keyword)
    }

    fn is_ahead(&self, ahead: u32, keyword: &str) -> bool {
        self.statement.is(self.at + ahead, keyword)
    }

    fn is_any(&self, keywords: &[&str]) -> bool {
        keywords.iter().any(|keyword| self.is(keyword))
    }

    /// Moves past the current token and returns it.
    fn advance(&mut self) -> u32 {
        self.at += 1;
        self.at - 1
    }

    fn eat(&mut self, kind: Kind) -> bool {
        let found = self.kind() == kind;
        self.at += u32::from(found);
        found
    }

    /// Moves past `words`, which are separated by spaces, if they all come next.
    fn eat_words(&mut self, words: &str) -> bool {
        let found = words.split(' ').zip(0..).all(|(word, ahead)| self.is_ahead(ahead, word));
        self.at += if found { words.split(' ').count() as u32 } else { 0 };
        found
    }

    fn eat_any(&mut self, choices: &[&str]) -> bool {
        choices.iter().any(|words| self.eat_words(words))
    }

    fn expect(&mut self, kind: Kind, what: &str) -> Parsed<u32> {
        if self.kind() == kind { Ok(self.advance()) } else { self.fail(what) }
    }

    fn expect_words(&mut self, words: &str) -> Parsed<()> {
        if self.eat_words(words) { Ok(()) } else { self.fail(words) }
    }

    fn fail<T>(&self, expected: &str) -> Parsed<T> {
        Err(self.statement.error_at(self.at, format!("expected {expected}")))
    }

    fn since(&self, start: u32) -> Span {
        Span::new(start, self.at)
    }

    fn descend(&mut self) -> Parsed<()> {
        self.depth += 1;
        if self.depth > MAX_NESTING {
            return Err(self.statement.error_at(self.at, format!("the statement nests more than {MAX_NESTING} deep")));
        }
        Ok(())
    }

    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        let depth = self.depth;
        self.descend()?;
        let parsed = parse(self);
        self.depth = depth;
        parsed
    }

    fn list<T>(&mut self, mut parse: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = vec![parse(self)?];
        while self.eat(Kind::Comma) {
            items.push(parse(self)?);
        }
        Ok(items)
    }

    fn parenthesized<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        self.expect(Kind::Open, "(")?;
        let inside = self.nested(parse)?;
        self.expect(Kind::Close, ")").map(|_| inside)
    }

    /// A list in parentheses, which may be empty.
    fn parenthesized_list<T>(&mut self, parse: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        self.parenthesized(|parser| if parser.kind() == Kind::Close { Ok(Vec::new()) } else { parser.list(parse) })
    }

    fn at_name(&self) -> bool {
        match self.kind() {
            Kind::Name | Kind::QuotedName => true,
            Kind::Word => !keywords::is_reserved(self.statement.token(self.at)),
            _ => false,
        }
    }

    fn name(&mut self) -> Parsed<u32> {
        if self.at_name() { Ok(self.advance()) } else { self.fail("a name") }
    }

    /// A name where a keyword or a string would do as well, such as a collation's.
    fn any_name(&mut self) -> Parsed<u32> {
        if matches!(self.kind(), Kind::Word | Kind::String) { Ok(self.advance()) } else { self.name() }
    }

    fn table_name(&mut self) -> Parsed<TableName> {
        let first = self.name()?;
        if self.kind() == Kind::Dot && self.kind_ahead(1) != Kind::Star {
            self.at += 1;
            return Ok(TableName { schema: Some(first), table: self.any_name()? });
        }
        Ok(TableName { schema: None, table: first })
    }
}
