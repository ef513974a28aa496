//! PREPARE, EXECUTE and DEALLOCATE PREPARE.

use std::rc::Rc;

use shardcat_exec::Prepared;
use shardcat_sql::{Kind, Span, Statement};
use shardcat_wire::{Outcome, SqlError, Value, code};

use super::{Statements, unknown_statement, wrong_arguments};
use crate::client::Client;
use crate::own::{OwnStatement, syntax_error};

impl Statements {
    fn forget(&mut self, name: &str) -> Option<Rc<Prepared>> {
        self.by_name.remove(name).inspect(|prepared| self.bytes -= prepared.size())
    }
}

fn name_at(statement: &Statement<'_>, token: u32) -> Result<String, SqlError> {
    let is_name = matches!(statement.kind(token), Kind::Word | Kind::QuotedName) && statement.token(token).len() <= 256;
    is_name.then(|| statement.name(token).to_lowercase()).ok_or_else(|| syntax_error("the statement's name"))
}

impl Client {
    pub async fn run_named(&mut self, statement: &Statement<'_>) -> Result<Outcome, SqlError> {
        if !statement.is(0, "EXECUTE") {
            let result = match statement.is(0, "PREPARE") {
                true => self.prepare_named(statement).await,
                false => self.deallocate(statement),
            };
            return self.session.conclude(result);
        }
        let (prepared, sql) = match self.bind_named(statement).await {
            Ok(bound) => bound,
            Err(error) => return self.session.conclude(Err(error)),
        };
        match OwnStatement::recognize(&sql, &self.session.dialect()) {
            Some(own) => own.administer(&mut self.session, &self.process, &mut self.reply).await,
            None => self.session.run_bound(&prepared, &sql, &mut self.reply).await,
        }
    }

    async fn prepare_named(&mut self, statement: &Statement<'_>) -> Result<Outcome, SqlError> {
        let name = name_at(statement, 1)?;
        if !statement.is(2, "FROM") {
            return Err(syntax_error("FROM"));
        }
        // Also if the new one fails.
        self.statements.forget(&name);
        let prepared = self.prepare_value(statement, Span::new(3, statement.all().end)).await?;
        self.statements.admit(&prepared)?;
        self.statements.by_name.insert(name, prepared);
        Ok(Outcome { info: b"Statement prepared".into(), ..Outcome::default() })
    }

    async fn prepare_value(&mut self, statement: &Statement<'_>, source: Span) -> Result<Rc<Prepared>, SqlError> {
        match self.session.values_of(statement.bytes(source)).await?.values()[..] {
            [Value::Text(text) | Value::Binary(text)] => self.prepare_text(text).await,
            _ => Err(SqlError::own(code::SYNTAX, "the statement to prepare must be a string")),
        }
    }

    fn deallocate(&mut self, statement: &Statement<'_>) -> Result<Outcome, SqlError> {
        if !statement.is(1, "PREPARE") || statement.all().end != 3 {
            return Err(syntax_error("PREPARE and a name"));
        }
        let name = name_at(statement, 2)?;
        let forgotten = self.statements.forget(&name).map(|_| Outcome::default());
        forgotten.ok_or_else(|| unknown_statement(name, "DEALLOCATE PREPARE"))
    }

    async fn bind_named(&mut self, statement: &Statement<'_>) -> Result<(Rc<Prepared>, Vec<u8>), SqlError> {
        let (end, mut depth) = (statement.all().end, 0);
        let starts_values = |&token: &u32| {
            depth += i32::from(statement.kind(token) == Kind::Open) - i32::from(statement.kind(token) == Kind::Close);
            depth == 0 && statement.is(token, "USING")
        };
        let using = (2..end).find(starts_values).unwrap_or(end);
        let prepared = if using == 2 {
            let name = name_at(statement, 1)?;
            self.statements.by_name.get(&name).cloned().ok_or_else(|| unknown_statement(name, "EXECUTE"))?
        } else if statement.is(1, "IMMEDIATE") && statement.dialect.mariadb {
            self.prepare_value(statement, Span::new(2, using)).await?
        } else {
            return Err(syntax_error("a name, and then USING or nothing"));
        };
        let evaluated = match using < end {
            true => Some(self.session.values_of(statement.bytes(Span::new(using + 1, end))).await?),
            false => None,
        };
        let values = evaluated.as_ref().map(|evaluated| evaluated.values()).unwrap_or_default();
        if values.len() != prepared.parameters() {
            return Err(wrong_arguments("EXECUTE"));
        }
        self.session.bind(&prepared, &values).map(|sql| (prepared, sql))
    }
}
