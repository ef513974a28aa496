//! What happened when a schedule ran.

use std::fmt;

use shardcat_tests::Answer;

use super::model::{Isolation, Statement};

/// A statement that was sent to both sides.
#[derive(Debug)]
pub struct Event {
    pub session: usize,
    pub statement: Statement,
    pub isolation: Isolation,
    /// The index of its transaction's first event. An autocommit statement has its own index.
    pub transaction: usize,
    pub is_autocommit: bool,
    /// The index of the event during which the plain server answered, and the answer.
    pub completion: Option<(usize, Answer)>,
}

/// A permitted difference, after which the two sides have other states and the rest of a schedule cannot be compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Excuse {
    /// The proxy waited for, skipped or timed out on a lock that one server did not, or had a deadlock of its own.
    ExtraLocking,
    /// One server had a deadlock, or a second blocked statement. The outcome depends on the order in which the plan of
    /// the first took its locks, and on the choice of a victim.
    LockOrder,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Symptom {
    /// The event with this index has another result.
    WrongResult(usize),
    /// One server makes the event with this index wait, or fail for a lock, and the proxy does not.
    MissingLock(usize),
    /// The reads during a stopped commit are consistent one by one, and a later one has the older state.
    NonMonotonicReads,
    WrongContents,
    /// A statement hangs, a lock is left, or a commit is not atomic.
    ProtocolViolation,
}

#[derive(Debug)]
pub enum Outcome {
    Completed,
    Excused(Excuse),
    Different(Symptom, String),
}

#[derive(Debug)]
pub struct History {
    pub events: Vec<Event>,
    pub outcome: Outcome,
}

impl History {
    /// The events that ended in a later step than the one that sent them.
    pub fn count_resumed(&self) -> usize {
        let is_resumed = |(index, event): &(usize, &Event)| event.completion.as_ref().is_some_and(|it| it.0 > *index);
        self.events.iter().enumerate().filter(is_resumed).count()
    }
}

impl fmt::Display for History {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (index, event) in self.events.iter().enumerate() {
            write!(f, "{index:3}  session {} ({:?}): {}  -- ", event.session, event.isolation, event.statement)?;
            let Some((end, answer)) = &event.completion else {
                writeln!(f, "blocked")?;
                continue;
            };
            if *end > index {
                write!(f, "blocked until step {end}, then ")?;
            }
            match answer.clone().into_result() {
                Ok(reply) if reply.columns.is_empty() => writeln!(f, "{} affected", reply.affected_rows),
                Ok(reply) => {
                    writeln!(f, "[{}]", Vec::from_iter(reply.text().iter().map(|row| row.join(" "))).join(", "))
                }
                Err(error) => writeln!(f, "error {}", error.code),
            }?;
        }
        match &self.outcome {
            Outcome::Different(symptom, description) => writeln!(f, "{symptom:?}: {description}"),
            outcome => writeln!(f, "{outcome:?}"),
        }
    }
}
