//! Cassandra's token ring: a partitioner turns a key into a token, and a strategy picks the copies.

mod key;
mod murmur3;
mod strategy;
mod token;

use key::{KeyType, with_key_bytes};
use shardcat_sdk::Result;
use shardcat_sdk::partition::{Description, Partition, Setup, Shard, Span, Value};
use strategy::Strategy;
use token::Tokens;

use crate::shard_set::ShardSet;
use crate::{cover, lists};

pub struct Ring {
    types: Vec<KeyType>,
    tokens: Tokens,
    /// The shard of each token's range.
    owners: Vec<u32>,
    /// The nodes of each shard. Ranges with the same nodes are one shard, or a scan would read their rows twice.
    copies: Vec<Vec<u32>>,
}

impl Partition for Ring {
    fn configure(setup: &Setup) -> Result<Self> {
        if setup.shard_count as usize != setup.nodes.len() {
            return Err("a ring names its own physical tables: remove `subtables`".into());
        }
        let types = lists::column_types(setup, KeyType::NAMES)?;
        let (tokens, nodes) = Tokens::configure(setup)?;
        let replicas = Strategy::configure(setup)?.replicas(&nodes);
        let mut copies = replicas.clone();
        copies.sort_unstable();
        copies.dedup();
        let owners = replicas.iter().map(|nodes| copies.partition_point(|other| other < nodes) as u32).collect();
        Ok(Self { types, tokens, owners, copies })
    }

    #[inline]
    fn locate(&self, key: &[Value]) -> Result<u32> {
        with_key_bytes(key, &self.types, |bytes| self.owner(self.tokens.rank(bytes)))
    }

    fn cover(&self, spans: &[Span]) -> Option<Vec<u32>> {
        let shard_count = self.copies.len() as u32;
        if let ([span], [key_type], Tokens::ByteOrdered(_)) = (spans, &self.types[..], &self.tokens)
            && span.point().is_none()
            && let Some(intervals) = key_type.intervals(span)
        {
            let mut shards = ShardSet::new(shard_count);
            for (low, high) in intervals {
                let last = high.map_or(self.owners.len(), |high| self.tokens.rank(&high));
                (self.tokens.rank(&low)..=last).for_each(|rank| shards.add(self.owner(rank).into()));
            }
            return Some(shards.into_shards());
        }
        cover::by_trial(spans, shard_count, |key| self.locate(key).ok().map(i64::from))
    }

    fn describe(&self) -> Description {
        let mut nodes = self.copies.concat();
        nodes.sort_unstable();
        let share_nodes = nodes.windows(2).any(|pair| pair[0] == pair[1]);
        let shard = |copies: &Vec<u32>| {
            let name = || copies.iter().fold("{table}".to_owned(), |name, node| format!("{name}_{node}"));
            Shard { table: share_nodes.then(name), copies: copies.clone() }
        };
        Description { shards: Some(self.copies.iter().map(shard).collect()), ..Description::default() }
    }
}

impl Ring {
    /// Keys past the last token wrap around to the first.
    #[inline]
    fn owner(&self, rank: usize) -> u32 {
        *self.owners.get(rank).unwrap_or(&self.owners[0])
    }
}
