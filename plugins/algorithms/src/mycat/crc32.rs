//! CRC-32 into slots, which a migration may have dealt out in any way.

use std::ops::RangeInclusive;

use shardcat_sdk::Result;
use shardcat_sdk::partition::{Description, Value};

use super::map::{RangeMap, java_properties};
use super::{Function, Table};
use crate::java;
use crate::text::with_text;

const SLOTS: u32 = 102_400;

pub struct Crc32Slots {
    owners: RangeMap<i64>,
    slot_column: String,
}

type Run = (RangeInclusive<i64>, i64);

/// The last shard also takes the remainder.
fn even_runs(shards: i64) -> Vec<Run> {
    let share = i64::from(SLOTS) / shards;
    let end = |shard| if shard == shards - 1 { SLOTS.into() } else { (shard + 1) * share };
    (0..shards).map(|shard| (shard * share..=end(shard) - 1, shard)).collect()
}

fn listed_runs(table: &Table, map: &str) -> Result<Vec<Run>> {
    let number = |text: &str| java::parse_int(java::trim(text)).filter(|&number| number >= 0).map(i64::from);
    let mut runs: Vec<Run> = Vec::new();
    for (line, shard, slots) in java_properties(map) {
        for run in slots.split(',').map(java::trim).filter(|run| !run.is_empty()) {
            let (low, high) = run.split_once('-').unwrap_or((run, run));
            let (Some(shard), Some(low), Some(high)) = (number(shard), number(low), number(high)) else {
                return Err(line.is_not("0=0-20000,60000"));
            };
            table.require_shards(shard + 1, "the map")?;
            runs.push((low..=high, shard));
        }
    }
    Ok(runs)
}

impl Function for Crc32Slots {
    fn configure(table: &Table) -> Result<Self> {
        let runs = match table.setup.file("map")? {
            Some(map) => listed_runs(table, map)?,
            None => even_runs(table.setup.shard_count.into()),
        };
        let owners = RangeMap::new(runs.iter().cloned());
        for (slots, shard) in runs {
            if let Some((shared, _)) = owners.within(slots).find(|(_, owner)| *owner != Some(shard)) {
                return Err(format!("the map gives slot {} to two shards: keep the one with its rows", shared.start()));
            }
        }
        if let Some((free, _)) = owners.within(0..=i64::from(SLOTS) - 1).find(|(_, owner)| owner.is_none()) {
            return Err(format!("the map gives slots {} to {} to no shard: add them", free.start(), free.end()));
        }
        Ok(Self { owners, slot_column: table.properties.optional("slot_column")?.unwrap_or_else(|| "_slot".into()) })
    }

    fn position(&self, key: &Value) -> Result<i64> {
        self.place(key, 0).map(|(position, _)| position)
    }

    fn describe(&self) -> Description {
        let slot_column = Some(self.slot_column.clone()).filter(|name| !name.is_empty());
        Description { slot_column, ..Description::default() }
    }

    #[inline]
    fn place(&self, key: &Value, _now: i64) -> Result<(i64, u32)> {
        let slot = with_text(key, |text| crc32fast::hash(text.as_bytes())) % SLOTS;
        let owner = self.owners.get(slot.into()).expect("every slot has an owner");
        Ok((owner, if self.slot_column.is_empty() { 0 } else { slot }))
    }
}
