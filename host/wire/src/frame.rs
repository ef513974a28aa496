//! Packets in and out of byte buffers. A payload of 16 MB or more travels as several frames.

use std::io;
use std::ops::Range;

const HEADER: usize = 4;
const FULL_FRAME: usize = 0xFF_FFFF;
/// Small, because most connections are idle clients.
const FIRST_CAPACITY: usize = 2 << 10;
/// Reading more at once saves no measurable time. A buffer grows past this only for one large payload.
const STREAMING_CAPACITY: usize = 256 << 10;

/// Bytes that have been read, handed out a payload at a time without copying.
#[derive(Debug)]
pub struct Inbox {
    buffer: Vec<u8>,
    unread: Range<usize>,
    current: Range<usize>,
    sequence: Range<u8>,
    limit: usize,
}

impl Inbox {
    /// A payload longer than `limit` is an error of kind `FileTooLarge`, raised before it is buffered.
    pub fn new(limit: usize) -> Self {
        Self { buffer: Vec::new(), unread: 0..0, current: 0..0, sequence: 0..0, limit }
    }

    pub fn set_limit(&mut self, limit: usize) {
        self.limit = limit;
    }

    /// The payload that the last successful [`advance`](Self::advance) reached, until more bytes are read.
    #[inline]
    pub fn payload(&self) -> &[u8] {
        &self.buffer[self.current.clone()]
    }

    /// The sequence numbers of the current payload's frames.
    pub fn sequence(&self) -> Range<u8> {
        self.sequence.clone()
    }

    pub fn is_empty(&self) -> bool {
        self.unread.is_empty()
    }

    /// Takes what follows the current payload.
    pub(crate) fn take_unread(&mut self) -> Vec<u8> {
        let unread = self.buffer[self.unread.clone()].to_vec();
        self.unread.start = self.unread.end;
        unread
    }

    /// Moves to the next payload. False means that it has not all arrived.
    #[inline]
    pub fn advance(&mut self) -> io::Result<bool> {
        let start = self.unread.start;
        let Some((length, sequence)) = self.header_at(start) else { return Ok(false) };
        if length == FULL_FRAME || length > self.limit {
            return self.join_frames();
        }
        let end = start + HEADER + length;
        if end > self.unread.end {
            return Ok(false);
        }
        self.current = start + HEADER..end;
        self.sequence = sequence..sequence.wrapping_add(1);
        self.unread.start = end;
        Ok(true)
    }

    #[inline]
    fn header_at(&self, offset: usize) -> Option<(usize, u8)> {
        let &[low, middle, high, sequence] = self.buffer.get(offset..self.unread.end)?.first_chunk()?;
        Some((u32::from_le_bytes([low, middle, high, 0]) as usize, sequence))
    }

    #[cold]
    fn join_frames(&mut self) -> io::Result<bool> {
        let start = self.unread.start;
        let (mut end, mut total, mut frames) = (start, 0, Vec::new());
        let last_sequence = loop {
            let Some((length, sequence)) = self.header_at(end) else { return Ok(false) };
            total += length;
            if total > self.limit {
                self.sequence = sequence..sequence.wrapping_add(1);
                return Err(io::Error::new(io::ErrorKind::FileTooLarge, format!("a packet over {} bytes", self.limit)));
            }
            frames.push(end + HEADER..end + HEADER + length);
            end += HEADER + length;
            if length < FULL_FRAME {
                break sequence;
            }
        };
        if end > self.unread.end {
            return Ok(false);
        }
        self.sequence = self.buffer[start + 3]..last_sequence.wrapping_add(1);
        self.current = start + HEADER..start + HEADER + total;
        for (position, frame) in frames.into_iter().enumerate().skip(1) {
            self.buffer.copy_within(frame, self.current.start + position * FULL_FRAME);
        }
        self.unread.start = end;
        Ok(true)
    }

    /// Room to read into. Memory follows the bytes that really arrive, not the length that a header claims.
    pub fn spare(&mut self) -> &mut [u8] {
        let was_full = self.unread.end == self.buffer.len();
        if self.unread.start > 0 {
            self.buffer.copy_within(self.unread.clone(), 0);
            self.unread = 0..self.unread.len();
        }
        self.current = 0..0;
        let capacity = self.buffer.len();
        if self.unread.end == capacity || (was_full && capacity < STREAMING_CAPACITY) {
            self.buffer.resize(capacity + capacity.clamp(FIRST_CAPACITY, FULL_FRAME), 0);
        } else if self.unread.is_empty() {
            self.trim();
        }
        &mut self.buffer[self.unread.end..]
    }

    /// Says how much of [`spare`](Self::spare) was filled.
    pub fn filled(&mut self, count: usize) {
        self.unread.end += count;
    }

    /// Gives back the memory that a large payload took, if all has been read.
    pub fn trim(&mut self) {
        if self.unread.is_empty() && self.buffer.len() > STREAMING_CAPACITY {
            (self.unread, self.current) = (0..0, 0..0);
            self.buffer = vec![0; STREAMING_CAPACITY];
        }
    }
}

/// Framed packets that wait to be written.
#[derive(Debug, Default)]
pub struct Outbox {
    buffer: Vec<u8>,
    written: usize,
    /// The next frame's number.
    pub sequence: u8,
}

/// A place in an [`Outbox`], until something is written.
#[derive(Clone, Copy, Debug)]
pub struct Mark {
    length: usize,
    sequence: u8,
}

impl Outbox {
    pub fn mark(&self) -> Mark {
        Mark { length: self.buffer.len(), sequence: self.sequence }
    }

    /// Takes back the packets that were added since.
    pub fn rewind(&mut self, mark: Mark) {
        self.buffer.truncate(mark.length);
        self.sequence = mark.sequence;
    }

    #[inline]
    pub fn push(&mut self, payload: &[u8]) {
        if payload.len() >= FULL_FRAME {
            return self.push_frames(payload);
        }
        self.push_frame(payload);
    }

    /// Adds a packet whose payload `write` appends to the buffer.
    #[inline]
    pub fn push_with(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        let start = self.buffer.len();
        self.buffer.extend_from_slice(&[0; HEADER]);
        write(&mut self.buffer);
        let length = self.buffer.len() - start - HEADER;
        if length >= FULL_FRAME {
            let packet = self.buffer.split_off(start);
            return self.push_frames(&packet[HEADER..]);
        }
        let header = self.next_header(length);
        self.buffer[start..start + HEADER].copy_from_slice(&header);
    }

    /// Adds a request, which starts a new sequence.
    pub fn push_command(&mut self, command: crate::Command, argument: &[u8]) {
        self.sequence = 0;
        self.push_with(|payload| {
            payload.push(command as u8);
            payload.extend_from_slice(argument);
        });
    }

    /// Moves the packets of `other`, none of which has been written, to the end of this.
    pub fn append(&mut self, other: &mut Self) {
        self.buffer.append(&mut other.buffer);
    }

    #[cold]
    fn push_frames(&mut self, payload: &[u8]) {
        // The remainder is sent even when empty: a short frame is what ends the payload.
        let (full, remainder) = payload.as_chunks::<FULL_FRAME>();
        full.iter().for_each(|frame| self.push_frame(frame));
        self.push_frame(remainder);
    }

    #[inline]
    fn push_frame(&mut self, frame: &[u8]) {
        let header = self.next_header(frame.len());
        self.buffer.extend_from_slice(&header);
        self.buffer.extend_from_slice(frame);
    }

    #[inline]
    fn next_header(&mut self, length: usize) -> [u8; HEADER] {
        let header = (length as u32 | u32::from(self.sequence) << 24).to_le_bytes();
        self.sequence = self.sequence.wrapping_add(1);
        header
    }

    #[inline]
    pub fn pending(&self) -> &[u8] {
        &self.buffer[self.written..]
    }

    /// Says how much of [`pending`](Self::pending) was written.
    pub fn consume(&mut self, count: usize) {
        self.written += count;
        if self.written == self.buffer.len() {
            self.written = 0;
            self.buffer.clear();
            self.buffer.shrink_to(STREAMING_CAPACITY);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn deliver(payloads: &[Vec<u8>], step: usize, limit: usize) -> io::Result<Vec<Vec<u8>>> {
        let mut outbox = Outbox::default();
        for (position, payload) in payloads.iter().enumerate() {
            match position % 2 {
                0 => outbox.push(payload),
                _ => outbox.push_with(|buffer| buffer.extend_from_slice(payload)),
            }
        }
        let (mut inbox, mut received) = (Inbox::new(limit), Vec::new());
        while !outbox.pending().is_empty() {
            let spare = inbox.spare();
            let count = step.min(spare.len()).min(outbox.pending().len());
            spare[..count].copy_from_slice(&outbox.pending()[..count]);
            inbox.filled(count);
            outbox.consume(count);
            while inbox.advance()? {
                received.push(inbox.payload().to_vec());
            }
        }
        Ok(received)
    }

    #[test]
    fn payloads_around_the_frame_size_survive() {
        let payloads = [FULL_FRAME - 1, FULL_FRAME, 3, 2 * FULL_FRAME + 7, FULL_FRAME]
            .map(|length| b"0123456".repeat(length / 7 + 1)[..length].to_vec());
        assert!(deliver(&payloads, 1 << 20, usize::MAX).unwrap() == payloads);
    }

    #[test]
    fn a_payload_over_the_limit_is_refused() {
        assert_eq!(deliver(&[vec![0; 101]], 4, 100).unwrap_err().kind(), io::ErrorKind::FileTooLarge);
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn payloads_survive_any_split(
            payloads in prop::collection::vec(prop::collection::vec(any::<u8>(), 0..3000), 0..8),
            step in 1..5000usize,
        ) {
            prop_assert_eq!(deliver(&payloads, step, 3000).unwrap(), payloads);
        }
    }
}
