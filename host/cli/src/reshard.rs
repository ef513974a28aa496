//! Starts a move in a running proxy, and watches it to its end.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use indicatif::{HumanDuration, ProgressBar, ProgressFinish, ProgressStyle};
use shardcat_control::{Operation, Reshard, TableName, Target};

use crate::remote::{self, Remote};

const POLL: Duration = Duration::from_millis(100);
/// Without a terminal, a line is printed this often while nothing else changes.
const LINE_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Args)]
pub struct Command {
    /// TABLE or SCHEMA.TABLE. Its parents and children move with it, and so do co-located tables that CONFIG changes
    #[arg(required_unless_present = "cancel")]
    table: Option<TableName>,
    /// A TOML file or a Mycat conf folder that has the new layout
    #[arg(long, value_name = "CONFIG", required_unless_present = "cancel")]
    to: Option<PathBuf>,
    /// Only show how many rows would move where
    #[arg(long)]
    dry_run: bool,
    /// Copy at most this many rows a second
    #[arg(long, value_name = "ROWS", value_parser = clap::value_parser!(u64).range(1..))]
    throttle: Option<u64>,
    /// Undo the move that is under way, unless it has cut over
    #[arg(long, conflicts_with_all = ["table", "to", "dry_run", "throttle"])]
    cancel: bool,
}

impl Command {
    pub async fn run(self, remote: &Remote) -> Result<()> {
        let Self { table, to, dry_run, throttle, cancel } = self;
        let request = match table.zip(to) {
            Some((table, to)) => {
                Reshard::Start { table, target: Target::Bundle(shardcat_config::load(&to)?.bundle), dry_run, throttle }
            }
            None => Reshard::Cancel,
        };
        let answer = remote.perform(&Operation::Reshard(request)).await?;
        if dry_run {
            return remote::print(&answer);
        }
        let Status { tables, phase, rows, error, .. } = watch(remote).await?;
        match phase.as_str() {
            "failed" => bail!(
                "{error}\nChanges to {tables} are still logged. Run the command again to go on, or `shardcat reshard --cancel`"
            ),
            "cancelled" => {
                ensure!(cancel, "the move of {tables} was cancelled");
                ensure!(error.is_empty(), "the move of {tables} is cancelled, but left something behind: {error}");
                println!("Cancelled the move of {tables}.");
            }
            _ => {
                ensure!(!cancel, "it was too late: {tables} has its new layout");
                println!(
                    "Moved {tables} ({rows} rows) to the new layout. Put it in the proxies' own configuration too."
                );
            }
        }
        Ok(())
    }
}

struct Status {
    tables: String,
    phase: String,
    rows: u64,
    expected_rows: u64,
    eta: Option<Duration>,
    error: String,
}

impl Status {
    fn new(row: Vec<Option<String>>) -> Option<Self> {
        let [tables, phase, rows, expected_rows, eta, error] = row.try_into().ok()?;
        let number = |cell: Option<String>| cell?.parse().ok();
        Some(Self {
            tables: tables?,
            phase: phase?,
            rows: number(rows)?,
            expected_rows: number(expected_rows)?,
            eta: number(eta).map(Duration::from_secs),
            error: error.unwrap_or_default(),
        })
    }
}

async fn watch(remote: &Remote) -> Result<Status> {
    let mut conn = remote.connect().await?;
    let style = ProgressStyle::with_template("{prefix} {wide_bar} {human_pos} of about {human_len} rows{msg}")?;
    let bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
    let (mut shown_phase, mut shown_error, mut shown_at) = (String::new(), String::new(), Instant::now());
    loop {
        let answer = remote::ask(&mut conn, &Operation::Reshard(Reshard::Show)).await;
        let mut answer =
            answer.context("lost the proxy. The move goes on when one runs; this command watches it again")?;
        let status = answer.rows.pop().and_then(Status::new).context("the proxy knows of no move")?;
        let Status { tables, phase, rows, expected_rows, eta, error } = &status;
        if ["done", "cancelled", "failed"].contains(&phase.as_str()) {
            return Ok(status);
        }
        let left = eta.map(|eta| format!(", {} left", HumanDuration(eta))).unwrap_or_default();
        if bar.is_hidden() && (*phase != shown_phase || shown_at.elapsed() > LINE_INTERVAL) {
            eprintln!("{tables}: {phase}, {rows} of about {expected_rows} rows{left}");
            (shown_phase, shown_at) = (phase.clone(), Instant::now());
        }
        if !error.is_empty() && *error != shown_error {
            bar.suspend(|| eprintln!("{tables}: {error}"));
            shown_error.clone_from(error);
        }
        bar.set_length(*expected_rows);
        bar.set_position(*rows);
        bar.set_prefix(format!("{tables}: {phase}"));
        bar.set_message(left);
        tokio::time::sleep(POLL).await;
    }
}
