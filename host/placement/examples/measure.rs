//! Times the rule engine: `cargo run --release -p shardcat-placement --example measure -- CONFIG TABLE KEY`.
//! Run it twice to see a start with compiled code in the cache.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use shardcat_placement::RuleEngine;

const ROUND: Duration = Duration::from_millis(20);
const ROUNDS: usize = 25;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [path, table, key] = &arguments[..] else { bail!("usage: measure CONFIG TABLE KEY") };
    let started = Instant::now();
    let config = shardcat_config::load(path.as_ref())?.config;
    let engine = RuleEngine::new(Some(&config.server.state_dir.join("compiled")));
    let layouts = engine.layouts(&config).map_err(|problems| problems[0].clone())?;
    println!("start: {:.1?}", started.elapsed());

    let layout = layouts.values().find_map(|tables| tables.get(table)).context("no such table")?;
    for batch in [1, 1000] {
        let keys = vec![layout.parse_key(key); batch];
        layout.locate(&keys).await?.remove(0).map_err(anyhow::Error::msg)?;
        let mut rounds = Vec::new();
        for _ in 0..ROUNDS {
            let (started, mut located) = (Instant::now(), 0);
            while started.elapsed() < ROUND {
                for _ in 0..100 {
                    located += layout.locate(&keys).await?.len();
                }
            }
            rounds.push(started.elapsed().as_secs_f64() * 1e6 / located as f64);
        }
        rounds.sort_by(f64::total_cmp);
        println!("batches of {batch}: {:.3} µs a key (median of {ROUNDS} rounds)", rounds[ROUNDS / 2]);
    }
    Ok(())
}
