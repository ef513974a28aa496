//! The servers, the proxy and the tables that schedules run on.

use std::time::{Duration, Instant};

use mysql_async::OptsBuilder;
use shardcat_tests::{Bed, Client, Detail, NODES, Order, Servers, Setup, TEST_TIMEOUT, Wiretap, difference};

use super::model::{INITIAL_KEYS, KEYS, Table, get_link};
use super::sessions::Sessions;

const SERVER_COUNT: usize = 3;
/// With one worker, a request that has been answered shows that the worker had the time to start the earlier ones.
const CONFIG: &str = r#"
    server.workers = 1
    [schemas.shop.tables]
    account = { nodes = ["dn$0-3"], key = "id", plugin = "mod" }
    payment = { nodes = ["dn$0-3"], key = "id", plugin = "mod" }
    ticket = { nodes = ["dn$0-3"], key = "link", plugin = "mod" }
    stock = { nodes = ["dn$0-3"], global = true }
"#;
/// No lock wait may end by timeout, and no server is killed.
const SERVER_OPTIONS: [&str; 3] =
    ["--innodb-lock-wait-timeout=600", "--innodb-flush-log-at-trx-commit=0", "--sync-binlog=0"];

pub struct Fixture {
    pub wiretap: Wiretap,
    /// An autocommit session on each side.
    pub reference_client: Client,
    pub proxy_client: Client,
    admin: Client,
    nodes: Vec<Client>,
    /// An open snapshot on each server keeps deleted records from being purged. Every key then has a record in every
    /// table, so a gap lock covers the same keys on both sides, whenever the purge thread runs.
    _purge_blockers: Vec<Client>,
    bed: Bed,
}

impl Fixture {
    pub fn start() -> Self {
        let servers = Servers::Private(SERVER_COUNT);
        let mut bed =
            Setup { servers, options: &SERVER_OPTIONS, private_reference: true, ..Setup::default() }.without_proxy();
        let wiretap = Wiretap::new(&bed.backends, SERVER_COUNT);
        bed.serve(&(wiretap.toml() + CONFIG));
        for table in Table::ALL {
            bed.load(&format!("CREATE TABLE {table} (id INT PRIMARY KEY, link INT NOT NULL, n INT)"));
        }
        bed.load("CREATE VIEW account_view AS SELECT * FROM account;\nCREATE TABLE untouched (id INT PRIMARY KEY)");
        let mut purge_blockers: Vec<_> =
            list_servers(&bed).into_iter().chain([bed.reference_opts()]).map(Client::connect).collect();
        for client in &mut purge_blockers {
            client.run("START TRANSACTION WITH CONSISTENT SNAPSHOT");
        }
        let mut fixture = Self {
            wiretap,
            reference_client: bed.reference(),
            proxy_client: bed.client(),
            admin: bed.admin(),
            nodes: NODES.iter().map(|node| bed.node(node)).collect(),
            _purge_blockers: purge_blockers,
            bed,
        };
        fixture
            .replace_rows(&Table::ALL, &KEYS, |table, key, node| table == Table::Ticket || is_stored(table, key, node));
        fixture
    }

    /// Gives the tables their initial rows. It waits for any lock that an earlier schedule has left.
    pub fn reset_tables(&mut self, tables: &[Table]) {
        self.replace_rows(tables, &INITIAL_KEYS, is_stored);
    }

    fn replace_rows(&mut self, tables: &[Table], keys: &[u32], is_stored: fn(Table, u32, usize) -> bool) {
        let nodes = self.nodes.iter_mut().enumerate().map(|(index, client)| (Some(index), client));
        for (node, client) in nodes.chain([(None, &mut self.reference_client)]) {
            let mut script = String::from("BEGIN;");
            for &table in tables {
                let stored = keys.iter().filter(|&&key| node.is_none_or(|node| is_stored(table, key, node)));
                let rows: Vec<_> = stored.map(|&key| format!("({key}, {}, {})", get_link(key), key / 100)).collect();
                if !rows.is_empty() {
                    script += &format!("DELETE FROM {table}; INSERT INTO {table} VALUES {};", rows.join(", "));
                }
            }
            client.run(script + "COMMIT");
        }
    }

    /// The sessions on the plain server, and those on the proxy.
    pub fn open_sessions(&self, count: usize) -> [Sessions; 2] {
        let reference = self.bed.reference_opts();
        [
            Sessions::open(reference.clone(), vec![reference], count),
            Sessions::open(self.bed.proxy().opts(), list_servers(&self.bed), count),
        ]
    }

    /// Waits until recovery has left no prepared branch, and closed connections have released their locks.
    pub fn wait_for_recovery(&mut self, tables: &[Table]) {
        let deadline = Instant::now() + TEST_TIMEOUT;
        for (index, node) in self.nodes.iter_mut().enumerate() {
            while !node.rows("XA RECOVER").is_empty() {
                assert!(Instant::now() < deadline, "a branch is still prepared on {}", NODES[index]);
                std::thread::sleep(Duration::from_millis(5));
            }
            for table in tables.iter().filter(|&&table| table != Table::Note || index == 0) {
                node.run(format!("SELECT id FROM {table} FOR UPDATE"));
            }
        }
    }

    /// Describes how the committed rows differ from the plain server's, or what VERIFY finds.
    pub fn compare_contents(&mut self, tables: &[Table]) -> Option<String> {
        tables.iter().find_map(|&table| {
            let sql = format!("SELECT * FROM {table}");
            let (expected, actual) = (self.reference_client.ask(&sql), self.proxy_client.ask(&sql));
            if let Some(found) = difference(&expected, &actual, Order::Any, Detail::Values) {
                return Some(format!("the final contents of {table}: {found}"));
            }
            let reports = (table != Table::Note).then(|| self.admin.rows(format!("VERIFY TABLE {table}")))?;
            (reports[0][2..4] != ["0", "0"]).then(|| format!("VERIFY TABLE {table} reports {reports:?}"))
        })
    }
}

fn list_servers(bed: &Bed) -> Vec<OptsBuilder> {
    (0..SERVER_COUNT).map(|group| bed.backends.server_opts(group)).collect()
}

fn is_stored(table: Table, key: u32, node: usize) -> bool {
    match table {
        Table::Account | Table::Payment => key as usize % NODES.len() == node,
        Table::Ticket => get_link(key) as usize % NODES.len() == node,
        Table::Stock => true,
        Table::Note => node == 0,
    }
}
