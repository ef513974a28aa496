//! Runs a write on a stage that holds every row it can meet, and then makes the same changes on the shards.
//!
//! So one server decides the new values, the counts, the warnings and the errors, wherever the rows are.

use std::collections::{HashMap, HashSet};

use shardcat_catalog::cells::Cell;
use shardcat_placement::ShardId;
use shardcat_plan::Effects;
use shardcat_plan::write::Subject;
use shardcat_wire::{Outcome, SqlError};

use super::attempt::{Halt, Patience};
use super::lookup::{Among, Lookup};
use super::record::{Change, Record};
use super::stage::Stage;
use crate::Session;
use crate::run::Run;
use crate::sink::Collector;

/// Each round runs the whole statement again, with the conflicting rows that the previous round found.
const MAX_ROUNDS: usize = 100;

/// The stored rows that a stage is given. They are locked.
#[derive(Default)]
pub(super) struct Cast {
    rows: Vec<(Record, Vec<Cell>)>,
    known: HashSet<(ShardId, Vec<Cell>)>,
    /// By the position of a unique key.
    sought: HashSet<(usize, Among, Vec<String>)>,
}

pub(super) struct Script<'a> {
    pub sql: &'a [u8],
    pub effects: &'a Effects,
    pub is_ordered: bool,
    /// REPLACE counts an identical row once, so its rows carry no numbers.
    pub replaces: bool,
}

pub(super) struct Performance {
    pub outcome: Outcome,
    pub returned: Collector,
    pub changes: Vec<Change>,
}

impl Cast {
    pub fn add(&mut self, subject: &Subject, record: Record, imports: Vec<Cell>) {
        self.known.insert((record.shard, record.pick(&subject.identity())));
        self.rows.push((record, imports));
    }

    fn changes(self, after: Vec<(Option<usize>, Record)>) -> Vec<Change> {
        let mut before: Vec<_> = self.rows.into_iter().map(|(record, _)| Some(record)).collect();
        let change = |(number, new): (Option<usize>, Record)| {
            let old = number.and_then(|number| before[number - 1].take());
            old.as_ref().is_none_or(|old| old.cells != new.cells).then_some(Change { old, new: Some(new) })
        };
        let mut changes: Vec<_> = after.into_iter().filter_map(change).collect();
        changes.extend(before.into_iter().flatten().map(|old| Change { old: Some(old), new: None }));
        changes
    }

    fn recognize(&self, after: &mut [(Option<usize>, Record)]) {
        let numbers: HashMap<_, _> = self.rows.iter().map(|(record, _)| &record.cells).zip(1..).collect();
        after.iter_mut().for_each(|(number, record)| *number = numbers.get(&record.cells).copied());
    }
}

impl Session {
    pub(super) async fn perform(
        &mut self,
        stage: &mut Stage<'_>,
        mut cast: Cast,
        script: Script<'_>,
        patience: Patience,
        run: Run<'_>,
    ) -> Result<Performance, Halt> {
        let subject = stage.subject;
        for _ in 0..MAX_ROUNDS {
            let numbers = (1..).map(|number| (!script.replaces).then_some(number));
            let rows = cast.rows.iter().zip(numbers).map(|((record, imports), number)| (record, number, &imports[..]));
            stage.load(rows, run).await?;
            let verdict = stage.run(script.sql, script.effects, self.facts.insert_id, run).await?;
            let mut after = stage.rows(script.is_ordered).await?;
            if script.replaces {
                cast.recognize(&mut after);
            }
            if self.add_rivals(subject, &mut cast, &after, run).await? {
                stage.clear().await?;
                continue;
            }
            let mut changes = cast.changes(after);
            self.apply(subject, &mut changes, patience, run).await?;
            self.diagnostics.add(verdict.warnings);
            self.adopt(verdict.readback, run.catalog).await?;
            return Ok(Performance { outcome: verdict.outcome, returned: verdict.returned, changes });
        }
        let what = format_args!(
            "a write to `{}` whose unique keys still meet further rows after {MAX_ROUNDS} passes",
            subject.table().name
        );
        Err(SqlError::unsupported(what, "write fewer rows in one statement").into())
    }

    /// Adds the stored rows that share a unique key with one of these, and says whether there were any more.
    pub(super) async fn add_rivals(
        &mut self,
        subject: &Subject,
        cast: &mut Cast,
        rows: &[(Option<usize>, Record)],
        run: Run<'_>,
    ) -> Result<bool, SqlError> {
        let (count, identity) = (cast.rows.len(), subject.identity());
        let homes = super::place::homes(subject, rows.iter().map(|(_, record)| &record.key[..])).await?;
        let keys = subject.definition().unique_keys.iter().enumerate();
        for (position, key) in keys.filter(|(_, key)| !key.columns.is_empty()) {
            let mut lookup = Lookup::by_key(subject, key);
            for ((number, new), &home) in rows.iter().zip(&homes) {
                let old = number.map(|number| &cast.rows[number - 1].0);
                let is_new = old.is_none_or(|old| key.columns.iter().any(|&at| old.cells[at] != new.cells[at]));
                let among = if subject.spanning_keys.contains(key) { Among::All } else { home };
                if let Some(literals) = is_new.then(|| new.literals(subject, &key.columns)).flatten()
                    && cast.sought.insert((position, among, literals.clone()))
                {
                    lookup.add(among, literals);
                }
            }
            for rival in self.losslessly(async |session| session.find(&lookup, run).await).await? {
                if cast.known.insert((rival.shard, rival.pick(&identity))) {
                    cast.rows.push((rival, Vec::new()));
                }
            }
        }
        Ok(cast.rows.len() > count)
    }
}
