//! One call of a Catlet: serves the guest's requests, after checking each against the interface and the limits.

use std::time::{Duration, Instant};

use super::guest::bindings::shardcat::plugin::host::Level;
use super::guest::{Job, Reply, Request};
use super::pace::{Clock, Running, Step};
use super::{Analysis, Catlet, Column, Error, Host, Query, Rows};
use crate::error::{Cause, PluginError, tidy};
use crate::limits;

/// The session's thread serves other clients after this much of one call's work.
const TURN: Duration = Duration::from_millis(1);
const CELLS_PER_TURN: usize = 16 << 10;

pub(super) struct Call<'a, T: Send + 'static> {
    catlet: &'a Catlet,
    job: Running<T>,
    clock: Clock,
    next_turn: Duration,
    log_lines: usize,
}

enum Event<T> {
    Asks(Request),
    Returns(T),
}

/// What a `process` call has asked of its host so far.
struct Ledger<C> {
    /// By the guest's number for each.
    cursors: Vec<(u32, C)>,
    queries: u32,
    /// Zero until the columns are sent.
    width: usize,
    bytes_allowed: u64,
    bytes_sent: u64,
}

impl<'a, T: Send + 'static> Call<'a, T> {
    pub(super) fn new(catlet: &'a Catlet, job: Job<T>) -> Self {
        Self { catlet, job: Running::new(job), clock: Clock::new(limits::CALL_TIME), next_turn: TURN, log_lines: 0 }
    }

    pub(super) async fn route(&mut self, analysis: &mut impl Analysis) -> Result<T, PluginError> {
        match self.next_event(analysis).await? {
            Event::Returns(answer) => Ok(answer),
            Event::Asks(_) => Err(self.wrong("`route` may not query or send; take the statement instead".into())),
        }
    }

    pub(super) async fn process<H: Host>(
        mut self,
        analysis: &mut impl Analysis,
        host: &mut H,
    ) -> Result<T, H::Failure> {
        let mut ledger =
            Ledger { cursors: Vec::new(), queries: 0, width: 0, bytes_allowed: limits::REPLY_BYTES, bytes_sent: 0 };
        loop {
            match self.next_event(analysis).await? {
                Event::Returns(answer) => return Ok(answer),
                Event::Asks(request) => {
                    let reply = self.serve(request, &mut ledger, host).await?;
                    self.job.reply(reply);
                }
            }
        }
    }

    /// Serves the requests that need no session on the way.
    async fn next_event(&mut self, analysis: &mut impl Analysis) -> Result<Event<T>, PluginError> {
        let plugin = &self.catlet.plugin;
        loop {
            if self.clock.used() > self.next_turn {
                self.next_turn = self.clock.used() + TURN;
                tokio::task::yield_now().await;
            }
            let step = self.catlet.lanes.advance(&mut self.job, plugin, &mut self.clock).await;
            let request = match step.map_err(|cause| plugin.error(cause))? {
                Step::Ended(answer) => return answer.map(Event::Returns).map_err(|cause| plugin.error(cause)),
                Step::Paused => continue,
                Step::Asks(request) => request,
            };
            let start = Instant::now();
            let reply = match request {
                Request::Analyze => Reply::Analysis(analysis.analyze()),
                Request::ValuesOf(column) => Reply::Values(analysis.values_of(&column)),
                Request::Log(level, message) => self.log(level, &message),
                request => return Ok(Event::Asks(request)),
            };
            self.job.reply(reply);
            self.clock.charge_since(start).map_err(|cause| plugin.error(cause))?;
        }
    }

    async fn serve<H: Host>(
        &mut self,
        request: Request,
        ledger: &mut Ledger<H::Cursor>,
        host: &mut H,
    ) -> Result<Reply, H::Failure> {
        Ok(match request {
            Request::Query(query, parameters) => {
                self.admit(&query, ledger)?;
                ledger.cursors.push((ledger.queries, host.query(query, &parameters)?));
                self.clock.allowed += limits::TIME_PER_QUERY;
                Reply::Cursor(ledger.queries)
            }
            Request::Columns(cursor) => {
                let position = self.find(cursor, ledger)?;
                Reply::Columns(host.columns(&mut ledger.cursors[position].1).await?)
            }
            Request::Fetch(cursor) => {
                let position = self.find(cursor, ledger)?;
                let rows = host.fetch(&mut ledger.cursors[position].1).await?;
                if let Ok(rows) = &rows {
                    self.clock.allowed += limits::TIME_PER_CELL * (rows.lengths.len() + rows.data.len() / 1024) as u32;
                    ledger.bytes_allowed += limits::REPLY_BYTES_PER_BYTE * size(rows);
                }
                Reply::Rows(rows)
            }
            Request::Finish(cursor) => {
                let position = self.find(cursor, ledger)?;
                Reply::Outcome(host.finish(ledger.cursors.remove(position).1).await?)
            }
            Request::SendColumns(columns) => {
                check_columns(&columns, ledger.width).map_err(|reason| self.wrong(reason))?;
                ledger.width = columns.len();
                host.send_columns(&columns).await.map(|()| Reply::Done)?
            }
            Request::SendRows(rows) => {
                check_rows(&rows, ledger.width).map_err(|reason| self.wrong(format!("malformed rows: {reason}")))?;
                ledger.bytes_sent += size(&rows);
                self.clock.allowed += limits::TIME_PER_CELL * (size(&rows) / 1024) as u32;
                if ledger.bytes_sent > ledger.bytes_allowed {
                    return Err(self
                        .over(format!("{} MiB of rows for one statement", ledger.bytes_allowed >> 20))
                        .into());
                }
                send_in_turns(&rows, ledger.width, host).await.map(|()| Reply::Done)?
            }
            Request::Analyze | Request::ValuesOf(_) | Request::Log(..) => unreachable!("served on the way"),
        })
    }

    fn admit<C>(&self, query: &Query, ledger: &mut Ledger<C>) -> Result<(), PluginError> {
        if let Query::OnNodes(targets) = query {
            self.catlet.check_targets(targets).map_err(|cause| self.catlet.plugin.error(cause))?;
        }
        ledger.queries += 1;
        if ledger.queries > limits::QUERIES {
            Err(self.over(format!("{} queries for one statement", limits::QUERIES)))
        } else if ledger.cursors.len() == limits::OPEN_CURSORS {
            Err(self.over(format!("{} open queries; call `finish` on each", limits::OPEN_CURSORS)))
        } else {
            Ok(())
        }
    }

    fn find<C>(&self, cursor: u32, ledger: &Ledger<C>) -> Result<usize, PluginError> {
        let position = ledger.cursors.iter().position(|(number, _)| *number == cursor);
        position.ok_or_else(|| self.wrong(format!("cursor {cursor} is not open")))
    }

    fn log(&mut self, level: Level, message: &str) -> Reply {
        self.log_lines += 1;
        if self.log_lines <= limits::LOG_LINES {
            let (plugin, message) = (self.catlet.plugin.name(), tidy(message));
            match level {
                Level::Debug => tracing::debug!("plugin `{plugin}`: {message}"),
                Level::Info => tracing::info!("plugin `{plugin}`: {message}"),
                Level::Warn => tracing::warn!("plugin `{plugin}`: {message}"),
                Level::Error => tracing::error!("plugin `{plugin}`: {message}"),
            }
        }
        Reply::Done
    }

    fn wrong(&self, reason: String) -> PluginError {
        self.catlet.plugin.error(Cause::Answer(reason))
    }

    fn over(&self, limit: String) -> PluginError {
        self.catlet.plugin.error(Cause::Limit(limit))
    }
}

/// Roughly as on the wire.
fn size(rows: &Rows) -> u64 {
    (rows.lengths.len() + rows.data.len()) as u64
}

fn bytes_of(lengths: &[i32]) -> usize {
    lengths.iter().map(|&length| length.max(0) as usize).sum()
}

fn check_columns(columns: &[Column], width: usize) -> Result<(), String> {
    if width > 0 {
        Err("it sent columns twice".into())
    } else if !(1..=limits::COLUMNS).contains(&columns.len()) {
        Err(format!("{} columns, and a result has 1 to {}", columns.len(), limits::COLUMNS))
    } else {
        Ok(())
    }
}

fn check_rows(rows: &Rows, width: usize) -> Result<(), String> {
    if width == 0 {
        Err("they came before `send-columns`".into())
    } else if !rows.lengths.len().is_multiple_of(width) {
        Err(format!("{} cells do not make rows of {width} columns", rows.lengths.len()))
    } else if let Some(length) = rows.lengths.iter().find(|&&length| length < -1) {
        Err(format!("a cell's length is {length}"))
    } else if bytes_of(&rows.lengths) != rows.data.len() {
        Err(format!("the lengths add up to {}, and the data has {} bytes", bytes_of(&rows.lengths), rows.data.len()))
    } else {
        Ok(())
    }
}

async fn send_in_turns<H: Host>(rows: &Rows, width: usize, host: &mut H) -> Result<(), H::Failure> {
    let mut rest = &rows.data[..];
    for (turn, lengths) in rows.lengths.chunks(CELLS_PER_TURN / width * width).enumerate() {
        if turn > 0 {
            tokio::task::yield_now().await;
        }
        let data;
        (data, rest) = rest.split_at(bytes_of(lengths));
        host.send_rows(lengths, data).await?;
    }
    Ok(())
}

pub(super) fn tidied(error: Error) -> Error {
    Error { message: tidy(&error.message), ..error }
}
