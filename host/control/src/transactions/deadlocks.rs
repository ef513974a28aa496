//! Ends cycles of lock waits that pass through several servers, which no one server can see.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use mysql_async::prelude::Queryable;
use shardcat_config::GroupId;

use super::Coordinator;
use crate::backend::Link;

/// MariaDB refreshes its list of waits only after a pause in which nobody has read it.
const POLL: Duration = Duration::from_millis(250);
const POLL_LIMIT: Duration = Duration::from_secs(1);

/// A group, and its server's id for a connection.
type Thread = (GroupId, u32);

/// The open transactions that have connections to several groups.
#[derive(Default)]
pub struct Roll(Mutex<Members>);

#[derive(Default)]
struct Members {
    joined: u64,
    by_number: BTreeMap<u64, Member>,
}

struct Member {
    since: Instant,
    threads: Vec<Thread>,
    is_victim: Arc<AtomicBool>,
}

/// Keeps a transaction on the roll. Once it is dropped, `is_victim` no longer changes.
pub struct Enrolment {
    roll: Arc<Roll>,
    number: u64,
    /// Set before its connections are killed. They must then serve nobody else.
    pub is_victim: Arc<AtomicBool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Party {
    Member(u64),
    /// A transaction on one server, which may be another program's.
    Other(Thread),
}

/// Who waits for whom.
type Waits = HashSet<(Party, Party)>;

impl Roll {
    pub fn enrol(self: &Arc<Self>) -> Enrolment {
        let (mut members, is_victim) = (self.members(), Arc::<AtomicBool>::default());
        members.joined += 1;
        let number = members.joined;
        let member = Member { since: Instant::now(), threads: Vec::new(), is_victim: is_victim.clone() };
        members.by_number.insert(number, member);
        Enrolment { roll: self.clone(), number, is_victim }
    }

    fn members(&self) -> MutexGuard<'_, Members> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The connections of those who have been open long enough to be stuck. It takes two to cross servers and return.
    fn suspects(&self) -> HashMap<Thread, u64> {
        let members = self.members();
        let old: Vec<_> = members.by_number.iter().filter(|(_, member)| member.since.elapsed() > POLL / 2).collect();
        let old = if old.len() > 1 { old } else { Vec::new() };
        old.into_iter().flat_map(|(&number, member)| member.threads.iter().map(move |&it| (it, number))).collect()
    }

    /// The connections to kill. None if the transaction has begun to end meanwhile.
    fn condemn(&self, number: u64) -> Option<Vec<Thread>> {
        let mut members = self.members();
        let member = members.by_number.get_mut(&number)?;
        member.is_victim.store(true, Ordering::SeqCst);
        Some(member.threads.clone())
    }
}

impl Enrolment {
    pub fn add(&self, group: GroupId, connection: u32) {
        if let Some(member) = self.roll.members().by_number.get_mut(&self.number) {
            member.threads.push((group, connection));
        }
    }
}

impl Drop for Enrolment {
    fn drop(&mut self) {
        self.roll.members().by_number.remove(&self.number);
    }
}

/// Selects the connection ids of each waiter and of one that it waits for.
pub fn waits_query(link: &Link<'_>) -> &'static str {
    if link.is_mariadb() {
        // Transactions that hold only shared locks all have the id 0, so each of them counts as the blocker.
        "SELECT DISTINCT r.trx_mysql_thread_id, b.trx_mysql_thread_id FROM information_schema.innodb_lock_waits w \
         JOIN information_schema.innodb_trx r ON r.trx_id = w.requesting_trx_id \
         AND r.trx_requested_lock_id = w.requested_lock_id \
         JOIN information_schema.innodb_trx b ON b.trx_id = w.blocking_trx_id AND b.trx_lock_structs > 0"
    } else {
        "SELECT DISTINCT r.trx_mysql_thread_id, b.trx_mysql_thread_id FROM performance_schema.data_lock_waits w \
         JOIN information_schema.innodb_trx r ON r.trx_id = w.requesting_engine_transaction_id \
         JOIN information_schema.innodb_trx b ON b.trx_id = w.blocking_engine_transaction_id"
    }
}

pub async fn patrol(coordinator: Weak<Coordinator>) {
    let mut earlier = Waits::new();
    loop {
        // The spread keeps several proxies from reading in step.
        tokio::time::sleep(POLL.mul_f64(rand::random_range(1.0..1.2))).await;
        let Some(coordinator) = coordinator.upgrade() else { return };
        let waits = read_waits(&coordinator).await;
        // Servers are read at different moments, so only waits that are seen twice are sure to have overlapped.
        let mut lasting: Waits = waits.intersection(&earlier).copied().collect();
        while let Some(victim) = victim(&lasting) {
            lasting.retain(|&(waiter, _)| waiter != Party::Member(victim));
            tracing::info!("ending a transaction that is in a deadlock across servers");
            let threads = coordinator.roll.condemn(victim).unwrap_or_default();
            join_all(threads.into_iter().map(|thread| kill(&coordinator, thread))).await;
        }
        earlier = waits;
    }
}

async fn read_waits(coordinator: &Coordinator) -> Waits {
    let suspects = coordinator.roll.suspects();
    let party = |thread: Thread| suspects.get(&thread).map_or(Party::Other(thread), |&number| Party::Member(number));
    let groups: BTreeSet<_> = suspects.keys().map(|&(group, _)| group).collect();
    let reads = groups.iter().map(|&group| {
        coordinator.on_server(group, POLL_LIMIT, |mut link| async {
            let query = waits_query(&link);
            Ok((link.query::<(u32, u32), _>(query).await?, link))
        })
    });
    // A group that cannot be read leaves its deadlocks to the lock timeout.
    let read = groups.iter().zip(join_all(reads).await).filter_map(|(&group, waits)| Some((group, waits.ok()?)));
    read.flat_map(|(group, waits)| waits.into_iter().map(move |(waiter, holder)| ((group, waiter), (group, holder))))
        .filter(|(waiter, holder)| waiter != holder)
        .map(|(waiter, holder)| (party(waiter), party(holder)))
        .collect()
}

async fn kill(coordinator: &Coordinator, (group, connection): Thread) {
    let killed = coordinator.on_server(group, POLL_LIMIT, |mut link| async move {
        // The victim's session closes its other connections as soon as one is killed.
        let _ = link.query_drop(format!("KILL CONNECTION {connection}")).await;
        Ok(((), link))
    });
    if let Err(error) = killed.await {
        tracing::warn!("cannot end a deadlock: {error:#}");
    }
}

/// The youngest member in a shortest cycle. Longer cycles also pass through those who merely queue for the same row.
fn victim(waits: &Waits) -> Option<u64> {
    let mut holders = HashMap::<Party, Vec<Party>>::new();
    waits.iter().for_each(|&(waiter, holder)| holders.entry(waiter).or_default().push(holder));
    let cycle_length = |start: Party| {
        let (mut seen, mut frontier) = (HashSet::new(), vec![start]);
        (1..=holders.len()).find(|_| {
            let next = frontier.iter().filter_map(|party| holders.get(party)).flatten().copied();
            frontier = next.filter(|&party| seen.insert(party)).collect();
            frontier.contains(&start)
        })
    };
    let in_cycles = holders.keys().filter_map(|&party| match party {
        Party::Member(number) => Some((cycle_length(party)?, std::cmp::Reverse(number))),
        Party::Other(_) => None,
    });
    in_cycles.min().map(|(_, youngest)| youngest.0)
}

#[cfg(test)]
mod tests {
    use super::Party::{Member, Other};
    use super::*;

    #[test]
    fn a_bystander_is_not_the_victim() {
        let chain = [(Member(1), Member(2)), (Member(3), Member(1)), (Member(4), Other((0, 9)))];
        assert_eq!(victim(&chain.into()), None);
        let with = |more: &[(Party, Party)]| victim(&chain.iter().chain(more).copied().collect());
        assert_eq!(with(&[(Member(2), Member(3)), (Member(2), Member(1))]), Some(2));
        assert_eq!(with(&[(Member(2), Other((0, 9))), (Other((0, 9)), Member(1))]), Some(2));
    }
}
