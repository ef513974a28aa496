//! The packets that prepare and execute a statement.

use std::collections::BTreeMap;
use std::io;

use crate::encoding::{take_array, take_u16};
use crate::outcome::OK_MARKER;
use crate::{ColumnType, Command, Outbox, SqlError, Value, malformed};

const READ_ONLY_CURSOR: u8 = 1;
const UNSIGNED: u8 = 0x80;

/// The reply to COM_STMT_PREPARE: column definitions as they are sent.
#[derive(Clone, Debug, Default)]
pub struct Description {
    pub parameters: Vec<Vec<u8>>,
    pub columns: Vec<Vec<u8>>,
}

impl Description {
    /// The reply's first packet. Each list has at most `u16::MAX` entries.
    pub fn write_head(&self, statement: u32, payload: &mut Vec<u8>) {
        payload.push(OK_MARKER);
        payload.extend_from_slice(&statement.to_le_bytes());
        for list in [&self.columns, &self.parameters] {
            payload.extend_from_slice(&(list.len() as u16).to_le_bytes());
        }
        payload.extend_from_slice(&[0; 3]);
    }
}

/// Reads that reply on a connection that does not set `CLIENT_DEPRECATE_EOF`.
#[derive(Debug, Default)]
pub struct DescriptionReader {
    statement: Option<u32>,
    /// For the parameters and the columns, with the EOF packet that ends each list.
    packets_left: [usize; 2],
    pub description: Description,
}

impl DescriptionReader {
    /// At the last packet, gives the statement's id or the server's error.
    pub fn read(&mut self, payload: &[u8]) -> io::Result<Option<Result<u32, SqlError>>> {
        if let Some(error) = SqlError::parse(payload) {
            return Ok(Some(Err(error)));
        }
        let lists = [&mut self.description.parameters, &mut self.description.columns];
        let unfinished = self.packets_left.iter_mut().zip(lists).find(|(left, _)| **left > 0);
        match unfinished {
            Some((left, list)) => {
                *left -= 1;
                list.extend((*left > 0).then(|| payload.to_vec()));
            }
            None => self.read_head(payload).ok_or_else(|| malformed("not the reply to a prepare"))?,
        }
        Ok(self.statement.filter(|_| self.packets_left == [0; 2]).map(Ok))
    }

    fn read_head(&mut self, payload: &[u8]) -> Option<()> {
        let rest = &mut payload.strip_prefix(&[OK_MARKER])?;
        self.statement = Some(take_u32(rest)?);
        let (columns, parameters) = (take_u16(rest)?, take_u16(rest)?);
        self.packets_left = [parameters, columns].map(|count| usize::from(count) + usize::from(count > 0));
        Some(())
    }
}

impl Outbox {
    /// Executes a statement that has no parameters.
    pub fn push_execute(&mut self, statement: u32) {
        let [a, b, c, d] = statement.to_le_bytes();
        self.push_command(Command::COM_STMT_EXECUTE, &[a, b, c, d, 0, 1, 0, 0, 0]);
    }

    /// It has no reply.
    pub fn push_close(&mut self, statement: u32) {
        self.push_command(Command::COM_STMT_CLOSE, &statement.to_le_bytes());
    }
}

/// A statement's id, or a count of rows.
pub fn take_u32(input: &mut &[u8]) -> Option<u32> {
    take_array(input).map(u32::from_le_bytes)
}

/// What COM_STMT_SEND_LONG_DATA has delivered, by parameter.
pub type LongData = BTreeMap<u16, Vec<u8>>;

/// The parameters' types, which a client sends only when they change.
#[derive(Debug, Default)]
pub struct ParameterTypes(Vec<[u8; 2]>);

#[derive(Debug, PartialEq)]
pub struct Execution<'a> {
    pub wants_cursor: bool,
    pub values: Vec<Value<'a>>,
}

impl ParameterTypes {
    /// Reads a COM_STMT_EXECUTE from after the statement's id. None if it is malformed.
    pub fn read<'a>(&mut self, mut rest: &'a [u8], count: usize, long_data: &'a LongData) -> Option<Execution<'a>> {
        let [flags, ..] = take_array::<5>(&mut rest)?;
        let nulls = rest.split_off(..count.div_ceil(8))?;
        if count > 0 && *rest.split_off_first()? != 0 {
            self.0.clear();
            self.0.extend_from_slice(rest.split_off(..2 * count)?.as_chunks().0);
        }
        let value = |position: usize| {
            let (is_null, long) = (nulls[position / 8] & (1 << (position % 8)) != 0, long_data.get(&(position as u16)));
            if is_null && long.is_none() {
                return Some(Value::Null);
            }
            let [kind, flags] = *self.0.get(position)?;
            let kind = ColumnType::try_from(kind).ok()?;
            match long {
                Some(bytes) => Some(Value::string(bytes, kind)),
                None => Value::take(&mut rest, kind, flags & UNSIGNED != 0),
            }
        };
        let values = (0..count).map(value).collect::<Option<_>>()?;
        Some(Execution { wants_cursor: flags & READ_ONLY_CURSOR != 0, values })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn types_are_kept_between_executions_and_a_short_packet_is_malformed() {
        let (mut types, long_data) = (ParameterTypes::default(), LongData::from([(2, b"long".to_vec())]));
        let (first, again) = (b"\0\x01\0\0\0\x02\x01\x02\0\x08\0\xFC\0\xFE\xFF", b"\0\x01\0\0\0\x02\0\x07\0");
        assert_eq!(types.read(again, 3, &long_data), None);
        for (packet, number) in [(&first[..], -2), (&again[..], 7)] {
            let values = types.read(packet, 3, &long_data).unwrap().values;
            assert_eq!(values, [Value::Int(number), Value::Null, Value::Binary(b"long")]);
        }
        assert!((0..first.len()).all(|length| types.read(&first[..length], 3, &long_data).is_none()));
    }
}
