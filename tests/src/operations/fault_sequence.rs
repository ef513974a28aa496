//! Three proxies under load, through one fault after another.

use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::load::Lap;
use super::{Fleet, Load, Site};
use crate::Client;

pub struct FaultSequence {
    /// Each is a reader and a writer.
    pub clients_per_proxy: usize,
    pub reload_count: usize,
    /// How long each fault lasts.
    pub outage: Duration,
}

pub struct FaultReport {
    pub fault: String,
    pub recovery_time: Duration,
    /// The clients' statements from the previous report to the end of this fault.
    pub statements: Lap,
    /// The primary was down, so writes had to fail.
    pub had_no_primary: bool,
}

impl FaultSequence {
    /// Panics if an acknowledged write is lost, or a write reaches a former primary.
    pub fn run(self) -> Vec<FaultReport> {
        let Self { clients_per_proxy: clients, reload_count: reloads, outage } = self;
        let mut site = Site::without_proxy();
        let mut fleet = Fleet::start(&site.bed, &site.toml(""));
        let mut admins = [0, 1, 2].map(|proxy| fleet.admin(proxy));
        admins.iter_mut().for_each(|admin| site.wait_for_readers(admin, [1, 2]));
        let load = Load::start((0..3 * clients).map(|client| fleet.proxies[client % 3].opts()));
        let mut reports = Vec::new();
        let mut report = |fault: &str, recovery_time: Duration, had_no_primary: bool| {
            reports.push(FaultReport { fault: fault.into(), recovery_time, statements: load.lap(), had_no_primary });
        };
        let signal = |site: &mut Site, server: usize, signal| {
            site.group.servers[server].process().unwrap().signal(signal).unwrap()
        };

        let mut slowest = Duration::ZERO;
        for round in 1..=reloads {
            let toml =
                site.toml(&format!("max_connections = {}\n[users.user{round}]\npassword = 'secret'", 20 + round % 2));
            fleet.write(&site.bed, round % 3, &toml);
            let began = Instant::now();
            admins[round % 3].run("RELOAD");
            let login =
                |proxy: usize| fleet.proxies[proxy].opts().user(Some(format!("user{round}"))).pass(Some("secret"));
            fleet.everywhere("the reload has arrived", |proxy| Client::try_connect(login(proxy)).is_ok());
            slowest = slowest.max(began.elapsed());
        }
        report(&format!("{reloads} reloads"), slowest, false);

        fleet.etcd.kill();
        sleep(outage);
        load.wait_for_all();
        admins[0].error("BLOCK 'SELECT a FROM b'");
        fleet.etcd.restart().unwrap();
        admins[0].run("BLOCK 'SELECT a FROM b'");
        let recovery = fleet.everywhere("a block arrives", |proxy| !admins[proxy].rows("SHOW BLOCKS").is_empty());
        report("etcd stopped", recovery, false);

        site.group.servers[2].kill();
        let recovery = load.wait_for_all();
        sleep(outage);
        report("a replica killed", recovery, false);
        site.group.servers[2].restart().unwrap();
        site.group.follow(2, 0);
        load.pause_for(|| site.catch_up(0, [2]));
        admins.iter_mut().for_each(|admin| site.wait_for_readers(admin, [2]));

        signal(&mut site, 2, Signal::STOP);
        let recovery = fleet.everywhere("it is down", |proxy| site.state(&mut admins[proxy], 2)["health"] == "down");
        let recovery = recovery + load.wait_for_all();
        sleep(outage);
        signal(&mut site, 2, Signal::CONT);
        report("a replica frozen", recovery, false);
        load.pause_for(|| site.catch_up(0, [1, 2]));
        admins.iter_mut().for_each(|admin| site.wait_for_readers(admin, [2]));

        let began = Instant::now();
        site.switch(&mut admins[0], 1);
        report("a planned switch", began.elapsed(), false);
        admins.iter_mut().for_each(|admin| site.wait_for_readers(admin, [0, 2]));
        site.assert_has(1, &load.acknowledged());

        site.group.servers[1].kill();
        sleep(outage);
        site.group.promote(2);
        let recovery = load.wait_for_all();
        report("the primary killed, and a replica promoted", recovery, true);

        // The old primary comes back writable, as a careless restart would leave it.
        site.group.servers[1].restart().unwrap();
        site.server(1).run("SET GLOBAL read_only = 0");
        let (position, known) = (site.group.position(1), load.acknowledged().len());
        admins.iter_mut().for_each(|admin| site.wait_for(admin, 1, "health", "up"));
        sleep(outage);
        report("the old primary back", load.wait_for_all(), false);
        assert_eq!(site.group.position(1), position, "a write landed on the old primary");
        site.assert_has(2, &load.acknowledged()[known..]);
        reports
    }
}
