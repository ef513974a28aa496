//! Compares the shadows with the sources while clients go on writing.
//!
//! Rows' digests are added up, so it does not matter which shard has which. Each source is read in one snapshot with its
//! log, and the keys in any log are left out on both sides. Nothing may write the shadows meanwhile.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use futures_util::future::try_join_all;
use shardcat_config::GroupId;

use super::follow::log_columns;
use super::links::{Links, Row, number, rows};
use super::require;
use super::table::Table;
use crate::backend::{Link, Place, sql};
use crate::rows::cells;

#[derive(Clone, Copy, Default, PartialEq)]
struct Sum {
    rows: u64,
    digests: u128,
}

pub async fn compare(links: &Links<'_>, table: &Table) -> Result<()> {
    let places = || table.first_sources().chain(table.shadows.iter().flatten());
    let groups: BTreeSet<_> = places().map(|place| place.group).collect();
    let snapshots = try_join_all(groups.iter().map(|&group| snapshot(links, table, group))).await?;
    let pending = Vec::from_iter(snapshots.iter().flat_map(|(_, keys)| keys).cloned().collect::<BTreeSet<_>>());
    let pending = &pending;
    let sums = try_join_all(groups.iter().zip(snapshots).map(|(&group, (mut link, _))| {
        let here: Vec<_> = places().filter(|place| place.group == group).collect();
        async move {
            let mut sums = Vec::new();
            for place in here {
                let sum = sum(&mut link, table, place, pending).await;
                sums.push(((&place.node, &place.table), sum.with_context(|| format!("cannot add up {place}"))?));
            }
            anyhow::Ok(sums)
        }
    }));
    let sums: BTreeMap<_, _> = sums.await?.into_iter().flatten().collect();

    let of = |place: &Place| sums[&(&place.node, &place.table)];
    let total = |shards: &[Vec<Place>]| {
        let add = |all: Sum, one: Sum| Sum { rows: all.rows + one.rows, digests: all.digests + one.digests };
        shards.iter().map(|copies| of(&copies[0])).fold(Sum::default(), add)
    };
    let (old, new) = (total(&table.sources), total(&table.shadows));
    require!(
        old == new && table.shadows.iter().all(|copies| copies.iter().all(|copy| of(copy) == of(&copies[0]))),
        "the checksums of {} ({} rows) and of its copy ({} rows) differ, as after a TRUNCATE on a shard or a server's \
         loss of commits. Cancel the move, and start it again",
        table.id,
        old.rows,
        new.rows
    );
    Ok(())
}

/// A connection in a snapshot, and the keys that its logs hold.
async fn snapshot<'a>(links: &Links<'a>, table: &Table, group: GroupId) -> Result<(Link<'a>, Vec<Row>)> {
    let mut script =
        "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; START TRANSACTION WITH CONSISTENT SNAPSHOT".to_owned();
    for log in table.logs.iter().filter(|log| log.group == group) {
        script += &format!("; SELECT {} FROM {}", sql::list(log_columns(table)), log.sql());
    }
    let mut link = links.take(group).await?;
    let keys = rows(&mut link, script.into()).await?;
    Ok((link, keys))
}

async fn sum(link: &mut Link<'_>, table: &Table, place: &Place, pending: &[Row]) -> Result<Sum> {
    let slot = table.slot().map(|slot| slot.at);
    let columns: Vec<_> = table.stored.iter().filter(|it| Some(it.at) != slot).map(|field| &field.column).collect();
    let (digest, name) =
        (format!("CAST(CONV(LEFT({}, 16), 16, 10) AS UNSIGNED)", cells::digest(&columns)), place.sql());
    let whole = rows(link, format!("SELECT COUNT(*), IFNULL(SUM({digest}), 0) FROM {name}").into()).await?.concat();
    let mut sum = Sum { rows: number(&whole[0])?, digests: number(&whole[1])? };
    // Keys that differ in bytes may find the same row.
    let mut left_out = BTreeSet::new();
    for keys in pending.chunks(shardcat_thresholds::get().reshard_batch_keys) {
        let query = format!("SELECT {digest}, {} FROM {name} WHERE {}", table.select_identity(), table.among(keys));
        left_out.extend(rows(link, query.into()).await?);
    }
    for row in left_out {
        sum = Sum { rows: sum.rows - 1, digests: sum.digests - number::<u128>(&row[0])? };
    }
    Ok(sum)
}
