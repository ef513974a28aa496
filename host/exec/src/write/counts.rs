//! Puts several statements' counts and row numbers together as one statement's.

use shardcat_wire::Outcome;

use crate::diagnostics::{Entry, restate_warnings};

pub(super) const NO_RECORDS: &str = "Records: 0  Duplicates: 0  Warnings: 1";
const ROW: &[u8] = b" at row ";

pub(super) fn total<'a>(outcomes: impl IntoIterator<Item = &'a Outcome>) -> Outcome {
    let mut total = Outcome::default();
    for outcome in outcomes {
        total.affected_rows += outcome.affected_rows;
        total.warnings = total.warnings.saturating_add(outcome.warnings);
        total.insert_id = total.insert_id.max(outcome.insert_id);
        total.status |= outcome.status;
        total.info = add_counts(&total.info, &outcome.info);
    }
    restate_warnings(&mut total);
    total
}

/// Of the INSERTs that make up one, each with the number of its rows.
pub(super) fn records(parts: &[(usize, Outcome)], ignores: bool) -> Outcome {
    // One row gets no counts.
    let duplicates = |(rows, outcome): &(usize, Outcome)| match counts(&outcome.info).nth(1) {
        Some(reported) => reported,
        None if ignores => (*rows as u64).saturating_sub(outcome.affected_rows),
        None => outcome.affected_rows.saturating_sub(1),
    };
    // IGNORE does not count a row that fails a CHECK constraint.
    let count_records = |(rows, outcome): &(usize, Outcome)| counts(&outcome.info).next().unwrap_or(*rows as u64);
    let (records, duplicates): (u64, u64) = (parts.iter().map(count_records).sum(), parts.iter().map(duplicates).sum());
    let total = total(parts.iter().map(|(_, outcome)| outcome));
    Outcome {
        info: format!("Records: {records}  Duplicates: {duplicates}  Warnings: {}", total.warnings).into(),
        ..total
    }
}

/// An INSERT IGNORE of one row gives no counts. If its `warnings` say that MySQL skipped the row for a CHECK constraint,
/// this adds them, so that [`records`] does not take the row for a duplicate.
pub(super) fn count_check_failure<'a>(outcome: &mut Outcome, mut warnings: impl Iterator<Item = &'a Entry>) {
    if outcome.info.is_empty() && outcome.affected_rows == 0 && warnings.any(|entry| entry.code == b"3819") {
        outcome.info = NO_RECORDS.into();
    }
}

/// Changes the "at row 3" that ends a message or the "Row 3" that starts it, and returns the new number.
pub(super) fn renumber(message: &mut Vec<u8>, new: impl Fn(usize) -> usize) -> Option<usize> {
    let digits = match message.strip_prefix(b"Row ") {
        Some(rest) => 4..4 + rest.iter().take_while(|byte| byte.is_ascii_digit()).count(),
        None => memchr::memmem::rfind(message, ROW)? + ROW.len()..message.len(),
    };
    let number = new(str::from_utf8(&message[digits.clone()]).ok()?.parse().ok()?);
    message.splice(digits, number.to_string().into_bytes());
    Some(number)
}

/// Adds the numbers in two texts such as `Rows matched: 1  Changed: 1  Warnings: 0`.
fn add_counts(one: &[u8], other: &[u8]) -> Vec<u8> {
    let mut earlier = counts(one);
    let runs = other.chunk_by(|one, other| one.is_ascii_digit() == other.is_ascii_digit());
    let add = |run: &[u8]| {
        counts(run).next().map_or(run.to_vec(), |count| (count + earlier.next().unwrap_or(0)).to_string().into_bytes())
    };
    runs.flat_map(add).collect()
}

pub(super) fn counts(info: &[u8]) -> impl Iterator<Item = u64> {
    info.split(|byte| !byte.is_ascii_digit()).filter_map(|digits| str::from_utf8(digits).ok()?.parse().ok())
}
