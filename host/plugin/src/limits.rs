//! What a plugin may use.

use std::time::Duration;

/// The size of a component file.
pub const COMPONENT_BYTES: usize = 64 << 20;
/// The memories and tables of one instance, together.
pub const MEMORY_BYTES: usize = 128 << 20;
/// The stack of one call.
pub const STACK_BYTES: usize = 512 << 10;
/// What one call may return, or pass to the host.
pub const OUTPUT_BYTES: usize = 8 << 20;
/// The processor time of one call. Time spent waiting for a busy machine does not count.
pub const CALL_TIME: Duration = Duration::from_secs(1);
/// The processor time of starting and configuring an instance.
pub const START_TIME: Duration = Duration::from_secs(5);
/// A longer message from a plugin is cut.
pub const MESSAGE_BYTES: usize = 1000;
/// The shards of one table.
pub const SHARDS: usize = 65_536;
/// The streams and other WASI resources that one instance holds.
pub const HANDLES: usize = 10_000;

/// What all instances of one Catlet may take together, beyond what each had once configured.
pub const CATLET_MEMORY_BYTES: usize = 1 << 30;
/// The processor time that a Catlet earns for each cell that it fetches and each KiB that it fetches or sends, on
/// top of [`CALL_TIME`].
pub const TIME_PER_CELL: Duration = Duration::from_micros(20);
/// The processor time that it earns for each query.
pub const TIME_PER_QUERY: Duration = Duration::from_micros(500);
/// The rows that a Catlet may send for one statement.
pub const REPLY_BYTES: u64 = 256 << 20;
/// What it may send on top of that, for each byte that it fetches.
pub const REPLY_BYTES_PER_BYTE: u64 = 1000;
/// The queries of one statement.
pub const QUERIES: u32 = 10_000;
/// Those of them that are started and not finished.
pub const OPEN_CURSORS: usize = 64;
/// The statements in one query or route.
pub const TARGETS: usize = 1024;
/// The columns of a reply.
pub const COLUMNS: usize = 4096;
/// Later lines of one call are dropped.
pub const LOG_LINES: usize = 100;
