//! The MySQL client/server protocol: framing, logins and the packets of a reply. Knows no SQL and no shard.

mod binary;
mod column;
mod command;
mod encoding;
mod error;
mod frame;
pub mod login;
mod outcome;
mod prepared;
mod reply;
mod row;
mod stream;
mod transport;
mod value;

pub use binary::{row_to_binary, row_to_text};
pub use column::{ColumnDefinition, ResultColumn};
pub use command::split_command;
pub use error::{SqlError, code};
pub use frame::{Inbox, Mark, Outbox};
pub use mysql_common::constants::{CapabilityFlags, ColumnFlags, ColumnType, Command, StatusFlags};
pub use outcome::{Outcome, SessionChanges};
pub use prepared::{Description, DescriptionReader, Execution, LongData, ParameterTypes, take_u32};
pub use reply::{FILE_REQUEST, Part, ReplyReader};
pub use row::{Cells, put_row, row_of};
pub use stream::Stream;
pub use tokio_rustls::rustls;
pub use transport::Lookout;
pub use value::{Clock, Moment, Value};

/// The protocol's largest payload.
pub const MAX_PAYLOAD: usize = 1 << 30;

/// An error for bytes that break the protocol. The connection cannot be used after it.
pub fn malformed(what: &str) -> std::io::Error {
    std::io::Error::new(std::io::ErrorKind::InvalidData, format!("malformed packet: {what}"))
}
