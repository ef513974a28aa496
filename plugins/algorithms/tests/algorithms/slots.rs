//! The recommended function.

use shardcat_sdk::partition::{Setup, Value};
use twox_hash::XxHash64;

use crate::component::Twins;
use crate::support::{build, text};

#[test]
fn a_new_shard_takes_an_even_share_and_nothing_else_moves() {
    const KEYS: u32 = 20_000;
    let placements = |count| {
        let slots = build("slots", count, "");
        (0..KEYS).map(|key| slots.locate(&[Value::Int(key.into())]).unwrap()).collect::<Vec<_>>()
    };
    for count in [1, 2, 3, 4, 7, 19] {
        let (before, after) = (placements(count), placements(count + 1));
        assert!(before.iter().zip(&after).all(|(old, new)| new == old || *new == count));
        let share = KEYS / (count + 1);
        for shard in 0..=count {
            let held = after.iter().filter(|&&owner| owner == shard).count() as u32;
            assert!(held.abs_diff(share) < share / 8, "shard {shard} of {count} holds {held}");
        }
    }
}

/// Stored rows depend on this never changing.
#[test]
fn two_shards_split_the_slots_of_the_keys_text() {
    let slots = Twins::new("slots", &Setup::with_shards(2)).unwrap();
    for number in -50..50 {
        let spelled = number.to_string();
        let expected = (XxHash64::oneshot(0, spelled.as_bytes()) % 16_384 / 8192) as u32;
        let decimal = Value::Decimal(format!("{number}.00"));
        for key in [Value::Int(number), text(&spelled), Value::Bytes(spelled.clone().into()), decimal] {
            assert_eq!(slots.place(&[key], 0).unwrap().shard, expected);
        }
    }
}
