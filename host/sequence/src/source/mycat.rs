//! Blocks from `mycat_seq_nextval`. Installations differ in which block a call yields, so the table is never touched.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result, ensure};
use futures_util::future::BoxFuture;
use shardcat_config::NodeId;
use shardcat_sql::quote;

use super::{LARGEST_BLOCK, Ranges, Source, Status};
use crate::store::Store;

const MOST_CALLS: u64 = 1000;
/// How many scripts one reservation may spend on blocks that were given before.
const MOST_CATCH_UPS: u32 = 20;

pub struct Function {
    store: Store,
    node: NodeId,
    /// As SQL.
    name: String,
    /// What the last call yielded. Zero before the first.
    block: AtomicU64,
    /// The end of the last block. A promoted replica may lack the last calls, and give their blocks again.
    reserved: AtomicU64,
}

impl Function {
    pub fn new(name: &str, node: NodeId, store: &Store) -> Self {
        let name = quote::string(name.as_bytes(), "utf8mb4");
        Self { store: store.clone(), node, name, block: 0.into(), reserved: 0.into() }
    }

    /// One transaction makes the blocks adjacent. Mycat's function takes the named lock before the row's, so we do too.
    async fn call(&self, times: u64) -> Result<Ranges> {
        let (name, function) = (&self.name, self.store.name(self.node, "mycat_seq_nextval"));
        let calls = format!("SELECT {function}({name}); ").repeat(times as usize);
        let script = format!("DO GET_LOCK({name}, 5); START TRANSACTION; {calls} COMMIT; DO RELEASE_LOCK({name})");
        let answers = self.store.run(self.node, script).await?.concat();
        let explain =
            |answer| format!("mycat_seq_nextval answered '{answer}'; check this name's row in MYCAT_SEQUENCE");
        answers.iter().map(|answer| block(answer).with_context(|| explain(answer))).collect()
    }
}

/// `first,count`
fn block(answer: &str) -> Option<Range<u64>> {
    let positive = |text: &str| text.trim().parse::<u64>().ok().filter(|number| *number > 0);
    let (first, count) = answer.split_once(',')?;
    Some(positive(first)?..positive(first)?.checked_add(positive(count)?)?)
}

impl Source for Function {
    fn reserve(&self, count: u64) -> BoxFuture<'_, Result<Ranges>> {
        Box::pin(async move {
            let (mut ranges, mut missing, mut behind, mut catch_ups) = (Ranges::new(), count, 0, 0);
            while missing > 0 {
                let block = self.block.load(Ordering::Relaxed);
                let times = if block == 0 { 1 } else { missing.saturating_add(behind).div_ceil(block).min(MOST_CALLS) };
                for ids in self.call(times).await? {
                    self.block.store(ids.end - ids.start, Ordering::Relaxed);
                    let reserved = self.reserved.fetch_max(ids.end, Ordering::Relaxed);
                    behind = reserved.saturating_sub(ids.start);
                    if behind == 0 {
                        missing = missing.saturating_sub(ids.end - ids.start);
                        ranges.push(ids);
                    }
                }
                catch_ups += u32::from(behind > 0);
                ensure!(
                    catch_ups <= MOST_CATCH_UPS,
                    "mycat_seq_nextval gives ids that it gave before; raise this name's current_value above {}",
                    self.reserved.load(Ordering::Relaxed)
                );
            }
            Ok(ranges)
        })
    }

    fn status(&self, _refill: bool) -> BoxFuture<'_, Result<Status>> {
        Box::pin(async { Ok(Status { source: "mycat", ..Status::default() }) })
    }

    fn largest_block(&self) -> u64 {
        self.block.load(Ordering::Relaxed).saturating_mul(MOST_CALLS).clamp(1, LARGEST_BLOCK)
    }
}
