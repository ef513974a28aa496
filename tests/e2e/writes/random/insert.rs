//! Random INSERT, REPLACE, upsert and LOAD DATA statements.

use super::generator::{Generator, has_unique_ids, is_mariadb};
use super::script::{FILE_SEPARATOR, GENERATES_IDS};
use super::types::Family;
use super::write::Form;

impl Generator<'_, '_> {
    pub fn generate_insert(&mut self) -> String {
        let table = self.write.table;
        let (verb, forms) = self.choose::<(_, &[Form])>(&[
            ("INSERT", &[Form::Insert]),
            ("INSERT", &[Form::Insert]),
            ("INSERT", &[Form::Insert]),
            ("INSERT IGNORE", &[Form::Insert, Form::Ignore]),
            ("REPLACE", &[Form::Replace]),
            ("INSERT", &[Form::Upsert]),
            ("INSERT", &[Form::Upsert]),
            ("INSERT IGNORE", &[Form::Upsert, Form::Ignore]),
        ]);
        self.write.forms.extend(forms);
        let is_plain = forms == [Form::Insert];
        let generates_ids = is_plain && table.has_auto_increment && self.draw_bool(0.7);
        let mut columns = self.choose_columns();
        if generates_ids {
            self.add_forms([Form::GeneratedIds]);
            columns.remove(0);
        }
        let collision_probability = if is_plain { 0.015 } else { 0.3 };
        let rows = match self.draw_number(10) {
            0..3 => self.generate_query(&columns, is_plain),
            3 => self.generate_set_clause(&columns, collision_probability),
            _ => self.generate_values(&columns, collision_probability),
        };
        let upsert = if self.write.has(Form::Upsert) { self.generate_upsert(&columns) } else { String::new() };
        let returning = match is_mariadb() && !generates_ids && self.draw_bool(0.06) {
            true => {
                self.add_forms([Form::Returning]);
                " RETURNING id, code, n + 1"
            }
            false => "",
        };
        let comment = if generates_ids { GENERATES_IDS } else { "" };
        format!("{verb} INTO {} {rows}{upsert}{returning} {comment}", table.name).trim_end().to_owned()
    }

    /// `id` comes first.
    fn choose_columns(&mut self) -> Vec<&'static str> {
        let table = self.write.table;
        let optional = ["owner", "code", "n", "kind_id"].into_iter().chain(table.types.iter().map(|kind| kind.name));
        let is_required = |column| table.shard_key == Some(column) || table.is_unique(column);
        ["id"].into_iter().chain(optional.filter(|&column| is_required(column) || self.draw_bool(0.85))).collect()
    }

    fn generate_set_clause(&mut self, columns: &[&str], collision_probability: f64) -> String {
        let reads_default = self.write.table.find_foreign_key("owner").is_none() && self.draw_bool(0.1);
        let assign = |column: &&str| match *column {
            "owner" if reads_default => {
                self.add_forms([Form::ReadsOwnDefault]);
                "owner = owner + 1".to_owned()
            }
            _ => format!("{column} = {}", self.generate_value(column, collision_probability)),
        };
        format!("SET {}", columns.iter().map(assign).collect::<Vec<_>>().join(", "))
    }

    fn generate_values(&mut self, columns: &[&str], collision_probability: f64) -> String {
        let row_count = self.choose(&[1, 1, 2, 3, 5, 8]);
        self.write.forms.extend((row_count > 1).then_some(Form::MultiRow));
        let has_subquery = self.draw_bool(0.15);
        let mut generate_row = |_| {
            let generate_cell = |column: &&str| match *column {
                "n" if has_subquery => self.generate_scalar_subquery(),
                _ => self.generate_value(column, collision_probability),
            };
            columns.iter().map(generate_cell).collect::<Vec<_>>()
        };
        let mut rows: Vec<_> = (0..row_count).map(&mut generate_row).collect();
        // The statement's rows may also collide with one another.
        let key_index = self.draw_number(3).min(columns.len() - 1);
        if row_count > 1 && self.draw_bool(collision_probability) {
            self.add_forms([Form::Collision]);
            rows[row_count - 1][key_index] = rows[0][key_index].clone();
        }
        let rows: Vec<_> = rows.iter().map(|cells| format!("({})", cells.join(", "))).collect();
        format!("({}) VALUES {}", columns.join(", "), rows.join(", "))
    }

    fn generate_scalar_subquery(&mut self) -> String {
        self.add_forms([Form::Subquery]);
        if self.draw_bool(0.1) {
            self.add_forms([Form::ReadsTarget]);
            return format!("(SELECT COUNT(*) % 13 FROM {} o)", self.write.table.name);
        }
        format!("(SELECT COUNT(*) % 13 FROM {} WHERE n >= {})", self.choose_source().name, self.draw_number(9))
    }

    fn generate_query(&mut self, columns: &[&'static str], needs_new_keys: bool) -> String {
        let table = self.write.table;
        let source = if self.draw_bool(0.3) { table } else { self.choose_source() };
        let rows = self.read_keys(source);
        // Ties would leave the order of the inserted rows open.
        if rows.is_empty() || !has_unique_ids(&rows) {
            return self.generate_values(columns, 0.0);
        }
        self.add_forms([Form::Select, Form::MultiRow]);
        self.write.forms.extend((!needs_new_keys).then_some(Form::Collision));
        let first_id = self.reserve_ids(101);
        let new_id = format!("o.id % 101 + {first_id}");
        let generate_item = |&column: &&'static str| {
            let kind = table.types.iter().find(|kind| kind.name == column);
            let is_key = table.shard_key == Some(column) || table.is_unique(column);
            match (column, kind) {
                ("id", _) if needs_new_keys || self.draw_bool(0.4) => new_id.clone(),
                ("code", _) if (is_key && needs_new_keys) || table.shard_key == Some(column) => {
                    format!("CONCAT('s', {new_id})")
                }
                ("owner", _) if table.find_foreign_key(column).is_some() && source.name == "purchase" => "o.id".into(),
                ("owner" | "kind_id", _) if table.find_foreign_key(column).is_some() => {
                    self.generate_literal(column, 0.0)
                }
                ("owner", _) => self.choose(&["o.owner", "o.owner", "o.id % 7 + 1"]).into(),
                ("n", _) => match self.draw_number(24) {
                    0 => self.mark(Form::HexLiteralInQuery, "0x03"),
                    1 => self.mark(Form::DivisionByZero, "COALESCE(5 DIV (o.n % 2), 1)"),
                    2 => self.mark(Form::RejectedNull, "NULLIF(o.n, o.n - o.n % 3)"),
                    _ => "o.n".into(),
                },
                (_, None) => format!("o.{column}"),
                (_, Some(_)) if table.shard_key == Some(column) => self.generate_literal(column, 0.0),
                (_, Some(_)) if is_key && needs_new_keys => "NULL".into(),
                (_, Some(kind)) => match self.choose_source_column(source, kind) {
                    Some(name) => format!("o.{name}"),
                    None if matches!(kind.family, Family::Decimal | Family::Float) => match self.draw_bool(0.7) {
                        true => "o.n / 7".into(),
                        false => self.mark(Form::HiddenDigits, "PI()"),
                    },
                    None => "NULL".into(),
                },
            }
        };
        let items = columns.iter().map(generate_item).collect::<Vec<_>>().join(", ");
        let (condition, direction) = (self.generate_condition("o", &rows), self.choose(&["", " DESC"]));
        let limit = self.choose(&["", " LIMIT 3", " LIMIT 8"]);
        let query = format!("SELECT {items} FROM {} o WHERE {condition} ORDER BY o.id{direction}{limit}", source.name);
        format!("({}) {query}", columns.join(", "))
    }

    /// Records that the statement has `form`, and returns `sql`.
    pub fn mark(&mut self, form: Form, sql: &str) -> String {
        self.add_forms([form]);
        sql.to_owned()
    }

    fn generate_upsert(&mut self, columns: &[&'static str]) -> String {
        let (name, is_query) = (self.write.table.name, self.write.has(Form::Select));
        let has_values = !is_query && !self.write.has(Form::Subquery);
        if !is_mariadb() && has_values && columns.contains(&"n") && self.draw_bool(0.2) {
            self.write.assigned_columns.push("n");
            if self.draw_bool(0.7) {
                return " AS given ON DUPLICATE KEY UPDATE n = given.n".into();
            }
            self.add_forms([Form::RowAliasColumns]);
            let aliases: Vec<_> = columns.iter().map(|column| format!("new_{column}")).collect();
            return format!(" AS given ({}) ON DUPLICATE KEY UPDATE n = new_n", aliases.join(", "));
        }
        let mut assignments = Vec::new();
        for _ in 0..=self.draw_number(2) {
            let column = self.choose(columns);
            if self.write.assigns(column) {
                continue;
            }
            self.write.assigned_columns.push(column);
            let value = match (column, self.draw_number(6)) {
                ("n", 0) if is_query => "o.n".into(),
                ("n", 1) if has_values => {
                    let source = self.choose_source().name;
                    self.mark(
                        Form::CorrelatedUpsert,
                        &format!("(SELECT COUNT(*) FROM {source} s WHERE s.n = {name}.n)"),
                    )
                }
                ("id", 1) => self.mark(Form::IncrementsKey, &format!("{name}.id + 1")),
                ("n", 2 | 3) => format!("({name}.n + 1) % 13"),
                (_, 0) => self.generate_value(column, 0.1),
                _ => format!("VALUES({column})"),
            };
            assignments.push(format!("{name}.{column} = {value}"));
        }
        format!(" ON DUPLICATE KEY UPDATE {}", assignments.join(", "))
    }

    /// `tests/e2e/load` varies the file formats.
    pub fn generate_load(&mut self) -> String {
        let table = self.write.table;
        let (verb, form) = self.choose(&[("", Form::Ignore), (" IGNORE", Form::Ignore), (" REPLACE", Form::Replace)]);
        self.add_forms([Form::Load, Form::MultiRow, form]);
        let columns = self.choose_columns();
        let mut file = String::new();
        for _ in 0..=self.draw_number(8) {
            let generate_field = |column: &&str| {
                let literal = self.generate_literal(column, 0.2);
                match literal.strip_prefix('\'').and_then(|text| text.strip_suffix('\'')) {
                    Some(text) => text.replace("''", "'"),
                    None if literal.parse::<f64>().is_ok() => literal,
                    None if table.shard_key == Some(column) => "1".to_owned(),
                    None => "^N".to_owned(),
                }
            };
            file += &(columns.iter().map(generate_field).collect::<Vec<_>>().join("|") + ";");
        }
        let (mut fields, mut assignment) = (columns.clone(), "");
        if self.draw_bool(0.2) {
            (fields[0], assignment) = ("@id", " SET id = @id + 0");
        }
        format!(
            "LOAD DATA LOCAL INFILE 'rows'{verb} INTO TABLE {} CHARACTER SET utf8mb4 FIELDS TERMINATED BY '|' \
             ESCAPED BY '^' LINES TERMINATED BY ';' ({}){assignment}{FILE_SEPARATOR}{file}",
            table.name,
            fields.join(", ")
        )
    }
}
