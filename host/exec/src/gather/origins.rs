//! Describes a stand-in's columns as those of the tables that it stands for.

use std::io;
use std::task::{Context, Poll};

use shardcat_plan::gather::{GatherPlan, Input};
use shardcat_sql::Charset;
use shardcat_wire::{ColumnDefinition, ColumnFlags, Outcome};

use crate::Sink;

const PREFIX: &str = "_shardcat_gathered_";

/// MySQL needs a copy for each mention.
pub(super) fn stand_in_name(input: usize, copy: usize) -> String {
    format!("{PREFIX}{input}_{copy}")
}

pub(super) struct Origins<'a> {
    pub plan: &'a GatherPlan,
    pub charset: Charset,
    pub sink: &'a mut dyn Sink,
}

impl<'a> Origins<'a> {
    fn input_named(&self, table: &[u8]) -> Option<&'a Input> {
        let (input, _) = str::from_utf8(table).ok()?.strip_prefix(PREFIX)?.split_once('_')?;
        self.plan.inputs.get(input.parse::<usize>().ok()?)
    }
}

impl Sink for Origins<'_> {
    fn column(&mut self, definition: &ColumnDefinition<'_>) {
        let Some(input) = self.input_named(definition.table) else { return self.sink.column(definition) };
        let (routing, charset) = (&self.plan.finish.routing, self.charset);
        let carried = input.columns.iter().find(|carried| charset.encode(&carried.name) == definition.name);
        let origin = carried.and_then(|carried| carried.origin(routing));
        let table = &origin.map_or(&routing.references[input.references[0]], |(reference, _)| reference).table;
        let (schema, name) = (charset.encode(&table.schema), charset.encode(&table.name));
        let alias = carried.filter(|_| charset.encode(&input.alias) == definition.table_alias);
        let alias = alias.map(|carried| charset.encode(&carried.table_alias));
        let table_alias = alias.as_deref().unwrap_or(definition.table_alias);
        let mut restored = ColumnDefinition { schema: &schema, table: &name, table_alias, ..*definition };
        if origin.is_some_and(|(_, column)| column.default.is_some() || column.generated) {
            restored.format.flags.remove(ColumnFlags::NO_DEFAULT_VALUE_FLAG);
        }
        self.sink.column(&restored);
    }

    fn begin(&mut self, columns: usize) {
        self.sink.begin(columns);
    }

    fn end_columns(&mut self, so_far: &Outcome) {
        self.sink.end_columns(so_far);
    }

    fn row(&mut self, row: &[u8]) -> bool {
        self.sink.row(row)
    }

    fn end_result(&mut self, outcome: &Outcome) {
        self.sink.end_result(outcome);
    }

    fn poll_drain(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.sink.poll_drain(context)
    }
}
