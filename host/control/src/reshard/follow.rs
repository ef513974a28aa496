//! Brings the shadows up to date with the keys that the triggers have logged.
//!
//! An entry commits with the change that it stands for, and is deleted only after its key was read again from every
//! source. So a key that no log holds is the same in the shadows as in the sources, whatever order things happen in.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tokio::sync::mpsc;

use super::fence::BYPASS_VARIABLE;
use super::homes::{self, Parents};
use super::links::{Links, Row, all, number};
use super::plan::Plan;
use super::require;
use super::table::Table;
use crate::backend::{Place, server_code, sql};
use crate::rows::cells;

/// With fewer entries than this in a pass, the backlog is short enough for a cutover.
const MAX_BACKLOG_ENTRIES: usize = 1000;
const MAX_TRACKED_CLASHES: usize = 1000;
/// A clash with a stale row ends when that row's entry is reached. One that outlasts both of these is in the data.
const MOST_CLASHES: u32 = 5;
const LONGEST_CLASH: Duration = Duration::from_secs(3);

pub struct Follower<'a, 'c> {
    links: &'a Links<'c>,
    plan: &'a Plan,
    /// Since when, and how often, a table's row could not be written.
    clashes: BTreeMap<(usize, Row), (Instant, u32)>,
}

/// The columns of a log after its `id`. Each holds a part of the primary key, as [`cells::exact`] reads it.
pub fn log_columns(table: &Table) -> Vec<String> {
    (0..table.identity.len()).map(|at| format!("k{at}")).collect()
}

/// Has rows followed as if a client had changed them.
pub async fn enqueue(links: &Links<'_>, table: &Table, source: usize, rows: &[&Row]) -> Result<()> {
    let entry = |row: &&Row| {
        format!("(UUID_SHORT(), {})", sql::list(table.identity_of(row).iter().flatten().map(|part| sql::bytes(part))))
    };
    let log = &table.logs[source];
    let insert = format!("INSERT INTO {} VALUES {}", log.sql(), sql::list(rows.iter().map(entry)));
    links.run(log, format!("SET {BYPASS_VARIABLE} = 1; {insert}")).await.map(drop)
}

impl<'a, 'c> Follower<'a, 'c> {
    pub fn new(links: &'a Links<'c>, plan: &'a Plan) -> Self {
        Self { links, plan, clashes: BTreeMap::new() }
    }

    /// Follows the logs until little can have been added meanwhile.
    pub async fn catch_up(&mut self) -> Result<()> {
        let mut before = usize::MAX;
        loop {
            let entries = self.pass().await?;
            if !self.clashes.is_empty() {
                tokio::time::sleep(LONGEST_CLASH / 100).await;
            } else if entries == 0 || entries < MAX_BACKLOG_ENTRIES && entries * 2 > before {
                return Ok(());
            }
            before = entries;
        }
    }

    /// Reads each log to its end, or to the first page with a clash, and says how many entries there were.
    pub async fn pass(&mut self) -> Result<usize> {
        let mut count = 0;
        for table in &self.plan.tables {
            let columns = sql::list(log_columns(table));
            let page = shardcat_thresholds::get().reshard_batch_keys.div_ceil(table.logs.len());
            let mut unread: Vec<_> = table.logs.iter().map(|log| (log, 0)).collect();
            while !unread.is_empty() {
                let pages = all(unread.iter().map(|(log, after)| {
                    let query =
                        format!("SELECT {columns}, id FROM {} WHERE id > {after} ORDER BY id LIMIT {page}", log.sql());
                    self.links.run(log, query)
                }));
                let (mut keys, mut read) = (BTreeSet::new(), Vec::new());
                for ((log, _), mut entries) in unread.iter().zip(pages.await?).filter(|(_, page)| !page.is_empty()) {
                    let ids = entries.iter_mut().map(|entry| number(&entry.pop().flatten()));
                    read.push((*log, ids.collect::<Result<Vec<u64>>>()?));
                    count += entries.len();
                    keys.extend(entries);
                }
                if !keys.is_empty() {
                    self.apply(table, Vec::from_iter(keys)).await?;
                }
                all(read.iter().map(|(log, ids)| consume(self.links, log, ids))).await?;
                // A clashing key is logged again, and could keep its log's pages full. The entry that resolves it may be in
                // a log that has been read to its end already.
                if self.clashes.keys().any(|(position, _)| *position == table.position) {
                    break;
                }
                unread =
                    read.iter().filter(|(_, ids)| ids.len() == page).map(|(log, ids)| (*log, ids[page - 1])).collect();
            }
        }
        Ok(count)
    }

    /// True if no log has an entry, not even of a transaction that is open or prepared.
    pub async fn is_drained(&self) -> Result<bool> {
        let logs = self.plan.tables.iter().flat_map(|table| &table.logs);
        let look = |log| self.links.run(log, format!("SELECT id FROM {} LIMIT 1 FOR UPDATE NOWAIT", Place::sql(log)));
        match all(logs.map(look)).await {
            Err(error) if matches!(server_code(&error), Some(1205 | 3572)) => Ok(false),
            found => Ok(found?.iter().all(Vec::is_empty)),
        }
    }

    async fn apply(&mut self, table: &Table, keys: Vec<Row>) -> Result<()> {
        let (links, filter) = (self.links, &table.among(&keys));
        let delete = |shadow| links.run(shadow, format!("DELETE FROM {} WHERE {filter}", Place::sql(shadow)));
        all(table.shadows.iter().flatten().map(delete)).await?;

        let (sender, mut chunks) = mpsc::channel::<Vec<Row>>(1);
        let read = async move {
            let select = |source: &Place| format!("SELECT {} FROM {} WHERE {filter}", table.select(), source.sql());
            all(table.first_sources().map(|source| links.stream(source, select(source), &sender))).await
        };
        let write = async {
            let mut clashes = BTreeMap::new();
            while let Some(mut rows) = chunks.recv().await {
                let homes = homes::locate(links, self.plan, table, &mut rows, Parents::InShadows).await?;
                let shards = homes::by_shard(&rows, &homes);
                let found = all(shards.iter().map(|(&shard, rows)| write(links, table, shard, rows))).await?;
                clashes.extend(found.into_iter().flatten());
                self.recall_children(table, &shards).await?;
            }
            Ok(clashes)
        };
        let (_, clashes) = tokio::try_join!(read, write)?;

        for key in keys.into_iter().filter(|key| !clashes.contains_key(key)) {
            self.clashes.remove(&(table.position, key));
        }
        if !clashes.is_empty() {
            enqueue(links, table, 0, &clashes.keys().collect::<Vec<_>>()).await?;
        }
        for (key, complaint) in clashes {
            if self.clashes.len() < MAX_TRACKED_CLASHES || self.clashes.contains_key(&(table.position, key.clone())) {
                let shown = cells::show(&key);
                let (since, times) = self.clashes.entry((table.position, key)).or_insert((Instant::now(), 0));
                *times += 1;
                require!(
                    *times < MOST_CLASHES || since.elapsed() < LONGEST_CLASH,
                    "row {shown} of {} and a row of another shard share a unique key, and would be on one shard: \
                     {complaint}. Change one of them",
                    table.id
                );
            }
        }
        Ok(())
    }

    /// A parent can change shard while its children are untouched, so those that it left behind are logged here.
    async fn recall_children(&self, table: &Table, shards: &BTreeMap<usize, Vec<&Row>>) -> Result<()> {
        for child in &self.plan.tables {
            let Some((_, column)) = self.plan.parent(child).filter(|(parent, _)| parent.id == table.id) else {
                continue;
            };
            let key = table.stored_field(column).context("a parent's key is a stored column")?;
            for (shard, shadows) in child.shadows.iter().enumerate() {
                let elsewhere = shards.iter().filter(|(home, _)| **home != shard).flat_map(|(_, rows)| rows);
                let values = sql::list(elsewhere.map(|row| cells::literal(&key.column, &row[key.at])));
                if values.is_empty() {
                    continue;
                }
                let (selected, column) = (child.select_identity(), sql::name(&child.key[0].column.name));
                let query = format!("SELECT {selected} FROM {} WHERE {column} IN ({values})", shadows[0].sql());
                let (sender, mut chunks) = mpsc::channel::<Vec<Row>>(1);
                let log = async {
                    while let Some(rows) = chunks.recv().await {
                        enqueue(self.links, child, 0, &rows.iter().collect::<Vec<_>>()).await?;
                    }
                    Ok(())
                };
                tokio::try_join!(async move { self.links.stream(&shadows[0], query, &{ sender }).await }, log)?;
            }
        }
        Ok(())
    }
}

/// Gives the rows that could not be written, each with the server's complaint.
async fn write(links: &Links<'_>, table: &Table, shard: usize, rows: &[&Row]) -> Result<Vec<(Row, String)>> {
    let (mut clashes, mut batches) = (Vec::new(), vec![rows]);
    while let Some(batch) = batches.pop() {
        match (homes::insert(links, table, shard, batch).await?, batch) {
            (None, _) => {}
            (Some(complaint), [only]) => clashes.push((table.identity_of(only).to_vec(), complaint)),
            (Some(_), _) => batches.extend(batch.chunks(batch.len().div_ceil(2))),
        }
    }
    Ok(clashes)
}

/// Entries commit out of order, so a range would take some that were never read. A scan would wait for open ones.
async fn consume(links: &Links<'_>, log: &Place, ids: &[u64]) -> Result<()> {
    let (name, ids) = (log.sql(), sql::list(ids.iter().map(u64::to_string)));
    links.run(log, format!("DELETE {name} FROM {name} FORCE INDEX (PRIMARY) WHERE id IN ({ids})")).await.map(drop)
}
