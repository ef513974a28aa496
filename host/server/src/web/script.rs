//! Runs the SQL page's statements in a session that lasts for one request, so that no open tab holds a lock.

use std::net::SocketAddr;
use std::pin::pin;
use std::rc::Rc;
use std::time::Instant;

use hyper::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};
use shardcat_cluster::{Errand, interrupted};
use shardcat_exec::{Identity, Session};
use shardcat_sql::Statement;
use shardcat_wire::{Outcome, SqlError, StatusFlags};
use tokio::sync::oneshot;

use super::http::Refusal;
use super::results::Results;
use crate::client::{Host, stop};
use crate::login::UTF8MB4_GENERAL_CI;
use crate::own::OwnStatement;
use crate::processes::{Process, Signal};
use crate::workers::Inbox;

const MAX_STATEMENTS: usize = 1000;

#[derive(Deserialize)]
pub struct Script {
    schema: Option<String>,
    sql: String,
    /// Each statement is explained, and none is run.
    #[serde(default)]
    explain: bool,
}

/// Dropping the future stops the script, as KILL does.
pub async fn run(worker: &Inbox, user: String, address: SocketAddr, script: Script) -> Result<Value, Refusal> {
    let (sender, answer) = oneshot::channel();
    worker.run(move |host| supervise(host, user, address, script, sender));
    answer.await.map_err(|_| Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, "the script was lost; see the log"))
}

async fn supervise(
    host: Rc<Host>,
    user: String,
    address: SocketAddr,
    script: Script,
    mut answer: oneshot::Sender<Value>,
) {
    let process = host.gate.processes.add(address);
    process.set_user(&user);
    let (connection_id, collation) = (process.id, UTF8MB4_GENERAL_CI);
    let identity = Identity { user, host: address.ip().to_string(), connection_id, collation, found_rows: false };
    let (mut session, mut results) = (Session::new(host.worker.clone(), identity), Results::default());
    let errand = Rc::<Errand>::default();
    process.end(script.schema.as_deref(), false);
    process.begin("Query");
    let outcome = {
        let mut work = pin!(errand.scope(run_all(&mut session, &process, &script, &mut results)));
        tokio::select! {
            outcome = &mut work => outcome,
            () = process.signalled(Signal::Interrupt) => stop(work, &errand).await,
            () = answer.closed() => {
                process.signal(Signal::Close);
                stop(work, &errand).await
            }
        }
    };
    errand.finish();
    let rolled_back = session.status().contains(StatusFlags::SERVER_STATUS_IN_TRANS);
    session.roll_back().await;
    let error = outcome.err().map(|error| process.explain(error)).map(
        |error| json!({ "code": error.code, "message": String::from_utf8_lossy(&error.message), "sql": results.sql }),
    );
    answer.send(json!({ "results": results.finished, "error": error, "rolled_back": rolled_back })).ok();
}

/// Stops at the first error.
async fn run_all(
    session: &mut Session,
    process: &Process,
    script: &Script,
    results: &mut Results,
) -> Result<(), SqlError> {
    if let Some(schema) = &script.schema {
        session.use_schema(schema.as_bytes())?;
    }
    let mut text = script.sql.as_bytes();
    for _ in 0..MAX_STATEMENTS {
        // The session reports what cannot be read.
        let lexed = Statement::lex(text, &session.dialect()).ok();
        let rest = lexed.as_ref().map_or(&[][..], |(_, rest)| rest);
        let explains_itself = lexed.as_ref().is_some_and(|(statement, _)| statement.is(0, "EXPLAIN"));
        let prefix = if script.explain && !explains_itself { "EXPLAIN " } else { "" };
        let sql = [prefix.as_bytes(), text[..text.len() - rest.len()].trim_ascii_start()].concat();
        // Cutting off any other could undo a write, or the transaction that later statements need.
        let may_cut_off = rest.is_empty() && lexed.is_some_and(|(statement, _)| statement.is(0, "SELECT"));
        results.begin_statement(&sql, may_cut_off && !script.explain);
        if process.has(Signal::Interrupt) {
            return Err(interrupted());
        }
        process.show(&sql);
        let started = Instant::now();
        let outcome = match run_one(session, process, &sql, results).await {
            Err(_) if results.is_cut_off() => Outcome::default(),
            other => other?,
        };
        results.end_statement(&outcome, started.elapsed());
        if rest.is_empty() {
            return Ok(());
        }
        text = rest;
    }
    results.begin_statement(text, false);
    Err(SqlError::unsupported(format!("a script of over {MAX_STATEMENTS} statements"), "send the rest separately"))
}

async fn run_one(
    session: &mut Session,
    process: &Process,
    mut text: &[u8],
    results: &mut Results,
) -> Result<Outcome, SqlError> {
    match OwnStatement::recognize(text, &session.dialect()) {
        Some(own) if own.is_about_prepared() => {
            Err(SqlError::unsupported("a prepared statement in the console", "use a MySQL client"))
        }
        Some(own) => own.administer(session, process, results).await,
        None => session.query(&mut text, false, results).await,
    }
}
