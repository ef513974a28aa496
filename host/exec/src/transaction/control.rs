//! When a session's transaction begins and ends, and what a failed statement does to it.

use shardcat_sql::ast::TransactionControl;
use shardcat_wire::{Outcome, SqlError, code};

use super::mode::Mode;
use super::savepoints::no_such_savepoint;
use super::{Owner, Transaction};
use crate::Session;

/// The SQLSTATE classes of errors that undo only their statement: cardinality, data, constraints, and syntax or access.
const HARMLESS_CLASSES: [&[u8]; 4] = [b"21", b"22", b"23", b"42"];

/// How a statement that must succeed or fail as a whole is bounded.
#[must_use]
pub(crate) enum StatementScope {
    OwnTransaction,
    Savepoint,
}

impl Session {
    pub(crate) async fn control_transaction(&mut self, control: &TransactionControl) -> Result<(), SqlError> {
        match (control, &mut self.transaction) {
            (&TransactionControl::Begin { read_only, snapshot }, _) => {
                self.commit().await?;
                self.leave_tables();
                self.locks.unlock_tables();
                if snapshot {
                    Box::pin(self.enter_snapshots()).await?;
                }
                let mode = &mut self.begin_implicitly().mode;
                (mode.read_only, mode.with_snapshot) = (read_only.or(mode.read_only), snapshot);
                if snapshot { self.pin_every_group().await } else { Ok(()) }
            }
            (&TransactionControl::End { commit, chain, release }, _) => {
                let next = chain.then(|| self.begin_implicitly().mode.chained());
                self.next_transaction.clear();
                match commit {
                    true => self.commit().await?,
                    false => self.roll_back().await,
                }
                self.leave_tables();
                self.transaction = next.map(|mode| Transaction::new(self.worker.clone(), Owner::Client, mode));
                self.is_over |= release;
                Ok(())
            }
            (TransactionControl::Savepoint(_), None) if self.facts.autocommit => Ok(()),
            (TransactionControl::Savepoint(name), _) => self.begin_implicitly().add_savepoint(name).await,
            (TransactionControl::RollbackTo(name), Some(transaction)) => transaction.roll_back_to(name).await,
            (TransactionControl::Release(name), Some(transaction)) => transaction.release_savepoint(name).await,
            (TransactionControl::RollbackTo(name) | TransactionControl::Release(name), None) => {
                Err(no_such_savepoint(name))
            }
        }
    }

    /// The open transaction, or a new one.
    pub(crate) fn begin_implicitly(&mut self) -> &mut Transaction {
        self.begin_for(Owner::Client)
    }

    pub(super) fn begin_for(&mut self, owner: Owner) -> &mut Transaction {
        self.transaction.get_or_insert_with(|| {
            let mode = Mode::new(self.variables.settings.clone(), &std::mem::take(&mut self.next_transaction));
            Transaction::new(self.worker.clone(), owner, mode)
        })
    }

    pub(crate) async fn set_next_transaction(&mut self, sql: &[u8]) -> Result<Outcome, SqlError> {
        if self.transaction.is_some() {
            let message = "Transaction characteristics can't be changed while a transaction is in progress";
            return Err(SqlError::new(code::TRANSACTION_IN_PROGRESS, message));
        }
        // A server checks it, and the empty transaction uses it up.
        let catalog = self.worker.catalog();
        let groups = catalog.config.listed_nodes().map(|(_, node)| node.group);
        let group = groups.min_by_key(|&group| self.cost(group)).unwrap_or_default();
        let mut lease = self.servers.pool(group)?.lease(&self.variables.settings).await?;
        [sql, b"BEGIN", b"ROLLBACK"].into_iter().for_each(|statement| lease.send(statement));
        lease.settle().await?;
        self.next_transaction.retain(|earlier| earlier != sql);
        self.next_transaction.push(sql.to_vec());
        Ok(Outcome::default())
    }

    pub(crate) async fn commit(&mut self) -> Result<(), SqlError> {
        match self.transaction.take() {
            Some(transaction) => transaction.commit().await,
            None => Ok(()),
        }
    }

    pub async fn roll_back(&mut self) {
        if let Some(transaction) = self.transaction.take() {
            transaction.roll_back().await;
        }
    }

    /// Scopes may nest.
    pub(crate) fn begin_statement(&mut self) -> StatementScope {
        let Some(transaction) = &mut self.transaction else {
            self.begin_for(Owner::Statement);
            return StatementScope::OwnTransaction;
        };
        transaction.savepoints.depth += 1;
        StatementScope::Savepoint
    }

    pub(crate) async fn end_statement<T>(
        &mut self,
        scope: StatementScope,
        result: Result<T, SqlError>,
    ) -> Result<T, SqlError> {
        match (scope, &mut self.transaction) {
            (_, None) => return result.and(Err(rolled_back())),
            (StatementScope::OwnTransaction, _) if result.is_ok() => self.commit().await?,
            (StatementScope::OwnTransaction, _) => self.roll_back().await,
            (StatementScope::Savepoint, Some(transaction)) => transaction.end_statement(result.is_err()).await,
        }
        result
    }

    /// After an error, ends the transaction on every server if one of them has ended it.
    pub(crate) async fn check_transaction(&mut self, error: &SqlError) {
        let Some(transaction) = &mut self.transaction else { return };
        if error.code != code::DEADLOCK && transaction.survives(error).await {
            return;
        }
        // Only after these would one server carry on. Otherwise the client must not take its next statements for part
        // of a transaction that is gone.
        self.is_over |=
            transaction.owner == Owner::Client && ![code::DEADLOCK, code::LOCK_WAIT_TIMEOUT].contains(&error.code);
        self.roll_back().await;
    }

    /// A procedure may have committed or rolled back on its server, also before it failed.
    pub(crate) async fn check_procedure(&mut self) -> Result<(), SqlError> {
        let Some(transaction) = self.transaction.as_mut().filter(|it| it.has_its_connections()) else { return Ok(()) };
        if transaction.is_open_everywhere().await {
            return Ok(());
        }
        let is_split = transaction.branches.iter().any(|branch| branch.wrote && branch.lease.in_transaction());
        self.roll_back().await;
        let what = "a procedure that ends a transaction with writes on another group, which are now rolled back,";
        if is_split { Err(SqlError::unsupported(what, "commit before the CALL")) } else { Ok(()) }
    }
}

impl Transaction {
    async fn survives(&mut self, error: &SqlError) -> bool {
        self.has_its_connections() && (HARMLESS_CLASSES.contains(&&error.state[..2]) || self.is_open_everywhere().await)
    }

    /// An error carries no status, so each server is asked.
    async fn is_open_everywhere(&mut self) -> bool {
        self.on_branches(|_| vec!["DO 0".into()]).await.is_ok()
            && self.connections().all(|lease| lease.in_transaction())
    }
}

/// For a statement that went on after one of its parts had failed and taken the transaction with it.
pub(super) fn rolled_back() -> SqlError {
    SqlError::own(code::UNKNOWN, "a part of the statement failed, and its transaction was rolled back")
}
