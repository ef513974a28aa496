//! What a partition function is built from.

use super::{Node, Partition, ZonePeriod};
use crate::{Properties, Result};

#[derive(Debug)]
pub struct Setup {
    /// The key's columns, in lower case.
    pub columns: Vec<String>,
    pub nodes: Vec<Node>,
    /// The nodes, times the physical tables on each.
    pub shard_count: u32,
    pub properties: Properties,
    /// The text of each of the table's files.
    pub files: Properties,
    /// The configured time zone, oldest period first.
    pub zone: Vec<ZonePeriod>,
}

impl Setup {
    /// Configures a function as the host does.
    pub fn build<P: Partition>(&self) -> Result<P> {
        if self.columns.is_empty() || self.shard_count == 0 {
            return Err("the table needs a key column and a node".into());
        }
        let partition = P::configure(self)?;
        self.properties.refuse_unknown()?;
        match self.files.unknown() {
            Some(name) => Err(format!("this plugin reads no file called `{name}`: rename or remove it")),
            None => Ok(partition),
        }
    }

    /// The text of the file `name`, or of the property `name` where it is written in the configuration itself.
    pub fn file(&self, name: &'static str) -> Result<Option<&str>> {
        match (self.files.text(name), self.properties.text(name)) {
            (Some(_), Some(_)) => Err(format!("`{name}` is given as a file and as a property: remove one")),
            (file, property) => Ok(file.or(property)),
        }
    }

    /// For tests: a table in UTC with the key `id` and one shard on each of the nodes `n0`, `n1` and so on.
    pub fn with_shards(shard_count: u32) -> Self {
        let node = |index| Node { name: format!("n{index}"), datacenter: "dc1".into(), rack: "rack1".into() };
        Self {
            columns: vec!["id".into()],
            nodes: (0..shard_count).map(node).collect(),
            shard_count,
            properties: Properties::default(),
            files: Properties::default(),
            zone: vec![ZonePeriod { since: i64::MIN, offset: 0 }],
        }
    }

    /// For tests: adds a property.
    pub fn property(mut self, name: &str, text: &str) -> Self {
        self.properties.insert(name, text);
        self
    }
}
