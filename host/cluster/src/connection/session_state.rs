//! Keeps the server's session variables equal to [`Connection::settings`].

use std::rc::Rc;

use shardcat_sql::quote;
use shardcat_wire::{Command, SqlError};

use super::Connection;
use crate::settings::{RESTORED_BY_VALUE, is_user_variable};
use crate::{Isolation, Settings};

/// Whatever the server's defaults are, a statement outside a transaction must commit, and COMMIT must only commit.
const BASELINE: &str = "SET autocommit = 1, completion_type = 0";
/// MySQL before 5.7.20 has neither form of the last column.
const SERVER_PROPERTIES: &str = "IF(@@log_bin, @@binlog_format, 'OFF'), COALESCE(LENGTH(@@init_connect), 0) > 0 \
    /*M! , @@tx_isolation */ /*!50720 , @@transaction_isolation */";

#[derive(Clone, Copy, Default)]
pub(super) enum BinaryLog {
    #[default]
    Off,
    Rows,
    /// The STATEMENT and MIXED formats.
    Statements,
}

/// The session as it was after the login or the last reset.
#[derive(Default)]
pub(super) struct InitialState {
    variables: Rc<Settings>,
    isolation: Option<Isolation>,
    pub binary_log: BinaryLog,
    /// `COM_RESET_CONNECTION` undoes `init_connect` and does not run it again.
    has_init_connect: bool,
}

fn format_literal(value: &[u8]) -> String {
    match str::from_utf8(value) {
        Ok(number) if number.parse::<u64>().is_ok() => number.to_owned(),
        _ => quote::string(value, "utf8mb4"),
    }
}

impl Connection {
    /// Runs after a login or a reset.
    pub(super) async fn initialize_session(&mut self) -> Result<(), SqlError> {
        self.settings = Rc::new(Settings::new(self.settings.found_rows));
        self.send_ahead(BASELINE);
        let columns = RESTORED_BY_VALUE.map(|name| format!("@@{name}, ")).concat();
        let result = self.query(format!("SELECT {columns}{SERVER_PROPERTIES} LIMIT 1")).await?;
        let row = result.first();
        let get_cell = |index: usize| row.get(index).copied().flatten();
        let get_property = |index: usize| get_cell(RESTORED_BY_VALUE.len() + index);
        let values = RESTORED_BY_VALUE.into_iter().zip((0..).map(|index| get_cell(index).map(format_literal)));
        self.initial = InitialState {
            variables: Settings::default().with(values),
            binary_log: match get_property(0) {
                Some(b"OFF") => BinaryLog::Off,
                Some(b"ROW") => BinaryLog::Rows,
                _ => BinaryLog::Statements,
            },
            has_init_connect: get_property(1) != Some(b"0"),
            isolation: get_property(2).and_then(Isolation::named_in),
        };
        (self.is_dirty, self.has_written) = (false, false);
        Ok(())
    }

    /// Prepares the connection for its session's next statement, with the neutral default database. It waits for the
    /// reply to any SET, because no statement may run under the wrong settings.
    pub async fn adopt(&mut self, settings: &Rc<Settings>) -> Result<(), SqlError> {
        if self.settings != *settings {
            Box::pin(self.assign_variables(settings)).await?;
        }
        self.database.requested = None;
        Ok(())
    }

    async fn assign_variables(&mut self, settings: &Rc<Settings>) -> Result<(), SqlError> {
        let current = self.settings.clone();
        // It stays dirty if a statement fails, or this future is dropped.
        let was_dirty = std::mem::replace(&mut self.is_dirty, true);
        for name in settings.list_stale_variables(&current) {
            if self.execute(format!("SET {name} = @@global.{name}")).await.is_err() {
                self.execute(format!("SET {name} = DEFAULT")).await?;
            }
        }
        if let Some(statement) = settings.build_set_statement(&current, &self.initial.variables) {
            self.execute(statement).await?;
        }
        self.is_dirty = was_dirty || self.may_leak_into(settings);
        self.settings = settings.clone();
        Ok(())
    }

    /// Records what a client's statement has assigned on this connection.
    pub fn record_assignments(&mut self, assignments: &[(String, Option<String>)]) {
        // A user variable that `settings` lacks must not exist on the server.
        self.is_dirty |= assignments.iter().any(|(name, value)| value.is_none() && is_user_variable(name));
        self.settings = self.settings.with(assignments.iter().cloned());
    }

    /// Has the session reset before the connection is leased again.
    pub fn mark_dirty(&mut self) {
        self.is_dirty = true;
    }

    fn needs_reset(&self, settings: &Rc<Settings>) -> bool {
        self.is_dirty || (self.settings != *settings && self.may_leak_into(settings))
    }

    /// Whether assigning `settings` may leave state of an earlier session that they could see.
    fn may_leak_into(&self, settings: &Settings) -> bool {
        let sees_other_sessions_triggers =
            self.has_written && settings.owner.is_some_and(|id| Some(id) != self.settings.owner);
        sees_other_sessions_triggers || settings.needs_reset_from(&self.settings)
    }

    /// Whether [`Self::take_over`] gives the state that a new connection would have with these settings.
    pub(crate) fn is_compatible(&self, settings: &Rc<Settings>) -> bool {
        self.settings.found_rows == settings.found_rows
            && !(self.initial.has_init_connect && self.needs_reset(settings))
    }

    /// Takes the connection over from another session.
    pub(crate) async fn take_over(&mut self, settings: &Rc<Settings>) -> Result<(), SqlError> {
        self.database.is_in_xa_branch = false;
        if self.needs_reset(settings) {
            Box::pin(self.reset_session()).await.inspect_err(|_| self.taint())?;
        }
        self.adopt(settings).await
    }

    async fn reset_session(&mut self) -> Result<(), SqlError> {
        // The reset keeps the default database, but gives `character_set_database` the server's value.
        self.database.invalidate();
        self.stream.outbox.push_command(Command::COM_RESET_CONNECTION, b"");
        self.awaited += 1;
        self.ahead += 1;
        self.initialize_session().await
    }

    /// The SQL for the value of a variable that [`Self::settings`] lacks.
    pub fn get_initial_value(&self, name: &str) -> &str {
        self.initial.variables.get_initial_value(name)
    }

    /// Of a transaction that begins now, unless `SET TRANSACTION` says otherwise.
    pub fn isolation(&self) -> Isolation {
        self.settings.isolation().or(self.initial.isolation).unwrap_or(Isolation::Repeatable)
    }
}
