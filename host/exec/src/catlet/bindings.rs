//! Which bound Catlets a statement must be offered to, and what each can do with it.

use std::sync::Arc;

use shardcat_catalog::{Catalog, NamedCatlet, Table};
use shardcat_plan::{Plan, TableAccess, catlet};
use shardcat_plugin::catlet::Verb;
use shardcat_sql::Statement;
use shardcat_wire::SqlError;

#[derive(Clone, Copy)]
pub(super) struct Binding<'a> {
    pub catlet: &'a Arc<NamedCatlet>,
    /// The first table of the statement that is bound to the Catlet. None if only a hint or a join selects it.
    pub table: Option<&'a Table>,
    /// False if only nested statements use its tables. The Catlet's nodes then confine those statements alone.
    pub is_direct: bool,
}

/// The most that a Catlet can do with a statement, apart from failing it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Capability {
    Decline,
    /// It can also confine the statement to nodes.
    Route,
    Answer,
}

/// Lists each Catlet that is bound to a table whose rows or definition `plan` uses, once, in the order of the tables.
pub(super) fn list_bindings<'a>(plan: &'a Plan, catalog: &'a Catalog) -> Vec<Binding<'a>> {
    let mut bindings = Vec::<Binding<'_>>::new();
    if catalog.catlets.bound.is_empty() {
        return bindings;
    }
    plan.visit_table_accesses(&mut |table, access| {
        let is_direct = match access {
            TableAccess::Direct => true,
            TableAccess::Nested => false,
            TableAccess::NoRows => return,
        };
        for catlet in catalog.list_bound_catlets(table) {
            match bindings.iter_mut().find(|binding| binding.catlet.name == catlet.name) {
                Some(binding) => binding.is_direct |= is_direct,
                None => bindings.push(Binding { catlet, table: Some(table), is_direct }),
            }
        }
    });
    bindings
}

impl Binding<'_> {
    /// None if the statement is not offered, which is possible only if no table of it is bound to the Catlet.
    pub fn classify_statement(
        self,
        statement: &Statement<'_>,
        plan: Option<&Plan>,
    ) -> Result<Option<(Verb, Capability)>, SqlError> {
        if let Some(verb) = catlet::verb(statement, catlet::start(statement)) {
            return Ok(Some((verb, Capability::Answer)));
        }
        match plan {
            _ if self.table.is_none() => Ok(None),
            // A Catlet cannot assign the session's variables.
            Some(Plan::Set(_)) => Ok(Some((Verb::Select, Capability::Route))),
            // A Catlet cannot read the client's file, and a load is not confined to nodes.
            Some(Plan::Load(_)) => Ok(Some((Verb::Insert, Capability::Decline))),
            _ => Err(self.refuse_statement(statement, "be offered")),
        }
    }

    /// The error for a statement that the Catlet would have to `action`, but cannot.
    pub fn refuse_statement(self, statement: &Statement<'_>, action: &str) -> SqlError {
        let keyword = String::from_utf8_lossy(statement.token(0)).to_uppercase();
        let on_table = self.table.map(|table| format!(" on `{}`", table.name)).unwrap_or_default();
        let what =
            format_args!("this {keyword}{on_table}, which Catlet `{}` would have to {action},", self.catlet.name);
        SqlError::unsupported(what, "use a plain SELECT, INSERT, UPDATE or DELETE, or unbind the table")
    }
}
