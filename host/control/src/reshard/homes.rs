//! Finds each row's shard in the next layout, and writes it to that shard's shadows.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use futures_util::future::BoxFuture;
use shardcat_placement::{Rule, ShardId};

use super::Fault;
use super::links::{Links, Row, all, number};
use super::plan::Plan;
use super::table::Table;
use crate::backend::{Place, sql};
use crate::rows::cells::{self, Cell};

/// Where a child's parent is looked for.
#[derive(Clone, Copy)]
pub enum Parents {
    /// Nothing has been copied, so its shard is worked out too.
    InSources,
    InShadows,
}

/// Also fills in each row's slot, if the row has that column.
pub fn locate<'a>(
    links: &'a Links<'_>,
    plan: &'a Plan,
    table: &'a Table,
    rows: &'a mut [Row],
    parents: Parents,
) -> BoxFuture<'a, Result<Vec<ShardId>>> {
    Box::pin(async move {
        match (&table.layout.rule, plan.parent(table)) {
            (Rule::Keyed { .. }, _) if !rows.is_empty() => by_function(table, rows).await,
            (_, Some((parent, column))) => {
                let key = &table.key[0];
                let keys = Vec::from_iter(rows.iter().map(|row| &row[key.at]).collect::<BTreeSet<_>>());
                let conditions =
                    keys.iter().map(|cell| format!("{} = {}", sql::name(column), cells::literal(&key.column, cell)));
                let found = of_parents(links, plan, parent, &conditions.collect::<Vec<_>>(), parents).await?;
                let homes: BTreeMap<&Cell, _> = found.into_iter().map(|(at, home)| (keys[at], home)).collect();
                // Any shard will do for an orphan. It is placed again if its parent turns up.
                Ok(rows.iter().map(|row| homes.get(&row[key.at]).copied().unwrap_or(0)).collect())
            }
            _ => Ok(vec![0; rows.len()]),
        }
    })
}

async fn by_function(table: &Table, rows: &mut [Row]) -> Result<Vec<ShardId>> {
    let keys = rows.iter().flat_map(|row| table.key.iter().map(|key| cells::key_value(&key.column, &row[key.at])));
    let values = keys.collect::<Result<Vec<_>>>().map_err(super::fault)?;
    let slot = table.slot();
    let mut homes = Vec::with_capacity(rows.len());
    for (place, row) in table.layout.locate(&values).await?.into_iter().zip(rows) {
        let place = place.map_err(|reason| {
            let key = cells::show(&table.key.iter().map(|key| row[key.at].clone()).collect::<Vec<_>>());
            Fault(format!(
                "no new shard of {} takes the key {key} ({reason}). Change that row, or the layout",
                table.id
            ))
        })?;
        if let Some(cell) = slot.and_then(|slot| row.get_mut(slot.at)) {
            *cell = Some(place.slot.to_string().into());
        }
        homes.push(place.shard as ShardId);
    }
    Ok(homes)
}

/// The position of each condition that a row of `parent` meets, and that row's shard.
async fn of_parents(
    links: &Links<'_>,
    plan: &Plan,
    parent: &Table,
    conditions: &[String],
    parents: Parents,
) -> Result<Vec<(usize, ShardId)>> {
    let (shards, selected) = match parents {
        Parents::InSources => (&parent.sources, parent.select_keys()),
        Parents::InShadows => (&parent.shadows, "NULL".to_owned()),
    };
    let found = all(shards.iter().map(|copies| probe(links, &copies[0], &selected, conditions))).await?;
    let mut homes = Vec::new();
    for (shard, found) in found.into_iter().enumerate() {
        let (positions, mut rows): (Vec<_>, Vec<_>) = found.into_iter().unzip();
        homes.extend(positions.into_iter().zip(match parents {
            Parents::InSources => locate(links, plan, parent, &mut rows, parents).await?,
            Parents::InShadows => vec![shard; rows.len()],
        }));
    }
    Ok(homes)
}

/// The server compares, since it knows the collation.
async fn probe(links: &Links<'_>, place: &Place, selected: &str, conditions: &[String]) -> Result<Vec<(usize, Row)>> {
    let probe = |(at, condition)| format!("(SELECT {selected}, {at} FROM {} WHERE {condition} LIMIT 1)", place.sql());
    let (mut found, batch_size) = (Vec::new(), shardcat_thresholds::get().reshard_parent_lookup_keys);
    for probes in conditions.iter().enumerate().map(probe).collect::<Vec<_>>().chunks(batch_size) {
        for mut row in links.run(place, probes.join(" UNION ALL ")).await? {
            found.push((number(&row.pop().flatten())?, row));
        }
    }
    Ok(found)
}

/// The rows of each shard that gets any.
pub fn by_shard<'a>(rows: &'a [Row], homes: &[ShardId]) -> BTreeMap<ShardId, Vec<&'a Row>> {
    let mut shards = BTreeMap::<_, Vec<_>>::new();
    rows.iter().zip(homes).for_each(|(row, &home)| shards.entry(home).or_default().push(row));
    shards
}

/// Gives the server's complaint if a shadow holds one of the rows' unique keys. Some rows are then missing.
pub async fn insert(links: &Links<'_>, table: &Table, shard: ShardId, rows: &[&Row]) -> Result<Option<String>> {
    for shadow in &table.shadows[shard] {
        if let Err(error) = links.run(shadow, table.insert(shadow, rows)).await {
            // Writers of the same key may also deadlock.
            return match error.downcast_ref() {
                Some(mysql_async::Error::Server(refusal)) if matches!(refusal.code, 1062 | 1205 | 1213) => {
                    Ok(Some(refusal.message.clone()))
                }
                _ => Err(error.context(format!("cannot copy rows of {}", table.id))),
            };
        }
    }
    Ok(None)
}
