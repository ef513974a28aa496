//! How the proxy is watched, and what it lets clients do how often.

use std::net::SocketAddr;
use std::time::Duration;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq)]
pub struct Monitoring {
    pub listen: HttpListen,
    pub console: ConsoleAccess,
    /// The names, in lower case, that a browser may call the proxy by. IP addresses and `localhost` need no listing.
    pub host_names: Vec<String>,
    /// A statement that takes this long enters the slow log.
    pub slow: Duration,
    /// The slow log has statements as they were sent, and not only their shapes.
    pub slow_literals: bool,
}

/// Where metrics, health and the console are served.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HttpListen {
    /// The usual port on loopback, or any other if that one is taken.
    Usual,
    At(SocketAddr),
    Off,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConsoleAccess {
    /// Only from this machine, wherever the listener is bound.
    Local,
    Remote,
    Off,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Limits {
    /// For the users that are not listed.
    pub timeouts: Timeouts,
    pub users: IndexMap<String, (Limit, Timeouts)>,
    /// By group, for each of its servers.
    pub groups: IndexMap<String, Limit>,
}

/// Counts statements, on one proxy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limit {
    pub per_second: Option<u32>,
    pub concurrent: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Timeouts {
    pub statement: Option<Duration>,
    pub idle: Option<Duration>,
    pub idle_transaction: Option<Duration>,
}

impl Limits {
    pub fn timeouts_of(&self, user: &str) -> Timeouts {
        self.users.get(user).map_or(self.timeouts, |&(_, timeouts)| timeouts)
    }
}

impl Limit {
    pub const MOST: u32 = 100_000_000;
}
