//! Compares each table's layout with its record, at the start and whenever either may have changed.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use futures_util::{StreamExt, stream};

use super::audit::sample;
use super::change::Change;
use super::record::{Found, Record, Writes, nodes_in};
use super::{Agreement, Standing, conclude, cutover, text_keys};
use crate::backend::{Place, sql};
use crate::model::Model;
use crate::{Control, TableId};

const TABLES_AT_ONCE: usize = 4;

/// What a comparison calls for.
enum Step {
    Nothing,
    /// No record vouches for the stored rows.
    Sample,
    /// A record does, but rows may have been written directly while no proxy ran.
    Resample,
    /// The rows were stored by another layout.
    Check(Found),
    Save(Standing),
    Forget,
    Flag,
}

/// Fails if a changed layout would lose sight of rows. Nothing is recorded then.
pub async fn start(control: &Control, allow_misplaced: &[TableId]) -> Result<()> {
    let tables: Vec<_> = TableId::all(&control.config()).collect();
    text_keys::check(control, &tables).await?;
    let mut work = Vec::new();
    for id in &tables {
        let allowed = id.ancestry(&control.config()).iter().any(|id| allow_misplaced.contains(id));
        work.push(carry_out(control, id, allowed));
    }
    let outcomes: Vec<_> = stream::iter(work).buffered(TABLES_AT_ONCE).collect().await;
    let refusals: Vec<_> =
        outcomes.iter().filter_map(|outcome| Some(format!("{:#}", outcome.as_ref().err()?))).collect();
    if !refusals.is_empty() {
        bail!("{}", refusals.join("\n"));
    }
    record(control, tables.into_iter().zip(outcomes.into_iter().flatten()).collect()).await;
    warn_of_missing_tables(&control.model());
    Ok(())
}

fn warn_of_missing_tables(model: &Model) {
    for (id, entry) in model.tables.iter().filter(|(_, entry)| model.exists(&entry.layout)) {
        let missing = sql::list(model.missing(&entry.layout).iter().take(5).map(Place::to_string));
        if !missing.is_empty() {
            tracing::warn!(
                "{id} lacks the physical table {missing}. CREATE TABLE IF NOT EXISTS through the proxy adds it"
            );
        }
    }
}

/// While serving nothing can be refused, so a table that does not fit its layout is read from every shard instead.
/// Tables that are being checked or changed are left to whoever does that.
pub async fn reconcile(control: &Control, tables: impl Iterator<Item = TableId>) {
    let (mut turns, mut free) = (BTreeMap::new(), Vec::new());
    for id in tables {
        // A reload publishes its configuration a moment before its tables.
        let Some(turn) = control.model().tables.get(&id).map(|entry| entry.turn.clone()) else { continue };
        if turns.entry(id.root(&control.config())).or_insert_with(|| turn.try_lock_owned().ok()).is_some() {
            free.push(id);
        }
    }
    if let Err(error) = text_keys::check(control, &free).await {
        control
            .model()
            .warn_once(format!("{error:#}. Until then every shard is asked, and the proxy will not start again"));
    }
    let mut steps = Vec::new();
    for id in free {
        let step = carry_out(control, &id, true).await.unwrap_or_else(|error| {
            let mut model = control.model();
            model.warn_once(format!("{error:#}. Until then it is read from every shard"));
            model.entry(&id).standing = Standing::Misplaced;
            Step::Nothing
        });
        steps.push((id, step));
    }
    record(control, steps).await;
}

fn compare(model: &mut Model, id: &TableId) -> Step {
    let subject = model.subject(id);
    let ours = Record::new(&model.config, &subject);
    let found = Found::in_model(model, id);
    let (agreement, standing) = (model.tables[id].agreement.clone(), model.tables[id].standing);
    let same = found.as_ref().filter(|found| found.record.digest == ours.digest);
    let is_dropped = subject.definition.is_none() && model.all_answer(id) && !model.exists(&subject.layout);
    let was_unavailable = model.tables[id].unavailable.is_some();
    let is_superseded = matches!(agreement, Agreement::Ours { saved: true, .. } | Agreement::Foreign)
        && same.is_none()
        && found.as_ref().is_some_and(|found| was_unavailable || !found.record.has_same_shards(&ours));
    model.entry(id).unavailable = match is_superseded {
        true => Some(format!(
            "another proxy has moved the rows of {id} to another layout. Give this proxy the same layout, and reload \
             or restart it"
        )),
        false => cutover::describe_foreign_cutover(model, id, &nodes_in(&subject.layout)),
    };

    if let (Agreement::None, Some(recorded)) = (&agreement, &found) {
        let same_places =
            recorded.places(model).is_ok_and(|old| same_sites(&old, &Place::all(&model.config, &subject.layout)));
        if same.is_none() || !same_places {
            return found.map_or(Step::Nothing, Step::Check);
        }
    }
    if is_dropped && (same.is_some() || found.is_none()) {
        let entry = model.entry(id);
        (entry.agreement, entry.standing, entry.audit_due) = (Agreement::None, Standing::Sampled, false);
        return if found.is_some() { Step::Forget } else { Step::Nothing };
    }
    match (agreement, same, &found) {
        _ if subject.definition.is_none() => Step::Nothing,
        (Agreement::Ours { assumptions, .. }, ..)
            if assumptions != ours.assumptions && standing != Standing::Misplaced =>
        {
            Step::Sample
        }
        (Agreement::Ours { saved: false, .. }, ..) | (Agreement::Ours { .. }, _, None) => Step::Save(standing),
        (_, _, None) => Step::Sample,
        (agreement, Some(found), _) => {
            let is_first = agreement == Agreement::None;
            if is_first && found.record.assumptions != ours.assumptions && found.standing != Standing::Misplaced {
                return Step::Sample;
            }
            follow(model, id, found, ours, is_first)
        }
        // It has been flagged once, and this proxy has written nothing since.
        (Agreement::Foreign, None, Some(_)) if is_superseded && was_unavailable => Step::Nothing,
        (_, None, Some(found)) => {
            model.warn_once(format!(
                "another proxy has changed the layout of {id} to {}. Give this one the same layout: until then {}",
                found.record.function,
                if is_superseded { "it refuses statements on the table" } else { "both read it from every shard" }
            ));
            let entry = model.entry(id);
            (entry.agreement, entry.standing) = (Agreement::Foreign, Standing::Misplaced);
            if found.standing == Standing::Misplaced { Step::Nothing } else { Step::Flag }
        }
    }
}

/// The record is of our layout, so its standing is ours.
fn follow(model: &mut Model, id: &TableId, found: &Found, ours: Record, is_first: bool) -> Step {
    let is_stale =
        !found.is_everywhere(model, &model.tables[id].layout) || is_first && !found.has_same_addresses(&ours);
    let entry = model.entry(id);
    if found.standing == Standing::Misplaced && entry.standing != Standing::Misplaced {
        tracing::warn!(
            "{id} is recorded as having misplaced rows, and is read from every shard. Run `shardcat verify {id}`"
        );
    }
    entry.standing = found.standing;
    entry.audit_due = found.standing != Standing::Checked && (is_first || entry.audit_due);
    entry.agreement = Agreement::Ours { assumptions: ours.assumptions, saved: true };
    match found.standing {
        standing if is_stale => Step::Save(standing),
        Standing::Checked | Standing::Sampled if is_first => Step::Resample,
        _ => Step::Nothing,
    }
}

fn same_sites(old: &[Vec<Place>], new: &[Vec<Place>]) -> bool {
    let site = |place: &Place| (place.group, place.database.clone());
    old.iter().flatten().map(site).eq(new.iter().flatten().map(site))
}

/// Does the reading that a step needs, and leaves only writing.
async fn carry_out(control: &Control, id: &TableId, allow_misplaced: bool) -> Result<Step> {
    let (step, subject) = {
        let mut model = control.model();
        (compare(&mut model, id), model.subject(id))
    };
    Ok(match step {
        Step::Sample => Step::Save(sample(control, &subject).await),
        Step::Resample if sample(control, &subject).await == Standing::Misplaced => Step::Save(Standing::Misplaced),
        Step::Check(found) => {
            let context =
                || format!("the layout of {id} has changed since its rows were stored by {}", found.record.function);
            let old = found.places(&control.model()).with_context(context)?;
            let way_out =
                format!("Undo the change and use `shardcat reshard`, or start once with `--allow-misplaced {id}`");
            let change = Change { subject: &subject, old: &old, way_out: &way_out };
            let tolerant = allow_misplaced || found.standing == Standing::Misplaced;
            let standing = change.check(control, tolerant).await.with_context(context)?;
            change.create_tables(control).await.with_context(context)?;
            let exists = control.model().subject(id).definition.is_some();
            if exists { Step::Save(standing) } else { Step::Forget }
        }
        step => step,
    })
}

async fn record(control: &Control, steps: Vec<(TableId, Step)>) {
    let (mut standings, mut writes) = (Vec::new(), Writes::default());
    for (id, step) in steps {
        match step {
            Step::Save(standing) => standings.push((id, standing)),
            Step::Forget => writes.forget(&control.model(), &id),
            Step::Flag => writes.flag(&control.model(), &id),
            Step::Nothing | Step::Sample | Step::Resample | Step::Check(_) => {}
        }
    }
    conclude(control, &standings).await;
    writes.apply(control).await;
}
