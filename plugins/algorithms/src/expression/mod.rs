//! TDDL's rules: one expression names a key's database, and another its table.

mod datum;
mod evaluate;
mod functions;
mod level;
mod lexer;
mod parser;
mod syntax;
mod topology;

use std::ops::ControlFlow;

use evaluate::JavaType;
use level::Level;
use shardcat_sdk::Result;
use shardcat_sdk::partition::{Description, Partition, Setup, Shard, Span, Value};
use syntax::{Rule, common_divisor};

use crate::cover::{self, Samples};
use crate::lists;
use crate::shard_set::ShardSet;

pub struct Expression {
    /// The databases, then the tables.
    levels: [Level; 2],
    types: Vec<JavaType>,
    shards: Vec<Shard>,
    /// Sorted: a database's id and a table's, and the shard that they make.
    by_ids: Vec<([u32; 2], u32)>,
}

fn column_types(setup: &Setup, levels: &[Level; 2]) -> Result<Vec<JavaType>> {
    let mut types = lists::column_types(setup, JavaType::NAMES)?;
    for (column, java_type) in types.iter_mut().enumerate() {
        let usages = || levels.iter().flat_map(|level| &level.rules).map(|rule| &rule.traits.columns[column]);
        if usages().all(|usage| usage.mentions == 0) {
            return Err(format!("no rule reads `{}`: use it in `db_rules` or `table_rules`", setup.columns[column]));
        }
        match java_type {
            JavaType::Auto if usages().any(|usage| usage.is_date) => *java_type = JavaType::Date,
            JavaType::Auto if usages().any(|usage| usage.is_text) => *java_type = JavaType::Text,
            _ => {}
        }
    }
    Ok(types)
}

impl Partition for Expression {
    fn configure(setup: &Setup) -> Result<Self> {
        let only_node = if let [node] = &setup.nodes[..] { node.name.as_str() } else { "" };
        let mut levels = [
            Level::configure(setup, "db_pattern", "db_rules", only_node)?,
            Level::configure(setup, "table_pattern", "table_rules", "{table}")?,
        ];
        let types = column_types(setup, &levels)?;
        let mut tables = match lists::node_items(setup, "topology")? {
            Some(listed) => listed.into_iter().map(|(node, table)| (node, table.to_owned())).collect(),
            None => topology::derive(setup, &levels, &types)?,
        };
        tables.sort_unstable_by(|a, b| (a.0, a.1.len(), &a.1).cmp(&(b.0, b.1.len(), &b.1)));
        tables.dedup();
        let database = |node: u32| &setup.nodes[node as usize].name;
        levels[0].set_names(tables.iter().map(|(node, _)| database(*node).clone()).collect());
        levels[1].set_names(tables.iter().map(|(_, table)| table.clone()).collect());
        if let Some(level) = levels.iter().find(|level| level.names.len() != 1 && level.rules.is_empty()) {
            return Err(format!("without `{}`, `topology` must have a single name at that level", level.property));
        }
        let ids = |(node, table): &(u32, String)| Some([levels[0].id(database(*node))?, levels[1].id(table)?]);
        let mut by_ids: Vec<_> = tables.iter().filter_map(ids).zip(0..).collect();
        by_ids.sort_unstable();
        let shards = tables.into_iter().map(|(node, table)| Shard { table: Some(table), copies: vec![node] }).collect();
        Ok(Self { levels, types, shards, by_ids })
    }

    #[inline]
    fn locate(&self, key: &[Value]) -> Result<u32> {
        let id = |level: &Level| {
            let failure = |cause| format!("`{}` cannot place the key {}: {cause}", level.property, shown(key));
            level.id_of(key, &self.types).map_err(failure)
        };
        let ids = id(&self.levels[0])?.zip(id(&self.levels[1])?);
        ids.and_then(|ids| self.shard(ids.into())).ok_or_else(|| self.no_such_table(key))
    }

    fn cover(&self, spans: &[Span]) -> Option<Vec<u32>> {
        let alternatives = |level: usize| self.levels[level].rules.iter().map(Some).chain([None]);
        let choices = alternatives(1).flat_map(|table| alternatives(0).map(move |database| [database, table]));
        choices.filter(|rules| rules.iter().any(Option::is_some)).find_map(|rules| self.cover_by(rules, spans))
    }

    fn describe(&self) -> Description {
        Description { shards: Some(self.shards.clone()), ..Description::default() }
    }
}

fn shown(key: &[Value]) -> String {
    key.iter().map(|value| format!("`{value}`")).collect::<Vec<_>>().join(", ")
}

impl Expression {
    #[inline]
    fn shard(&self, ids: [u32; 2]) -> Option<u32> {
        let packed = |[database, table]: [u32; 2]| u64::from(database) << 32 | u64::from(table);
        let index = self.by_ids.binary_search_by_key(&packed(ids), |entry| packed(entry.0)).ok()?;
        Some(self.by_ids[index].1)
    }

    #[cold]
    fn no_such_table(&self, key: &[Value]) -> String {
        match self.levels.each_ref().map(|level| level.name_by(level.rules.first(), key, &self.types)) {
            [Ok(database), Ok(table)] => format!(
                "the key {} belongs in `{table}` on `{database}`, which is not one of the table's shards: \
                 add the node, or list the table in `topology`",
                shown(key)
            ),
            [Err(cause), _] | [_, Err(cause)] => format!("the rules cannot place the key {}: {cause}", shown(key)),
        }
    }

    fn samples<'a>(&self, rules: [Option<&Rule>; 2], column: usize, span: &'a Span) -> Option<Samples<'a>> {
        let readers = || rules.into_iter().flatten().filter(|rule| rule.reads(column));
        if readers().next().is_none() {
            return Some(Samples::Point(&Value::Null));
        }
        let hours = |end: &Option<Value>| {
            end.as_ref()?.datetime().filter(|it| it.year > 1582).as_ref().and_then(evaluate::hours)
        };
        match (self.types[column], hours(&span.low).zip(hours(&span.high))) {
            (JavaType::Auto | JavaType::Date, Some((low, high))) => {
                let step = if readers().any(|rule| rule.traits.reads_hours) { 1 } else { 24 };
                Some(Samples::Steps { low, high, step, value: evaluate::value_at })
            }
            (JavaType::Auto | JavaType::Long, _) => {
                let lengths = readers().map(|rule| rule.traits.columns[column].run_length());
                Samples::of_integers(span, lengths.fold(0, common_divisor))
            }
            _ => Samples::of_integers(span, 1),
        }
    }

    /// Tries one rule of each level on the spans' keys. A level whose rule is None may have any name.
    fn cover_by(&self, rules: [Option<&Rule>; 2], spans: &[Span]) -> Option<Vec<u32>> {
        let samples = spans.iter().enumerate().map(|(column, span)| self.samples(rules, column, span));
        let (mut reached, mut is_unsure) = (Vec::new(), false);
        cover::each_key(&samples.collect::<Option<Vec<_>>>()?, |key| {
            let mut id = |index: usize| {
                let level = &self.levels[index];
                let id = rules[index].map_or(Ok(Some(0)), |rule| level.id_by(rule, key, &self.types));
                // Another alternative may have placed the keys that this one fails on.
                is_unsure |= id.is_err() && level.rules.len() > 1;
                id.ok()?
            };
            reached.extend(id(0).zip(id(1)).map(<[u32; 2]>::from));
            if is_unsure { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        let mut shards = ShardSet::new(self.shards.len() as u32);
        reached.sort_unstable();
        for (ids, shard) in &self.by_ids {
            if reached.binary_search(&[0, 1].map(|index| rules[index].map_or(0, |_| ids[index]))).is_ok() {
                shards.add((*shard).into());
            }
        }
        (!is_unsure).then(|| shards.into_shards())
    }
}
