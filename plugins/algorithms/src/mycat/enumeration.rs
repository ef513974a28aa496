//! A map that lists each key.

use std::collections::BTreeMap;

use shardcat_sdk::Result;
use shardcat_sdk::partition::{Span, Value};

use super::{Function, Table, key};
use crate::java;
use crate::shard_set::ShardSet;
use crate::text::{BYTE_ORDER_MARK, Line, lines, with_text};

/// Among text keys, the line with this key sets the default shard.
const DEFAULT_KEY: &str = "DEFAULT_NODE";

pub struct Enum {
    shards: Shards,
    default: Option<i64>,
}

enum Shards {
    ByInteger(BTreeMap<i32, i64>),
    ByText(BTreeMap<String, i64>),
}

/// Of lines with the same key, the last wins.
fn read<K: Ord>(table: &Table, default: Option<i64>, parse_key: fn(&str) -> Option<K>) -> Result<BTreeMap<K, i64>> {
    let map = table.map()?;
    let parse = |line: &Line| {
        let (key, shard) = line.sides()?;
        Some((parse_key(key)?, i64::from(java::parse_int(shard)?)))
    };
    let (mut shards, mut hidden) = (BTreeMap::new(), None);
    for line in lines(map) {
        match parse(&line) {
            Some(entry) if line.number == 1 && map.starts_with(BYTE_ORDER_MARK) => hidden = Some(entry),
            Some((key, shard)) => drop(shards.insert(key, shard)),
            None if table.is_from_mycat() => {}
            None => return Err(line.is_not("10010=1") + "; for keys that are not integers, set `key_type` to text"),
        }
    }
    // A byte-order mark hides the first line from Mycat, so that key's rows went to the default shard, if any.
    if let Some((key, shard)) = hidden.filter(|(key, _)| !shards.contains_key(key)) {
        let default = default.or_else(|| shards.get(&parse_key(DEFAULT_KEY)?).copied());
        if default.is_none_or(|default| default == shard) {
            shards.insert(key, shard);
        } else if !table.is_from_mycat() {
            return Err("the map starts with a byte-order mark, which hides its first line from Mycat: \
                        set `mycat_release` if Mycat placed rows by this file, or else save it without the mark"
                .into());
        }
    }
    table.require_mapped_shards(shards.values().copied())?;
    Ok(shards)
}

impl Function for Enum {
    fn configure(table: &Table) -> Result<Self> {
        let default = table.default_shard()?;
        if table.properties.choice("key_type", &[("int", false), ("text", true)])? != Some(true) {
            return Ok(Self { shards: Shards::ByInteger(read(table, default, java::parse_int)?), default });
        }
        let mut shards = read(table, default, |key| Some(key.to_owned()))?;
        let default = default.or(shards.remove(DEFAULT_KEY));
        Ok(Self { shards: Shards::ByText(shards), default })
    }

    #[inline]
    fn position(&self, key: &Value) -> Result<i64> {
        let listed = match &self.shards {
            Shards::ByInteger(_) if matches!(key, Value::Null) => None,
            Shards::ByInteger(shards) => {
                let number = key::long(key).ok().and_then(|number| i32::try_from(number).ok());
                shards.get(&number.ok_or_else(|| format!("the key `{key}` is not an integer that fits 32 bits"))?)
            }
            Shards::ByText(shards) => with_text(key, |text| shards.get(text)),
        };
        listed.copied().or(self.default).ok_or_else(|| key::not_in_map(key))
    }

    fn reach(&self, span: &Span, reached: &mut ShardSet) -> Option<()> {
        let Shards::ByInteger(shards) = &self.shards else { return None };
        let (low, high) = key::longs(span)?.into_inner();
        let (keys, mut listed) = (low.max(i32::MIN.into())..=high.min(i32::MAX.into()), 0);
        for (_, &shard) in shards.iter().filter(|(key, _)| keys.contains(&i64::from(**key))) {
            reached.add(shard);
            listed += 1;
        }
        if let Some(default) = self.default.filter(|_| !keys.is_empty() && listed <= keys.end() - keys.start()) {
            reached.add(default);
        }
        Some(())
    }
}
