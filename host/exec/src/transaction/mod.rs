//! A transaction has one connection to each group that it touches, so nodes on one server share a plain transaction.

mod commit;
mod control;
mod mode;
mod savepoints;
mod view;

use std::rc::Rc;
use std::sync::Arc;

use futures_util::future::join_all;
use shardcat_catalog::{WriterGuard, Writers};
use shardcat_cluster::{Connection, Isolation, Lease, Pool, Settings};
use shardcat_config::GroupId;
use shardcat_control::transactions::{Coordinator, Enrolment, Ledger, Name};
use shardcat_sql::Charset;
use shardcat_wire::SqlError;

pub(crate) use control::StatementScope;
pub(crate) use view::{Reads, View};

use crate::Worker;
use crate::servers::Servers;
use mode::Mode;
use savepoints::Savepoints;

pub(crate) struct Transaction {
    worker: Rc<Worker>,
    owner: Owner,
    mode: Mode,
    /// Once there are several branches. It comes before them, so that it ends before their connections serve others.
    enrolment: Option<Enrolment>,
    /// The first is a plain transaction. The others are XA branches if they may have to commit with it.
    branches: Vec<Branch>,
    /// The first branch's ledger and the name that it gave, once there is an XA branch.
    decider: Option<(Arc<Ledger>, Name)>,
    savepoints: Savepoints,
    /// Commits are being held off for a whole statement.
    holds_gate: bool,
    writers: Vec<WriterGuard>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Owner {
    Client,
    /// One statement outside a transaction, which must succeed or fail as a whole.
    Statement,
    /// One statement's reads. Its branches are all plain.
    Reads,
}

struct Branch {
    lease: Lease,
    /// Its XA id as SQL, until it has ended.
    xid: Option<String>,
    isolation: Isolation,
    wrote: bool,
    /// It is known to have its snapshot.
    is_pinned: bool,
    /// How many of the open statements have a savepoint here.
    guarded: usize,
}

impl Transaction {
    fn new(worker: Rc<Worker>, owner: Owner, mode: Mode) -> Self {
        let (enrolment, branches, decider, savepoints, holds_gate, writers) = Default::default();
        Self { worker, owner, mode, enrolment, branches, decider, savepoints, holds_gate, writers }
    }

    pub fn is_read_only(&self) -> bool {
        self.mode.is_read_only()
    }

    pub fn has_joined(&self, group: GroupId) -> bool {
        self.branches.iter().any(|branch| branch.lease.group() == group)
    }

    /// None of them is lost, or in the middle of a reply.
    pub fn has_its_connections(&self) -> bool {
        self.branches.iter().all(|branch| branch.lease.is_ready() && !branch.lease.is_victim())
    }

    pub fn hold(&mut self, guard: WriterGuard, writers: &Writers) {
        if !self.writers.iter().any(|held| held.belongs_to(writers)) {
            self.writers.push(guard);
        }
    }

    /// The group's connection, with the transaction begun on it and these settings in force.
    pub async fn join(
        &mut self,
        servers: &Servers,
        group: GroupId,
        settings: &Rc<Settings>,
        writes: bool,
    ) -> Result<&mut Connection, SqlError> {
        let pool = servers.pool(group)?;
        if let Some(first) = servers.first.filter(|&first| first != group && self.branches.is_empty()) {
            Box::pin(self.open_branch(&servers.pool(first)?, settings)).await?;
        }
        let position = match self.branches.iter().position(|branch| branch.lease.group() == group) {
            Some(position) => position,
            None => Box::pin(self.open_branch(&pool, settings)).await?,
        };
        self.branches[position].lease.adopt(settings).await?;
        if writes {
            Box::pin(self.expect_write(position)).await?;
        }
        Ok(&mut self.branches[position].lease)
    }

    /// The connections of the groups that have been joined.
    pub fn connections(&mut self) -> impl Iterator<Item = &mut Lease> {
        self.branches.iter_mut().map(|branch| &mut branch.lease)
    }

    /// It takes no locks, and each branch's BEGIN takes its snapshot.
    fn is_snapshot(&self) -> bool {
        self.owner == Owner::Reads && self.mode.with_snapshot
    }

    fn coordinator(&self) -> &Arc<Coordinator> {
        &self.worker.shared.control.coordinator
    }

    /// What begins the branch is only queued, and leaves with its first statement.
    async fn open_branch(&mut self, pool: &Rc<Pool>, settings: &Rc<Settings>) -> Result<usize, SqlError> {
        let (position, settings) = (self.branches.len(), self.mode.opening(settings));
        let mut lease = match position {
            0 => pool.lease_to_begin(settings).await?,
            _ => pool.lease_to_join(settings).await?,
        };
        if position == 1 && self.owner != Owner::Reads && !self.is_read_only() {
            // Without a ledger all branches are plain, and only one of them may write.
            let ledger = self.coordinator().ledger(self.branches[0].lease.group()).await.ok();
            self.decider = ledger.map(|ledger| (ledger.clone(), ledger.name()));
        }
        let xid = self.decider.as_ref().map(|(_, name)| name.xid(lease.id).to_string());
        let isolation = match self.mode.isolation_on(&lease) {
            Isolation::Committed | Isolation::Serializable if self.is_snapshot() => Isolation::Repeatable,
            chosen => chosen,
        };
        self.mode.begin(&mut lease, isolation, xid.as_deref());
        self.savepoints.replay(&mut lease);
        self.branches.push(Branch { lease, xid, isolation, wrote: false, is_pinned: false, guarded: 0 });
        if position > 0 && !self.is_snapshot() {
            self.enrol();
        }
        Ok(position)
    }

    fn enrol(&mut self) {
        let enrolment = self.enrolment.get_or_insert_with(|| self.worker.shared.control.coordinator.enrol());
        for Branch { lease, .. } in self.branches.iter_mut().filter(|branch| branch.lease.victim_flag.is_none()) {
            lease.victim_flag = Some(enrolment.is_victim.clone());
            enrolment.add(lease.group(), lease.id);
        }
    }

    async fn expect_write(&mut self, position: usize) -> Result<(), SqlError> {
        if !self.branches[position].wrote {
            // Behind a BEGIN that had failed, the write would commit by itself.
            self.branches[position].lease.confirm().await?;
            if self.is_read_only() {
                return Ok(());
            }
            if self.branches.iter().any(|branch| branch.wrote) {
                self.ledgers_of_branches(Some(position)).await?;
            }
        }
        let branch = &mut self.branches[position];
        branch.wrote = true;
        self.savepoints.guard(branch);
        Ok(())
    }

    /// Runs what `sql` gives for each branch, all at once, and returns the first error.
    async fn on_branches(&mut self, sql: impl Fn(&Branch) -> Vec<String>) -> Result<(), SqlError> {
        let run = async |branch: &mut Branch| {
            let statements = sql(branch);
            statements.iter().for_each(|statement| branch.send(statement));
            if statements.is_empty() { Ok(()) } else { branch.lease.settle().await.map(drop) }
        };
        match &mut self.branches[..] {
            [only] => run(only).await,
            all => join_all(all.iter_mut().map(run)).await.into_iter().collect(),
        }
    }

    pub async fn roll_back(mut self) {
        self.enrolment = None;
        // A connection in the middle of a reply is closed instead, which rolls it back too.
        self.branches.retain(|branch| branch.lease.is_ready());
        let rollback = |branch: &Branch| match &branch.xid {
            Some(xid) => vec![format!("XA END {xid}"), format!("XA ROLLBACK {xid}")],
            None => vec!["ROLLBACK".into()],
        };
        // Whatever fails leaves its connection in a transaction, and so out of the pool.
        if self.on_branches(rollback).await.is_ok() {
            self.release(|_| true);
        }
    }

    /// Gives back the connections of the branches that have ended.
    fn release(&mut self, has_ended: impl Fn(&Branch) -> bool) {
        self.branches.extract_if(.., |branch| has_ended(branch)).for_each(|mut branch| branch.xid = None);
    }
}

impl Branch {
    fn send(&mut self, sql: &str) {
        if self.xid.is_some() {
            self.lease.use_last_written_database();
        }
        let sql = self.encode(sql);
        self.lease.send(sql);
    }

    /// A ledger's database may have any name, and the connection has the client's character set.
    fn encode(&self, sql: &str) -> Vec<u8> {
        match self.lease.settings.get("character_set_client") {
            Some(name) if !sql.is_ascii() => Charset::named(name.trim_matches('\'')).encode(sql).into_owned(),
            _ => sql.into(),
        }
    }
}

impl Drop for Branch {
    /// A server's status does not always show an XA branch that a connection still holds.
    fn drop(&mut self) {
        if self.xid.is_some() {
            self.lease.taint();
        }
    }
}
