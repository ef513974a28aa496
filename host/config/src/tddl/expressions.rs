//! The text of a table's rules, made ready for the `expression` plugin.

use indexmap::IndexSet;

use super::spring::Bean;

/// The alternatives for one level, `db` or `tb`, each on one line and with its parameters filled in.
pub fn rules(bean: Bean, level: &str, is_numbered: bool) -> Vec<String> {
    let texts = |name: String| bean.get(&name).map(|property| property.texts());
    let single = || texts(format!("{level}Rules")).unwrap_or_default();
    let rules = texts(format!("{level}RuleArray")).unwrap_or_else(|| {
        // The older dialect separates alternatives with a bar.
        if is_numbered { single().iter().flat_map(|rules| rules.split('|')).collect() } else { single() }
    });
    rules.iter().map(|rule| one_line(&with_parameters(rule, bean, level))).collect()
}

/// Fills `{0}` or `{name}` from `ruleParames`.
pub fn with_parameters(text: &str, bean: Bean, level: &str) -> String {
    let list = bean.text(&format!("{level}RuleParames")).or(bean.text("ruleParames")).unwrap_or_default();
    let parameters = list.split(if list.contains('|') { '|' } else { ',' }).map(str::trim).filter(|_| !list.is_empty());
    let parameters: Vec<_> = (parameters.enumerate())
        .map(|(position, parameter)| match parameter.split_once(':') {
            Some((name, value)) => (name.trim().to_owned(), value.trim()),
            None => (position.to_string(), parameter),
        })
        .collect();
    let mut pieces = text.split('{');
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let marker = piece.split_once('}').and_then(|(marker, rest)| {
            parameters.iter().find(|(name, _)| name == marker).map(|(_, value)| [value, rest])
        });
        filled.extend(marker.unwrap_or(["{", piece]));
    }
    filled
}

/// Groovy ends a statement at the end of a line, and the plugin at a semicolon.
fn one_line(script: &str) -> String {
    let mut joined = String::new();
    let mut previous = "";
    for line in script.lines().map(without_comment).filter(|line| !line.is_empty()) {
        let first_word =
            |line: &'_ str| line.split(|c: char| !c.is_alphanumeric()).next().unwrap_or_default().to_owned();
        let opens_branch = previous.ends_with("else")
            || (["if", "else", ""].contains(&first_word(previous).as_str())
                && previous.ends_with(')')
                && previous.contains("if"));
        let is_complete = previous.ends_with(|last: char| last.is_alphanumeric() || "_)]#\"'".contains(last));
        let starts_statement = !["", "else"].contains(&first_word(line).as_str());
        if is_complete && starts_statement && !opens_branch {
            joined.push(';');
        }
        joined.extend([" ", line]);
        previous = line;
    }
    joined.trim().to_owned()
}

fn without_comment(line: &str) -> &str {
    let is_outside_quotes = |start: &usize| line[..*start].matches(['"', '\'']).count().is_multiple_of(2);
    let comment = line.match_indices("//").map(|(start, _)| start).find(is_outside_quotes);
    line[..comment.unwrap_or(line.len())].trim()
}

/// The columns in placeholders such as `#id,1,4#`.
pub fn columns<'a>(rules: impl IntoIterator<Item = &'a String>) -> Vec<String> {
    let placeholders = rules.into_iter().flat_map(|rule| rule.split('#').skip(1).step_by(2));
    let column = |placeholder: &str| placeholder.split([',', '?']).next().unwrap_or_default().trim().to_lowercase();
    placeholders.map(column).collect::<IndexSet<_>>().into_iter().collect()
}
