//! What a Catlet's `process` talks to: it queues queries for the session, and writes the reply.

use std::cell::RefCell;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::Poll;

use shardcat_plan::routing::plugin_failed;
use shardcat_plugin::catlet::{self as guest, Column, Query, Rows, Value};
use shardcat_plugin::{Cause, PluginError};
use shardcat_sql::Charset;
use shardcat_wire::{ColumnDefinition, ColumnFlags, ColumnType, Outcome, ResultColumn, SqlError, code, put_row};

use super::blamed;
use super::pipe::Pipe;
use super::queries::Queue;
use crate::Sink;
use crate::sink::drain;

pub(super) struct Host<'a> {
    pub queue: &'a Queue<'a>,
    pub sink: &'a mut dyn Sink,
    /// Zero until the columns are sent.
    pub width: usize,
    pub rows_sent: u64,
}

pub(super) struct Cursor(Rc<RefCell<Pipe>>);

impl Drop for Cursor {
    fn drop(&mut self) {
        self.0.borrow_mut().is_wanted = false;
    }
}

pub(super) struct Failure(pub SqlError);

impl From<PluginError> for Failure {
    fn from(error: PluginError) -> Self {
        Self(plugin_failed(error))
    }
}

type Answer<T> = Result<Result<T, guest::Error>, Failure>;

/// A Catlet's own error, for the client.
pub(super) fn reported(name: &str, error: guest::Error, charset: Charset) -> SqlError {
    // A client takes the codes from 2000 for its own, and a deadlock for the end of its transaction.
    let is_fit = matches!(error.code, 1000..2000 | 3000..=65534) && error.code != code::DEADLOCK;
    let general = SqlError::new(if is_fit { error.code } else { code::UNKNOWN }, charset.encode(&error.message));
    let state = <[u8; 5]>::try_from(error.state.as_bytes())
        .ok()
        .filter(|state| is_fit && state.iter().all(u8::is_ascii_alphanumeric));
    blamed(name, SqlError { state: state.unwrap_or(general.state), ..general })
}

impl Host<'_> {
    async fn wait<T>(&self, cursor: &Cursor, mut ready: impl FnMut(&mut Pipe) -> Option<T>) -> T {
        let signals = &self.queue.signals;
        signals.awaited.set(cursor.0.borrow().position);
        poll_fn(|_| {
            let found = ready(&mut cursor.0.borrow_mut());
            signals.is_waiting.set(found.is_none());
            found.map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }

    /// The outcome of a query that has ended.
    fn outcome(&self, pipe: &mut Pipe) -> Option<Result<guest::Outcome, guest::Error>> {
        let result = pipe.result.as_ref()?;
        pipe.is_seen = true;
        let text =
            |bytes| self.queue.results.decode(bytes).unwrap_or_else(|| String::from_utf8_lossy(bytes)).into_owned();
        Some(match result {
            Ok(outcome) => Ok(guest::Outcome { affected_rows: outcome.affected_rows, insert_id: outcome.insert_id }),
            Err(error) => {
                Err(guest::Error { code: error.code, state: text(&error.state), message: text(&error.message) })
            }
        })
    }

    fn wrong(&self, reason: String) -> Failure {
        PluginError::new(self.queue.name, Cause::Answer(reason)).into()
    }
}

impl guest::Host for Host<'_> {
    type Cursor = Cursor;
    type Failure = Failure;

    fn query(&mut self, query: Query, parameters: &[Value]) -> Result<Cursor, Failure> {
        self.queue.push(query, parameters).map(Cursor).map_err(Failure)
    }

    async fn columns(&mut self, cursor: &mut Cursor) -> Answer<Vec<Column>> {
        let ready = |pipe: &mut Pipe| match pipe.has_columns {
            true => Some(Ok(pipe.columns.clone())),
            false => self.outcome(pipe).map(|outcome| outcome.map(|_| Vec::new())),
        };
        Ok(self.wait(cursor, ready).await)
    }

    async fn fetch(&mut self, cursor: &mut Cursor) -> Answer<Rows> {
        let rows = self.wait(cursor, |pipe| pipe.take().transpose()).await.map_err(|error| {
            Failure(SqlError::own(
                code::CANNOT_WRITE_FILE,
                format_args!("cannot read rows from a temporary file: {error}"),
            ))
        })?;
        let end = rows.lengths.is_empty().then(|| self.outcome(&mut cursor.0.borrow_mut())).flatten();
        Ok(end.transpose().map(|_| rows))
    }

    async fn finish(&mut self, cursor: Cursor) -> Answer<guest::Outcome> {
        cursor.0.borrow_mut().is_wanted = false;
        Ok(self.wait(&cursor, |pipe| self.outcome(pipe)).await)
    }

    async fn send_columns(&mut self, columns: &[Column]) -> Result<(), Failure> {
        let kind = |column: &Column| {
            ColumnType::try_from(column.type_code)
                .map_err(|_| self.wrong(format!("no column has the type code {}", column.type_code)))
        };
        let kinds: Vec<_> = columns.iter().map(kind).collect::<Result<_, _>>()?;
        self.width = columns.len();
        self.sink.begin(columns.len());
        for (column, kind) in columns.iter().zip(kinds) {
            let texts = [&column.schema, &column.table_alias, &column.table_name, &column.label, &column.name];
            let [schema, table_alias, table, label, name] = &texts.map(|text| self.queue.results.encode(text));
            let &Column { collation, length, decimals, flag_bits, .. } = column;
            let format =
                ResultColumn { collation, length, kind, flags: ColumnFlags::from_bits_retain(flag_bits), decimals };
            self.sink.column(&ColumnDefinition { schema, table_alias, table, label, name, format });
        }
        self.sink.end_columns(&Outcome::default());
        Ok(())
    }

    async fn send_rows(&mut self, lengths: &[i32], mut data: &[u8]) -> Result<(), Failure> {
        let mut row = Vec::new();
        for lengths in lengths.chunks(self.width) {
            row.clear();
            put_row(&mut row, lengths.iter().map(|&length| data.split_off(..usize::try_from(length).ok()?)));
            self.rows_sent += 1;
            if self.sink.row(&row) {
                drain(self.sink).await.map_err(Failure)?;
            }
        }
        Ok(())
    }
}
