//! Transfers and audits run while the proxy, the servers and the connections between them fail.
//!
//! `SHARDCAT_FAULTS=1000` makes the long run, and `SHARDCAT_SEED` another one.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Mutex, RwLock};
use std::thread::{scope, sleep};
use std::time::Duration;

use mysql_async::OptsBuilder;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use shardcat_tests::{Failure, Moment, Servers, TEST_TIMEOUT};

use super::*;

const GROUPS: usize = 3;
const HOLDERS: usize = 16;
const OPENING: i64 = 100;
const STEPS: [Trigger; 4] = [DECISION, PREPARE, COMMIT_POINT, BRANCH_COMMIT];
/// A server error in a commit whose outcome the proxy cannot learn, and the driver's own errors.
const UNKNOWN_OUTCOME: [u16; 2] = [1180, 0];

#[derive(Clone, Copy, Debug)]
enum Fault {
    KillProxy,
    Cut,
    KillServer,
}

#[derive(Default)]
struct Bank {
    proxy: RwLock<OptsBuilder>,
    is_closed: AtomicBool,
    last_transfer: AtomicU64,
    acknowledged: Mutex<BTreeSet<u64>>,
    /// The client was told that these failed.
    refused: Mutex<BTreeSet<u64>>,
    audits: AtomicU64,
    torn: Mutex<Vec<String>>,
}

/// Ends the clients also when a check fails.
struct Closing<'a>(&'a Bank);

impl Drop for Closing<'_> {
    fn drop(&mut self) {
        self.0.is_closed.store(true, SeqCst);
    }
}

impl Bank {
    /// Repeats `work`, on a new connection after each failure.
    fn serve(&self, seed: u64, work: fn(&Self, &mut Client, &mut StdRng) -> Result<(), Failure>) {
        let (mut random, mut client) = (StdRng::seed_from_u64(seed), None);
        while !self.is_closed.load(SeqCst) {
            let opts = self.proxy.read().unwrap().clone();
            client = client.or_else(|| Client::try_connect(opts).ok());
            client = client.and_then(|mut client| work(self, &mut client, &mut random).ok().map(|()| client));
            sleep(Duration::from_millis(random.random_range(0..if client.is_some() { 20 } else { 60 })));
        }
    }

    fn transfer(&self, client: &mut Client, random: &mut StdRng) -> Result<(), Failure> {
        let (number, amount) = (self.last_transfer.fetch_add(1, SeqCst), random.random_range(-9..10));
        // In order of id, since a deadlock would only slow the run.
        let from = random.random_range(0..HOLDERS - 1);
        let to = random.random_range(from + 1..HOLDERS);
        let entry = format!("INSERT INTO transfers VALUES ({number}, {from}, {to}, {amount})");
        let body = ["BEGIN".to_owned(), add(from, -amount), add(to, amount), entry];
        let refuse = |_: &Failure| self.refused.lock().unwrap().extend([number]);
        body.iter().try_for_each(|sql| client.ask(sql).into_result().map(drop)).inspect_err(refuse)?;
        match client.ask("COMMIT").error {
            None => self.acknowledged.lock().unwrap().extend([number]),
            Some(failure) if UNKNOWN_OUTCOME.contains(&failure.code) => return Err(failure),
            Some(failure) => return Err(failure).inspect_err(refuse),
        }
        Ok(())
    }

    fn audit(&self, client: &mut Client, random: &mut StdRng) -> Result<(), Failure> {
        let one_by_one = (0..HOLDERS).map(|id| format!("SELECT balance FROM accounts WHERE id = {id}; "));
        let script = match random.random_range(0..5) {
            0 => TOTAL.to_owned(),
            1 => BALANCES.to_owned(),
            2 => format!("BEGIN; {TOTAL}; COMMIT"),
            3 => format!("SET TRANSACTION ISOLATION LEVEL READ COMMITTED; BEGIN; {TOTAL}; COMMIT"),
            _ => format!("START TRANSACTION WITH CONSISTENT SNAPSHOT; {}COMMIT", one_by_one.collect::<String>()),
        };
        let answer = client.ask(&script);
        answer.error.map_or(Ok(()), Err)?;
        let total: i64 = answer.replies.iter().flat_map(|it| it.text()).map(|row| row[0].parse::<i64>().unwrap()).sum();
        if total != OPENING * HOLDERS as i64 {
            self.torn.lock().unwrap().push(format!("{total} from {script:.60}"));
        }
        self.audits.fetch_add(1, SeqCst);
        Ok(())
    }

    fn progress(&self) -> (usize, u64) {
        (self.acknowledged.lock().unwrap().len(), self.audits.load(SeqCst))
    }

    fn check_books(&self, bed: &Bed) {
        let mut client = bed.client();
        let (mut balances, mut stored) = (vec![OPENING; HOLDERS], BTreeSet::new());
        for row in client.rows("SELECT id, source, target, amount FROM transfers") {
            let [number, from, to, amount] = [0, 1, 2, 3].map(|cell| row[cell].parse::<i64>().unwrap());
            balances[from as usize] -= amount;
            balances[to as usize] += amount;
            stored.insert(number as u64);
        }
        assert_eq!(client.column(BALANCES), balances.iter().map(i64::to_string).collect::<Vec<_>>());
        assert_eq!(self.acknowledged.lock().unwrap().difference(&stored).next(), None, "a commit was lost");
        assert_eq!(self.refused.lock().unwrap().intersection(&stored).next(), None, "a failed transfer was stored");
    }
}

/// First each step of the protocol meets a killed proxy and a cut connection, and then chance decides.
fn plan(number: usize, random: &mut StdRng) -> (Fault, Option<(usize, Moment)>) {
    let points = STEPS.len() * 2;
    let point = |at: usize| (at < points).then_some((at / 2, [Moment::Before, Moment::After][at % 2]));
    match (number / points, random.random_range(0..20)) {
        (0, _) => (Fault::KillProxy, point(number)),
        (1, _) => (Fault::Cut, point(number - points)),
        _ if number == points * 2 => (Fault::KillServer, Some((3, Moment::Before))),
        (_, 0) => (Fault::KillServer, point(random.random_range(0..points + 4))),
        (_, 1..=5) => (Fault::KillProxy, point(random.random_range(0..points + 4))),
        _ => (Fault::Cut, point(random.random_range(0..points + 4))),
    }
}

fn strike(bed: &mut Bed, tap: &Wiretap, fault: Fault, point: Option<(usize, Moment)>, random: &mut StdRng) {
    sleep(Duration::from_micros(random.random_range(0..20_000)));
    let held = point.map(|(step, moment)| tap.arm(STEPS[step], moment).wait());
    let group = held.as_ref().map_or(random.random_range(0..GROUPS), |held| held.group);
    match fault {
        Fault::KillProxy => bed.kill_proxy(),
        Fault::KillServer => bed.backends.private_server(group).kill(),
        Fault::Cut if held.is_none() => tap.cut_all(group),
        Fault::Cut => {}
    }
    held.into_iter().for_each(|held| held.cut());
    match fault {
        Fault::KillProxy => bed.restart(),
        Fault::KillServer => bed.backends.private_server(group).restart().unwrap(),
        Fault::Cut => {}
    }
}

#[test]
fn money_is_neither_made_nor_lost() {
    let setting = |name, default| std::env::var(name).map_or(default, |value| value.parse::<u64>().unwrap());
    let (faults, seed) = (setting("SHARDCAT_FAULTS", 20) as usize, setting("SHARDCAT_SEED", 1));
    let (mut bed, tap) = tapped(Servers::Private(GROUPS), &ACCOUNTS.replace("accounts", "transfers"));
    let more: Vec<_> = (4..HOLDERS).map(|id| format!("({id}, {OPENING})")).collect();
    bed.client().run(format!(
        "INSERT INTO accounts VALUES {}; CREATE TABLE transfers (id INT PRIMARY KEY, source INT, target INT, amount INT)",
        more.join(", ")
    ));
    let (bank, mut random) = (&Bank::default(), StdRng::seed_from_u64(seed));
    *bank.proxy.write().unwrap() = bed.proxy().opts();
    scope(|scope| {
        let _closing = Closing(bank);
        for (client, work) in (1..).zip([Bank::transfer, Bank::transfer, Bank::audit, Bank::audit]) {
            scope.spawn(move || bank.serve(seed * 8 + client, work));
        }
        for number in 0..faults {
            let (fault, point) = plan(number, &mut random);
            let what = format!("fault {number} of seed {seed}: {fault:?} at {point:?}");
            strike(&mut bed, &tap, fault, point, &mut random);
            *bank.proxy.write().unwrap() = bed.proxy().opts();
            let listed = || (0..GROUPS).flat_map(|group| prepared(&bed, group)).collect::<BTreeSet<_>>();
            let left = listed();
            within_ten_seconds(&format!("nothing is in doubt after {what}"), || {
                left.is_empty() || left.is_disjoint(&listed())
            });
            let (before, started) = (bank.progress(), Instant::now());
            while bank.progress().0 == before.0 || bank.progress().1 == before.1 {
                assert!(started.elapsed() < TEST_TIMEOUT, "no service after {what}");
                sleep(Duration::from_millis(5));
            }
            assert_eq!(bank.torn.lock().unwrap().first(), None, "after {what}");
        }
    });
    assert_eq!(bank.torn.lock().unwrap().first(), None);
    bank.check_books(&bed);
    let (transfers, audits) = bank.progress();
    println!("{faults} faults, {transfers} acknowledged transfers, {audits} audits");
}
