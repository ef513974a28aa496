//! What the planner produces.

use std::sync::Arc;

use shardcat_catalog::Table;
use shardcat_sql::Span;
use shardcat_sql::ast::{DdlKind, TransactionControl};

use crate::Template;
use crate::routing::Routing;
use crate::select::SelectPlan;
use crate::utility::{CallPlan, DescribePlan, DiagnosticsPlan, MetadataPlan, SetPlan};
use crate::write::{ChangePlan, DdlPlan, General, InsertPlan, LoadPlan};

#[derive(Debug)]
pub enum Plan {
    Select(Box<SelectPlan>),
    /// A write that each shard can run as it stands.
    Change(ChangePlan),
    /// An INSERT whose rows are dealt out.
    Insert(Box<InsertPlan>),
    Load(Box<LoadPlan>),
    Ddl(DdlPlan),
    /// The tables to lock in place of any that are, and whether each is to be written.
    Lock(Vec<(Arc<Table>, bool)>),
    Call(CallPlan),
    Set(SetPlan),
    /// `SET TRANSACTION`, to be sent before the next transaction begins.
    NextTransaction(Vec<u8>),
    Transaction(TransactionControl),
    Use(String),
    /// SHOW or DESCRIBE that a server answers.
    Describe(DescribePlan),
    Metadata(MetadataPlan),
    /// Another logical statement, which gives the same answer.
    Equivalent(Vec<u8>),
    Diagnostics(DiagnosticsPlan),
    Explain(Box<Plan>),
    /// There is nothing to do but answer OK.
    Nothing,
}

/// How a plan uses a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TableAccess {
    /// The plan's own routing chooses the shards.
    Direct,
    /// The plan runs a nested statement on it, as for the source of INSERT ... SELECT.
    Nested,
    /// No row is returned or changed: SHOW, LOCK TABLES and table maintenance.
    NoRows,
}

/// A statement, and where to send it.
#[derive(Debug)]
pub struct Routed {
    pub routing: Routing,
    pub sql: Template,
    pub effects: Effects,
}

/// What a statement takes from its session and leaves in it.
#[derive(Clone, Debug, Default)]
pub struct Effects {
    /// What it may change, to be read back from the connection that ran it.
    pub changes: Vec<Variable>,
    /// It reads the time, so several shards must be given the same one.
    pub reads_clock: bool,
    /// The OFFSET of a query's outermost LIMIT, which FOUND_ROWS() includes.
    pub offset_token: Option<u32>,
    /// It reads the default database's character set, so a node's database must be the default.
    pub reads_database_charset: bool,
    /// It calls GET_LOCK or its kin. These are the names that it may lock.
    pub named_locks: Option<Vec<Span>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Variable {
    /// In lower case, without the `@`.
    User(String),
    System(String),
    /// Given DEFAULT, so that it follows the server again.
    Reset(String),
    /// Stands for `autocommit`, which stays on at the servers.
    Autocommit,
    InsertId,
    FoundRows,
}

impl Variable {
    /// The user variable that a SET of `autocommit` is turned into.
    pub const AUTOCOMMIT_STAND_IN: &str = "@_shardcat_autocommit";
}

impl Plan {
    /// The tables that the statement reads or writes.
    pub fn routing(&self) -> Option<&Routing> {
        match self {
            Self::Select(select) => Some(&select.routed.routing),
            Self::Change(change) => Some(&change.routed.routing),
            Self::Insert(insert) => Some(&insert.routing),
            Self::Load(load) => Some(&load.subject.routing),
            Self::Set(set) => Some(&set.routed.routing),
            _ => None,
        }
    }

    /// Every table that it uses, and whether it changes it.
    pub fn tables(&self) -> impl Iterator<Item = (&Table, bool)> + Clone {
        let (routing, steps) = match self {
            Self::Ddl(ddl) => (None, &ddl.steps[..]),
            Self::Describe(describe) => (Some(&describe.routed.routing), &[][..]),
            _ => (self.routing(), &[][..]),
        };
        let used = routing.into_iter().flat_map(|routing| &routing.references).map(|it| (&*it.table, it.written));
        used.chain(steps.iter().map(|step| (&*step.routing.references[0].table, true)))
    }

    /// Every table that the statement reads, writes or defines. Catlet bindings are enforced on this list.
    pub fn list_table_accesses(&self) -> Vec<(&Arc<Table>, TableAccess)> {
        let mut accesses = Vec::new();
        self.visit_table_accesses(&mut |table, access| accesses.push((table, access)));
        accesses
    }

    /// As [`list_table_accesses`](Self::list_table_accesses), without an allocation.
    pub fn visit_table_accesses<'a>(&'a self, visit: &mut impl FnMut(&'a Arc<Table>, TableAccess)) {
        let mut visit_all = |routing: &'a Routing, access| {
            routing.references.iter().for_each(|reference| visit(&reference.table, access));
        };
        match self {
            Self::Select(select) => visit_all(&select.routed.routing, TableAccess::Direct),
            Self::Insert(insert) => visit_all(&insert.routing, TableAccess::Direct),
            Self::Load(load) => visit_all(&load.subject.routing, TableAccess::Direct),
            Self::Set(set) => visit_all(&set.routed.routing, TableAccess::Direct),
            Self::Call(call) => visit_all(&call.routed.routing, TableAccess::Direct),
            Self::Change(change) => {
                visit_all(&change.routed.routing, TableAccess::Direct);
                if let Ok(General::Feed(feed)) = change.general() {
                    feed.source_tables.iter().for_each(|table| visit(table, TableAccess::Nested));
                }
            }
            Self::Ddl(ddl) => match &ddl.filling {
                Some(filling) => {
                    visit_all(&ddl.steps[0].routing, TableAccess::Nested);
                    visit_all(&filling.routing, TableAccess::Nested);
                }
                None => {
                    let access = if ddl.kind == DdlKind::Maintain { TableAccess::NoRows } else { TableAccess::Direct };
                    ddl.steps.iter().for_each(|step| visit_all(&step.routing, access));
                }
            },
            Self::Describe(describe) => visit_all(&describe.routed.routing, TableAccess::NoRows),
            Self::Lock(tables) => tables.iter().for_each(|(table, _)| visit(table, TableAccess::NoRows)),
            Self::Explain(inner) => inner.visit_table_accesses(visit),
            // These name only `information_schema`, or no table. An equivalent statement is planned on its own.
            Self::Metadata(_)
            | Self::Equivalent(_)
            | Self::NextTransaction(_)
            | Self::Transaction(_)
            | Self::Use(_)
            | Self::Diagnostics(_)
            | Self::Nothing => {}
        }
    }

    pub fn named_locks(&self) -> Option<&[Span]> {
        match self {
            Self::Select(select) => select.routed.effects.named_locks.as_deref(),
            Self::Set(set) => set.routed.effects.named_locks.as_deref(),
            _ => None,
        }
    }
}
