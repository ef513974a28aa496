//! Asks a server about a statement without running it.

use shardcat_wire::{Command, Description, DescriptionReader, SqlError};

use super::Connection;

impl Connection {
    /// Prepares the statement, and closes it again.
    pub async fn describe(&mut self, sql: &[u8]) -> Result<Description, SqlError> {
        self.sync_database();
        self.settle().await?;
        self.stream.outbox.push_command(Command::COM_STMT_PREPARE, sql);
        self.awaited += 1;
        let mut reader = DescriptionReader::default();
        let prepared = loop {
            match self.stream.receive().await.and_then(|payload| reader.read(payload)) {
                Ok(None) => {}
                Ok(Some(prepared)) => break prepared,
                Err(error) => return Err(self.lose(&error)),
            }
        };
        self.awaited -= 1;
        self.stream.outbox.push_close(prepared?);
        self.flush().await.map(|()| reader.description)
    }
}
