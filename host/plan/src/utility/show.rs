//! SHOW and DESCRIBE, which present the logical schema only.

use shardcat_config::Verb;
use shardcat_sql::ast::{Show, ShowFilter};
use shardcat_sql::{Span, quote};
use shardcat_wire::{SqlError, code};

use super::METADATA_SCHEMA;
use crate::analysis::Analysis;
use crate::routing::{Filter, Reference, Routing};
use crate::select::Window;
use crate::template::Piece;
use crate::{Plan, PlanError, Routed, Template};

/// The labels of SHOW TABLE STATUS after the first, each with its column in TABLES.
const STATUS_COLUMNS: &str = "ENGINE AS Engine, VERSION AS Version, ROW_FORMAT AS Row_format, TABLE_ROWS AS `Rows`, \
    AVG_ROW_LENGTH AS Avg_row_length, DATA_LENGTH AS Data_length, MAX_DATA_LENGTH AS Max_data_length, \
    INDEX_LENGTH AS Index_length, DATA_FREE AS Data_free, AUTO_INCREMENT AS Auto_increment, CREATE_TIME AS Create_time, \
    UPDATE_TIME AS Update_time, CHECK_TIME AS Check_time, TABLE_COLLATION AS Collation, CHECKSUM AS Checksum, \
    CREATE_OPTIONS AS Create_options, TABLE_COMMENT AS Comment";

const CLIENT_COLUMNS: &str = "CHARACTER_SET_CLIENT AS character_set_client, COLLATION_CONNECTION AS collation_connection, \
    DATABASE_COLLATION AS `Database Collation`";
const TRIGGER_COLUMNS: &str = "EVENT_MANIPULATION AS Event, EVENT_OBJECT_TABLE AS `Table`, ACTION_STATEMENT AS Statement, \
    ACTION_TIMING AS Timing, CREATED AS Created, SQL_MODE AS sql_mode, DEFINER AS Definer";
const ROUTINE_COLUMNS: &str = "DEFINER AS Definer, LAST_ALTERED AS Modified, CREATED AS Created, \
    SECURITY_TYPE AS Security_type, ROUTINE_COMMENT AS Comment";
const EVENT_COLUMNS: &str = "EVENT_NAME AS Name, DEFINER AS Definer, TIME_ZONE AS `Time zone`, EVENT_TYPE AS Type, \
    EXECUTE_AT AS `Execute at`, INTERVAL_VALUE AS `Interval value`, INTERVAL_FIELD AS `Interval field`, STARTS AS Starts, \
    ENDS AS Ends, STATUS AS Status, ORIGINATOR AS Originator";

#[derive(Debug)]
pub struct DescribePlan {
    pub routed: Routed,
    /// The first cell of a row is the physical table's name, and for SHOW CREATE the second starts with it.
    pub names_table: bool,
}

/// SHOW WARNINGS and its kin, which the session answers.
#[derive(Debug)]
pub struct DiagnosticsPlan {
    pub errors_only: bool,
    pub count_only: bool,
    pub window: Window,
}

pub(crate) fn plan_show(analysis: &mut Analysis<'_>, show: &Show) -> Result<Plan, PlanError> {
    let (context, statement) = (analysis.context, analysis.statement);
    let in_schema = |schema| -> Result<_, SqlError> {
        let schema = context.schema_of(statement, schema)?;
        let source =
            format!("TABLES WHERE {} = {}", exactly("TABLE_SCHEMA"), quote::string(schema.as_bytes(), "utf8mb4"));
        Ok((schema, source))
    };
    Ok(match show {
        &Show::Diagnostics { errors_only, count_only, limit } => {
            Plan::Diagnostics(DiagnosticsPlan { errors_only, count_only, window: Window::of(limit) })
        }
        Show::Databases(filter) => listing(analysis, "SCHEMA_NAME", "Database", &[], "SCHEMATA WHERE TRUE", filter),
        Show::Tables { full, schema, filter } => {
            let ((schema, source), others) = (in_schema(*schema)?, ["TABLE_TYPE AS Table_type"]);
            listing(
                analysis,
                "TABLE_NAME",
                &format!("Tables_in_{schema}"),
                &others[..usize::from(*full)],
                &source,
                filter,
            )
        }
        Show::TableStatus { schema, filter } => {
            let own =
                statement.dialect.mariadb.then_some("MAX_INDEX_LENGTH AS Max_index_length, TEMPORARY AS Temporary");
            let others: Vec<_> = [STATUS_COLUMNS].into_iter().chain(own).collect();
            listing(analysis, "TABLE_NAME", "Name", &others, &in_schema(*schema)?.1, filter)
        }
        Show::Triggers { schema, filter } => {
            let source = in_schema(*schema)?
                .1
                .replace("TABLES WHERE", "TRIGGERS WHERE")
                .replace("TABLE_SCHEMA", "TRIGGER_SCHEMA");
            let first = ("TRIGGER_NAME", "Trigger", "EVENT_OBJECT_TABLE");
            listing_by(analysis, first, &[TRIGGER_COLUMNS, CLIENT_COLUMNS], &source, filter)
        }
        Show::Programs { events } => {
            let language = if statement.dialect.mariadb { "" } else { "EXTERNAL_LANGUAGE AS Language, " };
            let routines = format!("ROUTINE_NAME AS Name, ROUTINE_TYPE AS Type, {language}{ROUTINE_COLUMNS}");
            let (first, others, view) = match events {
                true => ("EVENT_SCHEMA", EVENT_COLUMNS, "EVENTS"),
                false => ("ROUTINE_SCHEMA", &*routines, "ROUTINES"),
            };
            listing(analysis, first, "Db", &[others, CLIENT_COLUMNS], view, &ShowFilter::None)
        }
        Show::CreateDatabase(name) => {
            let schema = context.schema_of(statement, Some(*name))?;
            let condition = if statement.is(name - 1, "EXISTS") { "/*!32312 IF NOT EXISTS*/ " } else { "" };
            let head = text(&format!(
                "CREATE DATABASE {condition}{} /*!40100 DEFAULT CHARACTER SET ",
                quote::name(&[&schema])
            ));
            let encryption = match statement.dialect.mariadb {
                true => "",
                false => ", ' /*!80016 DEFAULT ENCRYPTION=''', LEFT(DEFAULT_ENCRYPTION, 1), ''' */'",
            };
            let create = format!(
                "CONCAT({head}, DEFAULT_CHARACTER_SET_NAME, ' COLLATE ', DEFAULT_COLLATION_NAME, ' */'{encryption}) \
                 AS `Create Database`"
            );
            let source = format!("SCHEMATA WHERE {} = {}", exactly("SCHEMA_NAME"), text(&schema));
            listing(analysis, "SCHEMA_NAME", "Database", &[&create], &source, &ShowFilter::None)
        }
        Show::Grants => grants(analysis),
        Show::Server(filter) => {
            Plan::Describe(DescribePlan { routed: as_written(analysis, filter)?, names_table: false })
        }
        Show::OfTable { name, span, create, filter } => {
            let (table, shard) = context.table(statement, *name)?;
            if table.schema == METADATA_SCHEMA || !context.may_see(&table) {
                return Err(
                    SqlError::own(code::TABLE_DENIED, format_args!("you may not describe `{}`", table.name)).into()
                );
            }
            if let Some(view) = table.definition.as_ref().and_then(|it| it.view.as_ref()).filter(|_| *create) {
                let name = quote::name(&[&table.name]);
                // Without its own schema's name, a dump of it can be loaded into another.
                let query = view.query.replace(&format!("{}.", quote::name(&[&table.schema])), "");
                let (name, create) = (text(&table.name), text(&format!("CREATE VIEW {name} AS {query}")));
                let client = "'utf8mb4' AS character_set_client, 'utf8mb4_general_ci' AS collation_connection";
                return Ok(Plan::Equivalent(
                    format!("SELECT {name} AS View, {create} AS `Create View`, {client}").into(),
                ));
            }
            analysis.edits.replace(*span, Template::of([Piece::Table(0)]));
            let routing = Routing::of(vec![Reference::new(table, shard.map_or(Filter::Nothing, Filter::Shard))]);
            let shows_keys =
                ["INDEX", "INDEXES", "KEYS"].iter().any(|word| statement.is(span.start.saturating_sub(2), word));
            Plan::Describe(DescribePlan {
                routed: Routed { routing, ..as_written(analysis, filter)? },
                names_table: *create || shows_keys,
            })
        }
    })
}

fn text(text: &str) -> String {
    quote::string(text.as_bytes(), "utf8mb4")
}

fn grants(analysis: &Analysis<'_>) -> Plan {
    let context = analysis.context;
    let account = format!("{}@`%`", quote::name(&[context.user]));
    let line = |verbs: &[Verb], target: String| {
        let word = |verb: &Verb| format!("{verb:?}").to_uppercase().replace("DDL", "CREATE, DROP, INDEX, ALTER");
        let verbs = verbs.iter().map(word).reduce(|all, one| format!("{all}, {one}"));
        format!("GRANT {} ON {target} TO {account}", verbs.as_deref().unwrap_or("USAGE"))
    };
    let mut lines = vec![line(&[], "*.*".into())];
    for (schema, grant) in context.account().into_iter().flat_map(|user| &user.grants) {
        lines.push(line(&grant.verbs, format!("{}.*", quote::name(&[schema]))));
        lines.extend(grant.tables.iter().map(|(table, verbs)| line(verbs, quote::name(&[schema, table]))));
    }
    let label = quote::name(&[&format!("Grants for {}@%", context.user)]);
    let rows: Vec<_> = lines.iter().map(|line| format!("SELECT {} AS {label}", text(line))).collect();
    Plan::Equivalent(analysis.statement.dialect.charset.encode(&rows.join(" UNION ALL ")).into_owned())
}

/// Makes letter case count, as it does in the names of tables.
fn exactly(column: &str) -> String {
    format!("CONVERT({column} USING utf8mb4) COLLATE utf8mb4_bin")
}

fn as_written(analysis: &mut Analysis<'_>, filter: &ShowFilter) -> Result<Routed, PlanError> {
    if let ShowFilter::Where(condition) = filter {
        analysis.expr(condition)?;
    }
    if !analysis.references.is_empty() {
        return Err(SqlError::unsupported("a subquery in SHOW", "use LIKE or a plain condition").into());
    }
    if !analysis.effects.changes.is_empty() {
        return Err(SqlError::unsupported("assigning a variable in SHOW", "use SET").into());
    }
    analysis.routed(None)
}

/// The query on `information_schema` that a SHOW stands for. `source` is a view and a condition.
fn listing(
    analysis: &Analysis<'_>,
    column: &str,
    label: &str,
    others: &[&str],
    source: &str,
    filter: &ShowFilter,
) -> Plan {
    listing_by(analysis, (column, label, column), others, source, filter)
}

/// `sought` is the column that LIKE is about.
fn listing_by(
    analysis: &Analysis<'_>,
    (column, label, sought): (&str, &str, &str),
    others: &[&str],
    source: &str,
    filter: &ShowFilter,
) -> Plan {
    let statement = analysis.statement;
    let label = match filter {
        ShowFilter::Like(pattern) if !["Name", "Trigger"].contains(&label) => {
            format!("{label} ({})", statement.name(*pattern))
        }
        _ => label.to_owned(),
    };
    let first = format!("{column} AS {}", quote::name(&[&label]));
    let columns = [&[first.as_str()], others].concat().join(", ");
    let (keyword, condition) = match filter {
        ShowFilter::None => (String::new(), Span::default()),
        ShowFilter::Like(pattern) => (format!("AND {} LIKE", exactly(sought)), Span::of(*pattern)),
        ShowFilter::Where(condition) => ("HAVING".into(), condition.span),
    };
    let head = format!("SELECT {columns} FROM {METADATA_SCHEMA}.{source} {keyword} ");
    let tail = format!(" ORDER BY {} LIMIT {}", exactly(column), u64::MAX);
    Plan::Equivalent([&statement.dialect.charset.encode(&head), statement.bytes(condition), tail.as_bytes()].concat())
}
