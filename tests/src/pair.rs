//! Two sessions that are sent the same statements.

use crate::answer::{Answer, Failure};
use crate::client::Client;
use crate::compare::{Detail, Order, difference, excerpt};

pub struct Pair {
    pub reference: Client,
    pub proxy: Client,
}

impl Pair {
    /// Requires equal answers or equal error codes, and returns the proxy's answer.
    /// The order of rows counts if the statement says ORDER BY.
    #[track_caller]
    pub fn same(&mut self, sql: impl AsRef<[u8]>) -> Answer {
        let sorts = sql.as_ref().windows(8).any(|words| words.eq_ignore_ascii_case(b"order by"));
        self.same_as(sql, if sorts { Order::Exact } else { Order::Any }, Detail::Full)
    }

    #[track_caller]
    pub fn same_as(&mut self, sql: impl AsRef<[u8]>, order: Order, detail: Detail) -> Answer {
        let (expected, actual) = (self.reference.ask(&sql), self.proxy.ask(&sql));
        if let Some(difference) = difference(&expected, &actual, order, detail) {
            panic!("{}\n{difference}", excerpt(sql.as_ref()));
        }
        actual
    }

    /// As [`same`](Self::same) for a prepared statement. The order of rows always counts.
    #[track_caller]
    pub fn same_prepared(&mut self, sql: &str, values: &[mysql_async::Value]) -> Answer {
        let (expected, actual) = (self.reference.execute(sql, values), self.proxy.execute(sql, values));
        if let Some(difference) = difference(&expected, &actual, Order::Exact, Detail::Values) {
            panic!("{sql}\nwith {}\n{difference}", excerpt(format!("{values:?}").as_bytes()));
        }
        actual
    }

    /// Runs a script's statements one by one on both sides. Each must succeed, with the same affected rows.
    #[track_caller]
    pub fn load(&mut self, script: &str) {
        for sql in statements(script) {
            if let Some(failure) = self.same_as(&sql, Order::Any, Detail::Values).error {
                panic!("{}\nfailed on both sides with {failure}", excerpt(sql.as_bytes()));
            }
        }
    }

    /// Requires the proxy to refuse the statement by name. The reference is not sent it.
    #[track_caller]
    pub fn refused(&mut self, sql: impl AsRef<[u8]>) -> Failure {
        let failure = self.proxy.error(&sql);
        assert!(failure.is_refusal(), "{}\nwas not refused, but gave {failure}", excerpt(sql.as_ref()));
        failure
    }
}

/// Splits a script at each `;` that ends a line, and drops the lines that are comments.
pub fn statements(script: &str) -> Vec<String> {
    let lines: Vec<&str> = script.lines().filter(|line| !line.trim_start().starts_with("--")).collect();
    let script = lines.join("\n") + "\n";
    script.split(";\n").map(str::trim).filter(|sql| !sql.is_empty()).map(str::to_owned).collect()
}
