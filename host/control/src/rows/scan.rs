//! Streams a table's stored keys past a layout, to find the rows that it would not look for where they are.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::{StreamExt, TryStreamExt, stream};
use mysql_async::prelude::Queryable;
use shardcat_catalog::{Column, Definition};
use shardcat_placement::{Layout, Rule, Shard, ShardId, Value};
use tokio::sync::mpsc::Sender;
use tokio::time::timeout;

use super::cells::{self, Cell};
use crate::backend::{Place, is_absent, sql};
use crate::progress::Activity;
use crate::{Control, TableId};

const PLACES_AT_ONCE: usize = 4;
/// A server that sends no batch for this long is taken to be frozen.
const STALL_LIMIT: Duration = Duration::from_secs(120);
const MOST_EXAMPLES: usize = 8;

/// A table, with a layout that it has or might be given.
#[derive(Clone)]
pub struct Subject {
    pub id: TableId,
    pub layout: Arc<Layout>,
    pub definition: Option<Arc<Definition>>,
    /// The parent's layout, if rows follow their parent's.
    pub parent: Option<Arc<Layout>>,
}

#[derive(Clone, Copy)]
pub enum Reach<'a> {
    /// This many rows from each end of a shard. The oldest and the newest are the likeliest to disagree.
    Ends(u64),
    All(&'a Activity),
}

/// A row that is not where the layout says.
pub struct Stray {
    pub key: Vec<Value>,
    pub place: Place,
    /// Where it belongs, or why no shard takes it.
    pub home: Result<ShardId, String>,
    /// The values of [`Subject::handle`], if rows are being moved.
    pub handle: Vec<Cell>,
    shown: String,
}

#[derive(Default)]
pub struct Findings {
    pub rows: u64,
    pub misplaced: u64,
    pub examples: Vec<Stray>,
    /// Only a sample was read, and there are more rows.
    pub partial: bool,
}

impl Findings {
    fn add(&mut self, other: Self) {
        self.rows += other.rows;
        self.misplaced += other.misplaced;
        self.partial |= other.partial;
        self.examples.extend(other.examples.into_iter().take(MOST_EXAMPLES - self.examples.len()));
    }

    pub fn describe_examples(&self, control: &Control, layout: &Layout) -> String {
        let describe = |stray: &Stray| match &stray.home {
            Ok(home) => {
                let home = &Place::copies(&control.config(), &layout.shards[*home])[0];
                format!("key {} is in {} and belongs in {home}", stray.shown, stray.place)
            }
            Err(reason) => format!("key {} is in {} and no shard takes it ({reason})", stray.shown, stray.place),
        };
        sql::join(self.examples.iter().take(3).map(describe), "; ")
    }
}

impl Subject {
    pub fn key(&self) -> Result<Vec<&Column>> {
        let names = match &self.layout.rule {
            Rule::Single => &[],
            Rule::Keyed { columns, .. } => columns.as_slice(),
            Rule::WithParent { key, .. } => std::slice::from_ref(key),
        };
        let Some(definition) = &self.definition else { return Ok(Vec::new()) };
        let find = |name: &String| definition.column(name).with_context(|| format!("{} has no column {name}", self.id));
        names.iter().map(find).collect()
    }

    /// The columns that find a stray again: its identity if it has one, and its key, in case that has changed since.
    pub fn handle(&self) -> Result<Vec<&Column>> {
        let identity = self.definition.as_deref().and_then(cells::identity).unwrap_or_default();
        let mut key = self.key()?;
        key.retain(|column| !identity.contains(column));
        Ok([identity, key].concat())
    }

    /// Checks the rows in `places`. A physical table that does not exist holds none.
    pub async fn scan(&self, control: &Control, places: &[Place], reach: Reach<'_>) -> Result<Findings> {
        let scans: Vec<_> = places.iter().map(|place| self.scan_place(control, place, reach, None)).collect();
        let mut scans = stream::iter(scans).buffered(PLACES_AT_ONCE);
        let mut total = Findings::default();
        while let Some(findings) = scans.try_next().await? {
            total.add(findings);
        }
        Ok(total)
    }

    /// With `strays`, sends the misplaced rows there in batches.
    pub async fn scan_place(
        &self,
        control: &Control,
        place: &Place,
        reach: Reach<'_>,
        strays: Option<Sender<Vec<Stray>>>,
    ) -> Result<Findings> {
        let scan = Scan { subject: self, control, place, reach, key: self.key()?, strays };
        scan.run().await.with_context(|| format!("cannot check the rows in {place}"))
    }
}

struct Scan<'a> {
    subject: &'a Subject,
    control: &'a Control,
    place: &'a Place,
    reach: Reach<'a>,
    key: Vec<&'a Column>,
    strays: Option<Sender<Vec<Stray>>>,
}

impl Scan<'_> {
    async fn run(&self) -> Result<Findings> {
        let select = self.select()?;
        let Reach::Ends(rows) = self.reach else { return self.read(&select).await };
        let identity = self.subject.definition.as_deref().and_then(cells::identity).unwrap_or_default();
        let end = |direction: &str| {
            let order = sql::list(identity.iter().map(|column| format!("{} {direction}", sql::name(&column.name))));
            format!("{select} ORDER BY {} LIMIT {rows}", if order.is_empty() { "NULL" } else { &order })
        };
        let mut findings = self.read(&end("ASC")).await?;
        findings.partial = findings.rows == rows;
        if findings.partial && findings.misplaced == 0 && !identity.is_empty() {
            findings.add(self.read(&end("DESC")).await?);
        }
        Ok(findings)
    }

    /// Each row has the key's columns, then for a child whether its parent is elsewhere, then the handle.
    fn select(&self) -> Result<String> {
        let mut selected: Vec<_> = self.key.iter().map(|column| sql::name(&column.name)).collect();
        if let (Some(parent), [key]) = (self.parent_here(), &self.key[..]) {
            let (name, (table, column)) = (sql::name(&key.name), parent);
            let here = format!("SELECT 1 FROM {table} AS parent WHERE parent.{column} = child.{name}");
            selected.extend([format!("{name} IS NOT NULL AND NOT EXISTS ({here})"), cells::exact(key)]);
        }
        if self.strays.is_some() {
            selected.push(cells::exact_list(&self.subject.handle()?));
        }
        let selected = if selected.is_empty() { "NULL".to_owned() } else { sql::list(selected) };
        Ok(format!("SELECT {selected} FROM {} AS child", self.place.sql()))
    }

    /// The parent's physical table beside this one, and the column that children refer to.
    fn parent_here(&self) -> Option<(String, String)> {
        let Rule::WithParent { parent_key, .. } = &self.subject.layout.rule else { return None };
        let shard = self.shards_here().iter().position(|&here| here)?;
        let table = &self.subject.parent.as_ref()?.shards[shard].table;
        Some((sql::table(&self.place.database, table), sql::name(parent_key)))
    }

    /// For each shard, whether this place is one of its copies.
    fn shards_here(&self) -> Vec<bool> {
        let config = self.control.config();
        let is_here = |shard: &Shard| {
            let mut nodes = shard.copies.iter().map(|&node| &config.nodes[node]);
            shard.table == self.place.table
                && nodes.any(|node| node.group == self.place.group && node.database == self.place.database)
        };
        self.subject.layout.shards.iter().map(is_here).collect()
    }

    async fn read(&self, select: &str) -> Result<Findings> {
        let mut findings = Findings::default();
        let (here, batch_rows) = (self.shards_here(), shardcat_thresholds::get().verify_batch_rows);
        let mut link = self.control.servers.link(self.place.group).await?;
        let mut result = match timeout(STALL_LIMIT, link.query_iter(select)).await.context("no answer")? {
            Err(error) if is_absent(&error) => None,
            result => Some(result?),
        };
        while let Some(rows) = &mut result {
            let mut batch = Vec::new();
            let fill = async {
                while batch.len() < batch_rows
                    && let Some(row) = rows.next().await?
                {
                    batch.push(cells::cells(row));
                }
                anyhow::Ok(())
            };
            timeout(STALL_LIMIT, fill).await.context("no answer")??;
            if batch.len() < batch_rows {
                result = None;
            }
            findings.add(self.judge(batch, &here).await?);
        }
        link.release();
        Ok(findings)
    }

    async fn judge(&self, rows: Vec<Vec<Cell>>, here: &[bool]) -> Result<Findings> {
        let (width, count) = (self.key.len(), rows.len());
        let cells = rows.iter().flat_map(|row| self.key.iter().zip(row));
        let values = cells.map(|(column, cell)| cells::key_value(column, cell)).collect::<Result<Vec<_>>>()?;
        let layout = &self.subject.layout;
        let homes = match (here.iter().position(|&here| here), &layout.rule) {
            (None, _) => vec![Err(format!("{} is not among the table's shards", self.place)); count],
            (Some(shard), _) if width == 0 || count == 0 || layout.depends_on_time() => vec![Ok(shard); count],
            (Some(shard), Rule::WithParent { parent_key, .. }) => self.parents(&rows, shard, parent_key).await?,
            _ => layout
                .locate(&values)
                .await?
                .into_iter()
                .map(|place| place.map(|place| place.shard as ShardId))
                .collect(),
        };

        let handle_width = if self.strays.is_some() { self.subject.handle()?.len() } else { 0 };
        let mut findings = Findings { rows: count as u64, ..Findings::default() };
        let mut strays = Vec::new();
        for (at, (row, home)) in rows.into_iter().zip(homes).enumerate() {
            if !home.as_ref().is_ok_and(|&home| here[home]) {
                let (key, shown) = (values[at * width..][..width].to_vec(), cells::show(&row[..width]));
                let handle = row[row.len() - handle_width..].to_vec();
                strays.push(Stray { key, place: self.place.clone(), home, handle, shown });
            }
        }
        findings.misplaced = strays.len() as u64;
        match &self.strays {
            Some(sender) if !strays.is_empty() => sender.send(strays).await.ok().context("the move has stopped")?,
            _ => findings.examples = strays,
        }
        if let Reach::All(activity) = self.reach {
            activity.advance(count);
        }
        Ok(findings)
    }

    /// The shard of each child's parent. A child that has no parent anywhere stays where it is.
    async fn parents(&self, rows: &[Vec<Cell>], here: ShardId, column: &str) -> Result<Vec<Result<ShardId, String>>> {
        let mut homes = vec![Ok(here); rows.len()];
        let Some(parent) = &self.subject.parent else { return Ok(homes) };
        let apart: Vec<_> = rows.iter().enumerate().filter(|(_, row)| row[1].as_deref() == Some(b"1")).collect();
        if apart.is_empty() {
            return Ok(homes);
        }
        for (shard, copies) in Place::all(&self.control.config(), parent).iter().enumerate() {
            let probes = apart.iter().map(|(at, row)| {
                let (table, column, key) = (copies[0].sql(), sql::name(column), cells::literal(self.key[0], &row[2]));
                format!("SELECT {at} FROM DUAL WHERE EXISTS (SELECT 1 FROM {table} WHERE {column} = {key})")
            });
            let probes = sql::join(probes, " UNION ALL ");
            let mut link = self.control.servers.link(copies[0].group).await?;
            match link.query::<usize, _>(probes).await {
                Err(error) if is_absent(&error) => {}
                found => found?.into_iter().for_each(|at| homes[at] = Ok(shard)),
            }
            link.release();
        }
        Ok(homes)
    }
}

/// The servers' estimate of the rows in `places`, for a progress bar.
pub async fn estimate(control: &Control, places: &[Place]) -> u64 {
    let mut total = 0;
    for place in places {
        let Ok(mut link) = control.servers.link(place.group).await else { break };
        let (database, table) = (sql::text(&place.database), sql::text(&place.table));
        let query = format!(
            "SELECT table_rows FROM information_schema.tables WHERE table_schema = {database} AND table_name = {table}"
        );
        if let Ok(rows) = link.query_first::<Option<u64>, _>(query).await {
            total += rows.flatten().unwrap_or(0);
            link.release();
        }
    }
    total
}

/// One copy of each of `shards`, with no physical table twice.
pub fn one_copy_each(shards: &[Vec<Place>], preferred: impl Fn(&Place) -> bool) -> Vec<Place> {
    let mut places = Vec::new();
    for copies in shards {
        let place = copies.iter().find(|place| preferred(place)).unwrap_or(&copies[0]);
        if !places.contains(place) {
            places.push(place.clone());
        }
    }
    places
}
