//! Covers narrow spans by placing each of their keys, which is exact for any function.

use std::ops::ControlFlow;

use shardcat_sdk::partition::{Span, Value};

use crate::shard_set::ShardSet;

/// Keeps a call well within the millisecond that the host lets it run on a thread that serves clients.
pub const MOST_KEYS_TRIED: usize = 1024;

/// Values that stand for all those of one column within a span.
pub enum Samples<'a> {
    Point(&'a Value),
    /// `low`, `low + step` and so on, and then `high`, each turned into a value by the function.
    Steps {
        low: i64,
        high: i64,
        step: i64,
        value: fn(i64) -> Value,
    },
}

impl<'a> Samples<'a> {
    /// For a function that is constant on runs of `step` integers.
    pub fn of_integers(span: &'a Span, step: i64) -> Option<Self> {
        match (span.point(), &span.low, &span.high) {
            (Some(point), ..) => Some(Self::Point(point)),
            (_, &Some(Value::Int(low)), &Some(Value::Int(high))) => {
                Some(Self::Steps { low, high, step, value: Value::Int })
            }
            _ => None,
        }
    }

    fn count(&self) -> u64 {
        match *self {
            Self::Point(_) => 1,
            Self::Steps { low, high, .. } if low > high => 0,
            Self::Steps { low, high, step, .. } => high.abs_diff(low).div_ceil(step as u64).saturating_add(1),
        }
    }

    fn get(&self, index: u64) -> Value {
        match *self {
            Self::Point(value) => value.clone(),
            Self::Steps { low, high, step, value } => {
                value(low.saturating_add_unsigned(index.saturating_mul(step as u64)).min(high))
            }
        }
    }
}

/// Visits each combination of the columns' samples until `visit` breaks. None if there are too many to finish.
pub fn each_key(columns: &[Samples], mut visit: impl FnMut(&[Value]) -> ControlFlow<()>) -> Option<()> {
    let counts: Vec<u64> = columns.iter().map(Samples::count).collect();
    let total = counts.iter().fold(1, |total: u64, &count| total.saturating_mul(count));
    if total > MOST_KEYS_TRIED as u64 {
        return None;
    }
    let mut key = vec![Value::Null; columns.len()];
    let _ = (0..total).try_for_each(|mut index| {
        for ((value, samples), count) in key.iter_mut().zip(columns).zip(&counts) {
            *value = samples.get(index % count);
            index /= count;
        }
        visit(&key)
    });
    Some(())
}

/// `position` gives None for a key that no shard takes.
pub fn by_trial(spans: &[Span], shard_count: u32, position: impl Fn(&[Value]) -> Option<i64>) -> Option<Vec<u32>> {
    let columns = spans.iter().map(|span| Samples::of_integers(span, 1)).collect::<Option<Vec<_>>>()?;
    let mut shards = ShardSet::new(shard_count);
    each_key(&columns, |key| {
        position(key).into_iter().for_each(|position| shards.add(position));
        if shards.is_full() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })?;
    Some(shards.into_shards())
}
