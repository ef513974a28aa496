//! Functions that read the shard from digits inside the key.

use shardcat_sdk::Result;
use shardcat_sdk::partition::{Span, Value};

use super::{Function, Table};
use crate::shard_set::ShardSet;
use crate::text::with_text;
use crate::{calendar, java};

pub struct Substring {
    start: usize,
    end: usize,
    limit: Option<i64>,
    default: i64,
}

impl Function for Substring {
    fn configure(table: &Table) -> Result<Self> {
        let start = table.properties.number("start", 0..=65_535, Some(0))? as usize;
        let end = start + table.properties.number("length", 1..=65_535, None)? as usize;
        let limit = table.properties.optional::<i32>("count")?.filter(|&count| count > 0).map(i64::from);
        table.require_shards(limit.unwrap_or(0), "`count`")?;
        Ok(Self { start, end, limit, default: table.default_shard_or_first()? })
    }

    #[inline]
    fn position(&self, key: &Value) -> Result<i64> {
        let number = with_text(key, |text| java::parse_int(java::substring(text, self.start, self.end)?))
            .ok_or_else(|| format!("the key `{key}` has no number in characters {} to {}", self.start + 1, self.end))?;
        Ok(if self.limit.is_some_and(|limit| i64::from(number) >= limit) { self.default } else { number.into() })
    }
}

pub struct LatestMonth {
    shards_per_day: i64,
}

impl LatestMonth {
    #[inline]
    fn shard(&self, day: i64, hour: i64) -> i64 {
        (day - 1) * self.shards_per_day + hour / (24 / self.shards_per_day)
    }
}

fn day_and_hour(text: &str) -> Option<(i32, i32)> {
    let start = java::length(text).checked_sub(4)?;
    let number = |start| java::parse_int(java::substring(text, start, start + 2)?);
    Some((number(start)?, number(start + 2)?))
}

impl Function for LatestMonth {
    fn configure(table: &Table) -> Result<Self> {
        Ok(Self { shards_per_day: table.properties.number("shards_per_day", 1..=24, None)?.into() })
    }

    #[inline]
    fn position(&self, key: &Value) -> Result<i64> {
        let (day, hour) = match key.datetime() {
            Some(datetime) if calendar::exists(&datetime) => (datetime.day.into(), datetime.hour.into()),
            Some(_) => return Err(super::clock::no_such_date(key)),
            None => with_text(key, day_and_hour)
                .ok_or_else(|| format!("the key `{key}` does not end in a day and an hour, as 2024013123 does"))?,
        };
        Ok(self.shard(day.into(), hour.into()))
    }

    fn reach(&self, span: &Span, shards: &mut ShardSet) -> Option<()> {
        let hour_number = |end: &Option<Value>| {
            let datetime = end.as_ref()?.datetime().filter(|it| it.year > 1582 && calendar::exists(it))?;
            Some(calendar::day_of(&datetime) * 24 + i64::from(datetime.hour))
        };
        // Any 62 days hold every day of the month.
        for hour in (hour_number(&span.low)?..=hour_number(&span.high)?).take(62 * 24) {
            shards.add(self.shard(calendar::civil(hour.div_euclid(24)).2, hour.rem_euclid(24)));
        }
        Some(())
    }
}
