//! Places an integer key in blocks: `size` keys go to one shard, the next `size` to the next, and so round.

use shardcat_sdk::Result;
use shardcat_sdk::partition::{Partition, Setup, Span, Value};

struct Blocks {
    size: u64,
    shards: u64,
}

impl Blocks {
    fn block(&self, key: &Value) -> Option<u64> {
        Some(u64::try_from(key.integer().ok()?).ok()? / self.size)
    }
}

impl Partition for Blocks {
    fn configure(setup: &Setup) -> Result<Self> {
        if setup.columns.len() != 1 {
            return Err("the key must be one column".into());
        }
        let size = setup.properties.number("size", 1..=u32::MAX, Some(1000))?;
        Ok(Self { size: size.into(), shards: setup.shard_count.into() })
    }

    fn locate(&self, key: &[Value]) -> Result<u32> {
        let block = self.block(&key[0]).ok_or("the key must be an integer, 0 or more")?;
        Ok((block % self.shards) as u32)
    }

    /// Optional. None asks every shard, and is always right.
    fn cover(&self, spans: &[Span]) -> Option<Vec<u32>> {
        let first = self.block(spans[0].low.as_ref()?)?;
        let last = self.block(spans[0].high.as_ref()?)?;
        Some((first..=last).take(self.shards as usize).map(|block| (block % self.shards) as u32).collect())
    }
}

shardcat_sdk::export_partition!(Blocks);

#[test]
fn blocks_go_round_the_shards() -> Result<()> {
    let blocks: Blocks = Setup::with_shards(2).property("size", "10").build()?;
    assert_eq!([9, 10, 20].map(|id| blocks.locate(&[Value::Int(id)])), [Ok(0), Ok(1), Ok(0)]);
    Ok(())
}
