//! Times every default plugin through the proxy's own path, `Layout::locate`. Prints a Markdown table.

use std::hint::black_box;
use std::time::Instant;

use shardcat_placement::{Datetime, Layout, RuleEngine, Value};

const KEYS: usize = 1000;
const ROUNDS: usize = 300;
const RANGES: &str = r#"map = ["0-255=0", "256-511=1", "512-767=2", "768-9999999999=3"]"#;
const TDDL: &str = r##"db_pattern = "dn{0}", db_rules = "(#id,1,64#.longValue() % 64).intdiv(4)", table_pattern = "t_{00}", table_rules = "#id,1,64#.longValue() % 64""##;

#[derive(Clone, Copy, Debug)]
enum Key {
    Integer,
    SmallInteger,
    Text,
    Datetime,
}

const CASES: &[(&str, Key, &str)] = &[
    ("slots", Key::Integer, ""),
    ("slots", Key::Text, ""),
    ("mod", Key::Integer, ""),
    ("range", Key::Integer, RANGES),
    ("range-mod", Key::Integer, r#"map = ["0-1500000000=8", "1500000001-9999999999=8"]"#),
    ("enum", Key::SmallInteger, r#"map = ["0=0", "1=1", "2=2", "3=3", "4=4", "5=5", "6=6", "7=7"]"#),
    ("fixed-long", Key::Integer, ""),
    ("fixed-string", Key::Text, ""),
    ("pattern", Key::Integer, RANGES),
    ("prefix-pattern", Key::Text, r#"prefix_length = 8, map = ["0-511=0", "512-1023=1"]"#),
    ("substring", Key::Text, "start = 5, length = 1"),
    ("murmur", Key::Integer, ""),
    ("murmur", Key::Text, ""),
    ("hash-mod", Key::Integer, ""),
    ("jump", Key::Integer, ""),
    ("crc32-slots", Key::Integer, ""),
    ("date", Key::Datetime, r#"begin = "2024-01-01", days = 30"#),
    ("month", Key::Datetime, ""),
    ("month-history", Key::Datetime, r#"begin = "2024-01-01""#),
    ("range-date-hash", Key::Datetime, r#"begin = "2024-01-01", days = 100, group_size = 4"#),
    ("hot-date", Key::Datetime, "hot_days = 10, days = 3650"),
    ("latest-month", Key::Datetime, "shards_per_day = 1"),
    ("expression", Key::Integer, TDDL),
    ("ring", Key::Integer, ""),
    ("ring", Key::Integer, r#"partitioner = "random""#),
];

fn key(kind: Key, index: usize) -> Value {
    let number = 1_000_000_000 + index as i64 * 2_654_435_761 % 1_000_000_000;
    let part = |count: i64| (number % count) as u8;
    match kind {
        Key::Integer => Value::Int(number),
        Key::SmallInteger => Value::Int(number % 8),
        Key::Text => Value::Text(format!("user-{number}")),
        Key::Datetime => {
            let (month, day, hour) = (1 + part(12), 1 + part(13), part(23));
            Value::Datetime(Datetime { year: 2024, month, day, hour, minute: part(59), second: 0, microsecond: 0 })
        }
    }
}

fn configuration() -> String {
    let mut text = r#"
        server.time_zone = "Asia/Shanghai"
        users.app.password = "unused"
        groups.main = { primary = "127.0.0.1:3306", user = "unused", password = "unused" }
        nodes."dn$0-15" = { group = "main", database = "db$0-15" }
    "#
    .to_owned();
    for (index, (plugin, _, properties)) in CASES.iter().enumerate() {
        text += &format!("[schemas.bench.tables.case{index}]\nnodes = \"dn$0-15\"\nkey = \"id\"\n");
        text += &format!("plugin = \"{plugin}\"\nproperties = {{ {properties} }}\n");
    }
    text
}

/// The median microseconds per key, when `keys` are placed `batch` at a time.
async fn time(layout: &Layout, keys: &[Value], batch: usize) -> f64 {
    let mut rounds = Vec::new();
    for _ in 0..ROUNDS {
        let start = Instant::now();
        for keys in keys.chunks(batch) {
            assert!(black_box(layout.locate(keys).await.unwrap()).iter().all(Result::is_ok));
        }
        rounds.push(start.elapsed());
    }
    rounds.sort();
    rounds[ROUNDS / 2].as_secs_f64() * 1e6 / keys.len() as f64
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("bench.toml");
    std::fs::write(&path, configuration()).unwrap();
    let config = shardcat_config::load(&path).unwrap().config;
    let layouts = RuleEngine::new(None).layouts(&config).unwrap();
    println!("| Plugin | Key | One key, µs | Per key in a batch, µs |\n|---|---|---|---|");
    for (index, &(plugin, kind, properties)) in CASES.iter().enumerate() {
        let layout = &layouts["bench"][&format!("case{index}")];
        let keys: Vec<_> = (0..KEYS).map(|index| key(kind, index)).collect();
        let (one, batched) = (time(layout, &keys, 1).await, time(layout, &keys, KEYS).await);
        let variant = if properties.contains("random") { ", MD5" } else { "" };
        println!("| `{plugin}`{variant} | {kind:?} | {one:.2} | {batched:.3} |");
    }
}
