//! A catalog of the conformance schema and a few more tables, with real partition plugins.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use shardcat_catalog::{Catalog, Column, Definition, Schema, ServerInfo, Table, UniqueKey};
use shardcat_placement::RuleEngine;
use shardcat_plan::routing::{Circumstances, Conversions};
use shardcat_plan::{Bindings, Context, Routed};
use shardcat_sql::{Charset, Dialect, Statement};
use tokio::runtime::Runtime;

const CLUSTER: &str = r#"
users.app = { password = "secret" }
groups.g0 = { primary = "127.0.0.1:1", user = "proxy", password = "secret" }
groups.g1 = { primary = "127.0.0.1:2", user = "proxy", password = "secret" }
nodes."dn$0-1" = { group = "g0", database = "dn$0-1" }
nodes."dn$2-3" = { group = "g1", database = "dn$2-3" }
"#;

const MORE_LAYOUTS: &str = r#"
[schemas.shop.tables.by_mod]
nodes = "dn$0-3"
key = "a"
plugin = "mod"
[schemas.shop.tables.by_range]
nodes = "dn$0-3"
key = "a"
plugin = "range"
properties = { map = ["0-2=0", "3-5=1", "6-8=2"], default_shard = 3 }
[schemas.shop.tables.by_pair]
nodes = "dn$0-3"
key = ["a", "b"]
[schemas.shop.tables.guarded]
nodes = "dn$0-3"
key = "a"
plugin = "mod"
allow_full_scan = false
"#;

pub static CATALOG: LazyLock<Catalog> = LazyLock::new(build_catalog);
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

pub fn get_repository_path(relative_path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(relative_path)
}

pub fn read_repository_file(relative_path: &str) -> String {
    std::fs::read_to_string(get_repository_path(relative_path)).unwrap()
}

fn build_catalog() -> Catalog {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("shardcat.toml");
    std::fs::write(&path, [CLUSTER, &read_repository_file("tests/conformance/layout.toml"), MORE_LAYOUTS].concat())
        .unwrap();
    let config = Arc::new(shardcat_config::load(&path).unwrap().config);
    let cache_directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("plugin-cache");
    let layouts = RuleEngine::new(Some(&cache_directory)).layouts(&config).unwrap();
    let script = read_repository_file("tests/conformance/schema.sql");
    let tables = layouts["shop"].iter().map(|(name, layout)| {
        let items =
            script.split_once(&format!("CREATE TABLE {name} (\n")).map_or("a INT\nb INT\nc INT", |(_, rest)| rest);
        let definition = Some(parse_definition(items).into());
        (name.clone(), Table::plain("shop", name, layout.clone(), definition).into())
    });
    Catalog {
        generation: 1,
        servers: vec![ServerInfo::default(); config.groups.len()],
        schemas: [("shop".into(), Schema { default_node: Some(0), tables: tables.collect() })].into_iter().collect(),
        catlets: Arc::default(),
        config,
    }
}

/// Reads the items of a CREATE TABLE, one on each line.
fn parse_definition(items: &str) -> Definition {
    let mut definition = Definition::default();
    for line in items.lines().take_while(|line| !line.starts_with(')')) {
        let line = line.trim().trim_end_matches(',');
        let words: Vec<_> = line.split(' ').collect();
        match words[0] {
            "KEY" => {}
            "PRIMARY" | "UNIQUE" => {
                let names = line.split_once('(').unwrap().1.trim_end_matches(')').split(", ");
                let columns = names.map(|name| definition.position(name).unwrap()).collect();
                let name = if words[0] == "PRIMARY" { words[0] } else { words[2] };
                definition.unique_keys.push(UniqueKey { name: name.into(), columns, partial: false });
            }
            name => {
                let declared_type = words[1].to_lowercase() + if line.contains("UNSIGNED") { " unsigned" } else { "" };
                let collation = line
                    .split_once("COLLATE ")
                    .map_or("utf8mb4_general_ci", |(_, rest)| rest.split(' ').next().unwrap());
                definition.columns.push(Column::new(
                    name.into(),
                    declared_type,
                    collation,
                    !line.contains("NOT NULL"),
                    line,
                ));
            }
        }
    }
    definition
}

pub fn get_context() -> Context<'static> {
    Context {
        catalog: &CATALOG,
        user: "app",
        host: "localhost",
        schema: Some("shop"),
        node: None,
        is_pinned: false,
        temporaries: &[],
    }
}

pub fn get_dialect() -> Dialect {
    Dialect::new("8.4.3", "STRICT_TRANS_TABLES", Charset::UTF8)
}

pub fn lex(sql: &str) -> Statement<'_> {
    Statement::lex(sql.as_bytes(), &get_dialect()).unwrap().0
}

pub fn get_circumstances<'a>(statement: &'a Statement<'a>) -> Circumstances<'a> {
    Circumstances { statement, catalog: &CATALOG, conversions: Conversions::default(), cost: &|_| 0, pin: None }
}

pub fn get_bindings<'a>(statement: &'a Statement<'a>, routed: &'a Routed) -> Bindings<'a> {
    Bindings {
        statement,
        catalog: &CATALOG,
        routing: &routed.routing,
        value: &|value| format!("<{value:?}>"),
        limit: None,
    }
}

/// Polls `future` on the calling thread.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    RUNTIME.block_on(future)
}
