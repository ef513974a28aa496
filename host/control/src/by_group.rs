//! A value for each group, however many a reload adds.

use std::ops::Index;
use std::sync::OnceLock;

use shardcat_config::GroupId;

/// Each block is twice as long as the one before, and never moves.
#[derive(Default)]
pub struct ByGroup<T>([OnceLock<Box<[T]>>; 32]);

impl<T: Default> Index<GroupId> for ByGroup<T> {
    type Output = T;

    fn index(&self, group: GroupId) -> &T {
        let (block, length) = ((group + 1).ilog2() as usize, 1 << (group + 1).ilog2());
        &self.0[block].get_or_init(|| (0..length).map(|_| T::default()).collect())[group + 1 - length]
    }
}
