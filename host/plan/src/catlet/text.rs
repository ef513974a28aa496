//! A Catlet reads and writes SQL in Unicode, and a session in its own character set.

use std::borrow::Cow;

use shardcat_plugin::catlet::Value;
use shardcat_sql::{Charset, Dialect, Kind, Literal, Span, Statement, quote};

/// None unless encoding the text again gives the same bytes.
pub(super) fn decoded(bytes: &[u8], charset: Charset) -> Option<Cow<'_, str>> {
    charset.decode(bytes).filter(|text| matches!(text, Cow::Borrowed(_)) || charset.encode(text) == bytes)
}

/// The statement from a token on. Strings that are not text, such as a driver's BLOB, are spelled in hexadecimal.
pub fn text_of(statement: &Statement<'_>, start: u32) -> String {
    let (span, charset) = (Span::new(start, statement.all().end), statement.dialect.charset);
    if let Some(text) = decoded(statement.bytes(span), charset) {
        return text.into_owned();
    }
    let mut text = String::new();
    for token in span.tokens() {
        text.extend((token > start && !statement.gap_before(token).is_empty()).then_some(' '));
        match (decoded(statement.token(token), charset), statement.literal(Span::of(token))) {
            (Some(plain), _) => text.push_str(&plain),
            (None, Some(Literal::String { bytes, .. })) => {
                let before = token.wrapping_sub(1);
                let is_introduced = statement.kind(before) == Kind::Word && statement.token(before).starts_with(b"_");
                let literal = quote::string(&bytes, "binary");
                text.extend([" ", if is_introduced { &literal["_binary ".len()..] } else { &literal }]);
            }
            (None, _) => text.push_str(&String::from_utf8_lossy(statement.token(token))),
        }
    }
    text
}

/// One statement for the session, with a literal for each `?`. Cells are in the character set called `results`.
pub fn bind(sql: &str, parameters: &[Value], dialect: &Dialect, results: &str) -> Result<Vec<u8>, String> {
    let bytes = dialect.charset.encode(sql);
    if !sql.is_ascii() && dialect.charset.decode(&bytes).as_deref() != Some(sql) {
        return Err("its text is not all in the client's character set; pass such text as a parameter".into());
    }
    let statement = match Statement::lex(&bytes, dialect).map_err(|error| error.to_string())? {
        (_, [_, ..]) => return Err("it is more than one statement".into()),
        (statement, _) if statement.hint.is_some() => return Err("it has a routing hint; use `query-nodes`".into()),
        (statement, _) => statement,
    };
    let marks: Vec<_> = statement.all().tokens().filter(|&token| statement.kind(token) == Kind::Parameter).collect();
    if marks.len() != parameters.len() {
        return Err(format!("it has {} `?` for {} parameters", marks.len(), parameters.len()));
    } else if marks.is_empty() {
        return Ok(bytes.into_owned());
    }
    let (mut bound, mut from) = (Vec::new(), 0);
    for (mark, parameter) in marks.into_iter().zip(parameters) {
        bound.extend(
            [statement.bytes(Span::new(from, mark)), b" ", literal(parameter, results)?.as_bytes(), b" "].concat(),
        );
        from = mark + 1;
    }
    bound.extend(statement.bytes(Span::new(from, statement.all().end)));
    Ok(bound)
}

fn literal(value: &Value, results: &str) -> Result<String, String> {
    Ok(match value {
        Value::Null => "NULL".into(),
        Value::Int(number) => number.to_string(),
        Value::Uint(number) => number.to_string(),
        Value::Real(number) if number.is_finite() => format!("{number:e}"),
        Value::Real(number) => return Err(format!("SQL has no number {number}")),
        Value::Decimal(text) => {
            let unsigned = text.strip_prefix('-').unwrap_or(text);
            let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
            if !unsigned.splitn(2, '.').all(is_digits) {
                return Err("a decimal parameter is not a number in plain notation".into());
            }
            text.clone()
        }
        Value::Text(text) => quote::string(text.as_bytes(), "utf8mb4"),
        Value::Bytes(bytes) => quote::string(bytes, "binary"),
        Value::Cell(bytes) => quote::string(bytes, results),
    })
}
