//! Keeps readers from taking snapshots while a commit is visible on some of their groups and not yet on the others.
//!
//! Readers and commits take turns. A turn lets in everyone who is waiting on that side, so neither side starves.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use shardcat_config::GroupId;
use tokio::sync::oneshot;
use tokio::time::timeout;

/// After this a commit goes ahead, and the readers that it would tear lose their passes.
const COMMIT_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Gate(Mutex<Queue>);

#[derive(Default)]
struct Queue {
    tickets: u64,
    inside: Vec<Party>,
    /// In order of arrival.
    waiting: Vec<(Party, oneshot::Sender<()>)>,
}

struct Party {
    ticket: u64,
    commits: bool,
    /// A reader lists a group once for each snapshot that it takes there.
    groups: Vec<GroupId>,
}

/// A place inside the gate, or in its queue.
pub struct Pass {
    gate: Arc<Gate>,
    ticket: u64,
}

impl Party {
    fn excludes(&self, other: &Self) -> bool {
        let (commit, reader) = if self.commits { (self, other) } else { (other, self) };
        self.commits != other.commits && reader.groups.iter().filter(|group| commit.groups.contains(group)).count() > 1
    }
}

impl Gate {
    pub async fn commit(self: &Arc<Self>, groups: Vec<GroupId>) -> Pass {
        let (pass, turn) = self.arrive(true, groups);
        if let Some(turn) = turn
            && timeout(COMMIT_PATIENCE, turn).await.is_err()
        {
            self.queue().break_in(pass.ticket);
        }
        pass
    }

    /// It waits for as long as the commits before it take, so the caller bounds it.
    pub async fn read(self: &Arc<Self>, snapshots: Vec<GroupId>) -> Pass {
        let (pass, turn) = self.arrive(false, snapshots);
        if let Some(turn) = turn {
            // The sender goes only with the pass.
            let _ = turn.await;
        }
        pass
    }

    fn arrive(self: &Arc<Self>, commits: bool, groups: Vec<GroupId>) -> (Pass, Option<oneshot::Receiver<()>>) {
        let mut queue = self.queue();
        queue.tickets += 1;
        let party = Party { ticket: queue.tickets, commits, groups };
        let pass = Pass { gate: self.clone(), ticket: party.ticket };
        if !queue.inside.iter().chain(queue.waiting.iter().map(|(party, _)| party)).any(|other| other.excludes(&party))
        {
            queue.inside.push(party);
            return (pass, None);
        }
        let (sender, turn) = oneshot::channel();
        queue.waiting.push((party, sender));
        (pass, Some(turn))
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Queue {
    fn admit(&mut self) {
        // For each side, the first ticket let in now. Those behind it on its side share its place in the queue.
        let mut leaders = [None; 2];
        for (party, turn) in std::mem::take(&mut self.waiting) {
            let leader = &mut leaders[usize::from(party.commits)];
            let place = leader.unwrap_or(party.ticket);
            let ahead = self.waiting.iter().map(|(party, _)| party).take_while(|other| other.ticket < place);
            if self.inside.iter().chain(ahead).any(|other| other.excludes(&party)) {
                self.waiting.push((party, turn));
            } else {
                *leader = Some(place);
                self.inside.push(party);
                let _ = turn.send(());
            }
        }
    }

    fn break_in(&mut self, ticket: u64) {
        if let Some(position) = self.waiting.iter().position(|(party, _)| party.ticket == ticket) {
            let (commit, _) = self.waiting.remove(position);
            self.inside.retain(|other| !other.excludes(&commit));
            self.inside.push(commit);
            self.admit();
        }
    }
}

impl Pass {
    /// False if a commit has stopped waiting for this reader.
    pub fn is_valid(&self) -> bool {
        self.gate.queue().inside.iter().any(|party| party.ticket == self.ticket)
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        let mut queue = self.gate.queue();
        queue.inside.retain(|party| party.ticket != self.ticket);
        queue.waiting.retain(|(party, _)| party.ticket != self.ticket);
        queue.admit();
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn arrive(gate: &Arc<Gate>, commits: bool, groups: &[GroupId]) -> Pass {
        gate.arrive(commits, groups.to_vec()).0
    }

    #[test]
    fn only_a_commit_that_could_tear_a_read_delays_it() {
        let gate = Arc::default();
        let _commits = [arrive(&gate, true, &[0, 1]), arrive(&gate, true, &[3])];
        assert!(arrive(&gate, false, &[1, 2, 3]).is_valid());
        assert!(!arrive(&gate, false, &[0, 1, 2]).is_valid());
        assert!(!arrive(&gate, false, &[3, 3]).is_valid());
    }

    #[test]
    fn sides_take_turns_in_batches() {
        let gate = Arc::default();
        let first = arrive(&gate, true, &[0, 1]);
        let queued = [false, true, false, true].map(|commits| arrive(&gate, commits, &[0, 1]));
        drop(first);
        assert_eq!(queued.each_ref().map(Pass::is_valid), [true, false, true, false]);
        let late = arrive(&gate, false, &[0, 1]);
        let [reader, commit, other_reader, other_commit] = queued;
        drop((reader, other_reader));
        assert!(commit.is_valid() && other_commit.is_valid() && !late.is_valid());
    }

    #[test]
    fn a_commit_that_stops_waiting_voids_the_reader() {
        let gate = Arc::default();
        let (reader, commit) = (arrive(&gate, false, &[0, 1]), arrive(&gate, true, &[0, 1]));
        gate.queue().break_in(commit.ticket);
        assert!(commit.is_valid() && !reader.is_valid());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn rivals_are_never_inside_together_and_someone_always_is(
            steps in proptest::collection::vec((any::<bool>(), proptest::collection::vec(0..4usize, 1..4), 0..12usize), 1..60),
        ) {
            let (gate, mut passes) = (Arc::default(), Vec::new());
            for (commits, groups, leaving) in steps {
                passes.push(arrive(&gate, commits, &groups));
                if leaving < passes.len() {
                    passes.remove(leaving);
                }
                let queue = gate.queue();
                prop_assert!(queue.inside.iter().all(|one| !queue.inside.iter().any(|other| one.excludes(other))));
                prop_assert!(queue.waiting.is_empty() || !queue.inside.is_empty());
            }
        }
    }
}
