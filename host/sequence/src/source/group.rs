//! TDDL's group sequence. Each slot's row stays at its own remainder, so the slots need not know of each other.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use futures_util::future::{BoxFuture, join_all};
use shardcat_config::{GroupSequence, NodeId};
use shardcat_sql::quote;

use super::{Ranges, Source, Status};
use crate::lock;
use crate::store::{Store, numbers};

/// A slot that failed is tried last for this long.
const REST: Duration = Duration::from_secs(10);

pub struct Group {
    store: Store,
    settings: GroupSequence,
    slots: Vec<Slot>,
    /// From one of a slot's blocks to its next.
    period: u64,
    /// As SQL.
    value: String,
    modified: String,
    name: String,
    row: String,
}

struct Slot {
    node: NodeId,
    /// As SQL.
    table: String,
    remainder: u64,
    failed: Mutex<Option<Instant>>,
    /// The last value that we wrote, which a promoted replica may lack.
    written: AtomicU64,
}

impl Group {
    pub fn new(settings: &GroupSequence, store: &Store) -> Self {
        let slot = |(node, position): (&Option<NodeId>, u64)| {
            let (node, remainder) = ((*node)?, position * settings.block);
            Some(Slot {
                node,
                table: store.name(node, &settings.table),
                remainder,
                failed: Mutex::default(),
                written: 0.into(),
            })
        };
        Self {
            store: store.clone(),
            settings: settings.clone(),
            slots: settings.slots.iter().zip(0..).filter_map(slot).collect(),
            period: settings.block * settings.slots.len() as u64,
            value: quote::name(&[&settings.value_column]),
            modified: quote::name(&[&settings.modified_column]),
            name: quote::name(&[&settings.name_column]),
            row: quote::string(settings.row.as_bytes(), "utf8mb4"),
        }
    }

    async fn reserve_from(&self, slot: &Slot, blocks: u64) -> Result<Ranges> {
        let mut value = self.advance(slot, blocks).await?;
        if value.is_none() && self.settings.adjust {
            self.adjust(slot).await?;
            value = self.advance(slot, blocks).await?;
        }
        let Some(value) = value else {
            bail!(
                "{} needs one row {} whose value mod {} is {}; mend it, or set `adjust`",
                slot.table,
                self.settings.row,
                self.period,
                slot.remainder
            );
        };
        // As in TDDL, a block starts just above the value that was written.
        let first_ids = (0..blocks).rev().map(|back| value - back * self.period + 1);
        Ok(first_ids.map(|first| first..first + self.settings.block).collect())
    }

    /// The row's new value. None if it is missing or not on its slot.
    async fn advance(&self, slot: &Slot, blocks: u64) -> Result<Option<u64>> {
        let (Self { value, modified, name, row, period, .. }, Slot { table, remainder, .. }) = (self, slot);
        let script = format!(
            "UPDATE {table} SET {value} = LAST_INSERT_ID(GREATEST({value}, {floor}) + {step}), {modified} = NOW() \
             WHERE {name} = {row} AND {value} >= 0 AND {value} % {period} = {remainder}; \
             SELECT ROW_COUNT(), LAST_INSERT_ID(), MAX({value}) FROM {table} WHERE {name} = {row} HAVING COUNT(*) > 0",
            step = blocks * period,
            floor = slot.written.load(Ordering::Relaxed),
        );
        let answer = numbers(&self.store.run_if_exists(slot.node, script).await?)?;
        let Some([1, written, stored]) = answer else { return Ok(None) };
        ensure!(stored >= written, "{value} in {table} is too narrow; make it a BIGINT");
        slot.written.fetch_max(written, Ordering::Relaxed);
        Ok(Some(written))
    }

    /// Puts the row on its slot, above every block that any slot has given.
    async fn adjust(&self, slot: &Slot) -> Result<()> {
        let (Self { value, modified, name, row, period, .. }, Slot { table, remainder, .. }) = (self, slot);
        let values: Result<Vec<_>> = self.values().await.into_iter().collect();
        let above = values?.into_iter().flatten().max().map_or(0, |highest| (highest / period + 1) * period);
        let script = format!(
            "CREATE TABLE IF NOT EXISTS {table} \
             ({name} VARCHAR(64) PRIMARY KEY, {value} BIGINT NOT NULL, {modified} DATETIME NOT NULL) ENGINE=InnoDB; \
             INSERT INTO {table} ({name}, {value}, {modified}) SELECT {row}, {above} + {remainder}, NOW() FROM DUAL \
             WHERE NOT EXISTS (SELECT 1 FROM {table} WHERE {name} = {row}); \
             UPDATE {table} SET {value} = {above} + {remainder} \
             WHERE {name} = {row} AND {value} < {above} AND {value} % {period} <> {remainder}"
        );
        self.store.run(slot.node, script).await.map(drop)
    }

    async fn values(&self) -> Vec<Result<Option<u64>>> {
        let Self { value, name, row, .. } = self;
        let read = async |Slot { node, table, .. }: &Slot| {
            let rows =
                self.store.run_if_exists(*node, format!("SELECT {value} FROM {table} WHERE {name} = {row}")).await?;
            ensure!(rows.len() < 2, "{table} has several rows {}; keep the highest", self.settings.row);
            Ok(numbers(&rows)?.map(|[value]| value))
        };
        let mut reads = Vec::new();
        for slot in &self.slots {
            reads.push(read(slot));
        }
        join_all(reads).await
    }
}

impl Source for Group {
    fn reserve(&self, count: u64) -> BoxFuture<'_, Result<Ranges>> {
        Box::pin(async move {
            let mut slots: Vec<_> = self.slots.iter().collect();
            slots.sort_by_cached_key(|slot| {
                (lock(&slot.failed).is_some_and(|at| at.elapsed() < REST), rand::random::<u32>())
            });
            let mut reasons = Vec::new();
            for slot in slots {
                match self.reserve_from(slot, count.div_ceil(self.settings.block)).await {
                    Ok(ranges) => return Ok(ranges),
                    Err(error) => {
                        tracing::warn!("a slot of sequence {} is set aside: {error:#}", self.settings.row);
                        *lock(&slot.failed) = Some(Instant::now());
                        reasons.push(format!("{error:#}"));
                    }
                }
            }
            bail!("{}", reasons.join("; "))
        })
    }

    fn status(&self, _refill: bool) -> BoxFuture<'_, Result<Status>> {
        Box::pin(async {
            let highest = self.values().await.into_iter().flatten().flatten().max();
            Ok(Status {
                source: "group",
                highest: highest.map(|value| value + self.settings.block),
                ..Status::default()
            })
        })
    }

    fn longest_run(&self) -> u64 {
        if self.period == self.settings.block { u64::MAX } else { self.settings.block }
    }
}
