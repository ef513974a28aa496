//! Reads and mends stored rows: which are misplaced, which copies differ, and how to move them.

pub mod cells;
pub mod copies;
pub mod mover;
pub mod scan;
