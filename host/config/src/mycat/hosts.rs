//! `<dataHost>` as groups, and `<dataNode>` as nodes.

use std::path::Path;

use indexmap::IndexMap;

use super::{integer, password, properties_file};
use crate::backend::Backend;
use crate::document::Draft;
use crate::problems::Report;
use crate::xml::Element;
use crate::{Origin, Weights, java, names};

/// The dataHost of each dataNode.
pub type NodeHosts = IndexMap<String, String>;

pub fn nodes(root: &Element, report: &Report) -> (Draft, NodeHosts) {
    let (mut nodes, mut node_hosts) = (Draft::new(&root.origin), NodeHosts::new());
    for element in root.all("dataNode") {
        element.allow_only(&["name", "dataHost", "database"], &["property"], report);
        let lists = ["name", "dataHost", "database"].map(|attribute| element.names(attribute, report));
        let [Some(names), Some(hosts), Some(databases)] = lists else { continue };
        if names.len() != hosts.len() * databases.len() || node_hosts.len() + names.len() > names::MAX_NAMES {
            let (names, hosts, databases) = (names.len(), hosts.len(), databases.len());
            let message = format!("<dataNode> has {names} name(s) for {hosts} host(s) of {databases} database(s)");
            let fix = format!("name one node for each database on each host, and at most {} in all", names::MAX_NAMES);
            report.problem(&element.origin, message, fix);
            continue;
        }
        let places = hosts.iter().flat_map(|host| databases.iter().map(move |database| (host, database)));
        let range = element.get("name").filter(|list| names.len() > 1 && !list.contains(','));
        for (name, (host, database)) in names.iter().zip(places) {
            node_hosts.insert(name.clone(), host.clone());
            if range.is_none() {
                let node = node(std::slice::from_ref(host), std::slice::from_ref(database), &element.origin);
                nodes.define(name, node, report);
            }
        }
        if let Some(range) = range {
            nodes.define(range, node(&hosts, &databases, &element.origin), report);
        }
    }
    (nodes, node_hosts)
}

fn node(hosts: &[String], databases: &[String], origin: &Origin) -> Draft {
    let mut node = Draft::new(origin);
    node.set_one_or_list("group", &names::contract(hosts));
    node.set_one_or_list("database", &names::contract(databases));
    node
}

pub fn groups(root: &Element, folder: &Path, report: &Report) -> Draft {
    let active_writers = properties_file(&folder.join("dnindex.properties"), report);
    let mut groups = Draft::new(&root.origin);
    for element in root.all("dataHost") {
        let Some(name) = element.require("name", report) else { continue };
        if let Some(group) = group(element, active_writers.get(name), report) {
            groups.define(name, group, report);
        }
    }
    groups
}

fn group(element: &Element, active_writer: Option<&(String, Origin)>, report: &Report) -> Option<Draft> {
    java::require_mysql(element.get("dbType").unwrap_or("mysql"), &element.origin, report);
    list_unused(element, &["name", "maxCon", "dbType", "dbDriver", "balance", "slaveThreshold"], report);
    for child in &element.children {
        match child.name.as_str() {
            "writeHost" => {}
            "heartbeat" => report.ignored("heartbeat"),
            "connectionInitSql" if child.text().is_empty() => {}
            "connectionInitSql" => java::refuse_init_sql(&child.origin, report),
            other => report.unknown(&child.origin, "element", other, ["writeHost", "heartbeat"]).unwrap_or(()),
        }
    }
    let writers: Vec<_> = element.all("writeHost").collect();
    let primary = match active_writer {
        None => writers.first().or_else(|| report.fail(&element.origin, "there is no <writeHost>", "add one"))?,
        Some((index, origin)) => index.parse().ok().and_then(|index: usize| writers.get(index)).or_else(|| {
            let message = format!("the active writer is not one of the {} in schema.xml", writers.len());
            report.fail(origin, message, "write the position, from 0, of the <writeHost> that takes writes")
        })?,
    };
    let balance = integer(element, "balance", report).unwrap_or(0);
    let mut members = IndexMap::<String, Backend>::new();
    let in_order = writers.iter().enumerate().map(|(index, writer)| (!std::ptr::eq(*writer, *primary), index, *writer));
    let mut in_order: Vec<_> = in_order.collect();
    in_order.sort_by_key(|(is_standby, ..)| *is_standby);
    for (is_standby, index, writer) in in_order {
        for (position, host) in std::iter::once(writer).chain(writer.all("readHost")).enumerate() {
            let is_read = match (balance, is_standby, position) {
                (1, false, 0) | (3, false, 0) | (3, true, _) => false,
                _ => balance != 0,
            };
            let read =
                if is_read { 10 * integer(host, "weight", report).unwrap_or(1).clamp(1, 6000) as u32 } else { 0 };
            let (write, index) = if position == 0 { (10, Some(index as u32)) } else { (0, None) };
            let server = Backend {
                weights: Some(Weights { read, write, index, ..Weights::default() }),
                ..server(host, report)?
            };
            members.entry(server.address.clone()).or_insert(server);
        }
    }
    let mut members: Vec<_> = members.into_values().collect();
    if let [only] = &mut members[..] {
        only.weights = None;
    }
    let mut group = members[0].group(&members[1..], &element.origin);
    group.set_some("max_connections", integer(element, "maxCon", report));
    group.set_some(
        "max_lag_ms",
        integer(element, "slaveThreshold", report).filter(|&it| it > 0).map(|it| it.min(3600) * 1000),
    );
    Some(group)
}

fn server(element: &Element, report: &Report) -> Option<Backend> {
    list_unused(element, &["host", "url", "user", "password", "usingDecrypt", "weight"], report);
    let (url, user) = (element.require("url", report), element.require("user", report)?);
    let address = match url? {
        url if url.starts_with("jdbc:") => java::jdbc_url(url, &element.origin, report)?.address,
        url => url,
    };
    let stored = element.attributes.get("password").map_or("", String::as_str);
    let owner = format!("1:{}:{user}:", element.get("host").unwrap_or_default());
    let password = password::reveal(stored, element.get("usingDecrypt"), &owner, &element.origin, report)?;
    Some(Backend::new(address, user, password, &element.origin))
}

fn list_unused(element: &Element, used: &[&str], report: &Report) {
    element.attributes.keys().filter(|name| !used.contains(&name.as_str())).for_each(|name| report.ignored(name));
}
