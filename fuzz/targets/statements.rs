//! The lexer, the parser and prepared forms, in each dialect. sqlparser checks the tables that the parser finds.
#![no_main]

use shardcat_fuzz::sql::{dialect, read_statements};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [choice, text @ ..] = input else { return };
    read_statements(text, &dialect(*choice));
});
