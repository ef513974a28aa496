//! The text form of a test case. The generator writes it, a failure prints it, and a reproducer is written in it.
//!
//! ```text
//! seed 7                                     selects the servers, thresholds and reply delays; optional
//! @ t = { key = 'id', ... }                  a table's entry in the configuration
//! 2> INSERT INTO t VALUES («1», «'a'»)       a statement on session 2; with «literals» it is prepared, and they are bound
//! LOAD DATA LOCAL INFILE ... <<< 1|a;2|b;    a statement on session 0, and the file that it uploads
//! ```

use std::fmt;

use mysql_async::Value;
use shardcat_tests::{Answer, Client};

pub const FILE_SEPARATOR: &str = " <<< ";
/// In an INSERT that generates every row's id. Ids may have gaps, so the reference is given the proxy's first id.
pub const GENERATES_IDS: &str = "/* generates ids */";

#[derive(Default)]
pub struct Script {
    pub seed: Option<u64>,
    pub layouts: Vec<String>,
    pub steps: Vec<Step>,
}

#[derive(Clone)]
pub struct Step {
    pub session: usize,
    pub text: String,
}

impl Script {
    pub fn parse(text: &str) -> Self {
        let mut script = Self::default();
        for line in text.lines().map(str::trim).filter(|line| !line.is_empty()) {
            if let Some(seed) = line.strip_prefix("seed ") {
                script.seed = Some(seed.parse().expect("an integer seed"));
            } else if let Some(layout) = line.strip_prefix("@ ") {
                script.layouts.push(layout.to_owned());
            } else {
                let numbered = line.split_once("> ").and_then(|(session, text)| Some((session.parse().ok()?, text)));
                let (session, text) = numbered.unwrap_or((0, line));
                script.steps.push(Step { session, text: text.to_owned() });
            }
        }
        script
    }
}

impl fmt::Display for Script {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.seed.iter().try_for_each(|seed| writeln!(f, "seed {seed}"))?;
        self.layouts.iter().try_for_each(|layout| writeln!(f, "@ {layout}"))?;
        self.steps.iter().try_for_each(|Step { session, text }| writeln!(f, "{session}> {text}"))
    }
}

impl Step {
    pub fn send(&self, client: &mut Client) -> Answer {
        if let Some((sql, file)) = self.text.split_once(FILE_SEPARATOR) {
            return client.upload(sql, file.as_bytes(), 1 + file.len() % 50);
        }
        let parts: Vec<_> = self.text.split(['«', '»']).collect();
        let parse = |literal: &&str| parse_parameter(literal).unwrap_or_else(|| panic!("cannot bind {literal}"));
        let parameters: Vec<_> = parts.iter().skip(1).step_by(2).map(parse).collect();
        let sql = parts.into_iter().step_by(2).collect::<Vec<_>>().join("?");
        if parameters.is_empty() { client.ask(sql) } else { client.execute(sql, &parameters) }
    }
}

/// The value that a driver would bind for a literal. `None` for any other SQL.
pub fn parse_parameter(literal: &str) -> Option<Value> {
    let unquote = |prefix: &str| literal.strip_prefix(prefix)?.strip_suffix('\'');
    if let Some(digits) = unquote("x'") {
        let byte = |index: usize| u8::from_str_radix(&digits[index..index + 2], 16).ok();
        return (0..digits.len()).step_by(2).map(byte).collect::<Option<_>>().map(Value::Bytes);
    }
    if let Some(text) = unquote("'") {
        return Some(parse_datetime(text).unwrap_or_else(|| text.replace("''", "'").into()));
    }
    let double = || literal.parse().ok().filter(|_| literal.contains(['e', '.'])).map(Value::Double);
    let integer = literal.parse().map(Value::Int).or_else(|_| literal.parse().map(Value::UInt));
    integer.ok().or_else(double).or((literal == "NULL").then_some(Value::NULL))
}

/// Only for a text with a time and no fraction, so other dates are bound as strings.
fn parse_datetime(text: &str) -> Option<Value> {
    let parts: Vec<u16> = text.split(['-', ' ', ':']).map(|part| part.parse().ok()).collect::<Option<_>>()?;
    let [year, rest @ ..] = <[u16; 6]>::try_from(parts).ok().filter(|parts| parts[0] > 0 && parts[2] < 30)?;
    let [month, day, hour, minute, second] = rest.map(|part| part as u8);
    Some(Value::Date(year, month, day, hour, minute, second, 0))
}
