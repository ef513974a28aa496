//! The ERR packet, which is also the error type of everything that a client asks for.

use std::fmt;

use crate::encoding::{take_array, take_u16};

/// The server's error numbers that the proxy raises or acts on.
pub mod code {
    pub const CANNOT_WRITE_FILE: u16 = 1026;
    pub const TOO_MANY_CONNECTIONS: u16 = 1040;
    pub const BAD_HANDSHAKE: u16 = 1043;
    pub const DATABASE_DENIED: u16 = 1044;
    pub const ACCESS_DENIED: u16 = 1045;
    pub const NO_DATABASE: u16 = 1046;
    pub const UNKNOWN_COMMAND: u16 = 1047;
    pub const NULL_IN_COLUMN: u16 = 1048;
    pub const UNKNOWN_DATABASE: u16 = 1049;
    pub const UNKNOWN_TABLE: u16 = 1051;
    pub const UNKNOWN_TARGET: u16 = 1109;
    pub const UNKNOWN_COLUMN: u16 = 1054;
    pub const DUPLICATE_ENTRY: u16 = 1062;
    pub const SYNTAX: u16 = 1064;
    pub const EMPTY_QUERY: u16 = 1065;
    pub const UNKNOWN_THREAD: u16 = 1094;
    pub const KILL_DENIED: u16 = 1095;
    pub const LOCKED_FOR_READING: u16 = 1099;
    pub const NOT_LOCKED: u16 = 1100;
    pub const UNKNOWN: u16 = 1105;
    pub const HOST_BLOCKED: u16 = 1129;
    pub const VALUE_COUNT: u16 = 1136;
    pub const TABLE_DENIED: u16 = 1142;
    pub const NO_SUCH_TABLE: u16 = 1146;
    pub const NOT_ALLOWED: u16 = 1148;
    pub const TOO_MANY_TABLES: u16 = 1116;
    pub const PACKET_TOO_LARGE: u16 = 1153;
    pub const PACKETS_OUT_OF_ORDER: u16 = 1156;
    pub const NET_WRITE: u16 = 1160;
    pub const DURING_COMMIT: u16 = 1180;
    pub const LOCK_WAIT_TIMEOUT: u16 = 1205;
    pub const WRONG_ARGUMENTS: u16 = 1210;
    pub const DEADLOCK: u16 = 1213;
    pub const USER_LIMIT: u16 = 1226;
    pub const PRIVILEGE_NEEDED: u16 = 1227;
    pub const BAD_VARIABLE_VALUE: u16 = 1231;
    pub const NOT_SUPPORTED: u16 = 1235;
    pub const UNKNOWN_STATEMENT: u16 = 1243;
    pub const READ_ONLY_SERVER: u16 = 1290;
    pub const UNSUPPORTED_PREPARED: u16 = 1295;
    pub const DOES_NOT_EXIST: u16 = 1305;
    pub const INTERRUPTED: u16 = 1317;
    pub const NO_DEFAULT: u16 = 1364;
    pub const TOO_MANY_PARAMETERS: u16 = 1390;
    pub const NO_OPEN_CURSOR: u16 = 1421;
    pub const NODE_UNREACHABLE: u16 = 1429;
    pub const NO_PARENT_ROW: u16 = 1452;
    pub const TOO_MANY_STATEMENTS: u16 = 1461;
    pub const NO_PARTITION: u16 = 1526;
    pub const TRANSACTION_IN_PROGRESS: u16 = 1568;
    pub const PREPARE_AGAIN: u16 = 1615;
    pub const READ_ONLY_TRANSACTION: u16 = 1792;
    pub const MALFORMED_PACKET: u16 = 1835;
    pub const TIMED_OUT: u16 = 3024;
    pub const INSECURE_TRANSPORT: u16 = 3159;
    pub const LOCK_NOWAIT: u16 = 3572;

    /// The SQLSTATE that servers send with a number.
    pub(super) fn state(code: u16) -> &'static [u8; 5] {
        match code {
            TOO_MANY_CONNECTIONS => b"08004",
            BAD_HANDSHAKE | UNKNOWN_COMMAND | PACKET_TOO_LARGE | PACKETS_OUT_OF_ORDER | NET_WRITE => b"08S01",
            VALUE_COUNT => b"21S01",
            NULL_IN_COLUMN | DUPLICATE_ENTRY | NO_PARENT_ROW => b"23000",
            TRANSACTION_IN_PROGRESS => b"25001",
            READ_ONLY_TRANSACTION => b"25006",
            ACCESS_DENIED => b"28000",
            NO_DATABASE => b"3D000",
            DEADLOCK => b"40001",
            INTERRUPTED => b"70100",
            TOO_MANY_STATEMENTS => b"42000",
            DATABASE_DENIED | UNKNOWN_DATABASE | SYNTAX | EMPTY_QUERY | TABLE_DENIED | USER_LIMIT
            | PRIVILEGE_NEEDED | BAD_VARIABLE_VALUE | NOT_SUPPORTED | DOES_NOT_EXIST => b"42000",
            UNKNOWN_TABLE | NO_SUCH_TABLE => b"42S02",
            UNKNOWN_COLUMN => b"42S22",
            _ => b"HY000",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SqlError {
    pub code: u16,
    pub state: [u8; 5],
    /// Bytes, because a server writes it in the session's character set.
    pub message: Vec<u8>,
}

impl SqlError {
    pub(crate) const MARKER: u8 = 0xFF;

    /// An error that one server would raise too, in the server's words.
    pub fn new(code: u16, message: impl Into<Vec<u8>>) -> Self {
        Self { code, state: *code::state(code), message: message.into() }
    }

    /// An error that only the proxy has.
    pub fn own(code: u16, message: impl fmt::Display) -> Self {
        Self::new(code, format!("shardcat: {message}"))
    }

    /// Refuses a statement that cannot be answered exactly.
    pub fn unsupported(what: impl fmt::Display, way_out: &str) -> Self {
        Self::own(code::NOT_SUPPORTED, format_args!("{what} is not supported; {way_out}"))
    }

    pub fn parse(payload: &[u8]) -> Option<Self> {
        let mut rest = payload.strip_prefix(&[Self::MARKER])?;
        let code = take_u16(&mut rest)?;
        // An error in place of the greeting has no state.
        let Some(mut rest) = rest.strip_prefix(b"#") else { return Some(Self::new(code, rest)) };
        Some(Self { code, state: take_array(&mut rest)?, message: rest.to_vec() })
    }

    pub fn write(&self, payload: &mut Vec<u8>) {
        payload.push(Self::MARKER);
        payload.extend_from_slice(&self.code.to_le_bytes());
        payload.push(b'#');
        payload.extend_from_slice(&self.state);
        payload.extend_from_slice(&self.message);
    }
}

impl fmt::Display for SqlError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "error {}: {}", self.code, String::from_utf8_lossy(&self.message))
    }
}

impl std::error::Error for SqlError {}
