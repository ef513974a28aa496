//! Puts a view's query in place of its name.

use shardcat_catalog::Table;
use shardcat_config::Verb;
use shardcat_sql::ast::{Command, TableSource};
use shardcat_sql::{Charset, Dialect, Span, Statement, quote};
use shardcat_wire::SqlError;

use super::{Analysis, Walked};
use crate::PlanError;
use crate::template::push_label;

impl Analysis<'_> {
    /// The statement with an alias for this select item, whose label would otherwise show a view's query.
    pub(super) fn label_before_expanding(&self, item: Span) -> PlanError {
        let statement = self.statement;
        let mut sql = [statement.preamble(), statement.bytes(Span::new(0, item.end)), b" AS "].concat();
        push_label(&mut sql, statement, item);
        sql.extend([b" ", statement.bytes(Span::new(item.end, statement.all().end))].concat());
        PlanError::Expanded(sql)
    }

    /// Ends the analysis with the new statement if `table` is a view.
    pub(super) fn expand_view(&self, table: &Table, source: &TableSource) -> Walked {
        let Some((definition, view)) = table.definition.as_ref().and_then(|it| Some((it, it.view.as_ref()?))) else {
            return Ok(());
        };
        let (statement, charset, name) = (self.statement, self.statement.dialect.charset, &table.name);
        self.context.require(Verb::Select, &table.schema, name)?;
        let is_write =
            ["INSERT", "REPLACE", "UPDATE", "DELETE", "LOAD"].iter().any(|it| statement.is(self.span.start, it));
        if is_write && self.references.is_empty() {
            return Err(SqlError::unsupported(format_args!("writing the view `{name}`"), "write its tables").into());
        }
        if !view.reads_alike_in(&statement.dialect) {
            let what = format_args!("reading the view `{name}` under another sql_mode than it was made in");
            return Err(SqlError::unsupported(what, "create it again").into());
        }
        // A `*` means the columns that there were when the view was made.
        let columns = definition.columns.iter().map(|column| quote::name(&[&column.name])).collect::<Vec<_>>();
        let query = preserve_order(&view.query, &statement.dialect);
        let query = if query.replace("(*)", "").contains('*') {
            format!(" (SELECT {} FROM ({query}\n) AS whole) AS ", columns.join(", "))
        } else {
            format!(" ({query}\n) AS ")
        };
        let encoded_query = charset.encode(&query);
        if charset.decode(&encoded_query).is_none_or(|decoded| decoded != query) {
            let what = format_args!("reading the view `{name}` in a character set that cannot hold its definition");
            return Err(SqlError::unsupported(what, "use SET NAMES utf8mb4").into());
        }
        let (before, after) = (Span::new(0, source.name.span().start), Span::new(source.end, statement.all().end));
        let alias = quote::qualified(&[&statement.name(source.alias.unwrap_or(source.name.table))], charset);
        let parts =
            [statement.preamble(), statement.bytes(before), &encoded_query, &alias, b" ", statement.bytes(after)];
        Err(PlanError::Expanded(parts.concat()))
    }
}

/// MariaDB obeys a view's ORDER BY, but that of a derived table only if it has a LIMIT. So this adds the highest one.
fn preserve_order(sql: &str, dialect: &Dialect) -> String {
    let add_limit = || {
        let (statement, _) = Statement::lex(sql.as_bytes(), &Dialect { charset: Charset::UTF8, ..*dialect }).ok()?;
        let Command::Query(whole) = shardcat_sql::parse(&statement, 0).ok()? else { return None };
        // A view with a column list is stored as `WITH named (...) AS (query) SELECT * FROM named`.
        let query = match &whole.ctes[..] {
            [only] if statement.is(only.name, "NAMED") && whole.order_by.keys.is_empty() => &only.query,
            _ => &whole,
        };
        let end = query.order_by.span.end;
        let [before, after] = [Span::new(0, end), Span::new(end, statement.all().end)]
            .map(|span| String::from_utf8_lossy(statement.bytes(span)));
        (!query.order_by.keys.is_empty() && query.limit.is_none())
            .then(|| format!("{before} LIMIT {} {after}", u64::MAX))
    };
    dialect.mariadb.then(add_limit).flatten().unwrap_or_else(|| sql.to_owned())
}
