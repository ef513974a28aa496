//! Mycat's functions. Each turns one column, seen as text, into a position in the table's list of shards.

mod clock;
mod crc32;
mod date;
mod date_format;
mod enumeration;
mod fixed;
mod hash;
mod key;
mod map;
mod month;
mod murmur;
mod pattern;
mod range;
mod substring;
mod table;

pub use crc32::Crc32Slots;
pub use date::{HotDate, Periods, RangeDateHash};
pub use enumeration::Enum;
pub use fixed::{FixedLong, FixedString};
pub use hash::{HashMod, Jump, Mod};
pub use month::{Month, MonthHistory};
pub use murmur::Murmur;
pub use pattern::{Pattern, PrefixPattern};
pub use range::{Range, RangeMod};
use shardcat_sdk::Result;
use shardcat_sdk::partition::{Description, Partition, Place, Setup, Span, Value};
pub use substring::{LatestMonth, Substring};
use table::Table;

use crate::cover;
use crate::shard_set::ShardSet;

pub trait Function: Sized + 'static {
    fn configure(table: &Table) -> Result<Self>;

    /// The result may lie outside the table's shards.
    fn position(&self, key: &Value) -> Result<i64>;

    /// Adds all positions that keys within `span` have. None if it cannot tell.
    fn reach(&self, _span: &Span, _shards: &mut ShardSet) -> Option<()> {
        None
    }

    fn describe(&self) -> Description {
        Description::default()
    }

    /// The position and the slot of a row that is written at the time `now`.
    #[inline]
    fn place(&self, key: &Value, _now: i64) -> Result<(i64, u32)> {
        Ok((self.position(key)?, 0))
    }
}

/// What all the functions have in common.
pub struct Plugin<F> {
    function: F,
    shard_count: u32,
}

impl<F: Function> Plugin<F> {
    #[inline]
    fn shard(&self, key: &Value, position: i64) -> Result<u32> {
        u32::try_from(position)
            .ok()
            .filter(|&shard| shard < self.shard_count)
            .ok_or_else(|| no_such_shard(key, position, self.shard_count))
    }
}

#[cold]
fn no_such_shard(key: &Value, position: i64, shard_count: u32) -> String {
    format!("the key `{key}` belongs on shard {position}, but the table has shards 0 to {}", shard_count - 1)
}

impl<F: Function> Partition for Plugin<F> {
    fn configure(setup: &Setup) -> Result<Self> {
        if setup.columns.len() != 1 {
            return Err("this plugin takes a key of one column: use `slots`, `ring` or `expression` for more".into());
        }
        Ok(Self { function: F::configure(&Table::new(setup)?)?, shard_count: setup.shard_count })
    }

    fn locate(&self, key: &[Value]) -> Result<u32> {
        self.shard(&key[0], self.function.position(&key[0])?)
    }

    fn cover(&self, spans: &[Span]) -> Option<Vec<u32>> {
        if self.function.describe().depends_on_time {
            return None;
        }
        let (span, mut shards) = (spans.first()?, ShardSet::new(self.shard_count));
        if span.point().is_none() && self.function.reach(span, &mut shards).is_some() {
            return Some(shards.into_shards());
        }
        cover::by_trial(spans, self.shard_count, |key| self.function.position(&key[0]).ok())
    }

    fn describe(&self) -> Description {
        self.function.describe()
    }

    #[inline]
    fn place(&self, key: &[Value], now: i64) -> Result<Place> {
        let (position, slot) = self.function.place(&key[0], now)?;
        Ok(Place { shard: self.shard(&key[0], position)?, slot })
    }
}
