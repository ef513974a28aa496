//! Carries values out of one server and into another without loss.

use shardcat_sql::quote;

use crate::{Column, ColumnType, Definition};

/// A value as the text protocol gives it.
pub type Cell = Option<Vec<u8>>;

/// Stores whatever a table may already hold: zero and invalid dates, an ENUM's error value, and an id of 0.
pub const LENIENT_MODE: &str = "'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES'";

/// Selects a column so that [`literal`] can write it back.
pub fn exact(column: &Column) -> String {
    let (before, after) = exact_around(&column.kind);
    format!("{before}{}{after}", quote::name(&[&column.name]))
}

/// What [`exact`] puts around a value. Plain text would round a FLOAT, convert a character set, confuse an ENUM's empty
/// member with its error value, and repeat an hour of TIMESTAMPs each autumn.
pub fn exact_around(kind: &ColumnType) -> (&'static str, &'static str) {
    match kind {
        ColumnType::Float | ColumnType::Double => ("", " * 1e0"),
        ColumnType::Enum | ColumnType::Set | ColumnType::Bit => ("CAST(", " + 0 AS UNSIGNED)"),
        ColumnType::Text { .. } => ("CAST(", " AS BINARY)"),
        ColumnType::Timestamp { .. } => ("UNIX_TIMESTAMP(", ")"),
        _ => ("", ""),
    }
}

/// For a session in UTC. It is ASCII, and means the same under every `sql_mode`.
pub fn literal(column: &Column, cell: &Cell) -> String {
    let Some(bytes) = cell else { return "NULL".to_owned() };
    let only = |allowed: &[u8]| bytes.iter().all(|byte| byte.is_ascii_digit() || allowed.contains(byte));
    let plain = || String::from_utf8_lossy(bytes);
    let text = || if only(b"-:. ") { format!("'{}'", plain()) } else { quote::string(bytes, "utf8mb4") };
    let number = |suffix: &str| if only(b"+-.e") { format!("{}{suffix}", plain()) } else { text() };
    match &column.kind {
        ColumnType::Text { charset, collation, .. } => {
            format!("CONVERT({} USING `{charset}`) COLLATE `{collation}`", quote::string(bytes, "binary"))
        }
        ColumnType::Timestamp { .. } if plain().parse() == Ok(0.0) => "'0000-00-00 00:00:00'".to_owned(),
        ColumnType::Timestamp { .. } => format!("FROM_UNIXTIME({})", number("")),
        ColumnType::Float | ColumnType::Double if !bytes.contains(&b'e') => number("e0"),
        ColumnType::Date | ColumnType::DateTime { .. } | ColumnType::Time | ColumnType::Json => text(),
        ColumnType::Other if ["uuid", "inet4", "inet6"].contains(&column.declared_type.as_str()) => text(),
        ColumnType::Binary { .. } | ColumnType::Other => quote::string(bytes, "binary"),
        _ => number(""),
    }
}

pub fn list(parts: impl Iterator<Item = String>) -> String {
    parts.collect::<Vec<_>>().join(", ")
}

pub fn exact_list(columns: &[&Column]) -> String {
    list(columns.iter().map(|column| exact(column)))
}

/// A condition that an index on `columns` can serve. It compares text by its collation.
pub fn equals<'a>(columns: &[&Column], cells: impl IntoIterator<Item = &'a Cell>) -> String {
    let term =
        |(column, cell): (&&Column, _)| format!("{} <=> {}", quote::name(&[&column.name]), literal(column, cell));
    columns.iter().zip(cells).map(term).collect::<Vec<_>>().join(" AND ")
}

pub fn insert(table: &str, columns: &[&Column], rows: &[Vec<Cell>]) -> String {
    let names = list(columns.iter().map(|column| quote::name(&[&column.name])));
    let values = |row: &Vec<Cell>| list(columns.iter().zip(row).map(|(column, cell)| literal(column, cell)));
    format!("INSERT INTO {table} ({names}) VALUES {}", list(rows.iter().map(|row| format!("({})", values(row)))))
}

/// An expression that is the same for two rows only if their `columns` hold the same bytes.
pub fn digest(columns: &[&Column]) -> String {
    // Hashing the column itself is exact for text, and unlike a CAST is not limited by max_allowed_packet.
    let source = |column: &Column| match column.kind {
        ColumnType::Text { .. } => quote::name(&[&column.name]),
        _ => exact(column),
    };
    let parts = columns.iter().map(|column| format!("IFNULL(SHA2({}, 224), '-')", source(column)));
    format!("SHA2(CONCAT({}), 224)", list(parts))
}

pub fn stored_columns(definition: &Definition) -> Vec<&Column> {
    definition.columns.iter().filter(|column| !column.generated).collect()
}

/// The positions of the primary key's columns, or else of a unique key that holds no NULL.
pub fn identifying(definition: &Definition) -> Option<&[usize]> {
    let whole = definition.unique_keys.iter().filter(|key| !key.partial || key.name == "PRIMARY");
    whole.map(|key| &key.columns[..]).find(|key| key.iter().all(|&position| !definition.columns[position].nullable))
}

/// The [`identifying`] columns.
pub fn identity(definition: &Definition) -> Option<Vec<&Column>> {
    Some(identifying(definition)?.iter().map(|&position| &definition.columns[position]).collect())
}
