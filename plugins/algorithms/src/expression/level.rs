//! One level of the layout, databases or tables: its rules, its name pattern and the names that exist.

use shardcat_sdk::Result;
use shardcat_sdk::partition::{Setup, Value};

use super::datum::{Datum, Outcome};
use super::evaluate::JavaType;
use super::functions::push_padded;
use super::parser::parse;
use super::syntax::Rule;

pub struct Level {
    /// The property that holds the rules.
    pub property: &'static str,
    /// Alternatives, which must agree.
    pub rules: Vec<Rule>,
    head: String,
    width: usize,
    tail: String,
    /// Sorted. A name's position here is its id.
    pub names: Vec<String>,
    /// Sorted: the ids of the names that a number gives, which spares building the name.
    numbered: Vec<(i64, u32)>,
}

impl Level {
    /// `sole_name` serves where there is neither a pattern nor a rule.
    pub fn configure(setup: &Setup, pattern: &'static str, property: &'static str, sole_name: &str) -> Result<Self> {
        let lines = setup.properties.text(property).unwrap_or_default().lines().filter(|line| !line.trim().is_empty());
        let rule = |line: &str| parse(line, &setup.columns).map_err(|cause| format!("in `{property}`, {cause}"));
        let rules = lines.map(rule).collect::<Result<Vec<_>>>()?;
        let pattern: Option<String> = setup.properties.optional(pattern)?;
        let pattern = pattern.as_deref().unwrap_or(if rules.is_empty() { sole_name } else { "" });
        let holes = pattern.match_indices('{').filter(|(start, _)| !pattern[*start..].starts_with("{table}"));
        let hole = holes.map(|(start, _)| (&pattern[..start], pattern[start + 1..].split_once('}'))).next();
        let (head, width, tail) = match hole {
            Some((head, Some((inside, tail)))) if !rules.is_empty() => (head, inside.len(), tail),
            None => (pattern, 0, ""),
            Some(_) => {
                return Err(format!("the pattern `{pattern}` needs a closing brace and `{property}` to fill it"));
            }
        };
        let (head, tail) = (head.to_owned(), tail.to_owned());
        Ok(Self { property, rules, head, width, tail, names: Vec::new(), numbered: Vec::new() })
    }

    pub fn set_names(&mut self, mut names: Vec<String>) {
        names.sort_unstable();
        names.dedup();
        let number = |name: &String| {
            let number = name.strip_prefix(&self.head)?.strip_suffix(&self.tail)?.parse().ok()?;
            (self.name(Datum::Long(number)).as_ref() == Ok(name)).then_some(number)
        };
        self.numbered = names.iter().zip(0..).filter_map(|(name, id)| Some((number(name)?, id))).collect();
        self.numbered.sort_unstable();
        self.names = names;
    }

    fn name(&self, result: Datum) -> Outcome<String> {
        let text = result.into_text()?;
        if text.starts_with('-') {
            return Err("its result is negative");
        }
        let mut name = String::with_capacity(self.head.len() + text.len().max(self.width) + self.tail.len());
        name.push_str(&self.head);
        push_padded(&mut name, &text, self.width);
        name.push_str(&self.tail);
        Ok(name)
    }

    /// The name that a rule gives a key. Without a rule, it is the pattern.
    pub fn name_by(&self, rule: Option<&Rule>, key: &[Value], types: &[JavaType]) -> Outcome<String> {
        rule.map_or_else(|| Ok(self.head.clone()), |rule| self.name(rule.evaluate(key, types)?))
    }

    pub fn id(&self, name: &str) -> Option<u32> {
        self.names.binary_search_by(|known| known.as_str().cmp(name)).ok().map(|id| id as u32)
    }

    /// None if no such name exists.
    #[inline]
    pub fn id_by(&self, rule: &Rule, key: &[Value], types: &[JavaType]) -> Outcome<Option<u32>> {
        let result = rule.evaluate(key, types)?;
        let Ok(number) = result.integer() else { return Ok(self.id(&self.name(result)?)) };
        // Names are nearly always numbered from zero without gaps.
        let guess = usize::try_from(number).ok().and_then(|index| self.numbered.get(index));
        let search = || self.numbered.get(self.numbered.partition_point(|entry| entry.0 < number));
        let is_wanted = |entry: &&(i64, u32)| entry.0 == number;
        Ok(guess.filter(is_wanted).or_else(|| search().filter(is_wanted)).map(|entry| entry.1))
    }

    /// A read may use any alternative, so a key that they place differently would be lost from sight.
    #[inline]
    pub fn id_of(&self, key: &[Value], types: &[JavaType]) -> Outcome<Option<u32>> {
        let Some((first, others)) = self.rules.split_first() else { return Ok(Some(0)) };
        let mut found = self.id_by(first, key, types);
        for rule in others {
            match (found, self.id_by(rule, key, types)) {
                (Ok(id), Ok(other)) if id != other => return Err("the alternatives disagree"),
                (Err(_), other @ Ok(_)) => found = other,
                _ => {}
            }
        }
        found
    }
}
