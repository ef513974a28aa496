//! Groups and nodes.

use std::net::Ipv6Addr;
use std::time::Duration;

use super::security::{backend_tls, secret};
use super::setting::{Defined, Section, Setting, all};
use crate::{Consistency, Endpoint, Fleet, Group, Member, Node, Presence, Secret, Status, names};

const GROUP_SETTINGS: &[&str] = &[
    "primary",
    "user",
    "password",
    "tls",
    "replicas",
    "max_connections",
    "connect_timeout_ms",
    "pool_wait_ms",
    "pipelining",
    "weights",
    "status",
    "max_lag_ms",
    "consistency",
    "datacenter",
    "rack",
];

const CONSISTENCIES: &[(&str, Consistency)] =
    &[("session", Consistency::Session), ("proxy", Consistency::Proxy), ("eventual", Consistency::Eventual)];

pub struct Cluster {
    pub groups: Defined<Group>,
    pub nodes: Defined<Node>,
}

impl Cluster {
    pub fn read(root: Section) -> Self {
        let mut cluster = Self { groups: Defined::new("group"), nodes: Defined::new("node") };
        for entry in root.entries("groups") {
            cluster.groups.define(entry.name, group(entry), entry);
        }
        for entry in root.entries("nodes") {
            let names = names::expand([entry.name], entry.origin(), entry.report).unwrap_or_default();
            if cluster.nodes.names().len() + names.len() > names::MAX_NAMES {
                entry.fail::<()>(format!("there are more than {} nodes", names::MAX_NAMES), "define fewer");
                break;
            }
            let mut nodes = cluster.nodes_named(&names, entry).into_iter().flatten();
            for name in &names {
                cluster.nodes.define(name, nodes.next(), entry);
            }
        }
        cluster
    }

    /// One entry defines a node for each of its databases in each of its groups.
    fn nodes_named(&self, names: &[String], entry: Setting) -> Option<Vec<Node>> {
        let section = entry.section(&["group", "database"])?;
        let groups = section
            .require("group", "\"main\"")
            .and_then(|setting| all(setting.names()?.iter().map(|name| self.groups.position(name, setting))));
        let (databases, groups) = (section.require("database", "\"shop_0\"")?.names()?, groups?);
        if groups.len() * databases.len() != names.len() {
            let (nodes, groups, databases) = (names.len(), groups.len(), databases.len());
            return entry.fail(
                format!("`{}` names {nodes} node(s), but has {groups} group(s) of {databases} database(s)", entry.name),
                "name one node for each database in each group",
            );
        }
        let places = groups.iter().flat_map(|group| databases.iter().map(|database| (*group, database.clone())));
        Some(
            names
                .iter()
                .zip(places)
                .map(|(name, (group, database))| Node {
                    name: name.clone(),
                    group,
                    database,
                    presence: Presence::Listed,
                })
                .collect(),
        )
    }
}

fn group(entry: Setting) -> Option<Group> {
    let section = entry.section(GROUP_SETTINGS)?;
    let max_connections = section.positive("max_connections", 1_000_000).unwrap_or(64);
    let time = |name, default| Duration::from_millis(section.positive(name, 3_600_000).unwrap_or(default));
    let (connect_timeout, pool_wait) = (time("connect_timeout_ms", 2000), time("pool_wait_ms", 10_000));
    let (max_lag, pipelining) = (time("max_lag_ms", 5000), section.flag("pipelining", true));
    let consistency = section.get("consistency").and_then(|it| it.choice("consistency", CONSISTENCIES));
    let datacenter = section.string("datacenter").unwrap_or_else(|| "dc1".to_owned());
    let rack = section.string("rack").unwrap_or_else(|| "rack1".to_owned());
    let address = section.require("primary", "\"127.0.0.1:3306\"");
    let primary = address.and_then(|address| member(endpoint(address, section, section), Some(section)));
    let replicas = section.get("replicas").map_or(Some(Vec::new()), |list| list.each(|item| replica(item, section)))?;
    let group = Group {
        name: entry.name.to_owned(),
        members: [vec![primary?], replicas].concat(),
        max_connections,
        connect_timeout,
        pool_wait,
        pipelining,
        max_lag,
        consistency: consistency.unwrap_or(Consistency::Session),
        datacenter,
        rack,
    };
    let addresses = group.members.iter().map(|member| member.endpoint.address()).enumerate();
    if let Some((_, twice)) = addresses.into_iter().find(|(at, address)| group.position(address) != Some(*at)) {
        return entry.fail(format!("group `{}` lists {twice} twice", entry.name), "list each server once");
    }
    Some(group)
}

/// An address, or a table that may also have an account, weights and a status.
fn replica(setting: Setting, group: Section) -> Option<Member> {
    if !setting.is_table() {
        return member(endpoint(setting, group, group), None);
    }
    let own = setting.section(&["address", "user", "password", "weights", "status"])?;
    let account = if own.get("user").or(own.get("password")).is_some() { own } else { group };
    member(endpoint(own.require("address", "\"127.0.0.1:3307\"")?, account, group), Some(own))
}

fn member(endpoint: Option<Endpoint>, section: Option<Section>) -> Option<Member> {
    let get = |name| section?.get(name);
    let weights = get("weights").and_then(|setting| {
        setting
            .text()?
            .parse()
            .ok()
            .or_else(|| setting.must_be("the letters r, w, p, q and i with numbers", "\"r10w0p1\""))
    });
    let status = get("status").and_then(|it| it.choice("status", &Status::NAMES)).unwrap_or(Status::RW);
    Some(Member { endpoint: endpoint?, weights, status })
}

pub fn fleet(setting: Setting) -> Option<Fleet> {
    let section = setting.section(&["etcd", "name", "user", "password", "tls"])?;
    let address = |setting: Setting| {
        let found = host_and_port(setting.text()?, 2379).map(|(host, port)| (host.to_owned(), port));
        found.or_else(|| setting.must_be("hosts and ports", "[\"10.0.0.1:2379\"]"))
    };
    let listed = section.require("etcd", "[\"127.0.0.1:2379\"]")?;
    let etcd = Some(listed.each(address)?).filter(|all| !all.is_empty());
    Some(Fleet {
        etcd: etcd.or_else(|| listed.fail("`etcd` is an empty list", "name at least one member"))?,
        name: section.string("name").unwrap_or_else(|| "shardcat".to_owned()),
        account: section.string("user").zip(section.get("password").map_or(Some(Secret::new("")), secret)),
        tls: section.get("tls").and_then(backend_tls),
    })
}

fn endpoint(address: Setting, account: Section, group: Section) -> Option<Endpoint> {
    let user = account.require("user", "\"shardcat\"").and_then(Setting::string);
    let password = account.get("password").map_or(Some(Secret::new("")), secret);
    let tls = group.get("tls").and_then(backend_tls);
    let (host, port) =
        host_and_port(address.text()?, 3306).or_else(|| address.must_be("a host and a port", "\"127.0.0.1:3306\""))?;
    Some(Endpoint { host: host.to_owned(), port, user: user?, password: password?, tls })
}

pub fn host_and_port(address: &str, default_port: u16) -> Option<(&str, u16)> {
    let (host, port) = match address.rsplit_once(':') {
        Some((host, port)) if !address.ends_with(']') => (host, port.parse().ok().filter(|port| *port != 0)?),
        _ => (address, default_port),
    };
    if let Some(bracketed) = host.strip_prefix('[') {
        return bracketed.strip_suffix(']').filter(|host| host.parse::<Ipv6Addr>().is_ok()).map(|host| (host, port));
    }
    let is_name = !host.is_empty() && host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte));
    is_name.then_some((host, port))
}
