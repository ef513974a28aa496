//! The built-in functions that matter to sharding.

use shardcat_sql::Statement;
use shardcat_sql::ast::{Call, Expr, ExprKind};

use crate::SessionValue;

/// Functions that the servers and their bundled plugins keep for administrators.
const ADMINISTRATIVE: [&str; 9] = [
    "ASYNCHRONOUS_CONNECTION_FAILOVER_",
    "AUDIT_",
    "FIREWALL_",
    "GROUP_REPLICATION_",
    "INNODB_",
    "KEYRING_",
    "SERVICE_",
    "SPIDER_",
    "VERSION_TOKENS_",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    Aggregate,
    Clock,
    /// Gives another result on each call or each server.
    Volatile,
    /// Depends on which other rows the server has.
    Local(&'static str),
    Session(SessionValue),
    SetsInsertId,
    NamedLock,
    Refused(&'static str),
    Plain,
}

pub(crate) fn name(statement: &Statement<'_>, call: &Call) -> String {
    statement.name(call.name).to_ascii_uppercase()
}

pub(crate) fn classify(statement: &Statement<'_>, call: &Call) -> Class {
    let bare = call.inside.is_empty();
    match name(statement, call).as_str() {
        "AVG" | "BIT_AND" | "BIT_OR" | "BIT_XOR" | "COUNT" | "GROUP_CONCAT" | "GROUPING" | "JSON_ARRAYAGG"
        | "JSON_OBJECTAGG" | "MAX" | "MIN" | "ST_COLLECT" | "STD" | "STDDEV" | "STDDEV_POP" | "STDDEV_SAMP" | "SUM"
        | "VAR_POP" | "VAR_SAMP" | "VARIANCE" => Class::Aggregate,
        "CURDATE" | "CURRENT_DATE" | "CURRENT_TIME" | "CURRENT_TIMESTAMP" | "CURTIME" | "LOCALTIME"
        | "LOCALTIMESTAMP" | "NOW" | "UTC_DATE" | "UTC_TIME" | "UTC_TIMESTAMP" => Class::Clock,
        "UNIX_TIMESTAMP" if bare => Class::Clock,
        "RAND" if !bare => Class::Local("RAND with a seed"),
        "ENCRYPT" | "RAND" | "RANDOM_BYTES" | "SYS_GUID" | "SYSDATE" | "UUID" | "UUID_SHORT" | "VERSION" => {
            Class::Volatile
        }
        "ROWNUM" => Class::Local("ROWNUM"),
        "DATABASE" | "SCHEMA" => Class::Session(SessionValue::Schema),
        "CURRENT_USER" | "SESSION_USER" | "SYSTEM_USER" | "USER" => Class::Session(SessionValue::User),
        "CONNECTION_ID" => Class::Session(SessionValue::ConnectionId),
        "FOUND_ROWS" => Class::Session(SessionValue::FoundRows),
        "ROW_COUNT" => Class::Session(SessionValue::RowCount),
        "LAST_INSERT_ID" if bare => Class::Session(SessionValue::InsertId),
        "LAST_INSERT_ID" => Class::SetsInsertId,
        "LOAD_FILE" => Class::Refused("a statement may not read a server's files"),
        "GET_LOCK" | "IS_FREE_LOCK" | "IS_USED_LOCK" | "RELEASE_ALL_LOCKS" | "RELEASE_LOCK" => Class::NamedLock,
        "LASTVAL" | "NEXTVAL" | "SETVAL" => Class::Refused("use an AUTO_INCREMENT column"),
        name if ADMINISTRATIVE.iter().any(|prefix| name.starts_with(prefix)) => {
            Class::Refused("it acts with the privileges of the proxy's account, so call it on the server")
        }
        _ => Class::Plain,
    }
}

pub(crate) fn session_variable(name: &str) -> Option<SessionValue> {
    match name {
        "autocommit" => Some(SessionValue::Autocommit),
        "error_count" => Some(SessionValue::ErrorCount),
        "identity" | "last_insert_id" => Some(SessionValue::InsertId),
        "in_transaction" => Some(SessionValue::InTransaction),
        "warning_count" => Some(SessionValue::WarningCount),
        _ => None,
    }
}

pub(crate) fn is(class: Class, statement: &Statement<'_>, expr: &Expr) -> bool {
    matches!(&expr.kind, ExprKind::Call(call) if classify(statement, call) == class)
}

/// Whether a shard may compute this node, and so more or less often than one server would.
pub(crate) fn is_portable(statement: &Statement<'_>, expr: &Expr) -> bool {
    match &expr.kind {
        ExprKind::Call(call) => {
            matches!(classify(statement, call), Class::Aggregate | Class::Clock | Class::Session(_) | Class::Plain)
                && !["SLEEP", "BENCHMARK"].contains(&name(statement, call).as_str())
        }
        ExprKind::UserVariable => !statement.has_assignment(),
        ExprKind::Assignment(_) | ExprKind::SystemVariable => false,
        _ => true,
    }
}

pub(crate) fn is_window(expr: &Expr) -> bool {
    matches!(&expr.kind, ExprKind::Call(call) if call.windowed)
}

/// Whether it is an aggregate or a window function.
pub(crate) fn spans_rows(statement: &Statement<'_>, expr: &Expr) -> bool {
    is_window(expr) || is(Class::Aggregate, statement, expr)
}
