//! Commits on all servers or on none. The first branch's own commit, with a decision row in it, is the commit point.

use std::sync::Arc;

use shardcat_cluster::deadlock;
use shardcat_control::transactions::{Commit, Ledger, Verdict};
use shardcat_wire::{SqlError, code};

use super::{Branch, Transaction};

impl Transaction {
    pub async fn commit(mut self) -> Result<(), SqlError> {
        self.enrolment = None;
        if self.branches.iter().any(|branch| branch.lease.is_victim()) {
            return Err(deadlock());
        }
        match self.branches.iter().filter(|branch| branch.wrote).count() {
            0 | 1 => self.commit_in_one_phase().await,
            _ => Box::pin(self.commit_in_two_phases()).await,
        }
    }

    async fn commit_in_one_phase(mut self) -> Result<(), SqlError> {
        // The readers go first: if one has lost its locks, the writer must not commit.
        if let Err(error) = self.on_branches(|branch| if branch.wrote { Vec::new() } else { one_phase(branch) }).await {
            self.roll_back().await;
            return Err(error);
        }
        self.release(|branch| !branch.wrote);
        let Some(writer) = self.branches.first() else { return Ok(()) };
        let _pass = self.coordinator().enter_to_commit(writer.lease.group()).await;
        self.on_branches(one_phase).await.map_err(|error| match error.code {
            code::NODE_UNREACHABLE => unknown_outcome(&error),
            _ => error,
        })?;
        self.release(|_| true);
        Ok(())
    }

    /// The ledgers of the XA branches that wrote, or are about to. Fails if one of them could not be recovered.
    pub(super) async fn ledgers_of_branches(&self, joining: Option<usize>) -> Result<Vec<Arc<Ledger>>, SqlError> {
        let refusal = |cause: &dyn std::fmt::Display| SqlError::own(code::PRIVILEGE_NEEDED, cause);
        let mut ledgers = Vec::new();
        for (position, branch) in self.branches.iter().enumerate() {
            if position == 0 || branch.wrote || joining == Some(position) {
                ledgers.push(self.coordinator().ledger(branch.lease.group()).await.map_err(|error| refusal(&error))?);
            }
        }
        match self.decider {
            Some(_) => Ok(ledgers.split_off(1)),
            None => Err(refusal(&"this transaction began when its groups could not commit together; run it again")),
        }
    }

    async fn commit_in_two_phases(mut self) -> Result<(), SqlError> {
        let branches = self.ledgers_of_branches(None).await?;
        let (decider, name) = self.decider.take().expect("checked with the ledgers");
        let mut commit = self.coordinator().commit(name, decider, branches);
        if let Err(error) = self.prepare(&commit).await {
            self.roll_back().await;
            commit.recover(Verdict::RolledBack).await;
            return Err(error);
        }
        commit.close_gate().await;
        if let Err(error) = self.branches[0].lease.execute("COMMIT").await {
            self.branches.clear();
            return match commit.recover(Verdict::Undecided).await {
                Verdict::Committed => Ok(()),
                Verdict::RolledBack => Err(error),
                Verdict::Undecided => Err(unknown_outcome(&error)),
            };
        }
        self.release(|branch| branch.xid.is_none());
        if self
            .on_branches(|branch| Vec::from_iter(branch.xid.as_ref().map(|xid| format!("XA COMMIT {xid}"))))
            .await
            .is_ok()
        {
            self.release(|_| true);
            commit.finish();
        } else {
            self.branches.clear();
            commit.recover(Verdict::Committed).await;
        }
        Ok(())
    }

    async fn prepare(&mut self, commit: &Commit) -> Result<(), SqlError> {
        let first = &mut self.branches[0];
        first.lease.prepare_for_dml(commit.get_decision_database());
        first.send(&commit.decision());
        first.lease.settle().await?;
        if !first.lease.in_transaction() {
            return Err(SqlError::own(code::DURING_COMMIT, "a server had already ended its part of the transaction"));
        }
        let prepare = |branch: &Branch| match &branch.xid {
            Some(xid) if branch.wrote => vec![format!("XA END {xid}"), format!("XA PREPARE {xid}")],
            Some(_) => one_phase(branch),
            None => Vec::new(),
        };
        self.on_branches(prepare).await?;
        self.release(|branch| branch.xid.is_some() && !branch.wrote);
        Ok(())
    }
}

fn one_phase(branch: &Branch) -> Vec<String> {
    match &branch.xid {
        Some(xid) => vec![format!("XA END {xid}"), format!("XA COMMIT {xid} ONE PHASE")],
        None => vec!["COMMIT".into()],
    }
}

fn unknown_outcome(cause: &SqlError) -> SqlError {
    let cause = String::from_utf8_lossy(&cause.message).replace("shardcat: ", "");
    let message = format_args!("the transaction committed everywhere or nowhere, but which is not known: {cause}");
    SqlError::own(code::DURING_COMMIT, message)
}
