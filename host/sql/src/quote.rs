//! Text into SQL and out of it.

use std::borrow::Cow;

use crate::Charset;

/// Appends `name`, which is in `charset`, between backticks.
pub fn push_name(sql: &mut Vec<u8>, name: &[u8], charset: Charset) {
    sql.push(b'`');
    let mut rest = name;
    while !rest.is_empty() {
        let character;
        (character, rest) = rest.split_at(charset.step(rest));
        sql.extend_from_slice(if character == b"`" { b"``" } else { character });
    }
    sql.push(b'`');
}

/// The parts of a name, quoted and joined by dots.
pub fn qualified(parts: &[&str], charset: Charset) -> Vec<u8> {
    let mut sql = Vec::new();
    for part in parts {
        if !sql.is_empty() {
            sql.push(b'.');
        }
        push_name(&mut sql, &charset.encode(part), charset);
    }
    sql
}

/// As [`qualified`], for the proxy's own statements, which are in UTF-8.
pub fn name(parts: &[&str]) -> String {
    String::from_utf8_lossy(&qualified(parts, Charset::UTF8)).into_owned()
}

/// A string literal that means the same under every `sql_mode` and client character set.
pub fn string(bytes: &[u8], charset_name: &str) -> String {
    let hex: String = bytes
        .iter()
        .flat_map(|byte| [byte >> 4, byte & 15])
        .filter_map(|digit| char::from_digit(digit.into(), 16))
        .collect();
    format!("_{charset_name} x'{hex}'")
}

/// The content of a quoted token.
pub(crate) fn unquote(token: &[u8], charset: Charset, backslash_escapes: bool) -> Cow<'_, [u8]> {
    let (quote, mut rest) = (token[0], &token[1..token.len() - 1]);
    if memchr::memchr2(quote, b'\\', rest).is_none() {
        return rest.into();
    }
    let mut plain = Vec::with_capacity(rest.len());
    while !rest.is_empty() {
        let (meaning, length): (&[u8], _) = match rest {
            [b'\\', escaped, ..] if backslash_escapes => match escaped {
                b'0' => (b"\0", 2),
                b'b' => (b"\x08", 2),
                b'n' => (b"\n", 2),
                b'r' => (b"\r", 2),
                b't' => (b"\t", 2),
                b'Z' => (b"\x1A", 2),
                b'%' | b'_' => (&rest[..2], 2),
                _ => (&rest[1..2], 2),
            },
            [first, _, ..] if *first == quote => (&rest[..1], 2),
            _ => (&rest[..charset.step(rest)], charset.step(rest)),
        };
        plain.extend_from_slice(meaning);
        rest = &rest[length..];
    }
    plain.into()
}
