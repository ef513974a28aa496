//! A guest as a coroutine: it leaves a request in a mailbox and pauses, and is resumed with the reply there.
//!
//! So a running guest borrows nothing from its session, and any thread can resume it.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Poll;
use std::time::{Duration, Instant};

use wasmtime::component::{HasSelf, Linker};
use wasmtime::{Result, UpdateDeadline};

use self::bindings::shardcat::plugin::host::{self, Level};
use super::{Column, Decision, Error, Outcome, Query, Rows, Select, Setup, Statement, Target, Value};
use crate::engine::Plugin;
use crate::error::{Cause, tidy};
use crate::sandbox::{Sandbox, SharedMemory, State};

pub(super) mod bindings {
    wasmtime::component::bindgen!({
        path: "wit",
        world: "catlet",
        imports: { default: async | trappable },
        exports: { default: async },
        additional_derives: [PartialEq],
    });
}

const INTERFACE: &str = "shardcat:plugin/handler";
/// A guest that has run this long since it was resumed pauses at the next tick.
const SLICE: Duration = Duration::from_millis(1);

pub(super) enum Request {
    Analyze,
    ValuesOf(String),
    Log(Level, String),
    Query(Query, Vec<Value>),
    Columns(u32),
    Fetch(u32),
    Finish(u32),
    SendColumns(Vec<Column>),
    SendRows(Rows),
}

pub(super) enum Reply {
    Analysis(Option<Select>),
    Values(Option<Vec<Value>>),
    Cursor(u32),
    Columns(Result<Vec<Column>, Error>),
    Rows(Result<Rows, Error>),
    Outcome(Result<Outcome, Error>),
    Done,
}

#[derive(Clone)]
pub(super) struct Mailbox(Arc<Mutex<Mail>>);

pub(super) struct Mail {
    pub(super) request: Option<Request>,
    pub(super) reply: Option<Reply>,
    pub(super) resumed: Instant,
}

impl Mailbox {
    pub(super) fn new() -> Self {
        Self(Arc::new(Mutex::new(Mail { request: None, reply: None, resumed: Instant::now() })))
    }

    pub(super) fn open(&self) -> MutexGuard<'_, Mail> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Guest code that runs when it is polled.
pub(super) struct Job<T> {
    pub(super) mailbox: Mailbox,
    pub(super) future: Pin<Box<dyn Future<Output = Result<T, Cause>> + Send>>,
}

/// An instance comes back with its answer, unless it failed.
pub(super) type Answered<T> = (Box<Instance>, Result<T, Error>);

pub(super) struct Instance {
    sandbox: Sandbox,
    guest: bindings::Catlet,
    mailbox: Mailbox,
}

pub(super) fn indices(plugin: &Plugin) -> Result<bindings::CatletIndices, Cause> {
    bindings::CatletIndices::new(&plugin.compiled.linked).map_err(|error| plugin.lacks(INTERFACE, "a Catlet", &error))
}

impl Instance {
    pub(super) fn start(plugin: &Plugin, setup: Arc<Setup>, memory: SharedMemory, mailbox: Mailbox) -> Job<Box<Self>> {
        let (plugin, own) = (plugin.clone(), mailbox.clone());
        let future = async move {
            let indices = indices(&plugin)?;
            let mut sandbox = Sandbox::new(&plugin);
            let (store, clock) = (sandbox.enter(), own.clone());
            store.data_mut().port = Port(Some(own.clone()));
            store.epoch_deadline_callback(move |_| {
                let is_due = clock.open().resumed.elapsed() > SLICE;
                Ok(if is_due { UpdateDeadline::Yield(1) } else { UpdateDeadline::Continue(1) })
            });
            let started = async {
                let instance = plugin.compiled.linked.instantiate_async(&mut *store).await?;
                let guest = indices.load(&mut *store, &instance).map_err(|error| Cause::mismatch(INTERFACE, &error))?;
                let configured = guest.shardcat_plugin_handler().call_configure(store, &setup).await?;
                Ok((guest, configured))
            };
            let (guest, configured) = started.await.map_err(|error| sandbox.explain(&error))?;
            configured.map_err(|message| Cause::Configuration(tidy(&message)))?;
            sandbox.charge_growth_to(memory);
            Ok(Box::new(Self { sandbox, guest, mailbox: own }))
        };
        Job { mailbox, future: Box::pin(future) }
    }

    pub(super) fn route(mut self: Box<Self>, statement: Arc<Statement>) -> Job<Answered<Decision>> {
        let mailbox = self.mailbox.clone();
        let future = async move {
            let answer = self.guest.shardcat_plugin_handler().call_route(self.sandbox.enter(), &statement).await;
            self.answered(answer)
        };
        Job { mailbox, future: Box::pin(future) }
    }

    pub(super) fn process(mut self: Box<Self>, statement: Arc<Statement>) -> Job<Answered<Outcome>> {
        let mailbox = self.mailbox.clone();
        let future = async move {
            let answer = self.guest.shardcat_plugin_handler().call_process(self.sandbox.enter(), &statement).await;
            self.answered(answer)
        };
        Job { mailbox, future: Box::pin(future) }
    }

    /// The memory that it has taken since it was configured.
    pub(super) fn growth(&self) -> usize {
        self.sandbox.growth()
    }

    fn answered<T>(self: Box<Self>, answer: Result<Result<T, Error>>) -> Result<Answered<T>, Cause> {
        answer.map_err(|error| self.sandbox.explain(&error)).map(|answer| (self, answer))
    }
}

/// The guest's side of the mailbox. A partition function has none.
#[derive(Default)]
pub(crate) struct Port(Option<Mailbox>);

pub(crate) fn link(linker: &mut Linker<State>) -> Result<()> {
    host::add_to_linker::<_, HasSelf<Port>>(linker, |state| &mut state.port)
}

impl Port {
    async fn ask(&mut self, request: Request) -> Result<Reply> {
        let mailbox = self.0.as_ref().ok_or_else(|| Cause::Answer("only a Catlet may call the host".into()))?;
        mailbox.open().request = Some(request);
        // No waker is needed: whoever takes the request polls again once it has left the reply.
        Ok(poll_fn(|_| mailbox.open().reply.take().map_or(Poll::Pending, Poll::Ready)).await)
    }
}

macro_rules! ask {
    ($port:expr, $request:expr => $reply:path) => {
        match $port.ask($request).await? {
            $reply(answer) => Ok(answer),
            _ => unreachable!("each request has its own kind of reply"),
        }
    };
}

impl host::Host for Port {
    async fn analyze(&mut self) -> Result<Option<Select>> {
        ask!(self, Request::Analyze => Reply::Analysis)
    }

    async fn values_of(&mut self, column: String) -> Result<Option<Vec<Value>>> {
        ask!(self, Request::ValuesOf(column) => Reply::Values)
    }

    async fn log(&mut self, level: Level, message: String) -> Result<()> {
        self.ask(Request::Log(level, message)).await.map(drop)
    }

    async fn query(&mut self, sql: String, parameters: Vec<Value>) -> Result<u32> {
        ask!(self, Request::Query(Query::Logical(sql), parameters) => Reply::Cursor)
    }

    async fn query_nodes(&mut self, targets: Vec<Target>, parameters: Vec<Value>) -> Result<u32> {
        ask!(self, Request::Query(Query::OnNodes(targets), parameters) => Reply::Cursor)
    }

    async fn columns(&mut self, cursor: u32) -> Result<Result<Vec<Column>, Error>> {
        ask!(self, Request::Columns(cursor) => Reply::Columns)
    }

    async fn fetch(&mut self, cursor: u32) -> Result<Result<Rows, Error>> {
        ask!(self, Request::Fetch(cursor) => Reply::Rows)
    }

    async fn finish(&mut self, cursor: u32) -> Result<Result<Outcome, Error>> {
        ask!(self, Request::Finish(cursor) => Reply::Outcome)
    }

    async fn send_columns(&mut self, columns: Vec<Column>) -> Result<()> {
        self.ask(Request::SendColumns(columns)).await.map(drop)
    }

    async fn send_rows(&mut self, rows: Rows) -> Result<()> {
        self.ask(Request::SendRows(rows)).await.map(drop)
    }
}
