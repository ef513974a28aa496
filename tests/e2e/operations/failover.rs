//! Which server of a group is written.

use std::thread::{scope, sleep};

use shardcat_tests::{Moment, Wiretap};

use super::*;

const ON_PRIMARY: &str = "SELECT server FROM place WHERE id = 1 FOR UPDATE";

#[track_caller]
fn wait_for_primary(client: &mut Client, index: usize) {
    let is_there = || client.ask(ON_PRIMARY).into_result().is_ok_and(|reply| reply.text() == [[index.to_string()]]);
    wait_until(&format!("server {index} is the primary"), is_there);
}

#[test]
fn writes_follow_a_promotion_and_never_fail_back() {
    let mut site = Site::serve("[sequences.ticket]\nnode = 'dn0'");
    let (mut client, mut admin, mut open) = (site.bed.client(), site.bed.admin(), site.bed.client());
    let draw = |client: &mut Client, count| {
        client.rows(format!("SELECT {}", vec!["NEXT VALUE FOR MYCATSEQ_TICKET"; count].join(", "))).concat()
    };
    let mut tickets = draw(&mut client, 5);
    site.catch_up(0, [1, 2]);
    // The replicas never hear of the next reservations.
    (1..3).for_each(|replica| drop(site.server(replica).run("STOP REPLICA")));
    tickets.extend(draw(&mut client, 200));
    open.run("BEGIN; INSERT INTO events VALUES (1)");

    site.group.servers[0].kill();
    site.wait_for(&mut admin, 0, "health", "down");
    assert_eq!(client.error("INSERT INTO events VALUES (2)").code, 1429);
    site.group.promote(1);
    site.group.follow(2, 1);
    wait_for_primary(&mut client, 1);
    open.error("COMMIT");
    client.run("INSERT INTO events VALUES (3)");
    wait_for_shares(&mut client, &[2]);
    tickets.extend(draw(&mut client, 2000));
    assert_eq!(std::collections::BTreeSet::from_iter(&tickets).len(), tickets.len(), "an id was issued twice");

    site.group.servers[0].restart().unwrap();
    site.server(0).run("SET GLOBAL read_only = 0");
    site.wait_for(&mut admin, 0, "health", "up");
    let before = site.group.position(0);
    client.run("INSERT INTO events VALUES (4)");
    site.bed.restart();
    site.bed.client().run("INSERT INTO events VALUES (5)");
    assert_eq!(site.server(1).column("SELECT id FROM events"), ["3", "4", "5"]);

    // Nor is the old one written when the new one stops taking writes.
    site.server(1).run("SET GLOBAL read_only = 1");
    sleep(Duration::from_secs(1));
    site.bed.client().error("INSERT INTO events VALUES (6)");
    assert_eq!(site.group.position(0), before);
}

#[test]
fn a_planned_switch_fails_no_query_and_loses_no_write() {
    let site = Site::serve("");
    let (mut client, mut admin) = (site.bed.client(), site.bed.admin());
    admin.error("SWITCH PRIMARY g0 TO '127.0.0.1:1'");
    let load = Load::start([site.bed.proxy().opts(), site.bed.proxy().opts()]);
    site.switch(&mut admin, 2);
    load.assert_nothing_failed("the switch");
    assert_eq!(client.value(ON_PRIMARY), "2");
    site.assert_has(2, &load.acknowledged());
    wait_for_shares(&mut client, &[0, 1]);

    // As a tool does it that knows nothing of the proxy.
    site.server(2).run("SET GLOBAL read_only = 1");
    site.catch_up(2, [1]);
    site.gather_round(1);
    load.assert_nothing_failed("a switch on the servers");
    assert_eq!(client.value(ON_PRIMARY), "1");
    site.assert_has(1, &load.acknowledged());
}

#[test]
fn a_write_whose_answer_is_lost_is_not_repeated() {
    let mut bed = plain("");
    let tap = Wiretap::new(&bed.backends, 2);
    bed.serve(&tap.toml());
    let mut client = bed.client();
    let trap = tap.arm(|_, sql| sql.contains("server + 1"), Moment::After);
    scope(|scope| {
        let write = scope.spawn(|| client.error("UPDATE place SET server = server + 1"));
        trap.wait().cut();
        assert_eq!(write.join().unwrap().code, 1429);
    });
    assert_eq!(bed.client().value(READ), "1");
}

/// The deciding group fails over while a branch on the other is prepared, and then the branch's group does.
#[test]
fn a_transaction_in_doubt_is_finished_across_a_failover() {
    let accounts = "[schemas.shop.tables]\naccounts = { nodes = ['dn0', 'dn2'], key = 'id', plugin = 'mod' }";
    let mut site = Site::without_proxy();
    let mut primary = 0;
    for (decider, moment, balance) in [(0, Moment::After, "1"), (1, Moment::After, "2"), (1, Moment::Before, "2")] {
        let tap = Wiretap::to([site.group.address(primary).port()]);
        let (next, last) = ((primary + 1) % 3, (primary + 2) % 3);
        let replicas = format!("['{{{next}}}', '{{{last}}}']");
        let toml = site.toml_with(&replicas, accounts);
        let toml = toml.replace(&site.expand("primary = '{0}'"), &format!("primary = '{}'", tap.address(0)));
        let _ = std::fs::remove_dir_all(site.bed.scratch.path().join("state"));
        site.bed.serve(&toml);
        let mut client = site.bed.client();
        client.run("CREATE TABLE IF NOT EXISTS accounts (id INT PRIMARY KEY, balance INT)");
        client.run("INSERT IGNORE accounts VALUES (0, 0), (1, 0)");
        site.wait_for_readers(&mut site.bed.admin(), [next, last]);
        let add = |id| format!("UPDATE accounts SET balance = balance + 1 WHERE id = {id}");
        client.run(format!("BEGIN; {}; {}", add(decider), add(1 - decider)));

        let trap = match (decider, moment) {
            (0, _) => tap.arm(|last, sql| last.contains("`_shardcat_commits` VALUES") && sql == "COMMIT", moment),
            (_, Moment::After) => tap.arm(|_, sql| sql.starts_with("XA COMMIT"), Moment::Before),
            _ => tap.arm(|_, sql| sql.starts_with("XA PREPARE"), Moment::After),
        };
        scope(|scope| {
            scope.spawn(|| client.ask("COMMIT"));
            let held = trap.wait();
            tap.close();
            held.cut();
            site.catch_up(primary, [next, last]);
            site.group.promote(next);
            site.group.follow(last, next);
        });
        let mut client = site.bed.client();
        wait_until("both accounts agree", || {
            let locked = client.ask("SELECT balance FROM accounts FOR UPDATE").into_result();
            locked.is_ok_and(|reply| reply.text() == [[balance], [balance]])
        });
        assert!(site.server(next).rows("XA RECOVER").is_empty());
        site.bed.kill_proxy();
        site.group.follow(primary, next);
        primary = next;
    }
}
