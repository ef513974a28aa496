//! `shardcat plugin`. Files are read here and sent as bytes, so the proxy may be on another machine.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use clap::{Args, Subcommand};
use shardcat_control::{Content, Load, Operation, PluginSource, Swap, TableName};

#[derive(Subcommand)]
pub enum Command {
    /// Give a table another partition function, if every stored row stays in sight, or load a Catlet
    Load {
        /// A .wasm component, or the name of a default plugin
        plugin: String,
        #[command(flatten)]
        target: Target,
        /// Give any to replace all of the table's properties. By default they are kept
        #[arg(long = "property", short, value_name = "NAME=VALUE", value_parser = setting)]
        properties: Vec<(String, String)>,
        /// Give any to replace all of the table's map files. By default they are kept
        #[arg(long = "file", short, value_name = "NAME=PATH", value_parser = setting)]
        files: Vec<(String, String)>,
        /// Drop the table's properties
        #[arg(long, conflicts_with = "properties")]
        no_properties: bool,
        /// Drop the table's map files
        #[arg(long, conflicts_with = "files")]
        no_files: bool,
    },
    /// Show each sharded table's function, and the Catlets
    List,
    /// Undo the last load or unload of a table's function or of a Catlet
    Rollback(Target),
    /// Return a table's function or a Catlet to the configured one
    Unload(Target),
}

#[derive(Args)]
pub struct Target {
    /// TABLE or SCHEMA.TABLE. A Catlet that is loaded for a table is offered every statement on it
    #[arg(long, short)]
    table: Option<TableName>,
    /// The name of a Catlet. A loaded one is named after its file by default
    #[arg(long, short, value_name = "NAME")]
    catlet: Option<String>,
    /// Accept a function that the stored rows do not follow. The table is then read from every shard until
    /// `verify --repair` has moved them
    #[arg(long)]
    allow_misplaced: bool,
}

impl Command {
    pub fn operation(self) -> Result<Operation> {
        let (Target { table, catlet, allow_misplaced }, swap) = match self {
            Self::List => return Ok(Operation::ListPlugins),
            Self::Rollback(target) => (target, Swap::Rollback),
            Self::Unload(target) => (target, Swap::Unload),
            Self::Load { plugin, target, properties, files, no_properties, no_files } => {
                let properties = replacement(properties, no_properties, Ok)?;
                let files = replacement(files, no_files, |path| read(&path))?;
                let name = Path::new(&plugin).file_stem().map(|stem| stem.to_string_lossy().into_owned());
                let is_path = plugin.contains(['.', '/']);
                let plugin =
                    if is_path { PluginSource::Component(read(&plugin)?) } else { PluginSource::Default(plugin) };
                let name = target.catlet.clone().or(name.filter(|_| is_path));
                (target, Swap::Load(Load { plugin, name, properties, files }))
            }
        };
        Ok(match (swap, table, catlet) {
            (Swap::Load(load), None, _) => Operation::LoadCatlet(load),
            (Swap::Rollback, None, Some(name)) => Operation::RollBackCatlet(name),
            (Swap::Unload, None, Some(name)) => Operation::UnloadCatlet(name),
            (swap @ Swap::Load(_), Some(table), _) | (swap, Some(table), None) => {
                Operation::Swap { table, swap, allow_misplaced }
            }
            _ => bail!("give either --table for a table's partition function, or --catlet"),
        })
    }
}

pub fn setting(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("it has no '='")?;
    Ok((name.to_owned(), value.to_owned()))
}

/// None keeps the table's settings.
fn replacement<T>(
    given: Vec<(String, String)>,
    drop_all: bool,
    convert: impl Fn(String) -> Result<T>,
) -> Result<Option<BTreeMap<String, T>>> {
    let settings = by_name(given, convert)?;
    Ok((drop_all || !settings.is_empty()).then_some(settings))
}

pub fn by_name<T>(given: Vec<(String, String)>, convert: impl Fn(String) -> Result<T>) -> Result<BTreeMap<String, T>> {
    let mut settings = BTreeMap::new();
    for (name, value) in given {
        ensure!(!settings.contains_key(&name), "{name} is set twice");
        settings.insert(name, convert(value)?);
    }
    Ok(settings)
}

fn read(path: &str) -> Result<Content> {
    Content::Path(path.into()).read().map(Content::Bytes)
}
