use proptest::prelude::*;
use shardcat_config::{Config, Placement, PluginRef, Problems, TextKeys, Verb, load};

use crate::{assert_mentions, damaged, folder, loaded, seeded, sharding};

const BASE: &str = r#"
[users.app]
password = "hunter2"
[groups.main]
primary = "127.0.0.1:3306"
user = "proxy"
password = "hunter2"
[nodes]
"dn$0-3" = { group = "main", database = "shop_$0-3" }
[schemas.shop.tables.Orders]
nodes = ["dn$0-1", "dn3"]
key = "ID"
"#;

fn read(text: &str) -> Result<Config, Problems> {
    load(&folder(&[("shardcat.toml", text)]).path().join("shardcat.toml")).map(|loaded| loaded.config)
}

fn with(more: &str) -> Result<Config, Problems> {
    read(&format!("{BASE}{more}"))
}

#[test]
fn sequences() {
    let bound = with("sequence = 'Ids'\n[sequences.ids]\nnode = 'dn1'").unwrap();
    assert_eq!(bound.sequence(&bound.schemas["shop"].tables["orders"].sequence.as_ref().unwrap().name), Some(0));
    for (text, problem) in [
        ("sequence = 'ids'", "unknown sequence `IDS`"),
        ("sequence_column = 'id'", "needs a `sequence`"),
        ("[sequences.ids]", "has no `node`"),
        ("[sequences.ids]\nnode = 'dn0'\nworker = 1", "`worker` does not apply"),
        ("[sequences.'*']\nnode = 'dn0'", "only a snowflake"),
        ("[sequences.ids]\nsource = 'snowflake'\nnode = 'dn0'\nworker = 32", "from 0 to 31"),
        ("[sequences.ids]\nsource = 'group'\nnodes = ['dn0', 'dn0']", "all different"),
        ("[sequences.ids]\nsource = 'redis'\nnode = 'dn0'\nlist = 'ids'", "has no `address`"),
    ] {
        assert_mentions(&with(text).unwrap_err(), problem);
    }
}

#[test]
fn the_proxys_data_centre_is_one_that_a_group_has() {
    assert_eq!(with("[server]\ndatacenter = 'dc1'").unwrap().server.datacenter.unwrap(), "dc1");
    assert_mentions(&with("[server]\ndatacenter = 'north'").unwrap_err(), "use one of: dc1");
}

#[test]
fn defaults() {
    let config = with("").unwrap();
    assert_eq!(config.server.listen.to_string(), "127.0.0.1:8066");
    assert_eq!(config.server.admin_listen.to_string(), "127.0.0.1:9066");
    assert_eq!(config.nodes[3].database, "shop_3");
    assert_eq!(config.groups[0].max_connections, 64);
    assert!(!config.users["app"].admin && config.users["app"].may(Verb::Ddl, "shop", "orders"));
    assert_eq!(config.schemas["shop"].tables["orders"].name, "Orders");
    assert_eq!(config.schemas["shop"].tables["orders"].origin.line, 10);
    let orders = sharding(&config, "orders");
    assert_eq!((&orders.nodes[..], &orders.key[..]), (&[0, 1, 3][..], &["id".to_owned()][..]));
    assert_eq!(orders.function.plugin, PluginRef::Builtin("slots".into()));
    assert_eq!((&orders.text_keys, orders.allow_full_scan), (&TextKeys::Raw, true));
}

#[test]
fn paths_are_relative_to_the_file_and_properties_become_text() {
    let more = r#"plugin = "own.wasm"
        properties = { count = 0x10, begin = 2024-01-01, rules = ["a", 2], on = true }
        files = { map = "ranges.txt", inline = { text = "a=1" } }"#;
    let text = format!("\u{feff}{BASE}{more}").replace('\n', "\r\n");
    let folder = folder(&[("shardcat.toml", text.as_bytes()), ("ranges.txt", b"# \xb7\xb6\r\n0-9=0\r\n")]);
    let config = loaded(&folder.path().join("shardcat.toml")).config;
    let function = &sharding(&config, "orders").function;
    assert_eq!(config.server.state_dir, folder.path().join("shardcat-state"));
    assert_eq!(function.plugin, PluginRef::File(folder.path().join("own.wasm")));
    assert_eq!(function.properties.values().collect::<Vec<_>>(), ["2024-01-01", "16", "true", "a\n2"]);
    assert!(function.files["map"].ends_with("\n0-9=0\n"));
    assert_eq!(function.files["inline"], "a=1");
}

#[test]
fn kinds_of_table() {
    let config = with(
        r#"[schemas.shop.tables]
        notes = { node = "dn2" }
        cities = { global = true, nodes = "dn$0-1" }
        items = { parent = "ORDERS", key = "Order_Id", parent_key = "id" }"#,
    );
    let tables = &config.unwrap().schemas["shop"].tables;
    assert_eq!(tables["notes"].placement, Placement::Plain(2));
    assert_eq!(tables["cities"].placement, Placement::Global(vec![0, 1]));
    let child = Placement::Child { parent: "orders".into(), key: "order_id".into(), parent_key: "id".into() };
    assert_eq!(tables["items"].placement, child);
}

#[test]
fn subtables_named_after_their_table_do_not_collide() {
    let family = r#"subtables = "{table}_$0-1"
        [schemas.shop.tables]
        bills = { nodes = "dn0", key = "id", subtables = "{table}_$0-1" }
        items = { parent = "orders", key = "order_id", parent_key = "id" }
        "#;
    assert_eq!(sharding(&with(family).unwrap(), "bills").subtables, ["{table}_0", "{table}_1"]);
    let clash = with(&format!("{family}items_1 = {{ node = 'dn3' }}"));
    assert_mentions(&clash.unwrap_err(), "`shop.items` and `shop.items_1` are both stored");
}

#[test]
fn grants_give_only_what_they_list() {
    let config = with(
        r#"[schemas.hr]
        default_node = "dn2"
        [users.clerk]
        password = ""
        hosts = ["10.1.%"]
        grants.hr = { allow = ["select"], tables = { Pay = [], leave = ["insert"] } }
        [users.report]
        password = ""
        read_only = true
        grants.hr.allow = ["select", "delete"]"#,
    )
    .unwrap();
    let (clerk, report) = (&config.users["clerk"], &config.users["report"]);
    assert!(clerk.may(Verb::Select, "hr", "staff") && clerk.may(Verb::Insert, "hr", "leave"));
    assert!(!clerk.may(Verb::Select, "hr", "PAY") && !clerk.may(Verb::Select, "shop", "orders"));
    assert!(clerk.may_connect_from([10, 1, 2, 3].into()) && !clerk.may_connect_from([10, 11, 2, 3].into()));
    assert!(report.may(Verb::Select, "hr", "staff") && !report.may(Verb::Delete, "hr", "staff"));
}

#[test]
fn every_problem_is_reported_with_its_line() {
    let text = BASE.replace("primary", "primry").replace("\"dn3\"", "\"dn33\"") + "allow_full_scan = \"no\"";
    let problems = read(&text).unwrap_err();
    let found: Vec<_> = problems.0.iter().map(|problem| (problem.origin.line, problem.fix.as_str())).collect();
    let flag = "write one of them, without quotes";
    assert_eq!(found, [(5, "did you mean `primary`?"), (11, "did you mean `dn3`?"), (13, flag)]);
}

#[test]
fn refusals() {
    let twin = "[groups.twin]\nprimary = 'localhost'\nuser = 'a'\n[nodes.alias]\ngroup = 'twin'\ndatabase = 'shop_0'\n";
    let table = |settings: &str| format!("[schemas.shop.tables.t]\n{settings}");
    for (more, expected) in [
        (twin.to_owned() + &table("nodes = ['dn0', 'alias']\nkey = 'id'"), "which are the same database"),
        (table("nodes = ['dn0']\nkey = 'id'\nsubtables = ['orders', 'b']"), "both stored in table `orders`"),
        ("[schemas.other.tables.orders]\nnode = 'dn0'".into(), "`shop.Orders` and `other.orders`"),
        ("[schemas.shop.tables.ORDERS]\nnode = 'dn2'".into(), "defined twice"),
        (table("nodes = ['dn0', 'dn$0-1']\nkey = 'id'"), "`dn0` is listed twice"),
        (table("nodes = ['dn$0-99999999999']\nkey = 'id'"), "more than 16384 names"),
        (table("nodes = ['dn$3-0']\nkey = 'id'"), "runs backwards"),
        (table("node = 'dn0'\nkey = 'id'"), "`key` does not apply"),
        (table("nodes = ['dn0']"), "`t` has no `key`"),
        (table("parent = 't'\nkey = 'a'\nparent_key = 'b'"), "form a circle"),
        (table("parent = 'order'\nkey = 'a'\nparent_key = 'b'"), "did you mean `orders`?"),
        ("collation = 'utf8mb4_bin'\nexact_keys = true".into(), "place keys differently"),
        ("collation = 'x; DROP'".into(), "the name of a collation"),
        ("files = { map = 'missing.txt' }".into(), "shardcat.toml:13: cannot read"),
        ("files.map.text = ' '".into(), "the `map` file is empty"),
        ("plugin\u{a0}= 'mod'".into(), "no-break"),
        ("[server]\ntime_zone = 'Asia/Shangai'".into(), "did you mean `Asia/Shanghai`?"),
        ("[server]\nlisten = '0.0.0.0:9066'".into(), "both have port 9066"),
        ("[users.b]\npassword = ''\nhosts = ['10.0.0.0/8']".into(), "must be IP addresses"),
        ("[users.b]\npassword = ''\ngrants.shop.tables.ordrs = []".into(), "did you mean `orders`?"),
        (format!("properties.a = {}", "[".repeat(100_000)), "invalid TOML"),
    ] {
        assert_mentions(&with(&more).unwrap_err(), expected);
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_damaged_file_gets_a_reason_and_never_shows_a_password(text in damaged(BASE)) {
        let result = read(&text);
        prop_assert!(!result.as_ref().is_err_and(|problems| problems.0.is_empty()));
        let shown = format!("{result:?}");
        prop_assert!(!shown.contains("hunter"), "{}", shown);
    }
}
