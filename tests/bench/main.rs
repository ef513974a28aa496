//! Measures shardcat beside a direct connection, HAProxy and any other proxy, in one interleaved run.

mod catlets;
mod clients;
mod failover;
mod limits;
mod meter;
mod report;
mod reshard;
mod stage;
mod tpch;
mod wide;
mod workload;

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::builder::ArgPredicate;
use clap::{Parser, ValueEnum};
use shardcat_tests::install;

use crate::report::{Cell, median};
use crate::stage::{Builtin, Column, Stage};
use crate::workload::Workload;

#[derive(Parser)]
#[command(bin_name = "cargo bench -p shardcat-tests --")]
pub struct Arguments {
    /// Default: all
    workloads: Vec<Workload>,
    /// In their place: 1 to 1,024 shards, unusual statements, and TLS. With a TEXT, those whose titles have it
    #[arg(long, value_name = "TEXT", num_args = 0..=1, default_missing_value = "", conflicts_with_all = ["workloads", "proxy", "tls"])]
    wide: Option<String>,
    /// Clients use TLS, and so does shardcat towards the servers
    #[arg(long, conflicts_with = "proxy")]
    tls: bool,
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// The length of one column's turn in a round
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u64).range(1..))]
    #[arg(default_value_if("wide", ArgPredicate::IsPresent, "2"))]
    seconds: u64,
    /// The rows of the table that is read
    #[arg(long, default_value_t = 400_000, value_parser = clap::value_parser!(u64).range(1..))]
    rows: u64,
    /// The size of the tpch workload's data; 1000 is scale 0.1
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u32).range(4..=2400))]
    suppliers: u32,
    /// The servers that the four shards are on
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=4))]
    servers: u16,
    #[arg(long, value_delimiter = ',', default_value = "direct,haproxy,shardcat")]
    columns: Vec<Builtin>,
    /// A further column: a proxy that you run, in front of the servers at --port
    #[arg(long, value_name = "NAME,PID,mysql://USER:PASSWORD@HOST:PORT/DATABASE", requires = "port")]
    proxy: Vec<Column>,
    /// The first server's port; the others follow it. Default: free ports
    #[arg(long)]
    port: Option<u16>,
    /// A line of TOML for shardcat, such as groups.g0.pipelining=false
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Cargo passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> Result<()> {
    let mut arguments = Arguments::parse();
    if let Some(text) = arguments.wide.clone() {
        for (tls, workloads) in [(false, wide::workloads(arguments.rows)), (true, wide::WITH_TLS.to_vec())] {
            let is_chosen = |workload: &Workload| workload.title().contains(&text) || (tls && text == "TLS");
            (arguments.tls, arguments.workloads) = (tls, workloads.into_iter().filter(is_chosen).collect());
            if !arguments.workloads.is_empty() {
                run(&arguments)?;
            }
        }
        return Ok(());
    }
    if arguments.workloads.is_empty() {
        arguments.workloads = Workload::value_variants().to_vec();
    }
    run(&arguments)
}

fn run(arguments: &Arguments) -> Result<()> {
    println!(
        "\n{}, {} cores, 4 shards on {} server(s), {} rows, medians of {} rounds of {} s{}{}",
        install(),
        std::thread::available_parallelism()?,
        arguments.servers,
        arguments.rows,
        arguments.rounds,
        arguments.seconds,
        if arguments.tls { ", TLS" } else { "" },
        if cfg!(debug_assertions) { ", UNOPTIMISED BUILD" } else { "" }
    );
    let mut stage = Stage::new(arguments)?;
    stage.open_columns(arguments)?;
    let mut failed = false;
    for &workload in &arguments.workloads {
        if let Workload::Wide(case) = workload {
            case.load(&stage)?;
        }
        println!("\n{}", workload.title());
        if workload == Workload::Ready {
            time_to_ready(&mut stage, arguments)?;
        } else if workload == Workload::Reshard {
            reshard::measure(&stage, arguments.rounds)?;
        } else if workload == Workload::Limits {
            limits::measure(arguments.rows)?;
        } else if workload == Workload::Failover {
            failover::measure(arguments);
        } else if workload == Workload::Tpch {
            tpch::measure(&stage, arguments.rounds)?;
        } else if workload == Workload::Idle {
            clients::idle(&mut stage)?;
        } else if matches!(workload, Workload::Login | Workload::Connect) {
            clients::connect(&stage, arguments, workload == Workload::Connect)?;
        } else if workload == Workload::Load {
            clients::load(&stage, arguments)?;
        } else {
            let cells = measure(&stage, workload, arguments)?;
            report::print(&stage.columns, &cells);
            failed |= cells.iter().any(|cell| matches!(cell, Cell::Declined(failure) if !failure.is_refusal()));
        }
    }
    ensure!(!failed, "a column failed; see above");
    Ok(())
}

fn time_to_ready(stage: &mut Stage, arguments: &Arguments) -> Result<()> {
    if arguments.columns.contains(&Builtin::Shardcat) {
        let times = (0..arguments.rounds).map(|_| Ok(stage.restart_shardcat()?.as_secs_f64() * 1e3));
        println!("{:.0} ms", median(times.collect::<Result<Vec<_>>>()?));
    } else {
        println!("not measured without the shardcat column");
    }
    Ok(())
}

fn measure(stage: &Stage, workload: Workload, arguments: &Arguments) -> Result<Vec<Cell>> {
    // Only peak memory matters there, and one long round shows it.
    let rounds = if workload == Workload::Memory { 1 } else { usize::from(arguments.rounds) };
    let expected = workload.trial(stage, &stage.plain)?;
    let mut cells = Vec::new();
    for column in &stage.columns {
        cells.push(match workload.trial(stage, &column.opts) {
            Ok(digest) => {
                ensure!(digest == expected, "{} returned {digest:?}, but the server {expected:?}", column.name);
                Cell::Measured(Vec::new())
            }
            Err(failure) => Cell::Declined(failure),
        });
    }
    for round in 0..rounds {
        // Each round starts with another column, so that none always follows the same neighbour.
        for turn in 0..cells.len() {
            let index = (round + turn) % cells.len();
            if let Cell::Measured(samples) = &mut cells[index] {
                let length = Duration::from_secs(arguments.seconds);
                samples.push(workload.run(stage, &stage.columns[index], length, expected)?);
            }
        }
    }
    Ok(cells)
}
