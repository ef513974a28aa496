//! Blocks from a counter in our own table.

use anyhow::Result;
use futures_util::future::BoxFuture;

use super::{Ranges, Source, Status};
use crate::counter::Counter;

pub struct Blocks {
    pub counter: Counter,
    pub start: u64,
}

impl Source for Blocks {
    fn reserve(&self, count: u64) -> BoxFuture<'_, Result<Ranges>> {
        Box::pin(async move { Ok(vec![self.counter.advance(self.start, count).await?]) })
    }

    fn status(&self, _refill: bool) -> BoxFuture<'_, Result<Status>> {
        Box::pin(async { Ok(Status { source: "blocks", highest: self.counter.highest().await?, ..Status::default() }) })
    }
}
