//! Reads a row of `information_schema.columns`, in either server's manner.

use mysql_async::prelude::FromRow;
use mysql_async::{FromRowError, Row};
use shardcat_catalog::{Column, ColumnType};

use super::sql;

pub const SELECTED: &str = "table_schema, table_name, ordinal_position, column_name, column_type, collation_name, \
    is_nullable, extra, column_default";

pub struct ColumnRow {
    pub database: String,
    pub table: String,
    pub position: u64,
    column: Column,
    extra: String,
}

impl FromRow for ColumnRow {
    fn from_row_opt(row: Row) -> Result<Self, FromRowError> {
        let optional = |at: usize| Some(String::from_utf8_lossy(&row.get::<Option<Vec<u8>>, _>(at)??).into_owned());
        let text = |at: usize| optional(at).unwrap_or_default();
        let column =
            Column { default: optional(8), ..Column::new(text(3), text(4), &text(5), text(6) == "YES", &text(7)) };
        let position = text(2).parse().unwrap_or(0);
        Ok(Self { database: text(0), table: text(1), position, column, extra: text(7).to_lowercase() })
    }
}

impl ColumnRow {
    /// MariaDB reports a default as SQL. MySQL reports a literal's bare value, and escapes an expression once more.
    pub fn into_column(self, mariadb: bool) -> Column {
        let Self { mut column, extra, .. } = self;
        column.default = column.default.take().and_then(|default| match column.kind {
            _ if mariadb && default == "NULL" => None,
            // Both servers show `?` for what utf8mb3 cannot hold, and may cut bytes at a zero.
            ColumnType::Text { .. } if default.contains('?') => Some(format!("DEFAULT({})", sql::name(&column.name))),
            ColumnType::Binary { .. } => Some(format!("DEFAULT({})", sql::name(&column.name))),
            _ if mariadb => Some(default),
            _ if extra.contains("default_generated") => Some(unescape(&default)),
            ColumnType::Integer { .. } | ColumnType::Decimal { .. } | ColumnType::Float | ColumnType::Double => {
                Some(default)
            }
            ColumnType::Bit => Some(default),
            _ => Some(sql::text(&default)),
        });
        column
    }
}

fn unescape(text: &str) -> String {
    let mut characters = text.chars();
    std::iter::from_fn(|| characters.next().and_then(|next| if next == '\\' { characters.next() } else { Some(next) }))
        .collect()
}
