//! Keeps the model in step with the servers: at the start, on request, and by a cheap poll of each group.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use futures_util::future::join_all;
use mysql_async::prelude::Queryable;
use shardcat_catalog::Definition;
use shardcat_config::{GroupId, Node, NodeId, Presence};
use tokio::time::{sleep, timeout};

use crate::backend::{self, Link, StoredView, server_code, sql};
use crate::guard::{self, cutover, record};
use crate::monitor::Monitor;
use crate::{Control, TableId, reshard};

const POLL: Duration = Duration::from_secs(1);
/// Everything is read this often even with no sign of change, for the end of a long ALTER that we cannot see running.
const SWEEP: Duration = Duration::from_secs(60);
const SURVEY_LIMIT: Duration = Duration::from_secs(30);

pub async fn start(control: &Arc<Control>, allow_misplaced: &[TableId]) -> Result<()> {
    let mut monitors: Vec<_> = control
        .listed_groups()
        .into_iter()
        .filter(|&it| control.config().groups[it].members.len() > 1)
        .map(Monitor::new)
        .collect();
    join_all(monitors.iter_mut().map(|monitor| monitor.round(control))).await;
    reshard::finish_renames(control).await?;
    let mut watchers: Vec<_> = control.listed_groups().into_iter().map(Watcher::new).collect();
    let outcomes = join_all(watchers.iter_mut().map(|watcher| watcher.poll(control))).await;
    for outcome in outcomes {
        match outcome {
            Err(error) if is_fatal(&error) => return Err(error),
            Err(error) => tracing::warn!("{error:#}. Starting without it: its statements fail until it answers"),
            Ok(_) => {}
        }
    }
    control.coordinator.cover(control.listed_groups(), |group| control.is_up(group)).await;
    guard::start(control, allow_misplaced).await?;
    for group in 0..control.config().groups.len() {
        let polled = watchers.extract_if(.., |watcher| watcher.group == group).next();
        keep_watching(control, polled.unwrap_or_else(|| Watcher::new(group)));
    }
    tokio::spawn(guard::patrol(Arc::downgrade(control), POLL));
    Ok(())
}

/// For a group that a change has added.
pub fn add(control: &Arc<Control>, group: GroupId) {
    keep_watching(control, Watcher::new(group));
}

fn keep_watching(control: &Arc<Control>, watcher: Watcher) {
    tokio::spawn(Monitor::new(watcher.group).run(Arc::downgrade(control)));
    tokio::spawn(watcher.run(Arc::downgrade(control)));
}

/// Makes the databases that staged nodes lack, and reads them.
pub async fn introduce(control: &Control, group: GroupId) -> Result<()> {
    let (config, mut link) = (control.config(), control.servers.link(group).await?);
    let staged: Vec<_> =
        config.nodes_of(group).map(|(_, node)| node).filter(|it| it.presence == Presence::Staged).collect();
    let databases: Vec<_> = staged.iter().map(|node| node.database.as_str()).collect();
    let listing = within(SURVEY_LIMIT, control, group, backend::list_tables(&mut link, &databases)).await?;
    for node in staged.iter().filter(|node| !listing.contains_key(&node.database)) {
        create_database(node, &mut link).await?;
    }
    link.release();
    survey(control, group, None).await
}

async fn create_database(Node { name, database, .. }: &Node, link: &mut Link<'_>) -> Result<()> {
    let created = link.query_drop(format!("CREATE DATABASE IF NOT EXISTS {}", sql::name(database))).await;
    created.with_context(|| format!("cannot find or create the database {database} of node {name}"))?;
    tracing::info!("created the database {database} of node {name}");
    Ok(())
}

/// Waiting will not mend these.
fn is_fatal(error: &anyhow::Error) -> bool {
    let denied =
        matches!(server_code(error), Some(1044 | 1045 | 1130 | 1142 | 1251 | 1698 | 1820 | 1862 | 3118 | 4151));
    let unknown_login = matches!(
        error.downcast_ref(),
        Some(mysql_async::Error::Driver(mysql_async::DriverError::UnknownAuthPlugin { .. }))
    );
    denied || unknown_login || error.is::<record::Unreadable>()
}

pub async fn refresh(control: &Control, tables: Vec<TableId>) -> Result<()> {
    let mut groups = BTreeSet::new();
    for id in &tables {
        let nodes = match control.model().tables.get(id).filter(|_| id.configured(&control.config()).is_some()) {
            Some(entry) => entry.layout.shards.iter().flat_map(|shard| shard.copies.clone()).collect(),
            None => Vec::from_iter(control.config().schemas.get(&id.schema).and_then(|schema| schema.default_node)),
        };
        let of_table: Vec<_> = nodes.into_iter().map(|node| control.config().nodes[node].group).collect();
        let any_up = of_table.iter().any(|&group| control.is_up(group));
        groups.extend(of_table.into_iter().filter(|&group| !any_up || control.is_up(group)));
    }
    let outcomes = join_all(groups.into_iter().map(|group| survey(control, group, Some(&tables)))).await;
    guard::reconcile(control, tables.into_iter().filter(|id| id.configured(&control.config()).is_some())).await;
    control.update(|_| ());
    // One shard's definition is enough.
    if outcomes.iter().any(Result::is_ok) { Ok(()) } else { outcomes.into_iter().collect() }
}

struct Watcher {
    group: GroupId,
    /// The server's count of DDL statements, and a checksum of the recorded layouts, before the last survey.
    seen: Option<(u64, Option<String>)>,
    /// A DDL statement was running at the last survey, and is counted already.
    unsettled: bool,
    surveyed: Instant,
}

impl Watcher {
    fn new(group: GroupId) -> Self {
        Self { group, seen: None, unsettled: false, surveyed: Instant::now() }
    }

    async fn run(mut self, control: Weak<Control>) {
        let mut pause = POLL;
        loop {
            sleep(pause).await;
            let Some(control) = control.upgrade() else { return };
            if !control.is_listed(self.group) {
                continue;
            }
            let (began, was_up) = (Instant::now(), control.is_up(self.group));
            let outcome = self.poll(&control).await;
            // A server with much DDL and many tables spends only a part of its time on us.
            pause = if outcome.is_ok() { (began.elapsed() * 4).clamp(POLL, SWEEP) } else { POLL };
            match outcome {
                Ok(surveyed) => {
                    if !was_up {
                        tracing::info!("{} answers", control.servers.describe(self.group));
                    }
                    if surveyed {
                        guard::reconcile(&control, TableId::all(&control.config())).await;
                        control.update(|_| ());
                    }
                }
                Err(error) if was_up => tracing::warn!("{error:#}"),
                Err(error) if is_fatal(&error) => control.model().warn_once(format!("{error:#}")),
                Err(_) => {}
            }
        }
    }

    /// True if the group was surveyed.
    async fn poll(&mut self, control: &Control) -> Result<bool> {
        let outcome = self.survey_if_changed(control).await;
        if outcome.is_err() {
            control.model().groups[self.group].up = false;
        }
        outcome
    }

    async fn survey_if_changed(&mut self, control: &Control) -> Result<bool> {
        let mut link = control.servers.link(self.group).await?;
        let look = async {
            let signs =
                Some((backend::ddl_count(&mut link).await?, record::checksum(control, self.group, &mut link).await?));
            let due = signs != self.seen || !control.is_up(self.group) || self.surveyed.elapsed() > SWEEP;
            let running = (due || self.unsettled) && backend::ddl_is_running(&mut link).await?;
            Ok((signs, due || self.unsettled && !running, running))
        };
        let limit = control.config().groups[self.group].connect_timeout.max(POLL * 5);
        let (signs, due, running) = within(limit, control, self.group, look).await?;
        link.release();
        if due {
            survey(control, self.group, None).await?;
            (self.seen, self.unsettled, self.surveyed) = (signs, running, Instant::now());
        }
        Ok(due)
    }
}

pub fn nodes_of(control: &Control, group: GroupId) -> Vec<NodeId> {
    control.config().nodes_of(group).map(|(node, _)| node).collect()
}

/// Bounds work on a group that may be frozen, and names the group in any error.
pub async fn within<T>(
    limit: Duration,
    control: &Control,
    group: GroupId,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let outcome = timeout(limit, work).await.unwrap_or_else(|_| Err(anyhow!("no answer within {limit:?}")));
    outcome.with_context(|| control.servers.describe(group))
}

/// Lists a group's tables, and reads the definitions of `only` these and of new ones, or else everything.
/// The caller publishes.
pub async fn survey(control: &Control, group: GroupId, only: Option<&[TableId]>) -> Result<()> {
    let _reading = control.reading[group].lock().await;
    let mut link = control.servers.link(group).await?;
    let only = only.filter(|_| control.is_up(group));
    within(SURVEY_LIMIT, control, group, read_group(control, group, &mut link, only)).await?;
    link.release();
    Ok(())
}

async fn read_group(control: &Control, group: GroupId, link: &mut Link<'_>, only: Option<&[TableId]>) -> Result<()> {
    let mut state = control.model().groups[group].clone();
    if only.is_none() {
        let (info, folds_case) = backend::server_info(link).await?;
        (state.info, state.folds_case) = (Some(info), folds_case);
    }
    let fold = |name: &str| if state.folds_case { name.to_lowercase() } else { name.to_owned() };
    let nodes = nodes_of(control, group);
    let config = control.config();
    let database = |node: NodeId| config.nodes[node].database.as_str();

    let mut own_prefixes = Vec::from_iter(reshard::get_job_prefix(control));
    let listing = backend::list_tables(link, &nodes.iter().map(|&node| database(node)).collect::<Vec<_>>()).await?;
    let listing: BTreeMap<_, _> = listing.into_iter().map(|(database, tables)| (fold(&database), tables)).collect();
    for &node in &nodes {
        let tables = listing.get(&fold(database(node)));
        let was_surveyed = std::mem::replace(&mut control.model().nodes[node].is_surveyed, true);
        if tables.is_none() && !was_surveyed && config.nodes[node].presence == Presence::Listed {
            create_database(&config.nodes[node], link).await?;
        }
        control.model().nodes[node].set_tables(tables.unwrap_or(&BTreeSet::new()));
    }
    if only.is_none() {
        record::read(control, group, link).await?;
        // A marker is dropped after the new layout is recorded, so it is forgotten only together with the old record.
        own_prefixes.extend(reshard::get_job_prefix(control));
        for &node in &nodes {
            let markers = listing.get(&fold(database(node))).map(|it| cutover::find_foreign_markers(it, &own_prefixes));
            control.model().nodes[node].foreign_markers = markers.unwrap_or_default();
        }
    }

    let mut wanted = control.model().wanted();
    wanted.retain(|(id, node, name)| {
        nodes.contains(node)
            && (only.is_none_or(|only| only.contains(id))
                || !control.model().nodes[*node].definitions.contains_key(name))
    });
    let mut names = BTreeMap::<String, BTreeSet<String>>::new();
    for (_, node, name) in &wanted {
        names.entry(fold(database(*node))).or_default().insert(name.clone());
    }
    let found = backend::definitions(link, &names).await?;
    let keyless = found.iter().filter(|(_, definition)| definition.unique_keys.is_empty());
    let views = backend::read_views(link, keyless.map(|(name, _)| name.clone()).collect()).await?;
    let found: BTreeMap<_, _> = found
        .into_iter()
        .map(|(name, definition)| {
            let stored = views.get(&name);
            let definition = Definition { view: stored.and_then(|view| view.logical.clone()), ..definition };
            ((fold(&name.0), name.1), (Arc::new(definition), stored))
        })
        .collect();

    let mut model = control.model();
    for (_, node, name) in wanted {
        if let Some((definition, stored)) = found.get(&(fold(database(node)), name.clone())) {
            match stored {
                Some(stored) => model.nodes[node].views.insert(name.clone(), StoredView::clone(stored)),
                None => model.nodes[node].views.remove(&name),
            };
            model.nodes[node].definitions.insert(name, definition.clone());
        }
    }
    state.up = true;
    model.groups[group] = state;
    Ok(())
}
