//! Fills a query template's placeholders with literals or with prepared parameters.

use std::fmt;

use mysql_async::Value;
use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use shardcat_tests::{Answer, Client, Order};

use super::schema::{Class, Type};

/// One of `choices`, drawn again for each run of the template.
pub fn format_placeholder(choices: &[&str]) -> String {
    format!("{{{}}}", choices.join("|"))
}

/// A value of the type. An integer is sometimes written as another type, which the router must not misread.
pub fn format_typed_placeholder(random: &mut StdRng, like: &Type) -> String {
    let mut pattern = "$";
    if like.class == Class::Integer && random.random_ratio(12, 100) {
        pattern = ["'$'", "$.0", "$.5", "$e0", "NULL", "@three"].choose(random).expect("a pattern");
    }
    let choices: Vec<_> = like.values.iter().map(|value| pattern.replace('$', value)).collect();
    format_placeholder(&choices.iter().map(String::as_str).collect::<Vec<_>>())
}

#[derive(Clone)]
pub struct Template {
    /// With placeholders.
    pub sql: String,
    pub order: Order,
    /// False where one server's own FOUND_ROWS() depends on its plan.
    pub checks_found_rows: bool,
}

pub struct Request {
    pub sql: String,
    /// None for the text protocol.
    parameters: Option<Vec<Value>>,
}

impl Request {
    pub fn from_template(random: &mut StdRng, template: &str) -> Self {
        let mut parameters = random.random_ratio(15, 100).then(Vec::new);
        let mut sql = String::new();
        for (index, part) in template.split(['{', '}']).enumerate() {
            if index % 2 == 0 {
                sql += part;
                continue;
            }
            let literal = *part.split('|').collect::<Vec<_>>().choose(random).expect("a choice");
            match (&mut parameters, parse_parameter(literal)) {
                (Some(parameters), Some(value)) => {
                    parameters.push(value);
                    sql.push('?');
                }
                _ => sql += literal,
            }
        }
        Self { sql, parameters }
    }

    pub fn send(&self, client: &mut Client) -> Answer {
        match &self.parameters {
            Some(parameters) => client.execute(&self.sql, parameters),
            None => client.ask(&self.sql),
        }
    }
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.sql)?;
        self.parameters.iter().try_for_each(|parameters| {
            let values: Vec<_> = parameters.iter().map(|value| value.as_sql(false)).collect();
            write!(f, "\nprepared, with {}", values.join(", "))
        })
    }
}

/// The value as a driver binds it: a decimal goes as a string. None for a literal that stays in the text.
fn parse_parameter(literal: &str) -> Option<Value> {
    if let Some(text) = literal.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\'')) {
        // MySQL 8.4 finds no row for `time_column IN (?, ?)` with string parameters.
        let is_time = text.contains(':') && !text.contains(' ');
        (!is_time).then(|| text.replace("''", "'").replace(r"\\", r"\").into())
    } else if let Ok(integer) = literal.parse::<i64>() {
        Some(integer.into())
    } else if let Ok(double) = literal.parse::<f64>() {
        Some(if literal.contains('e') { double.into() } else { literal.into() })
    } else {
        None
    }
}
