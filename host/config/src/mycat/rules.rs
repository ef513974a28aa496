//! rule.xml as keys, plugins, properties and maps. Only rules that a table uses are checked: most folders keep the
//! sample's unused ones.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use super::functions::{CLASSES, Class, PACKAGES};
use super::properties;
use super::system::{NEWEST_RELEASE, System};
use crate::document::{Draft, Value};
use crate::problems::Report;
use crate::text::{Source, is_comment};
use crate::xml::Element;
use crate::{Origin, java, names};

pub struct Rules<'a> {
    rules: IndexMap<&'a str, Vec<&'a Element>>,
    functions: IndexMap<&'a str, Vec<&'a Element>>,
    folder: &'a Path,
    system: &'a System,
    report: &'a Report,
    pub map_bytes: usize,
}

/// A table that names a rule.
pub struct Usage<'a> {
    pub rule: &'a str,
    pub schema: &'a str,
    pub table: &'a str,
    pub origin: &'a Origin,
}

impl<'a> Rules<'a> {
    pub fn new(root: &'a Element, folder: &'a Path, system: &'a System, report: &'a Report) -> Self {
        root.allow_only(&[], &["tableRule", "function"], report);
        let [rules, functions] = ["tableRule", "function"].map(|kind| {
            let mut by_name = IndexMap::<_, Vec<_>>::new();
            for element in root.all(kind) {
                by_name.entry(element.get("name").unwrap_or_default()).or_default().push(element);
            }
            by_name
        });
        Self { rules, functions, folder, system, report, map_bytes: 0 }
    }

    /// Adds the table's `key`, `plugin`, `properties` and `files`.
    pub fn apply(&mut self, usage: &Usage, table: &mut Draft) -> Option<()> {
        let report = self.report;
        let table_rule = self.only(&self.rules, "tableRule", usage.rule, usage.origin)?;
        let rule = self.child(table_rule, "rule")?;
        let (columns, algorithm) = (self.child(rule, "columns")?, self.child(rule, "algorithm")?);
        let [column] = names::split(columns.text()).collect::<Vec<_>>()[..] else {
            return report.fail(&columns.origin, "a rule must have exactly one column", "name one");
        };
        let function = self.only(&self.functions, "function", algorithm.text(), &algorithm.origin)?;
        let class = self.class(function)?;
        let (settings, map) = self.translate(class, function, usage)?;
        table.set_at("key", column.trim_matches('`'), &columns.origin);
        table.set("plugin", class.plugin);
        table.nest("properties", settings);
        if let Some(map) = map {
            self.map_bytes += map.text.len();
            let (mut files, mut file) = (Draft::new(&function.origin), Draft::new(&function.origin));
            file.set("text", map.text);
            files.nest("map", file);
            table.nest("files", files);
        }
        if class.reads_dates() && !self.system.has_time_zone {
            report.note("Dates are placed in this system's time zone. If Mycat ran in another, set shardcat.timeZone.");
        }
        Some(())
    }

    fn only(&self, all: &IndexMap<&str, Vec<&'a Element>>, kind: &str, name: &str, at: &Origin) -> Option<&'a Element> {
        match all.get(name).map(Vec::as_slice) {
            Some([only]) => Some(only),
            Some([.., last]) => {
                self.report.fail(&last.origin, format!("{kind} `{name}` is defined twice"), "remove one")
            }
            _ => self.report.unknown(at, kind, name, all.keys()),
        }
    }

    fn child(&self, parent: &'a Element, name: &'a str) -> Option<&'a Element> {
        match parent.all(name).collect::<Vec<_>>()[..] {
            [only] => Some(only),
            _ => self.report.fail(&parent.origin, format!("<{}> needs one <{name}>", parent.name), "write it once"),
        }
    }

    fn class(&self, function: &Element) -> Option<&'static Class> {
        let class = function.require("class", self.report)?;
        let Some(name) = PACKAGES.iter().find_map(|package| class.strip_prefix(package)) else {
            let fix = "write it as a plugin (`shardcat plugin new`), and name that in a TOML configuration";
            return self.report.fail(&function.origin, format!("the Java class {class} cannot be run"), fix);
        };
        let known = CLASSES.iter().map(|class| class.name);
        let class = CLASSES.iter().find(|class| class.name == name);
        class.or_else(|| self.report.unknown(&function.origin, "partition class", name, known))
    }

    fn translate(&self, class: &Class, function: &Element, usage: &Usage) -> Option<(Draft, Option<Source>)> {
        function.allow_only(&["name", "class"], &["property"], self.report);
        let mut theirs = properties(function, self.report);
        let (mut ours, mut map) = (Draft::new(&function.origin), None);
        let has_default = theirs.get("defaultNode").is_some_and(|node| !node.text().starts_with('-'));
        for (their_name, our_name) in class.properties {
            let Some(property) = theirs.shift_remove(their_name) else { continue };
            let (text, origin) = (property.text(), &property.origin);
            match *our_name {
                "map" => {
                    map = Some(Source::read(&self.folder.join(text.trim_start_matches('/')), origin, self.report)?)
                }
                "key_type" if java::integer(their_name, text, origin, self.report)? == 0 => ours.set(our_name, "int"),
                "key_type" => ours.set(our_name, "text"),
                "day_of_month" => ours.set_some(our_name, (text == "1").then_some(true)),
                "default_shard" if text.starts_with('-') && !["pattern", "substring"].contains(&class.plugin) => {}
                _ => ours.set(our_name, plain_value(text)),
            }
        }
        for name in theirs.keys() {
            self.report.list("These function properties are ignored, as Mycat ignores them", name);
        }
        ours.set("mycat_release", self.release(class));
        match class.plugin {
            "crc32-slots" => {
                map = self.saved_slots(usage).and_then(|path| Source::read(&path, usage.origin, self.report))
            }
            "murmur" => map = map.filter(|weights| !weights.text.trim().is_empty()),
            "enum" if has_default => self.refuse_hidden_first_line(map.as_ref()),
            _ => {}
        }
        Some((ours, map))
    }

    fn release(&self, class: &Class) -> &str {
        if self.system.release.is_none() && class.plugin == "fixed-long" {
            self.report.note(
                "PartitionByLong places negative keys, and keys from 2^32, as Mycat 1.6.7.4 and later do. \
                 If an older release filled the tables, set shardcat.mycatRelease.",
            );
        }
        self.system.release.as_deref().unwrap_or(NEWEST_RELEASE)
    }

    /// The slots that Mycat saved for this table, which a migration may have changed since.
    fn saved_slots(&self, usage: &Usage) -> Option<PathBuf> {
        let (rule, table) = (usage.rule, usage.table.to_uppercase());
        let names = [format!("{rule}_{}_{table}", usage.schema), format!("{rule}_{table}")];
        names.iter().map(|name| self.folder.join(format!("ruledata/{name}.properties"))).find(|path| path.exists())
    }

    /// Mycat takes a byte-order mark as part of the first key, so that key's rows went to the default node.
    fn refuse_hidden_first_line(&self, map: Option<&Source>) {
        let first = map.filter(|map| map.has_byte_order_mark).and_then(|map| map.lines().next());
        if let Some((origin, _)) = first.filter(|(_, line)| line.contains('=') && !is_comment(line)) {
            self.report.problem(
                &origin,
                "a byte-order mark hides this line from Mycat, which sends its key to the default node",
                "delete the line if that is where its rows are; otherwise save the file without the mark",
            );
        }
    }
}

/// A number where that spells the same text, so that the imported file needs no quotes.
fn plain_value(text: &str) -> Value {
    text.parse::<i64>().ok().filter(|number| number.to_string() == text).map_or_else(|| text.into(), Value::from)
}
