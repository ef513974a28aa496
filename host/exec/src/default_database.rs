//! Runs writes with their node's database as the default, so that replication filters keep them.
//!
//! There an unqualified name would resolve to a stored function, which would read one shard with the proxy's
//! privileges. So a statement that may call one is first resolved in the neutral database, where that is an error.

use shardcat_cluster::Connection;
use shardcat_config::GroupId;
use shardcat_plan::routing::{Routing, Target};
use shardcat_sql::{Kind, Statement};
use shardcat_wire::SqlError;

use crate::run::Run;

/// Keywords that are never a stored function's name.
const RESERVED_WORDS: [&str; 15] = [
    "AND", "ELSE", "EXISTS", "FROM", "IF", "IN", "JOIN", "NOT", "ON", "OR", "SELECT", "THEN", "VALUES", "WHEN", "WHERE",
];
/// After these a name is a table's.
const TABLE_PREFIXES: [&str; 4] = ["IGNORE", "INSERT", "INTO", "REPLACE"];
/// Common functions that every server has. Any other costs a round trip.
const BUILTIN_FUNCTIONS: [&str; 22] = [
    "CAST",
    "COALESCE",
    "CONCAT",
    "COUNT",
    "CURRENT_TIMESTAMP",
    "DATE_ADD",
    "DATE_SUB",
    "FROM_UNIXTIME",
    "GREATEST",
    "IFNULL",
    "LAST_INSERT_ID",
    "LEAST",
    "LOWER",
    "MAX",
    "NOW",
    "NULLIF",
    "ROUND",
    "UNHEX",
    "UNIX_TIMESTAMP",
    "UPPER",
    "UTC_TIMESTAMP",
    "UUID",
];

/// False only if no token can be a call of a stored function.
pub(crate) fn may_call_stored_function(statement: &Statement<'_>) -> bool {
    let is_any = |token: u32, words: &[&str]| words.iter().any(|word| statement.is(token, word));
    (2..statement.all().end).filter(|&token| statement.kind(token) == Kind::Open).any(|open| {
        let name = open - 1;
        // With a space before its parenthesis, `NOW ()` names a stored function.
        let is_builtin = statement.gap_before(open).is_empty() && is_any(name, &BUILTIN_FUNCTIONS);
        let is_table = is_any(name - 1, &TABLE_PREFIXES);
        matches!(statement.kind(name), Kind::Word | Kind::Name | Kind::QuotedName | Kind::String)
            && !(is_any(name, &RESERVED_WORDS) || is_builtin || is_table)
    })
}

impl<'a> Run<'a> {
    /// The database of the table that the statement changes. That of DDL is its first reference.
    pub fn get_written_database(self, routing: &'a Routing, target: &'a Target) -> &'a str {
        let index = routing.references.iter().position(|reference| reference.written).unwrap_or(0);
        routing.physical_name(index, target, self.catalog).0
    }

    /// Call it before `sql`, which has the client's expressions, is sent.
    pub async fn select_dml_database(
        self,
        connection: &mut Connection,
        database: &str,
        sql: &[u8],
    ) -> Result<(), SqlError> {
        if connection.needs_database_for_dml() && may_call_stored_function(self.statement) {
            Box::pin(connection.describe(sql)).await?;
        }
        connection.prepare_for_dml(database);
        Ok(())
    }

    /// Selects a node of `group`, the schema's default one if possible, so that `sql` reads its character set.
    pub async fn select_schema_database(
        self,
        connection: &mut Connection,
        group: GroupId,
        sql: &[u8],
    ) -> Result<(), SqlError> {
        let config = &self.catalog.config;
        let default_node = self.schema.and_then(|schema| config.schemas.get(schema)?.default_node);
        if let Some((_, node)) = config.nodes_of(group).min_by_key(|&(id, _)| Some(id) != default_node) {
            if may_call_stored_function(self.statement) {
                connection.describe(sql).await?;
            }
            connection.use_database(&node.database);
        }
        Ok(())
    }

    /// Call it before `sql` is sent. Of all DDL, only a view's can call a stored function.
    pub async fn select_ddl_database(
        self,
        connection: &mut Connection,
        database: &str,
        sql: &[u8],
    ) -> Result<(), SqlError> {
        let statement = self.statement;
        let mut head = statement.all().tokens().take_while(|&token| !statement.is(token, "TABLE"));
        if head.any(|token| statement.is(token, "VIEW")) && may_call_stored_function(statement) {
            connection.describe(sql).await?;
        }
        connection.use_database(database);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use shardcat_sql::{Charset, Dialect};

    use super::*;

    #[test]
    fn only_known_names_skip_resolution() {
        for (sql, expected) in [
            ("INSERT INTO t (a, b) VALUES (1, NOW()), (2, 'f(1)')", false),
            ("UPDATE t SET a = IF (a IN (1, 2), (3), 4) WHERE (b)", false),
            ("INSERT INTO t (a) VALUES (1), (f(1))", true),
            ("UPDATE t SET a = NOW ()", true),
            ("UPDATE t SET a = `now`()", true),
            ("DELETE FROM t WHERE f /* comment */ (a)", true),
        ] {
            let (statement, _) = Statement::lex(sql.as_bytes(), &Dialect::new("8.4.0", "", Charset::UTF8)).unwrap();
            assert_eq!(may_call_stored_function(&statement), expected, "{sql}");
        }
    }
}
