//! What operators and failovers have decided beside the configuration, and the topology and rules that follow.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use shardcat_config::{Config, Group, GroupId, Limit, Status};
use shardcat_topology::{Atom, Limiter, Topology};

use crate::Control;
use crate::traffic::{Rules, ShapeRule};

pub const KEY: &str = "operations";

#[derive(Default, Serialize, Deserialize)]
pub struct Operations {
    /// By digest in hexadecimal: the shape, and its limit.
    pub shapes: BTreeMap<String, (String, Limit)>,
    /// By group.
    primaries: BTreeMap<String, Succession>,
    /// By address.
    pub statuses: BTreeMap<String, Status>,
    pub slow_ms: Option<u64>,
}

/// It holds for as long as the configuration names the same primary.
#[derive(Serialize, Deserialize)]
struct Succession {
    configured: String,
    address: String,
}

impl Operations {
    pub fn primary(&self, group: &Group) -> usize {
        let succession = self.primaries.get(&group.name).filter(|it| group.position(&it.configured) == Some(0));
        succession.and_then(|it| group.position(&it.address)).unwrap_or(0)
    }

    pub fn set_primary(&mut self, group: &Group, position: usize) {
        let [configured, address] = [0, position].map(|position| group.members[position].endpoint.address());
        self.primaries.insert(group.name.clone(), Succession { configured, address });
    }

    pub fn topology(&self, config: Arc<Config>, previous: Option<&Topology>) -> Topology {
        let mut topology = Topology::new(config.clone(), previous);
        let was_in_service = |atom: &Arc<Atom>| {
            let seats = previous.and_then(|it| it.rosters.get(atom.terms.group)).into_iter().flat_map(|it| &it.seats);
            seats.filter(|seat| seat.status != Status::NA).any(|seat| Arc::ptr_eq(&seat.atom, atom))
        };
        for (roster, group) in topology.rosters.iter_mut().zip(&config.groups) {
            roster.primary = self.primary(group);
            for seat in &mut roster.seats {
                seat.status = self.statuses.get(&seat.address).copied().unwrap_or(seat.status);
                // A new atom has new pools, so the old ones drain.
                if seat.status == Status::NA && was_in_service(&seat.atom) {
                    seat.atom = Arc::new(Atom { terms: seat.atom.terms.clone(), health: seat.atom.health.clone() });
                }
            }
        }
        topology
    }

    fn rules(&self, config: &Config, previous: &Rules) -> Rules {
        let shape = |(digest, (text, limit)): (&String, &(String, Limit))| {
            let digest = u64::from_str_radix(digest, 16).ok()?;
            let limiter = Limiter::renew(*limit, previous.shapes.get(&digest).map(|rule| &rule.limiter));
            Some((digest, ShapeRule { text: text.clone(), limiter }))
        };
        let limited = config.limits.users.iter().filter(|(_, (limit, _))| *limit != Limit::default());
        Rules {
            slow: self.slow_ms.map_or(config.monitoring.slow, Duration::from_millis),
            shapes: self.shapes.iter().filter_map(shape).collect(),
            users: limited
                .map(|(name, (limit, _))| (name.clone(), Limiter::renew(*limit, previous.users.get(name))))
                .collect(),
        }
    }
}

impl Control {
    pub(crate) async fn operate<R>(&self, change: impl FnMut(&mut Operations) -> Result<R>) -> Result<R> {
        let result = self.board.change(KEY, change).await?;
        self.publish_topology(None, None).map(|()| result)
    }

    /// Brings the servers' roles and the rules in line with the board, and with a new configuration or doubt.
    pub(crate) fn publish_topology(&self, config: Option<Arc<Config>>, doubt: Option<(GroupId, bool)>) -> Result<()> {
        self.update(|model| {
            let (operations, previous) = (self.board.read::<Operations>(KEY)?, self.topology());
            let config = config.unwrap_or_else(|| previous.config.clone());
            let mut topology = operations.topology(config.clone(), Some(&previous));
            doubt.into_iter().for_each(|(group, is_in_doubt)| topology.rosters[group].is_in_doubt = is_in_doubt);
            let topology = Arc::new(topology);
            self.servers.topology.store(topology.clone());
            self.traffic.set_rules(operations.rules(&config, &self.traffic.rules()));
            model.grow(&config);
            for (group, (old, new)) in previous.rosters.iter().zip(&topology.rosters).enumerate() {
                let (old, new) = (old.primary(), new.primary());
                if old.address != new.address {
                    tracing::warn!(
                        "the primary of group {} is now {}, not {}",
                        config.groups[group].name,
                        new.address,
                        old.address
                    );
                    old.atom.health.sever("it is no longer the primary");
                    [old, new].iter().for_each(|seat| _ = seat.atom.health.leave_rotation("its role has changed"));
                    self.coordinator.sweep_again(group);
                }
            }
            Ok(())
        })
    }
}
