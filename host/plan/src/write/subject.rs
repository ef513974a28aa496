//! A table that is written, and what the proxy has to uphold in it because no single shard can.

use std::sync::Arc;

use shardcat_catalog::{Catalog, Column, ColumnType, Definition, OWN_TABLE_PREFIX, Table, UniqueKey, cells};
use shardcat_config::NodeId;
use shardcat_placement::{Layout, Rule, ShardId};
use shardcat_sql::quote;
use shardcat_wire::SqlError;

use crate::routing::{Filter, Reference, Routing, Target, places_equal_keys_together};

#[derive(Debug)]
pub struct Subject {
    /// Of the one table.
    pub routing: Routing,
    /// The unique keys to look for on the other shards.
    pub spanning_keys: Vec<UniqueKey>,
    /// The column for the partition function's slot, which the proxy fills.
    pub slot: Option<usize>,
    pub children: Vec<Child>,
}

/// A table whose rows live where their parent's row is.
#[derive(Debug)]
pub struct Child {
    pub subject: Subject,
    /// The parent's column that the child's key refers to.
    pub parent_key: usize,
}

/// A temporary table that stands in for a subject.
pub struct Stand {
    pub routing: Routing,
    pub target: Target,
}

impl Subject {
    /// None until the table is created.
    pub fn of(table: &Arc<Table>, catalog: &Catalog) -> Option<Self> {
        table.definition.is_some().then(|| Self::new(Reference::new(table.clone(), Filter::Any), catalog))
    }

    pub(crate) fn new(reference: Reference, catalog: &Catalog) -> Self {
        let (table, definition) = (&reference.table, reference.definition());
        let child = |other: &Arc<Table>| match &other.layout.rule {
            Rule::WithParent { parent, parent_key, .. } if parent.eq_ignore_ascii_case(&table.name) => {
                let child = Some(Reference::new(other.clone(), Filter::Any)).filter(|child| !child.key.is_empty())?;
                Some(Child { parent_key: definition.position(parent_key)?, subject: Self::new(child, catalog) })
            }
            _ => None,
        };
        let others = catalog.schemas[&table.schema].tables.values().filter(|_| table.layout.shards.len() > 1);
        let spans = |key: &&UniqueKey| reference.needs_check(key, catalog);
        Self {
            spanning_keys: definition.unique_keys.iter().filter(spans).cloned().collect(),
            slot: table.layout.slot_column().and_then(|name| definition.position(name)),
            children: others.filter_map(child).collect(),
            routing: Routing::of(vec![reference]),
        }
    }

    pub fn reference(&self) -> &Reference {
        &self.routing.references[0]
    }

    pub fn table(&self) -> &Arc<Table> {
        &self.reference().table
    }

    pub fn definition(&self) -> &Definition {
        self.reference().definition()
    }

    pub fn columns(&self, positions: &[usize]) -> Vec<&Column> {
        positions.iter().map(|&position| &self.definition().columns[position]).collect()
    }

    pub fn shards(&self) -> std::ops::Range<ShardId> {
        0..self.table().layout.shards.len()
    }

    pub(super) fn is_one_shard(&self) -> bool {
        self.shards().len() == 1 && self.reference().key.is_empty()
    }

    /// The columns whose values decide where rows are, or must be looked for on other shards.
    pub fn watched(&self) -> Vec<usize> {
        let unique = self.spanning_keys.iter().flat_map(|key| &key.columns);
        let referred = self.children.iter().map(|child| &child.parent_key);
        self.reference().key.iter().chain(unique).chain(referred).copied().collect()
    }

    /// Whether a shard cannot change the column on its own.
    pub(super) fn binds(&self, column: usize) -> bool {
        let columns = &self.definition().columns;
        // A generated column may depend on any other, and a stamped one changes with any.
        let is_affected =
            |part: &usize| *part == column || columns[*part].generated || columns[*part].stamped_on_update;
        let draws_ids = columns[column].auto_increment && (!self.is_one_shard() || self.reference().has_copies());
        self.watched().iter().any(is_affected) || self.slot == Some(column) || draws_ids
    }

    pub fn check_writable(&self) -> Result<(), SqlError> {
        let name = &self.table().name;
        if self.shards().len() > 1 && self.reference().key.is_empty() {
            let what = format_args!("writing `{name}`, which lacks its shard key,");
            return Err(SqlError::unsupported(what, "add the column, or correct the configuration"));
        }
        let Some(key) = self.spanning_keys.iter().find(|key| key.partial) else { return Ok(()) };
        let what = format_args!("the unique prefix or expression {}, which spans the shards of `{name}`,", key.name);
        Err(SqlError::unsupported(what, "add the shard key to that index, or list it in trusted_keys"))
    }

    /// Whether no two rows of a shard agree in the [`identity`](Self::identity).
    pub fn has_identity(&self) -> bool {
        cells::identifying(self.definition()).is_some()
    }

    /// The columns to find a row by. The shard key is among them, since shards may repeat a trusted key.
    pub fn identity(&self) -> Vec<usize> {
        let Some(own) = cells::identifying(self.definition()) else {
            let columns = &self.definition().columns;
            return (0..columns.len()).filter(|&position| !columns[position].generated).collect();
        };
        own.iter().chain(self.reference().key.iter().filter(|part| !own.contains(part))).copied().collect()
    }

    /// Selects the shard key as [`ColumnType::value`] reads it, in a session whose results are not converted.
    pub fn key_readings(&self, qualifier: &str) -> impl Iterator<Item = String> {
        self.columns(&self.reference().key).into_iter().map(move |column| {
            let name = format!("{qualifier}{}", quote::name(&[&column.name]));
            match column.kind {
                ColumnType::Text { .. } | ColumnType::Enum | ColumnType::Set => {
                    format!("CONVERT({name} USING utf8mb4)")
                }
                ColumnType::Timestamp { .. } => {
                    format!("IFNULL(CONVERT_TZ({name}, @@session.time_zone, @@global.time_zone), {name})")
                }
                _ => name,
            }
        })
    }

    /// Each copy of a shard, in the order that writers lock them.
    pub fn copies(&self, shard: ShardId, catalog: &Catalog) -> impl Iterator<Item = Target> {
        let nodes = self.table().layout.shards[shard].copies.iter().enumerate();
        nodes.map(move |(position, &node)| Target { is_copy: position > 0, ..target_on(shard, node, catalog) })
    }

    pub fn first_copy(&self, shard: ShardId, catalog: &Catalog) -> Target {
        target_on(shard, self.table().layout.shards[shard].copies[0], catalog)
    }

    /// Quoted, with its database.
    pub fn physical_name(&self, target: &Target, catalog: &Catalog) -> String {
        quote::name(&<[_; 2]>::from(self.routing.physical_name(0, target, catalog)))
    }

    pub fn stand_in(&self, node: NodeId, catalog: &Catalog) -> Stand {
        let layout = Layout::single(&format!("{OWN_TABLE_PREFIX}stage"), vec![node]).into();
        let table = Table { layout, ..Table::clone(self.table()) };
        let routing = Routing::of(vec![Reference::new(table.into(), Filter::Any)]);
        Stand { routing, target: target_on(0, node, catalog) }
    }
}

fn target_on(shard: ShardId, node: NodeId, catalog: &Catalog) -> Target {
    Target { group: catalog.config.nodes[node].group, places: [(shard, node)].into_iter().collect(), is_copy: false }
}

impl Reference {
    pub fn is_plain(&self) -> bool {
        matches!(self.table.layout.rule, Rule::Single) && !self.has_copies()
    }

    /// Whether equal values of the key may be on different shards.
    pub fn spreads(&self, unique: &UniqueKey) -> bool {
        let is_covered = |part: &usize| {
            let column = &self.definition().columns[*part];
            let may_be_prefix = unique.partial && column.kind.is_string();
            unique.columns.contains(part) && !may_be_prefix && places_equal_keys_together(&self.table, column)
        };
        self.table.layout.shards.len() > 1 && (self.key.is_empty() || !self.key.iter().all(is_covered))
    }

    fn needs_check(&self, unique: &UniqueKey, catalog: &Catalog) -> bool {
        let tables = catalog.config.schemas.get(&self.table.schema).map(|schema| &schema.tables);
        let configured = || tables?.get(&self.table.name.to_lowercase());
        let is_named = |name: &String| name.eq_ignore_ascii_case(&unique.name);
        self.spreads(unique) && !configured().is_some_and(|table| table.trusted_keys.iter().any(is_named))
    }
}
