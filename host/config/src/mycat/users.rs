//! `<user>`, its `<privileges>`, and the `<firewall>`.

use std::net::IpAddr;

use indexmap::IndexMap;

use super::tables::SchemaNames;
use super::{flag, password, properties};
use crate::document::Draft;
use crate::problems::Report;
use crate::xml::Element;
use crate::{java, names};

const PROPERTIES: &[&str] = &["password", "schemas", "defaultSchema", "readOnly", "benchmark", "usingDecrypt"];
/// What the four digits of `dml` stand for.
const VERBS: [&str; 4] = ["insert", "update", "select", "delete"];

type Schemas = IndexMap<String, SchemaNames>;

pub fn users(root: &Element, schemas: &Schemas, report: &Report) -> Draft {
    let allowed_hosts = firewall(root, report);
    let mut users = Draft::new(&root.origin);
    for element in root.all("user") {
        let Some(name) = element.require("name", report) else { continue };
        let mut user = user(name, element, schemas, report);
        if let Some(allowed_hosts) = &allowed_hosts {
            user.set_list("hosts", allowed_hosts[name].iter().copied());
        }
        users.define(name, user, report);
    }
    if !root.all("user").any(|user| flag(user, "defaultAccount", report) == Some(true)) {
        report.note("No user has defaultAccount=\"true\", so nobody can log in on the admin port.");
    }
    users
}

fn user(name: &str, element: &Element, schemas: &Schemas, report: &Report) -> Draft {
    element.allow_only(&["name", "defaultAccount"], &["property", "privileges"], report);
    let settings = properties(element, report);
    // A misspelt `readOnly` or `password` would open the account.
    for (name, property) in settings.iter().filter(|(name, _)| !PROPERTIES.contains(name)) {
        report.unknown::<()>(&property.origin, "property", name, PROPERTIES);
    }
    let text = |name| settings.get(name).map(|property| property.text());
    let (mut user, origin) = (Draft::new(&element.origin), &element.origin);
    let stored = text("password").unwrap_or_default();
    user.set_some("password", password::reveal(stored, text("usingDecrypt"), &format!("0:{name}:"), origin, report));
    user.set_some("admin", flag(element, "defaultAccount", report).filter(|on| *on));
    let Some(listed) = settings.get("schemas") else {
        report.problem(origin, format!("user `{name}` has no schemas"), "add <property name=\"schemas\">");
        return user;
    };
    let visible: Vec<_> = names::split(listed.text()).collect();
    for schema in visible.iter().filter(|schema| !schemas.contains_key(**schema)) {
        report.unknown::<()>(&listed.origin, "schema", schema, schemas.keys());
    }
    user.set_list("schemas", visible.iter().copied());
    // Mycat's sample sets a default schema that users forget when they rename theirs.
    user.set_some(
        "default_schema",
        text("defaultSchema").filter(|schema| {
            if !visible.contains(schema) {
                report.list("These users' defaultSchema is ignored, because it is not among their schemas", name);
            }
            visible.contains(schema)
        }),
    );
    user.set_some(
        "read_only",
        text("readOnly").and_then(|on| java::flag("readOnly", on, origin, report)).filter(|on| *on),
    );
    let cap = text("benchmark").and_then(|cap| java::integer("benchmark", cap, origin, report));
    user.set_some("max_connections", cap.filter(|cap| *cap > 0));
    user.nest("grants", grants(element, &visible, schemas, report));
    user
}

fn grants(user: &Element, visible: &[&str], schemas: &Schemas, report: &Report) -> Draft {
    let mut grants = Draft::new(&user.origin);
    for privileges in user.all("privileges") {
        privileges.allow_only(&["check"], &["schema", "dataNode"], report);
        if flag(privileges, "check", report) != Some(true) {
            continue;
        }
        for node in privileges.all("dataNode").filter(|node| node.get("dml") != Some("1111")) {
            let fix = "restrict the schemas or tables that are on this node instead";
            report.problem(&node.origin, "privileges on a dataNode cannot be honoured", fix);
        }
        for element in privileges.all("schema") {
            let name = element.require("name", report).unwrap_or_default();
            let exact = visible.iter().find(|schema| **schema == name);
            let found = exact.or(visible.iter().find(|schema| schema.eq_ignore_ascii_case(name)));
            match found.and_then(|name| schemas.get_key_value(*name)) {
                Some((name, schema)) => grants.define(name, grant(element, schema, report), report),
                None => report.list(UNREACHABLE, name),
            }
        }
    }
    grants
}

const UNREACHABLE: &str = "Privileges on these names are ignored, because their user can reach nothing so named";

fn grant(element: &Element, schema: &SchemaNames, report: &Report) -> Draft {
    element.allow_only(&["name", "dml"], &["table"], report);
    let (mut grant, mut tables) = (Draft::new(&element.origin), Draft::new(&element.origin));
    for table in element.all("table") {
        match table.require("name", report) {
            Some(name) if schema.has_default_node || schema.tables.contains(&name.to_lowercase()) => {
                tables.set_list(name, verbs(table, report).unwrap_or_default());
            }
            name => report.list(UNREACHABLE, name.unwrap_or_default()),
        }
    }
    grant.set_list("allow", verbs(element, report).unwrap_or_default());
    grant.nest("tables", tables);
    grant
}

fn verbs(element: &Element, report: &Report) -> Option<Vec<&'static str>> {
    let digits = element.require("dml", report)?;
    if digits.len() != VERBS.len() || !digits.bytes().all(|digit| b"01".contains(&digit)) {
        let fix = "write a 0 or a 1 for each of insert, update, select and delete";
        return report.fail(&element.origin, "`dml` must be four digits", fix);
    }
    let mut verbs: Vec<_> =
        VERBS.into_iter().zip(digits.bytes()).filter(|pair| pair.1 == b'1').map(|pair| pair.0).collect();
    // TRUNCATE or DROP would get round any restriction.
    if verbs.len() == VERBS.len() {
        verbs.push("ddl");
    }
    Some(verbs)
}

/// The addresses that each user may come from. None if there is no white list.
fn firewall<'a>(root: &'a Element, report: &Report) -> Option<IndexMap<&'a str, Vec<&'a str>>> {
    let mut allowed: IndexMap<_, _> =
        root.all("user").filter_map(|user| Some((user.get("name")?, Vec::new()))).collect();
    let mut entries = Vec::new();
    // Mycat 1.5 calls it a quarantine.
    for firewall in root.all("firewall").chain(root.all("quarantine")) {
        firewall.allow_only(&[], &["whitehost", "blacklist"], report);
        for blacklist in firewall.all("blacklist").filter(|list| flag(list, "check", report) == Some(true)) {
            let fix = "restrict users with <privileges> or readOnly instead, and set check=\"false\"";
            report.problem(&blacklist.origin, "the SQL blacklist cannot be honoured", fix);
        }
        for list in firewall.all("whitehost") {
            list.allow_only(&[], &["host"], report);
            entries.extend(list.all("host"));
        }
    }
    for entry in &entries {
        let (hosts, users) = (entry.require("host", report), entry.require("user", report));
        let (hosts, host_names): (Vec<_>, Vec<_>) = names::split(hosts.unwrap_or_default())
            .partition(|host| host.contains(['*', '%']) || host.parse::<IpAddr>().is_ok());
        for name in host_names {
            report.list("These whitehost entries let nobody in, because they are not IP addresses", name);
        }
        for user in names::split(users.unwrap_or_default()) {
            match allowed.get_mut(user) {
                Some(allowed) => allowed.extend(&hosts),
                None => report.unknown(&entry.origin, "user", user, allowed.keys()).unwrap_or(()),
            }
        }
    }
    (!entries.is_empty()).then_some(allowed)
}
