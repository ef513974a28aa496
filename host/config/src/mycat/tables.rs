//! `<schema>`, `<table>` and `<childTable>`.

use std::collections::HashSet;

use indexmap::{IndexMap, IndexSet};

use super::hosts::NodeHosts;
use super::rules::{Rules, Usage};
use super::sequences::Sequences;
use super::system::System;
use super::{flag, integer};
use crate::build::is_too_large;
use crate::document::Draft;
use crate::names;
use crate::problems::Report;
use crate::xml::Element;

const SCHEMA: &[&str] = &["name", "dataNode", "sqlMaxLimit"];
const SCHEMA_UNUSED: &[&str] = &["checkSQLschema", "randomDataNode", "needSupportMultiDBType"];
const ANY_TABLE: &[&str] = &["name", "primaryKey", "autoIncrement", "needAddLimit", "fetchStoreNodeByJdbc"];
const TABLE: &[&str] = &["dataNode", "rule", "ruleRequired", "subTables", "type", "splitTableNames", "nameSuffix"];
const CHILD: &[&str] = &["joinKey", "parentKey"];

/// What privileges need to know of a schema.
#[derive(Default)]
pub struct SchemaNames {
    pub has_default_node: bool,
    /// In lower case.
    pub tables: IndexSet<String>,
}

pub struct Tables<'a> {
    rules: Rules<'a>,
    system: &'a System,
    sequences: &'a Sequences,
    node_hosts: &'a NodeHosts,
    report: &'a Report,
    pub names: IndexMap<String, SchemaNames>,
    exact_keys: HashSet<&'a str>,
    sharded: IndexSet<String>,
    physical_tables: usize,
}

/// The schema being read.
struct Scope<'a> {
    name: &'a str,
    limit: Option<i64>,
    tables: Draft,
}

/// Where a table's children live.
#[derive(Clone, Copy)]
enum Home<'a> {
    Node(&'a str),
    Parent(&'a str),
    Nowhere,
}

impl<'a> Tables<'a> {
    pub fn new(
        rules: Rules<'a>,
        system: &'a System,
        sequences: &'a Sequences,
        node_hosts: &'a NodeHosts,
        report: &'a Report,
    ) -> Self {
        let exact_keys = system.exact_keys.iter().map(|(table, _)| table.as_str()).collect();
        let (names, sharded) = Default::default();
        Self { rules, system, sequences, node_hosts, report, names, exact_keys, sharded, physical_tables: 0 }
    }

    pub fn schemas(&mut self, root: &Element) -> Draft {
        let mut schemas = Draft::new(&root.origin);
        for element in root.all("schema") {
            if let Some(name) = element.require("name", self.report) {
                schemas.define(name, self.schema(name, element), self.report);
            }
        }
        for (table, origin) in self.system.exact_keys.iter().filter(|(table, _)| !self.sharded.contains(table)) {
            self.report.unknown::<()>(origin, "sharded table", table, &self.sharded);
        }
        schemas
    }

    fn schema(&mut self, name: &str, element: &Element) -> Draft {
        let report = self.report;
        element.allow_only(&[SCHEMA, SCHEMA_UNUSED].concat(), &["table"], report);
        SCHEMA_UNUSED.iter().filter(|name| element.get(name).is_some()).for_each(|name| report.ignored(name));
        self.names.entry(name.to_owned()).or_default().has_default_node = element.get("dataNode").is_some();
        let limit = integer(element, "sqlMaxLimit", report).filter(|limit| *limit > 0);
        let mut scope = Scope { name, limit, tables: Draft::new(&element.origin) };
        for table in element.all("table") {
            if is_too_large(self.physical_tables, self.rules.map_bytes, &element.origin, report) {
                break;
            }
            self.table(table, &mut scope);
        }
        let mut schema = Draft::new(&element.origin);
        schema.set_some("default_node", element.get("dataNode"));
        schema.nest("tables", scope.tables);
        schema
    }

    fn table(&mut self, element: &Element, scope: &mut Scope) -> Option<()> {
        let (report, origin) = (self.report, &element.origin);
        element.allow_only(&[ANY_TABLE, TABLE].concat(), &["childTable", "property"], report);
        if element.get("nameSuffix").is_some() {
            return report.fail(origin, "`nameSuffix` is not supported", "list the tables in `name`, with commas");
        }
        let is_global = match element.get("type").map(str::to_lowercase).as_deref() {
            None | Some("default") => false,
            Some("global") => true,
            Some(other) => return report.unknown(origin, "table type", other, ["global"]),
        };
        let nodes = self.nodes(element, is_global)?;
        let subtables = element.get("subTables").map_or(Some(Vec::new()), |_| element.names("subTables", report))?;
        let rule = element.get("rule");
        if let Some((message, fix)) = contradiction(is_global, rule.is_some(), nodes.len(), !subtables.is_empty()) {
            return report.fail(origin, message, fix);
        }
        for name in names::split(element.require("name", report)?).map(|name| name.trim_matches('`')) {
            self.physical_tables += nodes.len() * subtables.len().max(1);
            if is_too_large(self.physical_tables, self.rules.map_bytes, &scope.tables.origin, report) {
                return None;
            }
            let mut table = Draft::new(origin);
            let home = if let Some(rule) = rule {
                table.set_names("nodes", &nodes);
                if !subtables.is_empty() {
                    table.set_names("subtables", &subtables);
                }
                self.rules.apply(&Usage { rule, schema: scope.name, table: name, origin }, &mut table);
                table.set_some("exact_keys", self.has_exact_keys(scope.name, name).then_some(true));
                if flag(element, "ruleRequired", report) == Some(true) {
                    table.set("allow_full_scan", false);
                }
                if subtables.is_empty() { Home::Parent(name) } else { Home::Node(&nodes[0]) }
            } else if is_global {
                table.set("global", true);
                table.set_names("nodes", &nodes);
                Home::Nowhere
            } else {
                table.set("node", nodes[0].as_str());
                Home::Node(&nodes[0])
            };
            self.limit(element, scope, is_global, &mut table);
            self.define(name, element, table, scope);
            self.children(element, home, scope);
        }
        Some(())
    }

    fn children(&mut self, parent: &Element, home: Home, scope: &mut Scope) {
        let report = self.report;
        for element in parent.all("childTable") {
            element.allow_only(&[ANY_TABLE, CHILD].concat(), &["childTable", "property"], report);
            let [name, key, parent_key] = ["name", "joinKey", "parentKey"].map(|name| element.require(name, report));
            let (Some(name), Some(key), Some(parent_key)) = (name, key, parent_key) else { continue };
            let mut table = Draft::new(&element.origin);
            match home {
                Home::Node(node) => table.set("node", node),
                Home::Parent(parent) => {
                    table.set("parent", parent);
                    table.set("key", key);
                    table.set("parent_key", parent_key);
                }
                Home::Nowhere => report.problem(
                    &element.origin,
                    format!("`{name}` is the child of a global table, so its rows could be on any node"),
                    "make it a <table> of its own: global, or with a rule",
                ),
            }
            self.limit(element, scope, false, &mut table);
            self.define(name, element, table, scope);
            self.children(element, if let Home::Parent(_) = home { Home::Parent(name) } else { home }, scope);
        }
    }

    fn define(&mut self, name: &str, element: &Element, mut table: Draft, scope: &mut Scope) {
        if flag(element, "autoIncrement", self.report) == Some(true) {
            if self.sequences.answers_to(name) {
                table.set("sequence", name.to_uppercase());
                table.set_some("sequence_column", element.get("primaryKey"));
            } else {
                let heading = "These tables have no sequence, so only a column declared AUTO_INCREMENT is filled";
                self.report.list(heading, name);
            }
        }
        self.names[scope.name].tables.insert(name.to_lowercase());
        scope.tables.define(name, table, self.report);
    }

    fn limit(&self, element: &Element, scope: &Scope, is_global: bool, table: &mut Draft) {
        if scope.limit.is_some() && flag(element, "needAddLimit", self.report) != Some(false) {
            self.report
                .list("sqlMaxLimit cuts short a SELECT that has no LIMIT, as in Mycat, in these schemas", scope.name);
            table.set_some("default_limit", scope.limit);
            table.set_some("default_limit_unless", element.get("primaryKey").filter(|_| !is_global));
        }
    }

    fn has_exact_keys(&mut self, schema: &str, table: &str) -> bool {
        let spellings = [table.to_lowercase(), format!("{schema}.{table}").to_lowercase()];
        let is_listed = spellings.iter().any(|spelling| self.exact_keys.contains(spelling.as_str()));
        self.sharded.extend(spellings);
        is_listed
    }

    fn nodes(&self, element: &Element, is_global: bool) -> Option<Vec<String>> {
        let (report, origin) = (self.report, &element.origin);
        let list = element.require("dataNode", report)?;
        let distributed = list.strip_prefix("distribute(").and_then(|list| list.strip_suffix(')'));
        let nodes = names::expand(names::split(distributed.unwrap_or(list)), origin, report)?;
        let mut hosts = HashSet::new();
        for node in &nodes {
            let host = self.node_hosts.get(node);
            hosts.insert(host.or_else(|| report.unknown(origin, "dataNode", node, self.node_hosts.keys()))?);
        }
        match hosts.len() {
            0 => report.fail(origin, "`dataNode` names no node", "name at least one"),
            2.. if distributed.is_some() && !is_global => report.fail(
                origin,
                "distribute() takes a node from each dataHost in turn, in an order that depended on Mycat's JVM",
                "list the nodes plainly, in the order in which Mycat's EXPLAIN gives them for keys of shard 0, 1, 2...",
            ),
            _ => Some(nodes),
        }
    }
}

fn contradiction(
    is_global: bool,
    has_rule: bool,
    nodes: usize,
    has_subtables: bool,
) -> Option<(&'static str, &'static str)> {
    Some(match (is_global, has_rule, nodes, has_subtables) {
        (true, true, ..) => {
            ("a table cannot be global and have a rule", "remove `rule` if every node has every row, or else `type`")
        }
        (_, false, _, true) => ("`subTables` needs a rule", "add rule=\"...\""),
        (_, _, 2.., true) => ("Mycat keeps `subTables` on one dataNode", "name the one that holds them"),
        (false, false, 2.., _) => (
            "this table has several dataNodes and no rule",
            "add type=\"global\" if every node has every row, or else the rule that places them",
        ),
        _ => return None,
    })
}
