//! The threads that serve clients. Each has its own runtime and server connections, so a query wakes no other thread.

use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;
use shardcat_control::Control;
use shardcat_exec::{Shared, Worker};
use tokio::net::TcpStream;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use crate::client::{self, Host};
use crate::login::Gate;

/// Enough for the deepest statement that the parser allows, also in a debug build.
const STACK_BYTES: usize = 64 << 20;
/// How many tasks run between two looks at the sockets. More of them make larger batches for the servers.
const EVENT_INTERVAL: u32 = 1024;

type Task = Box<dyn FnOnce(Rc<Host>) + Send>;

/// Gives one worker things to do.
#[derive(Clone)]
pub struct Inbox(UnboundedSender<Task>);

impl Inbox {
    pub fn run<F: Future<Output = ()> + 'static>(&self, task: impl FnOnce(Rc<Host>) -> F + Send + 'static) {
        if self.0.send(Box::new(|host| drop(tokio::task::spawn_local(task(host))))).is_err() {
            tracing::error!("a worker has stopped");
        }
    }
}

pub struct Workers {
    inboxes: Vec<Inbox>,
    next: usize,
    /// Of the last snapshot that they were told of.
    generation: u64,
}

impl Workers {
    pub fn start(control: Arc<Control>, gate: Arc<Gate>) -> Result<Self> {
        // The kernel needs about as much time for a query as the proxy, and fewer workers batch better.
        let by_cores = || std::thread::available_parallelism().map_or(1, |cores| (cores.get() / 2).clamp(1, 8));
        let count = control.catalog().config.server.workers.unwrap_or_else(by_cores);
        let shared = Arc::new(Shared::new(control, count));
        let spawn = |position| {
            let (sender, tasks) = unbounded_channel();
            let (shared, gate) = (shared.clone(), gate.clone());
            let thread = std::thread::Builder::new().name(format!("worker-{position}")).stack_size(STACK_BYTES);
            thread.spawn(move || work(shared, gate, tasks)).map(|_| Inbox(sender))
        };
        Ok(Self { inboxes: (0..count).map(spawn).collect::<Result<_, _>>()?, next: 0, generation: 0 })
    }

    pub fn hand_over(&mut self, socket: TcpStream) {
        self.next = (self.next + 1) % self.inboxes.len();
        if let Ok(socket) = socket.into_std() {
            self.inboxes[self.next].run(|host| client::serve(socket, host));
        }
    }

    /// So that even a worker with no statements to run closes its connections to servers that are out of use.
    pub fn keep_up_with(&mut self, generation: u64) {
        if std::mem::replace(&mut self.generation, generation) != generation {
            self.inboxes.iter().for_each(|inbox| inbox.run(|host| async move { drop(host.worker.catalog()) }));
        }
    }

    pub fn first(&self) -> Inbox {
        self.inboxes[0].clone()
    }
}

fn work(shared: Arc<Shared>, gate: Arc<Gate>, mut tasks: UnboundedReceiver<Task>) {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_all().event_interval(EVENT_INTERVAL).build_local(Default::default());
    runtime.expect("the main runtime started, so this one can").block_on(async {
        let host = Rc::new(Host { worker: Rc::new(Worker::new(shared)), gate, prepared: Default::default() });
        while let Some(task) = tasks.recv().await {
            task(host.clone());
        }
    });
}
