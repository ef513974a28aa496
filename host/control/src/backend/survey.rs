//! Asks a server what it is and what it holds. Each function costs one or two queries, however many tables there are.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use mysql_async::prelude::Queryable;
use shardcat_catalog::{Definition, ServerInfo, UniqueKey};

use super::columns::{ColumnRow, SELECTED};
use super::views::build_name_filter;
use super::{Link, sql};

/// Also says whether the server ignores the case of database and table names.
pub async fn server_info(link: &mut Link<'_>) -> Result<(ServerInfo, bool)> {
    let settings = "SELECT VERSION(), @@global.sql_mode, @@global.max_allowed_packet, @@lower_case_table_names, \
        @@global.auto_increment_increment, @@global.auto_increment_offset, @@global.max_sort_length";
    let (version, sql_mode, max_allowed_packet, folding, increment, offset, max_sort_length): (_, _, _, u8, _, _, _) =
        link.query_first(settings).await?.context("the server did not report its settings")?;
    let listed =
        "SELECT id, collation_name, character_set_name FROM information_schema.collations WHERE id IS NOT NULL";
    let collations = link.query_map(listed, |(id, name, charset)| (id, (name, charset))).await?.into_iter().collect();
    Ok((
        ServerInfo {
            version,
            sql_mode,
            max_allowed_packet,
            max_sort_length,
            auto_increment: (increment, offset),
            collations,
        },
        folding != 0,
    ))
}

/// Changes whenever the server begins a statement that can change a definition, and when it restarts.
pub async fn ddl_count(link: &mut Link<'_>) -> Result<u64> {
    let counters = "SHOW GLOBAL STATUS WHERE Variable_name IN ('Com_create_table', 'Com_alter_table', \
        'Com_drop_table', 'Com_rename_table', 'Com_create_index', 'Com_drop_index', 'Com_create_view', \
        'Com_drop_view', 'Com_create_db', 'Com_drop_db')";
    Ok(link.query_fold(counters, 0, |sum, (_, count): (String, u64)| sum + count).await?)
}

/// Without the PROCESS privilege this sees only our own account's statements.
pub async fn ddl_is_running(link: &mut Link<'_>) -> Result<bool> {
    let running = "SELECT 1 FROM information_schema.processlist WHERE id <> CONNECTION_ID() AND \
        LOWER(LEFT(info, 300)) REGEXP '^[[:space:]]*(/[*].*[*]/)?[[:space:]]*(alter|create|drop|rename)' LIMIT 1";
    Ok(link.query_first::<u8, _>(running).await?.is_some())
}

/// The tables and views of those `databases` that exist, all as the server spells them.
pub async fn list_tables(link: &mut Link<'_>, databases: &[&str]) -> Result<BTreeMap<String, BTreeSet<String>>> {
    let names = sql::list(databases.iter().map(|database| sql::text(database)));
    let listing = format!(
        "SELECT schema_name, NULL FROM information_schema.schemata WHERE schema_name IN ({names}) UNION ALL \
         SELECT table_schema, table_name FROM information_schema.tables WHERE table_schema IN ({names})"
    );
    let mut found = BTreeMap::<String, BTreeSet<String>>::new();
    for (database, table) in link.query::<(String, Option<String>), _>(listing).await? {
        found.entry(database).or_default().extend(table);
    }
    Ok(found)
}

/// The definitions of the `wanted` tables of each database. A table that is gone or unreadable is left out.
pub async fn definitions(
    link: &mut Link<'_>,
    wanted: &BTreeMap<String, BTreeSet<String>>,
) -> Result<BTreeMap<(String, String), Definition>> {
    let mut found = BTreeMap::<_, Definition>::new();
    if wanted.is_empty() {
        return Ok(found);
    }
    let filter = build_name_filter(wanted);

    let mut columns: Vec<ColumnRow> =
        link.query(format!("SELECT {SELECTED} FROM information_schema.columns WHERE {filter}")).await?;
    columns.sort_by_key(|column| column.position);
    for row in columns {
        let definition = found.entry((row.database.clone(), row.table.clone())).or_default();
        definition.columns.push(row.into_column(link.is_mariadb()));
    }

    let unique = format!(
        "SELECT table_schema, table_name, index_name <> 'PRIMARY', index_name, seq_in_index, column_name, sub_part \
         FROM information_schema.statistics WHERE non_unique = 0 AND ({filter})"
    );
    let mut parts = link.query::<(String, String, bool, String, u32, Option<String>, Option<u64>), _>(unique).await?;
    parts.sort();
    for (database, table, _, name, _, column, prefix) in parts {
        let Some(definition) = found.get_mut(&(database, table)) else { continue };
        let position = column.and_then(|column| definition.position(&column));
        if definition.unique_keys.last().is_none_or(|key| key.name != name) {
            definition.unique_keys.push(UniqueKey { name, columns: Vec::new(), partial: false });
        }
        let key = definition.unique_keys.last_mut().expect("pushed above");
        key.columns.extend(position);
        key.partial |= position.is_none() || prefix.is_some();
    }
    Ok(found)
}
