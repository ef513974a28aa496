//! Finishes the branches that a killed proxy or a lost connection left prepared, and deletes old decisions.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::future::join_all;
use mysql_async::prelude::Queryable;
use shardcat_config::GroupId;
use tokio::time::{sleep, timeout};

use super::ledger::{Ledger, Verdict};
use super::name::Xid;
use super::probe::probe;
use super::{Coordinator, Decider, STEP_LIMIT};
use crate::backend::Link;

const SWEEP: Duration = Duration::from_millis(500);
/// The first pause while something is in doubt. It doubles up to `SWEEP`.
const HURRY: Duration = Duration::from_millis(5);
/// A branch that has been listed for less time is probably in the hands of another proxy.
const GRACE: Duration = Duration::from_millis(400);
/// A connection that has stood idle in the middle of a commit for this long belongs to a proxy that is frozen or cut off.
const DESERTED: Duration = Duration::from_secs(5);
/// MariaDB's answer for a branch that another connection holds.
const UNKNOWN_XID: u16 = 1397;
/// How often a group's ledgers and privileges are looked at again, and how often while one is lacking.
const PROBE: Duration = Duration::from_secs(30);
const PROBE_LACKING: Duration = Duration::from_secs(2);
const PURGE: Duration = Duration::from_secs(10);

/// A prepared branch that a sweep could not finish.
#[derive(Clone, Debug)]
pub struct Doubt {
    pub xid: Xid,
    pub since: Instant,
    /// None if no node here has its ledger, so that it is another cluster's.
    pub decider: Option<String>,
    pub state: String,
}

pub struct Sweeper {
    group: GroupId,
    /// Each listed branch: when it was first seen, and when we may step in.
    seen: HashMap<Xid, (Instant, Instant)>,
    next_probe: Instant,
}

impl Sweeper {
    pub fn new(group: GroupId) -> Self {
        Self { group, seen: HashMap::new(), next_probe: Instant::now() }
    }

    pub async fn run(mut self, coordinator: Weak<Coordinator>) {
        let mut pause = HURRY;
        while let Some(coordinator) = coordinator.upgrade() {
            let site = &coordinator.sites[self.group];
            pause = if site.state().is_settled() { SWEEP } else { pause.min(SWEEP) };
            let is_asked = timeout(pause, site.wake.notified()).await.is_ok();
            let was_settled = site.state().is_settled();
            if coordinator.servers.config().is_in_use(self.group) && self.probe(&coordinator).await {
                self.sweep(&coordinator).await;
            }
            pause = if is_asked || was_settled { HURRY } else { pause * 2 };
        }
    }

    /// False if the server does not answer.
    pub async fn probe(&mut self, coordinator: &Coordinator) -> bool {
        if Instant::now() < self.next_probe {
            return true;
        }
        let (group, config) = (self.group, &*coordinator.servers.config());
        let probed = coordinator.on_server(group, STEP_LIMIT * 4, |mut link| async move {
            Ok((probe(&mut link, config, group).await?, link))
        });
        let Ok(found) = probed.await else {
            self.fail(coordinator);
            return false;
        };
        self.next_probe = Instant::now() + if found.obstacle.is_some() { PROBE_LACKING } else { PROBE };

        let (server, mut state) = (coordinator.servers.describe(group), coordinator.sites[group].state());
        let before = state.abilities.take().unwrap_or_default();
        if let Some(obstacle) = found.obstacle.as_ref().filter(|_| found.obstacle != before.obstacle) {
            tracing::warn!("a transaction that writes {server} and another group will be refused. {obstacle}");
        }
        if let Some(cause) = found.blindness.as_ref().filter(|_| found.blindness != before.blindness) {
            tracing::warn!("deadlocks between {server} and another group will last until the lock timeout. {cause}");
        }
        state.abilities = Some(found);
        coordinator.changed.notify_waiters();
        true
    }

    pub async fn sweep(&mut self, coordinator: &Coordinator) {
        let site = &coordinator.sites[self.group];
        let (asked, is_urgent) = {
            let state = site.state();
            (state.asked, state.asked > state.answered)
        };
        match self.finish_branches(coordinator, is_urgent).await {
            Ok(doubts) => {
                let mut state = site.state();
                (state.doubts, state.answered, state.is_failing) = (doubts, asked, false);
                coordinator.changed.notify_waiters();
            }
            Err(_) => self.fail(coordinator),
        }
    }

    /// A server that comes back may have prepared branches, so nothing is known until it is swept.
    fn fail(&mut self, coordinator: &Coordinator) {
        self.next_probe = Instant::now();
        let mut state = coordinator.sites[self.group].state();
        (state.asked, state.is_failing) = (state.asked + 1, true);
        coordinator.changed.notify_waiters();
    }

    async fn finish_branches(&mut self, coordinator: &Coordinator, is_urgent: bool) -> Result<Vec<Doubt>> {
        let listed = prepared(coordinator, self.group).await?.unwrap_or_default();
        let now = Instant::now();
        self.seen.retain(|xid, _| listed.contains(xid));
        let (mut doubts, mut silent) = (Vec::new(), BTreeMap::new());
        for xid in listed {
            let (since, due) = self.seen.entry(xid.clone()).or_insert((now, now + GRACE));
            *due = if is_urgent { now } else { *due };
            if *due <= now && !coordinator.is_committing(&xid.name) {
                let (decider, state) = finish(coordinator, self.group, &xid, *since, &mut silent).await?;
                doubts.push(Doubt { xid, since: *since, decider, state });
            }
        }
        if doubts.iter().any(|doubt| doubt.decider.is_some()) {
            // Only the list says whether a branch is finished: MariaDB disowns one that a connection still holds.
            let left = prepared(coordinator, self.group).await?.unwrap_or_default();
            doubts.retain(|doubt| left.contains(&doubt.xid));
        }
        Ok(doubts)
    }
}

/// Tries to finish a branch. Returns its deciding node, and what to say of it if it stays.
/// `silent` has the errors of the deciding groups that need not be asked again in this sweep.
async fn finish(
    coordinator: &Coordinator,
    group: GroupId,
    xid: &Xid,
    since: Instant,
    silent: &mut BTreeMap<GroupId, String>,
) -> Result<(Option<String>, String)> {
    let ledger = match coordinator.decider(&xid.name) {
        Decider::Known(ledger) => ledger,
        Decider::Unseen(node) => return Ok((Some(node), "unknown: its deciding node has not answered".into())),
        Decider::Foreign => return Ok((None, "left alone: no node here has its ledger".into())),
    };
    let verdict = match silent.get(&ledger.group) {
        Some(error) => Err(error.clone()),
        None => coordinator.verdict(&ledger, &xid.name).await.map_err(|error| format!("unknown: {error:#}")),
    };
    let (node, ledger, is_old) = (Some(ledger.node.clone()), &ledger, since.elapsed() > DESERTED);
    let (verb, state) = match verdict {
        Ok(Verdict::Committed) => ("COMMIT", "committed"),
        Ok(Verdict::RolledBack) => ("ROLLBACK", "rolled back"),
        Ok(Verdict::Undecided) => {
            let evict = |mut link| async move {
                let holder = ledger.holder(&mut link, &xid.name).await?;
                Ok((evict(&mut link, holder).await, link))
            };
            if is_old {
                // Whether the deciding server answers says nothing about the one being swept.
                let _ = coordinator.on_server(ledger.group, STEP_LIMIT, evict).await;
            }
            return Ok((node, "undecided: its deciding transaction is still open".into()));
        }
        Err(error) => return Ok((node, silent.entry(ledger.group).or_insert(error).clone())),
    };
    let finished = coordinator.on_server(group, STEP_LIMIT, |mut link| async move {
        link.use_database(Ledger::get_home_database(&coordinator.servers.config(), group)).await?;
        match link.query_drop(format!("XA {verb} {xid}")).await {
            Ok(()) => tracing::info!("recovery {state} {} on {}", xid.name, coordinator.servers.describe(group)),
            Err(mysql_async::Error::Server(error)) => {
                evict(&mut link, (is_old && error.code == UNKNOWN_XID).then_some(xid.connection)).await;
                return Ok((format!("{state}, but not here: {error}"), link));
            }
            Err(error) => return Err(error.into()),
        }
        Ok((state.to_owned(), link))
    });
    Ok((node, finished.await?))
}

/// Ends a connection of our own account if it is deserted. Its commit is atomic at whatever step that happens.
async fn evict(link: &mut Link<'_>, connection: Option<u32>) {
    let Some(id) = connection else { return };
    let deserted = format!(
        "SELECT 1 FROM information_schema.processlist WHERE id = {id} AND command = 'Sleep' AND time >= {} \
         AND user = SUBSTRING_INDEX(USER(), '@', 1)",
        DESERTED.as_secs()
    );
    if matches!(link.query_first::<u8, _>(deserted).await, Ok(Some(_)))
        && link.query_drop(format!("KILL {id}")).await.is_ok()
    {
        tracing::warn!("recovery ended connection {id}, which a proxy had left in the middle of a commit");
    }
}

/// The branches in our format on a group's server. None if the account may not list them.
async fn prepared(coordinator: &Coordinator, group: GroupId) -> Result<Option<HashSet<Xid>>> {
    if !coordinator.sites[group].state().abilities.as_ref().is_some_and(|it| it.lists_branches) {
        return Ok(None);
    }
    let listed = coordinator.on_server(group, STEP_LIMIT, |mut link| async {
        Ok((link.query::<(i64, usize, usize, Vec<u8>), _>("XA RECOVER").await?, link))
    });
    Ok(Some(listed.await?.iter().filter_map(|(format, length, _, data)| Xid::listed(*format, *length, data)).collect()))
}

pub async fn purge(coordinator: Weak<Coordinator>) {
    while let Some(coordinator) = coordinator.upgrade() {
        for ledger in coordinator.ledgers() {
            if let Err(error) = purge_ledger(&coordinator, &ledger).await {
                tracing::debug!("cannot delete old commits: {error:#}");
            }
        }
        drop(coordinator);
        sleep(PURGE).await;
    }
}

/// A row goes only when each group that it names has been listed since it was read, and has no branch of it.
async fn purge_ledger(coordinator: &Coordinator, ledger: &Ledger) -> Result<()> {
    let mut last = String::new();
    loop {
        let after = &last;
        let read = |mut link| async move { Ok((ledger.old_entries(&mut link, after).await?, link)) };
        let entries = coordinator.on_server(ledger.group, STEP_LIMIT, read).await?;
        let Some((end, _)) = entries.last() else { return Ok(()) };
        let known: Vec<Arc<Ledger>> = coordinator.ledgers();
        let lists = join_all(known.iter().map(|other| prepared(coordinator, other.group))).await;
        let lists: Vec<_> = known.iter().zip(lists).map(|(other, list)| (&other.id, list.ok().flatten())).collect();
        let is_clear = |serial: &str, id: &str| {
            let mut holders = lists.iter().filter(|(other, _)| *other == id).peekable();
            let lacks = |list: &HashSet<Xid>| list.iter().all(|xid| xid.name.serial() != serial);
            holders.peek().is_some() && holders.all(|(_, list)| list.as_ref().is_some_and(lacks))
        };
        let finished = entries.iter().filter(|(serial, ids)| ids.split(' ').all(|id| is_clear(serial, id)));
        let finished = &finished.map(|(serial, _)| serial.as_str()).collect::<HashSet<_>>();
        if !finished.is_empty() {
            let delete = |mut link| async move { Ok((ledger.delete(&mut link, finished).await?, link)) };
            coordinator.on_server(ledger.group, STEP_LIMIT, delete).await?;
        }
        last = end.clone();
    }
}
