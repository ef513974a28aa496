//! What stays fixed while one statement runs.

use shardcat_catalog::Catalog;
use shardcat_config::GroupId;
use shardcat_plan::routing::{Circumstances, Pin, Routing, Target, Targets};
use shardcat_plan::{Bindings, Routed, SessionValue};
use shardcat_sql::Statement;
use shardcat_wire::SqlError;

use crate::Session;
use crate::names::Names;

#[derive(Clone, Copy)]
pub(crate) struct Run<'a> {
    pub statement: &'a Statement<'a>,
    pub catalog: &'a Catalog,
    pub schema: Option<&'a str>,
    pub pin: Option<&'a Pin>,
    /// The session's values as the statement found them.
    pub value: &'a dyn Fn(SessionValue) -> String,
}

/// A statement for one server.
pub(crate) struct Job {
    pub target: Target,
    pub sql: Vec<u8>,
}

impl<'a> Run<'a> {
    pub fn bindings(self, routing: &'a Routing) -> Bindings<'a> {
        Bindings { statement: self.statement, catalog: self.catalog, routing, value: self.value, limit: None }
    }

    pub fn names(self, routing: &'a Routing, target: &'a Target) -> Names<'a> {
        Names { catalog: self.catalog, routing, target, schema: self.schema }
    }

    pub fn job(self, routed: &Routed, target: Target) -> Job {
        Job { sql: routed.sql.to_sql(&self.bindings(&routed.routing), &target), target }
    }
}

impl Session {
    /// A group that the transaction has joined is best: it holds the transaction's own writes and snapshot.
    pub(crate) fn cost(&self, group: GroupId) -> u8 {
        match &self.transaction {
            _ if self.locks.confined_to.is_some() => u8::from(self.locks.confined_to != Some(group)),
            Some(transaction) if transaction.has_joined(group) => 0,
            _ => 1 + self.worker.primary(group).distance(),
        }
    }

    pub(crate) fn circumstances<'a>(&self, run: Run<'a>, cost: &'a dyn Fn(GroupId) -> u8) -> Circumstances<'a> {
        Circumstances {
            statement: run.statement,
            catalog: run.catalog,
            conversions: self.variables.conversions,
            cost,
            pin: run.pin,
        }
    }

    pub(crate) async fn route(&self, run: Run<'_>, routing: &Routing) -> Result<Targets, SqlError> {
        routing.route(self.circumstances(run, &|group| self.cost(group))).await
    }
}
