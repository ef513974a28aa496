//! The Java methods and TDDL helpers that rules may call.

use std::borrow::Cow;

use super::datum::{Datum, Outcome};
use crate::{calendar, java};

#[derive(Clone, Copy, PartialEq)]
pub enum Function {
    ToLong,
    ToInt,
    ToText,
    ParseLong,
    ParseInt,
    Abs,
    Hash,
    Length,
    Substring,
    Trim,
    Right,
    RightCut,
    Pad,
    Calendar,
    Date(DatePart),
}

#[derive(Clone, Copy, PartialEq)]
pub enum DatePart {
    Year,
    YearOfCentury,
    Month,
    MonthFromZero,
    Day,
    DayOfYear,
    Weekday,
    WeekdayFromZero,
    Quarter,
    Half,
    Hour,
    /// Text: `Y` is the year and `y` that of the century, `M` and `D` have two digits, and `d` is not padded.
    Spelled(&'static str),
}

impl Function {
    /// A method's name starts with a dot, and its receiver counts as an argument.
    pub fn named(name: &str, arguments: usize) -> Option<Self> {
        Some(match (name, arguments) {
            (".longValue", 1) => Self::ToLong,
            (".intValue", 1) => Self::ToInt,
            (".toString" | "String.valueOf", 1) => Self::ToText,
            ("longValue" | ".toLong", 1) | ("Long.valueOf" | "Long.parseLong", 1 | 2) => Self::ParseLong,
            (".toInteger", 1) | ("Integer.valueOf" | "Integer.parseInt", 1 | 2) => Self::ParseInt,
            (".abs" | "Math.abs", 1) => Self::Abs,
            (".hashCode", 1) => Self::Hash,
            (".length", 1) => Self::Length,
            (".substring", 2 | 3) => Self::Substring,
            (".trim", 1) => Self::Trim,
            ("right", 2) => Self::Right,
            ("rightCut", 3) => Self::RightCut,
            ("placeHolder", 2) => Self::Pad,
            ("getCalendar", 1) => Self::Calendar,
            (name, 1) => Self::Date(DatePart::of_helper(name)?),
            _ => return None,
        })
    }

    /// For a cast or a declaration.
    pub fn conversion(type_name: &str) -> Option<Self> {
        match type_name {
            "long" | "Long" => Some(Self::ToLong),
            "int" | "Integer" => Some(Self::ToInt),
            "String" => Some(Self::ToText),
            _ => None,
        }
    }

    /// `second` and `third` are the further arguments, which are all numbers.
    #[inline]
    pub fn call<'a>(self, first: Datum<'a>, second: Option<i64>, third: Option<i64>) -> Outcome<Datum<'a>> {
        let power = |digits: Option<i64>| {
            digits.and_then(|digits| 10_i64.checked_pow(digits.try_into().ok()?)).ok_or("it asks for too many digits")
        };
        Ok(match (self, first) {
            (Self::ToText, datum) => Datum::Text(datum.into_text()?),
            (_, Datum::Null) => return Err("it computes with NULL"),
            (Self::ParseLong, Datum::Text(text)) => Datum::Long(parse(&text, second)?),
            (Self::ParseInt, Datum::Text(text)) => {
                Datum::Int(parse(&text, second)?.try_into().map_err(|_| "a number does not fit an int")?)
            }
            (Self::ParseLong | Self::ParseInt, number) if second.is_some() => {
                return self.call(Datum::Text(number.into_text()?), second, None);
            }
            (Self::ToLong | Self::ParseLong, Datum::Quotient(whole, _)) => Datum::Long(whole),
            (Self::ToInt | Self::ParseInt, Datum::Quotient(whole, _)) => Datum::Int(whole as i32),
            (Self::ToLong | Self::ParseLong, number) => Datum::Long(number.integer()?),
            (Self::ToInt | Self::ParseInt, number) => Datum::Int(number.integer()? as i32),
            (Self::Abs, number) => number.with_number(number.integer()?.wrapping_abs()),
            (Self::Hash, Datum::Text(text)) => Datum::Int(java::hash(&text)),
            (Self::Hash, Datum::Long(number)) => Datum::Int((number ^ (number >> 32)) as i32),
            (Self::Hash, int) => Datum::Int(int.integer()? as i32),
            (Self::Length, text) => Datum::Int(java::length(&text.into_text()?) as i32),
            (Self::Trim, text) => part_of(text.into_text()?, |text| Some(java::trim(text)))?,
            (Self::Substring, text) => part_of(text.into_text()?, |text| {
                let end = third.map_or(Some(java::length(text)), |end| end.try_into().ok())?;
                java::substring(text, second?.try_into().ok()?, end)
            })?,
            (Self::Right, Datum::Text(text)) => part_of(text, |text| {
                let length = java::length(text);
                java::substring(text, length.saturating_sub(second?.try_into().ok()?), length)
            })?,
            (Self::Right, number) => number.with_number(number.integer()? % power(second)?),
            (Self::RightCut, number) => number.with_number(number.integer()? / power(second)? % power(third)?),
            (Self::Pad, width) => {
                let width = width.integer()?.clamp(0, 64) as usize;
                let number = second.filter(|&number| number >= 0).ok_or("placeHolder got a negative number")?;
                let mut text = String::new();
                push_padded(&mut text, itoa::Buffer::new().format(number), width);
                Datum::Text(text.into())
            }
            (Self::Calendar, date @ Datum::Hours(_)) => date,
            (Self::Date(part), Datum::Hours(hours)) => part.of(hours),
            (Self::Calendar | Self::Date(_), _) => return Err("a date helper got something that is not a date"),
        })
    }
}

pub fn push_padded(text: &mut String, digits: &str, width: usize) {
    (digits.len()..width).for_each(|_| text.push('0'));
    text.push_str(digits);
}

fn parse(text: &str, radix: Option<i64>) -> Outcome<i64> {
    let radix = Some(radix.unwrap_or(10)).filter(|radix| (2..=36).contains(radix));
    radix.and_then(|radix| java::parse_long(text, radix as u32)).ok_or("it reads a number from text that is none")
}

fn part_of<'a>(text: Cow<'a, str>, cut: impl Fn(&str) -> Option<&str>) -> Outcome<Datum<'a>> {
    let part = match text {
        Cow::Borrowed(text) => cut(text).map(Cow::Borrowed),
        Cow::Owned(text) => cut(&text).map(|part| part.to_owned().into()),
    };
    part.map(Datum::Text).ok_or("a substring is out of bounds, or cuts a character in half")
}

impl DatePart {
    fn of_helper(name: &str) -> Option<Self> {
        Some(match name {
            "yyyy" => Self::Year,
            "yy" => Self::YearOfCentury,
            "month" => Self::Month,
            "date" => Self::Day,
            "week" => Self::Weekday,
            "dayofweek" => Self::WeekdayFromZero,
            "quarter" => Self::Quarter,
            "halfayear" => Self::Half,
            "mm" => Self::Spelled("M"),
            "dd" => Self::Spelled("D"),
            "mmdd" => Self::Spelled("MD"),
            "yyyymm" => Self::Spelled("YM"),
            "yyyy_mm" => Self::Spelled("Y_M"),
            "yymm" => Self::Spelled("yM"),
            "yy_mm" => Self::Spelled("y_M"),
            "yyyymmdd" => Self::Spelled("YMd"),
            _ => return None,
        })
    }

    pub fn of_calendar(field: &str) -> Option<Self> {
        Some(match field {
            "YEAR" => Self::Year,
            "MONTH" => Self::MonthFromZero,
            "DATE" | "DAY_OF_MONTH" => Self::Day,
            "DAY_OF_YEAR" => Self::DayOfYear,
            "DAY_OF_WEEK" => Self::Weekday,
            "HOUR_OF_DAY" => Self::Hour,
            _ => return None,
        })
    }

    fn of(self, hours: i64) -> Datum<'static> {
        let day_number = hours.div_euclid(24);
        let (year, month, day) = calendar::civil(day_number);
        let weekday = (day_number + 4).rem_euclid(7);
        Datum::Int(match self {
            Self::Year => year,
            Self::YearOfCentury => year % 100,
            Self::Month => month,
            Self::MonthFromZero => month - 1,
            Self::Day => day,
            Self::DayOfYear => day_number - calendar::day_number(year, 1, 0),
            Self::Weekday => weekday + 1,
            Self::WeekdayFromZero => weekday,
            Self::Quarter => (month + 2) / 3,
            Self::Half => (month + 5) / 6,
            Self::Hour => hours.rem_euclid(24),
            Self::Spelled(letters) => {
                let mut text = String::with_capacity(8);
                for letter in letters.chars() {
                    let (number, width) = match letter {
                        'Y' => (year, 0),
                        'y' => (year % 100, 0),
                        'M' => (month, 2),
                        'D' => (day, 2),
                        'd' => (day, 0),
                        _ => {
                            text.push(letter);
                            continue;
                        }
                    };
                    push_padded(&mut text, itoa::Buffer::new().format(number), width);
                }
                return Datum::Text(text.into());
            }
        } as i32)
    }
}
