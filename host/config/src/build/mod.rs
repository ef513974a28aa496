//! Checks a document and makes the model from it. It does not know which format the document came from.

mod catlets;
mod cluster;
mod function;
mod monitoring;
mod overlap;
mod security;
mod sequences;
mod server;
mod setting;
mod tables;
mod users;

use self::cluster::Cluster;
use self::setting::{Defined, Section, Setting};
use self::tables::TableReader;
pub use self::tables::is_too_large;
use crate::Config;
use crate::document::Item;
use crate::problems::Report;

pub fn config(document: &Item, report: &Report) -> Option<Config> {
    let root = Setting { name: "the file", item: document, report };
    let root = root.section(&[
        "server",
        "users",
        "groups",
        "nodes",
        "schemas",
        "catlets",
        "sequences",
        "monitor",
        "limits",
        "fleet",
    ])?;
    let server = server::server(root);
    let cluster = Cluster::read(root);
    let sequences = sequences::sequences(root, &cluster);
    let mut tables = TableReader::new(&cluster, &sequences);
    let mut schemas = Defined::new("schema");
    for entry in at_least_one(root, "schemas", "add a section such as [schemas.shop]") {
        schemas.define(entry.name, tables.schema(entry), entry);
    }
    let mut users = Defined::new("user");
    for entry in at_least_one(root, "users", "add a section such as [users.app], with a `password`") {
        users.define(entry.name, users::user(entry, &schemas), entry);
    }
    let mut catlets = Defined::new("Catlet");
    for entry in root.entries("catlets") {
        catlets.define(&entry.name.to_lowercase(), catlets::catlet(entry), entry);
    }
    let config = Config {
        server,
        monitoring: monitoring::monitoring(root),
        limits: monitoring::limits(root, &users, &cluster.groups),
        fleet: root.get("fleet").and_then(cluster::fleet),
        users: users.into_map()?,
        groups: cluster.groups.into_list()?,
        nodes: cluster.nodes.into_list()?,
        schemas: schemas.into_map()?,
        catlets: catlets.into_map()?,
        sequences: sequences.into_map()?,
    };
    server::check_datacenter(root, &config);
    overlap::check(&config, report);
    Some(config)
}

fn at_least_one<'a>(root: Section<'a>, name: &str, fix: &str) -> Vec<Setting<'a>> {
    let entries = root.entries(name);
    if entries.is_empty() {
        root.setting.fail::<()>(format!("there are no {name}"), fix);
    }
    entries
}
