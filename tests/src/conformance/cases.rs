//! Reads the case files.

use std::fs;
use std::path::{Path, PathBuf};

use crate::compare::Order;

pub fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("conformance")
}

pub(super) fn read(path: &Path) -> String {
    fs::read_to_string(path).unwrap_or_else(|error| panic!("cannot read {}: {error}", path.display()))
}

pub struct Case {
    /// Such as `join-07`.
    pub id: String,
    pub title: String,
    pub(super) steps: Vec<Step>,
}

pub(super) struct Step {
    pub sql: String,
    pub order: Order,
    pub fails: bool,
}

impl Case {
    pub fn all() -> Vec<Self> {
        let files = fs::read_dir(folder().join("cases")).expect("the folder of cases");
        let mut paths: Vec<PathBuf> = files.map(|file| file.expect("a file of cases").path()).collect();
        paths.sort();
        paths.iter().flat_map(|path| Self::parse(&read(path))).collect()
    }

    pub fn parse(text: &str) -> Vec<Self> {
        let mut cases = Vec::new();
        for line in text.lines().map(str::trim).filter(|line| !line.is_empty()) {
            if let Some(heading) = line.strip_prefix("-- case: ") {
                let (id, title) = heading.split_once(' ').unwrap_or((heading, ""));
                cases.push(Self { id: id.to_owned(), title: title.to_owned(), steps: Vec::new() });
            } else {
                cases.last_mut().expect("a `-- case:` line before any statement").steps.push(Step::parse(line));
            }
        }
        cases
    }
}

impl Step {
    fn parse(line: &str) -> Self {
        let endings =
            [(";", Order::Any, false), ("; -- ordered", Order::Exact, false), ("; -- error", Order::Any, true)];
        let step = |(ending, order, fails)| Some(Self { sql: line.strip_suffix(ending)?.to_owned(), order, fails });
        endings.into_iter().find_map(step).unwrap_or_else(|| panic!("not a statement with a known ending: {line}"))
    }
}
