//! Two proxies draw from each source while they, the server and Redis are killed. `SHARDCAT_IDS` sets how many ids.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, RwLock};
use std::thread;
use std::time::{Duration, Instant};

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use shardcat_testbed::Redis;
use shardcat_tests::{Client, Servers, Setup, TEST_TIMEOUT};

use super::{
    CREATE, Second, TABLES, assert_distinct, install_mycat_function, pop_checked, redis_client, redis_sequence,
    select_next,
};

const SOURCES: [&str; 6] = ["BLOCKS", "MYCAT", "GROUP", "SNOWFLAKE", "UID", "AUTO_INCREMENT"];
const SEQUENCES: &str = r#"
[sequences]
blocks = { node = "dn0" }
mycat = { source = "mycat", node = "dn1" }
group = { source = "group", nodes = ["dn0", "dn2", "dn3"], adjust = true }
snowflake = { source = "snowflake", node = "dn2" }
"#;
const IDS_PER_FAULT: usize = 25_000;

/// None if a fault got in the way.
fn draw_some(client: &mut Client, source: &str, random: &mut StdRng) -> Option<Vec<u64>> {
    let count = random.random_range(1..400);
    if source == "AUTO_INCREMENT" {
        let rows = vec![format!("({})", random.random_range(0..4)); count].join(",");
        let reply = client.ask(format!("INSERT INTO orders (buyer) VALUES {rows}")).into_result().ok()?;
        return Some((reply.last_insert_id.unwrap()..).take(count).collect());
    }
    let reply = client.ask(select_next(source, count)).into_result().ok()?;
    Some(reply.text()[0].iter().map(|id| id.parse().unwrap()).collect())
}

#[test]
fn no_source_repeats_an_id() {
    let wanted = std::env::var("SHARDCAT_IDS").map_or(10_000, |count| count.parse().unwrap());
    let redis = Mutex::new(Redis::start().unwrap());
    let toml = format!("{TABLES}{SEQUENCES}{}", redis_sequence(&redis.lock().unwrap(), 5000));
    let mut bed = Setup { servers: Servers::Private(1), ..Setup::default() }.serve(&toml);
    bed.client().run(CREATE);
    install_mycat_function(&mut bed.node("dn1"), "current_value");
    bed.node("dn1").run("INSERT INTO MYCAT_SEQUENCE VALUES ('MYCAT', 0, 100)");
    bed.kill_proxy();

    let mut proxies = [Second::start(&bed), Second::start(&bed)];
    let addresses = RwLock::new(proxies.each_ref().map(|second| second.proxy.opts()));
    let drawn = SOURCES.map(|_| Mutex::new(Vec::new()));
    // Of the source that is furthest behind.
    let progress = || drawn.iter().map(|ids| ids.lock().unwrap().len()).min().unwrap();
    let (faults, goal) = ((wanted / IDS_PER_FAULT).max(4), AtomicUsize::new(usize::MAX));
    let deadline = Instant::now() + TEST_TIMEOUT * (faults as u32 / 4);
    let is_running = || progress() < goal.load(Ordering::Relaxed) && Instant::now() < deadline;

    let draw = |seed: usize| {
        let (mut random, mut client) = (StdRng::seed_from_u64(seed as u64), None);
        while is_running() {
            let source = random.random_range(0..SOURCES.len());
            client = client.or_else(|| Client::try_connect(addresses.read().unwrap()[seed % 2].clone()).ok());
            match client.as_mut().and_then(|client| draw_some(client, SOURCES[source], &mut random)) {
                Some(ids) => drawn[source].lock().unwrap().extend(ids),
                None => (client, ()) = (None, thread::sleep(Duration::from_millis(20))),
            }
        }
    };
    let pop = || {
        while is_running() {
            let mut connection = redis_client(&redis.lock().unwrap()).into_iter();
            let popped = connection.next().and_then(|mut connection| pop_checked(&mut connection).ok()?);
            drawn[4].lock().unwrap().extend(popped);
            thread::sleep(Duration::from_millis(5));
        }
    };
    thread::scope(|scope| {
        (0..4).for_each(|seed| drop(scope.spawn(move || draw(seed))));
        scope.spawn(pop);
        for fault in 0..faults {
            redis::cmd("SAVE").exec(&mut redis_client(&redis.lock().unwrap()).unwrap()).unwrap();
            let next = progress() + wanted / (faults + 1);
            while progress() < next && is_running() {
                thread::sleep(Duration::from_millis(2));
            }
            match fault % 4 {
                victim @ (0 | 1) => {
                    proxies[victim] = Second::start(&bed);
                    addresses.write().unwrap()[victim] = proxies[victim].proxy.opts();
                }
                2 => redis.lock().unwrap().restart().unwrap(),
                _ => bed.backends.private_server(0).restart().unwrap(),
            }
        }
        goal.store(wanted.max(progress() + wanted / (faults + 1)), Ordering::Relaxed);
    });

    for (source, ids) in SOURCES.iter().zip(drawn) {
        let mut ids = ids.into_inner().unwrap();
        println!("{source}: {} ids through {faults} faults", ids.len());
        assert!(ids.len() >= wanted, "{source} gave only {} ids", ids.len());
        assert_distinct(&mut ids);
    }
}
