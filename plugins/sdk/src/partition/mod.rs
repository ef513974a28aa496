//! Partition functions: which shard of a table holds a key.
//!
//! ```
//! use shardcat_sdk::Result;
//! use shardcat_sdk::partition::{Partition, Setup, Value};
//!
//! struct Blocks {
//!     size: u32,
//!     shards: u32,
//! }
//!
//! impl Partition for Blocks {
//!     fn configure(setup: &Setup) -> Result<Self> {
//!         Ok(Self { size: setup.properties.number("size", 1..=u32::MAX, Some(1000))?, shards: setup.shard_count })
//!     }
//!
//!     fn locate(&self, key: &[Value]) -> Result<u32> {
//!         Ok(key[0].integer()?.div_euclid(self.size.into()).rem_euclid(self.shards.into()) as u32)
//!     }
//! }
//!
//! shardcat_sdk::export_partition!(Blocks);
//!
//! let blocks: Blocks = Setup::with_shards(4).property("size", "10").build()?;
//! assert_eq!(blocks.locate(&[Value::Int(25)])?, 2);
//!
//! let typo = Setup::with_shards(4).property("sise", "10").build::<Blocks>();
//! assert_eq!(typo.err().unwrap(), "unknown property `sise`: this plugin takes size");
//! # Ok::<(), String>(())
//! ```

#[doc(hidden)]
pub mod export;
mod setup;
mod value;

pub use export::interface::{Date, Datetime, Description, Node, Place, Shard, Span, Value, ZonePeriod};
pub use setup::Setup;

use crate::Result;

/// An answer must depend on the setup and the arguments alone: the host runs many instances.
pub trait Partition: 'static {
    /// Properties and files that this does not ask for are refused afterwards.
    fn configure(setup: &Setup) -> Result<Self>
    where
        Self: Sized;

    /// The shard of a key, which has a value for each column. An error fails an INSERT of that key.
    fn locate(&self, key: &[Value]) -> Result<u32>;

    /// The shards that can hold a key within `spans`, one for each column. None means all, and is always right.
    fn cover(&self, _spans: &[Span]) -> Option<Vec<u32>> {
        None
    }

    /// For functions that lay out their own shards, fill a slot column or depend on the time.
    fn describe(&self) -> Description {
        Description::default()
    }

    /// What the host calls for each key. Replace it if the description names a slot column or depends on the time.
    #[inline]
    fn place(&self, key: &[Value], _now: i64) -> Result<Place> {
        self.locate(key).map(|shard| Place { shard, slot: 0 })
    }
}

/// Makes a [`Partition`] the crate's component. It adds nothing to a native build.
#[macro_export]
macro_rules! export_partition {
    ($partition:ty) => {
        #[cfg(target_family = "wasm")]
        const _: () = {
            type Component = $crate::partition::export::Adapter<$partition>;
            $crate::partition::export::bindings::export_partitioner!(
                Component with_types_in $crate::partition::export::bindings
            );
        };
        const _: fn(&$crate::partition::Setup) -> $crate::Result<$partition> =
            <$partition as $crate::partition::Partition>::configure;
    };
}
