//! Says where keys would be stored, and changes nothing.

use anyhow::{Context, Result, ensure};
use shardcat_config::Config;
use shardcat_placement::{Layout, Rule};

use super::swap::describe;
use super::{Functions, sharding};
use crate::{Control, Load, TableName};

/// The nodes, with commas between them, and the physical table. The error says why no shard takes the key.
pub type Located = Result<[String; 2], String>;

/// `key` is as a person types it, with commas between the columns.
pub async fn locate_key(config: &Config, layout: &Layout, key: &str) -> Located {
    let values: Vec<_> = match &layout.rule {
        Rule::Keyed { columns, .. } if columns.len() > 1 => {
            let parts: Vec<_> = key.split(',').map(|part| layout.parse_key(part)).collect();
            if parts.len() != columns.len() {
                return Err(format!("the key has {} columns: write {}", columns.len(), columns.join(",")));
            }
            parts
        }
        _ => vec![layout.parse_key(key)],
    };
    let place = layout.locate(&values).await.map_err(|error| error.to_string())?.remove(0)?;
    let shard = &layout.shards[place.shard as usize];
    let nodes: Vec<_> = shard.copies.iter().map(|&node| config.nodes[node].name.as_str()).collect();
    Ok([nodes.join(","), shard.table.clone()])
}

impl Control {
    /// By the table's live layout, or by the one that loading `candidate` would give it.
    pub async fn try_keys(&self, table: &TableName, candidate: Option<Load>, keys: &[String]) -> Result<Vec<Located>> {
        let id = table.resolve(&self.config())?;
        let mut layout = self.catalog().table(&id.schema, &id.table).context("the table is gone")?.layout.clone();
        if let Some(load) = candidate {
            ensure!(sharding(&self.config(), &id).is_some(), "{id} has no partition function of its own");
            let current = layout.function().cloned().context("the table is no longer sharded")?;
            let configure = move |functions: &Functions| {
                let (loaded, component) = describe(load, current.properties, current.files)?;
                Ok(functions.family(&id, &loaded, component.as_deref())?[&id].clone())
            };
            layout = self.changes.current().functions.blocking(configure).await?;
        }
        let (config, mut places) = (self.config(), Vec::new());
        for key in keys {
            places.push(locate_key(&config, &layout, key).await);
        }
        Ok(places)
    }
}
