//! One stand-in of a Gather, and the query that fills it.

use shardcat_catalog::{Column, ColumnType, cells};
use shardcat_sql::{Block, Kind, quote};
use shardcat_wire::SqlError;

use crate::analysis::{Analysis, Found};
use crate::routing::{Reference, Routing, Target};
use crate::select::Window;
use crate::{Bindings, Template};

#[derive(Debug)]
pub struct Input {
    /// The references that it reads. It takes the place of the first.
    pub references: Vec<usize>,
    pub alias: String,
    pub columns: Vec<Carried>,
    pub form: Form,
    pub keys: Vec<KeySource>,
    pub is_filtered: bool,
    /// Its conditions are of a kind that few rows pass.
    pub is_selective: bool,
    /// The query, up to the end of its WHERE.
    pub(super) head: Template,
    /// What comes between WHERE and LIMIT.
    pub(super) tail: Template,
    pub(super) lock: String,
}

#[derive(Clone, Copy, Debug)]
pub enum Form {
    /// Rows of a table. If they are all on the gathering server, it may read them where they are.
    Rows { may_stay: bool },
    /// From each shard, the rows that may be within this LIMIT.
    First(Window),
    /// From each shard, a row for each of its groups.
    Groups,
}

/// A column of a stand-in.
#[derive(Debug)]
pub struct Carried {
    pub name: String,
    pub role: Role,
    /// An outer join may have made it NULL.
    pub is_padded: bool,
    /// Its table's name in the statement.
    pub table_alias: String,
    pub(super) origin: Option<Found>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Every value that its origin has in the rows that matter.
    Copy,
    /// One of its origin's values in each group.
    Sample,
    Count,
    Sum {
        /// Its argument is not a column.
        is_computed: bool,
    },
}

/// Only rows that have one of the values in another input's column matter.
#[derive(Debug)]
pub struct KeySource {
    pub input: usize,
    pub column: usize,
    /// The column to compare with them.
    pub name: Vec<u8>,
}

impl Carried {
    pub(super) fn of(analysis: &Analysis<'_>, found: Found, role: Role) -> Self {
        let name = analysis.definition_of(found).name.clone();
        let table_alias = analysis.surveyed().tables[found.reference].name.clone();
        Self { name, role, is_padded: false, table_alias, origin: Some(found) }
    }

    /// The reference and the position of its origin.
    pub fn place(&self) -> Option<(usize, usize)> {
        self.origin.map(|found| (found.reference, found.column))
    }

    /// The column whose type it has.
    pub fn origin<'a>(&self, routing: &'a Routing) -> Option<(&'a Reference, &'a Column)> {
        let found = self.origin?;
        let reference = &routing.references[found.reference];
        Some((reference, &reference.definition().columns[found.column]))
    }
}

impl Input {
    /// A query of the logical tables, which each shard is to answer alone. `conditions` each start with AND.
    pub fn query(&self, bindings: &Bindings<'_>, conditions: &[u8], mut most: u64) -> Result<Vec<u8>, SqlError> {
        if let Form::First(window) = self.form {
            let (offset, count) = window.bind(bindings.statement)?;
            most = most.min(offset.saturating_add(count.unwrap_or(u64::MAX)));
        }
        let nowhere = Target { group: 0, places: Default::default(), is_copy: false };
        let mut sql = self.head.to_sql(bindings, &nowhere);
        sql.extend_from_slice(conditions);
        self.tail.render(bindings, &nowhere, &mut sql);
        sql.extend(format!(" LIMIT {most}{}", self.lock).bytes());
        Ok(sql)
    }
}

pub(super) fn column_name(analysis: &Analysis<'_>, found: Found) -> Vec<u8> {
    let parts = [analysis.surveyed().tables[found.reference].name.as_str(), &analysis.definition_of(found).name];
    quote::qualified(&parts, analysis.statement.dialect.charset)
}

/// Selects a value of this column's type without loss. A value that cannot travel becomes the empty string.
pub(super) fn exact(column: &Column, value: &Template) -> Template {
    let (before, after) = cells::exact_around(&column.kind);
    let plain = format!("{before}{{}}{after}");
    value.inside(&match column.kind {
        // Text cannot tell a date or a DECIMAL in a document from a string or a DOUBLE.
        ColumnType::Json => "CAST(IF({} <> CAST(CONCAT({}) AS JSON) \
            OR CAST({} AS BINARY) <> CAST(CAST(CONCAT({}) AS JSON) AS BINARY), '', CONCAT({})) AS BINARY)"
            .into(),
        // Servers show `?` for a member's characters that utf8mb3 lacks.
        ColumnType::Enum | ColumnType::Set if column.declared_type.contains('?') => {
            format!("IF(LENGTH(CONVERT({{}} USING utf8mb3)) <> LENGTH(CONVERT({{}} USING utf8mb4)), '', {plain})")
        }
        _ => plain,
    })
}

/// The block's locking clause, as it applies to a table of this name.
pub(super) fn lock(analysis: &Analysis<'_>, block: Block<'_>, name: &str) -> String {
    let statement = analysis.statement;
    let Some(span) = block.locking else { return String::new() };
    let (mut clause, mut applies, mut in_names) = (String::new(), true, false);
    for token in span.tokens() {
        let is_name = in_names && (statement.is(token - 1, "OF") || statement.kind(token - 1) == Kind::Comma);
        if is_name {
            applies |= statement.name(token).eq_ignore_ascii_case(name);
        } else if statement.is(token, "OF") {
            (applies, in_names) = (false, true);
        } else if statement.kind(token) != Kind::Comma {
            if token > span.start && statement.is(token, "FOR") {
                if applies {
                    break;
                }
                (clause, applies) = (String::new(), true);
            }
            clause = format!("{clause} {}", String::from_utf8_lossy(statement.token(token)));
        }
    }
    if applies { clause } else { String::new() }
}
