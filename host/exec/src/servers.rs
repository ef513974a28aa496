//! Which of a group's servers a session's statement uses.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use shardcat_cluster::{Lease, Pool};
use shardcat_config::{Consistency, GroupId, Status};
use shardcat_sql::Side;
use shardcat_topology::{Permit, Roster, Tick};
use shardcat_wire::{SqlError, code};

use crate::Worker;
use crate::worker::Current;

pub(crate) struct Servers {
    worker: Rc<Worker>,
    /// The connections that hold the session's temporary tables and named locks.
    pub kept: Vec<Rc<Pool>>,
    /// The group with temporary tables. It must be a transaction's first, since an XA branch cannot use them.
    pub first: Option<GroupId>,
    pub choice: Cell<Choice>,
    /// A replica must have the writes before this.
    pub needs: Tick,
    /// What the current statement has been given. It counts once against each server's limit.
    visits: RefCell<Vec<Visit>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Choice {
    Primary,
    /// A read that may go to a replica, if it turns out to need one group only.
    Undecided,
    ByWeight,
    Hinted(Side),
}

struct Visit {
    pool: Rc<Pool>,
    is_replica: bool,
    _permit: Option<Permit>,
}

impl Servers {
    pub fn new(worker: Rc<Worker>) -> Self {
        let needs = worker.shared.control.traffic.last_write();
        Self {
            worker,
            kept: Vec::new(),
            first: None,
            choice: Choice::Primary.into(),
            needs,
            visits: RefCell::default(),
        }
    }

    pub fn pool(&self, group: GroupId) -> Result<Rc<Pool>, SqlError> {
        let kept = self.kept.iter().find(|pool| pool.atom.terms.group == group);
        let mut visits = self.visits.borrow_mut();
        if let Some(visit) = visits.iter().find(|visit| visit.pool.atom.terms.group == group) {
            return Ok(kept.unwrap_or(&visit.pool).clone());
        }
        let current = self.worker.catalog();
        let roster = &current.topology.rosters[group];
        let position = if kept.is_some() { roster.primary } else { self.choose(&current, group)? };
        let (seat, pool) = (&roster.seats[position], &current.pools[group][position]);
        let label = &seat.atom.terms.label;
        if seat.status == Status::NA {
            return Err(SqlError::own(
                code::NODE_UNREACHABLE,
                format_args!("{label} has the status NA; change it with SET SERVER"),
            ));
        }
        let over = |limit| SqlError::own(code::USER_LIMIT, format_args!("{label} takes {limit} at most; try again"));
        let permit = seat.limiter.as_ref().map(|limiter| limiter.admit().map_err(over)).transpose()?;
        seat.atom.health.count_statement();
        visits.push(Visit { pool: pool.clone(), is_replica: position != roster.primary, _permit: permit });
        Ok(kept.unwrap_or(pool).clone())
    }

    fn choose(&self, current: &Current, group: GroupId) -> Result<usize, SqlError> {
        let (roster, config) = (&current.topology.rosters[group], &current.topology.config.groups[group]);
        let traffic = &self.worker.shared.control.traffic;
        let needs = || match config.consistency {
            Consistency::Session => self.needs,
            Consistency::Proxy => traffic.last_write(),
            Consistency::Eventual => 0,
        };
        Ok(match self.choice.get() {
            Choice::Primary | Choice::Undecided | Choice::Hinted(Side::Primary) => roster.primary,
            Choice::ByWeight => roster.reader(needs().max(traffic.last_move()), false),
            Choice::Hinted(Side::Replica) => roster.reader(traffic.last_move(), true),
            Choice::Hinted(Side::Index(index)) => roster.indexed(index).ok_or_else(|| {
                SqlError::own(code::UNKNOWN, format_args!("group {} has no server with the index {index}", config.name))
            })?,
        })
    }

    pub fn check_writable(&self, group: GroupId) -> Result<(), SqlError> {
        let current = self.worker.catalog();
        let roster @ Roster { is_in_doubt, .. } = &current.topology.rosters[group];
        let why = match roster.primary().status {
            _ if *is_in_doubt => "may have been replaced as the primary, and etcd cannot be asked",
            Status::R | Status::NA => "has a status that allows no writes; change it with SET SERVER",
            Status::RW | Status::W => return Ok(()),
        };
        Err(SqlError::own(code::NOT_ALLOWED, format_args!("{} {why}", roster.primary().atom.terms.label)))
    }

    /// Replicas of different groups are not at one moment, so only a read of one group goes to them unasked.
    pub fn decide(&self, mut groups: impl Iterator<Item = GroupId>) {
        if self.choice.get() == Choice::Undecided {
            let is_one = groups.next().is_some_and(|first| groups.all(|other| other == first));
            self.choice.set(if is_one { Choice::ByWeight } else { Choice::Primary });
        }
    }

    /// False if the statement has used no replica, or was told to.
    pub fn fall_back_to_primary(&self) -> bool {
        let falls_back = self.uses_replica() && !matches!(self.choice.get(), Choice::Hinted(Side::Index(_)));
        if falls_back {
            self.end_statement();
        }
        falls_back
    }

    pub fn uses_replica(&self) -> bool {
        self.visits.borrow().iter().any(|visit| visit.is_replica)
    }

    pub fn end_statement(&self) {
        self.choice.set(Choice::Primary);
        self.visits.borrow_mut().clear();
    }

    /// Makes the connection the session's own until [`Self::keep_only`] leaves its group out.
    pub fn keep(kept: &mut Vec<Rc<Pool>>, lease: &mut Lease) {
        let pool = lease.keep();
        if !kept.iter().any(|other| Rc::ptr_eq(other, &pool)) {
            kept.push(pool);
        }
    }

    pub fn keep_only(&mut self, groups: &[GroupId]) {
        self.kept.retain(|pool| groups.contains(&pool.atom.terms.group));
    }
}
