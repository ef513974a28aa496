//! Functions that give each calendar month a shard.

use shardcat_sdk::Result;
use shardcat_sdk::partition::{Span, Value};

use super::clock::Clock;
use super::{Function, Table};
use crate::calendar;
use crate::shard_set::ShardSet;

pub type Month = Months<false>;
pub type MonthHistory = Months<true>;

pub struct Months<const HISTORY: bool> {
    clock: Clock,
    begin: i64,
    /// After how many months it starts over.
    count: Option<i64>,
    /// What earlier months are raised to when it does not start over.
    floor: i64,
}

/// Java counts the years before the common era upwards, and Mycat takes them as they come.
#[inline]
fn month_number(clock: &Clock, instant: i64) -> i64 {
    let (year, month, _) = calendar::civil(clock.day(instant));
    (if year > 0 { year } else { 1 - year }) * 12 + month - 1
}

impl<const HISTORY: bool> Function for Months<HISTORY> {
    fn configure(table: &Table) -> Result<Self> {
        let clock = Clock::configure(table)?;
        let (begin, count) = match (clock.property(table, "begin")?, clock.property(table, "end")?) {
            (None, None) if !HISTORY => (0, Some(12)),
            (begin, end) => {
                let begin = month_number(&clock, clock.require_begin(begin)?);
                (begin, end.map(|end| month_number(&clock, end) - begin + 1))
            }
        };
        match count {
            Some(..=0) => return Err("`end` is before `begin`: swap them, or remove `end`".into()),
            Some(count) => table.require_shards(count, "a shard for each month")?,
            None => {}
        }
        Ok(Self { clock, begin, count, floor: if HISTORY || table.predates(5) { i64::MIN } else { 0 } })
    }

    #[inline]
    fn position(&self, key: &Value) -> Result<i64> {
        let months = month_number(&self.clock, self.clock.instant(key)?) - self.begin;
        Ok(self.count.map_or(months.max(self.floor), |count| months.rem_euclid(count)))
    }

    fn reach(&self, span: &Span, shards: &mut ShardSet) -> Option<()> {
        let (first, last) = self.clock.instants(span)?.into_inner();
        let is_ancient = self.clock.day(first) < calendar::FIRST_GREGORIAN_DAY;
        let first = if is_ancient { 0 } else { month_number(&self.clock, first) } - self.begin;
        let last = month_number(&self.clock, last) - self.begin;
        match self.count {
            Some(count) => shards.add_wrapped(first..=last, count, 0),
            None => shards.add_all(first.max(self.floor)..=last.max(self.floor)),
        }
        Some(())
    }
}
