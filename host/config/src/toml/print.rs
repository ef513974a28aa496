use indexmap::IndexMap;

use crate::document::{Item, Value};

const WIDTH: usize = 110;

pub fn print(document: &Item) -> String {
    let mut text = String::new();
    if let Value::Table(entries) = &document.value {
        section(&[], entries, &mut text);
    }
    text.trim_start().to_owned()
}

fn section(path: &[&str], entries: &IndexMap<String, Item>, text: &mut String) {
    let (mut lines, mut sections) = (Vec::new(), Vec::new());
    for (name, item) in entries {
        match &item.value {
            Value::Table(inner) if has_heading(path, name) => sections.push((name.as_str(), inner)),
            value => assignments(&key(name), value, &mut lines),
        }
    }
    if !lines.is_empty() || sections.is_empty() {
        let heading: Vec<_> = path.iter().map(|name| key(name)).collect();
        text.push_str(&format!("\n[{}]\n{}", heading.join("."), lines.concat()));
    }
    for (name, inner) in sections {
        section(&[path, &[name]].concat(), inner, text);
    }
}

fn has_heading(parent: &[&str], name: &str) -> bool {
    match parent {
        [] | ["users" | "groups" | "schemas" | "sequences"] | ["schemas", _, "tables"] => true,
        ["schemas", _] => name == "tables",
        _ => false,
    }
}

/// One line if the value fits on it; otherwise a line for each part.
fn assignments(name: &str, value: &Value, lines: &mut Vec<String>) {
    let whole = format!("{name} = {}\n", inline(value));
    let fits = whole.len() <= WIDTH && !whole.trim_end().contains('\n');
    match value {
        Value::Table(entries) if !fits && !entries.is_empty() => {
            for (inner, item) in entries {
                assignments(&format!("{name}.{}", key(inner)), &item.value, lines);
            }
        }
        Value::List(items) if !fits => {
            let items: Vec<_> = items.iter().map(|item| format!("  {},\n", inline(&item.value))).collect();
            lines.push(format!("{name} = [\n{}]\n", items.concat()));
        }
        _ => lines.push(whole),
    }
}

fn inline(value: &Value) -> String {
    match value {
        Value::Text(text) | Value::OtherScalar(text) => ::toml::Value::from(text.as_str()).to_string(),
        Value::Integer(number) => number.to_string(),
        Value::Flag(flag) => flag.to_string(),
        Value::List(items) => {
            format!("[{}]", items.iter().map(|item| inline(&item.value)).collect::<Vec<_>>().join(", "))
        }
        Value::Table(entries) => {
            let pairs = entries.iter().map(|(name, item)| format!("{} = {}", key(name), inline(&item.value)));
            format!("{{ {} }}", pairs.collect::<Vec<_>>().join(", "))
        }
    }
}

fn key(name: &str) -> String {
    if !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte)) {
        return name.to_owned();
    }
    // A quoted value may span lines, which a key may not.
    let escaped = name.chars().map(|character| match character {
        '"' | '\\' => format!("\\{character}"),
        _ if character.is_control() => format!("\\u{:04X}", u32::from(character)),
        _ => character.to_string(),
    });
    format!("\"{}\"", escaped.collect::<String>())
}
