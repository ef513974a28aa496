//! A restart, an edited configuration or data placed by another program never hides a row.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use shardcat_tests::{Bed, NODES, Servers, Setup, TEST_TIMEOUT};

const CREATE: &str = "CREATE TABLE t (id BIGINT PRIMARY KEY, n INT NOT NULL DEFAULT 0)";

fn table(settings: &str) -> String {
    format!("[schemas.shop.tables]\nt = {{ {settings} }}\n")
}

fn by_mod(nodes: &str) -> String {
    table(&format!("nodes = [{nodes}], key = 'id', plugin = 'mod'"))
}

fn by_range(nodes: &str, map: &str) -> String {
    table(&format!("nodes = [{nodes}], key = 'id', plugin = 'range', properties = {{ map = \"{map}\" }}"))
}

fn filled(toml: &str) -> Bed {
    let bed = Bed::new(toml);
    bed.load(&format!("{CREATE};\nINSERT INTO t (id) VALUES (1), (2), (3), (4);"));
    bed
}

#[track_caller]
fn assert_refused(bed: &mut Bed, toml: &str, parts: &[&str]) {
    let refusal = format!("{:#}", bed.try_serve(toml).expect_err("a refusal"));
    assert!(parts.iter().all(|part| refusal.contains(part)), "{refusal}");
}

#[track_caller]
fn wait_until(mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < TEST_TIMEOUT, "it never happened");
        thread::sleep(Duration::from_millis(10));
    }
}

/// Creates `t` on dn0 and dn2, which are on different servers, and stores these ids on dn0.
fn fill_first_node(bed: &Bed, ids: impl Iterator<Item = u64>) {
    bed.node("dn2").run(CREATE);
    let mut node = bed.node("dn0");
    node.run(CREATE);
    node.run(format!("INSERT INTO t (id) VALUES {}", Vec::from_iter(ids.map(|id| format!("({id})"))).join(",")));
}

#[test]
fn an_edit_that_would_hide_rows_stops_the_start() {
    let original = by_mod("'dn0', 'dn2'");
    let mut bed = filled(&original);
    assert_refused(
        &mut bed,
        &by_mod("'dn2', 'dn0'"),
        &["4 of the 4 rows", "key 1 is in dn2.t", "--allow-misplaced shop.t"],
    );
    assert_refused(&mut bed, &by_mod("'dn0', 'dn2', 'dn3'"), &["3 of the 4 rows"]);
    assert_refused(&mut bed, &by_mod("'dn0'"), &["2 rows of shop.t would be lost from sight", "dn2.t"]);
    assert_refused(&mut bed, &table("node = 'dn1'"), &["4 rows of shop.t would be lost from sight"]);
    assert_refused(&mut bed, &table("nodes = ['dn0', 'dn2'], global = true"), &["do not hold the same rows"]);
    assert_refused(&mut bed, &original.replace("'id'", "'n'"), &["2 of the 4 rows"]);
    let swapped = "[nodes.dn0]\ngroup = 'g1'\ndatabase = '{dn2}'\n[nodes.dn2]\ngroup = 'g0'\ndatabase = '{dn0}'\n";
    assert_refused(&mut bed, &format!("{original}{swapped}"), &["4 of the 4 rows"]);
    assert_refused(&mut bed, &format!("{original}[nodes.dn2]\ndatabase = '{{dn2}}_typo'"), &["2 rows of shop.t"]);
    assert!(bed.node("dn3").column("SHOW TABLES").is_empty());

    bed.serve("");
    assert!(bed.log().contains("shop.t is hidden"), "one shard must not pass for the table");
    bed.client().error("SELECT COUNT(*) FROM t");
    bed.serve(&original);
    bed.same("SELECT * FROM t WHERE id IN (1, 2)");
}

#[test]
fn edits_that_keep_rows_in_sight_just_work() {
    let mut bed = filled(&by_range("'dn0'", "0-99=0"));
    bed.serve(&by_range("'dn0', 'dn2', 'dn3'", "0-99=0\\n100-199=1\\n200-299=2"));
    bed.same("INSERT INTO t (id) VALUES (100)");
    assert_eq!(bed.node("dn2").column("SELECT id FROM t"), ["100"]);

    let renamed = "[nodes.east]\ngroup = 'g1'\ndatabase = '{dn2}'\n[nodes.dn2]\ndatabase = '{dn2}_spare'\n";
    bed.serve(&(by_range("'dn0', 'east'", "0-99=0\\n100-199=1") + renamed));
    bed.same("SELECT * FROM t WHERE id IN (1, 100)");

    bed.same("DROP TABLE t");
    assert_eq!(bed.node("dn0").value("SELECT COUNT(*) FROM _shardcat_layouts"), "0");
}

#[test]
fn a_server_may_change_its_address_but_not_vanish() {
    let original = by_mod("'dn0', 'dn2'");
    let mut bed = filled(&original);
    let alias = bed.backends.expand("{g1}").replace("127.0.0.1", "localhost");
    bed.serve(&format!("{original}[groups.g1]\nprimary = '{alias}'"));
    bed.same("SELECT * FROM t WHERE id = 1");
    let emptied = format!("{original}[nodes.dn2]\ndatabase = '{{dn2}}_new'");
    assert_refused(&mut bed, &emptied, &["node dn2", "may still hold rows"]);
}

#[test]
fn another_build_of_a_default_plugin_needs_no_check() {
    let mut bed = filled(&by_mod("'dn0', 'dn2'"));
    let sha256 = bed.admin().rows("PLUGIN LIST")[0][6].clone();
    bed.kill_proxy();
    for node in ["dn0", "dn2"] {
        let changed =
            bed.node(node).run(format!("UPDATE _shardcat_layouts SET layout = REPLACE(layout, '{sha256}', 'old')"));
        assert_eq!(changed.affected_rows, 1);
    }
    bed.node("dn0").run("INSERT INTO t (id) VALUES (5)");
    bed.restart();
    assert_eq!(bed.client().column("SELECT id FROM t WHERE id = 5"), ["5"]);

    bed.node("dn0").run("UPDATE _shardcat_layouts SET format = 2");
    assert_refused(&mut bed, &by_mod("'dn0', 'dn2'"), &["newer shardcat"]);
}

#[test]
fn a_row_that_the_sample_misses_is_found_soon_after() {
    let mut bed = Setup::default().without_proxy();
    fill_first_node(&bed, (0..12_000).map(|half| half * 2).chain([12_001]));
    bed.serve(&by_mod("'dn0', 'dn2'"));
    wait_until(|| bed.log().contains("(1 of 12001 rows)"));
    assert_eq!(bed.client().column("SELECT id FROM t WHERE id = 12001"), ["12001"]);
    assert!(bed.cli(&["verify"]).failed().contains("key 12001 is in dn0.t and belongs in dn2.t"));

    bed.restart();
    assert_eq!(bed.client().run("UPDATE t SET n = 1 WHERE id = 12001").affected_rows, 1);
    bed.cli(&["verify", "--repair"]).ok();
    assert_eq!(bed.node("dn2").rows("SELECT * FROM t"), [["12001", "1"]]);
    assert_eq!(bed.admin().rows("PLUGIN LIST")[0][3], "checked");
}

#[test]
fn an_older_mycat_release_is_named_as_the_cause() {
    let mut bed = Setup::default().without_proxy();
    fill_first_node(&bed, [1, 600 << 32].into_iter());
    let settings = "nodes = ['dn0', 'dn2'], key = 'id', plugin = 'fixed-long'";
    bed.serve(&table(settings));
    assert!(bed.log().contains("mycat_release = \"1.6.7.3\""), "{}", bed.log());
    assert_eq!(bed.client().value(format!("SELECT COUNT(*) FROM t WHERE id = {}", 600_u64 << 32)), "1");

    bed.serve(&table(&format!("{settings}, properties = {{ mycat_release = '1.6.7.3' }}")));
    assert_eq!(bed.admin().rows("PLUGIN LIST")[0][3], "checked");
}

#[test]
fn another_time_zone_is_named_as_the_cause() {
    let toml = |zone| {
        let properties = "{ begin = '2024-03-01', days = 40, format = 'yyyy-MM-dd' }";
        let t = table(&format!("nodes = ['dn0', 'dn2'], key = 'day', plugin = 'date', properties = {properties}"));
        format!("{t}[server]\ntime_zone = '{zone}'")
    };
    let mut bed = Setup::default().without_proxy();
    for node in ["dn0", "dn2"] {
        bed.node(node).run("CREATE TABLE t (day DATE)");
    }
    // Where clocks went forward in March, these 40 days are an hour short.
    bed.node("dn0").run("INSERT INTO t VALUES ('2024-04-10')");
    bed.serve(&toml("UTC"));
    assert!(bed.log().contains("another time zone"), "{}", bed.log());
    bed.serve(&toml("Europe/Berlin"));
    assert_eq!(bed.admin().rows("PLUGIN LIST")[0][3], "checked");
    assert_refused(&mut bed, &toml("UTC"), &["key 2024-04-10"]);
}

#[test]
fn stored_keys_are_read_as_written_keys_are_placed() {
    let kinds = [
        ("BIGINT UNSIGNED", "18446744073709551615, 9223372036854775808, 7, '8'"),
        ("INT(6) ZEROFILL", "1, 2, 30, 400"),
        ("DECIMAL(8,2) ZEROFILL", "0.5, 1, 2.25, '30.1'"),
        ("CHAR(8) CHARACTER SET gbk", "'中文', 'a ', '', 'b'"),
        ("BINARY(4)", "x'ff', 'a', '', 'bc'"),
        ("DATE", "'2024-02-29', '2024-3-1', 20240302, '1999-12-31'"),
        ("DATETIME(3)", "'2024-01-01', '2024-01-01 00:00:00.5', '2024-01-02 03:04:05.678', '2024-01-03 00:00:01'"),
        ("TIMESTAMP NULL", "'2024-01-01', '2024-01-01 07:59:59', '2024-01-02 03:04:05', '2024-06-01 23:00:00'"),
    ];
    let nodes = NODES.map(|node| format!("'{node}'")).join(", ");
    let tables = (0..kinds.len()).map(|at| format!("t{at} = {{ nodes = [{nodes}], key = 'k', plugin = 'slots' }}\n"));
    let setup = Setup { servers: Servers::Private(1), options: &["--default-time-zone=+08:00"], ..Setup::default() };
    let bed = setup.serve(&format!("[schemas.shop.tables]\n{}", String::from_iter(tables)));
    let mut client = bed.client();
    for (at, (kind, keys)) in kinds.iter().enumerate() {
        client.run(format!("CREATE TABLE t{at} (k {kind})"));
        keys.split(", ").for_each(|key| drop(client.run(format!("INSERT INTO t{at} VALUES ({key})"))));
    }
    let reports = bed.admin().rows("VERIFY");
    assert!(reports.len() == kinds.len() && reports.iter().all(|report| report[1..3] == ["4", "0"]), "{reports:#?}");
}

#[test]
fn text_keys_are_warned_of_or_refused() {
    let settings = "nodes = ['dn0', 'dn2'], key = 'name', plugin = 'slots'";
    let mut bed = Bed::new(&table(settings));
    bed.load("CREATE TABLE t (name VARCHAR(9) COLLATE utf8mb4_general_ci)");
    assert!(bed.log().contains("exact_keys = true"), "{}", bed.log());
    let collated = |name| table(&format!("{settings}, collation = '{name}'"));
    assert_refused(&mut bed, &collated("utf8mb4_bin"), &["utf8mb4_bin", "has utf8mb4_general_ci"]);
    bed.serve(&collated("utf8mb4_general_ci"));
    assert!(!bed.log().contains("WARN"), "{}", bed.log());
}

#[test]
fn a_ring_takes_another_partitioner_with_all_its_copies() {
    let bed = Bed::new(&table(
        "nodes = ['dn0', 'dn1', 'dn2', 'dn3'], key = 'id', plugin = 'ring', properties = { replication = 2, vnodes = 1 }",
    ));
    bed.load(&format!(
        "{CREATE};\nINSERT INTO t (id) VALUES {};",
        Vec::from_iter((0..40).map(|id| format!("({id})"))).join(",")
    ));
    let load = |more: &[&str]| bed.cli(&[&["plugin", "load", "ring", "-t", "t", "-p", "vnodes=1"], more].concat());
    assert!(load(&["-p", "replication=3", "--allow-misplaced"]).failed().contains("shop.t"));
    load(&["-p", "replication=2", "-p", "partitioner=random", "--allow-misplaced"]).ok();
    bed.cli(&["verify"]).failed();
    bed.cli(&["verify", "--repair"]).ok();
    bed.same("SELECT * FROM t");
    (0..40).for_each(|id| drop(bed.same(format!("SELECT * FROM t WHERE id = {id}"))));
}

#[test]
fn an_account_that_cannot_record_layouts_still_finds_every_row() {
    let mut bed = Setup { servers: Servers::Private(1), ..Setup::default() }.without_proxy();
    fill_first_node(&bed, 0..4);
    let mut root = bed.node("dn0");
    root.run("CREATE USER plain@'127.0.0.1' IDENTIFIED BY 'secret'");
    for node in NODES {
        root.run(format!(
            "GRANT SELECT, INSERT, UPDATE, DELETE ON {}.* TO plain@'127.0.0.1'",
            bed.backends.database(node)
        ));
    }
    bed.serve(&(by_mod("'dn0', 'dn2'") + "[groups.g0]\nuser = 'plain'\npassword = 'secret'"));
    assert!(bed.log().contains("cannot write _shardcat_layouts"), "{}", bed.log());
    assert_eq!(bed.client().column("SELECT id FROM t WHERE id = 3"), ["3"]);
}

#[test]
fn data_that_was_out_of_reach_at_the_start_is_checked_when_it_returns() {
    let mut bed = Setup { servers: Servers::Private(1), ..Setup::default() }.without_proxy();
    fill_first_node(&bed, 0..4);
    bed.backends.private_server(0).kill();
    bed.serve(&by_mod("'dn0', 'dn2'"));
    assert!(bed.log().contains("node dn0"), "{}", bed.log());
    bed.backends.private_server(0).restart().unwrap();
    wait_until(|| bed.log().contains("misplaced rows"));
    wait_until(|| {
        bed.client().ask("SELECT id FROM t WHERE id = 3").into_result().is_ok_and(|reply| reply.rows.len() == 1)
    });
}

#[test]
fn a_repair_under_traffic_shows_every_row_once_and_loses_no_write() {
    const ROWS: u64 = 4000;
    let mut bed = Setup::default().without_proxy();
    fill_first_node(&bed, 0..ROWS);
    bed.serve(&by_mod("'dn0', 'dn2'"));
    let done = AtomicBool::new(false);
    let traffic = |seed: u64| {
        let (mut client, mut updates) = (bed.client(), 0);
        while !done.load(SeqCst) {
            let id = (seed + updates * 1237) % ROWS;
            assert_eq!(client.run(format!("UPDATE t SET n = n + 1 WHERE id = {id}")).affected_rows, 1);
            assert_eq!(client.value("SELECT COUNT(*) FROM t"), ROWS.to_string());
            updates += 1;
        }
        updates
    };
    let (repair, updates) = thread::scope(|scope| {
        let clients = [1, 2].map(|seed| scope.spawn(move || traffic(seed)));
        let repair = bed.cli(&["verify", "t", "--repair"]);
        done.store(true, SeqCst);
        (repair, clients.into_iter().map(|client| client.join().unwrap()).sum::<u64>())
    });
    repair.ok();
    assert_eq!(bed.node("dn2").value("SELECT SUM(id % 2) FROM t"), (ROWS / 2).to_string());
    assert_eq!(bed.client().value("SELECT SUM(n) FROM t"), updates.to_string());
}

#[test]
fn no_row_moves_while_a_statement_is_running() {
    let mut bed = Setup::default().without_proxy();
    fill_first_node(&bed, 0..4);
    bed.serve(&by_mod("'dn0', 'dn2'"));
    let mut blocker = bed.node("dn0");
    blocker.run("BEGIN");
    blocker.run("UPDATE t SET n = 1 WHERE id = 0");
    thread::scope(|scope| {
        scope.spawn(|| bed.client().run("UPDATE t SET n = 424242 WHERE id = 0"));
        let waiting =
            "SELECT 1 FROM information_schema.processlist WHERE info LIKE '%424242%' AND id <> CONNECTION_ID()";
        wait_until(|| !blocker.column(waiting).is_empty());
        scope.spawn(|| bed.cli(&["verify", "--repair"]).ok());
        thread::sleep(Duration::from_secs(1));
        let moved = bed.node("dn2").column("SELECT id FROM t");
        blocker.run("COMMIT");
        assert!(moved.is_empty(), "{moved:?}");
    });
    assert_eq!(bed.node("dn2").column("SELECT id FROM t"), ["1", "3"]);
}

/// Each kill is aimed at the moment when a batch is prepared on its new server.
#[test]
fn a_repair_that_is_killed_again_and_again_loses_and_doubles_no_row() {
    const ROWS: u64 = 20_000;
    let mut bed = Setup { servers: Servers::Private(2), ..Setup::default() }.without_proxy();
    fill_first_node(&bed, 0..ROWS);
    bed.serve(&by_mod("'dn0', 'dn2'"));
    let whole = [[ROWS.to_string(), (ROWS * (ROWS - 1) / 2).to_string()]];
    let mut target = bed.node("dn2");
    target.run("SET GLOBAL innodb_flush_log_at_trx_commit = 1");
    for _ in 0..12 {
        let mut admin = bed.admin();
        let repair = thread::spawn(move || admin.ask("VERIFY REPAIR"));
        while !repair.is_finished() && target.rows("XA RECOVER").is_empty() {}
        bed.restart();
        repair.join().unwrap();
        wait_until(|| target.rows("XA RECOVER").is_empty());
        assert_eq!(bed.client().rows("SELECT COUNT(*), SUM(id) FROM t"), whole);
    }
    bed.cli(&["verify", "--repair"]).ok();
    assert_eq!(bed.client().rows("SELECT COUNT(*), SUM(id) FROM t"), whole);
    assert_eq!(target.value("SELECT COUNT(*) FROM t"), (ROWS / 2).to_string());
}
