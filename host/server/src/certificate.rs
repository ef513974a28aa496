//! The certificate that clients are shown, which follows its files.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use shardcat_config::ListenerTls;
use shardcat_wire::rustls::ServerConfig;

const FRESH: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Certificate(Mutex<State>);

#[derive(Default)]
struct State {
    read: Option<(ListenerTls, Instant)>,
    config: Option<Arc<ServerConfig>>,
    is_failing: bool,
}

impl Certificate {
    /// While the files are unusable, as when only one of them has been replaced, the last good ones serve.
    pub fn current(&self, tls: &ListenerTls) -> Option<Arc<ServerConfig>> {
        let mut state = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if !state.read.as_ref().is_some_and(|(read, at)| read == tls && at.elapsed() < FRESH) {
            let loaded = tls.load();
            if let (Err(error), false) = (&loaded, state.is_failing) {
                tracing::warn!("keeping the previous TLS certificate: {error}");
            }
            let (is_failing, config) = (loaded.is_err(), loaded.ok().or(state.config.take()));
            *state = State { read: Some((tls.clone(), Instant::now())), config, is_failing };
        }
        state.config.clone()
    }
}
