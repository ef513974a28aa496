//! Lets one caller at a time go to the servers.

use std::time::Instant;

use anyhow::{Result, bail};
use tokio::runtime::Handle;
use tokio::sync::Mutex;

pub(crate) struct Turn {
    /// Work is spawned here, so that it runs to its end even if its client leaves.
    pub runtime: Handle,
    last_failure: Mutex<Option<(Instant, String)>>,
}

impl Turn {
    pub fn new() -> Self {
        Self { runtime: Handle::current(), last_failure: Mutex::default() }
    }

    /// Those that waited for a turn that failed share its error, so that timeouts do not add up.
    pub async fn take<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let asked = Instant::now();
        let mut last_failure = self.last_failure.lock().await;
        if let Some((_, reason)) = last_failure.as_ref().filter(|(failed, _)| *failed > asked) {
            bail!("{reason}");
        }
        work.await.inspect_err(|error| *last_failure = Some((Instant::now(), format!("{error:#}"))))
    }
}
