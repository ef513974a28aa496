//! The SQL that makes and fills a temporary table. It copies the types, defaults and indexes of the columns that it
//! stands in for, so that a server describes, compares and finds them as it would the originals.

use std::collections::BTreeSet;

use shardcat_catalog::{Column, ColumnType, cells};
use shardcat_plan::gather::{Carried, Form, Input, Role};
use shardcat_plan::routing::Routing;
use shardcat_sql::quote;
use shardcat_wire::{Cells, ColumnType as WireType, SqlError};

use super::Fetched;
use super::blueprint::{Blueprint, Index};
use crate::decimal::{MAX_DIGITS, count_digits};

/// What SUM adds to a decimal's precision.
const SUM_DIGITS: usize = 22;
/// The column that MariaDB's CREATE ... SELECT fills. It would damage the definition of an ENUM or SET.
const UNLOGGED: &str = "_shardcat_unlogged";

pub(super) struct StandIn<'a> {
    pub input: &'a Input,
    pub fetched: &'a Fetched,
    pub routing: &'a Routing,
    /// The statement only joins, filters and sorts.
    pub is_plain: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Build {
    Faithful,
    /// On disk, with no unique key but a row number: for shards whose keys clash, and for servers that limit MEMORY
    /// tables or require a primary key.
    Tolerant,
}

impl StandIn<'_> {
    pub fn rows(&self) -> &[Vec<u8>] {
        self.fetched.rows.as_deref().unwrap_or_default()
    }

    /// The column that this one copies, its position in its table, and that table's blueprint.
    fn origin(&self, carried: &Carried) -> Option<(&Column, usize, &Blueprint)> {
        let (reference, position) = carried.place()?;
        let nth = self.input.references.iter().position(|&known| known == reference)?;
        Some((carried.origin(self.routing)?.1, position, &self.fetched.blueprints[nth]))
    }

    pub fn create(&self, table: &str, build: Build, mariadb: bool) -> String {
        let indexes = self.indexes();
        let keyed = if build == Build::Faithful { &indexes[..] } else { &[] };
        let mut items: Vec<_> = (0..self.input.columns.len()).map(|at| self.column(at, keyed)).collect();
        items.extend(
            (build == Build::Tolerant).then(|| "_shardcat_row BIGINT AUTO_INCREMENT INVISIBLE PRIMARY KEY".into()),
        );
        let table_columns = &self.routing.references[self.input.references[0]].definition().columns;
        // An index keeps its other columns, empty, because a column's flags tell its place in an index.
        let parts = indexes.iter().flat_map(|index| &index.parts).map(|&(position, _)| position);
        for position in parts.filter(|&position| !self.carries(position)).collect::<BTreeSet<_>>() {
            let Column { name, invisible, .. } = &table_columns[position];
            items.push(format!("{} TINYINT NULL{}", quote::name(&[name]), if *invisible { " INVISIBLE" } else { "" }));
        }
        items.extend(mariadb.then(|| format!("{UNLOGGED} TINYINT NULL INVISIBLE")));
        for index in &indexes {
            let kind = match index.is_unique && build == Build::Faithful {
                true if index.name == "PRIMARY" => "PRIMARY KEY",
                true => "UNIQUE KEY",
                false => "KEY",
            };
            let part = |(position, prefix): &(usize, Option<String>)| {
                let prefix = prefix.as_ref().filter(|_| self.carries(*position));
                quote::name(&[&table_columns[*position].name])
                    + &prefix.map_or(String::new(), |length| format!("({length})"))
            };
            items.push(format!("{kind} USING BTREE ({})", cells::list(index.parts.iter().map(part))));
        }
        // A server folds a MEMORY table of at most one row into constants, and MariaDB then gets DISTINCT with an
        // OFFSET, and some aggregates and subqueries, wrong.
        let is_safe = build == Build::Faithful && (self.is_plain || self.rows().len() > 1);
        let engine = if is_safe && self.fits_memory(indexes.len()) { "MEMORY" } else { "InnoDB" };
        let mut sql = format!("CREATE TEMPORARY TABLE {table} ({}) ENGINE = {engine}", items.join(", "));
        if mariadb {
            // An unsafe function keeps the table and its rows out of a binary log in MIXED format.
            sql += &format!(" SELECT NULL AS {UNLOGGED} FROM DUAL WHERE UUID() IS NULL");
        }
        sql
    }

    fn carries(&self, position: usize) -> bool {
        self.input.columns.iter().any(|carried| carried.place().is_some_and(|(_, own)| own == position))
    }

    fn indexes(&self) -> Vec<&Index> {
        if matches!(self.input.form, Form::Groups) {
            return Vec::new();
        }
        let columns = &self.routing.references[self.input.references[0]].definition().columns;
        let is_of_use = |index: &&Index| {
            let carried = || index.parts.iter().filter(|(position, _)| self.carries(*position));
            carried().next().is_some()
                && carried().all(|(position, prefix)| {
                    prefix.is_some() || width(&columns[*position]).is_some_and(|bytes| bytes <= 3072)
                })
        };
        self.fetched.blueprints[0].indexes.iter().filter(is_of_use).collect()
    }

    fn fits_memory(&self, indexes: usize) -> bool {
        let widths = self
            .input
            .columns
            .iter()
            .map(|carried| self.origin(carried).map_or(Some(32), |(column, ..)| width(column)));
        let row = widths.sum::<Option<u64>>().map(|bytes| (bytes + 48) * (1 + indexes as u64));
        row.is_some_and(|row| {
            row * self.rows().len() as u64 <= shardcat_thresholds::get().gather_memory_table_bytes as u64
        })
    }

    fn column(&self, at: usize, indexes: &[&Index]) -> String {
        let carried = &self.input.columns[at];
        let name = quote::name(&[&carried.name]);
        let Some((column, position, blueprint)) = self.origin(carried) else {
            return format!(
                "{name} {} NULL",
                if carried.role == Role::Count { "BIGINT".into() } else { self.sum_type(at) }
            );
        };
        let mut sql = format!("{name} {}", column.declared_type);
        let collation = match &column.kind {
            ColumnType::Text { collation, .. } => Some(collation),
            _ => blueprint.collations.get(&position),
        };
        sql.extend(collation.map(|collation| format!(" COLLATE {}", quote::name(&[collation]))));
        sql += if column.nullable || carried.is_padded { " NULL" } else { " NOT NULL" };
        let decimals = match column.kind {
            ColumnType::DateTime { decimals } | ColumnType::Timestamp { decimals } => Some(decimals),
            _ => None,
        };
        match (&column.default, decimals) {
            (Some(default), Some(decimals)) if default.to_lowercase().starts_with("current_timestamp") => {
                sql += &format!(" DEFAULT CURRENT_TIMESTAMP({decimals})")
            }
            (Some(default), _) if !default.contains('(') && width(column).is_some() => {
                sql += &format!(" DEFAULT {default}")
            }
            _ => {}
        }
        sql.extend(
            decimals
                .filter(|_| column.stamped_on_update)
                .map(|decimals| format!(" ON UPDATE CURRENT_TIMESTAMP({decimals})")),
        );
        if column.auto_increment && indexes.iter().any(|index| index.parts[0].0 == position) {
            sql += " AUTO_INCREMENT";
        }
        if column.invisible && !matches!(self.input.form, Form::Groups) {
            sql += " INVISIBLE";
        }
        if blueprint.documents.contains(&position) {
            sql += &format!(" CHECK (json_valid({name}))");
        }
        sql
    }

    /// As narrow as the sums allow, so that their sum has the type that the shards' have.
    fn sum_type(&self, at: usize) -> String {
        let format = self.fetched.formats[at];
        if format.kind != WireType::MYSQL_TYPE_NEWDECIMAL {
            return format.fixed_decimals().map_or("DOUBLE".into(), |decimals| format!("DOUBLE(255, {decimals})"));
        }
        let scale = usize::from(format.decimals);
        let widest = self.rows().iter().filter_map(|row| Cells::new(row).nth(at)?).map(count_digits).max().unwrap_or(1);
        let usual = (format.length as usize).saturating_sub(1 + scale.min(1) + SUM_DIGITS);
        format!("DECIMAL({}, {scale})", usual.max(widest).max(scale).min(MAX_DIGITS))
    }

    /// The columns that are filled.
    pub fn column_list(&self) -> String {
        cells::list(self.input.columns.iter().map(|carried| quote::name(&[&carried.name])))
    }

    /// Takes as many of `rows` as make a statement of about `size` bytes.
    pub fn insert(&self, table: &str, rows: &mut &[Vec<u8>], size: usize) -> Result<Vec<u8>, SqlError> {
        let origins: Vec<_> = self.input.columns.iter().map(|carried| carried.origin(self.routing)).collect();
        let mut sql = format!("INSERT INTO {table} ({}) VALUES ", self.column_list()).into_bytes();
        let mut separator = &b"("[..];
        while let Some(row) = rows.split_off_first() {
            for (cell, origin) in Cells::new(row).zip(&origins) {
                sql.extend_from_slice(std::mem::replace(&mut separator, b","));
                push_value(&mut sql, origin.map(|(_, column)| column), cell)?;
            }
            sql.push(b')');
            separator = b",(";
            if rows.first().is_some_and(|next| sql.len() + 2 * next.len() > size) {
                break;
            }
        }
        Ok(sql)
    }
}

/// The bytes that a value takes in a MEMORY table. None if such a table cannot hold it.
fn width(column: &Column) -> Option<u64> {
    match column.kind {
        ColumnType::Json | ColumnType::Other => None,
        ColumnType::Text { .. } | ColumnType::Binary { .. } if !column.declared_type.contains('(') => None,
        ColumnType::Text { length, .. } => Some(4 * length),
        ColumnType::Binary { length, .. } => Some(length),
        ColumnType::Decimal { precision, .. } => Some(u64::from(precision) / 2 + 1),
        _ => Some(8),
    }
}

fn push_value(sql: &mut Vec<u8>, column: Option<&Column>, cell: Option<&[u8]>) -> Result<(), SqlError> {
    let Some(bytes) = cell else {
        sql.extend_from_slice(b"NULL");
        return Ok(());
    };
    let is_number = || !bytes.is_empty() && bytes.iter().all(|byte| byte.is_ascii_digit() || b"+-.e".contains(byte));
    match column.map(|column| (column, &column.kind)) {
        Some((column, ColumnType::Json | ColumnType::Enum | ColumnType::Set)) if bytes.is_empty() => {
            let held = if column.kind == ColumnType::Json { "a date or a DECIMAL" } else { "an emoji" };
            let what = format_args!("moving `{}`, which holds {held}, between servers", column.name);
            return Err(SqlError::unsupported(what, "leave the column out of this query"));
        }
        // A binary string is stored in a text column as it is.
        Some((_, ColumnType::Text { .. } | ColumnType::Binary { .. })) => {
            sql.extend_from_slice(b"_binary'");
            for &byte in bytes {
                sql.extend(matches!(byte, b'\'' | b'\\').then_some(b'\\'));
                sql.push(byte);
            }
            sql.push(b'\'');
        }
        None | Some((_, ColumnType::Integer { .. } | ColumnType::Decimal { .. })) if is_number() => {
            sql.extend_from_slice(bytes)
        }
        None => sql.extend(quote::string(bytes, "binary").bytes()),
        Some((column, _)) => sql.extend(cells::literal(column, &Some(bytes.to_vec())).bytes()),
    }
    Ok(())
}
