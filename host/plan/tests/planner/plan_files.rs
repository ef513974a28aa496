//! Each file in `plans` has statements, each followed by its plan or its refusal on indented lines.
//!
//! `SHARDCAT_REWRITE_PLANS=1` rewrites the files.

use std::collections::BTreeSet;
use std::fs;

use shardcat_plan::gather::{Form, GatherCache, Reach};
use shardcat_plan::routing::Target;
use shardcat_plan::select::SelectPlan;
use shardcat_plan::write::{ChangePlan, General};
use shardcat_plan::{Plan, Routed, Template};
use shardcat_sql::Statement;
use shardcat_wire::SqlError;

use crate::fixture::{CATALOG, block_on, get_bindings, get_circumstances, get_context, get_repository_path, lex};

type Lines = Result<Vec<String>, SqlError>;

fn format_sql(sql: &[u8]) -> String {
    String::from_utf8_lossy(sql).replace('`', "").split_whitespace().collect::<Vec<_>>().join(" ")
}

fn format_nodes(targets: &[Target]) -> String {
    let names = targets.iter().map(|target| CATALOG.config.nodes[target.node().unwrap_or(0)].name.as_str());
    names.collect::<Vec<_>>().join(" ")
}

/// The nodes, and the SQL for the first of them.
fn format_step(name: &str, sql: &Template, targets: &[Target], statement: &Statement<'_>, routed: &Routed) -> String {
    let lists = block_on(routed.routing.lists(get_circumstances(statement))).unwrap();
    let sql = sql.to_own_sql(&get_bindings(statement, routed), &targets[0], &lists);
    format!("{name} on {}: {}", format_nodes(targets), format_sql(&sql))
}

fn describe_select(statement: &Statement<'_>, select: &SelectPlan) -> Lines {
    let routed = &select.routed;
    let line = match (block_on(routed.routing.route(get_circumstances(statement))), &select.merge) {
        (Ok(targets), _) if targets.len() == 1 => {
            let name = if select.is_point_read { "Point read" } else { "Relay" };
            format_step(name, &routed.sql, &targets, statement, routed)
        }
        (Ok(targets), Ok(merge)) => match &merge.describe {
            Some(sql) => format_step("Merge, after describing its keys,", sql, &targets, statement, routed),
            None => format_step("Merge", &merge.finish(Vec::new())?.sql, &targets, statement, routed),
        },
        _ => return describe_gather(statement),
    };
    Ok(vec![line])
}

fn describe_gather(statement: &Statement<'_>) -> Lines {
    let plan = GatherCache::default().get(statement, get_context(), Reach::Joins)?;
    let mut lines = Vec::new();
    for input in &plan.inputs {
        let form = match input.form {
            Form::Rows { .. } => "rows",
            Form::First(_) => "first rows",
            Form::Groups => "groups",
        };
        let sources = input.keys.iter().map(|source| format!(", by keys of {}", plan.inputs[source.input].alias));
        let sql = input.query(&get_bindings(statement, &plan.finish), b"", 1000)?;
        lines.push(format!("Gather {form} of {}{}: {}", input.alias, sources.collect::<String>(), format_sql(&sql)));
    }
    Ok(lines)
}

fn describe_change(statement: &Statement<'_>, change: &ChangePlan) -> Lines {
    if let Ok(targets) = block_on(change.routed.routing.route(get_circumstances(statement)))
        && change.reach(statement).includes(targets.iter().filter(|target| !target.is_copy).count())
    {
        return Ok(vec![format_step("Write", &change.routed.sql, &targets, statement, &change.routed)]);
    }
    Ok(vec![match change.general()? {
        General::Keyed(_) => "Read, then write by key".into(),
        General::Feed(feed) => format!("Read, then insert: {}", format_sql(&feed.read(statement, &[]))),
    }])
}

fn describe_plan(sql: &str) -> Lines {
    let statement = &lex(sql);
    let plan = shardcat_plan::plan(statement, get_context())?;
    let tables: BTreeSet<_> = plan.list_table_accesses().iter().map(|(table, _)| table.name.as_str()).collect();
    let tables = Vec::from_iter(tables).join(", ");
    match &plan {
        Plan::Select(select) => describe_select(statement, select),
        Plan::Change(change) => describe_change(statement, change),
        Plan::Insert(insert) => Ok(vec![format!("Insert into {tables}, directly on {:?}", insert.reach)]),
        Plan::Ddl(ddl) if ddl.filling.is_some() => Ok(vec![format!("Create, then insert, using {tables}")]),
        Plan::Ddl(ddl) => {
            let targets = ddl.steps.iter().map(|step| step.targets(get_circumstances(statement)));
            targets.map(|targets| Ok(format!("DDL on {}", format_nodes(&targets?)))).collect()
        }
        other => panic!("no description for the plan of {sql}: {other:?}"),
    }
}

#[test]
fn plans_match_their_files() {
    let mut statement_count = 0;
    for entry in fs::read_dir(get_repository_path("host/plan/tests/planner/plans")).unwrap() {
        let path = entry.unwrap().path();
        let expected = fs::read_to_string(&path).unwrap();
        let mut actual = String::new();
        for line in expected.lines().filter(|line| !line.starts_with(' ')) {
            actual += &format!("{line}\n");
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            let lines = describe_plan(line).unwrap_or_else(|error| {
                vec![format!("Error {}: {}", error.code, String::from_utf8_lossy(&error.message))]
            });
            actual.extend(lines.iter().map(|line| format!("    {line}\n")));
            statement_count += 1;
        }
        if std::env::var_os("SHARDCAT_REWRITE_PLANS").is_some() {
            fs::write(&path, actual).unwrap();
            continue;
        }
        for (index, (actual, expected)) in actual.lines().zip(expected.lines()).enumerate() {
            assert_eq!(actual, expected, "{}:{}", path.display(), index + 1);
        }
        assert_eq!(actual.len(), expected.len(), "{}", path.display());
    }
    assert!(statement_count >= 80, "{statement_count}");
}
