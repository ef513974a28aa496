//! What a plan depends on besides the statement, and how names resolve in it.

use std::sync::Arc;

use shardcat_catalog::{Catalog, OWN_TABLE_PREFIX, Table};
use shardcat_config::{NodeId, User, Verb};
use shardcat_placement::ShardId;
use shardcat_sql::Statement;
use shardcat_sql::ast::TableName;
use shardcat_wire::{SqlError, code};

use crate::utility::{METADATA_SCHEMA, view_as_table};

const SYSTEM_SCHEMAS: [&str; 4] = [METADATA_SCHEMA, "mysql", "performance_schema", "sys"];

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub catalog: &'a Catalog,
    pub user: &'a str,
    /// The client's address, for messages.
    pub host: &'a str,
    pub schema: Option<&'a str>,
    /// The node that a hint names. Its physical tables may then be named too.
    pub node: Option<NodeId>,
    /// A hint says where the statement runs, so it needs no condition on the key.
    pub is_pinned: bool,
    /// The session's temporary tables, which hide others of their names.
    pub temporaries: &'a [Arc<Table>],
}

#[derive(Debug)]
pub enum PlanError {
    /// The catalog lacks this table or its definition. It may only be out of date.
    Missing {
        schema: String,
        table: String,
    },
    /// The statement names a view. This is the same with the view's query in its place.
    Expanded(Vec<u8>),
    Refused(SqlError),
}

impl From<SqlError> for PlanError {
    fn from(error: SqlError) -> Self {
        Self::Refused(error)
    }
}

impl From<PlanError> for SqlError {
    fn from(error: PlanError) -> Self {
        match error {
            PlanError::Missing { schema, table } => {
                Self::new(code::NO_SUCH_TABLE, format!("Table '{schema}.{table}' doesn't exist"))
            }
            PlanError::Expanded(_) => Self::unsupported("a view in this place", "name its tables"),
            PlanError::Refused(error) => error,
        }
    }
}

/// A table, and the one shard of it that is meant if the name was a physical one.
pub(crate) type Resolved = (Arc<Table>, Option<ShardId>);

impl Context<'_> {
    pub(crate) fn account(&self) -> Option<&User> {
        self.catalog.config.users.get(self.user)
    }

    /// Succeeds if the schema is a logical one and the user may see it.
    pub fn check_schema(&self, schema: &str) -> Result<(), SqlError> {
        let is_system = || SYSTEM_SCHEMAS.iter().any(|system| system.eq_ignore_ascii_case(schema));
        if self.account().is_some_and(|user| user.grants.contains_key(schema)) {
            Ok(())
        } else if self.catalog.schemas.contains_key(schema) || is_system() {
            let message = format!("Access denied for user '{}'@'{}' to database '{schema}'", self.user, self.host);
            Err(SqlError::new(code::DATABASE_DENIED, message))
        } else {
            Err(SqlError::new(code::UNKNOWN_DATABASE, format!("Unknown database '{schema}'")))
        }
    }

    /// The name under which `schema` can be a session's current one.
    pub fn usable_schema(&self, schema: &str) -> Result<String, SqlError> {
        if schema.eq_ignore_ascii_case(METADATA_SCHEMA) {
            return Ok(METADATA_SCHEMA.into());
        }
        self.check_schema(schema).map(|()| schema.into())
    }

    /// Whether the user has any privilege on the table.
    pub fn may_see(&self, table: &Table) -> bool {
        self.account().is_some_and(|user| Verb::ALL.into_iter().any(|verb| user.may(verb, &table.schema, &table.name)))
    }

    /// The schema that a qualifier names, or else the current one.
    pub(crate) fn schema_of(&self, statement: &Statement<'_>, qualifier: Option<u32>) -> Result<String, SqlError> {
        let named = qualifier.map(|token| statement.name(token)).or_else(|| self.schema.map(str::to_owned));
        let schema = named.ok_or_else(|| SqlError::new(code::NO_DATABASE, "No database selected"))?;
        self.check_schema(&schema).map(|()| schema)
    }

    pub(crate) fn require(&self, verb: Verb, schema: &str, table: &str) -> Result<(), SqlError> {
        if (verb, schema) == (Verb::Select, METADATA_SCHEMA)
            || self.account().is_some_and(|user| user.may(verb, schema, table))
        {
            return Ok(());
        }
        let verb = format!("{verb:?}").to_uppercase();
        let message = format!("{verb} command denied to user '{}'@'{}' for table '{table}'", self.user, self.host);
        Err(SqlError::new(code::TABLE_DENIED, message))
    }

    /// A table that exists. The caller checks the grant.
    pub(crate) fn table(&self, statement: &Statement<'_>, name: TableName) -> Result<Resolved, PlanError> {
        let table = statement.name(name.table);
        let named = name.schema.map(|token| statement.name(token));
        if named.as_deref().or(self.schema).is_some_and(|schema| schema.eq_ignore_ascii_case(METADATA_SCHEMA)) {
            return Ok((view_as_table(&table, name.table)?, None));
        }
        let schema = match self.schema_of(statement, name.schema) {
            Err(error) if error.code == code::UNKNOWN_DATABASE => {
                return Err(SqlError::from(PlanError::Missing { schema: named.unwrap_or_default(), table }).into());
            }
            other => other?,
        };
        let found = self.find(&schema, &table);
        found.iter().try_for_each(|(table, _)| self.check_available(table))?;
        found.filter(|(table, _)| table.definition.is_some()).ok_or(PlanError::Missing { schema, table })
    }

    /// Fails if this proxy would see only part of the table's rows.
    pub(crate) fn check_available(&self, table: &Table) -> Result<(), SqlError> {
        let Some(reason) = &table.unavailable else { return Ok(()) };
        // The reason may name other tables.
        if !self.may_see(table) {
            self.require(Verb::Select, &table.schema, &table.name)?;
        }
        Err(SqlError::own(code::UNKNOWN, reason))
    }

    /// A table that is configured or exists.
    pub(crate) fn find(&self, schema: &str, name: &str) -> Option<Resolved> {
        let is_meant = |table: &&Arc<Table>| table.schema == schema && table.name.to_lowercase() == name.to_lowercase();
        if let Some(table) = self.temporaries.iter().find(is_meant).or_else(|| self.catalog.table(schema, name)) {
            return Some((table.clone(), None));
        }
        let node = self.node?;
        self.catalog
            .schemas
            .get(schema)?
            .tables
            .values()
            .find_map(|table| Some((table.clone(), Some(shard_named(table, node, name)?))))
    }

    /// Whether a new table could have this name on `node` without taking another table's rows or one of ours.
    pub(crate) fn is_free(&self, node: NodeId, name: &str) -> bool {
        let mut tables = self.catalog.schemas.values().flat_map(|schema| schema.tables.values());
        !name.to_lowercase().starts_with(OWN_TABLE_PREFIX)
            && !tables.any(|table| shard_named(table, node, name).is_some())
    }

    /// Whether `node` holds any table of `schema`.
    pub(crate) fn uses_node(&self, schema: &str, node: NodeId) -> bool {
        self.catalog.schemas.get(schema).is_some_and(|schema| {
            let mut shards = schema.tables.values().flat_map(|table| &table.layout.shards);
            schema.default_node == Some(node) || shards.any(|shard| shard.copies.contains(&node))
        })
    }
}

pub(crate) fn shard_named(table: &Table, node: NodeId, name: &str) -> Option<ShardId> {
    table.layout.shards.iter().position(|shard| shard.copies.contains(&node) && shard.table.eq_ignore_ascii_case(name))
}
