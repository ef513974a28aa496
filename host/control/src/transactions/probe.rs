//! Finds out what a group's account may do, and words the GRANT for what it may not.

use std::sync::Arc;

use anyhow::Result;
use mysql_async::prelude::Queryable;
use shardcat_config::{Config, GroupId};

use super::deadlocks::waits_query;
use super::ledger::Ledger;
use crate::backend::{Link, sql};

/// MySQL answers XA RECOVER with the last when the privilege is missing.
const DENIED: [u16; 5] = [1044, 1142, 1143, 1227, 1401];

#[derive(Debug, Default)]
pub struct Abilities {
    /// New transactions use the first.
    pub ledgers: Vec<Arc<Ledger>>,
    pub lists_branches: bool,
    /// Why the group cannot take part in an atomic commit, and the way out.
    pub obstacle: Option<String>,
    /// Why its lock waits cannot be seen.
    pub blindness: Option<String>,
}

/// Makes the group's ledger if it has none. An error means that the server did not answer.
pub async fn probe(link: &mut Link<'_>, config: &Config, group: GroupId) -> Result<Abilities> {
    let account: String = link.query_first("SELECT CURRENT_USER()").await?.unwrap_or_default();
    let account = account.rsplit_once('@').map(|(user, host)| format!("{}@{}", sql::text(user), sql::text(host)));
    let grant = |privileges: &str| format!("GRANT {privileges} TO {};", account.as_deref().unwrap_or_default());

    let mut ledgers = Ledger::list(link, config, group).await?;
    let table = ledgers.first().map_or_else(|| Ledger::home(config, group), |ledger| ledger.table().to_owned());
    let on_table = grant(&format!("CREATE, SELECT, INSERT, UPDATE, DELETE ON {table}"));
    let mut unusable = None;
    if ledgers.is_empty() {
        link.use_database(Ledger::get_home_database(config, group)).await?;
        unusable = attempt(link, &Ledger::creation(config, group), &on_table).await?;
        ledgers = Ledger::list(link, config, group).await?;
    }
    if ledgers.is_empty() {
        unusable.get_or_insert(format!("{table} is not in format 1. Run the shardcat that made it"));
    }
    if let Some(ledger) = ledgers.first() {
        link.use_database(&ledger.database).await?;
    }
    for trial in ledgers.first().map(Ledger::trials).into_iter().flatten() {
        unusable = unusable.or(attempt(link, &trial, &on_table).await?);
    }
    let unlisted = attempt(link, "XA RECOVER", &grant("XA_RECOVER_ADMIN ON *.*")).await?;

    let mut on_waits = grant("PROCESS ON *.*");
    if !link.is_mariadb() {
        on_waits = format!("{on_waits} {}", grant("SELECT ON performance_schema.data_lock_waits"));
    }
    let blindness = attempt(link, waits_query(link), &on_waits).await?;
    let lists_branches = unlisted.is_none();
    let obstacle = Some(sql::join(unusable.iter().chain(&unlisted), " ")).filter(|text| !text.is_empty());
    Ok(Abilities { ledgers: ledgers.into_iter().map(Arc::new).collect(), lists_branches, obstacle, blindness })
}

/// What to tell an operator if the server refuses the statement.
async fn attempt(link: &mut Link<'_>, statement: &str, grant: &str) -> Result<Option<String>> {
    match link.query_drop(statement).await {
        Ok(()) => Ok(None),
        Err(mysql_async::Error::Server(error)) if DENIED.contains(&error.code) => {
            Ok(Some(format!("Run there: {grant}")))
        }
        Err(mysql_async::Error::Server(error)) => Ok(Some(format!("It answers: {}.", error.message))),
        Err(error) => Err(error.into()),
    }
}
