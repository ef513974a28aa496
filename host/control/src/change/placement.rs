//! The tables that a change would place otherwise, and whether their stored rows allow it.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use shardcat_config::GroupId;
use shardcat_placement::Rule;

use super::Staged;
use crate::backend::Place;
use crate::guard::change::Change as Refit;
use crate::guard::record::{self, Record};
use crate::guard::{self, Agreement, Standing};
use crate::operations::{self, Operations};
use crate::rows::scan::Subject;
use crate::{Control, TableId, watch};

/// One table with its new layout.
pub struct Member {
    pub subject: Subject,
    old: Vec<Vec<Place>>,
    pub standing: Standing,
    /// Writers can try each new key against the new layout, so they need not be held up during the check.
    pub can_be_tried: bool,
    is_same: bool,
}

pub struct Policy {
    pub allow_misplaced: bool,
    pub way_out: &'static str,
}

/// The existing tables that `next` lays out otherwise, with their families. `doubted` counts too, unless its record
/// vouches for it.
pub fn members(control: &Control, next: &Staged, doubted: Option<&TableId>) -> Vec<Member> {
    let (catalog, config, model) = (control.catalog(), control.config(), control.model());
    let member = |id: &TableId| {
        let table = catalog.table(&id.schema, &id.table)?;
        let (layout, entry) = (model.spell(&next.layouts[id]), id.configured(&config).map(|_| &model.tables[id]));
        let parent = id.ancestry(&next.config).get(1).map(|parent| model.spell(&next.layouts[parent]));
        let subject = Subject { id: id.clone(), layout, definition: table.definition.clone(), parent };
        let before = Subject { layout: table.layout.clone(), ..subject.clone() };
        let old = Place::all(&config, &table.layout);
        let is_vouched = doubted != Some(id) || entry.is_some_and(|it| matches!(it.agreement, Agreement::Ours { .. }));
        let is_same = is_vouched
            && old == Place::all(&next.config, &subject.layout)
            && Record::new(&config, &before).digest == Record::new(&next.config, &subject).digest;
        let can_be_tried = match (&table.layout.rule, &subject.layout.rule) {
            (Rule::Keyed { columns, .. }, Rule::Keyed { columns: new, .. }) => columns == new,
            (Rule::WithParent { .. }, Rule::WithParent { .. }) => true,
            _ => false,
        };
        Some(Member {
            subject,
            old,
            standing: entry.map_or(Standing::Sampled, |it| it.standing),
            can_be_tried,
            is_same,
        })
    };
    let mut members: Vec<_> = next.layouts.keys().filter_map(member).collect();
    let roots: BTreeSet<_> =
        members.iter().filter(|it| !it.is_same).map(|it| it.subject.id.root(&next.config)).collect();
    members.retain(|member| roots.contains(&member.subject.id.root(&next.config)));
    members.sort_by_cached_key(|member| member.subject.id.ancestry(&next.config).len());
    members
}

impl Member {
    fn refit<'a>(&'a self, policy: &Policy) -> Refit<'a> {
        Refit { subject: &self.subject, old: &self.old, way_out: policy.way_out }
    }

    fn is_tolerant(&self, policy: &Policy) -> bool {
        policy.allow_misplaced || self.standing == Standing::Misplaced
    }

    /// A client stored `key` during the check, where the new layout would not find it.
    pub fn spoil(&mut self, control: &Control, key: &str, policy: &Policy) -> Result<()> {
        let refusal = format!(
            "during the check a client stored the key {key} in {}, where the new function would not find it",
            self.subject.id
        );
        ensure!(self.refit(policy).keeps_every_shard(control), "{refusal}");
        ensure!(self.is_tolerant(policy), "{refusal}. {}", policy.way_out);
        self.standing = Standing::Misplaced;
        Ok(())
    }
}

/// Reads every stored key, and makes the physical tables that the new layouts add.
pub async fn check(control: &Control, members: &mut [Member], policy: &Policy) -> Result<()> {
    // A table may have been created meanwhile.
    watch::refresh(control, members.iter().map(|member| member.subject.id.clone()).collect()).await?;
    for member in members.iter_mut() {
        let TableId { schema, table } = &member.subject.id;
        member.subject.definition = control.catalog().table(schema, table).and_then(|table| table.definition.clone());
        member.standing = member.refit(policy).check(control, member.is_tolerant(policy)).await?;
    }
    for member in members.iter() {
        member.refit(policy).create_tables(control).await?;
    }
    Ok(())
}

/// Recorded before the change is, or a crash between the two would leave a proxy that refuses to start.
pub async fn record_misplaced(control: &Control, members: &[Member]) {
    let misplaced = members
        .iter()
        .filter(|it| it.standing == Standing::Misplaced && it.subject.id.configured(&control.config()).is_some());
    let misplaced: Vec<_> = misplaced.map(|member| (member.subject.id.clone(), Standing::Misplaced)).collect();
    guard::conclude(control, &misplaced).await;
}

/// Logs in to each primary whose address or account would change. Returns the groups that would have another server,
/// which must hold their rows.
pub async fn check_servers(control: &Control, next: &Staged) -> Result<Vec<GroupId>> {
    let (now, mut switched) = (control.topology(), Vec::new());
    let then = control.board.read::<Operations>(operations::KEY)?.topology(next.config.clone(), None);
    for group in control.listed_groups().into_iter().filter(|&group| next.config.is_in_use(group)) {
        let (old, new) = (now.rosters[group].primary(), then.rosters[group].primary());
        if old.atom.terms.endpoint == new.atom.terms.endpoint {
            continue;
        }
        let name = &next.config.groups[group].name;
        let link = control.servers.link_to(Arc::clone(&new.atom)).await;
        let mut link = link.with_context(|| format!("cannot connect to group {name} at {}", new.address))?;
        for (id, node) in next.config.nodes_of(group).collect::<Vec<_>>() {
            ensure!(
                record::is_held_by(control, id, &mut link).await?,
                "{} does not hold the rows of node {}. Make it a replica of the old server first",
                new.address,
                node.name
            );
        }
        switched.extend((old.address != new.address).then_some(group));
    }
    Ok(switched)
}

/// The tables that have a copy in one of these groups.
pub fn tables_in(control: &Control, groups: &[GroupId]) -> Vec<TableId> {
    let catalog = control.catalog();
    let tables = catalog.schemas.values().flat_map(|schema| schema.tables.values()).filter(|table| {
        table
            .layout
            .shards
            .iter()
            .flat_map(|shard| &shard.copies)
            .any(|&node| groups.contains(&catalog.config.nodes[node].group))
    });
    tables.map(|table| TableId::new(&table.schema, &table.name)).collect()
}
