//! The layout that filled a table, kept beside its data: a row of `_shardcat_layouts` on each of its nodes.
//!
//! Each row also says which of the layout's nodes this database is. So a server may change its address, while two
//! databases that swap places in the configuration are noticed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::future::join_all;
use mysql_async::prelude::Queryable;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};
use shardcat_config::{Config, GroupId, NodeId, PluginRef, TextKeys};
use shardcat_placement::{Layout, Rule};

use super::Standing;
use crate::backend::{Link, Place, is_absent, sql};
use crate::model::Model;
use crate::rows::scan::Subject;
use crate::watch::{nodes_of, within};
use crate::{Control, TableId};

pub const TABLE: &str = "_shardcat_layouts";
const FORMAT: u32 = 1;
const COLUMNS: &str = "schema_name VARBINARY(256), table_name VARBINARY(256), format INT NOT NULL, \
    revision BIGINT UNSIGNED NOT NULL, node INT NOT NULL, state VARBINARY(16) NOT NULL, layout LONGBLOB NOT NULL, \
    PRIMARY KEY (schema_name, table_name)";
const WRITE_LIMIT: Duration = Duration::from_secs(20);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    /// Of all that decides placement. A change must be checked against every stored key.
    pub digest: String,
    /// What should not change placement but might: a default plugin's build, and the key's types. A change is sampled.
    pub assumptions: String,
    /// For people.
    pub function: String,
    nodes: Vec<RecordedNode>,
    /// Each shard's table, and its copies as positions in `nodes`.
    shards: Vec<(String, Vec<usize>)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct RecordedNode {
    name: String,
    address: String,
    database: String,
}

/// One node's row.
#[derive(Clone, Debug)]
pub struct Stored {
    pub record: Arc<Record>,
    revision: u64,
    /// This database's position in the record's nodes.
    position: usize,
    standing: Standing,
}

#[derive(Debug, thiserror::Error)]
#[error("the row for {0} in {TABLE} of node {1} is not in format {FORMAT}. Run the newer shardcat that wrote it")]
pub struct Unreadable(TableId, String);

/// In order of first use.
pub fn nodes_in(layout: &Layout) -> Vec<NodeId> {
    let mut seen = BTreeSet::new();
    layout.shards.iter().flat_map(|shard| &shard.copies).copied().filter(|&node| seen.insert(node)).collect()
}

impl RecordedNode {
    fn new(config: &Config, node: NodeId) -> Self {
        let node = &config.nodes[node];
        Self {
            name: node.name.clone(),
            address: config.groups[node.group].members[0].endpoint.address(),
            database: node.database.clone(),
        }
    }
}

impl Record {
    pub fn new(config: &Config, subject: &Subject) -> Self {
        let layout = &subject.layout;
        let ids = nodes_in(layout);
        let positions =
            |copies: &[NodeId]| copies.iter().flat_map(|node| ids.iter().position(|id| id == node)).collect();
        let shards: Vec<(_, Vec<_>)> =
            layout.shards.iter().map(|shard| (shard.table.clone(), positions(&shard.copies))).collect();
        let (rule, function) = describe_rule(config, layout);
        let sites = ids.iter().map(|&id| &config.nodes[id]).map(|node| {
            let group = &config.groups[node.group];
            (&node.name, &group.datacenter, &group.rack)
        });
        let folded: Vec<_> = shards.iter().map(|(table, copies)| (table.to_lowercase(), copies)).collect();
        let digest = hex::encode(Sha256::digest(json!([rule, sites.collect::<Vec<_>>(), folded]).to_string()));
        let types = subject.key().unwrap_or_default().into_iter().map(|column| column.declared_type.as_str());
        let assumptions = sql::list(layout.plugin().map(|plugin| plugin.sha256()).into_iter().chain(types));
        let nodes = ids.iter().map(|&id| RecordedNode::new(config, id)).collect();
        Self { digest, assumptions, function, nodes, shards }
    }

    /// More than one physical table holds its rows.
    pub fn is_spread(&self) -> bool {
        self.shards.len() > 1 || self.nodes.len() > 1
    }

    /// Whether both have the same physical tables as copies of one shard, in any order of the shards.
    pub fn has_same_shards(&self, other: &Self) -> bool {
        let list_shards = |record: &Self| -> BTreeSet<_> {
            let list_nodes =
                |copies: &[usize]| BTreeSet::from_iter(copies.iter().map(|&at| record.nodes[at].name.clone()));
            record.shards.iter().map(|(table, copies)| (table.to_lowercase(), list_nodes(copies))).collect()
        };
        list_shards(self) == list_shards(other)
    }

    fn is_whole(&self) -> bool {
        self.shards.iter().all(|(_, copies)| !copies.is_empty() && copies.iter().all(|&at| at < self.nodes.len()))
    }
}

/// For the digest, and for people.
fn describe_rule(config: &Config, layout: &Layout) -> (serde_json::Value, String) {
    match (&layout.rule, layout.plugin().zip(layout.function())) {
        (Rule::Keyed { columns, text_keys, .. }, Some((plugin, function))) => {
            let identity = match &function.plugin {
                PluginRef::Builtin(name) => name,
                PluginRef::File(_) => plugin.sha256(),
            };
            let collation = if let TextKeys::Collated(name) = text_keys { Some(name.to_lowercase()) } else { None };
            let system = || jiff::tz::TimeZone::system().iana_name().map(str::to_owned);
            let zone = config.server.time_zone.clone().or_else(system);
            let rule = json!([identity, function.properties, function.files, columns, collation, zone]);
            let properties = function.properties.iter().map(|(name, value)| format!("{name}={value}"));
            (rule, format!("{}({}) of {}", plugin.name(), sql::list(properties), sql::list(columns)))
        }
        (Rule::WithParent { parent, key, parent_key }, _) => {
            let function = format!("{key} follows {parent}.{parent_key}").to_lowercase();
            (json!(function), function)
        }
        _ => (json!(null), "one shard".to_owned()),
    }
}

/// The newest record of a table, and the configured nodes that hold it.
pub struct Found {
    pub record: Arc<Record>,
    pub standing: Standing,
    /// Each node, and its position in the record.
    claims: Vec<(NodeId, usize)>,
}

impl Found {
    pub fn in_model(model: &Model, id: &TableId) -> Option<Self> {
        let rows = || model.nodes.iter().enumerate().filter_map(|(node, state)| Some((node, state.records.get(id)?)));
        let (_, newest) = rows().max_by_key(|(_, stored)| (stored.revision, stored.standing))?;
        let claims = rows().filter(|(_, stored)| stored.record.digest == newest.record.digest);
        let claims = claims.map(|(node, stored)| (node, stored.position)).collect();
        Some(Self { record: newest.record.clone(), standing: newest.standing, claims })
    }

    /// Every node of `layout` that answers has this record.
    pub fn is_everywhere(&self, model: &Model, layout: &Layout) -> bool {
        nodes_in(layout)
            .into_iter()
            .enumerate()
            .all(|(at, node)| !model.is_up(node) || self.claims.contains(&(node, at)))
    }

    pub fn has_same_addresses(&self, other: &Record) -> bool {
        self.record.nodes == other.nodes
    }

    /// Where the recorded shards are today. Fails if one is on a server that is no longer configured.
    pub fn places(&self, model: &Model) -> Result<Vec<Vec<Place>>> {
        let sites =
            (0..self.record.nodes.len()).map(|position| self.site(model, position)).collect::<Result<Vec<_>>>()?;
        let copies = |(table, copies): &(String, Vec<usize>)| {
            copies.iter().map(|&at| Place { table: table.clone(), ..sites[at].clone() }).collect()
        };
        Ok(self.record.shards.iter().map(copies).collect())
    }

    fn site(&self, model: &Model, position: usize) -> Result<Place> {
        let (config, RecordedNode { name, address: at, database }) = (&model.config, &self.record.nodes[position]);
        let claimants = self.claims.iter().filter(|claim| claim.1 == position).map(|claim| claim.0);
        let claimant = claimants.max_by_key(|&node| config.nodes[node].name == *name);
        let unmoved = || {
            (0..config.nodes.len()).find(|&id| {
                let node = &config.nodes[id];
                node.database == *database
                    && (config.groups[node.group].position(at).is_some() || !model.is_up(id) && node.name == *name)
            })
        };
        if let Some(node) = claimant.or_else(unmoved) {
            return Ok(Place::new(config, node, ""));
        }
        // An address read from a table is never sent a password, unless the configuration has it too.
        let group = (0..config.groups.len()).find(|&group| config.groups[group].position(at).is_some()).with_context(|| {
            format!(
                "node {name} (database {database} at {at}) may still hold rows, and no group has that address. Keep \
                 its group in the configuration for one more start. If that data is gone for good, delete the table's \
                 row from {TABLE} on the other nodes"
            )
        })?;
        Ok(Place { node: name.clone(), group, database: database.clone(), table: String::new() })
    }
}

/// `select` from the table of each node that has one, as one statement.
fn from_each(control: &Control, group: GroupId, select: &str) -> Option<String> {
    let nodes =
        nodes_of(control, group).into_iter().filter(|&node| control.model().nodes[node].spelling(TABLE).is_some());
    let part = |node: NodeId| {
        format!("SELECT {node}, {select} FROM {}", sql::table(&control.config().nodes[node].database, TABLE))
    };
    Some(sql::join(nodes.map(part), " UNION ALL ")).filter(|query| !query.is_empty())
}

/// Changes when any record of the group does.
pub async fn checksum(control: &Control, group: GroupId, link: &mut Link<'_>) -> Result<Option<String>> {
    let sum = "IFNULL(SUM(CRC32(CONCAT(schema_name, table_name, revision, state))), 0)";
    let Some(query) = from_each(control, group, sum) else { return Ok(None) };
    match link.query_map(query, |(_, sum): (NodeId, String)| sum).await {
        Err(error) if is_absent(&error) => Ok(None),
        sums => Ok(Some(sql::list(sums?))),
    }
}

/// Whether the server behind `link` has the node's rows: it records the same tables, in the same part.
pub async fn is_held_by(control: &Control, node: NodeId, link: &mut Link<'_>) -> Result<bool> {
    let table = sql::table(&control.config().nodes[node].database, TABLE);
    let rows = match link
        .query::<(String, String, usize), _>(format!("SELECT schema_name, table_name, node FROM {table}"))
        .await
    {
        Err(error) if is_absent(&error) => Vec::new(),
        rows => rows?,
    };
    let is_there =
        |(id, stored): (&TableId, &Stored)| rows.contains(&(id.schema.clone(), id.table.clone(), stored.position));
    Ok(control.model().nodes[node].records.iter().all(is_there))
}

/// Reads a group's records into the model.
pub async fn read(control: &Control, group: GroupId, link: &mut Link<'_>) -> Result<()> {
    let mut records: BTreeMap<_, _> =
        nodes_of(control, group).into_iter().map(|node| (node, BTreeMap::new())).collect();
    if let Some(query) = from_each(control, group, "schema_name, table_name, format, revision, node, state, layout") {
        for row in link.query::<(NodeId, String, String, u32, u64, usize, String, Vec<u8>), _>(query).await? {
            let (node, schema, table, format, revision, position, state, layout) = row;
            let id = TableId { schema, table };
            let record =
                serde_json::from_slice(&layout).ok().filter(|record| format == FORMAT && Record::is_whole(record));
            let Some((record, standing)) = record.zip(Standing::named(&state)) else {
                return Err(Unreadable(id, control.config().nodes[node].name.clone()).into());
            };
            records
                .entry(node)
                .or_default()
                .insert(id, Stored { record: Arc::new(record), revision, position, standing });
        }
    }
    let mut model = control.model();
    for (node, records) in records {
        model.nodes[node].records = records;
    }
    Ok(())
}

/// Rows to store on, or with None to delete from, each node.
#[derive(Default)]
pub struct Writes(BTreeMap<NodeId, Vec<(TableId, Option<Stored>)>>);

impl Writes {
    /// Records a table's present layout and standing on its nodes, and nowhere else.
    pub fn save(&mut self, model: &Model, id: &TableId) {
        let subject = model.subject(id);
        let record = Arc::new(Record::new(&model.config, &subject));
        let newest = model.nodes.iter().filter_map(|node| Some(node.records.get(id)?.revision)).max();
        // The clock outranks a row that was left on a node while that was out of the configuration.
        let revision = (newest.unwrap_or(0) + 1).max(jiff::Timestamp::now().as_millisecond() as u64);
        let (standing, nodes) = (model.tables[id].standing, nodes_in(&subject.layout));
        self.replace(model, id, |node, _| {
            let position = nodes.iter().position(|&member| member == node)?;
            Some(Stored { record: record.clone(), revision, position, standing })
        });
    }

    pub fn forget(&mut self, model: &Model, id: &TableId) {
        self.replace(model, id, |_, _| None);
    }

    /// Tells the proxies that follow the recorded layout that not every row does.
    pub fn flag(&mut self, model: &Model, id: &TableId) {
        self.replace(model, id, |_, old| Some(Stored { standing: Standing::Misplaced, ..old?.clone() }));
    }

    fn replace(&mut self, model: &Model, id: &TableId, new: impl Fn(NodeId, Option<&Stored>) -> Option<Stored>) {
        for node in (0..model.config.nodes.len()).filter(|&node| model.is_up(node)) {
            let old = model.nodes[node].records.get(id);
            let new = new(node, old);
            if old.is_some() || new.is_some() {
                self.0.entry(node).or_default().push((id.clone(), new));
            }
        }
    }

    /// Returns the tables whose rows could not all be written, after a warning.
    pub async fn apply(self, control: &Control) -> BTreeSet<TableId> {
        let apply = async |(node, rows): (NodeId, Vec<(TableId, Option<Stored>)>)| {
            let group = control.config().nodes[node].group;
            let _reading = control.reading[group].lock().await;
            let Err(error) = within(WRITE_LIMIT, control, group, write(control, node, &rows)).await else {
                return Vec::new();
            };
            control.model().warn_once(format!(
                "cannot write {TABLE} on node {}, so a changed layout may not be refused at the next start: {error:#}",
                control.config().nodes[node].name
            ));
            rows.into_iter().map(|(id, _)| id).collect()
        };
        let mut writes = Vec::new();
        for rows in self.0 {
            writes.push(apply(rows));
        }
        join_all(writes).await.into_iter().flatten().collect()
    }
}

async fn write(control: &Control, node: NodeId, rows: &[(TableId, Option<Stored>)]) -> Result<()> {
    let table = sql::table(&control.config().nodes[node].database, TABLE);
    let (mut stored, mut deleted) = (Vec::new(), Vec::new());
    for (id, row) in rows {
        let key = format!("{}, {}", sql::text(&id.schema), sql::text(&id.table));
        let Some(Stored { record, revision, position, standing }) = row else {
            deleted.push(format!("({key})"));
            continue;
        };
        let layout = sql::text(&serde_json::to_string(record)?);
        stored.push(format!("({key}, {FORMAT}, {revision}, {position}, '{}', {layout})", standing.name()));
    }
    let config = control.config();
    let mut link = control.servers.link_in_database(config.nodes[node].group, &config.nodes[node].database).await?;
    if control.model().nodes[node].spelling(TABLE).is_none() {
        link.query_drop(format!("CREATE TABLE IF NOT EXISTS {table} ({COLUMNS}) ENGINE = InnoDB")).await?;
    }
    for stored in stored.chunks(100) {
        link.query_drop(format!("REPLACE INTO {table} VALUES {}", sql::list(stored))).await?;
    }
    if !deleted.is_empty() {
        link.query_drop(format!("DELETE FROM {table} WHERE (schema_name, table_name) IN ({})", sql::list(deleted)))
            .await?;
    }
    link.release();
    let mut model = control.model();
    for (id, row) in rows {
        match row {
            Some(row) => model.nodes[node].records.insert(id.clone(), row.clone()),
            None => model.nodes[node].records.remove(id),
        };
    }
    Ok(())
}
