//! Decides whether a table with data can take a new layout.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use mysql_async::prelude::Queryable;

use super::routines::{ShardChange, check_routines};
use super::{Standing, rows};
use crate::backend::{Place, is_absent};
use crate::rows::copies;
use crate::rows::scan::{Findings, Reach, Subject, estimate, one_copy_each};
use crate::{Control, watch};

pub struct Change<'a> {
    /// With the new layout.
    pub subject: &'a Subject,
    /// The copies of each shard that the rows were stored in.
    pub old: &'a [Vec<Place>],
    /// How to allow misplaced rows.
    pub way_out: &'a str,
}

impl Change<'_> {
    /// Reads every stored key. If `tolerant`, rows on the wrong shard are accepted, as reading every shard finds them.
    pub async fn check(&self, control: &Control, tolerant: bool) -> Result<Standing> {
        let Self { subject: subject @ Subject { id, layout, .. }, way_out, .. } = self;
        let kept = one_copy_each(&self.new_shards(control), |place| self.was_used(place));
        let abandoned = self.abandoned(control);
        let expected = estimate(control, &[&kept[..], &abandoned].concat()).await;
        let activity = control.activities.begin(id, "checking stored keys", expected);

        let outside = subject.scan(control, &abandoned, Reach::All(&activity)).await?;
        // The examples come last because a MySQL client cuts a message at 512 bytes.
        ensure!(
            outside.misplaced == 0,
            "{} of {id} would be lost from sight, in shards that the new layout lacks. Move them with \
             `shardcat reshard {id}`. {}",
            rows(outside.misplaced),
            self.examples(control, &outside),
        );
        self.check_new_copies(control).await?;
        match self.check_stored_programs(control).await {
            Err(error) if tolerant => tracing::warn!("{id}: {error:#}"),
            outcome => outcome?,
        }
        if layout.shards.len() == 1 {
            return Ok(Standing::Checked);
        }
        let findings = subject.scan(control, &kept, Reach::All(&activity)).await?;
        if findings.misplaced == 0 {
            return Ok(Standing::Checked);
        }
        let count = format!("{} of the {} of {id}", findings.misplaced, rows(findings.rows));
        let until = format!("read from every shard until `shardcat verify {id} --repair` has moved them");
        let examples = self.examples(control, &findings);
        ensure!(tolerant, "{count} would be lost from sight. {way_out}: the table is then {until}. {examples}");
        tracing::warn!("{count} are misplaced, so it is {until}. {examples}");
        Ok(Standing::Misplaced)
    }

    /// A stored program takes a plain table for the whole. On a shard, it may have been written for that shard.
    async fn check_stored_programs(&self, control: &Control) -> Result<()> {
        let new = self.new_shards(control);
        if self.subject.definition.is_none() || self.old.concat().len() != 1 || self.old == new {
            return Ok(());
        }
        let (catalog, config) = (control.catalog(), control.config());
        let views = control.model().find_dependent_views(&catalog, std::slice::from_ref(&self.subject.id));
        let locate =
            |(_, node, name): (_, usize, _)| (config.nodes[node].group, (config.nodes[node].database.clone(), name));
        let views: Vec<_> = views.into_iter().map(locate).collect();
        check_routines(control, &[ShardChange { old: self.old, new: &new }], &views).await
    }

    fn examples(&self, control: &Control, findings: &Findings) -> String {
        match self.subject.key().is_ok_and(|key| !key.is_empty()) {
            true => format!("For example, {}", findings.describe_examples(control, &self.subject.layout)),
            false => findings.examples.first().map(|stray| format!("Some are in {}", stray.place)).unwrap_or_default(),
        }
    }

    fn new_shards(&self, control: &Control) -> Vec<Vec<Place>> {
        Place::all(&control.config(), &self.subject.layout)
    }

    fn was_used(&self, place: &Place) -> bool {
        self.old.iter().any(|copies| copies.contains(place))
    }

    /// Whether a row that is stored by the old layout is sure to be in all the copies of one shard of the new.
    pub fn keeps_every_shard(&self, control: &Control) -> bool {
        let new = self.new_shards(control);
        self.old.iter().all(|copies| new.contains(copies))
    }

    /// One copy of each old shard that has none in the new layout.
    fn abandoned(&self, control: &Control) -> Vec<Place> {
        let new = self.new_shards(control).concat();
        let gone = self.old.iter().filter(|copies| !copies.iter().any(|place| new.contains(place)));
        one_copy_each(&gone.cloned().collect::<Vec<_>>(), |_| true)
    }

    /// A read may use any copy, so one that joins a shard must hold its rows already.
    async fn check_new_copies(&self, control: &Control) -> Result<()> {
        let Some(definition) = &self.subject.definition else { return Ok(()) };
        let were_copies = |new: &[Place]| self.old.iter().any(|old| new.iter().all(|place| old.contains(place)));
        for new in self.new_shards(control).iter().filter(|new| new.len() > 1 && !were_copies(new)) {
            let comparison = copies::compare(control, definition, new, false).await?;
            if comparison.differing > 0 {
                bail!(
                    "the new copies of {} do not hold the same rows: {}. Fill them with `shardcat reshard`",
                    self.subject.id,
                    comparison.examples.join("; ")
                );
            }
        }
        Ok(())
    }

    /// Gives each shard that the change adds an empty table like the others, unless it has one.
    pub async fn create_tables(&self, control: &Control) -> Result<()> {
        let mut added = control.model().missing(&self.subject.layout);
        added.retain(|place| !self.was_used(place));
        if added.is_empty() {
            return Ok(());
        }
        let Some(body) = self.definition_text(control).await? else { return Ok(()) };
        for place in &added {
            // The link is not released: its session is changed.
            let mut link = control.servers.link_in_database(place.group, &place.database).await?;
            link.query_drop("SET foreign_key_checks = 0").await?;
            let created = link.query_drop(format!("CREATE TABLE IF NOT EXISTS {} {body}", place.sql())).await;
            created.with_context(|| format!("cannot create {place}. Create it like the other shards first"))?;
            tracing::info!("created {place} for {}", self.subject.id);
        }
        for group in added.iter().map(|place| place.group).collect::<BTreeSet<_>>() {
            watch::survey(control, group, Some(std::slice::from_ref(&self.subject.id))).await?;
        }
        Ok(())
    }

    /// What follows the name in the CREATE TABLE of an old shard. None if the table does not exist.
    async fn definition_text(&self, control: &Control) -> Result<Option<String>> {
        for place in self.old.iter().flatten() {
            let mut link = control.servers.link(place.group).await?;
            let shown =
                match link.query_first::<mysql_async::Row, _>(format!("SHOW CREATE TABLE {}", place.sql())).await {
                    Err(error) if is_absent(&error) => continue,
                    shown => shown?.and_then(|row| row.get_opt::<String, _>(1)?.ok()),
                };
            link.release();
            let body = shown
                .as_deref()
                .filter(|shown| shown.starts_with("CREATE TABLE"))
                .and_then(|shown| shown.split_once("(\n"));
            let (_, body) =
                body.with_context(|| format!("cannot copy the definition of {place}. Create the new shards first"))?;
            return Ok(Some(format!("({body}")));
        }
        Ok(None)
    }
}
