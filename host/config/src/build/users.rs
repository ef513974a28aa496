//! Users and their grants.

use std::net::IpAddr;

use indexmap::IndexMap;

use super::security::password;
use super::setting::{Defined, Section, Setting, all};
use crate::{Grant, Schema, User, Verb};

const SETTINGS: &[&str] = &[
    "password",
    "password_hash",
    "admin",
    "schemas",
    "read_only",
    "default_schema",
    "hosts",
    "max_connections",
    "grants",
];
const VERBS: &[(&str, Verb)] = &[
    ("select", Verb::Select),
    ("insert", Verb::Insert),
    ("update", Verb::Update),
    ("delete", Verb::Delete),
    ("ddl", Verb::Ddl),
];

pub fn user(entry: Setting, schemas: &Defined<Schema>) -> Option<User> {
    let section = entry.section(SETTINGS)?;
    let password = password(section);
    let admin = section.flag("admin", false);
    let max_connections = section.positive("max_connections", 1_000_000);
    let hosts = section.get("hosts").and_then(|hosts| hosts.each(host));
    let grants = grants(section, schemas)?;
    let default_schema = section.get("default_schema").and_then(|setting| {
        let name = setting.string()?;
        schemas.position(&name, setting)?;
        if !grants.contains_key(&name) {
            return setting.fail(format!("`{}` may not use `{name}`", entry.name), "add it to the user's `schemas`");
        }
        Some(name)
    });
    Some(User { password: password?, admin, grants, default_schema, hosts, max_connections })
}

fn host(setting: Setting) -> Option<String> {
    let pattern = setting.text()?.replace('%', "*").to_ascii_lowercase();
    if let Ok(address) = pattern.parse::<IpAddr>() {
        return Some(address.to_canonical().to_string());
    }
    let is_address_part = |byte: u8| byte.is_ascii_hexdigit() || b".:*".contains(&byte);
    if (1..=4).contains(&pattern.matches('*').count()) && pattern.bytes().all(is_address_part) {
        return Some(pattern);
    }
    setting.must_be("IP addresses, with `*` for up to four parts", "\"127.0.0.1\" or \"10.1.*\"")
}

fn grants(user: Section, schemas: &Defined<Schema>) -> Option<IndexMap<String, Grant>> {
    let ceiling: &[Verb] = if user.flag("read_only", false) { &[Verb::Select] } else { &Verb::ALL };
    let visible = match user.get("schemas") {
        Some(list) => list.each(|name| schemas.named_by(name).and(name.string()))?,
        // Someone who spells out grants does not expect the other schemas to be open.
        None if user.get("grants").is_some() => Vec::new(),
        None => schemas.names().cloned().collect(),
    };
    let finer = all(user.entries("grants").into_iter().map(|entry| {
        let schema = schemas.get(schemas.position(entry.name, entry)?)?;
        Some((entry.name.to_owned(), grant(entry, schema, ceiling)?))
    }))?;
    let whole = |name| (name, Grant { verbs: ceiling.to_vec(), tables: IndexMap::new() });
    Some(visible.into_iter().map(whole).chain(finer).collect())
}

fn grant(entry: Setting, schema: &Schema, ceiling: &[Verb]) -> Option<Grant> {
    let section = entry.section(&["allow", "tables"])?;
    let verbs = |list: Setting| {
        let listed = list.each(|verb| verb.choice("privilege", VERBS))?;
        Some(ceiling.iter().copied().filter(|verb| listed.contains(verb)).collect::<Vec<_>>())
    };
    let mut tables = Defined::new("the grant on table");
    for table in section.entries("tables") {
        let name = table.name.to_lowercase();
        if schema.default_node.is_none() && !schema.tables.contains_key(&name) {
            table.report.unknown::<()>(table.origin(), "table", table.name, schema.tables.keys());
        }
        tables.define(&name, verbs(table), table);
    }
    Some(Grant { verbs: section.get("allow").map_or(Some(Vec::new()), verbs)?, tables: tables.into_map()? })
}
