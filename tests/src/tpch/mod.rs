//! The 22 query shapes of TPC-H, on data of our own with its proportions. 1,000 suppliers are scale 0.1.

use mysql_async::OptsBuilder;

use crate::{Backends, Client, NODES, SCHEMA, statements};

/// Each table's shard key. The others have a copy on every node.
const KEYS: [(&str, &str); 6] = [
    ("supplier", "s_suppkey"),
    ("part", "p_partkey"),
    ("partsupp", "ps_partkey"),
    ("customer", "c_custkey"),
    ("orders", "o_orderkey"),
    ("lineitem", "l_orderkey"),
];
const COPIED: [&str; 2] = ["nation", "region"];

pub fn queries() -> Vec<String> {
    statements(include_str!("queries.sql"))
}

pub fn toml() -> String {
    let table = |name: &str, rule: &str| format!("[schemas.{SCHEMA}.tables.{name}]\nnodes = {NODES:?}\n{rule}\n");
    let sharded = KEYS.map(|(name, key)| table(name, &format!("key = '{key}'\nplugin = 'mod'")));
    sharded.concat() + &COPIED.map(|name| table(name, "global = true")).concat()
}

/// Makes and fills the tables on a plain database, and on the nodes before a proxy serves them.
pub fn load(plain: OptsBuilder, backends: &Backends, suppliers: u32) {
    fill(plain, suppliers, |_| "TRUE".into());
    for (shard, node) in NODES.iter().enumerate() {
        fill(backends.node_opts(node), suppliers, |key| format!("{key} % {} = {shard}", NODES.len()));
    }
}

/// `share` gives the condition on a key for the rows that this database holds.
fn fill(database: OptsBuilder, suppliers: u32, share: impl Fn(&str) -> String) {
    let script = [include_str!("schema.sql"), include_str!("data.sql")].concat();
    let script = KEYS.iter().fold(script, |script, (_, key)| script.replace(&format!("{{{key}}}"), &share(key)));
    let mut database = Client::connect(database);
    for sql in statements(&script.replace("{suppliers}", &suppliers.to_string())) {
        database.run(sql);
    }
}
