//! Joins a [`Catlet`] to the WIT interface.

use std::any::Any;
use std::cell::RefCell;
use std::marker::PhantomData;

pub use bindings::exports::shardcat::plugin::handler;
pub use bindings::shardcat::plugin::host;

use super::{Catlet, Column, Cursor, Decision, Host, Level, Outcome, Result, Rows, Select, Setup, Statement};
use super::{Target, Value};
use crate::Properties;

#[allow(unsafe_code, reason = "generated bindings")]
pub mod bindings {
    wit_bindgen::generate!({
        path: "wit/catlet.wit",
        world: "catlet",
        additional_derives: [PartialEq],
        pub_export_macro: true,
        export_macro_name: "export_handler",
    });
}

pub struct Adapter<C>(PhantomData<C>);

thread_local! {
    static CONFIGURED: RefCell<Option<Box<dyn Any>>> = const { RefCell::new(None) };
}

impl<C: Catlet> Adapter<C> {
    fn with<T>(work: impl FnOnce(&C) -> T) -> T {
        CONFIGURED.with_borrow(|configured| {
            work(configured.as_ref().and_then(|any| any.downcast_ref()).expect("the host calls configure first"))
        })
    }
}

impl<C: Catlet> handler::Guest for Adapter<C> {
    fn configure(setup: handler::Setup) -> crate::Result<()> {
        let catlet: C = Setup { properties: Properties::new(setup.properties), nodes: setup.nodes }.build()?;
        CONFIGURED.set(Some(Box::new(catlet)));
        Ok(())
    }

    fn route(statement: Statement) -> Result<Decision> {
        Self::with(|catlet| catlet.route(&statement, &mut Proxy))
    }

    fn process(statement: Statement) -> Result<Outcome> {
        Self::with(|catlet| catlet.process(&statement, &mut Proxy))
    }
}

struct Proxy;

impl Host for Proxy {
    fn analyze(&mut self) -> Option<Select> {
        host::analyze()
    }

    fn values_of(&mut self, column: &str) -> Option<Vec<Value>> {
        host::values_of(column)
    }

    fn log(&mut self, level: Level, message: &str) {
        host::log(level, message);
    }

    fn query(&mut self, sql: &str, parameters: &[Value]) -> Cursor {
        host::query(sql, parameters)
    }

    fn query_nodes(&mut self, targets: &[Target], parameters: &[Value]) -> Cursor {
        host::query_nodes(targets, parameters)
    }

    fn columns(&mut self, cursor: Cursor) -> Result<Vec<Column>> {
        host::columns(cursor)
    }

    fn fetch(&mut self, cursor: Cursor) -> Result<Option<Rows>> {
        host::fetch(cursor).map(|rows| (!rows.is_empty()).then_some(rows))
    }

    fn finish(&mut self, cursor: Cursor) -> Result<Outcome> {
        host::finish(cursor)
    }

    fn send_columns(&mut self, columns: &[Column]) {
        host::send_columns(columns);
    }

    fn send_rows(&mut self, rows: &Rows) {
        host::send_rows(rows);
    }
}
