//! The entry point: loads plugins and builds layouts.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use shardcat_config::{Config, Function, PluginRef, Problem};
use shardcat_plugin::{Cause, Engine, Partitioner, Plugin, PluginError, Setup, limits};

use crate::build::Builder;
use crate::layout::Layout;

/// By schema, then by table name in lower case.
pub type Layouts = BTreeMap<String, BTreeMap<String, Arc<Layout>>>;

/// A plugin's name and SHA-256, and its setup.
type Identity = (String, String, Setup);

/// Its methods compile and run plugins on the calling thread, so keep them off threads that serve clients.
pub struct RuleEngine {
    engine: Engine,
    /// Tables with equal setups share their instances.
    partitioners: Mutex<HashMap<Identity, Weak<Partitioner>>>,
}

impl RuleEngine {
    /// With a `cache_dir`, compiled code is kept there for the next start.
    pub fn new(cache_dir: Option<&Path>) -> Self {
        Self { engine: Engine::new(cache_dir), partitioners: Mutex::default() }
    }

    /// Compiles a partition function. `name` is what messages call it.
    pub fn compile(&self, name: &str, bytes: &[u8]) -> Result<Plugin, PluginError> {
        let plugin = self.engine.compile(name, bytes)?;
        Partitioner::check(&plugin)?;
        Ok(plugin)
    }

    /// Compiles a component of any kind.
    pub fn compile_any(&self, name: &str, bytes: &[u8]) -> Result<Plugin, PluginError> {
        self.engine.compile(name, bytes)
    }

    /// Compiles a default plugin, or a file, which is named by its stem.
    pub fn plugin(&self, reference: &PluginRef) -> Result<Plugin, PluginError> {
        match reference {
            PluginRef::Builtin(name) => {
                let bytes = shardcat_builtin::component(name);
                self.compile(name, bytes.ok_or_else(|| no_default(name, "plugin", shardcat_builtin::names()))?)
            }
            PluginRef::File(path) => {
                let name = path.file_stem().unwrap_or_default().to_string_lossy();
                self.compile(&name, &read(&name, path)?)
            }
        }
    }

    /// Compiles a default Catlet or a file. `name` is what messages call it.
    pub fn catlet(&self, name: &str, reference: &PluginRef) -> Result<Plugin, PluginError> {
        match reference {
            PluginRef::Builtin(wanted) => {
                let defaults = || shardcat_builtin::CATLETS.iter();
                let found = defaults().find(|default| default.name.eq_ignore_ascii_case(wanted));
                let found =
                    found.ok_or_else(|| no_default(wanted, "Catlet", defaults().map(|default| default.name)))?;
                self.compile_any(name, found.component)
            }
            PluginRef::File(path) => self.compile_any(name, &read(name, path)?),
        }
    }

    /// The layout of every configured table, or every problem. Each schema has an entry, even one without tables.
    pub fn layouts(&self, config: &Config) -> Result<Layouts, Vec<Problem>> {
        let mut builder = Builder::new(self, config);
        let layouts = config.schemas.iter().map(|(name, schema)| (name.clone(), builder.schema(schema))).collect();
        builder.finish(layouts)
    }

    /// The layouts of one sharded table and of its descendants, by name in lower case, with `plugin` and `function`
    /// in place of the configured ones. `function.plugin` is not opened.
    pub fn layouts_with(
        &self,
        config: &Config,
        schema: &str,
        table: &str,
        plugin: &Plugin,
        function: &Function,
    ) -> Result<BTreeMap<String, Arc<Layout>>, Vec<Problem>> {
        let mut builder = Builder::new(self, config);
        let layouts = builder.replacing(schema, table, plugin, function);
        builder.finish(layouts)
    }

    pub(crate) fn partitioner(&self, plugin: &Plugin, setup: Setup) -> Result<Arc<Partitioner>, PluginError> {
        let identity = (plugin.name().to_owned(), plugin.sha256().to_owned(), setup);
        if let Some(partitioner) = self.in_use().get(&identity).and_then(Weak::upgrade) {
            return Ok(partitioner);
        }
        let partitioner = Arc::new(Partitioner::new(plugin, identity.2.clone())?);
        let mut in_use = self.in_use();
        if in_use.len() == in_use.capacity() {
            in_use.retain(|_, partitioner| partitioner.strong_count() > 0);
        }
        in_use.insert(identity, Arc::downgrade(&partitioner));
        Ok(partitioner)
    }

    fn in_use(&self) -> MutexGuard<'_, HashMap<Identity, Weak<Partitioner>>> {
        self.partitioners.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn no_default(name: &str, kind: &str, names: impl Iterator<Item = &'static str>) -> PluginError {
    let names = names.collect::<Vec<_>>().join(", ");
    PluginError::new(name, Cause::Unfit(format!("no default {kind} has this name (they are {names})")))
}

fn read(name: &str, path: &Path) -> Result<Vec<u8>, PluginError> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(limits::COMPONENT_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| PluginError::new(name, Cause::Unfit(format!("{}: {error}", path.display()))))?;
    Ok(bytes)
}
