//! A primary and two replicas, with real replication by GTID.

use std::net::SocketAddr;
use std::sync::{LazyLock, Mutex};
use std::thread;

use shardcat_testbed::{Flavor, Server, USER, random_password};

use crate::backends::{install, start_server};
use crate::{Client, TEST_TIMEOUT};

const SIZE: usize = 3;
/// The proxy's account. It is not exempt from `read_only`.
const ACCOUNT: &str = "proxy";
static PASSWORD: LazyLock<String> = LazyLock::new(random_password);
/// Starting servers is slow, so a test that passes leaves its own to the next.
static SPARE: Mutex<Vec<Vec<Server>>> = Mutex::new(Vec::new());

/// Server 0 begins as the primary. A server that restarts is read-only, and does not replicate until it is told to.
pub struct Replicated {
    pub servers: Vec<Server>,
}

fn by_flavor<T>(mariadb: T, mysql: T) -> T {
    if install().flavor == Flavor::MariaDb { mariadb } else { mysql }
}

fn start(index: usize) -> Server {
    let id = format!("--server-id={}", index + 1);
    let common = [&*id, "--log-bin=binlog", "--relay-log=relay", "--sync-binlog=0", "--read-only"];
    let own: &[&str] = by_flavor(
        &["--log-slave-updates", "--skip-slave-start", "--binlog-format=ROW"],
        &["--gtid-mode=ON", "--enforce-gtid-consistency", "--skip-replica-start"],
    );
    let server = start_server(install(), &[&common, own].concat());
    let account = format!("{ACCOUNT}@'127.0.0.1'");
    Client::connect(server.opts()).run(format!(
        "SET sql_log_bin = 0; CREATE USER {account} IDENTIFIED BY '{}'; \
         GRANT SELECT, INSERT, UPDATE, DELETE, CREATE, DROP, ALTER, INDEX, EXECUTE, PROCESS, {} ON *.* TO {account}",
        *PASSWORD,
        by_flavor("SLAVE MONITOR, BINLOG MONITOR", "REPLICATION CLIENT, XA_RECOVER_ADMIN"),
    ));
    server
}

impl Default for Replicated {
    fn default() -> Self {
        let start_all = || {
            let starts = Vec::from_iter((0..SIZE).map(|index| thread::spawn(move || start(index))));
            starts.into_iter().map(|start| start.join().expect("a server")).collect()
        };
        let spare = SPARE.lock().unwrap().pop();
        let mut group = Self { servers: spare.unwrap_or_else(start_all) };
        for index in 0..SIZE {
            if group.servers[index].process().is_none() {
                group.servers[index].restart().expect("a server");
            }
            group.client(index).run("STOP REPLICA; RESET REPLICA ALL");
        }
        // What earlier tests wrote is in other databases, so the servers can start afresh from no history.
        for index in 0..SIZE {
            let forget = by_flavor("RESET MASTER; SET GLOBAL gtid_slave_pos = ''", "RESET BINARY LOGS AND GTIDS");
            group.client(index).run(forget);
        }
        group.promote(0);
        (1..SIZE).for_each(|replica| group.follow(replica, 0));
        group
    }
}

impl Replicated {
    pub fn address(&self, index: usize) -> SocketAddr {
        self.servers[index].address()
    }

    /// A direct connection, with all privileges.
    #[track_caller]
    pub fn client(&self, index: usize) -> Client {
        Client::connect(self.servers[index].opts())
    }

    /// The `user` and `password` of a group.
    pub fn account(&self) -> String {
        format!("user = '{ACCOUNT}'\npassword = '{}'\n", *PASSWORD)
    }

    pub fn follow(&self, replica: usize, primary: usize) {
        let (port, password) = (self.address(primary).port(), self.servers[primary].password());
        let login = format!(
            "SOURCE_HOST = '127.0.0.1', SOURCE_PORT = {port}, SOURCE_USER = '{USER}', SOURCE_PASSWORD = '{password}', \
             SOURCE_CONNECT_RETRY = 1"
        );
        let change = by_flavor(
            format!(
                "SET GLOBAL gtid_slave_pos = @@gtid_current_pos; CHANGE MASTER TO {}, MASTER_USE_GTID = slave_pos",
                login.replace("SOURCE_", "MASTER_")
            ),
            format!("CHANGE REPLICATION SOURCE TO {login}, SOURCE_AUTO_POSITION = 1, GET_SOURCE_PUBLIC_KEY = 1"),
        );
        self.client(replica).run(format!("SET GLOBAL read_only = 1; STOP REPLICA; {change}; START REPLICA"));
    }

    /// What it has not applied yet is lost.
    pub fn promote(&self, index: usize) {
        self.client(index).run("STOP REPLICA; RESET REPLICA ALL; SET GLOBAL read_only = 0");
    }

    /// What a server has applied, for [`Self::wait_for`].
    pub fn position(&self, index: usize) -> String {
        self.client(index).value(by_flavor("SELECT @@gtid_binlog_pos", "SELECT @@GLOBAL.gtid_executed"))
    }

    #[track_caller]
    pub fn wait_for(&self, replica: usize, position: &str) {
        let wait = by_flavor("MASTER_GTID_WAIT", "WAIT_FOR_EXECUTED_GTID_SET");
        let mut client = self.client(replica);
        let outcome = client.value(format!("SELECT {wait}('{position}', {})", TEST_TIMEOUT.as_secs() / 2));
        assert_eq!(outcome, "0", "replica {replica} lacks {position}: {:?}", client.rows("SHOW REPLICA STATUS"));
    }
}

impl Drop for Replicated {
    fn drop(&mut self) {
        if !thread::panicking() {
            SPARE.lock().unwrap().push(std::mem::take(&mut self.servers));
        }
    }
}
