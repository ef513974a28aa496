//! Queries on `information_schema`. Each view that one names is replaced by a temporary table of the logical rows.

use std::sync::Arc;

use shardcat_catalog::{Definition, OWN_TABLE_PREFIX, Table};
use shardcat_placement::Layout;
use shardcat_sql::ast::{Body, Expr, ExprKind, Query, Source};
use shardcat_sql::{Kind, Statement};
use shardcat_wire::SqlError;

use crate::Routed;

pub const METADATA_SCHEMA: &str = "information_schema";

#[derive(Debug)]
pub struct MetadataPlan {
    /// Its references are the views.
    pub routed: Routed,
    /// The query reads one view, and only its rows about the table of this name.
    pub only_table: Option<String>,
    /// It reads sizes or counters, which have to be added up over all shards.
    pub reads_totals: bool,
}

/// What a view's rows are about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    /// The columns that hold a table's database and name.
    Table(&'static str, &'static str),
    /// MySQL's CHECK_CONSTRAINTS, which names no table.
    Constraint,
    Schema,
    /// The same for every schema and user.
    Server,
    /// Things that a logical schema does not have.
    Nothing,
}

impl Subject {
    /// `view` is in upper case.
    pub fn of(view: &str) -> Option<Self> {
        Some(match view {
            "COLUMNS" | "COLUMNS_EXTENSIONS" | "KEY_COLUMN_USAGE" | "PARTITIONS" | "STATISTICS" | "TABLES"
            | "TABLES_EXTENSIONS" | "TABLE_CONSTRAINTS" | "VIEWS" => Self::Table("TABLE_SCHEMA", "TABLE_NAME"),
            "REFERENTIAL_CONSTRAINTS" => Self::Table("CONSTRAINT_SCHEMA", "TABLE_NAME"),
            "TRIGGERS" => Self::Table("EVENT_OBJECT_SCHEMA", "EVENT_OBJECT_TABLE"),
            "CHECK_CONSTRAINTS" => Self::Constraint,
            "SCHEMATA" => Self::Schema,
            "CHARACTER_SETS"
            | "COLLATIONS"
            | "COLLATION_CHARACTER_SET_APPLICABILITY"
            | "ENGINES"
            | "KEYWORDS"
            | "PLUGINS"
            | "SQL_FUNCTIONS" => Self::Server,
            "COLUMN_PRIVILEGES" | "COLUMN_STATISTICS" | "EVENTS" | "FILES" | "PARAMETERS" | "ROUTINES"
            | "SCHEMA_PRIVILEGES" | "TABLE_PRIVILEGES" | "USER_PRIVILEGES" => Self::Nothing,
            _ => return None,
        })
    }
}

/// The columns of TABLES that add up over a table's shards.
pub const TOTALS: [&str; 4] = ["TABLE_ROWS", "DATA_LENGTH", "INDEX_LENGTH", "DATA_FREE"];

/// A table for the mention of `view` at this token. MySQL cannot read one temporary table twice in a statement.
pub(crate) fn view_as_table(view: &str, token: u32) -> Result<Arc<Table>, SqlError> {
    let name = view.to_ascii_uppercase();
    if Subject::of(&name).is_none() {
        return Err(SqlError::unsupported(
            format_args!("{METADATA_SCHEMA}.{name}"),
            "read it on the servers themselves",
        ));
    }
    let layout = Layout::single(&format!("{OWN_TABLE_PREFIX}view_{token}"), vec![0]).into();
    Ok(Table::plain(METADATA_SCHEMA, &name, layout, Some(Definition::default().into())).into())
}

pub(crate) fn plan_metadata(
    statement: &Statement<'_>,
    routed: Routed,
    query: Option<&Query>,
) -> Result<MetadataPlan, SqlError> {
    if routed.routing.references.iter().any(|reference| reference.table.schema != METADATA_SCHEMA || reference.written)
    {
        return Err(mixed_with_tables());
    }
    let is_total = |token| match statement.kind(token) {
        Kind::Star => statement.kind(token + 1) != Kind::Close,
        Kind::Word | Kind::Name | Kind::QuotedName => {
            TOTALS.iter().chain(&["AUTO_INCREMENT"]).any(|total| statement.name(token).eq_ignore_ascii_case(total))
        }
        _ => false,
    };
    let only_table =
        query.filter(|_| routed.routing.references.len() == 1).and_then(|query| required_table(statement, query));
    Ok(MetadataPlan { routed, only_table, reads_totals: statement.all().tokens().any(is_total) })
}

pub(crate) fn mixed_with_tables() -> SqlError {
    SqlError::unsupported(
        format_args!("using {METADATA_SCHEMA} together with tables"),
        "read it in a SELECT of its own",
    )
}

/// ORMs ask about each table in turn, and must not pay for all the others every time.
fn required_table(statement: &Statement<'_>, query: &Query) -> Option<String> {
    let Body::Select(select) = &query.body else { return None };
    let name_in = |term: &Expr| match &term.kind {
        ExprKind::Compare(Kind::Equal, sides) => match (&sides[0].kind, sides[1].span) {
            (ExprKind::Column(name), value) if statement.name(name.column).eq_ignore_ascii_case("TABLE_NAME") => {
                let is_one_string = value.tokens().len() == 1 && statement.kind(value.start) == Kind::String;
                Some(statement.name(value.start))
                    .filter(|name| is_one_string && name.is_ascii())
                    .map(|name| name.trim_end().to_lowercase())
            }
            _ => None,
        },
        _ => None,
    };
    let reads_the_view = query.ctes.is_empty() && matches!(select.from[..], [Source::Table(_)]);
    select.filter.as_ref().filter(|_| reads_the_view)?.conjuncts().into_iter().find_map(name_in)
}
