//! Finds the physical tables that the rules can name.
//!
//! TDDL tries the counts that placeholders declare, and so misses tables when those are too low. Here the declared
//! counts only limit rules that have no end, such as one table for each million ids.

use std::collections::BTreeSet;

use shardcat_sdk::Result;
use shardcat_sdk::partition::{Setup, Value};
use twox_hash::XxHash64;

use super::evaluate::{JavaType, value_at};
use super::level::Level;
use super::syntax::{Rule, Traits};
use crate::calendar;

const MOST_TABLES: usize = 16_384;
const MOST_KEYS: usize = 1 << 20;
/// Sampling ends after this many keys per known table bring no new one. It then misses a table that is as likely as
/// the others about once in e^20 times.
const QUIET_KEYS_PER_TABLE: usize = 20;
const WAY_OUT: &str = "list the tables in `topology`, as lines `node=table,table`";

type Names = BTreeSet<(String, String)>;

struct Sampler<'a> {
    levels: &'a [Level; 2],
    types: &'a [JavaType],
    traits: Vec<&'a Traits>,
    draws: u64,
    failure: &'static str,
}

/// Pairs of a node's position and a table's name.
pub fn derive(setup: &Setup, levels: &[Level; 2], types: &[JavaType]) -> Result<Vec<(u32, String)>> {
    let traits = levels.iter().filter_map(|level| level.rules.first()).map(|rule: &Rule| &rule.traits).collect();
    let mut sampler = Sampler { levels, types, traits, draws: 0, failure: "" };
    let names = match sampler.all_names() {
        Some(names) => names,
        None => sampler.declared_names().ok_or_else(|| format!("the rules name tables without end: {WAY_OUT}"))?,
    };
    let Some((example, _)) = names.first().cloned() else {
        return Err(format!(
            "the rules fail on every key that was tried ({}): mend them, or {WAY_OUT}",
            sampler.failure
        ));
    };
    let node = |name: &str| setup.nodes.iter().position(|node| node.name == name).map(|position| position as u32);
    let tables: Vec<_> = names.into_iter().filter_map(|(database, table)| Some((node(&database)?, table))).collect();
    if tables.is_empty() {
        return Err(format!("the rules name databases such as `{example}`, but the table has no node of that name"));
    }
    Ok(tables)
}

impl Sampler<'_> {
    fn draw(&mut self) -> u64 {
        self.draws += 1;
        XxHash64::oneshot(self.draws, &[])
    }

    /// Dates lie in the 400 years from `first_year`, after which the calendar repeats.
    fn random_key(&mut self, first_year: i64) -> Vec<Value> {
        let is_hexadecimal = self.traits.iter().any(|traits| traits.reads_hexadecimal);
        let types = self.types;
        let value = |java_type: &JavaType| match (java_type, self.draw()) {
            (JavaType::Int, bits) => Value::Int((bits >> 33) as i64),
            // Leaves room for products, which would otherwise turn negative as no real key's do.
            (JavaType::Auto | JavaType::Long, bits) => Value::Int((bits >> 7) as i64),
            (JavaType::Text, bits) if is_hexadecimal => Value::Text(format!("{bits:016x}{:016x}", self.draw())),
            (JavaType::Text, bits) => Value::Text(self.digits(bits)),
            (JavaType::Date, bits) => value_at(calendar::day_number(first_year, 1, 1) * 24 + (bits % 3_506_328) as i64),
        };
        types.iter().map(value).collect()
    }

    /// Short enough to be parsed whole, or long enough for any substring.
    fn digits(&mut self, bits: u64) -> String {
        let length = if bits.is_multiple_of(2) { 9 } else { 36 };
        let mut digits = format!("{:018}{:018}", bits / 2 % 10_u64.pow(18), self.draw() % 10_u64.pow(18));
        digits.truncate(length);
        digits
    }

    /// Whether the key names a new table. None if it names none.
    fn add(&mut self, key: &[Value], names: &mut Names) -> Option<bool> {
        match self.levels.each_ref().map(|level| level.name_by(level.rules.first(), key, self.types)) {
            [Ok(database), Ok(table)] => Some(names.insert((database, table))),
            [Err(cause), _] | [_, Err(cause)] => {
                self.failure = cause;
                None
            }
        }
    }

    /// None if there is no end to them.
    fn all_names(&mut self) -> Option<Names> {
        let is_bounded =
            |traits: &&Traits| traits.wraps || traits.columns.iter().all(|usage| usage.declared.is_empty());
        if !self.traits.iter().all(is_bounded) {
            return None;
        }
        // A leap day is as rare as one date in 1,461.
        let least_quiet = if self.types.contains(&JavaType::Date) { 4000 } else { 200 };
        let rarity = if self.types.contains(&JavaType::Date) { 4 } else { 1 };
        let (mut names, mut quiet) = (Names::new(), 0);
        for tried in 0..MOST_KEYS {
            let key = self.random_key(2000);
            match self.add(&key, &mut names) {
                Some(true) if names.len() > MOST_TABLES => return None,
                Some(true) => quiet = 0,
                Some(false) => quiet += 1,
                None => {}
            }
            if quiet > least_quiet + rarity * QUIET_KEYS_PER_TABLE * names.len() || names.is_empty() && tried > 1000 {
                break;
            }
        }
        for _ in 0..16 {
            let later = self.random_key(4000);
            if self.add(&later, &mut names) == Some(true) {
                return None;
            }
        }
        // A rule may single out keys, or small ones, by naming a number.
        let numbers: Vec<i64> = self.traits.iter().flat_map(|traits| &traits.numbers).copied().collect();
        for number in numbers.into_iter().flat_map(|number| [number.max(1) - 1, number, number.saturating_add(1)]) {
            let mut key = self.random_key(2000);
            key.iter_mut().filter(|value| matches!(value, Value::Int(_))).for_each(|value| *value = Value::Int(number));
            self.add(&key, &mut names);
        }
        Some(names)
    }

    /// The names within the declared counts. None if these do not say, as for dates.
    fn declared_names(&mut self) -> Option<Names> {
        let mut keys = vec![Vec::new()];
        for (column, java_type) in self.types.iter().enumerate() {
            let declared: Vec<_> = self.traits.iter().flat_map(|traits| &traits.columns[column].declared).collect();
            let values = match java_type {
                _ if self.traits.iter().all(|traits| traits.columns[column].mentions == 0) => BTreeSet::from([0]),
                JavaType::Date | JavaType::Text => return None,
                _ => {
                    declared_values(&declared).filter(|values| keys.len().saturating_mul(values.len()) <= MOST_KEYS)?
                }
            };
            let extended =
                |key: &Vec<Value>| values.iter().map(|&it| [&key[..], &[Value::Int(it)]].concat()).collect::<Vec<_>>();
            keys = keys.iter().flat_map(extended).collect();
        }
        let mut names = Names::new();
        for key in keys {
            self.add(&key, &mut names);
        }
        (names.len() <= MOST_TABLES).then_some(names)
    }
}

/// Each multiple of each step, and after it the values that a step of 1 goes through.
fn declared_values(declared: &[&(i64, i64)]) -> Option<BTreeSet<i64>> {
    let fine = declared.iter().filter(|(step, _)| *step == 1).map(|(_, count)| *count).max().unwrap_or(1);
    let mut values = BTreeSet::new();
    for &&(step, count) in declared {
        let offsets = fine.clamp(1, step);
        if count.saturating_mul(offsets) > MOST_KEYS as i64 {
            return None;
        }
        let multiples = (0..=count).map(|multiple| multiple.saturating_mul(step));
        multiples.for_each(|multiple| values.extend(multiple..=multiple.saturating_add(offsets - 1)));
    }
    (!values.is_empty()).then_some(values)
}
