//! The program under test.

use std::env;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use mysql_async::OptsBuilder;
use shardcat_testbed::{Process, Scratch, client_opts};

use crate::TEST_TIMEOUT;

#[derive(Clone, Copy)]
pub struct Account {
    pub user: &'static str,
    pub password: &'static str,
}

/// The ordinary user that every configuration here has.
pub const APP: Account = Account { user: "app", password: "app-secret" };
pub const ADMIN: Account = Account { user: "admin", password: "admin-secret" };
pub const SCHEMA: &str = "shop";

/// The `shardcat` command, as built with these tests.
pub fn shardcat() -> Command {
    const NAME: &str = "shardcat-under-test";
    // Cargo names it. A test that is run by hand, as under a debugger, finds it in a folder above.
    let above = || env::current_exe().ok()?.ancestors().map(|folder| folder.join(NAME)).find(|path| path.is_file());
    let program = env::var_os(format!("CARGO_BIN_EXE_{NAME}")).map(PathBuf::from).or_else(above);
    let mut command = Command::new(program.expect("the program, which cargo builds with the tests"));
    command.env_remove("SHARDCAT_ADMIN");
    command
}

#[derive(Debug)]
pub struct Output {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// The standard output of a command that must have succeeded.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "the command failed:\n{}{}", self.stdout, self.stderr);
        self.stdout
    }

    /// Both streams of a command that must have failed without crashing.
    #[track_caller]
    pub fn failed(self) -> String {
        const PANICKED: i32 = 101;
        assert!(!matches!(self.code, None | Some(0 | PANICKED)), "the command should have failed cleanly: {self:#?}");
        self.stdout + &self.stderr
    }
}

/// Runs a short command to its end.
#[track_caller]
pub fn run(command: &mut Command) -> Output {
    let program = command.get_program().to_owned();
    let output =
        command.stdin(Stdio::null()).output().unwrap_or_else(|error| panic!("cannot run {program:?}: {error}"));
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Output { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
}

/// The proxy's batch sizes and adaptive limits; see `shardcat_thresholds`.
#[derive(Clone, Copy, Debug, Default)]
pub enum Thresholds {
    /// The released values, unless the environment has `SHARDCAT_THRESHOLDS`.
    #[default]
    Default,
    Seed(u64),
    /// Such as `gather_max_keys=3,gather_insert_bytes=1`.
    List(&'static str),
}

/// A running proxy, killed on drop.
pub struct Proxy {
    pub process: Process,
    pub clients: SocketAddr,
    pub admin: SocketAddr,
}

impl Proxy {
    /// Runs `shardcat serve` and waits until it is ready. The error holds what it printed.
    pub fn start(scratch: &Scratch, config: &Path) -> Result<Self> {
        Self::start_with(scratch, config, Thresholds::Default)
    }

    pub fn start_with(scratch: &Scratch, config: &Path, thresholds: Thresholds) -> Result<Self> {
        let list = match thresholds {
            Thresholds::Default => None,
            Thresholds::Seed(seed) => Some(format!("seed={seed}")),
            Thresholds::List(list) => Some(list.to_owned()),
        };
        let mut command = shardcat();
        command.arg("serve").arg(config).current_dir(scratch.path());
        let mut process = scratch.spawn(command.envs(list.map(|list| ("SHARDCAT_THRESHOLDS", list))), "proxy.log")?;
        let line = process.wait_for_line("ready: clients on ", TEST_TIMEOUT).context("the proxy did not start")?;
        let (clients, admin) = line.split_once(", admin on ").context("the ready line names no admin port")?;
        Ok(Self { process, clients: clients.parse()?, admin: admin.parse()? })
    }

    /// Logs in as [`APP`], in [`SCHEMA`].
    pub fn opts(&self) -> OptsBuilder {
        client_opts(self.clients, APP.user, APP.password).db_name(Some(SCHEMA))
    }

    pub fn admin_opts(&self) -> OptsBuilder {
        client_opts(self.admin, ADMIN.user, ADMIN.password)
    }

    /// Where metrics and the console are.
    #[track_caller]
    pub fn http(&self) -> SocketAddr {
        let log = self.process.log();
        let url = log.lines().find_map(|line| line.strip_prefix("console and metrics on "));
        url.and_then(|url| url.split('/').nth(2)?.parse().ok()).expect("an HTTP listener")
    }

    pub fn admin_url(&self) -> String {
        format!("mysql://{}:{}@{}", ADMIN.user, ADMIN.password, self.admin)
    }
}
