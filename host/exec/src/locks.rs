//! LOCK TABLES and named locks, and waiting for tables that somebody else holds.

use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use shardcat_catalog::Table;
use shardcat_cluster::Errand;
use shardcat_config::GroupId;
use shardcat_control::holds::{Hold, Obstacle, SNAPSHOTS};
use shardcat_plan::Plan;
use shardcat_plan::routing::Target;
use shardcat_sql::Span;
use shardcat_wire::{Cells, Outcome, SqlError, code};

use crate::relay::Access;
use crate::run::Run;
use crate::servers::Servers;
use crate::sink::Collector;
use crate::{Session, Sink};

/// MariaDB's default `lock_wait_timeout`.
const LOCK_WAIT: Duration = Duration::from_secs(86_400);
/// How long a LOCK TABLES holds others up before it lets them through, in case it waits for one of them.
const TURN: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Locks {
    tables: Option<Hold>,
    /// Their group, and their names as SQL.
    named: Option<(GroupId, Vec<String>)>,
    /// The current statement must run on that group.
    pub confined_to: Option<GroupId>,
}

impl Locks {
    pub fn unlock_tables(&mut self) -> bool {
        self.tables.take().is_some()
    }
}

impl Session {
    /// False if it had to wait, after which the statement must be planned again.
    #[inline]
    pub(crate) async fn enter_tables(&mut self, plan: &Plan) -> Result<bool, SqlError> {
        let tables = plan.tables().filter(|(table, _)| !table.is_temporary());
        if let Some(hold) = self.locks.tables.as_ref().filter(|_| !self.is_nested) {
            tables.clone().try_for_each(|(table, writes)| check_locked(hold, table, writes))?;
        }
        let is_in_transaction = self.transaction.is_some() || !self.facts.autocommit || self.is_nested;
        let snapshot = (is_in_transaction && plan.tables().next().is_some()).then_some((SNAPSHOTS, false));
        match self.visitor.enter(tables.map(|(table, writes)| (table.key(), writes)).chain(snapshot)) {
            Ok(()) => Ok(true),
            Err(obstacle) => Box::pin(self.wait_for(obstacle, Instant::now())).await.map(|()| false),
        }
    }

    /// For a transaction that takes its snapshots before it names a table.
    pub(crate) async fn enter_snapshots(&self) -> Result<(), SqlError> {
        let since = Instant::now();
        while let Err(obstacle) = self.visitor.enter(std::iter::once((SNAPSHOTS, false))) {
            self.wait_for(obstacle, since).await?;
        }
        Ok(())
    }

    async fn wait_for(&self, obstacle: Obstacle, since: Instant) -> Result<(), SqlError> {
        let own =
            self.variables.settings.get("lock_wait_timeout").and_then(|it| it.parse().ok()).map(Duration::from_secs);
        let limit = obstacle.patience().unwrap_or(own.unwrap_or(LOCK_WAIT));
        let waited = tokio::time::timeout(limit.saturating_sub(since.elapsed()), obstacle.released());
        Errand::unless_interrupted(waited).await?.map_err(|_| match obstacle.patience() {
            Some(_) => {
                SqlError::own(code::LOCK_WAIT_TIMEOUT, "the table's placement or primary is being changed; try again")
            }
            None => timed_out(),
        })
    }

    /// The locks are the proxy's. A server's would shut out the session's own further connections, and XA.
    pub(crate) async fn lock_tables(&mut self, tables: &[(Arc<Table>, bool)]) -> Result<Outcome, SqlError> {
        let control = self.worker.shared.control.clone();
        if self.locks.tables.is_some() || !tables.is_empty() {
            self.commit().await?;
            self.leave_tables();
            self.locks.unlock_tables();
        }
        if tables.is_empty() {
            return Ok(Outcome::default());
        }
        if control.has_peers() {
            let way_out = "use a transaction; for a dump, --single-transaction and --skip-add-locks";
            return Err(SqlError::unsupported("LOCK TABLES, which the other proxies would not heed,", way_out));
        }
        let (keys, began) =
            (Vec::from_iter(tables.iter().map(|(table, writes)| (table.key(), *writes))), Instant::now());
        let own = self.variables.settings.get("lock_wait_timeout").and_then(|it| it.parse().ok());
        let limit = own.map_or(LOCK_WAIT, Duration::from_secs);
        while self.locks.tables.is_none() {
            match control.holds.lock(keys.clone(), &self.visitor) {
                Err(obstacle) => self.wait_for(obstacle, began).await?,
                Ok(hold) if Errand::unless_interrupted(hold.drain(TURN)).await? => self.locks.tables = Some(hold),
                Ok(_) if began.elapsed() >= limit => return Err(timed_out()),
                Ok(hold) => {
                    drop(hold);
                    tokio::time::sleep(TURN / 20).await;
                }
            }
        }
        Ok(Outcome::default())
    }

    /// Once no transaction is open.
    pub(crate) fn leave_tables(&mut self) {
        if self.visitor.leave() {
            self.note_write();
        }
    }

    pub(crate) fn note_write(&mut self) {
        self.servers.needs = self.worker.shared.control.traffic.note_write();
    }

    /// Every proxy keeps named locks on the same group, on a connection that is the session's while it holds any.
    pub(crate) async fn execute_with_named_locks(
        &mut self,
        plan: &Plan,
        names: &[Span],
        run: Run<'_>,
        sink: &mut dyn Sink,
    ) -> Result<Option<Outcome>, SqlError> {
        let home =
            run.catalog.config.listed_nodes().min_by_key(|(_, node)| &node.name).map_or(0, |(_, node)| node.group);
        let (group, mut held) = self.locks.named.clone().unwrap_or((home, Vec::new()));
        for &name in names {
            let mut value = Collector::default();
            let select = [b"SELECT HEX(CONVERT(", run.statement.bytes(name), b" USING utf8mb4)) LIMIT 1"].concat();
            self.run_nested(&select, &mut value).await?;
            let hex = value.rows.first().and_then(|row| Cells::new(row).next().flatten()).filter(|hex| !hex.is_empty());
            held.extend(hex.map(|hex| format!("_utf8mb4 x'{}'", String::from_utf8_lossy(hex))));
        }
        let target = Target { group, places: Default::default(), is_copy: false };
        if !held.is_empty() {
            self.keep_connection(&target).await?;
        }
        self.locks.confined_to = Some(group);
        let result = self.execute(plan, run, sink).await;
        self.locks.confined_to = None;

        held.sort_unstable();
        held.dedup();
        let mut still_held = Vec::new();
        for name in held {
            let mut line = self.line(&target, Access::Read, false).await?;
            let is_ours = line
                .connection()
                .query(format!("SELECT 1 FROM DUAL WHERE IS_USED_LOCK({name}) = CONNECTION_ID() LIMIT 1"))
                .await;
            still_held.extend(is_ours.map_or(!line.connection().is_ready(), |it| !it.rows.is_empty()).then_some(name));
        }
        self.locks.named = (!still_held.is_empty()).then_some((group, still_held));
        self.let_connections_go();
        result
    }

    pub(crate) async fn keep_connection(&mut self, target: &Target) -> Result<(), SqlError> {
        let mut joined = self.transaction.iter_mut().flat_map(|transaction| transaction.connections());
        match joined.find(|lease| lease.group() == target.group) {
            Some(lease) => Servers::keep(&mut self.servers.kept, lease),
            None => {
                let mut lease = self.servers.pool(target.group)?.lease(&self.variables.settings).await?;
                Servers::keep(&mut self.servers.kept, &mut lease);
            }
        }
        Ok(())
    }

    /// Those that hold neither a temporary table nor a named lock.
    pub(crate) fn let_connections_go(&mut self) {
        let (catalog, temporaries): (_, Rc<[_]>) = (self.worker.catalog(), self.facts.temporaries.clone());
        let mut groups: Vec<_> =
            temporaries.iter().map(|it| catalog.config.nodes[it.layout.shards[0].copies[0]].group).collect();
        self.servers.first = groups.first().copied();
        groups.extend(self.locks.named.as_ref().map(|(group, _)| *group));
        self.servers.keep_only(&groups);
    }
}

fn check_locked(hold: &Hold, table: &Table, writes: bool) -> Result<(), SqlError> {
    let name = &table.name;
    match hold.is_exclusive(table.key()) {
        None => Err(SqlError::new(code::NOT_LOCKED, format!("Table '{name}' was not locked with LOCK TABLES"))),
        Some(false) if writes => Err(SqlError::new(
            code::LOCKED_FOR_READING,
            format!("Table '{name}' was locked with a READ lock and can't be updated"),
        )),
        Some(_) => Ok(()),
    }
}

fn timed_out() -> SqlError {
    SqlError::new(code::LOCK_WAIT_TIMEOUT, "Lock wait timeout exceeded; try restarting transaction")
}
