//! Puts logical names in place of physical ones, in column definitions and in messages.

use shardcat_catalog::{Catalog, Table};
use shardcat_cluster::NEUTRAL_DATABASE;
use shardcat_plan::routing::{Routing, Target};
use shardcat_wire::{ColumnDefinition, SqlError};

#[derive(Clone, Copy)]
pub(crate) struct Names<'a> {
    pub catalog: &'a Catalog,
    pub routing: &'a Routing,
    pub target: &'a Target,
    /// The session's, which stands for the connection's default database.
    pub schema: Option<&'a str>,
}

impl<'a> Names<'a> {
    /// Each table with its physical database and name.
    fn tables(self) -> impl Iterator<Item = (&'a Table, &'a str, &'a str)> {
        self.routing.references.iter().enumerate().map(move |(position, reference)| {
            let (database, table) = self.routing.physical_name(position, self.target, self.catalog);
            (&*reference.table, database, table)
        })
    }

    pub fn column(self, mut column: ColumnDefinition<'a>) -> ColumnDefinition<'a> {
        let mut in_database = self.tables().filter(|(_, database, _)| database.as_bytes() == column.schema).peekable();
        let Some(&(any, ..)) = in_database.peek() else {
            if let Some(schema) = self.schema.filter(|_| column.schema == NEUTRAL_DATABASE.as_bytes()) {
                column.schema = schema.as_bytes();
            }
            return column;
        };
        let own = in_database.find(|(.., physical)| physical.as_bytes() == column.table).map(|(table, ..)| table);
        column.schema = own.unwrap_or(any).schema.as_bytes();
        column.table = own.map_or(column.table, |table| table.name.as_bytes());
        column
    }

    pub fn error(self, error: SqlError) -> SqlError {
        SqlError { message: self.message(error.message), ..error }
    }

    pub fn message(self, mut message: Vec<u8>) -> Vec<u8> {
        for (Table { schema, name, .. }, database, physical) in self.tables() {
            for pattern in ["`D`.`T`", "'D.T'", "'D.T.", "`D`.`", "key 'T.", "able 'T'"] {
                let fill = |database: &str, table: &str| -> String {
                    pattern
                        .chars()
                        .map(|letter| match letter {
                            'D' => database.into(),
                            'T' => table.into(),
                            other => other.to_string(),
                        })
                        .collect()
                };
                message = replace(&message, &fill(database, physical), &fill(schema, name));
            }
        }
        match self.schema {
            Some(schema) => replace(&message, &format!("{NEUTRAL_DATABASE}."), &format!("{schema}.")),
            None => message,
        }
    }
}

fn replace(mut text: &[u8], from: &str, to: &str) -> Vec<u8> {
    let mut replaced = Vec::with_capacity(text.len());
    while let Some(start) = memchr::memmem::find(text, from.as_bytes()) {
        replaced.extend_from_slice(&text[..start]);
        replaced.extend_from_slice(to.as_bytes());
        text = &text[start + from.len()..];
    }
    replaced.extend_from_slice(text);
    replaced
}
