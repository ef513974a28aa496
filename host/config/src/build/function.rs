//! A sharded table's plugin, properties and files. Whether they suit each other is for the plugin to say.

use std::collections::BTreeMap;

use super::setting::{Section, Setting, all};
use crate::document::Value;
use crate::text::Source;
use crate::{Function, PluginRef};

const DEFAULT_PLUGIN: &str = "slots";

pub fn function(table: Section) -> Option<Function> {
    let (properties, files) = (pairs(table, "properties", property), pairs(table, "files", file));
    let plugin = table.get("plugin").map_or(Some(PluginRef::Builtin(DEFAULT_PLUGIN.to_owned())), plugin)?;
    Some(Function { plugin, properties: properties?, files: files? })
}

pub fn pairs(section: Section, name: &str, value: fn(Setting) -> Option<String>) -> Option<BTreeMap<String, String>> {
    let pairs = section.entries(name).into_iter().map(|entry| Some((entry.name.to_owned(), value(entry)?)));
    all(pairs).map(|pairs| pairs.into_iter().collect())
}

pub fn plugin(setting: Setting) -> Option<PluginRef> {
    let name = setting.string()?;
    if name.to_ascii_lowercase().ends_with(".wasm") {
        setting.path().map(PluginRef::File)
    } else {
        Some(PluginRef::Builtin(name))
    }
}

pub fn property(setting: Setting) -> Option<String> {
    let lines = setting.each(|scalar| match &scalar.item.value {
        Value::Text(text) | Value::OtherScalar(text) => Some(text.replace("\r\n", "\n")),
        Value::Integer(number) => Some(number.to_string()),
        Value::Flag(flag) => Some(flag.to_string()),
        Value::List(_) | Value::Table(_) => scalar.must_be("a value or a list of values", "`4` or `[\"a\", \"b\"]`"),
    });
    Some(lines?.join("\n"))
}

/// A path, or `{ text = "..." }`.
fn file(setting: Setting) -> Option<String> {
    let text = if setting.is_table() {
        setting.section(&["text"])?.require("text", "\"...\"")?.text()?.to_owned()
    } else {
        let (path, maps) = (setting.path()?, &setting.report.maps);
        let known = maps.borrow().get(&path).cloned();
        let text = known.or_else(|| Some(Source::read(&path, setting.origin(), setting.report)?.text))?;
        maps.borrow_mut().insert(path, text.clone());
        text
    };
    // With a default shard, a map that was lost in a copy would send every key there.
    if text.trim().is_empty() {
        return setting.fail(format!("the `{}` file is empty", setting.name), "restore its lines");
    }
    Some(text)
}
