//! The table names in a statement, as our parser and as sqlparser find them. The `statements` fuzz target uses it too.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use shardcat_sql::ast::{Action, Command, Expr, InsertRows, JoinCondition, Query, SetItem, Source, TableName};
use shardcat_sql::{Block, Kind, Statement, parse};
use sqlparser::ast::{self as other, Visit, Visitor};
use sqlparser::dialect::MySqlDialect;
use sqlparser::parser::Parser;

/// sqlparser takes some of these for a table, as in `UPDATE IGNORE t`.
const MODIFIERS: [&str; 5] = ["delayed", "high_priority", "ignore", "low_priority", "quick"];

/// In lower case, without schemas.
#[derive(Debug, Default)]
pub struct TableNames {
    /// With the references to CTEs.
    pub tables: BTreeSet<String>,
    /// From sqlparser, the CTEs. From our parser, the names that sqlparser may or may not report: the targets of DDL and
    /// of a multi-table DELETE.
    pub ambiguous: BTreeSet<String>,
}

impl Visitor for TableNames {
    type Break = ();

    fn pre_visit_relation(&mut self, name: &other::ObjectName) -> ControlFlow<()> {
        let identifier = name.0.last().and_then(|part| part.as_ident());
        let is_dual = |name: &&other::Ident| name.quote_style.is_none() && name.value.eq_ignore_ascii_case("dual");
        self.tables.extend(identifier.filter(|name| !is_dual(name)).map(|name| name.value.to_lowercase()));
        ControlFlow::Continue(())
    }

    fn pre_visit_query(&mut self, query: &other::Query) -> ControlFlow<()> {
        let ctes = query.with.iter().flat_map(|with| &with.cte_tables);
        self.ambiguous.extend(ctes.map(|cte| cte.alias.name.value.to_lowercase()));
        ControlFlow::Continue(())
    }
}

/// None if sqlparser rejects `sql` or is known to misread it.
pub fn find_with_sqlparser(sql: &str) -> Option<TableNames> {
    let mut names = TableNames::default();
    let _ = Parser::parse_sql(&MySqlDialect {}, sql).ok()?.visit(&mut names);
    MODIFIERS.iter().all(|word| !names.tables.contains(*word)).then_some(names)
}

/// None if our parser rejects the statement, or it is of a kind that cannot contain a query.
pub fn find_with_own_parser(statement: &Statement<'_>) -> Option<TableNames> {
    let command = parse(statement, 0).ok()?;
    let mut walk = Walk::default();
    let mut ambiguous = Vec::new();
    match &command {
        Command::Query(query) => walk.add_query(query),
        Command::Insert(insert) => {
            walk.tables.push(insert.table.name);
            match &insert.rows {
                InsertRows::Values(values) => walk.add_expressions(&values.expressions),
                InsertRows::Set(assignments) => walk.add_expressions(assignments.iter().map(|it| &it.value)),
                InsertRows::Query(query) => walk.add_query(query),
            }
            walk.add_expressions(insert.updates.iter().map(|update| &update.value));
            walk.add_expressions(insert.returning.iter().map(|item| &item.expr));
        }
        Command::Change(change) => {
            change.sources.iter().for_each(|source| walk.add_source(source));
            match &change.action {
                Action::Update(assignments) => walk.add_expressions(assignments.iter().map(|it| &it.value)),
                Action::Delete(targets) => ambiguous.extend(targets.iter().flatten()),
            }
            walk.add_expressions(change.filter.iter().chain(change.order_by.keys.iter().map(|key| &key.expr)));
            walk.add_expressions(change.returning.iter().map(|item| &item.expr));
        }
        Command::Call { arguments, .. } => walk.add_expressions(arguments),
        Command::Set(items) => walk.add_expressions(items.iter().filter_map(|item| match item {
            SetItem::User { value, .. } | SetItem::System { value, .. } => Some(value),
            SetItem::Charset => None,
        })),
        Command::Ddl(ddl) => {
            ambiguous.extend(ddl.targets.iter().chain(ddl.related.iter().map(|(_, name)| name)));
            walk.add_query(
                ddl.query.as_ref().map(|(_, query)| &**query).or(ddl.view.as_ref().map(|view| &view.query))?,
            );
        }
        _ => return None,
    }
    while let Some(block) = walk.blocks.pop() {
        block.select.from.iter().for_each(|source| walk.add_tables(source));
    }
    let spell = |name: &TableName| statement.name(name.table).to_lowercase();
    Some(TableNames {
        tables: walk.tables.iter().map(spell).collect(),
        ambiguous: ambiguous.into_iter().map(spell).collect(),
    })
}

#[derive(Default)]
struct Walk<'a> {
    tables: Vec<TableName>,
    blocks: Vec<Block<'a>>,
}

impl<'a> Walk<'a> {
    fn add_query(&mut self, query: &'a Query) {
        query.add_blocks(&mut self.blocks);
    }

    fn add_expressions(&mut self, expressions: impl IntoIterator<Item = &'a Expr>) {
        expressions.into_iter().for_each(|expr| expr.add_blocks(&mut self.blocks));
    }

    fn add_tables(&mut self, source: &Source) {
        match source {
            Source::Table(table) => self.tables.push(table.name),
            Source::Join(join) => [&join.left, &join.right].into_iter().for_each(|side| self.add_tables(side)),
            Source::List(sources) => sources.iter().for_each(|source| self.add_tables(source)),
            Source::Derived { .. } | Source::Function { .. } => {}
        }
    }

    /// For a source of UPDATE or DELETE, which belongs to no block.
    fn add_source(&mut self, source: &'a Source) {
        match source {
            Source::Table(table) => self.tables.push(table.name),
            Source::Derived { query, .. } => self.add_query(query),
            Source::Function { call, .. } => self.add_expressions([call]),
            Source::List(sources) => sources.iter().for_each(|source| self.add_source(source)),
            Source::Join(join) => {
                [&join.left, &join.right].into_iter().for_each(|side| self.add_source(side));
                if let JoinCondition::On(condition) = &join.condition {
                    self.add_expressions([condition]);
                }
            }
        }
    }
}

/// For arbitrary input: asserts that our parser finds every table that sqlparser does. Returns whether both parsed it.
///
/// sqlparser gets our tokens, since it knows neither the session's character set nor its `sql_mode`.
pub fn assert_no_table_is_missed(statement: &Statement<'_>) -> bool {
    let Some(ours) = find_with_own_parser(statement) else { return false };
    let mut sql = String::new();
    for token in statement.all().tokens() {
        sql += &match statement.kind(token) {
            Kind::String | Kind::NationalString => "'text'".into(),
            Kind::UserVariable | Kind::SystemVariable => "@variable".into(),
            Kind::Name | Kind::QuotedName => format!("`{}`", statement.name(token).replace('`', "``")),
            _ if !statement.token(token).is_ascii() => return false,
            _ => String::from_utf8_lossy(statement.token(token)).into_owned(),
        };
        sql.push(' ');
    }
    // sqlparser backtracks, and needs exponential time for some deeply nested input.
    if statement.all().tokens().filter(|&token| statement.kind(token) == Kind::Open).count() > 12 {
        return false;
    }
    let Some(theirs) = find_with_sqlparser(&sql) else { return false };
    let is_found = |name: &String| ours.tables.contains(name) || ours.ambiguous.contains(name);
    assert!(theirs.tables.iter().all(is_found), "{sql}\nsqlparser: {theirs:?}\nours: {ours:?}");
    true
}
