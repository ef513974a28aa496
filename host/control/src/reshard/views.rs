//! Makes the views over the moving tables follow them.
//!
//! A view whose physical tables keep their names needs no change: the catalog translates it. Any other would become
//! invalid, so the cutover replaces it with a stub that has the same columns and carries the logical query.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use shardcat_catalog::{OWN_TABLE_PREFIX, View};
use shardcat_config::GroupId;

use super::job::{Job, Site, place};
use super::links::Links;
use super::plan::Plan;
use super::{Fault, require};
use crate::backend::{self, PhysicalName, Place, SYSTEM_DATABASES, StoredView, sql};
use crate::board::sha256;
use crate::views::{ServedView, ViewResolver, get_table_id};
use crate::watch;

#[derive(Default)]
pub struct DependentViews {
    /// Every view that reads a source table, at any depth.
    pub names: Vec<(GroupId, PhysicalName)>,
    pub stubs: Vec<(Site, View)>,
}

fn is_named(place: &Place, group: GroupId, (database, table): &PhysicalName) -> bool {
    place.group == group
        && place.database.to_lowercase() == database.to_lowercase()
        && place.table.to_lowercase() == table.to_lowercase()
}

/// Fails with the name of a view that cannot follow.
pub async fn find_dependent_views(links: &Links<'_>, plan: &Plan) -> Result<DependentViews> {
    let (control, mut dependents) = (links.control, DependentViews::default());
    let sources: Vec<_> = plan.tables.iter().flat_map(|table| table.sources.iter().flatten()).collect();
    for group in sources.iter().map(|source| source.group).collect::<BTreeSet<_>>() {
        let mut link = control.servers.link(group).await?;
        let views = backend::list_views(&mut link, &format!("table_schema NOT IN ({SYSTEM_DATABASES})")).await?;
        link.release();
        if let Some(((database, name), _)) = views.iter().find(|(_, view)| view.tables.is_none()) {
            return Err(Fault(format!(
                "cannot tell whether the view {database}.{name} reads a moving table. Grant the group's account SELECT \
                 and SHOW VIEW on it"
            ))
            .into());
        }
        let affected = select_dependents(&views, |name| sources.iter().any(|source| is_named(source, group, name)));
        if affected.is_empty() {
            continue;
        }
        watch::survey(control, group, None).await?;
        control.update(|_| ());
        let (catalog, model) = (control.catalog(), control.model());
        let resolver = ViewResolver::new(&model, catalog.tables().map(|table| &**table));
        for name in affected {
            let (stored, shown) = (&views[name], format!("{}.{}", name.0, name.1));
            let refuse = |reason: String| {
                Fault(format!(
                    "the view {shown} reads a moving table and cannot follow it: {reason}. Drop it, and create it \
                     through the proxy"
                ))
            };
            let is_its_node = |(_, node): &(_, &shardcat_config::Node)| node.database.eq_ignore_ascii_case(&name.0);
            let (&table, (node, _)) = (resolver.get_owners(group, name).first())
                .zip(model.config.nodes_of(group).find(is_its_node))
                .ok_or_else(|| refuse("the proxy does not serve it".into()))?;
            if table.layout.shards.len() > 1 {
                return Err(refuse(format!("it is one shard of {}", get_table_id(table))).into());
            }
            let logical = match &stored.logical {
                Some(logical) => logical.clone(),
                None => resolver.translate_view(ServedView { table, node, stored }).map_err(refuse)?,
            };
            let is_removed = |name: &PhysicalName| {
                let mut targets = plan.tables.iter().flat_map(|table| table.targets.iter().flatten());
                sources.iter().any(|it| is_named(it, group, name)) && !targets.any(|it| is_named(it, group, name))
            };
            if stored.tables.iter().flatten().any(is_removed) {
                require!(table.definition.is_some(), "{}", refuse("the server reports it as invalid".into()));
                let site = Site { node: model.config.nodes[node].name.clone(), table: name.1.clone() };
                dependents.stubs.push((site, logical));
            }
            dependents.names.push((group, name.clone()));
        }
    }
    Ok(dependents)
}

fn select_dependents(
    views: &BTreeMap<PhysicalName, StoredView>,
    is_source: impl Fn(&PhysicalName) -> bool,
) -> BTreeSet<&PhysicalName> {
    let mut selected = BTreeSet::new();
    loop {
        let count = selected.len();
        for (name, view) in views {
            if view.tables.iter().flatten().any(|table| is_source(table) || selected.contains(table)) {
                selected.insert(name);
            }
        }
        if selected.len() == count {
            return selected;
        }
    }
}

/// The name of the stub for `job.views[index]`, until the cutover.
pub fn get_stub_name(job: &Job, index: usize) -> String {
    format!("{}view_stub_{index}", job.prefix())
}

/// The name of the original `job.views[index]`, after the cutover.
pub fn get_replaced_name(job: &Job, index: usize) -> String {
    format!("{}view_replaced_{index}", job.prefix())
}

pub fn is_job_view(job: &Job, name: &str) -> bool {
    name.strip_prefix(&job.prefix()).is_some_and(|role| role.starts_with("view_"))
}

/// Starts the names of the empty tables that give stubs their columns. They outlive a job that commits.
pub fn get_column_table_prefix(job: &Job) -> String {
    format!("{OWN_TABLE_PREFIX}columns_{}_", job.id)
}

/// `job.views` must list every site of `stubs`. Drops the stubs of an earlier attempt that are no longer needed.
pub async fn create_stubs(links: &Links<'_>, job: &Job, stubs: &[(Site, View)]) -> Result<()> {
    for (index, site) in job.views.iter().enumerate() {
        let view = place(&links.control.config(), &site.node, &site.table)?;
        let stub = sql::table(&view.database, &get_stub_name(job, index));
        let script = match stubs.iter().find(|(other, _)| other == site) {
            None => format!("DROP VIEW IF EXISTS {stub}"),
            Some((_, logical)) => {
                let mark = logical.mark();
                let name = format!("{}{index}_{}", get_column_table_prefix(job), &sha256(mark.as_bytes())[..8]);
                let columns = sql::table(&view.database, &name);
                format!(
                    "CREATE TABLE IF NOT EXISTS {columns} ENGINE = InnoDB AS SELECT * FROM {} LIMIT 0; \
                     CREATE OR REPLACE VIEW {stub} AS SELECT * FROM (SELECT * FROM {columns} LIMIT 0) AS model \
                     WHERE LENGTH('{mark}') = 0",
                    view.sql()
                )
            }
        };
        links.run(&view, script).await.with_context(|| format!("cannot prepare the view {view} for the new layout"))?;
    }
    Ok(())
}
