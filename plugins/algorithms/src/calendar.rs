//! Java's calendar: Julian before 1582-10-15 and Gregorian from then on. Days are counted from 1970-01-01.

use shardcat_sdk::partition::{Date, Datetime};

pub const FIRST_GREGORIAN_DAY: i64 = -141_427;
/// From March 1 of the year 0 to 1970 in each calendar.
const GREGORIAN_SHIFT: i64 = 719_468;
const JULIAN_SHIFT: i64 = 719_470;

/// A month or day that is out of range carries over.
#[inline]
pub fn day_number(year: i64, month: i64, day: i64) -> i64 {
    // Years start in March here, which puts the leap day last.
    let months = year * 12 + month - 3;
    let (year, month) = (months.div_euclid(12), months.rem_euclid(12));
    let days = year * 365 + (year >> 2) + (153 * month + 2) / 5 + day - 1;
    let gregorian = days - year.div_euclid(100) + year.div_euclid(400) - GREGORIAN_SHIFT;
    if gregorian >= FIRST_GREGORIAN_DAY { gregorian } else { days - JULIAN_SHIFT }
}

/// The year, month and day. The year before 1 is 0.
#[inline]
pub fn civil(day_number: i64) -> (i64, i64, i64) {
    let (centuries, days) = if day_number >= FIRST_GREGORIAN_DAY {
        let quarters = 4 * (day_number + GREGORIAN_SHIFT) + 3;
        (quarters / 146_097, quarters % 146_097 / 4)
    } else {
        (0, day_number + JULIAN_SHIFT)
    };
    let (year, day_of_year) = ((4 * days + 3).div_euclid(1461), (4 * days + 3).rem_euclid(1461) / 4);
    let month = (5 * day_of_year + 2) / 153;
    let day = day_of_year - (153 * month + 2) / 5 + 1;
    (centuries * 100 + year + i64::from(month >= 10), (month + 2) % 12 + 1, day)
}

/// Some SQL modes store dates such as 2024-00-00 or 2024-02-31.
#[inline]
pub fn exists(&Datetime { year, month, day, .. }: &Datetime) -> bool {
    let (year, month, day) = (year.into(), i64::from(month), i64::from(day));
    (1..=12).contains(&month)
        && day >= 1
        && (day <= 28 || day_number(year, month, day) < day_number(year, month + 1, 1))
}

pub fn day_of(datetime: &Datetime) -> i64 {
    day_number(datetime.year.into(), datetime.month.into(), datetime.day.into())
}

pub fn date_of(day_number: i64) -> Date {
    let (year, month, day) = civil(day_number);
    Date { year: year as u16, month: month as u8, day: day as u8 }
}
