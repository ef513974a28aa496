//! Moves live tables to another layout. `docs/resharding.md` tells how.

mod checksum;
mod copy;
mod fence;
mod follow;
mod homes;
mod inspect;
mod job;
mod links;
mod plan;
mod run;
mod scaffold;
mod table;
mod views;

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use shardcat_config::Bundle;

use crate::change::{self, Edit};
use crate::{Answer, Control, TableId, TableName};
pub use fence::remove_abandoned_fences;
use job::{Cursor, Job, Phase, Progress};
use links::Links;
use plan::Plan;

#[derive(Clone, Debug, PartialEq)]
pub enum Reshard {
    Start {
        table: TableName,
        target: Target,
        dry_run: bool,
        /// In rows per second.
        throttle: Option<u64>,
    },
    Cancel,
    Show,
}

/// The configuration that has the new layout.
#[derive(Clone, Debug, PartialEq)]
pub enum Target {
    Bundle(Bundle),
    /// Its paths start from the proxy's own configuration.
    Toml(shardcat_config::Secret),
}

/// Trying again will not mend this.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Fault(String);

fn fault(error: anyhow::Error) -> Fault {
    Fault(format!("{error:#}"))
}

macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        anyhow::ensure!($condition, $crate::reshard::Fault(format!($($message)+)))
    };
}
use require;

pub async fn perform(control: &Arc<Control>, user: &str, request: Reshard) -> Result<Answer> {
    match request {
        Reshard::Start { table, target, dry_run, throttle } => {
            let target = match target {
                Target::Bundle(bundle) => bundle,
                Target::Toml(toml) => {
                    Bundle { toml: toml.expose().to_owned(), ..control.changes.current().bundle.clone() }
                }
            };
            if let Some(forecast) = start(control, user, &table, target, dry_run, throttle).await? {
                return Ok(forecast);
            }
        }
        Reshard::Cancel => cancel(control, user).await?,
        Reshard::Show => {}
    }
    let rows = Job::read(control)?.map(|job| {
        let Progress { rows, expected_rows, eta_seconds, .. } = job.progress;
        let eta_seconds = eta_seconds.filter(|_| job.status() == "copying");
        let numbers = [Some(rows), Some(expected_rows), eta_seconds].map(|number| number.map(|it| it.to_string()));
        [Some(job.title()), Some(job.status().to_owned())].into_iter().chain(numbers).chain([job.error]).collect()
    });
    let columns = ["table", "phase", "rows", "expected_rows", "eta_seconds", "error"].map(str::to_owned).into();
    Ok(Answer { columns, rows: Vec::from_iter(rows) })
}

/// Answers only for a dry run.
async fn start(
    control: &Arc<Control>,
    user: &str,
    table: &TableName,
    target: Bundle,
    dry_run: bool,
    throttle: Option<u64>,
) -> Result<Option<Answer>> {
    let next = target.load()?.config;
    let id = table.resolve(&next).context("in the new configuration")?;
    let earlier = Job::unfinished(control)?.filter(|_| !dry_run);
    if let Some(earlier) = earlier.as_ref().filter(|it| it.target == target && it.table_ids().contains(&id)) {
        return go_on(control, earlier, throttle).await.map(|()| None);
    }

    let (tables, job) =
        (plan::companions(control, &id, &target, &next).await?, format!("{:08x}", rand::random::<u32>()));
    let edit = Edit::Move { tables: tables.clone(), target: target.clone(), job: job.clone() };
    let (staged, links) = (change::preview(control, edit).await?, Links::new(control));
    let plan = Plan::new(&links, &tables, &staged).await?;
    if dry_run {
        inspect::check_dependents(&links, &plan).await?;
        return copy::forecast(&links, &plan).await.map(Some);
    } else if let Some(earlier) = earlier {
        ensure!(earlier.schema == id.schema && earlier.tables == plan.entries, busy(&earlier));
        return go_on(control, &earlier, throttle).await.map(|()| None);
    }
    inspect::privileges(&links, &plan).await?;
    inspect::check_dependents(&links, &plan).await?;
    let progress = Progress {
        expected_rows: copy::expected_rows(&links, &plan.tables).await,
        cursors: plan.entries.iter().map(|entry| vec![Cursor::Start; entry.sources.len()]).collect(),
        ..Progress::default()
    };
    let new = Job {
        id: job,
        user: user.to_owned(),
        schema: id.schema,
        tables: plan.entries,
        target,
        throttle,
        progress,
        ..Job::default()
    };
    Job::change(control, |job| match job.replace(new.clone()) {
        Some(other) if !other.has_ended() => bail!(busy(&other)),
        _ => Ok(()),
    })
    .await?;
    tracing::info!("resharding {}: started by {user}", new.title());
    Ok(None)
}

/// Starting the same move again changes its throttle, and takes it up if it has failed.
async fn go_on(control: &Control, seen: &Job, throttle: Option<u64>) -> Result<()> {
    Job::change(control, |job| {
        let job = job.as_mut().filter(|job| job.id == seen.id).context("another move has begun meanwhile")?;
        ensure!(!job.cancel, busy(job));
        (job.failed, job.error, job.throttle) = (false, None, throttle);
        Ok(())
    })
    .await
}

fn busy(job: &Job) -> String {
    format!("a move of {} has not ended ({}). Wait for it, or cancel it", job.title(), job.status())
}

async fn cancel(control: &Control, user: &str) -> Result<()> {
    let title = Job::change(control, |job| {
        let job = job.as_mut().filter(|job| !job.has_ended()).context("no table is being resharded")?;
        ensure!(!job.is_committed(control)?, "{} has its new layout already. Reshard it again to go back", job.title());
        (job.cancel, job.failed, job.error) = (true, false, None);
        Ok(job.title())
    });
    let title = title.await?;
    tracing::info!("resharding {title}: {user} cancels it");
    Ok(())
}

/// Puts the new shards in place if the job has been committed. No statement may use the new layout before this.
pub async fn finish_renames(control: &Control) -> Result<()> {
    match Job::read(control)? {
        Some(job) if job.phase == Phase::CuttingOver && job.is_committed(control)? => {
            scaffold::swap(&Links::new(control), &job).await.map(|()| control.traffic.note_move())
        }
        _ => Ok(()),
    }
}

/// The prefix of the tables of this proxy's or its fleet's last job.
pub fn get_job_prefix(control: &Control) -> Option<String> {
    Some(Job::read(control).ok()??.prefix())
}

/// Removes the fence that a crash has left. From now on this proxy works on any job that no other does.
pub async fn resume(control: &Arc<Control>) {
    remove_abandoned_fences(control).await;
    tokio::spawn(fence::poll_fences(Arc::downgrade(control)));
    tokio::spawn(run::stand_by(Arc::downgrade(control)));
}

impl Control {
    /// A change to the table's definition would not reach its new shards.
    pub fn is_resharding(&self, schema: &str, table: &str) -> bool {
        let job = Job::unfinished(self).ok().flatten().filter(|job| job.phase < Phase::Clearing);
        job.is_some_and(|job| job.table_ids().contains(&TableId::new(schema, table)))
    }
}
