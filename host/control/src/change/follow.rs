//! Keeps a proxy in step with the board, and takes its part in each change.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use anyhow::Result;
use shardcat_catalog::Trial;
use shardcat_config::Presence;
use shardcat_placement::Rule;
use tokio::sync::OwnedMutexGuard;
use tokio::time::{sleep, timeout};

use super::arrangement::Arrangement;
use super::{Ack, KEY, Proposal, Staged, proxies, stage};
use crate::board::{self, Notices};
use crate::guard::{self, Standing};
use crate::holds::{Hold, SNAPSHOTS};
use crate::{Control, TableId, operations, reshard, watch};

const LOOK: Duration = Duration::from_secs(1);
const HEARTBEAT: Duration = Duration::from_secs(2);

#[derive(Default)]
struct Follower {
    part: Option<Part>,
    /// Why the board's arrangement is not in use.
    problem: Option<String>,
}

/// This proxy's part in the proposal on the board.
struct Part {
    proposal: Proposal,
    staged: Result<Arc<Staged>, String>,
    trials: Vec<(TableId, Arc<Trial>)>,
    hold: Option<Hold>,
    /// To be written until the board has it.
    ack: Ack,
    _turns: Vec<OwnedMutexGuard<()>>,
}

pub fn ack_key(proxy: &str) -> String {
    format!("ack/{proxy}")
}

/// Looks once before it returns, so that a proxy which starts during a change serves nothing that is held.
pub async fn follow(control: &Arc<Control>) {
    let (mut follower, weak, mut changed) = (Follower::default(), Arc::downgrade(control), control.board.watch());
    follower.look(control).await;
    tokio::spawn(report(weak.clone()));
    tokio::spawn(async move {
        while let (_, Some(control)) = (timeout(LOOK, changed.changed()).await, weak.upgrade()) {
            follower.look(&control).await;
        }
    });
}

/// Apart from the follower, which may be busy compiling: a new primary cannot wait, and nor can a sign of life.
async fn report(control: Weak<Control>) {
    let Some(mut changed) = control.upgrade().map(|control| control.board.watch()) else { return };
    let (mut reported, mut operations) = (None::<(Instant, u64)>, None);
    while let Some(control) = control.upgrade() {
        let now = control.board.get(operations::KEY);
        if std::mem::replace(&mut operations, now.clone()) != now
            && let Err(error) = control.publish_topology(None, None)
        {
            tracing::warn!("{error:#}");
        }
        let revision = control.changes.current().arrangement.history.revisions.last().map_or(0, |it| it.number);
        if reported.is_none_or(|(at, last)| at.elapsed() >= HEARTBEAT || last != revision) {
            let (listen, problem) =
                (control.config().server.listen.to_string(), control.changes.followed.borrow().clone());
            let report = proxies::Report { listen, revision, seen: jiff::Timestamp::now().as_second(), problem };
            let has_left = control.changes.has_left.lock().await;
            if !*has_left {
                let _ = control.board.set(&proxies::key(&control.changes.proxy), Some(board::encode(&report))).await;
            }
            reported = Some((Instant::now(), revision));
        }
        drop(control);
        let _ = timeout(LOOK / 4, changed.changed()).await;
    }
}

impl Follower {
    async fn look(&mut self, control: &Arc<Control>) {
        let notices = control.board.all();
        let problem = self.take_arrangement(control, &notices).await.err().map(|error| format!("{error:#}"));
        if let Some(problem) = problem.as_ref().filter(|_| problem != self.problem) {
            tracing::error!("cannot take the newest configuration: {problem}");
        }
        self.problem = problem;
        // Tables stay held until the committed change is taken.
        if self.problem.is_none() {
            self.take_part(control, &notices).await;
        }
        control.changes.followed.send_replace(self.problem.clone());
    }

    async fn take_arrangement(&mut self, control: &Arc<Control>, notices: &Notices) -> Result<()> {
        let arrangement = Arrangement::on(&control.board, notices)?;
        if arrangement == control.changes.current().arrangement {
            return Ok(());
        }
        let part = self.part.as_mut().filter(|part| part.proposal.arrangement == arrangement);
        let (tables, misplaced) =
            part.as_ref().map(|it| (it.proposal.tables.clone(), it.proposal.misplaced.clone())).unwrap_or_default();
        let staged = match part.as_ref().and_then(|part| part.staged.clone().ok()) {
            Some(staged) => staged,
            None => stage(control, arrangement).await?,
        };
        if staged.arrangement.state.moved != control.changes.current().arrangement.state.moved {
            reshard::finish_renames(control).await?;
            control.traffic.note_move();
        }
        let standing = |id: &TableId| if misplaced.contains(id) { Standing::Misplaced } else { Standing::Checked };
        let standings: Vec<_> = tables.iter().map(|id| (id.clone(), standing(id))).collect();
        let added = serve_by(control, &staged, &standings).await?;
        part.into_iter().for_each(|part| (part.hold, part.trials) = (None, Vec::new()));
        guard::conclude(control, &standings).await;
        if !added.is_empty() {
            watch::refresh(control, added).await.ok();
        }
        Ok(())
    }

    async fn take_part(&mut self, control: &Arc<Control>, notices: &Notices) {
        let (posted, own) = (notices.get(KEY), &control.changes.proxy);
        let proposal = posted.and_then(|text| board::decode::<Proposal>(text).ok());
        if let Some(ended) = self.part.take_if(|part| proposal.as_ref().is_none_or(|it| it.id != part.proposal.id)) {
            // The statements that it holds must not meet the fence of a cutover that did not commit.
            if ended.proposal.holds_snapshots {
                reshard::remove_abandoned_fences(control).await;
            }
            ended.end(control);
        }
        let Some(proposal) = proposal else { return };
        let is_deserted = match proposal.leader == *own {
            true => control.changes.proposed.load().is_none(),
            false => {
                proxies::all(notices).get(&proposal.leader).is_none_or(|leader| leader.silence() >= proxies::SILENCE)
            }
        };
        if is_deserted {
            let _ = control.board.commit((KEY, posted.map(String::as_str)), &[(KEY, None)]).await;
            return;
        }
        if proposal.held.is_empty() && proposal.leader != *own {
            return;
        }
        let mut part = match self.part.take() {
            Some(part) => part,
            None => Part::begin(control, &proposal).await,
        };
        if part.ack.round != proposal.round {
            part.answer(control, proposal).await;
        }
        let ack = Some(board::encode(&part.ack)).filter(|ack| notices.get(&ack_key(own)) != Some(ack));
        self.part = Some(part);
        if ack.is_some() {
            let _ = control.board.set(&ack_key(own), ack).await;
        }
    }
}

/// Returns the tables that are new to the configuration, and still to be compared with their data.
async fn serve_by(
    control: &Arc<Control>,
    staged: &Arc<Staged>,
    standings: &[(TableId, Standing)],
) -> Result<Vec<TableId>> {
    let (before, mut config) = (control.config(), shardcat_config::Config::clone(&staged.config));
    // A preview may have staged more since this was built.
    config.groups.extend_from_slice(before.groups.get(config.groups.len()..).unwrap_or_default());
    config.nodes.extend_from_slice(before.nodes.get(config.nodes.len()..).unwrap_or_default());
    let (config, changed): (Arc<_>, Vec<_>) = (Arc::new(config), standings.iter().map(|(id, _)| id.clone()).collect());
    let added = TableId::all(&config).filter(|id| id.configured(&before).is_none() && !changed.contains(id)).collect();
    control.sequences.reconfigure(config.clone(), |schema, table| changed.contains(&TableId::new(schema, table)));
    let mut stale = changed.clone();
    {
        let (catalog, mut model) = (control.catalog(), control.model());
        // A reshard may have replaced these views with stubs, which have no rows on the server.
        for (id, node, name) in model.find_dependent_views(&catalog, &changed) {
            model.nodes[node].definitions.remove(&name);
            stale.push(id);
        }
        model.lay_out(&config, &staged.layouts, Standing::Misplaced);
        for (id, standing) in standings {
            let entry = model.entry(id);
            (entry.standing, entry.unavailable) = (*standing, None);
        }
        model.catlets = staged.catlets.clone();
        model.grow(&config);
    }
    control.publish_topology(Some(config), None)?;
    control.coordinator.cover(control.listed_groups(), |group| control.is_up(group)).await;
    if !changed.is_empty() {
        // A function that names its tables may have left none of the old ones.
        watch::refresh(control, stale).await.ok();
        if let Err(error) = guard::text_keys::check(control, &changed).await {
            tracing::warn!("{error:#}. Until then every shard is asked");
        }
        control.update(|_| ());
    }
    control.changes.current.store(staged.clone());
    Ok(added)
}

impl Part {
    async fn begin(control: &Arc<Control>, proposal: &Proposal) -> Self {
        let (ack, mut turns, mut trials) = (Ack { id: proposal.id, ..Ack::default() }, Vec::new(), Vec::new());
        let prepared = async {
            let staged = match control.changes.proposed.load_full().filter(|it| it.arrangement == proposal.arrangement)
            {
                Some(own) => own,
                None => stage(control, proposal.arrangement.clone()).await?,
            };
            let config = control.config();
            let is_new = |&(id, _): &(usize, _)| config.nodes[id].presence == Presence::Staged;
            for group in
                staged.config.listed_nodes().filter(is_new).map(|(_, node)| node.group).collect::<BTreeSet<_>>()
            {
                watch::introduce(control, group).await?;
            }
            let listed: Vec<_> =
                proposal.tables.iter().filter(|id| id.configured(&config).is_some()).cloned().collect();
            for root in listed.iter().map(|id| id.root(&config)).collect::<BTreeSet<_>>() {
                turns.push(guard::take_turn(control, &root).await);
            }
            if proposal.has_trials && !listed.is_empty() {
                control.update(|model| {
                    for id in listed.iter().filter(|id| matches!(staged.layouts[id].rule, Rule::Keyed { .. })) {
                        let trial = Arc::new(Trial::new(model.spell(&staged.layouts[id])));
                        model.entry(id).trial = Some(trials.push_mut((id.clone(), trial)).1.clone());
                    }
                });
                guard::await_writers(control, &listed).await?;
            }
            anyhow::Ok(staged)
        };
        let staged = prepared.await.map_err(|error| format!("{error:#}"));
        Self { proposal: proposal.clone(), staged, trials, hold: None, ack, _turns: turns }
    }

    async fn answer(&mut self, control: &Control, proposal: Proposal) {
        // A round that only adds to the proposal follows one that succeeded.
        if proposal.hold.is_none() || !self.ack.is_held || proposal.misplaced == self.proposal.misplaced {
            (self.hold, self.ack.is_held) = (None, false);
        }
        if let Some(patience) = proposal.hold.filter(|_| !self.ack.is_held) {
            let keys = proposal.held.iter().map(TableId::key).chain(proposal.holds_snapshots.then_some(SNAPSHOTS));
            match control.holds.close(keys, !patience.is_zero()) {
                Ok(hold) if patience.is_zero() || hold.drain(patience).await => {
                    (self.hold, self.ack.is_held) = (Some(hold), true)
                }
                Ok(_) => {}
                Err(_) => sleep(patience).await,
            }
        }
        let spoiling_key = |(id, trial): &(TableId, Arc<Trial>)| Some((id.clone(), trial.adopt().err()?.to_owned()));
        self.ack.spoiled = self.trials.iter().filter(|_| self.ack.is_held).filter_map(spoiling_key).collect();
        (self.ack.round, self.ack.problem) = (proposal.round, self.staged.clone().err());
        self.proposal = proposal;
    }

    /// The hold goes last, after any new primary is known.
    fn end(self, control: &Control) {
        control.update(|model| self.trials.iter().for_each(|(id, _)| model.entry(id).trial = None));
        if let Err(error) = control.publish_topology(None, None) {
            tracing::warn!("{error:#}");
        }
        let own = control.changes.proposed.load_full();
        if own.zip(self.staged.as_ref().ok()).is_some_and(|(own, staged)| Arc::ptr_eq(&own, staged)) {
            control.changes.proposed.store(None);
        }
    }
}
