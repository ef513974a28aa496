//! The servers: groups of them, the databases on those, and the etcd that several proxies share.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{BackendTls, Config, GroupId, NodeId, Secret};

/// A primary server and its replicas.
#[derive(Clone, Debug, PartialEq)]
pub struct Group {
    pub name: String,
    /// The first is the primary until a failover or a switch.
    pub members: Vec<Member>,
    /// The most connections that clients' statements hold on each server.
    pub max_connections: usize,
    pub connect_timeout: Duration,
    /// How long a statement waits for a connection when all are in use.
    pub pool_wait: Duration,
    /// Lets several clients' point reads share a connection.
    pub pipelining: bool,
    /// A replica that is further behind gets no reads.
    pub max_lag: Duration,
    pub consistency: Consistency,
    pub datacenter: String,
    pub rack: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Member {
    pub endpoint: Endpoint,
    /// None follows its role: a replica is read, and the primary only when no replica can be.
    pub weights: Option<Weights>,
    pub status: Status,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Endpoint {
    pub host: String,
    pub port: u16,
    pub user: String,
    pub password: Secret,
    pub tls: Option<BackendTls>,
}

/// TDDL's notation, such as `r10w0p1`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Weights {
    pub read: u32,
    /// Zero keeps the server from ever being the primary.
    pub write: u32,
    /// Reads go to the highest that has a server.
    pub read_priority: u32,
    /// Of several promoted servers, the highest is followed.
    pub write_priority: u32,
    /// For hints. None is the server's position in its group.
    pub index: Option<u32>,
}

/// What an operator lets a server be used for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Status {
    RW,
    R,
    W,
    NA,
}

/// The writes that a replica must have before it is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Consistency {
    /// The session's own, and those that went through this proxy before it connected.
    Session,
    /// All that went through this proxy.
    Proxy,
    Eventual,
}

/// One physical database.
#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub name: String,
    pub group: GroupId,
    pub database: String,
    pub presence: Presence,
}

/// A running proxy never reuses a node's id, so it also knows nodes that are not in its file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    Listed,
    /// A change that is being prepared needs it.
    Staged,
    Retired,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Fleet {
    /// Host and port of each etcd member.
    pub etcd: Vec<(String, u16)>,
    /// Proxies with the same name serve one configuration.
    pub name: String,
    pub account: Option<(String, Secret)>,
    pub tls: Option<BackendTls>,
}

impl Config {
    /// The nodes that clients' statements may use.
    pub fn listed_nodes(&self) -> impl Iterator<Item = (NodeId, &Node)> {
        self.nodes.iter().enumerate().filter(|(_, node)| node.presence == Presence::Listed)
    }

    /// The nodes of a group that are not retired.
    pub fn nodes_of(&self, group: GroupId) -> impl Iterator<Item = (NodeId, &Node)> {
        self.nodes.iter().enumerate().filter(move |(_, node)| node.group == group && node.presence != Presence::Retired)
    }

    pub fn is_in_use(&self, group: GroupId) -> bool {
        self.nodes_of(group).next().is_some()
    }
}

impl Group {
    pub fn position(&self, address: &str) -> Option<usize> {
        self.members.iter().position(|member| member.endpoint.address() == address)
    }
}

impl Endpoint {
    pub fn address(&self) -> String {
        let Self { host, port, .. } = self;
        if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
    }
}

impl Status {
    pub const NAMES: [(&str, Self); 5] =
        [("RW", Self::RW), ("WR", Self::RW), ("R", Self::R), ("W", Self::W), ("NA", Self::NA)];

    pub fn reads(self) -> bool {
        matches!(self, Self::RW | Self::R)
    }

    pub fn writes(self) -> bool {
        matches!(self, Self::RW | Self::W)
    }
}

impl FromStr for Weights {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (mut weights, mut rest) = (Self::default(), text.trim());
        while let Some(letter) = rest.chars().next() {
            let after = &rest[letter.len_utf8()..];
            rest = after.trim_start_matches(|character: char| character.is_ascii_digit());
            let digits = Some(&after[..after.len() - rest.len()]).filter(|digits| !digits.is_empty());
            let number = digits.map(str::parse::<u16>).transpose().map_err(drop)?.map(u32::from);
            match letter.to_ascii_lowercase() {
                'r' => weights.read = number.unwrap_or(10),
                'w' => weights.write = number.unwrap_or(10),
                'p' => weights.read_priority = number.unwrap_or(0),
                'q' => weights.write_priority = number.unwrap_or(0),
                'i' => weights.index = weights.index.or(number),
                _ => return Err(()),
            }
        }
        Ok(weights)
    }
}

impl fmt::Display for Weights {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "r{}w{}p{}q{}", self.read, self.write, self.read_priority, self.write_priority)?;
        self.index.map_or(Ok(()), |index| write!(out, "i{index}"))
    }
}
