//! Turns a Mycat 1.5 or 1.6 `conf` folder into a document.

mod functions;
mod hosts;
mod password;
mod rules;
mod sequences;
mod system;
mod tables;
mod users;

use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use self::rules::Rules;
use self::sequences::Sequences;
use self::system::System;
use self::tables::Tables;
use crate::document::{Draft, Item};
use crate::problems::Report;
use crate::text::{Source, whole_file};
use crate::xml::{self, Element};
use crate::{Origin, java};

/// The `conf` folder that `path` is, holds, or is one of the three main files of.
pub fn folder(path: &Path) -> Option<PathBuf> {
    let is_main_file =
        path.is_file() && ["schema.xml", "rule.xml", "server.xml"].iter().any(|name| path.ends_with(name));
    let candidates =
        [Some(path.to_owned()), Some(path.join("conf")), path.parent().filter(|_| is_main_file).map(Into::into)];
    candidates.into_iter().flatten().find(|folder| folder.join("schema.xml").exists())
}

pub fn read(folder: &Path, report: &Report) -> Option<Item> {
    let [server, schema, rule] = ["server", "schema", "rule"].map(|name| root(folder, name, report));
    let (server, schema, rule) = (server?, schema?, rule?);
    server.allow_only(&[], &["system", "user", "firewall", "quarantine", "cluster"], report);
    schema.allow_only(&[], &["schema", "dataNode", "dataHost"], report);
    let system = System::read(&server, folder, report);
    let (nodes, node_hosts) = hosts::nodes(&schema, report);
    let rules = Rules::new(&rule, folder, &system, report);
    let sequences = Sequences::read(system.sequence_handler.as_ref(), folder, &node_hosts, report);
    let mut tables = Tables::new(rules, &system, &sequences, &node_hosts, report);
    let schemas = tables.schemas(&schema);

    let mut document = Draft::new(&whole_file(&server.origin.file));
    document.nest("server", system.server.clone());
    document.nest("limits", system.limits.clone());
    document.nest("users", users::users(&server, &tables.names, report));
    document.nest("groups", hosts::groups(&schema, folder, report));
    document.nest("nodes", nodes);
    document.nest("schemas", schemas);
    document.nest("sequences", sequences.draft);
    // What could not be read is missing from the document, and would only cause more, misleading, problems.
    report.is_clean().then(|| document.finish())
}

fn root(folder: &Path, name: &str, report: &Report) -> Option<Element> {
    let root = xml::read(&folder.join(format!("{name}.xml")), report)?;
    if root.name != name {
        let fix = format!("enclose the settings in <mycat:{name}>");
        return report.fail(&root.origin, format!("the root element is <{}>", root.name), fix);
    }
    Some(root)
}

/// The `<property>` children by name. As in Mycat, the last of a name counts and an empty one is absent.
fn properties<'a>(parent: &'a Element, report: &Report) -> IndexMap<&'a str, &'a Element> {
    let mut properties = IndexMap::new();
    for property in parent.all("property") {
        property.allow_only(&["name"], &[], report);
        properties.extend(property.require("name", report).map(|name| (name, property)));
    }
    properties.retain(|_, property| !property.text().is_empty());
    properties
}

fn flag(element: &Element, attribute: &str, report: &Report) -> Option<bool> {
    java::flag(attribute, element.get(attribute)?, &element.origin, report)
}

fn integer(element: &Element, attribute: &str, report: &Report) -> Option<i64> {
    java::integer(attribute, element.get(attribute)?, &element.origin, report)
}

/// A properties file that need not exist.
fn properties_file(path: &Path, report: &Report) -> IndexMap<String, (String, Origin)> {
    let source = path.exists().then(|| Source::read(path, &whole_file(path), report)).flatten();
    let lines = source.iter().flat_map(Source::lines);
    lines
        .filter_map(|(origin, line)| java::property(line).map(|(key, value)| (key.into(), (value.into(), origin))))
        .collect()
}
