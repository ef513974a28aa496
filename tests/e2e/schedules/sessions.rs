//! The sessions of one side, and whether each statement has finished or waits for a lock.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use mysql_async::OptsBuilder;
use shardcat_testbed::Flavor;
use shardcat_tests::{Answer, Client, TEST_TIMEOUT, install};

pub const DEADLOCK: u16 = 1213;
const POLL_INTERVAL: Duration = Duration::from_millis(3);

#[derive(Clone, Debug, PartialEq)]
pub enum Status {
    Idle,
    /// Sent and not answered. After [`Sessions::wait_until_quiescent`], it waits for a lock.
    Pending,
    Answered(Answer),
}

impl Status {
    pub fn get_error_code(&self) -> Option<u16> {
        match self {
            Self::Answered(answer) => answer.error.as_ref().map(|error| error.code),
            _ => None,
        }
    }
}

#[derive(Clone, Copy)]
pub enum LockState {
    Granted,
    Waiting,
}

pub struct Sessions {
    pub statuses: Vec<Status>,
    requests: Vec<Sender<String>>,
    answers: Receiver<(usize, Answer)>,
    connection_ids: Vec<u32>,
    opts: OptsBuilder,
    /// A direct connection to each server that the sessions' statements run on.
    monitors: Vec<Client>,
}

impl Sessions {
    pub fn open(opts: OptsBuilder, servers: Vec<OptsBuilder>, count: usize) -> Self {
        let (answer_sender, answers) = channel();
        let (mut requests, mut connection_ids) = (Vec::new(), Vec::new());
        for session in 0..count {
            let (mut client, answer_sender) = (Client::connect(opts.clone()), answer_sender.clone());
            let (request_sender, request_receiver) = channel::<String>();
            requests.push(request_sender);
            connection_ids.push(client.driver().id());
            std::thread::spawn(move || {
                request_receiver.iter().try_for_each(|sql| answer_sender.send((session, client.ask(sql))).ok())
            });
        }
        let monitors = servers.into_iter().map(Client::connect).collect();
        Self { statuses: vec![Status::Idle; count], requests, answers, connection_ids, opts, monitors }
    }

    pub fn send(&mut self, session: usize, sql: impl ToString) {
        self.statuses[session] = Status::Pending;
        self.requests[session].send(sql.to_string()).expect("the session's thread has ended");
    }

    pub fn is_pending(&self, session: usize) -> bool {
        self.statuses[session] == Status::Pending
    }

    pub fn count_pending(&self) -> usize {
        self.statuses.iter().filter(|status| **status == Status::Pending).count()
    }

    /// Records an answer, if one arrives within [`POLL_INTERVAL`].
    pub fn poll_answer(&mut self) -> bool {
        let received = self.answers.recv_timeout(POLL_INTERVAL);
        received.map(|(session, answer)| self.statuses[session] = Status::Answered(answer)).is_ok()
    }

    /// Waits for the answer to a statement that no other session blocks.
    pub fn wait_for_answer(&mut self, session: usize) -> Answer {
        loop {
            if let Status::Answered(answer) = self.statuses[session].clone() {
                self.statuses[session] = Status::Idle;
                return answer;
            }
            let (session, answer) = self.answers.recv_timeout(TEST_TIMEOUT).expect("a session's answer");
            self.statuses[session] = Status::Answered(answer);
        }
    }

    pub fn query(&mut self, session: usize, sql: impl ToString) -> Answer {
        self.send(session, sql);
        self.wait_for_answer(session)
    }

    /// Returns when the servers show a lock wait for every statement that has not been answered.
    ///
    /// `open_transactions` says which sessions are in a transaction. Unless one of those is idle, statements can only
    /// be waiting for each other, so this also waits for deadlock detection. It returns false on timeout.
    pub fn wait_until_quiescent(&mut self, open_transactions: &[bool]) -> bool {
        let (deadline, mut previous_waiters) = (Instant::now() + TEST_TIMEOUT / 2, Vec::new());
        while self.count_pending() > 0 {
            if self.poll_answer() {
                previous_waiters.clear();
                continue;
            }
            let holds_locks = |(status, is_open): (&Status, &bool)| {
                *is_open && *status != Status::Pending && status.get_error_code() != Some(DEADLOCK)
            };
            if self.statuses.iter().zip(open_transactions).any(holds_locks) {
                // The servers are read at different times, so a wait counts only when it is seen twice.
                let waiters = self.list_transactions(LockState::Waiting);
                if waiters.len() >= self.count_pending() && waiters == previous_waiters {
                    break;
                }
                previous_waiters = waiters;
            }
            if Instant::now() > deadline {
                return false;
            }
        }
        true
    }

    /// Identifies the servers' transactions that have a lock in this state.
    pub fn list_transactions(&mut self, state: LockState) -> Vec<String> {
        let mut transactions = Vec::new();
        for (server, monitor) in self.monitors.iter_mut().enumerate() {
            let ids = match install().flavor {
                Flavor::MariaDb => list_mariadb_transactions(monitor, state),
                Flavor::MySql => list_mysql_transactions(monitor, state),
            };
            transactions.extend(ids.iter().map(|id| format!("transaction {id} on server {server}")));
        }
        transactions
    }

    /// Interrupts the session's statement, if it has one, and returns its status.
    pub fn cancel(&mut self, session: usize) -> Status {
        while self.is_pending(session) {
            Client::connect(self.opts.clone()).run(format!("KILL QUERY {}", self.connection_ids[session]));
            // A KILL that arrives between two attempts of a statement has no effect.
            (0..100).find(|_| self.poll_answer());
        }
        std::mem::replace(&mut self.statuses[session], Status::Idle)
    }

    pub fn roll_back_all(&mut self) {
        let sessions = 0..self.statuses.len();
        sessions.clone().for_each(|session| drop(self.cancel(session)));
        sessions.for_each(|session| drop(self.query(session, "ROLLBACK")));
    }
}

/// The InnoDB monitor's output is current, whereas `information_schema.innodb_trx` is cached for as long as it is polled.
fn list_mariadb_transactions(monitor: &mut Client, state: LockState) -> Vec<String> {
    let output = monitor.rows("SHOW ENGINE INNODB STATUS").remove(0).remove(2);
    let (_, section) = output.split_once("\nTRANSACTIONS\n").expect("a section on transactions");
    let entries = section.split("\n---TRANSACTION ").skip(1).filter(|entry| match state {
        LockState::Granted => entry.contains("undo log entries") || !entry.contains(" 0 row lock(s)"),
        LockState::Waiting => entry.contains("TRX HAS BEEN WAITING"),
    });
    entries.filter_map(|entry| Some(entry.split_once(", ACTIVE")?.0.to_owned())).collect()
}

/// MySQL's InnoDB monitor omits a transaction that has only shared locks.
fn list_mysql_transactions(monitor: &mut Client, state: LockState) -> Vec<String> {
    let status = match state {
        LockState::Granted => "GRANTED",
        LockState::Waiting => "WAITING",
    };
    monitor.column(format!(
        "SELECT DISTINCT engine_transaction_id FROM performance_schema.data_locks WHERE lock_status = '{status}' ORDER BY 1"
    ))
}
