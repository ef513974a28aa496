//! What a server sends: a login, results in both protocols, and the description of a prepared statement.
#![no_main]

use shardcat_fuzz::wire::{hearing, payloads};
use shardcat_wire::login::{Credentials, log_in};
use shardcat_wire::{Cells, ColumnDefinition, DescriptionReader, Part, ReplyReader, row_to_binary, row_to_text};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [choice, bytes @ ..] = input else { return };
    match choice % 4 {
        0 => hearing(bytes, async |stream| {
            let credentials = Credentials { user: "u", password: "secret", database: "d", found_rows: true, tls: None };
            let _ = log_in(stream, &credentials).await;
        }),
        1 => {
            let mut reader = DescriptionReader::default();
            payloads(bytes).iter().find(|payload| !matches!(reader.read(payload), Ok(None)));
        }
        _ => read_results(bytes),
    }
});

fn read_results(bytes: &[u8]) {
    let (mut reader, mut formats, mut out) = (ReplyReader::default(), Vec::new(), Vec::new());
    for payload in payloads(bytes) {
        match reader.read(&payload) {
            Ok(Part::Header(_)) => formats.clear(),
            Ok(Part::Column) => {
                let Some(column) = ColumnDefinition::parse(&payload) else { return };
                out.clear();
                column.write(&mut out);
                assert_eq!(ColumnDefinition::parse(&out), Some(column));
                formats.push(column.format);
            }
            Ok(Part::Row) => {
                assert!(Cells::new(&payload).count() <= payload.len());
                let _ = (row_to_binary(&payload, &formats, &mut out), row_to_text(&payload, &formats, &mut out));
            }
            Ok(Part::ColumnsEnd(outcome) | Part::Done(outcome)) => outcome.write_ok(&mut out),
            Ok(Part::Failed(error)) => error.write(&mut out),
            Err(_) => return,
        }
    }
}
