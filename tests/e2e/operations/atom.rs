//! One server: live changes to how it is reached, its pool, and what happens while it is down.

use std::thread::scope;

use mysql_async::Opts;
use shardcat_tests::Cable;

use super::*;

fn cable_to_first_server(bed: &Bed) -> Cable {
    Cable::to(([127, 0, 0, 1], Opts::from(bed.backends.server_opts(0)).tcp_port()).into())
}

#[test]
fn the_address_account_and_pool_change_with_no_failed_query() {
    let bed = plain("");
    let (mut root, cable) = (bed.node("dn0"), cable_to_first_server(&bed));
    let user = format!("{}_user", bed.backends.database("dn0"));
    root.run(bed.backends.expand(&format!(
        "CREATE USER {user}@'127.0.0.1' IDENTIFIED BY 'first'; GRANT ALL ON {{dn0}}.* TO {user}@'127.0.0.1';
         GRANT ALL ON {{dn1}}.* TO {user}@'127.0.0.1'"
    )));
    let load = Load::start([bed.proxy().opts(), bed.proxy().opts()]);

    let moved = format!("[groups.g0]\nprimary = '{}'\n", cable.address);
    assert_eq!(reload(&bed, &moved), ["group g0 changed"]);
    load.assert_nothing_failed("a new address");
    assert!(cable.accepted() > 0);

    let mut open = bed.client();
    open.run("BEGIN; INSERT INTO events VALUES (1)");
    let account = |password| format!("{moved}user = '{user}'\npassword = '{password}'\n");
    reload(&bed, &account("first"));
    load.assert_nothing_failed("a new account");
    let connections = format!("SELECT id FROM information_schema.processlist WHERE user = '{user}'");
    assert!(!root.rows(&connections).is_empty());

    rewrite(&bed, &account("wrong"));
    assert!(bed.admin().error("RELOAD").message.contains("Access denied"));
    load.assert_nothing_failed("a wrong password");

    root.run(format!("ALTER USER {user}@'127.0.0.1' IDENTIFIED BY 'second'"));
    reload(&bed, &account("second"));
    // The old password is gone, so a connection that is made between those two steps fails.
    load.lap();
    for size in [1, 50, 2] {
        reload(&bed, &format!("{}max_connections = {size}", account("second")));
        load.assert_nothing_failed("a new pool size");
    }

    // A transaction keeps the connection that it began on.
    open.run("INSERT INTO events VALUES (2); COMMIT");
    assert_eq!(root.column("SELECT id FROM events WHERE id < 3"), ["1", "2"]);
    assert!(!bed.log().contains("second"), "the log has a password");

    drop(load);
    reload(&bed, "");
    wait_until("the old account's connections are closed", || root.rows(&connections).is_empty());
}

#[test]
fn clients_share_a_small_pool_and_wait_for_it_only_so_long() {
    let bed = plain("groups.g0 = { max_connections = 2, pool_wait_ms = 300 }");
    let mut clients = Vec::from_iter((0..20).map(|_| bed.client()));
    for (id, client) in clients.iter_mut().enumerate() {
        client.run(format!("INSERT INTO events VALUES ({id}); {READ}"));
    }
    let [first, second, third, ..] = &mut clients[..] else { unreachable!() };
    first.run("BEGIN; DELETE FROM events WHERE id = 0");
    second.run("BEGIN; DELETE FROM events WHERE id = 1");
    let failure = third.error("DELETE FROM events WHERE id = 2");
    assert!(failure.message.contains("max_connections"), "{failure}");
    first.run("COMMIT");
    third.run("DELETE FROM events WHERE id = 2");
}

#[test]
fn a_status_says_what_a_server_may_be_used_for() {
    let bed = plain("");
    let (mut admin, mut client, server) = (bed.admin(), bed.client(), bed.backends.expand("{g0}"));
    for (status, reads, writes) in
        [("R", true, false), ("W", true, true), ("NA", false, false), ("DEFAULT", true, true)]
    {
        admin.run(format!("SET SERVER '{server}' STATUS {status}"));
        for (sql, is_allowed) in [(READ, reads), ("DELETE FROM events", writes)] {
            let failure = client.ask(sql).error;
            assert_eq!(failure.is_none(), is_allowed, "{status}, {sql}: {failure:?}");
            assert!(failure.iter().all(|failure| failure.message.contains("status")), "{failure:?}");
        }
    }
    admin.error("SET SERVER '127.0.0.1:1' STATUS NA");
    admin.run(format!("SET SERVER '{server}' STATUS R"));
    let mut bed = bed;
    bed.restart();
    assert_eq!(record(&mut bed.admin(), "SHOW SERVERS", "server", &server)["status"], "R");
}

#[test]
fn one_caller_probes_a_server_that_is_down_and_the_rest_fail_at_once() {
    let mut bed = plain("");
    let cable = cable_to_first_server(&bed);
    bed.serve(&format!("groups.g0 = {{ primary = '{}', connect_timeout_ms = 1000 }}", cable.address));
    let mut clients = Vec::from_iter((0..8).map(|_| bed.client()));
    cable.unplug();
    let mut admin = bed.admin();
    wait_until("it is down", || record(&mut admin, "SHOW SERVERS", "group", "g0")["health"] == "down");

    let (accepted, began) = (cable.accepted(), Instant::now());
    scope(|scope| {
        for client in &mut clients {
            scope.spawn(move || (0..2).for_each(|_| assert_eq!(client.error(READ).code, 1429)));
        }
    });
    // One probe at a time from the clients, beside the proxy's own watchers.
    let (attempts, seconds) = (cable.accepted() - accepted, began.elapsed().as_secs() as usize + 1);
    assert!(attempts <= 4 * seconds, "{attempts} attempts in {seconds} s");

    cable.plug_in();
    wait_until("it is back", || clients[0].ask(READ).error.is_none());
    clients.iter_mut().for_each(|client| assert_eq!(client.value(READ), "0"));
}
