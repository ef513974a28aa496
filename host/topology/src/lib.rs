//! The live state of the servers, which all threads share: who is primary, who is healthy, who may be read. Does no I/O.

mod health;
mod limiter;
mod roster;

use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use shardcat_config::{Config, GroupId};

pub use health::{Attempt, Health};
pub use limiter::{Limiter, Permit};
pub use roster::{Atom, Roster, Seat, Terms};

/// A snapshot. A reload, a failover or a change of status publishes another.
pub struct Topology {
    pub config: Arc<Config>,
    /// By group.
    pub rosters: Vec<Roster>,
}

impl Topology {
    /// Keeps from `previous` the servers' health and each group's primary, where the configuration still has them.
    pub fn new(config: Arc<Config>, previous: Option<&Self>) -> Self {
        let roster = |group: GroupId| Roster::new(&config, group, previous.and_then(|it| it.rosters.get(group)));
        Self { rosters: (0..config.groups.len()).map(roster).collect(), config }
    }
}

/// A time that fits an atomic: microseconds since the process began, from 1.
pub type Tick = u64;

pub fn now() -> Tick {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_micros() as u64 + 1
}

pub fn since(then: Tick) -> Duration {
    Duration::from_micros(now().saturating_sub(then))
}
