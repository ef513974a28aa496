//! Schemas and their tables.

use std::collections::HashSet;

use indexmap::IndexMap;

use super::cluster::Cluster;
use super::function::function;
use super::sequences;
use super::setting::{Defined, Section, Setting, all};
use crate::names::MAX_NAMES;
use crate::problems::Report;
use crate::{NodeId, Origin, Placement, Schema, Sequence, Sharding, Table, TextKeys};

const ANY: &[&str] =
    &["default_limit", "default_limit_unless", "global", "catlet", "sequence", "sequence_column", "trusted_keys"];
const PLAIN: &[&str] = &["node"];
const GLOBAL: &[&str] = &["nodes"];
const CHILD: &[&str] = &["parent", "key", "parent_key"];
const SHARDED: &[&str] =
    &["nodes", "key", "plugin", "properties", "files", "subtables", "collation", "exact_keys", "allow_full_scan"];

/// Ranges and shared map files let a short file describe a very large model.
const MAX_PHYSICAL_TABLES: usize = 1_000_000;
const MAX_MAP_BYTES: usize = 256 << 20;
pub const MAX_ANCESTORS: usize = 32;

pub fn is_too_large(physical_tables: usize, map_bytes: usize, origin: &Origin, report: &Report) -> bool {
    let is_too_large = physical_tables > MAX_PHYSICAL_TABLES || map_bytes > MAX_MAP_BYTES;
    if is_too_large {
        let limits = format!("{MAX_PHYSICAL_TABLES} physical tables or {} MB of maps", MAX_MAP_BYTES >> 20);
        report.problem(origin, format!("the configuration has more than {limits}"), "serve it from two proxies");
    }
    is_too_large
}

pub struct TableReader<'a> {
    cluster: &'a Cluster,
    sequences: &'a Defined<Sequence>,
    physical_tables: usize,
    map_bytes: usize,
}

impl<'a> TableReader<'a> {
    pub fn new(cluster: &'a Cluster, sequences: &'a Defined<Sequence>) -> Self {
        Self { cluster, sequences, physical_tables: 0, map_bytes: 0 }
    }

    pub fn schema(&mut self, entry: Setting) -> Option<Schema> {
        let section = entry.section(&["default_node", "tables"])?;
        let default_node = section.get("default_node").map(|node| self.cluster.nodes.named_by(node));
        let entries = section.entries("tables");
        let mut tables = Defined::new("table");
        for entry in &entries {
            tables.define(&entry.name.to_lowercase(), self.table(*entry), *entry);
            if is_too_large(self.physical_tables, self.map_bytes, section.setting.origin(), entry.report) {
                return None;
            }
        }
        for entry in &entries {
            check_ancestry(*entry, &tables);
        }
        let tables: IndexMap<_, _> = tables.into_map()?;
        Some(Schema { default_node: default_node.map_or(Some(None), |node| node.map(Some))?, tables })
    }

    fn table(&mut self, entry: Setting) -> Option<Table> {
        let section = entry.section(&[ANY, PLAIN, &CHILD[..1], &CHILD[2..], SHARDED].concat())?;
        Some(Table {
            name: entry.name.to_owned(),
            default_limit: section.positive("default_limit", i64::MAX),
            default_limit_unless: section.string("default_limit_unless").map(|column| column.to_lowercase()),
            catlet: section.string("catlet").map(|name| name.to_lowercase()),
            sequence: sequences::of_table(section, self.sequences),
            trusted_keys: section.get("trusted_keys").and_then(|keys| keys.each(Setting::string)).unwrap_or_default(),
            placement: self.placement(section)?,
            origin: entry.origin().clone(),
        })
    }

    fn placement(&mut self, table: Section) -> Option<Placement> {
        if table.flag("global", false) {
            table.only(&[ANY, GLOBAL], "a global table");
            self.nodes(table).map(Placement::Global)
        } else if let Some(parent) = table.get("parent") {
            table.only(&[ANY, CHILD], "a child table, which lives where its parent does");
            let lower = |setting: Setting| setting.string().map(|name| name.to_lowercase());
            let key = table.require("key", "\"order_id\"").and_then(lower);
            let parent_key = table.require("parent_key", "\"id\"").and_then(lower);
            Some(Placement::Child { parent: lower(parent)?, key: key?, parent_key: parent_key? })
        } else if let Some(node) = table.get("node") {
            table.only(&[ANY, PLAIN], "a table with one `node` (a sharded table lists its `nodes`)");
            self.cluster.nodes.named_by(node).map(Placement::Plain)
        } else {
            table.only(&[ANY, SHARDED], "a table that has no `parent`");
            self.sharding(table).map(Placement::Sharded)
        }
    }

    fn nodes(&mut self, table: Section) -> Option<Vec<NodeId>> {
        let setting = table.require("nodes", "[\"dn0\", \"dn1\"]")?;
        let names = distinct(setting, str::to_owned)?;
        self.physical_tables += names.len();
        // After one unknown name, the rest of a range would only repeat the message.
        names.iter().map(|name| self.cluster.nodes.position(name, setting)).collect()
    }

    fn sharding(&mut self, table: Section) -> Option<Sharding> {
        let nodes = self.nodes(table);
        let key = table.require("key", "\"id\"").and_then(|key| distinct(key, str::to_lowercase));
        let subtables = table.get("subtables").map_or(Some(Vec::new()), |list| distinct(list, str::to_lowercase));
        let (function, text_keys) = (function(table), text_keys(table));
        self.map_bytes += function.iter().flat_map(|function| function.files.values()).map(String::len).sum::<usize>();
        let allow_full_scan = table.flag("allow_full_scan", true);
        let (nodes, subtables) = (nodes?, subtables?);
        self.physical_tables += nodes.len() * subtables.len().saturating_sub(1);
        if nodes.len() * subtables.len() > MAX_NAMES {
            return table.setting.fail(format!("a table can have at most {MAX_NAMES} shards"), "list fewer subtables");
        }
        let key = key?.iter().map(|column| column.to_lowercase()).collect();
        Some(Sharding { nodes, subtables, key, function: function?, text_keys: text_keys?, allow_full_scan })
    }
}

fn distinct(setting: Setting, identity: fn(&str) -> String) -> Option<Vec<String>> {
    let mut seen = HashSet::new();
    all(setting.names()?.into_iter().map(|name| {
        if seen.insert(identity(&name)) {
            return Some(name);
        }
        setting.fail(format!("`{name}` is listed twice"), "list it once")
    }))
}

fn text_keys(table: Section) -> Option<TextKeys> {
    match (table.get("collation"), table.flag("exact_keys", false)) {
        (None, false) => Some(TextKeys::Raw),
        (None, true) => Some(TextKeys::Exact),
        (Some(collation), true) => {
            collation.fail("`collation` and `exact_keys` place keys differently", "keep the one that filled the table")
        }
        (Some(collation), false) => {
            let name = collation.string()?.to_ascii_lowercase();
            if !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
                return collation.must_be("the name of a collation", "\"utf8mb4_general_ci\"");
            }
            Some(TextKeys::Collated(name))
        }
    }
}

/// Following parents must end at a sharded table.
fn check_ancestry(entry: Setting, tables: &Defined<Table>) -> Option<()> {
    let mut table = tables.get(tables.position(&entry.name.to_lowercase(), entry)?)?;
    for generation in 0..=MAX_ANCESTORS {
        match &table.placement {
            Placement::Child { parent, .. } => table = tables.get(tables.position(parent, entry)?)?,
            Placement::Plain(_) | Placement::Global(_) if generation > 0 => {
                let message = format!("`{}` is a child of `{}`, which is not sharded", entry.name, table.name);
                return entry.fail(message, format!("place it as `{}` is placed, without a `parent`", table.name));
            }
            _ => return Some(()),
        }
    }
    entry.fail(
        format!("the parents of `{}` form a circle, or are more than {MAX_ANCESTORS} deep", entry.name),
        "make the topmost table a sharded one",
    )
}
