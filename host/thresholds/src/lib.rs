//! Every size at which the proxy starts a new batch or changes its strategy.
//!
//! No result may depend on these values. The released program always has the defaults. The program under test shrinks
//! them by seed, so that a table of 30 rows crosses them all.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::sync::OnceLock;

/// Each entry is `name: default, shrunk in minimum..=maximum;`.
macro_rules! define_thresholds {
    ($($(#[$doc:meta])* $name:ident: $default:expr, shrunk in $range:expr;)*) => {
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub struct Thresholds {
            $($(#[$doc])* pub $name: usize,)*
        }

        impl Default for Thresholds {
            fn default() -> Self {
                Self { $($name: $default,)* }
            }
        }

        impl Thresholds {
            /// Shrinks about four in five of the thresholds. The others keep their defaults.
            pub fn from_seed(seed: u64) -> Self {
                Self { $($name: choose_value(seed, stringify!($name), $range).unwrap_or($default),)* }
            }

            fn get_mut(&mut self, name: &str) -> Option<&mut usize> {
                match name {
                    $(stringify!($name) => Some(&mut self.$name),)*
                    _ => None,
                }
            }
        }
    };
}

define_thresholds! {
    // Gather
    /// The rows that an input may have at its first probe, over all its shards.
    gather_first_probe_rows: 2000, shrunk in 1..=12;
    /// The same for its second probe. The third fetch has no limit.
    gather_second_probe_rows: 30_000, shrunk in 1..=32;
    gather_min_probe_rows_per_shard: 100, shrunk in 1..=3;
    /// The longest key list that narrows another input. A longer one costs the shards more than the rows that it saves.
    gather_max_keys: 50_000, shrunk in 1..=20;
    gather_max_key_bytes: 1 << 20, shrunk in 1..=64;
    /// The size of one INSERT into a temporary table.
    gather_insert_bytes: 512 << 10, shrunk in 1..=600;
    /// The largest temporary table in the MEMORY engine: half of a server's default `max_heap_table_size`.
    gather_memory_table_bytes: 8 << 20, shrunk in 1..=4000;

    // Merge
    /// The statements in one write to a server. Any socket takes this much whole; a longer write could wait for a
    /// server that is waiting for its replies to be read.
    merge_batch_bytes: 16 << 10, shrunk in 1..=500;
    /// What one merge buffers in memory before it uses a temporary file.
    merge_spool_memory_bytes: 4 << 20, shrunk in 1..=200;
    merge_spool_write_bytes: 128 << 10, shrunk in 1..=100;
    /// Each shard has a buffer of about this size.
    merge_spool_read_bytes: 24 << 10, shrunk in 1..=50;
    /// Above this duration, the servers' work outweighs the cost of further connections.
    merge_parallel_micros: 10_000, shrunk in 1..=10_000;
    /// Below this duration for each shard, a round trip is a large part of a statement's cost.
    merge_batch_micros_per_shard: 1000, shrunk in 1..=1_000_000;
    /// The connections to one server that one read may use.
    read_connections_per_server: 8, shrunk in 1..=2;

    // Writes
    /// The rows in one statement, before they are written as hexadecimal. Far below any `max_allowed_packet`.
    write_batch_bytes: 256 << 10, shrunk in 1..=400;
    /// The terms of one key lookup. With many more, a server stops using the index.
    write_lookup_terms: 1000, shrunk in 1..=4;
    write_parent_lookup_keys: 200, shrunk in 1..=4;
    write_foreign_key_lookup_rows: 200, shrunk in 1..=4;
    /// How much of a LOAD DATA file is routed at a time.
    load_batch_bytes: 2 << 20, shrunk in 1..=200;
    load_packet_bytes: 256 << 10, shrunk in 1..=50;

    // Resharding, VERIFY and repair
    /// The rows that one query of the copy reads, so that no snapshot grows old.
    reshard_page_rows: 20_000, shrunk in 1..=16;
    /// A chunk of copied rows ends at whichever of these two limits comes first.
    reshard_chunk_rows: 4000, shrunk in 1..=8;
    reshard_chunk_bytes: 1 << 20, shrunk in 1..=200;
    /// The change log entries that are applied together.
    reshard_batch_keys: 1000, shrunk in 1..=8;
    reshard_parent_lookup_keys: 250, shrunk in 1..=3;
    /// The stored keys that are checked against a layout together.
    verify_batch_rows: 512, shrunk in 1..=8;
    /// The misplaced rows that one transaction moves.
    repair_batch_rows: 200, shrunk in 1..=4;
    /// Above this size, a batch of misplaced rows is halved.
    repair_batch_bytes: 1 << 20, shrunk in 1..=200;
    /// The rows that one transaction compares between the copies of a shard.
    repair_copy_rows: 50, shrunk in 1..=4;

    // Planning
    /// Longer statements seldom repeat their shape, and would let the plan cache grow large.
    plan_cache_max_tokens: 512, shrunk in 1..=100;
    /// The steps for sort keys, aliases and aggregates, beyond a fixed number for each token. Past them, a Gather
    /// fetches plain rows.
    planning_base_steps: 1 << 20, shrunk in 1..=2000;
    /// The steps for intersecting conditions on shard keys, beyond a fixed number for each value. Past them, routing
    /// ignores conditions and so asks more shards.
    routing_base_steps: 16_384, shrunk in 1..=16;
    /// From this length, an IN list on the shard key is split between the shards.
    routing_split_list_length: 4, shrunk in 1..=3;

    // Catlets
    catlet_batch_bytes: 64 << 10, shrunk in 1..=100;
    /// What a Catlet's query buffers in memory before it uses a temporary file.
    catlet_memory_bytes: 1 << 20, shrunk in 1..=200;
    /// Reading this much of an abandoned result is cheaper than closing its connections.
    catlet_skip_bytes: 1 << 20, shrunk in 1..=200;

    // Connections
    /// The reads that wait on one shared connection.
    pipeline_max_depth: 256, shrunk in 1..=4;
    /// The output that is buffered for a client before a write.
    reply_write_bytes: 128 << 10, shrunk in 1..=200;
    /// What a cursor buffers in memory before it uses a temporary file.
    cursor_memory_bytes: 256 << 10, shrunk in 1..=200;
    /// The rows in one INSERT into a copy of an `information_schema` table.
    metadata_insert_rows: 500, shrunk in 1..=4;
}

static THRESHOLDS: OnceLock<Thresholds> = OnceLock::new();

#[inline]
pub fn get() -> &'static Thresholds {
    THRESHOLDS.get_or_init(Thresholds::default)
}

/// Replaces the defaults for this process.
///
/// # Panics
/// If [`get`] or `install` has been called before.
pub fn install(thresholds: Thresholds) {
    THRESHOLDS.set(thresholds).expect("thresholds are installed before their first use");
}

/// Hashes the name with the seed, so that a new threshold leaves the values of the others unchanged.
fn choose_value(seed: u64, name: &str, range: RangeInclusive<usize>) -> Option<usize> {
    let mut hasher = DefaultHasher::new();
    (seed, name).hash(&mut hasher);
    let hash = hasher.finish() as usize;
    (!hash.is_multiple_of(5)).then(|| range.start() + hash / 5 % (range.end() - range.start() + 1))
}

/// Parses a list such as `seed=7,gather_max_keys=3`, from left to right.
impl FromStr for Thresholds {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut thresholds = Self::default();
        for item in text.split_terminator(',') {
            let parsed = item.split_once('=').and_then(|(name, value)| Some((name, value.parse::<u64>().ok()?)));
            match parsed.ok_or_else(|| format!("expected NAME=NUMBER, found `{item}`"))? {
                ("seed", seed) => thresholds = Self::from_seed(seed),
                (name, value) => {
                    *thresholds.get_mut(name).ok_or_else(|| format!("unknown threshold `{name}`"))? = value as usize;
                }
            }
        }
        Ok(thresholds)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn seeds_give_the_default_and_every_value_in_the_range() {
        let mut values: Vec<_> = (0..200).map(|seed| Thresholds::from_seed(seed).write_lookup_terms).collect();
        values.sort_unstable();
        values.dedup();
        assert_eq!(values, [1, 2, 3, 4, 1000]);
    }

    #[test]
    fn a_list_sets_a_seed_and_single_values() {
        assert_eq!("".parse(), Ok(Thresholds::default()));
        assert_eq!(
            "seed=7,gather_max_keys=99".parse(),
            Ok(Thresholds { gather_max_keys: 99, ..Thresholds::from_seed(7) })
        );
        assert_eq!("keys=1".parse::<Thresholds>(), Err("unknown threshold `keys`".into()));
    }
}
