//! Reads the statements of the admin port.

use std::collections::BTreeMap;

use shardcat_config::Secret;

use super::operation::{Content, Load, Operation, PluginSource, Swap, TableName};
use super::task::Task;
use crate::{Reshard, Target};

#[derive(Debug, PartialEq)]
pub enum Statement {
    Operation(Operation),
    Task(Task),
    Help,
    /// `SET`, `USE` and the like, which clients send on connecting and which mean nothing here.
    Ignored,
    /// `SELECT` of variables and functions, each as it was spelled.
    Select(Vec<String>),
    /// `SHOW DATABASES` and the like.
    EmptyList,
}

#[derive(Clone, Debug, PartialEq)]
enum Token {
    Word(String),
    /// A name in backticks.
    Quoted(String),
    Text(String),
    Bytes(Vec<u8>),
    Symbol(char),
}

pub(super) type Parsed<T> = Result<T, String>;

pub fn parse(text: &str) -> Parsed<Statement> {
    let mut parser = Parser { rest: text };
    if let Some(task) = parser.task()? {
        return parser.end(Statement::Task(task));
    }
    if ["SET", "USE", "BEGIN", "COMMIT", "ROLLBACK"].iter().any(|word| parser.accept(word)) {
        return Ok(Statement::Ignored);
    }
    if parser.accept("SELECT") {
        let items = parser.rest.trim().trim_end_matches(';');
        let end = items.to_ascii_uppercase().rfind(" LIMIT ").unwrap_or(items.len());
        return Ok(Statement::Select(items[..end].split(',').map(|item| item.trim().to_owned()).collect()));
    }
    let statement = if parser.accept("HELP") {
        return Ok(Statement::Help);
    } else if parser.accept("PLUGIN") {
        Statement::Operation(parser.plugin()?)
    } else if parser.accept("VERIFY") {
        let table = if parser.accept("TABLE") { Some(parser.table()?) } else { None };
        Statement::Operation(Operation::Verify { table, repair: parser.accept("REPAIR") })
    } else if parser.accept("RESHARD") {
        Statement::Operation(Operation::Reshard(parser.reshard()?))
    } else if parser.accept("SEQUENCE") {
        let refill = parser.accept("REFILL");
        if !refill && !parser.accept("STATUS") {
            return Err(parser.expected("STATUS or REFILL"));
        }
        Statement::Operation(Operation::Sequences { name: parser.name("a sequence").ok(), refill })
    } else if !parser.accept("SHOW") {
        return Err(parser.expected("PLUGIN, VERIFY, SEQUENCE, SHOW or HELP"));
    } else if parser.accept("RESHARD") {
        Statement::Operation(Operation::Reshard(Reshard::Show))
    } else if parser.accept("PROGRESS") {
        Statement::Operation(Operation::Progress)
    } else if parser.accept("TRANSACTIONS") {
        Statement::Operation(Operation::Transactions)
    } else if parser.accept("PLUGINS") {
        Statement::Operation(Operation::ListPlugins)
    } else if ["DATABASES", "TABLES", "WARNINGS", "VARIABLES"].iter().any(|word| parser.accept(word)) {
        return Ok(Statement::EmptyList);
    } else {
        return Err(parser.expected("PLUGINS, PROGRESS or TRANSACTIONS"));
    };
    parser.end(statement)
}

#[derive(Clone, Copy)]
pub(super) struct Parser<'a> {
    rest: &'a str,
}

impl Parser<'_> {
    fn end(&mut self, statement: Statement) -> Parsed<Statement> {
        self.accept_symbol(';');
        match self.peek() {
            Ok(None) => Ok(statement),
            _ => Err(self.expected("the end of the statement")),
        }
    }

    /// Moves past `words`, which are separated by spaces, if they all come next.
    pub(super) fn accept_all(&mut self, words: &str) -> bool {
        let mut ahead = *self;
        let fits = words.split(' ').all(|word| match word.chars().next() {
            Some(symbol) if !symbol.is_alphanumeric() => ahead.accept_symbol(symbol),
            _ => ahead.accept(word),
        });
        *self = if fits { ahead } else { *self };
        fits
    }

    pub(super) fn number<T: std::str::FromStr>(&mut self, what: &str) -> Parsed<T> {
        self.take(what, |token| if let Token::Word(word) = token { word.parse().ok() } else { None })
    }

    fn plugin(&mut self) -> Parsed<Operation> {
        let (table, swap) = if self.accept("LIST") {
            return Ok(Operation::ListPlugins);
        } else if self.accept("LOAD") {
            let plugin = match self.accept("DEFAULT") {
                true => PluginSource::Default(self.name("the name of a default plugin")?),
                false => PluginSource::Component(self.content()?),
            };
            let name = if self.accept("AS") { Some(self.name("a name for the plugin")?) } else { None };
            let table = if { *self }.accept("FOR") { Some(self.for_table()?) } else { None };
            let properties = self.settings("PROPERTIES", |parser| parser.name("a value"))?;
            let files = self.settings("FILES", Self::content)?;
            let load = Load { plugin, name, properties, files };
            let Some(table) = table else { return Ok(Operation::LoadCatlet(load)) };
            (table, Swap::Load(load))
        } else if self.accept("ROLLBACK") {
            if let Some(name) = self.for_catlet()? {
                return Ok(Operation::RollBackCatlet(name));
            }
            (self.for_table()?, Swap::Rollback)
        } else if self.accept("UNLOAD") {
            if let Some(name) = self.for_catlet()? {
                return Ok(Operation::UnloadCatlet(name));
            }
            (self.for_table()?, Swap::Unload)
        } else {
            return Err(self.expected("LOAD, LIST, ROLLBACK or UNLOAD"));
        };
        let allow_misplaced = self.accept("ALLOW");
        if allow_misplaced {
            self.require("MISPLACED")?;
        }
        Ok(Operation::Swap { table, swap, allow_misplaced })
    }

    fn reshard(&mut self) -> Parsed<Reshard> {
        if self.accept("CANCEL") {
            return Ok(Reshard::Cancel);
        }
        self.require("TABLE")?;
        let table = self.table()?;
        self.require("TO")?;
        let target = self.take("a configuration in quotes", |token| match token {
            Token::Text(toml) => Some(Target::Toml(Secret::new(toml))),
            Token::Bytes(json) => serde_json::from_slice(&json).ok().map(Target::Bundle),
            _ => None,
        })?;
        let dry_run = self.accept("DRY");
        if dry_run {
            self.require("RUN")?;
        }
        let rate =
            |token| if let Token::Word(rate) = token { rate.parse().ok().filter(|&rate| rate > 0) } else { None };
        let throttle = self.accept("THROTTLE").then(|| self.take("a number of rows above 0", rate)).transpose()?;
        Ok(Reshard::Start { table, target, dry_run, throttle })
    }

    /// `FOR CATLET name`, if it comes next.
    fn for_catlet(&mut self) -> Parsed<Option<String>> {
        let mut ahead = *self;
        if !(ahead.accept("FOR") && ahead.accept("CATLET")) {
            return Ok(None);
        }
        *self = ahead;
        self.name("the name of a Catlet").map(Some)
    }

    fn for_table(&mut self) -> Parsed<TableName> {
        self.require("FOR")?;
        self.require("TABLE")?;
        self.table()
    }

    fn table(&mut self) -> Parsed<TableName> {
        let first = self.name("a table")?;
        Ok(match self.accept_symbol('.') {
            true => TableName { schema: Some(first), table: self.name("a table")? },
            false => TableName { schema: None, table: first },
        })
    }

    /// `KEYWORD (name = value, ...)`, if it comes next.
    fn settings<T>(
        &mut self,
        keyword: &str,
        value: impl Fn(&mut Self) -> Parsed<T>,
    ) -> Parsed<Option<BTreeMap<String, T>>> {
        if !self.accept(keyword) {
            return Ok(None);
        }
        self.require_symbol('(')?;
        let mut settings = BTreeMap::new();
        while !self.accept_symbol(')') {
            if !settings.is_empty() {
                self.require_symbol(',')?;
            }
            let name = self.name("a name")?;
            self.require_symbol('=')?;
            if settings.insert(name.clone(), value(self)?).is_some() {
                return Err(format!("{name} is set twice"));
            }
        }
        Ok(Some(settings))
    }

    fn content(&mut self) -> Parsed<Content> {
        self.take("a path in quotes, or bytes as x'...'", |token| match token {
            Token::Text(path) => Some(Content::Path(path.into())),
            Token::Bytes(bytes) => Some(Content::Bytes(bytes)),
            _ => None,
        })
    }

    pub(super) fn name(&mut self, what: &str) -> Parsed<String> {
        self.take(what, |token| match token {
            Token::Word(name) | Token::Quoted(name) | Token::Text(name) => Some(name),
            _ => None,
        })
    }

    pub(super) fn accept(&mut self, keyword: &str) -> bool {
        self.require(keyword).is_ok()
    }

    pub(super) fn require(&mut self, keyword: &str) -> Parsed<()> {
        self.take(keyword, |token| {
            matches!(token, Token::Word(word) if word.eq_ignore_ascii_case(keyword)).then_some(())
        })
    }

    pub(super) fn accept_symbol(&mut self, symbol: char) -> bool {
        self.require_symbol(symbol).is_ok()
    }

    pub(super) fn require_symbol(&mut self, symbol: char) -> Parsed<()> {
        self.take(&format!("'{symbol}'"), |token| (token == Token::Symbol(symbol)).then_some(()))
    }

    /// Moves on only if the next token fits.
    fn take<T>(&mut self, what: &str, fit: impl FnOnce(Token) -> Option<T>) -> Parsed<T> {
        let mut ahead = *self;
        let taken = ahead.next()?.and_then(fit).ok_or_else(|| self.expected(what))?;
        *self = ahead;
        Ok(taken)
    }

    fn peek(mut self) -> Parsed<Option<Token>> {
        self.next()
    }

    pub(super) fn expected(&self, what: &str) -> String {
        match self.rest.trim_start().chars().take(30).collect::<String>() {
            near if near.is_empty() => format!("expected {what} at the end of the statement"),
            near => format!("expected {what} near '{near}'"),
        }
    }

    fn next(&mut self) -> Parsed<Option<Token>> {
        self.skip_comments();
        let Some(first) = self.rest.chars().next() else { return Ok(None) };
        let in_word = |character: char| character.is_alphanumeric() || "_$-".contains(character);
        Ok(Some(match first {
            'x' | 'X' if self.rest[1..].starts_with('\'') => {
                let (digits, rest) = self.rest[2..].split_once('\'').ok_or("a quote is not closed")?;
                self.rest = rest;
                Token::Bytes(hex::decode(digits).map_err(|error| format!("bad x'...' literal: {error}"))?)
            }
            '\'' | '"' => Token::Text(self.quoted(first)?),
            '`' => Token::Quoted(self.quoted(first)?),
            _ if in_word(first) => {
                let (word, rest) = self.rest.split_at(self.rest.find(|next| !in_word(next)).unwrap_or(self.rest.len()));
                self.rest = rest;
                Token::Word(word.to_owned())
            }
            _ => {
                self.rest = &self.rest[first.len_utf8()..];
                Token::Symbol(first)
            }
        }))
    }

    fn skip_comments(&mut self) {
        loop {
            self.rest = self.rest.trim_start();
            let end = match self.rest {
                rest if rest.starts_with("/*") => "*/",
                rest if rest.starts_with('#') || rest.starts_with("-- ") => "\n",
                _ => return,
            };
            self.rest = self.rest.split_once(end).map_or("", |(_, rest)| rest);
        }
    }

    fn quoted(&mut self, quote: char) -> Parsed<String> {
        let mut characters = self.rest[1..].chars();
        let mut text = String::new();
        loop {
            match characters.next().ok_or("a quote is not closed")? {
                '\\' if quote != '`' => text.extend(characters.next().map(|escaped| match escaped {
                    'n' => '\n',
                    'r' => '\r',
                    't' => '\t',
                    '0' => '\0',
                    other => other,
                })),
                next if next != quote => text.push(next),
                _ if characters.as_str().starts_with(quote) => text.extend(characters.next()),
                _ => break,
            }
        }
        self.rest = characters.as_str();
        Ok(text)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn reads_a_load_as_a_person_types_it() {
        let text = "/* note */ plugin load '/tmp/it''s.wasm' for table shop.`order` properties (count = 4, zone-name = \"a b\");";
        let properties = [("count", "4"), ("zone-name", "a b")].map(|(name, value)| (name.into(), value.into()));
        let load = Load {
            plugin: PluginSource::Component(Content::Path("/tmp/it's.wasm".into())),
            name: None,
            properties: Some(properties.into()),
            files: None,
        };
        let table = TableName { schema: Some("shop".into()), table: "order".into() };
        let swap = Operation::Swap { table, swap: Swap::Load(load), allow_misplaced: false };
        assert_eq!(parse(text), Ok(Statement::Operation(swap)));
    }

    #[test]
    fn says_what_it_expected() {
        assert_eq!(parse("PLUGIN ROLLBACK orders").unwrap_err(), "expected FOR near 'orders'");
        assert_eq!(parse("VERIFY orders").unwrap_err(), "expected the end of the statement near 'orders'");
        assert_eq!(parse("PLUGIN LOAD 'a").unwrap_err(), "a quote is not closed");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn an_operation_survives_as_text(
            name in "(?s)[a-z'`\"\\\\\\x00 .é]{0,12}",
            bytes in any::<Vec<u8>>(),
            properties in proptest::option::of(proptest::collection::btree_map("(?s).{0,6}", "(?s).{0,6}", 0..3)),
            allow_misplaced in any::<bool>(),
        ) {
            let load = Load {
                plugin: PluginSource::Component(Content::Bytes(bytes)),
                name: Some(name.clone()),
                properties,
                files: Some([(name.clone(), Content::Path(name.clone().into()))].into()),
            };
            let table = TableName { schema: allow_misplaced.then(|| name.clone()), table: name };
            let operation = Operation::Swap { table, swap: Swap::Load(load), allow_misplaced };
            prop_assert_eq!(parse(&operation.to_string()), Ok(Statement::Operation(operation)));
        }

        #[test]
        fn no_text_panics(text in "(?s)(PLUGIN LOAD |VERIFY TABLE |SELECT |x')?.{0,30}") {
            let _ = parse(&text);
        }
    }
}
