//! Seeded properties: a cover holds the shard of every key within its span, and no other where the algorithm allows.

use std::collections::BTreeSet;

use jiff::SignedDuration;
use jiff::civil::DateTime;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use shardcat_sdk::partition::{Partition, Span, Value};

use crate::support::{build, datetime, native, setup, span, text, zone};

/// `keys` ascend. If they are all that the span holds, `is_exact` also forbids a wider cover.
fn check(function: &dyn Partition, keys: &[Value], is_exact: bool, about: &str) {
    let needed: BTreeSet<u32> = keys.iter().filter_map(|key| function.locate(std::slice::from_ref(key)).ok()).collect();
    let closed = span(keys[0].clone(), keys[keys.len() - 1].clone());
    if is_exact {
        let cover = function.cover(std::slice::from_ref(&closed));
        assert_eq!(cover, Some(needed.iter().copied().collect()), "{about} {closed:?}");
    }
    for span in [Span { low: None, ..closed.clone() }, Span { high: None, ..closed.clone() }, closed] {
        let Some(cover) = function.cover(std::slice::from_ref(&span)) else { continue };
        assert!(needed.iter().all(|shard| cover.contains(shard)), "{about} {span:?}: {cover:?} lacks {needed:?}");
    }
}

#[test]
fn spans_of_integers_are_covered_exactly() {
    let mut random = StdRng::seed_from_u64(1);
    for (name, properties) in [
        ("slots", ""),
        ("mod", "count=37"),
        ("range", "map=100-199=1\n0-150=7\n300-9223372036854775807=2 | default_shard=5"),
        ("range-mod", "map=50-90=7\n0-200=30\n250-260=3"),
        ("enum", "map=1=3\n2=4\n3=3\n-7=9\n100=8 | default_shard=1"),
        ("fixed-long", ""),
        ("fixed-long", "mycat_release=1.6"),
        ("fixed-string", "slice=-2"),
        ("pattern", "map=0-9=4\n20-49=2\n50-99=3 | modulus=97 | default_shard=7"),
        ("prefix-pattern", "map=0-4=1\n5-8=2 | modulus=10 | prefix_length=3"),
        ("substring", "start=1 | length=2"),
        ("murmur", ""),
        ("hash-mod", ""),
        ("jump", ""),
        ("crc32-slots", ""),
        ("ring", "vnodes=4 | replication=2"),
        ("expression", "db_pattern=n{0} | db_rules=#id,50,8#.intdiv(50) | table_rules=#id,1,4#.intdiv(75) % 3"),
    ] {
        let function = build(name, 40, properties);
        for _ in 0..150 {
            let centres = [0, 0, 200, 1024, 1 << 32, -(1 << 32), i64::MAX - 400, i64::MIN + 200];
            let low = centres[random.random_range(0..centres.len())] + random.random_range(-200..=200);
            let widest = [3, 30, 200][random.random_range(0..3)];
            let width = random.random_range(0..=widest);
            check(&*function, &(low..=low + width).map(Value::Int).collect::<Vec<_>>(), true, name);
        }
    }
}

#[test]
fn open_spans_narrow_a_range_map() {
    let range = build("range", 4, "map=0-99=0\n100-199=1\n200-299=2");
    assert_eq!(range.cover(&[Span { low: Some(Value::Int(150)), high: None }]), Some(vec![1, 2]));
    assert_eq!(range.cover(&[Span { low: None, high: Some(Value::Decimal("99.50".into())) }]), Some(vec![0]));
    // As text, 100 lies between these.
    assert_eq!(range.cover(&[span(text("1"), text("2"))]), None);
}

#[test]
fn spans_of_times_are_sound_across_clock_changes() {
    let mut random = StdRng::seed_from_u64(2);
    let timed = "format=yyyy-MM-dd HH:mm:ss | begin=2018-01-01";
    for (name, properties) in [
        ("date", format!("{timed} 00:30:00 | days=1")),
        ("date", format!("{timed} 02:15:00 | end=2018-01-20 00:00:00 | days=2")),
        ("date", "format=yyyy-MM-dd hh:mm | begin=2018-01-01 06:00 | days=1".into()),
        ("date", "format=yyyy-mm-dd | begin=2018-01-01 | days=1".into()),
        ("date", "day_of_month=true".into()),
        ("month", String::new()),
        ("month", "begin=2018-10-01".into()),
        ("month-history", "format=yyyyMM | begin=201803 | end=201807".into()),
        ("range-date-hash", format!("{timed} 01:30:00 | days=2 | group_size=2")),
        ("latest-month", "shards_per_day=5".into()),
        (
            "expression",
            "db_pattern=n{0} | db_rules=week(#id#) | table_rules=getCalendar(#id#).get(Calendar.HOUR_OF_DAY)".into(),
        ),
    ] {
        for zone_name in ["America/Sao_Paulo", "Europe/Berlin"] {
            let mut setup = setup(400, &properties);
            setup.zone = zone(zone_name);
            let function = native(name, &setup).unwrap();
            for _ in 0..80 {
                let days = ["2018-01-01", "2018-02-18", "2018-03-25", "2018-10-28", "2018-11-04", "1582-10-10"];
                let day: DateTime = days[random.random_range(0..days.len())].parse().unwrap();
                let (start, step) = (random.random_range(-10..14) * 15, [5, 15, 60, 3000][random.random_range(0..4)]);
                let key = |index: i64| datetime(day + SignedDuration::from_mins(start + index * step));
                let keys: Vec<_> = (0..random.random_range(1..40)).map(key).collect();
                check(&*function, &keys, false, &format!("{name} {properties} {zone_name}"));
            }
        }
    }
}

#[test]
fn byte_order_follows_signs_and_padding() {
    let mut random = StdRng::seed_from_u64(3);
    let tokens = "partitioner=byte-ordered | tokens=n0=00000010\nn1=00000020,ffffffe0\nn2=61,fffffff0\nn3=6121\nn4=62";
    let (ints, texts) = (build("ring", 5, &format!("{tokens} | types=int")), build("ring", 5, tokens));
    for _ in 0..300 {
        let low = random.random_range(-50..50);
        check(&*ints, &(low..=low + random.random_range(0..40)).map(Value::Int).collect::<Vec<_>>(), true, "int");
    }
    let padded = ["a\t", "a", "a ", "a b", "a!", "ab", "b\t", "b", "b ", "c"].map(text);
    for (low, high) in (0..padded.len()).flat_map(|high| (0..high).map(move |low| (low, high))) {
        check(&*texts, &padded[low..=high], false, "text");
    }
    assert_eq!(texts.cover(&[span(text("aa"), text("az"))]), Some(vec![4]));
    assert!(texts.cover(&[span(text("0"), text("a"))]).unwrap().contains(&texts.locate(&[text("a ")]).unwrap()));
}

#[test]
fn odd_keys_never_panic() {
    let mut random = StdRng::seed_from_u64(4);
    let pieces = ["2024", "-", "-", "1", "99999999", "2147483648", " ", ":", "😀", "７", "+", "\0"];
    let dated = "format=yyyy-MM-dd | begin=2024-01-01";
    for (name, properties) in [
        ("mod", String::new()),
        ("fixed-string", "slice=-3:-1".into()),
        ("substring", "start=1 | length=2".into()),
        ("latest-month", "shards_per_day=24".into()),
        ("date", "format=yyyyMMdd | begin=20240101 | days=1".into()),
        ("month", dated.into()),
        ("range-date-hash", format!("{dated} | days=1 | group_size=12")),
        ("hot-date", "hot_days=1 | days=1".into()),
    ] {
        let function = build(name, 12, &properties);
        for _ in 0..3000 {
            let key: String = (0..random.random_range(0..9)).map(|_| pieces[random.random_range(0..12)]).collect();
            assert!(function.place(&[text(&key)], 0).map_or(true, |place| place.shard < 12));
        }
    }
}
