//! A stored row, held exactly.

use shardcat_catalog::cells::{self, Cell};
use shardcat_catalog::{Column, ColumnType};
use shardcat_placement::{ShardId, Value};
use shardcat_plan::write::Subject;
use shardcat_sql::quote;
use shardcat_wire::{SqlError, code};

/// What one statement may read in order to write it.
pub(super) const MAX_BYTES: usize = 256 << 20;
/// About what a cell takes in memory besides its bytes.
pub(super) const CELL_OVERHEAD: usize = 40;

#[derive(Clone, Debug)]
pub(super) struct Record {
    pub shard: ShardId,
    /// One for each of the table's columns.
    pub cells: Vec<Cell>,
    /// The shard key, as a partition function takes it.
    pub key: Vec<Value>,
}

/// An insertion, a deletion or an update.
pub(super) struct Change {
    pub old: Option<Record>,
    pub new: Option<Record>,
}

impl Record {
    /// What to select, in a session whose results are not converted.
    pub fn selected(subject: &Subject) -> String {
        // Unlike a CAST, the column itself is not limited by max_allowed_packet.
        let whole = |column: &Column| match column.kind {
            ColumnType::Text { .. } => quote::name(&[&column.name]),
            _ => cells::exact(column),
        };
        cells::list(subject.definition().columns.iter().map(whole).chain(subject.key_readings("")))
    }

    pub fn read<'a>(
        subject: &Subject,
        shard: ShardId,
        row: &mut impl Iterator<Item = Option<&'a [u8]>>,
    ) -> Result<Self, SqlError> {
        Ok(Self { shard, cells: take_cells(row, subject.definition().columns.len()), key: take_key(subject, row)? })
    }

    pub fn pick(&self, columns: &[usize]) -> Vec<Cell> {
        columns.iter().map(|&column| self.cells[column].clone()).collect()
    }

    /// None if one of them is NULL, and so equals nothing.
    pub fn literals(&self, subject: &Subject, columns: &[usize]) -> Option<Vec<String>> {
        let literal = |&column: &usize| {
            let cell = &self.cells[column];
            cell.is_some().then(|| cells::literal(&subject.definition().columns[column], cell))
        };
        columns.iter().map(literal).collect()
    }
}

impl Change {
    /// The new row, if these columns have values that the old one had not.
    pub fn renewing(&self, columns: &[usize]) -> Option<&Record> {
        let differs = |old: &Record, new: &Record| columns.iter().any(|&column| old.cells[column] != new.cells[column]);
        self.new.as_ref().filter(|new| self.old.as_ref().is_none_or(|old| differs(old, new)))
    }

    /// The old row and the new, if they are on different shards.
    pub fn moving(&self) -> Option<(&Record, &Record)> {
        self.old.as_ref().zip(self.new.as_ref()).filter(|(old, new)| old.shard != new.shard)
    }

    /// The old row and the new, if they are on one shard.
    pub fn staying(&self) -> Option<(&Record, &Record)> {
        self.old.as_ref().zip(self.new.as_ref()).filter(|(old, new)| old.shard == new.shard)
    }
}

pub(super) fn take_cells<'a>(row: &mut impl Iterator<Item = Option<&'a [u8]>>, count: usize) -> Vec<Cell> {
    row.take(count).map(|cell| cell.map(<[u8]>::to_vec)).collect()
}

pub(super) fn take_key<'a>(
    subject: &Subject,
    row: &mut impl Iterator<Item = Option<&'a [u8]>>,
) -> Result<Vec<Value>, SqlError> {
    let value = |column: &Column| {
        let unreadable = || SqlError::own(code::UNKNOWN, format_args!("cannot read the shard key `{}`", column.name));
        row.next().and_then(|cell| column.kind.value(cell)).ok_or_else(unreadable)
    };
    subject.columns(&subject.reference().key).into_iter().map(value).collect()
}

/// INSERT statements of a bounded size.
pub(super) fn inserts<'a>(
    table: &'a str,
    columns: &'a [&Column],
    mut rows: impl Iterator<Item = Vec<Cell>> + 'a,
) -> impl Iterator<Item = String> + 'a {
    std::iter::from_fn(move || {
        let (mut batch, mut size) = (Vec::new(), 0);
        while size < shardcat_thresholds::get().write_batch_bytes
            && let Some(row) = rows.next()
        {
            size += row.iter().map(|cell| cell.as_ref().map_or(0, Vec::len) + CELL_OVERHEAD).sum::<usize>();
            batch.push(row);
        }
        (!batch.is_empty()).then(|| cells::insert(table, columns, &batch))
    })
}

/// The positions of the columns that an INSERT can give.
pub(super) fn stored(subject: &Subject) -> Vec<usize> {
    let columns = &subject.definition().columns;
    (0..columns.len()).filter(|&position| !columns[position].generated).collect()
}

pub(super) fn too_much() -> SqlError {
    let message = format_args!(
        "a write across shards may read {} MB of rows; split the statement by a range of keys, or by LIMIT",
        MAX_BYTES >> 20
    );
    SqlError::own(code::USER_LIMIT, message)
}
