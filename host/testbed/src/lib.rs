//! Throwaway MariaDB and MySQL servers for the demo and the tests.
//!
//! A server reads no option file, listens on loopback and keeps its data in a temporary folder, so it shares nothing
//! with a server that the user runs. Every call here blocks.
//!
//! ```no_run
//! # async fn example() -> anyhow::Result<()> {
//! use shardcat_testbed::{Install, Server};
//!
//! let server = Server::start(&Install::for_tests()?, &[])?;
//! let connection = mysql_async::Conn::new(server.opts()).await?;
//! # Ok(()) }
//! ```

mod cache;
mod etcd;
mod fetch;
mod install;
mod redis;
mod scratch;
mod server;
mod template;

pub use etcd::Etcd;
pub use fetch::locate_mariadb_tests;
pub use install::{Flavor, Install, find_program};
pub use redis::Redis;
pub use scratch::{Process, Scratch, output_of};
pub use server::{Server, USER, client_opts, free_port, is_free, random_password};
