//! A group's servers and their roles.

use std::sync::Arc;
use std::time::Duration;

use shardcat_config::{Config, Endpoint, Group, GroupId, Member, Status, Weights};

use crate::{Health, Limiter, Tick};

const NODES_NAMED: usize = 8;

/// One server. Connections are made for an atom, so a change to its terms makes a new one, and the old one drains.
pub struct Atom {
    pub terms: Terms,
    pub health: Arc<Health>,
}

#[derive(Clone, PartialEq)]
pub struct Terms {
    pub group: GroupId,
    pub endpoint: Endpoint,
    /// The server and its nodes, for messages.
    pub label: String,
    pub max_connections: usize,
    pub connect_timeout: Duration,
    pub pool_wait: Duration,
    pub pipelining: bool,
    /// It is in another data centre.
    pub is_remote: bool,
    /// Transactions may need it together with another group.
    pub is_one_of_several: bool,
}

#[derive(Clone)]
pub struct Seat {
    pub atom: Arc<Atom>,
    pub address: String,
    weights: Option<Weights>,
    pub status: Status,
    pub limiter: Option<Arc<Limiter>>,
}

#[derive(Clone)]
pub struct Roster {
    pub seats: Vec<Seat>,
    /// A position in `seats`.
    pub primary: usize,
    /// It is not certain that the other proxies have the same primary, so nothing is written.
    pub is_in_doubt: bool,
}

impl Roster {
    pub(crate) fn new(config: &Config, id: GroupId, previous: Option<&Self>) -> Self {
        let group = &config.groups[id];
        let seat = |member: &Member| {
            let (address, terms) = (member.endpoint.address(), Terms::new(config, id, member));
            let earlier = previous.and_then(|it| it.seats.iter().find(|seat| seat.address == address));
            let health = earlier.map(|seat| seat.atom.health.clone()).unwrap_or_default();
            let same = earlier.map(|seat| &seat.atom).filter(|atom| atom.terms == terms && config.is_in_use(id));
            let limit = config.limits.groups.get(&group.name);
            Seat {
                atom: same.cloned().unwrap_or_else(|| Arc::new(Atom { terms, health })),
                limiter: limit.map(|&limit| Limiter::renew(limit, earlier.and_then(|seat| seat.limiter.as_ref()))),
                address,
                weights: member.weights,
                status: member.status,
            }
        };
        let is_in_doubt = previous.is_some_and(|it| it.is_in_doubt);
        Self { seats: group.members.iter().map(seat).collect(), primary: 0, is_in_doubt }
    }

    pub fn primary(&self) -> &Seat {
        &self.seats[self.primary]
    }

    pub fn weights(&self, position: usize) -> Weights {
        let by_role = Weights { read: if position == self.primary { 0 } else { 10 }, write: 10, ..Weights::default() };
        self.seats[position].weights.unwrap_or(by_role)
    }

    /// The server that hints and Mycat's switch know by this number.
    pub fn indexed(&self, index: u32) -> Option<usize> {
        let named = (0..self.seats.len()).find(|&position| self.weights(position).index == Some(index));
        named.or((index as usize..self.seats.len()).next().filter(|&position| self.weights(position).index.is_none()))
    }

    /// Chooses by priority and weight among the servers that have the writes before `needed`. The primary stands in
    /// when there is none.
    pub fn reader(&self, needed: Tick, avoids_primary: bool) -> usize {
        let can_answer = |position: &usize| {
            let Seat { atom, status, .. } = &self.seats[*position];
            let is_fit = match *position == self.primary {
                true => !avoids_primary && !atom.health.is_down(),
                false => atom.health.fresh_as_of() > needed,
            };
            status.reads() && self.weights(*position).read > 0 && is_fit
        };
        // One pass, since health may change meanwhile.
        let (mut chosen, mut priority, mut total) = (self.primary, 0, 0);
        for position in (0..self.seats.len()).filter(can_answer) {
            let Weights { read, read_priority, .. } = self.weights(position);
            if read_priority >= priority {
                (total, priority) = (if read_priority > priority { read } else { total + read }, read_priority);
                chosen = if rand::random_range(0..total) < read { position } else { chosen };
            }
        }
        chosen
    }
}

impl Terms {
    fn new(config: &Config, id: GroupId, member: &Member) -> Self {
        let Group { name, max_connections, connect_timeout, pool_wait, pipelining, datacenter, .. } =
            &config.groups[id];
        let mut nodes: Vec<_> = config.nodes_of(id).map(|(_, node)| node.name.as_str()).collect();
        if nodes.len() > NODES_NAMED {
            nodes.splice(NODES_NAMED - 1..nodes.len() - 1, ["..."]);
        }
        Self {
            group: id,
            endpoint: member.endpoint.clone(),
            label: format!("node {} (group {name} at {})", nodes.join(", "), member.endpoint.address()),
            max_connections: *max_connections,
            connect_timeout: *connect_timeout,
            pool_wait: *pool_wait,
            pipelining: *pipelining,
            is_remote: config.server.datacenter.as_ref().is_some_and(|local| local != datacenter),
            is_one_of_several: config.listed_nodes().any(|(_, node)| node.group != id),
        }
    }
}
