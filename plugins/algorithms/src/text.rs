//! Keys as text, and the lines of a file.

use shardcat_sdk::partition::Value;

use crate::java;

/// Lends the text of a key. A whole DECIMAL reads as an integer, and bytes as UTF-8 or else one character each.
#[inline]
pub fn with_text<T>(key: &Value, read: impl FnOnce(&str) -> T) -> T {
    let (mut digits, owned);
    read(match key {
        Value::Text(text) => text,
        Value::Int(number) => {
            digits = itoa::Buffer::new();
            digits.format(*number)
        }
        Value::Decimal(text) => match text.split_once('.') {
            Some((whole, fraction)) if fraction.bytes().all(|digit| digit == b'0') => whole,
            _ => text,
        },
        Value::Bytes(bytes) => match str::from_utf8(bytes) {
            Ok(text) => text,
            Err(_) => {
                owned = bytes.iter().copied().map(char::from).collect::<String>();
                &owned
            }
        },
        _ => {
            owned = key.to_string();
            &owned
        }
    })
}

pub const BYTE_ORDER_MARK: char = '\u{feff}';

/// A line that is neither blank nor a comment.
pub struct Line<'a> {
    pub number: usize,
    pub text: &'a str,
}

impl<'a> Line<'a> {
    /// The two sides of the first `=`.
    pub fn sides(&self) -> Option<(&'a str, &'a str)> {
        self.text.split_once('=').map(|(left, right)| (java::trim(left), java::trim(right)))
    }

    pub fn is_not(&self, form: &str) -> String {
        format!("line {} of the map is `{}`, but must be like `{form}`", self.number, self.text)
    }
}

pub fn lines(map: &str) -> impl Iterator<Item = Line<'_>> {
    (1..)
        .zip(map.trim_start_matches(BYTE_ORDER_MARK).split('\n'))
        .flat_map(|(number, line)| line.split('\r').map(move |text| Line { number, text: java::trim(text) }))
        .filter(|line| !line.text.is_empty() && !line.text.starts_with('#') && !line.text.starts_with("//"))
}
