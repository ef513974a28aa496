//! Plans the statements that change rows or tables.

mod change;
mod ddl;
mod feed;
mod foreign_key;
mod generated;
mod guards;
mod imports;
mod insert;
mod keyed;
mod load;
mod rows;
mod subject;
mod view;

use shardcat_config::Verb;
use shardcat_wire::SqlError;

pub(crate) use change::plan_change;
pub use change::{ChangePlan, General, InsertId};
pub(crate) use ddl::plan_ddl;
pub use ddl::{DdlPlan, DdlStep, Filling};
pub use feed::FeedPlan;
pub use generated::sequence_of;
pub(crate) use insert::plan_insert;
pub use insert::{InsertPlan, is_unread};
pub use keyed::{KeyedPlan, Part, ROW_NUMBER, import_name};
pub use load::LoadPlan;
pub(crate) use load::plan_load;
pub use rows::{Given, Rows};
pub use subject::{Child, Stand, Subject};

use crate::analysis::Analysis;
use crate::routing::{Filter, Reference};

/// Keeps `sql_select_limit` and a table's default limit from cutting a read that a write depends on.
const NO_LIMIT: &str = " LIMIT 18446744073709551615 ";

/// Where the shards can run a write as it stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    AnyShards,
    OneShard,
    Nowhere,
}

impl Reach {
    pub fn includes(self, shards: usize) -> bool {
        self == Self::AnyShards || (self == Self::OneShard && shards <= 1)
    }
}

/// Whether the statement names one of the table's physical tables.
pub fn names_shard(reference: &Reference) -> bool {
    matches!(reference.filter, Filter::Shard(_))
}

impl Analysis<'_> {
    fn writes(&mut self, reference: usize, verb: Verb) -> Result<(), SqlError> {
        self.references[reference].written = true;
        let table = &self.references[reference].table;
        self.context.require(verb, &table.schema, &table.name)
    }

    /// Whether copies that each ran the statement could end up with other rows.
    fn differs_between_copies(&self, reference: &Reference) -> bool {
        reference.has_copies() && (self.volatile.is_some() || !self.effects.changes.is_empty())
    }

    fn subject(&self, reference: usize) -> Subject {
        Subject::new(self.references[reference].clone(), self.context.catalog)
    }
}
