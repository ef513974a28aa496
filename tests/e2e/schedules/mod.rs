//! Generated interleavings of sessions, on one plain server and through the proxy, as in PostgreSQL's isolation tester.
//!
//! `SHARDCAT_SCHEDULES=1000..3000` runs those seeds.

mod anomalies;
mod commit_fault;
mod expected_failures;
mod fixture;
mod generator;
mod history;
mod model;
mod runner;
mod sessions;

use std::collections::BTreeMap;
use std::ops::Range;

use expected_failures::{EXPECTED_FAILURES, find_expected_failure};
use fixture::Fixture;
use history::{Excuse, History, Outcome, Symptom};
use model::Schedule;
use runner::run_schedule;

/// Each is shrunk, which takes many runs.
const MAX_REPORTED_FAILURES: usize = 3;
/// Shares of fewer schedules vary too much to be bounded.
const MIN_SAMPLE_SIZE: usize = 40;

#[derive(Debug, Default)]
struct Summary {
    total: usize,
    completed: usize,
    /// Statements that were blocked and resumed on both sides, in the completed schedules.
    resumed_statements: usize,
    excused: BTreeMap<Excuse, usize>,
    expected_failures: BTreeMap<&'static str, usize>,
    failed_seeds: Vec<u64>,
}

impl Summary {
    fn count_excuses(&self, excuse: Excuse) -> usize {
        self.excused.get(&excuse).copied().unwrap_or_default()
    }
}

fn get_seeds(default: Range<u64>) -> Range<u64> {
    let Ok(range) = std::env::var("SHARDCAT_SCHEDULES") else { return default };
    let seeds = range.split_once("..").and_then(|(start, end)| Some(start.parse().ok()?..end.parse().ok()?));
    seeds.filter(|seeds| !seeds.is_empty()).expect("SHARDCAT_SCHEDULES must be a range of seeds, such as 100..200")
}

fn is_unexpected_failure(history: &History) -> bool {
    matches!(history.outcome, Outcome::Different(..)) && find_expected_failure(history).is_none()
}

/// Removes each read and write that the failure does not need.
fn shrink_schedule(fixture: &mut Fixture, mut schedule: Schedule, mut history: History) -> History {
    for index in (0..schedule.steps.len()).rev() {
        let mut candidate = schedule.clone();
        if !candidate.steps.remove(index).statement.list_tables().is_empty() {
            let candidate_history = run_schedule(fixture, &candidate);
            if is_unexpected_failure(&candidate_history) {
                (schedule, history) = (candidate, candidate_history);
            }
        }
    }
    history
}

fn run_seeds(seeds: Range<u64>, generate: fn(u64) -> Schedule) -> Summary {
    let (mut fixture, mut summary) = (Fixture::start(), Summary::default());
    for seed in seeds {
        let schedule = generate(seed);
        let history = run_schedule(&mut fixture, &schedule);
        summary.total += 1;
        match (&history.outcome, find_expected_failure(&history)) {
            (Outcome::Completed, _) => {
                summary.completed += 1;
                summary.resumed_statements += history.count_resumed();
            }
            (Outcome::Excused(excuse), _) => *summary.excused.entry(*excuse).or_default() += 1,
            (Outcome::Different(..), Some(failure)) => {
                *summary.expected_failures.entry(failure.cause).or_default() += 1
            }
            (Outcome::Different(..), None) => {
                println!("=== SHARDCAT_SCHEDULES={seed}..{}, with the plain server's answers\n{history}", seed + 1);
                // A commit fault needs its writes, and each run of a schedule that hangs takes the whole timeout.
                if schedule.commit_fault.is_none()
                    && !matches!(history.outcome, Outcome::Different(Symptom::ProtocolViolation, _))
                {
                    println!("--- shrunk\n{}", shrink_schedule(&mut fixture, schedule, history));
                }
                summary.failed_seeds.push(seed);
                if summary.failed_seeds.len() == MAX_REPORTED_FAILURES {
                    break;
                }
            }
        }
    }
    println!("{summary:#?}");
    assert!(summary.failed_seeds.is_empty(), "the proxy differs from one server at seeds {:?}", summary.failed_seeds);
    summary
}

#[test]
fn interleaved_sessions_match_one_server() {
    let summary = run_seeds(get_seeds(0..200), generator::generate_interleaving);
    if summary.total >= MIN_SAMPLE_SIZE {
        let to_percent = |count: usize| count * 100 / summary.total;
        assert!(to_percent(summary.completed) >= 60, "too few schedules ran to the end");
        assert!(to_percent(summary.resumed_statements) >= 20, "too few statements waited for a lock");
        assert!(to_percent(summary.count_excuses(Excuse::ExtraLocking)) <= 10, "the proxy locks too much");
        assert!(to_percent(summary.count_excuses(Excuse::LockOrder)) <= 8, "too many schedules depend on lock order");
    }
}

#[test]
fn a_commit_that_is_held_or_cut_stays_atomic_and_isolated() {
    let summary = run_seeds(get_seeds(0..60), generator::generate_commit_fault);
    assert!(summary.total < MIN_SAMPLE_SIZE || summary.completed * 100 / summary.total >= 80);
}

#[test]
fn minimal_schedules_match_one_server_unless_they_are_expected_failures() {
    let mut fixture = Fixture::start();
    for build_schedule in anomalies::ANOMALIES {
        let history = run_schedule(&mut fixture, &build_schedule());
        assert!(!is_unexpected_failure(&history), "with the plain server's answers:\n{history}");
    }
    for failure in EXPECTED_FAILURES {
        let (cause, history) = (failure.cause, run_schedule(&mut fixture, &(failure.example)()));
        assert!(failure.covers(&history), "if it is fixed, delete the expected failure {cause:?}:\n{history}");
    }
}
