//! Unique ids. A proxy reserves ids durably before it issues them, so a crash leaves a gap and never a repeat.
//!
//! Ids in hand are issued on the caller's thread. All I/O runs on the runtime that [`Sequences::start`] was called on.

mod auto_increment;
mod counter;
mod hand;
mod source;
mod stock;
mod store;
mod turn;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};
use shardcat_catalog::Table;
use shardcat_config::{Config, Sequence};

pub use auto_increment::{AutoIncrement, InFlight, next_auto_increment};
pub use hand::{Run, Stride};
pub use source::Status;
pub use stock::Stock;
pub use store::{NoSuchTable, Primaries, Rows};

use store::Store;

pub struct Sequences(Mutex<State>);

struct State {
    store: Store,
    /// In the configuration's order.
    named: Vec<Arc<Stock>>,
    /// By schema, and table in lower case.
    tables: HashMap<(String, String), Arc<AutoIncrement>>,
}

impl Sequences {
    /// Connects to nothing, except that Redis lists are kept full from now on.
    pub fn start(config: Arc<Config>, primaries: Arc<dyn Primaries>) -> Self {
        let store = Store::new(config.clone(), primaries);
        let named = config.sequences.iter().map(|(name, sequence)| stock(name, sequence, &store)).collect();
        Self(Mutex::new(State { store, named, tables: HashMap::new() }))
    }

    /// Sequences that are defined as before keep their ids in hand, and so do the tables that have not `moved`.
    pub fn reconfigure(&self, config: Arc<Config>, moved: impl Fn(&str, &str) -> bool) {
        let state = &mut *lock(&self.0);
        let store = Store::new(config.clone(), state.store.primaries.clone());
        let renew = |(name, sequence): (&String, _)| {
            let same = state.store.config.sequences.get_full(name).filter(|(.., old)| *old == sequence);
            same.map_or_else(|| stock(name, sequence, &store), |(position, ..)| state.named[position].clone())
        };
        state.named = config.sequences.iter().map(renew).collect();
        state.tables.retain(|(schema, table), _| !moved(schema, table));
        state.store = store;
    }

    pub fn all(&self) -> Vec<Arc<Stock>> {
        lock(&self.0).named.clone()
    }

    pub fn named(&self, name: &str) -> Result<Arc<Stock>> {
        let state = lock(&self.0);
        let found = state.store.config.sequence(name).map(|position| state.named[position].clone());
        found.with_context(|| format!("there is no sequence {name:.64}; define it in the configuration"))
    }

    /// For a configured table with several shards or copies.
    pub fn auto_increment(&self, table: &Table) -> Arc<AutoIncrement> {
        let State { store, tables, .. } = &mut *lock(&self.0);
        let new = || Arc::new(AutoIncrement::new(table, store));
        tables.entry((table.schema.clone(), table.name.to_lowercase())).or_insert_with(new).clone()
    }
}

fn stock(name: &str, sequence: &Sequence, store: &Store) -> Arc<Stock> {
    Arc::new(Stock::new(name, source::start(name, sequence, store)))
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
