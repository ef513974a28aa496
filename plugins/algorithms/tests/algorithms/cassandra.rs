//! The ring against what Cassandra's driver computed.

use std::collections::BTreeSet;

use serde_json::Value as Json;
use shardcat_sdk::partition::{Node, Setup, Value};

use crate::component::Twins;
use crate::support::{assert_refused, build, items, string, text, vectors};

/// The key's values, with the setup's columns and types made to fit.
fn key_of(key: &Json, setup: &mut Setup) -> Vec<Value> {
    let parts = if key["type"] == "composite" { items(&key["value"]) } else { std::slice::from_ref(key) };
    setup.columns = (0..parts.len()).map(|index| format!("c{index}")).collect();
    setup.properties.insert("types", &parts.iter().map(|part| string(&part["type"])).collect::<Vec<_>>().join(","));
    let value = |part: &Json| match (string(&part["type"]), string(&part["value"])) {
        ("text", value) => text(value),
        ("blob", value) => Value::Bytes(hex::decode(value).unwrap()),
        (_, value) => Value::Int(value.parse().unwrap()),
    };
    parts.iter().map(value).collect()
}

/// On a ring of a token and the one before it, only a key with exactly that token reaches the second node.
#[test]
fn tokens_match() {
    for key in items(&vectors("cassandra.json")["keys"]) {
        for field in ["murmur3", "random", "byte_ordered"] {
            let token = string(&key[field]);
            let tokens = match field {
                "byte_ordered" => format!("n0={token}00\nn1={token}\nn0={}", byte_string_before(token)),
                _ => format!("n0={}\nn1={token}", token.parse::<i128>().unwrap() - 1),
            };
            let partitioner = field.replace('_', "-");
            let mut setup = Setup::with_shards(2).property("partitioner", &partitioner).property("tokens", &tokens);
            let values = key_of(key, &mut setup);
            assert_eq!(Twins::new("ring", &setup).unwrap().place(&values, 0).unwrap().shard, 1, "{field} of {key}");
        }
    }
}

fn byte_string_before(token: &str) -> String {
    let (head, last) = token.split_at(token.len() - 2);
    match u8::from_str_radix(last, 16).unwrap() {
        0 => head.into(),
        last => format!("{head}{:02x}{}", last - 1, "ff".repeat(64)),
    }
}

fn setup_of(ring: &Json, strategy: &Json) -> Setup {
    let nodes = items(&ring["nodes"]);
    let line = |node: &Json| {
        let tokens: Vec<_> = items(&node["tokens"]).iter().map(string).collect();
        format!("{}={}\n", string(&node["name"]), tokens.join(","))
    };
    let mut setup = Setup::with_shards(nodes.len() as u32)
        .property("partitioner", &string(&ring["partitioner"]).replace('_', "-"))
        .property("tokens", &nodes.iter().map(line).collect::<String>());
    let node = |node: &Json| ["name", "dc", "rack"].map(|field| string(&node[field]).to_owned());
    setup.nodes = nodes.iter().map(node).map(|[name, datacenter, rack]| Node { name, datacenter, rack }).collect();
    let Some(factors) = strategy["datacenters"].as_object() else {
        return setup.property("replication", &strategy["replication_factor"].to_string());
    };
    let factors: String = factors.iter().map(|(name, factor)| format!("{name}={factor}\n")).collect();
    setup.property("strategy", "network-topology").property("replication", &factors)
}

#[test]
fn replicas_match() {
    for ring in items(&vectors("cassandra.json")["rings"]) {
        for (name, strategy) in ring["strategies"].as_object().unwrap() {
            let mut setup = setup_of(ring, strategy);
            for case in items(&ring["cases"]) {
                // Only under byte order is a key known for a bare token.
                let probe = serde_json::json!({"type": "blob", "value": case["token"]});
                let Some(key) = case.get("key").or((ring["partitioner"] == "byte_ordered").then_some(&probe)) else {
                    continue;
                };
                let key = key_of(key, &mut setup);
                let twins = Twins::new("ring", &setup).unwrap();
                let shard = &twins.native.describe().shards.unwrap()[twins.place(&key, 0).unwrap().shard as usize];
                let ours: BTreeSet<_> = shard.copies.iter().map(|&node| &*setup.nodes[node as usize].name).collect();
                assert_eq!(ours, items(&case["replicas"][name]).iter().map(string).collect(), "{name}: {case}");
            }
        }
    }
}

#[test]
fn shards_that_share_a_node_have_their_own_tables() {
    let shards = |properties| {
        let shards = build("ring", 3, properties).describe().shards.unwrap().into_iter();
        shards.map(|shard| format!("{} {:?}", shard.table.unwrap_or_default(), shard.copies)).collect::<Vec<_>>()
    };
    assert_eq!(shards(""), [" [0]", " [1]", " [2]"]);
    assert_eq!(shards("replication=2"), ["{table}_0_1 [0, 1]", "{table}_0_2 [0, 2]", "{table}_1_2 [1, 2]"]);
    assert_eq!(shards("replication=3"), [" [0, 1, 2]"]);
}

#[test]
fn a_new_node_only_takes_keys() {
    let (before, after) = (build("ring", 4, ""), build("ring", 5, ""));
    let pairs = (0..5000).map(|key| [&before, &after].map(|ring| ring.locate(&[Value::Int(key)]).unwrap()));
    let moved: Vec<_> = pairs.filter(|[old, new]| old != new).collect();
    assert!(moved.iter().all(|[_, new]| *new == 4) && (800..1200).contains(&moved.len()), "{}", moved.len());
}

#[test]
fn wrong_rings_are_named() {
    assert_refused("ring", 2, "tokens=n0=5\nn1=5", "the same token");
    assert_refused("ring", 2, "tokens=n0=5", "no token for node `n1`");
    assert_refused("ring", 2, "tokens=n0=5\nn7=6", "names `n7`");
    assert_refused("ring", 2, "partitioner=byte-ordered", "needs `tokens`");
    assert_refused("ring", 2, "strategy=network-topology | replication=mars=2", "no node is there");
    assert_refused("ring", 2, "types=int,int", "for each of: id");
}
