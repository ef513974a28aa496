//! Keys typed on a command line, where the column's type is not known.

use shardcat_plugin::Value;

/// An integer in its plain spelling is a number. All else is text, `007` and `+7` included.
pub fn parse_key(typed: &str) -> Value {
    let number = typed.parse().map(Value::Int).or_else(|_| typed.parse().map(Value::Uint));
    number.ok().filter(|number| number.to_string() == typed).unwrap_or_else(|| Value::Text(typed.to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_integers_are_numbers() {
        assert_eq!(parse_key("-9223372036854775808"), Value::Int(i64::MIN));
        assert_eq!(parse_key("9223372036854775807"), Value::Int(i64::MAX));
        assert_eq!(parse_key("9223372036854775808"), Value::Uint(1 << 63));
        for text in ["007", "+7", "-0", " 7", "7.0", "", "NULL", "18446744073709551616", "2024-01-31"] {
            assert_eq!(parse_key(text), Value::Text(text.into()));
        }
    }
}
