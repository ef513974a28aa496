//! The statements that are about clients' connections and not about data, which the listener answers itself.

use shardcat_exec::{Session, Sink};
use shardcat_sql::{Dialect, Span, Statement, opening};
use shardcat_wire::{Outcome, SqlError, Value, code};

use crate::processes::{Process, Processes, Signal, Viewer};

const OPENINGS: [&[u8]; 6] = [b"KILL", b"SHOW", b"PREPARE", b"EXECUTE", b"DEALLOCATE", b"DROP"];

pub struct OwnStatement<'a> {
    pub statement: Statement<'a>,
    /// The statements after it.
    pub rest: &'a [u8],
}

pub fn syntax_error(expected: &str) -> SqlError {
    SqlError::new(code::SYNTAX, format!("You have an error in your SQL syntax; shardcat: expected {expected}"))
}

impl<'a> OwnStatement<'a> {
    /// Looks at the first statement of `text`.
    #[inline]
    pub fn recognize(text: &'a [u8], dialect: &Dialect) -> Option<Box<Self>> {
        let word = opening(text);
        OPENINGS.iter().find(|opening| word.eq_ignore_ascii_case(opening))?;
        let (statement, rest) = Statement::lex(text, dialect).ok()?;
        let own = Self { statement, rest };
        let is_list = own.is(&["SHOW", "PROCESSLIST"]) || own.is(&["SHOW", "FULL", "PROCESSLIST"]);
        (is_list || own.statement.is(0, "KILL") || own.is_about_prepared()).then(|| own.into())
    }

    fn is(&self, words: &[&str]) -> bool {
        self.statement.all().end as usize == words.len()
            && words.iter().zip(0..).all(|(word, token)| self.statement.is(token, word))
    }

    pub fn is_about_prepared(&self) -> bool {
        ["PREPARE", "EXECUTE", "DEALLOCATE"].iter().any(|word| self.statement.is(0, word))
            || (self.statement.is(0, "DROP") && self.statement.is(1, "PREPARE"))
    }

    /// What a KILL asks for, and the expression that says of whom.
    fn kill(&self) -> (Signal, Span) {
        let statement = &self.statement;
        let (signal, start) = match statement.is(1, "QUERY") {
            true => (Signal::Interrupt, 2),
            false => (Signal::Close, 1 + u32::from(statement.is(1, "CONNECTION"))),
        };
        (signal, Span::new(start, statement.all().end))
    }

    /// Runs KILL or SHOW PROCESSLIST for a client.
    pub async fn administer(
        &self,
        session: &mut Session,
        process: &Process,
        sink: &mut dyn Sink,
    ) -> Result<Outcome, SqlError> {
        let (signal, target) = self.kill();
        let (processes, viewer) = (process.others(), Viewer::Client(process));
        let result = match self.statement.is(0, "KILL") && target.tokens().len() > 1 {
            true => session.values_of(self.statement.bytes(target)).await.and_then(|id| match id.values()[..] {
                [Value::Uint(id)] => processes.kill(id, signal, viewer),
                _ => Err(syntax_error("a connection's id")),
            }),
            false => self.answer(processes, viewer, sink).await,
        };
        session.conclude(result)
    }

    /// As [`administer`](Self::administer), without a session to evaluate an expression in.
    pub async fn answer(
        &self,
        processes: &Processes,
        viewer: Viewer<'_>,
        sink: &mut (impl Sink + ?Sized),
    ) -> Result<Outcome, SqlError> {
        if self.statement.is(0, "SHOW") {
            return processes.list(viewer, self.statement.is(1, "FULL"), sink).await;
        }
        let (signal, target) = self.kill();
        // PDO binds the id as a string.
        let id = (target.tokens().len() == 1).then(|| self.statement.name(target.start).parse().ok());
        processes.kill(id.flatten().ok_or_else(|| syntax_error("a connection's id"))?, signal, viewer)
    }
}
