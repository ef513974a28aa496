//! Changes the configuration or the plugins, on every proxy or on none.
//!
//! 1. The leader puts a proposal on the board. Every proxy loads it, and has its writers try new keys against it.
//! 2. The leader checks the stored keys.
//! 3. Every proxy holds the tables, and says whether a writer has spoiled its trial.
//! 4. One write to the board commits. Each proxy takes the change, and only then lets its statements go.
//!
//! A proxy that is alone does the same, as its own only follower. `follow.rs` has the follower's side.

mod arrangement;
mod follow;
mod placement;
pub mod proxies;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use arc_swap::{ArcSwap, ArcSwapOption};
use serde::{Deserialize, Serialize};
use shardcat_config::{Bundle, Config};
use shardcat_placement::RuleEngine;
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::time::{sleep, timeout};

pub use arrangement::{Offline, Staged, offline};
pub use follow::follow;

use crate::board::{self, Board};
use crate::guard::Standing;
use crate::plugins::store::{self, Moved};
use crate::{Control, Swap, TableId, watch};
use arrangement::{Arrangement, CONFIG_KEY, placement_digest};
use placement::{Member, Policy};

const KEY: &str = "change";
/// For another proxy to fetch and compile a large plugin, and to see its writers out.
const STAGING_LIMIT: Duration = Duration::from_secs(120);
/// How long statements wait for those before them, before all are let through again.
const TURN: Duration = Duration::from_millis(700);
const HOLDING_LIMIT: Duration = Duration::from_secs(10);
const BY_RESHARD: &str = "Move them with `shardcat reshard`, or restart once with --allow-misplaced";
const BY_OPTION: &str =
    "Move them with `shardcat reshard`, or repeat with --allow-misplaced (ALLOW MISPLACED on the admin port)";

pub struct Changes {
    pub proxy: String,
    /// The configuration that the proxy was started with.
    own: Config,
    pub own_file: std::path::PathBuf,
    current: ArcSwap<Staged>,
    /// What this proxy has proposed, so that it need not be built twice.
    proposed: ArcSwapOption<Staged>,
    turn: Arc<Mutex<()>>,
    has_left: Mutex<bool>,
    /// Rung when the follower has looked at the board.
    followed: tokio::sync::watch::Sender<Option<String>>,
}

#[derive(Clone)]
pub enum Edit {
    Function {
        table: TableId,
        swap: Swap,
        allow_misplaced: bool,
    },
    Catlet {
        name: String,
        swap: Swap,
        table: Option<TableId>,
    },
    Configure(Bundle),
    Undo,
    /// Gives the tables their placement in `target`. The caller moves the rows.
    Move {
        tables: Vec<TableId>,
        target: Bundle,
        job: String,
    },
    /// Changes nothing, but can hold the tables of this group.
    Pause(String),
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Proposal {
    id: u64,
    leader: String,
    arrangement: Arrangement,
    /// The tables whose placement changes.
    tables: Vec<TableId>,
    has_trials: bool,
    /// Transactions on other tables are held too.
    holds_snapshots: bool,
    /// Those, the views over them, and the tables whose server changes.
    held: Vec<TableId>,
    /// Counts the times that `hold` was set or cleared.
    round: u32,
    /// How long to wait for the tables' users. Zero stops them where they are.
    hold: Option<Duration>,
    misplaced: Vec<TableId>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Ack {
    id: u64,
    round: u32,
    problem: Option<String>,
    is_held: bool,
    spoiled: Vec<(TableId, String)>,
}

/// Dropping it abandons the change.
pub struct Change {
    control: Arc<Control>,
    pub staged: Arc<Staged>,
    members: Vec<Member>,
    policy: Policy,
    proposal: Proposal,
    /// The proposal as the board has it.
    posted: Option<String>,
    turn: Option<OwnedMutexGuard<()>>,
}

impl Changes {
    /// The first proxy gives the fleet its configuration. The others take the fleet's.
    pub async fn join(board: &Board, own: Config, bundle: Bundle) -> Result<Self> {
        let proxy = if board.is_shared() { board.folder.proxy_id()? } else { "this".to_owned() };
        let (own_file, engine) = (bundle.path.clone(), RuleEngine::new(Some(&own.server.state_dir.join("compiled"))));
        let report = proxies::Report { seen: jiff::Timestamp::now().as_second(), ..Default::default() };
        if board.get(CONFIG_KEY).is_none() {
            let mut history = arrangement::History::default();
            history.push("start", arrangement::publish(board, &bundle, own.clone(), false).await?);
            board.commit((CONFIG_KEY, None), &[(CONFIG_KEY, Some(board::encode(&history)))]).await?;
        }
        board.set(&proxies::key(&proxy), Some(board::encode(&report))).await?;
        let arrangement = Arrangement::on(board, &board.all())?;
        let (bundle, base) = match arrangement.history.revisions.last().filter(|_| board.is_shared()) {
            Some(revision) => arrangement::fetch(board, &revision.source)
                .await
                .map(|(it, base)| (it, arrangement::with_own_settings(base, &own)))?,
            None => (bundle, own.clone()),
        };
        let staged = Staged::build(board, arrangement, bundle, base.into(), engine.into(), None).await?;
        for id in TableId::all(&staged.config) {
            let state = &staged.arrangement.state;
            if let Some(loaded) = state.history(&id).last().and_then(|version| version.function.as_ref()) {
                tracing::info!("{id} uses the loaded plugin {} in place of its configured function", loaded.name);
            } else if placement_digest(&staged.config, &id) != placement_digest(&staged.base, &id) {
                tracing::info!("{id} has the layout that it was resharded to. Put that in the configuration too");
            }
        }
        let (proposed, turn, has_left, followed) = Default::default();
        Ok(Self { proxy, own, own_file, current: ArcSwap::from_pointee(staged), proposed, turn, has_left, followed })
    }

    pub fn current(&self) -> Arc<Staged> {
        self.current.load_full()
    }

    /// Whether the configuration has settings that only a restart would take.
    pub fn needs_restart(&self, config: &Config) -> bool {
        self.own.fleet.is_none() && arrangement::with_own_settings(config.clone(), &self.own) != *config
    }
}

/// Builds an arrangement, and gives its new nodes their ids. Clients see nothing of it.
async fn stage(control: &Arc<Control>, arrangement: Arrangement) -> Result<Arc<Staged>> {
    let current = control.changes.current();
    let (bundle, base) = match arrangement.history.revisions.last() {
        Some(revision) if arrangement.history.serial != current.arrangement.history.serial => {
            let (bundle, base) = arrangement::fetch(&control.board, &revision.source).await?;
            (bundle, arrangement::with_own_settings(base, &control.changes.own).into())
        }
        _ => (current.bundle.clone(), current.base.clone()),
    };
    loop {
        let (engine, ids) = (current.functions.engine.clone(), control.config());
        let running = Some((current.clone(), ids.clone()));
        let staged =
            Staged::build(&control.board, arrangement.clone(), bundle.clone(), base.clone(), engine, running).await?;
        // Another arrangement may have taken the same ids meanwhile.
        if Arc::ptr_eq(&ids, &control.config()) {
            let staging = ids.staging(&staged.config);
            if staging != *ids {
                control.publish_topology(Some(staging.into()), None)?;
            }
            (ids.groups.len()..staged.config.groups.len()).for_each(|group| watch::add(control, group));
            return Ok(Arc::new(staged));
        }
    }
}

async fn prepare(control: &Arc<Control>, user: &str, edit: Edit) -> Result<Arc<Staged>> {
    let (board, current) = (&control.board, control.changes.current());
    let (mut next, user) = (current.arrangement.clone(), user.to_owned());
    let mut state = next.state.clone();
    let tried = match edit {
        Edit::Function { table, swap, .. } => Some(
            current
                .functions
                .blocking(move |it| it.change_function(&mut state, &user, &table, swap).map(|tried| (tried, state)))
                .await?,
        ),
        Edit::Catlet { name, swap, table } => Some(
            current
                .functions
                .blocking(move |it| it.change_catlet(&mut state, &user, &name, swap, table).map(|tried| (tried, state)))
                .await?,
        ),
        Edit::Configure(bundle) => {
            let loaded = bundle.load()?;
            next.history.push(&user, arrangement::publish(board, &loaded.bundle, loaded.config, false).await?);
            None
        }
        Edit::Undo => {
            ensure!(next.history.revisions.len() > 1, "there is no earlier configuration to roll back to");
            next.history.revisions.pop();
            next.history.serial += 1;
            None
        }
        Edit::Move { tables, target, job } => {
            let loaded = target.load()?;
            let to = arrangement::publish(board, &loaded.bundle, loaded.config, true).await?;
            next.state.moved.retain(|moved| !tables.contains(&moved.table));
            for table in tables {
                next.state.set_history(&table, Vec::new());
                let from = placement_digest(&current.base, &table);
                next.state.moved.push(Moved { from, table, to: to.clone(), job: job.clone() });
            }
            None
        }
        Edit::Pause(_) => None,
    };
    let mut _compiled = None;
    if let Some((mut tried, state)) = tried {
        if let Some(component) = tried.component.take() {
            board.put_blob(component).await?;
        }
        (next.state, _compiled) = (state, Some(tried));
    }
    stage(control, next).await
}

/// What an edit would give. It is prepared on this proxy alone, and no database is made.
pub async fn preview(control: &Arc<Control>, edit: Edit) -> Result<Arc<Staged>> {
    let _turn = control.changes.turn.lock().await;
    prepare(control, "preview", edit).await
}

/// Whether that job's [`Edit::Move`] has been committed.
pub fn has_moved(control: &Control, job: &str) -> Result<bool> {
    Ok(control.board.read::<store::State>(store::KEY)?.moved.iter().any(|moved| moved.job == job))
}

/// The id of the proposal that may still be committed.
pub fn get_open_proposal_id(control: &Control) -> Result<Option<u64>> {
    Ok(control.board.read::<Option<Proposal>>(KEY)?.map(|proposal| proposal.id))
}

/// Makes a change that moves no rows, if the stored ones allow it. Returns what differs in the configuration.
pub async fn make(control: &Arc<Control>, user: &str, edit: Edit) -> Result<Vec<[String; 2]>> {
    let mut change = Change::propose(control, user, edit).await?;
    let differences = control.changes.current().config.differences(&change.staged.config);
    if change.members.iter().any(|member| !member.can_be_tried) || change.proposal.held.len() > change.members.len() {
        change.hold_soon().await?;
    }
    if !change.members.is_empty() {
        placement::check(control, &mut change.members, &change.policy).await?;
        if change.proposal.hold.is_none() {
            change.hold_at_once().await?;
        }
        placement::record_misplaced(control, &change.members).await;
    }
    change.commit().await.map(|()| differences)
}

impl Change {
    /// Returns once every proxy that has to has prepared it.
    pub async fn propose(control: &Arc<Control>, user: &str, edit: Edit) -> Result<Self> {
        let turn = control.changes.turn.clone().lock_owned().await;
        let (mut doubted, mut groups, mut policy) =
            (None, Vec::new(), Policy { allow_misplaced: false, way_out: BY_RESHARD });
        match &edit {
            Edit::Function { table, allow_misplaced, .. } => {
                watch::refresh(control, table.family(&control.config())).await?;
                (doubted, policy) =
                    (Some(table.clone()), Policy { allow_misplaced: *allow_misplaced, way_out: BY_OPTION });
            }
            Edit::Pause(name) => groups.extend(control.config().groups.iter().position(|group| group.name == *name)),
            _ => {}
        }
        let (before, is_move) = (control.changes.current(), matches!(edit, Edit::Move { .. }));
        let staged = prepare(control, user, edit).await?;
        groups.extend(placement::check_servers(control, &staged).await?);
        let mut members = placement::members(control, &staged, doubted.as_ref());
        members.iter_mut().filter(|_| is_move).for_each(|member| member.standing = Standing::Checked);
        let tables: Vec<_> = members.iter().map(|member| member.subject.id.clone()).collect();
        // A server runs some views by itself, so statements on them do not name the tables.
        let catalog = control.catalog();
        let views = control.model().find_dependent_views(&catalog, &tables).into_iter().map(|(id, ..)| id).collect();
        let proposal = Proposal {
            id: rand::random(),
            leader: control.changes.proxy.clone(),
            arrangement: staged.arrangement.clone(),
            held: [tables.clone(), views, placement::tables_in(control, &groups)].concat(),
            has_trials: !is_move && members.iter().all(|member| member.can_be_tried),
            tables,
            ..Proposal::default()
        };
        control.changes.proposed.store(Some(staged.clone()));
        let mut change =
            Self { control: control.clone(), staged, members, policy, proposal, posted: None, turn: Some(turn) };
        // One that this proxy left when it crashed is replaced.
        change.posted = control
            .board
            .get(KEY)
            .filter(|it| board::decode::<Proposal>(it).is_ok_and(|it| it.leader == control.changes.proxy));
        change.post().await?;
        let is_newest = Arrangement::on(&control.board, &control.board.all())? == before.arrangement;
        ensure!(is_newest, "this proxy does not have the newest configuration yet. Try again, and see SHOW PROXIES");
        change.acks(STAGING_LIMIT).await?;
        Ok(change)
    }

    pub fn proposal_id(&self) -> u64 {
        self.proposal.id
    }

    async fn post(&mut self) -> Result<()> {
        self.proposal.round += 1;
        self.proposal.misplaced = self.misplaced();
        let text = board::encode(&self.proposal);
        let is_posted = self.control.board.commit((KEY, self.posted.as_deref()), &[(KEY, Some(text.clone()))]).await?;
        ensure!(is_posted, "another proxy is making a change, or has given this one up. Try again");
        self.posted = Some(text);
        Ok(())
    }

    fn misplaced(&self) -> Vec<TableId> {
        self.members.iter().filter(|it| it.standing == Standing::Misplaced).map(|it| it.subject.id.clone()).collect()
    }

    /// A change that holds no table needs only this proxy's. The others take it when they see it.
    async fn acks(&self, limit: Duration) -> Result<Vec<Ack>> {
        let (board, own, began) = (&self.control.board, &self.control.changes.proxy, Instant::now());
        let mut changed = board.watch();
        loop {
            let notices = changed.borrow_and_update().clone();
            ensure!(notices.get(KEY) == self.posted.as_ref(), "another proxy has given the change up. Try again");
            let (mut acks, mut missing) = (Vec::new(), BTreeMap::new());
            for (proxy, report) in
                proxies::all(&notices).into_iter().filter(|(it, _)| it == own || !self.proposal.held.is_empty())
            {
                let ack = notices.get(&follow::ack_key(&proxy)).and_then(|text| board::decode::<Ack>(text).ok());
                match ack.filter(|ack| (ack.id, ack.round) == (self.proposal.id, self.proposal.round)) {
                    Some(Ack { problem: Some(problem), .. }) if proxy == *own => bail!("{problem}"),
                    Some(Ack { problem: Some(problem), .. }) => {
                        bail!("proxy {proxy} cannot take the change: {problem}")
                    }
                    Some(ack) => acks.push(ack),
                    None => drop(missing.insert(proxy, report.silence())),
                }
            }
            let Some((proxy, silence)) = missing.into_iter().max_by_key(|(_, silence)| *silence) else {
                return Ok(acks);
            };
            ensure!(
                began.elapsed() < limit && (proxy == *own || silence < proxies::SILENCE),
                "proxy {proxy} does not answer, and might go on by the old layout. Bring it back, or stop it and FORGET PROXY '{proxy}'"
            );
            let _ = timeout(Duration::from_millis(200), changed.changed()).await;
        }
    }

    /// True once no statement or transaction on any proxy uses the tables. Otherwise they are let go again.
    pub async fn hold(&mut self, patience: Duration) -> Result<bool> {
        self.proposal.hold = Some(patience);
        self.post().await?;
        let acks = self.acks(patience + Duration::from_secs(3)).await?;
        if !acks.iter().all(|ack| ack.is_held) {
            return self.release().await.map(|()| false);
        }
        for (table, key) in acks.into_iter().flat_map(|ack| ack.spoiled) {
            let member =
                self.members.iter_mut().find(|member| member.subject.id == table).context("an unknown table")?;
            member.spoil(&self.control, &key, &self.policy)?;
        }
        Ok(true)
    }

    /// As [`Self::hold`], and no transaction has a snapshot either. An old one would see new shards half filled.
    pub async fn hold_with_snapshots(&mut self, patience: Duration) -> Result<bool> {
        self.proposal.holds_snapshots = true;
        self.hold(patience).await
    }

    async fn release(&mut self) -> Result<()> {
        self.proposal.hold = None;
        self.post().await
    }

    pub async fn hold_soon(&mut self) -> Result<()> {
        let began = Instant::now();
        while !self.hold(TURN).await? {
            ensure!(
                began.elapsed() < HOLDING_LIMIT,
                "a transaction or a lock has kept the tables for {HOLDING_LIMIT:?}. Try again when it has ended"
            );
            sleep(TURN / 2).await;
        }
        Ok(())
    }

    pub async fn hold_at_once(&mut self) -> Result<()> {
        self.hold(Duration::ZERO).await.map(drop)
    }

    pub async fn commit(self) -> Result<()> {
        self.commit_with(Vec::new()).await
    }

    /// Returns once this proxy serves by it.
    pub async fn commit_with(mut self, mut writes: Vec<(&str, Option<String>)>) -> Result<()> {
        if self.misplaced() != self.proposal.misplaced {
            self.post().await?;
            self.acks(HOLDING_LIMIT).await?;
        }
        let (control, Arrangement { history, state }) = (self.control.clone(), &self.staged.arrangement);
        if *state != control.changes.current().arrangement.state {
            writes.push((store::KEY, Some(board::encode(state))));
        }
        writes.extend([(CONFIG_KEY, Some(board::encode(history))), (KEY, None)]);
        ensure!(
            control.board.commit((KEY, self.posted.as_deref()), &writes).await?,
            "another proxy has given the change up. Try again"
        );
        self.posted = None;
        let mut followed = control.changes.followed.subscribe();
        while control.changes.current().arrangement.history.serial < history.serial
            || control.changes.proposed.load().is_some()
        {
            followed.changed().await?;
            if let Some(problem) = followed.borrow_and_update().clone() {
                bail!("the change is made, but this proxy has not taken it yet: {problem}");
            }
        }
        Ok(())
    }
}

impl Drop for Change {
    /// The next change waits until this one is off the board.
    fn drop(&mut self) {
        let (control, posted, turn) = (self.control.clone(), self.posted.take(), self.turn.take());
        self.control.runtime.spawn(async move {
            if posted.is_some() {
                let _ = control.board.commit((KEY, posted.as_deref()), &[(KEY, None)]).await;
            }
            control.changes.proposed.store(None);
            control.board.prune();
            drop(turn);
        });
    }
}
