//! Functions that look a remainder up in a map of ranges.

use shardcat_sdk::Result;
use shardcat_sdk::partition::{Span, Value};

use super::map::{RangeMap, range_lines};
use super::{Function, Table, key};
use crate::java;
use crate::shard_set::ShardSet;
use crate::text::with_text;

struct Remainders {
    shards: RangeMap<i64>,
    modulus: i64,
}

impl Remainders {
    fn configure(table: &Table) -> Result<Self> {
        let lines = range_lines(table)?;
        table.require_mapped_shards(lines.iter().map(|line| line.number))?;
        Ok(Self {
            shards: RangeMap::new(lines.into_iter().map(|line| (line.keys, line.number))),
            modulus: table.properties.number("modulus", 1..=u32::MAX, Some(1024))?.into(),
        })
    }

    #[inline]
    fn shard(&self, key: &Value, number: i64) -> Result<i64> {
        let remainder = number % self.modulus;
        let missing = || format!("the key `{key}` has the remainder {remainder}, which no line of the map takes");
        self.shards.get(remainder).ok_or_else(missing)
    }
}

pub struct Pattern {
    remainders: Remainders,
    default: i64,
}

impl Function for Pattern {
    fn configure(table: &Table) -> Result<Self> {
        Ok(Self { remainders: Remainders::configure(table)?, default: table.default_shard_or_first()? })
    }

    #[inline]
    fn position(&self, key: &Value) -> Result<i64> {
        let is_digits = match key {
            Value::Int(number) => *number >= 0,
            _ => with_text(key, |text| text.bytes().all(|byte| byte.is_ascii_digit())),
        };
        if is_digits { self.remainders.shard(key, key::long(key)?) } else { Ok(self.default) }
    }

    fn reach(&self, span: &Span, shards: &mut ShardSet) -> Option<()> {
        span.integers()?;
        let (low, high) = key::longs(span)?.into_inner();
        if low < 0 {
            shards.add(self.default);
        }
        let (low, modulus) = (low.max(0), self.remainders.modulus);
        if low <= high {
            let first = low % modulus;
            let last = first + (high - low).min(modulus);
            for remainders in [first..=last.min(modulus - 1), 0..=last - modulus] {
                self.remainders.shards.within(remainders).filter_map(|(_, shard)| shard).for_each(|it| shards.add(it));
            }
        }
        Some(())
    }
}

pub struct PrefixPattern {
    remainders: Remainders,
    length: usize,
}

impl Function for PrefixPattern {
    fn configure(table: &Table) -> Result<Self> {
        let length = table.properties.optional::<u32>("prefix_length")?.unwrap_or(0) as usize;
        Ok(Self { remainders: Remainders::configure(table)?, length })
    }

    #[inline]
    fn position(&self, key: &Value) -> Result<i64> {
        self.remainders.shard(key, with_text(key, |text| java::units(text, 0, self.length).map(i64::from).sum()))
    }
}
