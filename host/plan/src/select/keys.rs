//! How the proxy compares values that several shards sorted. Printed text is often not enough, so the shards add
//! hidden columns that are.

use shardcat_catalog::ColumnType;
use shardcat_wire::{ColumnFlags, ResultColumn, SqlError};

use super::across_shards;
use crate::Template;

/// Prefixes of the collations in which WEIGHT_STRING disagrees with the server's own comparison.
const UNRELIABLE_WEIGHTS: [&str; 5] =
    ["big5_chinese", "cp1250_czech", "latin7_estonian", "latin7_general", "tis620_thai"];
/// Parts of the names of collations with at most 4 bytes of weights for a character. MySQL does not truncate the
/// weights of its 0900 collations.
const NO_LONG_EXPANSIONS: [&str; 6] = ["_general_", "_bin", "binary", "latin1_", "gbk_", "_0900_"];

/// What a value is, as far as its order goes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum KeyType {
    /// Its printed form can be compared.
    Printed(Comparison),
    /// A FLOAT, or a DOUBLE that is printed rounded.
    Rounded,
    Bit,
    /// ENUM and SET sort by number, but MIN and MAX take them as text with this padding.
    Members(Vec<u8>),
    /// Local time repeats an hour each autumn.
    Timestamp,
    Text {
        padding: Vec<u8>,
        /// One character may have the weights of several.
        has_expansions: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Comparison {
    /// Integers and decimals.
    Number,
    Double,
    /// Binary strings and dates.
    Bytes,
    Time,
    /// The shorter is first extended with this weight of a space, which is empty under NO PAD.
    Weights(Vec<u8>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SortKey {
    pub cell: Cell,
    pub comparison: Comparison,
    pub descending: bool,
    /// The most bytes that a string key or its weights can have. 0 for the other types.
    pub max_bytes: u64,
}

/// A position in a shard's row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cell {
    Visible(usize),
    /// Counted from the first column after the client's.
    Hidden(usize),
}

impl Cell {
    pub fn position(self, visible: usize) -> usize {
        match self {
            Self::Visible(position) => position,
            Self::Hidden(position) => visible + position,
        }
    }
}

impl KeyType {
    /// The columns that [`describing`](Self::describing) selects.
    pub const DESCRIPTION_WIDTH: usize = 4;

    /// Ok(None) if a server has to describe it.
    pub(super) fn of_column(kind: &ColumnType) -> Result<Option<Self>, SqlError> {
        Ok(Some(match kind {
            ColumnType::Integer { .. } | ColumnType::Decimal { .. } | ColumnType::Year => {
                Self::Printed(Comparison::Number)
            }
            ColumnType::Binary { .. } | ColumnType::Date | ColumnType::DateTime { .. } => {
                Self::Printed(Comparison::Bytes)
            }
            ColumnType::Time => Self::Printed(Comparison::Time),
            ColumnType::Timestamp { .. } => Self::Timestamp,
            ColumnType::Float => Self::Rounded,
            ColumnType::Bit => Self::Bit,
            ColumnType::Double | ColumnType::Text { .. } | ColumnType::Enum | ColumnType::Set => return Ok(None),
            ColumnType::Json | ColumnType::Other => return Err(unordered_type()),
        }))
    }

    /// For a column that is NULL: itself, the weight of a space in its collation, whether that pads, and its name.
    pub(super) fn describing(column: &str) -> String {
        format!("{column}, WEIGHT_STRING(IFNULL({column}, ' ')), IFNULL({column}, ' ') = '', COLLATION({column})")
    }

    /// `cells` are the values that [`describing`](Self::describing) selects.
    pub fn described(format: ResultColumn, cells: &[Option<&[u8]>], mariadb: bool) -> Result<Self, SqlError> {
        use shardcat_wire::ColumnType as Wire;
        let (space, pads) = (cells[1].unwrap_or_default(), cells[2] == Some(b"1"));
        let collation = String::from_utf8_lossy(cells[3].unwrap_or_default());
        Ok(match format.kind {
            Wire::MYSQL_TYPE_DOUBLE if format.fixed_decimals().is_none() => Self::Printed(Comparison::Double),
            Wire::MYSQL_TYPE_DOUBLE | Wire::MYSQL_TYPE_FLOAT => Self::Rounded,
            Wire::MYSQL_TYPE_DATE | Wire::MYSQL_TYPE_DATETIME | Wire::MYSQL_TYPE_NULL => {
                Self::Printed(Comparison::Bytes)
            }
            Wire::MYSQL_TYPE_TIME => Self::Printed(Comparison::Time),
            Wire::MYSQL_TYPE_TIMESTAMP => Self::Timestamp,
            Wire::MYSQL_TYPE_BIT => Self::Bit,
            Wire::MYSQL_TYPE_JSON | Wire::MYSQL_TYPE_GEOMETRY | Wire::MYSQL_TYPE_VECTOR => return Err(unordered_type()),
            kind if kind.is_numeric_type() => Self::Printed(Comparison::Number),
            // The levels of such weights follow one another unpadded, and only MySQL's NO PAD ones mark where each ends.
            _ if space.len() > 3 && (pads || mariadb) => {
                return Err(across_shards("comparing text in a collation of several levels"));
            }
            _ if UNRELIABLE_WEIGHTS.iter().any(|prefix| collation.starts_with(prefix)) => {
                return Err(across_shards(&format!("comparing text in the collation {collation}")));
            }
            _ => {
                let has_expansions = !NO_LONG_EXPANSIONS.iter().any(|part| collation.contains(part));
                let padding = if pads { space.to_vec() } else { Vec::new() };
                let has_members = format.flags.intersects(ColumnFlags::ENUM_FLAG | ColumnFlags::SET_FLAG);
                if has_members { Self::Members(padding) } else { Self::Text { padding, has_expansions } }
            }
        })
    }

    /// How to compare, and what to select for that if the value itself will not do.
    pub(super) fn comparable(&self, value: &Template, is_extreme: bool) -> (Comparison, Option<Template>) {
        let (comparison, pattern) = match self {
            Self::Printed(comparison) => return (comparison.clone(), None),
            Self::Rounded => (Comparison::Double, "({}) + 0e0"),
            Self::Timestamp => (Comparison::Number, "UNIX_TIMESTAMP({})"),
            Self::Text { padding, .. } => (Comparison::Weights(padding.clone()), "WEIGHT_STRING({})"),
            Self::Members(padding) if is_extreme => (Comparison::Weights(padding.clone()), "WEIGHT_STRING({})"),
            Self::Bit | Self::Members(_) => (Comparison::Number, "CAST(({}) + 0 AS UNSIGNED)"),
        };
        (comparison, Some(value.inside(pattern)))
    }
}

fn unordered_type() -> SqlError {
    across_shards("comparing JSON, geometry, UUID or address values")
}
