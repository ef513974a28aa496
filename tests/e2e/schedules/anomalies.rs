//! Minimal schedules, each for one isolation anomaly. They run as they are, and the generator mutates them.

use super::model::Filter::{All, Key};
use super::model::Isolation::{ReadCommitted, RepeatableRead};
use super::model::Statement::*;
use super::model::Table::*;
use super::model::{self, CommitFault, FaultPoint, Isolation, Lock, Schedule, Statement, Step, SubqueryForm};

pub const ANOMALIES: &[fn() -> Schedule] = &[
    delete_unless_referenced,
    sum_after_concurrent_insert,
    dequeue_twice,
    update_moving_row,
    read_moved_row,
    lock_through_view,
    lock_global_row_in_join,
    read_global_row_serializably,
    read_second_server_late,
    roll_back_locking_read,
    read_during_commit,
    read_late_branch_at_chosen_level,
    roll_back_late_branch,
    skew_writes,
];

const BEGIN: Statement = Begin(model::Begin::Plain);

fn build_schedule(isolation: Isolation, steps: &[(usize, Statement)]) -> Schedule {
    let steps = steps.iter().map(|&(session, statement)| Step { session, statement }).collect();
    Schedule { isolation_levels: vec![isolation; 2], steps, commit_fault: None }
}

pub fn delete_unless_referenced() -> Schedule {
    let delete = WriteWithSubquery(SubqueryForm::DeleteUnlessReferenced, Account, 206, Payment);
    build_schedule(RepeatableRead, &[(0, BEGIN), (0, Insert(Payment, 4)), (1, delete), (0, Commit)])
}

pub fn sum_after_concurrent_insert() -> Schedule {
    let update = WriteWithSubquery(SubqueryForm::UpdateToSum, Account, 0, Payment);
    let steps = [(0, BEGIN), (0, Sum(Payment)), (1, Insert(Payment, 4)), (0, update), (0, Commit)];
    build_schedule(RepeatableRead, &steps)
}

pub fn dequeue_twice() -> Schedule {
    build_schedule(RepeatableRead, &[(0, BEGIN), (0, Dequeue(Account)), (1, Dequeue(Account)), (0, Commit)])
}

pub fn update_moving_row() -> Schedule {
    let (lock, update) = (Select(Ticket, Key(0), Lock::Exclusive), Update(Ticket, Key(0), 1));
    build_schedule(ReadCommitted, &[(0, BEGIN), (0, lock), (1, update), (0, ChangeKey(Ticket, 0, 0)), (0, Commit)])
}

pub fn read_moved_row() -> Schedule {
    let (change, update) = (ChangeKey(Ticket, 0, 0), Update(Ticket, Key(0), 1));
    let steps = [(0, BEGIN), (0, Sum(Ticket)), (1, change), (0, update), (0, Sum(Ticket)), (0, Commit)];
    build_schedule(RepeatableRead, &steps)
}

pub fn lock_through_view() -> Schedule {
    let (lock, probe) = (SelectView(Key(0), Lock::Exclusive), Select(Account, Key(0), Lock::NoWait));
    build_schedule(RepeatableRead, &[(0, BEGIN), (0, lock), (1, probe), (0, Commit)])
}

pub fn lock_global_row_in_join() -> Schedule {
    let (lock, probe) = (Join(Account, Stock, Key(202), Lock::Exclusive), Select(Stock, Key(0), Lock::NoWait));
    build_schedule(RepeatableRead, &[(0, BEGIN), (0, lock), (1, probe), (0, Commit)])
}

pub fn read_global_row_serializably() -> Schedule {
    let (read, probe) = (Join(Account, Stock, Key(202), Lock::None), Select(Stock, Key(0), Lock::NoWait));
    build_schedule(Isolation::Serializable, &[(0, BEGIN), (0, read), (1, probe), (0, Commit)])
}

pub fn read_second_server_late() -> Schedule {
    let (read, update) = (Select(Account, Key(0), Lock::None), Update(Account, All, 1));
    build_schedule(RepeatableRead, &[(0, BEGIN), (0, read), (1, update), (0, Sum(Account)), (0, Commit)])
}

pub fn roll_back_locking_read() -> Schedule {
    let (lock, probe) = (Select(Account, Key(202), Lock::Exclusive), Select(Account, Key(202), Lock::NoWait));
    let begin = [(0, BEGIN), (0, Update(Account, Key(0), 1)), (0, Savepoint)];
    let end = [(0, lock), (0, RollbackToSavepoint), (1, probe), (0, Commit)];
    build_schedule(RepeatableRead, &[&begin[..], &end].concat())
}

pub fn read_during_commit() -> Schedule {
    let steps = [(0, BEGIN), (0, Update(Account, Key(0), 1)), (0, Update(Account, Key(202), 1))];
    let reads = [0, 202].map(|key| Select(Account, Key(key), Lock::None)).into();
    let fault =
        CommitFault { point: FaultPoint::BranchCommit, is_after_execution: false, cuts_connection: false, reads };
    Schedule { commit_fault: Some(fault), ..build_schedule(RepeatableRead, &steps) }
}

fn read_late_branch_at_chosen_level() -> Schedule {
    let (begin, read) = (Begin(model::Begin::WithIsolation(ReadCommitted)), Select(Account, Key(202), Lock::None));
    let (first_write, other_write) = (Update(Account, Key(0), 1), Update(Account, Key(202), 1));
    build_schedule(RepeatableRead, &[(0, begin), (0, first_write), (0, read), (1, other_write), (0, read), (0, Commit)])
}

fn roll_back_late_branch() -> Schedule {
    let (kept, undone) = (Update(Account, Key(0), 1), Update(Account, All, 2));
    let steps = [(0, BEGIN), (0, kept), (0, Savepoint), (0, undone), (0, RollbackToSavepoint), (0, Commit)];
    build_schedule(RepeatableRead, &steps)
}

fn skew_writes() -> Schedule {
    let reads = [(0, BEGIN), (1, BEGIN), (0, Sum(Account)), (1, Sum(Account))];
    let writes = [(0, Update(Account, Key(0), 1)), (1, Update(Account, Key(303), 1)), (0, Commit), (1, Commit)];
    build_schedule(Isolation::Serializable, &[reads, writes].concat())
}
