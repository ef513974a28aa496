//! Builds and publishes the catalog, and carries out administrators' operations. Runs no client's statement.

mod admin;
mod backend;
mod board;
mod by_group;
mod change;
mod guard;
pub mod holds;
mod model;
mod monitor;
mod operations;
mod plugins;
mod progress;
mod reshard;
mod rows;
mod sequences;
pub mod traffic;
pub mod transactions;
mod views;
mod watch;

use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use arc_swap::ArcSwap;
use serde::{Deserialize, Serialize};
use shardcat_catalog::Catalog;
use shardcat_config::{Bundle, Config, GroupId, Placement};
use shardcat_sequence::Sequences;
use shardcat_topology::Topology;
use tokio::runtime::Handle;
use tokio::sync::{OwnedRwLockReadGuard, RwLock};

pub use admin::{AdminError, Answer, Content, Load, Operation, PluginSource, Swap, TableName};
pub use backend::ssl_options;
pub use change::{Offline, offline};
pub use plugins::keys::locate_key;
pub use reshard::{Reshard, Target};

use backend::Servers;
use board::Board;
use by_group::ByGroup;
use change::Changes;
use guard::Standing;
use holds::Holds;
use model::Model;
use operations::Operations;
use progress::Activities;
use traffic::Traffic;
use transactions::Coordinator;

pub struct Control {
    pub coordinator: Arc<Coordinator>,
    pub sequences: Sequences,
    pub holds: Arc<Holds>,
    pub traffic: Traffic,
    board: Arc<Board>,
    changes: Changes,
    runtime: Handle,
    servers: Arc<Servers>,
    activities: Activities,
    model: Mutex<Model>,
    /// Held from reading a server until the model has the result, so that an old reading cannot win.
    reading: ByGroup<tokio::sync::Mutex<()>>,
    /// Held exclusively while a batch of rows is between shards.
    moves: Arc<RwLock<()>>,
    catalog: ArcSwap<Catalog>,
    generation: AtomicU64,
    /// Load balancers are to send no more clients.
    is_offline: AtomicBool,
    started: std::time::Instant,
}

impl Control {
    /// Reads the servers and checks the layouts against their data. Background work runs on the current runtime.
    pub async fn start(config: Config) -> Result<Arc<Self>> {
        Self::start_from(config, Bundle::default(), &[]).await
    }

    /// As [`Self::start`], with the text that the configuration came from, for reloads and other proxies.
    /// The tables in `misplaced` may take a new layout that their rows do not follow yet.
    pub async fn start_from(own: Config, bundle: Bundle, misplaced: &[TableName]) -> Result<Arc<Self>> {
        let board = Board::open(&own).await?;
        let changes = Changes::join(&board, own, bundle).await?;
        let (staged, operations) = (changes.current(), board.read::<Operations>(operations::KEY)?);
        let config = staged.config.clone();
        let allowed = misplaced.iter().map(|table| table.resolve(&config)).collect::<Result<Vec<_>>>()?;
        let (servers, mut model) =
            (Arc::new(Servers::new(operations.topology(config.clone(), None))), Model::new(&config));
        model.lay_out(&config, &staged.layouts, Standing::Sampled);
        model.catlets = staged.catlets.clone();
        let (holds, traffic, activities, reading, moves, generation, is_offline) = Default::default();
        let control = Arc::new(Self {
            coordinator: Coordinator::new(servers.clone()),
            sequences: Sequences::start(config.clone(), servers.clone()),
            runtime: Handle::current(),
            model: Mutex::new(model),
            catalog: ArcSwap::from_pointee(Model::empty_catalog(&config)),
            started: std::time::Instant::now(),
            holds,
            traffic,
            board,
            changes,
            servers,
            activities,
            reading,
            moves,
            generation,
            is_offline,
        });
        control.publish_topology(None, None)?;
        watch::start(&control, &allowed).await?;
        change::follow(&control).await;
        reshard::resume(&control).await;
        Ok(control)
    }

    /// The newest. Ids from any earlier one are valid in it.
    pub fn config(&self) -> Arc<Config> {
        self.servers.config()
    }

    pub fn topology(&self) -> Arc<Topology> {
        self.servers.topology.load_full()
    }

    pub fn set_offline(&self, is_offline: bool) {
        self.is_offline.store(is_offline, Ordering::Relaxed);
    }

    pub fn is_offline(&self) -> bool {
        self.is_offline.load(Ordering::Relaxed)
    }

    /// Why load balancers should send their clients elsewhere.
    pub fn readiness(&self) -> Result<(), String> {
        let topology = self.topology();
        match self.listed_groups().into_iter().all(|group| topology.rosters[group].primary().atom.health.is_down()) {
            _ if self.is_offline() => Err("the proxy is offline or stopping".into()),
            true => Err("no primary answers".into()),
            false => Ok(()),
        }
    }

    /// The name, SHA-256, calls and failures of each component in use.
    pub fn plugin_calls(&self) -> Vec<(String, String, u64, u64)> {
        let catalog = self.catalog();
        let functions =
            catalog.schemas.values().flat_map(|schema| schema.tables.values()).filter_map(|it| it.layout.plugin());
        let catlets =
            catalog.catlets.named.values().filter(|it| it.is_started()).filter_map(|it| Some(it.get().ok()?.plugin()));
        let describe = |it: &shardcat_placement::Plugin| {
            (it.name().into(), it.sha256().into(), it.usage().calls(), it.usage().failures())
        };
        let mut all: Vec<(String, String, _, _)> = functions.chain(catlets).map(describe).collect();
        all.sort();
        all.dedup_by(|one, other| (&one.0, &one.1) == (&other.0, &other.1));
        all
    }

    pub fn catalog(&self) -> Arc<Catalog> {
        self.catalog.load_full()
    }

    /// The newest catalog's generation.
    pub fn generation(&self) -> u64 {
        self.generation.load(Ordering::SeqCst)
    }

    /// Reads these tables' definitions again, and publishes a catalog if anything changed. Callable from any runtime.
    pub async fn refresh(self: &Arc<Self>, schema: &str, tables: &[String]) -> Result<()> {
        let (control, tables) = (self.clone(), tables.iter().map(|table| TableId::new(schema, table)).collect());
        self.runtime.spawn(async move { watch::refresh(&control, tables).await }).await?
    }

    /// Hold this once for each statement that uses a `misplaced` table. No row changes shard meanwhile.
    pub async fn hold_off_moves(&self) -> OwnedRwLockReadGuard<()> {
        self.moves.clone().read_owned().await
    }

    fn model(&self) -> MutexGuard<'_, Model> {
        self.model.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Changes the model, and publishes the result if clients would see a difference.
    fn update<T>(&self, change: impl FnOnce(&mut Model) -> T) -> T {
        let mut model = self.model();
        let result = change(&mut model);
        if let Some(catalog) = model.next_catalog(&self.catalog.load()) {
            let generation = catalog.generation;
            self.catalog.store(Arc::new(catalog));
            self.generation.store(generation, Ordering::SeqCst);
        }
        result
    }

    fn is_up(&self, group: GroupId) -> bool {
        self.model().groups[group].up
    }

    /// Whether the group has a node that clients use.
    fn is_listed(&self, group: GroupId) -> bool {
        self.config().listed_nodes().any(|(_, node)| node.group == group)
    }

    fn listed_groups(&self) -> Vec<GroupId> {
        let groups: std::collections::BTreeSet<_> = self.config().listed_nodes().map(|(_, node)| node.group).collect();
        groups.into_iter().collect()
    }
}

/// A logical table.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TableId {
    pub schema: String,
    /// In lower case.
    pub table: String,
}

impl TableId {
    fn new(schema: &str, table: &str) -> Self {
        Self { schema: schema.to_owned(), table: table.to_lowercase() }
    }

    fn key(&self) -> u64 {
        shardcat_catalog::table_key(&self.schema, &self.table)
    }

    /// The configured tables.
    fn all(config: &Config) -> impl Iterator<Item = Self> {
        config.schemas.iter().flat_map(|(name, schema)| schema.tables.keys().map(|table| Self::new(name, table)))
    }

    fn configured<'a>(&self, config: &'a Config) -> Option<&'a shardcat_config::Table> {
        config.schemas.get(&self.schema)?.tables.get(&self.table)
    }

    /// Settings are spelled differently there.
    fn is_from_mycat(&self, config: &Config) -> bool {
        self.configured(config).is_some_and(|table| table.origin.file.extension().is_some_and(|it| it == "xml"))
    }

    /// The table, then its parent, and so on.
    fn ancestry(&self, config: &Config) -> Vec<Self> {
        let parent = |id: &Self| match &id.configured(config)?.placement {
            Placement::Child { parent, .. } => Some(Self::new(&id.schema, parent)),
            _ => None,
        };
        std::iter::successors(Some(self.clone()), parent).collect()
    }

    fn root(&self, config: &Config) -> Self {
        self.ancestry(config).pop().expect("it holds the table itself")
    }

    /// The table and its descendants, parents first.
    fn family(&self, config: &Config) -> Vec<Self> {
        let mut family: Vec<_> = Self::all(config).filter(|id| id.ancestry(config).contains(self)).collect();
        family.sort_by_key(|id| id.ancestry(config).len());
        family
    }
}

impl fmt::Display for TableId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}.{}", self.schema, self.table)
    }
}
