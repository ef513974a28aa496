//! The values of a row that the driver has read, for SQL, for a partition function and for messages.

use anyhow::{Context, Result};
use mysql_async::Row;
use shardcat_catalog::Column;
pub use shardcat_catalog::cells::{Cell, digest, equals, exact, exact_list, identity, insert, literal, stored_columns};
use shardcat_placement::Value;

use crate::backend::sql;

pub fn cells(row: Row) -> Vec<Cell> {
    let bytes = |value| if let mysql_async::Value::Bytes(bytes) = value { Some(bytes) } else { None };
    row.unwrap().into_iter().map(bytes).collect()
}

/// A key column, selected by its plain name in the server's default time zone, as a partition function takes it.
pub fn key_value(column: &Column, cell: &Cell) -> Result<Value> {
    column.kind.value(cell.as_deref()).with_context(|| {
        format!(
            "cannot read {} in column {} as {}",
            show(std::slice::from_ref(cell)),
            column.name,
            column.declared_type
        )
    })
}

/// For messages.
pub fn show(cells: &[Cell]) -> String {
    let one = |cell: &Cell| match cell.as_deref().map(|bytes| (bytes, str::from_utf8(bytes))) {
        None => "NULL".to_owned(),
        Some((_, Ok(text))) if !text.contains(char::is_control) => text.chars().take(60).collect(),
        Some((bytes, _)) => sql::bytes(&bytes[..bytes.len().min(30)]),
    };
    match cells {
        [only] => one(only),
        _ => format!("({})", sql::list(cells.iter().map(one))),
    }
}
