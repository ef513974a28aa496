//! Settings in the shape of the TOML file, each with the place where it was written in whatever format.

use indexmap::IndexMap;

use crate::problems::Report;
use crate::{Origin, names};

#[derive(Clone)]
pub struct Item {
    pub value: Value,
    pub origin: Origin,
}

#[derive(Clone)]
pub enum Value {
    Text(String),
    Integer(i64),
    /// A fraction or a date, as it was written. Only a plugin's property can be one.
    OtherScalar(String),
    Flag(bool),
    List(Vec<Item>),
    Table(IndexMap<String, Item>),
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Self::Integer(number)
    }
}

impl From<bool> for Value {
    fn from(flag: bool) -> Self {
        Self::Flag(flag)
    }
}

/// A table of settings that a reader is filling in.
#[derive(Clone)]
pub struct Draft {
    pub origin: Origin,
    entries: IndexMap<String, Item>,
}

impl Draft {
    pub fn new(origin: &Origin) -> Self {
        Self { origin: origin.clone(), entries: IndexMap::new() }
    }

    pub fn set(&mut self, name: &str, value: impl Into<Value>) {
        self.set_at(name, value, &self.origin.clone());
    }

    pub fn set_some(&mut self, name: &str, value: Option<impl Into<Value>>) {
        if let Some(value) = value {
            self.set(name, value);
        }
    }

    pub fn set_at(&mut self, name: &str, value: impl Into<Value>, origin: &Origin) {
        self.entries.insert(name.to_owned(), Item { value: value.into(), origin: origin.clone() });
    }

    pub fn set_list(&mut self, name: &str, values: impl IntoIterator<Item = impl Into<Value>>) {
        let items = values.into_iter().map(|value| Item { value: value.into(), origin: self.origin.clone() });
        self.set(name, Value::List(items.collect()));
    }

    /// Sets nothing if there are no values.
    pub fn set_one_or_list(&mut self, name: &str, values: &[String]) {
        match values {
            [] => {}
            [only] => self.set(name, only.as_str()),
            several => self.set_list(name, several.iter().cloned()),
        }
    }

    pub fn set_names(&mut self, name: &str, names: &[String]) {
        self.set_list(name, names::contract(names));
    }

    /// Adds a table of settings, unless it is empty.
    pub fn nest(&mut self, name: &str, draft: Self) {
        if !draft.entries.is_empty() {
            self.entries.insert(name.to_owned(), draft.finish());
        }
    }

    /// Adds something that the user named, and may have named twice.
    pub fn define(&mut self, name: &str, draft: Self, report: &Report) {
        let origin = draft.origin.clone();
        if let Some(first) = self.entries.insert(name.to_owned(), draft.finish()) {
            report.problem(&origin, format!("`{name}` is also defined at {}", first.origin), "rename or remove one");
        }
    }

    pub fn finish(self) -> Item {
        Item { value: Value::Table(self.entries), origin: self.origin }
    }
}

impl From<Draft> for Value {
    fn from(draft: Draft) -> Self {
        Self::Table(draft.entries)
    }
}
