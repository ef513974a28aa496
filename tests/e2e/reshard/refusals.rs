//! What stops a move, and what is left afterwards.

use shardcat_tests::{Bed, Client, Moment, Servers, Setup, Wiretap};

use super::{assert_nothing_is_left, counts, fill, reshard, spread, statement, wait_for};

fn things(bed: &Bed) {
    bed.load("CREATE TABLE things (id INT PRIMARY KEY, n INT, UNIQUE (n))");
    fill(&mut [bed.client(), bed.reference()], "things", 60, |n| format!("{n}, {n}"));
}

#[test]
fn what_is_unsafe_is_refused_before_anything_changes() {
    let bed = Bed::new(&spread("things", "id", 2));
    let four = spread("things", "id", 4);
    assert!(reshard(&bed, "things", &four, &[]).failed().contains("does not exist"));
    things(&bed);
    for (node, harm, cause, cure) in [
        ("dn1", "ALTER TABLE things ENGINE = MyISAM", "not a plain InnoDB", "ALTER TABLE things ENGINE = InnoDB"),
        ("dn1", "CREATE TRIGGER own AFTER DELETE ON things FOR EACH ROW DO 1", "trigger own", "DROP TRIGGER own"),
        (
            "dn1",
            "CREATE TABLE r (t INT, CONSTRAINT tie FOREIGN KEY (t) REFERENCES things (id))",
            "foreign key tie",
            "DROP TABLE r",
        ),
        ("dn1", "ALTER TABLE things ADD extra INT", "Make every shard alike", "ALTER TABLE things DROP extra"),
        ("dn3", "CREATE TABLE things (id INT)", "dn3.things exists", "DROP TABLE things"),
    ] {
        bed.node(node).run(harm);
        let refusal = reshard(&bed, "things", &four, &[]).failed();
        assert!(refusal.contains(cause), "{harm}: {refusal}");
        bed.node(node).run(cure);
    }
    bed.load("CREATE TABLE heap (id INT)");
    for (table, toml, cause) in [
        ("heap", spread("heap", "id", 2), "no primary key"),
        ("things", spread("things", "nothing", 2), "no column nothing"),
        ("things", String::new(), "lists no table things"),
    ] {
        let refusal = reshard(&bed, table, &toml, &[]).failed();
        assert!(refusal.contains(cause), "{toml}: {refusal}");
    }
    assert_eq!(bed.admin().error("RESHARD TABLE things TO '' THROTTLE 0").code, 1064);
    assert!(bed.cli(&["reshard", "--cancel"]).failed().contains("no table is being resharded"));
    assert!(bed.admin().rows("SHOW RESHARD").is_empty());
    assert_nothing_is_left(&bed);
}

#[test]
fn a_missing_privilege_or_setting_is_named() {
    let options = &["--log-bin", "--server-id=1"];
    let mut bed = Setup { servers: Servers::Private(1), options, ..Setup::default() }.without_proxy();
    let mut root = Client::connect(bed.backends.server_opts(0));
    let grant = |what: &str| format!("GRANT {what} ON `{}%`.* TO modest@'127.0.0.1'", bed.backends.database("dn"));
    let (first, rest) =
        (grant("SELECT, INSERT, UPDATE, DELETE, CREATE, DROP, ALTER"), grant("TRIGGER, LOCK TABLES, EXECUTE, EVENT"));
    root.run(format!("CREATE USER modest@'127.0.0.1' IDENTIFIED BY 'modest'; {first}"));
    let layout =
        |count| "groups.g0 = { user = 'modest', password = 'modest' }\n".to_owned() + &spread("things", "id", count);
    bed.serve(&layout(2));
    things(&bed);
    assert!(reshard(&bed, "things", &layout(3), &[]).failed().contains("TRIGGER and LOCK TABLES"));
    root.run(rest);
    assert!(reshard(&bed, "things", &layout(3), &[]).failed().contains("log_bin_trust_function_creators = 1"));
    assert_nothing_is_left(&bed);
    root.run("SET GLOBAL log_bin_trust_function_creators = 1");
    reshard(&bed, "things", &layout(3), &[]).ok();
    assert_eq!(counts(&bed, "things"), ["20", "20", "20", "-"]);
}

#[test]
fn a_move_excludes_ddl_and_other_moves_until_it_is_cancelled() {
    let mut bed = Bed::new(&spread("things", "id", 2));
    things(&bed);
    let target = "nodes.dn4 = { group = 'g1', database = '{dn3}_more' }\n\
        schemas.shop.tables.things = { nodes = ['dn0', 'dn4'], key = 'n', plugin = 'mod' }";
    bed.admin().run(statement(&bed, "things", target) + " THROTTLE 1");
    wait_for(&mut bed.admin(), "|copying|");
    for ddl in ["ALTER TABLE things ADD extra INT", "TRUNCATE things", "DROP TABLE things"] {
        assert!(bed.client().error(ddl).message.contains("reshard"), "{ddl}");
    }
    assert!(reshard(&bed, "things", &spread("things", "id", 3), &[]).failed().contains("has not ended"));
    bed.restart();
    bed.cli(&["reshard", "--cancel"]).ok();
    assert_nothing_is_left(&bed);
    let more = format!("SHOW TABLES FROM {}_more", bed.backends.database("dn3"));
    assert_eq!(bed.node("dn3").column(more), [""; 0]);
    assert_eq!(counts(&bed, "things"), ["30", "30", "-", "-"]);
    bed.same("ALTER TABLE things ADD extra INT");
    bed.same("SELECT * FROM things ORDER BY id");
}

#[test]
fn rows_that_cannot_be_placed_stop_the_move_until_they_are_mended() {
    let bed = Bed::new(&spread("things", "id", 2));
    things(&bed);
    let target = "schemas.shop.tables.things = { nodes = ['dn2', 'dn3'], key = 'id', plugin = 'range', files.map = { text = \"0-9=0\\n10-999=1\" } }";
    bed.same("INSERT INTO things VALUES (5000, 5000)");
    assert!(reshard(&bed, "things", target, &[]).failed().contains("takes the key 5000"));
    bed.same("DELETE FROM things WHERE id = 5000");
    bed.node("dn1").run("INSERT INTO things VALUES (101, 20)");
    assert!(reshard(&bed, "things", target, &[]).failed().contains("share a unique key"));
    bed.node("dn1").run("DELETE FROM things WHERE id = 101");
    reshard(&bed, "things", target, &[]).ok();
    assert_eq!(counts(&bed, "things"), ["-", "-", "9", "51"]);
    bed.same("SELECT * FROM things ORDER BY id");
}

#[test]
fn a_copy_that_differs_is_never_put_in_place() {
    let mut bed = Setup::default().without_proxy();
    let tap = Wiretap::new(&bed.backends, 2);
    bed.serve(&(tap.toml() + &spread("things", "id", 2)));
    things(&bed);
    let comparing = tap.arm(|_, sql| sql.starts_with("SELECT k0, id FROM"), Moment::Before);
    bed.admin().run(statement(&bed, "things", &(tap.toml() + &spread("things", "id", 3))));
    let held = comparing.wait();
    let shadow = bed.node("dn2").value("SHOW TABLES LIKE '%new%'");
    bed.node("dn2").run(format!("UPDATE {shadow} SET n = -n WHERE id = 2"));
    drop(held);
    wait_for(&mut bed.admin(), "checksums of shop.things");
    bed.cli(&["reshard", "--cancel"]).ok();
    bed.same("SELECT * FROM things ORDER BY id");
    assert_nothing_is_left(&bed);
}

#[test]
fn the_cutover_waits_for_direct_connections_and_serves_meanwhile() {
    let bed = Bed::new(&spread("things", "id", 2));
    things(&bed);
    let (mut admin, start) = (bed.admin(), statement(&bed, "things", &spread("things", "id", 4)));
    admin.run(format!("{start} THROTTLE 5"));
    wait_for(&mut admin, "|copying|");
    let mut direct = bed.node("dn1");
    direct.run("BEGIN; INSERT INTO things VALUES (103, 103)");
    admin.run(&start);
    wait_for(&mut admin, "direct connection");
    bed.same("UPDATE things SET n = 0 WHERE id = 1");
    direct.run("COMMIT");
    bed.reference().run("INSERT INTO things VALUES (103, 103)");
    wait_for(&mut admin, "|done|");
    assert_eq!(counts(&bed, "things"), ["15", "15", "15", "16"]);
    bed.same("SELECT * FROM things ORDER BY id");
}
