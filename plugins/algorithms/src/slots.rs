//! The recommended function: a hash into many slots, which the shards share evenly.

use shardcat_sdk::Result;
use shardcat_sdk::partition::{Partition, Setup, Span, Value};
use twox_hash::XxHash64;

use crate::cover;
use crate::text::with_text;

const SLOTS: usize = 16_384;
/// With more, a single slot would be a large part of a shard's share.
const MOST_SHARDS: u32 = 4096;

pub struct Slots {
    owners: Vec<u16>,
    count: u32,
}

/// Starts with one shard. Each further one takes the others' surplus, so no slot ever moves between old shards.
fn deal(count: usize) -> Vec<u16> {
    let mut hands: Vec<Vec<u16>> = vec![(0..SLOTS as u16).collect()];
    let mut owners = vec![0; SLOTS];
    for shard in 1..count {
        let (share, spare) = (SLOTS / (shard + 1), SLOTS % (shard + 1));
        let mut taken = Vec::with_capacity(share);
        for (index, hand) in hands.iter_mut().enumerate() {
            let kept = share + usize::from(index < spare);
            if kept < hand.len() {
                taken.extend(hand.drain(kept..));
            }
        }
        taken.iter().for_each(|&slot| owners[usize::from(slot)] = shard as u16);
        hands.push(taken);
    }
    owners
}

impl Partition for Slots {
    fn configure(setup: &Setup) -> Result<Self> {
        let count = setup.properties.number("count", 1..=setup.shard_count, Some(setup.shard_count))?;
        if count > MOST_SHARDS {
            return Err(format!("this plugin fills at most {MOST_SHARDS} shards: lower `count`, or use `jump`"));
        }
        Ok(Self { owners: deal(count as usize), count })
    }

    #[inline]
    fn locate(&self, key: &[Value]) -> Result<u32> {
        let hash = key.iter().fold(0, |seed, value| match value {
            Value::Bytes(bytes) => XxHash64::oneshot(seed, bytes),
            _ => with_text(value, |text| XxHash64::oneshot(seed, text.as_bytes())),
        });
        Ok(self.owners[hash as usize % SLOTS].into())
    }

    fn cover(&self, spans: &[Span]) -> Option<Vec<u32>> {
        cover::by_trial(spans, self.count, |key| self.locate(key).ok().map(i64::from))
    }
}
