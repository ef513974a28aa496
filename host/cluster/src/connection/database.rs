//! The connection's default database, by which `binlog-do-db` and `replicate-do-db` filter logged statements.

use shardcat_sql::{Charset, quote};

use super::Connection;
use super::session_state::BinaryLog;

/// Statements name their tables in full. With this as the default, an unqualified name cannot reach a shard's table
/// or stored function.
pub const NEUTRAL_DATABASE: &str = "information_schema";

/// None stands for [`NEUTRAL_DATABASE`].
#[derive(Default)]
pub(super) struct DefaultDatabase {
    current: Option<String>,
    pub requested: Option<String>,
    pub is_in_xa_branch: bool,
    /// That of the last DML that needed one.
    last_written: Option<String>,
}

impl DefaultDatabase {
    /// Has the neutral database selected again.
    pub fn invalidate(&mut self) {
        *self = Self { current: Some(String::new()), ..Self::default() };
    }
}

impl Connection {
    /// Makes `database` the default until the next [`Self::adopt`]. The USE is pipelined ahead of the next statement.
    pub fn use_database(&mut self, database: &str) {
        self.database.requested = Some(database.to_owned());
    }

    /// Row events are filtered by their table's database, and need no USE. But the XA statements around them are
    /// filtered by the default database, and a replica that misses an XA COMMIT keeps the branch's locks.
    pub fn needs_database_for_dml(&self) -> bool {
        match self.initial.binary_log {
            BinaryLog::Off => false,
            BinaryLog::Rows => self.database.is_in_xa_branch,
            BinaryLog::Statements => true,
        }
    }

    /// Call it before any DML. It calls [`Self::use_database`] if [`Self::needs_database_for_dml`].
    pub fn prepare_for_dml(&mut self, database: &str) {
        self.has_written = true;
        if self.needs_database_for_dml() {
            self.use_database(database);
            self.database.last_written = Some(database.to_owned());
        }
    }

    /// It holds until the connection is leased again.
    pub fn mark_xa_branch(&mut self) {
        (self.database.is_in_xa_branch, self.database.last_written) = (true, None);
    }

    /// Call it before the statements that end an XA branch.
    pub fn use_last_written_database(&mut self) {
        self.database.requested = self.database.last_written.clone();
    }

    #[inline]
    pub(super) fn sync_database(&mut self) {
        if self.database.current != self.database.requested {
            self.send_use();
        }
    }

    #[cold]
    fn send_use(&mut self) {
        // Only the replies at the head of the queue can be skipped.
        if self.awaited != self.ahead {
            return self.remote.cut("the default database changed while a reply was outstanding");
        }
        let charset = self.settings.get("character_set_client");
        let charset = charset.map_or(Charset::UTF8, |name| Charset::named(name.trim_matches('\'')));
        let name = quote::qualified(&[self.database.requested.as_deref().unwrap_or(NEUTRAL_DATABASE)], charset);
        self.push_query(&[b"USE ", &name[..]].concat());
        self.ahead += 1;
        self.database.current = self.database.requested.clone();
    }
}
