//! DDL on tables. Definitions are skimmed for the tables that they name and for what could move or duplicate rows.

use super::{Parsed, Parser};
use crate::ast::{AlteredColumn, Command, Ddl, DdlKind, ForeignKey, Relation, TableName, View};
use crate::{Kind, Span};

/// What DROP, RENAME and ADD can apply to in an ALTER, other than a column.
const NOT_COLUMNS: [&str; 9] =
    ["INDEX", "KEY", "PRIMARY", "FOREIGN", "CONSTRAINT", "CHECK", "PARTITION", "SYSTEM", "PERIOD"];

fn ddl(kind: DdlKind, conditional: bool, targets: Vec<TableName>) -> Ddl {
    Ddl {
        kind,
        conditional,
        targets,
        related: Vec::new(),
        altered_columns: Vec::new(),
        new_unique_keys: Vec::new(),
        foreign_keys: Vec::new(),
        additions: Vec::new(),
        converts_text: false,
        engine: None,
        query: None,
        temporary: false,
        view: None,
    }
}

impl Parser<'_> {
    fn condition(&mut self) -> bool {
        self.eat_any(&["IF EXISTS", "IF NOT EXISTS"])
    }

    pub(super) fn create(&mut self) -> Parsed<Option<Command>> {
        if self.eat_any(&["DATABASE", "SCHEMA"]) {
            let (if_not_exists, name) = (self.condition(), self.name()?);
            self.at = self.statement.all().end;
            return Ok(Some(Command::CreateDatabase { name, if_not_exists }));
        }
        let replaces = self.eat_words("OR REPLACE");
        if let Some(view) = self.view(replaces)? {
            return Ok(Some(view));
        }
        let temporary = self.eat_words("TEMPORARY");
        if !self.eat_words("TABLE") {
            let unique = self.eat_words("UNIQUE");
            self.eat_any(&["FULLTEXT", "SPATIAL"]);
            return self.index(unique);
        }
        let mut ddl = Ddl { temporary, ..ddl(DdlKind::Create, self.condition(), vec![self.table_name()?]) };
        if self.is("LIKE") || (self.kind() == Kind::Open && self.is_ahead(1, "LIKE")) {
            self.eat(Kind::Open);
            self.at += 1;
            ddl.related.push((Relation::Like, self.table_name()?));
        }
        Ok(self.skim_definition(&mut ddl, false)?.then_some(Command::Ddl(ddl)))
    }

    /// The algorithm, the definer and the check option are passed over: a view runs as its reader, and is not written.
    fn view(&mut self, replaces: bool) -> Parsed<Option<Command>> {
        let has_options = self.is_any(&["ALGORITHM", "DEFINER", "SQL"]);
        let is_kind = |&token: &u32| {
            ["VIEW", "TRIGGER", "PROCEDURE", "FUNCTION", "EVENT"].iter().any(|word| self.statement.is(token, word))
        };
        let kind = (self.at..self.at + if has_options { 16 } else { 1 }).find(is_kind);
        let Some(kind) = kind.filter(|&kind| self.statement.is(kind, "VIEW")) else { return Ok(None) };
        self.at = kind + 1;
        let mut ddl = ddl(DdlKind::Create, self.condition(), vec![self.table_name()?]);
        let start = self.at;
        if self.kind() == Kind::Open {
            self.parenthesized_list(Self::name)?;
        }
        let columns = self.since(start);
        self.expect_words("AS")?;
        ddl.view = Some(View { replaces, columns, query: self.query()? }.into());
        self.eat_any(&["WITH CHECK OPTION", "WITH CASCADED CHECK OPTION", "WITH LOCAL CHECK OPTION"]);
        Ok(Some(Command::Ddl(ddl)))
    }

    /// CREATE INDEX and DROP INDEX.
    fn index(&mut self, unique: bool) -> Parsed<Option<Command>> {
        if !self.eat_words("INDEX") {
            return Ok(None);
        }
        while !self.is("ON") && self.kind() != Kind::End {
            self.at += 1;
        }
        self.expect_words("ON")?;
        let mut ddl = ddl(DdlKind::Alter, false, vec![self.table_name()?]);
        ddl.new_unique_keys.extend(unique.then(|| self.key_columns()));
        Ok(self.skim_definition(&mut ddl, false)?.then_some(Command::Ddl(ddl)))
    }

    pub(super) fn alter(&mut self) -> Parsed<Option<Command>> {
        self.eat_words("ONLINE");
        if !self.eat_words("TABLE") {
            return self.view(true);
        }
        let mut ddl = ddl(DdlKind::Alter, self.condition(), vec![self.table_name()?]);
        if self.eat_words("WAIT") {
            self.expect(Kind::Integer, "seconds")?;
        }
        self.eat_words("NOWAIT");
        while self.kind() != Kind::End {
            self.alteration(&mut ddl)?;
            if !self.skim_definition(&mut ddl, true)? {
                return Ok(None);
            }
        }
        Ok(Some(Command::Ddl(ddl)))
    }

    /// The start of one of an ALTER's comma-separated parts.
    fn alteration(&mut self, ddl: &mut Ddl) -> Parsed<()> {
        if self.is("RENAME") && !["COLUMN", "INDEX", "KEY"].iter().any(|word| self.is_ahead(1, word)) {
            self.at += 1;
            self.eat_any(&["TO", "AS"]);
            ddl.related.push((Relation::NewName, self.table_name()?));
            return Ok(());
        }
        ddl.converts_text |= self.is("CONVERT") && self.is_ahead(1, "TO");
        ddl.additions.extend(self.is("ADD").then(|| Span::new(self.at, self.end_of_part())));
        let (modifies, changes) = (self.is("MODIFY"), self.is("CHANGE"));
        if !self.eat_any(&["MODIFY", "CHANGE", "DROP", "RENAME"]) || self.eat_any(&NOT_COLUMNS) {
            return Ok(());
        }
        self.eat_words("COLUMN");
        self.condition();
        let name = self.any_name()?;
        let same_name = |new| self.statement.name(new).eq_ignore_ascii_case(&self.statement.name(name));
        let start = if changes { same_name(self.at).then_some(self.at + 1) } else { modifies.then_some(self.at) };
        let definition = start.map(|start| Span::new(start, self.end_of_part()));
        ddl.altered_columns.push(AlteredColumn { name, definition });
        Ok(())
    }

    /// The next comma outside parentheses, or the end.
    fn end_of_part(&self) -> u32 {
        let mut depth = 0;
        let ends = |&token: &u32| {
            let kind = self.statement.kind(token);
            depth += i32::from(kind == Kind::Open) - i32::from(kind == Kind::Close);
            kind == Kind::Comma && depth <= 0
        };
        (self.at..self.statement.all().end).find(ends).unwrap_or(self.statement.all().end)
    }

    /// Reads to the end, or past one part of an ALTER. False if it finds what the proxy cannot follow: an exchange with
    /// another table, or an engine option that reaches other tables or files.
    fn skim_definition(&mut self, ddl: &mut Ddl, one_part: bool) -> Parsed<bool> {
        let end = if one_part { self.end_of_part() } else { self.statement.all().end };
        let (mut depth, mut column) = (0, self.at + 1 + u32::from(self.is_ahead(1, "COLUMN")));
        // MODIFY and CHANGE have read their column's name already.
        column =
            ddl.altered_columns.last().map(|altered| altered.name).filter(|name| name + 1 == self.at).unwrap_or(column);
        while self.at < end {
            let is_option = self.is_any(&["UNION", "CONNECTION"]) && self.kind_ahead(1) != Kind::Word;
            if ddl.kind == DdlKind::Create && depth == 0 && self.at_filling() {
                let definition_end = self.at;
                self.eat_any(&["IGNORE", "REPLACE"]);
                self.eat_words("AS");
                ddl.query = Some((definition_end, self.query()?.into()));
                return Ok(true);
            } else if is_option
                || self.is_any(&["SELECT", "TABLE"])
                || self.eat_any(&["DATA DIRECTORY", "INDEX DIRECTORY"])
            {
                return Ok(false);
            } else if self.is("REFERENCES") {
                self.references(ddl, vec![column])?;
            } else if self.eat_words("FOREIGN KEY") {
                let columns = self.key_columns();
                self.at = (self.at..end).find(|&token| self.statement.is(token, "REFERENCES")).unwrap_or(end);
                self.references(ddl, columns)?;
            } else if one_part && self.eat_any(&["UNIQUE", "PRIMARY"]) {
                let is_listed = ["UNIQUE", "PRIMARY", "CONSTRAINT"].iter().any(|word| self.statement.is(column, word));
                ddl.new_unique_keys.push(if is_listed { self.key_columns() } else { vec![column] });
            } else if depth == 0 && self.is("ENGINE") && column != self.at {
                ddl.engine = Some(self.at + 1 + u32::from(self.kind_ahead(1) == Kind::Equal));
                self.at += 1;
            } else {
                depth += i32::from(self.kind() == Kind::Open) - i32::from(self.kind() == Kind::Close);
                if depth == 1 && !one_part && matches!(self.kind(), Kind::Comma | Kind::Open) {
                    column = self.at + 1;
                }
                self.at += 1;
            }
        }
        self.eat(Kind::Comma);
        Ok(true)
    }

    /// At the query of a CREATE TABLE, or at the words that introduce it.
    fn at_filling(&self) -> bool {
        let mut ahead = u32::from(self.is_any(&["IGNORE", "REPLACE"]));
        ahead += u32::from(self.is_ahead(ahead, "AS"));
        while self.kind_ahead(ahead) == Kind::Open {
            ahead += 1;
        }
        self.is_ahead(ahead, "SELECT") || (self.is_ahead(ahead, "WITH") && !self.is_ahead(ahead + 1, "SYSTEM"))
    }

    fn references(&mut self, ddl: &mut Ddl, columns: Vec<u32>) -> Parsed<()> {
        self.expect_words("REFERENCES")?;
        ddl.related.push((Relation::References, self.table_name()?));
        let referred = if self.kind() == Kind::Open { self.parenthesized_list(Self::name)? } else { columns.clone() };
        let mut key =
            ForeignKey { columns: columns.into_iter().zip(referred).collect(), clears: false, cascades_updates: false };
        self.eat_any(&["MATCH FULL", "MATCH PARTIAL", "MATCH SIMPLE"]);
        while self.is("ON") {
            let on_update = self.is_ahead(1, "UPDATE");
            self.at += 2;
            key.clears |= self.eat_any(&["SET NULL", "SET DEFAULT"]);
            key.cascades_updates |= self.eat_words("CASCADE") && on_update;
            self.eat_any(&["RESTRICT", "NO ACTION"]);
        }
        ddl.foreign_keys.push(key);
        Ok(())
    }

    /// The columns in the key definition that follows, up to any prefix or expression. It does not move past them.
    fn key_columns(&self) -> Vec<u32> {
        let kind = |token| self.statement.kind(token);
        let open = (self.at..self.at + 8).find(|&token| matches!(kind(token), Kind::Open | Kind::Comma));
        let Some(open) = open.filter(|&open| kind(open) == Kind::Open) else { return Vec::new() };
        (open + 1..self.statement.all().end)
            .take_while(|&token| kind(token) != Kind::Close)
            .filter(|&token| matches!(kind(token - 1), Kind::Open | Kind::Comma) && kind(token) != Kind::Integer)
            .collect()
    }

    pub(super) fn drop(&mut self) -> Parsed<Option<Command>> {
        let temporary = self.eat_words("TEMPORARY");
        if !self.eat_any(&["TABLE", "TABLES", "VIEW"]) {
            return self.index(false);
        }
        let ddl = Ddl { temporary, ..ddl(DdlKind::Drop, self.condition(), self.list(Self::table_name)?) };
        self.eat_any(&["RESTRICT", "CASCADE"]);
        Ok(Some(Command::Ddl(ddl)))
    }

    pub(super) fn maintain(&mut self) -> Parsed<Option<Command>> {
        self.eat_any(&["NO_WRITE_TO_BINLOG", "LOCAL"]);
        if !self.eat_any(&["TABLE", "TABLES"]) {
            return Ok(None);
        }
        let ddl = ddl(DdlKind::Maintain, false, self.list(Self::table_name)?);
        // No option names a table.
        self.at = self.statement.all().end;
        Ok(Some(Command::Ddl(ddl)))
    }

    pub(super) fn truncate(&mut self) -> Parsed<Command> {
        self.eat_words("TABLE");
        Ok(Command::Ddl(ddl(DdlKind::Truncate, false, vec![self.table_name()?])))
    }

    pub(super) fn rename(&mut self) -> Parsed<Option<Command>> {
        if !self.eat_any(&["TABLE", "TABLES"]) {
            return Ok(None);
        }
        let mut ddl = ddl(DdlKind::Rename, self.condition(), Vec::new());
        self.list(|parser| {
            ddl.targets.push(parser.table_name()?);
            parser.expect_words("TO")?;
            parser.table_name().map(|name| ddl.related.push((Relation::NewName, name)))
        })?;
        Ok(Some(Command::Ddl(ddl)))
    }
}
