//! Runs each call through the native code and through the committed component, which must agree.

use std::collections::HashMap;
use std::sync::{LazyLock, OnceLock};

use shardcat_plugin as host;
use shardcat_sdk::Result;
use shardcat_sdk::partition::{Date, Datetime, Partition, Place, Setup, Span, Value};
use tokio::runtime::{Builder, Runtime};

use crate::support::{NAMES, native};

static ENGINE: LazyLock<host::Engine> = LazyLock::new(|| host::Engine::new(None));
static COMPILED: LazyLock<HashMap<&str, OnceLock<host::Plugin>>> =
    LazyLock::new(|| shardcat_builtin::names().map(|name| (name, OnceLock::new())).collect());

pub struct Twins {
    pub native: Box<dyn Partition>,
    component: host::Partitioner,
    runtime: Runtime,
}

fn host_setup(setup: &Setup) -> host::Setup {
    let owned = |(name, text): (&str, &str)| (name.to_owned(), text.to_owned());
    let node = |node: &shardcat_sdk::partition::Node| host::Node {
        name: node.name.clone(),
        datacenter: node.datacenter.clone(),
        rack: node.rack.clone(),
    };
    host::Setup {
        columns: setup.columns.clone(),
        nodes: setup.nodes.iter().map(node).collect(),
        shard_count: setup.shard_count,
        properties: setup.properties.iter().map(owned).collect(),
        files: setup.files.iter().map(owned).collect(),
        zone: setup.zone.iter().map(|period| host::ZonePeriod { since: period.since, offset: period.offset }).collect(),
    }
}

fn host_value(value: &Value) -> host::Value {
    match value.clone() {
        Value::Null => host::Value::Null,
        Value::Int(number) => host::Value::Int(number),
        Value::Uint(number) => host::Value::Uint(number),
        Value::Decimal(text) => host::Value::Decimal(text),
        Value::Text(text) => host::Value::Text(text),
        Value::Bytes(bytes) => host::Value::Bytes(bytes),
        Value::Date(Date { year, month, day }) => host::Value::Date(host::Date { year, month, day }),
        Value::Datetime(Datetime { year, month, day, hour, minute, second, microsecond }) => {
            host::Value::Datetime(host::Datetime { year, month, day, hour, minute, second, microsecond })
        }
    }
}

impl Twins {
    pub fn new(name: &str, setup: &Setup) -> Result<Self> {
        let bytes = shardcat_builtin::component(name).unwrap();
        let plugin = COMPILED[name].get_or_init(|| ENGINE.compile(name, bytes).unwrap());
        let (native, component) = (native(name, setup), host::Partitioner::new(plugin, host_setup(setup)));
        assert_eq!(native.is_ok(), component.is_ok(), "{name}: {:?}", component.err());
        let runtime = Builder::new_current_thread().build().unwrap();
        Ok(Self { native: native?, component: component.unwrap(), runtime })
    }

    pub fn place(&self, key: &[Value], now: i64) -> Result<Place> {
        let values: Vec<_> = key.iter().map(host_value).collect();
        let theirs = self.runtime.block_on(self.component.locate(&values, now)).unwrap().remove(0);
        let ours = self.native.place(key, now);
        assert_eq!(theirs.ok().map(|it| (it.shard, it.slot)), ours.as_ref().ok().map(|it| (it.shard, it.slot)));
        ours
    }

    pub fn cover(&self, spans: &[Span]) -> Option<Vec<u32>> {
        let end = |end: &Option<Value>| end.as_ref().map(host_value);
        let converted: Vec<_> = spans.iter().map(|it| host::Span { low: end(&it.low), high: end(&it.high) }).collect();
        let theirs = self.runtime.block_on(self.component.cover(&converted)).unwrap();
        let ours = self.native.cover(spans);
        assert_eq!(theirs, ours.as_ref().map(|shards| shards.iter().map(|&shard| shard as usize).collect()));
        ours
    }
}

#[test]
fn every_algorithm_is_embedded_and_documented() {
    assert_eq!(shardcat_builtin::names().collect::<Vec<_>>(), NAMES);
    let manual = include_str!("../../../../docs/algorithms.md");
    for name in NAMES {
        assert!(manual.contains(&format!("\n| `{name}` |")), "{name}");
    }
}
