//! A small reply, held whole.

use shardcat_wire::{Cells, Outcome, ResultColumn};

#[derive(Debug, Default)]
pub struct ResultSet {
    pub columns: Vec<ResultColumn>,
    pub rows: Vec<Vec<u8>>,
    pub outcome: Outcome,
}

impl ResultSet {
    pub fn cells(&self) -> impl Iterator<Item = Vec<Option<&[u8]>>> {
        self.rows.iter().map(|row| Cells::new(row).chain(std::iter::repeat(None)).take(self.columns.len()).collect())
    }

    /// The first row, or as many NULLs if there is none.
    pub fn first(&self) -> Vec<Option<&[u8]>> {
        self.cells().next().unwrap_or_else(|| vec![None; self.columns.len()])
    }
}
