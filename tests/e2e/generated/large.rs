//! Random queries on tables of 100,000 rows, with the released thresholds.

use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use shardcat_tests::{Client, Detail, NODES, Order, Servers, Setup};

const ROW_COUNT: usize = 100_000;

/// Each `$n` is a row count on one side of a threshold. The results are checksums, except where rows are merged.
const QUERIES: [&str; 17] = [
    "SELECT COUNT(*), SUM(a.id), SUM(b.x) FROM a JOIN b ON a.x = b.id WHERE a.id <= $n",
    "SELECT COUNT(*), SUM(a.x), SUM(b.x) FROM a JOIN b ON a.x = b.id WHERE a.id <= $n AND b.id <= $n",
    "SELECT COUNT(*), SUM(b.x) FROM a LEFT JOIN b ON a.x = b.id AND b.x <= $n WHERE a.id <= $n",
    "SELECT COUNT(*), SUM(CRC32(a.name)) FROM a JOIN b ON a.name = b.name WHERE a.id <= $n AND b.x <= $n",
    "SELECT COUNT(*), SUM(c.x) FROM a JOIN b ON a.x = b.id JOIN c ON b.x = c.id WHERE a.id <= $n AND c.id <= $n",
    "SELECT COUNT(*), SUM(a.x) FROM c JOIN a ON c.x = a.id WHERE c.id <= $n",
    "SELECT COUNT(*), SUM(id) FROM a WHERE id <= $n AND x IN (SELECT id FROM b WHERE x <= $n)",
    "SELECT COUNT(*), SUM(id) FROM a WHERE id <= $n AND NOT EXISTS (SELECT * FROM b WHERE b.id = a.x AND b.x <= $n)",
    "SELECT COUNT(*), SUM(x) FROM (SELECT x FROM a WHERE id <= $n UNION SELECT x FROM b WHERE id <= $n) united",
    "SELECT x % 1000 AS bucket, COUNT(DISTINCT x DIV 7) FROM a WHERE id <= $n GROUP BY bucket ORDER BY 2, 1 LIMIT 5",
    "SELECT a.id, b.x FROM a LEFT JOIN b ON a.x = b.id ORDER BY a.name LIMIT $n, 5",
    "SELECT a.id, b.id FROM a JOIN b ON a.name = b.name WHERE b.x <= $n ORDER BY a.id, b.id LIMIT 1000, 5",
    "SELECT a.id, b.id FROM a JOIN b ON a.x = b.id WHERE b.x <= $n ORDER BY a.id LIMIT 20",
    "SELECT a.id, b.x FROM a JOIN b ON a.x = b.id WHERE a.id <= $n",
    "SELECT id, name, REPEAT('x', 100) FROM a ORDER BY name LIMIT $n, 2000",
    "SELECT x DIV 3, COUNT(*), SUM(id), MAX(name) FROM b GROUP BY 1 ORDER BY 1 LIMIT $n, 500",
    "SELECT DISTINCT LEFT(name, 4) FROM b WHERE id <= $n ORDER BY 1",
];
const ROW_COUNTS: [&str; 7] = ["1900", "2100", "9000", "31000", "49000", "51000", "100000"];

/// `x` is a permutation of the ids, so that a join on it crosses shards.
fn fill_table(client: &mut Client, table: &str, multiplier: usize, condition: &str) {
    client
        .run(format!("CREATE TABLE {table} (id INT PRIMARY KEY, x INT NOT NULL, name CHAR(32) NOT NULL, KEY (name))"));
    client.run(format!(
        "INSERT INTO {table} WITH RECURSIVE digits (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM digits WHERE n < 399) \
         SELECT id, id * {multiplier} % {ROW_COUNT} + 1, MD5(id) \
         FROM (SELECT high.n * 400 + low.n + 1 AS id FROM digits high, digits low) ids \
         WHERE id <= {ROW_COUNT} AND {condition} ORDER BY id"
    ));
}

#[test]
fn large_tables_match_one_server() {
    let mut bed = Setup { servers: Servers::Shared(3), jitter: Some(0), ..Setup::default() }.without_proxy();
    for (table, multiplier) in [("a", 7919), ("b", 4999)] {
        fill_table(&mut bed.reference(), table, multiplier, "TRUE");
        for (shard, node) in NODES.iter().enumerate() {
            fill_table(&mut bed.node(node), table, multiplier, &format!("id % 4 = {shard}"));
        }
    }
    for mut client in [bed.reference(), bed.node("dn0")] {
        fill_table(&mut client, "c", 313, "TRUE");
    }
    bed.serve(
        "[schemas.shop.tables]
         a = { nodes = ['dn$0-3'], key = 'id', plugin = 'mod' }
         b = { nodes = ['dn$0-3'], key = 'id', plugin = 'mod' }",
    );
    let whole_join = bed.same_as("SELECT COUNT(*) FROM a JOIN b ON a.x = b.id", Order::Exact, Detail::Values);
    assert_eq!(whole_join.into_result().unwrap().text(), [[ROW_COUNT.to_string()]]);

    let random = &mut StdRng::seed_from_u64(super::get_seeds().start);
    for template in QUERIES {
        let mut sql = template.to_string();
        while sql.contains("$n") {
            sql = sql.replacen("$n", ROW_COUNTS.choose(random).expect("a row count"), 1);
        }
        let order = if sql.contains("ORDER BY") { Order::Exact } else { Order::Any };
        bed.same_as(&sql, order, Detail::Values).into_result().expect(&sql);
    }
}
