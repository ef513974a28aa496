//! The Catlets that statements can reach: by a hint, by a table, or when no shard can do a join alone.

use std::fmt;
use std::sync::{Arc, LazyLock};

use foldhash::HashMap;
use shardcat_config::Placement;
use shardcat_plugin::PluginError;
use shardcat_plugin::catlet::Catlet;

use crate::{Catalog, Table};

#[derive(Debug, Default)]
pub struct Catlets {
    /// By name or alias, in lower case.
    pub named: HashMap<String, Arc<NamedCatlet>>,
    /// By schema, then by table name in lower case.
    pub bound: HashMap<String, HashMap<String, Arc<NamedCatlet>>>,
    /// In the order that they are offered a join.
    pub for_joins: Vec<Arc<NamedCatlet>>,
}

impl Catalog {
    /// The Catlets that are bound to `table` or to its ancestors, from the table upwards.
    pub fn list_bound_catlets<'a>(&'a self, table: &Table) -> impl Iterator<Item = &'a Arc<NamedCatlet>> + use<'a> {
        let bound = self.catlets.bound.get(&table.schema);
        let tables = self.config.schemas.get(&table.schema).map(|schema| &schema.tables);
        let get_parent = move |name: &String| match &tables?.get(name)?.placement {
            Placement::Child { parent, .. } => Some(parent.to_lowercase()),
            _ => None,
        };
        let lineage = std::iter::successors(bound.map(|_| table.name.to_lowercase()), get_parent);
        lineage.filter_map(move |name| bound?.get(&name))
    }
}

type Start = Box<dyn FnOnce() -> Result<Catlet, PluginError> + Send>;

/// A default Catlet that no setting mentions is compiled only when a statement first needs it.
pub struct NamedCatlet {
    pub name: String,
    catlet: LazyLock<Result<Catlet, PluginError>, Start>,
}

impl NamedCatlet {
    pub fn new(name: &str, start: impl FnOnce() -> Result<Catlet, PluginError> + Send + 'static) -> Self {
        Self { name: name.into(), catlet: LazyLock::new(Box::new(start)) }
    }

    pub fn is_started(&self) -> bool {
        LazyLock::get(&self.catlet).is_some()
    }

    /// Blocks unless it [`is_started`](Self::is_started).
    pub fn get(&self) -> Result<&Catlet, PluginError> {
        self.catlet.as_ref().map_err(Clone::clone)
    }
}

impl fmt::Debug for NamedCatlet {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.name)
    }
}
