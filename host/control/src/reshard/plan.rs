//! Which tables move, from where and to where.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use shardcat_config::{Bundle, Config};
use shardcat_placement::Rule;

use super::inspect;
use super::job::{Entry, Site};
use super::links::Links;
use super::table::Table;
use crate::backend::Place;
use crate::change::{self, Edit, Staged};
use crate::guard::record::Record;
use crate::rows::scan::Subject;
use crate::{Control, TableId};

pub struct Plan {
    pub entries: Vec<Entry>,
    /// Those that exist, parents first.
    pub tables: Vec<Table>,
}

/// The table's relatives, and those of the tables beside it that `target` also changes. Parents come first.
pub async fn companions(control: &Arc<Control>, id: &TableId, target: &Bundle, next: &Config) -> Result<Vec<TableId>> {
    let catalog = control.catalog();
    let table = catalog.table(&id.schema, &id.table).filter(|table| table.definition.is_some());
    let table = table.with_context(|| format!("{id} does not exist. Reload the configuration, and then create it"))?;
    let is_beside = |other: &TableId| {
        other.schema == id.schema
            && matches!(table.layout.rule, Rule::Keyed { .. })
            && catalog.table(&other.schema, &other.table).is_some_and(|it| it.layout.colocated_with(&table.layout))
    };
    let mut clans = vec![clan(id, &catalog.config, next)];
    for other in TableId::all(next).filter(is_beside) {
        if !clans.iter().any(|clan| clan.contains(&other)) {
            clans.push(clan(&other, &catalog.config, next));
        }
    }
    let tables = clans.iter().flatten().cloned().collect();
    let staged = change::preview(control, Edit::Move { tables, target: target.clone(), job: String::new() }).await?;
    let changes = |id: &TableId| {
        let now = catalog.table(&id.schema, &id.table).map(|table| {
            let subject = Subject { id: id.clone(), layout: table.layout.clone(), definition: None, parent: None };
            Record::new(&catalog.config, &subject).digest
        });
        now != Some(Record::new(&staged.config, &subject(control, &staged, id)).digest)
    };
    ensure!(clans[0].iter().any(changes), "{id} already has the layout that this configuration gives it");
    let mut tables: Vec<_> = clans.into_iter().filter(|clan| clan.iter().any(changes)).flatten().collect();
    tables.sort_by_key(|other| (other.ancestry(next).len(), other != id));
    Ok(tables)
}

/// All tables that are tied to this one as parent or child, now or later.
fn clan(id: &TableId, now: &Config, next: &Config) -> BTreeSet<TableId> {
    let (mut clan, mut unvisited) = (BTreeSet::new(), vec![id.clone()]);
    while let Some(id) = unvisited.pop() {
        if clan.insert(id.clone()) {
            unvisited.extend([now, next].into_iter().flat_map(|config| id.root(config).family(config)));
        }
    }
    clan
}

/// A table with its next layout.
fn subject(control: &Control, staged: &Staged, id: &TableId) -> Subject {
    let definition = control.catalog().table(&id.schema, &id.table).and_then(|table| table.definition.clone());
    Subject { id: id.clone(), layout: staged.layouts[id].clone(), definition, parent: None }
}

impl Plan {
    /// Refuses tables that cannot be moved safely.
    pub async fn new(links: &Links<'_>, ids: &[TableId], staged: &Staged) -> Result<Self> {
        let (control, mut plan) = (links.control, Self { entries: Vec::new(), tables: Vec::new() });
        let (config, catalog) = (control.config(), control.catalog());
        for (position, id) in ids.iter().enumerate() {
            let (next, mut entry) =
                (subject(control, staged, id), Entry { name: id.table.clone(), ..Entry::default() });
            if let Some(now) = catalog.table(&id.schema, &id.table).filter(|_| next.definition.is_some()) {
                let sources = Place::all(&config, &now.layout);
                let mut targets = Place::all(&config, &next.layout);
                // The servers may spell the table otherwise than the configuration does.
                for target in targets.iter_mut().flatten() {
                    let is_same = |source: &&Place| source.table.to_lowercase() == target.table.to_lowercase();
                    target.table = sources.iter().flatten().find(is_same).unwrap_or(target).table.clone();
                }
                let table = Table::new(position, &next, sources, targets).map_err(super::fault)?;
                let definition = inspect::table(links, &table, &plan).await?;
                entry.fingerprint = format!("{definition} {}", Record::new(&staged.config, &next).digest);
                (entry.sources, entry.targets) = (Site::all(&table.sources), Site::all(&table.targets));
                plan.tables.push(table);
            }
            plan.entries.push(entry);
        }
        Ok(plan)
    }

    /// The table that decides where the rows of `child` go, and its column that they refer to.
    pub fn parent<'a>(&'a self, child: &'a Table) -> Option<(&'a Table, &'a str)> {
        let Rule::WithParent { parent, parent_key, .. } = &child.layout.rule else { return None };
        Some((self.tables.iter().find(|table| table.id.table == parent.to_lowercase())?, parent_key))
    }
}
