//! An INSERT, REPLACE or upsert that looks first for the rows that it would meet, and goes where they are.

use shardcat_plan::write::{InsertPlan, Rows};
use shardcat_wire::{Outcome, SqlError};

use super::attempt::{Halt, Patience};
use super::insert::is_about_a_row;
use super::record::Record;
use super::rehearsal::{Cast, Performance, Script};
use super::stage::Stage;
use crate::run::Run;
use crate::{Session, Sink};

impl Session {
    /// `generated` has the ids that were drawn for `rows`, in order.
    pub(super) async fn rehearse_insert(
        &mut self,
        plan: &InsertPlan,
        rows: &Rows<'_>,
        generated: &[u64],
        run: Run<'_>,
        sink: &mut dyn Sink,
    ) -> Result<Option<Outcome>, SqlError> {
        let subject = &plan.subject;
        let work = async |session: &mut Self, stage: &mut Stage<'_>| {
            let (candidates, sql) =
                (session.candidates(plan, rows, stage, run).await?, rows.render_staged(&stage.stand));
            let once = async |session: &mut Self, patience: Patience| -> Result<Performance, Halt> {
                let mut cast = Cast::default();
                session.add_rivals(subject, &mut cast, &candidates, run).await?;
                stage.clear().await?;
                let script = Script { sql: &sql, effects: &plan.effects, is_ordered: false, replaces: plan.replace };
                session.perform(stage, cast, script, patience, run).await
            };
            session.persist(once).await
        };
        let clock = self.stop_clock(plan.effects.reads_clock || subject.definition().reads_clock());
        let performed = self.with_stage(subject, &[], run, work).await;
        self.restore(clock);
        let Some(Performance { mut outcome, returned, changes }) = performed? else { return Ok(None) };

        let id = |new: &Record| str::from_utf8(new.cells[plan.generated?].as_ref()?).ok()?.parse().ok();
        let stored =
            changes.iter().filter(|change| change.old.is_none()).filter_map(|change| id(change.new.as_ref()?));
        // REPLACE inserts every row, even one that it then replaces.
        let first = match plan.replace {
            true => generated.first().copied(),
            false => stored.filter(|id| generated.binary_search(id).is_ok()).min(),
        };
        if let Some(first) = first {
            outcome.insert_id = self.record_generated_id(first);
        }
        self.send_returned(returned, outcome, sink).await.map(Some)
    }

    /// Each of the statement's rows as it would be stored. Rows that collide are told apart by halving.
    async fn candidates(
        &self,
        plan: &InsertPlan,
        rows: &Rows<'_>,
        stage: &mut Stage<'_>,
        run: Run<'_>,
    ) -> Result<Vec<(Option<usize>, Record)>, SqlError> {
        let mut candidates = Vec::new();
        let mut pending =
            Vec::from_iter((!plan.subject.definition().unique_keys.is_empty()).then_some(0..rows.count()));
        while let Some(range) = pending.pop() {
            let sql = rows.render_candidates(range.clone(), &stage.stand);
            let stored = match stage.run(&sql, &plan.effects, self.facts.insert_id, run).await {
                Ok(_) => stage.rows(false).await?,
                // The whole statement may skip this row, or stop at an earlier one.
                Err(error) if is_about_a_row(&error) => Vec::new(),
                Err(error) => return Err(error),
            };
            stage.clear().await?;
            if stored.len() == range.len() || range.len() == 1 {
                candidates.extend(stored);
            } else {
                let middle = range.start + range.len() / 2;
                pending.extend([middle..range.end, range.start..middle]);
            }
        }
        Ok(candidates)
    }
}
