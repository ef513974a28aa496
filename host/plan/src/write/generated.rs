//! The column that gets an id when an INSERT gives it none.

use shardcat_catalog::{Catalog, Table};
use shardcat_config::TableSequence;
use shardcat_wire::{SqlError, code};

use crate::routing::Reference;

pub fn sequence_of<'a>(table: &Table, catalog: &'a Catalog) -> Option<&'a TableSequence> {
    catalog.config.schemas.get(&table.schema)?.tables.get(&table.name.to_lowercase())?.sequence.as_ref()
}

pub(super) fn generated_column(reference: &Reference, catalog: &Catalog) -> Result<Option<usize>, SqlError> {
    let definition = reference.definition();
    let declared = definition.columns.iter().position(|column| column.auto_increment);
    let Some(TableSequence { name, column }) = sequence_of(&reference.table, catalog) else { return Ok(declared) };
    let problem = match column.as_ref().map_or(declared, |column| definition.position(column)) {
        Some(filled) if declared.is_none_or(|declared| declared == filled) => return Ok(Some(filled)),
        Some(_) => "has another column that is AUTO_INCREMENT",
        None => "lacks that column",
    };
    let (table, column) = (&reference.table.name, column.as_deref().unwrap_or("the AUTO_INCREMENT column"));
    let fix = "correct `sequence_column`, or Mycat's `primaryKey`";
    Err(SqlError::own(code::UNKNOWN, format_args!("sequence {name} fills {column}, but `{table}` {problem}; {fix}")))
}
