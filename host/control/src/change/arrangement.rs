//! A configuration and what is laid over it, as the board has them, and what a proxy makes of that.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use serde::{Deserialize, Serialize};
use shardcat_catalog::Catlets;
use shardcat_config::{Bundle, Config, Placement, PluginRef, Server};
use shardcat_placement::RuleEngine;

use crate::board::{Board, Notices, sha256};
use crate::plugins::store::{self, Source, State};
use crate::plugins::{Functions, Layouts};
use crate::{Content, TableId};

pub const CONFIG_KEY: &str = "config";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Arrangement {
    pub history: History,
    pub state: State,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct History {
    /// Counts the changes, rollbacks too.
    pub serial: u64,
    /// Oldest first. The last is in use.
    pub revisions: Vec<Revision>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Revision {
    pub number: u64,
    pub user: String,
    pub time: String,
    pub source: Source,
}

/// An arrangement that is loaded and compiled.
pub struct Staged {
    pub arrangement: Arrangement,
    pub bundle: Bundle,
    /// As its text says.
    pub base: Arc<Config>,
    /// With the moved tables, and under this proxy's ids.
    pub config: Arc<Config>,
    pub functions: Arc<Functions>,
    pub layouts: Layouts,
    pub catlets: Arc<Catlets>,
}

/// What a proxy would serve by.
pub struct Offline {
    pub config: Arc<Config>,
    pub layouts: Layouts,
}

/// Compiles and starts everything as a proxy that is alone would. Opens no socket, and makes no state folder.
pub async fn offline(own: Config) -> Result<Offline> {
    let (board, folder) = (Board::local(&own)?, &own.server.state_dir);
    let engine = Arc::new(RuleEngine::new(folder.is_dir().then(|| folder.join("compiled")).as_deref()));
    let arrangement = Arrangement::on(&board, &board.all())?;
    let staged = Staged::build(&board, arrangement, Bundle::default(), Arc::new(own), engine, None).await?;
    Ok(Offline { config: staged.config, layouts: staged.layouts })
}

impl Arrangement {
    pub fn on(board: &Board, notices: &Notices) -> Result<Self> {
        let text = |key| notices.get(key).map(String::as_str);
        Ok(Self {
            history: board.parse(CONFIG_KEY, text(CONFIG_KEY))?,
            state: board.parse(store::KEY, text(store::KEY))?,
        })
    }
}

impl History {
    pub fn push(&mut self, user: &str, source: Source) {
        self.serial += 1;
        let (user, time) = (user.to_owned(), format!("{:.0}", jiff::Timestamp::now()));
        self.revisions.push(Revision { number: self.serial, user, time, source });
        self.revisions = store::recent(std::mem::take(&mut self.revisions));
    }
}

fn plugin_files(config: &mut Config) -> impl Iterator<Item = &mut std::path::PathBuf> {
    let tables = config.schemas.values_mut().flat_map(|schema| schema.tables.values_mut());
    let functions = tables.filter_map(|table| match &mut table.placement {
        Placement::Sharded(sharding) => Some(&mut sharding.function.plugin),
        _ => None,
    });
    functions.chain(config.catlets.values_mut().map(|catlet| &mut catlet.plugin)).filter_map(|plugin| match plugin {
        PluginRef::File(path) => Some(path),
        PluginRef::Builtin(_) => None,
    })
}

/// Puts a configuration on the board. Its plugins go with it if it `lasts`, or if other proxies need them.
pub async fn publish(board: &Board, bundle: &Bundle, mut config: Config, lasts: bool) -> Result<Source> {
    let (mut components, text) = (BTreeMap::new(), serde_json::to_vec(bundle)?);
    let paths: Vec<_> =
        plugin_files(&mut config).filter(|_| lasts || board.is_shared()).map(|path| path.clone()).collect();
    for path in paths {
        if !components.contains_key(&path) {
            components.insert(path.clone(), board.put_blob(Content::Path(path).read()?).await?);
        }
    }
    Ok(Source {
        bundle: if lasts { board.put_blob(text).await? } else { board.put_passing_blob(text).await? },
        components,
    })
}

pub async fn fetch(board: &Board, source: &Source) -> Result<(Bundle, Config)> {
    let bundle: Bundle = serde_json::from_slice(&board.blob(&source.bundle).await?)?;
    let (mut config, mut paths) = (bundle.load()?.config, BTreeMap::new());
    for (path, digest) in &source.components {
        // A plugin is called by its file's name.
        let own = board.folder.0.join("configured").join(digest).join(path.file_name().unwrap_or_default());
        if !own.exists() {
            board.folder.write(&own, Some(&board.blob(digest).await?))?;
        }
        paths.insert(path, own);
    }
    plugin_files(&mut config).for_each(|path| *path = paths.get(path).unwrap_or(path).clone());
    Ok((bundle, config))
}

/// A running proxy keeps its listeners and threads. One among several also keeps what is about its own machine.
pub fn with_own_settings(config: Config, own: &Config) -> Config {
    let Server { listen, admin_listen, workers, json_log, ref state_dir, .. } = own.server;
    let mut server = Server { listen, admin_listen, workers, json_log, state_dir: state_dir.clone(), ..config.server };
    let mut monitoring = shardcat_config::Monitoring { listen: own.monitoring.listen, ..config.monitoring };
    if own.fleet.is_some() {
        (server.tls, server.datacenter) = (own.server.tls.clone(), own.server.datacenter.clone());
        (monitoring.console, monitoring.host_names) = (own.monitoring.console, own.monitoring.host_names.clone());
    }
    Config { server, monitoring, fleet: own.fleet.clone(), ..config }
}

/// Tells one placement of a table from another, by nodes' names.
pub fn placement_digest(config: &Config, id: &TableId) -> String {
    let names = |nodes: &[usize]| nodes.iter().map(|&node| &config.nodes[node].name).collect::<Vec<_>>();
    let described = match id.configured(config).map(|table| &table.placement) {
        None => serde_json::json!(null),
        Some(Placement::Plain(node)) => serde_json::json!(names(&[*node])),
        Some(Placement::Global(nodes)) => serde_json::json!(names(nodes)),
        Some(Placement::Child { parent, key, parent_key }) => serde_json::json!([parent, key, parent_key]),
        Some(Placement::Sharded(it)) => {
            let plugin = match &it.function.plugin {
                PluginRef::Builtin(name) => Some(name.into()),
                PluginRef::File(path) => path.file_name().map(|name| name.to_string_lossy()),
            };
            serde_json::json!([
                names(&it.nodes),
                it.subtables,
                it.key,
                plugin,
                it.function.properties,
                it.function.files
            ])
        }
    };
    sha256(described.to_string().as_bytes())
}

impl Staged {
    /// `running` is what the proxy serves by, and the configuration whose ids it uses.
    pub async fn build(
        board: &Board,
        arrangement: Arrangement,
        bundle: Bundle,
        base: Arc<Config>,
        engine: Arc<RuleEngine>,
        running: Option<(Arc<Self>, Arc<Config>)>,
    ) -> Result<Self> {
        for digest in arrangement.state.components().cloned().collect::<Vec<_>>() {
            board.fetch(&digest).await?;
        }
        let mut config = Config::clone(&base);
        for moved in arrangement.state.moved.iter().filter(|it| placement_digest(&base, &it.table) == it.from) {
            let TableId { schema, table } = &moved.table;
            let target = fetch(board, &moved.to)
                .await
                .with_context(|| format!("cannot load the layout that {} was moved to", moved.table))?;
            config.adopt_table(&target.1, schema, table).map_err(|reason| anyhow!(reason))?;
        }
        let (current, ids) = running.unzip();
        let config = Arc::new(if let Some(ids) = ids { config.rebased_on(&ids) } else { config });
        let same =
            current.filter(|it| Arc::ptr_eq(&it.base, &base) && it.arrangement.state.moved == arrangement.state.moved);
        let build = move || {
            let functions = match &same {
                Some(same) => same.functions.clone(),
                None => Arc::new(Functions::new(config.clone(), engine)?),
            };
            let (state, earlier) = (&arrangement.state, same.as_ref().map(|it| (&*it.catlets, &it.arrangement.state)));
            let (layouts, catlets) = (functions.layouts(state)?, functions.catlets(state, earlier)?.into());
            Ok(Self { arrangement, bundle, base, config, functions, layouts, catlets })
        };
        tokio::task::spawn_blocking(build).await?
    }
}
