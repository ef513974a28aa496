//! Functions that cut time into periods of equal length.

use shardcat_sdk::Result;
use shardcat_sdk::partition::{Description, Span, Value};

use super::clock::Clock;
use super::date_format::DAY;
use super::hash::guava_jump;
use super::{Function, Table};
use crate::calendar;
use crate::shard_set::ShardSet;

fn days(table: &Table, name: &'static str, least: u32) -> Result<i64> {
    Ok(i64::from(table.properties.number(name, least..=i32::MAX as u32, None)?) * DAY)
}

pub struct Periods {
    clock: Clock,
    /// None places by the day of the month.
    cycle: Option<Cycle>,
}

struct Cycle {
    begin: i64,
    length: i64,
    /// After how many periods it starts over.
    count: Option<i64>,
}

impl Cycle {
    /// Rounds toward zero, so the first period also reaches back from `begin`.
    #[inline]
    fn period(&self, instant: i64) -> i64 {
        (instant - self.begin) / self.length
    }
}

impl Function for Periods {
    fn configure(table: &Table) -> Result<Self> {
        let clock = Clock::configure(table)?;
        let (begin, end) = (clock.property(table, "begin")?, clock.property(table, "end")?);
        let end = end.filter(|_| begin.is_some_and(|begin| begin > 0 || !table.is_from_mycat()));
        let by_day_of_month = table.properties.optional("day_of_month")? == Some(true) && !table.predates(4);
        if by_day_of_month && begin.zip(end).is_none_or(|(begin, end)| (end - begin) / DAY + 1 >= 28) {
            table.properties.optional::<u32>("days")?;
            return Ok(Self { clock, cycle: None });
        }
        let mut cycle = Cycle { begin: clock.require_begin(begin)?, length: days(table, "days", 1)?, count: None };
        cycle.count = end.map(|end| cycle.period(end) + 1);
        match cycle.count {
            Some(..=0) => return Err("`end` is before `begin`: swap them, or remove `end`".into()),
            Some(count) => table.require_shards(count, "the time from `begin` to `end`")?,
            None => {}
        }
        Ok(Self { clock, cycle: Some(cycle) })
    }

    #[inline]
    fn position(&self, key: &Value) -> Result<i64> {
        let instant = self.clock.instant(key)?;
        let Some(cycle) = &self.cycle else { return Ok(calendar::civil(self.clock.day(instant)).2 - 1) };
        let period = cycle.period(instant);
        Ok(cycle.count.filter(|_| period > 0).map_or(period, |count| period % count))
    }

    fn reach(&self, span: &Span, shards: &mut ShardSet) -> Option<()> {
        let (first, last) = self.clock.instants(span)?.into_inner();
        let Some(cycle) = &self.cycle else {
            // Any 92 days hold every day of the month, even those around the Gregorian reform.
            let days = (self.clock.day(first)..=self.clock.day(last)).take(92);
            days.for_each(|day| shards.add(calendar::civil(day).2 - 1));
            return Some(());
        };
        let periods = cycle.period(first).max(0)..=cycle.period(last);
        match cycle.count {
            Some(count) => shards.add_wrapped(periods, count, 0),
            None => shards.add_all(periods),
        }
        Some(())
    }
}

pub struct RangeDateHash {
    clock: Clock,
    cycle: Cycle,
    group_size: u32,
}

impl Function for RangeDateHash {
    fn configure(table: &Table) -> Result<Self> {
        let clock = Clock::configure(table)?;
        let begin = clock.require_begin(clock.property(table, "begin")?)?;
        Ok(Self {
            cycle: Cycle { begin, length: days(table, "days", 1)?, count: None },
            group_size: table.properties.number("group_size", 1..=table.setup.shard_count, None)?,
            clock,
        })
    }

    #[inline]
    fn position(&self, key: &Value) -> Result<i64> {
        let instant = self.clock.instant(key)?;
        Ok(self.cycle.period(instant) * i64::from(self.group_size) + guava_jump(instant, self.group_size))
    }

    fn reach(&self, span: &Span, shards: &mut ShardSet) -> Option<()> {
        let (instants, size) = (self.clock.instants(span)?, i64::from(self.group_size));
        shards
            .add_all(self.cycle.period(*instants.start()) * size..=(self.cycle.period(*instants.end()) + 1) * size - 1);
        Some(())
    }
}

pub struct HotDate {
    clock: Clock,
    hot: i64,
    length: i64,
}

impl Function for HotDate {
    fn configure(table: &Table) -> Result<Self> {
        Ok(Self { clock: Clock::configure(table)?, hot: days(table, "hot_days", 0)?, length: days(table, "days", 1)? })
    }

    fn position(&self, _key: &Value) -> Result<i64> {
        Err("a row's shard depends on when it was written".into())
    }

    fn describe(&self) -> Description {
        Description { depends_on_time: true, ..Description::default() }
    }

    #[inline]
    fn place(&self, key: &Value, now: i64) -> Result<(i64, u32)> {
        let age = now - self.clock.instant(key)?;
        Ok((if age / DAY * DAY < self.hot { 0 } else { 1 + (age - self.hot) / self.length }, 0))
    }
}
