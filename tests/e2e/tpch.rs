//! The TPC-H shapes with the released thresholds. The benchmark runs them at scale 0.1.

use shardcat_tests::{Detail, Order, Servers, Setup, tpch};

/// Scale 0.02: 120,000 line items.
const SUPPLIER_COUNT: u32 = 200;

#[test]
fn every_query_shape_matches_one_server() {
    let mut bed = Setup { servers: Servers::Shared(3), jitter: Some(0), ..Setup::default() }.without_proxy();
    tpch::load(bed.reference_opts(), &bed.backends, SUPPLIER_COUNT);
    bed.serve(&tpch::toml());
    let mut empty_queries = Vec::new();
    for (sql, number) in tpch::queries().iter().zip(1..) {
        // At this scale no order has 300 items.
        let sql = sql.replace("SUM(l_quantity) > 300", "SUM(l_quantity) > 250");
        let rows = bed.same_as(sql, Order::Exact, Detail::Values).into_result().unwrap().rows;
        if rows.iter().flatten().all(Option::is_none) {
            empty_queries.push(number);
        }
    }
    assert_eq!(empty_queries, [0; 0], "these queries returned no value");
}
