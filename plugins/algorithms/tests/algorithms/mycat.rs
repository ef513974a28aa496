//! Mycat's functions against what Mycat computed.

use serde_json::Value as Json;
use shardcat_sdk::partition::{Datetime, Setup, Value};

use crate::component::Twins;
use crate::support::{assert_refused, build, items, span, string, text, typed, vectors, zone};

/// Mycat's property names and ours. One without a partner has no effect.
const NAMES: &str = "count=count totalBuckets=count defaultNode=default_shard defaultPartition=default_shard \
    partitionCount=counts partitionLength=lengths hashSlice=slice patternValue=modulus prefixLength=prefix_length \
    startIndex=start size=length seed=seed virtualBucketTimes=virtual_nodes dateFormat=format sBeginDate=begin \
    sEndDate=end sPartionDay=days groupPartionSize=group_size sLastDay=hot_days splitOneDay=shards_per_day \
    mapFile= weightMapFile= bucketMapPath=";

fn setup_of(plugin: &str, case: &Json, release: &str) -> Setup {
    let mut setup = Setup::with_shards(case["nodes"].as_u64().unwrap() as u32).property("mycat_release", release);
    setup.zone = zone("Asia/Shanghai");
    for (name, value) in case["properties"].as_object().unwrap() {
        let (name, value) = match (plugin, name.as_str(), string(value)) {
            ("crc32-slots", "count", _) => continue,
            ("substring", "partitionCount", value) => ("count", value),
            (_, "type", value) => ("key_type", if value == "0" { "int" } else { "text" }),
            (_, "sNaturalDay", "1") => ("day_of_month", "true"),
            (_, name, value) => {
                (NAMES.split(' ').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('=')).unwrap(), value)
            }
        };
        if !name.is_empty() {
            setup.properties.insert(name, value);
        }
    }
    case["files"].as_object().unwrap().values().for_each(|map| setup.files.insert("map", string(map)));
    setup
}

fn check(plugin: &str, file: &str, release: &str) {
    let vectors = vectors(&format!("mycat/{file}.json"));
    assert!(!items(&vectors["cases"]).is_empty());
    for case in items(&vectors["cases"]) {
        let setup = setup_of(plugin, case, release);
        let shard = |json: &Json| json.as_u64().filter(|&it| it < setup.shard_count.into()).map(|it| it as u32);
        let points: Vec<_> = items(&case["points"]).iter().map(|point| (string(&point[0]), shard(&point[1]))).collect();
        let about = &case["properties"];
        let twins = match Twins::new(plugin, &setup) {
            Ok(twins) => twins,
            Err(_) if points.iter().all(|(_, shard)| shard.is_none()) => continue,
            Err(error) => panic!("{about}: {error}"),
        };
        let now = case["now"].as_str().map_or(0, |now| now.parse::<jiff::Timestamp>().unwrap().as_millisecond());
        for &(key, expected) in &points {
            let place = |key| twins.place(&[key], now).ok().map(|place| place.shard);
            assert_eq!(place(text(key)), expected, "{about}: text {key:?}");
            // A DATETIME column has every field, however little of it the literal spelled.
            let is_comparable = |value: &Value| value.datetime().is_none() || expected.is_some() && reads_dates(case);
            if let Some(value) = typed(key).filter(is_comparable) {
                assert_eq!(place(value), expected, "{about}: typed {key}");
            }
        }
        for pair in items(&case["slots"]) {
            assert_eq!(twins.place(&[text(string(&pair[0]))], now).unwrap().slot, pair[1]);
        }
        items(&case["ranges"]).iter().for_each(|range| check_range(&twins, case, range, &points));
    }
}

fn reads_dates(case: &Json) -> bool {
    case["properties"]["dateFormat"].as_str().is_some_and(|format| format.contains('-'))
}

/// The cover holds every point within the range, and is no wider than a sound answer of Mycat's.
fn check_range(twins: &Twins, case: &Json, range: &Json, points: &[(&str, Option<u32>)]) {
    let (Some(low), Some(high)) = (typed(string(&range[0])), typed(string(&range[1]))) else { return };
    let order = |value: &Value| value.integer().map_err(|_| value.to_string());
    let keys = order(&low)..=order(&high);
    let about = format!("{}: {range}", case["properties"]);
    let Some(cover) = twins.cover(&[span(low, high)]) else {
        let is_unlisted = case["now"].is_string() || keys.start().is_ok() && !reads_ranges_of_integers(case);
        return assert!(is_unlisted || items(&range[2]).is_empty(), "{about} is not narrowed");
    };
    for (key, shard) in points.iter().filter_map(|&(key, shard)| Some((typed(key)?, shard?))) {
        let is_inside = keys.contains(&order(&key)) && (key.datetime().is_none() || reads_dates(case));
        assert!(!is_inside || cover.contains(&shard), "{about} misses {key}");
    }
    if range[3].is_null() && !items(&range[2]).is_empty() && (reads_dates(case) || reads_ranges_of_integers(case)) {
        assert!(cover.iter().all(|&shard| items(&range[2]).contains(&shard.into())), "{about} is wide: {cover:?}");
    }
}

/// The others take integers for dates, where Mycat's answers overlook lenient readings such as the month 13.
fn reads_ranges_of_integers(case: &Json) -> bool {
    ["mapFile", "partitionLength"].iter().any(|name| case["properties"][name].is_string())
}

macro_rules! vector_tests {
    ($($test:ident: $plugin:literal $file:literal,)*) => {$(
        #[test]
        fn $test() {
            check($plugin, $file, "1.6.7.6");
        }
    )*};
}

vector_tests! {
    modulo: "mod" "PartitionByMod",
    range: "range" "AutoPartitionByLong",
    range_mod: "range-mod" "PartitionByRangeMod",
    enumeration: "enum" "PartitionByFileMap",
    fixed_long: "fixed-long" "PartitionByLong",
    fixed_string: "fixed-string" "PartitionByString",
    pattern: "pattern" "PartitionByPattern",
    prefix_pattern: "prefix-pattern" "PartitionByPrefixPattern",
    substring: "substring" "PartitionDirectBySubString",
    murmur: "murmur" "PartitionByMurmurHash",
    hash_mod: "hash-mod" "PartitionByHashMod",
    jump: "jump" "PartitionByJumpConsistentHash",
    crc32_slots: "crc32-slots" "PartitionByCRC32PreSlot",
    date: "date" "PartitionByDate",
    month: "month" "PartitionByMonth",
    month_history: "month-history" "PartitionByMonthAndHistory",
    range_date_hash: "range-date-hash" "PartitionByRangeDateHash",
    hot_date: "hot-date" "PartitionByHotDate",
    latest_month: "latest-month" "LatestMonthPartion",
}

#[test]
fn older_releases_differ() {
    check("fixed-long", "before-1.6.7.4/PartitionByLong", "1.6.7.3");
    let at = |name, properties: &str, key| build(name, 31, properties).locate(&[text(key)]).ok();
    assert_eq!(at("mod", "mycat_release=1.6.7.5", "abc"), None);
    assert_eq!(at("month", "begin=2024-01-01 | mycat_release=1.6.7.4", "2023-05-01"), None);
    assert_eq!(at("month", "begin=2024-01-01 | mycat_release=1.6.7.5", "2023-05-01"), Some(0));
    let natural = "begin=2024-01-01 | days=10 | day_of_month=true";
    assert_eq!(at("date", natural, "2024-01-25"), Some(24));
    assert_eq!(at("date", &format!("{natural} | mycat_release=1.6"), "2024-01-25"), Some(2));
}

#[test]
fn a_typed_date_is_read_as_its_literal_was() {
    let key = "2024-03-09 12:34:56";
    for format in ["yyyy-MM-dd hh:mm:ss", "yyyy-mm-dd HH:MM:ss", "yyyy-MM", "yy-MM-dd HH"] {
        let hash =
            build("range-date-hash", 60_000, &format!("format={format} | begin={key} | days=9 | group_size=999"));
        assert_eq!(hash.locate(&[typed(key).unwrap()]).unwrap(), hash.locate(&[text(key)]).unwrap(), "{format}");
    }
    let compact = build("date", 99, "format=yyyyMMdd | begin=20240301 | days=1");
    assert_eq!(compact.locate(&[typed(key).unwrap()]), Ok(8));
    let no_month = Datetime { month: 0, ..typed(key).unwrap().datetime().unwrap() };
    assert!(compact.locate(&[Value::Datetime(no_month)]).unwrap_err().contains("not a date of the calendar"));
}

#[test]
fn wrong_properties_are_named() {
    assert_refused("mod", 4, "cuont=2", "unknown property `cuont`: this plugin takes mycat_release, count");
    assert_refused("mod", 4, "count=5", "`count` needs 5 shards, but the table has 4");
    assert_refused("mod", 4, "count=0", "property `count` is `0`");
    assert_refused("mod", 4, "mycat_release=2.0", "a release of Mycat 1");
    assert_refused("fixed-long", 4, "counts=2 | lengths=500", "1024 slots, not 1000");
    assert_refused("date", 4, "begin=2024/01/01 | days=1", "in the format yyyy-MM-dd");
    assert_refused("date", 4, "begin=2024-01-01 | end=2024-01-05 | days=1", "needs 5 shards");
    assert_refused("month", 12, "format=MMM yyyy", "its fields must be among");
    assert_refused("month", 12, "begin=2024-03-01 | end=2024-01-01", "`end` is before `begin`");
    assert_refused("murmur", 4, "virtual_nodes=4000000000", "lower `virtual_nodes`");
}
