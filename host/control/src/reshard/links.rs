//! Connections that read and write rows exactly, for several statements at once.

use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::{StreamExt, TryStreamExt, stream};
use mysql_async::prelude::Queryable;
use shardcat_config::GroupId;
use tokio::sync::mpsc::Sender;
use tokio::time::timeout;

use crate::Control;
use crate::backend::{Link, Place};
use crate::rows::cells::{self, Cell};
use crate::rows::mover::exact_link;

pub type Row = Vec<Cell>;

const AT_ONCE: usize = 8;
/// A server that is silent for this long is taken to be frozen.
const STALL_LIMIT: Duration = Duration::from_secs(120);

pub struct Links<'a> {
    pub control: &'a Control,
    idle: Mutex<Vec<(GroupId, Link<'a>)>>,
}

impl<'a> Links<'a> {
    pub fn new(control: &'a Control) -> Self {
        Self { control, idle: Mutex::default() }
    }

    /// A connection to keep.
    pub async fn take(&self, group: GroupId) -> Result<Link<'a>> {
        let idle = {
            let mut idle = self.idle.lock().expect("never poisoned");
            idle.iter().rposition(|(known, _)| *known == group).map(|at| idle.remove(at).1)
        };
        match idle {
            Some(link) => Ok(link),
            None => exact_link(self.control, group).await,
        }
    }

    pub fn put_back(&self, group: GroupId, link: Link<'a>) {
        self.idle.lock().expect("never poisoned").push((group, link));
    }

    /// Runs statements in the database of `place`, and gives the rows of them all.
    pub async fn run(&self, place: &Place, script: impl Into<Vec<u8>>) -> Result<Vec<Row>> {
        let mut link = self.take(place.group).await?;
        let run_script = async {
            link.use_database(&place.database).await?;
            rows(&mut link, script.into()).await
        };
        let rows = timeout(STALL_LIMIT, run_script).await.context("no answer").flatten();
        let rows = rows.with_context(|| format!("node {}", place.node))?;
        self.put_back(place.group, link);
        Ok(rows)
    }

    /// Sends a query's rows on in chunks. Says how many there were, and gives the last.
    pub async fn stream(&self, place: &Place, query: String, chunks: &Sender<Vec<Row>>) -> Result<(usize, Row)> {
        let mut link = self.take(place.group).await?;
        let thresholds = shardcat_thresholds::get();
        let read = async {
            let mut result = timeout(STALL_LIMIT, link.query_iter(query)).await.context("no answer")??;
            let (mut count, mut last, mut has_more) = (0, Row::new(), true);
            while has_more {
                let (mut chunk, mut bytes) = (Vec::new(), 0);
                let fill = async {
                    while chunk.len() < thresholds.reshard_chunk_rows && bytes < thresholds.reshard_chunk_bytes {
                        let Some(row) = result.next().await?.map(cells::cells) else { return anyhow::Ok(false) };
                        bytes += row.iter().flatten().map(Vec::len).sum::<usize>();
                        chunk.push(row);
                    }
                    Ok(true)
                };
                has_more = timeout(STALL_LIMIT, fill).await.context("no answer")??;
                if let Some(row) = chunk.last() {
                    (count, last) = (count + chunk.len(), row.clone());
                    chunks.send(chunk).await.ok().context("the rows are no longer wanted")?;
                }
            }
            anyhow::Ok((count, last))
        };
        let read = read.await.with_context(|| format!("cannot read {place}"))?;
        self.put_back(place.group, link);
        Ok(read)
    }
}

pub async fn rows(link: &mut Link<'_>, script: Vec<u8>) -> Result<Vec<Row>> {
    let (mut results, mut rows) = (link.query_iter(script).await?, Vec::new());
    while let Some(mut result) = results.stream::<mysql_async::Row>().await? {
        while let Some(row) = result.try_next().await? {
            rows.push(cells::cells(row));
        }
    }
    Ok(rows)
}

/// Does a few at a time, and gives the results in order.
pub fn all<T, F: Future<Output = Result<T>>, I: IntoIterator<Item = F>>(
    work: I,
) -> impl Future<Output = Result<Vec<T>>> + use<T, F, I> {
    stream::iter(work.into_iter().collect::<Vec<_>>()).buffered(AT_ONCE).try_collect()
}

pub fn text(cell: &Cell) -> String {
    String::from_utf8_lossy(cell.as_deref().unwrap_or_default()).into_owned()
}

pub fn number<T: std::str::FromStr>(cell: &Cell) -> Result<T> {
    text(cell).parse().ok().with_context(|| format!("the server gave {:?} for a number", text(cell)))
}
