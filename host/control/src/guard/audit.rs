//! Looks for misplaced rows under a table's own layout: in a sample at the start, then in full in the background.

use std::collections::BTreeMap;
use std::sync::Weak;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::{Agreement, Standing, await_writers, cause, conclude, rows, take_turn};
use crate::backend::Place;
use crate::model::Model;
use crate::rows::scan::{Findings, Reach, Subject, estimate, one_copy_each};
use crate::{Control, TableId};

const SAMPLE_LIMIT: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(30);

/// What cannot be sampled now is left to the patrol.
pub async fn sample(control: &Control, subject: &Subject) -> Standing {
    let shards = Place::all(&control.config(), &subject.layout);
    if shards.len() == 1 {
        return Standing::Checked;
    }
    let mut places = one_copy_each(&shards, |place| control.is_up(place.group));
    places.retain(|place| control.is_up(place.group));
    let findings = tokio::time::timeout(SAMPLE_LIMIT, subject.scan(control, &places, sample_reach(control))).await;
    match findings.map_err(anyhow::Error::from).flatten() {
        Ok(findings) if findings.misplaced > 0 => {
            let count = format!("{} of {} sampled", findings.misplaced, rows(findings.rows));
            cause::report(control, subject, &findings, &count).await;
            Standing::Misplaced
        }
        Ok(findings) if !findings.partial && places.len() == shards.len() => Standing::Checked,
        Ok(_) => Standing::Sampled,
        Err(error) => {
            control.model().warn_once(format!("cannot sample {}: {error:#}", subject.id));
            Standing::Sampled
        }
    }
}

/// All shards share one allowance of rows, so that many tables do not make for a slow start.
pub fn sample_reach(control: &Control) -> Reach<'static> {
    let shards: usize = control.model().tables.values().map(|entry| entry.layout.shards.len()).sum();
    Reach::Ends((20_000 / shards.max(1)).clamp(20, 2500) as u64)
}

/// Checks, one table at a time, all the keys of tables that were only sampled or that may have been mended.
pub async fn patrol(control: Weak<Control>, pause: Duration) {
    let mut failed = BTreeMap::<TableId, Instant>::new();
    while let Some(control) = control.upgrade() {
        failed.retain(|_, when| when.elapsed() < RETRY);
        let due: Vec<_> = TableId::all(&control.config()).filter(|id| is_due(&control.model(), id)).collect();
        for id in due {
            let _turn = take_turn(&control, &id).await;
            if !failed.contains_key(&id)
                && is_due(&control.model(), &id)
                && let Err(error) = audit(&control, &id).await
            {
                control.model().warn_once(format!("{id}: {error:#}"));
                failed.insert(id, Instant::now());
            }
        }
        drop(control);
        tokio::time::sleep(pause).await;
    }
}

fn is_due(model: &Model, id: &TableId) -> bool {
    let entry = &model.tables[id];
    entry.audit_due && matches!(entry.agreement, Agreement::Ours { .. }) && model.all_answer(id)
}

async fn audit(control: &Control, id: &TableId) -> Result<()> {
    let subject = control.model().subject(id);
    let findings = scan(control, &subject).await?;
    settle(control, id, &findings).await;
    if findings.misplaced > 0 {
        cause::report(control, &subject, &findings, &format!("{} of {}", findings.misplaced, rows(findings.rows)))
            .await;
    }
    Ok(())
}

/// Checks every key. The caller holds the table's turn.
pub async fn scan(control: &Control, subject: &Subject) -> Result<Findings> {
    // A write that was planned before the table was flagged may still store a row by another layout.
    if control.model().entry(&subject.id).standing == Standing::Misplaced {
        await_writers(control, std::slice::from_ref(&subject.id)).await?;
    }
    let places = one_copy_each(&Place::all(&control.config(), &subject.layout), |_| true);
    let activity = control.activities.begin(&subject.id, "checking stored keys", estimate(control, &places).await);
    subject.scan(control, &places, Reach::All(&activity)).await
}

/// Gives the table the standing that a check of every key found.
pub async fn settle(control: &Control, id: &TableId, findings: &Findings) {
    let standing = if findings.misplaced == 0 { Standing::Checked } else { Standing::Misplaced };
    let (agreement, before) = {
        let mut model = control.model();
        let entry = model.entry(id);
        entry.audit_due = false;
        (entry.agreement.clone(), entry.standing)
    };
    if matches!(agreement, Agreement::Ours { .. }) && standing != before {
        conclude(control, &[(id.clone(), standing)]).await;
        if before == Standing::Misplaced {
            tracing::info!("{id}: every row is in place, so keys narrow its reads again");
        }
    }
}
