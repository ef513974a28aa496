//! Loading, listing, rolling back and unloading partition functions on a running proxy.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use shardcat_builtin::EXAMPLE_GROW;
use shardcat_tests::{Bed, NODES};

/// Two of the four shards are in use.
const TABLES: &str = "[schemas.shop.tables]
orders = { nodes = ['dn0', 'dn1', 'dn2', 'dn3'], key = 'id', plugin = 'mod', properties = { count = 2 } }
items = { parent = 'orders', key = 'order_id', parent_key = 'id' }";

fn shop() -> Bed {
    let bed = Bed::new(TABLES);
    bed.scratch.write("grow.wasm", EXAMPLE_GROW).unwrap();
    bed.load(
        "CREATE TABLE orders (id BIGINT PRIMARY KEY);
         CREATE TABLE items (order_id BIGINT PRIMARY KEY);
         INSERT INTO orders VALUES (1), (2), (3), (4);",
    );
    bed
}

/// Keys from `from` on use all four shards.
fn grow(bed: &Bed, from: u64) -> shardcat_tests::Output {
    bed.cli(&["plugin", "load", "grow.wasm", "--table", "orders", "-p", &format!("from={from}"), "-p", "old_count=2"])
}

fn plugin(bed: &Bed) -> String {
    bed.admin().rows("PLUGIN LIST").remove(0)[1..3].join(" ")
}

#[test]
fn a_load_changes_routing_and_survives_a_restart() {
    let mut bed = shop();
    let listing = grow(&bed, 100).ok();
    let sha256 = bed.admin().rows("PLUGIN LIST")[0][6].clone();
    assert!(sha256.len() == 64 && listing.contains(&sha256) && listing.contains("loaded by admin"), "{listing}");
    assert!(bed.log().contains(&format!("plugin load for shop.orders by admin: now grow, sha256 {sha256}")));
    bed.load("INSERT INTO orders VALUES (102);\nINSERT INTO items VALUES (102);");

    std::fs::remove_file(bed.scratch.path().join("grow.wasm")).unwrap();
    bed.restart();
    bed.same("INSERT INTO orders VALUES (106)");
    assert_eq!(bed.node("dn2").column("SELECT id FROM orders"), ["102", "106"]);
    assert_eq!(bed.node("dn2").column("SELECT order_id FROM items"), ["102"]);
    bed.same("SELECT id FROM orders WHERE id IN (2, 3, 102)");
    let config = bed.config().to_str().unwrap();
    assert_eq!(bed.cli(&["locate", config, "orders", "--", "3", "103"]).ok(), "dn1\torders\ndn3\torders\n");
}

#[test]
fn rollback_and_unload_walk_the_history() {
    let mut bed = shop();
    let change = |bed: &Bed, verb| bed.cli(&["plugin", verb, "--table", "orders"]);
    assert!(change(&bed, "rollback").failed().contains("no earlier function"));
    assert!(change(&bed, "unload").failed().contains("no plugin is loaded"));
    grow(&bed, 100).ok();
    bed.admin().run("PLUGIN LOAD 'grow.wasm' FOR TABLE shop.ORDERS PROPERTIES (from = 200, old_count = 2)");
    bed.admin().run("PLUGIN LOAD 'grow.wasm' AS again FOR TABLE orders");
    assert_eq!(plugin(&bed), "again from=200, old_count=2");
    change(&bed, "unload").ok();
    bed.restart();
    assert_eq!(plugin(&bed), "mod count=2");
    for expected in
        ["again from=200, old_count=2", "grow from=200, old_count=2", "grow from=100, old_count=2", "mod count=2"]
    {
        change(&bed, "rollback").ok();
        assert_eq!(plugin(&bed), expected);
    }
}

#[test]
fn what_does_not_fit_is_refused_and_the_old_plugin_serves() {
    let bed = shop();
    bed.scratch.write("text.wasm", "hello").unwrap();
    bed.scratch.write("cut.wasm", &EXAMPLE_GROW[..EXAMPLE_GROW.len() / 2]).unwrap();
    for (plugin, table, reason) in [
        ("text.wasm", "orders", "text"),
        ("cut.wasm", "orders", "cut"),
        ("absent.wasm", "orders", "cannot read absent.wasm"),
        ("grow.wasm", "orders", "from"),
        ("modulo", "orders", "no default plugin"),
        ("mod", "items", "follows the function of shop.orders"),
        ("mod", "order", "lists no table order"),
    ] {
        let refusal = bed.cli(&["plugin", "load", plugin, "--table", table]).failed();
        assert!(refusal.contains(reason), "{plugin} for {table}: {refusal}");
    }
    assert_eq!(plugin(&bed), "mod count=2");
    bed.same("SELECT id FROM orders WHERE id = 3");
}

#[test]
fn no_swap_strands_a_row() {
    let bed = shop();
    let refusal = grow(&bed, 0).failed();
    for part in ["2 of the 4 rows", "key 2 is in dn0.orders and belongs in dn2.orders", "--allow-misplaced"] {
        assert!(refusal.contains(part), "{refusal}");
    }
    bed.same("INSERT INTO items VALUES (50)");
    assert!(grow(&bed, 10).failed().contains("key 50 is in dn0.items"));

    grow(&bed, 100).ok();
    bed.same("INSERT INTO orders VALUES (103)");
    for verb in ["rollback", "unload"] {
        assert!(bed.cli(&["plugin", verb, "--table", "orders"]).failed().contains("key 103 is in dn3.orders"));
    }
    bed.same("SELECT id FROM orders WHERE id = 103");

    bed.cli(&["plugin", "unload", "--table", "orders", "--allow-misplaced"]).ok();
    bed.same("SELECT id FROM orders WHERE id = 103");
    bed.cli(&["verify", "orders", "--repair"]).ok();
    assert_eq!(bed.node("dn1").column("SELECT id FROM orders"), ["1", "3", "103"]);
}

#[test]
fn a_range_map_extends_to_new_keys() {
    let bed = Bed::new(
        "[schemas.shop.tables]
         t = { nodes = ['dn0', 'dn2'], key = 'id', plugin = 'range', properties = { map = '0-99=0' } }",
    );
    bed.load("CREATE TABLE t (id INT PRIMARY KEY);\nINSERT INTO t VALUES (5);");
    bed.client().error("INSERT INTO t VALUES (100)");
    bed.scratch.write("map.txt", "\u{feff}0-99=0\r\n100-199=1\r\n").unwrap();
    bed.cli(&["plugin", "load", "range", "--table", "t", "--file", "map=map.txt", "--no-properties"]).ok();
    bed.same("INSERT INTO t VALUES (100)");
    assert_eq!(bed.node("dn2").column("SELECT id FROM t"), ["100"]);
}

#[test]
fn a_load_waits_for_an_open_transaction() {
    let bed = shop();
    let mut client = bed.client();
    client.run("BEGIN");
    client.run("INSERT INTO orders VALUES (102)");
    thread::scope(|scope| {
        let load = scope.spawn(|| grow(&bed, 100));
        thread::sleep(Duration::from_secs(1));
        client.run("COMMIT");
        assert!(load.join().unwrap().failed().contains("key 102"));
    });
}

/// The boundary of each load lies just ahead of the writers, so some loads win the race and some lose it.
#[test]
fn swaps_under_traffic_fail_no_query_and_strand_no_row() {
    let bed = shop();
    let (next, done) = (AtomicU64::new(5), AtomicBool::new(false));
    let traffic = |in_transaction: bool| {
        let (mut client, mut mine) = (bed.client(), Vec::new());
        while !done.load(SeqCst) && next.load(SeqCst) < 200_000 {
            let id = next.fetch_add(1, SeqCst);
            let insert = format!("INSERT INTO orders VALUES ({id})");
            let statements = if in_transaction { vec!["BEGIN", &insert, "COMMIT"] } else { vec![insert.as_str()] };
            statements.iter().for_each(|statement| drop(client.run(statement)));
            mine.push(id);
            for id in [id, mine[mine.len().saturating_sub(5)], mine[mine.len() / 2]] {
                assert_eq!(client.column(format!("SELECT id FROM orders WHERE id = {id}")), [id.to_string()]);
            }
        }
    };
    let mut admin = bed.admin();
    let mut swap = |lead: u64| {
        let from = next.load(SeqCst) + lead;
        let load = format!("PLUGIN LOAD 'grow.wasm' FOR TABLE orders PROPERTIES (from = {from}, old_count = 2)");
        let accepted = admin.ask(load).error.is_none();
        let misplaced = admin.rows("VERIFY TABLE orders")[0][2].clone();
        // Back to the start, by way of a repair if rows have reached the new shards.
        admin.ask("PLUGIN UNLOAD FOR TABLE orders ALLOW MISPLACED");
        admin.ask("VERIFY TABLE orders REPAIR");
        (accepted, misplaced)
    };
    let outcomes = thread::scope(|scope| {
        let clients = [false, false, true].map(|in_transaction| scope.spawn(move || traffic(in_transaction)));
        let outcomes =
            Vec::from_iter([1_000_000, 0, 5, 10, 20, 30, 40, 60, 80, 120].repeat(2).into_iter().map(&mut swap));
        done.store(true, SeqCst);
        clients.into_iter().for_each(|client| client.join().unwrap());
        outcomes
    });
    assert!(outcomes[0].0 && outcomes.iter().all(|(_, misplaced)| misplaced == "0"), "{outcomes:?}");
    let stored: usize = NODES.iter().map(|node| bed.node(node).column("SELECT id FROM orders").len()).sum();
    assert_eq!(stored as u64, next.load(SeqCst) - 1);
    assert_eq!(
        admin.rows("VERIFY TABLE orders")[0][..3],
        ["shop.orders".to_owned(), stored.to_string(), "0".to_owned()]
    );
}
