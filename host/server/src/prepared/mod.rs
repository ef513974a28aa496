//! A client's prepared statements, and the protocol's commands for them.

mod cursor;
mod named;
mod rows;

use std::collections::HashMap;
use std::rc::Rc;

use shardcat_exec::{Prepared, Rows};
use shardcat_wire::{ColumnDefinition, LongData, Outcome, ParameterTypes, SqlError, StatusFlags, code, take_u32};

use crate::client::Client;
use crate::own::OwnStatement;
use cursor::Cursor;
use rows::BinaryRows;

/// The servers' default `max_prepared_stmt_count`.
const MAX_STATEMENTS: usize = 16_382;
const MAX_STATEMENT_BYTES: usize = 64 << 20;
/// Each may hold a temporary file.
const MAX_CURSORS: usize = 64;
/// With this id, MariaDB's drivers send an execution right behind its prepare.
const LAST_PREPARED: u32 = u32::MAX;

#[derive(Default)]
pub struct Statements {
    by_id: HashMap<u32, Statement>,
    /// Those of `PREPARE`, in lower case.
    by_name: HashMap<String, Rc<Prepared>>,
    cursors: HashMap<u32, Cursor>,
    last_id: u32,
    last_prepared: Option<u32>,
    bytes: usize,
    long_bytes: usize,
}

struct Statement {
    prepared: Rc<Prepared>,
    types: ParameterTypes,
    long_data: LongData,
    /// Sending long data has no reply, so its error waits for the execution.
    long_data_error: Option<SqlError>,
    needs_exact_floats: bool,
}

impl Statements {
    fn admit(&mut self, prepared: &Prepared) -> Result<(), SqlError> {
        if self.by_id.len() + self.by_name.len() >= MAX_STATEMENTS || self.bytes + prepared.size() > MAX_STATEMENT_BYTES
        {
            let megabytes = MAX_STATEMENT_BYTES >> 20;
            let message =
                format!("a session may have {MAX_STATEMENTS} prepared statements of {megabytes} MB; close some");
            return Err(SqlError::own(code::TOO_MANY_STATEMENTS, message));
        }
        self.bytes += prepared.size();
        Ok(())
    }

    fn add(&mut self, prepared: Rc<Prepared>) -> Result<u32, SqlError> {
        self.admit(&prepared)?;
        let mut columns = prepared.description.columns.iter().filter_map(|payload| ColumnDefinition::parse(payload));
        let needs_exact_floats =
            prepared.rows == Rows::Unpredictable || columns.any(|column| column.format.loses_digits_as_text());
        let id = (self.last_id + 1..LAST_PREPARED).chain(1..).find(|id| !self.by_id.contains_key(id));
        self.last_id = id.expect("few ids are in use");
        self.last_prepared = id;
        let (types, long_data) = Default::default();
        self.by_id
            .insert(self.last_id, Statement { prepared, types, long_data, long_data_error: None, needs_exact_floats });
        Ok(self.last_id)
    }

    /// The statement whose id starts a command's argument.
    fn find(&mut self, argument: &mut &[u8], command: &str) -> Result<(u32, &mut Statement), SqlError> {
        let id = take_u32(argument).ok_or_else(malformed)?;
        let id = self.last_prepared.filter(|_| id == LAST_PREPARED).unwrap_or(id);
        self.by_id.get_mut(&id).map(|statement| (id, statement)).ok_or_else(|| unknown_statement(id, command))
    }

    /// Closes its cursor, and takes what was sent for its next execution.
    fn clear(&mut self, id: u32) -> Result<LongData, SqlError> {
        self.cursors.remove(&id);
        let statement = self.by_id.get_mut(&id).expect("it was found");
        let long_data = std::mem::take(&mut statement.long_data);
        self.long_bytes -= long_data.values().map(Vec::len).sum::<usize>();
        statement.long_data_error.take().map_or(Ok(long_data), Err)
    }

    pub fn reset(&mut self, mut argument: &[u8]) -> Result<Outcome, SqlError> {
        let (id, _) = self.find(&mut argument, "mysqld_stmt_reset")?;
        drop(self.clear(id));
        Ok(Outcome::default())
    }

    pub fn close(&mut self, mut argument: &[u8]) {
        if let Ok((id, statement)) = self.find(&mut argument, "mysqld_stmt_close") {
            self.bytes -= statement.prepared.size();
            drop(self.clear(id));
            self.by_id.remove(&id);
        }
    }

    /// `limit` is for all of the session's statements together.
    pub fn add_long_data(&mut self, mut argument: &[u8], limit: usize) {
        let room = limit.saturating_sub(self.long_bytes);
        let Ok((_, statement)) = self.find(&mut argument, "mysqld_stmt_send_long_data") else { return };
        let parts = argument.split_first_chunk().map(|(position, data)| (u16::from_le_bytes(*position), data));
        match parts.filter(|&(position, _)| usize::from(position) < statement.prepared.parameters()) {
            Some((position, data)) if data.len() <= room => {
                statement.long_data.entry(position).or_default().extend_from_slice(data);
                self.long_bytes += data.len();
            }
            Some(_) => {
                let message = "the parameters sent as long data are longer than 'max_allowed_packet' bytes";
                statement.long_data_error = Some(SqlError::own(code::UNKNOWN, message));
            }
            None => statement.long_data_error = Some(wrong_arguments("mysqld_stmt_send_long_data")),
        }
    }
}

fn unknown_statement(name: impl std::fmt::Display, command: &str) -> SqlError {
    SqlError::new(code::UNKNOWN_STATEMENT, format!("Unknown prepared statement handler ({name}) given to {command}"))
}

fn wrong_arguments(command: &str) -> SqlError {
    SqlError::new(code::WRONG_ARGUMENTS, format!("Incorrect arguments to {command}"))
}

pub fn malformed() -> SqlError {
    SqlError::new(code::MALFORMED_PACKET, "Malformed communication packet")
}

impl Client {
    /// Sends the reply, unless it is an error.
    pub async fn prepare(&mut self, text: &[u8]) -> Result<(), SqlError> {
        self.statements.last_prepared = None;
        let prepared = self.prepare_text(text).await?;
        let id = self.statements.add(prepared.clone())?;
        self.reply.describe(id, &prepared.description);
        Ok(())
    }

    async fn prepare_text(&mut self, text: &[u8]) -> Result<Rc<Prepared>, SqlError> {
        match OwnStatement::recognize(text, &self.session.dialect()) {
            Some(own) if own.is_about_prepared() => Err(SqlError::new(
                code::UNSUPPORTED_PREPARED,
                "This command is not supported in the prepared statement protocol yet",
            )),
            _ => self.session.prepare(text, &self.host.prepared).await,
        }
    }

    pub async fn execute(&mut self, mut argument: &[u8]) -> Result<Outcome, SqlError> {
        let (id, _) = self.statements.find(&mut argument, "mysqld_stmt_execute")?;
        let long_data = self.statements.clear(id)?;
        let may_open_cursor = self.statements.cursors.len() < MAX_CURSORS;
        let statement = self.statements.by_id.get_mut(&id).expect("it was found");
        let prepared = statement.prepared.clone();
        let execution = statement.types.read(argument, prepared.parameters(), &long_data);
        let execution = execution.ok_or_else(|| wrong_arguments("mysqld_stmt_execute"))?;
        let sql = self.session.bind(&prepared, &execution.values)?;
        if sql.len() >= self.max_packet {
            return Err(SqlError::own(
                code::UNKNOWN,
                "with its parameters, the statement exceeds 'max_allowed_packet'",
            ));
        }
        self.process.show(&sql);
        // A server may always answer with the rows instead of a cursor, and does for a procedure's.
        let opens_cursor = execution.wants_cursor && may_open_cursor && !prepared.description.columns.is_empty();
        loop {
            let is_exact = statement.needs_exact_floats;
            let mut rows =
                BinaryRows::new(&mut self.reply, opens_cursor, !is_exact && prepared.rows == Rows::Repeatable);
            self.errand.set_exact_floats(is_exact);
            let result = match OwnStatement::recognize(&sql, &self.session.dialect()) {
                Some(own) => Box::pin(own.administer(&mut self.session, &self.process, &mut rows)).await,
                None => self.session.run_bound(&prepared, &sql, &mut rows).await,
            };
            self.errand.set_exact_floats(false);
            if result.is_ok() && rows.has_declined() {
                statement.needs_exact_floats = true;
                continue;
            }
            let (mut outcome, cursor) = (result?, rows.finish()?);
            outcome.status.set(StatusFlags::SERVER_STATUS_CURSOR_EXISTS, cursor.is_some());
            self.statements.cursors.extend(cursor.map(|cursor| (id, cursor)));
            return Ok(outcome);
        }
    }

    pub async fn fetch(&mut self, mut argument: &[u8]) -> Result<Outcome, SqlError> {
        let (id, _) = self.statements.find(&mut argument, "mysqld_stmt_fetch")?;
        let count = take_u32(&mut argument).ok_or_else(malformed)?;
        let mut cursor =
            self.statements.cursors.remove(&id).ok_or_else(|| {
                SqlError::new(code::NO_OPEN_CURSOR, format!("The statement ({id}) has no open cursor"))
            })?;
        self.reply.resume_result();
        if !cursor.send(count, &mut self.reply).await? {
            return Ok(Outcome { status: StatusFlags::SERVER_STATUS_LAST_ROW_SENT, ..Outcome::default() });
        }
        self.statements.cursors.insert(id, cursor);
        Ok(Outcome { status: StatusFlags::SERVER_STATUS_CURSOR_EXISTS, ..Outcome::default() })
    }
}
