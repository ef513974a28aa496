//! The values that an INSERT will store in the columns that place a row or must be unique.

use shardcat_catalog::{Column, ColumnType};
use shardcat_cluster::Connection;
use shardcat_placement::Value;
use shardcat_plan::routing::literal_of;
use shardcat_plan::write::{Given, InsertPlan, Rows};
use shardcat_sql::{Charset, quote};
use shardcat_wire::{SqlError, code};

use crate::Session;
use crate::run::Run;

/// Some of a table's columns, each with a value for every row.
pub(super) struct Columns {
    pub values: Vec<(usize, Vec<Value>)>,
    /// An expression gave a warning, which the value that replaces it in the statement will not give.
    pub has_lost_warnings: bool,
}

impl Columns {
    pub fn of(&self, column: usize) -> &[Value] {
        self.values.iter().find(|(known, _)| *known == column).map_or(&[], |(_, values)| values)
    }

    /// Row after row.
    pub fn interleaved(&self, columns: &[usize]) -> Vec<Value> {
        let columns: Vec<_> = columns.iter().map(|&column| self.of(column)).collect();
        (0..columns.first().map_or(0, |values| values.len()))
            .flat_map(|row| columns.iter().map(move |values| values[row].clone()))
            .collect()
    }
}

impl Session {
    pub(super) async fn stored_values(
        &mut self,
        plan: &InsertPlan,
        rows: &mut Rows<'_>,
        mut wanted: Vec<usize>,
        run: Run<'_>,
    ) -> Result<Columns, SqlError> {
        wanted.sort_unstable();
        wanted.dedup();
        let (mut columns, mut has_lost_warnings) = (Vec::new(), false);
        for column in wanted {
            let definition = rows.column(column);
            let lacks_default = !definition.nullable && Some(column) != plan.generated && definition.default.is_none();
            if lacks_default && (0..rows.count()).any(|row| rows.omits(row, column)) {
                return Err(SqlError::new(
                    code::NO_DEFAULT,
                    format!("Field '{}' doesn't have a default value", definition.name),
                ));
            }
            let (mut values, mut unknown) = (Vec::with_capacity(rows.count()), Vec::new());
            for (row, given) in rows.given(column, self.variables.conversions).into_iter().enumerate() {
                match given {
                    Given::Known(value) => values.push(value),
                    Given::Sql(sql) => {
                        values.push(Value::Null);
                        unknown.push((row, sql));
                    }
                }
            }
            let (evaluated, has_warnings) = self.evaluate(plan, definition, &unknown, run).await?;
            for ((row, _), value) in unknown.into_iter().zip(evaluated) {
                // An expression may give another value the second time.
                if !rows.is_literal(row, column) {
                    rows.supply(row, column, literal_of(&value, &definition.kind));
                    has_lost_warnings |= has_warnings;
                }
                values[row] = value;
            }
            columns.push((column, values));
        }
        Ok(Columns { values: columns, has_lost_warnings })
    }

    /// Has a server store each expression in a temporary column of the same type. That rounds, cuts, converts and
    /// refuses exactly as the real one will. Also returns whether it gave warnings.
    async fn evaluate(
        &self,
        plan: &InsertPlan,
        column: &Column,
        cells: &[(usize, Vec<u8>)],
        run: Run<'_>,
    ) -> Result<(Vec<Value>, bool), SqlError> {
        if cells.is_empty() {
            return Ok((Vec::new(), false));
        }
        if !plan.effects.changes.is_empty() && !plan.upserts {
            return Err(SqlError::unsupported("assigning a variable beside a computed key", "assign it beforehand"));
        }
        let nodes = plan
            .reference()
            .table
            .layout
            .shards
            .iter()
            .flat_map(|shard| &shard.copies)
            .map(|&node| &run.catalog.config.nodes[node]);
        let node = nodes.min_by_key(|node| self.cost(node.group)).expect("a table has a shard");
        let mut lease = self.worker.primary(node.group).side_lease(&self.variables.settings).await?;
        let charset = run.statement.dialect.charset;
        let table = quote::qualified(&[&node.database, "_shardcat_keys"], charset);
        let stored = store(&mut lease, &table, column, cells, plan.ignore, charset).await;
        lease
            .execute([b"DROP TEMPORARY TABLE IF EXISTS ", &table[..]].concat())
            .await
            .inspect_err(|_| lease.taint())?;
        stored
    }
}

async fn store(
    connection: &mut Connection,
    table: &[u8],
    column: &Column,
    cells: &[(usize, Vec<u8>)],
    ignore: bool,
    charset: Charset,
) -> Result<(Vec<Value>, bool), SqlError> {
    let name = quote::name(&[&column.name]);
    let (collate, read) = match &column.kind {
        ColumnType::Text { collation, .. } => {
            (format!("COLLATE `{collation}`"), format!("CONVERT({name} USING utf8mb4)"))
        }
        ColumnType::Enum | ColumnType::Set => ("CHARACTER SET utf8mb4".into(), name.clone()),
        ColumnType::Timestamp { .. } => {
            (String::new(), format!("IFNULL(CONVERT_TZ({name}, @@session.time_zone, @@global.time_zone), {name})"))
        }
        _ => (String::new(), name.clone()),
    };
    let text = |text: String| charset.encode(&text).into_owned();
    let definition = format!(" (_shardcat_row INT PRIMARY KEY, {name} {} {collate} NULL)", column.declared_type);
    connection.execute([b"CREATE TEMPORARY TABLE ", table, &text(definition)].concat()).await?;
    let mut insert = [if ignore { &b"INSERT IGNORE "[..] } else { b"INSERT " }, table, b" VALUES "].concat();
    for (position, (_, sql)) in cells.iter().enumerate() {
        insert.extend_from_slice(format!("{}({position}, ", if position == 0 { "" } else { "," }).as_bytes());
        insert.extend(sql.iter().chain(b")"));
    }
    let has_warnings = connection.execute(insert).await?.warnings > 0;
    let select = [
        &text(format!("SELECT CAST({read} AS BINARY) FROM ")),
        table,
        format!(" ORDER BY _shardcat_row LIMIT {}", cells.len()).as_bytes(),
    ]
    .concat();
    let stored = connection.query(select).await?;
    let values: Option<Vec<_>> = stored.cells().map(|cells| column.kind.value(cells[0])).collect();
    values
        .filter(|values| values.len() == cells.len())
        .map(|values| (values, has_warnings))
        .ok_or_else(|| SqlError::own(code::UNKNOWN, format_args!("cannot read back the values of {name}")))
}
