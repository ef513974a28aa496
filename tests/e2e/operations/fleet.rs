//! Several proxies that share an etcd.

use std::io::{Read, Write};
use std::net::TcpStream;

use rustix::process::Signal;
use shardcat_builtin::EXAMPLE_GROW;
use shardcat_testbed::{Etcd, free_port};
use shardcat_tests::{Authority, Setup, TEST_TIMEOUT};

use super::reload::clerk_logs_in;
use super::*;

const ORDERS: &str = "schemas.shop.tables.orders = \
    { nodes = ['dn0', 'dn1', 'dn2', 'dn3'], key = 'id', plugin = 'mod', properties = { count = 2 } }\n";
const CLERK: &str = "users.clerk.password = 'hush-hush'\n";

fn shop() -> (Bed, Fleet) {
    let bed = Setup::default().without_proxy();
    let fleet = Fleet::start(&bed, ORDERS);
    fleet
        .client(0)
        .run(format!("{TABLES}; CREATE TABLE orders (id BIGINT PRIMARY KEY); INSERT INTO orders VALUES (2), (3)"));
    fleet.everywhere("the tables are known", |proxy| fleet.client(proxy).ask("SELECT id FROM orders").error.is_none());
    (bed, fleet)
}

/// Keys from `from` on use all four shards.
fn grow(fleet: &Fleet, from: u64) -> Option<String> {
    let load = format!("PLUGIN LOAD 'grow.wasm' FOR TABLE orders PROPERTIES (from = {from}, old_count = 2)");
    fleet.admin(0).ask(load).error.map(|failure| failure.message)
}

/// The plugin with a custom section that makes it this much larger.
fn padded(bytes: u32) -> Vec<u8> {
    let size = [0, 7, 14, 21].map(|shift| (bytes >> shift) as u8 | 0x80);
    let mut component = [EXAMPLE_GROW, &[0], &size, &[0, 3], b"pad"].concat();
    component.extend((4..bytes).map(|at| (at % 251) as u8));
    component
}

#[test]
fn configuration_blocks_and_plugins_reach_every_proxy() {
    let (bed, mut fleet) = shop();
    assert_eq!(fleet.admin(1).rows("SHOW PROXIES").len(), 3);
    fleet.write(&bed, 0, &format!("{ORDERS}{CLERK}"));
    fleet.admin(0).run("RELOAD");
    println!("a reload: {:?}", fleet.everywhere("the user exists", |proxy| clerk_logs_in(&fleet.proxies[proxy])));

    fleet.admin(1).run(format!("BLOCK '{READ}'"));
    println!("a block: {:?}", fleet.everywhere("it is blocked", |proxy| fleet.client(proxy).ask(READ).error.is_some()));
    fleet.admin(2).run(format!("UNBLOCK '{READ}'"));
    fleet.everywhere("it is unblocked", |proxy| fleet.client(proxy).ask(READ).error.is_none());

    let megabytes: u32 = std::env::var("SHARDCAT_PLUGIN_MB").map_or(1, |size| size.parse().unwrap());
    fleet.folders[0].write("grow.wasm", padded(megabytes << 20)).unwrap();
    let began = Instant::now();
    assert_eq!(grow(&fleet, 100), None);
    println!("a plugin of {megabytes} MB: {:?}", began.elapsed());
    // No wait: once the load has returned, no proxy may write by the old function.
    for (proxy, id) in [102, 106, 110].into_iter().enumerate() {
        fleet.client(proxy).run(format!("INSERT INTO orders VALUES ({id})"));
    }
    assert_eq!(bed.node("dn2").column("SELECT id FROM orders"), ["102", "106", "110"]);

    // A proxy on a new disk, with the old file, serves what the others do.
    fleet.proxies[1].process.signal(Signal::TERM).unwrap();
    fleet.proxies[1].process.wait(TEST_TIMEOUT).unwrap();
    wait_until("it has signed off", || fleet.admin(0).rows("SHOW PROXIES").len() == 2);
    std::fs::remove_dir_all(fleet.folders[1].path().join("state")).unwrap();
    fleet.proxies[1] = fleet.launch(&bed, 1, ORDERS).unwrap();
    assert!(clerk_logs_in(&fleet.proxies[1]));
    assert_eq!(fleet.client(1).value("SELECT id FROM orders WHERE id = 106"), "106");

    assert!(fleet.admin(1).rows("SHOW CONFIG HISTORY").len() >= 2);
    fleet.admin(1).run("CONFIG ROLLBACK");
    fleet.everywhere("the user is gone", |proxy| !clerk_logs_in(&fleet.proxies[proxy]));
    fleet.client(2).run("DELETE FROM orders WHERE id > 100");
    fleet.admin(2).run("PLUGIN ROLLBACK FOR TABLE orders");
    fleet.client(0).run("INSERT INTO orders VALUES (102)");
    assert_eq!(bed.node("dn0").column("SELECT id FROM orders"), ["2", "102"]);
}

#[test]
fn placement_changes_on_every_proxy_or_on_none() {
    let (bed, mut fleet) = shop();
    fleet.folders[0].write("grow.wasm", EXAMPLE_GROW).unwrap();
    let plugins = |fleet: &Fleet| [0, 1, 2].map(|proxy| fleet.admin(proxy).rows("PLUGIN LIST")[0][1].clone());

    // Another proxy's transaction holds a key that the new function would strand.
    let mut open = fleet.client(1);
    open.run("BEGIN; INSERT INTO orders VALUES (102)");
    std::thread::scope(|scope| {
        let load = scope.spawn(|| grow(&fleet, 100));
        std::thread::sleep(Duration::from_secs(1));
        open.run("COMMIT");
        assert!(load.join().unwrap().is_some_and(|refusal| refusal.contains("key 102")));
    });
    assert_eq!(plugins(&fleet), ["mod"; 3]);

    // What places no row goes ahead, and the proxy that was cut off catches up.
    fleet.cable.unplug();
    fleet.admin(0).run(format!("BLOCK '{READ}'"));
    fleet.client(2).run(READ);
    fleet.cable.plug_in();
    fleet.everywhere("it is blocked", |proxy| fleet.client(proxy).ask(READ).error.is_some());

    fleet.cable.unplug();
    let refusal = grow(&fleet, 200).expect("a refusal");
    assert!(refusal.contains("FORGET PROXY"), "{refusal}");
    assert_eq!(plugins(&fleet), ["mod"; 3]);
    for (proxy, id) in [202, 206, 210].into_iter().enumerate() {
        fleet.client(proxy).run(format!("INSERT INTO orders VALUES ({id})"));
    }
    assert_eq!(bed.node("dn0").column("SELECT id FROM orders WHERE id > 200"), ["202", "206", "210"]);

    let id = std::fs::read_to_string(fleet.folders[2].path().join("state/proxy-id")).unwrap();
    assert!(refusal.contains(&id), "{refusal}");
    fleet.proxies[2].process.signal(Signal::KILL).unwrap();
    wait_until("it may be forgotten", || fleet.admin(0).ask(format!("FORGET PROXY '{id}'")).error.is_none());
    assert_eq!(grow(&fleet, 300), None);
    fleet.cable.plug_in();
    fleet.proxies[2] = fleet.launch(&bed, 2, ORDERS).unwrap();
    assert_eq!(plugins(&fleet), ["grow"; 3]);
}

/// One request to etcd's gateway.
fn ask_etcd(etcd: &Etcd, path: &str, body: &str) {
    let (mut socket, mut answer) = (TcpStream::connect(etcd.address()).unwrap(), String::new());
    write!(socket, "POST /v3/{path} HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}", body.len()).unwrap();
    socket.read_to_string(&mut answer).unwrap();
    assert!(answer.contains(" 200 OK"), "{answer}");
}

#[test]
fn etcd_is_reached_with_a_password_over_tls_and_past_a_dead_member() {
    let (mut bed, mut etcd) = (Setup::default().without_proxy(), Etcd::start().unwrap());
    ask_etcd(&etcd, "auth/user/add", r#"{"name": "root", "password": "etcd-secret"}"#);
    ask_etcd(&etcd, "auth/user/grant", r#"{"user": "root", "role": "root"}"#);
    ask_etcd(&etcd, "auth/enable", "{}");
    let members =
        format!("[fleet]\netcd = ['127.0.0.1:{}', '{}']\nuser = 'root'\n", free_port().unwrap(), etcd.address());
    let refusal = format!("{:#}", bed.try_serve(&format!("{members}password = 'wrong-secret'")).unwrap_err());
    assert!(refusal.contains("authentication failed") && !refusal.contains("wrong-secret"), "{refusal}");
    bed.serve(&format!("{members}password = 'etcd-secret'"));
    // Its token is then no longer valid.
    etcd.restart().unwrap();
    bed.admin().run("BLOCK 'SELECT a FROM b'");

    let (authority, stranger) = (Authority::default(), Authority::default());
    let issued = authority.issue("127.0.0.1");
    let etcd = Etcd::start_with_tls(&issued.certificate, &issued.key).unwrap();
    let trusting =
        |trusted: &Authority| format!("fleet = {{ etcd = ['{}'], tls.ca = {:?} }}", etcd.address(), trusted.ca);
    let refusal = format!("{:#}", bed.try_serve(&trusting(&stranger)).unwrap_err());
    assert!(refusal.contains("certificate"), "{refusal}");
    bed.serve(&trusting(&authority));
    assert!(bed.admin().rows("SHOW BLOCKS").is_empty());
}
