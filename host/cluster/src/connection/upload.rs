//! LOAD DATA LOCAL towards a server. It gets the caller's bytes whatever file it asks for, and only here.

use std::future::poll_fn;

use shardcat_wire::{Command, FILE_REQUEST, Outcome, Part, SqlError, malformed};

use super::Connection;

impl Connection {
    pub async fn upload(&mut self, sql: &[u8], file: &[u8]) -> Result<Outcome, SqlError> {
        self.sync_database();
        self.confirm().await?;
        self.stream.outbox.push_command(Command::COM_QUERY, sql);
        self.awaited += 1;
        self.remote.note_request(sql, self.awaited);
        let (stream, remote) = (&mut self.stream, &self.remote);
        let asked = poll_fn(|context| remote.unless_cut(context, |context| stream.poll_advance(context))).await;
        asked.map_err(|error| self.lose(&error))?;
        if self.stream.inbox.payload().first() != Some(&FILE_REQUEST) {
            let Some(error) = SqlError::parse(self.stream.inbox.payload()) else {
                return Err(self.lose(&malformed("not a request for a file")));
            };
            return self.track(Part::Failed(error.clone())).and(Err(error));
        }
        self.stream.outbox.sequence = self.stream.inbox.sequence().end;
        file.chunks(shardcat_thresholds::get().load_packet_bytes)
            .chain([&[][..]])
            .for_each(|packet| self.stream.outbox.push(packet));
        self.settle().await
    }
}
