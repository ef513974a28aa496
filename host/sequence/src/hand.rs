//! The ids that a proxy has reserved and not yet issued, and how many it should reserve next.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::{Duration, Instant};

/// A reservation is as large as the use in this time, so a restart loses little and a busy proxy asks seldom.
const WINDOW: Duration = Duration::from_millis(250);
const SMALLEST_BLOCK: u64 = 16;
pub(crate) const LARGEST_BLOCK: u64 = 1_000_000;

/// `auto_increment_increment` and `auto_increment_offset`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stride {
    pub increment: u64,
    pub offset: u64,
}

/// Evenly spaced ids. Drivers compute a statement's ids from the first, so they must have no gap.
#[derive(Clone, Copy, Debug)]
pub struct Run {
    /// At least 1.
    pub count: u64,
    pub stride: Stride,
}

impl Run {
    /// Any range of this length holds the run.
    pub(crate) fn room(self) -> u64 {
        self.count.saturating_mul(self.stride.increment)
    }

    /// From its first id to just past its last, at the lowest place in `free`.
    fn within(self, free: &Range<u64>) -> Option<Range<u64>> {
        let Stride { increment, offset } = self.stride;
        let first = free.start.checked_add((offset + increment - free.start % increment) % increment)?;
        let end = first.checked_add(self.room() - increment + 1)?;
        (end <= free.end).then_some(first..end)
    }
}

#[derive(Default)]
pub(crate) struct Hand {
    ranges: VecDeque<Range<u64>>,
    count: u64,
    window_began: Option<Instant>,
    /// In this window and the one before.
    used: [u64; 2],
}

impl Hand {
    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn add(&mut self, ids: Range<u64>) {
        self.count += ids.end - ids.start;
        match self.ranges.back_mut() {
            Some(last) if last.end == ids.start => last.end = ids.end,
            _ => self.ranges.push_back(ids),
        }
    }

    pub fn clear(&mut self) {
        self.ranges.clear();
        self.count = 0;
    }

    pub fn take_any(&mut self, count: u64) -> Option<Vec<u64>> {
        self.count = self.count.checked_sub(count)?;
        let mut ids = Vec::with_capacity(count as usize);
        while let Some(first) = self.ranges.front_mut().filter(|_| ids.len() < count as usize) {
            ids.extend(first.take(count as usize - ids.len()));
            self.ranges.pop_front_if(|first| first.is_empty());
        }
        Some(ids)
    }

    /// Drops the ids that come before the run.
    pub fn take_run(&mut self, run: Run) -> Option<Range<u64>> {
        let (position, ids) = self.ranges.iter().enumerate().find_map(|(at, free)| Some((at, run.within(free)?)))?;
        self.count -= self.ranges.drain(..position).map(|skipped| skipped.end - skipped.start).sum::<u64>();
        self.count -= ids.end - std::mem::replace(&mut self.ranges[0].start, ids.end);
        Some(ids)
    }

    /// For a hand whose ranges ascend.
    pub fn drop_below(&mut self, floor: u64) {
        while let Some(first) = self.ranges.front_mut().filter(|first| first.start < floor) {
            let dropped = first.end.min(floor) - first.start;
            (first.start, self.count) = (first.start + dropped, self.count - dropped);
            self.ranges.pop_front_if(|first| first.is_empty());
        }
    }

    pub fn note_use(&mut self, count: u64, now: Instant) {
        let age = now.saturating_duration_since(*self.window_began.get_or_insert(now));
        if age > WINDOW {
            self.used = [0, if age > 2 * WINDOW { 0 } else { self.used[0] }];
            self.window_began = Some(now);
        }
        self.used[0] = self.used[0].saturating_add(count);
    }

    pub fn next_block(&self, largest: u64) -> u64 {
        self.used[0].max(self.used[1]).max(SMALLEST_BLOCK).min(largest)
    }

    /// Whether it is time to reserve ahead.
    pub fn is_low(&self, largest: u64) -> bool {
        self.count < self.next_block(largest) / 2
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn only_added_ids_are_issued_and_each_once(
            steps in proptest::collection::vec((0..4u8, 1..20u64, 1..5u64, 1..7u64), 0..60),
            mut next in prop_oneof![Just(1), Just(u64::MAX - 1500)],
        ) {
            let (mut hand, mut free) = (Hand::default(), BTreeSet::new());
            for (action, count, increment, offset) in steps {
                match action {
                    0 => {
                        let ids = next + increment - 1..next + increment - 1 + count;
                        next = ids.end;
                        free.extend(ids.clone());
                        hand.add(ids);
                    }
                    1 => {
                        let expected = (free.len() as u64 >= count)
                            .then(|| (0..count).filter_map(|_| free.pop_first()).collect());
                        prop_assert_eq!(hand.take_any(count), expected);
                    }
                    2 => {
                        let span = |first: u64| first..first + (count - 1) * increment + 1;
                        let fits = |first: &u64| {
                            first % increment == offset % increment && span(*first).all(|id| free.contains(&id))
                        };
                        let expected = free.iter().copied().find(fits).map(span);
                        free.retain(|id| expected.as_ref().is_none_or(|run| *id >= run.end));
                        prop_assert_eq!(hand.take_run(Run { count, stride: Stride { increment, offset } }), expected);
                    }
                    _ => {
                        free.retain(|id| *id >= next.saturating_sub(count));
                        hand.drop_below(next.saturating_sub(count));
                    }
                }
                prop_assert_eq!(hand.count(), free.len() as u64);
            }
        }
    }

    #[test]
    fn blocks_follow_recent_use() {
        let (mut hand, start) = (Hand::default(), Instant::now());
        hand.note_use(5000, start);
        hand.note_use(1, start + WINDOW * 3 / 2);
        assert_eq!((hand.next_block(LARGEST_BLOCK), hand.next_block(100)), (5000, 100));
        hand.note_use(1, start + WINDOW * 9);
        assert_eq!(hand.next_block(LARGEST_BLOCK), SMALLEST_BLOCK);
    }
}
