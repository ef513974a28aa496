//! LOCK TABLES.

use std::sync::Arc;

use shardcat_catalog::Table;
use shardcat_config::Verb;
use shardcat_sql::ast::TableLock;

use crate::PlanError;
use crate::analysis::Analysis;

/// A lock keeps others from writing, so even one for reading is for those who may change the table.
pub(crate) fn plan_locks(analysis: &Analysis<'_>, locks: &[TableLock]) -> Result<Vec<(Arc<Table>, bool)>, PlanError> {
    let context = analysis.context;
    let resolve = |lock: &TableLock| {
        let (table, _) = context.table(analysis.statement, lock.name)?;
        let may = |verb| context.require(verb, &table.schema, &table.name);
        may(Verb::Select)?;
        may(Verb::Insert).or_else(|_| may(Verb::Update))?;
        Ok((table, lock.writes))
    };
    locks.iter().map(resolve).collect()
}
