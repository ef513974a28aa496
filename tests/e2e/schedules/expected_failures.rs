//! The isolation faults that the proxy is known to have. Fix one, delete its entry, and the generator checks its form.
//!
//! An entry excuses a schedule only after the schedule has run and differed, and only if its history has the entry's
//! cause. Its `example` must still differ, and stays as a regression test when the entry is deleted.

use super::anomalies;
use super::history::{Event, History, Outcome, Symptom};
use super::model::Filter::Key;
use super::model::Isolation::RepeatableRead;
use super::model::Statement::*;
use super::model::Table::*;
use super::model::{self, Isolation, Lock, Schedule, Statement, SubqueryForm, Table};

pub struct ExpectedFailure {
    pub cause: &'static str,
    pub example: fn() -> Schedule,
    /// Whether the cause can explain this symptom after these events.
    explains: fn(&[Event], Symptom) -> bool,
}

pub const EXPECTED_FAILURES: &[ExpectedFailure] = &[
    ExpectedFailure {
        cause: "a subquery in a write takes no locks",
        example: anomalies::delete_unless_referenced,
        explains: |events, symptom| {
            let Symptom::MissingLock(index) = symptom else { return false };
            list_conflicts(events, index).any(|(first, second)| {
                get_subquery_table(first).is_some_and(|table| second.statement.list_tables().contains(&table))
            })
        },
    },
    ExpectedFailure {
        cause: "a subquery in a write reads a snapshot, not the latest rows",
        example: anomalies::sum_after_concurrent_insert,
        explains: |events, symptom| {
            list_concurrent_pairs(events).any(|(write, other)| {
                get_subquery_table(write).is_some_and(|table| other.statement.get_written_table() == Some(table))
                    && shows_table(events, symptom, write.statement.list_tables()[0])
            })
        },
    },
    ExpectedFailure {
        cause: "LIMIT with SKIP LOCKED locks a row on every shard",
        example: anomalies::dequeue_twice,
        explains: |events, symptom| {
            let Symptom::WrongResult(index) = symptom else { return false };
            list_conflicts(events, index).any(|(first, second)| {
                matches!((first.statement, second.statement), (Dequeue(a), Dequeue(b)) if a == b && a.is_sharded())
            })
        },
    },
    ExpectedFailure {
        cause: "a statement that waits for a row misses it when it changes shard",
        example: anomalies::update_moving_row,
        explains: |events, symptom| {
            let Symptom::WrongResult(index) = symptom else { return false };
            index + 1 < events.len() && is_concurrent_with_move(events, index)
        },
    },
    ExpectedFailure {
        cause: "a snapshot shows a row twice after it has changed shard and been written",
        example: anomalies::read_moved_row,
        explains: |events, symptom| {
            let Symptom::WrongResult(index) = symptom else { return false };
            is_snapshot_read(&events[index])
                && is_concurrent_with_move(events, index)
                && list_transaction(events, index).any(|event| event.statement.get_written_table() == Some(Ticket))
        },
    },
    ExpectedFailure {
        cause: "a locking read through a view takes no locks",
        example: anomalies::lock_through_view,
        explains: |events, symptom| {
            let is_locking = |event: &Event| matches!(event.statement, SelectView(_, lock) if lock != Lock::None);
            match symptom {
                Symptom::MissingLock(index) | Symptom::WrongResult(index) => list_conflicts(events, index)
                    .any(|(first, second)| is_locking(first) && second.statement.list_tables().contains(&Account)),
                _ => false,
            }
        },
    },
    ExpectedFailure {
        cause: "a locking join locks the local copy of a global table, not the first",
        example: anomalies::lock_global_row_in_join,
        explains: |events, symptom| {
            let (Symptom::MissingLock(index) | Symptom::WrongResult(index)) = symptom else { return false };
            list_conflicts(events, index).any(|(first, second)| {
                matches!(first.statement, Join(.., lock) if lock != Lock::None)
                    && [first, second].iter().all(|event| event.statement.list_tables().contains(&Stock))
            })
        },
    },
    ExpectedFailure {
        cause: "a plain read at SERIALIZABLE locks the local copy of a global table, not the first",
        example: anomalies::read_global_row_serializably,
        explains: |events, symptom| {
            let Symptom::MissingLock(index) = symptom else { return false };
            list_conflicts(events, index).any(|(read, other)| {
                read.isolation == Isolation::Serializable
                    && read.statement.get_read_lock() == Some(Lock::None)
                    && [read, other].iter().all(|event| event.statement.list_tables().contains(&Stock))
            })
        },
    },
    ExpectedFailure {
        cause: "a transaction takes each server's snapshot when it first reads that server",
        example: anomalies::read_second_server_late,
        explains: |events, symptom| {
            let Symptom::WrongResult(index) = symptom else { return false };
            let first_read = list_transaction(events, index)
                .find(|event| is_snapshot_read(event) || event.statement == Begin(model::Begin::WithSnapshot));
            is_snapshot_read(&events[index])
                && first_read
                    .is_some_and(|event| !std::ptr::eq(event, &events[index]) && !reads_every_server(event.statement))
        },
    },
    ExpectedFailure {
        cause: "rolling back to a savepoint that precedes a branch's first statement releases the branch's locks",
        example: anomalies::roll_back_locking_read,
        explains: |events, symptom| {
            let Symptom::MissingLock(index) = symptom else { return false };
            let is_undone = |event: &Event| {
                let later = list_transaction(events, event.transaction).skip_while(|it| !std::ptr::eq(*it, event));
                let mut earlier =
                    list_transaction(events, event.transaction).take_while(|it| !std::ptr::eq(*it, event));
                // The proxy undoes a failed write with a savepoint of its own.
                event.completion.as_ref().is_some_and(|(_, answer)| answer.error.is_some())
                    || (earlier.any(|it| it.statement == Savepoint) && { later }
                        .any(|it| it.statement == RollbackToSavepoint))
            };
            list_conflicts(events, index).any(|(holder, waiter)| {
                holder.session != events[index].session && is_undone(holder) && share_table(holder, waiter)
            })
        },
    },
    ExpectedFailure {
        cause: "a read of one shard does not wait for a commit that is visible on another",
        example: anomalies::read_during_commit,
        explains: |_, symptom| symptom == Symptom::NonMonotonicReads,
    },
];

pub fn find_expected_failure(history: &History) -> Option<&'static ExpectedFailure> {
    EXPECTED_FAILURES.iter().find(|failure| failure.covers(history))
}

impl ExpectedFailure {
    pub fn covers(&self, history: &History) -> bool {
        matches!(history.outcome, Outcome::Different(symptom, _) if (self.explains)(&history.events, symptom))
    }
}

/// The events of the transaction that the event at `index` is in.
fn list_transaction(events: &[Event], index: usize) -> impl Iterator<Item = &Event> {
    events.iter().filter(move |event| event.transaction == events[index].transaction)
}

/// Whether the two events' transactions were open at the same time.
fn are_concurrent(events: &[Event], first: &Event, second: &Event) -> bool {
    let get_end = |member: &Event| match list_transaction(events, member.transaction).last() {
        Some(Event { completion: Some((end, _)), statement, is_autocommit, .. })
            if *is_autocommit || statement.ends_transaction() =>
        {
            *end
        }
        _ => events.len(),
    };
    first.session != second.session && first.transaction <= get_end(second) && second.transaction <= get_end(first)
}

fn list_concurrent_pairs(events: &[Event]) -> impl Iterator<Item = (&Event, &Event)> {
    let pairs = events.iter().flat_map(|first| events.iter().map(move |second| (first, second)));
    pairs.filter(|(first, second)| are_concurrent(events, first, second))
}

/// The concurrent pairs, in both orders, that have the event at `index`.
fn list_conflicts(events: &[Event], index: usize) -> impl Iterator<Item = (&Event, &Event)> {
    let is_subject = move |event| std::ptr::eq(event, &events[index]);
    list_concurrent_pairs(events).filter(move |&(first, second)| is_subject(first) || is_subject(second))
}

fn is_concurrent_with_move(events: &[Event], index: usize) -> bool {
    events[index].statement.list_tables().contains(&Ticket)
        && events
            .iter()
            .any(|it| matches!(it.statement, ChangeKey(Ticket, ..)) && are_concurrent(events, it, &events[index]))
}

/// Whether wrong rows in `table` could give this symptom.
fn shows_table(events: &[Event], symptom: Symptom, table: Table) -> bool {
    match symptom {
        Symptom::WrongResult(index) | Symptom::MissingLock(index) => {
            events[index].statement.list_tables().contains(&table)
        }
        other => other == Symptom::WrongContents,
    }
}

fn get_subquery_table(event: &Event) -> Option<Table> {
    match event.statement {
        WriteWithSubquery(form, .., table) if form != SubqueryForm::InsertCopy => Some(table),
        _ => None,
    }
}

fn is_snapshot_read(event: &Event) -> bool {
    event.isolation == RepeatableRead && !event.is_autocommit && event.statement.get_read_lock() == Some(Lock::None)
}

fn reads_every_server(statement: Statement) -> bool {
    match statement {
        Select(table, Key(_), _) | Join(table, _, Key(_), _) => table == Ticket,
        SelectView(Key(_), _) => false,
        Begin(_) => true,
        _ => statement.list_tables().iter().any(|table| table.is_sharded()),
    }
}

fn share_table(first: &Event, second: &Event) -> bool {
    first.statement.list_tables().iter().any(|table| second.statement.list_tables().contains(table))
}
