//! Refuses layouts in which one physical table would be read twice, or written under two different rules.

use std::collections::HashMap;
use std::net::IpAddr;

use super::tables::MAX_ANCESTORS;
use crate::problems::Report;
use crate::{Config, Node, NodeId, Placement, Schema, Table};

/// In a subtable's name, this stands for the name of the table or of its child.
const OWN_NAME: &str = "{table}";

pub fn check(config: &Config, report: &Report) {
    let mut first_alike = HashMap::new();
    let databases: Vec<NodeId> = (config.nodes.iter().enumerate())
        .map(|(id, node)| *first_alike.entry(database(config, node)).or_insert(id))
        .collect();
    let mut owners = HashMap::new();
    for (schema_name, schema) in &config.schemas {
        for table in schema.tables.values() {
            let (nodes, names) = physical(schema, table);
            for (node, name) in nodes.iter().flat_map(|node| names.iter().map(move |name| (*node, name))) {
                let owner = (schema_name, table, node);
                let Some((other_schema, other, other_node)) =
                    owners.insert((databases[node], name.to_lowercase()), owner)
                else {
                    continue;
                };
                let (node, other_node) = (&config.nodes[node].name, &config.nodes[other_node].name);
                let is_plain = |table: &Table| matches!(table.placement, Placement::Plain(_));
                if std::ptr::eq(table, other) {
                    report.problem(
                        &table.origin,
                        format!("`{}` is on `{other_node}` and `{node}`, which are the same database", table.name),
                        "give each node its own server or database",
                    );
                } else if !(is_plain(table) && is_plain(other)) {
                    let both = format!("`{other_schema}.{}` and `{schema_name}.{}`", other.name, table.name);
                    report.problem(
                        &table.origin,
                        format!("{both} are both stored in table `{name}` of node `{node}`"),
                        "remove one of them, or give it other nodes",
                    );
                }
                break;
            }
        }
    }
}

fn database(config: &Config, node: &Node) -> (String, u16, String) {
    let primary = &config.groups[node.group].members[0].endpoint;
    let host = match primary.host.parse::<IpAddr>().map(|address| address.to_canonical()) {
        Ok(address) if ["127.0.0.1", "::1"].contains(&address.to_string().as_str()) => "localhost".to_owned(),
        Ok(address) => address.to_string(),
        Err(_) => primary.host.to_lowercase(),
    };
    (host, primary.port, node.database.to_lowercase())
}

/// A table's nodes, and its physical names on each.
fn physical<'a>(schema: &'a Schema, table: &'a Table) -> (&'a [NodeId], Vec<String>) {
    let parent = |table: &&Table| match &table.placement {
        Placement::Child { parent, .. } => schema.tables.get(parent),
        _ => None,
    };
    let topmost = std::iter::successors(Some(table), parent).take(MAX_ANCESTORS + 1).last().unwrap_or(table);
    let (nodes, subtables): (&[NodeId], &[String]) = match &topmost.placement {
        Placement::Sharded(sharding) => (&sharding.nodes, &sharding.subtables),
        Placement::Global(nodes) => (nodes, &[]),
        Placement::Plain(node) => (std::slice::from_ref(node), &[]),
        Placement::Child { .. } => (&[], &[]),
    };
    let is_inherited = |name: &&String| std::ptr::eq(table, topmost) || name.contains(OWN_NAME);
    let names: Vec<_> = subtables.iter().filter(is_inherited).map(|name| name.replace(OWN_NAME, &table.name)).collect();
    (nodes, if names.is_empty() { vec![table.name.clone()] } else { names })
}
