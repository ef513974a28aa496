//! The OK and EOF packets that end a successful reply.

use crate::StatusFlags;
use crate::encoding::{put_length, put_string, take_length, take_string, take_u16};

pub(crate) const OK_MARKER: u8 = 0x00;
pub(crate) const EOF_MARKER: u8 = 0xFE;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outcome {
    pub affected_rows: u64,
    pub insert_id: u64,
    pub status: StatusFlags,
    pub warnings: u16,
    /// Such as `Rows matched: 1  Changed: 1  Warnings: 0`.
    pub info: Vec<u8>,
}

/// What an OK packet tells a client that tracks its session.
#[derive(Debug, Default)]
pub struct SessionChanges(Vec<u8>);

impl SessionChanges {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn variable(&mut self, name: &str, value: &str) {
        self.add(0, &[name, value]);
    }

    pub fn schema(&mut self, name: &str) {
        self.add(1, &[name]);
    }

    fn add(&mut self, kind: u8, texts: &[&str]) {
        let mut change = Vec::new();
        texts.iter().for_each(|text| put_string(&mut change, text.as_bytes()));
        self.0.push(kind);
        put_string(&mut self.0, &change);
    }

    /// Goes after `outcome`, which must have `SERVER_SESSION_STATE_CHANGED`.
    pub fn write(&self, outcome: &Outcome, payload: &mut Vec<u8>) {
        payload.extend(outcome.info.is_empty().then_some(0));
        put_string(payload, &self.0);
    }
}

impl Default for Outcome {
    fn default() -> Self {
        Self { affected_rows: 0, insert_id: 0, status: StatusFlags::empty(), warnings: 0, info: Vec::new() }
    }
}

impl Outcome {
    pub(crate) fn parse_ok(payload: &[u8]) -> Option<Self> {
        let mut rest = payload.get(1..)?;
        Some(Self {
            affected_rows: take_length(&mut rest)?,
            insert_id: take_length(&mut rest)?,
            status: StatusFlags::from_bits_retain(take_u16(&mut rest)?),
            warnings: take_u16(&mut rest)?,
            info: if rest.is_empty() { Vec::new() } else { take_string(&mut rest)?.to_vec() },
        })
    }

    pub(crate) fn parse_eof(payload: &[u8]) -> Option<Self> {
        let mut rest = payload.strip_prefix(&[EOF_MARKER])?;
        let warnings = take_u16(&mut rest)?;
        Some(Self { warnings, status: StatusFlags::from_bits_retain(take_u16(&mut rest)?), ..Self::default() })
    }

    pub fn write_ok(&self, payload: &mut Vec<u8>) {
        self.write_marked(OK_MARKER, payload);
    }

    /// Ends a result for a client that set `CLIENT_DEPRECATE_EOF`.
    pub fn write_ok_as_eof(&self, payload: &mut Vec<u8>) {
        self.write_marked(EOF_MARKER, payload);
    }

    pub fn write_eof(&self, payload: &mut Vec<u8>) {
        payload.push(EOF_MARKER);
        payload.extend_from_slice(&self.warnings.to_le_bytes());
        payload.extend_from_slice(&self.status.bits().to_le_bytes());
    }

    fn write_marked(&self, marker: u8, payload: &mut Vec<u8>) {
        payload.push(marker);
        put_length(payload, self.affected_rows);
        put_length(payload, self.insert_id);
        payload.extend_from_slice(&self.status.bits().to_le_bytes());
        payload.extend_from_slice(&self.warnings.to_le_bytes());
        if !self.info.is_empty() {
            put_string(payload, &self.info);
        }
    }

    pub fn has_more_results(&self) -> bool {
        self.status.contains(StatusFlags::SERVER_MORE_RESULTS_EXISTS)
    }
}
