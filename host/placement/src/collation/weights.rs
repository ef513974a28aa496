//! Reads the files in `weights/`, which `examples/freeze_weights.rs` writes.
//!
//! A file is gzip. Inside are the version (one byte), then runs that cover every code point in order. A run is its
//! number of code points (four bytes, little-endian), a step, a length, and that many bytes: the weight of its first
//! code point. Each further code point adds the step to the weight's last byte.

use std::fmt;
use std::io::Read;
use std::sync::OnceLock;

use flate2::read::GzDecoder;

use super::Collation;

/// Code points below this find their run without a search.
const INDEXED: usize = 0x1_0000;

/// Unpacked when first used.
pub(super) struct Frozen {
    packed: &'static [u8],
    table: OnceLock<Table>,
}

struct Table {
    file: Vec<u8>,
    runs: Vec<Run>,
    run_of: Vec<u32>,
}

struct Run {
    first: u32,
    /// Where the weight is in the file.
    offset: u32,
    length: u8,
    step: u8,
}

impl Frozen {
    pub(super) const fn new(packed: &'static [u8]) -> Self {
        Self { packed, table: OnceLock::new() }
    }

    pub(super) fn weigh(&self, text: &str) -> Vec<u8> {
        let table = self.table();
        let mut weights = Vec::with_capacity(2 * text.len());
        for point in text.chars().map(u32::from) {
            let run = table.run(point);
            if let Some((last, others)) = table.weight(run).split_last() {
                weights.extend(others.iter().copied());
                weights.push(last.wrapping_add(run.step * (point - run.first) as u8));
            }
        }
        weights
    }

    /// The weight of a space, which always starts a run.
    pub(super) fn space(&self) -> &[u8] {
        let table = self.table();
        table.weight(table.run(' '.into()))
    }

    fn table(&self) -> &Table {
        self.table.get_or_init(|| Table::unpack(self.packed))
    }
}

impl fmt::Debug for Frozen {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Frozen").finish_non_exhaustive()
    }
}

impl Table {
    fn unpack(packed: &[u8]) -> Self {
        let mut file = Vec::new();
        GzDecoder::new(packed).read_to_end(&mut file).expect("the embedded weights are gzip");
        assert_eq!(file[0], Collation::VERSION);
        let (mut runs, mut run_of) = (Vec::new(), Vec::with_capacity(INDEXED));
        let (mut first, mut rest) = (0, &file[1..]);
        while let Some((&[a, b, c, d, step, length], tail)) = rest.split_first_chunk() {
            let next = first + u32::from_le_bytes([a, b, c, d]);
            run_of.resize(INDEXED.min(next as usize), runs.len() as u32);
            runs.push(Run { first, offset: (file.len() - tail.len()) as u32, length, step });
            (first, rest) = (next, &tail[length.into()..]);
        }
        Self { file, runs, run_of }
    }

    fn run(&self, point: u32) -> &Run {
        let search = || self.runs.partition_point(|run| run.first <= point) - 1;
        &self.runs[self.run_of.get(point as usize).map_or_else(search, |&run| run as usize)]
    }

    fn weight(&self, run: &Run) -> &[u8] {
        &self.file[run.offset as usize..][..run.length.into()]
    }
}
