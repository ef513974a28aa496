//! SET, SHOW, EXPLAIN and the statements that control a transaction.

use super::{Parsed, Parser};
use crate::Kind;
use crate::ast::{Command, ExprKind, Scope, SetItem, Show, ShowFilter, TableLock, TableName, TransactionControl};

const SERVER_FACTS: [&str; 9] = [
    "VARIABLES",
    "STATUS",
    "COLLATION",
    "CHARSET",
    "CHARACTER SET",
    "ENGINES",
    "STORAGE ENGINES",
    "PLUGINS",
    "PRIVILEGES",
];

impl Parser<'_> {
    pub(super) fn explain(&mut self) -> Parsed<Option<Command>> {
        if self.starts_query(0) || self.kind() == Kind::Open || self.is_any(&["INSERT", "REPLACE", "UPDATE", "DELETE"])
        {
            return Ok(Some(Command::Explain(self.at)));
        }
        if self.is_any(&["ANALYZE", "EXTENDED", "PARTITIONS", "FOR"]) || self.kind_ahead(1) == Kind::Equal {
            return Ok(None);
        }
        let name = self.table_name()?;
        if self.kind() != Kind::End {
            self.any_name()?;
        }
        Ok(Some(Command::Show(Show::OfTable { name, span: name.span(), create: false, filter: ShowFilter::None })))
    }

    pub(super) fn show(&mut self) -> Parsed<Option<Show>> {
        let count_only = self.is("COUNT") && self.kind_ahead(2) == Kind::Star;
        self.at += if count_only { 4 } else { 0 };
        let full = self.eat_words("FULL");
        self.eat_any(&["GLOBAL", "SESSION", "LOCAL"]);
        let errors_only = self.is("ERRORS");
        Ok(Some(if self.eat_any(&["WARNINGS", "ERRORS"]) {
            Show::Diagnostics { errors_only, count_only, limit: self.limit()? }
        } else if self.eat_any(&["DATABASES", "SCHEMAS"]) {
            Show::Databases(self.show_filter()?)
        } else if self.eat_words("TABLES") {
            Show::Tables { full, schema: self.show_schema()?, filter: self.show_filter()? }
        } else if self.eat_words("TABLE STATUS") {
            Show::TableStatus { schema: self.show_schema()?, filter: self.show_filter()? }
        } else if self.eat_any(&["CREATE TABLE", "CREATE VIEW"]) {
            let name = self.table_name()?;
            Show::OfTable { name, span: name.span(), create: true, filter: ShowFilter::None }
        } else if self.eat_any(&["COLUMNS", "FIELDS", "INDEX", "INDEXES", "KEYS"]) {
            if !self.eat_any(&["FROM", "IN"]) {
                return self.fail("FROM");
            }
            let (start, name) = (self.at, self.table_name()?);
            let name = TableName { schema: self.show_schema()?.or(name.schema), ..name };
            Show::OfTable { name, span: self.since(start), create: false, filter: self.show_filter()? }
        } else if self.eat_any(&["CREATE DATABASE", "CREATE SCHEMA"]) {
            self.eat_words("IF NOT EXISTS");
            Show::CreateDatabase(self.name()?)
        } else if self.eat_words("TRIGGERS") {
            Show::Triggers { schema: self.show_schema()?, filter: self.show_filter()? }
        } else if self.eat_any(&[
            "EVENTS",
            "FUNCTION STATUS",
            "PROCEDURE STATUS",
            "PACKAGE STATUS",
            "PACKAGE BODY STATUS",
        ]) {
            let events = self.statement.is(self.at - 1, "EVENTS");
            self.show_schema()?;
            self.show_filter().map(|_| Show::Programs { events })?
        } else if (self.is("GRANTS") && self.kind_ahead(1) == Kind::End) || self.eat_words("GRANTS FOR CURRENT_USER") {
            self.at = self.statement.all().end;
            Show::Grants
        } else if self.eat_any(&SERVER_FACTS) {
            Show::Server(self.show_filter()?)
        } else {
            return Ok(None);
        }))
    }

    pub(super) fn table_lock(&mut self) -> Parsed<TableLock> {
        let name = self.table_name()?;
        if self.eat_words("AS") || !self.is_any(&["READ", "WRITE", "LOW_PRIORITY"]) {
            self.name()?;
        }
        if self.eat_any(&["READ LOCAL", "READ"]) {
            return Ok(TableLock { name, writes: false });
        }
        self.eat_words("LOW_PRIORITY");
        self.expect_words("WRITE").map(|()| TableLock { name, writes: true })
    }

    /// Closing the servers' open tables has no effect that a client can see, other than its commit.
    pub(super) fn flush(&mut self) -> Option<Command> {
        self.eat_any(&["LOCAL", "NO_WRITE_TO_BINLOG"]);
        let commit = TransactionControl::End { commit: true, chain: false, release: false };
        (self.eat_any(&["TABLES", "TABLE"]) && self.kind() == Kind::End).then_some(Command::Transaction(commit))
    }

    fn show_schema(&mut self) -> Parsed<Option<u32>> {
        self.eat_any(&["FROM", "IN"]).then(|| self.name()).transpose()
    }

    fn show_filter(&mut self) -> Parsed<ShowFilter> {
        if self.eat_words("LIKE") {
            return self.expect(Kind::String, "a pattern").map(ShowFilter::Like);
        }
        Ok(self.clause("WHERE")?.map_or(ShowFilter::None, ShowFilter::Where))
    }

    pub(super) fn set(&mut self) -> Parsed<Option<Command>> {
        if self.is_any(&["PASSWORD", "ROLE", "DEFAULT", "STATEMENT", "RESOURCE"]) {
            return Ok(None);
        }
        let start = self.at;
        let scope = self.scope().unwrap_or(Scope::Unstated);
        if self.eat_words("TRANSACTION") {
            while self.eat(Kind::Word) || self.eat(Kind::Comma) {}
            return Ok(Some(Command::SetTransaction { scope }));
        }
        self.at = start;
        self.list(Self::set_item).map(|items| Some(Command::Set(items)))
    }

    fn scope(&mut self) -> Option<Scope> {
        if self.eat_any(&["GLOBAL", "PERSIST", "PERSIST_ONLY"]) {
            return Some(Scope::Global);
        }
        self.eat_any(&["SESSION", "LOCAL"]).then_some(Scope::Session)
    }

    fn set_item(&mut self) -> Parsed<SetItem> {
        if self.eat_any(&["NAMES", "CHARSET", "CHARACTER SET", "CHAR SET"]) {
            self.any_name()?;
            if self.eat_words("COLLATE") {
                self.any_name()?;
            }
            return Ok(SetItem::Charset);
        }
        let start = self.at;
        if self.eat(Kind::UserVariable) {
            self.assignment_operator()?;
            return Ok(SetItem::User { variable: start, value: self.expr()? });
        }
        let (scope, name) = if self.eat(Kind::SystemVariable) {
            self.statement.system_variable(start)
        } else {
            let (scope, name) = (self.scope().unwrap_or(Scope::Session), self.name()?);
            (scope, self.statement.name(name).to_ascii_lowercase())
        };
        let target = self.since(start);
        self.assignment_operator()?;
        let is_keyword = self.is_any(&["ON", "ALL", "BINARY"]) && matches!(self.kind_ahead(1), Kind::Comma | Kind::End);
        let value = if is_keyword {
            let keyword = self.advance();
            self.node(keyword, ExprKind::Literal)
        } else {
            self.expr()?
        };
        Ok(SetItem::System { scope, name, target, value })
    }

    pub(super) fn transaction_control(&mut self, first: &[u8]) -> Parsed<Option<TransactionControl>> {
        self.eat_words("WORK");
        Ok(Some(match first {
            b"BEGIN" if self.kind() == Kind::End => TransactionControl::Begin { read_only: None, snapshot: false },
            b"START" if self.eat_words("TRANSACTION") => self.start_transaction(),
            b"SAVEPOINT" => TransactionControl::Savepoint(self.savepoint()?),
            b"RELEASE" if self.eat_words("SAVEPOINT") => TransactionControl::Release(self.savepoint()?),
            b"ROLLBACK" if self.eat_words("TO") => {
                if self.kind_ahead(1) != Kind::End {
                    self.eat_words("SAVEPOINT");
                }
                TransactionControl::RollbackTo(self.savepoint()?)
            }
            b"COMMIT" | b"ROLLBACK" => {
                let chain = !self.eat_words("AND NO CHAIN") && self.eat_words("AND CHAIN");
                let release = !self.eat_words("NO RELEASE") && self.eat_words("RELEASE");
                TransactionControl::End { commit: first == b"COMMIT", chain, release }
            }
            _ => return Ok(None),
        }))
    }

    fn start_transaction(&mut self) -> TransactionControl {
        let (mut read_only, mut snapshot) = (None, false);
        loop {
            if self.eat_words("WITH CONSISTENT SNAPSHOT") {
                snapshot = true;
            } else if self.eat_words("READ ONLY") {
                read_only = Some(true);
            } else if self.eat_words("READ WRITE") {
                read_only = Some(false);
            }
            if !self.eat(Kind::Comma) {
                return TransactionControl::Begin { read_only, snapshot };
            }
        }
    }

    fn savepoint(&mut self) -> Parsed<String> {
        self.name().map(|name| self.statement.name(name))
    }
}
