//! A table's columns and unique keys, as the server reports them.

use crate::View;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Definition {
    pub columns: Vec<Column>,
    pub unique_keys: Vec<UniqueKey>,
    /// The logical query of a view that the planner expands. A server runs any other view by itself.
    pub view: Option<View>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    pub name: String,
    pub kind: ColumnType,
    /// As in `information_schema.columns.column_type`, such as `decimal(10,2) unsigned`.
    pub declared_type: String,
    pub nullable: bool,
    /// The default as SQL: a literal or an expression. None if the column has none, or if it is NULL.
    pub default: Option<String>,
    pub auto_increment: bool,
    pub generated: bool,
    /// Has `ON UPDATE CURRENT_TIMESTAMP`.
    pub stamped_on_update: bool,
    /// Left out of `*` and of an INSERT without a column list.
    pub invisible: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ColumnType {
    Integer {
        min: i128,
        max: i128,
    },
    Decimal {
        precision: u8,
        scale: u8,
    },
    Float,
    Double,
    /// CHAR (`fixed`, which drops trailing spaces), VARCHAR and TEXT. `length` is in characters.
    Text {
        charset: String,
        collation: String,
        length: u64,
        fixed: bool,
    },
    /// BINARY (`fixed`, which pads with zeros), VARBINARY and BLOB.
    Binary {
        length: u64,
        fixed: bool,
    },
    Date,
    DateTime {
        decimals: u8,
    },
    Timestamp {
        decimals: u8,
    },
    Time,
    Year,
    Bit,
    Enum,
    Set,
    Json,
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UniqueKey {
    /// `PRIMARY` for the primary key.
    pub name: String,
    /// Positions in [`Definition::columns`].
    pub columns: Vec<usize>,
    /// Some part is a column's prefix or an expression, so `columns` alone does not describe it.
    pub partial: bool,
}

impl Column {
    /// Such a SET has distinct values with the same text, which a server may group together.
    pub fn has_empty_set_member(&self) -> bool {
        let members = self.declared_type.strip_prefix("set(").and_then(|rest| rest.strip_suffix(')'));
        members.is_some_and(|members| members.split(',').any(|member| member == "''"))
    }

    /// From what SHOW FULL COLUMNS and `information_schema` call its type, collation and extra. It has no default yet.
    pub fn new(name: String, declared_type: String, collation: &str, nullable: bool, extra: &str) -> Self {
        let extra = extra.to_lowercase();
        Self {
            name,
            kind: ColumnType::declared(&declared_type.to_lowercase(), collation),
            declared_type,
            nullable,
            default: None,
            auto_increment: extra.contains("auto_increment"),
            generated: extra.contains("virtual generated") || extra.contains("stored generated"),
            stamped_on_update: extra.contains("on update"),
            invisible: extra.contains("invisible"),
        }
    }
}

impl ColumnType {
    fn declared(declared: &str, collation: &str) -> Self {
        let name = declared.split(['(', ' ']).next().unwrap_or_default();
        let sizes =
            declared[name.len()..].strip_prefix('(').and_then(|rest| rest.split(')').next()).unwrap_or_default();
        let size = |position| sizes.split(',').nth(position).and_then(|size| size.parse::<u64>().ok()).unwrap_or(0);
        let integer = |bits: u32| match declared.contains("unsigned") {
            true => Self::Integer { min: 0, max: (1 << bits) - 1 },
            false => Self::Integer { min: -(1 << (bits - 1)), max: (1 << (bits - 1)) - 1 },
        };
        let length = match name {
            "tinytext" | "tinyblob" => 0xFF,
            "text" | "blob" => 0xFFFF,
            "mediumtext" | "mediumblob" => 0xFF_FFFF,
            "longtext" | "longblob" => 0xFFFF_FFFF,
            _ => size(0),
        };
        match name {
            "tinyint" => integer(8),
            "smallint" => integer(16),
            "mediumint" => integer(24),
            "int" => integer(32),
            "bigint" => integer(64),
            "decimal" => Self::Decimal { precision: size(0) as u8, scale: size(1) as u8 },
            "float" => Self::Float,
            "double" => Self::Double,
            "char" | "varchar" | "tinytext" | "text" | "mediumtext" | "longtext" => {
                let charset = collation.split('_').next().unwrap_or_default().to_owned();
                Self::Text { charset, collation: collation.to_owned(), length, fixed: name == "char" }
            }
            "binary" | "varbinary" | "tinyblob" | "blob" | "mediumblob" | "longblob" => {
                Self::Binary { length, fixed: name == "binary" }
            }
            "date" => Self::Date,
            "datetime" => Self::DateTime { decimals: size(0) as u8 },
            "timestamp" => Self::Timestamp { decimals: size(0) as u8 },
            "time" => Self::Time,
            // Two digits do not sort as their years do.
            "year" if size(0) != 2 => Self::Year,
            "bit" => Self::Bit,
            "enum" => Self::Enum,
            "set" => Self::Set,
            "json" => Self::Json,
            _ => Self::Other,
        }
    }
}

/// Compares identifiers without regard to case. Allocates only for those that are not ASCII.
pub fn is_same_name(one: &str, other: &str) -> bool {
    if one.is_ascii() && other.is_ascii() {
        one.eq_ignore_ascii_case(other)
    } else {
        one.to_lowercase() == other.to_lowercase()
    }
}

impl Definition {
    pub fn position(&self, column: &str) -> Option<usize> {
        self.columns.iter().position(|candidate| is_same_name(&candidate.name, column))
    }

    /// Whether a write can store the time without naming it.
    pub fn reads_clock(&self) -> bool {
        let is_computed =
            |default: &String| default.contains('(') || default.to_ascii_lowercase().starts_with("current_");
        self.columns.iter().any(|column| column.stamped_on_update || column.default.as_ref().is_some_and(is_computed))
    }

    pub fn column(&self, name: &str) -> Option<&Column> {
        self.position(name).map(|position| &self.columns[position])
    }
}
