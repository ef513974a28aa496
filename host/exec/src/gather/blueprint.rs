//! What a stand-in must copy from its table that the catalog does not hold.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use shardcat_catalog::{ColumnType, Definition};
use shardcat_cluster::ResultSet;
use shardcat_plan::routing::{Routing, Target};
use shardcat_sql::quote;
use shardcat_wire::SqlError;

use super::Gathering;
use crate::Session;

#[derive(Default)]
pub(super) struct Blueprint {
    /// The B-trees on plain columns, with the primary key first.
    pub indexes: Vec<Index>,
    /// By position, for ENUM and SET columns.
    pub collations: HashMap<usize, String>,
    /// The positions of MariaDB's JSON columns, which are text with a check.
    pub documents: Vec<usize>,
}

pub(super) struct Index {
    pub name: String,
    pub is_unique: bool,
    /// A column's position, and the length of its prefix.
    pub parts: Vec<(usize, Option<String>)>,
}

/// By schema and table, for one generation of the catalog.
type Known = (u64, HashMap<(String, String), Rc<Blueprint>>);

thread_local! {
    static KNOWN: RefCell<Known> = RefCell::default();
}

impl Session {
    pub(super) async fn blueprint(
        &mut self,
        gathering: &Gathering<'_>,
        routing: &Routing,
        position: usize,
        target: &Target,
    ) -> Result<Rc<Blueprint>, SqlError> {
        let (run, reference) = (gathering.run, &routing.references[position]);
        let key = (reference.table.schema.clone(), reference.table.name.clone());
        let known = KNOWN.with_borrow_mut(|(generation, known)| {
            if std::mem::replace(generation, run.catalog.generation) != run.catalog.generation {
                known.clear();
            }
            known.get(&key).cloned()
        });
        if let Some(known) = known {
            return Ok(known);
        }

        let (database, table) = routing.physical_name(position, target, run.catalog);
        let (definition, dialect) = (reference.definition(), run.statement.dialect);
        let [database_text, table_text] = [database, table].map(|name| quote::string(name.as_bytes(), "utf8mb4"));
        let own = format!("WHERE table_schema = {database_text} AND table_name = {table_text}");
        let connection = self.join_view(target.group, &gathering.settings).await?;
        let indexes = connection
            .query(format!(
                "SELECT CAST(index_name AS BINARY), non_unique, CAST(column_name AS BINARY), sub_part \
                 FROM information_schema.statistics {own} AND index_type IN ('BTREE', 'HASH') \
                 ORDER BY index_name <> 'PRIMARY', index_name, seq_in_index LIMIT 100000"
            ))
            .await?;
        let mut blueprint = Blueprint { indexes: read_indexes(&indexes, definition), ..Blueprint::default() };
        if definition.columns.iter().any(|column| matches!(column.kind, ColumnType::Enum | ColumnType::Set)) {
            let columns = "CAST(column_name AS BINARY), collation_name FROM information_schema.columns";
            let listed = connection.query(format!("SELECT {columns} {own} LIMIT 100000")).await?;
            let collation = |cells: Vec<_>| Some((definition.position(&text(cells[0])?)?, text(cells[1])?));
            blueprint.collations = listed.cells().filter_map(collation).collect();
        }
        if dialect.mariadb && definition.columns.iter().any(|column| column.declared_type == "longtext") {
            let checks = format!(
                "SELECT CAST(constraint_name AS BINARY) FROM information_schema.check_constraints \
                 WHERE constraint_schema = {database_text} AND table_name = {table_text} \
                 AND LOCATE('json_valid(', check_clause) = 1 LIMIT 100000"
            );
            let checks = connection.query(checks).await?;
            blueprint.documents = checks.cells().filter_map(|cells| definition.position(&text(cells[0])?)).collect();
        }
        let blueprint = Rc::new(blueprint);
        KNOWN.with_borrow_mut(|(generation, known)| {
            known.extend((*generation == run.catalog.generation).then(|| (key, blueprint.clone())))
        });
        Ok(blueprint)
    }
}

fn text(cell: Option<&[u8]>) -> Option<String> {
    cell.map(|bytes| String::from_utf8_lossy(bytes).into_owned())
}

fn read_indexes(listed: &ResultSet, definition: &Definition) -> Vec<Index> {
    let rows: Vec<_> = listed.cells().collect();
    let index = |rows: &[Vec<Option<&[u8]>>]| {
        let parts = rows.iter().map(|row| Some((definition.position(&text(row[2])?)?, text(row[3]))));
        Some(Index {
            name: text(rows[0][0])?,
            is_unique: rows[0][1] == Some(b"0"),
            parts: parts.collect::<Option<_>>()?,
        })
    };
    rows.chunk_by(|one, other| one[0] == other[0]).filter_map(index).collect()
}
