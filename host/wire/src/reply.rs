//! Tells what each packet of a server's reply is, without decoding columns or rows.

use std::io;

use crate::encoding::take_length;
use crate::outcome::{EOF_MARKER, OK_MARKER};
use crate::{Outcome, SqlError, malformed};

/// Starts the packet in which a server asks for the file of a LOAD DATA LOCAL.
pub const FILE_REQUEST: u8 = 0xFB;
const MAX_COLUMNS: u64 = u16::MAX as u64;

#[derive(Debug, PartialEq, Eq)]
pub enum Part {
    /// A result begins, with this many columns.
    Header(usize),
    Column,
    ColumnsEnd(Outcome),
    Row,
    /// The OK packet, or the end of the rows.
    Done(Outcome),
    Failed(SqlError),
}

/// The state of a connection that does not set `CLIENT_DEPRECATE_EOF`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ReplyReader {
    #[default]
    Start,
    Columns(usize),
    Rows,
}

impl ReplyReader {
    #[inline]
    pub fn read(&mut self, payload: &[u8]) -> io::Result<Part> {
        match (*self, payload.first()) {
            (Self::Rows, Some(..EOF_MARKER)) => Ok(Part::Row),
            _ => self.read_other(payload).ok_or_else(|| malformed("not a part of a reply")),
        }
    }

    fn read_other(&mut self, payload: &[u8]) -> Option<Part> {
        let (next, part) = match (*self, *payload.first()?) {
            (_, SqlError::MARKER) => (Self::Start, Part::Failed(SqlError::parse(payload)?)),
            (Self::Start, OK_MARKER) => (Self::Start, Part::Done(Outcome::parse_ok(payload)?)),
            // A request for a local file is no length, so it ends here: a server cannot make the proxy read one.
            (Self::Start, _) => {
                let mut rest = payload;
                let count = take_length(&mut rest).filter(|&count| count <= MAX_COLUMNS && rest.is_empty())? as usize;
                (Self::Columns(count), Part::Header(count))
            }
            (Self::Columns(0), _) => (Self::Rows, Part::ColumnsEnd(Outcome::parse_eof(payload)?)),
            (Self::Columns(left), _) => (Self::Columns(left - 1), Part::Column),
            // A first cell of 16 MB or more starts with the same byte as EOF.
            (Self::Rows, _) if payload.len() >= 9 => (Self::Rows, Part::Row),
            (Self::Rows, _) => (Self::Start, Part::Done(Outcome::parse_eof(payload)?)),
        };
        *self = next;
        Some(part)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_result_may_end_in_an_error() {
        let mut reader = ReplyReader::default();
        let packets: [&[u8]; 5] = [b"\x01", b"\x03def", b"\xFE\0\0\x02\0", b"\x00", b"\xFF\xBD\x04#40001lost"];
        let parts = packets.map(|payload| reader.read(payload).unwrap());
        let error = SqlError::new(crate::code::DEADLOCK, "lost");
        let end = Outcome { status: crate::StatusFlags::SERVER_STATUS_AUTOCOMMIT, ..Outcome::default() };
        assert_eq!(parts, [Part::Header(1), Part::Column, Part::ColumnsEnd(end), Part::Row, Part::Failed(error)]);
        assert_eq!(reader, ReplyReader::Start);
    }

    #[test]
    fn nonsense_and_file_requests_are_malformed() {
        for payload in [&b""[..], b"\xFB/etc/passwd", b"\x00", b"\xFF\x01", b"hello"] {
            assert!(ReplyReader::default().read(payload).is_err(), "{payload:?}");
        }
    }
}
