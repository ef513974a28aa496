//! Functions that look an integer up in a map of ranges.

use shardcat_sdk::Result;
use shardcat_sdk::partition::{Span, Value};

use super::map::{RangeMap, range_lines};
use super::{Function, Table, key};
use crate::shard_set::ShardSet;

pub type Range = Ranges<false>;
pub type RangeMod = Ranges<true>;

/// Consecutive shards that share a range of keys by their remainder.
#[derive(Clone, Copy)]
struct Group {
    first: i64,
    size: i64,
}

/// With `GROUPED` a line's number is the size of its group, and otherwise its only shard.
pub struct Ranges<const GROUPED: bool> {
    groups: RangeMap<Group>,
    default: Option<Group>,
}

impl<const GROUPED: bool> Function for Ranges<GROUPED> {
    fn configure(table: &Table) -> Result<Self> {
        let lines = range_lines(table)?;
        if !GROUPED {
            table.require_mapped_shards(lines.iter().map(|line| line.number))?;
        } else if lines.iter().any(|line| line.number == 0) {
            return Err("a line of the map has a group of 0 shards: the number after `=` is the group's size".into());
        } else {
            table.require_shards(lines.iter().map(|line| line.number).sum(), "the map")?;
        }
        let single = |first| Group { first, size: 1 };
        let mut next = 0;
        let groups = RangeMap::new(lines.into_iter().map(|line| {
            let group = if GROUPED { Group { first: next, size: line.number } } else { single(line.number) };
            next += group.size;
            (line.keys, group)
        }));
        Ok(Self { groups, default: table.default_shard()?.map(single) })
    }

    #[inline]
    fn position(&self, key: &Value) -> Result<i64> {
        if let (Value::Null, Some(default)) = (key, self.default) {
            return Ok(default.first);
        }
        let number = key::long(key)?;
        let group = self.groups.get(number).or(self.default).ok_or_else(|| key::not_in_map(key))?;
        Ok(if GROUPED { group.first + number.rem_euclid(group.size) } else { group.first })
    }

    fn reach(&self, span: &Span, shards: &mut ShardSet) -> Option<()> {
        for (keys, group) in self.groups.within(key::longs(span)?) {
            if let Some(group) = group.or(self.default) {
                shards.add_wrapped(keys, group.size, group.first);
            }
        }
        Some(())
    }
}
