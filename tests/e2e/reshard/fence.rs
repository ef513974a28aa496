//! No write that a server has acknowledged is lost at the cutover, whoever sent it.

use std::thread::scope;

use shardcat_testbed::{Etcd, Scratch};
use shardcat_tests::config::write_toml;
use shardcat_tests::{Bed, Client, Moment, Proxy, Servers, Setup, Trigger, Wiretap};

use super::{assert_nothing_is_left, fill, spread, statement, wait_for, wait_until};

// Statements of the cutover on dn0, in order.
const LOCK_LOG: Trigger = |_, sql| sql.starts_with("LOCK TABLES") && sql.contains("_log_0_0");
const CREATE_FENCE: Trigger =
    |_, sql| sql.starts_with("CREATE TRIGGER") && sql.contains("_fence_") && sql.contains("_log_0_0");
const CHECK_DRAINED: Trigger = |_, sql| sql.contains("_log_0_0") && sql.ends_with("NOWAIT");
const SWAP: Trigger = |_, sql| sql.starts_with("RENAME") && sql.contains("_old_0_0");

const FENCE_ERROR: &str = "refuses writes during its cutover";

/// A table of 20 rows on two nodes, behind a wiretap.
struct Fixture {
    bed: Bed,
    tap: Wiretap,
    settings: String,
}

impl Fixture {
    fn new(setup: Setup<'_>, settings: &str) -> Self {
        let mut bed = setup.without_proxy();
        let tap = Wiretap::new(&bed.backends, bed.backends.group_of("dn3") + 1);
        let settings = tap.toml() + settings;
        bed.serve(&(settings.clone() + &spread("things", "id", 2)));
        bed.load("CREATE TABLE things (id INT PRIMARY KEY, n INT)");
        fill(&mut [bed.client(), bed.reference()], "things", 20, |n| format!("{n}, {n}"));
        Self { bed, tap, settings }
    }

    fn start_reshard(&self) {
        self.bed.admin().run(statement(&self.bed, "things", &(self.settings.clone() + &spread("things", "id", 4))));
    }

    fn start_second_proxy(&self, directory: &Scratch, settings: &str) -> Proxy {
        let config = write_toml(directory, &self.bed.backends, &(settings.to_owned() + &spread("things", "id", 2)));
        Proxy::start(directory, &config).unwrap()
    }

    #[track_caller]
    fn assert_ends_as(&self, phase: &str) {
        wait_for(&mut self.bed.admin(), phase);
        self.bed.same("SELECT * FROM things ORDER BY id");
        self.bed.cli(&["verify"]).ok();
        assert_nothing_is_left(&self.bed);
    }
}

#[test]
fn a_shard_refuses_writes_from_the_last_drain_to_the_swap() {
    let fixture = Fixture::new(Setup::default(), "");
    let mut direct = fixture.bed.node("dn0");
    direct.run("PREPARE earlier FROM 'INSERT INTO things VALUES (100, 0)'");
    let mut assert_fenced = || {
        for sql in [
            "INSERT INTO things VALUES (100, 0)",
            "INSERT IGNORE INTO things VALUES (100, 0)",
            "EXECUTE earlier",
            "REPLACE INTO things VALUES (4, 0)",
            "UPDATE IGNORE things SET n = 0",
            "DELETE FROM things WHERE id = 4",
        ] {
            assert!(direct.error(sql).message.contains(FENCE_ERROR), "{sql}");
        }
        assert_eq!(direct.value("SELECT SUM(n) FROM things"), "110");
    };
    let draining = fixture.tap.arm(CHECK_DRAINED, Moment::After);
    fixture.start_reshard();
    let held = draining.wait();
    assert_fenced();
    let swapping = fixture.tap.arm(SWAP, Moment::Before);
    drop(held);
    let held = swapping.wait();
    assert_fenced();
    drop(held);
    fixture.assert_ends_as("|done|");
}

#[test]
fn a_writer_that_was_queued_behind_the_lock_is_refused() {
    let fixture = Fixture::new(Setup::default(), "");
    let fencing = fixture.tap.arm(CREATE_FENCE, Moment::Before);
    fixture.start_reshard();
    let held = fencing.wait();
    let (mut writer, mut observer) = (fixture.bed.node("dn0"), fixture.bed.node("dn0"));
    let id = writer.value("SELECT CONNECTION_ID()");
    scope(|scope| {
        let writing = scope.spawn(|| writer.error("INSERT INTO things VALUES (100, 0)"));
        let state = format!("SELECT IFNULL(state, '') FROM information_schema.processlist WHERE id = {id}");
        wait_until(|| observer.value(&state).contains("metadata lock"));
        drop(held);
        assert!(writing.join().unwrap().message.contains(FENCE_ERROR));
    });
    fixture.assert_ends_as("|done|");
}

#[test]
fn a_transaction_or_prepared_branch_that_begins_just_before_the_fence_is_kept() {
    for (begin, end, is_detached) in [
        ("BEGIN; INSERT INTO things VALUES (102, 0)", "COMMIT", false),
        ("XA START 'a'; INSERT INTO things VALUES (102, 0); XA END 'a'; XA PREPARE 'a'", "XA COMMIT 'a'", true),
    ] {
        let servers = if is_detached { Servers::Private(1) } else { Servers::Shared(2) };
        let fixture = Fixture::new(Setup { servers, ..Setup::default() }, "");
        let Fixture { bed, tap, .. } = &fixture;
        let locking = tap.arm(LOCK_LOG, Moment::Before);
        fixture.start_reshard();
        let held = locking.wait();
        let mut direct = bed.node("dn0");
        direct.run(begin);
        if is_detached {
            std::mem::replace(&mut direct, bed.node("dn0")).quit().unwrap();
        }
        drop(held);
        wait_for(&mut bed.admin(), "direct connection");
        // The attempt that failed must have removed its fences.
        bed.same("UPDATE things SET n = 0 WHERE id = 1");
        bed.same("UPDATE things SET n = 0 WHERE id = 2");
        direct.run(end);
        bed.reference().run("INSERT INTO things VALUES (102, 0)");
        fixture.assert_ends_as("|done|");
    }
}

#[test]
fn a_restart_removes_the_fence_of_an_uncommitted_cutover_and_completes_a_committed_one() {
    let mut fixture = Fixture::new(Setup::default(), "");
    let steps = [(CREATE_FENCE, Moment::After), (CHECK_DRAINED, Moment::After), (SWAP, Moment::Before)];
    let mut armed = Some(fixture.tap.arm(steps[0].0, steps[0].1));
    fixture.start_reshard();
    for step in 0..steps.len() {
        let held = armed.take().unwrap().wait();
        fixture.bed.kill_proxy();
        held.cut();
        assert!(fixture.bed.node("dn0").error("DELETE FROM things").message.contains(FENCE_ERROR), "step {step}");
        armed = steps.get(step + 1).map(|(trigger, moment)| fixture.tap.arm(*trigger, *moment));
        fixture.bed.restart();
        let insert = format!("INSERT INTO things VALUES ({}, 0)", 100 + 4 * step);
        fixture.bed.node("dn0").run(&insert);
        fixture.bed.reference().run(&insert);
        fixture.bed.same(format!("UPDATE things SET n = -{step}"));
    }
    fixture.assert_ends_as("|done|");
}

#[test]
fn a_cutover_that_loses_its_connection_and_is_cancelled_leaves_no_fence() {
    let fixture = Fixture::new(Setup::default(), "");
    let draining = fixture.tap.arm(CHECK_DRAINED, Moment::After);
    fixture.start_reshard();
    let held = draining.wait();
    fixture.bed.admin().run("RESHARD CANCEL");
    held.cut();
    fixture.bed.same("UPDATE things SET n = 0");
    fixture.assert_ends_as("|cancelled|");
}

#[test]
fn a_proxy_of_the_fleet_holds_its_writes_until_the_fence_of_a_dead_leader_is_removed() {
    let (etcd, directory) = (Etcd::start().unwrap(), Scratch::new().unwrap());
    let fleet = format!("fleet.etcd = ['{}']\n", etcd.address());
    let mut fixture = Fixture::new(Setup::default(), &fleet);
    // The first proxy is alone until it has the job.
    let copying = fixture.tap.arm(|_, sql| sql.starts_with("INSERT INTO") && sql.contains("_new_"), Moment::After);
    fixture.start_reshard();
    let held = copying.wait();
    let second = fixture.start_second_proxy(&directory, &fixture.settings);
    let draining = fixture.tap.arm(CHECK_DRAINED, Moment::After);
    drop(held);
    let held = draining.wait();
    fixture.bed.kill_proxy();
    held.cut();
    let mut client = Client::connect(second.opts());
    scope(|scope| {
        scope.spawn(|| client.run("UPDATE things SET n = 0"));
        fixture.bed.restart();
    });
    fixture.bed.reference().run("UPDATE things SET n = 0");
    fixture.assert_ends_as("|done|");
}

#[test]
fn a_proxy_outside_the_fleet_refuses_the_table_until_it_has_the_new_layout() {
    let (fixture, directory) = (Fixture::new(Setup::default(), ""), Scratch::new().unwrap());
    let second = fixture.start_second_proxy(&directory, "");
    let mut client = Client::connect(second.opts());
    let statements = [
        "SELECT id FROM things",
        "INSERT INTO things VALUES (102, 0)",
        "UPDATE things SET n = 0 WHERE id = 2",
        "TRUNCATE things",
    ];
    let mut assert_refused = |reason: &str, may_be_served: bool| {
        wait_until(|| {
            let error = client.ask(statements[0]).error;
            assert!(may_be_served || error.is_some(), "the old layout is served after the cutover");
            error.is_some_and(|error| error.message.contains(reason))
        });
        statements.iter().for_each(|sql| assert!(client.error(sql).message.contains(reason), "{sql}"));
    };
    let swapping = fixture.tap.arm(SWAP, Moment::Before);
    fixture.start_reshard();
    let held = swapping.wait();
    assert_refused("another proxy is resharding shop.things", true);
    drop(held);
    assert_refused("another proxy has moved the rows of shop.things", false);
    fixture.assert_ends_as("|done|");

    write_toml(&directory, &fixture.bed.backends, &spread("things", "id", 4));
    Client::connect(second.admin_opts()).run("RELOAD");
    assert_eq!(client.rows(statements[0]).len(), 20);
}
