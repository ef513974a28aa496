//! Where a named sequence's ids come from.

mod blocks;
mod group;
mod mycat;
mod redis;
mod snowflake;

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures_util::future::BoxFuture;
use shardcat_config::Sequence;

use crate::counter::Counter;
use crate::hand::LARGEST_BLOCK;
use crate::store::Store;

pub(crate) type Ranges = Vec<Range<u64>>;

pub(crate) trait Source: Send + Sync {
    /// At least `count` ids that nobody has had or will have, in as few ranges as it can.
    fn reserve(&self, count: u64) -> BoxFuture<'_, Result<Ranges>>;

    fn status(&self, refill: bool) -> BoxFuture<'_, Result<Status>>;

    /// The most ids to reserve before they are needed.
    fn largest_block(&self) -> u64 {
        LARGEST_BLOCK
    }

    /// The most consecutive ids that it can give.
    fn longest_run(&self) -> u64 {
        u64::MAX
    }

    /// How long ids may stay in hand.
    fn shelf_life(&self) -> Duration {
        Duration::MAX
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Status {
    pub source: &'static str,
    /// The highest id that any proxy has reserved, where the source can tell.
    pub highest: Option<u64>,
    /// Ids that are ready: in the list, or in this proxy's hand.
    pub stock: u64,
    /// Of the list.
    pub capacity: Option<u64>,
    /// By this refill.
    pub added: u64,
}

pub(crate) fn start(name: &str, sequence: &Sequence, store: &Store) -> Arc<dyn Source> {
    let counter = |node| Counter::new(store, node, &format!("sequence:{name}"));
    match *sequence {
        Sequence::Blocks { node, start } => Arc::new(blocks::Blocks { counter: counter(node), start }),
        Sequence::Mycat { node } => Arc::new(mycat::Function::new(name, node, store)),
        Sequence::Group(ref settings) => Arc::new(group::Group::new(settings, store)),
        Sequence::Redis(ref settings) => redis::List::start(settings, counter(settings.node)),
        Sequence::Snowflake { node, datacenter, worker } => {
            Arc::new(snowflake::Snowflake::new(datacenter, worker, node, store))
        }
    }
}
