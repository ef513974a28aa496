//! Cuts a rule into tokens.

use shardcat_sdk::Result;

#[derive(Clone, Debug, PartialEq)]
pub enum Token<'a> {
    /// A literal, and whether it is marked as a long.
    Number(i64, bool),
    Text(String),
    Word(&'a str),
    /// What stands between two `#`.
    Placeholder(&'a str),
    Symbol(&'static str),
}

/// Longer ones come first.
const SYMBOLS: [&str; 31] = [
    ">>>", ">>", "<<", "<=", ">=", "==", "!=", "&&", "||", "+", "-", "*", "/", "%", "&", "|", "^", "<", ">", "!", "?",
    ":", "=", "(", ")", "{", "}", ",", ";", ".", "~",
];

/// Each token comes with the text from its start on, for messages.
pub fn tokens(rule: &str) -> Result<Vec<(Token<'_>, &str)>> {
    let (mut tokens, mut rest) = (Vec::new(), rule.trim_start());
    while !rest.is_empty() {
        let (token, after) = token(rest).ok_or_else(|| format!("cannot read `{rest:.30}`"))?;
        tokens.push((token, rest));
        rest = after.trim_start();
    }
    Ok(tokens)
}

fn token(text: &str) -> Option<(Token<'_>, &str)> {
    let (word, after_word) =
        text.split_at(text.find(|it: char| !it.is_ascii_alphanumeric() && it != '_').unwrap_or(text.len()));
    match text.chars().next()? {
        '#' => text[1..].split_once('#').map(|(inside, rest)| (Token::Placeholder(inside), rest)),
        quote @ ('"' | '\'') => quoted(&text[1..], quote),
        '0'..='9' => Some((number(word)?, after_word)),
        _ if !word.is_empty() => Some((Token::Word(word), after_word)),
        _ => SYMBOLS.iter().find_map(|symbol| Some((Token::Symbol(symbol), text.strip_prefix(symbol)?))),
    }
}

fn number(word: &str) -> Option<Token<'static>> {
    let digits = word.strip_suffix(['l', 'L']).unwrap_or(word);
    let number = match digits.strip_prefix("0x").or(digits.strip_prefix("0X")) {
        Some(hexadecimal) => i64::from_str_radix(hexadecimal, 16),
        None => i64::from_str_radix(digits, if digits.starts_with('0') { 8 } else { 10 }),
    };
    Some(Token::Number(number.ok()?, digits != word))
}

fn quoted(text: &str, quote: char) -> Option<(Token<'static>, &str)> {
    let (mut content, mut characters) = (String::new(), text.chars());
    loop {
        match characters.next()? {
            '\\' => content.push(characters.next().filter(|escaped| "\\'\"$".contains(*escaped))?),
            // Groovy would substitute a variable here.
            '$' if quote == '"' => return None,
            character if character == quote => return Some((Token::Text(content), characters.as_str())),
            character => content.push(character),
        }
    }
}
