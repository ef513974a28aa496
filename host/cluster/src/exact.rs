//! Reads rows through a server's binary protocol, because its text has only some digits of a FLOAT.
//!
//! The rows are handed on as text with every digit, so nothing above a connection has to know.

use std::collections::VecDeque;
use std::io;
use std::task::{Context, Poll, ready};

use shardcat_wire::{
    ColumnDefinition, Command, DescriptionReader, Outbox, Part, ReplyReader, ResultColumn, Stream, malformed,
    row_to_text,
};

use crate::errand::{Errand, is_work};

#[derive(Debug, Default)]
pub(crate) struct ExactReads {
    /// Requests that wait their turn, and whether each is to be prepared. An execution needs the id that its prepare
    /// is answered with, and no later request may overtake it.
    held: VecDeque<(Vec<u8>, bool)>,
    stage: Stage,
    formats: Vec<ResultColumn>,
    row: Option<Vec<u8>>,
}

#[derive(Debug, Default)]
enum Stage {
    #[default]
    Text,
    Preparing(Box<DescriptionReader>),
    Executing,
}

impl ExactReads {
    #[inline]
    pub fn is_active(&self) -> bool {
        !(matches!(self.stage, Stage::Text) && self.held.is_empty())
    }

    /// The last part, if that was a converted row.
    #[inline]
    pub fn row(&self) -> Option<&[u8]> {
        self.row.as_deref()
    }

    /// Queues a statement behind `awaited` others.
    pub fn send(&mut self, sql: &[u8], awaited: usize, outbox: &mut Outbox) {
        let is_exact = Errand::wants_exact_floats() && is_work(sql);
        if !is_exact && !self.is_active() {
            return outbox.push_command(Command::COM_QUERY, sql);
        }
        self.held.push_back((sql.to_vec(), is_exact));
        self.release(awaited + 1, outbox);
    }

    fn release(&mut self, awaited: usize, outbox: &mut Outbox) {
        while matches!(self.stage, Stage::Text) {
            let is_quiet = awaited == self.held.len();
            let Some((sql, is_exact)) = self.held.pop_front_if(|(_, is_exact)| is_quiet || !*is_exact) else { return };
            outbox.push_command(if is_exact { Command::COM_STMT_PREPARE } else { Command::COM_QUERY }, &sql);
            if is_exact {
                self.stage = Stage::Preparing(Box::default());
            }
        }
    }

    pub fn poll_part(
        &mut self,
        stream: &mut Stream,
        reader: &mut ReplyReader,
        awaited: usize,
        context: &mut Context<'_>,
    ) -> Poll<io::Result<Part>> {
        let mut row = self.row.take().unwrap_or_default();
        let part = loop {
            ready!(stream.poll_advance(context))?;
            let Stage::Preparing(prepared) = &mut self.stage else { break reader.read(stream.inbox.payload())? };
            match prepared.read(stream.inbox.payload())? {
                None => {}
                Some(Err(error)) => break Part::Failed(error),
                Some(Ok(statement)) => {
                    stream.outbox.push_execute(statement);
                    stream.outbox.push_close(statement);
                    self.stage = Stage::Executing;
                }
            }
        };
        let payload = stream.inbox.payload();
        match (&part, &self.stage) {
            (Part::Header(_), _) => self.formats.clear(),
            (Part::Column, _) => {
                self.formats.push(ColumnDefinition::parse(payload).ok_or_else(|| malformed("a column"))?.format);
            }
            (Part::Row, Stage::Executing) => {
                row_to_text(payload, &self.formats, &mut row).ok_or_else(|| malformed("a binary row"))?;
                self.row = Some(row);
            }
            (Part::Done(outcome), _) if outcome.has_more_results() => {}
            (Part::Done(_) | Part::Failed(_), _) => {
                self.stage = Stage::Text;
                self.release(awaited - 1, &mut stream.outbox);
            }
            (Part::Row | Part::ColumnsEnd(_), _) => {}
        }
        Poll::Ready(Ok(part))
    }
}
