use std::fs;
use std::path::Path;

use redis::Commands;
use shardcat_testbed::Redis;
use shardcat_tests::{Bed, Client, Proxy, Setup, statements};

use super::{Second, assert_distinct, draw, pop_checked, redis_client, redis_sequence, select_next};

fn drain(redis: &Redis) -> Vec<u64> {
    let mut both = redis::pipe();
    let (ids,) =
        both.atomic().lrange("uids", 0, -1).del("uids").ignore().query(&mut redis_client(redis).unwrap()).unwrap();
    ids
}

#[test]
fn the_command_shows_the_stock_and_refills_it() {
    let redis = Redis::start().unwrap();
    let bed = Bed::new(&redis_sequence(&redis, 12_000));
    assert_eq!(bed.admin().rows("SEQUENCE REFILL uid")[0][..5], ["UID", "redis", "12000", "12000", "12000"]);
    assert_eq!(draw(&mut bed.client(), "UID", 2), [1, 2]);
    assert_eq!(redis_client(&redis).unwrap().lpop("uids", None), Ok(3));
    assert_eq!(draw(&mut bed.client(), "UID", 1), [4]);
    bed.cli(&["sequence", "refill", "uid"]).ok();
    let shown = bed.cli(&["sequence", "status"]).ok();
    let shown: Vec<_> = shown.split_whitespace().collect();
    assert_eq!(shown.join(" "), "SEQUENCE SOURCE HIGHEST STOCK CAPACITY ADDED UID redis 12004 12000 12000 0");
    assert!(bed.cli(&["sequence", "status", "none"]).failed().contains("there is no sequence none"));
}

#[test]
fn ids_stay_unique_whatever_happens_to_the_list() {
    let mut redis = Redis::start().unwrap();
    let bed = Bed::new(&redis_sequence(&redis, 500));
    let second = Second::start(&bed);
    let (mut client, mut ids) = (bed.client(), Vec::new());
    let refill = |proxy: &Proxy| Client::connect(proxy.admin_opts()).run("SEQUENCE REFILL");

    for _ in 0..10 {
        std::thread::scope(|scope| [bed.proxy(), &second.proxy].map(|proxy| scope.spawn(move || refill(proxy))).len());
        let listed = drain(&redis);
        assert_eq!(listed.len(), 500);
        ids.extend(listed.into_iter().chain(draw(&mut client, "UID", 600)));
    }

    redis.kill();
    let error = client.error(select_next("UID", 1000)).message;
    assert!(error.contains("Redis at") && !(error + &bed.log()).contains(redis.password()));
    redis.restart().unwrap();
    ids.extend(draw(&mut client, "UID", 1000));

    refill(bed.proxy());
    redis::cmd("SAVE").exec(&mut redis_client(&redis).unwrap()).unwrap();
    for _ in 0..2 {
        ids.extend(drain(&redis));
        redis.restart().unwrap();
        ids.extend(pop_checked(&mut redis_client(&redis).unwrap()).unwrap());
        ids.extend(draw(&mut client, "UID", 1000));
        refill(bed.proxy());
    }
    assert_distinct(&mut ids);
}

#[test]
fn ids_start_above_a_list_that_another_refiller_left() {
    let redis = Redis::start().unwrap();
    let mut connection = redis_client(&redis).unwrap();
    let _: u64 = connection.rpush("uids", &["9007199254740993", "a name"]).unwrap();
    let bed = Bed::new(&redis_sequence(&redis, 10));
    assert!(bed.client().error(select_next("UID", 1)).message.contains("something other than ids"));
    assert_eq!(connection.rpop("uids", None), Ok("a name".to_owned()));
    bed.admin().run("SEQUENCE REFILL");
    assert_eq!(draw(&mut bed.client(), "UID", 1), [9_007_199_254_740_994]);
    assert!((1..=10_000).contains(&connection.pttl::<_, i64>("uids").unwrap()));
}

#[test]
fn the_users_example_runs() {
    let (bed, redis) = (Setup::default().without_proxy(), Redis::start().unwrap());
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples/users");
    let read = |name: &str| fs::read_to_string(folder.join(name)).unwrap();
    let toml = read("shardcat.toml")
        .replace("127.0.0.1:3306", "{g0}")
        .replace("user = \"shardcat\"\npassword = \"shardcat\"", "user = '{user}'\npassword = '{g0.password}'")
        .replace("database = \"accounts\"", "database = '{dn0}'")
        .replace("\"127.0.0.1:6379\"", &format!("'{}'\npassword = '{}'", redis.address(), redis.password()));
    let toml = bed.backends.expand(&toml) + "[server]\nlisten = '127.0.0.1:0'\nadmin_listen = '127.0.0.1:0'";
    let proxy = Proxy::start(&bed.scratch, &bed.scratch.write("shardcat.toml", toml).unwrap()).unwrap();
    let admin = Client::connect(proxy.admin_opts().pass(Some("change-me-too"))).rows("SEQUENCE REFILL uid");
    assert_eq!(admin[0][2..5], ["500000"; 3]);

    let mut client = Client::connect(proxy.opts().pass(Some("change-me")).db_name(Some("site")));
    for statement in statements(&(read("schema.sql") + &read("data.sql"))) {
        client.run(statement);
    }
    assert_eq!(bed.node("dn0").rows("SELECT * FROM users_1 ORDER BY uid"), [["1", "ant"], ["17", "quail"]]);
    assert_eq!(bed.node("dn0").column("SELECT name FROM users_0"), ["pike"]);
    assert_eq!(client.value("SELECT COUNT(*) FROM users"), "18");
    assert_eq!(pop_checked(&mut redis_client(&redis).unwrap()), Ok(Some(19)));
}
