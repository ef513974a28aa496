//! How much a Gather may hold.

use std::sync::atomic::{AtomicUsize, Ordering};

use shardcat_config::Server;
use shardcat_wire::{SqlError, code};

pub(super) const QUERY_ROWS: usize = 5_000_000;
/// What holding a row costs besides its bytes.
const ROW_OVERHEAD: usize = 40;
/// The shared count changes in steps of this, so that threads seldom touch it.
const STEP: usize = 64 << 10;

static HELD: AtomicUsize = AtomicUsize::new(0);

/// One query's rows. Dropping it gives their share back.
pub(super) struct Reservation {
    rows: usize,
    bytes: usize,
    taken: usize,
    query_mb: usize,
    total_mb: usize,
}

impl Reservation {
    pub fn new(limits: &Server) -> Self {
        Self { rows: 0, bytes: 0, taken: 0, query_mb: limits.query_memory_mb, total_mb: limits.total_memory_mb }
    }

    pub fn add(&mut self, row: &[u8], table: &str) -> Result<(), SqlError> {
        self.rows += 1;
        self.bytes += row.len() + ROW_OVERHEAD;
        if self.rows > QUERY_ROWS {
            return Err(exceeded(table, format_args!("this query may gather {QUERY_ROWS} rows")));
        }
        if self.bytes >> 20 >= self.query_mb {
            return Err(exceeded(table, format_args!("this query may gather {} MB (query_memory_mb)", self.query_mb)));
        }
        if self.bytes > self.taken {
            let more = (self.bytes - self.taken).next_multiple_of(STEP);
            self.taken += more;
            if (HELD.fetch_add(more, Ordering::Relaxed) + more) >> 20 >= self.total_mb {
                return Err(exceeded(
                    table,
                    format_args!("all queries together may gather {} MB (total_memory_mb)", self.total_mb),
                ));
            }
        }
        Ok(())
    }

    pub fn release(&mut self, rows: &[Vec<u8>]) {
        self.rows -= rows.len();
        self.bytes -= rows.iter().map(|row| row.len() + ROW_OVERHEAD).sum::<usize>();
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        HELD.fetch_sub(self.taken, Ordering::Relaxed);
    }
}

fn exceeded(table: &str, limit: std::fmt::Arguments<'_>) -> SqlError {
    let way_out = "add a condition on it, or join it by its shard key";
    SqlError::own(code::USER_LIMIT, format_args!("{limit}, and `{table}` takes it past that; {way_out}"))
}
