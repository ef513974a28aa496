//! Lists of names, in which `dn$0-3` stands for dn0, dn1, dn2 and dn3.

use crate::Origin;
use crate::problems::Report;

pub const MAX_NAMES: usize = 16_384;
/// An import expands each list twice, so this leaves room for the million physical tables that are allowed.
const MAX_NAMES_IN_ALL: usize = 2_500_000;
const MAX_NAME_BYTES: usize = 256;

/// The items of a comma-separated list.
pub fn split(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}

pub fn expand<'a>(items: impl IntoIterator<Item = &'a str>, origin: &Origin, report: &Report) -> Option<Vec<String>> {
    let mut names = Vec::new();
    if report.names.get() > MAX_NAMES_IN_ALL {
        return None;
    }
    for item in items {
        if item.is_empty() || item.len() > MAX_NAME_BYTES {
            return report.fail(origin, format!("a name must have 1 to {MAX_NAME_BYTES} bytes"), "correct the name");
        }
        let before = names.len();
        match range(item) {
            None => names.push(item.to_owned()),
            Some((prefix, first, last)) if first > last => {
                let fix = format!("write `{prefix}${last}-{first}`");
                return report.fail(origin, format!("the range `{item}` runs backwards"), fix);
            }
            Some((prefix, first, last)) => {
                names.extend((first..=last).take(MAX_NAMES + 1).map(|number| format!("{prefix}{number}")));
            }
        }
        report.names.update(|total| total + names.len() - before);
        if report.names.get() > MAX_NAMES_IN_ALL {
            return report.fail(origin, "the lists up to here hold millions of names", "check their ranges");
        }
        if names.len() > MAX_NAMES {
            return report.fail(origin, format!("this list has more than {MAX_NAMES} names"), "shorten it");
        }
    }
    Some(names)
}

fn range(item: &str) -> Option<(&str, u64, u64)> {
    let (prefix, numbers) = item.rsplit_once('$')?;
    let (first, last) = numbers.split_once('-')?;
    Some((prefix, first.trim().parse().ok()?, last.trim().parse().ok()?))
}

/// The opposite of `expand`: writes each run of three or more numbered names as a range.
pub fn contract(names: &[String]) -> Vec<String> {
    let follows = |a: &String, b: &String| {
        numbered(a).zip(numbered(b)).is_some_and(|(a, b)| a.0 == b.0 && a.1.checked_add(1) == Some(b.1))
    };
    let spell = |run: &[String]| match numbered(&run[0]) {
        Some((prefix, first)) if run.len() >= 3 => vec![format!("{prefix}${first}-{}", first + (run.len() as u64 - 1))],
        _ => run.to_vec(),
    };
    names.chunk_by(follows).flat_map(spell).collect()
}

/// Leading zeros belong to the prefix, since a range does not pad.
fn numbered(name: &str) -> Option<(&str, u64)> {
    let digits = &name[name.trim_end_matches(|character: char| character.is_ascii_digit()).len()..];
    let significant = digits.trim_start_matches('0').len().max(1).min(digits.len());
    let (prefix, number) = name.split_at(name.len() - significant);
    Some((prefix, number.parse().ok()?))
}
