//! Turns keys into instants, in milliseconds since 1970, as Java does in the configured time zone.

use std::ops::RangeInclusive;

use shardcat_sdk::Result;
use shardcat_sdk::partition::{Datetime, Span, Value};

use super::Table;
use super::date_format::{DAY, DateFormat, FAR, Order};
use crate::calendar;
use crate::text::with_text;

const START_OF_1900: i64 = -2_208_988_800_000;

struct Period {
    since: i64,
    offset: i64,
}

pub struct Clock {
    format: DateFormat,
    /// The first reaches back without end.
    periods: Vec<Period>,
}

#[cold]
pub fn no_such_date(key: &Value) -> String {
    format!("the key `{key}` is not a date of the calendar")
}

impl Clock {
    pub fn configure(table: &Table) -> Result<Self> {
        let format = DateFormat::new(table.properties.optional("format")?.unwrap_or_else(|| "yyyy-MM-dd".into()))?;
        let zone = &table.setup.zone;
        // Java knows no history before 1900, and uses today's standard offset for those years.
        let has_summer_time = zone.last().is_some_and(|last| last.since > 4_000_000_000);
        let standard = zone.iter().rev().take(1 + usize::from(has_summer_time)).map(|period| period.offset).min();
        let mut periods = vec![Period { since: -2 * FAR, offset: i64::from(standard.unwrap_or(0)) * 1000 }];
        for period in zone {
            let since = period.since.saturating_mul(1000).max(START_OF_1900);
            periods.pop_if(|previous| previous.since == since);
            periods.push(Period { since, offset: i64::from(period.offset) * 1000 });
        }
        Ok(Self { format, periods })
    }

    /// A date property. An empty one counts as missing, as in Mycat.
    pub fn property(&self, table: &Table, name: &'static str) -> Result<Option<i64>> {
        let Some(text) = table.properties.optional::<String>(name)?.filter(|text| !text.is_empty()) else {
            return Ok(None);
        };
        let wall = self.format.parse(&text).ok_or_else(|| {
            format!("property `{name}` is `{text}`, but must be a date in the format {}", self.format.pattern)
        })?;
        Ok(Some(self.instant_at(wall)))
    }

    pub fn require_begin(&self, begin: Option<i64>) -> Result<i64> {
        begin.ok_or_else(|| format!("property `begin` is missing: set it to a date like {}", self.format.pattern))
    }

    /// A skipped time counts with the offset before the change, and a repeated one with the offset after it.
    #[inline]
    fn period_at(&self, wall: i64) -> usize {
        self.periods.partition_point(|period| period.since + period.offset <= wall) - 1
    }

    #[inline]
    fn instant_at(&self, wall: i64) -> i64 {
        wall - self.periods[self.period_at(wall)].offset
    }

    #[inline]
    pub fn instant(&self, key: &Value) -> Result<i64> {
        let wall = match key.datetime() {
            // Such a date carries over to one that sorts elsewhere, so a range would miss it. Zero sorts first.
            Some(datetime) if !calendar::exists(&datetime) && !is_zero(&datetime) => return Err(no_such_date(key)),
            Some(datetime) => self.format.read(&datetime),
            None => with_text(key, |text| self.format.parse(text))
                .ok_or_else(|| format!("the key `{key}` is not a date in the format {}", self.format.pattern))?,
        };
        Ok(self.instant_at(wall))
    }

    /// The local day of an instant, counted from 1970.
    #[inline]
    pub fn day(&self, instant: i64) -> i64 {
        let period = self.periods.partition_point(|period| period.since <= instant) - 1;
        (instant + self.periods[period].offset).div_euclid(DAY)
    }

    /// Holds the instant of every key in the span of a DATE or DATETIME column. An open end is [`FAR`] away.
    pub fn instants(&self, span: &Span) -> Option<RangeInclusive<i64>> {
        let order = self.format.order();
        span.low.as_ref().or(span.high.as_ref()).filter(|_| order != Order::Lost)?;
        let wall = |end: &Option<Value>, open: i64, within_day: i64| {
            let Some(value) = end else { return Some(open) };
            let datetime = value.datetime()?;
            // The days that the Gregorian reform dropped are out of order too.
            if datetime.year <= 1582 {
                return Some(if open < 0 { open } else { calendar::day_number(1583, 1, 1) * DAY });
            }
            let wall = calendar::exists(&datetime).then(|| self.format.read(&datetime))?;
            Some(if order == Order::Kept { wall } else { wall - wall.rem_euclid(DAY) + within_day })
        };
        let (low, high) = (wall(&span.low, -FAR, 0)?, wall(&span.high, FAR, DAY - 1)?);
        let (mut first, mut last) = (self.instant_at(low), self.instant_at(high));
        // A skipped time is a later instant than the times just after it.
        for index in self.period_at(low)..self.period_at(high) {
            let (before, after) = (&self.periods[index], &self.periods[index + 1]);
            first = first.min(after.since);
            last = last.max(after.since + after.offset - 1 - before.offset);
        }
        Some(first..=last)
    }
}

fn is_zero(datetime: &Datetime) -> bool {
    (datetime.year, datetime.month, datetime.day) == (0, 0, 0)
}
