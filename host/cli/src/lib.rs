//! The `shardcat` command.

mod demo;
mod develop;
mod offline;
mod plugin;
mod remote;
mod reshard;
mod sequence;
mod serve;

use std::io::{ErrorKind, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use shardcat_control::TableName;
use tracing::Level;

use remote::Remote;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const EXAMPLES: &str = "Examples:
  shardcat demo
  shardcat check shardcat.toml
  shardcat serve shardcat.toml
  shardcat import mycat/conf > shardcat.toml
  shardcat locate shardcat.toml orders 1003 1004
  shardcat plugin new --lang rust --kind partition by-tenant
  shardcat plugin test by-tenant --nodes 8

On a running proxy, with SHARDCAT_ADMIN=mysql://admin:PASSWORD@127.0.0.1:9066:
  shardcat plugin load by-tenant/by-tenant.wasm --table orders
  shardcat plugin rollback --table orders
  shardcat verify orders --repair";

/// MySQL sharding middleware with WebAssembly plugins.
#[derive(Parser)]
#[command(name = "shardcat", version, after_help = EXAMPLES)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Serve a sample shop from throwaway servers, and show what to try
    Demo,
    /// Run the proxy
    Serve {
        /// A TOML file or a Mycat conf folder
        config: PathBuf,
        /// Accept a changed layout of this table although its rows have not moved. It is then read from every shard
        /// until `verify --repair` has moved them
        #[arg(long, value_name = "TABLE")]
        allow_misplaced: Vec<TableName>,
    },
    /// Report every problem in a configuration, without connecting to anything
    Check {
        /// A TOML file or a Mycat conf folder
        config: PathBuf,
    },
    /// Print the TOML for a Mycat conf folder or for TDDL's files
    Import {
        #[arg(value_name = "PATH", required = true)]
        paths: Vec<PathBuf>,
    },
    /// Print the node and the physical table of each key, without connecting to anything
    Locate {
        /// A TOML file or a Mycat conf folder
        config: PathBuf,
        /// TABLE or SCHEMA.TABLE
        table: TableName,
        /// Separate the columns of a key with commas
        #[arg(value_name = "KEY", required = true, allow_negative_numbers = true)]
        keys: Vec<String>,
    },
    /// Write a plugin, or manage those of a running proxy
    Plugin {
        #[command(subcommand)]
        command: PluginCommand,
        #[command(flatten)]
        remote: Remote,
    },
    /// Move a live table to the layout that another configuration gives it, through a running proxy
    Reshard {
        #[command(flatten)]
        command: reshard::Command,
        #[command(flatten)]
        remote: Remote,
    },
    /// Show or refill the sequences of a running proxy
    Sequence {
        #[command(subcommand)]
        command: sequence::Command,
        #[command(flatten)]
        remote: Remote,
    },
    /// Make a running proxy read its configuration again, and show what changed
    Reload {
        #[command(flatten)]
        remote: Remote,
    },
    /// Run a statement on a proxy's admin port. HELP lists them
    Admin {
        statement: String,
        #[command(flatten)]
        remote: Remote,
    },
    /// Find misplaced rows and copies that differ, through a running proxy
    Verify {
        /// TABLE or SCHEMA.TABLE, with its child tables. The default is every configured table
        table: Option<TableName>,
        /// Move misplaced rows and make copies alike
        #[arg(long)]
        repair: bool,
        #[command(flatten)]
        remote: Remote,
    },
    /// Print the completion script for a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Subcommand)]
enum PluginCommand {
    #[command(flatten)]
    Develop(develop::Command),
    #[command(flatten)]
    Manage(plugin::Command),
}

pub fn main() -> ExitCode {
    let Arguments { command } = Arguments::parse();
    if !matches!(command, Command::Serve { .. }) {
        start_log(Level::WARN, false);
    }
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
    let outcome = runtime.map_err(anyhow::Error::from).and_then(|runtime| {
        let outcome = runtime.block_on(run(command));
        // A large plugin may still be compiling.
        runtime.shutdown_background();
        outcome
    });
    outcome.unwrap_or_else(|error| {
        let reader_left = error.downcast_ref::<std::io::Error>().is_some_and(|it| it.kind() == ErrorKind::BrokenPipe);
        if !reader_left {
            eprintln!("error: {error:#}");
        }
        ExitCode::FAILURE
    })
}

fn start_log(level: Level, as_json: bool) {
    let log = tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).with_max_level(level);
    if as_json { log.json().flatten_event(true).init() } else { log.init() }
}

async fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::Demo => demo::run().await?,
        Command::Serve { config, allow_misplaced } => serve::run(&config, &allow_misplaced).await?,
        Command::Check { config } => offline::check(&config).await?,
        Command::Import { paths } => offline::import(&paths)?,
        Command::Locate { config, table, keys } => offline::locate(&config, &table, &keys).await?,
        Command::Plugin { command: PluginCommand::Develop(command), .. } => command.run().await?,
        Command::Plugin { command: PluginCommand::Manage(command), remote } => {
            remote::print(&remote.perform(&command.operation()?).await?)?;
        }
        Command::Reshard { command, remote } => command.run(&remote).await?,
        Command::Sequence { command, remote } => remote::print(&remote.perform(&command.operation()).await?)?,
        Command::Reload { remote } => remote::print(&remote.perform(&"RELOAD").await?)?,
        Command::Admin { statement, remote } => remote::print(&remote.perform(&statement).await?)?,
        Command::Verify { table, repair, remote } => return remote.verify(table, repair).await,
        Command::Completions { shell } => {
            // The generator panics if it cannot write, as when the reader has left.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "shardcat", &mut script);
            std::io::stdout().write_all(&script)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

#[test]
fn the_examples_in_the_help_are_valid_commands() {
    let examples: Vec<_> = EXAMPLES.lines().filter_map(|line| line.strip_prefix("  ")).collect();
    assert!(!examples.is_empty());
    for example in examples {
        let words = example.split(' ').take_while(|&word| word != ">");
        assert_eq!(Arguments::try_parse_from(words).err().map(|error| error.to_string()), None, "{example}");
    }
}
