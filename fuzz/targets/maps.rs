//! The map files of every algorithm that has one, read strictly and as Mycat does.
#![no_main]

use shardcat_algorithms::mycat::{Crc32Slots, Enum, Murmur, Pattern, Plugin, PrefixPattern, Range, RangeMod};
use shardcat_fuzz::partition::build_and_place;
use shardcat_sdk::partition::Setup;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [choice, map @ ..] = input else { return };
    let mut setup = Setup::with_shards(4).property("map", &String::from_utf8_lossy(map));
    if choice & 8 != 0 {
        setup = setup.property("mycat_release", "1.6.7.6");
    }
    match choice % 8 {
        0 => build_and_place::<Plugin<Range>>(&setup),
        1 => build_and_place::<Plugin<RangeMod>>(&setup),
        2 => build_and_place::<Plugin<Enum>>(&setup),
        3 => build_and_place::<Plugin<Enum>>(&setup.property("key_type", "text")),
        4 => build_and_place::<Plugin<Pattern>>(&setup),
        5 => build_and_place::<Plugin<PrefixPattern>>(&setup.property("prefix_length", "2")),
        6 => build_and_place::<Plugin<Murmur>>(&setup.property("virtual_nodes", "2")),
        _ => build_and_place::<Plugin<Crc32Slots>>(&setup),
    }
});
