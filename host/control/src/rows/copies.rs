//! Compares the copies of a shard, and makes them alike.

use anyhow::{Context, Result, bail};
use futures_util::future::try_join_all;
use mysql_async::prelude::Queryable;
use shardcat_catalog::{Column, Definition};

use super::cells::{self, Cell};
use super::mover::{Outcome, Writing};
use crate::Control;
use crate::backend::{Place, is_absent, server_code, sql};

const ATTEMPTS: usize = 3;

#[derive(Default)]
pub struct Comparison {
    /// Rows that some copy lacks or has other values for. Without a primary key, 1 stands for any number.
    pub differing: u64,
    pub examples: Vec<String>,
    pub repair: Outcome,
}

/// With `repair`, a row that some copies lack is added to them, so none is lost. A row that differs takes the values
/// that most copies have, and the first copy breaks a tie.
pub async fn compare(control: &Control, definition: &Definition, copies: &[Place], repair: bool) -> Result<Comparison> {
    let columns = cells::stored_columns(definition);
    let mut comparison = Comparison::default();
    // A write in progress reaches one copy before the others, so one difference proves nothing.
    let identity = cells::identity(definition);
    for _ in 0..if identity.is_some() { 1 } else { ATTEMPTS } {
        let sums = try_join_all(copies.iter().map(|copy| checksum(control, &columns, copy))).await?;
        if let Some(absent) = sums.iter().position(Option::is_none).filter(|_| sums.iter().any(Option::is_some)) {
            let absent = format!("{} does not exist", copies[absent]);
            return Ok(Comparison { differing: 1, examples: vec![absent], ..comparison });
        } else if sums.iter().all(|sum| *sum == sums[0]) {
            return Ok(comparison);
        }
    }
    match identity {
        Some(identity) => {
            let rows = Rows { control, copies, columns, identity, repair, links: Writing::default() };
            rows.compare(&mut comparison).await?;
        }
        None if repair => bail!("the copies of {} differ, and mending them needs a primary key", copies[0]),
        None => (comparison.differing, comparison.examples) = (1, vec![format!("the copies of {} differ", copies[0])]),
    }
    Ok(comparison)
}

/// None if the table does not exist.
async fn checksum(control: &Control, columns: &[&Column], copy: &Place) -> Result<Option<(u64, Option<String>)>> {
    let number = format!("CAST(CONV(LEFT({}, 15), 16, 10) AS UNSIGNED)", cells::digest(columns));
    let mut link = control.servers.link(copy.group).await?;
    let sum = match link.query_first(format!("SELECT COUNT(*), SUM({number}) FROM {}", copy.sql())).await {
        Err(error) if is_absent(&error) => None,
        sum => sum.with_context(|| format!("cannot read {copy}"))?,
    };
    link.release();
    Ok(sum)
}

struct Rows<'a> {
    control: &'a Control,
    copies: &'a [Place],
    columns: Vec<&'a Column>,
    identity: Vec<&'a Column>,
    repair: bool,
    links: Writing<'a>,
}

impl Rows<'_> {
    /// Each server sorts its copy by the digest of the identity, an order that all agree on, and the streams are merged.
    async fn compare(mut self, comparison: &mut Comparison) -> Result<()> {
        let (key, row) = (cells::digest(&self.identity), cells::digest(&self.columns));
        let select = format!("SELECT CAST({key} AS BINARY), {row}, {}", cells::exact_list(&self.identity));
        let mut links = try_join_all(self.copies.iter().map(|copy| self.control.servers.link(copy.group))).await?;
        let mut streams = Vec::new();
        for (link, copy) in links.iter_mut().zip(self.copies) {
            let mut stream = link.query_iter(format!("{select} FROM {} ORDER BY 1", copy.sql())).await?;
            let head = stream.next().await?.map(cells::cells);
            streams.push((stream, head));
        }
        let mut suspects = Vec::new();
        while let Some(least) = streams.iter().filter_map(|(_, head)| head.clone()).min() {
            if streams.iter().any(|(_, head)| head.as_ref() != Some(&least)) {
                suspects.push(least[2..].to_vec());
            }
            for (stream, head) in &mut streams {
                if head.as_ref().is_some_and(|head| head[0] == least[0]) {
                    *head = stream.next().await?.map(cells::cells);
                }
            }
            if suspects.len() == shardcat_thresholds::get().repair_copy_rows {
                self.examine(&std::mem::take(&mut suspects), comparison).await?;
            }
        }
        self.examine(&suspects, comparison).await
    }

    /// Looks at each suspect again under lock, which waits out any write in progress.
    async fn examine(&mut self, suspects: &[Vec<Cell>], comparison: &mut Comparison) -> Result<()> {
        let mut batches = vec![(suspects, 1)];
        while let Some((batch, attempt)) = batches.pop() {
            let error = match self.examine_together(batch).await {
                Ok(differences) => {
                    comparison.differing += differences.len() as u64;
                    comparison.repair.mended += if self.repair { differences.len() as u64 } else { 0 };
                    comparison.examples.extend(differences.into_iter().take(3 - comparison.examples.len()));
                    continue;
                }
                Err(error) => error,
            };
            self.links = Writing::default();
            match server_code(&error) {
                Some(1062 | 1205 | 1213) if batch.len() > 1 => batches.extend(batch.chunks(1).map(|one| (one, 1))),
                Some(1205 | 1213) if attempt < ATTEMPTS => batches.push((batch, attempt + 1)),
                Some(1062) => {
                    comparison.differing += 1;
                    comparison.repair.obstacle.get_or_insert(format!("row {}: {error}", cells::show(&batch[0])));
                }
                _ => return Err(error),
            }
        }
        Ok(())
    }

    /// The copies commit one by one: each write brings a copy nearer to the others, so stopping half way harms nothing.
    async fn examine_together(&mut self, suspects: &[Vec<Cell>]) -> Result<Vec<String>> {
        self.on_every_copy("BEGIN").await?;
        let mut differences = Vec::new();
        for suspect in suspects {
            differences.extend(self.examine_one(suspect).await?);
        }
        self.on_every_copy("COMMIT").await?;
        Ok(differences)
    }

    async fn on_every_copy(&mut self, statement: &str) -> Result<()> {
        for copy in self.copies {
            self.links.link(self.control, copy.group).await?.query_drop(statement).await?;
        }
        Ok(())
    }

    async fn examine_one(&mut self, suspect: &[Cell]) -> Result<Option<String>> {
        let filter = cells::equals(&self.identity, suspect);
        let mut versions = self.lock(&filter).await?;
        // An INSERT can pass a copy that had no row to lock, and be waited for at a later one.
        if versions.contains(&None) {
            versions = self.lock(&filter).await?;
        }
        let votes = |version: &&Vec<Cell>| versions.iter().flatten().filter(|other| other == version).count();
        let Some(winner) = versions.iter().flatten().rev().max_by_key(votes) else { return Ok(None) };
        // Copies may spell one identity in several ways, each of which is a suspect. Only the winner's counts.
        let is_winners = |(column, cell): (&&Column, &Cell)| {
            self.columns.iter().position(|stored| stored == column).is_none_or(|at| winner[at] == *cell)
        };
        if !self.identity.iter().zip(suspect).all(is_winners) {
            return Ok(None);
        }
        let losers: Vec<_> =
            self.copies.iter().zip(&versions).filter(|(_, row)| row.as_ref() != Some(winner)).collect();
        for (copy, _) in losers.iter().filter(|_| self.repair) {
            let link = self.links.link_for_write(self.control, copy).await?;
            link.query_drop(format!("DELETE FROM {} WHERE {filter}", copy.sql())).await?;
            link.query_drop(cells::insert(&copy.sql(), &self.columns, std::slice::from_ref(winner))).await?;
        }
        let fault = |(copy, row): &(&Place, &Option<Vec<Cell>>)| match row {
            Some(_) => format!("differs in {copy}"),
            None => format!("is missing from {copy}"),
        };
        let faults = sql::list(losers.iter().map(fault));
        Ok((!losers.is_empty()).then(|| format!("row {} {faults}", cells::show(suspect))))
    }

    async fn lock(&mut self, filter: &str) -> Result<Vec<Option<Vec<Cell>>>> {
        let mut versions = Vec::new();
        let mode = if self.repair { "FOR UPDATE" } else { "LOCK IN SHARE MODE" };
        for copy in self.copies {
            let select =
                format!("SELECT {} FROM {} WHERE {filter} {mode}", cells::exact_list(&self.columns), copy.sql());
            let row = self.links.link(self.control, copy.group).await?.query_first(select).await?;
            versions.push(row.map(cells::cells));
        }
        Ok(versions)
    }
}
