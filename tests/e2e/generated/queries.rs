//! Random query templates, each with one right answer.

use shardcat_tests::Order;

use super::literals::Template;
use super::schema::Class;
use super::values::{Generator, Value};

/// A SELECT up to its ORDER BY.
struct Select {
    sql: String,
    /// Named `c0`, `c1` and so on.
    outputs: Vec<Value>,
    /// What else it may be ordered by.
    sort_keys: Vec<Value>,
    is_one_group: bool,
}

impl Generator<'_> {
    pub fn query(&mut self) -> Template {
        let mut select = match self.below(16) {
            0 => self.compound(),
            1 => self.with_cte(),
            2 => {
                let (from, _) = self.from(&[]);
                return Template { sql: format!("SELECT * FROM {from}"), order: Order::Any, checks_found_rows: true };
            }
            3 | 4 => self.simple_join(),
            _ => self.select(None),
        };
        let is_ordered = self.chance(50);
        if is_ordered {
            self.order(&mut select, 60);
        }
        if select.sql.starts_with("SELECT") && self.chance(4) {
            select.sql = select.sql.replacen("SELECT", "SELECT SQL_CALC_FOUND_ROWS", 1);
        }
        if self.chance(4) {
            select.sql += " FOR UPDATE";
        }
        let order = if is_ordered { Order::Exact } else { Order::Any };
        // MariaDB counts the one row of an aggregate without GROUP BY or not, by its plan.
        Template { sql: select.sql, order, checks_found_rows: !select.is_one_group }
    }

    fn alias(&mut self) -> String {
        self.aliases += 1;
        format!("a{}", self.aliases)
    }

    fn outputs_as(alias: &str, select: &Select) -> Vec<Value> {
        let outputs = select.outputs.iter().enumerate();
        outputs.map(|(at, output)| Value { sql: format!("{alias}.c{at}"), like: output.like }).collect()
    }

    fn source(&mut self) -> (String, Vec<Value>) {
        let alias = self.alias();
        if self.nesting > 0 && self.chance(15) {
            self.nesting -= 1;
            let mut select = if self.chance(15) { self.compound() } else { self.select(None) };
            if self.chance(25) {
                self.order(&mut select, 100);
            }
            return (format!("({}) {alias}", select.sql), Self::outputs_as(&alias, &select));
        }
        let table = &self.tables[self.below(self.tables.len())];
        let columns = table.columns.iter().map(|&like| Value { sql: format!("{alias}.{}", like.name), like });
        (format!("{} {alias}", table.name), columns.collect())
    }

    fn equality(&mut self, one: &[Value], other: &[Value]) -> String {
        let value = self.column(one);
        match self.partner(&value, other) {
            Some(partner) => format!("{} = {}", value.sql, partner.sql),
            None => self.test(&value),
        }
    }

    /// With `first`, that source and its columns start the join.
    fn from(&mut self, first: &[(String, Vec<Value>)]) -> (String, Vec<Value>) {
        let (mut sql, mut columns) = first.first().cloned().unwrap_or_else(|| self.source());
        for position in 0..self.pick(&[0, 0, 0, 0, 1, 1, 1, 2]).max(first.len().saturating_sub(1)) {
            let (source, own) = first.get(position + 1).cloned().unwrap_or_else(|| self.source());
            let mut condition = self.equality(&own, &columns);
            let has_keys = |columns: &[Value]| columns.iter().any(|column| column.sql.ends_with(".k"));
            let join = self.pick(&["JOIN", "JOIN", "LEFT JOIN", "LEFT JOIN", "RIGHT JOIN"]);
            let may_use_using = position == 0 && has_keys(&columns) && has_keys(&own);
            columns.extend(own);
            if may_use_using && self.chance(10) {
                sql += &format!(" {join} {source} USING ({})", self.pick(&["id", "k", "id, k"]));
                continue;
            }
            if self.chance(30) {
                condition += &format!(" {} {}", self.pick(&["AND", "AND", "AND", "OR"]), self.condition(&columns));
            }
            sql += &format!(" {join} {source} ON {condition}");
        }
        (sql, columns)
    }

    fn select(&mut self, from: Option<(String, Vec<Value>)>) -> Select {
        let (from, columns) = from.unwrap_or_else(|| self.from(&[]));
        let mut rest = format!("FROM {from}");
        if self.chance(65) {
            rest += &format!(" WHERE {}", self.condition(&columns));
        }
        let (width, mut distinct) = (1 + self.below(3), self.chance(15));
        let mut sort_keys: Vec<_> = (0..2).map(|_| self.value(&columns)).collect();
        let mut outputs: Vec<_> = (0..width).map(|_| self.plain_value(&columns)).collect();
        let mut is_one_group = false;
        match self.below(20) {
            0..8 => {
                let keys: Vec<_> = (0..self.below(3)).map(|_| self.value(&columns)).collect();
                outputs = keys
                    .iter()
                    .filter(|key| key.like.class != Class::Spelled && key.like.name != "bits")
                    .cloned()
                    .collect();
                outputs.extend((0..width).map(|_| self.aggregate(&columns)));
                sort_keys = vec![self.aggregate(&columns)];
                is_one_group = keys.is_empty();
                if !is_one_group {
                    rest += &format!(" GROUP BY {}", list(&keys));
                }
                if self.chance(20) {
                    let tested = self.aggregate(&columns);
                    rest += &format!(" HAVING {}", self.test(&tested));
                }
            }
            8 => {
                let function = self.pick(&["RANK()", "DENSE_RANK()", "COUNT(*)"]);
                let window =
                    format!("{function} OVER (PARTITION BY {} ORDER BY {})", sort_keys[0].sql, sort_keys[1].sql);
                outputs.push(self.integer(window));
                distinct = false;
            }
            9 | 10 if self.nesting > 0 => outputs.push(self.scalar(&columns)),
            _ => {}
        }
        // Under DISTINCT, MariaDB itself gives some groups another's AVG, and drops some that differ only in COUNT(*) + 1.
        distinct &= !outputs.iter().any(|output| output.sql.contains("AVG(") || output.sql.contains("COUNT(*) +"));
        sort_keys.retain(|_| !distinct);
        let sql = format!("SELECT {}{} {rest}", if distinct { "DISTINCT " } else { "" }, list_outputs(&outputs));
        Select { sql, outputs, sort_keys, is_one_group }
    }

    /// Ends with every output, so that rows which tie look the same.
    fn order(&mut self, select: &mut Select, limit_percent: u32) {
        let mut keys: Vec<_> = select.sort_keys.iter().filter(|_| self.chance(35)).map(|key| key.sql.clone()).collect();
        keys.extend(
            (0..select.outputs.len()).map(|at| if self.chance(20) { (at + 1).to_string() } else { format!("c{at}") }),
        );
        let keys: Vec<_> = keys.into_iter().map(|key| key + self.pick(&["", "", " DESC"])).collect();
        select.sql += &format!(" ORDER BY {}", keys.join(", "));
        if self.chance(limit_percent) {
            select.sql += " LIMIT {0|0|1|4}, {0|1|3|3|10}";
        }
    }

    /// Two tables on one equality, which the default join Catlet answers. The first sort key is the first table's id.
    fn simple_join(&mut self) -> Select {
        self.nesting = 0;
        let ((left, left_columns), (right, right_columns)) = (self.source(), self.source());
        let (join, condition) =
            (self.pick(&["JOIN", "JOIN", "LEFT JOIN"]), self.equality(&right_columns, &left_columns));
        let outputs = vec![left_columns[0].clone(), right_columns[0].clone(), self.plain_value(&right_columns)];
        let (filtered, keyword) = (self.pick(&[&left_columns, &right_columns]), self.pick(&["AND", "WHERE"]));
        let filter = if self.chance(50) { format!(" {keyword} {}", self.condition(filtered)) } else { String::new() };
        let sql = format!("SELECT {} FROM {left} {join} {right} ON {condition}{filter}", list_outputs(&outputs));
        Select { sql, outputs, sort_keys: Vec::new(), is_one_group: false }
    }

    fn compound(&mut self) -> Select {
        let (from, columns) = self.from(&[]);
        let (value, condition) = (self.plain_value(&columns), self.condition(&columns));
        let (other, others) = self.from(&[]);
        let partner = self.partner(&value, &others).map_or("NULL".into(), |partner| partner.sql);
        let operator = self.pick(&["UNION", "UNION ALL", "INTERSECT", "EXCEPT"]);
        let sql = format!(
            "SELECT {} AS c0 FROM {from} WHERE {condition} {operator} SELECT {partner} FROM {other}",
            value.sql
        );
        Select { sql, outputs: vec![value], sort_keys: Vec::new(), is_one_group: false }
    }

    fn with_cte(&mut self) -> Select {
        let cte = self.select(None);
        let aliases: Vec<_> = (0..1 + self.below(2)).map(|_| self.alias()).collect();
        let uses: Vec<_> =
            aliases.iter().map(|alias| (format!("common {alias}"), Self::outputs_as(alias, &cte))).collect();
        let from = self.from(&uses);
        let select = self.select(Some(from));
        Select { sql: format!("WITH common AS ({}) {}", cte.sql, select.sql), ..select }
    }

    /// FROM and WHERE of a subquery, and its columns.
    fn inner(&mut self, outer: &[Value]) -> (String, Vec<Value>) {
        self.nesting = self.nesting.saturating_sub(1);
        let (from, columns) = if self.chance(80) { self.source() } else { self.from(&[]) };
        let mut terms = vec!["TRUE".to_owned()];
        terms.extend(self.chance(55).then(|| self.equality(&columns, outer)));
        terms.extend(self.chance(50).then(|| self.condition(&columns)));
        (format!("FROM {from} WHERE {}", terms.join(" AND ")), columns)
    }

    fn scalar(&mut self, outer: &[Value]) -> Value {
        let (rest, columns) = self.inner(outer);
        let Value { sql, like } = self.aggregate(&columns);
        Value { sql: format!("(SELECT {sql} {rest})"), like }
    }

    pub fn subquery_test(&mut self, value: &Value, outer: &[Value]) -> String {
        if self.chance(20) {
            let scalar = self.scalar(outer);
            return self.test(&scalar);
        }
        let ((rest, columns), not) = (self.inner(outer), self.pick(&["", "", "NOT "]));
        match (self.below(6), self.partner(value, &columns)) {
            (0..3, Some(Value { sql, .. })) => format!("{} {not}IN (SELECT {sql} {rest})", value.sql),
            (4, Some(Value { sql, .. })) if value.like.class == Class::Integer => {
                format!("{} {} (SELECT {sql} {rest})", value.sql, self.pick(&["> ALL", "<= ANY", "= ANY", "<> ALL"]))
            }
            (3, Some(Value { sql, .. })) => {
                format!("{} IN (SELECT {sql} {rest} GROUP BY {sql} HAVING COUNT(*) > 1)", value.sql)
            }
            _ => format!("{not}EXISTS (SELECT * {rest})"),
        }
    }
}

fn list(values: &[Value]) -> String {
    values.iter().map(|value| value.sql.as_str()).collect::<Vec<_>>().join(", ")
}

fn list_outputs(outputs: &[Value]) -> String {
    let items = outputs.iter().enumerate().map(|(index, output)| format!("{} AS c{index}", output.sql));
    items.collect::<Vec<_>>().join(", ")
}
