//! Seeded random writes on random schemas and layouts, each compared with one plain server.
//!
//! Three sessions with different settings take turns, and so use the same pooled connections. After each statement
//! the test compares the reply and every copy of the tables that it can change. A seed ends with `VERIFY`.
//!
//! `SHARDCAT_WRITES` is the number of statements, and `SHARDCAT_SEED` the first seed. `SHARDCAT_WRITE_SCRIPT=FILE`
//! replays the script that a failure prints.

mod change;
mod expected_failures;
mod generator;
mod insert;
mod runner;
mod schema;
mod script;
mod session;
mod types;
mod write;

use std::collections::{BTreeMap, BTreeSet};

use expected_failures::{find_expected_reply, find_skipping_failure};
use generator::generate_write;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use runner::{Aspect, Replies, Runner, replay_script};
use schema::{Table, count_seeds_for_all_types, generate_tables, list_affected_tables};
use script::{Script, Step};
use session::{Settings, generate_clock};
use write::{Form, Write};

const SESSION_COUNT: usize = 3;
const WRITES_PER_SEED: usize = 300;

#[derive(Debug, Default)]
struct Tally {
    /// The statements that ran.
    write_count: usize,
    changing_count: usize,
    /// Both sides gave an error.
    error_count: usize,
    refusal_count: usize,
    /// For each expected failure, the statements that were skipped, or whose replies were allowed to differ.
    expected_failure_counts: BTreeMap<&'static str, usize>,
    /// Among the statements that changed rows.
    forms: BTreeSet<Form>,
    types: BTreeSet<&'static str>,
}

/// One seed's run. A method's error describes how the two sides differ.
struct Case<'a> {
    random: StdRng,
    tables: &'a [Table],
    runner: Runner,
    settings: [Settings; SESSION_COUNT],
    next_id: usize,
    tally: &'a mut Tally,
}

impl Case<'_> {
    fn run_all(&mut self) -> Result<(), String> {
        for table in self.tables {
            self.run_statement(0, &table.format_definition())?;
        }
        for session in 0..SESSION_COUNT {
            let clock = generate_clock(&mut self.random);
            self.run_statement(session, &clock)?;
        }
        let end = self.tally.write_count + WRITES_PER_SEED;
        while self.tally.write_count < end {
            let session = self.random.random_range(0..SESSION_COUNT);
            self.run_turn(session)?;
        }
        // VERIFY cannot place a child row whose parent is gone.
        self.run_statement(0, "DELETE FROM item WHERE owner NOT IN (SELECT id FROM purchase)")?;
        self.runner.compare_all_tables().or_else(|| self.runner.verify_placement()).map_or(Ok(()), Err)
    }

    /// Leaves no transaction open, so that the next session waits for no lock.
    fn run_turn(&mut self, session: usize) -> Result<(), String> {
        // Session 0 keeps the defaults, and so notices any setting that another leaves on a connection.
        if session > 0 {
            let change = self.settings[session].generate_change(&mut self.random);
            self.run_statement(session, &change)?;
        }
        if self.random.random_bool(0.2) {
            let clock = generate_clock(&mut self.random);
            self.run_statement(session, &clock)?;
        }
        let write_count = self.random.random_range(1..7);
        let begin = match self.random.random_range(0..10) {
            0..2 => "BEGIN",
            2 => "SET autocommit = 0",
            _ => return (0..write_count).try_for_each(|_| self.run_write(session)),
        };
        self.run_statement(session, begin)?;
        let mut has_savepoint = false;
        for _ in 0..write_count {
            if self.random.random_bool(0.3) {
                self.run_statement(session, "SAVEPOINT mark")?;
                has_savepoint = true;
            }
            self.run_write(session)?;
            if has_savepoint && self.random.random_bool(0.3) {
                has_savepoint = self.random.random_bool(0.8);
                self.run_statement(session, if has_savepoint { "ROLLBACK TO mark" } else { "RELEASE SAVEPOINT mark" })?;
            }
        }
        let end = if self.random.random_bool(0.7) { "COMMIT" } else { "ROLLBACK" };
        self.run_statement(session, end)?;
        if begin != "BEGIN" {
            self.run_statement(session, "SET autocommit = 1")?;
        }
        self.runner.compare_all_tables().map_or(Ok(()), Err)
    }

    /// For a statement that must succeed.
    fn run_statement(&mut self, session: usize, sql: &str) -> Result<(), String> {
        let replies = self.runner.run_step(Step { session, text: sql.to_owned() });
        let error = replies.actual.error.as_ref().map(|error| format!("the proxy gives {error}"));
        let difference = replies.list_differences().into_iter().find(|(aspect, _)| *aspect != Aspect::WarningCount);
        difference.map(|(_, text)| text).or(error).map_or(Ok(()), Err)
    }

    fn run_write(&mut self, session: usize) -> Result<(), String> {
        let reference = &mut self.runner.get_session(session).reference;
        let write =
            generate_write(&mut self.random, reference, &mut self.next_id, self.tables, &self.settings[session]);
        if let Some(name) = find_skipping_failure(&write) {
            *self.tally.expected_failure_counts.entry(name).or_default() += 1;
            return Ok(());
        }
        let replies = self.runner.run_step(Step { session, text: write.sql.clone() });
        self.check_replies(&write, &replies)?;
        let written = [write.table].into_iter().chain(write.joined_table);
        for name in written.flat_map(|table| list_affected_tables(self.tables, table)) {
            self.runner.compare_table(name).map_or(Ok(()), Err)?;
        }
        let sets_variables = [Form::GeneratedIds, Form::InsertIdChain, Form::VariableChain].map(|form| write.has(form));
        // One server leaves them undefined after an error.
        match (sets_variables.contains(&true), &replies.actual.error) {
            (false, _) => Ok(()),
            (true, None) => self.run_statement(session, "SELECT CONCAT(LAST_INSERT_ID(), ' ', @number) AS v LIMIT 1"),
            (true, Some(_)) => self.run_statement(session, "SET @number = LAST_INSERT_ID(1)"),
        }
    }

    fn check_replies(&mut self, write: &Write<'_>, replies: &Replies) -> Result<(), String> {
        let tally = &mut *self.tally;
        tally.write_count += 1;
        if replies.is_refusal() {
            println!("refused: {}\n  {:?}", write.sql, replies.actual.error);
            tally.refusal_count += 1;
            return Ok(());
        }
        if let [Some(_), Some(_)] = replies.get_error_codes() {
            tally.error_count += 1;
            if write.has(Form::ScanOrder) && replies.are_row_errors() {
                return Ok(());
            }
        } else if replies.actual.replies.iter().any(|reply| reply.affected_rows > 0 || !reply.rows.is_empty()) {
            tally.changing_count += 1;
            tally.forms.extend(&write.forms);
            tally.types.extend(write.written_types.iter().map(|kind| kind.name));
        }
        for (aspect, difference) in replies.list_differences() {
            let Some(name) = find_expected_reply(aspect, write, replies) else {
                let session = self.runner.get_session(self.runner.script.steps.last().expect("a step").session);
                let [expected, actual] =
                    [&mut session.reference, &mut session.proxy].map(|it| it.rows("SHOW WARNINGS"));
                return Err(format!(
                    "{difference}  server's warnings: {expected:?}\n  proxy's warnings:  {actual:?}\n"
                ));
            };
            *tally.expected_failure_counts.entry(name).or_default() += 1;
        }
        Ok(())
    }
}

/// Returns whether the two sides agree.
fn run_seed(seed: u64, tally: &mut Tally) -> bool {
    let mut random = StdRng::seed_from_u64(seed);
    let tables = generate_tables(&mut random, seed);
    let layouts = tables.iter().map(|table| format!("{} = {{ {} }}", table.name, table.layout)).collect();
    let runner = Runner::start(Some(seed), layouts);
    let mut case = Case { random, tables: &tables, runner, settings: Default::default(), next_id: 1, tally };
    let Err(difference) = case.run_all() else { return true };
    let script = &case.runner.script;
    let step = script.steps.last().expect("a step");
    let settings = &case.settings[step.session];
    println!(
        "--- script\n{script}--- seed {seed} differs at its last step, with {settings:?}\n{}\n{difference}",
        step.text
    );
    false
}

#[test]
fn random_writes_match_one_server() {
    if let Ok(path) = std::env::var("SHARDCAT_WRITE_SCRIPT") {
        let script = Script::parse(&std::fs::read_to_string(&path).expect(&path));
        if let Some((index, difference)) = replay_script(script) {
            panic!("step {index} of {path}: {difference}");
        }
        return;
    }
    let read_setting = |name| std::env::var(name).ok().map(|value| value.parse::<usize>().expect(name));
    let seed_count =
        read_setting("SHARDCAT_WRITES").map_or(count_seeds_for_all_types(), |count| count.div_ceil(WRITES_PER_SEED));
    let (seeds, mut tally) = ((read_setting("SHARDCAT_SEED").unwrap_or(0) as u64..).take(seed_count), Tally::default());
    let failed_seeds: Vec<_> = seeds.filter(|&seed| !run_seed(seed, &mut tally)).collect();
    println!("{tally:?}");
    assert!(failed_seeds.is_empty(), "seeds {failed_seeds:?} differ; their scripts are above");

    let Tally { write_count, changing_count, refusal_count, .. } = tally;
    let expected_failure_count: usize = tally.expected_failure_counts.values().sum();
    assert!(changing_count * 3 > write_count * 2, "under two thirds of the statements change rows");
    assert!(refusal_count * 50 < write_count, "over 2% of the statements are refused");
    assert!(expected_failure_count * 5 < write_count, "expected failures cover over 20% of the statements");
    if seed_count >= count_seeds_for_all_types() {
        use Form::*;
        let forms = [
            Insert,
            Replace,
            Upsert,
            Update,
            Delete,
            Load,
            Ignore,
            Select,
            Join,
            Limit,
            Subquery,
            Prepared,
            GeneratedIds,
        ];
        assert_eq!(Vec::from_iter(forms.iter().filter(|form| !tally.forms.contains(form))), [&Insert; 0]);
        let unwritten =
            types::list_types().into_iter().map(|kind| kind.name).filter(|name| !tally.types.contains(name));
        assert_eq!(Vec::from_iter(unwritten), [""; 0], "no statement stored these types");
    }
}
