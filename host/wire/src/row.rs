//! Rows of the text protocol.

use crate::encoding::{put_string, take_string};

pub(crate) const NULL: u8 = 0xFB;

/// The cells of a row, with None for NULL. It ends early if the row is malformed.
#[derive(Clone, Debug)]
pub struct Cells<'a>(&'a [u8]);

impl<'a> Cells<'a> {
    pub fn new(row: &'a [u8]) -> Self {
        Self(row)
    }

    /// The bytes of the cells not yet taken.
    pub fn rest(&self) -> &'a [u8] {
        self.0
    }
}

impl<'a> Iterator for Cells<'a> {
    type Item = Option<&'a [u8]>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        match self.0 {
            [NULL, rest @ ..] => {
                self.0 = rest;
                Some(None)
            }
            _ => take_string(&mut self.0).map(Some),
        }
    }
}

pub fn row_of<T: AsRef<[u8]>>(cells: impl IntoIterator<Item = Option<T>>) -> Vec<u8> {
    let mut row = Vec::new();
    put_row(&mut row, cells);
    row
}

pub fn put_row<T: AsRef<[u8]>>(row: &mut Vec<u8>, cells: impl IntoIterator<Item = Option<T>>) {
    for cell in cells {
        match cell {
            Some(bytes) => put_string(row, bytes.as_ref()),
            None => row.push(NULL),
        }
    }
}
