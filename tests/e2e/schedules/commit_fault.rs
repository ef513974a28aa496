//! Stops a commit across servers part-way, reads meanwhile, and then resumes or cuts the stopped connection.

use shardcat_tests::{Answer, Armed, Held, Moment, Trigger};

use super::fixture::Fixture;
use super::history::{Excuse, Outcome, Symptom};
use super::model::{CommitFault, FaultPoint};
use super::runner::{compare_answers, is_lock_error};
use super::sessions::Sessions;
use crate::transactions::{BRANCH_COMMIT, COMMIT_POINT, DECISION, PREPARE};

const WRITER: usize = 0;
const READER: usize = 1;
const SNAPSHOT: Trigger =
    |_, sql| sql.contains("CONSISTENT SNAPSHOT") || sql.contains("`_shardcat_commits` WHERE serial = '0'");
/// How many round trips of another client a statement gets to finish in, while a connection is stopped.
const ROUND_TRIPS: usize = 20;

pub fn run_commit_fault(
    fixture: &mut Fixture,
    reference: &mut Sessions,
    proxy: &mut Sessions,
    fault: &CommitFault,
) -> Outcome {
    let read_reference = |fixture: &mut Fixture| -> Vec<Answer> {
        fault.reads.iter().map(|read| fixture.reference_client.ask(read.to_string())).collect()
    };
    let answers_before = read_reference(fixture);
    let (is_stopped, commit_answer, read_answer) = commit_with_fault(fixture, proxy, fault);
    let is_committed = commit_answer.error.is_none();
    reference.query(WRITER, if is_committed { "COMMIT" } else { "ROLLBACK" });
    let answers_after = read_reference(fixture);

    let report = |symptom, problem: &str| {
        let commit_error = commit_answer.error.as_ref().map(ToString::to_string);
        Outcome::Different(symptom, format!("{problem}\n{fault:?}\nCOMMIT's error: {commit_error:?}"))
    };
    let is_past_commit_point = match fault.point {
        FaultPoint::Decision | FaultPoint::Prepare => false,
        FaultPoint::CommitPoint => fault.is_after_execution,
        FaultPoint::BranchCommit | FaultPoint::Snapshot => true,
    };
    if !is_stopped && fault.point != FaultPoint::Snapshot {
        return report(Symptom::ProtocolViolation, "the commit skipped this step of the protocol");
    }
    if is_committed != (is_past_commit_point || !fault.cuts_connection) {
        return report(Symptom::ProtocolViolation, "COMMIT has the wrong outcome");
    }
    match &read_answer.error {
        Some(_) if is_lock_error(&read_answer) => return Outcome::Excused(Excuse::ExtraLocking),
        Some(error) => return report(Symptom::ProtocolViolation, &format!("a read failed with {error}")),
        None => {}
    }
    let mut has_seen_commit = false;
    for ((reply, before), after) in read_answer.replies.into_iter().zip(&answers_before).zip(&answers_after) {
        let actual = Answer { replies: vec![reply], error: None };
        match (compare_answers(before, &actual), compare_answers(after, &actual)) {
            (Some(before), Some(after)) => {
                let problem = format!("a read saw part of a commit\nbefore it: {before}after it: {after}");
                return report(Symptom::ProtocolViolation, &problem);
            }
            (None, Some(_)) if has_seen_commit => {
                return report(Symptom::NonMonotonicReads, "a read missed a commit that an earlier read saw");
            }
            (differs_from_before, _) => has_seen_commit |= differs_from_before.is_some(),
        }
    }
    // An acknowledged commit is visible at once, also if recovery had to finish it.
    for (read, expected) in fault.reads.iter().zip(&answers_after) {
        if let Some(found) = compare_answers(expected, &fixture.proxy_client.ask(read.to_string())) {
            return report(Symptom::ProtocolViolation, &format!("after COMMIT's answer, {read}: {found}"));
        }
    }
    Outcome::Completed
}

/// Returns whether a connection was stopped, and the answers to COMMIT and to the reads.
fn commit_with_fault(fixture: &mut Fixture, proxy: &mut Sessions, fault: &CommitFault) -> (bool, Answer, Answer) {
    let reads = Vec::from_iter(fault.reads.iter().map(ToString::to_string)).join("; ");
    let mut requests = [(WRITER, "COMMIT".to_owned()), (READER, reads)];
    let trigger = match fault.point {
        FaultPoint::Decision => DECISION,
        FaultPoint::Prepare => PREPARE,
        FaultPoint::CommitPoint => COMMIT_POINT,
        FaultPoint::BranchCommit => BRANCH_COMMIT,
        FaultPoint::Snapshot => {
            requests.reverse();
            SNAPSHOT
        }
    };
    let [(first_session, first_sql), (second_session, second_sql)] = requests;
    let armed = fixture.wiretap.arm(trigger, if fault.is_after_execution { Moment::After } else { Moment::Before });
    proxy.send(first_session, first_sql);
    let held = wait_until_stopped(armed, proxy, first_session);
    // The other branches of the stopped statement go on meanwhile.
    run_round_trips(fixture, proxy, first_session, ROUND_TRIPS / 4);
    proxy.send(second_session, second_sql);
    run_round_trips(fixture, proxy, second_session, ROUND_TRIPS);
    let is_stopped = held.is_some();
    if let Some(held) = held.filter(|_| fault.cuts_connection) {
        held.cut();
    }
    (is_stopped, proxy.wait_for_answer(WRITER), proxy.wait_for_answer(READER))
}

/// None if the session is answered without sending the statement that `armed` waits for.
fn wait_until_stopped(armed: Armed, proxy: &mut Sessions, session: usize) -> Option<Held> {
    while proxy.is_pending(session) {
        if let Some(held) = armed.try_wait() {
            return Some(held);
        }
        proxy.poll_answer();
    }
    None
}

/// Gives the session's statement a delay that grows with the machine's load. A wait inside the proxy shows on no server.
/// The checks hold whether or not the statement ends in that time.
fn run_round_trips(fixture: &mut Fixture, proxy: &mut Sessions, session: usize, count: usize) {
    for _ in 0..count {
        if proxy.is_pending(session) && !proxy.poll_answer() {
            fixture.proxy_client.run("SELECT id FROM untouched");
        }
    }
}
