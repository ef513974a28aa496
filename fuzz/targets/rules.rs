//! TDDL's rule expressions: parsed, evaluated and used for a range.
#![no_main]

use shardcat_algorithms::expression::Expression;
use shardcat_fuzz::partition::build_and_place;
use shardcat_sdk::partition::Setup;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [choice, rules @ ..] = input else { return };
    let mut setup = Setup::with_shards(1)
        .property("table_pattern", "t{0}")
        .property("table_rules", &String::from_utf8_lossy(rules))
        .property("types", ["auto", "int", "string", "date"][usize::from(choice % 4)]);
    // Finding the tables tries many keys, so few inputs go that way.
    if *choice < 0xFC {
        setup = setup.property("topology", "n0=t0,t1,t2,t3");
    }
    build_and_place::<Expression>(&setup);
});
