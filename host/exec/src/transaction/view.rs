//! Gives the reads of one statement one view of the data, so that they never see half of a transaction.

use std::rc::Rc;

use futures_util::future::join_all;
use shardcat_cluster::{Isolation, Lease, Settings};
use shardcat_config::GroupId;
use shardcat_control::transactions::Pass;
use shardcat_wire::{SqlError, code};

use super::control::rolled_back;
use super::{Owner, Transaction};
use crate::Session;
use crate::servers::Servers;

pub(crate) struct Reads {
    /// A group for each read.
    pub groups: Vec<GroupId>,
    /// Locking reads wait for a prepared branch, and so need no snapshot.
    pub locks: bool,
    pub settings: Rc<Settings>,
    /// The caller can use several connections to one group.
    pub in_parallel: bool,
    /// The caller makes temporary tables, which a READ ONLY transaction refuses.
    pub stages: bool,
}

/// Give it to [`Session::end_reads`].
#[must_use]
pub(crate) struct View {
    basis: Basis,
    /// Held until the snapshots are taken.
    pinning: Option<Pass>,
}

enum Basis {
    /// The snapshots of the open transaction.
    Transaction,
    /// The open transaction takes a new snapshot for each read, so commits wait until the last has ended.
    Gate(Pass),
    /// A transaction of its own. The client's, if there is one, is set aside meanwhile.
    Own(Option<Box<Transaction>>),
}

impl View {
    /// Waits for the snapshots, and lets commits go on. The first reads may be queued before, to save a round trip.
    pub async fn confirm(&mut self, connections: impl Iterator<Item = &mut Lease>) -> Result<(), SqlError> {
        let Some(pass) = self.pinning.take() else { return Ok(()) };
        join_all(connections.map(|lease| lease.confirm())).await.into_iter().collect::<Result<(), _>>()?;
        if pass.is_valid() { Ok(()) } else { Err(torn("a server was too slow to take its snapshot; try again")) }
    }
}

impl Session {
    /// Until [`Self::end_reads`], all reads of these groups see one view. Outside a transaction, its connections can
    /// also make temporary tables.
    pub(crate) async fn begin_gathering(
        &mut self,
        groups: impl IntoIterator<Item = GroupId>,
        locks: bool,
    ) -> Result<View, SqlError> {
        let groups = groups.into_iter().flat_map(|group| [group; 2]).collect();
        let settings = self.variables.settings.clone();
        let mut view = self.open_view(Reads { groups, locks, settings, in_parallel: false, stages: true }).await?;
        match view.confirm(self.begin_implicitly().connections()).await {
            Ok(()) => Ok(view),
            Err(error) => self.end_reads(view, Err(error)).await,
        }
    }

    /// As [`Self::begin_gathering`], but the caller must [confirm](View::confirm) the view before it uses any row.
    pub(crate) async fn open_view(&mut self, mut reads: Reads) -> Result<View, SqlError> {
        // Taking connections in one order keeps two statements from each waiting for the other's.
        reads.groups.sort_unstable();
        let basis = match self.transaction {
            Some(_) => Basis::Transaction,
            None => self.begin_own(&reads),
        };
        let mut view = View { basis, pinning: None };
        match self.fill_view(&mut view, &reads).await {
            Ok(()) => Ok(view),
            Err(error) => self.end_reads(view, Err(error)).await,
        }
    }

    fn begin_own(&mut self, reads: &Reads) -> Basis {
        let outer = self.transaction.take().map(Box::new);
        let mode = &mut self.begin_for(Owner::Reads).mode;
        if !reads.locks {
            (mode.read_only, mode.with_snapshot) = (Some(!reads.stages), true);
        }
        Basis::Own(outer)
    }

    async fn fill_view(&mut self, view: &mut View, reads: &Reads) -> Result<(), SqlError> {
        let transaction = self.join_all(&reads.groups, &reads.settings).await?;
        if reads.locks || transaction.holds_gate {
            return Ok(());
        }
        if transaction.branches.iter().any(|branch| branch.isolation == Isolation::Committed) {
            if !transaction.can_step_aside(&reads.groups) {
                view.basis = Basis::Gate(transaction.enter_gate(&reads.groups).await?);
                transaction.holds_gate = true;
                return Ok(());
            }
            view.basis = self.begin_own(reads);
            self.join_all(&reads.groups, &reads.settings).await?;
        }
        // The gate holds back neither a replica nor another proxy.
        let is_gated = !self.servers.uses_replica() && self.worker.catalog().config.fleet.is_none();
        let in_parallel = reads.in_parallel && matches!(view.basis, Basis::Own(_)) && is_gated;
        if let Some(transaction) = self.transaction.as_mut().filter(|_| in_parallel) {
            transaction.add_spare_connections(&self.servers, reads).await?;
        }
        view.pinning = self.begin_implicitly().pin(&reads.groups).await?;
        Ok(())
    }

    pub(crate) async fn end_reads<T>(&mut self, view: View, result: Result<T, SqlError>) -> Result<T, SqlError> {
        let result = if self.transaction.is_none() { result.and(Err(rolled_back())) } else { result };
        match view.basis {
            Basis::Transaction => result,
            Basis::Gate(pass) => {
                self.transaction.iter_mut().for_each(|transaction| transaction.holds_gate = false);
                let why = "under READ COMMITTED it held up other commits for too long; read before the transaction \
                           writes, or use REPEATABLE READ";
                if pass.is_valid() { result } else { result.and(Err(torn(why))) }
            }
            Basis::Own(outer) => {
                let Some(mut own) = std::mem::replace(&mut self.transaction, outer.map(|outer| *outer)) else {
                    return result;
                };
                if own.is_snapshot() {
                    // Lost connections are given up at once, so that the next read avoids their servers.
                    own.branches.retain(|branch| branch.lease.is_ready());
                    // It changed no stored row, so the client need not wait for its end.
                    tokio::task::spawn_local(own.commit());
                } else if result.is_ok() && own.has_its_connections() {
                    own.commit().await?;
                } else {
                    own.roll_back().await;
                }
                result
            }
        }
    }

    /// For `WITH CONSISTENT SNAPSHOT`.
    pub(super) async fn pin_every_group(&mut self) -> Result<(), SqlError> {
        let mut groups: Vec<_> = self.worker.catalog().config.listed_nodes().map(|(_, node)| node.group).collect();
        groups.sort_unstable();
        let settings = self.variables.settings.clone();
        let pinned = async {
            let transaction = self.join_all(&groups, &settings).await?;
            let mut view = View { basis: Basis::Transaction, pinning: transaction.pin(&groups).await? };
            view.confirm(transaction.connections()).await?;
            // A lone group passes no gate.
            transaction.branches[0].lease.confirm().await
        };
        let pinned = pinned.await;
        if pinned.is_err() {
            self.roll_back().await;
        }
        pinned
    }

    /// `groups` are sorted.
    async fn join_all(&mut self, groups: &[GroupId], settings: &Rc<Settings>) -> Result<&mut Transaction, SqlError> {
        self.begin_implicitly();
        let transaction = self.transaction.as_mut().expect("it has just begun");
        for run in groups.chunk_by(PartialEq::eq) {
            transaction.join(&self.servers, run[0], settings, false).await?;
        }
        Ok(transaction)
    }
}

impl Transaction {
    /// Whether other connections would see what it does on these groups, and are to be had.
    fn can_step_aside(&self, groups: &[GroupId]) -> bool {
        let mut read = self.branches.iter().filter(|branch| groups.contains(&branch.lease.group()));
        self.owner == Owner::Client
            && self.savepoints.depth == 0
            && read.all(|branch| !branch.wrote && branch.lease.pool().has_spare())
            && !self.branches.iter().any(|branch| branch.lease.pool().is_kept())
    }

    async fn add_spare_connections(&mut self, servers: &Servers, reads: &Reads) -> Result<(), SqlError> {
        for run in reads.groups.chunk_by(PartialEq::eq) {
            let pool = servers.pool(run[0])?;
            for _ in 1..run.len().min(shardcat_thresholds::get().read_connections_per_server) {
                if !pool.has_spare() || self.open_branch(&pool, &reads.settings).await.is_err() {
                    break;
                }
            }
        }
        Ok(())
    }

    /// Queues what takes the missing snapshots, if there are several. The pass keeps them in step.
    async fn pin(&mut self, groups: &[GroupId]) -> Result<Option<Pass>, SqlError> {
        let needs_pin = |position: &usize| {
            let branch = &self.branches[*position];
            !branch.is_pinned && branch.isolation == Isolation::Repeatable && groups.contains(&branch.lease.group())
        };
        let unpinned: Vec<_> = (0..self.branches.len()).filter(needs_pin).collect();
        if unpinned.len() < 2 {
            return Ok(None);
        }
        let snapshots: Vec<_> = unpinned.iter().map(|&position| self.branches[position].lease.group()).collect();
        // A snapshot's BEGIN takes it, and has not been sent yet. A group with no ledger commits with no other.
        let mut ledgers = Vec::new();
        for &group in &snapshots {
            ledgers.push(if self.is_snapshot() { None } else { self.coordinator().ledger(group).await.ok() });
        }
        let pass = self.enter_gate(&snapshots).await?;
        for (position, ledger) in unpinned.into_iter().zip(ledgers) {
            let branch = &mut self.branches[position];
            if let Some(pin) = ledger.map(|ledger| branch.encode(&ledger.pin())) {
                branch.lease.send_ahead(pin);
            }
            branch.is_pinned = true;
        }
        Ok(Some(pass))
    }

    async fn enter_gate(&self, snapshots: &[GroupId]) -> Result<Pass, SqlError> {
        self.coordinator().enter_to_read(snapshots).await.map_err(torn)
    }
}

fn torn(cause: impl std::fmt::Display) -> SqlError {
    SqlError::own(code::LOCK_WAIT_TIMEOUT, format_args!("cannot read these shards at one moment: {cause}"))
}
