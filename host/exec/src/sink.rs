//! Where a statement's rows go.

use std::future::poll_fn;
use std::io;
use std::task::{Context, Poll};
use std::time::Duration;

use shardcat_wire::{ColumnDefinition, Outcome, ResultColumn, SqlError, code};

/// As a server's default `net_write_timeout`: a client that stops reading must not hold connections for ever.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(60);

/// Takes a result as it streams. The outcome or error that ends it is the statement's return value.
pub trait Sink {
    fn begin(&mut self, columns: usize);
    fn column(&mut self, definition: &ColumnDefinition<'_>);
    fn end_columns(&mut self, so_far: &Outcome);
    /// A row of the text protocol. True asks the caller to drain the sink before it goes on.
    #[must_use]
    fn row(&mut self, row: &[u8]) -> bool;
    /// Ends a result that another follows.
    fn end_result(&mut self, outcome: &Outcome);
    fn poll_drain(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>>;

    /// Asks the client for the file of a LOAD DATA LOCAL. False if it sends none.
    fn request_file(&mut self, _name: &[u8]) -> bool {
        false
    }

    /// Appends the file's next part. False at its end.
    fn poll_file(&mut self, _: &mut Context<'_>, _text: &mut Vec<u8>) -> Poll<io::Result<bool>> {
        Poll::Ready(Ok(false))
    }
}

pub async fn drain(sink: &mut (impl Sink + ?Sized)) -> Result<(), SqlError> {
    let drained = tokio::time::timeout(DRAIN_TIMEOUT, poll_fn(|context| sink.poll_drain(context))).await;
    let drained = drained.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()));
    drained.map_err(|error| SqlError::own(code::NET_WRITE, format_args!("cannot send the result: {error}")))
}

/// Sends a result that the proxy makes itself.
pub async fn emit(
    sink: &mut (impl Sink + ?Sized),
    columns: &[(&str, ResultColumn)],
    rows: Vec<Vec<u8>>,
) -> Result<Outcome, SqlError> {
    sink.begin(columns.len());
    for (label, format) in columns {
        sink.column(&ColumnDefinition::computed(label.as_bytes(), *format));
    }
    sink.end_columns(&Outcome::default());
    send_rows(sink, rows).await.map(|()| Outcome::default())
}

/// Sends a result whose columns are all text.
pub async fn emit_text(
    sink: &mut (impl Sink + ?Sized),
    labels: &[&str],
    rows: Vec<Vec<u8>>,
) -> Result<Outcome, SqlError> {
    let columns: Vec<_> = labels.iter().map(|&label| (label, ResultColumn::TEXT)).collect();
    emit(sink, &columns, rows).await
}

pub(crate) async fn send_rows(sink: &mut (impl Sink + ?Sized), rows: Vec<Vec<u8>>) -> Result<(), SqlError> {
    for row in rows {
        if sink.row(&row) {
            drain(sink).await?;
        }
    }
    Ok(())
}

/// Keeps a small result.
#[derive(Default)]
pub(crate) struct Collector {
    /// As they are sent.
    pub definitions: Vec<Vec<u8>>,
    pub rows: Vec<Vec<u8>>,
}

impl Collector {
    pub fn columns(&self) -> impl Iterator<Item = ColumnDefinition<'_>> {
        self.definitions.iter().filter_map(|payload| ColumnDefinition::parse(payload))
    }

    /// Sends on the definitions of the first `count` columns.
    pub fn replay_columns(&self, count: usize, sink: &mut dyn Sink) {
        sink.begin(count);
        self.columns().take(count).for_each(|column| sink.column(&column));
        sink.end_columns(&Outcome::default());
    }
}

impl Sink for Collector {
    fn begin(&mut self, _: usize) {}

    fn column(&mut self, definition: &ColumnDefinition<'_>) {
        definition.write(self.definitions.push_mut(Vec::new()));
    }

    fn end_columns(&mut self, _: &Outcome) {}

    fn row(&mut self, row: &[u8]) -> bool {
        self.rows.push(row.to_vec());
        false
    }

    fn end_result(&mut self, _: &Outcome) {}

    fn poll_drain(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
