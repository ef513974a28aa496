//! What has been laid over the configuration: loaded plugins, and tables that were moved.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::TableId;

pub const KEY: &str = "plugins";
const MOST_VERSIONS: usize = 20;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    /// By schema and table, oldest first. The last version is in use.
    tables: BTreeMap<String, BTreeMap<String, Vec<Version>>>,
    /// By name in lower case, likewise.
    #[serde(default)]
    pub catlets: BTreeMap<String, Vec<Version>>,
    #[serde(default)]
    pub moved: Vec<Moved>,
}

/// A table that has the placement of another configuration, for as long as the proxy's own still has the old one.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Moved {
    pub table: TableId,
    /// A digest of that old placement.
    pub from: String,
    pub to: Source,
    /// The id of the job that moved it.
    pub job: String,
}

/// A configuration among the board's blobs.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Source {
    pub bundle: String,
    /// The blobs of the plugins that it names by path.
    pub components: BTreeMap<PathBuf, String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Version {
    pub user: String,
    pub time: String,
    /// None is the configured function.
    pub function: Option<Loaded>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Loaded {
    pub name: String,
    /// Of the component. None is the default plugin called `name`, in whichever build the proxy has.
    pub sha256: Option<String>,
    pub properties: BTreeMap<String, String>,
    pub files: BTreeMap<String, String>,
    /// The schema and name of each table that a Catlet is bound to.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub tables: BTreeSet<(String, String)>,
}

impl Version {
    pub fn now(user: &str, function: Option<Loaded>) -> Self {
        Self { user: user.to_owned(), time: format!("{:.0}", jiff::Timestamp::now()), function }
    }

    /// Where the plugin in use came from.
    pub fn source(history: &[Self]) -> String {
        match history.last().filter(|version| version.function.is_some()) {
            Some(version) => format!("loaded by {} at {}", version.user, version.time),
            None => "configured".to_owned(),
        }
    }
}

impl State {
    pub fn catlet(&self, name: &str) -> Option<&Loaded> {
        self.catlets.get(name)?.last()?.function.as_ref()
    }

    /// The loaded Catlet that a table is bound to.
    pub fn catlet_of(&self, id: &TableId) -> Option<&str> {
        let table = (id.schema.clone(), id.table.clone());
        let binds = |name: &&str| self.catlet(name).is_some_and(|loaded| loaded.tables.contains(&table));
        self.catlets.keys().map(String::as_str).find(binds)
    }

    pub fn history(&self, id: &TableId) -> &[Version] {
        self.tables.get(&id.schema).and_then(|tables| tables.get(&id.table)).map_or(&[], Vec::as_slice)
    }

    pub fn set_history(&mut self, id: &TableId, history: Vec<Version>) {
        self.tables.entry(id.schema.clone()).or_default().insert(id.table.clone(), recent(history));
    }

    /// The SHA-256 of each loaded component that is in use.
    pub fn components(&self) -> impl Iterator<Item = &String> {
        let histories = self.tables.values().flat_map(BTreeMap::values).chain(self.catlets.values());
        histories.filter_map(|history| history.last()?.function.as_ref()?.sha256.as_ref())
    }
}

pub fn recent<T>(mut history: Vec<T>) -> Vec<T> {
    history.split_off(history.len().saturating_sub(MOST_VERSIONS))
}
