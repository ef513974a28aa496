//! One running server.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use mysql_async::OptsBuilder;

use crate::template::{self, path_option};
use crate::{Install, Process, Scratch};

/// The account that every server has, with all privileges and a random password.
pub const USER: &str = "testbed";

const PORT_ATTEMPTS: usize = 5;

const SERVING: [&str; 8] = [
    "--bind-address=127.0.0.1",
    // Relative to the data folder, because a socket's path has a short limit.
    "--socket=server.sock",
    "--pid-file=server.pid",
    "--max-connections=2000",
    "--max-allowed-packet=256M",
    "--loose-mysqlx=OFF",
    "--loose-mysql-native-password=ON",
    "--innodb-buffer-pool-load-at-startup=0",
];

/// Killed and deleted on drop, or when this process ends.
pub struct Server {
    process: Option<Process>,
    scratch: Scratch,
    install: Install,
    options: Vec<String>,
    port: u16,
    password: String,
}

impl Server {
    /// Returns once the server takes connections. `options` go last on its command line, so they override ours.
    pub fn start(install: &Install, options: &[&str]) -> Result<Self> {
        // Another program may take the port between our look and the server's bind.
        for _ in 0..PORT_ATTEMPTS {
            match Self::start_on(install, free_port()?, options) {
                Err(error) if format!("{error:#}").contains("Address already in use") => {}
                started => return started,
            }
        }
        anyhow::bail!("{install} found every port that it tried in use")
    }

    /// As [`Self::start`], for a server whose port must be known beforehand.
    pub fn start_on(install: &Install, port: u16, options: &[&str]) -> Result<Self> {
        let scratch = Scratch::new()?;
        template::copy_into(install, scratch.path())?;
        let password = random_password();
        let account = format!("'{USER}'@'127.0.0.1'");
        scratch.write(
            "init.sql",
            format!(
                "SET sql_log_bin = 0;\n\
                 CREATE USER IF NOT EXISTS {account} IDENTIFIED BY '{password}';\n\
                 GRANT ALL ON *.* TO {account} WITH GRANT OPTION;\n"
            ),
        )?;
        let options = options.iter().map(|&option| option.to_owned()).collect();
        let mut server = Self { process: None, scratch, install: install.clone(), options, port, password };
        server.restart()?;
        Ok(server)
    }

    /// Ends the server as a crash would, and keeps its data.
    pub fn kill(&mut self) {
        self.process = None;
    }

    /// Kills the server if it runs, then starts it on the same port and data.
    pub fn restart(&mut self) -> Result<()> {
        self.kill();
        let mut command = template::command(&self.install.daemon, &self.install, self.folder());
        command.args(SERVING).arg(format!("--port={}", self.port));
        command.arg(path_option("init-file", &self.folder().join("init.sql"))).args(&self.options);
        let mut process = self.scratch.spawn(&mut command, "server.log")?;
        process
            .wait_for_line("ready for connections", Duration::from_secs(180))
            .with_context(|| format!("{} did not start", self.install))?;
        self.process = Some(process);
        Ok(())
    }

    pub fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.port).into()
    }

    /// The password of [`USER`].
    pub fn password(&self) -> &str {
        &self.password
    }

    /// Logs in as [`USER`].
    pub fn opts(&self) -> OptsBuilder {
        client_opts(self.address(), USER, &self.password)
    }

    pub fn folder(&self) -> &Path {
        self.scratch.path()
    }

    /// `None` once killed.
    pub fn process(&mut self) -> Option<&mut Process> {
        self.process.as_mut()
    }
}

/// Options under which the driver stays on TCP and sends no statement of its own.
pub fn client_opts(address: SocketAddr, user: &str, password: &str) -> OptsBuilder {
    OptsBuilder::default()
        .ip_or_hostname(address.ip().to_string())
        .tcp_port(address.port())
        .user(Some(user))
        .pass(Some(password))
        .prefer_socket(false)
        .max_allowed_packet(Some(256 << 20))
        .wait_timeout(Some(28_800))
}

/// A free loopback port below the range of outgoing connections, which could take it while its server is down.
pub fn free_port() -> Result<u16> {
    std::iter::repeat_with(|| rand::random_range(12_000..32_000))
        .take(1000)
        .find(|&port| is_free(port))
        .context("no port on 127.0.0.1 is free")
}

pub fn is_free(port: u16) -> bool {
    TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok()
}

/// Loopback is open to the machine's other users, so even throwaway accounts get one.
pub fn random_password() -> String {
    format!("{:016x}", rand::random::<u64>())
}
