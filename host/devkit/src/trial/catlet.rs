//! What a Catlet does with a statement, against a stand-in for the database.

use std::collections::HashMap;
use std::io::Write;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result};
use shardcat_plugin::catlet::{Analysis, Catlet, Column, Decision, Error, Host, Outcome, Query, Rows, Select, Setup};
use shardcat_plugin::catlet::{Statement, Target, Value};
use shardcat_plugin::{Plugin, PluginError};

use super::stand_in::Answer;
use super::{Trial, microseconds};

const DEFAULT_STATEMENT: &str = "SELECT id, name FROM t";
const LONGEST_TRANSCRIPT: usize = 40;

pub(super) async fn run(trial: &Trial, plugin: &Plugin, out: &mut impl Write) -> Result<()> {
    let catlet =
        Catlet::new(plugin, Setup { properties: trial.properties.clone(), nodes: trial.node_names().collect() })?;
    writeln!(out, "configure:   ok")?;
    let default = [DEFAULT_STATEMENT.to_owned()];
    for sql in if trial.statements.is_empty() { &default } else { &trial.statements[..] } {
        let verb = Answer::to(sql)?.verb;
        let verb = verb.with_context(|| format!("a Catlet gets only queries, writes and DDL, and not: {sql}"))?;
        let statement = Arc::new(Statement { sql: sql.clone(), verb, user: "app".into(), schema: "app".into() });
        writeln!(out, "statement:   {sql}")?;
        let mut session = Session { sql, transcript: Some(Vec::new()), width: 0, answers: HashMap::new() };
        let outcome = session.serve(&catlet, &statement).await;
        session.transcript.take().iter().flatten().try_for_each(|line| writeln!(out, "  {line}"))?;
        outcome?;
        let time = microseconds(async || Ok(session.serve(&catlet, &statement).await?)).await?;
        writeln!(out, "  time:      {time:.2} µs")?;
    }
    Ok(())
}

/// An analysis needs the tables' definitions, which only servers have.
struct NoAnalysis;

impl Analysis for NoAnalysis {
    fn analyze(&mut self) -> Option<Select> {
        None
    }

    fn values_of(&mut self, _column: &str) -> Option<Vec<Value>> {
        None
    }
}

struct Session<'a> {
    /// The client's statement.
    sql: &'a str,
    /// None while it is timed.
    transcript: Option<Vec<String>>,
    /// Of the reply.
    width: usize,
    /// By their SQL, to keep parsing out of the Catlet's time.
    answers: HashMap<String, Result<Rc<Answer>, Error>>,
}

impl Session<'_> {
    async fn serve(&mut self, catlet: &Catlet, statement: &Arc<Statement>) -> Result<(), PluginError> {
        let outcome = match catlet.route(statement, &mut NoAnalysis).await? {
            Ok(Decision::Take) => {
                self.note("route", || "take".into());
                catlet.process(statement, &mut NoAnalysis, self).await?
            }
            Ok(decision) => {
                self.note("route", || match &decision {
                    Decision::Forward(targets) => format!("forward to {}", show_targets(targets)),
                    _ => "decline".into(),
                });
                return Ok(());
            }
            Err(error) => Err(error),
        };
        match outcome {
            Err(error) => self.note("error", || error.message),
            Ok(outcome) if self.width == 0 => self.note("reply", || format!("OK, {} affected", outcome.affected_rows)),
            Ok(_) => {}
        }
        Ok(())
    }

    fn note(&mut self, label: &str, text: impl FnOnce() -> String) {
        let Some(lines) = &mut self.transcript else { return };
        if lines.len() < LONGEST_TRANSCRIPT || matches!(label, "error" | "reply") {
            lines.push(format!("{:<11}{}", format!("{label}:"), text()));
        } else if lines.len() == LONGEST_TRANSCRIPT {
            lines.push("...".into());
        }
    }
}

struct Cursor {
    answer: Result<Rc<Answer>, Error>,
    is_fetched: bool,
}

type Reply<T> = Result<Result<T, Error>, PluginError>;

impl Host for Session<'_> {
    type Cursor = Cursor;
    type Failure = PluginError;

    fn query(&mut self, query: Query, parameters: &[Value]) -> Result<Cursor, PluginError> {
        let sql = match &query {
            Query::Logical(sql) => Some(sql),
            Query::OnNodes(targets) => targets.iter().find_map(|target| target.sql.as_ref()),
        };
        let sql = sql.map_or(self.sql, String::as_str);
        let syntax_error = |message| Error { code: 1064, state: "42000".into(), message };
        let parse = || Answer::to(sql).map(Rc::new).map_err(|error| syntax_error(error.to_string()));
        let answer = self.answers.entry(sql.into()).or_insert_with(parse).clone();
        self.note("query", || {
            let query = match query {
                Query::Logical(sql) => sql,
                Query::OnNodes(targets) => format!("on {}", show_targets(&targets)),
            };
            if parameters.is_empty() { query } else { format!("{query} with {parameters:?}").replace("Value::", "") }
        });
        Ok(Cursor { answer, is_fetched: false })
    }

    async fn columns(&mut self, cursor: &mut Cursor) -> Reply<Vec<Column>> {
        Ok(cursor.answer.clone().map(|answer| answer.columns.clone()))
    }

    async fn fetch(&mut self, cursor: &mut Cursor) -> Reply<Rows> {
        let is_first = !std::mem::replace(&mut cursor.is_fetched, true);
        let none = || Rows { lengths: Vec::new(), data: Vec::new() };
        Ok(cursor.answer.clone().map(|answer| if is_first { answer.rows() } else { none() }))
    }

    async fn finish(&mut self, cursor: Cursor) -> Reply<Outcome> {
        Ok(cursor.answer.map(|answer| Outcome { affected_rows: answer.columns.is_empty().into(), insert_id: 0 }))
    }

    async fn send_columns(&mut self, columns: &[Column]) -> Result<(), PluginError> {
        self.width = columns.len();
        self.note("columns", || columns.iter().map(|column| &*column.label).collect::<Vec<_>>().join(" | "));
        Ok(())
    }

    async fn send_rows(&mut self, lengths: &[i32], mut data: &[u8]) -> Result<(), PluginError> {
        for row in lengths.chunks(self.width) {
            let cell = |&length| usize::try_from(length).ok().and_then(|length| data.split_off(..length));
            let cells = row.iter().map(cell).map(|cell| String::from_utf8_lossy(cell.unwrap_or(b"NULL")));
            self.note("row", || cells.collect::<Vec<_>>().join(" | "));
        }
        Ok(())
    }
}

fn show_targets(targets: &[Target]) -> String {
    let show = |Target { node, sql }: &Target| sql.as_ref().map_or(node.clone(), |sql| format!("{node} ({sql})"));
    targets.iter().map(show).collect::<Vec<_>>().join(", ")
}
