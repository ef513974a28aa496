//! Functions over 1,024 slots, which are laid out in runs.

use shardcat_sdk::partition::{Span, Value};
use shardcat_sdk::{Property, Result};

use super::{Function, Table, key};
use crate::java;
use crate::shard_set::ShardSet;
use crate::text::with_text;

const SLOTS: usize = 1024;

struct Owners(Box<[u16; SLOTS]>);

impl Owners {
    fn configure(table: &Table) -> Result<Self> {
        let [counts, lengths] = ["counts", "lengths"].map(|name| table.properties.optional::<Vec<u32>>(name));
        let (counts, lengths) = match (counts?, lengths?) {
            (Some(counts), Some(lengths)) if counts.len() == lengths.len() => (counts, lengths),
            (None, None) => {
                let shards = table.setup.shard_count as usize;
                return Ok(Self(Box::new(std::array::from_fn(|slot| (slot * shards / SLOTS) as u16))));
            }
            _ => return Err("`counts` and `lengths` must be lists of the same length".into()),
        };
        table.require_shards(counts.iter().copied().map(i64::from).sum(), "`counts`")?;
        let runs = counts.iter().zip(&lengths).flat_map(|(&count, &length)| (0..count).map(move |_| length));
        let total: u64 = runs.clone().map(u64::from).sum();
        if total != SLOTS as u64 {
            return Err(format!("`counts` times `lengths` must add up to {SLOTS} slots, not {total}"));
        }
        let mut owners = runs.enumerate().flat_map(|(shard, length)| (0..length).map(move |_| shard as u16));
        Ok(Self(Box::new(std::array::from_fn(|_| owners.next().unwrap_or_default()))))
    }

    #[inline]
    fn of(&self, bits: i64) -> i64 {
        self.0[bits as usize % SLOTS].into()
    }
}

pub struct FixedLong {
    owners: Owners,
    folds_upper_half: bool,
}

impl FixedLong {
    #[inline]
    fn owner(&self, number: i64) -> i64 {
        self.owners.of(if self.folds_upper_half { number ^ (number >> 32) } else { number })
    }
}

impl Function for FixedLong {
    fn configure(table: &Table) -> Result<Self> {
        Ok(Self { owners: Owners::configure(table)?, folds_upper_half: !table.predates(4) })
    }

    #[inline]
    fn position(&self, key: &Value) -> Result<i64> {
        key::long(key).map(|number| self.owner(number))
    }

    fn reach(&self, span: &Span, shards: &mut ShardSet) -> Option<()> {
        // Twice as many keys as slots hold an aligned run, and that reaches every slot.
        key::longs(span)?.take(2 * SLOTS).for_each(|number| shards.add(self.owner(number)));
        Some(())
    }
}

/// A negative start, and an end that is not positive, count from the end of the key.
struct Slice {
    start: i32,
    end: i32,
}

impl Property for Slice {
    fn parse(text: &str) -> Option<Self> {
        let side = |side: &str| if side.trim().is_empty() { Some(0) } else { java::parse_int(side.trim()) };
        match text.split_once(':') {
            Some((start, end)) => Some(Self { start: side(start)?, end: side(end)? }),
            None => java::parse_int(text).map(|length| Self { start: length.min(0), end: length.max(0) }),
        }
    }

    fn expected() -> String {
        "`start:end` or a length, such as 0:8 or -4".into()
    }
}

pub struct FixedString {
    owners: Owners,
    slice: Slice,
}

impl Function for FixedString {
    fn configure(table: &Table) -> Result<Self> {
        let slice = table.properties.optional("slice")?.unwrap_or(Slice { start: 0, end: 8 });
        Ok(Self { owners: Owners::configure(table)?, slice })
    }

    #[inline]
    fn position(&self, key: &Value) -> Result<i64> {
        let Slice { start, end } = self.slice;
        let hash = with_text(key, |text| {
            let from_end = |offset: i32| java::length(text).saturating_sub(offset.unsigned_abs() as usize);
            let start = if start < 0 { from_end(start) } else { start as usize };
            let end = if end <= 0 { from_end(end) } else { end as usize };
            java::hash_units(java::units(text, start, end))
        });
        Ok(self.owners.of(hash.into()))
    }
}
