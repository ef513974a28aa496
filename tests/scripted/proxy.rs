//! The proxy under test, and its clients.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Stdio;
use std::{env, fs};

use mysql_async::prelude::Queryable;
use mysql_async::{Conn, OptsBuilder};
use tempfile::TempDir;
use tokio::process::{Child, Command};
use tokio::time::timeout;

use crate::server::{DATABASE, Server};
use crate::{TIMEOUT, wait_until};

/// Killed on drop.
pub struct Proxy {
    address: SocketAddr,
    _process: Child,
    directory: TempDir,
}

pub struct Client(Conn);

/// `SHARDCAT`, or the binary that `cargo test --workspace` builds.
fn find_binary() -> PathBuf {
    let built = || concat!(env!("CARGO_MANIFEST_DIR"), "/../../target/debug/shardcat-under-test").into();
    env::var_os("SHARDCAT").map_or_else(built, PathBuf::from)
}

impl Proxy {
    /// Each group is a primary followed by its replicas. Group N has the table `tN`.
    pub async fn start(groups: &[&[&Server]], group_settings: &str) -> Self {
        let mut config = "server = { listen = '127.0.0.1:0', admin_listen = '127.0.0.1:0', workers = 1, \
            state_dir = 'state' }\nmonitor.listen = 'off'\nusers.app = { password = 'secret', admin = true }\n"
            .to_owned();
        let mut sections = String::new();
        for (index, servers) in groups.iter().enumerate() {
            let addresses: Vec<_> = servers.iter().map(|server| server.address.to_string()).collect();
            config += &format!("nodes.dn{index} = {{ group = 'g{index}', database = '{DATABASE}' }}\n");
            config += &format!("schemas.shop.tables.t{index} = {{ node = 'dn{index}' }}\n");
            sections += &format!(
                "[groups.g{index}]\nprimary = {:?}\nreplicas = {:?}\nuser = 'proxy'\npassword = 'secret'\n{group_settings}\n",
                addresses[0],
                &addresses[1..]
            );
        }
        let directory = TempDir::new().unwrap();
        fs::write(directory.path().join("shardcat.toml"), config + &sections).unwrap();
        let log_path = directory.path().join("log");
        let log = fs::File::create(&log_path).unwrap();
        let mut command = Command::new(find_binary());
        command.args(["serve", "shardcat.toml"]).current_dir(&directory).kill_on_drop(true);
        command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log);
        let mut process = command.spawn().expect("cannot run the proxy; build it, or set SHARDCAT to its path");
        let mut address = None;
        wait_until("the proxy is ready", async || {
            let log = fs::read_to_string(&log_path).unwrap();
            assert!(process.try_wait().unwrap().is_none(), "the proxy exited:\n{log}");
            address = log.split_once("ready: clients on ").and_then(|(_, rest)| rest.split_once(',')?.0.parse().ok());
            address.is_some()
        })
        .await;
        Self { address: address.unwrap(), _process: process, directory }
    }

    pub async fn connect(&self) -> Client {
        let options = OptsBuilder::default()
            .ip_or_hostname(self.address.ip().to_string())
            .tcp_port(self.address.port())
            .user(Some("app"))
            .pass(Some("secret"))
            .db_name(Some("shop"))
            .prefer_socket(false)
            .max_allowed_packet(Some(1 << 20))
            .wait_timeout(Some(28_800));
        Client(Conn::new(options).await.unwrap())
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = fs::read_to_string(self.directory.path().join("log")).unwrap_or_default();
            eprintln!("--- the proxy's log ---\n{log}");
        }
    }
}

impl Client {
    /// The error is the server's code.
    pub async fn try_execute(&mut self, sql: &str) -> Result<(), u16> {
        match timeout(TIMEOUT, self.0.query_drop(sql)).await.expect(sql) {
            Ok(()) => Ok(()),
            Err(mysql_async::Error::Server(error)) => Err(error.code),
            Err(error) => panic!("{sql}: {error}"),
        }
    }

    pub async fn execute(&mut self, sql: &str) {
        timeout(TIMEOUT, self.0.query_drop(sql)).await.expect(sql).expect(sql);
    }
}
