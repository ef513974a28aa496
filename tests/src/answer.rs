//! What a server said to one request.

use std::fmt;

use mysql_async::consts::{ColumnFlags, ColumnType};

const NOT_SUPPORTED: u16 = 1235;

/// Cells as they were sent; `None` is NULL.
pub type Row = Vec<Option<Vec<u8>>>;

#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    pub name: Vec<u8>,
    pub kind: ColumnType,
    pub flags: ColumnFlags,
    pub collation: u16,
    pub decimals: u8,
    pub length: u32,
    pub schema: String,
    pub table: String,
    pub original_table: String,
}

/// A result set, or an OK when it has no columns.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reply {
    pub columns: Vec<Column>,
    pub rows: Vec<Row>,
    pub affected_rows: u64,
    pub last_insert_id: Option<u64>,
    pub warnings: u16,
}

impl Reply {
    /// The rows as text, with NULL as `NULL`.
    pub fn text(&self) -> Vec<Vec<String>> {
        let cell = |cell: &Option<Vec<u8>>| String::from_utf8_lossy(cell.as_deref().unwrap_or(b"NULL")).into_owned();
        self.rows.iter().map(|row| row.iter().map(cell).collect()).collect()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    /// 0 when no error packet came: the connection broke.
    pub code: u16,
    pub state: String,
    pub message: String,
}

impl Failure {
    /// Whether the proxy declined the statement by name.
    pub fn is_refusal(&self) -> bool {
        self.code == NOT_SUPPORTED && self.message.starts_with("shardcat:")
    }
}

impl From<mysql_async::Error> for Failure {
    fn from(error: mysql_async::Error) -> Self {
        match error {
            mysql_async::Error::Server(error) => Self { code: error.code, state: error.state, message: error.message },
            other => Self { code: 0, state: String::new(), message: other.to_string() },
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "error {}: {}", self.code, self.message)
    }
}

impl std::error::Error for Failure {}

/// A reply per statement of the request, up to the error that ended it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Answer {
    pub replies: Vec<Reply>,
    pub error: Option<Failure>,
}

impl Answer {
    /// The last reply, unless there was an error.
    pub fn into_result(mut self) -> Result<Reply, Failure> {
        self.error.map_or_else(|| Ok(self.replies.pop().unwrap_or_default()), Err)
    }
}
