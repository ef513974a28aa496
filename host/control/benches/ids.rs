//! How many ids a second each source gives one thread that takes them singly, on a real server. No SQL is involved.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use mysql_async::Conn;
use mysql_async::prelude::Queryable;
use shardcat_control::Control;
use shardcat_sequence::{Run, Stride};
use shardcat_testbed::{Install, Redis, Scratch, Server, USER};

const DURATION: Duration = Duration::from_secs(2);
const SETUP: &str = "CREATE DATABASE a; CREATE DATABASE b; \
    CREATE TABLE a.t (id BIGINT AUTO_INCREMENT PRIMARY KEY); CREATE TABLE b.t LIKE a.t; \
    CREATE TABLE a.MYCAT_SEQUENCE (name VARCHAR(50) PRIMARY KEY, current_value BIGINT, increment INT); \
    INSERT INTO a.MYCAT_SEQUENCE VALUES ('MYCAT', 0, 1000); \
    CREATE FUNCTION a.mycat_seq_nextval(wanted VARCHAR(50)) RETURNS VARCHAR(64) DETERMINISTIC BEGIN \
      UPDATE MYCAT_SEQUENCE SET current_value = current_value + increment WHERE name = wanted; \
      RETURN (SELECT CONCAT(current_value, ',', increment) FROM MYCAT_SEQUENCE WHERE name = wanted); \
    END";

fn toml(server: &Server, redis: &Redis) -> String {
    format!(
        "users.app.password = 'unused'
         groups.main = {{ primary = '{}', user = '{USER}', password = '{}' }}
         nodes.a = {{ group = 'main', database = 'a' }}
         nodes.b = {{ group = 'main', database = 'b' }}
         schemas.shop.tables.t = {{ nodes = ['a', 'b'], key = 'id' }}
         [sequences]
         blocks = {{ node = 'a' }}
         mycat = {{ source = 'mycat', node = 'a' }}
         group = {{ source = 'group', nodes = ['a', 'b'], adjust = true }}
         snowflake = {{ source = 'snowflake', node = 'a' }}
         redis = {{ source = 'redis', node = 'a', list = 'ids', address = '{}', password = '{}' }}",
        server.address(),
        server.password(),
        redis.address(),
        redis.password()
    )
}

async fn measure(name: &str, next: impl AsyncFn() -> Result<u64>) -> Result<()> {
    let mut ids = vec![next().await?];
    let began = Instant::now();
    while began.elapsed() < DURATION {
        for _ in 0..100 {
            ids.push(next().await?);
        }
    }
    let rate = ids.len() as f64 / began.elapsed().as_secs_f64();
    ids.sort_unstable();
    ensure!(ids.windows(2).all(|pair| pair[0] != pair[1]), "{name} repeated an id");
    println!("{name:16}{rate:12.0} ids/s");
    Ok(())
}

#[tokio::main(worker_threads = 2)]
async fn main() -> Result<()> {
    let (server, redis, scratch) = (Server::start(&Install::for_tests()?, &[])?, Redis::start()?, Scratch::new()?);
    let mut connection = Conn::new(server.opts()).await?;
    connection.query_drop(SETUP).await?;
    connection.disconnect().await?;
    let config = shardcat_config::load(&scratch.write("shardcat.toml", toml(&server, &redis))?)?.config;
    let control = Control::start(config).await?;
    control.sequences.named("redis")?.status(true).await?;

    let table = control.catalog().table("shop", "t").context("the table is configured")?.clone();
    let one = Run { count: 1, stride: Stride { increment: 1, offset: 1 } };
    let generate = async || Ok(control.sequences.auto_increment(&table).take(&table, one, u64::MAX).await?.first());
    measure("AUTO_INCREMENT", generate).await?;
    for sequence in control.sequences.all() {
        measure(&sequence.name.to_lowercase(), async || Ok(sequence.take(1).await?[0])).await?;
    }
    Ok(())
}
