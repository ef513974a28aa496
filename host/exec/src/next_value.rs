//! Puts a number in place of each `NEXT VALUE FOR MYCATSEQ_name` before a statement is planned.

use std::collections::BTreeMap;
use std::io::Write;

use shardcat_plan::syntax_error;
use shardcat_sql::{Kind, Span, Statement};
use shardcat_wire::{Outcome, SqlError, code};

use crate::{Session, Sink};

const PREFIX: &str = "MYCATSEQ_";
/// `NEXT VALUE FOR` and the name.
const TOKENS: u32 = 4;

/// The first token of each use, and its sequence's name in upper case.
fn uses<'a>(statement: &'a Statement<'_>) -> impl Iterator<Item = (u32, String)> + 'a {
    let is_use = |&at: &u32| {
        statement.is(at, "NEXT")
            && statement.is(at + 1, "VALUE")
            && statement.is(at + 2, "FOR")
            && matches!(statement.kind(at + 3), Kind::Word | Kind::QuotedName)
    };
    let name = |at: u32| Some((at, statement.name(at + 3).to_uppercase().strip_prefix(PREFIX)?.to_owned()));
    statement.all().tokens().filter(is_use).filter_map(name)
}

/// Cheap, since every statement passes here.
pub(crate) fn draws_values(statement: &Statement<'_>) -> bool {
    uses(statement).next().is_some()
}

impl Session {
    pub(crate) async fn run_with_values(
        &mut self,
        statement: &Statement<'_>,
        sink: &mut dyn Sink,
    ) -> Result<Outcome, SqlError> {
        if ["CREATE", "ALTER", "EXPLAIN", "DESCRIBE", "DESC"].iter().any(|verb| statement.is(0, verb)) {
            return Err(SqlError::unsupported("NEXT VALUE FOR in DDL or EXPLAIN", "put a number in its place"));
        }
        let mut by_sequence = BTreeMap::<_, Vec<_>>::new();
        uses(statement).for_each(|(at, name)| by_sequence.entry(name).or_default().push(at));
        let mut values = Vec::new();
        for (name, places) in by_sequence {
            let failed = |code, error| SqlError::own(code, format_args!("{error:#}"));
            let sequence = self.worker.shared.control.sequences.named(&name);
            let ids = sequence.map_err(|error| failed(code::DOES_NOT_EXIST, error))?.take(places.len() as u64).await;
            values.extend(places.into_iter().zip(ids.map_err(|error| failed(code::UNKNOWN, error))?));
        }
        values.sort_unstable();
        let sql = with_values(statement, &values);
        let (mut numbered, _) = Statement::lex(&sql, &statement.dialect).map_err(syntax_error)?;
        numbered.hint = statement.hint.clone();
        self.run(&numbered, sink).await
    }
}

fn with_values(statement: &Statement<'_>, values: &[(u32, u64)]) -> Vec<u8> {
    let (mut sql, mut from) = (statement.preamble().to_vec(), 0);
    for &(at, id) in values {
        sql.extend_from_slice(statement.bytes(Span::new(from, at)));
        from = at + TOKENS;
        write!(sql, " {id} ").expect("memory takes every write");
    }
    sql.extend_from_slice(statement.bytes(Span::new(from, statement.all().end)));
    sql
}
