//! The proxy against scripted servers, which speak the protocol through opensrv-mysql and share no code with it.
//! They give the replies that a real server cannot be made to give on demand, and claim any version.

mod failover;
mod pool;
mod proxy;
mod server;
mod versions;
mod xa;

use std::time::{Duration, Instant};

const TIMEOUT: Duration = Duration::from_secs(60);

async fn wait_until(description: &str, mut condition: impl AsyncFnMut() -> bool) {
    let started = Instant::now();
    while !condition().await {
        assert!(started.elapsed() < TIMEOUT, "timed out waiting until {description}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}
