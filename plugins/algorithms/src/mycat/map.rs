//! Maps of integer ranges.

use std::ops::RangeInclusive;

use shardcat_sdk::Result;

use super::Table;
use crate::java;
use crate::text::{Line, lines};

/// A line `low-high=number`.
pub struct RangeLine {
    pub keys: RangeInclusive<i64>,
    pub number: i64,
}

/// A byte-order mark before a range stops Mycat from starting, so no stored row depends on how we read it.
pub fn range_lines(table: &Table) -> Result<Vec<RangeLine>> {
    let parse = |line: &Line| {
        let (keys, number) = line.sides()?;
        let (low, high) = keys.split_once('-')?;
        let number = java::parse_int(number).filter(|&number| number >= 0)?.into();
        Some(RangeLine { keys: bound(low)?..=bound(high)?, number })
    };
    lines(table.map()?)
        .filter(|line| line.sides().is_some() || !table.is_from_mycat())
        .map(|line| parse(&line).ok_or_else(|| line.is_not("0-500K=1")))
        .collect()
}

/// `K` is a thousand and `M` ten thousand. Digits after the letter are added.
fn bound(text: &str) -> Option<i64> {
    let text = java::trim(text);
    let Some(letter) = text.find(['K', 'k', 'M', 'm']) else { return java::parse_long(text, 10) };
    let unit = if text[letter..].starts_with(['K', 'k']) { 1000 } else { 10_000 };
    let added = match &text[letter + 1..] {
        "" => 0,
        digits => java::parse_long(digits, 10)?,
    };
    java::parse_long(&text[..letter], 10)?.checked_mul(unit)?.checked_add(added)
}

/// Gives each integer the value of the first range that holds it, by binary search.
pub struct RangeMap<T> {
    /// Each piece reaches up to the start of the next, and the first starts at the smallest integer.
    pieces: Vec<(i64, Option<T>)>,
}

impl<T: Copy> RangeMap<T> {
    pub fn new(ranges: impl Iterator<Item = (RangeInclusive<i64>, T)>) -> Self {
        let mut map = Self { pieces: vec![(i64::MIN, None)] };
        for (keys, value) in ranges.filter(|(keys, _)| !keys.is_empty()) {
            let first = map.split_at(*keys.start());
            let end = keys.end().checked_add(1).map(|next| map.split_at(next)).unwrap_or(map.pieces.len());
            for (_, taken) in &mut map.pieces[first..end] {
                taken.get_or_insert(value);
            }
        }
        map
    }

    fn split_at(&mut self, key: i64) -> usize {
        let index = self.index_of(key);
        if self.pieces[index].0 == key {
            return index;
        }
        self.pieces.insert(index + 1, (key, self.pieces[index].1));
        index + 1
    }

    #[inline]
    fn index_of(&self, key: i64) -> usize {
        self.pieces.partition_point(|(start, _)| *start <= key) - 1
    }

    #[inline]
    pub fn get(&self, key: i64) -> Option<T> {
        self.pieces[self.index_of(key)].1
    }

    /// Cuts `keys` where the value changes.
    pub fn within(&self, keys: RangeInclusive<i64>) -> impl Iterator<Item = (RangeInclusive<i64>, Option<T>)> {
        let (low, high) = keys.into_inner();
        let piece = move |index: usize| {
            let (start, value) = self.pieces[index];
            let end = self.pieces.get(index + 1).map_or(i64::MAX, |(next, _)| next - 1);
            (start.max(low)..=end.min(high), value)
        };
        (self.index_of(low)..=self.index_of(high)).map(piece).filter(|(keys, _)| !keys.is_empty())
    }
}

/// The entries of a Java properties file, where `=`, `:` or a blank ends the name.
pub fn java_properties(text: &str) -> impl Iterator<Item = (Line<'_>, &str, &str)> {
    lines(text).filter(|line| !line.text.starts_with('!')).map(|line| {
        let (name, rest) = line.text.split_at(line.text.find(['=', ':', ' ', '\t']).unwrap_or(line.text.len()));
        let rest = java::trim(rest);
        (line, name, java::trim(rest.strip_prefix(['=', ':']).unwrap_or(rest)))
    })
}
