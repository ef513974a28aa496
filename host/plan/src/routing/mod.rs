//! Which shards a statement must visit, given the values of its literals.

mod filter;
pub(crate) mod key;
mod lists;
mod number;
mod operands;
mod pin;
mod placement;
mod temporal;

use std::collections::BTreeSet;
use std::sync::Arc;

use shardcat_catalog::{Catalog, Definition, Table};
use shardcat_config::{GroupId, NodeId};
use shardcat_placement::{PluginError, Rule, ShardId};
use shardcat_sql::{Span, Statement};
use shardcat_wire::{SqlError, code};
use smallvec::SmallVec;

use crate::budget::Budget;

pub(crate) use filter::{End, Filter};
pub use key::{Conversions, integer, literal_of};
pub use lists::Lists;
pub(crate) use operands::Operands;
pub use pin::Pin;
pub(crate) use placement::{keys_meet, places_equal_keys_together};

/// One mention of a table in a statement.
#[derive(Clone, Debug)]
pub struct Reference {
    pub table: Arc<Table>,
    pub written: bool,
    pub(crate) filter: Filter,
    /// The positions of the columns that decide a row's shard.
    pub key: Vec<usize>,
    /// The literals of each long IN list on the key.
    pub(crate) lists: Arc<Vec<Vec<Span>>>,
}

/// Pairs of references: only rows of the second that are on the shard of the first's row matter.
pub(crate) type Follows = BTreeSet<(usize, usize)>;

#[derive(Debug)]
pub struct Routing {
    pub references: Vec<Reference>,
    follows: Follows,
    /// References with exactly one row behind each of the statement's rows, so that their shards divide it.
    anchors: Vec<usize>,
}

/// One statement to send.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    pub group: GroupId,
    /// For each reference, the copy to use. All are in `group`, so one statement can name them.
    pub places: SmallVec<(ShardId, NodeId), 2>,
    /// It repeats an earlier target's write on another copy, so its counts and rows are dropped.
    pub is_copy: bool,
}

pub type Targets = SmallVec<Target, 1>;

/// Sorted. None is all of a table's shards.
type Shards = Option<SmallVec<ShardId, 4>>;

/// What routing needs besides the plan.
#[derive(Clone, Copy)]
pub struct Circumstances<'a> {
    pub statement: &'a Statement<'a>,
    pub catalog: &'a Catalog,
    pub conversions: Conversions,
    /// Among copies, the group with the lowest cost is read.
    pub cost: &'a dyn Fn(GroupId) -> u8,
    pub pin: Option<&'a Pin>,
}

/// The integer that a user variable holds, by its name in lower case. None asks for `LAST_INSERT_ID()`.
pub type Known<'a> = &'a dyn Fn(Option<&str>) -> Option<i128>;

pub fn plugin_failed(error: PluginError) -> SqlError {
    SqlError::own(code::UNKNOWN, error)
}

impl Reference {
    pub(crate) fn new(table: Arc<Table>, filter: Filter) -> Self {
        Self { key: placement::key_columns(&table), table, filter, written: false, lists: Arc::default() }
    }

    pub fn has_copies(&self) -> bool {
        self.table.layout.shards.iter().any(|shard| shard.copies.len() > 1)
    }

    pub fn definition(&self) -> &Definition {
        self.table.definition.as_ref().expect("only tables that exist are referenced")
    }
}

impl Target {
    /// The node to name in messages.
    pub fn node(&self) -> Option<NodeId> {
        self.places.first().map(|&(_, node)| node)
    }
}

impl Routing {
    pub(crate) fn new(references: Vec<Reference>, follows: Follows, anchors: Vec<usize>) -> Self {
        Self { references, follows, anchors }
    }

    /// For a statement that reads no rows.
    pub(crate) fn of(references: Vec<Reference>) -> Self {
        Self { references, follows: Follows::new(), anchors: Vec::new() }
    }

    pub(crate) fn check_full_scans(&self) -> Result<(), SqlError> {
        let is_conditioned = |&reference: &usize| !matches!(self.references[reference].filter, Filter::Any);
        let count = self.references.len();
        let is_narrowed = followers(&self.follows, count, (0..count).filter(is_conditioned));
        for (position, Reference { table, .. }) in self.references.iter().enumerate() {
            if let Rule::Keyed { columns, allow_full_scan: false, .. } = &table.layout.rule
                && !is_narrowed[position]
            {
                let (name, key) = (&table.name, columns.join(", "));
                let message = format!("`{name}` forbids full scans; add a condition on {key}, or set allow_full_scan");
                return Err(SqlError::own(code::NOT_SUPPORTED, message));
            }
        }
        Ok(())
    }

    fn followers(&self, leader: usize) -> Vec<bool> {
        followers(&self.follows, self.references.len(), [leader])
    }

    pub fn physical_name<'a>(&'a self, reference: usize, target: &Target, catalog: &'a Catalog) -> (&'a str, &'a str) {
        let (shard, node) = target.places[reference];
        (&catalog.config.nodes[node].database, &self.references[reference].table.layout.shards[shard].table)
    }

    /// At least one target, even if no row can match: a server still has to describe the result or find the error.
    pub async fn route(&self, circumstances: Circumstances<'_>) -> Result<Targets, SqlError> {
        self.route_knowing(circumstances, &|_| None).await
    }

    /// As [`route`](Self::route), where the session's values narrow too.
    pub async fn route_knowing(&self, circumstances: Circumstances<'_>, known: Known<'_>) -> Result<Targets, SqlError> {
        let sets = self.narrow(circumstances, known).await?;
        let is_spread = |reference: usize| self.count(&sets, reference) > 1;
        if !(0..sets.len()).any(is_spread) {
            let only = |reference: usize| self.shards(&sets, reference).next();
            return self.place(&(0..sets.len()).map(only).collect::<SmallVec<_, 2>>(), circumstances);
        }
        let covers = |together: &Vec<bool>| {
            (0..sets.len()).all(|other| together[other] || !(is_spread(other) || self.references[other].written))
        };
        let found =
            self.anchors.iter().map(|&anchor| (anchor, self.followers(anchor))).find(|(_, together)| covers(together));
        let (anchor, together) = found.ok_or_else(|| self.not_together())?;
        let mut targets = Targets::new();
        for shard in self.shards(&sets, anchor) {
            let chosen = |other: usize| if together[other] { Some(shard) } else { self.shards(&sets, other).next() };
            targets.extend(self.place(&(0..sets.len()).map(chosen).collect::<SmallVec<_, 2>>(), circumstances)?);
        }
        Ok(targets)
    }

    /// For each reference, the shards whose rows can matter.
    pub async fn reach(
        &self,
        circumstances: Circumstances<'_>,
        known: Known<'_>,
    ) -> Result<Vec<Vec<ShardId>>, SqlError> {
        let sets = self.narrow(circumstances, known).await?;
        Ok((0..sets.len()).map(|reference| self.shards(&sets, reference).collect()).collect())
    }

    async fn narrow(
        &self,
        circumstances: Circumstances<'_>,
        known: Known<'_>,
    ) -> Result<SmallVec<Shards, 2>, SqlError> {
        let mut sets = SmallVec::<Shards, 2>::new();
        let budget = Budget::new(shardcat_thresholds::get().routing_base_steps);
        for reference in &self.references {
            let mut set = reference
                .filter
                .shards(&reference.table, &reference.key, circumstances, known, &budget)
                .await
                .map_err(plugin_failed)?;
            if let Some(pin) = circumstances.pin {
                intersect(&mut set, &pin.shards_of(reference, circumstances.catalog)?);
            }
            sets.push(set);
        }
        let mut pending: BTreeSet<_> = self.follows.iter().map(|&(leader, _)| leader).collect();
        while let Some(leader) = pending.pop_first() {
            let leading = sets[leader].clone();
            for follower in list_direct_followers(&self.follows, leader) {
                let before = self.count(&sets, follower);
                intersect(&mut sets[follower], &leading);
                if self.count(&sets, follower) < before {
                    pending.insert(follower);
                }
            }
        }
        Ok(sets)
    }

    fn count(&self, sets: &[Shards], reference: usize) -> usize {
        sets[reference].as_ref().map_or(self.references[reference].table.layout.shards.len(), SmallVec::len)
    }

    fn shards(&self, sets: &[Shards], reference: usize) -> impl Iterator<Item = ShardId> {
        (0..self.count(sets, reference))
            .map(move |position| sets[reference].as_ref().map_or(position, |set| set[position]))
    }

    /// The targets that use these shards: one for a read, and one for each copy of a write. None is any shard.
    pub(crate) fn place(
        &self,
        shards: &[Option<ShardId>],
        circumstances: Circumstances<'_>,
    ) -> Result<Targets, SqlError> {
        let config = &circumstances.catalog.config;
        // A shard that a pin excludes may hold rows that match, so it cannot serve as "any shard".
        let mut pinned = Vec::new();
        if let Some(pin) = circumstances.pin.filter(|_| shards.contains(&None)) {
            let sets = self.references.iter().map(|reference| pin.shards_of(reference, circumstances.catalog));
            pinned = sets.collect::<Result<_, _>>()?;
        }
        let is_eligible = |reference: usize, shard: ShardId| {
            pinned.get(reference).and_then(Option::as_ref).is_none_or(|set| set.binary_search(&shard).is_ok())
        };
        let copies = |reference: usize| {
            let all = &self.references[reference].table.layout.shards;
            let wanted = shards[reference].map_or(0..all.len(), |shard| shard..shard + 1);
            let eligible = wanted.filter(move |&shard| shards[reference].is_some() || is_eligible(reference, shard));
            eligible.flat_map(move |shard| all[shard].copies.iter().map(move |&node| (shard, node)))
        };
        let allowed = |node: NodeId| circumstances.pin.is_none_or(|pin| pin.allows(node));
        let target_near = |node: NodeId| {
            let group = config.nodes[node].group;
            let nearest = |reference| {
                let in_group = copies(reference).filter(|&(_, copy)| config.nodes[copy].group == group);
                in_group.min_by_key(|&(_, copy)| copy != node)
            };
            Some(Target { group, places: (0..shards.len()).map(nearest).collect::<Option<_>>()?, is_copy: false })
        };

        if let Some(copied) = self.references.iter().position(|reference| reference.written && reference.has_copies()) {
            let (shard, _) = copies(copied).next().ok_or_else(|| self.not_together())?;
            let nodes = &self.references[copied].table.layout.shards[shard].copies;
            let targets = nodes
                .iter()
                .enumerate()
                .map(|(position, &node)| Some(Target { is_copy: position > 0, ..target_near(node)? }));
            return self.check_copies(targets.collect::<Option<_>>().ok_or_else(|| self.not_together())?);
        }
        let cost = |node: NodeId| (!allowed(node), (circumstances.cost)(config.nodes[node].group));
        let best = match shards {
            [] => config.listed_nodes().map(|(node, _)| node).min_by_key(|&node| cost(node)).and_then(target_near),
            [_] => copies(0).min_by_key(|&(_, node)| cost(node)).and_then(|(_, node)| target_near(node)),
            _ => copies(0)
                .filter_map(|(_, node)| Some((cost(node), target_near(node)?)))
                .min_by_key(|(cost, _)| *cost)
                .map(|(_, target)| target),
        };
        Ok(SmallVec::from([best.ok_or_else(|| self.not_together())?]))
    }

    /// Each written copy must be written exactly once.
    fn check_copies(&self, targets: Targets) -> Result<Targets, SqlError> {
        for (position, reference) in self.references.iter().enumerate().filter(|(_, reference)| reference.written) {
            let mut written: Vec<_> = targets.iter().map(|target| target.places[position]).collect();
            let shard = written[0].0;
            let mut expected: Vec<_> =
                reference.table.layout.shards[shard].copies.iter().map(|&node| (shard, node)).collect();
            written.sort_unstable();
            expected.sort_unstable();
            if written != expected {
                return Err(self.not_together());
            }
        }
        Ok(targets)
    }

    fn not_together(&self) -> SqlError {
        let mut names: Vec<_> = self.references.iter().map(|reference| format!("`{}`", reference.table.name)).collect();
        names.sort_unstable();
        names.dedup();
        let what = format_args!("a join, subquery or UNION across shards of {}", names.join(", "));
        SqlError::unsupported(what, "join the tables on their shard keys, or restrict each to one shard")
    }
}

/// For each of `count` references, whether it is one of `leaders` or follows one, directly or not.
pub(crate) fn followers(follows: &Follows, count: usize, leaders: impl IntoIterator<Item = usize>) -> Vec<bool> {
    let (mut reached, mut pending) = (vec![false; count], Vec::from_iter(leaders));
    while let Some(next) = pending.pop() {
        if !std::mem::replace(&mut reached[next], true) {
            pending.extend(list_direct_followers(follows, next));
        }
    }
    reached
}

fn list_direct_followers(follows: &Follows, leader: usize) -> impl Iterator<Item = usize> {
    follows.range((leader, 0)..(leader + 1, 0)).map(|&(_, follower)| follower)
}

fn intersect(set: &mut Shards, other: &Shards) {
    match (set.as_mut(), other) {
        (_, None) => {}
        (None, _) => set.clone_from(other),
        (Some(set), Some(other)) => set.retain(|shard| other.binary_search(shard).is_ok()),
    }
}
