//! Functions that spread keys over `count` shards by arithmetic alone.

use shardcat_sdk::Result;
use shardcat_sdk::partition::{Span, Value};

use super::{Function, Table};
use crate::java;
use crate::shard_set::ShardSet;
use crate::text::with_text;

pub struct Mod {
    count: u32,
    hashes_text: bool,
}

impl Mod {
    /// The remainder of an integer of any length, without its sign.
    fn remainder(&self, text: &str) -> Option<u64> {
        let (_, digits) = java::split_sign(text)?;
        let count = u64::from(self.count);
        let number = digits.chars().try_fold(0, |number: u64, character| {
            let number = if number < 1 << 60 { number } else { number % count };
            Some(number * 10 + u64::from(java::digit(character, 10)?))
        })?;
        Some(number % count)
    }
}

impl Function for Mod {
    fn configure(table: &Table) -> Result<Self> {
        Ok(Self { count: table.count()?, hashes_text: !table.predates(6) })
    }

    #[inline]
    fn position(&self, key: &Value) -> Result<i64> {
        if let Value::Int(number) = key {
            return Ok((number.unsigned_abs() % u64::from(self.count)) as i64);
        }
        with_text(key, |text| match self.remainder(text) {
            Some(remainder) => Ok(remainder as i64),
            None if self.hashes_text => Ok(i64::from(java::hash(text).wrapping_abs()) % i64::from(self.count)),
            None => Err(format!("the key `{key}` is not an integer, which Mycat before 1.6.7.6 requires")),
        })
    }

    fn reach(&self, span: &Span, shards: &mut ShardSet) -> Option<()> {
        let (low, high) = span.integers()?.into_inner();
        let count = i128::from(self.count);
        for (least, most) in [(low.max(0), high), ((-high).max(0), -low)] {
            if least <= most {
                let first = (least % count) as i64;
                shards.add_wrapped(first..=first + (most - least).min(count) as i64, self.count.into(), 0);
            }
        }
        Some(())
    }
}

pub struct HashMod {
    count: u32,
}

impl Function for HashMod {
    fn configure(table: &Table) -> Result<Self> {
        Ok(Self { count: table.count()? })
    }

    #[inline]
    fn position(&self, key: &Value) -> Result<i64> {
        let mut hash = with_text(key, java::hash).wrapping_mul((1 << 21) - 1).wrapping_sub(1);
        for (shift, factor) in [(24, 265), (14, 21), (28, i32::MIN + 1)] {
            hash = (hash ^ (hash >> shift)).wrapping_mul(factor);
        }
        Ok((hash.unsigned_abs() % self.count).into())
    }
}

pub struct Jump {
    count: u32,
}

const TWO_TO_31: f64 = (1_u32 << 31) as f64;

/// Lamping and Veach's jump consistent hash. Its variants round differently, so `propose` is given one more than the
/// current bucket and a random number from 1 to 2^31, and works out the next bucket.
#[inline]
fn jump(mut state: u64, count: u32, propose: impl Fn(f64, f64) -> f64) -> i64 {
    let mut bucket = 0.0;
    loop {
        state = state.wrapping_mul(2_862_933_555_777_941_757).wrapping_add(1);
        let next = propose(bucket + 1.0, f64::from((state >> 33) as u32 + 1));
        if next >= f64::from(count) {
            return bucket as i64;
        }
        bucket = next.floor();
    }
}

/// Guava's variant, where the largest random number overflows and so ends the walk.
#[inline]
pub fn guava_jump(key: i64, count: u32) -> i64 {
    jump(key as u64, count, |from, random| if random == TWO_TO_31 { f64::MAX } else { from / (random / TWO_TO_31) })
}

impl Function for Jump {
    fn configure(table: &Table) -> Result<Self> {
        Ok(Self { count: table.count()? })
    }

    #[inline]
    fn position(&self, key: &Value) -> Result<i64> {
        let hash = i64::from(with_text(key, java::hash));
        Ok(jump(hash as u64, self.count, |from, random| from * (TWO_TO_31 / random)))
    }
}
