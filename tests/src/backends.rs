//! The servers and databases behind one proxy.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, OnceLock, PoisonError};

use mysql_async::OptsBuilder;
use shardcat_testbed::{Install, Server, USER};

use crate::cable::Cable;
use crate::client::Client;

pub const NODES: [&str; 4] = ["dn0", "dn1", "dn2", "dn3"];

type Handle = Arc<Mutex<Server>>;

/// The server release that the suite runs on.
pub fn install() -> &'static Install {
    static INSTALL: LazyLock<Result<Install, String>> =
        LazyLock::new(|| Install::for_tests().map_err(|error| format!("{error:#}")));
    INSTALL.as_ref().unwrap_or_else(|error| panic!("{error}"))
}

/// How many servers the four nodes are spread over, in runs: with two, dn0 and dn1 are on the first.
/// Each server is a group: `g0`, `g1` and so on.
#[derive(Clone, Copy)]
pub enum Servers {
    /// Other tests use them too, so their global state must be left alone.
    Shared(usize),
    /// The test's own, to kill or change.
    Private(usize),
}

pub(crate) fn start_server(install: &Install, options: &[&str]) -> Server {
    // LOAD DATA LOCAL is off by default on MySQL.
    Server::start(install, &[&["--local-infile=1"], options].concat()).unwrap_or_else(|error| panic!("{error:#}"))
}

fn shared(index: usize) -> Handle {
    static SHARED: [OnceLock<Handle>; NODES.len()] = [const { OnceLock::new() }; NODES.len()];
    SHARED[index].get_or_init(|| Arc::new(Mutex::new(start_server(install(), &[])))).clone()
}

fn lock(server: &Handle) -> MutexGuard<'_, Server> {
    server.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Makes an empty database, and returns the options that reach it.
pub fn create_database(server: OptsBuilder, name: &str) -> OptsBuilder {
    Client::connect(server.clone()).run(format!("CREATE DATABASE {name}"));
    server.db_name(Some(name))
}

pub struct Backends {
    servers: Vec<Handle>,
    /// If not empty, the proxy reaches each server through its relay.
    relays: Vec<Cable>,
    private: bool,
    prefix: String,
}

impl Backends {
    /// `install` and `options` are for private servers.
    pub fn start(servers: Servers, install: &Install, options: &[&str]) -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        let prefix = format!("t{}", NEXT.fetch_add(1, Ordering::Relaxed));
        match servers {
            Servers::Shared(count) => {
                Self { servers: (0..count).map(shared).collect(), relays: Vec::new(), private: false, prefix }
                    .with_databases()
            }
            Servers::Private(count) => Self::on((0..count).map(|_| start_server(install, options)).collect(), &prefix),
        }
    }

    /// Nodes on these servers, in databases whose names start with `prefix`.
    pub fn on(servers: Vec<Server>, prefix: &str) -> Self {
        let servers = servers.into_iter().map(|server| Arc::new(Mutex::new(server))).collect();
        Self { servers, relays: Vec::new(), private: true, prefix: prefix.to_owned() }.with_databases()
    }

    fn with_databases(self) -> Self {
        for node in NODES {
            create_database(self.server_opts(self.group_of(node)), &self.database(node));
        }
        self
    }

    pub(crate) fn add_jitter(&mut self, seed: u64) {
        let start_relay = |(server, group)| Cable::with_jitter(lock(server).address(), seed << 2 | group);
        self.relays = self.servers.iter().zip(0..).map(start_relay).collect();
    }

    /// A further empty database, on a shared server.
    pub(crate) fn create_reference(&self) -> OptsBuilder {
        let server = lock(&shared(0)).opts();
        create_database(server, &self.database("reference"))
    }

    #[track_caller]
    pub fn group_of(&self, node: &str) -> usize {
        NODES.iter().position(|name| *name == node).expect("one of dn0 to dn3") * self.servers.len() / NODES.len()
    }

    /// The physical name of a node's database.
    pub fn database(&self, node: &str) -> String {
        format!("{}_{node}", self.prefix)
    }

    pub fn server_opts(&self, group: usize) -> OptsBuilder {
        lock(&self.servers[group]).opts()
    }

    #[track_caller]
    pub fn node_opts(&self, node: &str) -> OptsBuilder {
        self.server_opts(self.group_of(node)).db_name(Some(self.database(node)))
    }

    #[track_caller]
    pub fn private_server(&self, group: usize) -> MutexGuard<'_, Server> {
        assert!(self.private, "other tests use this server; ask for Servers::Private");
        lock(&self.servers[group])
    }

    /// Fills in `{user}`, each group's `{g0}` (its address) and `{g0.password}`, and each node's `{dn0}` (its database).
    pub fn expand(&self, template: &str) -> String {
        let mut text = template.replace("{user}", USER);
        for (group, server) in self.servers.iter().map(lock).enumerate() {
            let address = self.relays.get(group).map_or(server.address(), |relay| relay.address);
            text = text.replace(&format!("{{g{group}}}"), &address.to_string());
            text = text.replace(&format!("{{g{group}.password}}"), server.password());
        }
        NODES.iter().fold(text, |text, node| text.replace(&format!("{{{node}}}"), &self.database(node)))
    }

    /// The `groups` and `nodes` of a configuration.
    pub fn toml(&self) -> String {
        let groups = (0..self.servers.len()).map(|group| {
            format!(
                "[groups.g{group}]\nprimary = '{{g{group}}}'\nuser = '{{user}}'\npassword = '{{g{group}.password}}'\n"
            )
        });
        let nodes =
            NODES.map(|node| format!("[nodes.{node}]\ngroup = 'g{}'\ndatabase = '{{{node}}}'\n", self.group_of(node)));
        self.expand(&groups.chain(nodes).collect::<String>())
    }
}
