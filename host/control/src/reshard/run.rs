//! Carries the job from whatever phase it is in to its end. Every proxy stands by, and one at a time works.

use std::convert::Infallible;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use futures_util::FutureExt;
use mysql_async::prelude::Queryable;
use shardcat_config::Bundle;
use tokio::time::{sleep, timeout};

use super::copy::Copier;
use super::follow::Follower;
use super::job::{Job, Phase, Progress, place};
use super::links::{Links, all};
use super::plan::Plan;
use super::scaffold::{self, Exclusive};
use super::{Fault, checksum, fence, inspect, require, views};
use crate::Control;
use crate::backend::{Link, Place, server_code, sql};
use crate::change::{self, Change};

/// How long clients wait for older transactions to end, before the hold is given up and tried again.
const HOLD_PATIENCE: Duration = Duration::from_millis(400);
/// Triggers are made or dropped for this long under one hold.
const HOLD_WORK: Duration = Duration::from_millis(150);
/// The pause after a hold that failed doubles up to the second, so that one long transaction costs clients little.
const PAUSES: (Duration, Duration) = (Duration::from_millis(200), Duration::from_secs(5));
const RETRY: Duration = Duration::from_secs(1);
const HEARTBEAT: Duration = Duration::from_millis(500);
/// A proxy that is silent for this long loses the job to another.
const LEASE_SECONDS: u64 = 15;

/// A proxy outside the fleet polls its servers each second, and has this long to find the cutover markers.
const ANNOUNCEMENT_PERIOD: Duration = Duration::from_millis(2500);

const IN_TRANSACTION: &str = "waiting for a long statement or transaction to end";
const IN_USE: &str = "waiting for a backup, a prepared transaction or a direct connection to let go of the tables";

pub async fn stand_by(control: Weak<Control>) {
    let Some(mut notices) = control.upgrade().map(|control| control.board.watch()) else { return };
    while let Some(control) = control.upgrade() {
        let job = Job::unfinished(&control).unwrap_or_else(|error| {
            control.model().warn_once(format!("{error:#}"));
            None
        });
        let Some(job) = job.filter(|job| !job.failed) else {
            drop(control);
            notices.changed().await.ok();
            continue;
        };
        match take_turn(&control, job).await {
            Ok(true) => continue,
            Ok(false) => {}
            Err(error) => control.model().warn_once(format!("resharding is held up: {error:#}")),
        }
        sleep(RETRY).await;
    }
}

/// True if the job has ended.
async fn take_turn(control: &Arc<Control>, seen: Job) -> Result<bool> {
    let lease = match lease(control, &seen).await {
        Ok(Some(lease)) => lease,
        Ok(None) => return Ok(false),
        Err(error) => {
            let reason = format!("{error:#}");
            if seen.error.as_ref() != Some(&reason) {
                seen.amend(control, |job| job.error = Some(reason.clone())).await?;
            }
            return Err(error);
        }
    };
    let job = seen.amend(control, |job| job.turn += 1).await?;
    let run = Run { control, links: Links::new(control), progress: Mutex::new(job.progress.clone()), job };
    let outcome = tokio::select! {
        outcome = run.work() => outcome,
        never = run.beat(lease) => match never {},
    };
    let Err(error) = outcome else { return Ok(true) };
    let (reason, lasts) = (format!("{error:#}"), will_recur(&error));
    run.save(|job| (job.error, job.failed) = (Some(reason.clone()), lasts && job.cancel == run.job.cancel)).await?;
    if !error.is::<Interrupted>() {
        tracing::warn!("resharding {} {}: {reason}", run.job.title(), if lasts { "failed" } else { "will go on" });
    }
    Ok(false)
}

/// A lock on a server, which ends with the proxy that holds it. It only saves work: turns keep the data safe.
async fn lease<'a>(control: &'a Control, job: &Job) -> Result<Option<Link<'a>>> {
    let site = job.tables.iter().flat_map(|table| &table.sources).flatten().next().context("nothing to move")?;
    let mut link = control.servers.link(place(&control.config(), &site.node, "")?.group).await?;
    if link.query_first(format!("SELECT GET_LOCK({}, 0)", sql::text(&job.prefix()))).await? != Some(Some(true)) {
        link.release();
        return Ok(None);
    }
    link.query_drop(format!("SET wait_timeout = {LEASE_SECONDS}")).await?;
    Ok(Some(link))
}

/// Lost connections, locks, a server that is stopping or no longer the primary, and another turn's renames all pass.
fn will_recur(error: &anyhow::Error) -> bool {
    const PASSING: [u16; 12] = [1040, 1047, 1053, 1146, 1205, 1213, 1290, 1317, 1792, 1836, 1927, 4031];
    error.is::<Fault>() || server_code(error).is_some_and(|code| !PASSING.contains(&code))
}

#[derive(Debug, thiserror::Error)]
#[error("it is being cancelled")]
struct Interrupted;

struct Run<'a> {
    control: &'a Arc<Control>,
    links: Links<'a>,
    /// As it was when this turn began.
    job: Job,
    progress: Mutex<Progress>,
}

impl Run<'_> {
    async fn work(&self) -> Result<()> {
        let Self { control, job, .. } = self;
        // No earlier turn can commit once a later one has proposed a change.
        if job.phase == Phase::CuttingOver && !job.is_committed(control)? {
            let proposed = Change::propose(control, &job.user, job.edit()).await;
            if !job.cancel && !job.is_committed(control)? {
                proposed?;
            }
        }
        if !job.is_committed(control)? {
            if job.cancel {
                return self.undo().await;
            }
            match self.move_rows().await {
                Err(error) if error.is::<Interrupted>() => return self.undo().await,
                moved => moved?,
            }
        }
        // The cutover may have added views to the job.
        let job = &self.save(|_| ()).await?;
        if job.phase < Phase::Clearing {
            scaffold::swap(&self.links, job).await?;
        }
        self.enter(Phase::Clearing).await?;
        scaffold::drop_tables(&self.links, job, &[job.prefix()]).await?.into_iter().next().map_or(Ok(()), Err)?;
        self.end(Phase::Done, None).await
    }

    async fn move_rows(&self) -> Result<()> {
        let Self { links, job, .. } = self;
        let plan = self.plan().await?;
        scaffold::claim_tables(links, job, &plan).await?;
        if job.phase == Phase::Preparing {
            self.exclusively(scaffold::missing_triggers(links, job, &plan).await?, false).await?;
        }
        let mut follower = Follower::new(links, &plan);
        self.unless_cancelled(async {
            self.enter(Phase::Copying).await?;
            Copier::new(links, &plan, &self.progress).run().await?;
            self.enter(Phase::Following).await?;
            follower.catch_up().await?;
            self.enter(Phase::Comparing).await?;
            for table in &plan.tables {
                checksum::compare(links, table).await?;
                let analyze = |shadow| links.run(shadow, format!("ANALYZE TABLE {}", Place::sql(shadow)));
                all(table.shadows.iter().flatten().map(analyze)).await?;
                follower.catch_up().await?;
            }
            self.enter(Phase::CuttingOver).await?;
            scaffold::create_cutover_markers(links, job, &plan).await?;
            sleep(ANNOUNCEMENT_PERIOD).await;
            Ok(())
        })
        .await?;
        let mut pause = PAUSES.0;
        while let Some(obstacle) = self.cut_over(&plan, &mut follower).await? {
            self.wait(obstacle, &mut pause).await?;
        }
        Ok(())
    }

    /// Fails unless the tables and both layouts are still those that the job began with.
    async fn plan(&self) -> Result<Plan> {
        let staged = change::preview(self.control, self.job.edit()).await?;
        let mut plan = Plan::new(&self.links, &self.job.table_ids(), &staged).await?;
        require!(
            plan.entries == self.job.tables,
            "a definition or a layout of {} has changed since the move began. Cancel it, and start it again",
            self.job.title()
        );
        plan.tables.iter_mut().for_each(|table| table.join(&self.job));
        Ok(plan)
    }

    /// Says what was in the way, unless it succeeded.
    async fn cut_over(&self, plan: &Plan, follower: &mut Follower<'_, '_>) -> Result<Option<&'static str>> {
        let Self { control, links, job, .. } = self;
        self.unless_cancelled(follower.catch_up()).await?;
        self.plan().await?;
        if let Some(missing) = scaffold::missing_triggers(links, job, plan).await?.first() {
            bail!(Fault(format!(
                "a trigger on {} has been dropped. Cancel the move, and start it again",
                missing.source
            )));
        }
        self.prepare_dependents(plan).await?;
        let mut change = Change::propose(control, &job.user, job.edit()).await?;
        self.save(|_| ()).await?;
        self.unless_cancelled(follower.catch_up()).await?;
        let began = Instant::now();
        if !change.hold_with_snapshots(HOLD_PATIENCE).await? {
            return Ok(Some(IN_TRANSACTION));
        }
        let sources = plan.tables.iter().flat_map(|table| table.sources.iter().flatten());
        let unused = all(sources.map(|source| scaffold::is_unused(links, source))).await?;
        // If the change is dropped from here on, each proxy removes the fences before it releases its statements.
        if unused.contains(&false) || !fence::create_fences(links, job, plan, change.proposal_id()).await? {
            return Ok(Some(IN_USE));
        }
        follower.pass().await?;
        if !follower.is_drained().await? {
            return Ok(Some(IN_USE));
        }
        all(plan.tables.iter().map(|table| scaffold::carry_counter(links, table))).await?;
        change.commit().await?;
        tracing::info!("{} has its new layout. The cutover took {:.0?}", job.title(), began.elapsed());
        Ok(None)
    }

    /// Checks the views and stored programs again, since the copy may have taken days, and creates the views' stubs.
    async fn prepare_dependents(&self, plan: &Plan) -> Result<()> {
        let stubs = inspect::check_dependents(&self.links, plan).await?.stubs;
        let add_sites = |job: &mut Job| {
            for (site, _) in &stubs {
                job.views.extend((!job.views.contains(site)).then(|| site.clone()));
            }
        };
        views::create_stubs(&self.links, &self.save(add_sites).await?, &stubs).await
    }

    /// Runs DDL on the sources while clients are held. If it queued on the server for their transactions instead, one
    /// that had read a table and then wrote it would be ended as a deadlock.
    async fn exclusively(&self, mut statements: Vec<Exclusive>, is_undoing: bool) -> Result<()> {
        let mut pause = PAUSES.0;
        while !statements.is_empty() {
            // A move can be cancelled even if its target is gone.
            let mut change = match Change::propose(self.control, &self.job.user, self.job.edit()).await {
                Err(_) if is_undoing => None,
                change => Some(change?),
            };
            let is_held = match &mut change {
                Some(change) => change.hold(HOLD_PATIENCE).await?,
                None => true,
            };
            let (began, mut obstacle) = (Instant::now(), (!is_held).then_some(IN_TRANSACTION));
            while obstacle.is_none()
                && began.elapsed() < HOLD_WORK
                && let Some(Exclusive { source, statement }) = statements.last()
            {
                if scaffold::is_unused(&self.links, source).await? {
                    self.links.run(source, statement.clone()).await?;
                    statements.pop();
                } else {
                    obstacle = Some(IN_USE);
                }
            }
            drop(change);
            match obstacle {
                Some(obstacle) => match self.wait(obstacle, &mut pause).await {
                    Err(error) if is_undoing && error.is::<Interrupted>() => sleep(pause).await,
                    waited => waited?,
                },
                None if statements.is_empty() => {}
                None => sleep(PAUSES.0).await,
            }
        }
        Ok(())
    }

    async fn wait(&self, obstacle: &str, pause: &mut Duration) -> Result<()> {
        *pause = (*pause * 2).min(PAUSES.1);
        self.save(|job| job.error = Some(obstacle.to_owned())).await?;
        self.unless_cancelled(sleep(*pause / 2).map(Ok)).await
    }

    async fn undo(&self) -> Result<()> {
        self.exclusively(scaffold::trigger_drops(&self.links, &self.job).await?, true).await?;
        // After a restart, only this makes the target's nodes known. If it fails, they are reported below.
        change::preview(self.control, self.job.edit()).await.ok();
        let job = self.save(|_| ()).await?;
        let left =
            scaffold::drop_tables(&self.links, &job, &[job.prefix(), views::get_column_table_prefix(&job)]).await?;
        self.end(Phase::Cancelled, left.first().map(|error| format!("{error:#}"))).await
    }

    async fn unless_cancelled(&self, work: impl Future<Output = Result<()>>) -> Result<()> {
        let cancelled = async {
            let mut notices = self.control.board.watch();
            while !Job::read(self.control)?.is_some_and(|job| job.cancel) {
                notices.changed().await?;
            }
            bail!(Interrupted)
        };
        tokio::select! {
            biased;
            cancelled = cancelled => cancelled,
            outcome = work => outcome,
        }
    }

    /// A later turn goes through the phases again, but the job never shows an earlier one.
    async fn enter(&self, phase: Phase) -> Result<()> {
        let job = self.save(|job| (job.phase, job.error) = (job.phase.max(phase), None)).await?;
        if phase > self.job.phase {
            tracing::info!("resharding {}: {}", job.title(), job.status());
        }
        Ok(())
    }

    async fn end(&self, phase: Phase, error: Option<String>) -> Result<()> {
        let job =
            self.save(|job| (job.phase, job.error, job.target) = (phase, error.clone(), Bundle::default())).await?;
        tracing::info!("resharding {}: {}", job.title(), job.status());
        Ok(())
    }

    fn progress(&self) -> Progress {
        self.progress.lock().expect("never poisoned").clone()
    }

    async fn save(&self, change: impl Fn(&mut Job) + Send + Sync) -> Result<Job> {
        let amendment = |job: &mut Job| {
            job.progress = self.progress();
            change(job);
        };
        self.job.amend(self.control, amendment).await
    }

    /// Keeps the lease and saves the progress. The work itself finds out if either has stopped mattering.
    async fn beat(&self, mut lease: Link<'_>) -> Infallible {
        let mut saved = self.progress();
        loop {
            sleep(HEARTBEAT).await;
            timeout(Duration::from_secs(LEASE_SECONDS), lease.ping()).await.ok();
            if saved != self.progress() {
                saved = self.save(|_| ()).await.map_or(saved, |job| job.progress);
            }
        }
    }
}
