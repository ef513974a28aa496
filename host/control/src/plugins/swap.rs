//! What a load, a rollback or an unload makes of a table's history of functions.

use std::collections::BTreeMap;
use std::io::Read;

use anyhow::{Context, Result, bail, ensure};
use shardcat_placement::limits;

use super::store::{Loaded, State, Version};
use super::{Functions, sharding};
use crate::board::sha256;
use crate::{Content, Load, PluginSource, Swap, TableId};

/// A plugin that has proved usable.
pub struct Tried {
    /// Unless the state folder has it already.
    pub component: Option<Vec<u8>>,
    /// Saves compiling it again.
    pub _compiled: Box<dyn Send + Sync>,
}

impl Functions {
    pub fn change_function(&self, state: &mut State, user: &str, id: &TableId, swap: Swap) -> Result<Tried> {
        let root = id.root(&self.config);
        ensure!(root == *id, "{id} is a child table, and follows the function of {root}");
        let sharding = sharding(&self.config, id)
            .with_context(|| format!("{id} is not sharded, so it has no partition function"))?;
        let (mut history, mut component) = (state.history(id).to_vec(), None);
        let current = history.last().and_then(|version| version.function.clone());
        match swap {
            Swap::Load(load) => {
                let configured = || (sharding.function.properties.clone(), sharding.function.files.clone());
                let (properties, files) = current.map_or_else(configured, |loaded| (loaded.properties, loaded.files));
                let (loaded, bytes) = describe(load, properties, files)?;
                history.push(Version::now(user, Some(loaded)));
                component = bytes;
            }
            Swap::Rollback => {
                drop(history.pop().with_context(|| format!("{id} has no earlier function to roll back to"))?)
            }
            Swap::Unload if current.is_some() => history.push(Version::now(user, None)),
            Swap::Unload => bail!("no plugin is loaded for {id}: it uses its configured function"),
        }
        let loaded = history.last().and_then(|version| version.function.as_ref());
        let layouts = loaded.map(|loaded| self.family(id, loaded, component.as_deref())).transpose()?;
        state.set_history(id, history);
        Ok(Tried { component, _compiled: Box::new(layouts) })
    }
}

/// The load keeps the current properties and files unless it has its own.
pub(super) fn describe(
    load: Load,
    current_properties: BTreeMap<String, String>,
    current_files: BTreeMap<String, String>,
) -> Result<(Loaded, Option<Vec<u8>>)> {
    let (name, component) = match (load.label(), load.plugin) {
        (_, PluginSource::Default(name)) => (name, None),
        (name, PluginSource::Component(content)) => (name, Some(content.read()?)),
    };
    ensure!(name.len() <= 200 && !name.contains(char::is_control), "a plugin's name is one line of at most 200 bytes");
    let mut files = BTreeMap::new();
    for (name, content) in load.files.clone().unwrap_or_default() {
        let text = shardcat_config::map_file_text(&name, &content.read()?)?;
        files.insert(name, text);
    }
    let loaded = Loaded {
        name,
        sha256: component.as_deref().map(sha256),
        properties: load.properties.unwrap_or(current_properties),
        files: if load.files.is_some() { files } else { current_files },
        tables: Default::default(),
    };
    Ok((loaded, component))
}

impl Content {
    /// Blocks.
    pub fn read(self) -> Result<Vec<u8>> {
        const LIMIT: usize = limits::COMPONENT_BYTES;
        let bytes = match self {
            Self::Bytes(bytes) => bytes,
            Self::Path(path) => {
                let read = || {
                    ensure!(std::fs::metadata(&path)?.is_file(), "it is not a file");
                    let mut bytes = Vec::new();
                    std::fs::File::open(&path)?.take(LIMIT as u64 + 1).read_to_end(&mut bytes)?;
                    Ok(bytes)
                };
                read().with_context(|| format!("cannot read {}", path.display()))?
            }
        };
        ensure!(bytes.len() <= LIMIT, "the file is over the limit of {} MiB", LIMIT >> 20);
        Ok(bytes)
    }
}
