//! The answers that a Catlet gets offline: each SELECT finds three rows, and each write changes one.

use shardcat_plugin::catlet::{Column, Rows, Verb};
use shardcat_sql::ast::{Action, Body, Command, ExprKind, Item};
use shardcat_sql::{Charset, Dialect, Statement, SyntaxError, parse};

/// The first column's cell, and every other column's.
const ROWS: [(&str, Option<&str>); 3] = [("1", Some("one")), ("2", Some("two")), ("3", None)];
/// What a `*` stands for.
const ALL_COLUMNS: [&str; 2] = ["id", "name"];
/// Each as a type code and a collation.
const BIGINT: (u8, u16) = (8, 63);
const VARCHAR: (u8, u16) = (253, 45);

pub(super) struct Answer {
    /// None for a statement that no Catlet gets.
    pub(super) verb: Option<Verb>,
    pub(super) columns: Vec<Column>,
}

impl Answer {
    pub(super) fn to(sql: &str) -> Result<Self, SyntaxError> {
        let (statement, _) = Statement::lex(sql.as_bytes(), &Dialect::new("8.4.0", "", Charset::named("utf8mb4")))?;
        let (verb, labels) = match parse(&statement, 0)? {
            Command::Query(query) => (Some(Verb::Select), labels(&statement, &query.body)),
            Command::Insert(_) => (Some(Verb::Insert), Vec::new()),
            Command::Change(change) if matches!(change.action, Action::Update(_)) => (Some(Verb::Update), Vec::new()),
            Command::Change(_) => (Some(Verb::Delete), Vec::new()),
            Command::Ddl(_) => (Some(Verb::Define), Vec::new()),
            _ => (None, Vec::new()),
        };
        Ok(Self { verb, columns: labels.into_iter().enumerate().map(column).collect() })
    }

    pub(super) fn rows(&self) -> Rows {
        let row = |(first, other)| (0..self.columns.len()).map(move |at| if at == 0 { Some(first) } else { other });
        let cells = ROWS.into_iter().flat_map(row);
        let lengths = cells.clone().map(|cell| cell.map_or(-1, |text: &str| text.len() as i32)).collect();
        Rows { lengths, data: cells.flatten().flat_map(str::bytes).collect() }
    }
}

fn labels(statement: &Statement, body: &Body) -> Vec<String> {
    let text = |span| String::from_utf8_lossy(statement.bytes(span)).into_owned();
    let label = |item: &Item| match (item.alias, &item.expr.kind) {
        (Some(alias), _) => vec![statement.name(alias)],
        (_, ExprKind::Column(name)) => vec![statement.name(name.column)],
        (_, ExprKind::Star(_)) => ALL_COLUMNS.map(String::from).into(),
        _ => vec![text(item.expr.span)],
    };
    match body {
        Body::Select(select) => select.items.iter().flat_map(label).collect(),
        Body::Nested(query) => labels(statement, &query.body),
        Body::Compound(operands) => labels(statement, &operands[0]),
        Body::Values(_) => ALL_COLUMNS.map(String::from).into(),
    }
}

fn column((position, label): (usize, String)) -> Column {
    let (type_code, collation) = if position == 0 { BIGINT } else { VARCHAR };
    let (name, [table_alias, table_name, schema]) = (label.clone(), Default::default());
    Column { label, name, table_alias, table_name, schema, type_code, flag_bits: 0, collation, length: 20, decimals: 0 }
}
