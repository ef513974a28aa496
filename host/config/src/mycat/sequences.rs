//! The `sequence_*conf.properties` file that server.xml's handler type selects.

use std::collections::HashSet;
use std::path::Path;

use super::hosts::NodeHosts;
use super::properties_file;
use crate::document::Draft;
use crate::problems::Report;
use crate::text::whole_file;
use crate::{ANY_SEQUENCE, Origin, java};

pub struct Sequences {
    pub draft: Draft,
    /// In upper case.
    names: HashSet<String>,
}

impl Sequences {
    /// `handler` is the value of `sequenceHandlerType`, if it is set.
    pub fn read(handler: Option<&(String, Origin)>, folder: &Path, nodes: &NodeHosts, report: &Report) -> Self {
        let mut sequences = Self { draft: Draft::new(&whole_file(folder)), names: HashSet::new() };
        // By name, so that reordering schema.xml does not move the counters.
        let Some(home) = nodes.keys().min() else { return sequences };
        match handler.map(|(kind, origin)| (kind.as_str(), origin)) {
            None | Some(("0", _)) => sequences.files(&folder.join("sequence_conf.properties"), home, report),
            Some(("1", _)) => sequences.functions(&folder.join("sequence_db_conf.properties"), nodes, report),
            Some(("2", _)) => sequences.snowflake(&folder.join("sequence_time_conf.properties"), home, report),
            Some(("3" | "4" | "5", _)) => report.note(
                "Sequences of types 3, 4 and 5 are not read, so `next value for` fails. To define some, import the folder.",
            ),
            Some((_, origin)) => report.problem(origin, "this is no type of sequence handler", "write 0, 1 or 2"),
        }
        sequences
    }

    pub fn answers_to(&self, name: &str) -> bool {
        self.names.contains(&name.to_uppercase()) || self.names.contains(ANY_SEQUENCE)
    }

    fn define(&mut self, name: &str, sequence: Draft, report: &Report) {
        self.names.insert(name.to_uppercase());
        self.draft.define(name, sequence, report);
    }

    fn files(&mut self, path: &Path, home: &str, report: &Report) {
        for (key, (value, origin)) in properties_file(path, report) {
            let Some((name, _)) = key.rsplit_once('.').filter(|(_, part)| part.eq_ignore_ascii_case("CURID")) else {
                continue;
            };
            let mut sequence = Draft::new(&origin);
            sequence.set("node", home);
            sequence
                .set_some("start", java::integer(&key, &value, &origin, report).map(|id| id.max(0).saturating_add(1)));
            self.define(name, sequence, report);
        }
    }

    fn functions(&mut self, path: &Path, nodes: &NodeHosts, report: &Report) {
        for (name, (node, origin)) in properties_file(path, report) {
            // Mycat's sample lines are often left in place, and fail only when they are used.
            if !nodes.contains_key(&node) {
                report.list("These sequences are left out, since their dataNode does not exist", &name);
                continue;
            }
            let mut sequence = Draft::new(&origin);
            sequence.set("source", "mycat");
            sequence.set("node", node);
            self.define(&name, sequence, report);
        }
    }

    fn snowflake(&mut self, path: &Path, home: &str, report: &Report) {
        let mut sequence = Draft::new(&whole_file(path));
        sequence.set("source", "snowflake");
        sequence.set("node", home);
        for (key, (value, origin)) in properties_file(path, report) {
            let ours = match key.to_uppercase().as_str() {
                "WORKID" => "worker",
                "DATAACENTERID" => "datacenter",
                _ => continue,
            };
            if let Some(number) = java::integer(&key, &value, &origin, report) {
                sequence.set_at(ours, number, &origin);
            }
        }
        self.define(ANY_SEQUENCE, sequence, report);
    }
}
