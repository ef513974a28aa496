//! SET and DO. A server evaluates them, and the session keeps the values that result.

use shardcat_sql::ast::{Expr, ExprKind, Scope, SetItem};
use shardcat_sql::{Kind, Span};
use shardcat_wire::{SqlError, code};

use crate::analysis::Analysis;
use crate::template::Piece;
use crate::{Plan, PlanError, Routed, Template, Variable};

/// These use the server account's privileges, change its replication, or hold for one statement or connection only.
const REFUSED_PREFIXES: [&str; 24] = [
    "binlog_",
    "character_set_database",
    "collation_database",
    "completion_type",
    "debug",
    "default_master_connection",
    "gtid_",
    "immediate_server_version",
    "insert_id",
    "max_relay_log_size",
    "original_",
    "pseudo_",
    "rand_seed",
    "require_row_format",
    "resultset_metadata",
    "server_id",
    "skip_parallel_replication",
    "skip_replication",
    "spider_",
    "sql_log_",
    "sql_slave_skip_counter",
    "transaction_write_set",
    "wsrep_",
    "xa_",
];
const CHARSET_VARIABLES: [&str; 3] = ["character_set_client", "character_set_results", "collation_connection"];

#[derive(Debug)]
pub struct SetPlan {
    pub routed: Routed,
}

pub(crate) fn plan_do(analysis: &mut Analysis<'_>, values: &[Expr]) -> Result<SetPlan, PlanError> {
    values.iter().try_for_each(|value| analysis.expr(value))?;
    Ok(SetPlan { routed: analysis.routed(None)? })
}

pub(crate) fn plan_set(analysis: &mut Analysis<'_>, items: &[SetItem]) -> Result<SetPlan, PlanError> {
    for item in items {
        match item {
            SetItem::Charset => {
                // SET CHARACTER SET, unlike SET NAMES, gives the connection the default database's collation.
                let is_keyword =
                    |token| ["CHARACTER", "CHARSET", "CHAR"].iter().any(|word| analysis.statement.is(token, word));
                analysis.effects.reads_database_charset |= analysis.span.tokens().any(is_keyword);
                CHARSET_VARIABLES.into_iter().for_each(|name| analysis.changes(Variable::System(name.into())))
            }
            SetItem::User { variable, value } => analysis.assigns(*variable).and_then(|()| analysis.expr(value))?,
            SetItem::System { scope, name, target, value } => {
                analysis.expr(value)?;
                let variable = system_variable(analysis, *scope, name, *target, value)?;
                analysis.changes(variable);
            }
        }
    }
    Ok(SetPlan { routed: analysis.routed(None)? })
}

fn system_variable(
    analysis: &mut Analysis<'_>,
    scope: Scope,
    name: &str,
    target: Span,
    value: &Expr,
) -> Result<Variable, SqlError> {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    if scope == Scope::Global || !is_plain || REFUSED_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) {
        return Err(privileged(&format!("{}{name}", if scope == Scope::Global { "GLOBAL " } else { "" })));
    }
    let statement = analysis.statement;
    let is_default = matches!(value.kind, ExprKind::Default);
    Ok(match name {
        "autocommit" => {
            analysis.edits.replace(target, Template::of([" ".into(), Variable::AUTOCOMMIT_STAND_IN.into()]));
            if value.span.tokens().len() == 1 && statement.kind(value.span.start) == Kind::Word {
                analysis.edits.replace(value.span, Template::of(["'".into(), Piece::Source(value.span), "'".into()]));
            }
            Variable::Autocommit
        }
        "last_insert_id" | "identity" => Variable::InsertId,
        "character_set_connection" => Variable::System("collation_connection".into()),
        "transaction_isolation" | "transaction_read_only" | "tx_isolation" | "tx_read_only"
            if scope == Scope::Unstated =>
        {
            return Err(SqlError::unsupported(
                format_args!("SET @@{name} without a scope"),
                "use SET TRANSACTION or SET SESSION",
            ));
        }
        "timestamp" if is_default || statement.bytes(value.span) == b"0" => Variable::Reset(name.into()),
        _ => Variable::System(name.into()),
    })
}

pub(crate) fn plan_set_transaction(analysis: &mut Analysis<'_>, scope: Scope) -> Result<Plan, PlanError> {
    match scope {
        Scope::Global => Err(privileged("GLOBAL TRANSACTION").into()),
        Scope::Unstated => Ok(Plan::NextTransaction(analysis.statement.bytes(analysis.span).to_vec())),
        Scope::Session => {
            let prefix = if analysis.statement.dialect.mariadb { "tx" } else { "transaction" };
            ["isolation", "read_only"]
                .into_iter()
                .for_each(|name| analysis.changes(Variable::System(format!("{prefix}_{name}"))));
            Ok(Plan::Set(SetPlan { routed: analysis.routed(None)? }))
        }
    }
}

fn privileged(what: &str) -> SqlError {
    SqlError::own(
        code::PRIVILEGE_NEEDED,
        format_args!("SET {what} would reach beyond your session; set it on the servers"),
    )
}
