//! AUTO_INCREMENT across shards, and the named sequences.

mod auto_increment;
mod lost_reservations;
mod named;
mod redis_list;
mod uniqueness;

use shardcat_testbed::{Redis, Scratch};
use shardcat_tests::{Bed, Client, Proxy};

/// Placed by another column than its id, so no shard would notice an id that another shard has.
const TABLES: &str = r#"
[schemas.shop.tables]
orders = { nodes = ["dn0", "dn1", "dn2", "dn3"], key = "buyer", plugin = "mod" }
"#;
const CREATE: &str = "CREATE TABLE orders (id BIGINT UNSIGNED AUTO_INCREMENT PRIMARY KEY, buyer INT NOT NULL)";

/// A further proxy with the bed's configuration.
struct Second {
    proxy: Proxy,
    _scratch: Scratch,
}

impl Second {
    fn start(bed: &Bed) -> Self {
        let scratch = Scratch::new().unwrap();
        Self { proxy: Proxy::start(&scratch, bed.config()).unwrap(), _scratch: scratch }
    }

    fn client(&self) -> Client {
        Client::connect(self.proxy.opts())
    }
}

fn select_next(name: &str, count: usize) -> String {
    format!("SELECT {}", vec![format!("NEXT VALUE FOR MYCATSEQ_{name}"); count].join(", "))
}

#[track_caller]
fn draw(client: &mut Client, name: &str, count: usize) -> Vec<u64> {
    client.rows(select_next(name, count))[0].iter().map(|id| id.parse().unwrap()).collect()
}

#[track_caller]
fn assert_distinct(ids: &mut [u64]) {
    ids.sort_unstable();
    assert_eq!(ids.windows(2).find(|pair| pair[0] == pair[1]), None, "an id was issued twice");
}

/// Installs a `mycat_seq_nextval` that adds `increment` and answers with the block from `first`.
fn install_mycat_function(node: &mut Client, first: &str) {
    node.run("CREATE TABLE MYCAT_SEQUENCE (name VARCHAR(50) PRIMARY KEY, current_value BIGINT, increment INT)");
    node.run(format!(
        "CREATE FUNCTION mycat_seq_nextval(wanted VARCHAR(50)) RETURNS VARCHAR(64) DETERMINISTIC BEGIN \
           UPDATE MYCAT_SEQUENCE SET current_value = current_value + increment WHERE name = wanted; \
           RETURN IFNULL((SELECT CONCAT({first}, ',', increment) FROM MYCAT_SEQUENCE WHERE name = wanted), '-1,null'); \
         END"
    ));
}

fn redis_sequence(redis: &Redis, capacity: u64) -> String {
    format!(
        "[sequences.uid]\nsource = 'redis'\nnode = 'dn1'\nlist = 'uids'\ncapacity = {capacity}\naddress = '{}'\npassword = '{}'\n",
        redis.address(),
        redis.password()
    )
}

fn redis_client(redis: &Redis) -> redis::RedisResult<redis::Connection> {
    redis::Client::open(format!("redis://:{}@{}", redis.password(), redis.address()))?.get_connection()
}

/// Takes an id as another program should. None if the list is empty, or has not been checked since Redis started.
fn pop_checked(connection: &mut redis::Connection) -> redis::RedisResult<Option<u64>> {
    redis::Script::new(include_str!("../../../examples/users/pop.lua"))
        .key("uids")
        .key("uids:shardcat")
        .invoke(connection)
}
