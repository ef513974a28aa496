//! Collects the shards that a span can reach.

use std::ops::RangeInclusive;

pub struct ShardSet {
    reached: Vec<bool>,
    missing: u32,
}

impl ShardSet {
    pub fn new(shard_count: u32) -> Self {
        Self { reached: vec![false; shard_count as usize], missing: shard_count }
    }

    /// Ignores a position that is no shard, since no row can be there.
    pub fn add(&mut self, position: i64) {
        if let Some(reached @ false) = usize::try_from(position).ok().and_then(|index| self.reached.get_mut(index)) {
            *reached = true;
            self.missing -= 1;
        }
    }

    pub fn add_all(&mut self, positions: RangeInclusive<i64>) {
        let last_shard = self.reached.len() as i64 - 1;
        (0.max(*positions.start())..=last_shard.min(*positions.end())).for_each(|position| self.add(position));
    }

    /// Adds each of `numbers` modulo `count`, counted from the position `first`.
    pub fn add_wrapped(&mut self, numbers: RangeInclusive<i64>, count: i64, first: i64) {
        let (low, high) = numbers.into_inner();
        if low > high {
            return;
        }
        let (low, high) = match high.abs_diff(low) < count.unsigned_abs() {
            true => (low.rem_euclid(count), high.rem_euclid(count)),
            false => (0, count - 1),
        };
        if low <= high {
            self.add_all(first + low..=first + high);
        } else {
            self.add_all(first..=first + high);
            self.add_all(first + low..=first + count - 1);
        }
    }

    pub fn is_full(&self) -> bool {
        self.missing == 0
    }

    pub fn into_shards(self) -> Vec<u32> {
        (0..).zip(self.reached).filter_map(|(shard, reached)| reached.then_some(shard)).collect()
    }
}
