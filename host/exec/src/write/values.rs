//! Reads a query's result in order to write it, and gives its values back as SQL.

use std::io;
use std::task::{Context, Poll};

use shardcat_catalog::{Catalog, Column, ColumnType};
use shardcat_sql::quote;
use shardcat_wire::{ColumnDefinition, ColumnFlags, ColumnType as Wire, Outcome, ResultColumn, SqlError};

use super::record::{CELL_OVERHEAD, MAX_BYTES, too_much};
use crate::sink::Collector;
use crate::{Session, Sink};

const BINARY_COLLATION: u16 = 63;
/// MariaDB lists its UCA 14 collations without ids. These are those of utf8mb3 and utf8mb4.
const UCA_14_COLLATIONS: std::ops::Range<u16> = 0x800..0xA00;
/// Bad values, division by zero and overflow: a query only warns of them, but a strict write fails.
const STRICT_ERRORS: [(&[u8], &[u8; 5]); 5] =
    [(b"1292", b"22007"), (b"1365", b"22012"), (b"1411", b"HY000"), (b"1441", b"22008"), (b"1264", b"22003")];

pub(super) struct Reading {
    keeps: fn(&[u8]) -> bool,
    pub result: Collector,
    pub warnings: u16,
    size: usize,
}

impl Session {
    /// Strings come in their own character sets.
    pub(super) async fn read_for_write(&mut self, sql: &[u8], is_strict: bool) -> Result<Reading, SqlError> {
        let (mut reading, earlier) = (Reading::keeping(|_| true), self.diagnostics.fresh.len());
        let results = self.override_setting("character_set_results", "NULL");
        let outcome = self.run_nested(sql, &mut reading).await;
        self.restore(results);
        reading.warnings = outcome?.warnings;
        let fatal = self.diagnostics.fresh[earlier..].iter().filter(|_| is_strict).find_map(|entry| {
            let (_, state) = STRICT_ERRORS.iter().find(|(code, _)| *code == entry.code && entry.level == b"Warning")?;
            let code = str::from_utf8(&entry.code).ok()?.parse().ok()?;
            Some(SqlError { code, state: **state, message: entry.message.clone() })
        });
        match fatal.or((reading.size > MAX_BYTES).then(too_much)) {
            Some(error) => {
                self.diagnostics.fresh.truncate(earlier);
                Err(error)
            }
            None => Ok(reading),
        }
    }
}

impl Reading {
    pub fn keeping(keeps: fn(&[u8]) -> bool) -> Self {
        Self { keeps, result: Collector::default(), warnings: 0, size: 0 }
    }

    pub fn formats(&self) -> Vec<ResultColumn> {
        self.result.columns().map(|column| column.format).collect()
    }
}

impl Sink for Reading {
    fn begin(&mut self, _: usize) {}

    fn column(&mut self, definition: &ColumnDefinition<'_>) {
        self.result.column(definition);
    }

    fn end_columns(&mut self, _: &Outcome) {}

    /// Past the limit it reads on, since a connection in the middle of a reply would cost the transaction.
    fn row(&mut self, row: &[u8]) -> bool {
        if !(self.keeps)(row) {
            return false;
        }
        self.size += row.len() + CELL_OVERHEAD;
        self.size <= MAX_BYTES && self.result.row(row)
    }

    fn end_result(&mut self, _: &Outcome) {}

    fn poll_drain(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

/// A plain column that takes NULL.
pub(super) fn column(name: String, kind: ColumnType, declared_type: String) -> Column {
    Column {
        name,
        kind,
        declared_type,
        nullable: true,
        default: None,
        auto_increment: false,
        generated: false,
        stamped_on_update: false,
        invisible: false,
    }
}

/// A column that holds any value of a result's.
pub(super) fn column_for(format: ResultColumn, catalog: &Catalog) -> Result<Column, SqlError> {
    let (decimals, scale) = (format.decimals.min(6), format.decimals.min(30));
    let (kind, declared) = match format.kind {
        Wire::MYSQL_TYPE_NEWDECIMAL | Wire::MYSQL_TYPE_DECIMAL => {
            (ColumnType::Decimal { precision: 65, scale }, format!("DECIMAL(65, {scale})"))
        }
        Wire::MYSQL_TYPE_FLOAT => (ColumnType::Float, "FLOAT".into()),
        Wire::MYSQL_TYPE_DOUBLE => (ColumnType::Double, "DOUBLE".into()),
        Wire::MYSQL_TYPE_DATE | Wire::MYSQL_TYPE_NEWDATE => (ColumnType::Date, "DATE".into()),
        Wire::MYSQL_TYPE_DATETIME => (ColumnType::DateTime { decimals }, format!("DATETIME({decimals})")),
        Wire::MYSQL_TYPE_TIMESTAMP => (ColumnType::Timestamp { decimals }, format!("TIMESTAMP({decimals})")),
        Wire::MYSQL_TYPE_TIME => (ColumnType::Time, format!("TIME({decimals})")),
        Wire::MYSQL_TYPE_YEAR => (ColumnType::Year, "YEAR".into()),
        Wire::MYSQL_TYPE_BIT => (ColumnType::Bit, format!("BIT({})", format.length.clamp(1, 64))),
        Wire::MYSQL_TYPE_JSON => (ColumnType::Json, "JSON".into()),
        kind if kind.is_numeric_type() && format.flags.contains(ColumnFlags::UNSIGNED_FLAG) => {
            (ColumnType::Integer { min: 0, max: u64::MAX.into() }, "BIGINT UNSIGNED".into())
        }
        kind if kind.is_numeric_type() => {
            (ColumnType::Integer { min: i64::MIN.into(), max: i64::MAX.into() }, "BIGINT".into())
        }
        _ if format.collation == BINARY_COLLATION => {
            (ColumnType::Binary { length: u32::MAX.into(), fixed: false }, "LONGBLOB".into())
        }
        _ => {
            let (collation, charset) = match catalog.server().collations.get(&format.collation) {
                Some(names) => names.clone(),
                None if UCA_14_COLLATIONS.contains(&format.collation) => {
                    ("utf8mb4_uca1400_ai_ci".into(), "utf8mb4".into())
                }
                None => {
                    let what = format_args!("writing text of collation {} across shards", format.collation);
                    return Err(SqlError::unsupported(what, "convert it to utf8mb4 in the query"));
                }
            };
            (ColumnType::Text { charset, collation, length: u32::MAX.into(), fixed: false }, "LONGTEXT".into())
        }
    };
    Ok(column(String::new(), kind, declared))
}

pub(super) fn takes_number(target: Option<&ColumnType>) -> bool {
    matches!(
        target,
        Some(ColumnType::Integer { .. } | ColumnType::Decimal { .. } | ColumnType::Float | ColumnType::Double)
    )
}

/// Whether the text of a value loses something that the target would take: a FLOAT's last digits, or a member's number.
pub(super) fn is_lossy(format: ResultColumn, target: Option<&ColumnType>) -> bool {
    let is_member = format.flags.intersects(ColumnFlags::ENUM_FLAG | ColumnFlags::SET_FLAG);
    (is_member && takes_number(target))
        || (format.kind == Wire::MYSQL_TYPE_FLOAT && !target.is_some_and(ColumnType::is_string))
}

/// A value as the session printed it, as SQL that means the same to `target`, or in an expression if there is none.
pub(super) fn literal(source: &Column, cell: Option<&[u8]>, target: Option<&ColumnType>) -> String {
    use ColumnType::{Date, DateTime, Timestamp};
    let Some(bytes) = cell else { return "NULL".into() };
    let text = || String::from_utf8_lossy(bytes);
    match (&source.kind, target) {
        (ColumnType::Text { charset, collation, .. }, None) => {
            format!("{} COLLATE `{collation}`", quote::string(bytes, charset))
        }
        (ColumnType::Text { charset, .. }, _) => quote::string(bytes, charset),
        (ColumnType::Json, None) => format!("CAST({} AS JSON)", quote::string(bytes, "utf8mb4")),
        (ColumnType::Json, _) => quote::string(bytes, "utf8mb4"),
        (ColumnType::Binary { .. }, _) => quote::string(bytes, "binary"),
        (ColumnType::Bit, Some(target)) if target.is_string() => quote::string(bytes, "binary"),
        (ColumnType::Bit, _) => bytes.iter().fold(0, |bits, &byte| bits << 8 | u64::from(byte)).to_string(),
        (_, Some(ColumnType::Text { .. } | ColumnType::Binary { .. }))
        | (Date | DateTime { .. } | Timestamp { .. }, Some(Date | DateTime { .. } | Timestamp { .. }))
        | (ColumnType::Time, Some(ColumnType::Time)) => format!("'{}'", text()),
        (Date | DateTime { .. } | Timestamp { .. } | ColumnType::Time, _) => {
            format!("CAST('{}' AS {})", text(), source.declared_type.replace("TIMESTAMP", "DATETIME"))
        }
        (ColumnType::Float | ColumnType::Double, _) if !bytes.contains(&b'e') => format!("{}e0", text()),
        _ => text().into_owned(),
    }
}
