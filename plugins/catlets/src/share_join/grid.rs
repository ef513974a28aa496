//! Rows whose cells can be reached by position.

use std::ops::Range;

use shardcat_sdk::catlet::{Cell, Rows};

pub struct Grid {
    width: usize,
    rows: Rows,
    /// Where each cell starts in the data, and where the last one ends.
    starts: Vec<u32>,
}

impl Grid {
    pub fn new(width: usize, rows: Rows) -> Self {
        let mut starts = Vec::with_capacity(rows.lengths.len() + 1);
        let mut end = 0;
        starts.push(end);
        starts.extend(rows.lengths.iter().map(|&length| {
            end += length.max(0) as u32;
            end
        }));
        Self { width, rows, starts }
    }

    pub fn height(&self) -> usize {
        self.rows.lengths.len() / self.width
    }

    pub fn last_cell(&self, row: usize) -> Cell<'_> {
        let cell = (row + 1) * self.width - 1;
        (self.rows.lengths[cell] >= 0).then(|| self.bytes(cell..cell + 1))
    }

    pub fn copy(&self, row: usize, columns: &Range<usize>, into: &mut Rows) {
        let cells = row * self.width + columns.start..row * self.width + columns.end;
        into.data.extend_from_slice(self.bytes(cells.clone()));
        into.lengths.extend_from_slice(&self.rows.lengths[cells]);
    }

    fn bytes(&self, cells: Range<usize>) -> &[u8] {
        &self.rows.data[self.starts[cells.start] as usize..self.starts[cells.end] as usize]
    }
}

/// The memory that the rows take in a grid.
pub fn size(rows: &Rows) -> usize {
    rows.data.len() + 8 * rows.lengths.len()
}
