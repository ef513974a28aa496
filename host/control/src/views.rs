//! Decides how each view that was created directly on a server is served under the current layouts. Does no I/O.
//!
//! Such a view names physical tables. While each of them is a whole logical table, the server runs the view. Otherwise
//! the view's query is translated to logical names, and the planner expands it as it does a view created through a proxy.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use shardcat_catalog::{Table, View};
use shardcat_config::{GroupId, NodeId};

use crate::TableId;
use crate::backend::{PhysicalName, StoredView, get_view_dialect, sql};
use crate::guard::record::nodes_in;
use crate::model::Model;

pub enum ViewStrategy {
    RunOnServer,
    Expand(View),
    /// With the error for clients.
    Refuse(String),
}

/// A view in the catalog, with its definition on one node.
#[derive(Clone, Copy)]
pub struct ServedView<'a> {
    pub table: &'a Table,
    pub node: NodeId,
    pub stored: &'a StoredView,
}

pub struct ViewResolver<'a> {
    model: &'a Model,
    /// Names are in lower case. Two schemas can serve one physical table.
    by_physical_name: HashMap<(GroupId, String, String), Vec<&'a Table>>,
    views: Vec<ServedView<'a>>,
    tables: Vec<&'a Table>,
    /// Memoizes [`Self::is_run_on_server`].
    runs_on_server: RefCell<BTreeMap<TableId, bool>>,
}

pub fn get_table_id(table: &Table) -> TableId {
    TableId::new(&table.schema, &table.name)
}

impl<'a> ViewResolver<'a> {
    pub fn new(model: &'a Model, tables: impl Iterator<Item = &'a Table>) -> Self {
        let mut resolver = Self {
            model,
            by_physical_name: HashMap::new(),
            views: Vec::new(),
            tables: tables.collect(),
            runs_on_server: RefCell::default(),
        };
        resolver.views = resolver.tables.iter().filter_map(|table| resolver.find_served_view(table)).collect();
        // Every catalog update builds a resolver, and most deployments have no view.
        if !resolver.views.is_empty() {
            for &table in &resolver.tables {
                for shard in &table.layout.shards {
                    for node in shard.copies.iter().map(|&node| &model.config.nodes[node]) {
                        let key = (node.group, node.database.to_lowercase(), shard.table.to_lowercase());
                        resolver.by_physical_name.entry(key).or_default().push(table);
                    }
                }
            }
        }
        resolver
    }

    fn find_served_view(&self, table: &'a Table) -> Option<ServedView<'a>> {
        let mut copies =
            table.layout.shards.iter().flat_map(|shard| shard.copies.iter().map(move |&node| (node, shard)));
        copies.find_map(|(node, shard)| {
            Some(ServedView { table, node, stored: self.model.nodes[node].views.get(&shard.table)? })
        })
    }

    /// The views that were created directly on a server.
    pub fn list_native_views(&self) -> impl Iterator<Item = ServedView<'a>> {
        self.views.iter().copied().filter(|view| view.stored.logical.is_none())
    }

    /// The logical tables that have this physical table as a shard.
    pub fn get_owners(&self, group: GroupId, (database, name): &PhysicalName) -> &[&'a Table] {
        self.by_physical_name.get(&(group, database.to_lowercase(), name.to_lowercase())).map_or(&[], Vec::as_slice)
    }

    fn get_group(&self, view: ServedView<'_>) -> GroupId {
        self.model.config.nodes[view.node].group
    }

    /// The logical table that `view` means by a physical name.
    fn resolve_table(&self, view: ServedView<'_>, name: &PhysicalName) -> Option<&'a Table> {
        let (config, group) = (&self.model.config, self.get_group(view));
        let is_configured = |table: &Table| get_table_id(table).configured(config).is_some();
        let rank = |table: &&Table| (table.schema == view.table.schema, is_configured(table));
        self.get_owners(group, name).iter().copied().max_by_key(rank).or_else(|| {
            // A change of layout may leave an empty physical table on a node that the logical table no longer uses.
            let node = config
                .nodes
                .iter()
                .position(|node| node.group == group && node.database.eq_ignore_ascii_case(&name.0))?;
            let could_have_left = |table: &&Table| {
                table.name.eq_ignore_ascii_case(&name.1)
                    && is_configured(table)
                    && (table.schema == view.table.schema || config.schemas[&table.schema].default_node == Some(node))
            };
            self.tables.iter().copied().filter(could_have_left).max_by_key(rank)
        })
    }

    /// Whether reading and writing the physical table `name` is the same as reading and writing `table`.
    fn is_whole_table(&self, group: GroupId, name: &PhysicalName, table: &'a Table) -> bool {
        matches!(&table.layout.shards[..], [only] if only.copies.len() == 1)
            && self.get_owners(group, name).iter().any(|owner| std::ptr::eq(*owner, table))
            && table.unavailable.is_none()
            && self.find_served_view(table).is_none_or(|view| self.is_run_on_server(view))
    }

    fn is_run_on_server(&self, view: ServedView<'a>) -> bool {
        let id = get_table_id(view.table);
        if let Some(&known) = self.runs_on_server.borrow().get(&id) {
            return known;
        }
        // The provisional entry ends a cycle.
        self.runs_on_server.borrow_mut().insert(id.clone(), false);
        let result = view.stored.logical.is_none() && matches!(self.choose_strategy(view), ViewStrategy::RunOnServer);
        self.runs_on_server.borrow_mut().insert(id, result);
        result
    }

    /// Whether the author of `view` chose single shards of `table`, as in `orders_0` or `dn0.t UNION ALL dn1.t`.
    pub fn names_shards(&self, view: ServedView<'_>, table: &Table) -> bool {
        let names = self.list_names_of(view, table);
        names.len() > 1 || names.iter().any(|(_, name)| name.to_lowercase() != table.name.to_lowercase())
    }

    fn list_names_of<'v>(&self, view: ServedView<'v>, table: &Table) -> BTreeSet<&'v PhysicalName> {
        let is_of_table =
            |name: &&PhysicalName| self.resolve_table(view, name).is_some_and(|it| std::ptr::eq(it, table));
        view.stored.tables.iter().flatten().filter(is_of_table).collect()
    }

    pub fn choose_strategy(&self, view: ServedView<'a>) -> ViewStrategy {
        let (id, group) = (get_table_id(view.table), self.get_group(view));
        let refuse = |reason: String| {
            ViewStrategy::Refuse(format!(
                "the view {id} could read only part of a table: {reason}. Create it again through the proxy"
            ))
        };
        let Some(names) = &view.stored.tables else {
            let is_spread = |table: &&Table| table.layout.shards.len() > 1;
            let mut here = self.by_physical_name.iter().filter(|((other, ..), _)| *other == group);
            return match &view.stored.template {
                Err(reason) if here.any(|(_, tables)| tables.iter().any(is_spread)) => refuse(reason.clone()),
                _ => ViewStrategy::RunOnServer,
            };
        };
        let find_partial =
            |name| self.resolve_table(view, name).filter(|table| !self.is_whole_table(group, name, table));
        let partial: Vec<_> = names.iter().filter_map(find_partial).collect();
        if let Some(reason) = partial.iter().find_map(|table| table.unavailable.clone()) {
            return ViewStrategy::Refuse(reason);
        }
        if view.table.layout.shards.len() > 1 {
            // The configuration lists a view on each node as a shard. Together they must cover each sharded table.
            let get_nodes = |table: &Table| BTreeSet::from_iter(nodes_in(&table.layout));
            let uncovered =
                partial.iter().find(|it| it.layout.shards.len() > 1 && get_nodes(it) != get_nodes(view.table));
            return uncovered.map_or(ViewStrategy::RunOnServer, |table| {
                refuse(format!("it is listed on other nodes than {}", get_table_id(table)))
            });
        }
        let is_intended = |table: &&Table| {
            let names = self.list_names_of(view, table);
            let has_logical_name = names.iter().any(|(_, name)| name.to_lowercase() == table.name.to_lowercase());
            self.names_shards(view, table) && (!has_logical_name || names.len() >= table.layout.shards.len())
        };
        // A view that the proxy does not serve may hide a shard.
        let hides_shard = names.iter().any(|name| self.resolve_table(view, name).is_none())
            && view.stored.nested_tables.iter().any(|name| find_partial(name).is_some());
        if partial.iter().all(is_intended) && !hides_shard {
            return ViewStrategy::RunOnServer;
        }
        // The server reads one copy of a global table correctly. Only a write would miss the other copies.
        let is_global = |table: &&Table| {
            table.layout.shards.len() == 1
                && self.find_served_view(table).is_none()
                && self.list_names_of(view, table).iter().all(|name| !self.get_owners(group, name).is_empty())
        };
        match self.translate_view(view) {
            Ok(logical) => ViewStrategy::Expand(logical),
            Err(_) if partial.iter().all(is_global) && !hides_shard => ViewStrategy::RunOnServer,
            Err(reason) => refuse(reason),
        }
    }

    /// The view's query over logical tables, or why there is none.
    pub fn translate_view(&self, view: ServedView<'_>) -> Result<View, String> {
        let template = view.stored.template.as_ref().map_err(String::clone)?;
        let definition = view.table.definition.as_ref().ok_or("the server reports it as invalid")?;
        let mut query = template.fragments[0].clone();
        for (name, fragment) in view.stored.tables.iter().flatten().zip(&template.fragments[1..]) {
            let (database, physical) = name;
            let table = self
                .resolve_table(view, name)
                .ok_or_else(|| format!("it reads {database}.{physical}, which the proxy does not serve"))?;
            if self.names_shards(view, table) {
                return Err(format!("it names single shards of {}", get_table_id(table)));
            }
            query += &(sql::table(&table.schema, physical) + fragment);
        }
        // MySQL keeps a view's column list apart from its query.
        if !definition.columns.iter().map(|column| &column.name).eq(&template.column_aliases) {
            let columns = sql::list(definition.columns.iter().map(|column| sql::name(&column.name)));
            query = format!("WITH named ({columns}) AS ({query}) SELECT * FROM named");
        }
        Ok(View::new(query, &get_view_dialect(false)))
    }

    /// The native views that read one of `ids`, at any depth.
    pub fn find_dependent_views(&self, ids: &[TableId]) -> Vec<ServedView<'a>> {
        let depends = |view: &ServedView<'a>| {
            let mut names = view.stored.tables.iter().flatten().chain(&view.stored.nested_tables);
            names.any(|name| self.resolve_table(*view, name).is_some_and(|table| ids.contains(&get_table_id(table))))
        };
        self.list_native_views().filter(depends).collect()
    }
}
