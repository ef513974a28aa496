//! Typed access to a document. No message here quotes a value, since any value may be a misplaced password.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use crate::document::{Item, Value};
use crate::problems::Report;
use crate::{Origin, names};

#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub name: &'a str,
    pub item: &'a Item,
    pub report: &'a Report,
}

impl<'a> Setting<'a> {
    pub fn origin(self) -> &'a Origin {
        &self.item.origin
    }

    pub fn fail<T>(self, message: impl Into<String>, fix: impl Into<String>) -> Option<T> {
        self.report.fail(self.origin(), message, fix)
    }

    pub fn must_be<T>(self, kind: &str, example: &str) -> Option<T> {
        self.fail(format!("`{}` must be {kind}", self.name), format!("write it like {example}"))
    }

    pub fn text(self) -> Option<&'a str> {
        match &self.item.value {
            Value::Text(text) => Some(text),
            _ => self.fail(format!("`{}` must be text", self.name), "put the value in quotes"),
        }
    }

    pub fn string(self) -> Option<String> {
        match self.text()? {
            "" => self.fail(format!("`{}` is empty", self.name), "give it a value"),
            text => Some(text.to_owned()),
        }
    }

    pub fn flag(self) -> Option<bool> {
        match self.item.value {
            Value::Flag(flag) => Some(flag),
            _ => self.fail(format!("`{}` must be true or false", self.name), "write one of them, without quotes"),
        }
    }

    pub fn number<T: TryFrom<i64>>(self, allowed: RangeInclusive<i64>) -> Option<T> {
        match self.item.value {
            Value::Integer(number) if allowed.contains(&number) => T::try_from(number).ok(),
            _ => self.fail(
                format!("`{}` must be a whole number from {} to {}", self.name, allowed.start(), allowed.end()),
                "write such a number, without quotes",
            ),
        }
    }

    pub fn choice<T: Copy>(self, kind: &str, choices: &[(&str, T)]) -> Option<T> {
        let text = self.text()?;
        match choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text)) {
            Some((_, choice)) => Some(*choice),
            None => self.report.unknown(self.origin(), kind, text, choices.iter().map(|(name, _)| name)),
        }
    }

    /// The items of a list. A lone value is a list of one.
    pub fn items(self) -> Vec<Self> {
        match &self.item.value {
            Value::List(items) => items.iter().map(|item| Self { item, ..self }).collect(),
            _ => vec![self],
        }
    }

    /// Reads every item of a list, even after one has failed.
    pub fn each<T>(self, read: impl FnMut(Self) -> Option<T>) -> Option<Vec<T>> {
        all(self.items().into_iter().map(read))
    }

    /// A list of at least one name, with ranges expanded.
    pub fn names(self) -> Option<Vec<String>> {
        let names = names::expand(self.each(Self::text)?, self.origin(), self.report)?;
        if names.is_empty() {
            return self.fail(format!("`{}` is an empty list", self.name), "name at least one");
        }
        Some(names)
    }

    /// The settings of a table whose keys are the user's own names.
    pub fn entries(self) -> Vec<Self> {
        self.table().into_iter().flatten().map(|(name, item)| Self { name, item, ..self }).collect()
    }

    /// A table whose keys are among `known`.
    pub fn section(self, known: &[&str]) -> Option<Section<'a>> {
        let entries = self.table()?;
        let mut has_typo = false;
        for (name, item) in entries.iter().filter(|(name, _)| !known.contains(&name.as_str())) {
            self.report.unknown::<()>(&item.origin, "setting", name, known);
            has_typo = true;
        }
        Some(Section { setting: self, entries, has_typo })
    }

    pub fn is_table(self) -> bool {
        matches!(self.item.value, Value::Table(_))
    }

    fn table(self) -> Option<&'a IndexMap<String, Item>> {
        match &self.item.value {
            Value::Table(entries) => Some(entries),
            _ => self.must_be("a table of settings", "`{ name = value }`, or as a section in single brackets"),
        }
    }

    pub fn path(self) -> Option<PathBuf> {
        Some(beside(self.origin(), &self.string()?))
    }
}

/// Resolves a path against the folder of the file that names it.
pub fn beside(origin: &Origin, path: &str) -> PathBuf {
    let path = origin.file.parent().unwrap_or(Path::new("")).join(path);
    std::path::absolute(&path).unwrap_or(path)
}

/// Like collecting into an `Option`, but goes on after a `None` so that every problem is reported.
pub fn all<T>(results: impl IntoIterator<Item = Option<T>>) -> Option<Vec<T>> {
    let results: Vec<_> = results.into_iter().collect();
    results.into_iter().collect()
}

#[derive(Clone, Copy)]
pub struct Section<'a> {
    pub setting: Setting<'a>,
    entries: &'a IndexMap<String, Item>,
    has_typo: bool,
}

impl<'a> Section<'a> {
    pub fn get(self, name: &str) -> Option<Setting<'a>> {
        self.entries.get_key_value(name).map(|(name, item)| Setting { name, item, ..self.setting })
    }

    pub fn require(self, name: &str, example: &str) -> Option<Setting<'a>> {
        match self.get(name) {
            // The unknown setting is probably this one, and is already reported.
            None if self.has_typo => None,
            None => self
                .setting
                .fail(format!("`{}` has no `{name}`", self.setting.name), format!("add `{name} = {example}`")),
            found => found,
        }
    }

    pub fn flag(self, name: &str, default: bool) -> bool {
        self.get(name).and_then(Setting::flag).unwrap_or(default)
    }

    pub fn string(self, name: &str) -> Option<String> {
        self.get(name)?.string()
    }

    pub fn positive<T: TryFrom<i64>>(self, name: &str, most: i64) -> Option<T> {
        self.get(name)?.number(1..=most)
    }

    pub fn entries(self, name: &str) -> Vec<Setting<'a>> {
        self.get(name).map(Setting::entries).unwrap_or_default()
    }

    /// Refuses settings that are known, but mean nothing in this kind of section.
    pub fn only(self, allowed: &[&[&str]], kind: &str) {
        for (name, item) in self.entries.iter().filter(|_| !self.has_typo) {
            if !allowed.iter().any(|names| names.contains(&name.as_str())) {
                self.setting.report.problem(&item.origin, format!("`{name}` does not apply to {kind}"), "remove it");
            }
        }
    }
}

/// Things by name. One whose definition is wrong is kept as `None`, so that uses of it are not reported too.
pub struct Defined<T> {
    kind: &'static str,
    entries: IndexMap<String, Option<T>>,
}

impl<T> Defined<T> {
    pub fn new(kind: &'static str) -> Self {
        Self { kind, entries: IndexMap::new() }
    }

    pub fn define(&mut self, name: &str, thing: Option<T>, at: Setting) {
        if self.entries.insert(name.to_owned(), thing).is_some() {
            at.fail::<()>(format!("{} `{name}` is defined twice", self.kind), "rename or remove one of them");
        }
    }

    pub fn position(&self, name: &str, at: Setting) -> Option<usize> {
        self.entries.get_index_of(name).or_else(|| at.report.unknown(at.origin(), self.kind, name, self.names()))
    }

    pub fn named_by(&self, setting: Setting) -> Option<usize> {
        self.position(setting.text()?, setting)
    }

    pub fn get(&self, position: usize) -> Option<&T> {
        self.entries[position].as_ref()
    }

    pub fn names(&self) -> impl ExactSizeIterator<Item = &String> {
        self.entries.keys()
    }

    pub fn into_map(self) -> Option<IndexMap<String, T>> {
        self.entries.into_iter().map(|(name, thing)| Some((name, thing?))).collect()
    }

    pub fn into_list(self) -> Option<Vec<T>> {
        self.entries.into_values().collect()
    }
}
