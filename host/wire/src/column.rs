//! Column definitions.

use crate::encoding::{put_length, put_string, take_array, take_string};
use crate::{ColumnFlags, ColumnType, Outbox};

const BINARY_COLLATION: u16 = 63;
const UTF8MB4_COLLATION: u16 = 45;

/// A definition that borrows its names, so that they can be swapped on the way to the client.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ColumnDefinition<'a> {
    pub schema: &'a [u8],
    pub table_alias: &'a [u8],
    pub table: &'a [u8],
    pub label: &'a [u8],
    pub name: &'a [u8],
    pub format: ResultColumn,
}

/// The type of a result's column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ResultColumn {
    pub collation: u16,
    pub length: u32,
    pub kind: ColumnType,
    pub flags: ColumnFlags,
    pub decimals: u8,
}

impl ResultColumn {
    pub const TEXT: Self = Self {
        collation: UTF8MB4_COLLATION,
        length: 1024,
        kind: ColumnType::MYSQL_TYPE_VAR_STRING,
        flags: ColumnFlags::empty(),
        decimals: 0,
    };

    /// A parameter whose type is left to its value.
    pub const PARAMETER: Self =
        Self { collation: BINARY_COLLATION, length: 0, flags: ColumnFlags::BINARY_FLAG, ..Self::TEXT };

    pub fn is_binary(&self) -> bool {
        self.collation == BINARY_COLLATION
    }

    /// Servers print six digits of a FLOAT, and round a DOUBLE to its decimals, though not in the binary protocol.
    pub fn loses_digits_as_text(&self) -> bool {
        self.kind == ColumnType::MYSQL_TYPE_FLOAT
            || (self.kind == ColumnType::MYSQL_TYPE_DOUBLE && self.fixed_decimals().is_some())
    }

    pub fn unsigned(kind: ColumnType, length: u32) -> Self {
        let flags = ColumnFlags::UNSIGNED_FLAG | ColumnFlags::BINARY_FLAG;
        Self { collation: BINARY_COLLATION, length, kind, flags, decimals: 0 }
    }

    /// The digits after the point of a FLOAT or DOUBLE, unless it is printed with as many as it needs.
    pub fn fixed_decimals(&self) -> Option<usize> {
        (self.decimals < 31).then_some(self.decimals.into())
    }
}

impl<'a> ColumnDefinition<'a> {
    /// A column that comes from no table.
    pub fn computed(label: &'a [u8], format: ResultColumn) -> Self {
        Self { schema: b"", table_alias: b"", table: b"", label, name: b"", format }
    }

    pub fn parse(mut payload: &'a [u8]) -> Option<Self> {
        let rest = &mut payload;
        let _catalog = take_string(rest)?;
        let (schema, table_alias, table) = (take_string(rest)?, take_string(rest)?, take_string(rest)?);
        let (label, name) = (take_string(rest)?, take_string(rest)?);
        let fixed = &mut take_string(rest)?;
        let format = ResultColumn {
            collation: u16::from_le_bytes(take_array(fixed)?),
            length: u32::from_le_bytes(take_array(fixed)?),
            kind: ColumnType::try_from(*fixed.split_off_first()?).ok()?,
            flags: ColumnFlags::from_bits_retain(u16::from_le_bytes(take_array(fixed)?)),
            decimals: *fixed.first()?,
        };
        Some(Self { schema, table_alias, table, label, name, format })
    }

    pub fn write(&self, payload: &mut Vec<u8>) {
        for name in [b"def", self.schema, self.table_alias, self.table, self.label, self.name] {
            put_string(payload, name);
        }
        let format = self.format;
        let mut fixed = [0; 12];
        fixed[0..2].copy_from_slice(&format.collation.to_le_bytes());
        fixed[2..6].copy_from_slice(&format.length.to_le_bytes());
        fixed[6] = format.kind as u8;
        fixed[7..9].copy_from_slice(&format.flags.bits().to_le_bytes());
        fixed[9] = format.decimals;
        put_string(payload, &fixed);
    }
}

impl Outbox {
    /// Starts a result.
    pub fn push_column_count(&mut self, count: usize) {
        self.push_with(|payload| put_length(payload, count as u64));
    }
}
