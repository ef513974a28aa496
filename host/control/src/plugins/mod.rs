//! Each table's partition function: the configured one, or the one that was loaded over it.

pub mod catlets;
pub mod keys;
pub mod store;
pub mod swap;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use shardcat_config::{Config, Function, Placement, PluginRef, Problems, Sharding};
use shardcat_placement::{Layout, Plugin, RuleEngine};

use crate::TableId;
use crate::board::Folder;
use store::{Loaded, State};

pub type Layouts = BTreeMap<TableId, Arc<Layout>>;

/// The plugins of one configuration. Its methods read files and compile, so call them through [`Functions::blocking`].
pub struct Functions {
    config: Arc<Config>,
    pub engine: Arc<RuleEngine>,
    folder: Folder,
    configured: Layouts,
}

impl Functions {
    pub fn new(config: Arc<Config>, engine: Arc<RuleEngine>) -> Result<Self> {
        let mut configured = Layouts::new();
        for (schema, tables) in engine.layouts(&config).map_err(Problems)? {
            configured.extend(tables.into_iter().map(|(table, layout)| (TableId::new(&schema, &table), layout)));
        }
        Ok(Self { folder: Folder(config.server.state_dir.clone()), config, engine, configured })
    }

    pub async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let functions = self.clone();
        tokio::task::spawn_blocking(move || work(&functions)).await?
    }

    pub fn layouts(&self, state: &State) -> Result<Layouts> {
        let mut layouts = self.configured.clone();
        for id in TableId::all(&self.config).filter(|id| sharding(&self.config, id).is_some()) {
            if let Some(loaded) = state.history(&id).last().and_then(|version| version.function.as_ref()) {
                let path = self.folder.notice_path(store::KEY);
                layouts.extend(self.family(&id, loaded, None).with_context(|| {
                    format!(
                        "the plugin that was loaded for {id} cannot be used. To drop it, remove the table from {}",
                        path.display()
                    )
                })?);
            }
        }
        Ok(layouts)
    }

    /// The layouts of a sharded table and its descendants under a loaded function.
    /// `component` is needed if the state folder does not have it yet.
    pub fn family(&self, id: &TableId, loaded: &Loaded, component: Option<&[u8]>) -> Result<Layouts> {
        let Loaded { name, sha256, properties, files, .. } = loaded;
        let reference = match sha256 {
            Some(sha256) => PluginRef::File(self.folder.blob_path(sha256)),
            None => PluginRef::Builtin(name.clone()),
        };
        let plugin = match (sha256, component) {
            (None, _) => self.engine.plugin(&reference)?,
            (Some(_), Some(bytes)) => self.engine.compile(name, bytes)?,
            (Some(sha256), None) => self.engine.compile(name, &self.folder.blob(sha256)?)?,
        };
        let function = Function { plugin: reference, properties: properties.clone(), files: files.clone() };
        self.family_with(&self.config, id, &plugin, &function)
    }

    pub fn family_with(&self, config: &Config, id: &TableId, plugin: &Plugin, function: &Function) -> Result<Layouts> {
        let family = self.engine.layouts_with(config, &id.schema, &id.table, plugin, function).map_err(|problems| {
            // The configuration's file and line are not where this function came from.
            anyhow::anyhow!("{}", problems.into_iter().map(|problem| problem.message).collect::<Vec<_>>().join("; "))
        })?;
        Ok(family.into_iter().map(|(table, layout)| (TableId::new(&id.schema, &table), layout)).collect())
    }
}

pub fn sharding<'a>(config: &'a Config, id: &TableId) -> Option<&'a Sharding> {
    match &id.configured(config)?.placement {
        Placement::Sharded(sharding) => Some(sharding),
        _ => None,
    }
}
