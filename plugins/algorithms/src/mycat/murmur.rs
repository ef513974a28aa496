//! A consistent-hash ring on 32-bit MurmurHash3.

use shardcat_sdk::Result;
use shardcat_sdk::partition::Value;

use super::map::java_properties;
use super::{Function, Table};
use crate::java;
use crate::text::with_text;

const MOST_POINTS: u64 = 1 << 20;

/// MurmurHash3 x86 of UTF-16LE text. It can be continued after a result is taken, since the points' names accumulate.
#[derive(Clone, Copy)]
struct Hasher {
    state: u32,
    units: u32,
    pending: u32,
}

impl Hasher {
    #[inline]
    fn scramble(block: u32) -> u32 {
        block.wrapping_mul(0xcc9e_2d51).rotate_left(15).wrapping_mul(0x1b87_3593)
    }

    #[inline]
    fn write(mut self, text: &str) -> Self {
        for unit in text.encode_utf16().map(u32::from) {
            if self.units.is_multiple_of(2) {
                self.pending = unit;
            } else {
                let block = Self::scramble(std::mem::take(&mut self.pending) | unit << 16);
                self.state = (self.state ^ block).rotate_left(13).wrapping_mul(5).wrapping_add(0xe654_6b64);
            }
            self.units += 1;
        }
        self
    }

    #[inline]
    fn finish(self) -> i32 {
        let hash = self.state ^ Self::scramble(self.pending) ^ self.units.wrapping_mul(2);
        let hash = (hash ^ hash >> 16).wrapping_mul(0x85eb_ca6b);
        let hash = (hash ^ hash >> 13).wrapping_mul(0xc2b2_ae35);
        (hash ^ hash >> 16) as i32
    }
}

pub struct Murmur {
    seeded: Hasher,
    /// Sorted. The shard is negated, so that of two equal points the later shard's comes first.
    points: Vec<(i32, i32)>,
}

fn weights(table: &Table) -> Result<Vec<u64>> {
    let mut weights = vec![1; table.count()? as usize];
    for (line, shard, weight) in java_properties(table.setup.file("map")?.unwrap_or_default()) {
        let (Some(shard), Some(weight)) = (java::parse_int(shard), java::parse_int(weight)) else {
            return Err(line.is_not("0=2"));
        };
        match weights.get_mut(shard as usize) {
            Some(known) => *known = weight.max(1) as u64,
            None if table.is_from_mycat() => {}
            None => return Err(format!("line {} of the map weighs shard {shard}, which is not in use", line.number)),
        }
    }
    Ok(weights)
}

impl Function for Murmur {
    fn configure(table: &Table) -> Result<Self> {
        let seed = table.properties.optional::<i32>("seed")?.unwrap_or(0);
        let seeded = Hasher { state: seed as u32, units: 0, pending: 0 };
        let virtual_nodes = u64::from(table.properties.number("virtual_nodes", 1..=u32::MAX, Some(160))?);
        let weights = weights(table)?;
        if weights.iter().sum::<u64>().saturating_mul(virtual_nodes) > MOST_POINTS {
            return Err(format!("the ring would have over {MOST_POINTS} points: lower `virtual_nodes` or the weights"));
        }
        let (mut points, mut digits) = (Vec::new(), itoa::Buffer::new());
        for (shard, weight) in (0_i32..).zip(weights) {
            let mut name = seeded.write("SHARD-").write(digits.format(shard));
            for point in 0..weight * virtual_nodes {
                name = name.write("-NODE-").write(digits.format(point));
                points.push((name.finish(), -shard));
            }
        }
        points.sort_unstable();
        Ok(Self { seeded, points })
    }

    #[inline]
    fn position(&self, key: &Value) -> Result<i64> {
        let hash = with_text(key, |text| self.seeded.write(text).finish());
        let next = self.points.partition_point(|(point, _)| *point < hash);
        Ok((-self.points.get(next).unwrap_or(&self.points[0]).1).into())
    }
}
