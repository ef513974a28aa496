//! Replication strategies: which nodes hold the range that ends at each token.

use shardcat_sdk::Result;
use shardcat_sdk::partition::Setup;

/// SimpleStrategy is one quota over all nodes, as if they shared a rack.
pub struct Strategy(Vec<Quota>);

/// The copies that one data centre holds.
struct Quota {
    /// By node, a number for its rack. None for the nodes of other data centres.
    racks: Vec<Option<usize>>,
    copies: usize,
    /// How many copies may go to a rack that has one already.
    repeats: usize,
}

impl Quota {
    fn new(racks: Vec<Option<usize>>, factor: u32) -> Self {
        let copies = racks.iter().flatten().count().min(factor as usize);
        let rack_count = racks.iter().enumerate().filter(|(node, rack)| **rack == Some(*node)).count();
        Self { racks, copies, repeats: copies.saturating_sub(rack_count) }
    }

    /// Adds the first nodes of `walk` that the quota and the racks allow.
    fn pick(&self, walk: impl Iterator<Item = u32>, replicas: &mut Vec<u32>) {
        let (start, mut repeats) = (replicas.len(), self.repeats);
        for node in walk {
            let (taken, rack) = (&replicas[start..], self.racks[node as usize]);
            if taken.len() == self.copies {
                break;
            }
            if rack.is_none() || taken.contains(&node) {
                continue;
            }
            if taken.iter().any(|&other| self.racks[other as usize] == rack) {
                let Some(left) = repeats.checked_sub(1) else { continue };
                repeats = left;
            }
            replicas.push(node);
        }
    }
}

impl Strategy {
    pub fn configure(setup: &Setup) -> Result<Self> {
        let nodes = &setup.nodes;
        if setup.properties.choice("strategy", &[("simple", false), ("network-topology", true)])? != Some(true) {
            let factor = setup.properties.number("replication", 1..=u32::MAX, Some(1))?;
            return Ok(Self(vec![Quota::new(vec![Some(0); nodes.len()], factor)]));
        }
        let items = setup.properties.optional::<Vec<String>>("replication")?.unwrap_or_else(|| vec!["1".into()]);
        let mut factors: Vec<(&str, u32)> = Vec::new();
        for item in &items {
            let (name, factor) = item.split_once('=').map_or((None, &**item), |(name, it)| (Some(name.trim()), it));
            let factor =
                factor.trim().parse().map_err(|_| format!("`replication` has `{item}`: write `east=3` or `3`"))?;
            let mut named = nodes.iter().map(|node| &*node.datacenter).filter(|it| name.is_none_or(|name| name == *it));
            let first = named.next().ok_or_else(|| format!("`replication` has `{item}`, but no node is there"))?;
            for datacenter in std::iter::once(first).chain(named) {
                match factors.iter_mut().find(|(known, _)| *known == datacenter) {
                    Some(known) if name.is_some() => known.1 = factor,
                    Some(_) => {}
                    None => factors.push((datacenter, factor)),
                }
            }
        }
        if factors.iter().all(|(_, factor)| *factor == 0) {
            return Err("`replication` asks for no copy at all: give a data centre 1 or more".into());
        }
        let quota = |(datacenter, factor)| {
            let first_in = |rack| nodes.iter().position(|node| node.datacenter == datacenter && node.rack == rack);
            let racks = nodes.iter().map(|node| first_in(&*node.rack).filter(|_| node.datacenter == datacenter));
            Quota::new(racks.collect(), factor)
        };
        Ok(Self(factors.into_iter().map(quota).collect()))
    }

    /// `ring` holds the node of each token. Each answer is sorted.
    pub fn replicas(&self, ring: &[u32]) -> Vec<Vec<u32>> {
        let replicas_from = |start: usize| {
            let mut replicas = Vec::new();
            for quota in &self.0 {
                quota.pick(ring[start..].iter().chain(&ring[..start]).copied(), &mut replicas);
            }
            replicas.sort_unstable();
            replicas
        };
        (0..ring.len()).map(replicas_from).collect()
    }
}
