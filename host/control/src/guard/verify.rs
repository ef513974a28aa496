//! Finds misplaced rows and copies that differ, and mends them.

use anyhow::{Context, Result};

use super::audit::{scan, settle};
use super::{Standing, await_writers, cause, conclude, ensure_ours, rows, take_turn};
use crate::backend::Place;
use crate::rows::copies;
use crate::rows::mover::{self, Outcome};
use crate::rows::scan::{Subject, estimate, one_copy_each};
use crate::{Control, TableId, watch};

/// A row that changes while it is being moved is picked up by the next pass.
const PASSES: usize = 3;

/// The counts are of what remains wrong.
#[derive(Default)]
pub struct Report {
    pub rows: u64,
    pub misplaced: u64,
    pub differing: u64,
    pub repaired: u64,
    pub details: Vec<String>,
}

impl Report {
    fn add(&mut self, outcome: Outcome) {
        self.repaired += outcome.mended;
        self.details
            .extend(outcome.obstacle.filter(|obstacle| self.details.len() < 3 && !self.details.contains(obstacle)));
    }
}

/// Verifies a table and its descendants.
pub async fn verify(control: &Control, table: &TableId, repair: bool) -> Result<Vec<(TableId, Report)>> {
    let family = table.family(&control.config());
    watch::refresh(control, family.clone()).await?;
    let _turn = take_turn(control, table).await;
    if repair {
        ensure_ours(control, table)?;
    }
    let mut reports = Vec::new();
    for id in &family {
        let report = verify_one(control, id, repair).await.with_context(|| format!("cannot verify {id}"))?;
        if report.repaired > 0 {
            tracing::info!("{id}: repaired {}", rows(report.repaired));
        }
        reports.push((id.clone(), report));
    }
    Ok(reports)
}

async fn verify_one(control: &Control, id: &TableId, repair: bool) -> Result<Report> {
    let subject = control.model().subject(id);
    let mut report = Report::default();
    let Some(definition) = &subject.definition else {
        report.details.push("not created".to_owned());
        return Ok(report);
    };
    let missing = control.model().missing(&subject.layout);
    if let Some(first) = missing.first() {
        anyhow::bail!("{first} does not exist. CREATE TABLE IF NOT EXISTS through the proxy adds it");
    }
    for shard in Place::all(&control.config(), &subject.layout).iter().filter(|copies| copies.len() > 1) {
        let mut comparison = copies::compare(control, definition, shard, false).await?;
        if repair && comparison.differing > 0 {
            mover::ensure_mendable(control, shard).await?;
            comparison = copies::compare(control, definition, shard, true).await?;
        }
        report.differing += comparison.differing - comparison.repair.mended;
        report.details.extend(comparison.examples.into_iter().take(3_usize.saturating_sub(report.details.len())));
        report.add(comparison.repair);
    }

    let mut findings = scan(control, &subject).await?;
    for _ in (0..PASSES).filter(|_| repair) {
        let before = report.repaired;
        if findings.misplaced > 0 {
            move_rows(control, &subject, &mut report).await?;
            findings = scan(control, &subject).await?;
        }
        if report.repaired == before {
            break;
        }
    }
    (report.rows, report.misplaced) = (findings.rows, findings.misplaced);
    if findings.misplaced > 0 {
        report.details.push(findings.describe_examples(control, &subject.layout));
        report.details.push(cause::guess(control, &subject, &findings).await);
    }
    settle(control, id, &findings).await;
    Ok(report)
}

async fn move_rows(control: &Control, subject: &Subject, report: &mut Report) -> Result<()> {
    let shards = Place::all(&control.config(), &subject.layout);
    let places = shards.concat();
    mover::ensure_mendable(control, &places).await?;
    let groups: std::collections::BTreeSet<_> = places.iter().map(|place| place.group).collect();
    for &group in groups.iter().filter(|_| groups.len() > 1) {
        control.coordinator.ledger(group).await?;
    }
    // Children are apart from their parents from the first move until their own are done.
    let family = subject.id.family(&control.config());
    let existing = family.iter().filter(|id| control.model().subject(id).definition.is_some());
    let flags: Vec<_> = existing.map(|id| (id.clone(), Standing::Misplaced)).collect();
    conclude(control, &flags).await;
    await_writers(control, &family).await?;

    let expected = estimate(control, &one_copy_each(&shards, |_| true)).await;
    let activity = control.activities.begin(&subject.id, "moving misplaced rows", expected);
    for copies in &shards {
        report.add(mover::move_strays(control, subject, copies, &activity).await?);
    }
    Ok(())
}
