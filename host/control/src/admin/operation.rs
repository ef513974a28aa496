//! What an administrator can ask for. An operation displays as the statement that asks for it.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Result, bail};
use shardcat_config::Config;

use crate::backend::sql;
use crate::{Reshard, TableId, Target};

#[derive(Clone, Debug, PartialEq)]
pub enum Operation {
    /// With `allow_misplaced`, rows that the new function puts elsewhere do not stop the swap. The table is then read
    /// from every shard until they are moved.
    Swap {
        table: TableName,
        swap: Swap,
        allow_misplaced: bool,
    },
    /// A Catlet for hints alone. Loading one for a table is a [`Self::Swap`].
    LoadCatlet(Load),
    RollBackCatlet(String),
    UnloadCatlet(String),
    ListPlugins,
    /// Without a table, every configured one.
    Verify {
        table: Option<TableName>,
        repair: bool,
    },
    Progress,
    /// Without a name, every sequence.
    Sequences {
        name: Option<String>,
        refill: bool,
    },
    Transactions,
    Reshard(Reshard),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Swap {
    Load(Load),
    /// Undoes the last load or unload.
    Rollback,
    /// Returns to the configured function.
    Unload,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Load {
    pub plugin: PluginSource,
    /// What lists and logs call a component. The default is its file's name.
    pub name: Option<String>,
    /// Replaces all properties. None keeps the current ones.
    pub properties: Option<BTreeMap<String, String>>,
    /// Replaces all map files. None keeps the current ones.
    pub files: Option<BTreeMap<String, Content>>,
}

impl Swap {
    pub(crate) fn verb(&self) -> &'static str {
        match self {
            Self::Load(_) => "load",
            Self::Rollback => "rollback",
            Self::Unload => "unload",
        }
    }
}

impl Load {
    /// What lists, logs and hints call it.
    pub fn label(&self) -> String {
        self.name.clone().unwrap_or_else(|| match &self.plugin {
            PluginSource::Default(name) => name.clone(),
            PluginSource::Component(Content::Path(path)) => {
                path.file_stem().unwrap_or_default().to_string_lossy().into()
            }
            PluginSource::Component(Content::Bytes(_)) => "component".into(),
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum PluginSource {
    Default(String),
    Component(Content),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Content {
    /// A file on the proxy's machine.
    Path(PathBuf),
    Bytes(Vec<u8>),
}

/// `table` or `schema.table`. The schema may be left out if only one lists the table.
#[derive(Clone, Debug, PartialEq)]
pub struct TableName {
    pub schema: Option<String>,
    pub table: String,
}

impl TableName {
    pub fn resolve(&self, config: &Config) -> Result<TableId> {
        let all = || TableId::all(config);
        let in_schema = |id: &TableId| self.schema.as_ref().is_none_or(|schema| *schema == id.schema);
        let mut found: Vec<_> = all().filter(in_schema).filter(|id| id.table == self.table.to_lowercase()).collect();
        let Self { table, .. } = self;
        match found.len() {
            1 => Ok(found.remove(0)),
            0 => {
                let schema = self.schema.as_ref().map(|schema| format!(" in schema {schema}")).unwrap_or_default();
                let some = sql::list(all().take(10).map(|id| id.to_string()));
                let more = if all().count() > 10 { " and more" } else { "" };
                bail!("the configuration lists no table {table}{schema}. It lists: {some}{more}")
            }
            _ => {
                bail!("several schemas list {table}. Name one of: {}", sql::list(found.iter().map(TableId::to_string)))
            }
        }
    }
}

impl FromStr for TableName {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        let (schema, table) = text.split_once('.').map_or((None, text), |(schema, table)| (Some(schema), table));
        Ok(Self { schema: schema.map(str::to_owned), table: table.to_owned() })
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Swap { table, swap, allow_misplaced } => {
                match swap {
                    Swap::Load(load) => write_load(out, load, Some(table))?,
                    Swap::Rollback => write!(out, "PLUGIN ROLLBACK FOR {}", table_clause(table))?,
                    Swap::Unload => write!(out, "PLUGIN UNLOAD FOR {}", table_clause(table))?,
                }
                out.write_str(if *allow_misplaced { " ALLOW MISPLACED" } else { "" })
            }
            Self::LoadCatlet(load) => write_load(out, load, None),
            Self::RollBackCatlet(name) => write!(out, "PLUGIN ROLLBACK FOR CATLET {}", sql::text(name)),
            Self::UnloadCatlet(name) => write!(out, "PLUGIN UNLOAD FOR CATLET {}", sql::text(name)),
            Self::ListPlugins => out.write_str("PLUGIN LIST"),
            Self::Verify { table, repair } => {
                let table = table.as_ref().map(table_clause).unwrap_or_default();
                write!(out, "VERIFY {table}{}", if *repair { " REPAIR" } else { "" })
            }
            Self::Reshard(Reshard::Show) => out.write_str("SHOW RESHARD"),
            Self::Reshard(Reshard::Cancel) => out.write_str("RESHARD CANCEL"),
            Self::Reshard(Reshard::Start { table, target, dry_run, throttle }) => {
                let target = match target {
                    Target::Bundle(bundle) => sql::bytes(&serde_json::to_vec(bundle).map_err(|_| fmt::Error)?),
                    Target::Toml(toml) => sql::text(toml.expose()),
                };
                write!(out, "RESHARD {} TO {target}{}", table_clause(table), if *dry_run { " DRY RUN" } else { "" })?;
                throttle.iter().try_for_each(|rate| write!(out, " THROTTLE {rate}"))
            }
            Self::Transactions => out.write_str("SHOW TRANSACTIONS"),
            Self::Progress => out.write_str("SHOW PROGRESS"),
            Self::Sequences { name, refill } => {
                let name = name.as_deref().map(sql::text).unwrap_or_default();
                write!(out, "SEQUENCE {} {name}", if *refill { "REFILL" } else { "STATUS" })
            }
        }
    }
}

fn write_load(out: &mut fmt::Formatter<'_>, load: &Load, table: Option<&TableName>) -> fmt::Result {
    match &load.plugin {
        PluginSource::Default(name) => write!(out, "PLUGIN LOAD DEFAULT {}", sql::text(name))?,
        PluginSource::Component(content) => write!(out, "PLUGIN LOAD {}", literal(content))?,
    }
    if let Some(name) = &load.name {
        write!(out, " AS {}", sql::text(name))?;
    }
    if let Some(table) = table {
        write!(out, " FOR {}", table_clause(table))?;
    }
    if let Some(properties) = &load.properties {
        write!(out, " PROPERTIES ({})", settings(properties, |value| sql::text(value)))?;
    }
    if let Some(files) = &load.files {
        write!(out, " FILES ({})", settings(files, literal))?;
    }
    Ok(())
}

fn table_clause(name: &TableName) -> String {
    format!("TABLE {}", sql::join(name.schema.iter().chain([&name.table]).map(|part| sql::name(part)), "."))
}

fn settings<T>(settings: &BTreeMap<String, T>, literal: impl Fn(&T) -> String) -> String {
    sql::list(settings.iter().map(|(name, value)| format!("{} = {}", sql::text(name), literal(value))))
}

fn literal(content: &Content) -> String {
    match content {
        Content::Path(path) => sql::text(&path.to_string_lossy()),
        Content::Bytes(bytes) => sql::bytes(bytes),
    }
}
