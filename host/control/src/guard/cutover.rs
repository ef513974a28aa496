//! The marker table by which a reshard announces its cutover to proxies that do not share its metadata store.

use std::collections::BTreeSet;

use shardcat_catalog::OWN_TABLE_PREFIX;
use shardcat_config::NodeId;

use crate::TableId;
use crate::board::sha256;
use crate::model::Model;

const INFIX: &str = "_cutover_";

/// Follows the job's prefix in the name of the marker for `id`.
pub fn get_marker_suffix(id: &TableId) -> String {
    format!("{}{}", &INFIX[1..], &sha256(id.to_string().as_bytes())[..16])
}

/// The markers among `tables` whose names start with none of `own_prefixes`.
pub fn find_foreign_markers(tables: &BTreeSet<String>, own_prefixes: &[String]) -> Vec<String> {
    let is_marker = |name: &&String| name.starts_with(OWN_TABLE_PREFIX) && name.contains(INFIX);
    let is_foreign = |name: &&String| !own_prefixes.iter().any(|prefix| name.starts_with(prefix));
    tables.iter().filter(is_marker).filter(is_foreign).cloned().collect()
}

/// The error for statements on `id`, if one of `nodes` has another proxy's marker for it.
pub fn describe_foreign_cutover(model: &Model, id: &TableId, nodes: &[NodeId]) -> Option<String> {
    let mut markers = nodes.iter().flat_map(|&node| model.nodes[node].foreign_markers.iter().map(move |it| (node, it)));
    let (node, marker) = markers.find(|(_, marker)| marker.ends_with(&get_marker_suffix(id)))?;
    Some(format!(
        "another proxy is resharding {id}, and this proxy does not share its etcd. Use that proxy. If no reshard is \
         running, drop the table {marker} on node {}",
        model.config.nodes[node].name
    ))
}
