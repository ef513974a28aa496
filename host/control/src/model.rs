//! All that is known of the servers and the tables. Each catalog is derived from it. Does no I/O.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use shardcat_catalog::{Catalog, Catlets, Definition, OWN_TABLE_PREFIX, Schema, ServerInfo, Table, Trial, Writers};
use shardcat_config::{Config, GroupId, NodeId};
use shardcat_placement::{Layout, Rule};

use crate::TableId;
use crate::backend::{Place, StoredView};
use crate::guard::{Agreement, Standing, Stored, cutover};
use crate::rows::scan::Subject;
use crate::views::{ViewResolver, ViewStrategy, get_table_id};

pub struct Model {
    pub config: Arc<Config>,
    pub groups: Vec<Group>,
    pub nodes: Vec<Node>,
    /// The configured tables, and those that have been since the start.
    pub tables: BTreeMap<TableId, Entry>,
    /// Whether a group's primary weighs a collation as we do.
    pub weights_agree: HashMap<(GroupId, &'static str), bool>,
    pub catlets: Arc<Catlets>,
    warned: HashSet<String>,
    /// The workers have more to read than the catalog shows.
    is_stale: bool,
}

#[derive(Clone, Default)]
pub struct Group {
    pub up: bool,
    /// None until the primary has answered once.
    pub info: Option<ServerInfo>,
    pub folds_case: bool,
}

/// What a database held when it last answered. Names are as its server spells them.
#[derive(Clone, Default)]
pub struct Node {
    pub is_surveyed: bool,
    /// By name in lower case. A server that minds case can have several.
    tables: HashMap<String, Vec<String>>,
    /// Only of the tables that [`Model::wanted`] names.
    pub definitions: HashMap<String, Arc<Definition>>,
    /// Of those among `definitions` that are views.
    pub views: HashMap<String, StoredView>,
    pub records: BTreeMap<TableId, Stored>,
    /// The cutover markers of other proxies' reshards.
    pub foreign_markers: Vec<String>,
}

pub struct Entry {
    pub layout: Arc<Layout>,
    pub trial: Option<Arc<Trial>>,
    pub writers: Writers,
    /// Replaced `writers` that may still be busy.
    pub retired: Vec<Writers>,
    pub standing: Standing,
    pub agreement: Agreement,
    /// Every stored key should be checked when there is time.
    pub audit_due: bool,
    /// The key column does not compare as the layout assumes, so equal keys may be apart.
    pub unsound: bool,
    /// The error for every statement, while another proxy moves the rows or has moved them.
    pub unavailable: Option<String>,
    /// Held by whoever checks or changes the placement. A table shares it with its descendants.
    pub turn: Arc<tokio::sync::Mutex<()>>,
}

impl Node {
    pub fn set_tables(&mut self, names: &BTreeSet<String>) {
        self.tables.clear();
        for name in names {
            self.tables.entry(name.to_lowercase()).or_default().push(name.clone());
        }
        self.definitions.retain(|name, _| names.contains(name));
        self.views.retain(|name, _| names.contains(name));
    }

    /// The table called `name`, or else the only one that differs from it in case alone.
    pub fn spelling(&self, name: &str) -> Option<&String> {
        match self.tables.get(&name.to_lowercase())?.as_slice() {
            [only] => Some(only),
            several => several.iter().find(|spelling| *spelling == name),
        }
    }
}

impl Model {
    pub fn new(config: &Arc<Config>) -> Self {
        let (groups, nodes, tables, weights_agree, catlets, warned) = Default::default();
        Self { config: config.clone(), groups, nodes, tables, weights_agree, catlets, warned, is_stale: false }
    }

    /// Takes a configuration with the same tables, or whose tables [`Self::lay_out`] is about to be given.
    pub fn grow(&mut self, config: &Arc<Config>) {
        self.groups.resize(config.groups.len(), Group::default());
        self.nodes.resize(config.nodes.len(), Node::default());
        (self.config, self.is_stale) = (config.clone(), true);
    }

    /// A table that is new to the model gets the standing `unseen`.
    pub fn lay_out(&mut self, config: &Config, layouts: &BTreeMap<TableId, Arc<Layout>>, unseen: Standing) {
        let mut parents_first: Vec<_> = layouts.iter().collect();
        parents_first.sort_by_cached_key(|(id, _)| id.ancestry(config).len());
        for (id, layout) in parents_first {
            let turn = self.tables.get(&id.root(config)).map(|root| root.turn.clone()).unwrap_or_default();
            if id.configured(&self.config).is_none() {
                self.tables.remove(id);
            }
            let entry = self.tables.entry(id.clone()).or_insert_with(|| Entry {
                layout: layout.clone(),
                trial: None,
                writers: Writers::default(),
                retired: Vec::new(),
                standing: unseen,
                agreement: Agreement::None,
                audit_due: false,
                unsound: false,
                unavailable: None,
                turn: turn.clone(),
            });
            (entry.layout, entry.trial, entry.turn) = (layout.clone(), None, turn);
        }
    }

    fn configured(&self) -> impl Iterator<Item = (&TableId, &Entry)> {
        self.tables.iter().filter(|(id, _)| id.configured(&self.config).is_some())
    }

    pub fn entry(&mut self, id: &TableId) -> &mut Entry {
        self.tables.get_mut(id).expect("a configured table")
    }

    pub fn is_up(&self, node: NodeId) -> bool {
        self.groups[self.config.nodes[node].group].up
    }

    pub fn all_answer(&self, id: &TableId) -> bool {
        copies(&self.tables[id].layout).all(|(node, _)| self.is_up(node))
    }

    pub fn warn_once(&mut self, warning: String) {
        if !self.warned.contains(&warning) {
            tracing::warn!("{warning}");
            self.warned.insert(warning);
        }
    }

    /// `layout`, with the physical names that the servers have.
    pub fn spell(&self, layout: &Arc<Layout>) -> Arc<Layout> {
        let mut spelled = layout.clone();
        for (position, shard) in layout.shards.iter().enumerate() {
            let real = shard.copies.iter().find_map(|&node| self.nodes[node].spelling(&shard.table));
            if let Some(real) = real.filter(|real| **real != shard.table) {
                Arc::make_mut(&mut spelled).shards[position].table = real.clone();
            }
        }
        spelled
    }

    /// The physical tables of `layout` that exist.
    fn existing<'a>(&'a self, layout: &'a Layout) -> impl Iterator<Item = (NodeId, &'a String)> {
        copies(layout).filter_map(|(node, table)| Some((node, self.nodes[node].spelling(table)?)))
    }

    pub fn exists(&self, layout: &Layout) -> bool {
        self.existing(layout).next().is_some()
    }

    /// The physical tables of `layout` that their servers say do not exist.
    pub fn missing(&self, layout: &Layout) -> Vec<Place> {
        let missing =
            copies(layout).filter(|(node, table)| self.is_up(*node) && self.nodes[*node].spelling(table).is_none());
        missing.map(|(node, table)| Place::new(&self.config, node, table)).collect()
    }

    /// From the first shard that answers, or else from one that used to.
    pub fn definition(&self, layout: &Layout) -> Option<Arc<Definition>> {
        let known =
            || self.existing(layout).filter_map(|(node, name)| Some((node, self.nodes[node].definitions.get(name)?)));
        let (_, definition) = known().find(|(node, _)| self.is_up(*node)).or_else(|| known().next())?;
        Some(definition.clone())
    }

    pub fn subject(&self, id: &TableId) -> Subject {
        let layout = self.spell(&self.tables[id].layout);
        let parent = match &layout.rule {
            Rule::WithParent { parent, .. } => Some(self.spell(&self.tables[&TableId::new(&id.schema, parent)].layout)),
            _ => None,
        };
        Subject { id: id.clone(), definition: self.definition(&layout), layout, parent }
    }

    /// The physical tables whose definitions we keep: one for each logical table in each group.
    pub fn wanted(&self) -> Vec<(TableId, NodeId, String)> {
        let mut wanted = Vec::new();
        for (id, entry) in self.configured() {
            let mut groups = HashSet::new();
            let firsts = self.existing(&entry.layout).filter(|(node, _)| groups.insert(self.config.nodes[*node].group));
            wanted.extend(firsts.map(|(node, name)| (id.clone(), node, name.clone())));
        }
        for schema in self.config.schemas.keys() {
            let unlisted = self.unlisted(schema).into_iter().filter_map(Result::ok);
            wanted.extend(unlisted.map(|(node, name)| (TableId::new(schema, &name), node, name)));
        }
        wanted
    }

    /// The other tables of a schema's default node, or for each why clients cannot be shown it.
    fn unlisted(&self, name: &str) -> Vec<Result<(NodeId, String), String>> {
        let schema = &self.config.schemas[name];
        let Some(node) = schema.default_node else { return Vec::new() };
        let shards = self.configured().filter(|(id, _)| id.schema == name).flat_map(|(_, entry)| &entry.layout.shards);
        let physical: HashSet<_> =
            shards.filter(|shard| shard.copies.contains(&node)).map(|shard| shard.table.to_lowercase()).collect();
        let is_other = |table: &String| {
            !table.starts_with(OWN_TABLE_PREFIX) && !schema.tables.contains_key(table) && !physical.contains(table)
        };
        let Node { tables, records, .. } = &self.nodes[node];
        let is_part =
            |table: &str| records.get(&TableId::new(name, table)).is_some_and(|stored| stored.record.is_spread());
        let node_name = &self.config.nodes[node].name;
        let judge = |(table, spellings): (&String, &Vec<String>)| match spellings.as_slice() {
            _ if is_part(table) => Err(format!(
                "{name}.{table} is hidden: it is no longer listed, but node {node_name} holds only one of its shards \
                 or copies. List it again, or delete its row from _shardcat_layouts there to serve it as a plain table"
            )),
            [only] => Ok((node, only.clone())),
            _ => Err(format!(
                "{name}.{table} is hidden: node {node_name} has {}, which differ only in case. Rename one",
                spellings.join(" and ")
            )),
        };
        tables.iter().filter(|(table, _)| is_other(table)).map(judge).collect()
    }

    pub fn empty_catalog(config: &Arc<Config>) -> Catalog {
        Catalog {
            generation: 0,
            config: config.clone(),
            servers: Vec::new(),
            schemas: Default::default(),
            catlets: Arc::default(),
        }
    }

    /// None if `current` still says it all. Tables that did not change are shared with it.
    pub fn next_catalog(&mut self, current: &Catalog) -> Option<Catalog> {
        let config = self.config.clone();
        let any = self.groups.iter().find_map(|group| group.info.as_ref());
        let infos: Vec<_> =
            self.groups.iter().map(|group| group.info.as_ref().or(any).cloned().unwrap_or_default()).collect();
        let mut changed = std::mem::take(&mut self.is_stale)
            || infos != current.servers
            || !Arc::ptr_eq(&self.catlets, &current.catlets);
        let mut next = Catalog {
            generation: current.generation + 1,
            servers: infos,
            catlets: self.catlets.clone(),
            ..Self::empty_catalog(&config)
        };
        let mut schemas = Vec::new();
        for (name, configured) in &config.schemas {
            let mut tables: Vec<_> =
                configured.tables.keys().map(|table| self.listed(&TableId::new(name, table))).collect();
            for unlisted in self.unlisted(name) {
                match unlisted {
                    Ok((node, table)) => tables.push(self.plain(name, table, node, current)),
                    Err(reason) => self.warn_once(reason),
                }
            }
            schemas.push(tables);
        }
        self.apply_view_strategies(&mut schemas);
        for ((name, configured), tables) in config.schemas.iter().zip(schemas) {
            changed |= current.schemas.get(name).is_none_or(|schema| schema.tables.len() != tables.len());
            let share = |table: Table| {
                let old = current.table(name, &table.name).filter(|old| is_same(old, &table));
                changed |= old.is_none();
                (table.name.to_lowercase(), old.cloned().unwrap_or_else(|| Arc::new(table)))
            };
            let tables = tables.into_iter().map(share).collect();
            next.schemas.insert(name.clone(), Schema { default_node: configured.default_node, tables });
        }
        changed.then_some(next)
    }

    fn apply_view_strategies(&self, schemas: &mut [Vec<Table>]) {
        let resolver = ViewResolver::new(self, schemas.iter().flatten());
        let mut strategies: BTreeMap<_, _> = resolver
            .list_native_views()
            .map(|view| (get_table_id(view.table), resolver.choose_strategy(view)))
            .collect();
        for table in schemas.iter_mut().flatten() {
            match strategies.remove(&get_table_id(table)).zip(table.definition.as_mut()) {
                Some((ViewStrategy::Expand(view), definition)) => Arc::make_mut(definition).view = Some(view),
                Some((ViewStrategy::Refuse(reason), _)) => table.unavailable = Some(reason),
                Some((ViewStrategy::RunOnServer, _)) | None => {}
            }
        }
    }

    /// The views that were created directly on a server and read one of `ids`, each with its node and physical name.
    pub fn find_dependent_views(&self, catalog: &Catalog, ids: &[TableId]) -> Vec<(TableId, NodeId, String)> {
        let views = ViewResolver::new(self, catalog.tables().map(|table| &**table)).find_dependent_views(ids);
        views
            .iter()
            .map(|view| (get_table_id(view.table), view.node, view.table.layout.shards[0].table.clone()))
            .collect()
    }

    fn listed(&mut self, id: &TableId) -> Table {
        self.entry(id).layout = self.spell(&self.tables[id].layout);
        let entry = &self.tables[id];
        Table {
            schema: id.schema.clone(),
            name: id.configured(&self.config).expect("a configured table").name.clone(),
            layout: entry.layout.clone(),
            definition: self.definition(&entry.layout),
            misplaced: entry.standing == Standing::Misplaced || entry.unsound,
            unavailable: entry.unavailable.clone(),
            trial: entry.trial.clone(),
            writers: entry.writers.clone(),
        }
    }

    fn plain(&self, schema: &str, name: String, node: NodeId, current: &Catalog) -> Table {
        let layout = Layout::single(&name, vec![node]);
        let old = current.table(schema, &name).filter(|old| old.name == name && old.layout.shards == layout.shards);
        let layout = old
            .filter(|old| matches!(old.layout.rule, Rule::Single))
            .map_or_else(|| layout.into(), |old| old.layout.clone());
        let table = Table::plain(schema, &name, layout, self.nodes[node].definitions.get(&name).cloned());
        let unavailable = cutover::describe_foreign_cutover(self, &get_table_id(&table), &[node]);
        Table { writers: old.map(|old| old.writers.clone()).unwrap_or_default(), unavailable, ..table }
    }
}

fn copies(layout: &Layout) -> impl Iterator<Item = (NodeId, &String)> {
    layout.shards.iter().flat_map(|shard| shard.copies.iter().map(move |&node| (node, &shard.table)))
}

fn is_same(old: &Table, new: &Table) -> bool {
    Arc::ptr_eq(&old.layout, &new.layout)
        && old.unavailable == new.unavailable
        && old.trial.as_ref().map(Arc::as_ptr) == new.trial.as_ref().map(Arc::as_ptr)
        && (&old.definition, old.misplaced, &old.writers) == (&new.definition, new.misplaced, &new.writers)
}
