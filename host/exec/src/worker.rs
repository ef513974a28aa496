//! What the sessions of one thread have in common.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use shardcat_catalog::Catalog;
use shardcat_cluster::{Pool, Settings};
use shardcat_config::GroupId;
use shardcat_control::Control;
use shardcat_control::traffic::{Rules, Sheet};
use shardcat_plan::PlanCache;
use shardcat_topology::{Seat, Topology};

/// What all threads have in common.
pub struct Shared {
    pub control: Arc<Control>,
    workers: usize,
}

pub struct Worker {
    pub shared: Arc<Shared>,
    pub(crate) plans: RefCell<PlanCache>,
    /// For the proxy's own statements.
    pub(crate) own_settings: Rc<Settings>,
    pub(crate) sheet: Arc<Sheet>,
    current: RefCell<Rc<Current>>,
}

/// The control plane's snapshots, behind an `Rc` so that a statement touches no counter that other threads use.
pub struct Current {
    catalog: Arc<Catalog>,
    pub(crate) topology: Arc<Topology>,
    pub(crate) rules: Arc<Rules>,
    /// By group and seat.
    pub(crate) pools: Vec<Vec<Rc<Pool>>>,
    pub(crate) has_replicas: bool,
}

impl Shared {
    pub fn new(control: Arc<Control>, workers: usize) -> Self {
        Self { control, workers }
    }
}

impl Current {
    /// The catalog is read first, so the rest is at least as new as its generation says.
    fn read(shared: &Shared, previous: &[Vec<Rc<Pool>>]) -> Rc<Self> {
        let (catalog, topology) = (shared.control.catalog(), shared.control.topology());
        let pool = |seat: &Seat| {
            let same = previous
                .get(seat.atom.terms.group)
                .and_then(|it| it.iter().find(|it| Arc::ptr_eq(&it.atom, &seat.atom)));
            same.cloned().unwrap_or_else(|| Pool::new(seat.atom.clone(), shared.workers))
        };
        let pools: Vec<Vec<_>> =
            topology.rosters.iter().map(|roster| roster.seats.iter().map(pool).collect()).collect();
        let has_replicas = pools.iter().any(|seats| seats.len() > 1);
        Rc::new(Self { catalog, topology, rules: shared.control.traffic.rules(), pools, has_replicas })
    }
}

impl std::ops::Deref for Current {
    type Target = Catalog;

    fn deref(&self) -> &Catalog {
        &self.catalog
    }
}

impl Worker {
    pub fn new(shared: Arc<Shared>) -> Self {
        let own_settings = crate::variables::initial_settings("utf8mb4", "utf8mb4_general_ci", false);
        let (sheet, current) = (shared.control.traffic.new_sheet(), Current::read(&shared, &[]).into());
        Self { plans: RefCell::default(), own_settings, sheet, current, shared }
    }

    /// The newest.
    pub fn catalog(&self) -> Rc<Current> {
        if !self.is_newest(&self.current.borrow()) {
            self.current.replace_with(|previous| Current::read(&self.shared, &previous.pools));
        }
        self.current.borrow().clone()
    }

    pub(crate) fn is_newest(&self, catalog: &Catalog) -> bool {
        catalog.generation >= self.shared.control.generation()
    }

    /// For the proxy's own statements, which no status or limit stops.
    pub(crate) fn primary(&self, group: GroupId) -> Rc<Pool> {
        let current = self.catalog();
        current.pools[group][current.topology.rosters[group].primary].clone()
    }
}
