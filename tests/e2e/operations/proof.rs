//! Three proxies under load, through one fault after another. The benchmark's `failover` workload times the same run.

use super::*;

#[test]
fn three_proxies_serve_through_faults() {
    let reports = FaultSequence { clients_per_proxy: 1, reload_count: 5, outage: Duration::from_millis(300) }.run();
    assert_eq!(reports.len(), 7);
    for FaultReport { fault, statements, had_no_primary, .. } in reports {
        assert!(statements.reads.answered >= 3 && statements.writes.answered >= 3, "{fault}: {statements}");
        assert!(statements.reads.failures.is_empty(), "{fault}: {statements}");
        assert!(had_no_primary || statements.writes.failures.is_empty(), "{fault}: {statements}");
    }
}
