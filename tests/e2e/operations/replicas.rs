//! Which server of a group is read.

use rustix::process::Signal;
use shardcat_testbed::Flavor;
use shardcat_tests::install;

use super::*;

#[test]
fn reads_follow_weights_priorities_and_hints() {
    let site = Site::serve("");
    let (mut client, mut admin) = (site.bed.client(), site.bed.admin());
    wait_for_shares(&mut client, &[1, 2]);
    assert_ne!(client.execute("SELECT server FROM place WHERE id = ?", &[1.into()]).replies[0].text(), [["Int(0)"]]);
    for sql in [
        format!("{READ} FOR UPDATE"),
        format!("/*#mycat:db_type=master*/ {READ}"),
        format!("/*+TDDL_GROUP({{groupIndex:0}})*/ {READ}"),
    ] {
        assert_eq!(client.value(&sql), "0", "{sql}");
    }
    assert_eq!(client.value(format!("/*+TDDL_GROUP({{groupIndex:2}})*/ {READ}")), "2");
    client.error(format!("/*+TDDL_GROUP({{groupIndex:3}})*/ {READ}"));
    client.run("/*+TDDL_GROUP({groupIndex:2})*/ INSERT INTO events VALUES (1)");
    assert_eq!(site.server(0).column("SELECT id FROM events"), ["1"]);
    for begin in ["BEGIN", "SET autocommit = 0"] {
        client.run(begin);
        assert_eq!(client.value(READ), "0", "{begin}");
        client.run("COMMIT; SET autocommit = 1");
    }

    let weigh = |[primary, first, second]: [&str; 3]| {
        let replicas =
            format!("[{{ address = '{{1}}', weights = '{first}' }}, {{ address = '{{2}}', weights = '{second}' }}]");
        reload(&site.bed, &site.toml_with(&replicas, &format!("weights = '{primary}'")));
    };
    weigh(["r10w10", "r10", "r80"]);
    wait_for_shares(&mut client, &[0, 1, 2]);
    assert!(shares(&mut client)[2] > 120);
    weigh(["r10w10p2", "r10p1", "r80"]);
    wait_for_shares(&mut client, &[0]);
    assert_eq!(client.value(format!("/*#mycat:db_type=slave*/ {READ}")), "1");
    weigh(["r0w10", "r10p1", "r80"]);
    wait_for_shares(&mut client, &[1]);
    admin.run(site.expand("SET SERVER '{1}' STATUS NA"));
    wait_for_shares(&mut client, &[2]);
}

#[test]
fn replicas_come_and_go_with_no_failed_read() {
    let mut site = Site::serve("connect_timeout_ms = 1000");
    let (mut client, mut admin) = (site.bed.client(), site.bed.admin());
    let load = Load::start([site.bed.proxy().opts()]);
    for (replicas, readers) in [("['{2}']", &[2][..]), ("[]", &[0]), ("['{1}', '{2}']", &[1, 2])] {
        reload(&site.bed, &site.toml_with(replicas, "connect_timeout_ms = 1000"));
        wait_for_shares(&mut client, readers);
        load.assert_nothing_failed(replicas);
    }
    admin.run(site.expand("SET SERVER '{1}' STATUS NA"));
    wait_for_shares(&mut client, &[2]);
    wait_until("it has drained", || site.state(&mut admin, 1)["connections"] == "0");
    admin.run(site.expand("SET SERVER '{1}' STATUS DEFAULT"));
    wait_for_shares(&mut client, &[1, 2]);

    site.group.servers[1].process().unwrap().signal(Signal::STOP).unwrap();
    wait_for_shares(&mut client, &[2]);
    site.group.servers[1].process().unwrap().signal(Signal::CONT).unwrap();
    wait_for_shares(&mut client, &[1, 2]);
    load.assert_nothing_failed("a frozen replica");
}

#[test]
fn a_replica_that_lags_or_stops_is_not_read() {
    let site = Site::serve("max_lag_ms = 700\nconsistency = 'eventual'");
    let (mut client, mut admin) = (site.bed.client(), site.bed.admin());
    for thread in ["SQL_THREAD", "IO_THREAD"] {
        site.server(1).run(format!("STOP REPLICA {thread}"));
        wait_for_shares(&mut client, &[2]);
        let state = site.state(&mut admin, 1);
        assert!(state["reads"] == "no" && state["remark"].contains("replicat"), "{state:?}");
        site.server(1).run("START REPLICA");
        wait_for_shares(&mut client, &[1, 2]);
    }

    // The write comes from behind the proxy's back, and waits for a lock on the replica.
    let mut obstacle = site.server(2);
    obstacle.run("LOCK TABLES events READ");
    site.server(0).run("INSERT INTO events VALUES (1)");
    wait_for_shares(&mut client, &[1]);
    obstacle.run("UNLOCK TABLES");
    wait_for_shares(&mut client, &[1, 2]);

    // One that was detached and made writable is neither read nor, while the primary is well, written.
    site.group.promote(2);
    wait_for_shares(&mut client, &[1]);
    client.run("INSERT INTO events VALUES (2)");
    assert_eq!(site.server(0).column("SELECT id FROM events"), ["1", "2"]);
}

#[test]
fn a_client_reads_its_own_writes() {
    let site = Site::serve("max_lag_ms = 600000");
    let (mut writer, mut other) = (site.bed.client(), site.bed.client());
    let count = "SELECT COUNT(*) FROM events";
    for id in 1..=100 {
        let insert = format!("INSERT INTO events VALUES ({id})");
        writer.run(if id % 2 == 0 { insert } else { format!("BEGIN; {insert}; COMMIT") });
        assert_eq!(writer.value(count), id.to_string());
    }
    wait_for_shares(&mut writer, &[1, 2]);

    let delay = match install().flavor {
        Flavor::MariaDb => "CHANGE MASTER TO MASTER_DELAY",
        Flavor::MySql => "CHANGE REPLICATION SOURCE TO SOURCE_DELAY",
    };
    let delay =
        |replica, seconds| site.server(replica).run(format!("STOP REPLICA; {delay} = {seconds}; START REPLICA"));
    delay(1, 500);
    delay(2, 500);
    wait_for_shares(&mut other, &[1, 2]);
    writer.run("INSERT INTO events VALUES (101)");
    assert_eq!(shares(&mut writer), [200, 0, 0]);
    assert_eq!(site.bed.client().value(count), "101", "a later connection");
    assert_eq!(writer.value(format!("/*#mycat:db_type=slave*/ {count}")), "100");
    assert_eq!(other.value(count), "100");

    reload(&site.bed, &site.toml("max_lag_ms = 600000\nconsistency = 'proxy'"));
    assert_eq!(other.value(count), "101");
    delay(2, 0);
    wait_for_shares(&mut writer, &[2]);
    assert_eq!(writer.value(count), "101");
    delay(1, 0);
}
