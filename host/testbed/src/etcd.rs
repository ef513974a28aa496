//! One running etcd, which is a cluster by itself.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::{Process, Scratch, fetch, free_port};

/// Killed and deleted on drop, or when this process ends.
pub struct Etcd {
    process: Option<Process>,
    scratch: Scratch,
    port: u16,
    options: Vec<String>,
}

impl Etcd {
    pub fn start() -> Result<Self> {
        Self::start_with("http", Vec::new())
    }

    pub fn start_with_tls(certificate: &Path, key: &Path) -> Result<Self> {
        let files = vec![format!("--cert-file={}", certificate.display()), format!("--key-file={}", key.display())];
        Self::start_with("https", files)
    }

    fn start_with(scheme: &str, mut options: Vec<String>) -> Result<Self> {
        let port = free_port()?;
        let (clients, peers) = (format!("{scheme}://127.0.0.1:{port}"), format!("http://127.0.0.1:{}", free_port()?));
        options.extend([
            format!("--listen-client-urls={clients}"),
            format!("--advertise-client-urls={clients}"),
            format!("--listen-peer-urls={peers}"),
            format!("--initial-advertise-peer-urls={peers}"),
            format!("--initial-cluster=default={peers}"),
        ]);
        let mut etcd = Self { process: None, scratch: Scratch::new()?, port, options };
        etcd.restart().map(|()| etcd)
    }

    pub fn kill(&mut self) {
        self.process = None;
    }

    /// Kills it if it runs, then starts it on the same port and data.
    pub fn restart(&mut self) -> Result<()> {
        self.kill();
        let mut command = Command::new(fetch::ETCD.locate()?);
        // A member that is alone may elect itself quickly. Releases before 3.5 start on Arm only when told to.
        command.args(["--data-dir=data", "--heartbeat-interval=20", "--election-timeout=200", "--bcrypt-cost=4"]);
        command.args(&self.options).env("ETCD_UNSUPPORTED_ARCH", "arm64").current_dir(self.scratch.path());
        let mut process = self.scratch.spawn(&mut command, "etcd.log")?;
        process.wait_for_line("ready to serve client", Duration::from_secs(60)).context("etcd did not start")?;
        self.process = Some(process);
        Ok(())
    }

    pub fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.port).into()
    }
}
