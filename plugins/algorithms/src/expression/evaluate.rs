//! Runs a rule on a key.

use std::borrow::Cow;

use shardcat_sdk::partition::{Datetime, Value};

use super::datum::{Datum, Outcome};
use super::syntax::{Node, Rule, Statement};
use crate::calendar;
use crate::text::with_text;

/// The Java type that TDDL saw a column as.
#[derive(Clone, Copy, PartialEq)]
pub enum JavaType {
    Auto,
    Long,
    Int,
    Text,
    Date,
}

impl JavaType {
    pub const NAMES: &[(&str, Self)] =
        &[("auto", Self::Auto), ("long", Self::Long), ("int", Self::Int), ("string", Self::Text), ("date", Self::Date)];

    #[inline]
    fn convert(self, value: &Value) -> Outcome<Datum<'_>> {
        match (self, value) {
            (_, Value::Null) => Ok(Datum::Null),
            (Self::Auto | Self::Long, Value::Int(number)) => Ok(Datum::Long(*number)),
            (Self::Auto | Self::Text, Value::Text(text)) => Ok(Datum::Text(Cow::Borrowed(text))),
            _ => self.convert_slowly(value),
        }
    }

    fn convert_slowly(self, value: &Value) -> Outcome<Datum<'_>> {
        match (self, value) {
            (Self::Date, _) | (Self::Auto, Value::Date(_) | Value::Datetime(_)) => {
                let datetime = value.datetime().or_else(|| with_text(value, parse_datetime));
                datetime.as_ref().and_then(hours).map(Datum::Hours).ok_or("a column is not a date of the calendar")
            }
            (Self::Text, _) | (Self::Auto, Value::Bytes(_)) => Ok(Datum::Text(with_text(value, str::to_owned).into())),
            (Self::Int, _) => with_text(value, str::parse).map(Datum::Int).map_err(|_| "a column does not fit an int"),
            _ => with_text(value, str::parse).map(Datum::Long).map_err(|_| "a column does not fit a long"),
        }
    }
}

pub fn hours(datetime: &Datetime) -> Option<i64> {
    let is_real = datetime.year > 0 && datetime.hour < 24 && calendar::exists(datetime);
    is_real.then(|| calendar::day_of(datetime) * 24 + i64::from(datetime.hour))
}

pub fn value_at(hours: i64) -> Value {
    let date = calendar::date_of(hours.div_euclid(24));
    let midnight = Value::Date(date).datetime().expect("a date has a midnight");
    Value::Datetime(Datetime { hour: hours.rem_euclid(24) as u8, ..midnight })
}

/// Offline tools pass a date as text.
fn parse_datetime(text: &str) -> Option<Datetime> {
    let mut parts = text.split(['-', ' ', 'T', ':']);
    let year = parts.next()?.parse().ok()?;
    let mut next = || parts.next().map(|part| part.parse::<u8>().ok());
    let (month, day, hour) = (next()??, next()??, next().unwrap_or(Some(0))?);
    Some(Datetime { year, month, day, hour, minute: 0, second: 0, microsecond: 0 })
}

struct Scope<'a> {
    key: &'a [Value],
    types: &'a [JavaType],
    variables: Vec<Datum<'a>>,
}

impl Rule {
    #[inline]
    pub fn evaluate<'a>(&'a self, key: &'a [Value], types: &'a [JavaType]) -> Outcome<Datum<'a>> {
        let mut scope = Scope { key, types, variables: Vec::new() };
        if let [Statement::Return(node)] = &self.statements[..] {
            return scope.value(node);
        }
        scope.variables.resize(self.variables, Datum::Null);
        scope.run(&self.statements)?.ok_or("it returns nothing")
    }
}

impl<'a> Scope<'a> {
    fn run(&mut self, statements: &'a [Statement]) -> Outcome<Option<Datum<'a>>> {
        for statement in statements {
            match statement {
                Statement::Assign(variable, node) => self.variables[*variable] = self.value(node)?,
                Statement::Return(node) => return self.value(node).map(Some),
                Statement::If(condition, yes, no) => {
                    let branch = if self.value(condition)?.is_true() { yes } else { no };
                    if let Some(result) = self.run(branch)? {
                        return Ok(Some(result));
                    }
                }
            }
        }
        Ok(None)
    }

    fn value(&self, node: &'a Node) -> Outcome<Datum<'a>> {
        match node {
            Node::Constant(datum) => Ok(datum.clone()),
            Node::Text(text) => Ok(Datum::Text(Cow::Borrowed(text))),
            Node::Column(column) => self.types[*column].convert(&self.key[*column]),
            Node::Variable(variable) => Ok(self.variables[*variable].clone()),
            Node::Binary(operator, sides) => self.value(&sides[0])?.apply(*operator, self.value(&sides[1])?),
            Node::Choice(parts) => self.value(&parts[if self.value(&parts[0])?.is_true() { 1 } else { 2 }]),
            Node::Call(function, arguments) => {
                let number = |index| arguments.get(index).map(|node| self.value(node)?.integer()).transpose();
                function.call(self.value(&arguments[0])?, number(1)?, number(2)?)
            }
        }
    }
}
