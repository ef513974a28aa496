//! Reads every stored row once: to copy it to the shadows, or only to say where it would go.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::sync::mpsc::{self, Sender};

use super::follow;
use super::homes::{self, Parents};
use super::job::{Cursor, Job, Progress};
use super::links::{Links, Row, all};
use super::plan::Plan;
use super::table::Table;
use crate::Answer;
use crate::backend::Place;
use crate::progress::Activity;
use crate::rows::scan::estimate;

/// Under a throttle a page is this part of a second's rows.
const PAGES_PER_SECOND: u64 = 10;

fn get_page_rows() -> u64 {
    shardcat_thresholds::get().reshard_page_rows as u64
}

async fn scan(
    links: &Links<'_>,
    table: &Table,
    source: &Place,
    (selected, page): (String, &(dyn Fn() -> u64 + Sync)),
    mut cursor: Cursor,
    chunks: Sender<Vec<Row>>,
) -> Result<()> {
    loop {
        let filter = match &cursor {
            Cursor::Start => "TRUE".to_owned(),
            Cursor::After(identity) => table.after(identity),
            Cursor::End => return Ok(()),
        };
        let page = page();
        let query =
            format!("SELECT {selected} FROM {} WHERE {filter} ORDER BY {} LIMIT {page}", source.sql(), table.order());
        let (count, last) = links.stream(source, query, &chunks).await?;
        cursor = if count as u64 == page { Cursor::After(table.identity_of(&last).to_vec()) } else { Cursor::End };
    }
}

pub struct Copier<'a, 'c> {
    links: &'a Links<'c>,
    plan: &'a Plan,
    progress: &'a Mutex<Progress>,
    /// When this attempt began, and how many rows had been copied by then.
    start: (Instant, u64),
    /// When the throttle lets the next chunk through.
    due: Mutex<Instant>,
}

impl<'a, 'c> Copier<'a, 'c> {
    pub fn new(links: &'a Links<'c>, plan: &'a Plan, progress: &'a Mutex<Progress>) -> Self {
        let start = (Instant::now(), progress.lock().expect("never poisoned").rows);
        Self { links, plan, progress, start, due: Mutex::new(start.0) }
    }

    pub async fn run(&self) -> Result<()> {
        for table in &self.plan.tables {
            all((0..table.sources.len()).map(|shard| self.shard(table, shard))).await?;
        }
        let mut progress = self.progress.lock().expect("never poisoned");
        (progress.expected_rows, progress.eta_seconds) = (progress.rows, None);
        Ok(())
    }

    async fn shard(&self, table: &Table, shard: usize) -> Result<()> {
        let cursor = self.progress.lock().expect("never poisoned").cursors[table.position][shard].clone();
        let page = || self.throttle().map_or(u64::MAX, |rate| rate / PAGES_PER_SECOND).clamp(1, get_page_rows());
        let (sender, mut chunks) = mpsc::channel::<Vec<Row>>(1);
        let write = async {
            while let Some(mut rows) = chunks.recv().await {
                self.wait_for_throttle(rows.len()).await;
                self.write(table, shard, &mut rows).await?;
                let cursor = Cursor::After(table.identity_of(&rows[rows.len() - 1]).to_vec());
                self.advance(table, shard, cursor, rows.len());
            }
            Ok(())
        };
        let read = scan(self.links, table, &table.sources[shard][0], (table.select(), &page), cursor, sender);
        tokio::try_join!(read, write)?;
        self.advance(table, shard, Cursor::End, 0);
        Ok(())
    }

    async fn write(&self, table: &Table, source: usize, rows: &mut [Row]) -> Result<()> {
        let homes = homes::locate(self.links, self.plan, table, rows, Parents::InShadows).await?;
        all(homes::by_shard(rows, &homes).into_iter().map(|(home, rows)| async move {
            // A row is met twice after a crash, or if a client moves it. Following the log sorts that out.
            if homes::insert(self.links, table, home, &rows).await?.is_some() {
                follow::enqueue(self.links, table, source, &rows).await?;
            }
            Ok(())
        }))
        .await
        .map(drop)
    }

    /// Starting the job again changes it.
    fn throttle(&self) -> Option<u64> {
        Job::read(self.links.control).ok()??.throttle
    }

    async fn wait_for_throttle(&self, rows: usize) {
        let Some(rate) = self.throttle() else { return };
        let due = {
            let mut due = self.due.lock().expect("never poisoned");
            *due = (*due + Duration::from_secs_f64(rows as f64 / rate as f64)).max(Instant::now());
            *due
        };
        tokio::time::sleep_until(due.into()).await;
    }

    fn advance(&self, table: &Table, shard: usize, cursor: Cursor, rows: usize) {
        let mut progress = self.progress.lock().expect("never poisoned");
        progress.cursors[table.position][shard] = cursor;
        progress.rows += rows as u64;
        progress.expected_rows = progress.expected_rows.max(progress.rows);
        let (copied, left) = (progress.rows - self.start.1, progress.expected_rows - progress.rows);
        let seconds = self.start.0.elapsed().as_secs_f64() * left as f64 / copied as f64;
        progress.eta_seconds = (copied > 0).then_some(seconds.ceil() as u64);
    }
}

pub async fn expected_rows(links: &Links<'_>, tables: &[Table]) -> u64 {
    estimate(links.control, &tables.iter().flat_map(Table::first_sources).cloned().collect::<Vec<_>>()).await
}

/// How many rows each physical table has, would have, would gain and would lose.
pub async fn forecast(links: &Links<'_>, plan: &Plan) -> Result<Answer> {
    let mut lines = Vec::new();
    for table in &plan.tables {
        let expected = expected_rows(links, std::slice::from_ref(table)).await;
        let activity = links.control.activities.begin(&table.id, "planning the move", expected);
        let flows = all(table.first_sources().map(|source| outflow(links, plan, table, source, &activity))).await?;
        let added = table.targets.iter().flatten().filter(|place| !table.sources.iter().any(|old| old.contains(place)));
        for place in table.sources.iter().flatten().chain(added) {
            let [from, to] =
                [&table.sources, &table.targets].map(|shards| shards.iter().position(|it| it.contains(place)));
            let now: u64 = from.map_or(0, |from| flows[from].iter().sum());
            let after: u64 = to.map_or(0, |to| flows.iter().map(|flow| flow[to]).sum());
            let staying = from.zip(to).map_or(0, |(from, to)| flows[from][to]);
            let [now, after, arriving, leaving] = [now, after, after - staying, now - staying].map(|it| it.to_string());
            lines.push([table.id.to_string(), place.node.clone(), place.table.clone(), now, after, arriving, leaving]);
        }
    }
    Ok(Answer::new(["table", "node", "physical", "rows_now", "rows_after", "arriving", "leaving"], lines))
}

/// How many of a source's rows go to each target.
async fn outflow(
    links: &Links<'_>,
    plan: &Plan,
    table: &Table,
    source: &Place,
    activity: &Activity,
) -> Result<Vec<u64>> {
    let (sender, mut chunks) = mpsc::channel::<Vec<Row>>(1);
    let count = async {
        let mut counts = vec![0; table.targets.len()];
        while let Some(mut rows) = chunks.recv().await {
            let homes = homes::locate(links, plan, table, &mut rows, Parents::InSources).await?;
            homes.into_iter().for_each(|home| counts[home] += 1);
            activity.advance(rows.len());
        }
        Ok(counts)
    };
    let read = scan(links, table, source, (table.select_keys(), &get_page_rows), Cursor::Start, sender);
    Ok(tokio::try_join!(read, count)?.1)
}
