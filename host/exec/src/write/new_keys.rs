//! A new unique key, which each shard checks only against its own rows.

use shardcat_catalog::{ColumnType, Definition, Table, UniqueKey, cells};
use shardcat_plan::routing::Reference;
use shardcat_plan::write::{DdlStep, Subject};
use shardcat_sql::quote;
use shardcat_wire::{Cells, SqlError, code};

use super::values::Reading;
use crate::Session;

impl Session {
    pub(super) async fn check_keys_beforehand(&mut self, step: &DdlStep) -> Result<(), SqlError> {
        for key in &step.guards.spanning_keys {
            self.check_key(&step.routing.references[0].table, key, "").await?;
        }
        Ok(())
    }

    /// For rows that were written while the shards were altered, and for values that the DDL itself made equal.
    pub(super) async fn check_keys_afterwards(&mut self, before: &Reference) -> Result<(), SqlError> {
        let (catalog, Table { schema, name, definition, .. }) = (self.worker.catalog(), &*before.table);
        let now = catalog.table(schema, name).and_then(|table| Subject::of(table, &catalog));
        let Some((old, now)) = definition.as_ref().zip(now) else { return Ok(()) };
        let is_old = |key| old.unique_keys.iter().any(|earlier| parts(old, earlier) == parts(now.definition(), key));
        for key in now.spanning_keys.iter().filter(|key| !key.partial && !is_old(key)) {
            let note =
                " (shardcat: the table is altered, but rows on different shards repeat this key; change one of them)";
            self.check_key(now.table(), key, note).await?;
        }
        Ok(())
    }

    /// The groups stream, so the table may be of any size.
    async fn check_key(&mut self, table: &Table, key: &UniqueKey, note: &str) -> Result<(), SqlError> {
        let Some(definition) = &table.definition else { return Ok(()) };
        let names: Vec<_> = key.columns.iter().map(|&part| quote::name(&[&definition.columns[part].name])).collect();
        let (list, source) = (cells::list(names.iter().cloned()), quote::name(&[&table.schema, &table.name]));
        let filter = names.join(" IS NOT NULL AND ") + " IS NOT NULL";
        let sql = format!("SELECT COUNT(*), {list} FROM {source} WHERE {filter} GROUP BY {list} LIMIT {}", u64::MAX);
        let mut repeated = Reading::keeping(|row| Cells::new(row).next() != Some(Some(b"1")));
        let sql = self.variables.dialect.charset.encode(&sql);
        let result = self.run_nested(&sql, &mut repeated).await;
        // DDL leaves no transaction open, even without autocommit.
        self.roll_back().await;
        result?;
        let Some(row) = repeated.result.rows.first() else { return Ok(()) };
        let entry = Cells::new(row).skip(1).flatten().collect::<Vec<_>>().join(&b'-');
        let name = if key.name.is_empty() { &definition.columns[key.columns[0]].name } else { &key.name };
        let message = [b"Duplicate entry '", &entry[..], b"' for key '", name.as_bytes(), b"'", note.as_bytes()];
        Err(SqlError::new(code::DUPLICATE_ENTRY, message.concat()))
    }
}

fn parts<'a>(definition: &'a Definition, key: &UniqueKey) -> Vec<(&'a str, &'a ColumnType)> {
    key.columns.iter().map(|&part| &definition.columns[part]).map(|column| (&*column.name, &column.kind)).collect()
}
