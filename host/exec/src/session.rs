//! One client's session. Between statements it holds server connections only for a transaction, temporary tables
//! and named locks.

mod coercion;
mod commands;
mod metadata;
mod parameter_types;
mod parameters;
pub(crate) mod prepared;

use std::rc::Rc;
use std::sync::Arc;

use shardcat_catalog::{Catalog, NamedCatlet, Table};
use shardcat_cluster::{Lease, Slot};
use shardcat_control::holds::Visitor;
use shardcat_plan::{Context, SessionValue, syntax_error};
use shardcat_sql::{Statement, quote};
use shardcat_wire::{Outcome, SessionChanges, SqlError, StatusFlags, code};

use crate::diagnostics::Diagnostics;
use crate::locks::Locks;
use crate::servers::Servers;
use crate::transaction::Transaction;
use crate::variables::Variables;
use crate::{Sink, Worker};

/// What a login settles.
#[derive(Clone, Debug)]
pub struct Identity {
    pub user: String,
    pub host: String,
    pub connection_id: u32,
    pub collation: u8,
    pub found_rows: bool,
}

pub struct Session {
    pub(crate) worker: Rc<Worker>,
    pub(crate) servers: Servers,
    /// The tables that its statement or transaction uses.
    pub(crate) visitor: Arc<Visitor>,
    pub(crate) locks: Locks,
    pub(crate) changes: SessionChanges,
    pub(crate) facts: Facts,
    pub(crate) variables: Rc<Variables>,
    pub(crate) transaction: Option<Transaction>,
    /// The `SET TRANSACTION` statements for the next one.
    pub(crate) next_transaction: Vec<Vec<u8>>,
    pub(crate) diagnostics: Diagnostics,
    /// The rows in the current statement's result. None if it has no result set.
    pub(crate) rows_sent: Option<u64>,
    /// The next value of FOUND_ROWS(). None means `rows_sent`.
    pub(crate) found_rows: Option<u64>,
    /// The first id that the latest INSERT generated. Unlike `facts.insert_id`, it can be cleared before a nested one.
    pub(crate) generated_id: Option<u64>,
    pub(crate) slot: Rc<Slot>,
    /// A connection with temporary tables that the current statement needs.
    pub(crate) pinned: Option<Lease>,
    /// The current statement keeps rows from being moved, also for the statements nested in it.
    pub(crate) holds_off_moves: bool,
    pub(crate) is_over: bool,
    /// The current statement is the proxy's own, as a part of another.
    pub(crate) is_nested: bool,
    /// The Catlet whose queries are running.
    pub(crate) catlet: Option<Arc<NamedCatlet>>,
    /// The Catlets that have let the current statement run.
    pub(crate) catlet_routes: Vec<crate::catlet::CatletRoute>,
}

/// What a statement can ask about its session.
#[derive(Clone)]
pub(crate) struct Facts {
    pub identity: Rc<Identity>,
    pub schema: Option<Rc<str>>,
    pub temporaries: Rc<[Arc<Table>]>,
    pub autocommit: bool,
    pub in_transaction: bool,
    pub insert_id: u64,
    pub row_count: i64,
    pub found_rows: u64,
    pub warning_count: usize,
    pub error_count: usize,
}

impl Facts {
    pub fn sql(&self, value: SessionValue) -> String {
        let text = |text: &str| quote::string(text.as_bytes(), "utf8mb4");
        let unsigned = |number: u64| format!("CAST({number} AS UNSIGNED)");
        match value {
            SessionValue::Schema => self.schema.as_deref().map_or("NULL".into(), text),
            SessionValue::User => text(&format!("{}@{}", self.identity.user, self.identity.host)),
            SessionValue::ConnectionId => unsigned(self.identity.connection_id.into()),
            SessionValue::InsertId => unsigned(self.insert_id),
            SessionValue::RowCount => self.row_count.to_string(),
            SessionValue::FoundRows => self.found_rows.to_string(),
            SessionValue::Autocommit => u8::from(self.autocommit).to_string(),
            SessionValue::InTransaction => unsigned(self.in_transaction.into()),
            SessionValue::WarningCount => unsigned(self.warning_count as u64),
            SessionValue::ErrorCount => unsigned(self.error_count as u64),
        }
    }

    pub fn context<'a>(&'a self, catalog: &'a Catalog) -> Context<'a> {
        Context {
            catalog,
            user: &self.identity.user,
            host: &self.identity.host,
            schema: self.schema.as_deref(),
            node: None,
            is_pinned: false,
            temporaries: &self.temporaries,
        }
    }
}

impl Session {
    pub fn new(worker: Rc<Worker>, identity: Identity) -> Self {
        let variables = Rc::new(Variables::at_login(&worker.catalog(), &identity));
        let facts = Facts {
            identity: identity.into(),
            schema: None,
            temporaries: Rc::default(),
            autocommit: true,
            in_transaction: false,
            insert_id: 0,
            row_count: -1,
            found_rows: 0,
            warning_count: 0,
            error_count: 0,
        };
        let (next_transaction, diagnostics, slot) = Default::default();
        Self {
            servers: Servers::new(worker.clone()),
            visitor: worker.shared.control.holds.visitor(),
            locks: Locks::default(),
            changes: SessionChanges::default(),
            worker,
            facts,
            variables,
            transaction: None,
            next_transaction,
            diagnostics,
            rows_sent: None,
            found_rows: None,
            slot,
            generated_id: None,
            pinned: None,
            holds_off_moves: false,
            is_over: false,
            is_nested: false,
            catlet: None,
            catlet_routes: Vec::new(),
        }
    }

    /// `name` is in the client's character set.
    pub fn use_schema(&mut self, name: &[u8]) -> Result<(), SqlError> {
        let name = self.variables.dialect.charset.decode(name).unwrap_or_else(|| String::from_utf8_lossy(name));
        let schema = self.facts.context(&self.worker.catalog()).usable_schema(&name)?;
        self.changes.schema(&schema);
        self.facts.schema = Some(schema.into());
        Ok(())
    }

    /// Rolls back, and forgets all but the login and the schema.
    pub async fn reset(&mut self) {
        self.roll_back().await;
        let schema = self.facts.schema.take();
        *self = Self::new(self.worker.clone(), Identity::clone(&self.facts.identity));
        self.facts.schema = schema;
    }

    /// The flags that describe the session and not a statement.
    pub const STATUS: StatusFlags = StatusFlags::SERVER_STATUS_AUTOCOMMIT
        .union(StatusFlags::SERVER_STATUS_IN_TRANS)
        .union(StatusFlags::SERVER_STATUS_IN_TRANS_READONLY)
        .union(StatusFlags::SERVER_STATUS_NO_BACKSLASH_ESCAPES)
        .union(StatusFlags::SERVER_SESSION_STATE_CHANGED);

    pub fn status(&self) -> StatusFlags {
        let mut status = StatusFlags::empty();
        status.set(StatusFlags::SERVER_STATUS_AUTOCOMMIT, self.facts.autocommit);
        status.set(StatusFlags::SERVER_STATUS_IN_TRANS, self.transaction.is_some());
        status.set(
            StatusFlags::SERVER_STATUS_IN_TRANS_READONLY,
            self.transaction.as_ref().is_some_and(Transaction::is_read_only),
        );
        status.set(StatusFlags::SERVER_STATUS_NO_BACKSLASH_ESCAPES, self.variables.dialect.no_backslash_escapes);
        status
    }

    /// Whether the client's connection is to be closed after the last reply.
    pub fn is_over(&self) -> bool {
        self.is_over
    }

    /// Runs the first statement of `text` and moves past it. Unless `several`, a second one is a syntax error.
    pub async fn query(&mut self, text: &mut &[u8], several: bool, sink: &mut dyn Sink) -> Result<Outcome, SqlError> {
        self.diagnostics.begin_statement();
        self.rows_sent = None;
        let mut result = match Statement::lex(text, &self.variables.dialect).map_err(syntax_error) {
            Ok((_, rest)) if !several && !is_blank(rest, &self.variables) => Err(SqlError::own(
                code::SYNTAX,
                "several statements in one query need the client's multi-statement option",
            )),
            Ok(_) if text.iter().all(|byte| byte.is_ascii_whitespace() || *byte == b';') => {
                Err(SqlError::new(code::EMPTY_QUERY, "Query was empty"))
            }
            Ok((statement, rest)) => {
                *text = if several { rest } else { b"" };
                self.run_counted(&statement, sink).await
            }
            Err(error) => Err(error),
        };
        self.note(&mut result);
        result
    }

    /// Gives back what only a running statement needs.
    fn let_go(&mut self) {
        self.servers.end_statement();
        if self.transaction.is_none() {
            self.leave_tables();
        }
    }

    fn note(&mut self, result: &mut Result<Outcome, SqlError>) {
        self.let_go();
        self.diagnostics.end_statement(result);
        (self.facts.warning_count, self.facts.error_count) = self.diagnostics.counts();
        self.facts.in_transaction = self.transaction.is_some();
        let found_rows = self.found_rows.take().or(self.rows_sent).filter(|_| result.is_ok());
        self.facts.found_rows = found_rows.unwrap_or(self.facts.found_rows);
        self.facts.row_count = match result {
            Ok(outcome) if self.rows_sent.is_none() => outcome.affected_rows as i64,
            _ => -1,
        };
    }
}

fn is_blank(text: &[u8], variables: &Variables) -> bool {
    text.is_empty()
        || Statement::lex(text, &variables.dialect)
            .is_ok_and(|(statement, rest)| statement.all().is_empty() && rest.is_empty())
}
