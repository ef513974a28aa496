//! An UPDATE or DELETE that no shard can do alone: a locking read picks the rows, and they are written by their keys.

use std::collections::{HashMap, HashSet};

use shardcat_catalog::Column;
use shardcat_catalog::cells::Cell;
use shardcat_placement::Value;
use shardcat_plan::Routed;
use shardcat_plan::write::{KeyedPlan, Part, import_name};
use shardcat_wire::{Cells, Outcome, SqlError, code};

use super::attempt::{Halt, Patience};
use super::counts::total;
use super::lookup::Lookup;
use super::place::homes;
use super::record::{Change, Record, take_cells, take_key};
use super::rehearsal::{Cast, Script};
use super::stage::Stage;
use super::values::column_for;
use crate::Session;
use crate::run::Run;
use crate::sink::Collector;

/// A row as the locking read gave it.
struct Pick {
    identity: Vec<Cell>,
    key: Vec<Value>,
    imports: Vec<Cell>,
}

impl Session {
    /// One attempt. Also gives the rows of a RETURNING clause.
    pub(super) async fn keyed(
        &mut self,
        plan: &KeyedPlan,
        routed: &Routed,
        patience: Patience,
        run: Run<'_>,
    ) -> Result<(Outcome, Collector), Halt> {
        let (imported, dialect) = (self.import_types(plan, run).await?, run.statement.dialect);
        let is_strict = dialect.strict && !plan.ignore && !(dialect.mariadb && plan.parts[0].deletes());
        let reading = self.read_for_write(&plan.read(run.statement, &imported), is_strict).await?;
        let mut rows: Vec<_> = reading.result.rows.iter().map(|row| Cells::new(row)).collect();
        let (mut picked, mut width) = (Vec::new(), 0);
        for part in &plan.parts {
            let identity = part.subject.identity().len();
            let pick = |row: &mut Cells<'_>| {
                let (identity, key) = (take_cells(row, identity), take_key(&part.subject, row)?);
                Ok(Pick { identity, key, imports: take_cells(row, part.imports.len()) })
            };
            let picks = rows.iter_mut().map(pick).collect::<Result<_, SqlError>>()?;
            picked.push(self.fetch_picks(plan, part, picks, run).await?);
            width += identity + part.subject.reference().key.len() + part.imports.len();
        }
        let returned = Collector {
            definitions: reading.result.definitions[width..].to_vec(),
            rows: plan.returning.iter().flat_map(|_| &rows).map(|row| row.rest().to_vec()).collect(),
        };

        let mut outcomes = vec![Outcome { warnings: reading.warnings, ..Outcome::default() }];
        for ((part, records), imported) in plan.parts.iter().zip(picked).zip(&imported) {
            let (subject, count) = (&part.subject, records.len());
            if part.deletes() {
                let deletions = records.into_iter().map(|(old, _)| Change { old: Some(old), new: None });
                self.apply(subject, &mut Vec::from_iter(deletions), patience, run).await?;
                outcomes.push(Outcome { affected_rows: count as u64, ..Outcome::default() });
                continue;
            }
            subject.check_writable()?;
            let mut cast = Cast::default();
            records.into_iter().for_each(|(record, imports)| cast.add(subject, record, imports));
            let update = async |session: &mut Self, stage: &mut Stage<'_>| {
                let sql = part.update(count, plan.is_ordered, run.bindings(&routed.routing), &stage.stand);
                let script =
                    Script { sql: &sql, effects: &routed.effects, is_ordered: plan.is_ordered, replaces: false };
                session.perform(stage, cast, script, patience, run).await
            };
            outcomes.push(self.with_stage(subject, imported, run, update).await?.outcome);
        }
        Ok((total(&outcomes), returned))
    }

    /// For each part, the stage's columns for its imports.
    pub(super) async fn import_types(&mut self, plan: &KeyedPlan, run: Run<'_>) -> Result<Vec<Vec<Column>>, SqlError> {
        let mut described = Vec::new().into_iter();
        if let Some(sql) = plan.describe(run.statement) {
            described = self.read_for_write(&sql, false).await?.formats().into_iter();
        }
        let mut typed = |(position, (_, plain)): (usize, &(_, Option<Column>))| {
            let column = match plain {
                Some(column) => column.clone(),
                None => column_for(described.next().expect("each was selected"), run.catalog)?,
            };
            Ok(Column { name: import_name(position), ..column })
        };
        plan.parts.iter().map(|part| part.imports.iter().enumerate().map(&mut typed).collect()).collect()
    }

    /// The whole rows, in the order of the read, from the shards that really have them.
    async fn fetch_picks(
        &mut self,
        plan: &KeyedPlan,
        part: &Part,
        mut picks: Vec<Pick>,
        run: Run<'_>,
    ) -> Result<Vec<(Record, Vec<Cell>)>, SqlError> {
        let (subject, identity) = (&part.subject, part.subject.identity());
        if plan.joins {
            // An outer join pads with NULL, and a server writes a row only for its first match.
            let mut seen = HashSet::new();
            let is_padding = |pick: &Pick| subject.has_identity() && pick.identity[0].is_none();
            picks.retain(|pick| !is_padding(pick) && seen.insert(pick.identity.clone()));
        }
        let (mut lookup, mut sought) = (Lookup::by_identity(subject), HashSet::new());
        for (pick, home) in picks.iter().zip(homes(subject, picks.iter().map(|pick| &pick.key[..])).await?) {
            if sought.insert(&pick.identity) {
                lookup.add_row(home, &pick.identity);
            }
        }
        let mut stored = HashMap::<_, Vec<_>>::new();
        for record in self.losslessly(async |session| session.find_known(&lookup, run).await).await? {
            stored.entry(record.pick(&identity)).or_default().push(record);
        }
        let mut records = Vec::new();
        for Pick { identity, imports, .. } in picks {
            let Some(alike) = stored.get_mut(&identity).filter(|alike| !alike.is_empty()) else {
                let message =
                    format_args!("a row of `{}` is not on its shard; run `shardcat verify`", subject.table().name);
                return Err(SqlError::own(code::UNKNOWN, message));
            };
            // A join treats rows that are the same in every column alike.
            let kept = if plan.joins { 0 } else { alike.len() - 1 };
            records.extend(alike.drain(kept..).map(|record| (record, imports.clone())));
        }
        Ok(records)
    }
}
