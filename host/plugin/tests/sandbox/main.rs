//! Misbehaving plugins fail one call, by name, and hurt nothing else.

mod calls;
#[path = "../guest/mod.rs"]
mod guest;
mod loading;

use shardcat_plugin::{Engine, Node, Partitioner, PluginError, Setup, Value};

const SHARDS: u32 = 4;

fn load(engine: &Engine, bytes: &[u8]) -> Result<Partitioner, PluginError> {
    let node = Node { name: "dn".into(), datacenter: String::new(), rack: String::new() };
    let setup = Setup {
        columns: vec!["id".into()],
        nodes: vec![node; SHARDS as usize],
        shard_count: SHARDS,
        properties: Vec::new(),
        files: Vec::new(),
        zone: Vec::new(),
    };
    Partitioner::new(&engine.compile("suspect", bytes)?, setup)
}

async fn shard_of(partitioner: &Partitioner, key: i64) -> Result<u32, PluginError> {
    Ok(partitioner.locate(&[Value::Int(key)], 0).await?.remove(0).unwrap().shard)
}
