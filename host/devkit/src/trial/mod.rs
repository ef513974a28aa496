//! Tries a plugin in the proxy's sandbox, without a proxy or a database.

mod catlet;
mod keys;
mod partition;
mod ranges;
mod stand_in;

use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use shardcat_plugin::Engine;
use shardcat_plugin::catlet::Catlet;

pub use keys::Column;

/// What the plugin is configured with and asked.
pub struct Trial {
    /// The nodes are `dn0`, `dn1` and so on, with one shard each.
    pub nodes: u32,
    /// Sorted by name.
    pub properties: Vec<(String, String)>,
    /// For a partition function: the text of its map files, by name.
    pub files: Vec<(String, String)>,
    /// For a partition function. The default is one integer, `id`.
    pub columns: Vec<Column>,
    /// For a partition function: a key on each line. The default is made-up keys.
    pub sample: Option<String>,
    /// For a Catlet.
    pub statements: Vec<String>,
    /// Where compiled code is kept for the next trial.
    pub cache: Option<PathBuf>,
}

impl Trial {
    /// Writes a report, and fails at the first fault. Blocks while it compiles, and needs a tokio runtime.
    pub async fn run(&self, name: &str, component: &[u8], out: &mut impl Write) -> Result<()> {
        let start = Instant::now();
        let plugin = Engine::new(self.cache.as_deref()).compile(name, component)?;
        let (size, seconds) = (component.len().div_ceil(1024), start.elapsed().as_secs_f64());
        writeln!(out, "plugin:      {name}, {size} KiB, loaded in {seconds:.2} s")?;
        if Catlet::check(&plugin).is_ok() {
            let has_keys = !self.files.is_empty() || !self.columns.is_empty() || self.sample.is_some();
            ensure!(!has_keys, "`{name}` is a Catlet, so it takes no --file, --column or --sample");
            catlet::run(self, &plugin, out).await
        } else {
            ensure!(self.statements.is_empty(), "`{name}` is not a Catlet, so it takes no --statement");
            partition::run(self, &plugin, out).await
        }
    }

    fn node_names(&self) -> impl Iterator<Item = String> {
        (0..self.nodes).map(|position| format!("dn{position}"))
    }
}

/// The microseconds of one call: the median of rounds, which leaves out those that other programs disturbed.
async fn microseconds(mut call: impl AsyncFnMut() -> Result<()>) -> Result<f64> {
    const ROUND: Duration = Duration::from_millis(2);
    const TOTAL: Duration = Duration::from_millis(300);
    let (start, mut rounds) = (Instant::now(), Vec::new());
    while rounds.is_empty() || start.elapsed() < TOTAL {
        let (round, mut calls) = (Instant::now(), 0);
        // Doubling keeps the clock's own cost out of quick calls.
        while calls == 0 || round.elapsed() < ROUND {
            for _ in 0..calls.max(1) {
                call().await?;
                calls += 1;
            }
        }
        rounds.push(round.elapsed().as_secs_f64() * 1e6 / f64::from(calls));
    }
    rounds.sort_by(f64::total_cmp);
    Ok(rounds[rounds.len() / 2])
}
