//! Finds what would make a move unsafe or impossible, before anything is changed.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use futures_util::FutureExt;
use sha2::{Digest, Sha256};
use shardcat_catalog::cells::identifying;
use shardcat_catalog::{ColumnType, Definition, OWN_TABLE_PREFIX};
use shardcat_config::TextKeys;
use shardcat_placement::{Collation, Rule};

use super::links::{Links, all, text};
use super::plan::Plan;
use super::table::Table;
use super::views::{self, DependentViews};
use super::{Fault, require};
use crate::backend::{self, Place, server_code, sql};
use crate::guard::routines::{self, RoutineConflict, ShardChange};

/// Gives a digest of the table's definition. `earlier` has its parent.
pub async fn table(links: &Links<'_>, table: &Table, earlier: &Plan) -> Result<String> {
    let Table { id, layout, definition, .. } = table;
    require!(
        !layout.depends_on_time(),
        "the new function of {id} places a row by the time of its insert, so it cannot place stored rows. Choose another"
    );
    let identifying = identifying(definition);
    require!(
        definition.unique_keys.iter().any(|key| !key.partial && Some(&key.columns[..]) == identifying),
        "the primary key of {id} has only a prefix of a column, so its rows cannot be read in order. Change it first"
    );
    for column in table.key.iter().map(|field| &field.column) {
        if let (Rule::Keyed { text_keys: TextKeys::Collated(named), .. }, ColumnType::Text { collation, .. }) =
            (&layout.rule, &column.kind)
        {
            require!(
                Collation::named(collation) == layout.collation(),
                "{id} would place keys by the collation {named}, but its column {} has {collation}. Name that one",
                column.name
            );
        }
    }
    let bodies = all(table.sources.iter().flatten().map(|place| source(links, table, place))).await?;
    let added = table.targets.iter().flatten().filter(|place| !table.sources.iter().any(|old| old.contains(place)));
    all(added.map(|place| ensure_vacant(links, place))).await?;
    if let Some((parent, column)) = earlier.parent(table) {
        require!(
            parent.stored_field(column).is_some(),
            "{id} would follow {column} of {}, which is not a column that clients store. Name another",
            parent.id
        );
        ensure_indexed(links, parent, column).await?;
        ensure_indexed(links, table, &table.key[0].column.name).await?;
    }
    Ok(hex::encode(Sha256::digest(bodies.concat())))
}

/// Fails with the name of a view or a stored program that the move would break.
pub async fn check_dependents(links: &Links<'_>, plan: &Plan) -> Result<DependentViews> {
    let views = views::find_dependent_views(links, plan).await?;
    let changes: Vec<_> = plan.tables.iter().map(|it| ShardChange { old: &it.sources, new: &it.targets }).collect();
    match routines::check_routines(links.control, &changes, &views.names).await {
        Err(error) if error.is::<RoutineConflict>() => Err(super::fault(error).into()),
        outcome => outcome.map(|()| views),
    }
}

fn is_at(schema: &str, table: &str, place: &Place) -> String {
    format!("{schema} = {} AND {table} = {}", sql::text(&place.database), sql::text(&place.table))
}

async fn source(links: &Links<'_>, table: &Table, place: &Place) -> Result<String> {
    let facts = format!(
        "SELECT engine = 'InnoDB' AND table_type = 'BASE TABLE', \
           (SELECT MIN(trigger_name) FROM information_schema.triggers WHERE {} AND LOCATE({}, trigger_name) <> 1), \
           (SELECT MIN(constraint_name) FROM information_schema.referential_constraints WHERE {} OR {}), \
           @@log_bin AND @@global.binlog_format = 'STATEMENT' \
         FROM information_schema.tables WHERE {}",
        is_at("event_object_schema", "event_object_table", place),
        sql::text(OWN_TABLE_PREFIX),
        is_at("constraint_schema", "table_name", place),
        is_at("unique_constraint_schema", "referenced_table_name", place),
        is_at("table_schema", "table_name", place),
    );
    let facts = links.run(place, facts).await?;
    let Some([is_plain, trigger, foreign_key, logs_statements]) = facts.first().map(Vec::as_slice) else {
        return Err(
            Fault(format!("{place} does not exist. CREATE TABLE IF NOT EXISTS through the proxy adds it")).into()
        );
    };
    require!(text(is_plain) == "1", "{place} is not a plain InnoDB table, so it has no snapshots. Convert it first");
    require!(
        trigger.is_none(),
        "{place} has the trigger {}, which would stay with the old table. Drop it, and create it on the new shards",
        text(trigger)
    );
    require!(
        foreign_key.is_none(),
        "{place} is part of the foreign key {}, which would stay with the old table. Drop it, and add it again afterwards",
        text(foreign_key)
    );
    require!(
        text(logs_statements) != "1",
        "the server of node {} has binlog_format = STATEMENT, which cannot record a move. Set it to ROW or MIXED",
        place.node
    );

    let mut link = links.control.servers.link(place.group).await?;
    let wanted = BTreeMap::from([(place.database.clone(), BTreeSet::from([place.table.clone()]))]);
    let found = backend::definitions(&mut link, &wanted).await?;
    link.release();
    let columns = |it: &Definition| it.columns.iter().map(|it| (it.name.clone(), it.kind.clone())).collect::<Vec<_>>();
    require!(
        found.values().map(columns).eq([columns(&table.definition)]),
        "{place} does not have the columns of {}. Make every shard alike first",
        table.id
    );
    body(links, place).await
}

async fn ensure_vacant(links: &Links<'_>, place: &Place) -> Result<()> {
    let query = format!("SELECT 1 FROM information_schema.tables WHERE {}", is_at("table_schema", "table_name", place));
    let found = links.run(place, query).await?;
    require!(found.is_empty(), "{place} exists and is not a shard of the table today. Drop or rename it first");
    Ok(())
}

async fn ensure_indexed(links: &Links<'_>, table: &Table, column: &str) -> Result<()> {
    let place = &table.sources[0][0];
    let query = format!(
        "SELECT 1 FROM information_schema.statistics WHERE {} AND seq_in_index = 1 AND column_name = {}",
        is_at("table_schema", "table_name", place),
        sql::text(column)
    );
    require!(
        !links.run(place, query).await?.is_empty(),
        "no index of {} starts with {column}, which ties children to their parents. Add one first",
        table.id
    );
    Ok(())
}

pub async fn show_create(links: &Links<'_>, place: &Place) -> Result<String> {
    let shown = links.run(place, format!("SHOW CREATE TABLE {}", place.sql())).await?;
    shown.first().and_then(|row| row.get(1)).map(text).with_context(|| format!("cannot read how {place} is defined"))
}

/// What follows the name in a CREATE TABLE for a table like this one.
pub async fn body(links: &Links<'_>, place: &Place) -> Result<String> {
    let mut shown = show_create(links, place).await?;
    if let Some(next) = shardcat_sequence::next_auto_increment(&shown) {
        shown = shown.replacen(&format!("\n) ENGINE=InnoDB AUTO_INCREMENT={next}"), "\n) ENGINE=InnoDB", 1);
    }
    // MySQL names a check after its table, and renames it with the table. No two in a database may share a name.
    let generated = format!("  CONSTRAINT {}", sql::name(&format!("{}_chk_", place.table)).trim_end_matches('`'));
    let lines = shown.lines().skip(1).map(|line| {
        let check = line.strip_prefix(&generated).and_then(|rest| rest.split_once("` CHECK "));
        check.map_or_else(|| line.to_owned(), |(_, check)| format!("  CHECK {check}"))
    });
    Ok(format!("(\n{}", sql::join(lines, "\n")))
}

/// Tries each kind of statement that the move needs, on an empty table on each node.
pub async fn privileges(links: &Links<'_>, plan: &Plan) -> Result<()> {
    let mut nodes = BTreeMap::new();
    for table in &plan.tables {
        nodes.extend(table.sources.iter().chain(&table.targets).flatten().map(|place| (&place.node, place)));
    }
    // Each runs to its end, so as to leave nothing behind.
    let outcomes = all(nodes.into_values().map(|node| {
        let mut sources = plan.tables.iter().flat_map(Table::first_sources);
        probe(links, plan, node, sources.any(|place| place.node == node.node)).map(Ok)
    }));
    outcomes.await?.into_iter().collect()
}

async fn probe(links: &Links<'_>, plan: &Plan, node: &Place, is_source: bool) -> Result<()> {
    let name = format!("{OWN_TABLE_PREFIX}probe_{:08x}", rand::random::<u32>());
    let [first, second] = ["a", "b"].map(|end| sql::table(&node.database, &format!("{name}{end}")));
    let database = sql::name(&node.database);
    let mut steps = Vec::new();
    if links.run(node, format!("USE {database}")).await.is_err() {
        steps.push(format!("CREATE DATABASE IF NOT EXISTS {database}"));
    }
    for table in plan.tables.iter().filter(|table| table.targets.iter().flatten().any(|it| it.node == node.node)) {
        steps.push(format!("CREATE TABLE {first} {}; DROP TABLE {first}", body(links, &table.sources[0][0]).await?));
    }
    steps.push(format!(
        "CREATE TABLE {first} (n INT) ENGINE = InnoDB; INSERT INTO {first} VALUES (1); SELECT n FROM {first} FOR UPDATE; \
         DELETE FROM {first}; LOCK TABLES {first} WRITE; UNLOCK TABLES"
    ));
    steps.extend(is_source.then(|| format!("CREATE TRIGGER {first} AFTER INSERT ON {first} FOR EACH ROW DO 0")));
    steps.push(format!("RENAME TABLE {first} TO {second}; DROP TABLE {second}"));

    let Err(error) = links.run(node, steps.join("; ")).await else { return Ok(()) };
    links.run(node, format!("DROP TABLE IF EXISTS {first}, {second}")).await.ok();
    let way_out = match server_code(&error) {
        Some(1419) => "the server needs log_bin_trust_function_creators = 1 for the triggers that log changes".into(),
        Some(1044 | 1142 | 1227) => format!(
            "the group's account needs SELECT, INSERT, UPDATE, DELETE, CREATE, DROP, ALTER, TRIGGER and LOCK TABLES \
             on {database}.*"
        ),
        Some(3822) => "MySQL lets no two tables of a database share a CHECK's name. Drop the constraint, and add it \
            again without a name or after the move"
            .into(),
        _ => "cannot make a table like the one to move".into(),
    };
    Err(error.context(way_out))
}
