//! Makes the servers refuse writes to the source tables during a cutover.
//!
//! Every write to a source inserts into its change log, so the fence is a trigger on the log that raises an error.
//! Creating it takes the log's exclusive metadata lock: a transaction that has written ends first, and a writer that
//! was queued behind it is refused. Reads go on.
//!
//! A fence is named after the proposal whose commit it protects. Once that proposal has ended without a commit, any
//! proxy may remove the fence. After a commit it stays until the log is dropped.

use std::sync::Weak;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::time::{sleep, timeout};

use super::job::{Job, Phase, place};
use super::links::{Links, all, text};
use super::plan::Plan;
use super::scaffold::run_with_table_lock;
use crate::Control;
use crate::backend::{Place, sql};
use crate::change;

/// A session that sets this user variable may insert into a fenced log.
pub const BYPASS_VARIABLE: &str = "@_shardcat_bypass_fence";
const MESSAGE: &str =
    "shardcat: the table is being resharded and refuses writes during its cutover; retry the statement";
/// Clients' statements are held while a fence is removed, so an unresponsive server must not delay them for long.
const REMOVAL_TIMEOUT: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// Returns false if a transaction still uses a log. Some fences may exist then.
pub async fn create_fences(links: &Links<'_>, job: &Job, plan: &Plan, proposal_id: u64) -> Result<bool> {
    let mut statements = Vec::new();
    for table in &plan.tables {
        for (shard, log) in table.logs.iter().enumerate() {
            let name = format!("{}{}_{shard}", get_fence_prefix(job, proposal_id), table.position);
            let statement = format!(
                "CREATE TRIGGER {} BEFORE INSERT ON {} FOR EACH ROW BEGIN IF {BYPASS_VARIABLE} IS NULL THEN \
                 SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = {}; END IF; END",
                sql::table(&log.database, &name),
                log.sql(),
                sql::text(MESSAGE)
            );
            statements.push(run_with_table_lock(links, log, Some(statement)));
        }
    }
    Ok(!all(statements).await?.contains(&false))
}

fn get_fence_prefix(job: &Job, proposal_id: u64) -> String {
    format!("{}fence_{proposal_id:016x}_", job.prefix())
}

/// Removes the fences of cutovers that ended without a commit. A failure is logged, and [`poll_fences`] retries.
pub async fn remove_abandoned_fences(control: &Control) {
    let Ok(Some(job)) = Job::read(control) else { return };
    if job.phase != Phase::CuttingOver || job.is_committed(control).unwrap_or(true) {
        return;
    }
    let links = &Links::new(control);
    let mut removals = Vec::new();
    for (position, table) in job.tables.iter().enumerate() {
        for (shard, copies) in table.sources.iter().enumerate() {
            let (job, log) = (&job, place(&control.config(), &copies[0].node, &job.name("log", position, shard)));
            // One server's failure must not cancel the removals on the others.
            removals.push(async move { Ok(async { remove_from_log(links, job, &log?).await }.await) });
        }
    }
    let outcomes = timeout(REMOVAL_TIMEOUT, all(removals)).await.context("timed out").flatten();
    if let Err(error) = outcomes.and_then(|outcomes| outcomes.into_iter().collect::<Result<()>>()) {
        control.model().warn_once(format!("cannot remove the write fence of {} yet: {error:#}", job.title()));
    }
}

async fn remove_from_log(links: &Links<'_>, job: &Job, log: &Place) -> Result<()> {
    let query = format!(
        "SELECT trigger_name FROM information_schema.triggers WHERE event_object_schema = {} AND event_object_table = {}",
        sql::text(&log.database),
        sql::text(&log.table)
    );
    let names = links.run(log, query).await?.concat();
    // Every proxy acknowledges a proposal before its fence is created. So if the proposal of a listed fence is not open
    // now, it has ended, and `is_committed` shows how.
    let open_prefix = change::get_open_proposal_id(links.control)?.map(|id| get_fence_prefix(job, id));
    if job.is_committed(links.control)? {
        return Ok(());
    }
    for name in names.iter().map(text).filter(|name| open_prefix.as_ref().is_none_or(|open| !name.starts_with(open))) {
        links.run(log, format!("DROP TRIGGER IF EXISTS {}", sql::table(&log.database, &name))).await?;
    }
    Ok(())
}

/// Covers a removal that failed, and a fence whose CREATE TRIGGER ran after its proxy had died.
pub async fn poll_fences(control: Weak<Control>) {
    loop {
        sleep(POLL_INTERVAL).await;
        let Some(control) = control.upgrade() else { return };
        remove_abandoned_fences(&control).await;
    }
}
