//! The records that TDDL's configuration server pushes. A file is one record and has its name, or lists several,
//! each under a line with its name.

use indexmap::IndexMap;

use crate::problems::Report;
use crate::text::{Source, is_comment, is_garbled};
use crate::{Origin, java};

const PREFIX: &str = "com.taobao.tddl.";

pub struct Record {
    pub origin: Origin,
    pub lines: Vec<String>,
}

impl Record {
    pub fn properties(&self) -> impl Iterator<Item = (&str, &str)> {
        self.lines.iter().filter_map(|line| java::property(line)).filter(|(_, value)| !value.is_empty())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.properties().filter(|(key, _)| *key == name).map(|(_, value)| value).last()
    }

    pub fn require(&self, name: &str, report: &Report) -> Option<&str> {
        self.get(name)
            .or_else(|| report.fail(&self.origin, format!("this record has no `{name}`"), format!("add {name}=...")))
    }
}

/// By name, without the common prefix.
#[derive(Default)]
pub struct Records(IndexMap<String, Record>);

impl Records {
    /// False if the file holds no record.
    pub fn add(&mut self, source: &Source, report: &Report) -> bool {
        let file_name = source.path.file_name().and_then(|name| name.to_str()?.strip_prefix(PREFIX));
        let mut current = file_name.map(|name| self.open(name.trim_end_matches(".properties"), source.line(1), report));
        let is_content = |line: &str| !is_comment(line) && !line.chars().all(|character| character == '-');
        for (origin, mut line) in source.lines().filter(|(_, line)| is_content(line)) {
            if let Some(heading) = line.strip_prefix(PREFIX) {
                let (name, rest) = java::property(heading).unwrap_or((heading, ""));
                (current, line) = (Some(self.open(name, origin.clone(), report)), rest);
            }
            match current {
                Some(_) if is_garbled(line) => {
                    report.problem(&origin, "this line is not UTF-8", "save the file as UTF-8")
                }
                Some(current) if !line.is_empty() => self.0[current].lines.push(line.to_owned()),
                _ => {}
            }
        }
        current.is_some()
    }

    fn open(&mut self, name: &str, origin: Origin, report: &Report) -> usize {
        let (position, first) =
            self.0.insert_full(name.to_owned(), Record { origin: origin.clone(), lines: Vec::new() });
        if let Some(first) = first.filter(|first| !first.lines.is_empty()) {
            report.problem(&origin, format!("this record is also at {}", first.origin), "keep the current one");
        }
        position
    }

    pub fn get(&self, name: &str) -> Option<&Record> {
        self.0.get(name)
    }

    pub fn require(&self, name: &str, needed_at: &Origin, report: &Report) -> Option<&Record> {
        let missing = || format!("there is no record {PREFIX}{name}");
        self.get(name).or_else(|| report.fail(needed_at, missing(), "also give the file that has it"))
    }

    /// The records whose names start so, by the rest of their names.
    pub fn starting_with<'a>(&'a self, start: &'a str) -> impl Iterator<Item = (&'a str, &'a Record)> {
        self.0.iter().filter_map(move |(name, record)| Some((name.strip_prefix(start)?, record)))
    }

    pub fn app_name(&self) -> Option<&str> {
        self.starting_with("v1_").find_map(|(name, _)| name.strip_suffix("_dbgroups"))
    }
}
