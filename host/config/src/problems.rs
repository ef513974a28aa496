//! Collects everything that is wrong, so that one run reports it all.

use std::cell::{Cell, RefCell};
use std::fmt;

use indexmap::{IndexMap, IndexSet};

use crate::{Origin, Problem};

/// Reading stops being useful long before this many.
const MAX_PROBLEMS: usize = 200;

/// Why a configuration cannot be used, in file order. Never empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problems(pub Vec<Problem>);

impl fmt::Display for Problems {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines: Vec<String> = self.0.iter().map(Problem::to_string).collect();
        formatter.write_str(&lines.join("\n"))
    }
}

impl std::error::Error for Problems {}

/// A function that takes a `Report` and returns `None` has added the reason to it.
#[derive(Default)]
pub struct Report {
    problems: RefCell<Vec<Problem>>,
    notes: RefCell<IndexSet<String>>,
    lists: RefCell<IndexMap<&'static str, IndexSet<String>>>,
    /// How many names all lists have expanded to so far.
    pub names: Cell<usize>,
    /// The map files that have been read.
    pub maps: RefCell<std::collections::BTreeMap<std::path::PathBuf, String>>,
}

impl Report {
    pub fn problem(&self, origin: &Origin, message: impl Into<String>, fix: impl Into<String>) {
        let problem = Problem { origin: origin.clone(), message: message.into(), fix: fix.into() };
        if !self.is_full() && !self.problems.borrow().contains(&problem) {
            self.problems.borrow_mut().push(problem);
        }
    }

    pub fn fail<T>(&self, origin: &Origin, message: impl Into<String>, fix: impl Into<String>) -> Option<T> {
        self.problem(origin, message, fix);
        None
    }

    /// Reports that `name` is none of the `known` things of its kind.
    pub fn unknown<T>(
        &self,
        origin: &Origin,
        kind: &str,
        name: &str,
        known: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Option<T> {
        if self.is_full() {
            return None;
        }
        let known: Vec<_> = known.into_iter().collect();
        let known: Vec<&str> = known.iter().map(AsRef::as_ref).collect();
        let fix = match nearest(name, &known) {
            Some(nearest) => format!("did you mean `{nearest}`?"),
            None if known.is_empty() => format!("define this {kind}, or remove the name"),
            None => format!("use one of: {}", abridged(&known)),
        };
        self.fail(origin, format!("unknown {kind} `{name}`"), fix)
    }

    pub fn note(&self, note: impl Into<String>) {
        self.notes.borrow_mut().insert(note.into());
    }

    /// Adds a name to the one note that starts with `heading`.
    pub fn list(&self, heading: &'static str, name: &str) {
        self.lists.borrow_mut().entry(heading).or_default().insert(name.to_owned());
    }

    pub fn ignored(&self, setting: &str) {
        self.list("These settings have no effect here", setting);
    }

    pub fn is_clean(&self) -> bool {
        self.problems.borrow().is_empty()
    }

    fn is_full(&self) -> bool {
        self.problems.borrow().len() >= MAX_PROBLEMS
    }

    pub fn finish<T>(self, result: Option<T>) -> Result<(T, Vec<String>), Problems> {
        let mut problems = self.problems.into_inner();
        problems.sort_by(|a, b| (&a.origin.file, a.origin.line).cmp(&(&b.origin.file, b.origin.line)));
        let lists = self.lists.into_inner().into_iter();
        let lists = lists.map(|(heading, names)| format!("{heading}: {}.", Vec::from_iter(names).join(", ")));
        let notes = self.notes.into_inner().into_iter().chain(lists).collect();
        match result {
            Some(result) if problems.is_empty() => Ok((result, notes)),
            _ => Err(Problems(problems)),
        }
    }
}

fn nearest<'a>(name: &str, known: &[&'a str]) -> Option<&'a str> {
    let name = name.to_lowercase();
    let allowed = name.len().div_ceil(3).min(8);
    known
        .iter()
        .filter(|candidate| candidate.len().abs_diff(name.len()) <= allowed && candidate.len() <= 256)
        .map(|candidate| (strsim::osa_distance(&name, &candidate.to_lowercase()), *candidate))
        .filter(|(distance, _)| *distance <= allowed)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}

fn abridged(names: &[&str]) -> String {
    const SHOWN: usize = 16;
    match names.split_at_checked(SHOWN) {
        Some((shown, rest)) if !rest.is_empty() => format!("{} and {} more", shown.join(", "), rest.len()),
        _ => names.join(", "),
    }
}
