//! Ids in Mycat's layout: milliseconds, 5 bits of data centre, 5 bits of worker and a counter of 12 bits.
//!
//! Milliseconds are reserved from a counter that never goes back. So no id repeats when a clock steps back, even
//! across a restart, or when two proxies have the same worker number.

use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Result, ensure};
use futures_util::future::BoxFuture;
use shardcat_config::NodeId;

use super::{Ranges, Source, Status};
use crate::counter::Counter;
use crate::store::Store;

const EPOCH: Duration = Duration::from_millis(1_288_834_974_657);
const PER_MILLISECOND: u64 = 1 << 12;
const TIME_SHIFT: u32 = 22;

pub struct Snowflake {
    milliseconds: Counter,
    machine: u64,
}

impl Snowflake {
    pub fn new(datacenter: u8, worker: u8, node: NodeId, store: &Store) -> Self {
        Self {
            milliseconds: Counter::new(store, node, &format!("snowflake:{datacenter}.{worker}")),
            machine: u64::from(datacenter) << 17 | u64::from(worker) << 12,
        }
    }

    fn first_id(&self, millisecond: u64) -> u64 {
        millisecond << TIME_SHIFT | self.machine
    }
}

impl Source for Snowflake {
    fn reserve(&self, count: u64) -> BoxFuture<'_, Result<Ranges>> {
        Box::pin(async move {
            let now = (UNIX_EPOCH + EPOCH).elapsed().unwrap_or_default().as_millis() as u64;
            let reserved = self.milliseconds.advance(now.max(1), count.div_ceil(PER_MILLISECOND)).await?;
            ensure!(reserved.end <= 1 << (63 - TIME_SHIFT), "its time has passed the year 2080; check the clock");
            Ok(reserved.map(|at| self.first_id(at)..self.first_id(at) + PER_MILLISECOND).collect())
        })
    }

    fn status(&self, _refill: bool) -> BoxFuture<'_, Result<Status>> {
        Box::pin(async {
            let highest = self.milliseconds.highest().await?.map(|at| self.first_id(at) + PER_MILLISECOND - 1);
            Ok(Status { source: "snowflake", highest, ..Status::default() })
        })
    }

    fn longest_run(&self) -> u64 {
        PER_MILLISECOND
    }

    /// Keeps the time in an id near the time at which it is issued.
    fn shelf_life(&self) -> Duration {
        Duration::from_secs(1)
    }
}
