//! Passes a SELECT's rows on, and fails it if there are more than `max_rows`.

use shardcat_sdk::catlet::{Catlet, Decision, Host, Outcome, Result, Setup, Statement, Verb};

struct RowLimit {
    max_rows: usize,
}

impl Catlet for RowLimit {
    fn configure(setup: &Setup) -> shardcat_sdk::Result<Self> {
        let max_rows = setup.properties.number("max_rows", 1..=u32::MAX, Some(1000))?;
        Ok(Self { max_rows: max_rows as usize })
    }

    fn route(&self, statement: &Statement, _host: &mut impl Host) -> Result<Decision> {
        Ok(if statement.verb == Verb::Select { Decision::Take } else { Decision::Decline })
    }

    fn process(&self, statement: &Statement, host: &mut impl Host) -> Result<Outcome> {
        let cursor = host.query(&statement.sql, &[]);
        let columns = host.columns(cursor)?;
        host.send_columns(&columns);
        let mut count = 0;
        while let Some(rows) = host.fetch(cursor)? {
            count += rows.cells().len() / columns.len();
            if count > self.max_rows {
                return Err("too many rows: add a LIMIT".into());
            }
            host.send_rows(&rows);
        }
        host.finish(cursor)
    }
}

shardcat_sdk::export_catlet!(RowLimit);

#[test]
fn a_row_too_many_is_an_error() -> Result<()> {
    use shardcat_sdk::catlet::{Column, FakeHost};

    let limit: RowLimit = Setup::default().property("max_rows", "1").build()?;
    let mut host = FakeHost::default().answer("SELECT", &[Column::integer("id")], &["1", "2"]);
    let error = limit.process(&Statement::select("SELECT id FROM t"), &mut host).unwrap_err();
    assert_eq!(error.message, "too many rows: add a LIMIT");
    Ok(())
}
