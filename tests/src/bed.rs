//! Everything that one test works with.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use mysql_async::OptsBuilder;
use shardcat_testbed::{Install, Scratch, Server};

use crate::answer::{Answer, Failure};
use crate::backends::{Backends, Servers, create_database, install, start_server};
use crate::client::Client;
use crate::compare::{Detail, Order};
use crate::config::{write_mycat, write_toml};
use crate::pair::Pair;
use crate::proxy::{Output, Proxy, SCHEMA, Thresholds, run, shardcat};

/// What a [`Bed`] stands on: `Setup { servers: Servers::Private(2), ..Setup::default() }.serve(TABLES)`.
pub struct Setup<'a> {
    pub servers: Servers,
    /// The release of private servers.
    pub install: &'a Install,
    /// Command-line options of private servers.
    pub options: &'a [&'a str],
    /// Gives the reference a private server, so that its database can have the schema's name.
    pub private_reference: bool,
    pub thresholds: Thresholds,
    /// A seed for random delays of the servers' replies, which vary the order in which the proxy receives them.
    pub jitter: Option<u64>,
}

impl Default for Setup<'_> {
    fn default() -> Self {
        Self {
            servers: Servers::Shared(2),
            install: install(),
            options: &[],
            private_reference: false,
            thresholds: Thresholds::Default,
            jitter: None,
        }
    }
}

impl Setup<'_> {
    /// Two or three servers, shrunken thresholds and delayed replies, all chosen by `seed`.
    pub fn from_seed(seed: u64) -> Self {
        let servers = Servers::Shared(2 + (seed % 2) as usize);
        Self { servers, thresholds: Thresholds::Seed(seed), jitter: Some(seed), ..Self::default() }
    }

    /// Empty nodes with no proxy yet, for a test that fills them first or serves a Mycat folder.
    pub fn without_proxy(self) -> Bed {
        let mut backends = Backends::start(self.servers, self.install, self.options);
        if let Some(seed) = self.jitter {
            backends.add_jitter(seed);
        }
        let server = self.private_reference.then(|| start_server(self.install, self.options));
        let reference = server
            .as_ref()
            .map_or_else(|| backends.create_reference(), |server| create_database(server.opts(), SCHEMA));
        Bed {
            session: Mutex::default(),
            proxy: None,
            config: PathBuf::new(),
            thresholds: self.thresholds,
            scratch: Scratch::new().expect("a temporary folder"),
            backends,
            reference,
            _reference_server: server,
        }
    }

    #[track_caller]
    pub fn serve(self, toml: &str) -> Bed {
        let mut bed = self.without_proxy();
        bed.serve(toml);
        bed
    }
}

/// A proxy that serves the schema `shop` from the nodes `dn0` to `dn3`, and a plain reference database.
pub struct Bed {
    session: Mutex<Option<Pair>>,
    proxy: Option<Proxy>,
    config: PathBuf,
    thresholds: Thresholds,
    /// The proxy's working folder, for plugins and map files.
    pub scratch: Scratch,
    pub backends: Backends,
    reference: OptsBuilder,
    _reference_server: Option<Server>,
}

impl Bed {
    /// `toml` adds to, or overrides, the configuration of [`write_toml`], and may use [`Backends::expand`]'s names.
    #[track_caller]
    pub fn new(toml: &str) -> Self {
        Setup::default().serve(toml)
    }

    /// [`Pair::same`] in the bed's own session, which lasts until the proxy restarts.
    #[track_caller]
    pub fn same(&self, sql: impl AsRef<[u8]>) -> Answer {
        self.session().as_mut().expect("a session").same(sql)
    }

    /// [`Pair::same_as`] in the bed's own session.
    #[track_caller]
    pub fn same_as(&self, sql: impl AsRef<[u8]>, order: Order, detail: Detail) -> Answer {
        self.session().as_mut().expect("a session").same_as(sql, order, detail)
    }

    /// [`Pair::load`] in the bed's own session.
    #[track_caller]
    pub fn load(&self, script: &str) {
        self.session().as_mut().expect("a session").load(script);
    }

    /// [`Pair::refused`] in the bed's own session.
    #[track_caller]
    pub fn refused(&self, sql: impl AsRef<[u8]>) -> Failure {
        self.session().as_mut().expect("a session").refused(sql)
    }

    fn session(&self) -> MutexGuard<'_, Option<Pair>> {
        let mut session = self.session.lock().unwrap_or_else(PoisonError::into_inner);
        session.get_or_insert_with(|| self.pair());
        session
    }

    /// A new session on both sides.
    pub fn pair(&self) -> Pair {
        Pair { reference: self.reference(), proxy: self.client() }
    }

    #[track_caller]
    pub fn client(&self) -> Client {
        Client::connect(self.proxy().opts())
    }

    #[track_caller]
    pub fn admin(&self) -> Client {
        Client::connect(self.proxy().admin_opts())
    }

    pub fn reference(&self) -> Client {
        Client::connect(self.reference_opts())
    }

    pub fn reference_opts(&self) -> OptsBuilder {
        self.reference.clone()
    }

    /// A direct connection to a node's database.
    #[track_caller]
    pub fn node(&self, name: &str) -> Client {
        Client::connect(self.backends.node_opts(name))
    }

    /// Runs `shardcat` in the proxy's folder, with `SHARDCAT_ADMIN` naming the proxy.
    #[track_caller]
    pub fn cli(&self, arguments: &[&str]) -> Output {
        let admin = self.proxy.iter().map(|proxy| ("SHARDCAT_ADMIN", proxy.admin_url()));
        run(shardcat().args(arguments).envs(admin).current_dir(self.scratch.path()))
    }

    #[track_caller]
    pub fn proxy(&self) -> &Proxy {
        self.proxy.as_ref().expect("no proxy is running")
    }

    #[track_caller]
    pub fn proxy_mut(&mut self) -> &mut Proxy {
        self.proxy.as_mut().expect("no proxy is running")
    }

    /// What the proxy has printed since it last started.
    #[track_caller]
    pub fn log(&self) -> String {
        self.proxy().process.log()
    }

    /// The TOML file or Mycat folder being served.
    pub fn config(&self) -> &Path {
        &self.config
    }

    /// Starts or restarts the proxy with this configuration. The data and the state folder stay.
    #[track_caller]
    pub fn serve(&mut self, toml: &str) {
        self.try_serve(toml).expect("serving");
    }

    /// The error holds what the proxy printed.
    pub fn try_serve(&mut self, toml: &str) -> Result<()> {
        self.config = write_toml(&self.scratch, &self.backends, toml);
        self.try_restart()
    }

    /// Starts or restarts the proxy on a Mycat folder of these files; see [`write_mycat`].
    #[track_caller]
    pub fn serve_mycat(&mut self, files: &[(&str, &str)]) {
        self.config = write_mycat(&self.scratch, &self.backends, files);
        self.restart();
    }

    /// Kills the proxy and starts it again, on new ports.
    #[track_caller]
    pub fn restart(&mut self) {
        self.try_restart().expect("serving");
    }

    pub fn try_restart(&mut self) -> Result<()> {
        self.kill_proxy();
        self.proxy = Some(Proxy::start_with(&self.scratch, &self.config, self.thresholds)?);
        Ok(())
    }

    pub fn kill_proxy(&mut self) {
        self.proxy = None;
        self.session = Mutex::default();
    }
}

impl Drop for Bed {
    fn drop(&mut self) {
        if let Some(proxy) = self.proxy.as_ref().filter(|_| std::thread::panicking()) {
            eprintln!("--- the proxy's log ---\n{}", proxy.process.log());
        }
    }
}
