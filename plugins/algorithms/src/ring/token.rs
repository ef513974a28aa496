//! The partitioners, and the ring's tokens in order.

use md5::{Digest, Md5};
use shardcat_sdk::Result;
use shardcat_sdk::partition::Setup;

use super::murmur3;
use crate::lists;

const MOST_TOKENS: usize = 1 << 18;

pub enum Tokens {
    Murmur3(Vec<i64>),
    Random(Vec<u128>),
    ByteOrdered(Vec<Vec<u8>>),
}

#[derive(Clone, Copy)]
enum Partitioner {
    Murmur3,
    Random,
    ByteOrdered,
}

#[inline]
fn md5_token(key: &[u8]) -> u128 {
    i128::from_be_bytes(Md5::digest(key).into()).unsigned_abs()
}

/// Each node's tokens, as the property `tokens` lists them.
fn listed<T>(setup: &Setup, form: &str, parse: fn(&str) -> Option<T>) -> Result<Option<Vec<(T, u32)>>> {
    let Some(items) = lists::node_items(setup, "tokens")? else { return Ok(None) };
    if setup.properties.text("vnodes").is_some() {
        return Err("`tokens` and `vnodes` are both set: remove one".into());
    }
    if let Some((_, node)) = (0..).zip(&setup.nodes).find(|(node, _)| items.iter().all(|item| item.0 != *node)) {
        return Err(format!("`tokens` has no token for node `{}`: add a line for it", node.name));
    }
    let token = |(node, text)| Ok((parse(text).ok_or_else(|| format!("the token `{text}` is not {form}"))?, node));
    items.into_iter().map(token).collect::<Result<_>>().map(Some)
}

/// Single tokens are evenly spaced. Several are hashes of the node's name, so they stay put when nodes are added.
fn generated<T>(setup: &Setup, at_fraction: fn(u64) -> T) -> Result<Vec<(T, u32)>> {
    let count = setup.nodes.len();
    let most = (MOST_TOKENS / count) as u32;
    let vnodes = setup.properties.number("vnodes", 1..=most, Some(most.min(256)))?;
    let fraction = |node: usize, vnode| match vnodes {
        1 => (((node as u128) << 64) / count as u128) as u64,
        _ => murmur3::token(format!("{}#{vnode}", setup.nodes[node].name).as_bytes()) as u64,
    };
    let tokens = (0..count).flat_map(|node| (0..vnodes).map(move |vnode| (node, vnode)));
    Ok(tokens.map(|(node, vnode)| (at_fraction(fraction(node, vnode)), node as u32)).collect())
}

fn in_order<T: Ord>(setup: &Setup, mut ring: Vec<(T, u32)>, wrap: fn(Vec<T>) -> Tokens) -> Result<(Tokens, Vec<u32>)> {
    ring.sort_unstable();
    if let Some(pair) = ring.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        let name = |index: usize| &setup.nodes[pair[index].1 as usize].name;
        return Err(format!("nodes `{}` and `{}` have the same token: change one", name(0), name(1)));
    }
    let (tokens, nodes) = ring.into_iter().unzip();
    Ok((wrap(tokens), nodes))
}

impl Tokens {
    /// Also gives the node of each token.
    pub fn configure(setup: &Setup) -> Result<(Self, Vec<u32>)> {
        use Partitioner::{ByteOrdered, Murmur3, Random};
        let choices = [("murmur3", Murmur3), ("random", Random), ("byte-ordered", ByteOrdered)];
        match setup.properties.choice("partitioner", &choices)?.unwrap_or(Murmur3) {
            Murmur3 => {
                let ring = listed(setup, "an integer that fits 64 signed bits", |text| text.parse().ok())?;
                let ring = ring.map_or_else(|| generated(setup, |part| i64::MIN.wrapping_add_unsigned(part)), Ok)?;
                in_order(setup, ring, Self::Murmur3)
            }
            Random => {
                let parse = |text: &str| text.parse().ok().filter(|&token: &u128| token <= 1 << 127);
                let ring = listed(setup, "an integer from 0 to 2^127", parse)?;
                let ring = ring.map_or_else(|| generated(setup, |part| u128::from(part) << 63), Ok)?;
                in_order(setup, ring, Self::Random)
            }
            ByteOrdered => {
                let ring = listed(setup, "bytes in hexadecimal", |text| hex::decode(text).ok())?;
                let missing = "a byte-ordered ring needs `tokens`: a line such as `node1=4a6f65` for each node";
                in_order(setup, ring.ok_or(missing)?, Self::ByteOrdered)
            }
        }
    }

    /// How many tokens are below that of `key`. An empty key has the least token.
    #[inline]
    pub fn rank(&self, key: &[u8]) -> usize {
        fn below<T: Ord>(tokens: &[T], wanted: T) -> usize {
            tokens.partition_point(|token| *token < wanted)
        }
        match self {
            _ if key.is_empty() => 0,
            Self::Murmur3(tokens) => below(tokens, murmur3::token(key)),
            Self::Random(tokens) => below(tokens, md5_token(key)),
            Self::ByteOrdered(tokens) => tokens.partition_point(|token| token.as_slice() < key),
        }
    }
}
