//! Builds a default algorithm natively, and tries it on keys of every type.

use shardcat_sdk::partition::{Date, Partition, Setup, Span, Value};

pub fn build_and_place<P: Partition>(setup: &Setup) {
    let Ok(partition) = setup.build::<P>() else { return };
    let others = [
        Value::Null,
        Value::Uint(u64::MAX),
        Value::Decimal("-1.5".into()),
        Value::Text(String::new()),
        Value::Text("é12".into()),
        Value::Bytes(vec![0xFF]),
        Value::Date(Date { year: 2024, month: 2, day: 29 }),
    ];
    for key in [i64::MIN, -1, 0, 10_000, i64::MAX].map(Value::Int).into_iter().chain(others) {
        let _ = partition.locate(&[key]);
    }
    if let Some(covered) = partition.cover(&[Span { low: Some(Value::Int(-2)), high: Some(Value::Int(9)) }]) {
        // The host refuses a shard that the table lacks, so no row is stored there.
        let shards = partition.describe().shards.map_or(setup.shard_count, |shards| shards.len() as u32);
        for key in -2..=9 {
            if let Some(shard) = partition.locate(&[Value::Int(key)]).ok().filter(|&shard| shard < shards) {
                assert!(covered.contains(&shard), "the range misses key {key} on shard {shard}");
            }
        }
    }
}
