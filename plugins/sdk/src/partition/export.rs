//! Joins a [`Partition`] to the WIT interface.

use std::any::Any;
use std::cell::RefCell;
use std::marker::PhantomData;

pub use bindings::exports::shardcat::plugin::partition as interface;

use super::{Description, Partition, Place, Setup, Span, Value};
use crate::{Properties, Result};

#[allow(unsafe_code, reason = "generated bindings")]
pub mod bindings {
    wit_bindgen::generate!({
        path: "wit/partition.wit",
        world: "partitioner",
        additional_derives: [PartialEq, Eq],
        pub_export_macro: true,
        export_macro_name: "export_partitioner",
    });
}

#[allow(clippy::derivable_impls, reason = "the type is generated")]
impl Default for Description {
    fn default() -> Self {
        Self { shards: None, depends_on_time: false, slot_column: None }
    }
}

pub struct Adapter<P>(PhantomData<P>);

struct Configured<P> {
    partition: P,
    columns: usize,
}

thread_local! {
    static CONFIGURED: RefCell<Option<Box<dyn Any>>> = const { RefCell::new(None) };
}

impl<P: Partition> Adapter<P> {
    fn with<T>(work: impl FnOnce(&Configured<P>) -> T) -> T {
        CONFIGURED.with_borrow(|configured| {
            work(configured.as_ref().and_then(|any| any.downcast_ref()).expect("the host calls configure first"))
        })
    }
}

impl<P: Partition> interface::Guest for Adapter<P> {
    fn configure(setup: interface::Setup) -> Result<Description> {
        let interface::Setup { columns, nodes, shard_count, properties, files, zone } = setup;
        let (properties, files) = (Properties::new(properties), Properties::new(files));
        let setup = Setup { columns, nodes, shard_count, properties, files, zone };
        let partition: P = setup.build()?;
        let description = partition.describe();
        CONFIGURED.set(Some(Box::new(Configured { partition, columns: setup.columns.len() })));
        Ok(description)
    }

    fn locate(values: Vec<Value>, now: i64) -> Vec<Result<Place>> {
        Self::with(|this| values.chunks_exact(this.columns).map(|key| this.partition.place(key, now)).collect())
    }

    fn cover(spans: Vec<Span>) -> Option<Vec<u32>> {
        Self::with(|this| this.partition.cover(&spans))
    }
}
