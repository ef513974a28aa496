//! Keeps sharded copies of the tables that a script makes on the plain server.

use std::collections::{BTreeMap, BTreeSet};

use shardcat_tests::{Bed, Client, Failure, NODES};

use super::script::{substitute, words};

/// The shard key of a table that does not start with an integer column.
const HIDDEN_KEY: &str = "_place";
const MAX_ROWS: usize = 5000;

/// Each table's shard key.
pub type Keys = BTreeMap<String, String>;

/// A layout names its key, and a script reuses its tables' names. So `t1 (a INT, ...)` becomes `t1_a` until the next `t1`.
pub fn name_by_key(statements: &mut [String]) -> Keys {
    let (mut keys, mut names) = (Keys::new(), BTreeMap::new());
    for sql in statements {
        let opening: Vec<_> = words(sql).take(5).collect();
        if let [create, table, name, column, kind] = opening[..]
            && [create, table].join(" ").eq_ignore_ascii_case("CREATE TABLE")
            && name.is_ascii()
        {
            let is_integer = ["int", "integer", "bigint", "smallint", "tinyint"].contains(&&*kind.to_lowercase());
            let key = if is_integer { column.to_lowercase() } else { HIDDEN_KEY.to_owned() };
            let renamed = format!("{}_{key}", name.to_lowercase());
            names.insert(name.to_owned(), renamed.clone());
            keys.insert(renamed, key);
        }
        *sql = substitute(sql, &names);
    }
    keys
}

/// Tables with as many shards are co-located.
fn shards(table: &str) -> usize {
    if table.starts_with("t3") || table.starts_with("t4") { 3 } else { 2 }
}

pub fn toml(keys: &Keys) -> String {
    let layout = |(table, key): (&String, _)| {
        format!("'{table}' = {{ nodes = {:?}, key = '{key}', plugin = 'mod' }}\n", &NODES[..shards(table)])
    };
    format!("[schemas.shop.tables]\n{}", keys.iter().map(layout).collect::<String>())
}

pub struct Mirror<'a> {
    bed: &'a Bed,
    keys: Keys,
    plain: Client,
    proxy: Client,
    /// The definition and checksum of each table as it was copied, or why it could not be.
    copied: BTreeMap<String, (Vec<String>, Result<(), Failure>)>,
}

impl<'a> Mirror<'a> {
    pub fn new(bed: &'a Bed, keys: Keys) -> Self {
        let (mut plain, mut proxy) = (bed.reference(), bed.client());
        plain.run("SET sql_mode = 'ALLOW_INVALID_DATES,NO_AUTO_VALUE_ON_ZERO'");
        proxy.run("SET sql_mode = ''");
        Self { bed, keys, plain, proxy, copied: BTreeMap::new() }
    }

    /// Brings the tables that a query names up to date. None if it names none, or something that has no copy.
    pub fn prepare(&mut self, sql: &str) -> Option<Vec<String>> {
        let named: BTreeSet<_> = words(sql).collect();
        let mut tables = self.plain.column("SHOW TABLES");
        tables.retain(|table| named.contains(table.as_str()));
        let is_stale = |table: &String| named.contains(table.as_str()) && !tables.contains(table);
        (!tables.is_empty()
            && !self.copied.keys().any(is_stale)
            && tables.iter().all(|table| self.keys.contains_key(table)))
        .then_some(())?;
        for table in &tables {
            let show =
                |what| Some(self.plain.ask(format!("{what} TABLE {table}")).into_result().ok()?.text()[0][1].clone());
            let state = ["SHOW CREATE", "CHECKSUM"].map(show).into_iter().collect::<Option<Vec<_>>>()?;
            if self.copied.get(table).is_none_or(|(copied, _)| *copied != state) {
                let result = self.copy(table, &state[0]);
                if let Err(failure) = &result {
                    println!("cannot shard {table}: {failure}");
                }
                self.copied.insert(table.clone(), (state, result));
            }
            self.copied[table].1.as_ref().ok()?;
        }
        Some(tables)
    }

    fn copy(&mut self, table: &str, definition: &str) -> Result<(), Failure> {
        let (key, count) = (&self.keys[table], shards(table));
        if self.plain.value(format!("SELECT COUNT(*) > {MAX_ROWS} FROM {table}")) == "1" {
            return Err(Failure { code: 0, state: String::new(), message: format!("it has over {MAX_ROWS} rows") });
        }
        let columns = self.plain.column(format!("SHOW COLUMNS FROM {table} WHERE Extra NOT LIKE '%GENERATED%'"));
        let columns = format!("`{}`", columns.join("`, `"));
        let (definition, hidden, place) = match key == HIDDEN_KEY {
            true => (
                definition.replacen("\n)", &format!(", {key} INT INVISIBLE)"), 1),
                format!(", {key}"),
                format!("ROWNUM() AS {key}"),
            ),
            false => (definition.to_owned(), String::new(), "0".to_owned()),
        };
        self.proxy.ask(format!("DROP TABLE IF EXISTS {table}")).into_result()?;
        self.proxy.ask(definition).into_result()?;
        for (shard, node) in NODES[..count].iter().enumerate() {
            let sql = format!(
                "INSERT INTO {}.{table} ({columns}{hidden}) SELECT {columns}{hidden} \
                 FROM (SELECT {columns}, {place} FROM {table} LIMIT {MAX_ROWS}) placed \
                 WHERE (COALESCE(`{key}`, 0) % {count} + {count}) % {count} = {shard}",
                self.bed.backends.database(node)
            );
            self.plain.ask(sql).into_result()?;
        }
        Ok(())
    }
}
