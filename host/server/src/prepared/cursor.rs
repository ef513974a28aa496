//! A result that is kept for COM_STMT_FETCH. As on a server it is read whole, so it holds no connection and no lock.

use std::io::{self, BufReader, BufWriter, Read, Seek, Write};

use shardcat_exec::{Sink, drain};
use shardcat_wire::{SqlError, code};
use tempfile::SpooledTempFile;

use crate::reply::Reply;

const MAX_BYTES: u64 = 4 << 30;

pub struct CursorWriter {
    file: BufWriter<SpooledTempFile>,
    rows: u64,
    bytes: u64,
}

pub struct Cursor {
    file: BufReader<SpooledTempFile>,
    rows_left: u64,
}

fn unusable_file(error: io::Error) -> SqlError {
    SqlError::own(code::CANNOT_WRITE_FILE, format_args!("cannot keep a cursor's rows in a temporary file: {error}"))
}

impl CursorWriter {
    pub fn new() -> Self {
        Self {
            file: BufWriter::new(SpooledTempFile::new(shardcat_thresholds::get().cursor_memory_bytes)),
            rows: 0,
            bytes: 0,
        }
    }

    pub fn push(&mut self, row: &[u8]) -> Result<(), SqlError> {
        self.rows += 1;
        self.bytes += row.len() as u64;
        if self.bytes > MAX_BYTES {
            let message = format!("a cursor may hold {} GB; stream the result without one", MAX_BYTES >> 30);
            return Err(SqlError::own(code::USER_LIMIT, message));
        }
        let length = (row.len() as u32).to_le_bytes();
        self.file.write_all(&length).and_then(|()| self.file.write_all(row)).map_err(unusable_file)
    }

    pub fn finish(self) -> Result<Cursor, SqlError> {
        let mut file = self.file.into_inner().map_err(|error| unusable_file(error.into_error()))?;
        file.rewind().map_err(unusable_file)?;
        Ok(Cursor { file: BufReader::new(file), rows_left: self.rows })
    }
}

impl Cursor {
    /// False if there were fewer rows than `count`.
    pub async fn send(&mut self, count: u32, reply: &mut Reply) -> Result<bool, SqlError> {
        let (mut length, mut row) = ([0; 4], Vec::new());
        let available = self.rows_left.min(count.into());
        self.rows_left -= available;
        for _ in 0..available {
            self.file.read_exact(&mut length).map_err(unusable_file)?;
            row.resize(u32::from_le_bytes(length) as usize, 0);
            self.file.read_exact(&mut row).map_err(unusable_file)?;
            if reply.row(&row) {
                drain(reply).await?;
            }
        }
        Ok(available == u64::from(count))
    }
}
