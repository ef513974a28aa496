//! Finds the triggers, procedures, functions and events that would use one shard as if it were the whole table.
//!
//! They run on one server, where the proxy cannot route their statements, so each stops the change of layout.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use mysql_async::prelude::Queryable;
use shardcat_catalog::OWN_TABLE_PREFIX;
use shardcat_config::GroupId;
use shardcat_sql::{Charset, Dialect, Kind, Statement};

use crate::Control;
use crate::backend::{Link, PhysicalName, Place, SYSTEM_DATABASES, sql};

/// A MySQL client cuts an error message at 512 bytes.
const MAX_NAMED_ROUTINES: usize = 5;

/// The copies of each shard of a table, before and after a change.
pub struct ShardChange<'a> {
    pub old: &'a [Vec<Place>],
    pub new: &'a [Vec<Place>],
}

/// A stored program would break, or some may be hidden from the account.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct RoutineConflict(String);

/// A physical table or view that stored programs must not use. Names are in lower case.
struct Restriction {
    database: String,
    table: String,
    /// It will be a full copy of a global table.
    allows_reads: bool,
}

/// Fails with a [`RoutineConflict`] that names the stored programs that use the tables, or the `views` over them.
pub async fn check_routines(
    control: &Control,
    changes: &[ShardChange<'_>],
    views: &[(GroupId, PhysicalName)],
) -> Result<()> {
    let config = control.config();
    let mut restrictions = Vec::new();
    let mut restrict = |group, database: &str, table: &str, allows_reads| {
        restrictions.push((
            group,
            Restriction { database: database.to_lowercase(), table: table.to_lowercase(), allows_reads },
        ));
    };
    let mut nodes = Vec::from_iter(config.listed_nodes().map(|(node, _)| Place::new(&config, node, "")));
    for ShardChange { old, new } in changes {
        let copies = if let [only] = new { &only[..] } else { &[] };
        for place in old.iter().chain(*new).flatten() {
            if copies != std::slice::from_ref(place) {
                restrict(place.group, &place.database, &place.table, copies.contains(place));
            }
            nodes.push(place.clone());
        }
    }
    views.iter().for_each(|(group, (database, view))| restrict(*group, database, view, false));

    let mut offenders = Vec::new();
    for group in restrictions.iter().map(|(group, _)| *group).collect::<BTreeSet<GroupId>>() {
        let (mut link, mut databases) = (control.servers.link(group).await?, BTreeSet::new());
        for node in nodes.iter().filter(|node| node.group == group) {
            if databases.insert(&node.database) {
                check_visibility(&mut link, node).await?;
            }
        }
        let restricted: Vec<_> = restrictions.iter().filter(|(other, _)| *other == group).map(|(_, it)| it).collect();
        offenders.extend(find_offenders(&mut link, &restricted).await?);
        link.release();
    }
    let others = offenders.len().saturating_sub(MAX_NAMED_ROUTINES);
    ensure!(
        offenders.is_empty(),
        RoutineConflict(format!(
            "stored programs would misplace rows or read one shard under the new layout. Drop or change them first: {}{}",
            sql::join(offenders.iter().take(MAX_NAMED_ROUTINES), "; "),
            if others > 0 { format!("; and {others} more") } else { String::new() }
        ))
    );
    Ok(())
}

/// `information_schema` silently omits what the account has no privilege on. A server checks a privilege before it
/// looks for the object, so statements on a missing one test the privileges and change nothing.
async fn check_visibility(link: &mut Link<'_>, node: &Place) -> Result<()> {
    let (database, missing) =
        (sql::name(&node.database), sql::table(&node.database, &format!("{OWN_TABLE_PREFIX}missing")));
    for probe in [
        format!("CALL {missing}()"),
        format!("SHOW EVENTS FROM {database}"),
        format!("CREATE TRIGGER {missing} BEFORE INSERT ON {missing} FOR EACH ROW DO 0"),
    ] {
        match link.query_drop(probe).await {
            // An unknown database, table or procedure, or a refusal to log CREATE TRIGGER.
            Err(mysql_async::Error::Server(error)) if matches!(error.code, 1049 | 1146 | 1305 | 1419) => {}
            Err(mysql_async::Error::Server(error)) if matches!(error.code, 1044 | 1142 | 1370) => {
                return Err(RoutineConflict(format!(
                    "cannot list the stored programs of node {}, which might use the table. The group's account needs \
                     EXECUTE, EVENT and TRIGGER on {database}.*",
                    node.node
                ))
                .into());
            }
            outcome => outcome.with_context(|| format!("cannot list the stored programs of node {}", node.node))?,
        }
    }
    Ok(())
}

/// Describes each stored program on the server that violates one of `restrictions`.
async fn find_offenders(link: &mut Link<'_>, restrictions: &[&Restriction]) -> Result<Vec<String>> {
    let mut programs = Vec::<(String, String, String, Option<Vec<u8>>, String)>::new();
    for listing in [
        format!(
            "SELECT 'TRIGGER', trigger_schema, trigger_name, action_statement, sql_mode FROM information_schema.triggers \
             WHERE trigger_schema NOT IN ({SYSTEM_DATABASES}) AND LOCATE({}, trigger_name) <> 1",
            sql::text(OWN_TABLE_PREFIX)
        ),
        format!(
            "SELECT routine_type, routine_schema, routine_name, routine_definition, sql_mode \
             FROM information_schema.routines WHERE routine_schema NOT IN ({SYSTEM_DATABASES})"
        ),
        "SELECT 'EVENT', event_schema, event_name, event_definition, sql_mode FROM information_schema.events".into(),
    ] {
        programs.append(&mut link.query(listing).await?);
    }
    let mut offenders = Vec::new();
    for (kind, database, name, body, sql_mode) in programs {
        let shown = format!("{} {database}.{name}", kind.to_lowercase());
        let body = String::from_utf8_lossy(&body.unwrap_or_default()).to_lowercase();
        ensure!(
            !body.is_empty(),
            RoutineConflict(format!(
                "cannot read the body of the {shown}, which might use the table. Grant the group's account \
                 SHOW_ROUTINE on MySQL, or SELECT on mysql.proc on MariaDB"
            ))
        );
        let (own_database, mentions) = (database.to_lowercase(), |name: &str| body.contains(&name.replace('`', "``")));
        let may_be_violated = |it: &&Restriction| {
            (it.database == own_database || mentions(&it.database)) && (mentions(&it.table) || mentions("execute"))
        };
        if !restrictions.iter().any(may_be_violated) {
            continue;
        }
        // MySQL's `information_schema` removes the escapes from string literals, so that its text cannot be lexed.
        let created = link
            .query_first::<mysql_async::Row, _>(format!("SHOW CREATE {kind} {}", sql::table(&database, &name)))
            .await;
        let created = created.with_context(|| format!("cannot read the {shown}"))?;
        let source = created.and_then(|row| row.get_opt::<Vec<u8>, _>(if kind == "EVENT" { 3 } else { 2 })?.ok());
        let source = String::from_utf8_lossy(&source.unwrap_or_default()).into_owned();
        let dialect = Dialect { mariadb: link.is_mariadb(), ..Dialect::new("99.0.0", &sql_mode, Charset::UTF8) };
        if let Some(violation) = find_violation(&source, &dialect, &own_database, restrictions) {
            offenders.push(format!("{shown} {violation}"));
        }
    }
    Ok(offenders)
}

/// Errs on the side of a violation: a name counts as a table unless its position rules that out.
fn find_violation(source: &str, dialect: &Dialect, database: &str, restrictions: &[&Restriction]) -> Option<String> {
    let mut rest = source.as_bytes();
    loop {
        let Some((statement, next)) = Statement::lex(rest, dialect).ok().filter(|_| !source.is_empty()) else {
            return Some("cannot be parsed".into());
        };
        let has_keyword = |keyword| statement.all().tokens().any(|token| statement.is(token, keyword));
        if has_keyword("EXECUTE") {
            let source = source.to_lowercase();
            if restrictions.iter().any(|it| it.database == database || source.contains(&it.database)) {
                return Some("runs dynamic SQL, which may use any table".into());
            }
        }
        let may_write = has_keyword("UPDATE") || has_keyword("DELETE");
        for token in statement.all().tokens() {
            let Some((start, qualifier)) = locate_table_name(&statement, token) else { continue };
            let (database, table) = (qualifier.as_deref().unwrap_or(database), statement.name(token).to_lowercase());
            let is_read = !may_write && ["FROM", "JOIN"].iter().any(|word| statement.is(start.wrapping_sub(1), word));
            let is_violated =
                |it: &&Restriction| it.database == database && it.table == table && !(it.allows_reads && is_read);
            if restrictions.iter().any(is_violated) && !is_column_or_parameter(&statement, token) {
                return Some(format!("uses {database}.{table}"));
            }
        }
        if next.is_empty() {
            return None;
        }
        rest = next;
    }
}

/// If `token` may name a table, returns the first token of the full name, and its qualifier in lower case.
fn locate_table_name(statement: &Statement<'_>, token: u32) -> Option<(u32, Option<String>)> {
    const BEFORE_OTHER_NAMES: [&str; 14] = [
        "SELECT",
        "SET",
        "WHERE",
        "AND",
        "OR",
        "BY",
        "AS",
        "DECLARE",
        "CALL",
        "RETURN",
        "PROCEDURE",
        "FUNCTION",
        "TRIGGER",
        "EVENT",
    ];
    // MariaDB reads `FROM .t` as `FROM t`.
    const BEFORE_TABLES: &str = "FROM JOIN STRAIGHT_JOIN USING INTO INSERT REPLACE UPDATE IGNORE LOW_PRIORITY \
        HIGH_PRIORITY DELAYED TABLE TABLES TRUNCATE EXISTS TO ON";
    let is_name = |token| matches!(statement.kind(token), Kind::Word | Kind::Name | Kind::QuotedName);
    if !is_name(token) || statement.kind(token + 1) == Kind::Dot {
        return None;
    }
    let is_qualified = token >= 2
        && statement.kind(token - 1) == Kind::Dot
        && is_name(token - 2)
        && !BEFORE_TABLES.split(' ').any(|word| statement.is(token - 2, word));
    let start = if is_qualified { token - 2 } else { token };
    let previous = start.wrapping_sub(1);
    let is_operand =
        matches!(statement.kind(previous), Kind::Equal | Kind::Plus | Kind::Minus | Kind::Less | Kind::Greater);
    let is_excluded = is_operand || BEFORE_OTHER_NAMES.iter().any(|word| statement.is(previous, word));
    (!is_excluded).then(|| (start, is_qualified.then(|| statement.name(start).to_lowercase())))
}

/// Whether `token` is in the column list of an `INSERT INTO`, or in the parameter list of a routine.
fn is_column_or_parameter(statement: &Statement<'_>, token: u32) -> bool {
    let mut depth = 0;
    for previous in (0..token).rev() {
        match statement.kind(previous) {
            Kind::Close => depth += 1,
            Kind::Open if depth > 0 => depth -= 1,
            Kind::Open => {
                let is_qualified = statement.kind(previous.wrapping_sub(2)) == Kind::Dot;
                let keyword = previous.wrapping_sub(if is_qualified { 4 } else { 2 });
                return ["INTO", "PROCEDURE", "FUNCTION"].iter().any(|word| statement.is(keyword, word));
            }
            _ if ["FROM", "TABLE", "OF"].iter().any(|word| statement.is(previous, word)) => return false,
            _ => {}
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_violation(source: &str, database: &str, allows_reads: bool) -> bool {
        let restriction = Restriction { database: "n0".into(), table: "orders".into(), allows_reads };
        find_violation(source, &Dialect::new("8.4.0", "", Charset::UTF8), database, &[&restriction]).is_some()
    }

    #[test]
    fn a_table_is_found_in_every_position() {
        for source in [
            "INSERT orders VALUES (1)",
            "BEGIN DO 'it''s'; REPLACE INTO `Orders`(id) VALUES (1); END",
            "UPDATE a, n0.orders SET a.n = 1",
            "RETURN (SELECT 1 FROM (a JOIN (orders)))",
            "BEGIN DO 1;; /*!50000 TRUNCATE orders */; END",
            "BEGIN PREPARE s FROM @text; EXECUTE s; END",
            "DO 'unterminated",
            "SELECT * FROM .orders",
            "INSERT INTO .`orders` VALUES (1)",
            "INSERT INTO a (SELECT 1 FROM b, orders)",
            "INSERT INTO a (TABLE orders)",
        ] {
            assert!(is_violation(source, "n0", false), "{source}");
        }
        assert!(is_violation("DELETE FROM `n0` . `orders`", "reports", false));
    }

    #[test]
    fn other_names_strings_and_comments_are_ignored() {
        for source in [
            "UPDATE totals SET orders = orders + NEW.orders",
            "INSERT INTO n1.orders VALUES ('orders') -- orders",
            "DELETE FROM old_orders",
            "INSERT INTO n0.totals (id, orders) VALUES (1, 2)",
            "CREATE PROCEDURE `p`(IN price DECIMAL(5, 2), OUT orders INT) DO 0",
        ] {
            assert!(!is_violation(source, "n0", false), "{source}");
        }
        assert!(!is_violation("DELETE FROM orders", "reports", false));
    }

    #[test]
    fn a_copy_of_a_global_table_may_be_read_but_not_written() {
        assert!(!is_violation("INSERT INTO a SELECT id FROM orders", "n0", true));
        assert!(is_violation("DELETE FROM orders", "n0", true));
        assert!(is_violation("INSERT INTO orders VALUES (1)", "n0", true));
    }
}
