//! Random UPDATE and DELETE statements, of one table or of a join.

use super::generator::{Generator, has_unique_ids, is_mariadb};
use super::schema::list_affected_tables;
use super::types::Family;
use super::write::Form;

impl Generator<'_, '_> {
    pub fn generate_update(&mut self) -> String {
        self.add_forms([Form::Update]);
        let (ignore, filter) = (self.generate_ignore(), self.generate_filter());
        let mut assignments = Vec::new();
        // MySQL may run a subquery as a join, whose assignments have no set order.
        let max_count = if self.write.has(Form::Subquery) { 1 } else { 3 };
        for _ in 0..=self.draw_number(max_count) {
            let column = self.choose_assigned_column();
            if !self.write.assigns(column) {
                let value = self.generate_new_value(column);
                self.write.assigned_columns.push(column);
                assignments.push(format!("{column} = {value}"));
            }
        }
        let is_chained = self.write.has(Form::InsertIdChain) || self.write.has(Form::VariableChain);
        let order = self.generate_order(is_chained || self.write.assigns_unique_column());
        format!("UPDATE{ignore} {} SET {} WHERE {filter}{order}", self.write.table.name, assignments.join(", "))
    }

    pub fn generate_delete(&mut self) -> String {
        self.add_forms([Form::Delete]);
        let (name, ignore) = (self.write.table.name, self.generate_ignore());
        if !is_mariadb() && self.write.settings.get("sql_safe_updates").is_none() && self.draw_bool(0.04) {
            self.add_forms([Form::CommonTableExpression, Form::Subquery]);
            let (source, order) = (self.choose_source().name, self.generate_order(false));
            let with = format!("WITH c AS (SELECT MIN(n) + 1 m FROM {source})");
            return format!("{with} DELETE{ignore} FROM {name} WHERE n <= (SELECT m FROM c){order}");
        }
        let (filter, order) = (self.generate_filter(), self.generate_order(false));
        let returning = match is_mariadb() && self.draw_bool(0.15) {
            true => self.mark(Form::Returning, " RETURNING id, code, n + 1"),
            false => String::new(),
        };
        format!("DELETE{ignore} FROM {name} WHERE {filter}{order}{returning}")
    }

    fn generate_ignore(&mut self) -> String {
        if self.draw_bool(0.2) { self.mark(Form::Ignore, " IGNORE") } else { String::new() }
    }

    fn choose_assigned_column(&mut self) -> &'static str {
        let table = self.write.table;
        let mut columns = vec!["id", "owner", "code", "n", "n", "kind_id"];
        columns.extend(table.types.iter().map(|kind| kind.name));
        columns.extend(table.shard_key.filter(|key| *key != "total"));
        self.choose(&columns)
    }

    fn generate_new_value(&mut self, column: &'static str) -> String {
        let (table, source) = (self.write.table, self.choose_source());
        let (name, from) = (table.name, format!("FROM {} o", source.name));
        let is_point = self.write.has(Form::PointFilter);
        // A subquery across shards that follows an assignment may be refused.
        let takes_subquery =
            self.write.assigned_columns.is_empty() && self.write.settings.get("sql_safe_updates").is_none();
        let has_order = !table.unique_keys.is_empty() && !self.write.has(Form::Subquery);
        if table.find_foreign_key(column).is_some() {
            return self.generate_value(column, 0.0);
        }
        match (column, self.draw_number(10)) {
            ("id" | "code", 0..5) if is_point || self.write.has(Form::Ignore) => self.generate_value(column, 0.2),
            ("id", 0..7) => format!("id % 101 + {}", self.reserve_ids(101)),
            ("id", _) => "id + 1".into(),
            ("code", 0..7) => format!("CONCAT('u', id % 101 + {})", self.reserve_ids(101)),
            ("code", _) => "UPPER(code)".into(),
            ("owner", 0..4) => "owner % 12 + 1".into(),
            ("owner", 4 | 5) if takes_subquery => {
                self.mark(Form::Subquery, &format!("(SELECT COUNT(*) + 1 {from} WHERE o.n < {name}.n)"))
            }
            ("n", 0..3) => "(n + 1) % 13".into(),
            ("n", 3) => self.choose(&["owner % 13", "owner % 13", "n * 20", "n / 3", "@number"]).into(),
            ("n", 4) if takes_subquery => {
                self.mark(Form::Subquery, &format!("n IN (SELECT n {from} WHERE id % 2 = 0)"))
            }
            ("n", 5) if has_order => match self.draw_number(3) {
                0 => self.mark(Form::InsertIdChain, "LAST_INSERT_ID(LAST_INSERT_ID() % 12 + 1)"),
                _ => self.mark(Form::VariableChain, "(@number := @number % 8 + 1)"),
            },
            ("n", 6) if takes_subquery && self.draw_bool(0.4) => {
                self.add_forms([Form::Subquery, Form::GroupConcat]);
                format!("(SELECT COALESCE(LENGTH(GROUP_CONCAT(id ORDER BY id)), 0) % 13 {from})")
            }
            (_, 0..4) if takes_subquery && table.shard_key != Some(column) && column.starts_with("c_") => {
                let kind = table.types.iter().find(|kind| kind.name == column).expect("a column");
                let has_total_order = has_unique_ids(&self.read_keys(source));
                match has_total_order.then(|| self.choose_source_column(source, kind)).flatten() {
                    Some(copied) => {
                        self.mark(Form::Subquery, &format!("(SELECT o.{copied} {from} ORDER BY o.id LIMIT 1)"))
                    }
                    None if matches!(kind.family, Family::Decimal | Family::Float) => {
                        self.add_forms([Form::Subquery, Form::HiddenDigits]);
                        format!("(SELECT SUM(n) / 7 {from})")
                    }
                    None => self.generate_value(column, 0.0),
                }
            }
            _ => self.generate_value(column, 0.0),
        }
    }

    /// A total ORDER BY, with or without LIMIT. It may be empty unless the result depends on the order of the rows.
    fn generate_order(&mut self, is_needed: bool) -> String {
        let table = self.write.table;
        let is_needed = (is_needed || table.refers_to_itself()) && !self.write.has(Form::PointFilter);
        let is_total = !table.unique_keys.is_empty() || has_unique_ids(&self.rows);
        if !is_total || !(is_needed || self.draw_bool(0.3)) {
            return self.mark(Form::ScanOrder, "");
        }
        self.add_forms([Form::OrderBy]);
        let order = self.choose(&["id, owner", "id DESC, owner", "owner DESC, id", "n, id DESC, owner"]);
        let is_safe = self.write.settings.get("sql_safe_updates").is_some();
        if !is_safe && self.draw_bool(0.4) {
            return format!(" ORDER BY {order}");
        }
        self.add_forms([Form::Limit]);
        let limit = self.choose(&["1", "2", "3", "7"]);
        format!(" ORDER BY {order} LIMIT {}", self.bind(limit.into()))
    }

    /// Each written row has at most one partner, and no assigned column is unique, so the join's order does not matter.
    pub fn generate_join(&mut self) -> String {
        let (table, source, tables) = (self.write.table, self.choose_source(), self.write.tables);
        let (source_rows, rows) = (self.read_keys(source), self.rows.clone());
        if source_rows.is_empty() || !has_unique_ids(&source_rows) || table.refers_to_itself() {
            return self.generate_update();
        }
        self.add_forms([Form::Join, Form::ScanOrder]);
        let partner = self.choose(&source_rows).id;
        let on = match table.foreign_keys.iter().find(|key| key.parent == source.name) {
            Some(key) => format!("o.id = t.{}", key.column),
            None => format!("o.id = {partner} + t.id % {}", 1 + self.draw_number(3)),
        };
        let join = self.choose(&["JOIN", "JOIN", "LEFT JOIN"]);
        let sources = format!("{} t {join} {} o ON {on}", table.name, source.name);
        let condition = self.generate_condition("t", &rows);
        let is_unrelated = table.foreign_keys.is_empty() && list_affected_tables(tables, source).len() == 1;
        let writes_source = is_unrelated && source.foreign_keys.is_empty() && join == "JOIN" && self.draw_bool(0.4);
        self.write.joined_table = writes_source.then_some(source);
        if self.draw_bool(0.3) {
            self.add_forms([Form::Delete]);
            let targets = if writes_source { "t, o" } else { "t" };
            return match self.draw_bool(0.7) {
                true => format!("DELETE {targets} FROM {sources} WHERE {condition}"),
                false => format!("DELETE FROM {targets} USING {sources} WHERE {condition}"),
            };
        }
        self.add_forms([Form::Update]);
        let mut assignments = Vec::new();
        for kind in table.types.iter().filter(|kind| !table.is_unique(kind.name) && table.shard_key != Some(kind.name))
        {
            assignments
                .extend(self.choose_source_column(source, kind).map(|copied| (kind.name, format!("o.{copied}"))));
        }
        let is_free = |column| !table.is_unique(column) && table.find_foreign_key(column).is_none();
        if is_free("owner") && self.draw_bool(0.6) {
            assignments.push(("owner", "COALESCE(o.id, t.id) % 12 + 1".into()));
        }
        if assignments.is_empty() {
            // With a different `n`, a row still differs from the others in `id` or `code`, so it cannot collide.
            assignments.push(("n", "COALESCE(o.id, t.id) % 13".into()));
        }
        self.write.assigned_columns.extend(assignments.iter().map(|(column, _)| column));
        let mut assignments: Vec<_> =
            assignments.iter().map(|(column, value)| format!("t.{column} = {value}")).collect();
        assignments.extend(writes_source.then(|| format!("o.n = {}", self.draw_number(13))));
        format!("UPDATE {sources} SET {} WHERE {condition}", assignments.join(", "))
    }
}
