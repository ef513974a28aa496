use ::toml::Spanned;
use ::toml::de::{DeTable, DeValue};

use crate::document::{Item, Value};
use crate::problems::Report;
use crate::text::{Source, whole_file};

pub fn parse(source: &Source, report: &Report) -> Option<Item> {
    match DeTable::parse(&source.text) {
        Ok(root) => Some(Item { value: table(root.get_ref(), source), origin: whole_file(&source.path) }),
        // The error's own `Display` quotes the line, which may hold a password.
        Err(error) => {
            let origin = source.origin(error.span().map_or(0, |span| span.start));
            let line = source.text.lines().nth(origin.line - 1).unwrap_or_default();
            report.fail(&origin, format!("invalid TOML: {}", error.message()), syntax_fix(line))
        }
    }
}

fn syntax_fix(line: &str) -> &'static str {
    if line.contains(|character: char| character.is_whitespace() && !character.is_ascii()) {
        "retype the blanks on this line: one is a no-break or wide space"
    } else if line.contains(['“', '”', '‘', '’']) {
        "replace the curly quotes with straight ones"
    } else {
        "write each setting once, as `name = value`, with text in quotes (single quotes if it has a backslash)"
    }
}

fn table(entries: &DeTable, source: &Source) -> Value {
    Value::Table(entries.iter().map(|(key, value)| (key.get_ref().to_string(), item(value, source))).collect())
}

fn item(spanned: &Spanned<DeValue>, source: &Source) -> Item {
    let as_written = || Value::OtherScalar(source.text[spanned.span()].to_owned());
    let value = match spanned.get_ref() {
        DeValue::String(text) => Value::Text(text.to_string()),
        DeValue::Integer(number) => {
            i64::from_str_radix(number.as_str(), number.radix()).map_or_else(|_| as_written(), Value::Integer)
        }
        DeValue::Float(_) | DeValue::Datetime(_) => as_written(),
        DeValue::Boolean(flag) => Value::Flag(*flag),
        DeValue::Array(items) => Value::List(items.iter().map(|value| item(value, source)).collect()),
        DeValue::Table(entries) => table(entries, source),
    };
    Item { value, origin: source.origin(spanned.span().start) }
}
