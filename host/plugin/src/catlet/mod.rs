//! The catlet world: configures a Catlet, and runs its calls against a [`Host`].

mod call;
mod guest;
mod pace;

use std::cell::RefCell;
use std::fmt;
use std::sync::Arc;

use thread_local::ThreadLocal;

pub use self::guest::bindings::exports::shardcat::plugin::handler::{Decision, Setup, Statement, Verb};
pub use self::guest::bindings::shardcat::plugin::host::{
    Column, Condition, Error, Expression, Item, OrderKey, Outcome, Rows, Select, Table, TableColumn, Target, Value,
};
pub(crate) use self::guest::{Port, link};

use self::call::Call;
use self::guest::{Instance, Job, Mailbox};
use self::pace::Lanes;
use crate::engine::Plugin;
use crate::error::{Cause, PluginError};
use crate::limits;
use crate::sandbox::SharedMemory;

/// On each thread.
const IDLE_INSTANCES: usize = 64;
/// An instance never gives memory back, so one that has grown by more than this is dropped.
const IDLE_GROWTH_BYTES: usize = 8 << 20;

/// What a Catlet may know about the client's statement. `wit/catlet.wit` describes both functions.
pub trait Analysis {
    fn analyze(&mut self) -> Option<Select>;

    fn values_of(&mut self, column: &str) -> Option<Vec<Value>>;
}

/// The session that a Catlet works in. An outer error ends the call, and an inner one is the guest's to handle.
///
/// Requests arrive checked and within the limits. Cursors that the guest leaves open are dropped.
#[allow(async_fn_in_trait, reason = "a session stays on its thread")]
pub trait Host {
    type Cursor;
    type Failure: From<PluginError>;

    fn query(&mut self, query: Query, parameters: &[Value]) -> Result<Self::Cursor, Self::Failure>;

    async fn columns(&mut self, cursor: &mut Self::Cursor) -> Result<Result<Vec<Column>, Error>, Self::Failure>;

    /// Empty after the last row.
    async fn fetch(&mut self, cursor: &mut Self::Cursor) -> Result<Result<Rows, Error>, Self::Failure>;

    async fn finish(&mut self, cursor: Self::Cursor) -> Result<Result<Outcome, Error>, Self::Failure>;

    async fn send_columns(&mut self, columns: &[Column]) -> Result<(), Self::Failure>;

    /// Whole rows, laid out as in [`Rows`].
    async fn send_rows(&mut self, lengths: &[i32], data: &[u8]) -> Result<(), Self::Failure>;
}

#[derive(Debug)]
pub enum Query {
    Logical(String),
    OnNodes(Vec<Target>),
}

/// A configured Catlet. An instance serves one user all its life, so no state passes between users.
pub struct Catlet {
    plugin: Plugin,
    setup: Arc<Setup>,
    memory: SharedMemory,
    lanes: Lanes,
    /// The most recently used is last.
    idle: ThreadLocal<RefCell<Vec<Idle>>>,
}

struct Idle {
    user: String,
    instance: Box<Instance>,
}

impl Catlet {
    /// Refuses a component that does not export the handler interface.
    pub fn check(plugin: &Plugin) -> Result<(), PluginError> {
        guest::indices(plugin).map(drop).map_err(|cause| plugin.error(cause))
    }

    /// Runs the plugin's `configure` on this thread.
    pub fn new(plugin: &Plugin, setup: Setup) -> Result<Self, PluginError> {
        let (setup, memory) = (Arc::new(setup), SharedMemory::default());
        let catlet = Self { plugin: plugin.clone(), setup, memory, lanes: Lanes::new(), idle: ThreadLocal::new() };
        pace::start_here(catlet.start(), plugin).map_err(|cause| plugin.error(cause))?;
        Ok(catlet)
    }

    pub fn plugin(&self) -> &Plugin {
        &self.plugin
    }

    pub fn setup(&self) -> &Setup {
        &self.setup
    }

    /// Needs a tokio runtime.
    pub async fn route(
        &self,
        statement: &Arc<Statement>,
        analysis: &mut impl Analysis,
    ) -> Result<Result<Decision, Error>, PluginError> {
        let Idle { user, instance } = self.instance_for(&statement.user).await?;
        let mut call = Call::new(self, instance.route(Arc::clone(statement)));
        let (instance, decision) = call.route(analysis).await?;
        if let Ok(Decision::Forward(targets)) = &decision {
            self.check_targets(targets).map_err(|cause| self.plugin.error(cause))?;
        }
        self.keep(Idle { user, instance });
        Ok(decision.map_err(call::tidied))
    }

    /// Needs a tokio runtime. Dropping the future stops the guest.
    pub async fn process<H: Host>(
        &self,
        statement: &Arc<Statement>,
        analysis: &mut impl Analysis,
        host: &mut H,
    ) -> Result<Result<Outcome, Error>, H::Failure> {
        let Idle { user, instance } = self.instance_for(&statement.user).await?;
        let (instance, outcome) =
            Call::new(self, instance.process(Arc::clone(statement))).process(analysis, host).await?;
        self.keep(Idle { user, instance });
        Ok(outcome.map_err(call::tidied))
    }

    fn start(&self) -> Job<Box<Instance>> {
        Instance::start(&self.plugin, Arc::clone(&self.setup), self.memory.clone(), Mailbox::new())
    }

    async fn instance_for(&self, user: &str) -> Result<Idle, PluginError> {
        let reused = self.idle.get().and_then(|idle| {
            let mut idle = idle.borrow_mut();
            idle.iter().rposition(|idle| idle.user == user).map(|position| idle.remove(position))
        });
        if let Some(idle) = reused {
            return Ok(idle);
        }
        // Boxed, to keep the future small for the calls that never come here.
        let started = Box::pin(self.lanes.start(self.start(), &self.plugin)).await;
        Ok(Idle { user: user.into(), instance: started.map_err(|cause| self.plugin.error(cause))? })
    }

    fn keep(&self, used: Idle) {
        if used.instance.growth() > IDLE_GROWTH_BYTES {
            return pace::drop_elsewhere(used);
        }
        let mut idle = self.idle.get_or_default().borrow_mut();
        if idle.len() == IDLE_INSTANCES {
            pace::drop_elsewhere(idle.remove(0));
        }
        idle.push(used);
    }

    fn check_targets(&self, targets: &[Target]) -> Result<(), Cause> {
        if !(1..=limits::TARGETS).contains(&targets.len()) {
            return Err(Cause::Answer(format!("{} targets, and a query has 1 to {}", targets.len(), limits::TARGETS)));
        }
        match targets.iter().find(|target| !self.setup.nodes.contains(&target.node)) {
            Some(target) => Err(Cause::Answer(crate::error::tidy(&format!("there is no node `{}`", target.node)))),
            None => Ok(()),
        }
    }
}

impl fmt::Debug for Catlet {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.plugin.fmt(formatter)
    }
}
