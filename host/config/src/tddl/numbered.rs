//! The older dialect, whose rules give positions in `dbIndexes` and among a database's tables. The plugin's rules
//! give names, so they are rewritten.

use super::expressions::with_parameters;
use super::spring::Bean;
use super::tables::Layout;
use crate::names::{self, MAX_NAMES};

pub const PROPERTIES: &[&str] = &["dbIndexes", "dbIndexArray", "dbIndexPrefix", "dbIndexCount", "tbSuffix"];

/// `throughAllDB:[_0000-_0063]` or `resetForEachDB:[_0-_3]`.
struct Suffix {
    runs_through: bool,
    separator: String,
    width: usize,
    first: usize,
    count: usize,
}

pub fn layout(bean: Bean, table: &str, db_rules: Vec<String>, table_rules: Vec<String>) -> Option<Layout> {
    let nodes = databases(bean)?;
    if db_rules.is_empty() && nodes.len() > 1 {
        return bean.fail("there are several `dbIndexes` and no database rule", "add `dbRules`");
    }
    let mut layout =
        Layout { db_pattern: Some(nodes[0].clone()), table_pattern: Some(table.to_owned()), ..Layout::default() };
    let mut tables = vec![vec![table.to_owned()]; nodes.len()];
    if !table_rules.is_empty() {
        let suffix = suffix(bean, nodes.len())?;
        let per_node = if suffix.runs_through { suffix.count / nodes.len() } else { suffix.count };
        let stride = if suffix.runs_through { per_node } else { 0 };
        let Suffix { separator, width, first, .. } = suffix;
        for (node, names) in tables.iter_mut().enumerate() {
            *names =
                (0..per_node).map(|n| format!("{table}{separator}{:0width$}", first + node * stride + n)).collect();
        }
        let mut starts = vec![if first == 0 { String::new() } else { format!("{first} + ") }];
        if stride > 0 && !db_rules.is_empty() {
            let start = |rule: &String| Some(format!("{}({}) * {stride} + ", starts[0], expression(rule, bean)?));
            starts = db_rules.iter().map(start).collect::<Option<_>>()?;
        }
        for (start, rule) in starts.iter().flat_map(|start| table_rules.iter().map(move |rule| (start, rule))) {
            layout.table_rules.push(if start.is_empty() {
                rule.clone()
            } else {
                format!("{start}({})", expression(rule, bean)?)
            });
        }
        layout.table_pattern = Some(format!("{table}{separator}{{{}}}", "0".repeat(width)));
    }
    if !db_rules.is_empty() {
        layout.db_pattern = pattern(&nodes);
        layout.db_rules = match layout.db_pattern {
            Some(_) => db_rules,
            None => db_rules.iter().map(|rule| lookup(rule, &nodes, bean)).collect::<Option<_>>()?,
        };
    }
    layout.topology = nodes.iter().zip(tables).map(|(node, tables)| format!("{node}={}", tables.join(","))).collect();
    layout.nodes = nodes;
    Some(layout)
}

fn databases(bean: Bean) -> Option<Vec<String>> {
    let lists = bean.get("dbIndexes").or(bean.get("dbIndexArray")).map(|list| list.texts()).unwrap_or_default();
    let listed: Vec<_> = lists.into_iter().flat_map(names::split).map(str::to_owned).collect();
    let count =
        bean.text("dbIndexCount").and_then(|count| count.parse().ok()).filter(|count| (1..=MAX_NAMES).contains(count));
    match (bean.text("dbIndexPrefix"), count) {
        _ if !listed.is_empty() => Some(listed),
        (Some(prefix), Some(count)) => {
            let width = count.to_string().len();
            Some((0..count).map(|number| format!("{prefix}{number:0width$}")).collect())
        }
        _ => bean.fail("this table names no databases", "add `dbIndexes`"),
    }
}

fn suffix(bean: Bean, nodes: usize) -> Option<Suffix> {
    let parse = |text: String| {
        let (kind, range) = text.split_once(':')?;
        let (first, last) = range.trim().strip_prefix('[')?.strip_suffix(']')?.split_once('-')?;
        let separator = first.trim().trim_end_matches(|character: char| character.is_ascii_digit());
        let [first, last] = [first, last].map(|end| end.trim().strip_prefix(separator));
        let (width, first, last) = (first?.len(), first?.parse::<u32>().ok()?, last?.parse::<u32>().ok()?);
        let runs_through = ["resetForEachDB", "throughAllDB"].iter().position(|known| *known == kind.trim())? == 1;
        let count = last.checked_sub(first)? as usize + 1;
        let fits =
            if runs_through { count.is_multiple_of(nodes) && count <= MAX_NAMES } else { count * nodes <= MAX_NAMES };
        fits.then(|| Suffix { runs_through, separator: separator.to_owned(), width, first: first as usize, count })
    };
    bean.text("tbSuffix").and_then(|text| parse(with_parameters(text, bean, ""))).or_else(|| {
        let fix = "write throughAllDB:[_0000-_0063], with equal shares for the databases, or resetForEachDB:[_0-_3]";
        bean.fail("`tbSuffix` is missing or cannot be translated", fix)
    })
}

/// The pattern that gives each name from its position, if there is one.
fn pattern(nodes: &[String]) -> Option<String> {
    let first = &nodes[0];
    let zeros = first.match_indices('0').flat_map(|(start, _)| {
        let longest = first[start..].bytes().take_while(|byte| *byte == b'0').count();
        (1..=longest).rev().map(move |width| (&first[..start], width, &first[start + width..]))
    });
    zeros
        .into_iter()
        .find(|(head, width, tail)| {
            nodes.iter().enumerate().all(|(n, node)| *node == format!("{head}{n:0width$}{tail}"))
        })
        .map(|(head, width, tail)| format!("{head}{{{}}}{tail}", "0".repeat(width)))
}

fn lookup(rule: &str, nodes: &[String], bean: Bean) -> Option<String> {
    let quoted = |node: &String| node.replace('\\', "\\\\").replace('\'', "\\'");
    let branches =
        nodes.iter().enumerate().map(|(n, node)| format!("if (position == {n}) return '{}'; ", quoted(node)));
    Some(format!("def position = {}; {}return ''", expression(rule, bean)?, branches.collect::<String>()))
}

/// The rule as something that can stand inside another.
fn expression<'a>(rule: &'a str, bean: Bean) -> Option<&'a str> {
    let expression = rule.trim_start_matches("return").trim_end_matches(';').trim();
    if expression.contains(';') || expression.contains("return") {
        return bean.fail("a rule of several statements cannot be translated here", "write it as one expression");
    }
    Some(expression)
}
