//! TDDL's hints: `TDDL({...})` around JSON that may use single quotes or bare words.

use super::{Hint, Renames, Side};

const MAX_DEPTH: usize = 8;

enum Value {
    Text(String),
    List(Vec<Value>),
    Map(Vec<(String, Value)>),
}

fn argument(call: &str) -> Result<Value, &'static str> {
    let mut rest = call.trim().strip_prefix('(').ok_or("a TDDL hint has the form TDDL({...})")?;
    read_value(&mut rest, 0).ok_or("a TDDL hint is not well formed")
}

pub fn group(call: &str) -> Result<Hint, String> {
    let index = argument(call)?.text(&["groupIndex"]).and_then(|index| index.parse().ok());
    Ok(Hint::Side(Side::Index(index.ok_or("this TDDL hint needs a number for groupIndex")?)))
}

pub fn parse(call: &str) -> Result<Hint, String> {
    let hint = argument(call)?;
    let required = |names: &[&str]| hint.text(names).ok_or_else(|| format!("this TDDL hint needs {}", names[0]));
    let table = || required(&["vtab", "virtualTableName"]);
    match required(&["type"])?.to_ascii_lowercase().as_str() {
        "direct" | "executebydb" | "executebydbandtab" => {
            let physical: Vec<_> =
                hint.items(&["realtabs", "tables"]).iter().filter_map(Value::as_text).map(names).collect();
            let renames = if physical.is_empty() { None } else { Some(Renames { logical: names(table()?), physical }) };
            if renames
                .as_ref()
                .is_some_and(|renames| renames.physical.iter().any(|list| list.len() != renames.logical.len()))
            {
                return Err("each entry of realtabs needs as many names as vtab".into());
            }
            Ok(Hint::Node { name: required(&["dbid"])?.to_owned(), renames })
        }
        "condition" | "executebycondition" => {
            let groups: Vec<_> =
                hint.items(&["params", "parameters"]).iter().map(condition).collect::<Result<_, _>>()?;
            if groups.is_empty() {
                return Err("this TDDL hint needs params".into());
            }
            Ok(Hint::Condition { table: table()?.to_owned(), condition: groups.join(" AND ") })
        }
        other => Err(format!("'{other}' is no TDDL hint; use direct or condition")),
    }
}

fn names(list: &str) -> Vec<String> {
    list.split(',').map(|name| name.trim().to_owned()).collect()
}

/// One entry of `params`: `{relation, expr, paramtype}`, or the older `id>=1;l and id<9;l`.
fn condition(group: &Value) -> Result<String, String> {
    let (terms, relation): (Vec<&str>, _) = match group {
        Value::Text(text) if text.contains(" or ") => (text.split(" or ").collect(), "or"),
        Value::Text(text) => (text.split(" and ").collect(), "and"),
        _ => (
            group.items(&["expr"]).iter().filter_map(Value::as_text).collect(),
            group.text(&["relation"]).unwrap_or("and"),
        ),
    };
    let terms: Vec<_> = terms.into_iter().map(comparison).collect::<Result<_, _>>()?;
    Ok(format!("({})", terms.join(if relation.eq_ignore_ascii_case("or") { " OR " } else { " AND " })))
}

/// The value becomes a string, which the planner converts to the column's type.
fn comparison(term: &str) -> Result<String, String> {
    let is_operator = |character| matches!(character, '<' | '>' | '=' | '!');
    let (column, rest) = term.split_at(term.find(is_operator).ok_or_else(|| format!("'{term}' compares nothing"))?);
    let value = rest.trim_start_matches(is_operator);
    let operator = &rest[..rest.len() - value.len()];
    let value = value.rsplit_once(';').map_or(value, |(value, _type)| value).trim().trim_matches('\'');
    let literal = crate::quote::string(value.as_bytes(), "utf8mb4");
    Ok(format!("`{}` {operator} {literal}", column.trim().replace('`', "")))
}

impl Value {
    fn as_text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    fn field(&self, names: &[&str]) -> Option<&Self> {
        let Self::Map(fields) = self else { return None };
        fields.iter().find(|(key, _)| names.iter().any(|name| name.eq_ignore_ascii_case(key))).map(|(_, value)| value)
    }

    fn text(&self, names: &[&str]) -> Option<&str> {
        self.field(names)?.as_text()
    }

    fn items(&self, names: &[&str]) -> &[Self] {
        match self.field(names) {
            Some(Self::List(items)) => items,
            Some(single) => std::slice::from_ref(single),
            None => &[],
        }
    }
}

fn read_value(rest: &mut &str, depth: usize) -> Option<Value> {
    if depth > MAX_DEPTH {
        return None;
    }
    if eat(rest, '[') {
        return read_items(rest, ']', |rest| read_value(rest, depth + 1)).map(Value::List);
    }
    if eat(rest, '{') {
        let read_field = |rest: &mut &str| {
            let key = read_text(rest)?;
            eat(rest, ':').then(|| read_value(rest, depth + 1))?.map(|value| (key, value))
        };
        return read_items(rest, '}', read_field).map(Value::Map);
    }
    read_text(rest).map(Value::Text)
}

fn read_items<T>(rest: &mut &str, close: char, read: impl Fn(&mut &str) -> Option<T>) -> Option<Vec<T>> {
    let mut items = Vec::new();
    while !eat(rest, close) {
        items.push(read(rest)?);
        eat(rest, ',');
    }
    Some(items)
}

fn read_text(rest: &mut &str) -> Option<String> {
    let text;
    (text, *rest) = match ['\'', '"'].into_iter().find(|&quote| eat(rest, quote)) {
        Some(quote) => rest.split_once(quote)?,
        None => rest.split_at(rest.find([',', ':', ']', '}']).filter(|&end| end > 0)?),
    };
    Some(text.trim().to_owned())
}

fn eat(rest: &mut &str, wanted: char) -> bool {
    *rest = rest.trim_start();
    rest.strip_prefix(wanted).map(|tail| *rest = tail).is_some()
}
