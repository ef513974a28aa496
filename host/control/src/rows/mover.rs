//! Moves misplaced rows to their shard, a batch to a transaction.
//!
//! Within one group that is a plain transaction. Across groups it commits as a client's does, and the source decides.

use std::collections::btree_map::{BTreeMap, Entry};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures_util::future::try_join_all;
use mysql_async::prelude::Queryable;
use shardcat_catalog::{Column, ColumnType};
use shardcat_config::GroupId;
use shardcat_placement::ShardId;
use tokio::sync::{RwLockWriteGuard, mpsc};
use tokio::time::{sleep, timeout};

use super::cells::{self, Cell};
use super::scan::{Reach, Stray, Subject};
use crate::Control;
use crate::backend::{Link, Place, server_code, sql};
use crate::progress::Activity;
use crate::transactions::{Commit, Verdict, Xid};

/// The most that one key's rows may take in a table with no primary key, where they move together.
const MOST_BYTES_OF_ONE: usize = 256 << 20;
/// How often, and how far apart, to try a row that a client's transaction has locked.
const ATTEMPTS: usize = 40;
const PAUSE: Duration = Duration::from_millis(50);
/// Clients' statements wait while a batch moves, so a frozen server must not hold it up for long.
const STEP_LIMIT: Duration = Duration::from_secs(15);
/// Foreign keys are off so that deleting a moved parent does not delete its children.
const SESSION: &str = "SET time_zone = '+00:00', foreign_key_checks = 0, innodb_lock_wait_timeout = 1";

#[derive(Default)]
pub struct Outcome {
    pub mended: u64,
    /// Why the first row that had to stay did so.
    pub obstacle: Option<String>,
}

/// A connection whose settings suit writing rows exactly as they were read.
pub async fn exact_link(control: &Control, group: GroupId) -> Result<Link<'_>> {
    let mut link = control.servers.link(group).await?;
    link.query_drop(SESSION).await?;
    if link.can_write_at_read_committed().await? {
        link.query_drop("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED").await?;
    }
    Ok(link)
}

/// One [`exact_link`] to each group.
#[derive(Default)]
pub struct Writing<'a>(BTreeMap<GroupId, Link<'a>>);

impl<'a> Writing<'a> {
    pub async fn link(&mut self, control: &'a Control, group: GroupId) -> Result<&mut Link<'a>> {
        if let Entry::Vacant(vacant) = self.0.entry(group) {
            vacant.insert(exact_link(control, group).await?);
        }
        Ok(self.0.get_mut(&group).expect("inserted above"))
    }

    /// The link to the group of `place`, with its database as the default.
    pub async fn link_for_write(&mut self, control: &'a Control, place: &Place) -> Result<&mut Link<'a>> {
        let link = self.link(control, place.group).await?;
        link.use_database(&place.database).await?;
        Ok(link)
    }
}

/// Refuses tables in which deleting and inserting a row is not atomic, or does more than that.
pub async fn ensure_mendable(control: &Control, places: &[Place]) -> Result<()> {
    for place in places {
        let (database, table) = (sql::text(&place.database), sql::text(&place.table));
        let facts = format!(
            "SELECT engine, table_type, (SELECT COUNT(*) FROM information_schema.triggers \
             WHERE event_object_schema = {database} AND event_object_table = {table}) \
             FROM information_schema.tables WHERE table_schema = {database} AND table_name = {table}"
        );
        let mut link = control.servers.link(place.group).await?;
        let facts: Option<(Option<String>, String, u64)> = link.query_first(facts).await?;
        link.release();
        let (engine, kind, triggers) = facts.with_context(|| format!("{place} does not exist. Create it first"))?;
        ensure!(
            engine.as_deref() == Some("InnoDB") && kind == "BASE TABLE",
            "{place} is not a plain InnoDB table, so its rows cannot be changed safely. Convert it first"
        );
        ensure!(triggers == 0, "{place} has triggers, which the repair would fire. Drop them until it is done");
    }
    Ok(())
}

/// Moves every misplaced row of the shard with these `copies`.
pub async fn move_strays(
    control: &Control,
    subject: &Subject,
    copies: &[Place],
    activity: &Activity,
) -> Result<Outcome> {
    let definition = subject.definition.as_deref().context("the table does not exist")?;
    let (columns, handle) = (cells::stored_columns(definition), subject.handle()?);
    let mut mover = Mover { control, subject, sources: copies, columns, handle, links: Writing::default() };
    let (sender, mut receiver) = mpsc::channel::<Vec<Stray>>(1);
    let moving = async {
        let mut outcome = Outcome::default();
        while let Some(strays) = receiver.recv().await {
            let mut by_home = BTreeMap::<ShardId, Vec<Vec<Cell>>>::new();
            for stray in strays {
                stray.home.iter().for_each(|&home| by_home.entry(home).or_default().push(stray.handle.clone()));
            }
            for (home, handles) in by_home {
                mover.move_all(home, &handles, &mut outcome).await?;
            }
        }
        Ok(outcome)
    };
    let scanning = subject.scan_place(control, &copies[0], Reach::All(activity), Some(sender));
    Ok(tokio::try_join!(moving, scanning)?.0)
}

/// Waits for a moment when no statement that might see a row in passage is running. New ones queue behind us, so each
/// wait is short and followed by a pause.
async fn exclude_statements(control: &Control) -> Result<RwLockWriteGuard<'_, ()>> {
    const TURN: Duration = Duration::from_millis(500);
    for _ in 0..60 {
        if let Ok(alone) = timeout(TURN, control.moves.write()).await {
            return Ok(alone);
        }
        sleep(TURN).await;
    }
    bail!("statements on tables with misplaced rows left no gap for a minute. Run the repair again when they end")
}

/// A batch could not move as it is, but its halves or other batches may.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Unmovable(String);

struct Mover<'a> {
    control: &'a Control,
    subject: &'a Subject,
    sources: &'a [Place],
    columns: Vec<&'a Column>,
    handle: Vec<&'a Column>,
    links: Writing<'a>,
}

impl Mover<'_> {
    async fn move_all(&mut self, home: ShardId, handles: &[Vec<Cell>], outcome: &mut Outcome) -> Result<()> {
        let targets = Place::copies(&self.control.config(), &self.subject.layout.shards[home]);
        let mut batches: Vec<_> =
            handles.chunks(shardcat_thresholds::get().repair_batch_rows).map(|batch| (batch, 1)).collect();
        while let Some((batch, attempt)) = batches.pop() {
            let error = match self.move_batch(batch, &targets).await {
                Ok(moved) => {
                    outcome.mended += moved;
                    continue;
                }
                Err(error) => error,
            };
            let busy = matches!(server_code(&error), Some(1205 | 1213 | 3572));
            if !busy && !error.is::<Unmovable>() && !matches!(server_code(&error), Some(1062 | 1153 | 3819 | 4025)) {
                return Err(error.context(format!("cannot move rows from {} to {}", self.sources[0], targets[0])));
            } else if batch.len() > 1 {
                batches.extend(batch.chunks(batch.len().div_ceil(2)).map(|half| (half, attempt)));
            } else if busy && attempt < ATTEMPTS {
                sleep(PAUSE).await;
                batches.insert(0, (batch, attempt + 1));
            } else {
                let (row, source, target) = (cells::show(&batch[0]), &self.sources[0], &targets[0]);
                outcome.obstacle.get_or_insert(format!("row {row} cannot move from {source} to {target}: {error}"));
            }
        }
        Ok(())
    }

    async fn move_batch(&mut self, handles: &[Vec<Cell>], targets: &[Place]) -> Result<u64> {
        let (control, source) = (self.control, &self.sources[0]);
        let mut branches: Vec<_> = self.sources.iter().chain(targets).map(|place| place.group).collect();
        branches.retain(|&group| group != source.group);
        branches.sort_unstable();
        branches.dedup();
        let (mut commit, mut xids) = (None, Vec::new());
        if !branches.is_empty() {
            let decider = control.coordinator.ledger(source.group).await?;
            let ledgers = try_join_all(branches.iter().map(|&group| control.coordinator.ledger(group))).await?;
            let name = decider.name();
            for &group in &branches {
                xids.push((group, name.xid(self.links.link(control, group).await?.id())));
            }
            commit = Some(control.coordinator.commit(name, decider, ledgers));
        }

        let _alone = exclude_statements(control).await?;
        let moved = timeout(STEP_LIMIT, self.decide(handles, targets, &xids, commit.as_mut())).await;
        let moved = moved.context("a server did not answer").flatten();
        // Once the move is decided, another proxy's recovery may commit a branch before we do.
        if moved.is_ok() && matches!(timeout(STEP_LIMIT, self.each(&xids, &["XA COMMIT"])).await, Ok(Ok(()))) {
            commit.into_iter().for_each(Commit::finish);
            return moved;
        }
        // Closing rolls back what is not prepared, and hands the rest to recovery.
        self.links = Writing::default();
        if let Some(commit) = commit {
            let verdict = commit.recover(if moved.is_ok() { Verdict::Committed } else { Verdict::Undecided }).await;
            ensure!(verdict != Verdict::Undecided, "a move is in doubt until its servers answer");
        }
        moved
    }

    async fn decide(
        &mut self,
        handles: &[Vec<Cell>],
        targets: &[Place],
        xids: &[(GroupId, Xid)],
        commit: Option<&mut Commit>,
    ) -> Result<u64> {
        let (control, decider) = (self.control, self.sources[0].group);
        self.links.link(control, decider).await?.query_drop("BEGIN").await?;
        self.each(xids, &["XA START"]).await?;
        let moved = self.copy_and_delete(handles, targets).await?;
        if let Some(commit) = commit {
            let link = self.links.link(control, decider).await?;
            link.use_database(commit.get_decision_database()).await?;
            link.query_drop(commit.decision()).await?;
            self.each(xids, &["XA END", "XA PREPARE"]).await?;
            commit.close_gate().await;
        }
        self.links.link(control, decider).await?.query_drop("COMMIT").await?;
        Ok(moved)
    }

    async fn each(&mut self, xids: &[(GroupId, Xid)], verbs: &[&str]) -> Result<()> {
        for (group, xid) in xids {
            for verb in verbs {
                self.links.link(self.control, *group).await?.query_drop(format!("{verb} {xid}")).await?;
            }
        }
        Ok(())
    }

    async fn copy_and_delete(&mut self, handles: &[Vec<Cell>], targets: &[Place]) -> Result<u64> {
        let filter = sql::join(handles.iter().map(|handle| self.finds(handle)), " OR ");
        let (rows, digests) = self.lock_rows(&filter, handles.len()).await?;
        if rows.is_empty() {
            return Ok(0);
        }
        for source in self.sources {
            ensure!(
                self.digests(source, &filter).await? == digests,
                Unmovable(format!("its copy in {source} differs. Run the repair again"))
            );
            let link = self.links.link_for_write(self.control, source).await?;
            link.query_drop(format!("DELETE FROM {} WHERE {filter}", source.sql())).await?;
            ensure!(link.affected_rows() == rows.len() as u64, Unmovable("it changed meanwhile".to_owned()));
        }
        for target in targets {
            let mut expected = [self.digests(target, &filter).await?, digests.clone()].concat();
            expected.sort_unstable();
            for rows in rows.chunks(shardcat_thresholds::get().repair_batch_rows) {
                let insert = cells::insert(&target.sql(), &self.columns, rows);
                self.links.link_for_write(self.control, target).await?.query_drop(insert).await?;
            }
            let arrived = self.digests(target, &filter).await? == expected;
            ensure!(
                arrived,
                Unmovable("its values would change, so the two tables are probably not defined alike".to_owned())
            );
        }
        Ok(rows.len() as u64)
    }

    /// Equal text may differ in bytes and so in shard, hence the second comparison.
    fn finds(&self, handle: &[Cell]) -> String {
        let texts = self.handle.iter().zip(handle).filter_map(|(column, cell)| match column.kind {
            ColumnType::Text { .. } => Some((cells::exact(column), sql::bytes(cell.as_ref()?))),
            _ => None,
        });
        let same_bytes: String = texts.map(|(column, bytes)| format!(" AND {column} = {bytes}")).collect();
        format!("({}{same_bytes})", cells::equals(&self.handle, handle))
    }

    /// The source's rows, and their digests in order.
    async fn lock_rows(&mut self, filter: &str, handles: usize) -> Result<(Vec<Vec<Cell>>, Vec<Cell>)> {
        let (source, values, digest) =
            (&self.sources[0], cells::exact_list(&self.columns), cells::digest(&self.columns));
        let select = format!("SELECT {values}, {digest} FROM {} WHERE {filter} FOR UPDATE NOWAIT", source.sql());
        let mut result = self.links.link(self.control, source.group).await?.query_iter(select).await?;
        let (mut rows, mut digests, mut size) = (Vec::new(), Vec::new(), 0);
        while let Some(row) = result.next().await? {
            let mut row = cells::cells(row);
            size += row.iter().flatten().map(Vec::len).sum::<usize>();
            if size > if handles == 1 { MOST_BYTES_OF_ONE } else { shardcat_thresholds::get().repair_batch_bytes } {
                bail!(Unmovable("too many rows share its key. Give the table a primary key".to_owned()));
            }
            digests.extend(row.pop());
            rows.push(row);
        }
        digests.sort_unstable();
        Ok((rows, digests))
    }

    async fn digests(&mut self, place: &Place, filter: &str) -> Result<Vec<Cell>> {
        let select = format!("SELECT {} FROM {} WHERE {filter} FOR UPDATE", cells::digest(&self.columns), place.sql());
        let mut digests: Vec<Cell> = self.links.link(self.control, place.group).await?.query(select).await?;
        digests.sort_unstable();
        Ok(digests)
    }
}
