//! Looks for rows by their values on several shards.
//!
//! A locking read inside the transaction would lock the gaps where the values are not, until it ends. So a side
//! connection asks first, without waiting, and the transaction follows only where there is a row or a lock.

use std::collections::{BTreeMap, HashSet};

use shardcat_catalog::cells::{self, Cell};
use shardcat_catalog::{Column, ColumnType, UniqueKey};
use shardcat_cluster::ResultSet;
use shardcat_placement::ShardId;
use shardcat_plan::write::Subject;
use shardcat_sql::quote;
use shardcat_wire::{Cells, SqlError, code};

use super::attempt::{Halt, Patience};
use super::record::{CELL_OVERHEAD, MAX_BYTES, Record, too_much};
use crate::Session;
use crate::relay::Access;
use crate::run::Run;

/// MySQL's NOWAIT does not cover the lock of a waiting ALTER, which may itself wait for our transaction.
const PROBE: &str = "SELECT /*+ SET_VAR(lock_wait_timeout = 1) */ 1";

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Among {
    Only(ShardId),
    AllBut(ShardId),
    All,
}

pub(super) struct Lookup<'a> {
    subject: &'a Subject,
    columns: Vec<&'a Column>,
    index: Option<&'a str>,
    /// The terms are values of the one column, and not conditions.
    is_list: bool,
    /// Those that are for one shard.
    local: BTreeMap<ShardId, Vec<String>>,
    /// Each with the shard that it is not for.
    spread: Vec<(Option<ShardId>, String)>,
}

impl<'a> Lookup<'a> {
    pub fn by_columns(subject: &'a Subject, columns: &[usize]) -> Self {
        let (local, spread) = Default::default();
        Self { subject, columns: subject.columns(columns), index: None, is_list: columns.len() == 1, local, spread }
    }

    pub fn by_key(subject: &'a Subject, key: &'a UniqueKey) -> Self {
        Self { index: Some(&key.name), ..Self::by_columns(subject, &key.columns) }
    }

    /// For [`add_row`](Self::add_row).
    pub fn by_identity(subject: &'a Subject) -> Self {
        let lookup = Self::by_columns(subject, &subject.identity());
        let own = cells::identifying(subject.definition());
        let key = subject.definition().unique_keys.iter().find(|key| Some(&key.columns[..]) == own);
        Self { is_list: lookup.is_list && key.is_some(), index: key.map(|key| &*key.name), ..lookup }
    }

    /// No literal is NULL.
    pub fn add(&mut self, among: Among, mut literals: Vec<String>) {
        let equals = |(column, literal): (&&Column, &String)| format!("{} = {literal}", quote::name(&[&column.name]));
        let term = match self.is_list {
            true => literals.swap_remove(0),
            false => self.columns.iter().zip(&literals).map(equals).collect::<Vec<_>>().join(" AND "),
        };
        self.push(among, term);
    }

    pub fn add_row(&mut self, among: Among, identity: &[Cell]) {
        let term = match self.is_list {
            true => cells::literal(self.columns[0], &identity[0]),
            false => is_row(self.subject, &self.columns, identity),
        };
        self.push(among, term);
    }

    fn push(&mut self, among: Among, term: String) {
        match among {
            Among::Only(shard) => self.local.entry(shard).or_default().push(term),
            Among::AllBut(shard) => self.spread.push((Some(shard), term)),
            Among::All => self.spread.push((None, term)),
        }
    }

    /// Conditions of a bounded size, each with its shard.
    pub fn conditions(&self) -> Vec<(ShardId, String)> {
        let (opening, separator, closing) = match self.is_list {
            true => (format!("{} IN (", quote::name(&[&self.columns[0].name])), ",", ")"),
            false => (String::new(), " OR ", ""),
        };
        let mut conditions = Vec::new();
        for shard in self.subject.shards() {
            let spread = self.spread.iter().filter(|(except, _)| *except != Some(shard)).map(|(_, term)| term);
            let mut terms = self.local.get(&shard).into_iter().flatten().chain(spread);
            while let Some(first) = terms.next() {
                let mut condition = opening.clone() + first;
                for term in terms.by_ref().take(shardcat_thresholds::get().write_lookup_terms) {
                    condition.extend([separator, term]);
                    if condition.len() > shardcat_thresholds::get().write_batch_bytes {
                        break;
                    }
                }
                conditions.push((shard, condition + closing));
            }
        }
        conditions
    }

    fn source(&self, shard: ShardId, condition: &str, run: Run<'_>) -> String {
        let table = self.subject.physical_name(&self.subject.first_copy(shard, run.catalog), run.catalog);
        // A server would scan a small table, and so meet the locks of all its rows.
        let hint = self.index.map_or(String::new(), |index| format!(" FORCE INDEX ({})", quote::name(&[index])));
        format!("FROM {table}{hint} WHERE {condition}")
    }
}

/// Without a key, rows that differ only in case or padding have to be told apart.
pub(super) fn is_row(subject: &Subject, columns: &[&Column], identity: &[Cell]) -> String {
    if subject.has_identity() {
        return cells::equals(columns, identity);
    }
    let term = |(&column, cell): (&&Column, &Cell)| match (&column.kind, cell) {
        (ColumnType::Text { .. } | ColumnType::Json, Some(bytes)) => {
            format!("CAST({} AS BINARY) = {}", quote::name(&[&column.name]), quote::string(bytes, "binary"))
        }
        _ => cells::equals(&[column], [cell]),
    };
    columns.iter().zip(identity).map(term).collect::<Vec<_>>().join(" AND ")
}

fn is_busy(error: &SqlError) -> bool {
    [code::LOCK_WAIT_TIMEOUT, code::LOCK_NOWAIT].contains(&error.code)
}

impl Session {
    /// The conditions that meet a row, or a lock of any transaction.
    async fn probe(&self, lookup: &Lookup<'_>, run: Run<'_>) -> Result<Vec<(ShardId, String)>, SqlError> {
        let mut by_group = BTreeMap::<_, Vec<_>>::new();
        for (shard, condition) in lookup.conditions() {
            by_group.entry(lookup.subject.first_copy(shard, run.catalog).group).or_default().push((shard, condition));
        }
        let ask = async |(group, conditions): (usize, Vec<(ShardId, String)>)| {
            let mut side = self.worker.primary(group).side_lease(&self.variables.settings).await?;
            for (shard, condition) in &conditions {
                let sql = format!("{PROBE} {} LIMIT 1 FOR UPDATE NOWAIT", lookup.source(*shard, condition, run));
                side.send(self.variables.dialect.charset.encode(&sql));
            }
            let mut met = Vec::new();
            for condition in conditions {
                match side.receive().await {
                    Ok(found) if found.rows.is_empty() => {}
                    Err(error) if !is_busy(&error) => return Err(error),
                    _ => met.push(condition),
                }
            }
            Ok(met)
        };
        Ok(futures_util::future::try_join_all(by_group.into_iter().map(ask)).await?.concat())
    }

    /// In the transaction, on the copy that writers lock first.
    pub(super) async fn ask_shard(
        &mut self,
        subject: &Subject,
        shard: ShardId,
        sql: &str,
        run: Run<'_>,
    ) -> Result<ResultSet, SqlError> {
        let (target, sql) = (subject.first_copy(shard, run.catalog), self.variables.dialect.charset.encode(sql));
        let result = self.line(&target, Access::Read, true).await?.connection().query(sql).await;
        result.map_err(|error| run.names(&subject.routing, &target).error(error))
    }

    /// After a write: of two racing statements, at least one meets the other's row.
    pub(super) async fn expect_none(
        &mut self,
        lookup: &Lookup<'_>,
        patience: Patience,
        run: Run<'_>,
    ) -> Result<(), Halt> {
        for (shard, condition) in self.probe(lookup, run).await? {
            let wait = if patience == Patience::Waits { "" } else { "NOWAIT" };
            let sql = format!("SELECT 1 {} LIMIT 1 FOR UPDATE {wait}", lookup.source(shard, &condition, run));
            match self.ask_shard(lookup.subject, shard, &sql, run).await {
                Ok(found) if found.rows.is_empty() => {}
                Err(error) if patience == Patience::Waits || !is_busy(&error) => return Err(error.into()),
                _ => return Err(Halt::Raced),
            }
        }
        Ok(())
    }

    /// The least value that a row has in the one column, which is an id.
    pub(super) async fn lowest(&mut self, lookup: &Lookup<'_>, run: Run<'_>) -> Result<Option<u64>, SqlError> {
        let (name, mut lowest) = (quote::name(&[&lookup.columns[0].name]), Vec::new());
        for (shard, condition) in lookup.conditions() {
            let sql = format!("SELECT MIN({name}) {} LIMIT 1", lookup.source(shard, &condition, run));
            let found = self.ask_shard(lookup.subject, shard, &sql, run).await?;
            lowest.extend(found.first()[0].and_then(|digits| str::from_utf8(digits).ok()?.parse::<u64>().ok()));
        }
        Ok(lowest.into_iter().min())
    }

    /// Locks and reads whatever rows there are. The session must be lossless.
    pub(super) async fn find(&mut self, lookup: &Lookup<'_>, run: Run<'_>) -> Result<Vec<Record>, SqlError> {
        let conditions = self.probe(lookup, run).await?;
        self.read_locked(lookup, conditions, run).await
    }

    /// As [`find`](Self::find), for rows that are known to exist.
    pub(super) async fn find_known(&mut self, lookup: &Lookup<'_>, run: Run<'_>) -> Result<Vec<Record>, SqlError> {
        match lookup.spread.is_empty() {
            true => self.read_locked(lookup, lookup.conditions(), run).await,
            false => self.find(lookup, run).await,
        }
    }

    async fn read_locked(
        &mut self,
        lookup: &Lookup<'_>,
        conditions: Vec<(ShardId, String)>,
        run: Run<'_>,
    ) -> Result<Vec<Record>, SqlError> {
        let (selected, mut records, mut size) = (Record::selected(lookup.subject), Vec::new(), 0);
        for shard_conditions in conditions.chunk_by(|one, other| one.0 == other.0) {
            // Equal terms in two conditions match the same rows. Identical rows always come in the same result.
            let mut earlier_rows = HashSet::new();
            for (shard, condition) in shard_conditions {
                let sql = format!("SELECT {selected} {} FOR UPDATE", lookup.source(*shard, condition, run));
                let found = self.ask_shard(lookup.subject, *shard, &sql, run).await?;
                for row in found.rows.iter().filter(|row| !earlier_rows.contains(*row)) {
                    size += row.len() + found.columns.len() * CELL_OVERHEAD;
                    records.push(Record::read(lookup.subject, *shard, &mut Cells::new(row))?);
                }
                if size > MAX_BYTES {
                    return Err(too_much());
                }
                earlier_rows.extend(found.rows);
            }
        }
        Ok(records)
    }
}
