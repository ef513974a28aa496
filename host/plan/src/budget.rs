//! Bounds the steps of planning and routing whose cost can grow faster than the statement.

use std::cell::Cell;

/// The bytes of SQL or of a key value that count as one step when they are copied.
pub(crate) const BYTES_PER_STEP: usize = 32;

/// A caller that cannot pay for an optimization skips it, so no result depends on the number of steps.
#[derive(Debug)]
pub(crate) struct Budget {
    remaining_steps: Cell<usize>,
    was_exceeded: Cell<bool>,
}

impl Budget {
    pub fn new(steps: usize) -> Self {
        Self { remaining_steps: steps.into(), was_exceeded: false.into() }
    }

    pub fn add_steps(&self, steps: usize) {
        self.remaining_steps.update(|remaining| remaining.saturating_add(steps));
    }

    /// Returns false, and spends nothing, if fewer than `steps` remain.
    pub fn try_spend(&self, steps: usize) -> bool {
        let remaining = self.remaining_steps.get().checked_sub(steps);
        match remaining {
            Some(remaining) => self.remaining_steps.set(remaining),
            None => self.was_exceeded.set(true),
        }
        remaining.is_some()
    }

    pub fn was_exceeded(&self) -> bool {
        self.was_exceeded.get()
    }
}
