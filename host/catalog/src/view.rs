//! A view over logical tables. On its node it is a view with the same columns and no rows, whose text holds this query.

use shardcat_sql::Dialect;

const MARK: &str = "shardcat view 1 ";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct View {
    /// With every table's name in full.
    pub query: String,
    /// A digit for each mode that changes how the query is read.
    modes: String,
}

fn modes(dialect: &Dialect) -> String {
    [dialect.ansi_quotes, dialect.no_backslash_escapes, dialect.pipes_as_concat]
        .map(|on| if on { "1" } else { "0" })
        .concat()
}

impl View {
    pub fn new(query: String, dialect: &Dialect) -> Self {
        Self { query, modes: modes(dialect) }
    }

    /// Letters, digits and spaces, to be kept in a string of the physical view.
    pub fn mark(&self) -> String {
        format!("{MARK}{} {}", self.modes, hex::encode(&self.query))
    }

    /// From the physical view's text.
    pub fn marked_in(definition: &str) -> Option<Self> {
        let (modes, rest) = definition.rsplit_once(MARK)?.1.split_once(' ')?;
        let query = hex::decode(rest.split(|character: char| !character.is_ascii_hexdigit()).next()?).ok()?;
        Some(Self { query: String::from_utf8(query).ok()?, modes: modes.to_owned() })
    }

    pub fn reads_alike_in(&self, dialect: &Dialect) -> bool {
        let mut signs = ["\"", "\\", "||"].into_iter().zip(self.modes.chars().zip(modes(dialect).into_bytes()));
        signs.all(|(sign, (then, now))| then == char::from(now) || !self.query.contains(sign))
    }
}
