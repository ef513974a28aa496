//! Sequences, and the tables' references to them.

use super::cluster::{Cluster, host_and_port};
use super::security::secret;
use super::setting::{Defined, Section, Setting, all};
use crate::{ANY_SEQUENCE, GroupSequence, NodeId, RedisList, Sequence, TableSequence};

type Reader = fn(Section, &Cluster) -> Option<Sequence>;

/// Each source's name, its settings and its reader. The first is the default.
const SOURCES: [(&str, (&[&str], Reader)); 5] = [
    ("blocks", (&["node", "start"], blocks)),
    ("mycat", (&["node"], mycat)),
    ("group", (GROUP, group)),
    ("redis", (&["node", "start", "address", "user", "password", "database", "list", "capacity"], redis)),
    ("snowflake", (&["node", "datacenter", "worker"], snowflake)),
];
const GROUP: &[&str] =
    &["nodes", "slots", "block", "adjust", "table", "row", "name_column", "value_column", "modified_column"];
const MAX_NAME: usize = 64;
const MAX_SLOTS: i64 = 1024;

pub fn sequences(root: Section, cluster: &Cluster) -> Defined<Sequence> {
    let mut sequences = Defined::new("sequence");
    for entry in root.entries("sequences") {
        sequences.define(&entry.name.to_uppercase(), sequence(entry, cluster), entry);
    }
    sequences
}

pub fn of_table(table: Section, sequences: &Defined<Sequence>) -> Option<TableSequence> {
    let column = table.get("sequence_column");
    let Some(setting) = table.get("sequence") else {
        return column?.fail("`sequence_column` needs a `sequence`", "name the sequence that fills the column");
    };
    let name = setting.string()?.to_uppercase();
    if !sequences.names().any(|known| known == ANY_SEQUENCE) {
        sequences.position(&name, setting)?;
    }
    Some(TableSequence { name, column: column.and_then(Setting::string) })
}

fn sequence(entry: Setting, cluster: &Cluster) -> Option<Sequence> {
    let mut known: Vec<_> =
        SOURCES.iter().flat_map(|(_, (settings, _))| *settings).chain(&["source"]).copied().collect();
    known.sort_unstable();
    known.dedup();
    let section = entry.section(&known)?;
    let (settings, read) = section.get("source").map_or(Some(SOURCES[0].1), |name| name.choice("source", &SOURCES))?;
    section.only(&[settings, &["source"]], "a sequence with this `source`");
    let sequence = read(section, cluster)?;
    if entry.name == ANY_SEQUENCE && !matches!(sequence, Sequence::Snowflake { .. }) {
        return entry.fail("only a snowflake sequence can answer to every name", "give this one a name");
    }
    if !(1..=MAX_NAME).contains(&entry.name.chars().count()) {
        return entry.fail(format!("a sequence's name has 1 to {MAX_NAME} characters"), "rename it");
    }
    Some(sequence)
}

fn node(section: Section, cluster: &Cluster) -> Option<NodeId> {
    cluster.nodes.named_by(section.require("node", "\"dn0\"")?)
}

fn start(section: Section) -> u64 {
    section.positive("start", i64::MAX).unwrap_or(1)
}

fn blocks(section: Section, cluster: &Cluster) -> Option<Sequence> {
    Some(Sequence::Blocks { start: start(section), node: node(section, cluster)? })
}

fn mycat(section: Section, cluster: &Cluster) -> Option<Sequence> {
    Some(Sequence::Mycat { node: node(section, cluster)? })
}

fn snowflake(section: Section, cluster: &Cluster) -> Option<Sequence> {
    let bits = |name| section.get(name).and_then(|setting| setting.number(0..=31)).unwrap_or(0);
    Some(Sequence::Snowflake { datacenter: bits("datacenter"), worker: bits("worker"), node: node(section, cluster)? })
}

fn group(section: Section, cluster: &Cluster) -> Option<Sequence> {
    let nodes = section.require("nodes", "[\"dn0\", \"dn1\"]")?;
    let slot = |name: &String| match name.to_uppercase().ends_with("-OFF") {
        true => Some(None),
        false => cluster.nodes.position(name, nodes).map(Some),
    };
    let mut slots = all(nodes.names()?.iter().map(slot))?;
    slots.resize(slots.len().max(section.positive("slots", MAX_SLOTS).unwrap_or(2)), None);
    let mut used: Vec<_> = slots.iter().flatten().collect();
    used.sort_unstable();
    if used.is_empty() || slots.len() > MAX_SLOTS as usize || used.windows(2).any(|pair| pair[0] == pair[1]) {
        let message = format!("a group sequence needs 1 to {MAX_SLOTS} nodes, all different");
        return nodes.fail(message, "list each slot's node once");
    }
    let text = |name, default: &str| section.string(name).unwrap_or_else(|| default.to_owned());
    Some(Sequence::Group(GroupSequence {
        slots,
        block: section.positive("block", 100_000_000).unwrap_or(1000),
        adjust: section.flag("adjust", false),
        table: text("table", "sequence"),
        row: text("row", section.setting.name),
        name_column: text("name_column", "name"),
        value_column: text("value_column", "value"),
        modified_column: text("modified_column", "gmt_modified"),
    }))
}

fn redis(section: Section, cluster: &Cluster) -> Option<Sequence> {
    const EXAMPLE: &str = "\"127.0.0.1:6379\"";
    let (node, list) = (node(section, cluster), section.require("list", "\"uids\"").and_then(Setting::string));
    let address = section.require("address", EXAMPLE)?;
    let (host, port) =
        host_and_port(address.text()?, 6379).or_else(|| address.must_be("a host and a port", EXAMPLE))?;
    Some(Sequence::Redis(RedisList {
        start: start(section),
        host: host.to_owned(),
        port,
        user: section.string("user"),
        password: section.get("password").and_then(secret),
        database: section.get("database").and_then(|database| database.number(0..=65_535)).unwrap_or(0),
        capacity: section.positive("capacity", 100_000_000).unwrap_or(500_000),
        node: node?,
        list: list?,
    }))
}
