//! Narrows an input to the rows that match what is already fetched.

use std::collections::BTreeSet;

use shardcat_catalog::{ColumnType, cells};
use shardcat_plan::gather::KeySource;
use shardcat_sql::quote;
use shardcat_wire::Cells;

use super::Gathering;

impl Gathering<'_> {
    fn rows_of(&self, input: usize) -> Option<&[Vec<u8>]> {
        self.fetched[input].as_ref()?.rows.as_deref()
    }

    pub(super) fn can_narrow(&self, source: &KeySource) -> bool {
        self.rows_of(source.input).is_some_and(|rows| rows.len() <= shardcat_thresholds::get().gather_max_keys)
    }

    /// Each condition starts with AND.
    pub(super) fn key_conditions(&self, input: usize) -> Vec<u8> {
        let mut conditions = Vec::new();
        for source in &self.plan.inputs[input].keys {
            match self.key_list(source) {
                Some(list) if list.is_empty() => return b" AND FALSE".into(),
                Some(list) if conditions.len() + list.len() <= shardcat_thresholds::get().gather_max_key_bytes => {
                    conditions.extend([b" AND ", &source.name[..], b" IN (", list.as_bytes(), b")"].concat())
                }
                _ => {}
            }
        }
        conditions
    }

    fn key_list(&self, source: &KeySource) -> Option<String> {
        let (_, column) = self.plan.inputs[source.input].columns[source.column].origin(&self.plan.finish.routing)?;
        let (mut keys, mut bytes) = (BTreeSet::new(), 0);
        for key in self.rows_of(source.input)?.iter().filter_map(|row| Cells::new(row).nth(source.column)?) {
            bytes += if keys.insert(key) { key.len() } else { 0 };
            if keys.len() > shardcat_thresholds::get().gather_max_keys
                || bytes > shardcat_thresholds::get().gather_max_key_bytes
            {
                return None;
            }
        }
        let literal = |key: &[u8]| match &column.kind {
            ColumnType::Text { charset, .. } => Some(quote::string(key, charset)),
            // What such a date means in a condition depends on the `sql_mode`.
            ColumnType::Date | ColumnType::DateTime { .. } if !is_valid_date(key) => None,
            _ => Some(cells::literal(column, &Some(key.to_vec()))),
        };
        Some(keys.into_iter().map(literal).collect::<Option<Vec<_>>>()?.join(","))
    }
}

fn is_valid_date(text: &[u8]) -> bool {
    let date = text.get(..10).and_then(|date| str::from_utf8(date).ok());
    date.is_some_and(|date| !date.starts_with("0000") && date.parse::<jiff::civil::Date>().is_ok())
}
