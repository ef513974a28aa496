//! Two to four to three shards under load, through a kill in each phase. `SHARDCAT_RESHARD_ROWS` scales it.

use std::sync::RwLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use mysql_async::OptsBuilder;
use rand::random_range;
use shardcat_testbed::{Etcd, Scratch};
use shardcat_tests::config::write_toml;
use shardcat_tests::{Bed, Client, Moment, Proxy, Setup, Trigger, Wiretap};

use super::{assert_nothing_is_left, counts, fill, spread, statement, wait_for};

const WRITERS: u64 = 3;
const TOTALS: &str = "SELECT COUNT(*), SUM(balance) FROM accounts WHERE id > 0";
/// A statement of each phase, and whether the server gets it before the proxy dies.
const KILLS: [(Trigger, Moment); 7] = [
    (|_, sql| sql.starts_with("CREATE TRIGGER") && sql.contains("_update_"), Moment::After),
    (|_, sql| sql.starts_with("INSERT INTO") && sql.contains("_new_"), Moment::After),
    (|_, sql| sql.starts_with("DELETE FROM") && sql.contains("_new_"), Moment::After),
    (|_, sql| sql.contains("SUM(CAST(CONV("), Moment::Before),
    (|_, sql| sql.contains("_log_") && sql.ends_with("NOWAIT"), Moment::Before),
    (|_, sql| sql.starts_with("RENAME") && sql.contains("_old_"), Moment::Before),
    (|_, sql| sql.starts_with("DROP TABLE") && sql.contains("_old_"), Moment::After),
];

fn rows() -> u64 {
    std::env::var("SHARDCAT_RESHARD_ROWS").map_or(3000, |rows| rows.parse().expect("a number of rows"))
}

/// Clients, each of which repeats a request until a proxy acknowledges it.
struct Load {
    proxies: RwLock<Vec<OptsBuilder>>,
    /// Odd from just before a kill until the restart. Otherwise no request may fail.
    era: AtomicU64,
    stop: AtomicBool,
    longest_ms: AtomicU64,
    acknowledged: AtomicU64,
}

struct Session<'a> {
    load: &'a Load,
    number: u64,
    client: Option<(Client, u64)>,
}

impl Session<'_> {
    /// Gives the rows of the last statement.
    fn request(&mut self, statements: &[String]) -> Vec<Vec<String>> {
        let load = self.load;
        loop {
            let (era, began) = (load.era.load(Ordering::SeqCst), Instant::now());
            if era % 2 == 1 {
                assert!(!load.stop.load(Ordering::SeqCst), "the proxy never came back");
                sleep(Duration::from_millis(10));
                continue;
            }
            let mut attempt = || {
                if self.client.as_ref().is_none_or(|(_, since)| *since != era) {
                    let proxies = load.proxies.read().unwrap().clone();
                    self.client =
                        Some((Client::try_connect(proxies[self.number as usize % proxies.len()].clone())?, era));
                }
                let (client, _) = self.client.as_mut().unwrap();
                statements.iter().try_fold(Vec::new(), |_, sql| client.ask(sql).into_result().map(|reply| reply.text()))
            };
            match attempt() {
                Ok(rows) => {
                    load.longest_ms.fetch_max(began.elapsed().as_millis() as u64, Ordering::SeqCst);
                    return rows;
                }
                Err(failure) => assert!(load.era.load(Ordering::SeqCst) != era, "{statements:?}: {failure}"),
            }
        }
    }

    /// Each writer has rows of its own, and each request can be repeated, so the order on the reference is certain.
    fn write(&mut self, mut reference: Client) {
        let number = self.number;
        let own = |among: u64| random_range(0..among / WRITERS) * WRITERS + number + 1;
        while !self.load.stop.load(Ordering::SeqCst) {
            let (a, b, spare, value) = (own(rows()), own(rows()), own(90), random_range(0..1_000_000));
            let mut balance =
                |id| reference.value(format!("SELECT balance FROM accounts WHERE id = {id}")).parse::<i64>().unwrap();
            let set = |id, balance| format!("UPDATE accounts SET balance = {balance} WHERE id = {id}");
            let statements = match random_range(0..6) {
                0 | 1 if a != b => {
                    let read = format!("SELECT note FROM accounts WHERE id = {a}");
                    vec!["BEGIN".into(), read, set(a, balance(a) - 7), set(b, balance(b) + 7), "COMMIT".into()]
                }
                2 => vec!["BEGIN".into(), set(a, 0), "ROLLBACK".into()],
                3 => vec![format!("REPLACE INTO accounts VALUES (-{spare}, {value}, 1, 'new')")],
                4 => vec![format!("DELETE FROM accounts WHERE id = -{spare}")],
                _ => vec![format!("UPDATE accounts SET owner = {value}, note = 'changed' WHERE id = {a}")],
            };
            self.request(&statements);
            statements.iter().for_each(|sql| drop(reference.run(sql)));
            self.load.acknowledged.fetch_add(1, Ordering::SeqCst);
            sleep(Duration::from_millis(5));
        }
    }

    /// No row is ever seen twice or not at all. With several proxies a read may see half of a transfer.
    fn read(&mut self) {
        let is_alone = self.load.proxies.read().unwrap().len() == 1;
        while !self.load.stop.load(Ordering::SeqCst) {
            let first = random_range(1..=rows() - 999);
            let window = format!("SELECT COUNT(*) FROM accounts WHERE id BETWEEN {first} AND {first} + 999");
            assert_eq!(self.request(&[window]), [["1000"]]);
            if is_alone && rows() < 100_000 {
                assert_eq!(self.request(&[TOTALS.into()]), [[rows().to_string(), (rows() * 100).to_string()]]);
            }
            sleep(Duration::from_millis(20));
        }
    }
}

struct Stopper<'a>(&'a Load);

impl Drop for Stopper<'_> {
    fn drop(&mut self) {
        self.0.stop.store(true, Ordering::SeqCst);
    }
}

impl Load {
    /// Runs clients for as long as `work` takes, and says how long the slowest request did.
    fn during(reference: OptsBuilder, proxies: Vec<OptsBuilder>, work: impl FnOnce(&Self)) -> Duration {
        let (era, stop, longest_ms, acknowledged) = Default::default();
        let load = &Self { proxies: RwLock::new(proxies), era, stop, longest_ms, acknowledged };
        scope(|scope| {
            let _stopper = Stopper(load);
            for number in 0..WRITERS {
                let reference = Client::connect(reference.clone());
                scope.spawn(move || Session { load, number, client: None }.write(reference));
            }
            scope.spawn(|| Session { load, number: WRITERS, client: None }.read());
            work(load);
        });
        assert!(load.acknowledged.load(Ordering::SeqCst) > 0);
        Duration::from_millis(load.longest_ms.load(Ordering::SeqCst))
    }

    /// `kill` gives the proxies that serve afterwards.
    fn outage(&self, kill: impl FnOnce() -> Vec<OptsBuilder>) {
        self.era.fetch_add(1, Ordering::SeqCst);
        let proxies = kill();
        *self.proxies.write().unwrap() = proxies;
        self.era.fetch_add(1, Ordering::SeqCst);
    }
}

fn accounts(bed: &Bed) {
    bed.load(
        "CREATE TABLE accounts (id INT PRIMARY KEY, owner INT NOT NULL, balance BIGINT NOT NULL, note VARCHAR(99))",
    );
    fill(&mut [bed.client(), bed.reference()], "accounts", rows(), |n| format!("{n}, {}, 100, 'note {n}'", n * 7));
}

/// Slow enough that clients write during the copy.
fn throttle() -> String {
    format!(" THROTTLE {}", rows())
}

#[track_caller]
fn assert_identical(bed: &Bed, shards: usize) {
    for first in (0..=rows()).step_by(100_000) {
        bed.same(format!("SELECT * FROM accounts WHERE id + 100 BETWEEN {first} AND {first} + 100099 ORDER BY id"));
    }
    assert_eq!(counts(bed, "accounts").iter().filter(|count| *count != "-").count(), shards);
    bed.cli(&["verify"]).ok();
    assert_nothing_is_left(bed);
}

#[test]
fn two_to_four_to_three_shards_end_as_one_server_does() {
    let mut bed = Setup::default().without_proxy();
    let tap = Wiretap::new(&bed.backends, 2);
    let layout = |key, count| tap.toml() + &spread("accounts", key, count);
    bed.serve(&layout("id", 2));
    accounts(&bed);

    Load::during(bed.reference_opts(), vec![bed.proxy().opts()], |load| {
        let mut armed = Some(tap.arm(KILLS[0].0, KILLS[0].1));
        bed.admin().run(statement(&bed, "accounts", &layout("id", 4)) + &throttle());
        for next in KILLS[1..].iter().map(Some).chain([None]) {
            let held = armed.take().unwrap().wait();
            load.outage(|| {
                bed.kill_proxy();
                held.cut();
                armed = next.map(|(trigger, moment)| tap.arm(*trigger, *moment));
                bed.restart();
                vec![bed.proxy().opts()]
            });
        }
        wait_for(&mut bed.admin(), "|done|");
    });
    assert_identical(&bed, 4);

    let longest = Load::during(bed.reference_opts(), vec![bed.proxy().opts()], |_| {
        bed.admin().run(statement(&bed, "accounts", &layout("owner", 3)) + &throttle());
        wait_for(&mut bed.admin(), "|done|");
    });
    println!("the longest request took {longest:?}");
    assert_identical(&bed, 3);
}

#[test]
fn two_proxies_cut_over_together_and_one_takes_over_from_the_other() {
    let (etcd, mut bed, folder) = (Etcd::start().unwrap(), Setup::default().without_proxy(), Scratch::new().unwrap());
    let tap = Wiretap::new(&bed.backends, 2);
    let layout =
        |count| format!("fleet.etcd = ['{}']\n", etcd.address()) + &tap.toml() + &spread("accounts", "id", count);
    bed.serve(&layout(2));
    accounts(&bed);

    // The first proxy is alone, so it is the one that works.
    let copying = tap.arm(KILLS[1].0, KILLS[1].1);
    bed.admin().run(statement(&bed, "accounts", &layout(4)) + &throttle());
    let held = copying.wait();
    let second = Proxy::start(&folder, &write_toml(&folder, &bed.backends, &layout(2))).unwrap();
    let mut admin = Client::connect(second.admin_opts());
    Load::during(bed.reference_opts(), vec![bed.proxy().opts(), second.opts()], |load| {
        load.outage(|| {
            bed.kill_proxy();
            held.cut();
            vec![second.opts(); 2]
        });
        wait_for(&mut admin, "|cutting over|");
        load.outage(|| {
            bed.restart();
            vec![bed.proxy().opts(), second.opts()]
        });
        wait_for(&mut admin, "|done|");
    });
    assert_identical(&bed, 4);

    let longest = Load::during(bed.reference_opts(), vec![bed.proxy().opts(), second.opts()], |_| {
        admin.run(statement(&bed, "accounts", &layout(3)) + &throttle());
        wait_for(&mut admin, "|done|");
    });
    println!("the longest request took {longest:?}");
    assert_identical(&bed, 3);
}
