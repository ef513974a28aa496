//! One running Redis.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::{Process, Scratch, fetch, free_port, random_password};

/// Killed and deleted on drop, or when this process ends. It writes `dump.rdb` in its folder only when told to SAVE.
pub struct Redis {
    process: Option<Process>,
    scratch: Scratch,
    port: u16,
    password: String,
}

impl Redis {
    pub fn start() -> Result<Self> {
        let mut redis =
            Self { process: None, scratch: Scratch::new()?, port: free_port()?, password: random_password() };
        redis.restart().map(|()| redis)
    }

    pub fn kill(&mut self) {
        self.process = None;
    }

    /// Kills it if it runs, then starts it on the same port, from its last snapshot if there is one.
    pub fn restart(&mut self) -> Result<()> {
        self.kill();
        let settings = format!("bind 127.0.0.1\nport {}\nrequirepass {}\nsave \"\"\n", self.port, self.password);
        let mut command = Command::new(fetch::REDIS.locate()?);
        command.arg(self.scratch.write("redis.conf", settings)?).current_dir(self.folder());
        let mut process = self.scratch.spawn(&mut command, "redis.log")?;
        process.wait_for_line("Ready to accept connections", Duration::from_secs(60)).context("Redis did not start")?;
        self.process = Some(process);
        Ok(())
    }

    pub fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.port).into()
    }

    pub fn password(&self) -> &str {
        &self.password
    }

    pub fn folder(&self) -> &Path {
        self.scratch.path()
    }
}
