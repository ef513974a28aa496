//! The routing hints of Mycat and TDDL, which are comments that open a statement.

use crate::Dialect;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Hint {
    /// Run the statement where this other one would run.
    Like(Vec<u8>),
    /// Run it on a node, or on the only node of a group.
    Node {
        name: String,
        renames: Option<Renames>,
    },
    /// Read unqualified names in this schema.
    Schema(String),
    /// Route `table` as if the statement had this condition.
    Condition {
        table: String,
        condition: String,
    },
    Catlet(String),
    /// Chooses among a group's servers, and changes no routing.
    Side(Side),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Primary,
    /// Any that is in rotation, even if it lacks the session's own writes.
    Replica,
    /// The server with this index in its weights.
    Index(u32),
}

/// The statement runs once for each list in `physical`, with those names in place of the `logical` ones.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Renames {
    pub logical: Vec<String>,
    pub physical: Vec<Vec<String>>,
}

impl Hint {
    /// Reads the inside of a comment. None means that it is no hint.
    pub(crate) fn parse(body: &[u8], dialect: &Dialect) -> Result<Option<Self>, String> {
        let unmarked = body.strip_prefix(b"!").or(body.strip_prefix(b"#")).or(body.strip_prefix(b"*")).unwrap_or(body);
        let decode = |bytes| dialect.charset.decode(bytes).ok_or("a hint is not text in the session's character set");
        if let Some(pair) = unmarked.trim_ascii().strip_prefix(b"mycat:") {
            return mycat(&decode(pair)?, dialect).map(Some);
        }
        match body.strip_prefix(b"+").map(<[u8]>::trim_ascii) {
            Some(call) if call.starts_with(b"TDDL_GROUP") => tddl::group(&decode(&call[10..])?).map(Some),
            Some([b'T', b'D', b'D', b'L', call @ ..]) => tddl::parse(&decode(call)?).map(Some),
            _ => Ok(None),
        }
    }
}

fn mycat(pair: &str, dialect: &Dialect) -> Result<Hint, String> {
    let (kind, value) = pair.split_once('=').ok_or("a Mycat hint has the form mycat:type=value")?;
    let value = first_value(value).trim();
    let value = value.strip_prefix('\'').and_then(|value| value.strip_suffix('\'')).unwrap_or(value).to_owned();
    Ok(match kind.trim().to_ascii_lowercase().as_str() {
        "sql" => Hint::Like(dialect.charset.encode(&value).into_owned()),
        "datanode" => Hint::Node { name: value, renames: None },
        "schema" => Hint::Schema(value),
        "catlet" => Hint::Catlet(value),
        "db_type" if value.eq_ignore_ascii_case("master") => Hint::Side(Side::Primary),
        "db_type" if value.eq_ignore_ascii_case("slave") => Hint::Side(Side::Replica),
        "db_type" => return Err("db_type is master or slave".into()),
        other => return Err(format!("'{other}' is no Mycat hint; use sql, dataNode, schema, catlet or db_type")),
    })
}

/// Up to the comma that starts another `name=value` pair. Other commas belong to the value, as in `id IN (1, 2)`.
fn first_value(values: &str) -> &str {
    let (mut quoted, mut depth) = (false, 0);
    for (at, character) in values.char_indices() {
        match character {
            '\'' => quoted = !quoted,
            '(' if !quoted => depth += 1,
            ')' if !quoted => depth -= 1,
            ',' if !quoted && depth == 0 => {
                let after_name =
                    values[at + 1..].trim_start().trim_start_matches(|c: char| c.is_alphanumeric() || c == '_');
                if after_name.trim_start().starts_with('=') {
                    return &values[..at];
                }
            }
            _ => {}
        }
    }
    values
}

mod tddl;
