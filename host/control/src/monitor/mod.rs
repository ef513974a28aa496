//! Watches a group's servers: gives up on silent ones, keeps replicas in rotation while they keep up, and follows a
//! promotion. It never promotes.

mod position;
mod reading;
pub mod switch;

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use futures_util::future::join_all;
use mysql_async::Conn;
use mysql_async::prelude::Queryable;
use shardcat_config::{Group, GroupId};
use shardcat_topology::{Atom, Roster, Seat, Tick, Topology, now, since};
use tokio::time::{sleep, timeout};

use crate::Control;
use crate::backend::{connect, server_code};
use position::Position;
use reading::{Reading, Replication};

/// With replicas, and without.
const ROUND: Duration = Duration::from_millis(100);
const LONE_ROUND: Duration = Duration::from_secs(1);
const ANSWER_LIMIT: Duration = Duration::from_secs(1);
/// Statements are cut off after this much silence. A replica's are repeated on its primary, so they need not wait long.
const REPLICA_SILENCE: Duration = Duration::from_secs(2);
const PRIMARY_SILENCE: Duration = Duration::from_secs(10);
/// One lost connection does not make a primary dead.
const DEATH: Duration = Duration::from_millis(500);
/// A server that has been writable this long beside a working primary was detached, not promoted, and lacks its writes.
const STRAY: Duration = Duration::from_secs(10);
/// How long a write that a read-only primary refused waits for the next one.
const SUCCESSION_WAIT: Duration = Duration::from_secs(3);

pub struct Monitor {
    group: GroupId,
    /// By address.
    watched: HashMap<String, Watched>,
    /// The primary's positions, oldest first, each with a time before it was asked.
    samples: VecDeque<(Tick, Position)>,
}

#[derive(Default)]
struct Watched {
    conn: Option<(Conn, Arc<Atom>)>,
    silent_since: Option<Instant>,
    has_replicated: bool,
    was_read_only: bool,
    /// Since when it has looked promoted although the primary works.
    rival_since: Option<Instant>,
}

impl Watched {
    /// None if it does not answer.
    async fn look(&mut self, seat: &Seat, is_alone: bool, is_primary: bool) -> Option<Reading> {
        let (atom, began, kept) = (&seat.atom, Instant::now(), self.conn.take());
        let ask = async {
            let mut conn = match kept.filter(|(_, own)| Arc::ptr_eq(own, atom)) {
                Some((conn, _)) => conn,
                None => connect(&atom.terms.endpoint).await?,
            };
            let reading = if is_alone {
                conn.ping().await.map(|()| Reading::default())?
            } else {
                reading::read(&mut conn).await?
            };
            Ok((conn, reading))
        };
        // A slow server gets longer, so that it is not taken for a silent one.
        let limit = if self.silent_since.is_some() && is_primary { ANSWER_LIMIT * 2 } else { ANSWER_LIMIT };
        let asked: Result<_> = timeout(limit, ask).await.unwrap_or_else(|_| Err(anyhow!("no answer within {limit:?}")));
        let error = match asked {
            Ok((conn, reading)) => {
                (self.conn, self.silent_since) = (Some((conn, atom.clone())), None);
                self.has_replicated |= matches!(reading.replication, Replication::Running | Replication::Troubled);
                self.was_read_only |= reading.is_read_only;
                atom.health.mark_up();
                return Some(reading);
            }
            Err(error) => error,
        };
        // One that turns us away, as with too many connections, is still at work.
        let silence = self.silent_since.get_or_insert(began).elapsed();
        if server_code(&error).is_some() {
            self.silent_since = None;
        } else if silence > if is_primary { PRIMARY_SILENCE } else { REPLICA_SILENCE } {
            atom.health.sever("it has stopped answering");
        }
        if began.elapsed() < ANSWER_LIMIT || silence > REPLICA_SILENCE {
            atom.health.mark_down(error.root_cause().to_string());
        }
        atom.health.leave_rotation(&error.root_cause().to_string());
        None
    }

    /// `resigned` is the primary, if that is read-only.
    fn is_promoted(&self, reading: &Reading, resigned: Option<&Reading>) -> bool {
        let last = resigned.and_then(|old| old.logged.as_ref());
        !reading.is_read_only
            && last.is_none_or(|last| reading.applied.contains(last))
            && match reading.replication {
                Replication::None => self.has_replicated || self.was_read_only || last.is_some(),
                Replication::Stopped | Replication::Unknown => self.was_read_only,
                Replication::Running | Replication::Troubled => false,
            }
    }

    /// What it did as a replica says nothing of a later time.
    fn forget_past(&mut self) {
        (self.has_replicated, self.was_read_only) = (false, false);
    }
}

impl Monitor {
    pub fn new(group: GroupId) -> Self {
        Self { group, watched: HashMap::new(), samples: VecDeque::new() }
    }

    pub async fn run(mut self, control: Weak<Control>) {
        while let Some(control) = control.upgrade() {
            let has_replicas = control.topology().rosters[self.group].seats.len() > 1;
            match control.is_listed(self.group) {
                true => self.round(&control).await,
                false => self.watched.clear(),
            }
            drop(control);
            sleep(if has_replicas { ROUND } else { LONE_ROUND }).await;
        }
    }

    pub async fn round(&mut self, control: &Control) {
        let (topology, asked) = (control.topology(), now());
        let (roster, group) = (&topology.rosters[self.group], &topology.config.groups[self.group]);
        let mut watched: Vec<_> =
            roster.seats.iter().map(|it| self.watched.remove(&it.address).unwrap_or_default()).collect();
        let mut looks = Vec::new();
        for (position, (watched, seat)) in watched.iter_mut().zip(&roster.seats).enumerate() {
            looks.push(watched.look(seat, roster.seats.len() == 1, position == roster.primary));
        }
        let readings = join_all(looks).await;
        if control.topology().rosters[self.group].primary().address == roster.primary().address && readings.len() > 1 {
            self.rotate(roster, group, &readings, asked);
            if let Err(error) = self.follow(control, &topology, &mut watched, &readings).await {
                control.model().warn_once(format!("cannot follow the new primary of group {}: {error:#}", group.name));
            }
        }
        self.watched = roster.seats.iter().map(|seat| seat.address.clone()).zip(watched).collect();
    }

    /// While the primary is silent nothing is written, so the replicas stay as they were.
    fn rotate(&mut self, roster: &Roster, group: &Group, readings: &[Option<Reading>], asked: Tick) {
        let Some(primary) = &readings[roster.primary] else { return };
        roster.primary().atom.health.leave_rotation(if primary.is_read_only { "it is read-only" } else { "" });
        self.samples.retain(|(time, _)| since(*time) < group.max_lag + ANSWER_LIMIT && primary.logged.is_some());
        self.samples.extend(primary.logged.clone().map(|position| (asked, position)));
        for (seat, reading) in
            roster.seats.iter().zip(readings).filter(|(seat, _)| seat.address != roster.primary().address)
        {
            let (Some(reading), health) = (reading, &seat.atom.health) else { continue };
            let reached = self.samples.iter().rev().find(|(_, position)| reading.applied.contains(position));
            let why = match (reading.replication, reached) {
                _ if primary.logged.is_none() => "its primary has no GTIDs; turn on gtid_mode, or log_bin on MariaDB",
                (Replication::None | Replication::Stopped | Replication::Troubled, _) => "it is not replicating",
                (_, Some((time, _))) if Duration::from_micros(asked - time) <= group.max_lag => {
                    health.enter_rotation(*time);
                    continue;
                }
                // Too early to call it lag.
                _ if self.samples.front().is_some_and(|(time, _)| since(*time) < group.max_lag / 2) => {
                    health.leave_rotation("it is catching up");
                    continue;
                }
                _ => "it is further behind than max_lag_ms",
            };
            if health.leave_rotation(why) {
                tracing::warn!("{} gets no reads: {why}", seat.atom.terms.label);
            }
        }
    }

    async fn follow(
        &mut self,
        control: &Control,
        topology: &Topology,
        watched: &mut [Watched],
        readings: &[Option<Reading>],
    ) -> Result<()> {
        let (roster, group) = (&topology.rosters[self.group], &topology.config.groups[self.group]);
        let old = readings[roster.primary].as_ref();
        let resigned = old.filter(|old| old.is_read_only);
        let is_working = old.is_some() && resigned.is_none();
        if is_working {
            watched[roster.primary].forget_past();
        }
        for (watched, reading) in watched.iter_mut().zip(readings) {
            // Without etcd there is no telling whether the other proxies have followed it.
            let is_rival = is_working
                && control.board.is_reachable()
                && reading.as_ref().is_some_and(|it| watched.is_promoted(it, None));
            watched.rival_since = is_rival.then(|| watched.rival_since.unwrap_or_else(Instant::now));
            if watched.rival_since.is_some_and(|since| since.elapsed() > STRAY) {
                watched.forget_past();
            }
        }
        let is_promoted = |&position: &usize| {
            let may_write = position != roster.primary
                && roster.weights(position).write > 0
                && roster.seats[position].status.writes();
            may_write && readings[position].as_ref().is_some_and(|it| watched[position].is_promoted(it, resigned))
        };
        let mut promoted: Vec<_> = (0..readings.len()).filter(is_promoted).collect();
        let best = promoted.iter().map(|&position| roster.weights(position).write_priority).max();
        promoted.retain(|&position| Some(roster.weights(position).write_priority) == best);

        let is_in_doubt = !promoted.is_empty() && !control.board.is_reachable();
        if is_in_doubt != roster.is_in_doubt {
            control.publish_topology(None, Some((self.group, is_in_doubt)))?;
        }
        let &[new] = &promoted[..] else { return Ok(()) };
        let is_dead = watched[roster.primary].silent_since.is_some_and(|since| since.elapsed() >= DEATH);
        if is_in_doubt || !(is_dead || resigned.is_some()) {
            return Ok(());
        }
        self.samples.clear();
        control
            .operate(|operations| {
                if operations.primary(group) == roster.primary {
                    operations.set_primary(group, new);
                }
                Ok(())
            })
            .await
    }
}

impl Control {
    /// False if no group has another primary than in `known` soon.
    pub async fn await_new_primary(&self, known: &Topology) -> bool {
        let began = Instant::now();
        while began.elapsed() < SUCCESSION_WAIT && known.rosters.iter().any(|roster| roster.seats.len() > 1) {
            let now = self.topology();
            if known.rosters.iter().zip(&now.rosters).any(|(old, new)| old.primary().address != new.primary().address) {
                return true;
            }
            sleep(ROUND / 5).await;
        }
        false
    }
}
