//! The demo's layout and its invented rows.

use std::net::SocketAddr;

use anyhow::Result;
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, OptsBuilder};
use shardcat_testbed::Server;

use super::USER;

pub const SCHEMA: &str = "shop";
pub const ORDERS: usize = 200;
const CUSTOMERS: usize = 40;

/// Server 0 holds the first two databases, and server 1 the others.
pub async fn create_nodes(servers: &[Server; 2]) -> Result<()> {
    for node in 0..4 {
        let mut connection = Conn::new(servers[node / 2].opts()).await?;
        connection.query_drop(format!("CREATE DATABASE {SCHEMA}_{node}")).await?;
        connection.disconnect().await?;
    }
    Ok(())
}

pub fn config(servers: &[Server; 2], clients: SocketAddr, admin: SocketAddr, password: &str) -> String {
    let [first, second] = servers.each_ref().map(|server| {
        let (address, user, password) = (server.address(), shardcat_testbed::USER, server.password());
        format!(r#"{{ primary = "{address}", user = "{user}", password = "{password}" }}"#)
    });
    format!(
        r#"[server]
listen = "{clients}"
admin_listen = "{admin}"
state_dir = "state"

[users.{USER}]
password = "{password}"
admin = true

[groups]
first = {first}
second = {second}

[nodes]
dn0 = {{ group = "first", database = "{SCHEMA}_0" }}
dn1 = {{ group = "first", database = "{SCHEMA}_1" }}
dn2 = {{ group = "second", database = "{SCHEMA}_2" }}
dn3 = {{ group = "second", database = "{SCHEMA}_3" }}

[schemas.{SCHEMA}]
default_node = "dn0"

[schemas.{SCHEMA}.tables]
customers = {{ nodes = ["dn0", "dn1", "dn2", "dn3"], key = "id", plugin = "mod" }}
orders = {{ nodes = ["dn0", "dn1", "dn2", "dn3"], key = "id", plugin = "mod", properties = {{ count = 2 }} }}
products = {{ nodes = ["dn0", "dn1", "dn2", "dn3"], global = true }}
"#
    )
}

/// Goes through the proxy, as an application would.
pub async fn fill(proxy: OptsBuilder) -> Result<()> {
    const CITIES: [&str; 5] = ["Hangzhou", "Lisbon", "Nairobi", "Oslo", "Quito"];
    const PRODUCTS: [(&str, usize); 4] = [("kettle", 35), ("lamp", 48), ("rug", 120), ("teapot", 22)];
    let products = values(PRODUCTS.len(), |id| format!("'{}', {}", PRODUCTS[id - 1].0, PRODUCTS[id - 1].1));
    let customers = values(CUSTOMERS, |id| format!("'Customer {id}', '{}'", CITIES[id % CITIES.len()]));
    let orders = values(ORDERS, |id| {
        let (product, quantity) = (id / 3 % PRODUCTS.len(), id % 5 + 1);
        format!("{}, {}, {}", id * 7 % CUSTOMERS + 1, product + 1, PRODUCTS[product].1 * quantity)
    });
    let mut connection = Conn::new(proxy.db_name(Some(SCHEMA))).await?;
    for sql in [
        "CREATE TABLE products (id INT PRIMARY KEY, name VARCHAR(40) NOT NULL, price DECIMAL(8,2) NOT NULL)",
        "CREATE TABLE customers (id INT PRIMARY KEY, name VARCHAR(40) NOT NULL, city VARCHAR(40) NOT NULL)",
        "CREATE TABLE orders (id BIGINT PRIMARY KEY, customer_id INT, product_id INT, total DECIMAL(10,2) NOT NULL)",
        &format!("INSERT INTO products (id, name, price) VALUES {products}"),
        &format!("INSERT INTO customers (id, name, city) VALUES {customers}"),
        &format!("INSERT INTO orders (id, customer_id, product_id, total) VALUES {orders}"),
    ] {
        connection.query_drop(sql).await?;
    }
    Ok(connection.disconnect().await?)
}

/// Rows with the ids 1 to `count`.
fn values(count: usize, other_columns: impl Fn(usize) -> String) -> String {
    (1..=count).map(|id| format!("({id}, {})", other_columns(id))).collect::<Vec<_>>().join(", ")
}
