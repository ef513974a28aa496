//! Makes schedules from seeds.

use std::collections::VecDeque;

use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};

use super::anomalies::ANOMALIES;
use super::model::*;

/// The kind of statement that most of a schedule consists of. An even mix seldom has the three or four statements on
/// one row that an anomaly needs.
#[derive(Clone, Copy)]
enum Focus {
    Snapshots,
    Queue,
    RowMoves,
    Subqueries,
    LockingReads,
}

struct Generator {
    focus: Option<Focus>,
    random: StdRng,
    /// Few tables and keys, so that sessions conflict.
    tables: Vec<Table>,
    keys: Vec<u32>,
}

/// Two or three sessions that each run transactions and autocommit statements.
pub fn generate_interleaving(seed: u64) -> Schedule {
    let mut generator = Generator::new(seed, &Table::ALL);
    if seed % 5 == 4 {
        return generator.mutate(ANOMALIES[seed as usize / 5 % ANOMALIES.len()]());
    }
    // Most sessions have the seed's level. Consecutive seeds cover the levels and the focuses.
    let mut seed_level = Isolation::ALL[seed as usize % 4];
    let focuses = [Focus::Snapshots, Focus::Queue, Focus::RowMoves, Focus::Subqueries, Focus::LockingReads];
    generator.focus = focuses.get(seed as usize / 4 % 9).copied();
    match generator.focus {
        Some(Focus::RowMoves) => {
            generator.tables = vec![Table::Ticket, Table::Account];
            generator.keys = vec![generator.choose(&INITIAL_KEYS)];
            seed_level = if seed_level == Isolation::Serializable { Isolation::RepeatableRead } else { seed_level };
        }
        Some(Focus::Snapshots) => {
            generator.tables = vec![Table::Account, Table::Note];
            generator.keys = vec![0, 202, 303];
            seed_level = if seed_level == Isolation::ReadCommitted { seed_level } else { Isolation::RepeatableRead };
        }
        Some(Focus::LockingReads) => generator.tables = vec![Table::Account, Table::Stock],
        _ => {}
    }
    let session_count = generator.random.random_range(2..=3);
    let mut isolation_levels = Vec::new();
    let mut scripts = Vec::new();
    for session in 0..session_count {
        let is_mixed = generator.random.random_ratio(1, 5);
        isolation_levels.push(if is_mixed { generator.choose(&Isolation::ALL) } else { seed_level });
        scripts.push((session, generator.generate_script()));
    }
    let mut steps = Vec::new();
    while !scripts.is_empty() {
        let index = generator.random.random_range(0..scripts.len());
        let (session, script) = &mut scripts[index];
        match script.pop_front() {
            Some(statement) => steps.push(Step { session: *session, statement }),
            None => drop(scripts.remove(index)),
        }
    }
    Schedule { isolation_levels, steps, commit_fault: None }
}

/// A transaction that writes several servers, and a reader that runs while its commit is stopped part-way.
pub fn generate_commit_fault(seed: u64) -> Schedule {
    use FaultPoint::*;
    use Statement::{Join, Select, Sum, Update};
    let mut generator = Generator::new(seed, &[Table::Stock, Table::Note, Table::Ticket]);
    generator.tables[0] = Table::Account;
    // Consecutive seeds cover every combination of these three.
    let point = [Decision, Prepare, CommitPoint, BranchCommit, Snapshot][seed as usize % 5];
    let (is_after_execution, cuts_connection) = (seed & 1 != 0, seed & 2 != 0 && point != Snapshot);

    let mut writes: Vec<_> = (0..generator.random.random_range(0..3)).map(|_| generator.generate_write()).collect();
    let (first_key, second_key) = generator.choose(&[(0, 202), (101, 303), (202, 303), (303, 0), (206, 101)]);
    writes.splice(..0, [first_key, second_key].map(|key| Update(Table::Account, Filter::Key(key), 1000)));
    if generator.random.random() {
        writes.insert(generator.random.random_range(0..2), Sum(Table::Account));
    }
    let writer = [Statement::Begin(Begin::Plain)].into_iter().chain(writes);
    let mut steps: Vec<_> = writer.map(|statement| Step { session: 0, statement }).collect();

    let reader_level = generator.choose(&[Isolation::ReadCommitted, Isolation::RepeatableRead]);
    let reader_steps: &[Statement] = match generator.random.random_range(0..4) {
        0 => &[Statement::Begin(Begin::Plain)],
        1 => &[Statement::Begin(Begin::Plain), Update(Table::Payment, Filter::All, 1)],
        _ => &[],
    };
    steps.extend(reader_steps.iter().map(|&statement| Step { session: 1, statement }));
    let reads = match generator.random.random_range(0..8) {
        0 | 7 if point != Snapshot => {
            [first_key, second_key].map(|key| Select(Table::Account, Filter::Key(key), Lock::None)).into()
        }
        1 | 2 => vec![Join(Table::Account, generator.choose_table(), Filter::All, Lock::None)],
        3 | 4 => vec![Sum(Table::Account)],
        _ => vec![Select(Table::Account, Filter::All, Lock::None)],
    };
    Schedule {
        isolation_levels: vec![generator.choose(&Isolation::ALL), reader_level],
        steps,
        commit_fault: Some(CommitFault { point, is_after_execution, cuts_connection, reads }),
    }
}

impl Generator {
    fn new(seed: u64, candidate_tables: &[Table]) -> Self {
        let mut random = StdRng::seed_from_u64(seed);
        let (mut tables, mut keys) = (candidate_tables.to_vec(), KEYS.to_vec());
        tables.shuffle(&mut random);
        tables.truncate(2);
        keys.shuffle(&mut random);
        keys.truncate(random.random_range(3..=5));
        Self { focus: None, random, tables, keys }
    }

    fn choose<T: Copy>(&mut self, options: &[T]) -> T {
        *options.choose(&mut self.random).expect("at least one option")
    }

    fn choose_table(&mut self) -> Table {
        self.tables[usize::from(self.random.random_ratio(1, 3))]
    }

    fn choose_table_pair(&mut self) -> (Table, Table) {
        let first = usize::from(self.random.random::<bool>());
        (self.tables[first], self.tables[1 - first])
    }

    fn choose_key(&mut self) -> u32 {
        self.keys[self.random.random_range(0..self.keys.len())]
    }

    fn choose_filter(&mut self) -> Filter {
        let key = Filter::Key(self.choose_key());
        self.choose(&[key, key, key, key, Filter::EvenValue, Filter::All])
    }

    /// Inserts statements, swaps steps of different sessions, and may change the sessions' levels.
    fn mutate(&mut self, mut schedule: Schedule) -> Schedule {
        if schedule.commit_fault.take().is_some() {
            schedule.steps.push(Step { session: 0, statement: Statement::Commit });
        }
        self.tables = [schedule.list_tables(), vec![Table::Note]].concat();
        for _ in 0..self.random.random_range(1..=4) {
            let step = Step { session: self.random.random_range(0..2), statement: self.generate_statement() };
            schedule.steps.insert(self.random.random_range(0..=schedule.steps.len()), step);
        }
        let index = self.random.random_range(1..schedule.steps.len());
        if schedule.steps[index - 1].session != schedule.steps[index].session {
            schedule.steps.swap(index - 1, index);
        }
        for level in &mut schedule.isolation_levels {
            *level = if self.random.random_ratio(1, 4) { self.choose(&Isolation::ALL) } else { *level };
        }
        schedule
    }

    fn generate_script(&mut self) -> VecDeque<Statement> {
        let mut script = VecDeque::new();
        while script.len() < 6 {
            if self.random.random_ratio(1, 3) {
                script.push_back(self.generate_statement());
            } else {
                script.extend(self.generate_transaction());
            }
        }
        script
    }

    fn generate_transaction(&mut self) -> Vec<Statement> {
        let with_isolation = Begin::WithIsolation(self.choose(&Isolation::ALL));
        let begin =
            self.choose(&[Begin::Plain, Begin::Plain, Begin::WithSnapshot, Begin::DisableAutocommit, with_isolation]);
        let mut statements: Vec<_> = (0..self.random.random_range(2..=5)).map(|_| self.generate_statement()).collect();
        if self.random.random_ratio(1, 4) {
            let start = self.random.random_range(0..statements.len());
            statements.insert(self.random.random_range(start + 1..=statements.len()), Statement::RollbackToSavepoint);
            statements.insert(start, Statement::Savepoint);
        }
        statements.insert(0, Statement::Begin(begin));
        statements.push(if self.random.random_ratio(1, 4) { Statement::Rollback } else { Statement::Commit });
        statements.extend((begin == Begin::DisableAutocommit).then_some(Statement::EnableAutocommit));
        statements
    }

    fn generate_focused_statement(&mut self, focus: Focus) -> Statement {
        use Statement::*;
        let (table, other_table, key) = (self.tables[0], self.tables[1], self.choose_key());
        let (point, lock) = (Filter::Key(key), self.choose(&[Lock::Shared, Lock::Exclusive]));
        let (read, update) = (Select(table, point, Lock::None), Update(table, point, 1));
        let options: &[Statement] = match focus {
            Focus::Snapshots => &[read, read, read, read, Sum(table), update, Update(table, Filter::All, 1)],
            Focus::Queue => &[Dequeue(table), Dequeue(table), Delete(table, point)],
            Focus::RowMoves => {
                let change = ChangeKey(table, key, self.choose(&KEYS));
                &[change, change, update, update, Sum(table), Sum(table), Select(table, point, lock)]
            }
            Focus::Subqueries => {
                let write = self.generate_write_with_subquery(other_table, table);
                &[write, write, Sum(table), Upsert(table, key), Update(table, Filter::All, 1)]
            }
            Focus::LockingReads => {
                let (join, linked) = (Join(table, other_table, point, lock), Filter::Key(get_link(key)));
                let linked_read = Select(other_table, linked, self.choose(&[Lock::None, Lock::Exclusive]));
                &[join, join, linked_read, linked_read, SelectView(point, lock), update]
            }
        };
        self.choose(options)
    }

    fn generate_write_with_subquery(&mut self, table: Table, source: Table) -> Statement {
        use SubqueryForm::*;
        let forms = [UpdateToSum, InsertNextNumber, InsertUnlessExists, DeleteUnlessReferenced, InsertCopy];
        Statement::WriteWithSubquery(self.choose(&forms), table, self.choose_key(), source)
    }

    fn generate_statement(&mut self) -> Statement {
        if let Some(focus) = self.focus.filter(|_| self.random.random_ratio(4, 5)) {
            return self.generate_focused_statement(focus);
        }
        match self.random.random_range(0..20) {
            0..7 => self.generate_read(Lock::None),
            7..11 => {
                let lock =
                    self.choose(&[Lock::Shared, Lock::Exclusive, Lock::Exclusive, Lock::NoWait, Lock::SkipLocked]);
                self.generate_read(lock)
            }
            11..19 => self.generate_write(),
            _ => {
                let (table, source) = self.choose_table_pair();
                self.generate_write_with_subquery(table, source)
            }
        }
    }

    fn generate_read(&mut self, lock: Lock) -> Statement {
        let (table, key) = (self.choose_table(), Filter::Key(self.choose_key()));
        let filter = if lock == Lock::None {
            self.choose(&[key, key, Filter::EvenValue, Filter::All])
        } else {
            self.choose_filter()
        };
        match (lock, self.random.random_range(0..6)) {
            // Which locks a failed scan leaves behind depends on its plan.
            (Lock::NoWait, _) => Statement::Select(table, key, lock),
            (Lock::SkipLocked, 0..2) => Statement::Dequeue(table),
            (Lock::SkipLocked, _) => Statement::Select(table, filter, lock),
            (Lock::None, 0) => Statement::Sum(table),
            (_, 1) => {
                let (left, right) = self.choose_table_pair();
                // Which rows a join of whole tables locks depends on its plan.
                Statement::Join(left, right, if lock == Lock::None { filter } else { key }, lock)
            }
            (_, 2) if table == Table::Account => Statement::SelectView(filter, lock),
            _ => Statement::Select(table, filter, lock),
        }
    }

    fn generate_write(&mut self) -> Statement {
        let (table, key, other_key) = (self.choose_table(), self.choose_key(), self.choose_key());
        match self.random.random_range(0..12) {
            0 => Statement::Insert(table, key),
            1 => Statement::InsertPair(table, key.min(other_key), key.max(other_key)),
            2 => Statement::Upsert(table, key),
            3 | 4 => Statement::ChangeKey(table, key, other_key),
            5 => Statement::Delete(table, self.choose_filter()),
            _ => Statement::Update(table, self.choose_filter(), self.random.random_range(1..10)),
        }
    }
}
