//! From a configuration to layouts, and what they answer.

use shardcat_config::{Function, PluginRef};
use shardcat_placement::{Layout, Rule, RuleEngine, Span, Value};

use crate::guest::{Guest, store};
use crate::{CLUSTER, build, config};

const FAMILY: &str = r#"
    orders = { nodes = "dn$1-3", key = "id", plugin = "own.wasm" }
    Items = { parent = "orders", key = "order_id", parent_key = "ID" }
    notes = { parent = "items", key = "item_id", parent_key = "id" }
    "#;

/// Each shard as `table@node+node`.
fn shards(layout: &Layout) -> String {
    let nodes = |copies: &[usize]| copies.iter().map(usize::to_string).collect::<Vec<_>>().join("+");
    layout.shards.iter().map(|shard| format!("{}@{}", shard.table, nodes(&shard.copies))).collect::<Vec<_>>().join(" ")
}

async fn shard_of(layout: &Layout, key: Value) -> u32 {
    layout.locate(&[key]).await.unwrap().remove(0).unwrap().shard
}

/// Builds with a plugin that describes these shards.
fn describing<T>(shards: &[(&str, &[u32])], build: impl FnOnce(Guest) -> T) -> T {
    let (mut configure, mut data) = (store(4, &[1, 2048, shards.len() as u32]), Vec::new());
    for (position, (name, copies)) in shards.iter().enumerate() {
        let list = 3072 + 32 * position;
        let words = [1, 256 + data.len(), name.len(), list, copies.len()].map(|word| word as u32);
        configure += &(store(2048 + 20 * position, &words) + &store(list, copies));
        data.extend(name.bytes());
    }
    build(Guest { configure: &configure, data: &data, ..Guest::default() })
}

#[tokio::test]
async fn each_kind_of_table_gets_its_shards() {
    let tables = r#"
        Logs = { node = "dn2" }
        cities = { global = true, nodes = ["dn3", "dn0"] }
        events = { nodes = ["dn2", "dn0"], subtables = ["a", "b"], key = "id", plugin = "mod" }"#;
    let layouts = build(tables, Guest::default()).unwrap();
    assert_eq!(shards(&layouts["logs"]), "Logs@2");
    assert_eq!(shards(&layouts["cities"]), "cities@3+0");
    assert_eq!(shards(&layouts["events"]), "a@2 b@2 a@0 b@0");
    assert_eq!(layouts["events"].plugin().unwrap().name(), "mod");
    // Spawned, since callers need these futures to be `Send`.
    let answers = tokio::spawn(async move {
        let point = Span { low: Some(Value::Int(6)), high: Some(Value::Int(6)) };
        (shard_of(&layouts["events"], Value::Int(7)).await, layouts["events"].cover(&[point]).await)
    });
    assert_eq!(answers.await.unwrap(), (3, Ok(Some(vec![2]))));
}

#[tokio::test]
async fn children_follow_their_parent() {
    let layouts = build(FAMILY, Guest::default()).unwrap();
    assert_eq!(shards(&layouts["items"]), "Items@1 Items@2 Items@3");
    assert!(matches!(&layouts["items"].rule, Rule::Keyed { columns, .. } if *columns == ["order_id"]));
    assert_eq!(shard_of(&layouts["items"], Value::Int(5)).await, 2);
    assert!(layouts["items"].colocated_with(&layouts["orders"]));
    assert_eq!(shards(&layouts["notes"]), "notes@1 notes@2 notes@3");
    assert!(matches!(&layouts["notes"].rule, Rule::WithParent { parent, .. } if parent == "items"));
    assert!(!layouts["notes"].colocated_with(&layouts["items"]));
}

#[tokio::test]
async fn a_function_of_time_places_only_new_rows() {
    let (configure, cover) = (store(16, &[1, 1, 256, 5]), store(48, &[1]));
    let layouts = build(FAMILY, Guest { configure: &configure, cover: &cover, data: b"_slot", ..Guest::default() });
    let (layouts, before) = (layouts.unwrap(), jiff::Timestamp::now().as_second());
    let orders = &layouts["orders"];
    let seconds = orders.locate(&[Value::Int(1)]).await.unwrap().remove(0).unwrap().slot;
    assert!((before..=jiff::Timestamp::now().as_second()).contains(&seconds.into()));
    assert_eq!(orders.cover(&[Span { low: None, high: None }]).await, Ok(None));
    assert_eq!(orders.slot_column(), Some("_slot"));
    assert!(orders.depends_on_time() && !orders.colocated_with(orders));
    assert!(matches!(layouts["items"].rule, Rule::WithParent { .. }));
}

#[test]
fn a_plugin_may_name_tables_and_place_copies() {
    let layouts = describing(&[("{table}_0", &[0, 2]), ("{table}_1", &[0]), ("old", &[1])], |own| build(FAMILY, own));
    let layouts = layouts.unwrap();
    assert_eq!(shards(&layouts["orders"]), "orders_0@1+3 orders_1@1 old@2");
    assert_eq!(shards(&layouts["notes"]), "notes_0@1+3 notes_1@1 notes@2");
}

#[test]
fn unsound_descriptions_are_refused() {
    let check = |shards: &[(&str, &[u32])], expected: &str| {
        let problems = describing(shards, |own| build(FAMILY, own)).unwrap_err();
        assert!(problems[0].message.contains(expected), "{problems:?}");
    };
    check(&[("t", &[0]), ("T", &[1, 0])], "`orders`: shards 0 and 1 are both `shop_1`.`T` on node dn1");
    check(&[("t", &[0, 0])], "shard 0 has two copies");
    check(&[("t", &[0]), ("u", &[])], "shard 1 has no copy");
    check(&[("", &[0])], "not a table name");
    check(&[("t", &[0]), ("u", &[0])], "`Items`: shards 0 and 1 are both");
}

#[test]
fn every_problem_is_reported_at_its_table() {
    let tables = r#"a = { nodes = "dn$0-3", key = "id", plugin = "nope" }
        b = { nodes = "dn$0-3", key = "id", plugin = "gone.wasm" }
        c = { nodes = "dn$0-3", key = "id", plugin = "mod", properties = { cuont = 4 } }
        d = { nodes = "dn$0-3", key = "id", plugin = "mod", collation = "utf8mb4_danish_ci" }"#;
    let problems = build(tables, Guest::default()).unwrap_err();
    let expected = ["no default plugin has this name", "gone.wasm", "cuont", "exact_keys"];
    assert_eq!(problems.len(), expected.len());
    for (position, (problem, expected)) in problems.iter().zip(expected).enumerate() {
        assert_eq!(problem.origin.line, CLUSTER.lines().count() + 1 + position);
        assert!(problem.to_string().contains(expected), "{problem}");
    }
}

#[test]
fn tables_are_colocated_only_if_they_place_alike() {
    let tables = r#"
        base = { nodes = "dn$0-3", key = "id", plugin = "mod" }
        renamed = { nodes = "dn$0-3", key = "base_id", plugin = "mod" }
        reordered = { nodes = ["dn1", "dn0", "dn2", "dn3"], key = "id", plugin = "mod" }
        fewer = { nodes = "dn$0-3", key = "id", plugin = "mod", properties = { count = 2 } }
        collated = { nodes = "dn$0-3", key = "id", plugin = "mod", collation = "utf8mb4_bin" }
        own = { nodes = "dn$0-3", key = "id", plugin = "own.wasm" }
        own_twin = { nodes = "dn$0-3", key = "id", plugin = "own.wasm" }
        own_renamed = { nodes = "dn$0-3", key = "own_id", plugin = "own.wasm" }"#;
    let layouts = build(tables, Guest::default()).unwrap();
    let beside = |table: &str| -> Vec<_> {
        layouts.keys().filter(|other| layouts[table].colocated_with(&layouts[*other])).collect()
    };
    assert_eq!(beside("base"), ["base", "renamed"]);
    assert_eq!(beside("own"), ["own", "own_twin"]);
}

#[tokio::test]
async fn a_replaced_plugin_takes_the_children_along() {
    let (config, folder) = config(FAMILY, Guest::default());
    drop(folder);
    let engine = RuleEngine::new(None);
    let properties = [("count".to_owned(), "2".to_owned())].into();
    let function = Function { plugin: PluginRef::Builtin("mod".into()), properties, files: [].into() };
    let plugin = engine.plugin(&function.plugin).unwrap();
    let layouts = engine.layouts_with(&config, "shop", "ORDERS", &plugin, &function).unwrap();
    assert!(layouts.keys().eq(["items", "notes", "orders"]));
    assert_eq!(shard_of(&layouts["items"], Value::Int(5)).await, 1);
    assert!(engine.layouts_with(&config, "shop", "items", &plugin, &function).is_err());
}

#[tokio::test]
async fn under_a_collation_only_text_points_narrow() {
    // Covers shard 1 if the low end is `bytes`, and shard 0 if it is open.
    let cover = store(48, &[1, 64, 1])
        + "(i32.store (i32.const 64) (select
            (select (i32.const 1) (i32.const 2) (i32.eq (i32.load8_u offset=8 (local.get $span)) (i32.const 5)))
            (i32.const 0) (i32.load8_u (local.get $span))))";
    let tables = r#"people = { nodes = "dn$0-3", key = "name", plugin = "own.wasm", collation = "utf8mb4_bin" }"#;
    let people = &build(tables, Guest { cover: &cover, ..Guest::default() }).unwrap()["people"];
    for (low, high, shard) in [("a", Some("a"), 1), ("a", Some("b"), 0), ("a", None, 0)] {
        let span = Span { low: Some(people.parse_key(low)), high: high.map(|high| people.parse_key(high)) };
        assert_eq!(people.cover(&[span]).await, Ok(Some(vec![shard])));
    }
    assert_eq!(people.parse_key("7"), Value::Text("7".into()));
}
