//! Times each TPC-H shape through shardcat and on one server, and requires the same answer.

use std::time::Instant;

use anyhow::{Result, bail};
use shardcat_tests::{Client, Detail, Order, difference, tpch};

use crate::report::{median, print_row};
use crate::stage::Stage;

pub fn measure(stage: &Stage, rounds: u16) -> Result<()> {
    let mut sides = [stage.plain.clone(), stage.shardcat_opts()?].map(Client::connect);
    print_row(&["query", "rows", "direct ms", "shardcat ms", "time ratio"]);
    print_row(&["----------:"; 5]);
    let mut ratios = Vec::new();
    for (sql, number) in tpch::queries().iter().zip(1..) {
        let (mut times, mut rows) = ([Vec::new(), Vec::new()], 0);
        for _ in 0..rounds {
            let [expected, actual] = [0, 1].map(|side| {
                let started = Instant::now();
                let answer = sides[side].ask(sql);
                times[side].push(started.elapsed().as_secs_f64() * 1e3);
                answer
            });
            if let Some(difference) = difference(&expected, &actual, Order::Exact, Detail::Values) {
                bail!("query {number}: {difference}");
            }
            rows = expected.into_result()?.rows.len();
        }
        let [direct, proxied] = times.map(median);
        let ratio = proxied / direct;
        ratios.push(ratio);
        print_row(&[
            format!("Q{number}"),
            rows.to_string(),
            format!("{direct:.1}"),
            format!("{proxied:.1}"),
            format!("{ratio:.2}"),
        ]);
    }
    println!("median ratio {:.2}", median(ratios));
    Ok(())
}
