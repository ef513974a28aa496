//! What transactions across groups need besides their own connections: ledgers, recovery, the gate and deadlock
//! detection. `docs/transactions.md` describes the protocol.

mod deadlocks;
mod gate;
mod ledger;
mod name;
mod probe;
mod recovery;

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use futures_util::future::join_all;
use shardcat_config::GroupId;
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

pub use deadlocks::Enrolment;
pub use gate::Pass;
pub use ledger::{Ledger, Verdict};
pub use name::{Name, Xid};

use crate::backend::{Link, Servers};
use crate::by_group::ByGroup;
use deadlocks::Roll;
use gate::Gate;
use probe::Abilities;
use recovery::{Doubt, Sweeper};

/// Bounds one exchange with a server that may be frozen.
const STEP_LIMIT: Duration = Duration::from_secs(5);
/// How long a client waits for recovery, or a reader for commits.
const PATIENCE: Duration = Duration::from_secs(5);

pub struct Coordinator {
    runtime: Handle,
    servers: Arc<Servers>,
    sites: ByGroup<Site>,
    /// The groups that have a sweeper.
    covered: Mutex<Vec<GroupId>>,
    /// The transactions that a session here is committing, which recovery leaves to it.
    committing: Mutex<HashSet<Name>>,
    /// Rung when a site's state changes.
    changed: Notify,
    gate: Arc<Gate>,
    roll: Arc<Roll>,
}

#[derive(Default)]
struct Site {
    state: Mutex<SiteState>,
    /// Starts a sweep at once.
    wake: Notify,
}

#[derive(Default)]
struct SiteState {
    /// None until the server has answered.
    abilities: Option<Abilities>,
    /// Counts the reasons to fear an abandoned branch, and those of them that a later sweep has looked into.
    asked: u64,
    answered: u64,
    doubts: Vec<Doubt>,
    /// The last sweep got no answer.
    is_failing: bool,
}

enum Decider {
    Known(Arc<Ledger>),
    /// A node whose server has not answered since the start.
    Unseen(String),
    Foreign,
}

/// A commit in two phases. Dropping it unfinished hands its branches to recovery, and keeps readers off them.
pub struct Commit {
    coordinator: Arc<Coordinator>,
    name: Name,
    decider: Arc<Ledger>,
    branches: Vec<Arc<Ledger>>,
    pass: Option<Pass>,
}

impl Site {
    fn state(&self) -> MutexGuard<'_, SiteState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl SiteState {
    fn is_settled(&self) -> bool {
        self.answered == self.asked && self.doubts.iter().all(|doubt| doubt.decider.is_none())
    }
}

impl Coordinator {
    /// Background work will run on the current runtime. The methods are callable from any.
    pub(crate) fn new(servers: Arc<Servers>) -> Arc<Self> {
        let (sites, covered, committing, changed, gate, roll) = Default::default();
        Arc::new(Self { runtime: Handle::current(), servers, sites, covered, committing, changed, gate, roll })
    }

    /// Probes those of `groups` that are new and up, finishes what it can there, and keeps watching them all.
    pub(crate) async fn cover(self: &Arc<Self>, mut groups: Vec<GroupId>, is_up: impl Fn(GroupId) -> bool) {
        if groups.len() < 2 {
            return;
        }
        let is_first = {
            let mut covered = self.covered.lock().unwrap_or_else(PoisonError::into_inner);
            groups.retain(|group| !covered.contains(group));
            covered.extend(&groups);
            covered.len() == groups.len()
        };
        groups.iter().for_each(|&group| self.sites[group].state().asked += 1);
        let (mut up, down): (Vec<_>, Vec<_>) =
            groups.iter().map(|&group| (is_up(group), Sweeper::new(group))).partition(|(is_up, _)| *is_up);
        // Every ledger must be known before any branch is judged.
        let answered = join_all(up.iter_mut().map(|(_, sweeper)| sweeper.probe(self))).await;
        let probed = up.iter_mut().zip(answered).filter(|(_, answered)| *answered);
        join_all(probed.map(|((_, sweeper), _)| sweeper.sweep(self))).await;
        for (_, sweeper) in up.into_iter().chain(down) {
            tokio::spawn(sweeper.run(Arc::downgrade(self)));
        }
        if is_first {
            tokio::spawn(recovery::purge(Arc::downgrade(self)));
            tokio::spawn(deadlocks::patrol(Arc::downgrade(self)));
        }
    }

    /// Another server has become the group's primary, and may have branches that the old one had finished.
    pub(crate) fn sweep_again(&self, group: GroupId) {
        if self.covered.lock().unwrap_or_else(PoisonError::into_inner).contains(&group) {
            self.sites[group].state().asked += 1;
            self.sites[group].wake.notify_one();
        }
    }

    /// The group's ledger, or why the group cannot take part in an atomic commit.
    pub async fn ledger(&self, group: GroupId) -> Result<Arc<Ledger>> {
        let site = &self.sites[group];
        let refusal = || format!("{} cannot commit together with another group", self.servers.describe(group));
        if site.state().abilities.is_none() {
            site.wake.notify_one();
            let _ = timeout(PATIENCE, self.until(|| site.state().abilities.is_some())).await;
        }
        match &site.state().abilities {
            None => bail!("{}: it has not answered", refusal()),
            Some(Abilities { obstacle: Some(obstacle), .. }) => bail!("{}. {obstacle}", refusal()),
            Some(Abilities { ledgers, .. }) => ledgers.first().cloned().with_context(refusal),
        }
    }

    /// `name` is from `decider`, and `branches` are the ledgers of the groups that will prepare.
    pub fn commit(self: &Arc<Self>, name: Name, decider: Arc<Ledger>, branches: Vec<Arc<Ledger>>) -> Commit {
        self.committing().insert(name.clone());
        Commit { coordinator: self.clone(), name, decider, branches, pass: None }
    }

    /// Hold this while committing on one group: a reader may be taking several snapshots there.
    pub async fn enter_to_commit(&self, group: GroupId) -> Pass {
        self.gate.commit(vec![group]).await
    }

    /// Hold this while taking snapshots. `snapshots` has a group once for each.
    pub async fn enter_to_read(&self, snapshots: &[GroupId]) -> Result<Pass> {
        let spans_groups = snapshots.iter().any(|&group| group != snapshots[0]);
        let doubtful =
            || snapshots.iter().copied().find(|&group| spans_groups && !self.sites[group].state().is_settled());
        let entering = async {
            loop {
                let pass = self.gate.read(snapshots.to_vec()).await;
                let Some(group) = doubtful() else { return pass };
                drop(pass);
                self.sites[group].wake.notify_one();
                self.until(|| doubtful().is_none()).await;
            }
        };
        timeout(PATIENCE, entering).await.map_err(|_| match doubtful() {
            Some(group) => anyhow!(
                "{} may hold half of a transaction; SHOW TRANSACTIONS on the admin port lists those in doubt",
                self.servers.describe(group)
            ),
            None => anyhow!("a commit on its servers has not ended in {PATIENCE:?}; try again"),
        })
    }

    /// For a transaction with connections to several groups, so that its deadlocks are found.
    pub fn enrol(&self) -> Enrolment {
        self.roll.enrol()
    }

    /// For each branch that recovery has not finished: its xid, group, deciding node, age in seconds, and state.
    pub fn in_doubt(&self) -> Vec<[String; 5]> {
        let mut rows = Vec::new();
        for (id, group) in self.servers.config().groups.iter().enumerate() {
            rows.extend(self.sites[id].state().doubts.iter().cloned().map(|Doubt { xid, since, decider, state }| {
                let age = since.elapsed().as_secs().to_string();
                [xid.to_string(), group.name.clone(), decider.unwrap_or_default(), age, state]
            }));
        }
        rows.sort();
        rows
    }

    async fn until(&self, condition: impl Fn() -> bool) {
        loop {
            let changed = self.changed.notified();
            if condition() {
                return;
            }
            changed.await;
        }
    }

    fn committing(&self) -> MutexGuard<'_, HashSet<Name>> {
        self.committing.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn is_committing(&self, name: &Name) -> bool {
        self.committing().contains(name)
    }

    fn ledgers(&self) -> Vec<Arc<Ledger>> {
        let config = self.servers.config();
        let of_site = |group| self.sites[group].state().abilities.as_ref().map(|it| it.ledgers.clone());
        (0..config.groups.len()).filter(|&group| config.is_in_use(group)).filter_map(of_site).flatten().collect()
    }

    /// A server that was cloned has the same ledger id as its original, so the node's name counts too. A node that
    /// was renamed is trusted only when it is certain that no other has the id.
    fn decider(&self, name: &Name) -> Decider {
        let mut ledgers = self.ledgers();
        ledgers.retain(|ledger| ledger.id == name.ledger());
        if let Some(ledger) = ledgers.iter().find(|ledger| name::node_id(&ledger.node) == name.node()) {
            return Decider::Known(ledger.clone());
        }
        let config = self.servers.config();
        let unseen: Vec<_> = config
            .listed_nodes()
            .map(|(_, node)| node)
            .filter(|node| self.sites[node.group].state().abilities.is_none())
            .collect();
        match (unseen.iter().find(|node| name::node_id(&node.name) == name.node()), &ledgers[..]) {
            (Some(node), _) => Decider::Unseen(node.name.clone()),
            (None, [only]) if unseen.is_empty() => Decider::Known(only.clone()),
            (None, [first, ..]) => Decider::Unseen(first.node.clone()),
            (None, []) => Decider::Foreign,
        }
    }

    async fn verdict(&self, ledger: &Ledger, name: &Name) -> Result<Verdict> {
        let read = |mut link| async move { Ok((ledger.verdict(&mut link, name).await?, link)) };
        self.on_server(ledger.group, STEP_LIMIT, read).await
    }

    /// `work` gives the link back if it can be used again.
    async fn on_server<'a, T, F: Future<Output = Result<(T, Link<'a>)>>>(
        &'a self,
        group: GroupId,
        limit: Duration,
        work: impl FnOnce(Link<'a>) -> F,
    ) -> Result<T> {
        let link = self.servers.link(group).await?;
        let done = timeout(limit, work(link)).await.unwrap_or_else(|_| Err(anyhow!("no answer within {limit:?}")));
        let (outcome, link) = done.with_context(|| self.servers.describe(group))?;
        link.release();
        Ok(outcome)
    }
}

impl Commit {
    /// Run this in the deciding transaction, and wait for its answer before any branch is prepared.
    pub fn decision(&self) -> String {
        self.decider.entry(&self.name, &self.branches)
    }

    /// The default database for [`Self::decision`].
    pub fn get_decision_database(&self) -> &str {
        &self.decider.database
    }

    /// Call this before the deciding transaction commits.
    pub async fn close_gate(&mut self) {
        let groups = self.branches.iter().chain([&self.decider]).map(|ledger| ledger.group).collect();
        self.pass = Some(self.coordinator.gate.commit(groups).await);
    }

    /// Every branch has been committed or rolled back.
    pub fn finish(mut self) {
        self.branches.clear();
    }

    /// Leaves the branches to recovery, and waits a while for it. Close their connections first.
    /// `verdict` is the outcome if the caller knows it. The result is `Undecided` if nobody does yet.
    pub async fn recover(self, verdict: Verdict) -> Verdict {
        let (coordinator, decider, name) = (self.coordinator.clone(), self.decider.clone(), self.name.clone());
        let groups: Vec<_> = self.branches.iter().map(|ledger| ledger.group).collect();
        drop(self);
        let recovery = coordinator.runtime.clone().spawn(async move {
            let mut verdict = verdict;
            let waiting = async {
                while verdict == Verdict::Undecided {
                    sleep(Duration::from_millis(10)).await;
                    verdict = coordinator.verdict(&decider, &name).await.ok()?;
                }
                let is_done = |&group: &GroupId| {
                    let state = coordinator.sites[group].state();
                    state.is_failing || state.is_settled()
                };
                coordinator.until(|| groups.iter().all(is_done)).await;
                Some(())
            };
            let _ = timeout(PATIENCE, waiting).await;
            verdict
        });
        recovery.await.unwrap_or(verdict)
    }
}

impl Drop for Commit {
    /// The pass goes after this, so no reader slips in between.
    fn drop(&mut self) {
        self.coordinator.committing().remove(&self.name);
        for site in self.branches.iter().map(|ledger| &self.coordinator.sites[ledger.group]) {
            site.state().asked += 1;
            site.wake.notify_one();
        }
    }
}
