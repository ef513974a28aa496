//! Adds the primary key to an INSERT that leaves it out, with a value for each row from the table's sequence.

use shardcat_sdk::catlet::{Catlet, Decision, Host, Outcome, Result, Setup, Statement, Value, Verb, quote_name};

pub struct BatchInsert;

impl Catlet for BatchInsert {
    fn configure(_setup: &Setup) -> shardcat_sdk::Result<Self> {
        Ok(Self)
    }

    fn route(&self, statement: &Statement, _host: &mut impl Host) -> Result<Decision> {
        Ok(if statement.verb == Verb::Insert { Decision::Take } else { Decision::Decline })
    }

    fn process(&self, statement: &Statement, host: &mut impl Host) -> Result<Outcome> {
        let sql = &statement.sql;
        let has_escapes =
            sql.contains('\\') && !texts(host, "SELECT @@sql_mode", &[])?.concat().contains("NO_BACKSLASH");
        let keyed = match Insert::read(&tokens(sql, has_escapes)) {
            Some(insert) => missing_key(&insert, &statement.schema, host)?.map(|key| insert.with_key(sql, &key)),
            None => None,
        };
        host.execute(keyed.as_ref().unwrap_or(sql), &[])
    }
}

/// None also for an AUTO_INCREMENT key, which the proxy fills by itself.
fn missing_key(insert: &Insert, schema: &str, host: &mut impl Host) -> Result<Option<String>> {
    const KEYS: &str = "SELECT column_name, extra FROM information_schema.columns \
        WHERE table_schema = ? AND LOWER(table_name) = LOWER(?) AND column_key = 'PRI'";
    let names = [insert.schema.as_deref().unwrap_or(schema), &insert.table].map(|name| Value::Text(name.into()));
    let [name, extra] = &texts(host, KEYS, &names)?[..] else { return Ok(None) };
    let is_filled = extra.contains("auto_increment") || insert.columns.iter().any(|it| it.eq_ignore_ascii_case(name));
    Ok((!is_filled).then(|| name.clone()))
}

fn texts(host: &mut impl Host, sql: &str, parameters: &[Value]) -> Result<Vec<String>> {
    Ok(host
        .fetch_all(sql, parameters)?
        .cells()
        .map(|cell| String::from_utf8_lossy(cell.unwrap_or_default()).into())
        .collect())
}

/// `INSERT ... table (columns) VALUES (...), (...)`
struct Insert {
    schema: Option<String>,
    table: String,
    columns: Vec<String>,
    /// Where the column list and each row end, before their `)`.
    ends: Vec<usize>,
}

impl Insert {
    fn read(tokens: &[(usize, &str)]) -> Option<Self> {
        let open = tokens.iter().position(|(_, token)| *token == "(")?;
        let (schema, table) = match tokens[..open] {
            [.., (_, schema), (_, "."), (_, table)] => (Some(unquoted(schema)), unquoted(table)),
            [.., (_, table)] => (None, unquoted(table)),
            [] => return None,
        };
        let close = tokens.iter().position(|(_, token)| *token == ")")?;
        let columns = tokens.get(open + 1..close)?.iter().map(|(_, token)| unquoted(token)).collect();
        let (_, keyword) = tokens.get(close + 1)?;
        if !["VALUES", "VALUE"].iter().any(|word| word.eq_ignore_ascii_case(keyword)) || close == open + 1 {
            return None;
        }
        let (mut ends, mut depth) = (vec![tokens[close].0], 0);
        for &(at, token) in &tokens[close + 2..] {
            match (token, depth) {
                ("(", _) => depth += 1,
                (")", 1..) => {
                    depth -= 1;
                    ends.extend((depth == 0).then_some(at));
                }
                (other, 0) if other != "," && !other.eq_ignore_ascii_case("ROW") => break,
                _ => {}
            }
        }
        Some(Self { schema, table, columns, ends })
    }

    fn with_key(&self, sql: &str, key: &str) -> String {
        let sequence = quote_name(&format!("MYCATSEQ_{}", self.table));
        let (name, value) = (format!(", {}", quote_name(key)), format!(", NEXT VALUE FOR {sequence}"));
        let (mut keyed, mut from) = (String::new(), 0);
        for &end in &self.ends {
            keyed.extend([&sql[from..end], if from == 0 { &name } else { &value }]);
            from = end;
        }
        keyed + &sql[from..]
    }
}

fn unquoted(name: &str) -> String {
    match name.chars().next().filter(|first| "`\"".contains(*first)) {
        Some(quote) => {
            let inner = name[1..].strip_suffix(quote).unwrap_or_default();
            inner.replace(&quote.to_string().repeat(2), &name[..1])
        }
        None => name.to_owned(),
    }
}

/// Each word, quoted text and symbol, with its offset. A Catlet is given no versioned comments.
fn tokens(sql: &str, has_escapes: bool) -> Vec<(usize, &str)> {
    let in_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"_$".contains(byte) || !byte.is_ascii();
    let (mut found, mut at) = (Vec::new(), 0);
    while at < sql.len() {
        let rest = &sql[at..];
        let through = |end: &str, skip| rest[skip..].find(end).map_or(rest.len(), |found| skip + found + end.len());
        let (length, is_token) = match rest.as_bytes() {
            [b'/', b'*', ..] => (through("*/", 2), false),
            [b'#', ..] | [b'-', b'-', 0..=b' ', ..] => (through("\n", 1), false),
            [0..=b' ', ..] => (1, false),
            quoted @ [quote @ (b'\'' | b'"' | b'`'), ..] => {
                (quoted_length(quoted, has_escapes && *quote != b'`'), true)
            }
            other => (other.iter().take_while(|byte| in_word(byte)).count().max(1), true),
        };
        found.extend(is_token.then(|| (at, &rest[..length])));
        at += length;
    }
    found
}

fn quoted_length(text: &[u8], has_escapes: bool) -> usize {
    let mut at = 1;
    loop {
        at += match text.get(at..).unwrap_or_default() {
            [] => return text.len(),
            [b'\\', ..] if has_escapes => 2,
            [first, second, ..] if [*first, *second] == [text[0]; 2] => 2,
            [first, ..] if *first == text[0] => return at + 1,
            _ => 1,
        };
    }
}
