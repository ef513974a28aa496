//! Catlets: your own handlers for statements.
//!
//! ```
//! use shardcat_sdk::catlet::{Catlet, Column, FakeHost, Host, Outcome, Result, Rows, Setup, Statement};
//!
//! /// Answers a query with the number of its rows.
//! struct Count;
//!
//! impl Catlet for Count {
//!     fn configure(_setup: &Setup) -> shardcat_sdk::Result<Self> {
//!         Ok(Self)
//!     }
//!
//!     fn process(&self, statement: &Statement, host: &mut impl Host) -> Result<Outcome> {
//!         let cursor = host.query(&statement.sql, &[]);
//!         let width = host.columns(cursor)?.len();
//!         let mut count = 0;
//!         while let Some(rows) = host.fetch(cursor)? {
//!             count += rows.cells().len() / width;
//!         }
//!         host.send_columns(&[Column::integer("rows")]);
//!         host.send_rows(&Rows::from_iter([Some(count.to_string().as_bytes())]));
//!         Ok(Outcome::default())
//!     }
//! }
//!
//! shardcat_sdk::export_catlet!(Count);
//!
//! let mut host = FakeHost::default().answer("SELECT id FROM t", &[Column::integer("id")], &["1", "2", "3"]);
//! Count.process(&Statement::select("SELECT id FROM t"), &mut host)?;
//! assert_eq!(host.reply(), ["3"]);
//! # Ok::<(), shardcat_sdk::catlet::Error>(())
//! ```

#[doc(hidden)]
pub mod export;
mod fake;
mod types;

pub use export::handler::{Decision, Statement, Verb};
pub use export::host::{
    Column, Condition, Cursor, Error, Expression, Item, Level, OrderKey, Outcome, Rows, Select, Table, TableColumn,
    Target, Value,
};
pub use fake::FakeHost;
pub use types::{Cell, quote_name};

use crate::Properties;

/// An error goes to the client, and undoes the Catlet's writes. Make one from text with `into()`.
pub type Result<T> = std::result::Result<T, Error>;

/// An instance serves one user, one statement at a time, and may be dropped between any two.
pub trait Catlet: Sized + 'static {
    /// Properties that this does not ask for are refused afterwards.
    fn configure(setup: &Setup) -> crate::Result<Self>;

    /// Decides who answers. It may not query or send.
    fn route(&self, _statement: &Statement, _host: &mut impl Host) -> Result<Decision> {
        Ok(Decision::Take)
    }

    /// Answers with the rows that it sends or, if it sends no columns, with the outcome.
    fn process(&self, _statement: &Statement, _host: &mut impl Host) -> Result<Outcome> {
        Err("it took the statement, but does not implement `process`".into())
    }
}

/// The proxy, or a [`FakeHost`]. Queries run as the client, inside its transaction and its privileges.
pub trait Host {
    /// The parts of the client's statement, if it is a SELECT that has no others.
    fn analyze(&mut self) -> Option<Select>;

    /// The values that the client's statement allows in this column. None if it may read or write any other.
    fn values_of(&mut self, column: &str) -> Option<Vec<Value>>;

    fn log(&mut self, level: Level, message: &str);

    /// Starts a statement on logical tables, and does not wait for it. Each `?` takes the next parameter.
    fn query(&mut self, sql: &str, parameters: &[Value]) -> Cursor;

    /// Starts a statement on each of these nodes at once. Their rows come as one result.
    fn query_nodes(&mut self, targets: &[Target], parameters: &[Value]) -> Cursor;

    /// A write has none.
    fn columns(&mut self, cursor: Cursor) -> Result<Vec<Column>>;

    /// The next batch of whole rows, or None after the last.
    fn fetch(&mut self, cursor: Cursor) -> Result<Option<Rows>>;

    /// Waits for a query to end, drops the rows not fetched, and frees the cursor.
    fn finish(&mut self, cursor: Cursor) -> Result<Outcome>;

    /// Makes the reply a result with these columns. Call it once, before [`Self::send_rows`].
    fn send_columns(&mut self, columns: &[Column]);

    /// Waits while the client is behind.
    fn send_rows(&mut self, rows: &Rows);

    /// Runs a query to its end, for results that are known to be small.
    fn fetch_all(&mut self, sql: &str, parameters: &[Value]) -> Result<Rows> {
        let cursor = self.query(sql, parameters);
        let mut all = Rows::default();
        while let Some(rows) = self.fetch(cursor)? {
            all.append(&rows);
        }
        self.finish(cursor).map(|_| all)
    }

    /// Runs a write to its end.
    fn execute(&mut self, sql: &str, parameters: &[Value]) -> Result<Outcome> {
        let cursor = self.query(sql, parameters);
        self.finish(cursor)
    }
}

#[derive(Debug, Default)]
pub struct Setup {
    pub properties: Properties,
    /// The names of all nodes.
    pub nodes: Vec<String>,
}

impl Setup {
    /// For tests.
    pub fn with_nodes(nodes: &[&str]) -> Self {
        Self { nodes: nodes.iter().map(|&node| node.into()).collect(), ..Self::default() }
    }

    pub fn property(mut self, name: &str, text: &str) -> Self {
        self.properties.insert(name, text);
        self
    }

    /// Configures a Catlet as the host would.
    pub fn build<C: Catlet>(&self) -> crate::Result<C> {
        let catlet = C::configure(self)?;
        self.properties.refuse_unknown().map(|()| catlet)
    }
}

/// Makes a [`Catlet`] the crate's component. It adds nothing to a native build.
#[macro_export]
macro_rules! export_catlet {
    ($catlet:ty) => {
        #[cfg(target_family = "wasm")]
        const _: () = {
            type Component = $crate::catlet::export::Adapter<$catlet>;
    $crate::catlet::export::bindings::export_handler!(Component with_types_in $crate::catlet::export::bindings);
        };
        const _: fn(&$crate::catlet::Setup) -> $crate::Result<$catlet> = $crate::catlet::Setup::build::<$catlet>;
    };
}
