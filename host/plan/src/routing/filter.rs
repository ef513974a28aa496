//! A condition on a table's key, and the shards that it leaves.

use std::sync::Arc;

use shardcat_catalog::{Column, Table};
use shardcat_placement::{PluginError, Rule, ShardId, Span as KeySpan, Value};
use shardcat_sql::{Kind, Literal, Span};

use super::key::{Side, order};
use super::{Circumstances, Known, Operands, Shards, places_equal_keys_together};
use crate::budget::{BYTES_PER_STEP, Budget};

/// The budget that each value adds, so that a long list can still be intersected with a few other conditions.
const STEPS_PER_VALUE: usize = 8;

#[derive(Clone, Debug)]
pub(crate) enum Filter {
    Any,
    /// No row is read, so any shard will do.
    Nothing,
    /// The statement names a physical table.
    Shard(ShardId),
    All(Arc<[Filter]>),
    Either(Arc<[Filter]>),
    /// `part` is a position in the key.
    Among {
        part: usize,
        literals: Arc<[Span]>,
    },
    /// With both ends, it is one BETWEEN.
    Range {
        part: usize,
        low: Option<End>,
        high: Option<End>,
    },
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct End {
    pub literal: Span,
    pub inclusive: bool,
}

/// The values that one column of the key may have.
#[derive(Clone, Debug, PartialEq)]
enum Values {
    Points(Vec<Value>),
    Span(KeySpan),
}

/// The keys whose every column has one of its values.
type Region = Vec<Values>;

const ANY_VALUE: Values = Values::Span(KeySpan { low: None, high: None });

impl Filter {
    pub fn all_of(terms: impl Iterator<Item = Self>) -> Self {
        let mut terms: Vec<_> = terms.filter(|term| !matches!(term, Self::Any)).collect();
        if terms.len() > 1 { Self::All(terms.into()) } else { terms.pop().unwrap_or(Self::Any) }
    }

    pub fn any_of(terms: impl Iterator<Item = Self>) -> Self {
        terms
            .map(|term| (!matches!(term, Self::Any)).then_some(term))
            .collect::<Option<_>>()
            .map_or(Self::Any, Self::Either)
    }

    pub fn and(&mut self, other: Self) {
        if !matches!(self, Self::Shard(_) | Self::Nothing) {
            *self = Self::all_of([std::mem::replace(self, Self::Any), other].into_iter());
        }
    }

    pub(super) async fn shards(
        &self,
        table: &Table,
        key: &[usize],
        circumstances: Circumstances<'_>,
        known: Known<'_>,
        budget: &Budget,
    ) -> Result<Shards, PluginError> {
        let (
            Some(definition),
            Rule::Keyed { .. },
            Self::All(_) | Self::Either(_) | Self::Among { .. } | Self::Range { .. },
        ) = (&table.definition, &table.layout.rule, self)
        else {
            return Ok(match self {
                Self::Nothing => Some(Default::default()),
                Self::Shard(shard) => Some([*shard].into_iter().collect()),
                _ => None,
            });
        };
        let reader = Reader { table, columns: &definition.columns, key, circumstances, known, budget };
        budget.add_steps(table.layout.shards.len());
        let (mut points, mut shards) = (Vec::new(), smallvec::SmallVec::new());
        for region in reader.regions(self) {
            if !add_points(region, &mut points, table, &mut shards, budget).await? {
                return Ok(None);
            }
        }
        if !points.is_empty() {
            // A key that no shard takes was never stored.
            shards
                .extend(table.layout.locate(&points).await?.into_iter().flatten().map(|place| place.shard as ShardId));
        }
        shards.sort_unstable();
        shards.dedup();
        Ok(Some(shards))
    }
}

/// Adds a region's keys to `points`, or if it has a span its shards to `shards`. False means every shard.
async fn add_points(
    mut region: Region,
    points: &mut Vec<Value>,
    table: &Table,
    shards: &mut smallvec::SmallVec<ShardId, 4>,
    budget: &Budget,
) -> Result<bool, PluginError> {
    if let [Values::Points(values)] = &mut region[..] {
        if points.is_empty() {
            std::mem::swap(points, values)
        } else {
            points.append(values)
        }
        return Ok(true);
    }
    if !budget.try_spend(region.iter().map(Values::size).fold(region.len(), usize::saturating_mul)) {
        return Ok(false);
    }
    let mut combinations = vec![Vec::new()];
    for values in &region {
        let spans: Vec<_> = match values {
            Values::Points(values) => {
                values.iter().map(|value| KeySpan { low: Some(value.clone()), high: Some(value.clone()) }).collect()
            }
            Values::Span(span) => vec![span.clone()],
        };
        combinations = combinations
            .iter()
            .flat_map(|start| spans.iter().map(|span| [&start[..], std::slice::from_ref(span)].concat()))
            .collect();
    }
    for spans in combinations {
        if spans.iter().all(|span| span.low.is_some() && span.low == span.high) {
            points.extend(spans.into_iter().filter_map(|span| span.low));
        } else if let Some(covered) = table.layout.cover(&spans).await?
            && budget.try_spend(covered.len())
        {
            shards.extend(covered);
        } else {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Reads a filter's literals as values of the key's columns.
struct Reader<'a> {
    table: &'a Table,
    columns: &'a [Column],
    key: &'a [usize],
    circumstances: Circumstances<'a>,
    known: Known<'a>,
    budget: &'a Budget,
}

impl Reader<'_> {
    /// Regions that together hold every key that can pass.
    fn regions(&self, filter: &Filter) -> Vec<Region> {
        let (part, values) = match filter {
            Filter::Either(terms) => return terms.iter().flat_map(|term| self.regions(term)).collect(),
            Filter::All(terms) => {
                let terms = terms.iter().map(|term| self.regions(term));
                return terms.reduce(|one, other| intersect_regions(one, other, self.budget)).unwrap_or_default();
            }
            Filter::Among { part, literals } => (*part, self.read_list(*part, literals)),
            Filter::Range { part, low, high } => (*part, self.read_range(*part, *low, *high)),
            Filter::Any | Filter::Nothing | Filter::Shard(_) => (0, None),
        };
        let mut region = vec![ANY_VALUE; self.key.len()];
        region[part] = values.unwrap_or(ANY_VALUE);
        self.budget.add_steps(STEPS_PER_VALUE * region.iter().map(Values::size).sum::<usize>());
        if region[part].is_empty() { Vec::new() } else { vec![region] }
    }

    fn read_list(&self, part: usize, literals: &[Span]) -> Option<Values> {
        let mut operands = self.start_operands(part)?;
        let points = literals.iter().map(|&literal| self.convert_operand(&mut operands, literal, Side::Equal));
        points.collect::<Option<_>>().filter(|_| operands.is_exact()).map(Values::Points)
    }

    fn read_range(&self, part: usize, low: Option<End>, high: Option<End>) -> Option<Values> {
        let mut operands = self.start_operands(part)?;
        let low = low.and_then(|End { literal, inclusive }| {
            self.convert_operand(&mut operands, literal, Side::Low { inclusive })
        });
        let high = high.and_then(|End { literal, inclusive }| {
            self.convert_operand(&mut operands, literal, Side::High { inclusive })
        });
        operands.is_exact().then_some(Values::Span(KeySpan { low, high }))
    }

    /// None if values of this part of the key do not determine shards.
    fn start_operands(&self, part: usize) -> Option<Operands<'_>> {
        let column = &self.columns[self.key[part]];
        places_equal_keys_together(self.table, column)
            .then(|| Operands::new(self.circumstances.conversions, &column.kind))
    }

    fn convert_operand(&self, operands: &mut Operands<'_>, operand: Span, side: Side) -> Option<Value> {
        let statement = self.circumstances.statement;
        let held = match statement.kind(operand.end - 1) {
            Kind::UserVariable => (self.known)(Some(&statement.name(operand.start).to_lowercase())),
            Kind::Close => (self.known)(None),
            _ => return operands.convert(statement.literal(operand).as_ref(), side),
        };
        let Some(held) = held else { return operands.convert(None, side) };
        let digits = held.unsigned_abs().to_string();
        operands.convert(Some(&Literal::Exact { negative: held < 0, digits: &digits }), side)
    }
}

/// If `budget` does not cover every pair of regions, returns the smaller operand, which contains the intersection.
fn intersect_regions(one: Vec<Region>, other: Vec<Region>, budget: &Budget) -> Vec<Region> {
    let size = |regions: &[Region]| regions.iter().flatten().map(Values::size).sum::<usize>();
    let (one_size, other_size) = (size(&one), size(&other));
    if !budget.try_spend(one_size.saturating_mul(other_size)) {
        return if one_size <= other_size { one } else { other };
    }
    let overlap = |one: &Region, other: &Region| {
        one.iter().zip(other).map(|(one, other)| Some(one.overlap(other)).filter(|values| !values.is_empty())).collect()
    };
    let mut regions: Vec<Region> =
        one.iter().flat_map(|one| other.iter().filter_map(|other| overlap(one, other))).collect();
    regions.dedup();
    regions
}

impl Values {
    /// The steps that a copy costs.
    fn size(&self) -> usize {
        let count_extra_steps = |value: &Value| match value {
            Value::Text(text) => text.len() / BYTES_PER_STEP,
            Value::Bytes(bytes) => bytes.len() / BYTES_PER_STEP,
            _ => 0,
        };
        match self {
            Self::Points(points) => points.len() + points.iter().map(count_extra_steps).sum::<usize>(),
            Self::Span(span) => 1 + span.low.iter().chain(&span.high).map(count_extra_steps).sum::<usize>(),
        }
    }

    fn is_empty(&self) -> bool {
        match self {
            Self::Points(points) => points.is_empty(),
            Self::Span(span) => is_after(span.low.as_ref(), span.high.as_ref()),
        }
    }

    /// Where two values cannot be ordered here, the result is too wide, which is safe.
    fn overlap(&self, other: &Self) -> Self {
        match (self, other) {
            (Self::Points(points), other) | (other, Self::Points(points)) => {
                Self::Points(points.iter().filter(|point| other.may_hold(point)).cloned().collect())
            }
            (Self::Span(one), Self::Span(other)) => {
                let low = if is_after(other.low.as_ref(), one.low.as_ref()) { &other.low } else { &one.low };
                let high = if is_after(one.high.as_ref(), other.high.as_ref()) { &other.high } else { &one.high };
                Self::Span(KeySpan {
                    low: low.clone().or_else(|| other.low.clone()),
                    high: high.clone().or_else(|| other.high.clone()),
                })
            }
        }
    }

    fn may_hold(&self, value: &Value) -> bool {
        match self {
            Self::Points(points) => points.iter().any(|point| order(point, value).is_none_or(|order| order.is_eq())),
            Self::Span(span) => !is_after(span.low.as_ref(), Some(value)) && !is_after(Some(value), span.high.as_ref()),
        }
    }
}

fn is_after(one: Option<&Value>, other: Option<&Value>) -> bool {
    one.zip(other).and_then(|(one, other)| order(one, other)).is_some_and(|order| order.is_gt())
}
