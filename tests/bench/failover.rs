//! Times the recovery of three proxies from each of several faults.

use std::time::Duration;

use shardcat_tests::operations::{FaultReport, FaultSequence};

use crate::Arguments;

const RELOADS_PER_ROUND: usize = 20;

pub fn measure(arguments: &Arguments) {
    let reload_count = usize::from(arguments.rounds) * RELOADS_PER_ROUND;
    let sequence = FaultSequence { clients_per_proxy: 2, reload_count, outage: Duration::from_secs(arguments.seconds) };
    for FaultReport { fault, recovery_time, statements, .. } in sequence.run() {
        println!("{fault}: recovered in {} ms; {statements}", recovery_time.as_millis());
    }
}
