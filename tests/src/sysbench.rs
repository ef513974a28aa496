//! Runs sysbench, for the benchmark and for the tests of real clients.

use std::process::Command;

use anyhow::{Context, Result};
use mysql_async::{Opts, OptsBuilder};
use shardcat_testbed::find_program;

/// The command up to its script and verb.
pub fn command(target: &OptsBuilder) -> Result<Command> {
    let target = Opts::from(target.clone());
    let mut command = Command::new(find_program("sysbench").context("sysbench is missing: install it")?);
    command.args([
        format!("--mysql-host={}", target.ip_or_hostname()),
        format!("--mysql-port={}", target.tcp_port()),
        format!("--mysql-user={}", target.user().unwrap_or_default()),
        format!("--mysql-password={}", target.pass().unwrap_or_default()),
        format!("--mysql-db={}", target.db_name().unwrap_or_default()),
    ]);
    // By default it retries some errors and counts the statement as done.
    command.args(["--db-driver=mysql", "--mysql-ignore-errors=0", "--rand-type=uniform", "--percentile=99"]);
    Ok(command)
}

/// The number that follows `label` in its report.
pub fn figure(report: &str, label: &str) -> Result<f64> {
    let word = report.split_once(label).and_then(|(_, rest)| rest.split_whitespace().next());
    let figure = word.and_then(|word| word.trim_end_matches('s').parse().ok());
    figure.with_context(|| format!("sysbench did not report {label:?}:\n{report}"))
}
