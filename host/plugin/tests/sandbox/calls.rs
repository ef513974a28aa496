//! The limits on a running plugin.

use std::sync::Arc;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use shardcat_plugin::{Cause, Engine, Partitioner, Span, Value, limits};
use tokio::task::JoinSet;

use crate::guest::{Guest, store};
use crate::{SHARDS, load, shard_of};

const SPIN: &str = "(loop (br 0))";
const PRINT: &str = "(local.set $place (call $stderr))
    (call $write (local.get $place) (i32.const 256) (i32.const 9) (i32.const 64))
    (call $close (local.get $place))";

/// Already has an instance on this thread, so that the next call starts here.
async fn warm(misbehave: &str) -> Partitioner {
    let guest = Guest { misbehave, data: b"bad\nindex", ..Guest::default() };
    let partitioner = load(&Engine::new(None), &guest.bytes()).unwrap();
    assert_eq!(shard_of(&partitioner, 5).await, Ok(1));
    partitioner
}

#[tokio::test]
async fn a_bad_call_fails_by_name_and_the_next_one_works() {
    let cases = [
        (SPIN.to_owned(), "deadline of 1s"),
        (format!("(loop {PRINT} (br 0))"), "deadline of 1s"),
        ("(loop (drop (memory.grow (i32.const 16))) (br 0))".into(), "memory limit of 128 MiB"),
        ("(drop (table.grow (ref.null func) (i32.const 100000000)))".into(), "memory limit of 128 MiB"),
        ("(loop (drop (call $stderr)) (br 0))".into(), "crashed"),
        ("(call $recurse)".into(), "recursion is too deep"),
        ("(global.set $shards (i64.const 1)) unreachable".into(), "unreachable"),
        (format!("{PRINT} unreachable"), "it printed: bad index"),
        ("(drop (i32.load (i32.const -4)))".into(), "out of bounds"),
        (store(0x1004, &[SHARDS]), "shard 4 is out of range"),
        (store(36, &[0]), "0 places for 1 keys"),
        (store(36, &[2]), "2 places for 1 keys"),
        (store(0x1000, &[7]), "crashed"),
        (store(32, &[0xffff_fff0]), "crashed"),
        (format!("(drop (memory.grow (i32.const 400))) {}", store(0x1000, &[1, 0x10_0000, 9 << 20])), "output limit"),
        (format!("(drop (memory.grow (i32.const 400))) {}", store(32, &[0x10_0000, 2_000_000])), "output limit"),
    ];
    for (misbehave, cause) in cases {
        let partitioner = warm(&misbehave).await;
        let message = shard_of(&partitioner, -1).await.unwrap_err().to_string();
        assert!(message.starts_with("plugin `suspect` ") && message.contains(cause), "{cause}: {message}");
        assert_eq!(shard_of(&partitioner, 6).await, Ok(2), "after {cause}");
    }
}

#[tokio::test]
async fn printing_and_sleeping_are_harmless() {
    let partitioner = warm(&format!("{PRINT} (call $block (call $timer (i64.const 3600000000000)))")).await;
    assert_eq!(shard_of(&partitioner, -1).await, Ok(3));
}

#[tokio::test]
async fn wasi_grants_nothing() {
    let count = |list| format!("(call ${list} (i32.const 64)) (i64.load32_u (i32.const 68))");
    let cases = [
        (count("folders"), 0),
        (count("variables"), 0),
        ("(call $clock)".into(), 0),
        ("(call $random)".into(), 0x0405_0607),
    ];
    for (probe, expected) in cases {
        let partitioner =
            warm(&format!("(i64.store32 offset=8 (local.get $place) (block (result i64) {probe}))")).await;
        assert_eq!(
            partitioner.locate(&[Value::Int(-1)], 5000).await.unwrap().remove(0).unwrap().slot,
            expected,
            "{probe}"
        );
    }
}

#[tokio::test]
async fn a_long_refusal_is_cut() {
    let partitioner = warm(&store(0x1000, &[1, 256, 20_000])).await;
    let message = partitioner.locate(&[Value::Int(-1)], 0).await.unwrap().remove(0).unwrap_err();
    assert!(message.starts_with("bad index") && message.len() == limits::MESSAGE_BYTES + "...".len());
}

#[tokio::test]
async fn slow_and_leaky_plugins_still_answer() {
    let slow = warm(
        "(local.set $key (i64.const 50000000))
        (loop (br_if 0 (i64.ne (local.tee $key (i64.sub (local.get $key) (i64.const 1))) (i64.const 0))))",
    )
    .await;
    let leaky = warm("(drop (memory.grow (i32.const 800)))").await;
    for _ in 0..6 {
        assert_eq!(shard_of(&slow, -1).await, Ok(3));
        assert_eq!(shard_of(&leaky, -1).await, Ok(3));
    }
}

#[tokio::test]
async fn spinning_calls_hold_up_neither_the_worker_nor_good_keys() {
    let processor_time = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap();
    let partitioner = Arc::new(warm(SPIN).await);
    let before = processor_time();
    let mut spinners = JoinSet::new();
    for _ in 0..32 {
        let partitioner = Arc::clone(&partitioner);
        spinners.spawn(async move { shard_of(&partitioner, -1).await });
    }
    tokio::task::yield_now().await;
    assert_eq!(shard_of(&partitioner, 6).await, Ok(2));
    assert!(spinners.try_join_next().is_none(), "the good key waited for a spinning one");
    let error = spinners.join_next().await.unwrap().unwrap().unwrap_err();
    assert_eq!(error.cause, Cause::Deadline(limits::CALL_TIME));
    // Loose enough for a late ticker, yet below what the short deadlines of all 32 would add up to.
    assert!(processor_time() - before < Duration::from_millis(100), "the calls spun on the worker");
}

#[tokio::test]
async fn huge_batches_are_split_and_keep_their_order() {
    let partitioner = warm("").await;
    let keys: Vec<_> = (0..100_003).map(Value::Int).collect();
    let places = partitioner.locate(&keys, 0).await.unwrap();
    assert!(places.into_iter().map(|place| place.unwrap().shard).eq((0..100_003).map(|key| key % SHARDS)));
    // More text than the guest has memory for.
    assert_eq!(partitioner.locate(&vec![Value::Text("k".repeat(3000)); 500], 0).await.unwrap().len(), 500);
    assert_eq!(partitioner.locate(&[], 0).await, Ok(Vec::new()));
}

#[tokio::test]
async fn a_cover_is_sorted_and_checked() {
    let engine = Engine::new(None);
    let cover = async |shards: &[u32]| {
        let cover = store(48, &[1, 64, shards.len() as u32]) + &store(64, shards);
        let partitioner = load(&engine, &Guest { cover: &cover, ..Guest::default() }.bytes()).unwrap();
        partitioner.cover(&[Span { low: None, high: None }]).await
    };
    assert_eq!(cover(&[3, 0, 3]).await, Ok(Some(vec![0, 3])));
    assert_eq!(cover(&[]).await, Ok(Some(vec![])));
    assert!(cover(&[4, 0]).await.unwrap_err().to_string().contains("shard 4 is out of range"));
}
