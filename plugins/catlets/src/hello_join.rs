//! MyHelloJoin: runs the statement, looks up each row's first column in another table, and appends what it finds.

use shardcat_sdk::catlet::{Catlet, Cell, Host, Outcome, Result, Rows, Setup, Statement, Value, quote_name};

pub struct HelloJoin {
    lookup: String,
}

impl Catlet for HelloJoin {
    fn configure(setup: &Setup) -> shardcat_sdk::Result<Self> {
        let name = |property, default| quote_name(setup.properties.text(property).unwrap_or(default));
        let (table, key, column) = (name("table", "hotnews"), name("key", "id"), name("column", "title"));
        Ok(Self { lookup: format!("SELECT {column} FROM {table} WHERE {key} = ?") })
    }

    fn process(&self, statement: &Statement, host: &mut impl Host) -> Result<Outcome> {
        // No key equals NULL, so this only fetches the description of the appended column.
        let probe = host.query(&self.lookup, &[Value::Null]);
        let appended = host.columns(probe)?;
        let left = host.query(&statement.sql, &[]);
        let columns = host.columns(left)?;
        let Some(key) = columns.first() else { return Err("it joins the rows of a SELECT".into()) };
        host.send_columns(&[&columns[..], &appended].concat());

        while let Some(batch) = host.fetch(left)? {
            for row in batch.cells().collect::<Vec<Cell>>().chunks(columns.len()) {
                let mut joined = Rows::default();
                for found in host.fetch_all(&self.lookup, &[key.value(row[0])])?.cells() {
                    joined.extend(row.iter().copied().chain([found]));
                }
                host.send_rows(&joined);
            }
        }
        Ok(Outcome::default())
    }
}
