//! A time zone as plain data, since plugins have no zone database.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use shardcat_plugin::ZonePeriod;

const START_OF_2101: i64 = 4_133_980_800;

/// The periods of an IANA zone, or of the system's.
pub(crate) fn periods(name: Option<&str>) -> Result<Vec<ZonePeriod>, jiff::Error> {
    let zone = name.map_or_else(|| Ok(TimeZone::system()), TimeZone::get)?;
    let changes = zone.following(Timestamp::MIN).map(|change| change.timestamp());
    let mut periods: Vec<_> = std::iter::once(Timestamp::MIN)
        .chain(changes)
        .map(|since| ZonePeriod { since: since.as_second(), offset: zone.to_offset(since).seconds() })
        .take_while(|period| period.since < START_OF_2101)
        .collect();
    periods.dedup_by_key(|period| period.offset);
    Ok(periods)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn periods_hold_past_and_future_changes() {
        assert_eq!(periods(Some("UTC")).unwrap().iter().map(|period| period.offset).collect::<Vec<_>>(), [0]);
        let berlin = periods(Some("Europe/Berlin")).unwrap();
        // 2024-03-31 and 2100-10-31, both at 01:00 UTC.
        assert!(berlin.contains(&ZonePeriod { since: 1_711_846_800, offset: 7200 }));
        assert_eq!(berlin.last(), Some(&ZonePeriod { since: 4_128_627_600, offset: 3600 }));
        assert!(berlin.is_sorted_by_key(|period| period.since));
        assert!(periods(Some("Mars/Olympus")).is_err());
    }
}
