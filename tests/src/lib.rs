//! The end-to-end harness: a real proxy on real servers, beside a plain database that gives the expected answers.
//!
//! Calls block and panic on failure, so a test is a plain `#[test]` and uses threads for concurrent clients.
//!
//! ```text
//! let bed = Bed::new(r#"
//!     [schemas.shop.tables]
//!     orders = { nodes = ["dn0", "dn1"], key = "id", plugin = "mod", properties = { count = 2 } }
//! "#);
//! bed.load("CREATE TABLE orders (id INT PRIMARY KEY)");
//! bed.same("INSERT INTO orders VALUES (1), (2), (3)");
//! bed.same("SELECT id FROM orders ORDER BY id DESC");
//! assert_eq!(bed.node("dn1").column("SELECT id FROM orders"), ["1", "3"]);
//! ```

mod answer;
mod authority;
mod backends;
mod bed;
mod cable;
mod client;
mod compare;
pub mod config;
pub mod conformance;
mod http;
pub mod memory;
pub mod operations;
mod pair;
mod proxy;
mod raw;
mod replicated;
pub mod sysbench;
pub mod tpch;
mod wiretap;

pub use answer::{Answer, Column, Failure, Reply, Row};
pub use authority::{Authority, Issued};
pub use backends::{Backends, NODES, Servers, create_database, install};
pub use bed::{Bed, Setup};
pub use cable::Cable;
pub use client::{Client, runtime};
pub use compare::{Detail, Order, difference};
pub use http::{Http, Page};
pub use pair::{Pair, statements};
pub use proxy::{ADMIN, APP, Account, Output, Proxy, SCHEMA, Thresholds, run, shardcat};
pub use raw::Raw;
pub use replicated::Replicated;
pub use wiretap::{Armed, Heard, Held, Moment, Trigger, Wiretap};

/// How long anything may take before it counts as hung.
pub const TEST_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(120);
