//! Builds algorithms natively, and reads vectors.

use std::path::Path;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use serde_json::Value as Json;
use shardcat_sdk::Result;
use shardcat_sdk::partition::{Datetime, Partition, Setup, Span, Value, ZonePeriod};

macro_rules! define_native {
    ($($name:literal => $partition:ty,)*) => {
        pub const NAMES: &[&str] = &[$($name),*];

        pub fn native(name: &str, setup: &Setup) -> Result<Box<dyn Partition>> {
            match name {
                $($name => Ok(Box::new(setup.build::<$partition>()?)),)*
                _ => panic!("no algorithm is called {name}"),
            }
        }
    };
}

shardcat_algorithms::with_algorithms!(define_native);

/// `properties` is like `count=3 | seed=1`.
pub fn setup(shards: u32, properties: &str) -> Setup {
    let pairs = properties.split(" | ").filter_map(|pair| pair.split_once('='));
    pairs.fold(Setup::with_shards(shards), |setup, (name, text)| setup.property(name, text))
}

pub fn build(name: &str, shards: u32, properties: &str) -> Box<dyn Partition> {
    native(name, &setup(shards, properties)).unwrap_or_else(|error| panic!("{name} {properties}: {error}"))
}

#[track_caller]
pub fn assert_refused(name: &str, shards: u32, properties: &str, cause: &str) {
    let error = native(name, &setup(shards, properties)).err().expect("it should be refused");
    assert!(error.contains(cause), "{error}");
}

pub fn zone(name: &str) -> Vec<ZonePeriod> {
    let zone = TimeZone::get(name).unwrap();
    let changes = zone.following(Timestamp::MIN).map(|change| change.timestamp());
    let period = |since: Timestamp| ZonePeriod { since: since.as_second(), offset: zone.to_offset(since).seconds() };
    let periods = std::iter::once(Timestamp::MIN).chain(changes).map(period);
    periods.take_while(|period| period.since < 4_133_980_800).collect()
}

pub fn vectors(file: &str) -> Json {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../vectors").join(file);
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

pub fn items(json: &Json) -> &[Json] {
    json.as_array().map_or(&[], Vec::as_slice)
}

pub fn string(json: &Json) -> &str {
    json.as_str().unwrap()
}

pub fn text(text: &str) -> Value {
    Value::Text(text.into())
}

pub fn datetime(time: DateTime) -> Value {
    let [month, day, hour, minute, second] =
        [time.month(), time.day(), time.hour(), time.minute(), time.second()].map(|part| part as u8);
    Value::Datetime(Datetime { year: time.year() as u16, month, day, hour, minute, second, microsecond: 0 })
}

/// What a column of the fitting type holds, if `written` is the plain spelling of an integer or a time.
pub fn typed(written: &str) -> Option<Value> {
    let value = written.parse().map(Value::Int).or_else(|_| written.parse().map(Value::Uint));
    let value = value.ok().or_else(|| written.parse().ok().map(datetime))?;
    [written, &format!("{written} 00:00:00")].contains(&&*value.to_string()).then_some(value)
}

pub fn span(low: Value, high: Value) -> Span {
    Span { low: Some(low), high: Some(high) }
}
