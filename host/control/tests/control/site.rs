//! Two nodes, `a` and `b`, each in a group of its own.

use std::sync::Arc;
use std::time::{Duration, Instant};

use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Row};
use shardcat_catalog::Catalog;
use shardcat_config::Config;
use shardcat_control::Control;
use shardcat_testbed::{Install, Scratch, Server, USER};

const PATIENCE: Duration = Duration::from_secs(60);

pub fn server() -> Server {
    Server::start(&Install::for_tests().unwrap(), &["--default-time-zone=+08:00"]).unwrap()
}

/// `tables` are those of the schema `shop`, whose default node is `a`.
pub fn config(scratch: &Scratch, servers: [&Server; 2], tables: &str) -> Config {
    let mut toml = format!(
        "[server]\nstate_dir = '{}'\n[users.app]\npassword = 'secret'\nschemas = ['shop']\n\
         [schemas.shop]\ndefault_node = 'a'\n[schemas.shop.tables]\n{tables}\n",
        scratch.path().join("state").display()
    );
    for (name, server) in ["a", "b"].into_iter().zip(servers) {
        let (address, password) = (server.address(), server.password());
        toml += &format!("[groups.{name}]\nprimary = '{address}'\nuser = '{USER}'\npassword = '{password}'\n");
        toml += &format!("[nodes.{name}]\ngroup = '{name}'\ndatabase = '{name}'\n");
    }
    shardcat_config::load(&scratch.write("shardcat.toml", toml).unwrap()).unwrap().config
}

/// Returns the last statement's rows, with the cells of each joined by spaces.
pub async fn run(server: &Server, script: &str) -> Vec<String> {
    let mut conn = Conn::new(server.opts()).await.unwrap();
    let mut rows: Vec<Row> = Vec::new();
    for statement in script.split(';') {
        rows = conn.query(statement).await.unwrap_or_else(|error| panic!("{statement}: {error}"));
    }
    conn.disconnect().await.unwrap();
    let cell = |row: &Row, at| {
        row.get::<Option<Vec<u8>>, _>(at).unwrap().map_or("NULL".into(), |it| it.escape_ascii().to_string())
    };
    rows.iter().map(|row| (0..row.len()).map(|at| cell(row, at)).collect::<Vec<_>>().join(" ")).collect()
}

pub async fn eventually(control: &Arc<Control>, holds: impl Fn(&Catalog) -> bool) {
    let began = Instant::now();
    while !holds(&control.catalog()) {
        assert!(began.elapsed() < PATIENCE, "the catalog did not follow: {:#?}", control.catalog().schemas);
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

/// Both nodes on one server.
pub struct Site {
    pub server: Server,
    scratch: Scratch,
}

impl Site {
    /// Runs `create` in both databases.
    pub async fn new(create: &str) -> Self {
        let server = server();
        for node in ["a", "b"] {
            run(&server, &format!("CREATE DATABASE {node}; USE {node}; {create}")).await;
        }
        Self { server, scratch: Scratch::new().unwrap() }
    }

    pub async fn run(&self, script: &str) -> Vec<String> {
        run(&self.server, script).await
    }

    pub async fn start(&self, tables: &str) -> Arc<Control> {
        Control::start(config(&self.scratch, [&self.server; 2], tables)).await.unwrap()
    }
}

/// Each row of an admin statement's answer, with its cells joined by spaces.
pub async fn admin(control: &Arc<Control>, statement: &str) -> Vec<String> {
    let rows = control.admin("admin", statement).await.unwrap().rows;
    rows.into_iter().map(|row| Vec::from_iter(row.into_iter().flatten()).join(" ").trim().to_owned()).collect()
}

pub fn is_misplaced(catalog: &Catalog, table: &str) -> bool {
    catalog.table("shop", table).unwrap().misplaced
}
