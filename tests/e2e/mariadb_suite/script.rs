//! Reads the SQL out of a `mysqltest` script. A loop's body counts once, and an included file not at all.

use std::collections::BTreeMap;

/// Splits text into its words and what is between them.
pub fn pieces(text: &str) -> impl Iterator<Item = &str> {
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"_$".contains(byte) || !byte.is_ascii();
    let chunks = text.as_bytes().chunk_by(move |one, next| is_word(one) == is_word(next));
    chunks.map(|chunk| str::from_utf8(chunk).expect("it is cut beside ASCII"))
}

pub fn words(text: &str) -> impl Iterator<Item = &str> {
    pieces(text).filter(|piece| piece.starts_with(|first: char| first.is_alphanumeric() || first == '_'))
}

pub fn substitute(text: &str, names: &BTreeMap<String, String>) -> String {
    pieces(text).map(|piece| names.get(piece).map_or(piece, String::as_str)).collect()
}

pub fn statements(script: &str) -> Vec<String> {
    let (mut found, mut variables, mut delimiter, mut rest) = (Vec::new(), BTreeMap::new(), ";".to_owned(), script);
    while let trimmed = rest.trim_start()
        && !trimmed.is_empty()
    {
        let is_line = trimmed.starts_with(['#', '{', '}'])
            || trimmed.starts_with("--")
            || matches!(words(trimmed).next(), Some("if" | "while"));
        let command;
        (command, rest) = match is_line {
            true => trimmed.split_once('\n').unwrap_or((trimmed, "")),
            false => split_at_delimiter(trimmed, &delimiter),
        };
        let command = command.trim_start_matches('-').trim();
        let (verb, argument) = command.split_once(char::is_whitespace).unwrap_or((command, ""));
        match verb.to_lowercase().as_str() {
            "delimiter" if !argument.is_empty() => delimiter = argument.trim().to_owned(),
            "let" if let Some((name, value)) = argument.split_once('=') => {
                variables.insert(name.trim().to_owned(), substitute(value.trim(), &variables));
            }
            "eval" => found.push(substitute(argument.trim(), &variables)),
            _ if !is_line => found.push(command.to_owned()),
            _ => {}
        }
    }
    found
}

fn split_at_delimiter<'a>(text: &'a str, delimiter: &str) -> (&'a str, &'a str) {
    let (mut characters, mut quote) = (text.char_indices(), None);
    while let Some((at, character)) = characters.next() {
        match (quote, character) {
            (Some(_), '\\') => drop(characters.next()),
            (Some(open), _) if open == character => quote = None,
            (None, '\'' | '"' | '`') => quote = Some(character),
            (None, '#') => drop(characters.find(|&(_, next)| next == '\n')),
            (None, _) if text[at..].starts_with(delimiter) => return (&text[..at], &text[at + delimiter.len()..]),
            _ => {}
        }
    }
    (text, "")
}
