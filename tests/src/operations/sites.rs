//! What these tests stand on: a group with replicas, and proxies that share an etcd.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;

use crate::config::write_toml;
use crate::{Bed, Cable, Client, Proxy, Replicated, Setup};
use shardcat_testbed::{Etcd, Scratch};

use super::{READ, TABLES, record, wait_until};

/// The group `g0`, with `dn0` and `dn1`, has three servers. On each, [`READ`] gives that server's index.
pub struct Site {
    pub bed: Bed,
    pub group: Replicated,
}

impl Site {
    /// `toml` goes on in the group's section.
    pub fn serve(toml: &str) -> Self {
        let mut site = Self::without_proxy();
        site.bed.serve(&site.toml(toml));
        site.wait_for_readers(&mut site.bed.admin(), [1, 2]);
        site
    }

    pub fn without_proxy() -> Self {
        let site = Self { bed: Setup::default().without_proxy(), group: Replicated::default() };
        site.group.client(0).run(site.bed.backends.expand("CREATE DATABASE {dn0}; CREATE DATABASE {dn1}"));
        site.server(0).run(TABLES);
        site.catch_up(0, [1, 2]);
        for replica in [1, 2] {
            site.server(replica).run(format!("SET sql_log_bin = 0; UPDATE place SET server = {replica}"));
        }
        site
    }

    pub fn toml(&self, more: &str) -> String {
        self.toml_with("['{1}', '{2}']", more)
    }

    /// In `replicas`, `{1}` stands for the address of server 1.
    pub fn toml_with(&self, replicas: &str, more: &str) -> String {
        self.expand(&format!("[groups.g0]\nprimary = '{{0}}'\nreplicas = {replicas}\n{}{more}", self.group.account()))
    }

    pub fn expand(&self, text: &str) -> String {
        (0..3).fold(text.into(), |text, at| text.replace(&format!("{{{at}}}"), &self.group.address(at).to_string()))
    }

    /// A direct connection to `dn0`.
    #[track_caller]
    pub fn server(&self, index: usize) -> Client {
        Client::connect(self.group.servers[index].opts().db_name(Some(self.bed.backends.database("dn0"))))
    }

    #[track_caller]
    pub fn catch_up<const N: usize>(&self, primary: usize, replicas: [usize; N]) {
        let position = self.group.position(primary);
        for replica in replicas {
            self.group.wait_for(replica, &position);
        }
    }

    /// A planned switch through the proxy, as docs/operations.md describes it.
    #[track_caller]
    pub fn switch(&self, admin: &mut Client, new: usize) {
        self.server(new).run("SET GLOBAL read_only = 0");
        admin.run(format!("SWITCH PRIMARY g0 TO '{}'", self.group.address(new)));
        self.gather_round(new);
    }

    /// Promotes a server, and makes the others its replicas.
    pub fn gather_round(&self, new: usize) {
        self.group.promote(new);
        (0..3).filter(|server| *server != new).for_each(|server| self.group.follow(server, new));
    }

    #[track_caller]
    pub fn assert_has(&self, server: usize, ids: &[u64]) {
        let stored = BTreeSet::from_iter(self.server(server).column("SELECT id FROM events"));
        assert!(!ids.is_empty());
        assert_eq!(ids.iter().find(|id| !stored.contains(&id.to_string())), None, "an acknowledged write is lost");
    }

    /// Its row in `SHOW SERVERS`.
    #[track_caller]
    pub fn state(&self, admin: &mut Client, index: usize) -> BTreeMap<String, String> {
        record(admin, "SHOW SERVERS", "server", &self.group.address(index).to_string())
    }

    #[track_caller]
    pub fn wait_for(&self, admin: &mut Client, index: usize, column: &str, value: &str) {
        wait_until(&format!("server {index} has {column} {value}"), || self.state(admin, index)[column] == value);
    }

    #[track_caller]
    pub fn wait_for_readers<const N: usize>(&self, admin: &mut Client, replicas: [usize; N]) {
        for replica in replicas {
            self.wait_for(admin, replica, "reads", "yes");
        }
    }
}

/// How many of 200 reads each server answers.
#[track_caller]
pub fn shares(client: &mut Client) -> [usize; 3] {
    let mut counts = [0; 3];
    for _ in 0..200 {
        counts[client.value(READ).parse::<usize>().unwrap()] += 1;
    }
    counts
}

/// Waits until these servers share the reads, and no other has any.
#[track_caller]
pub fn wait_for_shares(client: &mut Client, servers: &[usize]) {
    wait_until(&format!("servers {servers:?} are read"), || {
        shares(client).iter().enumerate().all(|(server, count)| (*count > 0) == servers.contains(&server))
    });
}

/// Three proxies. The last reaches etcd through the cable.
pub struct Fleet {
    pub proxies: Vec<Proxy>,
    pub folders: [Scratch; 3],
    pub cable: Cable,
    pub etcd: Etcd,
}

impl Fleet {
    pub fn start(bed: &Bed, toml: &str) -> Self {
        let etcd = Etcd::start().unwrap();
        let folders = [(); 3].map(|()| Scratch::new().unwrap());
        let mut fleet = Self { proxies: Vec::new(), folders, cable: Cable::to(etcd.address()), etcd };
        fleet.proxies = (0..3).map(|index| fleet.launch(bed, index, toml).unwrap()).collect();
        fleet
    }

    pub fn launch(&self, bed: &Bed, index: usize, toml: &str) -> anyhow::Result<Proxy> {
        Proxy::start(&self.folders[index], &self.write(bed, index, toml))
    }

    /// Writes one proxy's file.
    pub fn write(&self, bed: &Bed, index: usize, toml: &str) -> std::path::PathBuf {
        let etcd: SocketAddr = if index == 2 { self.cable.address } else { self.etcd.address() };
        write_toml(&self.folders[index], &bed.backends, &format!("fleet.etcd = ['{etcd}']\n{toml}"))
    }

    #[track_caller]
    pub fn client(&self, index: usize) -> Client {
        Client::connect(self.proxies[index].opts())
    }

    #[track_caller]
    pub fn admin(&self, index: usize) -> Client {
        Client::connect(self.proxies[index].admin_opts())
    }

    /// Returns how long the slowest took.
    #[track_caller]
    pub fn everywhere(&self, what: &str, mut holds: impl FnMut(usize) -> bool) -> std::time::Duration {
        wait_until(what, || (0..3).all(&mut holds))
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        for (index, proxy) in self.proxies.iter().enumerate().filter(|_| std::thread::panicking()) {
            eprintln!("--- the log of proxy {index} ---\n{}", proxy.process.log());
        }
    }
}
