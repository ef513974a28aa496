//! Runs a schedule on the plain server and through the proxy in lockstep, and compares each step.

use std::collections::VecDeque;
use std::ops::ControlFlow::{self, Break, Continue};

use shardcat_tests::{Answer, Detail, Order, Reply, difference};

use super::commit_fault::run_commit_fault;
use super::fixture::Fixture;
use super::history::{Event, Excuse, History, Outcome, Symptom};
use super::model::{Begin, Isolation, Lock, Schedule, Statement, Step};
use super::sessions::{DEADLOCK, LockState, Sessions, Status};
use crate::generated::widen_types;

/// A lock wait timeout, and MySQL's answer to NOWAIT.
const LOCK_ERRORS: [u16; 2] = [1205, 3572];

struct Runner<'a> {
    schedule: &'a Schedule,
    reference: Sessions,
    proxy: Sessions,
    remaining_steps: VecDeque<Step>,
    events: Vec<Event>,
    /// For each session, the index of the event that began its open transaction.
    transactions: Vec<Option<usize>>,
    /// For each session, the index of the event that the two sides have not both answered yet.
    pending_events: Vec<Option<usize>>,
    /// A deadlock or a KILL has ended a statement. The proxy then closes connections, and does not wait for that.
    has_aborted: bool,
}

pub fn run_schedule(fixture: &mut Fixture, schedule: &Schedule) -> History {
    let (tables, session_count) = (schedule.list_tables(), schedule.isolation_levels.len());
    fixture.reset_tables(&tables);
    let [mut reference, mut proxy] = fixture.open_sessions(session_count);
    for (session, level) in schedule.isolation_levels.iter().enumerate() {
        for side in [&mut reference, &mut proxy] {
            side.query(session, format!("SET SESSION TRANSACTION ISOLATION LEVEL {level}")).into_result().unwrap();
        }
    }
    let mut runner = Runner {
        schedule,
        reference,
        proxy,
        remaining_steps: schedule.steps.iter().copied().collect(),
        events: Vec::new(),
        transactions: vec![None; session_count],
        pending_events: vec![None; session_count],
        has_aborted: false,
    };
    let mut outcome = match (runner.run_steps(), &schedule.commit_fault) {
        (Break(outcome), _) => outcome,
        (Continue(()), Some(fault)) => run_commit_fault(fixture, &mut runner.reference, &mut runner.proxy, fault),
        (Continue(()), None) => runner.check_locks_are_released(),
    };
    runner.reference.roll_back_all();
    runner.proxy.roll_back_all();
    fixture.wait_for_recovery(&tables);
    // An autocommit write that was pending when the sides diverged may have committed on one of them.
    let may_have_committed = |event: &Event| event.is_autocommit && event.statement.get_written_table().is_some();
    if !matches!(outcome, Outcome::Different(..))
        && !runner.list_pending_events().any(may_have_committed)
        && let Some(description) = fixture.compare_contents(&tables)
    {
        outcome = Outcome::Different(Symptom::WrongContents, description);
    }
    History { events: runner.events, outcome }
}

pub fn compare_answers(expected: &Answer, actual: &Answer) -> Option<String> {
    let [mut expected, mut actual] = [expected.clone(), actual.clone()];
    widen_types(&mut expected);
    widen_types(&mut actual);
    difference(&expected, &actual, Order::Any, Detail::Values)
}

pub fn is_lock_error(answer: &Answer) -> bool {
    answer.error.as_ref().is_some_and(|error| LOCK_ERRORS.contains(&error.code))
}

impl Runner<'_> {
    fn run_steps(&mut self) -> ControlFlow<Outcome> {
        while let Some(index) = self.remaining_steps.iter().position(|it| self.pending_events[it.session].is_none()) {
            let step = self.remaining_steps.remove(index).expect("the index of a step");
            if !self.depends_on_plan(step) {
                self.run_step(step)?;
            }
        }
        Continue(())
    }

    fn list_pending_events(&self) -> impl Iterator<Item = &Event> {
        self.pending_events.iter().flatten().map(|&index| &self.events[index])
    }

    fn get_isolation(&self, session: usize) -> Isolation {
        match self.transactions[session].map(|index| self.events[index].statement) {
            Some(Statement::Begin(Begin::WithIsolation(level))) => level,
            _ => self.schedule.isolation_levels[session],
        }
    }

    /// Whether the step would observe, or change, how far a blocked statement has got. SQL leaves that open.
    fn depends_on_plan(&self, Step { session, statement }: Step) -> bool {
        let reads_uncommitted = self.get_isolation(session) == Isolation::ReadUncommitted;
        self.list_pending_events().any(|blocked| {
            let blocked_tables = blocked.statement.list_tables();
            statement.list_tables().iter().any(|table| blocked_tables.contains(table))
                && match statement.get_read_lock() {
                    Some(Lock::NoWait | Lock::SkipLocked) => true,
                    Some(Lock::None) => reads_uncommitted && blocked.statement.get_written_table().is_some(),
                    _ => false,
                }
        })
    }

    fn run_step(&mut self, Step { session, statement }: Step) -> ControlFlow<Outcome> {
        let index = self.events.len();
        if matches!(statement, Statement::Begin(_)) {
            self.transactions[session] = Some(index);
        }
        let transaction = self.transactions[session];
        let isolation = match statement {
            Statement::Begin(Begin::WithIsolation(level)) => level,
            Statement::Begin(_) => self.schedule.isolation_levels[session],
            _ => self.get_isolation(session),
        };
        let (transaction, is_autocommit) = (transaction.unwrap_or(index), transaction.is_none());
        self.events.push(Event { session, statement, isolation, transaction, is_autocommit, completion: None });
        if statement.ends_transaction() {
            self.transactions[session] = None;
        }
        self.pending_events[session] = Some(index);
        self.reference.send(session, statement);
        self.proxy.send(session, statement);
        self.compare_sessions()?;
        if self.reference.count_pending() > 1 {
            self.cancel_statement(session)?;
        }
        Continue(())
    }

    /// Which of two blocked statements resumes first is a race, so the later one is killed and its session rolled back.
    fn cancel_statement(&mut self, session: usize) -> ControlFlow<Outcome> {
        let statuses = [self.reference.cancel(session), self.proxy.cancel(session)];
        self.has_aborted = true;
        // A deadlock among the blocked statements may have been resolved first.
        if statuses.iter().any(|status| status.get_error_code().is_none_or(|code| code == DEADLOCK)) {
            return Break(Outcome::Excused(Excuse::LockOrder));
        }
        self.pending_events[session] = None;
        if self.transactions[session].is_some() {
            self.skip_to_transaction_end(session);
            self.remaining_steps.push_front(Step { session, statement: Statement::Rollback });
        }
        self.compare_sessions()
    }

    /// Removes the statements of the session's transaction that precede its COMMIT or ROLLBACK.
    fn skip_to_transaction_end(&mut self, session: usize) {
        let mut has_ended = false;
        self.remaining_steps.retain(|step| {
            has_ended |= step.session == session && step.statement.ends_transaction();
            has_ended || step.session != session
        });
    }

    fn compare_sessions(&mut self) -> ControlFlow<Outcome> {
        let open_transactions: Vec<_> = self.transactions.iter().map(Option::is_some).collect();
        for (name, side) in [("the plain server", &mut self.reference), ("the proxy", &mut self.proxy)] {
            if !side.wait_until_quiescent(&open_transactions) {
                let description =
                    format!("on {name}, a statement neither ends nor waits for an idle transaction's lock");
                return Break(Outcome::Different(Symptom::ProtocolViolation, description));
            }
        }
        let (last_index, mut outcomes) = (self.events.len() - 1, Vec::new());
        let pending: Vec<_> = self.pending_events.iter().flatten().copied().collect();
        for &index in &pending {
            outcomes.extend(self.compare_event(index));
            if let Status::Answered(answer) = &self.reference.statuses[self.events[index].session] {
                self.events[index].completion = Some((last_index, answer.clone()));
            }
        }
        if !outcomes.is_empty() {
            let has_deadlock = |side: &Sessions| side.statuses.iter().any(|it| it.get_error_code() == Some(DEADLOCK));
            // The statement that a session sends after an excused one may differ as a consequence.
            outcomes.sort_by_key(|outcome| matches!(outcome, Outcome::Different(..)));
            return Break(if has_deadlock(&self.reference) || self.reference.count_pending() > 1 {
                Outcome::Excused(Excuse::LockOrder)
            } else if has_deadlock(&self.proxy) {
                Outcome::Excused(Excuse::ExtraLocking)
            } else {
                outcomes.remove(0)
            });
        }
        for session in pending.into_iter().map(|index| self.events[index].session).collect::<Vec<_>>() {
            if self.reference.statuses[session].get_error_code() == Some(DEADLOCK) {
                self.has_aborted = true;
                if self.transactions[session].take().is_some() {
                    self.skip_to_transaction_end(session);
                }
            }
            if !self.reference.is_pending(session) {
                (self.reference.statuses[session], self.proxy.statuses[session]) = (Status::Idle, Status::Idle);
                self.pending_events[session] = None;
            }
        }
        Continue(())
    }

    /// None if both sides have given the same answer, or both are blocked.
    fn compare_event(&self, index: usize) -> Option<Outcome> {
        let session = self.events[index].session;
        let (expected, actual) = match (&self.reference.statuses[session], &self.proxy.statuses[session]) {
            (Status::Pending, Status::Pending) => return None,
            (_, Status::Pending) => return Some(Outcome::Excused(Excuse::ExtraLocking)),
            (Status::Answered(expected), Status::Answered(actual)) => (expected, actual),
            (_, Status::Answered(actual)) if is_lock_error(actual) => {
                return Some(Outcome::Excused(Excuse::ExtraLocking));
            }
            _ => return Some(Outcome::Different(Symptom::MissingLock(index), "the proxy does not wait".into())),
        };
        let description = compare_answers(expected, actual)?;
        Some(if is_lock_error(actual) {
            Outcome::Excused(Excuse::ExtraLocking)
        } else if is_lock_error(expected) || self.has_skipped_more(index, expected, actual) {
            Outcome::Different(Symptom::MissingLock(index), description)
        } else if self.has_skipped_more(index, actual, expected) && !self.competes_for_queue(index) {
            Outcome::Excused(Excuse::ExtraLocking)
        } else {
            Outcome::Different(Symptom::WrongResult(index), description)
        })
    }

    /// Whether the event is a SKIP LOCKED read, and `answer` differs from `other` only by the rows that it skipped.
    fn has_skipped_more(&self, index: usize, answer: &Answer, other: &Answer) -> bool {
        let ([reply], [other]) = (&answer.replies[..], &other.replies[..]) else { return false };
        let get_id = |reply: &Reply| reply.text().first().map_or(u32::MAX, |row| row[0].parse().expect("an id"));
        match self.events[index].statement {
            Statement::Dequeue(_) => get_id(reply) > get_id(other),
            Statement::Select(.., Lock::SkipLocked) => {
                reply.rows.len() < other.rows.len() && reply.rows.iter().all(|row| other.rows.contains(row))
            }
            _ => false,
        }
    }

    /// Whether the event is a `LIMIT 1 ... SKIP LOCKED` that another open transaction has run too, and no open
    /// transaction has a statement for which the proxy may lock more rows.
    fn competes_for_queue(&self, index: usize) -> bool {
        use Statement::*;
        let Event { session, statement, .. } = self.events[index];
        let is_open = |event: &&Event| event.session != session && self.transactions.contains(&Some(event.transaction));
        let others: Vec<_> = self.events.iter().filter(is_open).map(|event| event.statement).collect();
        matches!(statement, Dequeue(_))
            && others.contains(&statement)
            && !others
                .iter()
                .any(|other| matches!(other, WriteWithSubquery(..) | Join(..) | InsertPair(..) | ChangeKey(..)))
    }

    /// Every transaction has been committed or rolled back on every server by the time that its client is told so.
    fn check_locks_are_released(&mut self) -> Outcome {
        match self.proxy.list_transactions(LockState::Granted) {
            holders if holders.is_empty() || self.has_aborted => Outcome::Completed,
            holders => Outcome::Different(Symptom::ProtocolViolation, format!("locks are still held by {holders:?}")),
        }
    }
}
