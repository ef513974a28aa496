//! The values and conditions of random writes.
//!
//! A statement has one right result: wherever the order of its rows could matter, it has a total ORDER BY. The
//! generator reads the reference's keys, so that most statements find rows and few break a constraint.

use std::collections::BTreeSet;

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use shardcat_testbed::Flavor;
use shardcat_tests::{Client, install};

use super::schema::{Table, list_affected_tables};
use super::script::parse_parameter;
use super::session::Settings;
use super::types::Type;
use super::write::{Form, Write};

/// Below this, a table mostly gets inserts. At twice as many rows, it gets none.
const TARGET_ROW_COUNT: usize = 16;

/// The keys of a stored row, as SQL.
#[derive(Clone)]
pub struct RowKeys {
    pub id: String,
    pub owner: String,
    pub code: String,
}

/// Generates one statement.
pub struct Generator<'a, 'b> {
    pub random: &'b mut StdRng,
    /// The reference's session, which sees the open transaction.
    reference: &'b mut Client,
    /// No row has an id from this one on, except by AUTO_INCREMENT.
    next_id: &'b mut usize,
    pub write: Write<'a>,
    /// Of the written table.
    pub rows: Vec<RowKeys>,
}

pub fn is_mariadb() -> bool {
    install().flavor == Flavor::MariaDb
}

pub fn generate_write<'a>(
    random: &mut StdRng,
    reference: &mut Client,
    next_id: &mut usize,
    tables: &'a [Table],
    settings: &Settings,
) -> Write<'a> {
    let mut table = tables.choose(random).expect("a table");
    if table.find_foreign_key("owner").is_some() && read_keys(reference, "purchase").is_empty() {
        table = &tables[1];
    }
    let write = Write {
        sql: String::new(),
        table,
        joined_table: None,
        tables,
        settings: settings.clone(),
        forms: BTreeSet::from_iter(random.random_bool(0.25).then_some(Form::Prepared)),
        assigned_columns: Vec::new(),
        written_types: Vec::new(),
        copied_types: Vec::new(),
    };
    let mut generator = Generator { rows: read_keys(reference, table.name), random, reference, next_id, write };
    let row_count = generator.rows.len();
    let sql = match generator.random.random_range(0..20) {
        _ if row_count < TARGET_ROW_COUNT / 3 => generator.generate_insert(),
        0..8 if row_count >= TARGET_ROW_COUNT * 2 => generator.generate_delete(),
        0..7 => generator.generate_insert(),
        7 => generator.generate_load(),
        8..14 => generator.generate_update(),
        14..16 if generator.write.settings.get("sql_safe_updates").is_none() => generator.generate_join(),
        14..18 if row_count < TARGET_ROW_COUNT => generator.generate_insert(),
        _ => generator.generate_delete(),
    };
    if !sql.contains('«') {
        generator.write.forms.remove(&Form::Prepared);
    }
    Write { sql, ..generator.write }
}

fn read_keys(reference: &mut Client, table: &str) -> Vec<RowKeys> {
    // A hexadecimal string is the same under every `character_set_results`.
    let rows = reference.rows(format!("SELECT id, owner, HEX(code) FROM {table} ORDER BY 1, 2, 3 LIMIT 1000"));
    let convert_row = |row: Vec<String>| {
        let code = match parse_parameter(&format!("x'{}'", row[2])) {
            Some(mysql_async::Value::Bytes(bytes)) => format!("'{}'", String::from_utf8_lossy(&bytes)),
            _ => "'none'".to_owned(),
        };
        RowKeys { id: row[0].clone(), owner: row[1].clone(), code }
    };
    rows.into_iter().map(convert_row).collect()
}

pub fn has_unique_ids(rows: &[RowKeys]) -> bool {
    rows.array_windows().all(|[one, other]| one.id != other.id)
}

impl<'a> Generator<'a, '_> {
    pub fn draw_bool(&mut self, probability: f64) -> bool {
        self.random.random_bool(probability)
    }

    pub fn draw_number(&mut self, end: usize) -> usize {
        self.random.random_range(0..end)
    }

    pub fn choose<T: Clone>(&mut self, choices: &[T]) -> T {
        choices.choose(self.random).expect("a choice").clone()
    }

    pub fn add_forms<const N: usize>(&mut self, forms: [Form; N]) {
        self.write.forms.extend(forms);
    }

    /// Makes a parameter of most literals in a prepared statement.
    pub fn bind(&mut self, literal: String) -> String {
        let is_bound = self.write.has(Form::Prepared) && parse_parameter(&literal).is_some() && self.draw_bool(0.8);
        if is_bound { format!("«{literal}»") } else { literal }
    }

    /// The first of `count` ids that no row has.
    pub fn reserve_ids(&mut self, count: usize) -> usize {
        *self.next_id += count;
        *self.next_id - count
    }

    pub fn read_keys(&mut self, table: &Table) -> Vec<RowKeys> {
        read_keys(self.reference, table.name)
    }

    /// A table that the statement does not change.
    pub fn choose_source(&mut self) -> &'a Table {
        let affected = list_affected_tables(self.write.tables, self.write.table);
        let others: Vec<_> = self.write.tables.iter().filter(|table| !affected.contains(&table.name)).collect();
        self.choose(&others)
    }

    /// A column of `source` to copy into a column of type `target`.
    pub fn choose_source_column(&mut self, source: &Table, target: &'static Type) -> Option<&'static str> {
        let kind = match source.types.iter().find(|kind| kind.name == target.name) {
            Some(kind) => kind,
            None if self.draw_bool(0.15) => self.choose(&source.types),
            None => return None,
        };
        if kind.name == "c_enum" {
            let found = self.reference.rows(format!("SELECT 1 FROM {} WHERE c_enum + 0 = 0 LIMIT 1", source.name));
            self.write.forms.extend(found.first().map(|_| Form::EnumErrorValue));
        }
        self.write.copied_types.push((kind, target));
        self.write.written_types.push(target);
        Some(kind.name)
    }

    /// A value for `column`, as a literal. A key's value is that of a stored row with `collision_probability`.
    pub fn generate_literal(&mut self, column: &str, collision_probability: f64) -> String {
        let table = self.write.table;
        let stored = self.rows.choose(self.random).cloned().filter(|_| self.draw_bool(collision_probability));
        if let Some(key) = table.find_foreign_key(column) {
            let parents = read_keys(self.reference, key.parent);
            return match parents.choose(self.random) {
                _ if column == "kind_id" && self.draw_bool(0.3) => "NULL".into(),
                Some(parent) if !self.draw_bool(0.03) => parent.id.clone(),
                _ => {
                    self.add_forms([Form::MissingParent]);
                    "99999".into()
                }
            };
        }
        let may_collide = if ["id", "code"].contains(&column) { stored.is_some() } else { column.starts_with("c_") };
        self.write.forms.extend((may_collide && table.is_unique(column)).then_some(Form::Collision));
        match (column, stored) {
            ("id", Some(row)) => row.id,
            ("id", None) => self.reserve_ids(1).to_string(),
            ("owner" | "kind_id", _) => (1 + self.draw_number(12)).to_string(),
            ("code", Some(row)) => self.choose(&[row.code.to_uppercase(), row.code.replace('a', "ä"), row.code]),
            ("code", None) if table.shard_key != Some("code") && self.draw_bool(0.1) => "NULL".into(),
            ("code", None) => format!("'a{}'", self.reserve_ids(1)),
            ("n", _) if self.draw_bool(0.02) => {
                let value = self.choose(&["300", "'x'", "13", "NULL"]);
                self.write.forms.extend((value == "NULL").then_some(Form::RejectedNull));
                value.into()
            }
            ("n", _) => self.draw_number(13).to_string(),
            _ => self.generate_typed_literal(table.types.iter().find(|kind| kind.name == column).expect("a column")),
        }
    }

    fn generate_typed_literal(&mut self, kind: &'static Type) -> String {
        let table = self.write.table;
        let null_probability = match () {
            () if table.shard_key == Some(kind.name) => 0.0,
            () if table.is_unique(kind.name) => 0.9,
            () => 0.1,
        };
        if self.draw_bool(null_probability) {
            return "NULL".into();
        }
        let is_lenient = !self.write.settings.is_strict() || self.write.has(Form::Ignore);
        let is_invalid = self.draw_bool(if is_lenient { 0.15 } else { 0.01 });
        let value = self.choose(&if is_invalid { kind.list_invalid_values() } else { kind.list_valid_values() });
        self.write.forms.extend(value.starts_with("JSON_OBJECT").then_some(Form::JsonDecimal));
        self.write.forms.extend((is_invalid && kind.name == "c_json").then_some(Form::InvalidJson));
        self.write.written_types.push(kind);
        value.into()
    }

    /// As [`Self::generate_literal`], but it may be a parameter or an expression.
    pub fn generate_value(&mut self, column: &str, collision_probability: f64) -> String {
        let literal = self.generate_literal(column, collision_probability);
        let is_integer = ["id", "owner", "n"].contains(&column) && literal.parse::<u32>().is_ok();
        match self.draw_number(30) {
            0 if is_integer => self.bind(format!("'{literal}'")),
            1 if is_integer => self.bind(format!("{literal}.4")),
            2 if is_integer => format!("{} + @number - @number", self.bind(literal)),
            3 if column == "code" && literal != "NULL" => format!("CONCAT({}, '')", self.bind(literal)),
            4 if column != "id" && column != "code" && self.write.table.find_foreign_key(column).is_none() => {
                if self.write.table.shard_key == Some(column) && column != "owner" { literal } else { "DEFAULT".into() }
            }
            _ => self.bind(literal),
        }
    }

    /// A condition without a subquery that mostly matches some of `rows`, of the table called `alias`.
    pub fn generate_condition(&mut self, alias: &str, rows: &[RowKeys]) -> String {
        let mut choose_row = || {
            let absent = RowKeys { id: "1".into(), owner: "1".into(), code: "'none'".into() };
            rows.choose(self.random).cloned().unwrap_or(absent)
        };
        let [row, second, third, fourth] = std::array::from_fn(|_| choose_row());
        let id = self.bind(row.id.clone());
        match self.draw_number(9) {
            0 | 1 => format!("{alias}.id IN ({id}, {}, {}, {})", second.id, third.id, fourth.id),
            2 => format!("{alias}.owner IN ({}, {})", self.bind(row.owner), second.owner),
            3 => format!("({alias}.code = {} OR {alias}.id = {})", self.bind(row.code), second.id),
            4 => format!("{alias}.id >= {id}"),
            5 => format!("{alias}.id <= {id} AND {alias}.n < 11"),
            6 => format!("{alias}.id % 3 = {id} % 3"),
            7 => format!("{alias}.owner = {}", self.bind(row.owner)),
            _ => format!("{alias}.id = {id}"),
        }
    }

    /// The WHERE condition of an UPDATE or DELETE of one table.
    pub fn generate_filter(&mut self) -> String {
        let (table, rows) = (self.write.table, self.rows.clone());
        let (name, is_safe) = (table.name, self.write.settings.get("sql_safe_updates").is_some());
        if let Some(key) = table.unique_keys.first()
            && self.draw_bool(if is_safe { 0.7 } else { 0.2 })
        {
            self.add_forms([Form::PointFilter]);
            let row = self.choose(&rows);
            let owner = if key.len() > 1 { format!(" AND owner = {}", row.owner) } else { String::new() };
            return format!("id = {}{owner}", self.bind(row.id));
        }
        // For any other condition, `sql_safe_updates` follows the optimizer's choice of an index.
        if is_safe {
            return "id % 4 = 1".into();
        }
        let condition = self.generate_condition(name, &rows);
        if self.draw_bool(0.75) {
            return condition;
        }
        self.add_forms([Form::Subquery]);
        let source = self.choose_source().name;
        match self.draw_number(9) {
            0..3 => format!("{name}.n IN (SELECT n FROM {source} WHERE id % 3 = {})", self.draw_number(3)),
            3..6 => {
                format!("{condition} AND NOT EXISTS (SELECT 1 FROM {source} o WHERE o.n = {name}.n AND o.id % 4 = 0)")
            }
            6 | 7 => format!("{condition} AND {name}.n <= (SELECT MAX(n) FROM {source})"),
            _ => {
                self.add_forms([Form::ReadsTarget]);
                format!("{name}.id = (SELECT MAX(id) FROM {name} o)")
            }
        }
    }
}
