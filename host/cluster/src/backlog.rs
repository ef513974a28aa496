//! When a shared connection's replies are worth collecting before its worker wakes.
//!
//! A server sends each reply by itself, and a wake-up for each costs as much as the rest of a read. While reads queue
//! at the server, it has work for the time that the worker sleeps, so collecting costs them no throughput.

use std::time::Duration;

const LEAST_QUEUE: usize = 8;
const MOST_COLLECTED: usize = 32;

pub(crate) struct Backlog {
    /// In bytes. Taking every reply to be this small keeps the worker from waiting for more than will come.
    smallest: usize,
    fastest: Duration,
    latest: Duration,
}

impl Backlog {
    pub fn new() -> Self {
        Self { smallest: usize::MAX, fastest: Duration::MAX, latest: Duration::ZERO }
    }

    pub fn note_reply(&mut self, bytes: usize, took: Duration) {
        *self = Self { smallest: self.smallest.min(bytes), fastest: self.fastest.min(took), latest: took };
    }

    /// The bytes to wait for: at most half of the awaited replies.
    pub fn worth_waking_for(&self, awaited: usize) -> u16 {
        // Reads that are only on their way to a distant server are no queue.
        if awaited < LEAST_QUEUE || self.latest / 2 < self.fastest {
            return 1;
        }
        // Each change is a system call, so it goes in steps.
        let replies = MOST_COLLECTED.min(1 << (awaited / 2).ilog2());
        (replies * self.smallest).try_into().unwrap_or(u16::MAX)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_queue_at_the_server_is_collected() {
        let mut backlog = Backlog::new();
        assert_eq!(backlog.worth_waking_for(100), 1);
        backlog.note_reply(100, Duration::from_millis(2));
        backlog.note_reply(900, Duration::from_millis(3));
        assert_eq!(backlog.worth_waking_for(100), 1);
        backlog.note_reply(900, Duration::from_millis(5));
        assert_eq!([0, 7, 8, 31, 256].map(|awaited| backlog.worth_waking_for(awaited)), [1, 1, 400, 800, 3200]);
    }
}
