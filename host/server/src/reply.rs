//! Reads a client's commands and writes their replies. A short reply leaves in one write.

use std::io;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use shardcat_exec::{Session, Sink};
use shardcat_wire::{
    CapabilityFlags, ColumnDefinition, Description, FILE_REQUEST, Inbox, MAX_PAYLOAD, Mark, Outcome, SessionChanges,
    SqlError, StatusFlags, Stream, code, malformed,
};

use crate::processes::{Process, Signal};

pub struct Reply {
    pub stream: Stream,
    pub capabilities: CapabilityFlags,
    process: Arc<Process>,
    deprecates_eof: bool,
    is_in_result: bool,
    /// The session's flags, which replace those of whatever server answered.
    pub status: StatusFlags,
    /// For the next OK packet.
    pub changes: SessionChanges,
}

impl Reply {
    pub fn new(stream: Stream, capabilities: CapabilityFlags, process: Arc<Process>) -> Self {
        let deprecates_eof = capabilities.contains(CapabilityFlags::CLIENT_DEPRECATE_EOF);
        Self {
            stream,
            capabilities,
            process,
            deprecates_eof,
            is_in_result: false,
            status: StatusFlags::SERVER_STATUS_AUTOCOMMIT,
            changes: SessionChanges::default(),
        }
    }

    /// Writes what is pending and reads the next command into `inbox`, so that it can be used while this replies.
    /// False if the connection is over.
    pub async fn next_command(&mut self, inbox: &mut Inbox) -> bool {
        if self.stream.flush().await.is_err() {
            return false;
        }
        self.swap_inbox(inbox);
        let received = self.stream.receive().await.map(drop);
        self.swap_inbox(inbox);
        let error = match received {
            Ok(()) if inbox.sequence().start == 0 && !inbox.payload().is_empty() => return true,
            Ok(()) => SqlError::new(code::PACKETS_OUT_OF_ORDER, "Got packets out of order"),
            Err(error) if error.kind() == io::ErrorKind::FileTooLarge => {
                SqlError::new(code::PACKET_TOO_LARGE, "Got a packet bigger than 'max_allowed_packet' bytes")
            }
            Err(_) => return false,
        };
        self.finish(Err(error));
        self.close().await;
        false
    }

    pub fn swap_inbox(&mut self, inbox: &mut Inbox) {
        std::mem::swap(&mut self.stream.inbox, inbox);
    }

    /// The buffer for [`next_command`](Self::next_command), with whatever followed the login in it.
    pub fn take_inbox(&mut self, limit: usize) -> Inbox {
        let mut inbox = std::mem::replace(&mut self.stream.inbox, Inbox::new(0));
        inbox.set_limit(limit);
        inbox
    }

    pub fn finish(&mut self, result: Result<Outcome, SqlError>) {
        match result {
            Ok(outcome) => self.end_result(&outcome),
            Err(error) => {
                self.is_in_result = false;
                self.stream.outbox.push_with(|payload| error.write(payload));
            }
        }
    }

    /// Makes the next outcome the end of a result, for a reply that does not start as one.
    pub fn resume_result(&mut self) {
        self.is_in_result = true;
    }

    pub fn mark(&self) -> Mark {
        self.stream.outbox.mark()
    }

    /// Takes back a result that has no rows yet.
    pub fn rewind(&mut self, start: Mark) {
        self.stream.outbox.rewind(start);
        self.is_in_result = false;
    }

    /// Answers COM_STMT_PREPARE.
    pub fn describe(&mut self, statement: u32, description: &Description) {
        self.stream.outbox.push_with(|payload| description.write_head(statement, payload));
        for list in [&description.parameters, &description.columns].into_iter().filter(|list| !list.is_empty()) {
            list.iter().for_each(|definition| self.stream.outbox.push(definition));
            self.end_columns(&Outcome::default());
        }
    }

    pub async fn close(&mut self) {
        // The client may be gone already, or may have stopped reading.
        let _ = tokio::time::timeout(std::time::Duration::from_secs(1), self.stream.flush()).await;
    }

    fn with_status(&self, outcome: &Outcome) -> Outcome {
        Outcome { status: outcome.status.difference(Session::STATUS) | self.status, ..outcome.clone() }
    }
}

impl Sink for Reply {
    fn begin(&mut self, columns: usize) {
        self.is_in_result = true;
        self.stream.outbox.push_column_count(columns);
    }

    fn column(&mut self, definition: &ColumnDefinition<'_>) {
        self.stream.outbox.push_with(|payload| definition.write(payload));
    }

    fn end_columns(&mut self, so_far: &Outcome) {
        if !self.deprecates_eof {
            let outcome = self.with_status(so_far);
            self.stream.outbox.push_with(|payload| outcome.write_eof(payload));
        }
    }

    fn row(&mut self, row: &[u8]) -> bool {
        self.stream.outbox.push(row);
        self.stream.outbox.pending().len() >= shardcat_thresholds::get().reply_write_bytes
    }

    fn end_result(&mut self, outcome: &Outcome) {
        let (is_in_result, changes) = (std::mem::take(&mut self.is_in_result), std::mem::take(&mut self.changes));
        let write = match (is_in_result, self.deprecates_eof) {
            (false, _) => Outcome::write_ok,
            (true, true) => Outcome::write_ok_as_eof,
            (true, false) => Outcome::write_eof,
        };
        let tells =
            !changes.is_empty() && !is_in_result && self.capabilities.contains(CapabilityFlags::CLIENT_SESSION_TRACK);
        let mut outcome = self.with_status(outcome);
        outcome.status.set(StatusFlags::SERVER_SESSION_STATE_CHANGED, tells);
        self.stream.outbox.push_with(|payload| {
            write(&outcome, payload);
            if tells {
                changes.write(&outcome, payload);
            }
        });
    }

    fn request_file(&mut self, name: &[u8]) -> bool {
        let is_offered = self.capabilities.contains(CapabilityFlags::CLIENT_LOCAL_FILES);
        if is_offered {
            self.stream.inbox = Inbox::new(MAX_PAYLOAD / 16);
            self.stream.outbox.push(&[&[FILE_REQUEST], name].concat());
        }
        is_offered
    }

    fn poll_file(&mut self, context: &mut Context<'_>, text: &mut Vec<u8>) -> Poll<io::Result<bool>> {
        ready!(self.stream.poll_advance(context))?;
        self.stream.outbox.sequence = self.stream.inbox.sequence().end;
        text.extend_from_slice(self.stream.inbox.payload());
        if !self.stream.inbox.payload().is_empty() {
            return Poll::Ready(Ok(true));
        }
        let is_alone = std::mem::replace(&mut self.stream.inbox, Inbox::new(0)).is_empty();
        Poll::Ready(if is_alone { Ok(false) } else { Err(malformed("a command before the reply to a file")) })
    }

    fn poll_drain(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.process.has(Signal::Close) {
            return Poll::Ready(Err(io::ErrorKind::ConnectionAborted.into()));
        }
        self.stream.poll_flush(context)
    }
}
