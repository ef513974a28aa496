//! Map files as people really save them.

use shardcat_sdk::partition::Value;

use crate::support::{assert_refused, build};

fn placements(name: &str, properties: &str) -> Vec<Option<u32>> {
    let function = build(name, 3, properties);
    (0..300).map(|key| function.locate(&[Value::Int(key)]).ok()).collect()
}

#[test]
fn marks_line_ends_and_blank_lines_change_nothing() {
    let ranges = "0-99=2\n100-199=0\n200-1K=1\n";
    for (name, map) in [
        ("range", ranges),
        ("pattern", ranges),
        ("range-mod", "0-99=2\n100-199=1\n"),
        ("enum", "1=2\n2=0\n3=1\n"),
        ("murmur", "0=9\n1:2\n2 4\n"),
        ("crc32-slots", "2=0-50000\n1=50001-102398\n0=102399\n"),
    ] {
        let clean = placements(name, &format!("map={map}"));
        for saved in [
            format!("\u{feff}{map}"),
            format!("\u{feff}# a=comment\n{map}"),
            map.replace('\n', "\r\n"),
            map.replace('\n', "\r"),
            map.replace('\n', " \n\n\t").to_lowercase(),
        ] {
            assert_eq!(placements(name, &format!("map={saved}")), clean, "{name} {saved:?}");
        }
    }
}

#[test]
fn a_mark_that_hid_a_key_from_mycat_is_not_guessed_at() {
    let hidden = "default_shard=0 | map=\u{feff}1=2\n2=1";
    assert_refused("enum", 3, hidden, "byte-order mark");
    assert_eq!(placements("enum", &format!("mycat_release=1.6 | {hidden}"))[1], Some(0));
    assert_eq!(placements("enum", &format!("{hidden}\n1=1"))[1], Some(1));
}

#[test]
fn mistakes_name_their_line() {
    assert_refused("range", 3, "map=0-9=0\n\n10-19=1 # note", "line 3 of the map");
    assert_refused("range", 3, "map=0-9=0\n10-19 1", "line 2 of the map");
    assert_refused("range", 3, "map=0-9=3", "needs 4 shards");
    assert_refused("range", 3, "", "the map is missing");
    assert_refused("enum", 3, "map=north=1", "set `key_type` to text");
    assert_refused("crc32-slots", 3, "map=0=0-9\n1=9-102399", "slot 9 to two shards");
    assert_refused("crc32-slots", 3, "map=0=0-9", "slots 10 to 102399 to no shard");
}
