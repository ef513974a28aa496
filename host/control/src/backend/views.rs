//! Reads views as a server stores them: over physical tables, with every name qualified.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use mysql_async::prelude::Queryable;
use shardcat_catalog::View;
use shardcat_sql::ast::{Body, Command, Query};
use shardcat_sql::{Charset, Dialect, Kind, Span, Statement};

use super::{Link, sql};

/// A database and a table or view in it, as the server spells them.
pub type PhysicalName = (String, String);

#[derive(Clone, Debug)]
pub struct StoredView {
    /// The logical query, if the view is a stub that a proxy created.
    pub logical: Option<View>,
    /// The tables and views that it names, in order of appearance. None if its definition cannot be read.
    pub tables: Option<Vec<PhysicalName>>,
    /// What the views among `tables` name in turn, at any depth. Only [`read_views`] fills it.
    pub nested_tables: BTreeSet<PhysicalName>,
    /// The error says why the query cannot run anywhere but in its own database.
    pub template: Result<QueryTemplate, String>,
}

/// A view's query without its database names.
#[derive(Clone, Debug)]
pub struct QueryTemplate {
    /// The text before each of [`StoredView::tables`], and after the last.
    pub fragments: Vec<String>,
    pub column_aliases: Vec<String>,
}

/// The mode in which servers print and parse a view's definition.
pub fn get_view_dialect(is_mariadb: bool) -> Dialect {
    Dialect { mariadb: is_mariadb, ..Dialect::new("99.0.0", "", Charset::UTF8) }
}

impl StoredView {
    pub fn parse(definition: &str, is_mariadb: bool) -> Self {
        let (logical, nested_tables) = (View::marked_in(definition), BTreeSet::new());
        match Statement::lex(definition.as_bytes(), &get_view_dialect(is_mariadb)) {
            Ok((statement, _)) if !definition.is_empty() => {
                let (tables, fragments) = split_at_tables(&statement);
                let template = build_template(&statement, fragments);
                Self { logical, tables: Some(tables), nested_tables, template }
            }
            _ => {
                let reason = "its definition cannot be read (the group's account needs SHOW VIEW on its database)";
                Self { logical, tables: None, nested_tables, template: Err(reason.into()) }
            }
        }
    }
}

fn is_name(statement: &Statement<'_>, token: u32) -> bool {
    matches!(statement.kind(token), Kind::Word | Kind::Name | Kind::QuotedName)
}

fn is_qualifier(statement: &Statement<'_>, token: u32) -> bool {
    is_name(statement, token) && statement.kind(token + 1) == Kind::Dot
}

/// A `database`.`table` in a view's definition.
struct TableReference {
    name: PhysicalName,
    /// The token of the database.
    start: u32,
    /// The token at which a table's alias is or would be. None for the qualifier of a column.
    alias_position: Option<u32>,
}

/// Servers print a comma join as JOIN, so a table follows FROM or JOIN, and any number of `(`.
fn list_table_references(statement: &Statement<'_>) -> Vec<TableReference> {
    let mut references = Vec::new();
    // For each open parenthesis, whether it has a SELECT. FROM is also a keyword of EXTRACT, TRIM and SUBSTRING.
    let mut is_query = vec![true];
    let (mut token, mut expects_table) = (0, false);
    while token < statement.all().end {
        let is_column = is_qualifier(statement, token + 2);
        if is_qualifier(statement, token) && (is_column || expects_table) {
            let end = if is_column { token + 5 } else { token + 3 };
            let partition_close = (statement.is(end, "PARTITION"))
                .then(|| (end..statement.all().end).find(|&it| statement.kind(it) == Kind::Close));
            references.push(TableReference {
                name: (statement.name(token), statement.name(token + 2)),
                start: token,
                alias_position: (!is_column).then(|| partition_close.flatten().map_or(end, |close| close + 1)),
            });
            (token, expects_table) = (end, false);
            continue;
        }
        match statement.kind(token) {
            Kind::Open => is_query.push(false),
            Kind::Close => drop(is_query.pop()),
            _ if statement.is(token, "SELECT") => is_query.last_mut().into_iter().for_each(|it| *it = true),
            _ => {}
        }
        let is_select_option = ["SELECT", "DISTINCT"].iter().any(|word| statement.is(token.wrapping_sub(1), word));
        expects_table = expects_table && statement.kind(token) == Kind::Open
            || statement.is(token, "FROM") && is_query.last() == Some(&true)
            || statement.is(token, "JOIN")
            || statement.is(token, "STRAIGHT_JOIN") && !is_select_option;
        token += 1;
    }
    references
}

/// The tables that need an alias once their columns lose the database, because another source has the same name.
fn find_ambiguous_tables<'a>(
    statement: &Statement<'_>,
    references: &'a [TableReference],
) -> BTreeSet<&'a PhysicalName> {
    let (mut qualifiers, mut unaliased, mut aliases) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    for TableReference { name, alias_position, .. } in references {
        match *alias_position {
            None => qualifiers.insert(name),
            Some(alias) if statement.kind(alias) == Kind::QuotedName => {
                aliases.insert((name.0.clone(), statement.name(alias)))
            }
            Some(_) => unaliased.insert(name),
        };
    }
    let lacks_database = |&token: &u32| {
        is_qualifier(statement, token)
            && statement.kind(token.wrapping_sub(1)) != Kind::Dot
            && references.binary_search_by_key(&token, |reference| reference.start).is_err()
    };
    let bare_qualifiers: BTreeSet<_> =
        statement.all().tokens().filter(lacks_database).map(|token| statement.name(token).to_lowercase()).collect();
    let is_ambiguous = |name: &&PhysicalName| {
        let table = name.1.to_lowercase();
        // The server itself resolves `database`.`table` to an alias of that name in the same database.
        !aliases.contains(*name)
            && (bare_qualifiers.contains(&table)
                || qualifiers.iter().any(|other| other != name && other.1.to_lowercase() == table))
    };
    unaliased.intersection(&qualifiers).copied().filter(is_ambiguous).collect()
}

/// Returns [`StoredView::tables`] and [`QueryTemplate::fragments`].
fn split_at_tables(statement: &Statement<'_>) -> (Vec<PhysicalName>, Vec<String>) {
    let references = list_table_references(statement);
    let ambiguous = find_ambiguous_tables(statement, &references);
    let get_text = |start, end| {
        let parts = (start..end).flat_map(|token| [statement.gap_before(token), statement.token(token)]);
        String::from_utf8_lossy(&Vec::from_iter(parts).concat()).into_owned()
    };
    let (mut tables, mut fragments, mut fragment, mut position) = (Vec::new(), Vec::new(), String::new(), 0);
    for TableReference { name, start, alias_position } in &references {
        fragment += &(get_text(position, *start) + &String::from_utf8_lossy(statement.gap_before(*start)));
        let alias = ambiguous.contains(name).then(|| sql::name(&format!("{}.{}", name.0, name.1)));
        position = alias_position.unwrap_or(start + 3);
        if alias_position.is_none() {
            fragment += &alias.unwrap_or_else(|| get_text(start + 2, position));
            continue;
        }
        tables.push(name.clone());
        fragments.push(std::mem::replace(&mut fragment, get_text(start + 3, position)));
        if let Some(alias) = alias.filter(|_| statement.kind(position) != Kind::QuotedName) {
            fragment += &format!(" {alias}");
        }
    }
    fragments.push(fragment + &get_text(position, statement.all().end));
    (tables, fragments)
}

fn build_template(statement: &Statement<'_>, fragments: Vec<String>) -> Result<QueryTemplate, String> {
    let query = parse_query(statement)?;
    Ok(QueryTemplate { fragments, column_aliases: get_aliases(statement, &query) })
}

fn parse_query(statement: &Statement<'_>) -> Result<Query, String> {
    // Servers quote the name of a stored function, and of no built-in one. A CTE's column list is followed by `AS (`.
    let is_call = |&token: &u32| {
        let close = (token..statement.all().end).find(|&it| statement.kind(it) == Kind::Close).unwrap_or(token);
        !(statement.is(close + 1, "AS") && statement.kind(close + 2) == Kind::Open)
    };
    let precedes_parenthesis = |&token: &u32| {
        (statement.kind(token), statement.kind(token + 1)) == (Kind::QuotedName, Kind::Open)
            && statement.gap_before(token + 1).is_empty()
    };
    if let Some(token) = statement.all().tokens().filter(precedes_parenthesis).find(is_call) {
        return Err(format!("it calls the stored function {}", statement.name(token)));
    }
    match shardcat_sql::parse(statement, 0) {
        Ok(Command::Query(query)) => Ok(*query),
        Ok(_) => Err("its definition is not a query".into()),
        Err(error) => Err(format!("its definition cannot be parsed: {error}")),
    }
}

fn get_aliases(statement: &Statement<'_>, query: &Query) -> Vec<String> {
    let mut body = &query.body;
    loop {
        body = match body {
            Body::Select(select) => {
                return select.items.iter().filter_map(|item| Some(statement.name(item.alias?))).collect();
            }
            Body::Nested(query) => &query.body,
            Body::Compound(operands) => &operands[0],
            Body::Values(_) => return Vec::new(),
        };
    }
}

/// The views that meet `filter`, a condition on `information_schema.views`.
pub async fn list_views(link: &mut Link<'_>, filter: &str) -> Result<BTreeMap<PhysicalName, StoredView>> {
    let query =
        format!("SELECT table_schema, table_name, view_definition FROM information_schema.views WHERE {filter}");
    let mut views = BTreeMap::new();
    for (database, name, definition) in link.query::<(String, String, Option<Vec<u8>>), _>(query).await? {
        let definition = String::from_utf8_lossy(&definition.unwrap_or_default()).into_owned();
        let mut view = StoredView::parse(&definition, link.is_mariadb());
        // `information_schema` drops the introducers of string literals, and replaces 4-byte characters with `?`.
        // MySQL's also shows the internal functions of WITH ROLLUP.
        if view.logical.is_none() && (definition.contains('\'') || definition.contains("rollup")) {
            match read_exact_definition(link, &database, &name).await? {
                Ok(definition) => view = StoredView::parse(&definition, link.is_mariadb()),
                Err(reason) => view.template = Err(reason),
            }
        }
        views.insert((database, name), view);
    }
    Ok(views)
}

/// The inner error says why this view has no exact definition.
async fn read_exact_definition(link: &mut Link<'_>, database: &str, name: &str) -> Result<Result<String, String>> {
    // SHOW CREATE VIEW omits the current database from names.
    let current: Option<String> = link.query_first("SELECT DATABASE()").await?.context("no row")?;
    let current = current.filter(|current| current.eq_ignore_ascii_case(database));
    if current.is_some() {
        link.query_drop("USE information_schema").await?;
    }
    let shown =
        link.query_first::<mysql_async::Row, _>(format!("SHOW CREATE VIEW {}", sql::table(database, name))).await;
    if let Some(current) = current {
        link.query_drop(format!("USE {}", sql::name(&current))).await?;
    }
    let row = match shown {
        Err(mysql_async::Error::Server(error)) => return Ok(Err(format!("SHOW CREATE VIEW fails: {}", error.message))),
        shown => shown?.context("SHOW CREATE VIEW returned no row")?,
    };
    let get_text = |index| row.get_opt::<String, _>(index).and_then(Result::ok);
    let is_utf8 = get_text(2).is_some_and(|charset| charset.starts_with("utf8"));
    let query = get_text(1).filter(|text| is_utf8 || text.is_ascii()).and_then(|text| {
        let (statement, _) = Statement::lex(text.as_bytes(), &get_view_dialect(link.is_mariadb())).ok()?;
        let (tokens, all) = (statement.all().tokens(), statement.all());
        let start = tokens.clone().find(|&token| statement.is(token, "AS"))? + 1;
        let has_check_option = statement.is(all.end - 1, "OPTION") && statement.is(all.end - 2, "CHECK");
        let end = if has_check_option { tokens.rev().find(|&token| statement.is(token, "WITH"))? } else { all.end };
        String::from_utf8(statement.bytes(Span::new(start, end)).to_vec()).ok()
    });
    let Some(query) = query else { return Ok(Err("its definition has text that is not UTF-8".into())) };
    // An expanded view's literals take the reader's collation, which is case-insensitive by default.
    let collation = get_text(3).unwrap_or_default();
    if !collation.ends_with("_ci") && uses_connection_collation(&query, link.is_mariadb()) {
        return Ok(Err(format!("its string literals depend on the collation_connection {collation} of its creator")));
    }
    Ok(Ok(query))
}

/// Whether `definition` has a string literal that is not directly compared with a column, whose collation would apply.
fn uses_connection_collation(definition: &str, is_mariadb: bool) -> bool {
    let Ok((statement, _)) = Statement::lex(definition.as_bytes(), &get_view_dialect(is_mariadb)) else { return true };
    let is_string = |token| statement.token(token).starts_with(b"'");
    let follows_column = |token: u32| {
        // Skips the earlier items of an IN list.
        let is_list_item = |&it: &u32| is_string(it) || matches!(statement.kind(it), Kind::Comma | Kind::Open);
        (1..token).rev().find(|it| !is_list_item(it)).is_some_and(|operator| {
            let is_comparison = [&b"="[..], b"<>", b"like", b"in"].contains(&statement.token(operator));
            let is_operand = statement.is(operator, "IN") || operator + 1 == token;
            is_comparison && is_operand && statement.kind(operator - 1) == Kind::QuotedName
        })
    };
    statement.all().tokens().any(|token| is_string(token) && !follows_column(token))
}

/// A condition on `table_schema` and `table_name`.
pub fn build_name_filter(names: &BTreeMap<String, BTreeSet<String>>) -> String {
    let filters = names.iter().map(|(database, tables)| {
        let tables = sql::list(tables.iter().map(|table| sql::text(table)));
        format!("(table_schema = {} AND table_name IN ({tables}))", sql::text(database))
    });
    sql::join(filters, " OR ")
}

/// The views among `names`, and those that they name at any depth. Costs one query for each level of nesting.
pub async fn read_views(
    link: &mut Link<'_>,
    names: BTreeSet<PhysicalName>,
) -> Result<BTreeMap<PhysicalName, StoredView>> {
    let (mut views, mut visited, mut pending) = (BTreeMap::new(), names.clone(), names);
    while !pending.is_empty() {
        let mut by_database = BTreeMap::<_, BTreeSet<_>>::new();
        for (database, name) in pending {
            by_database.entry(database).or_default().insert(name);
        }
        let found = list_views(link, &build_name_filter(&by_database)).await?;
        let named = found.values().filter(|view| view.logical.is_none()).flat_map(|view| view.tables.iter().flatten());
        pending = named.filter(|&name| visited.insert(name.clone())).cloned().collect();
        views.extend(found);
    }
    let nested: Vec<_> = views.values().map(|view| find_nested_tables(&views, view)).collect();
    views.values_mut().zip(nested).for_each(|(view, nested)| view.nested_tables = nested);
    Ok(views)
}

fn find_nested_tables(views: &BTreeMap<PhysicalName, StoredView>, view: &StoredView) -> BTreeSet<PhysicalName> {
    let (mut nested, mut pending) = (BTreeSet::new(), Vec::from_iter(view.tables.iter().flatten()));
    while let Some(name) = pending.pop() {
        let named = views.get(name).into_iter().flat_map(|inner| inner.tables.iter().flatten());
        pending.extend(named.filter(|&name| nested.insert(name.clone())));
    }
    nested
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tables_are_told_from_columns() {
        let view = StoredView::parse(
            "select straight_join `a`.`id` AS `id`,extract(year from `a`.`d`) AS `y`,'from `n0`.`x`' AS `s` from \
             ((`n0`.`t` `a` join `n1`.`u`) straight_join (select `n0`.`t`.`id` AS `id` from `n0`.`t`) `z`)",
            true,
        );
        let tables = view.tables.unwrap().into_iter().map(|(database, table)| format!("{database}.{table}"));
        assert_eq!(Vec::from_iter(tables), ["n0.t", "n1.u", "n0.t"]);
        let template = view.template.unwrap();
        assert_eq!(template.column_aliases, ["id", "y", "s"]);
        assert_eq!(template.fragments[2], ") straight_join (select `t`.`id` AS `id` from ");
    }

    #[test]
    fn tables_with_one_name_get_aliases() {
        let definition =
            "select `a`.`t`.`id` AS `id` from (`a`.`t` PARTITION (`p0`) join `b`.`t`) where `b`.`t`.`id` = 1";
        assert_eq!(
            StoredView::parse(definition, true).template.unwrap().fragments,
            ["select `a.t`.`id` AS `id` from (", " PARTITION (`p0`) `a.t` join ", " `b.t`) where `b.t`.`id` = 1"]
        );
    }

    #[test]
    fn only_a_literal_compared_with_a_column_ignores_the_connection_collation() {
        assert!(!uses_connection_collation("select 1 from `t` where `t`.`s` = 'a' or `t`.`s` in ('b','c')", true));
        assert!(uses_connection_collation("select 'a' AS `s`", true));
        assert!(uses_connection_collation("select `t`.`s` = 'a', 'b' from `t`", true));
        assert!(uses_connection_collation("select 1 from `t` where if(`t`.`n`,'a','b') = 'A'", true));
    }

    #[test]
    fn a_stored_function_is_told_from_a_column_list() {
        let parse = |definition| StoredView::parse(definition, true).template.map(drop);
        assert_eq!(parse("select `f`(1) AS `n`"), Err("it calls the stored function f".into()));
        assert_eq!(parse("with `c`(`n`) as (select 1 AS `n`)select `c`.`n` AS `n` from `c`"), Ok(()));
    }
}
