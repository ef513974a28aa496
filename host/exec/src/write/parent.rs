//! Places a child table's rows by finding their parents.

use shardcat_placement::{Place, Value};
use shardcat_plan::PlanError;
use shardcat_plan::routing::{Reference, Target, literal_of};
use shardcat_sql::quote;
use shardcat_wire::{SqlError, code};

use crate::Session;
use crate::relay::Access;
use crate::run::Run;

impl Session {
    pub(super) async fn find_parents(
        &mut self,
        child: &Reference,
        parent: &str,
        parent_key: &str,
        keys: &[Value],
        run: Run<'_>,
    ) -> Result<Vec<Place>, SqlError> {
        let (schema, kind) = (&child.table.schema, &child.definition().columns[child.key[0]].kind);
        let parent = run
            .catalog
            .table(schema, parent)
            .ok_or_else(|| PlanError::Missing { schema: schema.clone(), table: parent.into() })?;
        let mut places = vec![None; keys.len()];
        for (shard, copies) in parent.layout.shards.iter().enumerate() {
            let node = &run.catalog.config.nodes[copies.copies[0]];
            let target = Target { group: node.group, places: Default::default(), is_copy: false };
            let (table, column) = (quote::name(&[&node.database, &copies.table]), quote::name(&[parent_key]));
            let unplaced: Vec<_> = (0..keys.len()).filter(|&row| places[row].is_none()).collect();
            for rows in unplaced.chunks(shardcat_thresholds::get().write_parent_lookup_keys) {
                // The server compares, since it knows the collation. A locking read sees parents newer than a snapshot.
                let test = |&row: &usize| {
                    format!(
                        "(SELECT 1 FROM {table} WHERE {column} = {} LIMIT 1 LOCK IN SHARE MODE)",
                        literal_of(&keys[row], kind)
                    )
                };
                // The transaction joins only where there is a parent, and then keeps it from moving.
                let mut rows = rows.to_vec();
                let has_joined = self.transaction.as_ref().is_none_or(|open| open.has_joined(target.group));
                for joins in [false, true].into_iter().take(if has_joined { 1 } else { 2 }) {
                    if rows.is_empty() {
                        break;
                    }
                    let sql = format!("SELECT {} LIMIT 1", rows.iter().map(test).collect::<Vec<_>>().join(", "));
                    let sql = self.variables.dialect.charset.encode(&sql);
                    let found = self.line(&target, Access::Read, joins).await?.connection().query(sql).await?;
                    let mut cells = found.first().into_iter();
                    rows.retain(|_| cells.next().flatten().is_some());
                }
                rows.into_iter().for_each(|row| places[row] = Some(Place { shard: shard as u32, slot: 0 }));
            }
        }
        let orphan = |key: &Value| {
            let message = format_args!(
                "`{}` has no row with {parent_key} = {key}, so this row of `{}` has no shard; insert the parent first",
                parent.name, child.table.name
            );
            SqlError::own(code::NO_PARENT_ROW, message)
        };
        places.into_iter().zip(keys).map(|(place, key)| place.ok_or_else(|| orphan(key))).collect()
    }
}
