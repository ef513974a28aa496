//! What a client sends: a login, a change of user, commands and bound parameters.
#![no_main]

use shardcat_fuzz::wire::{hearing, payloads};
use shardcat_wire::login::{Digests, Greeting, Method, change_user, greet};
use shardcat_wire::{CapabilityFlags, LongData, ParameterTypes, split_command};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [choice, bytes @ ..] = input else { return };
    if choice & 128 == 0 { log_in(*choice, bytes) } else { execute(usize::from(choice % 16), bytes) }
});

fn log_in(choice: u8, bytes: &[u8]) {
    let method = if choice & 1 == 0 { Method::Native } else { Method::CachingSha2 };
    let digests = Digests { native: (choice & 2 == 0).then_some([1; 20]), sha2: (choice & 6 != 0).then_some([1; 32]) };
    hearing(bytes, async |stream| {
        let applicant = if choice & 8 == 0 {
            greet(stream, &Greeting { version: "8.4.0", connection_id: 1, collation: 45, method, tls: None }).await
        } else {
            let Ok(request) = stream.receive().await.map(<[u8]>::to_vec) else { return };
            change_user(stream, &request, CapabilityFlags::all(), method).await
        };
        if let Ok(mut applicant) = applicant
            && applicant.complete(stream, digests).await.is_ok()
        {
            assert!(!applicant.check(stream, digests, |_| false), "it logged in without the password");
        }
    });
}

fn execute(count: usize, bytes: &[u8]) {
    let (mut types, long_data) = (ParameterTypes::default(), LongData::from([(2, b"long".to_vec())]));
    for payload in payloads(bytes) {
        if let Some(execution) = types.read(split_command(&payload).1, count, &long_data) {
            assert_eq!(execution.values.len(), count);
            execution.values.into_iter().for_each(|value| value.write_text(&mut Vec::new()));
        }
    }
}
