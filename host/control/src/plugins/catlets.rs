//! The Catlets in use: the default ones, the configured ones over those, and the loaded ones over both.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use shardcat_builtin::CATLETS;
use shardcat_catalog::{Catlets, NamedCatlet};
use shardcat_config::PluginRef;
use shardcat_placement::{Plugin, RuleEngine};
use shardcat_plugin::catlet::{Catlet, Setup};

use super::Functions;
use super::store::{self, Loaded, State, Version};
use super::swap::{Tried, describe};
use crate::backend::sql;
use crate::{Control, PluginSource, Swap, TableId};

/// By name in lower case.
pub type Started = BTreeMap<String, Arc<NamedCatlet>>;

impl Functions {
    /// Starts every configured or loaded Catlet, so that a broken one stops the proxy and not a statement.
    /// Those of `earlier` that were loaded no differently keep their instances.
    pub fn catlets(&self, state: &State, earlier: Option<(&Catlets, &State)>) -> Result<Catlets> {
        let kept = earlier.iter().flat_map(|(catlets, before)| {
            catlets
                .named
                .iter()
                .filter(|(name, catlet)| **name == catlet.name && before.catlet(name) == state.catlet(name))
        });
        let mut started: Started = kept.map(|(name, catlet)| (name.clone(), catlet.clone())).collect();
        let names = CATLETS.iter().map(|default| default.name).chain(self.config.catlets.keys().map(String::as_str));
        for name in names.chain(state.catlets.keys().map(String::as_str)) {
            if started.contains_key(name) {
                continue;
            }
            let loaded = state.catlet(name);
            let catlet = self.start_catlet(name, loaded, None).map_err(|error| match loaded {
                Some(_) => error.context(format!(
                    "to drop the loaded Catlet, remove {name} from {}",
                    self.folder.notice_path(store::KEY).display()
                )),
                None => error,
            })?;
            started.extend(catlet.map(|catlet| (name.to_owned(), catlet)));
        }
        self.arrange(started, state)
    }

    /// None if nothing has this name. `component` is needed if the state folder does not have it yet.
    fn start_catlet(
        &self,
        name: &str,
        loaded: Option<&Loaded>,
        component: Option<&[u8]>,
    ) -> Result<Option<Arc<NamedCatlet>>> {
        let setup = |properties: &BTreeMap<String, String>| Setup {
            properties: properties.clone().into_iter().collect(),
            nodes: self.config.listed_nodes().map(|(_, node)| node.name.clone()).collect(),
        };
        let catlet = match (loaded, self.config.catlets.get(name)) {
            (Some(loaded), _) => {
                let plugin = match (&loaded.sha256, component) {
                    (None, _) => self.engine.catlet(name, &PluginRef::Builtin(loaded.name.clone()))?,
                    (Some(_), Some(bytes)) => self.engine.compile_any(name, bytes)?,
                    (Some(sha256), None) => self.engine.compile_any(name, &self.folder.blob(sha256)?)?,
                };
                Catlet::new(&plugin, setup(&loaded.properties))?
            }
            (None, Some(configured)) => {
                let plugin = self.engine.catlet(name, &configured.plugin);
                let catlet = plugin.and_then(|plugin| Catlet::new(&plugin, setup(&configured.properties)));
                catlet.map_err(|error| anyhow!("{}: {error}", configured.origin))?
            }
            (None, None) => {
                let Some(default) = CATLETS.iter().find(|default| default.name == name) else { return Ok(None) };
                let (engine, setup): (Arc<RuleEngine>, _) = (self.engine.clone(), setup(&BTreeMap::new()));
                let start = move || Catlet::new(&engine.compile_any(default.name, default.component)?, setup);
                return Ok(Some(Arc::new(NamedCatlet::new(name, start))));
            }
        };
        let named = NamedCatlet::new(name, || Ok(catlet));
        named.get()?;
        Ok(Some(Arc::new(named)))
    }

    fn arrange(&self, started: Started, state: &State) -> Result<Catlets> {
        let mut catlets = Catlets::default();
        for default in CATLETS {
            let catlet = &started[default.name];
            catlets.named.extend(default.aliases.iter().map(|alias| (alias.to_lowercase(), catlet.clone())));
            catlets.for_joins.extend(default.takes_joins.then(|| catlet.clone()));
        }
        catlets.named.extend(started.clone());
        for id in TableId::all(&self.config) {
            let table = id.configured(&self.config).expect("a configured table");
            let Some(name) = state.catlet_of(&id).or(table.catlet.as_deref()) else { continue };
            let catlet = catlets.named.get(name).with_context(|| {
                let known = sql::list(started.keys().cloned());
                format!(
                    "{}: there is no Catlet `{name}`; add a section [catlets.{name}], or use one of {known}",
                    table.origin
                )
            })?;
            catlet.get().map_err(|error| anyhow!("{}: {error}", table.origin))?;
            catlets.bound.entry(id.schema).or_default().insert(id.table, catlet.clone());
        }
        Ok(catlets)
    }

    /// The name of the Catlet that `swap` loads, if it is one. Keeping the component saves compiling it again.
    pub fn catlet_in(&self, swap: &Swap) -> Result<(Option<String>, Option<Plugin>)> {
        let Swap::Load(load) = swap else { return Ok((None, None)) };
        let (is_catlet, plugin) = match &load.plugin {
            PluginSource::Default(name) => (CATLETS.iter().any(|default| default.name == name), None),
            // A component that does not compile is for the load itself to report.
            PluginSource::Component(content) => {
                let plugin = self.engine.compile_any("component", &content.clone().read()?).ok();
                (plugin.as_ref().is_some_and(|plugin| Catlet::check(plugin).is_ok()), plugin)
            }
        };
        Ok((is_catlet.then(|| load.label()), plugin))
    }

    /// Changes the state, and returns the component that it newly needs.
    pub fn change_catlet(
        &self,
        state: &mut State,
        user: &str,
        name: &str,
        swap: Swap,
        table: Option<TableId>,
    ) -> Result<Tried> {
        let (mut history, mut component) = (state.catlets.get(name).cloned().unwrap_or_default(), None);
        match swap {
            Swap::Load(load) => {
                ensure!(load.files.as_ref().is_none_or(BTreeMap::is_empty), "a Catlet takes properties, and no files");
                let is_function =
                    matches!(&load.plugin, PluginSource::Default(name) if shardcat_builtin::component(name).is_some());
                ensure!(
                    !is_function,
                    "a partition function is loaded for a table: add --table (FOR TABLE on the admin port)"
                );
                ensure!(!name.is_empty() && !name.contains(char::is_control), "a Catlet's name is one line of text");
                let earlier = state.catlet(name);
                let configured = self.config.catlets.get(name).map(|catlet| &catlet.properties);
                let properties = earlier.map(|loaded| &loaded.properties).or(configured).cloned().unwrap_or_default();
                let (mut loaded, bytes) = describe(load, properties, BTreeMap::new())?;
                loaded.tables = earlier.map(|loaded| loaded.tables.clone()).unwrap_or_default();
                loaded.tables.extend(table.map(|id| (id.schema, id.table)));
                history.push(Version::now(user, Some(loaded)));
                component = bytes;
            }
            Swap::Rollback => {
                drop(history.pop().with_context(|| format!("no Catlet `{name}` has an earlier version"))?)
            }
            Swap::Unload if state.catlet(name).is_some() => history.push(Version::now(user, None)),
            Swap::Unload => bail!("no Catlet `{name}` is loaded"),
        }
        state.catlets.remove(name);
        for (schema, table) in history.last().iter().flat_map(|it| &it.function).flat_map(|loaded| &loaded.tables) {
            if let Some(other) = state.catlet_of(&TableId::new(schema, table)) {
                bail!("{schema}.{table} is bound to the loaded Catlet `{other}`. Unload that one first");
            }
        }
        state.catlets.insert(name.to_owned(), store::recent(history));
        let started = self.start_catlet(name, state.catlet(name), component.as_deref())?;
        Ok(Tried { component, _compiled: Box::new(started) })
    }
}

/// The rows of PLUGIN LIST for the configured and loaded Catlets.
pub fn list(control: &Control, state: &State) -> Vec<[String; 7]> {
    let (catlets, config) = (control.model().catlets.clone(), control.config());
    let is_listed = |name: &String| state.catlet(name).is_some() || config.catlets.contains_key(name);
    let listed: BTreeMap<_, _> = catlets.named.iter().filter(|(name, _)| is_listed(name)).collect();
    let row = |(name, named): (&String, &Arc<NamedCatlet>)| {
        let (catlet, history) = (named.get().ok()?, state.catlets.get(name).map_or(&[][..], Vec::as_slice));
        let bound = |id: &TableId| catlets.bound.get(&id.schema)?.get(&id.table).map(|catlet| &catlet.name);
        let tables = TableId::all(&config).filter(|id| bound(id) == Some(name)).map(|id| id.to_string());
        let properties = catlet.setup().properties.iter().map(|(name, value)| format!("{name}={value}"));
        let (source, sha256) = (Version::source(history), catlet.plugin().sha256().to_owned());
        Some([
            sql::list(tables),
            name.clone(),
            sql::list(properties),
            "catlet".into(),
            source,
            history.len().to_string(),
            sha256,
        ])
    };
    listed.into_iter().filter_map(row).collect()
}
