//! One connection to a server, which may have several requests under way.

mod database;
mod describe;
mod session_state;
mod upload;

use std::future::poll_fn;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};

use shardcat_topology::Atom;
use shardcat_wire::login::{Credentials, log_in};
use shardcat_wire::{
    ColumnDefinition, Outbox, Outcome, Part, ReplyReader, SqlError, StatusFlags, Stream, code, malformed,
};
use tokio::net::TcpStream;

use crate::errand::Remote;
use crate::exact::ExactReads;
use crate::{ResultSet, Settings};
use database::DefaultDatabase;
pub use database::NEUTRAL_DATABASE;
use session_state::InitialState;

/// Errors after which a server closes the connection: shutdown, packet too large, read error, killed, idle.
const PARTING_ERRORS: [u16; 6] = [1053, 1153, 1158, 1159, 1927, 4031];

pub struct Connection {
    stream: Stream,
    reader: ReplyReader,
    exact: ExactReads,
    pub(crate) remote: Rc<Remote>,
    /// Requests whose replies have not been read to the end.
    awaited: usize,
    /// The first so many of those were sent ahead.
    ahead: usize,
    in_transaction: bool,
    broken: bool,
    /// The server or the network ended it.
    pub(crate) is_cut: bool,
    initial: InitialState,
    /// The server may hold session state that `settings` does not describe.
    is_dirty: bool,
    /// It has run DML, and so perhaps triggers, since the login or the last reset.
    has_written: bool,
    database: DefaultDatabase,
    /// Set from another thread before its transaction's connections are killed to end a deadlock.
    pub victim_flag: Option<Arc<AtomicBool>>,
    /// The variables that the server has for it.
    pub settings: Rc<Settings>,
    /// The server's id for it.
    pub id: u32,
}

impl Connection {
    pub(crate) async fn open(atom: &Arc<Atom>, found_rows: bool) -> io::Result<Self> {
        let endpoint = &atom.terms.endpoint;
        let mut stream = Stream::new(TcpStream::connect((endpoint.host.as_str(), endpoint.port)).await?)?;
        let credentials = Credentials {
            user: &endpoint.user,
            password: endpoint.password.expose(),
            database: NEUTRAL_DATABASE,
            found_rows,
            tls: match &endpoint.tls {
                Some(tls) => Some((tls.load()?, tls.name.as_ref().unwrap_or(&endpoint.host))),
                None => None,
            },
        };
        let id = log_in(&mut stream, &credentials).await?;
        let settings = Rc::new(Settings::new(found_rows));
        let mut connection = Self {
            stream,
            reader: ReplyReader::default(),
            exact: ExactReads::default(),
            remote: Remote::new(atom.clone(), id),
            awaited: 0,
            ahead: 0,
            in_transaction: false,
            broken: false,
            is_cut: false,
            initial: InitialState::default(),
            is_dirty: false,
            has_written: false,
            database: DefaultDatabase::default(),
            victim_flag: None,
            settings,
            id,
        };
        connection.initialize_session().await.map_err(io::Error::other)?;
        Ok(connection)
    }

    /// Queues a statement. It is written when a reply is next waited for.
    pub fn send(&mut self, sql: impl AsRef<[u8]>) {
        self.sync_database();
        self.push_query(sql.as_ref());
    }

    fn push_query(&mut self, sql: &[u8]) {
        self.exact.send(sql, self.awaited, &mut self.stream.outbox);
        self.awaited += 1;
        self.remote.note_request(sql, self.awaited);
    }

    /// Queues a statement whose reply is passed over, which saves a round trip. If it fails the connection is lost,
    /// but what follows it may have run. No ordinary reply may be awaited.
    pub fn send_ahead(&mut self, sql: impl AsRef<[u8]>) {
        debug_assert!(self.broken || self.awaited == self.ahead);
        self.send(sql);
        self.ahead += 1;
    }

    /// Waits for the statements that were sent ahead.
    pub async fn confirm(&mut self) -> Result<(), SqlError> {
        poll_fn(|context| self.poll_ahead(context)).await
    }

    fn poll_ahead(&mut self, context: &mut Context<'_>) -> Poll<Result<(), SqlError>> {
        while self.ahead > 0 {
            match ready!(self.poll_next(context))? {
                Part::Done(_) => self.ahead -= 1,
                Part::Failed(error) => {
                    (self.ahead, self.broken) = (self.ahead - 1, true);
                    return Poll::Ready(Err(error));
                }
                _ => {}
            }
        }
        Poll::Ready(Ok(()))
    }

    /// Queues `count` requests that are framed already, and leaves `requests` empty.
    pub(crate) fn send_batch(&mut self, requests: &mut Outbox, count: usize) {
        if count > 0 {
            self.sync_database();
        }
        self.stream.outbox.append(requests);
        self.awaited += count;
    }

    /// See [`Stream::wake_at`]. It must be back at 1 before the connection serves anything else.
    pub(crate) fn wake_at(&mut self, bytes: u16) -> Result<(), SqlError> {
        self.stream.wake_at(bytes).map_err(|error| self.lose(&error))
    }

    /// Writes what is queued, so that the server can start while other servers are waited for.
    pub async fn flush(&mut self) -> Result<(), SqlError> {
        let (stream, remote) = (&mut self.stream, &self.remote);
        poll_fn(|context| remote.unless_cut(context, |context| stream.poll_flush(context)))
            .await
            .map_err(|error| self.lose(&error))
    }

    /// An error here means that the connection is lost. The server's own errors are [`Part::Failed`].
    #[inline]
    pub fn poll_part(&mut self, context: &mut Context<'_>) -> Poll<Result<Part, SqlError>> {
        if self.ahead > 0 {
            ready!(self.poll_ahead(context))?;
        }
        self.poll_next(context)
    }

    #[inline]
    fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<Result<Part, SqlError>> {
        let Self { stream, reader, exact, remote, awaited, .. } = self;
        let part = ready!(remote.unless_cut(context, |context| {
            match exact.is_active() {
                true => exact.poll_part(stream, reader, *awaited, context),
                false => stream
                    .poll_advance(context)
                    .map(|advanced| advanced.and_then(|()| reader.read(stream.inbox.payload()))),
            }
        }));
        Poll::Ready(match part {
            Ok(Part::Row) => Ok(Part::Row),
            Ok(part) => self.track(part),
            Err(error) => Err(self.lose(&error)),
        })
    }

    pub async fn part(&mut self) -> Result<Part, SqlError> {
        poll_fn(|context| self.poll_part(context)).await
    }

    /// The bytes of the last part.
    #[inline]
    pub fn payload(&self) -> &[u8] {
        self.exact.row().unwrap_or_else(|| self.stream.inbox.payload())
    }

    /// The last part, which was a [`Part::Column`].
    pub fn column(&self) -> Result<ColumnDefinition<'_>, SqlError> {
        ColumnDefinition::parse(self.payload())
            .ok_or_else(|| unreachable_server(&self.remote.atom, &malformed("a column's definition")))
    }

    fn track(&mut self, part: Part) -> Result<Part, SqlError> {
        let is_last = match &part {
            Part::Failed(error) if PARTING_ERRORS.contains(&error.code) || self.is_victim() => {
                return Err(self.lose(error));
            }
            Part::Failed(_) => true,
            Part::Done(outcome) => {
                self.in_transaction = outcome.status.contains(StatusFlags::SERVER_STATUS_IN_TRANS);
                !outcome.has_more_results()
            }
            _ => false,
        };
        self.awaited = self.awaited.saturating_sub(is_last.into());
        self.remote.note_replies(is_last.into());
        if self.awaited == 0 && !self.stream.inbox.is_empty() {
            self.remote.cut("it sent a reply that nothing asked for");
        }
        Ok(part)
    }

    fn lose(&mut self, cause: &dyn std::fmt::Display) -> SqlError {
        (self.broken, self.is_cut) = (true, !self.is_victim());
        self.remote.note_replies(usize::MAX);
        self.loss(cause)
    }

    fn loss(&self, cause: &dyn std::fmt::Display) -> SqlError {
        if self.is_victim() { deadlock() } else { unreachable_server(&self.remote.atom, cause) }
    }

    pub fn is_victim(&self) -> bool {
        self.victim_flag.as_ref().is_some_and(|flag| flag.load(Ordering::SeqCst))
    }

    /// Reads the next reply whole.
    pub async fn receive(&mut self) -> Result<ResultSet, SqlError> {
        let mut result = ResultSet::default();
        loop {
            match self.part().await? {
                Part::Header(_) | Part::ColumnsEnd(_) => {}
                Part::Column => result.columns.push(self.column()?.format),
                Part::Row => result.rows.push(self.payload().to_vec()),
                Part::Done(outcome) => return Ok(ResultSet { outcome, ..result }),
                Part::Failed(error) => return Err(error),
            }
        }
    }

    pub async fn query(&mut self, sql: impl AsRef<[u8]>) -> Result<ResultSet, SqlError> {
        self.send(sql);
        self.receive().await
    }

    /// Reads every awaited reply, dropping any rows. Gives the first error, or else the last outcome.
    pub async fn settle(&mut self) -> Result<Outcome, SqlError> {
        let mut settled = Ok(Outcome::default());
        if self.ahead > 0 && !self.broken {
            self.confirm().await?;
        }
        while self.awaited > 0 && !self.broken {
            match self.part().await? {
                Part::Done(outcome) => settled = settled.and(Ok(outcome)),
                Part::Failed(error) => settled = settled.and(Err(error)),
                _ => {}
            }
        }
        if self.broken { Err(self.loss(&"the connection was lost")) } else { settled }
    }

    pub async fn execute(&mut self, sql: impl AsRef<[u8]>) -> Result<Outcome, SqlError> {
        self.send(sql);
        self.settle().await
    }

    /// As the server last said.
    pub fn in_transaction(&self) -> bool {
        self.in_transaction
    }

    /// Whether it is between statements, and so can take another.
    pub fn is_ready(&self) -> bool {
        !self.broken && self.awaited == self.ahead
    }

    pub fn is_lost(&self) -> bool {
        self.broken
    }

    /// Keeps it out of the pool, because its state is not known.
    pub fn taint(&mut self) {
        self.broken = true;
    }

    /// It can serve its own session again.
    pub(crate) fn is_idle(&mut self) -> bool {
        self.stream.inbox.trim();
        self.is_ready() && self.awaited == 0 && !self.in_transaction && !self.remote.is_cut() && self.stream.is_quiet()
    }

    /// It can serve any session.
    pub(crate) fn is_reusable(&mut self) -> bool {
        self.is_idle() && !self.is_victim() && !self.remote.was_targeted()
    }
}

/// In a server's words.
pub fn deadlock() -> SqlError {
    SqlError::new(code::DEADLOCK, "Deadlock found when trying to get lock; try restarting transaction")
}

pub(crate) fn unreachable_server(atom: &Atom, cause: &dyn std::fmt::Display) -> SqlError {
    SqlError::own(code::NODE_UNREACHABLE, format_args!("cannot reach {}: {cause}", atom.terms.label))
}
