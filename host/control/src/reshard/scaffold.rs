//! The job's own tables and triggers: makes them, swaps them in, and takes them away. Each step can be repeated.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use mysql_async::prelude::Queryable;
use shardcat_catalog::cells::exact_around;
use tokio::time::timeout;

use super::follow::log_columns;
use super::job::{Job, Phase, Site, place};
use super::links::{Links, all, rows, text};
use super::plan::Plan;
use super::table::{Field, Table};
use super::{inspect, require, views};
use crate::backend::{Place, list_tables, server_code, sql};
use crate::guard::cutover;

const EVENTS: [&str; 3] = ["insert", "update", "delete"];
/// How long clients are kept waiting for a table that something outside the proxies is using.
const LOCK_PATIENCE: Duration = Duration::from_millis(200);
const LOCKED_STATEMENT_TIMEOUT: Duration = Duration::from_secs(10);

/// An empty table on each node. The node's one RENAME takes it along, so that cannot succeed twice.
fn marker(job: &Job) -> String {
    job.prefix() + "before"
}

fn sites(shards: &[Vec<Site>]) -> impl Iterator<Item = (usize, &Site)> {
    shards.iter().enumerate().flat_map(|(shard, copies)| copies.iter().map(move |site| (shard, site)))
}

fn nodes(job: &Job) -> BTreeSet<&str> {
    let shards = job.tables.iter().flat_map(|table| table.sources.iter().chain(&table.targets));
    shards.flatten().map(|site| site.node.as_str()).collect()
}

/// A node's marker, and the names of the tables and views there.
async fn survey(links: &Links<'_>, job: &Job, node: &str) -> Result<(Place, Vec<String>)> {
    let marker = place(&links.control.config(), node, &marker(job))?;
    let mut link = links.control.servers.link(marker.group).await?;
    let tables = list_tables(&mut link, &[&marker.database]).await?.into_values().flatten();
    link.release();
    Ok((marker, tables.collect()))
}

/// Gives every shadow this turn's name, which ends the writes of earlier turns. While preparing, makes what is missing.
pub async fn claim_tables(links: &Links<'_>, job: &Job, plan: &Plan) -> Result<()> {
    let bodies = all(plan.tables.iter().map(|table| inspect::body(links, &table.sources[0][0]))).await?;
    all(nodes(job).into_iter().map(|node| claim_node(links, job, plan, &bodies, node))).await.map(drop)
}

async fn claim_node(links: &Links<'_>, job: &Job, plan: &Plan, bodies: &[String], node: &str) -> Result<()> {
    let (marker, found) = survey(links, job, node).await?;
    let mut needed = vec![(&marker, "(n INT PRIMARY KEY) ENGINE = InnoDB".to_owned())];
    for (table, body) in plan.tables.iter().zip(bodies) {
        let columns = sql::list(log_columns(table).iter().map(|column| format!("{column} BLOB NOT NULL")));
        let log_body = format!("(id BIGINT UNSIGNED PRIMARY KEY, {columns}) ENGINE = InnoDB");
        needed.extend(table.logs.iter().filter(|log| log.node == node).map(|log| (log, log_body.clone())));
        for (shard, copies) in table.shadows.iter().enumerate() {
            let Some(shadow) = copies.iter().find(|shadow| shadow.node == node) else { continue };
            let stem = job.shadow_stem(table.position, shard);
            match found.iter().find_map(|name| Some((name, name.strip_prefix(&stem)?.parse::<u64>().ok()?))) {
                Some((name, turn)) => {
                    ensure!(turn < job.turn, "another proxy has taken over");
                    let earlier = sql::table(&shadow.database, name);
                    links.run(shadow, format!("RENAME TABLE {earlier} TO {}", shadow.sql())).await?;
                }
                None => needed.push((shadow, body.clone())),
            }
        }
    }
    for (place, body) in needed.into_iter().filter(|(place, _)| !found.contains(&place.table)) {
        require!(job.phase == Phase::Preparing, "{place} has been dropped. Cancel the move, and start it again");
        links.run(place, format!("CREATE TABLE {} {body}", place.sql())).await?;
    }
    Ok(())
}

/// Tells proxies outside the fleet to stop using the tables.
pub async fn create_cutover_markers(links: &Links<'_>, job: &Job, plan: &Plan) -> Result<()> {
    let mut markers = BTreeMap::new();
    for table in &plan.tables {
        let name = job.prefix() + &cutover::get_marker_suffix(&table.id);
        let sources = table.sources.iter().flatten();
        markers.extend(sources.map(|it| ((&it.node, table.position), Place { table: name.clone(), ..it.clone() })));
    }
    let create = |marker| {
        links.run(
            marker,
            format!("CREATE TABLE IF NOT EXISTS {} (n INT PRIMARY KEY) ENGINE = InnoDB", Place::sql(marker)),
        )
    };
    all(markers.values().map(create)).await.map(drop)
}

/// A statement that needs a source to itself.
pub struct Exclusive {
    pub source: Place,
    pub statement: String,
}

/// The triggers that each source has, by the table's and the shard's position.
async fn triggers(links: &Links<'_>, job: &Job) -> Result<BTreeMap<(usize, usize), (Place, Vec<String>)>> {
    let tables = job.tables.iter().enumerate();
    let shards = tables.flat_map(|(at, table)| (0..table.sources.len()).map(move |shard| (at, shard)));
    let found = all(shards.map(|(at, shard)| async move {
        let Site { node, table } = &job.tables[at].sources[shard][0];
        let source = place(&links.control.config(), node, table)?;
        let query = format!(
            "SELECT trigger_name FROM information_schema.triggers WHERE event_object_schema = {} AND \
             event_object_table = {} AND LOCATE({}, trigger_name) = 1",
            sql::text(&source.database),
            sql::text(table),
            sql::text(&job.prefix())
        );
        let names = links.run(&source, query).await?.concat().iter().map(text).collect();
        Ok(((at, shard), (source, names)))
    }));
    Ok(found.await?.into_iter().collect())
}

pub async fn missing_triggers(links: &Links<'_>, job: &Job, plan: &Plan) -> Result<Vec<Exclusive>> {
    let (found, mut missing) = (triggers(links, job).await?, Vec::new());
    for table in &plan.tables {
        for (shard, log) in table.logs.iter().enumerate() {
            let (source, names) = &found[&(table.position, shard)];
            for event in EVENTS {
                let name = job.name(event, table.position, shard);
                if !names.contains(&name) {
                    let (name, body) = (sql::table(&source.database, &name), trigger_body(table, log, event));
                    let statement =
                        format!("CREATE TRIGGER {name} AFTER {event} ON {} FOR EACH ROW {body}", source.sql());
                    missing.push(Exclusive { source: source.clone(), statement });
                }
            }
        }
    }
    Ok(missing)
}

/// An AUTO_INCREMENT id would take a table lock in MariaDB, on which clients' statements could deadlock.
fn trigger_body(table: &Table, log: &Place, event: &str) -> String {
    let part = |row: &str, field: &Field| format!("{row}.{}", sql::name(&field.column.name));
    let note = |row: &str| {
        let parts = table.identity.iter().map(|field| {
            let (before, after) = exact_around(&field.column.kind);
            // In a trigger, MariaDB makes NULL of a zero TIMESTAMP.
            format!("IFNULL(CONCAT({before}{}{after}), '0')", part(row, field))
        });
        format!("INSERT INTO {} VALUES (UUID_SHORT(), {})", log.sql(), sql::list(parts))
    };
    match event {
        "insert" => note("NEW"),
        "delete" => note("OLD"),
        _ => {
            let changes =
                table.identity.iter().map(|field| format!("{} <> {}", part("OLD", field), part("NEW", field)));
            format!("BEGIN {}; IF {} THEN {}; END IF; END", note("OLD"), sql::join(changes, " OR "), note("NEW"))
        }
    }
}

pub async fn trigger_drops(links: &Links<'_>, job: &Job) -> Result<Vec<Exclusive>> {
    let mut drops = Vec::new();
    for (source, names) in triggers(links, job).await?.into_values() {
        for name in names {
            let statement = format!("DROP TRIGGER IF EXISTS {}", sql::table(&source.database, &name));
            drops.push(Exclusive { source: source.clone(), statement });
        }
    }
    Ok(drops)
}

/// False if something, such as a backup, is using the table, so that DDL on it would wait and hold everyone up.
pub async fn is_unused(links: &Links<'_>, source: &Place) -> Result<bool> {
    run_with_table_lock(links, source, None).await
}

/// Runs `statement` under a write lock on `source`. Returns false if the lock is not granted in time.
pub async fn run_with_table_lock(links: &Links<'_>, source: &Place, statement: Option<String>) -> Result<bool> {
    let mut link = links.take(source.group).await?;
    link.use_database(&source.database).await?;
    let unlock = if statement.is_none() { "; UNLOCK TABLES" } else { "" };
    let lock = link.query_drop(format!("LOCK TABLES {} WRITE{unlock}", source.sql()));
    let Ok(locked) = timeout(LOCK_PATIENCE, lock).await else {
        // A request that waits for a lock blocks later ones, and outlives its connection.
        return match links.run(source, format!("KILL {}", link.id())).await {
            Err(error) if server_code(&error) != Some(1094) => Err(error),
            _ => Ok(false),
        };
    };
    locked.with_context(|| format!("cannot lock {source}"))?;
    if let Some(statement) = statement {
        let script = rows(&mut link, format!("{statement}; UNLOCK TABLES").into());
        let outcome = timeout(LOCKED_STATEMENT_TIMEOUT, script).await.context("no answer").flatten();
        outcome.with_context(|| format!("cannot alter {source}"))?;
    }
    links.put_back(source.group, link);
    Ok(true)
}

/// Keeps the ids of deleted rows from being given again. A table's counter is the highest of its shards'.
pub async fn carry_counter(links: &Links<'_>, table: &Table) -> Result<()> {
    if table.definition.columns.iter().any(|column| column.auto_increment) {
        let places = table.first_sources().chain(&table.shadows[0][..1]);
        let shown = all(places.map(|place| inspect::show_create(links, place))).await?;
        let mut counters: Vec<_> = shown.iter().map(|it| shardcat_sequence::next_auto_increment(it)).collect();
        let own = counters.pop().flatten();
        if let Some(next) = counters.into_iter().max().flatten().filter(|&next| Some(next) > own) {
            let raise =
                |shadow| links.run(shadow, format!("ALTER TABLE {} AUTO_INCREMENT = {next}", Place::sql(shadow)));
            all(table.shadows[0].iter().map(raise)).await?;
        }
    }
    Ok(())
}

/// Puts the shadows in the sources' place. Any number of proxies may do so at once.
pub async fn swap(links: &Links<'_>, job: &Job) -> Result<()> {
    all((0..job.views.len()).map(|index| swap_view(links, job, index))).await?;
    all(nodes(job).into_iter().map(|node| swap_node(links, job, node))).await.map(drop)
}

async fn swap_view(links: &Links<'_>, job: &Job, index: usize) -> Result<()> {
    let Site { node, table: view } = &job.views[index];
    let (stub, replaced) = (views::get_stub_name(job, index), views::get_replaced_name(job, index));
    let (marker, found) = survey(links, job, node).await?;
    if !found.contains(&stub) {
        return Ok(());
    }
    let [view_sql, stub_sql, replaced_sql] = [view, &stub, &replaced].map(|name| sql::table(&marker.database, name));
    let Err(error) =
        links.run(&marker, format!("RENAME TABLE {view_sql} TO {replaced_sql}, {stub_sql} TO {view_sql}")).await
    else {
        return Ok(());
    };
    // Another proxy may have replaced the view, or a user may have dropped it.
    let (_, found) = survey(links, job, node).await?;
    let is_pending = found.contains(&stub) && found.contains(view) && !found.contains(&replaced);
    if is_pending { Err(error.context(format!("cannot replace the view {node}.{view}"))) } else { Ok(()) }
}

async fn swap_node(links: &Links<'_>, job: &Job, node: &str) -> Result<()> {
    let (marker, found) = survey(links, job, node).await?;
    // MariaDB lists the intermediate states of another proxy's RENAME, so the marker is renamed first and again last.
    let intermediate = job.prefix() + "during";
    if !found.contains(&marker.table) && !found.contains(&intermediate) {
        return Ok(());
    }
    let (mut out, mut into) = (vec![(marker.table.clone(), intermediate.clone())], Vec::new());
    for (at, table) in job.tables.iter().enumerate() {
        for (shard, source) in sites(&table.sources).filter(|(_, site)| site.node == node) {
            out.push((source.table.clone(), job.name("old", at, shard)));
        }
        for (shard, target) in sites(&table.targets).filter(|(_, site)| site.node == node) {
            let stem = job.shadow_stem(at, shard);
            into.push((
                found.iter().find(|name| name.starts_with(&stem)).unwrap_or(&stem).clone(),
                target.table.clone(),
            ));
        }
    }
    into.push((intermediate, job.prefix() + "after"));
    let name = |table: &str| sql::table(&marker.database, table);
    let pairs = sql::list(out.iter().chain(&into).map(|(from, to)| format!("{} TO {}", name(from), name(to))));
    match links.run(&marker, format!("RENAME TABLE {pairs}")).await {
        Err(error) if survey(links, job, node).await?.1.contains(&marker.table) => {
            Err(error.context(format!("cannot put the new shards of {} in place", job.title())))
        }
        _ => Ok(()),
    }
}

/// Drops the tables and views whose names start with one of `prefixes`. Gives the errors of the nodes where it could not.
pub async fn drop_tables(links: &Links<'_>, job: &Job, prefixes: &[String]) -> Result<Vec<anyhow::Error>> {
    let mut nodes = nodes(job);
    nodes.extend(job.views.iter().map(|view| view.node.as_str()));
    let outcomes = all(nodes.into_iter().map(|node| async move {
        let clear = async {
            let (marker, found) = survey(links, job, node).await?;
            for table in found.into_iter().filter(|name| prefixes.iter().any(|prefix| name.starts_with(prefix))) {
                let kind = if views::is_job_view(job, &table) { "VIEW" } else { "TABLE" };
                links.run(&marker, format!("DROP {kind} IF EXISTS {}", sql::table(&marker.database, &table))).await?;
            }
            anyhow::Ok(())
        };
        Ok(clear.await.with_context(|| format!("cannot drop the tables {}* of node {node}", job.prefix())).err())
    }));
    Ok(outcomes.await?.into_iter().flatten().collect())
}
