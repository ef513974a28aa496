//! Adds shards to a table that `mod` filled, without moving a row: old keys stay, and later keys use every shard.

use shardcat_sdk::Result;
use shardcat_sdk::partition::{Partition, Setup, Value};

struct Grow {
    from: i64,
    old_count: u32,
    count: u32,
}

impl Partition for Grow {
    fn configure(setup: &Setup) -> Result<Self> {
        Ok(Self {
            from: setup.properties.required("from")?,
            old_count: setup.properties.number("old_count", 1..=setup.shard_count, None)?,
            count: setup.shard_count,
        })
    }

    fn locate(&self, key: &[Value]) -> Result<u32> {
        let id = key[0].integer()?;
        let count = if id < self.from.into() { self.old_count } else { self.count };
        Ok((id.unsigned_abs() % u128::from(count)) as u32)
    }
}

shardcat_sdk::export_partition!(Grow);

#[test]
fn only_later_keys_reach_the_new_shards() -> Result<()> {
    let grow: Grow = Setup::with_shards(4).property("from", "100").property("old_count", "2").build()?;
    let shards = [98, 99, 102, 103].map(|id| grow.locate(&[Value::Int(id)]));
    assert_eq!(shards, [Ok(0), Ok(1), Ok(2), Ok(3)]);
    Ok(())
}
