//! Fills the column that is AUTO_INCREMENT, or that the configuration gives a sequence.

use std::sync::Arc;

use shardcat_catalog::{Catalog, Column, ColumnType, Table};
use shardcat_placement::{Rule, Value};
use shardcat_plan::routing::{integer, literal_of};
use shardcat_plan::write::{InsertPlan, Rows, sequence_of};
use shardcat_sequence::{InFlight, Stride};
use shardcat_wire::{SqlError, code};

use super::keys::Columns;
use crate::Session;
use crate::run::Run;

/// The ids that a statement generated, in the order of its rows. Keep it until the rows are written.
#[derive(Default)]
pub(super) struct Generated {
    pub ids: Vec<u64>,
    /// Every row got an id, and one that no stored row can have.
    pub are_unique: bool,
    in_flight: Vec<InFlight>,
}

impl Session {
    pub(super) fn needs_id(&self, value: &Value) -> bool {
        *value == Value::Null || (*value == Value::Int(0) && !self.variables.zero_is_an_id)
    }

    /// Makes `first_id` the session's `LAST_INSERT_ID()`, and returns it.
    pub(super) fn record_generated_id(&mut self, first_id: u64) -> u64 {
        (self.facts.insert_id, self.generated_id) = (first_id, Some(first_id));
        first_id
    }

    pub(super) async fn generate_ids(
        &mut self,
        plan: &InsertPlan,
        rows: &mut Rows<'_>,
        columns: &mut Columns,
        run: Run<'_>,
    ) -> Result<Generated, SqlError> {
        let mut generated = Generated::default();
        let Some((column, values)) = columns.values.iter_mut().find(|(column, _)| Some(*column) == plan.generated)
        else {
            return Ok(generated);
        };
        let (table, definition) = (&plan.reference().table, rows.column(*column));
        let is_empty = |(row, value): (usize, &Value)| match definition.auto_increment {
            true => self.needs_id(value),
            false => *value == Value::Null || rows.omits(row, *column),
        };
        let (empty, mut row): (Vec<_>, _) = (values.iter().enumerate().map(is_empty).collect(), 0);
        for stretch in empty.chunk_by(|one, other| one == other) {
            let values = &mut values[row..][..stretch.len()];
            if stretch[0] {
                let ids = self.draw(table, definition, values.len() as u64, &mut generated.in_flight, run).await?;
                for ((value, id), row) in values.iter_mut().zip(ids).zip(row..) {
                    *value = value_of(id, definition).ok_or_else(|| too_narrow(table, definition))?;
                    rows.supply(row, *column, literal_of(value, &definition.kind));
                    generated.ids.push(id);
                }
            } else {
                let given = values.iter().filter_map(|value| integer(value)?.try_into().ok()).collect();
                self.pass_given_ids(table, given, run.catalog).await?;
            }
            row += stretch.len();
        }
        // A named sequence knows nothing of the ids that clients gave.
        generated.are_unique = generated.ids.len() == rows.count() && sequence_of(table, run.catalog).is_none();
        Ok(generated)
    }

    /// As [`Self::pass_ids`], after the inserts that are under way with some of these ids.
    pub(super) async fn pass_given_ids(
        &self,
        table: &Arc<Table>,
        mut given: Vec<u64>,
        catalog: &Catalog,
    ) -> Result<(), SqlError> {
        given.sort_unstable();
        self.worker.shared.control.sequences.auto_increment(table).wait_for_inserts(&given).await;
        self.pass_ids(table, given, catalog).await
    }

    /// Keeps every proxy from generating values that a statement is about to store in the AUTO_INCREMENT column.
    pub(super) async fn pass_ids(
        &self,
        table: &Arc<Table>,
        given: Vec<u64>,
        catalog: &Catalog,
    ) -> Result<(), SqlError> {
        let is_spread = !matches!(table.layout.rule, Rule::Single) || table.layout.shards[0].copies.len() > 1;
        let is_counted = is_spread && sequence_of(table, catalog).is_none();
        let Some(column) = auto_column(table).filter(|_| is_counted && !given.is_empty()) else {
            return Ok(());
        };
        let counter = self.worker.shared.control.sequences.auto_increment(table);
        match counter.pass(table, given, largest_id(column).unwrap_or(u64::MAX)).await {
            // Equal ids meet on one shard, which refuses the second, so the other shards need not depend on the counter's.
            Err(_) if is_placed_by(table, column, catalog) => Ok(()),
            other => other.map_err(|error| no_ids(table, error)),
        }
    }

    /// After DDL, ids go on from the shards' own counters. `table` is as it was before.
    pub(super) async fn restart_ids(&self, table: &Table) -> Result<(), SqlError> {
        let restarted = self.worker.shared.control.sequences.auto_increment(table).restart().await;
        restarted.or_else(|error| auto_column(table).map_or(Ok(()), |_| Err(no_ids(table, error))))
    }

    async fn draw(
        &self,
        table: &Arc<Table>,
        column: &Column,
        count: u64,
        in_flight: &mut Vec<InFlight>,
        run: Run<'_>,
    ) -> Result<impl Iterator<Item = u64> + use<>, SqlError> {
        let (sequences, stride) = (&self.worker.shared.control.sequences, self.stride(run.catalog));
        let max = largest_id(column).ok_or_else(|| {
            SqlError::unsupported(format_args!("generating ids of type {}", column.declared_type), "use an integer")
        })?;
        let wanted = shardcat_sequence::Run { count, stride };
        let first = match sequence_of(table, run.catalog) {
            Some(bound) => async { sequences.named(&bound.name)?.take_run(wanted).await }.await,
            None => sequences
                .auto_increment(table)
                .take(table, wanted, max)
                .await
                .map(|ids| in_flight.push_mut(ids).first()),
        };
        let first = first.map_err(|error| no_ids(table, error))?;
        if first + (count - 1) * stride.increment > max {
            return Err(too_narrow(table, column));
        }
        Ok((0..count).map(move |position| first + position * stride.increment))
    }

    fn stride(&self, catalog: &Catalog) -> Stride {
        let (increment, offset) = catalog.server().auto_increment;
        let own =
            |name, global: u64| self.variables.settings.get(name).and_then(|it| it.parse().ok()).unwrap_or(global);
        Stride {
            increment: own("auto_increment_increment", increment).max(1),
            offset: own("auto_increment_offset", offset),
        }
    }
}

fn auto_column(table: &Table) -> Option<&Column> {
    table.definition.as_ref()?.columns.iter().find(|column| column.auto_increment)
}

fn is_placed_by(table: &Table, column: &Column, catalog: &Catalog) -> bool {
    let configured = catalog.config.schemas[&table.schema].tables.get(&table.name.to_lowercase());
    let is_key = |key: &[String]| matches!(key, [only] if *only == column.name.to_lowercase());
    let placement = configured.filter(|_| !table.misplaced).map(|configured| &configured.placement);
    matches!(placement, Some(shardcat_config::Placement::Sharded(sharding)) if is_key(&sharding.key))
}

fn largest_id(column: &Column) -> Option<u64> {
    let of_digits = |digits: u64| 10u64.checked_pow(digits.min(20) as u32).map_or(u64::MAX, |limit| limit - 1);
    match column.kind {
        ColumnType::Integer { max, .. } => max.try_into().ok(),
        ColumnType::Decimal { precision, scale: 0 } => Some(of_digits(precision.into())),
        ColumnType::Text { length, .. } => Some(of_digits(length)),
        _ => None,
    }
}

fn value_of(id: u64, column: &Column) -> Option<Value> {
    match column.kind {
        ColumnType::Integer { .. } => Some(i64::try_from(id).map_or(Value::Uint(id), Value::Int)),
        _ => column.kind.value(Some(id.to_string().as_bytes())),
    }
}

fn too_narrow(table: &Table, column: &Column) -> SqlError {
    SqlError::own(
        code::UNKNOWN,
        format_args!("`{}` has run out of ids; widen its column `{}`", table.name, column.name),
    )
}

fn no_ids(table: &Table, error: impl std::fmt::Display) -> SqlError {
    SqlError::own(code::UNKNOWN, format_args!("cannot keep the ids of `{}`: {error:#}", table.name))
}
