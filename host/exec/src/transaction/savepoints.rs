//! The client's savepoints, and those that let a statement on several shards be undone as a whole.

use shardcat_cluster::Connection;
use shardcat_wire::{SqlError, code};

use super::{Branch, Transaction};

const CLIENTS: &str = "_shardcat_";
const STATEMENTS: &str = "_shardcat_statement_";

#[derive(Default)]
pub(super) struct Savepoints {
    /// The client's in lower case, oldest first. Servers know them by position, so one that was set again leaves a gap.
    names: Vec<Option<String>>,
    /// How many statements are open, one inside the other.
    pub depth: usize,
}

impl Savepoints {
    /// For a branch that joins late, all of them mark its start.
    pub fn replay(&self, connection: &mut Connection) {
        for (position, _) in self.names.iter().enumerate().filter(|(_, name)| name.is_some()) {
            connection.send_ahead(format!("SAVEPOINT {CLIENTS}{position}"));
        }
    }

    /// Called before each write. If a savepoint fails, its connection is lost and the write with it.
    pub fn guard(&self, branch: &mut Branch) {
        (branch.guarded..self.depth)
            .for_each(|depth| branch.lease.send_ahead(format!("SAVEPOINT {STATEMENTS}{depth}")));
        branch.guarded = self.depth;
    }

    fn position(&self, name: &str) -> Result<usize, SqlError> {
        let wanted = Some(name.to_lowercase());
        self.names.iter().rposition(|known| *known == wanted).ok_or_else(|| no_such_savepoint(name))
    }
}

pub(super) fn no_such_savepoint(name: &str) -> SqlError {
    SqlError::new(code::DOES_NOT_EXIST, format!("SAVEPOINT {name} does not exist"))
}

impl Transaction {
    pub(super) async fn add_savepoint(&mut self, name: &str) -> Result<(), SqlError> {
        if let Ok(earlier) = self.savepoints.position(name) {
            self.savepoints.names[earlier] = None;
        }
        let names = &mut self.savepoints.names;
        let position = names.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
        names.truncate(position);
        names.push(Some(name.to_lowercase()));
        self.on_all_or_none(|_| Some(format!("SAVEPOINT {CLIENTS}{position}"))).await
    }

    pub(super) async fn release_savepoint(&mut self, name: &str) -> Result<(), SqlError> {
        let position = self.savepoints.position(name)?;
        self.savepoints.names.truncate(position);
        self.on_all_or_none(|_| Some(format!("RELEASE SAVEPOINT {CLIENTS}{position}"))).await
    }

    pub(super) async fn roll_back_to(&mut self, name: &str) -> Result<(), SqlError> {
        let position = self.savepoints.position(name)?;
        self.savepoints.names.truncate(position + 1);
        // Going back to before its first read takes a branch's snapshot away.
        self.branches.iter_mut().for_each(|branch| branch.is_pinned = false);
        self.on_all_or_none(|_| Some(format!("ROLLBACK TO {CLIENTS}{position}"))).await
    }

    /// Ends the innermost open statement.
    pub(super) async fn end_statement(&mut self, undo: bool) {
        let depth = self.savepoints.depth.saturating_sub(1);
        self.savepoints.depth = depth;
        if undo {
            // If this fails the whole transaction is lost, which the statement's own error then brings to light.
            let _ = self
                .on_all_or_none(|it| (it.guarded > depth).then(|| format!("ROLLBACK TO {STATEMENTS}{depth}")))
                .await;
        }
        self.branches.iter_mut().for_each(|branch| branch.guarded = branch.guarded.min(depth));
    }

    /// Branches that disagree about a savepoint must never commit, so a failure loses them all.
    async fn on_all_or_none(&mut self, sql: impl Fn(&Branch) -> Option<String>) -> Result<(), SqlError> {
        let done = self.on_branches(|branch| Vec::from_iter(sql(branch))).await;
        done.inspect_err(|_| self.connections().for_each(|lease| lease.taint()))
    }
}
