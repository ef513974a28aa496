//! Where a table's rows live.

use std::sync::Arc;

use shardcat_config::{Function, NodeId, PluginRef, TextKeys};
use shardcat_plugin::{Partitioner, Place, Plugin, PluginError, Span, Value};

use crate::collation::Collation;
use crate::key::parse_key;

/// A position in [`Layout::shards`].
pub type ShardId = usize;

#[derive(Clone, Debug)]
pub struct Layout {
    pub shards: Vec<Shard>,
    pub rule: Rule,
    /// Present under [`Rule::Keyed`].
    pub(crate) placer: Option<Placer>,
}

#[derive(Clone, Debug)]
pub(crate) struct Placer {
    pub(crate) partitioner: Arc<Partitioner>,
    pub(crate) function: Arc<Function>,
    pub(crate) collation: Option<&'static Collation>,
}

/// One physical table name, with a full copy on each of its nodes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shard {
    pub table: String,
    pub copies: Vec<NodeId>,
}

#[derive(Clone, Debug)]
pub enum Rule {
    /// One shard: a plain or a global table.
    Single,
    /// A function of the key. A child table whose `parent_key` is its parent's key has the parent's function.
    Keyed { columns: Vec<String>, text_keys: TextKeys, allow_full_scan: bool },
    /// A row goes to the shard where `parent` has the row whose `parent_key` equals its `key`.
    WithParent { parent: String, key: String, parent_key: String },
}

impl Layout {
    /// A plain table, or with several copies a global one.
    pub fn single(table: &str, copies: Vec<NodeId>) -> Self {
        Self { shards: vec![Shard { table: table.to_owned(), copies }], rule: Rule::Single, placer: None }
    }

    /// Places keys, given one after another with a value for each key column. An inner error says why no shard takes
    /// that key. Needs a tokio runtime.
    ///
    /// # Panics
    /// If `values` ends in the middle of a key.
    pub async fn locate(&self, values: &[Value]) -> Result<Vec<Result<Place, String>>, PluginError> {
        let Some(placer) = &self.placer else {
            let place = match &self.rule {
                Rule::WithParent { parent, .. } => Err(format!("the row lives with its parent's row in `{parent}`")),
                _ => Ok(Place { shard: 0, slot: 0 }),
            };
            return Ok(vec![place; values.len()]);
        };
        let now = if self.depends_on_time() { jiff::Timestamp::now().as_millisecond() } else { 0 };
        let Some(collation) = placer.collation else { return placer.partitioner.locate(values, now).await };
        let folded: Vec<_> = values.iter().map(|value| fold(collation, value)).collect();
        placer.partitioner.locate(&folded, now).await
    }

    /// The shards that can hold a key within `spans`, one for each key column: sorted and distinct, or None for all.
    /// Needs a tokio runtime.
    pub async fn cover(&self, spans: &[Span]) -> Result<Option<Vec<ShardId>>, PluginError> {
        let Some(placer) = self.placer.as_ref().filter(|_| !self.depends_on_time()) else { return Ok(None) };
        let Some(collation) = placer.collation else { return placer.partitioner.cover(spans).await };
        let folded: Vec<_> = spans.iter().map(|span| fold_span(collation, span)).collect();
        placer.partitioner.cover(&folded).await
    }

    /// True if only new rows can be placed, and reads must ask every shard.
    pub fn depends_on_time(&self) -> bool {
        self.placer.as_ref().is_some_and(|placer| placer.partitioner.description().depends_on_time)
    }

    /// The column that an INSERT fills with [`Place::slot`].
    pub fn slot_column(&self) -> Option<&str> {
        self.placer.as_ref()?.partitioner.description().slot_column.as_deref()
    }

    pub fn plugin(&self) -> Option<&Plugin> {
        self.placer.as_ref().map(|placer| placer.partitioner.plugin())
    }

    /// What [`Self::plugin`] was configured with.
    pub fn function(&self) -> Option<&Function> {
        self.placer.as_ref().map(|placer| &*placer.function)
    }

    /// The collation whose weights place text keys.
    pub fn collation(&self) -> Option<&'static Collation> {
        self.placer.as_ref()?.collation
    }

    /// As [`parse_key`], but a key of one column that has a collation is known to be text.
    pub fn parse_key(&self, typed: &str) -> Value {
        match &self.rule {
            Rule::Keyed { columns, text_keys: TextKeys::Collated(_), .. } if columns.len() == 1 => {
                Value::Text(typed.to_owned())
            }
            _ => parse_key(typed),
        }
    }

    /// True if equal [`Value`]s land on the same shard position, with the same copies, in both layouts. Whether keys
    /// that SQL finds equal are equal values is the caller's question: it depends on column types and [`TextKeys`].
    pub fn colocated_with(&self, other: &Self) -> bool {
        let same_rule = match (&self.placer, &other.placer) {
            (Some(ours), Some(theirs)) => !self.depends_on_time() && ours.agrees_with(theirs),
            _ => matches!((&self.rule, &other.rule), (Rule::Single, Rule::Single)),
        };
        same_rule && self.shards.iter().map(|shard| &shard.copies).eq(other.shards.iter().map(|shard| &shard.copies))
    }
}

impl Placer {
    fn agrees_with(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.partitioner.setup(), other.partitioner.setup());
        // Any plugin may read the key's name, but no default one places a lone column by it.
        let name_is_ignored = matches!(self.function.plugin, PluginRef::Builtin(_))
            || matches!(other.function.plugin, PluginRef::Builtin(_));
        self.collation == other.collation
            && self.partitioner.plugin().sha256() == other.partitioner.plugin().sha256()
            && (ours.columns == theirs.columns
                || name_is_ignored && ours.columns.len() == 1 && theirs.columns.len() == 1)
            && (ours.shard_count, &ours.nodes, &ours.properties, &ours.files, &ours.zone)
                == (theirs.shard_count, &theirs.nodes, &theirs.properties, &theirs.files, &theirs.zone)
    }
}

fn fold(collation: &Collation, value: &Value) -> Value {
    match value {
        Value::Text(text) => Value::Bytes(collation.fold(text)),
        other => other.clone(),
    }
}

/// Folded text does not sort as the column does, so a span of text narrows only if it is a point.
fn fold_span(collation: &Collation, span: &Span) -> Span {
    if ![&span.low, &span.high].into_iter().any(|end| matches!(end, Some(Value::Text(_)))) {
        return span.clone();
    }
    let point = span.low.as_ref().filter(|_| span.low == span.high).map(|value| fold(collation, value));
    Span { low: point.clone(), high: point }
}
