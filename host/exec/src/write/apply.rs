//! Writes rows by their keys, on every copy, and moves those whose shard changes.

use std::collections::BTreeMap;

use shardcat_catalog::cells;
use shardcat_placement::ShardId;
use shardcat_plan::write::Subject;
use shardcat_sql::quote;
use shardcat_wire::{SqlError, code};

use super::attempt::{Halt, Patience};
use super::lookup::{Among, Lookup, is_row};
use super::record::{Change, Record, inserts, stored};
use crate::Session;
use crate::relay::Access;
use crate::run::Run;

impl Session {
    /// The old rows are locked. The new ones are given their shards.
    pub(super) async fn apply(
        &mut self,
        subject: &Subject,
        changes: &mut [Change],
        patience: Patience,
        run: Run<'_>,
    ) -> Result<(), Halt> {
        let work = async |session: &mut Self| {
            session.place_changes(subject, changes, run).await?;
            match session.write_changes(subject, changes, run).await {
                // The row was not there when the stage was filled.
                Err(error) if error.code == code::DUPLICATE_ENTRY && patience == Patience::BacksOff => Err(Halt::Raced),
                other => Ok(other?),
            }?;
            for key in &subject.spanning_keys {
                let mut lookup = Lookup::by_key(subject, key);
                for new in changes.iter().filter_map(|change| change.renewing(&key.columns)) {
                    let literals = new.literals(subject, &key.columns);
                    literals.into_iter().for_each(|literals| lookup.add(Among::AllBut(new.shard), literals));
                }
                session.expect_none(&lookup, patience, run).await?;
            }
            Ok(())
        };
        self.losslessly(work).await
    }

    async fn place_changes(&mut self, subject: &Subject, changes: &mut [Change], run: Run<'_>) -> Result<(), Halt> {
        let mut unplaced = Vec::new();
        for Change { old, new } in changes {
            match (old, new) {
                // It stays even if it is misplaced, or was placed by the time of its insertion.
                (Some(old), Some(new)) if old.key == new.key => {
                    new.shard = old.shard;
                    subject.slot.into_iter().for_each(|slot| new.cells[slot].clone_from(&old.cells[slot]));
                }
                (_, new) => unplaced.extend(new),
            }
        }
        let keys: Vec<_> = unplaced.iter().flat_map(|new| new.key.iter().cloned()).collect();
        for (place, new) in self.place(subject, &keys, unplaced.len(), run).await?.into_iter().zip(unplaced) {
            new.shard = place.shard as ShardId;
            subject.slot.into_iter().for_each(|slot| new.cells[slot] = Some(place.slot.to_string().into()));
        }
        Ok(())
    }

    /// Deleting first frees the keys that the other rows may take.
    async fn write_changes(&mut self, subject: &Subject, changes: &[Change], run: Run<'_>) -> Result<(), SqlError> {
        let deleted = changes.iter().filter(|change| change.new.is_none());
        self.delete_records(subject, deleted.filter_map(|change| change.old.as_ref()), run).await?;

        let moves: Vec<_> = changes.iter().filter_map(Change::moving).collect();
        if !moves.is_empty() {
            self.check_referrers(subject, &moves, run).await?;
            // ON DELETE rules are not for a row that only moves.
            let checks = self.override_setting("foreign_key_checks", "0");
            let left = self.delete_records(subject, moves.iter().map(|(old, _)| *old), run).await;
            self.restore(checks);
            left?;
        }
        self.pass_changed_ids(subject, changes, run).await?;
        for (old, new) in changes.iter().filter_map(Change::staying) {
            self.update_record(subject, old, new, run).await?;
        }
        let arriving = changes.iter().filter(|change| change.staying().is_none());
        self.insert_records(subject, arriving.filter_map(|change| change.new.as_ref()), run).await?;
        self.bring_children(subject, changes, run).await
    }

    /// An INSERT has passed its own ids already.
    async fn pass_changed_ids(&self, subject: &Subject, changes: &[Change], run: Run<'_>) -> Result<(), SqlError> {
        let column = subject.definition().columns.iter().position(|column| column.auto_increment);
        let id = |record: &Option<Record>| str::from_utf8(record.as_ref()?.cells[column?].as_ref()?).ok()?.parse().ok();
        let changed =
            |change: &Change| id(&change.new).filter(|new| change.old.is_some() && id(&change.old) != Some(*new));
        self.pass_ids(subject.table(), changes.iter().filter_map(changed).collect(), run.catalog).await
    }

    /// A child row belongs beside its parent, also if it was there before the parent.
    async fn bring_children(&mut self, subject: &Subject, changes: &[Change], run: Run<'_>) -> Result<(), SqlError> {
        for child in &subject.children {
            let (mut lookups, key) = (BTreeMap::new(), &child.subject.reference().key);
            for change in changes {
                let arrived = change.moving().map(|(_, new)| new).or(change.renewing(&[child.parent_key]));
                if let Some(new) = arrived
                    && let Some(literals) = new.literals(subject, &[child.parent_key])
                {
                    let lookup = lookups.entry(new.shard).or_insert_with(|| Lookup::by_columns(&child.subject, key));
                    lookup.add(Among::AllBut(new.shard), literals);
                }
            }
            let mut moves = Vec::new();
            for (&shard, lookup) in &lookups {
                let moved = |old: Record| Change { new: Some(Record { shard, ..old.clone() }), old: Some(old) };
                moves.extend(self.find(lookup, run).await?.into_iter().map(moved));
            }
            Box::pin(self.write_changes(&child.subject, &moves, run)).await?;
        }
        Ok(())
    }

    async fn delete_records(
        &mut self,
        subject: &Subject,
        records: impl Iterator<Item = &Record>,
        run: Run<'_>,
    ) -> Result<(), SqlError> {
        let (identity, mut lookup) = (subject.identity(), Lookup::by_identity(subject));
        for record in records {
            if subject.has_identity() {
                lookup.add_row(Among::Only(record.shard), &record.pick(&identity));
            } else {
                let condition = is_row(subject, &subject.columns(&identity), &record.pick(&identity));
                let delete = |table: &str| [format!("DELETE FROM {table} WHERE {condition} LIMIT 1")];
                self.on_copies(subject, record.shard, delete, run).await?;
            }
        }
        for (shard, condition) in lookup.conditions() {
            self.on_copies(subject, shard, |table| [format!("DELETE FROM {table} WHERE {condition}")], run).await?;
        }
        Ok(())
    }

    async fn update_record(
        &mut self,
        subject: &Subject,
        old: &Record,
        new: &Record,
        run: Run<'_>,
    ) -> Result<(), SqlError> {
        let columns = subject.definition().columns.iter().zip(old.cells.iter().zip(&new.cells));
        let written =
            columns.filter(|(column, (old, new))| !column.generated && (old != new || column.stamped_on_update));
        let settings =
            cells::list(written.map(|(column, (_, new))| {
                format!("{} = {}", quote::name(&[&column.name]), cells::literal(column, new))
            }));
        if settings.is_empty() {
            return Ok(());
        }
        let identity = subject.identity();
        let condition = is_row(subject, &subject.columns(&identity), &old.pick(&identity));
        let update = |table: &str| [format!("UPDATE {table} SET {settings} WHERE {condition} LIMIT 1")];
        self.on_copies(subject, old.shard, update, run).await
    }

    async fn insert_records(
        &mut self,
        subject: &Subject,
        records: impl Iterator<Item = &Record>,
        run: Run<'_>,
    ) -> Result<(), SqlError> {
        let (positions, mut by_shard) = (stored(subject), BTreeMap::<_, Vec<_>>::new());
        let columns = subject.columns(&positions);
        records.for_each(|record| by_shard.entry(record.shard).or_default().push(record));
        for (shard, records) in by_shard {
            let rows = || records.iter().map(|record| record.pick(&positions));
            self.on_copies(subject, shard, |table| Vec::from_iter(inserts(table, &columns, rows())), run).await?;
        }
        Ok(())
    }

    /// One at a time, so that no statement follows one that ended the transaction.
    async fn on_copies<S: IntoIterator<Item = String>>(
        &mut self,
        subject: &Subject,
        shard: ShardId,
        statements: impl Fn(&str) -> S,
        run: Run<'_>,
    ) -> Result<(), SqlError> {
        for target in subject.copies(shard, run.catalog) {
            for sql in statements(&subject.physical_name(&target, run.catalog)) {
                let mut line = self.line(&target, Access::Write, true).await?;
                line.connection().prepare_for_dml(run.get_written_database(&subject.routing, &target));
                let written = line.connection().execute(sql).await;
                written.map_err(|error| run.names(&subject.routing, &target).error(error))?;
            }
        }
        Ok(())
    }
}
