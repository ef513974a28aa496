//! TDDL's groups and atoms. Each of its groups is one database, so it becomes a node of the same name.

use std::collections::HashMap;
use std::path::Path;

use super::password;
use super::records::{Record, Records};
use super::spring::{Bean, Beans};
use crate::backend::Backend;
use crate::document::Draft;
use crate::problems::Report;
use crate::text::whole_file;
use crate::{Origin, Weights, java, names};

const GROUP: &str = "jdbc.group_V2.4.1_";

pub struct Cluster {
    pub groups: Draft,
    pub nodes: Draft,
    pub names: Vec<String>,
    /// Databases with the same servers and account share one pool.
    pools: HashMap<Vec<[String; 3]>, String>,
}

struct Atom {
    backend: Backend,
    database: String,
    takes_writes: bool,
}

/// An atom in a group.
struct Member {
    atom: Atom,
    weights: Weights,
}

/// Of a member that states none.
const EVERYTHING: Weights = Weights { read: 10, write: 10, read_priority: 0, write_priority: 0, index: None };

impl Cluster {
    pub fn read(beans: &Beans, records: &Records, report: &Report) -> Self {
        let empty = Draft::new(&whole_file(Path::new("")));
        let mut cluster = Self { groups: empty.clone(), nodes: empty, names: Vec::new(), pools: HashMap::new() };
        let members = |list: &str, origin: &Origin| -> Option<Vec<Member>> {
            let member = |text: &str| {
                let (key, weights) = text.split_once(':').map_or((text, "rw"), |(key, weights)| (key.trim(), weights));
                let atom = beans
                    .find(key)
                    .map_or_else(|| recorded_atom(key, records, origin, report), |bean| bean_atom(bean, report));
                let refuse =
                    || report.fail(origin, format!("`{key}` has unreadable weights"), "write them like r10w0p1");
                Some(Member { atom: atom?, weights: weights.parse().ok().or_else(refuse)? })
            };
            names::split(list).map(member).collect()
        };
        let pools = beans
            .of_class("TDataSource")
            .flat_map(|bean| [bean.entries("rwDataSourcePool"), bean.entries("dataSourcePool")]);
        for (name, entry) in pools.flatten() {
            let members = if entry.is_bean() {
                entry
                    .bean()
                    .and_then(|bean| bean_atom(bean, report))
                    .map(|atom| vec![Member { atom, weights: EVERYTHING }])
            } else {
                members(&entry.texts().join(","), entry.origin())
            };
            cluster.add(name, members, entry.origin(), report);
        }
        let listed = records.app_name().and_then(|app| records.get(&format!("v1_{app}_dbgroups")));
        let groups: Vec<(&str, Option<&Record>)> = match listed {
            Some(list) => (list.lines.iter().flat_map(|line| names::split(line)))
                .map(|name| (name, records.require(&format!("{GROUP}{name}"), &list.origin, report)))
                .collect(),
            None => records.starting_with(GROUP).map(|(name, record)| (name, Some(record))).collect(),
        };
        for (name, record) in groups.into_iter().filter_map(|(name, record)| Some((name, record?))) {
            cluster.add(name, members(&record.lines.join(","), &record.origin), &record.origin, report);
        }
        for (_, record) in records.starting_with("jdbc.extra_config.") {
            if record.lines.iter().any(|line| line.contains("sqlForbid")) {
                report.problem(
                    &record.origin,
                    "`sqlForbid` cannot be honoured",
                    "remove it, and give each statement to BLOCK on the admin port",
                );
            }
            report.ignored("the groups' extra records");
        }
        cluster
    }

    fn add(&mut self, name: &str, members: Option<Vec<Member>>, origin: &Origin, report: &Report) -> Option<()> {
        let mut members = members?;
        let is_alone = members.len() == 1;
        for (Member { atom, weights }, position) in members.iter_mut().zip(0..).filter(|_| !is_alone) {
            atom.backend.weights = Some(Weights { index: weights.index.or(Some(position)), ..*weights });
        }
        let writers = members
            .iter()
            .enumerate()
            .filter(|(_, member)| member.atom.takes_writes && (is_alone || member.weights.write > 0));
        let writers: Vec<_> = writers
            .map(|(position, member)| (position, (member.weights.write_priority, member.weights.write)))
            .collect();
        let Some((position, _)) = writers.iter().rev().max_by_key(|(_, rank)| *rank) else {
            let fix = "give its primary a write weight and dbStatus=RW; grants can keep users from writing";
            return report.fail(origin, format!("no member of group `{name}` takes writes"), fix);
        };
        if writers.len() > 1 {
            report.list("These groups have several writers, of which one at a time is used", name);
        }
        let primary = members.remove(*position).atom;
        let (replicas, renamed): (Vec<_>, Vec<_>) =
            members.into_iter().partition(|member| member.atom.database == primary.database);
        if !renamed.is_empty() {
            report.list("These groups lose the replicas whose database has another name than the primary's", name);
        }
        let mut seen = std::collections::HashSet::from([primary.backend.address.clone()]);
        let replicas = replicas.into_iter().map(|member| member.atom.backend);
        let replicas: Vec<_> = replicas.filter(|replica| seen.insert(replica.address.clone())).collect();
        let servers = std::iter::once(&primary.backend).chain(&replicas);
        let servers = servers.map(|server| [&server.address, &server.user, &server.password].map(String::clone));
        let pool = self.pools.entry(servers.collect()).or_insert_with(|| {
            self.groups.define(name, primary.backend.group(&replicas, origin), report);
            name.to_owned()
        });
        let mut node = Draft::new(origin);
        node.set("group", pool.as_str());
        node.set("database", primary.database);
        self.nodes.define(name, node, report);
        self.names.push(name.to_owned());
        Some(())
    }
}

/// A plain JDBC data source, of any pool library.
fn bean_atom(bean: Bean, report: &Report) -> Option<Atom> {
    let first = |names: &[&str]| names.iter().find_map(|name| bean.text(name));
    let (Some(url), Some(user)) =
        (first(&["url", "jdbcUrl", "connectionURL"]), first(&["username", "userName", "user"]))
    else {
        return bean.fail("this data source has no `url` or no `username`", "add both properties");
    };
    let url = java::jdbc_url(url, bean.origin(), report)?;
    let password = bean.text("password").unwrap_or_default().to_owned();
    let backend = Backend::new(url.address, user, password, bean.origin());
    Some(Atom { backend, database: url.database.to_owned(), takes_writes: true })
}

fn recorded_atom(key: &str, records: &Records, group: &Origin, report: &Report) -> Option<Atom> {
    let global = records.require(&format!("atom.global.{key}"), group, report)?;
    let is_for_atom = |name: &str| name.split_once('.').is_some_and(|(_, atom)| atom == key);
    let app = match (records.app_name(), records.starting_with("atom.app.").find(|(name, _)| is_for_atom(name))) {
        (None, Some((_, record))) => record,
        (app, _) => records.require(&format!("atom.app.{}.{key}", app.unwrap_or("APP")), group, report)?,
    };
    let [host, port, database] = ["ip", "port", "dbName"].map(|name| global.require(name, report));
    let (user, database, db_type) =
        (app.require("userName", report)?, database?, global.get("dbType").unwrap_or("mysql"));
    java::require_mysql(db_type, &global.origin, report);
    for (name, _) in app.properties() {
        match name {
            "userName" => {}
            "connectionInitSql" => java::refuse_init_sql(&app.origin, report),
            _ => report.ignored(name),
        }
    }
    let secret = records.get(&format!("atom.passwd.{database}.{}.{user}", db_type.to_lowercase()));
    let password = secret.and_then(|secret| password::decrypt(secret.get("encPasswd")?, secret.get("encKey")));
    if password.is_none() {
        report.list("Fill in `password` for these atoms, whose record is missing or needs its `encKey`", key);
    }
    let mut backend = Backend::new(&format!("{}:{}", host?, port?), user, password.unwrap_or_default(), &global.origin);
    backend.status =
        global.get("dbStatus").map(str::to_uppercase).filter(|status| !["RW", "WR"].contains(&status.as_str()));
    let takes_writes = global.get("dbStatus").is_none_or(|status| status.contains(['W', 'w']));
    Some(Atom { backend, database: database.to_owned(), takes_writes })
}
