//! Mycat's and TDDL's hints.
#![no_main]

use shardcat_fuzz::sql::{dialect, read_statements};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [choice, hint @ ..] = input else { return };
    read_statements(&[b"/*", hint, b"*/ SELECT ?"].concat(), &dialect(*choice));
});
