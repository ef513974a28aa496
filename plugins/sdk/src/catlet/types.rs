//! Conveniences on the types of the interface.

use super::{Column, Error, Outcome, Rows, Statement, Target, Value, Verb};

/// What the server prints for a value, or None for NULL.
pub type Cell<'a> = Option<&'a [u8]>;

const BIGINT: u8 = 8;
const VARCHAR: u8 = 253;
/// DECIMAL, the integers, YEAR and the newer DECIMAL.
const EXACT_NUMBERS: [u8; 8] = [0, 1, 2, 3, BIGINT, 9, 13, 246];
/// BIT, the BLOBs and the strings.
const STRINGS: [u8; 7] = [16, 249, 250, 251, 252, VARCHAR, 254];
const BINARY: u16 = 63;
const UTF8MB4: u16 = 45;

/// Makes any text a name in SQL.
pub fn quote_name(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

impl Rows {
    pub fn is_empty(&self) -> bool {
        self.lengths.is_empty()
    }

    /// Row after row. Collect them and use `chunks(width)` to get rows.
    pub fn cells(&self) -> impl ExactSizeIterator<Item = Cell<'_>> {
        let mut rest = &self.data[..];
        self.lengths.iter().map(move |&length| rest.split_off(..usize::try_from(length).ok()?))
    }

    #[inline]
    pub fn push(&mut self, cell: Cell<'_>) {
        self.lengths.push(cell.map_or(-1, |bytes| bytes.len() as i32));
        self.data.extend_from_slice(cell.unwrap_or_default());
    }

    pub fn append(&mut self, rows: &Self) {
        self.lengths.extend_from_slice(&rows.lengths);
        self.data.extend_from_slice(&rows.data);
    }

    pub fn clear(&mut self) {
        self.lengths.clear();
        self.data.clear();
    }
}

#[allow(clippy::derivable_impls, reason = "the type is generated")]
impl Default for Rows {
    fn default() -> Self {
        Self { lengths: Vec::new(), data: Vec::new() }
    }
}

impl<'a> Extend<Cell<'a>> for Rows {
    fn extend<I: IntoIterator<Item = Cell<'a>>>(&mut self, cells: I) {
        cells.into_iter().for_each(|cell| self.push(cell));
    }
}

impl<'a> FromIterator<Cell<'a>> for Rows {
    fn from_iter<I: IntoIterator<Item = Cell<'a>>>(cells: I) -> Self {
        let mut rows = Self::default();
        rows.extend(cells);
        rows
    }
}

impl Column {
    pub fn text(label: &str) -> Self {
        Self {
            label: label.into(),
            name: String::new(),
            table_alias: String::new(),
            table_name: String::new(),
            schema: String::new(),
            type_code: VARCHAR,
            flag_bits: 0,
            collation: UTF8MB4,
            length: 1024,
            decimals: 0,
        }
    }

    /// A BIGINT.
    pub fn integer(label: &str) -> Self {
        Self { type_code: BIGINT, collation: BINARY, length: 20, ..Self::text(label) }
    }

    /// A cell of this column as a parameter.
    pub fn value(&self, cell: Cell<'_>) -> Value {
        match cell {
            None => Value::Null,
            Some(bytes) if EXACT_NUMBERS.contains(&self.type_code) => {
                Value::Decimal(String::from_utf8_lossy(bytes).into())
            }
            Some(bytes) if self.collation == BINARY && STRINGS.contains(&self.type_code) => Value::Bytes(bytes.into()),
            Some(bytes) => Value::Cell(bytes.into()),
        }
    }
}

impl Target {
    /// The client's own statement, on this node.
    pub fn node(name: &str) -> Self {
        Self { node: name.into(), sql: None }
    }
}

impl Statement {
    /// For tests.
    pub fn select(sql: &str) -> Self {
        Self { sql: sql.into(), verb: Verb::Select, user: "app".into(), schema: "app".into() }
    }
}

#[allow(clippy::derivable_impls, reason = "the type is generated")]
impl Default for Outcome {
    fn default() -> Self {
        Self { affected_rows: 0, insert_id: 0 }
    }
}

impl From<String> for Error {
    fn from(message: String) -> Self {
        Self { code: 0, state: String::new(), message }
    }
}

impl From<&str> for Error {
    fn from(message: &str) -> Self {
        message.to_owned().into()
    }
}
