//! The properties that several functions share.

use shardcat_sdk::partition::Setup;
use shardcat_sdk::{Properties, Property, Result};

/// A release of Mycat, such as 1.6.7.4.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct Release([u32; 4]);

impl Property for Release {
    fn parse(text: &str) -> Option<Self> {
        let mut parts = [0; 4];
        for (index, part) in text.split('.').enumerate() {
            *parts.get_mut(index)? = part.parse().ok()?;
        }
        (parts[0] == 1).then_some(Self(parts))
    }

    fn expected() -> String {
        "a release of Mycat 1, such as 1.6.7.6".into()
    }
}

pub struct Table<'a> {
    pub setup: &'a Setup,
    pub properties: &'a Properties,
    release: Option<Release>,
}

impl<'a> Table<'a> {
    pub fn new(setup: &'a Setup) -> Result<Self> {
        Ok(Self { setup, properties: &setup.properties, release: setup.properties.optional("mycat_release")? })
    }

    /// Whether to behave as a release before 1.6.7.`patch`.
    pub fn predates(&self, patch: u32) -> bool {
        self.release.is_some_and(|release| release < Release([1, 6, 7, patch]))
    }

    /// Mycat has placed rows by this very configuration, so the mistakes that it overlooks must be overlooked too.
    pub fn is_from_mycat(&self) -> bool {
        self.release.is_some()
    }

    pub fn count(&self) -> Result<u32> {
        let shards = self.setup.shard_count;
        let count = self.properties.number("count", 1..=u32::MAX, Some(shards))?;
        self.require_shards(count.into(), "`count`")?;
        Ok(count)
    }

    pub fn require_shards(&self, needed: i64, cause: &str) -> Result<()> {
        match self.setup.shard_count {
            shards if needed > shards.into() => {
                Err(format!("{cause} needs {needed} shards, but the table has {shards}: change it or add nodes"))
            }
            _ => Ok(()),
        }
    }

    /// Mycat only counts the different shards that a map names, and fails the keys of those that do not exist.
    pub fn require_mapped_shards(&self, named: impl Iterator<Item = i64>) -> Result<()> {
        let mut distinct = Vec::new();
        for shard in named {
            if let Err(index) = distinct.binary_search(&shard) {
                distinct.insert(index, shard);
            }
        }
        let highest = distinct.last().copied().unwrap_or(-1);
        self.require_shards(if self.is_from_mycat() { distinct.len() as i64 } else { highest + 1 }, "the map")
    }

    /// A negative number means none, as in Mycat.
    pub fn default_shard(&self) -> Result<Option<i64>> {
        let shard = self.properties.optional::<i32>("default_shard")?.filter(|&shard| shard >= 0).map(i64::from);
        if let Some(shard) = shard.filter(|_| !self.is_from_mycat()) {
            self.require_shards(shard + 1, "`default_shard`")?;
        }
        Ok(shard)
    }

    /// For functions that always have a default. A negative one is no shard, and so fails its keys.
    pub fn default_shard_or_first(&self) -> Result<i64> {
        let unset = if self.properties.text("default_shard").is_some() { -1 } else { 0 };
        Ok(self.default_shard()?.unwrap_or(unset))
    }

    pub fn map(&self) -> Result<&'a str> {
        self.setup.file("map")?.ok_or_else(|| "the map is missing: give it as the file or the property `map`".into())
    }
}
