//! Keeps concurrent writes from slipping past the check that comes before a change of placement.

use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Arc, OnceLock};

use shardcat_placement::Layout;

const OPEN: u8 = 0;
const SPOILED: u8 = 1;
const ADOPTED: u8 = 2;

/// While stored keys are checked against a new layout, writers place each new key by both. The first of two events
/// decides: a writer that finds them to differ spoils the trial, or the checker adopts it.
#[derive(Debug)]
pub struct Trial {
    pub layout: Arc<Layout>,
    state: AtomicU8,
    spoiling_key: OnceLock<String>,
}

impl Trial {
    pub fn new(layout: Arc<Layout>) -> Self {
        Self { layout, state: AtomicU8::new(OPEN), spoiling_key: OnceLock::new() }
    }

    /// Asks to store `key` by the old layout, which the new one would not find. False means that the new layout is
    /// adopted already, and the writer must plan again.
    pub fn spoil(&self, key: String) -> bool {
        self.spoiling_key.get_or_init(|| key);
        self.settle(SPOILED)
    }

    /// Fails with the key of a write that spoiled the trial.
    pub fn adopt(&self) -> Result<(), &str> {
        if self.settle(ADOPTED) { Ok(()) } else { Err(self.spoiling_key.get().map_or("", String::as_str)) }
    }

    fn settle(&self, outcome: u8) -> bool {
        match self.state.compare_exchange(OPEN, outcome, Ordering::AcqRel, Ordering::Acquire) {
            Ok(_) => true,
            Err(settled) => settled == outcome,
        }
    }
}
