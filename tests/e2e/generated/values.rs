//! Random expressions and conditions.

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

use super::literals::format_typed_placeholder;
use super::schema::{Class, Table, Type};

/// An expression, and a type whose literals it can be compared with.
#[derive(Clone)]
pub struct Value {
    pub sql: String,
    pub like: &'static Type,
}

pub struct Generator<'a> {
    pub random: &'a mut StdRng,
    pub tables: &'a [Table],
    /// How many more subqueries the statement may have.
    pub nesting: usize,
    pub aliases: usize,
}

impl Generator<'_> {
    pub fn chance(&mut self, percent: u32) -> bool {
        self.random.random_ratio(percent, 100)
    }

    pub fn below(&mut self, end: usize) -> usize {
        self.random.random_range(0..end)
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices.choose(self.random).expect("a choice").clone()
    }

    /// One of `patterns`, with `sql` in place of `$`.
    fn fill(&mut self, patterns: &[&str], sql: &str) -> String {
        self.pick(patterns).replace('$', sql)
    }

    pub fn integer(&self, sql: String) -> Value {
        Value { sql, like: self.tables[0].columns[0] }
    }

    /// Keys are chosen most often, because they decide the route.
    pub fn column(&mut self, columns: &[Value]) -> Value {
        let keys: Vec<_> = columns.iter().filter(|value| ["id", "k"].contains(&value.like.name)).cloned().collect();
        if !keys.is_empty() && self.chance(35) { self.pick(&keys) } else { self.pick(columns) }
    }

    pub fn partner(&mut self, of: &Value, among: &[Value]) -> Option<Value> {
        let is_alike = |other: &&Value| {
            other.like.name == of.like.name
                || (other.like.class == of.like.class
                    && matches!(of.like.class, Class::Integer | Class::Decimal | Class::Date))
        };
        let alike: Vec<_> = among.iter().filter(is_alike).cloned().collect();
        (!alike.is_empty()).then(|| self.column(&alike))
    }

    pub fn value(&mut self, columns: &[Value]) -> Value {
        let Value { sql, like } = self.column(columns);
        let patterns: &[&str] = match like.class {
            _ if self.chance(70) => &["$"],
            Class::Integer => &["$ % 3", "COALESCE($, 1)", "$ DIV 2", "IF($ > 3, $, NULL)", "$ + 1"],
            Class::Decimal => &["$ * 2", "ROUND($, 1)", "-$", "IFNULL($, 0)"],
            Class::Double => &["$ * 2", "ABS($)"],
            Class::Text => &["UPPER($)", "LEFT($, 1)", "CONCAT($, '!')", "IFNULL($, 'none')"],
            Class::Date => {
                return Value { sql: self.fill(&["YEAR($)", "MONTH($)", "DAY($)"], &sql), ..self.integer(sql) };
            }
            Class::Spelled => return Value { sql: self.fill(&["LENGTH($)", "ASCII($)"], &sql), ..self.integer(sql) },
            Class::Other => return self.integer(format!("({sql} IS NULL)")),
        };
        Value { sql: self.fill(patterns, &sql), like }
    }

    /// A value that may stand for a group of equal ones.
    pub fn plain_value(&mut self, columns: &[Value]) -> Value {
        let value = self.value(columns);
        // MariaDB returns a grouped BIT as a number or as bits, by its plan.
        if value.like.class == Class::Spelled || value.like.name == "bits" {
            self.integer(format!("LENGTH({})", value.sql))
        } else {
            value
        }
    }

    pub fn aggregate(&mut self, columns: &[Value]) -> Value {
        let Value { sql, like } = self.value(columns);
        let is_number = matches!(like.class, Class::Integer | Class::Decimal | Class::Double);
        match self.below(10) {
            0..3 if is_number => {
                let sums = [
                    "SUM($)",
                    "SUM($)",
                    "AVG($)",
                    "SUM(DISTINCT $)",
                    "COALESCE(SUM($), 0)",
                    "SUM($) / COUNT(*)",
                    "SUM($ / 4)",
                ];
                Value { sql: self.fill(&sums, &sql), like }
            }
            0..6 if like.class != Class::Spelled && like.name != "bits" => {
                Value { sql: self.fill(&["MIN($)", "MAX($)"], &sql), like }
            }
            6 if like.class == Class::Integer => {
                let patterns =
                    ["BIT_XOR($) % 7", "LENGTH(GROUP_CONCAT($))", "CRC32(GROUP_CONCAT(DISTINCT $ ORDER BY $))"];
                Value { sql: self.fill(&patterns, &sql), like }
            }
            _ => Value {
                sql: self.fill(&["COUNT(*)", "COUNT($)", "COUNT(DISTINCT $)", "COUNT(*) + 1"], &sql),
                ..self.integer(sql)
            },
        }
    }

    pub fn literal(&mut self, like: &Type) -> String {
        format_typed_placeholder(self.random, like)
    }

    pub fn test(&mut self, Value { sql, like }: &Value) -> String {
        let operator = self.pick(&["=", "=", "=", "<", "<=", ">", ">=", "<>", "<=>"]);
        let (not, literal) = (if self.chance(20) { "NOT " } else { "" }, self.literal(like));
        match self.below(12) {
            0 => format!("{sql} IS {not}NULL"),
            1 => format!("{sql} {not}BETWEEN {literal} AND {}", self.literal(like)),
            2 | 3 => format!("{sql} {not}IN ({literal}, {}, {})", self.literal(like), self.literal(like)),
            4 if like.class != Class::Other => {
                let few: Vec<_> = (0..5).map(|_| self.pick(like.values)).collect();
                format!("{sql} {not}IN ({})", (0..20).map(|_| self.pick(&few)).collect::<Vec<_>>().join(", "))
            }
            5 if matches!(like.class, Class::Text | Class::Spelled) => format!("{sql} {not}LIKE 'a%'"),
            6 => format!("{literal} {operator} {sql}"),
            _ => format!("{sql} {operator} {literal}"),
        }
    }

    pub fn condition(&mut self, columns: &[Value]) -> String {
        let value = self.value(columns);
        match (self.below(20), self.partner(&value, columns)) {
            (0..3, _) => format!("{} AND {}", self.condition(columns), self.condition(columns)),
            (3..6, _) => format!("({} OR {})", self.condition(columns), self.condition(columns)),
            (6, _) => format!("NOT ({})", self.condition(columns)),
            (7, Some(other)) => format!("{} {} {}", value.sql, self.pick(&["=", "<", "<=>"]), other.sql),
            // In a row comparison, both servers mishandle a literal that needs conversion to a column's character set.
            (13, _) if !value.like.is_recoded() => {
                let others: Vec<_> = columns.iter().filter(|column| !column.like.is_recoded()).cloned().collect();
                let other = if others.is_empty() { value.clone() } else { self.column(&others) };
                let rows: Vec<_> =
                    (0..3).map(|_| format!("({}, {})", self.literal(value.like), self.literal(other.like))).collect();
                format!("({}, {}) IN ({})", value.sql, other.sql, rows.join(", "))
            }
            (8..13, _) if self.nesting > 0 => self.subquery_test(&value, columns),
            _ => self.test(&value),
        }
    }
}
