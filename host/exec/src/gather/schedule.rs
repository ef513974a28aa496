//! The order in which inputs are fetched: the smallest first, so that their keys narrow the others.
//!
//! No statistics say which that is. An input that others' keys could narrow is probed with a LIMIT, and waits if it
//! has more rows than that.

use shardcat_plan::gather::Form;

use super::Gathering;

impl Gathering<'_> {
    /// Inputs to fetch together. None when all are done.
    pub(super) fn next_wave(&self) -> Option<Vec<usize>> {
        let inputs = &self.plan.inputs;
        let pending = || (0..inputs.len()).filter(|&input| self.fetched[input].is_none());
        let first = pending().min_by_key(|&position| {
            let input = &inputs[position];
            let has_keys = input.keys.iter().any(|source| self.can_narrow(source));
            let promise = (!has_keys, !input.is_selective, !input.is_filtered, self.awaits_keys(position));
            (self.failed_probes[position], promise, self.reach_of(position))
        })?;
        Some(pending().filter(|&input| input == first || !self.awaits_keys(input)).collect())
    }

    fn awaits_keys(&self, input: usize) -> bool {
        self.plan.inputs[input].keys.iter().any(|source| self.fetched[source.input].is_none())
    }

    fn reach_of(&self, input: usize) -> usize {
        self.reach[self.plan.inputs[input].references[0]].len()
    }

    /// The LIMIT for each shard in the input's next probe. None if the input is to be fetched whatever its size.
    pub(super) fn get_probe_limit(&self, input: usize) -> Option<usize> {
        let may_wait = matches!(self.plan.inputs[input].form, Form::Rows { .. }) && self.awaits_keys(input);
        let thresholds = shardcat_thresholds::get();
        let probe_rows = [thresholds.gather_first_probe_rows, thresholds.gather_second_probe_rows];
        let rows = probe_rows.get(self.failed_probes[input]).filter(|_| may_wait && !self.plan.locks)?;
        Some((rows / self.reach_of(input).max(1)).max(thresholds.gather_min_probe_rows_per_shard))
    }

    /// Restarts the probes of the inputs that this one's keys narrow.
    pub(super) fn note_keys_of(&mut self, fetched: usize) {
        for (position, input) in self.plan.inputs.iter().enumerate() {
            if input.keys.iter().any(|source| source.input == fetched && self.can_narrow(source)) {
                self.failed_probes[position] = 0;
            }
        }
    }

    /// Whether an input that would have to travel is still waiting for this one's keys, or for keys that they narrow.
    pub(super) fn is_awaited(&self, input: usize) -> bool {
        let mut narrowed = vec![input];
        while let Some(next) = (0..self.plan.inputs.len()).find(|position| {
            let mut sources = self.plan.inputs[*position].keys.iter();
            self.fetched[*position].is_none()
                && !narrowed.contains(position)
                && sources.any(|source| narrowed.contains(&source.input))
        }) {
            let reference = &self.plan.finish.routing.references[self.plan.inputs[next].references[0]];
            if reference.table.layout.shards.len() > 1 || !reference.has_copies() {
                return true;
            }
            narrowed.push(next);
        }
        false
    }
}
