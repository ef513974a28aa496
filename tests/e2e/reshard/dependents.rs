//! Views follow a table to its new layout. A view or stored program that cannot follow stops the move.

use shardcat_tests::config::write_toml;
use shardcat_tests::{Bed, Client, Detail, Moment, Order, Servers, Setup, Wiretap};

use super::{counts, fill, reshard, spread, statement, wait_for, wait_until};

const CREATE_THINGS: &str = "CREATE TABLE things (id INT PRIMARY KEY, n INT, note VARCHAR(20) CHARACTER SET utf8mb4)";
const NATIVE_VIEWS: &str = r"CREATE VIEW everything AS SELECT * FROM things;
    CREATE VIEW totals (kind, total) AS SELECT n % 3, SUM(id) FROM things GROUP BY n % 3;
    CREATE VIEW nested AS SELECT e.id, total FROM everything e, totals WHERE e.n = totals.kind;
    CREATE VIEW labeled AS SELECT things.id, label FROM things LEFT JOIN labels USING (n);
    CREATE VIEW literals AS SELECT id, HEX(CONCAT(note, 'it''s \\ é😀')) AS text, CHARSET(_latin1'x') AS name FROM things
        WHERE id > 4 WITH CHECK OPTION;
    CREATE VIEW highest AS WITH top AS (SELECT MAX(id) AS id FROM things) SELECT id FROM top UNION SELECT 0;
    CREATE VIEW subtotals AS SELECT n, SUM(id) AS total FROM things GROUP BY n WITH ROLLUP;
    CREATE VIEW unrelated AS SELECT * FROM labels";

fn create_things(bed: &Bed) {
    bed.load(CREATE_THINGS);
    fill(&mut [bed.client(), bed.reference()], "things", 20, |n| format!("{n}, {}, 'note {n}'", n % 5));
}

fn create_native_views(bed: &Bed) {
    bed.load(
        "CREATE TABLE labels (n INT PRIMARY KEY, label CHAR(3)); INSERT INTO labels VALUES (1, 'one'), (2, 'two')",
    );
    bed.node("dn0").run(NATIVE_VIEWS);
    bed.reference().run(NATIVE_VIEWS);
}

#[track_caller]
fn assert_same_views(bed: &Bed, names: &[&str]) {
    for name in names {
        assert_eq!(bed.same_as(format!("SELECT * FROM {name}"), Order::Any, Detail::Values).error, None, "{name}");
        let list_columns = |mut client: Client| client.column(format!("SHOW COLUMNS FROM {name}"));
        assert_eq!(list_columns(bed.client()), list_columns(bed.reference()), "{name}");
    }
}

#[test]
fn views_follow_a_table_that_is_sharded_renamed_and_moved_off_their_node() {
    const VIEWS: [&str; 10] = [
        "everything",
        "totals",
        "nested",
        "labeled",
        "literals",
        "highest",
        "subtotals",
        "unrelated",
        "proxied",
        "over_proxied",
    ];
    let mut bed = Bed::new("");
    create_things(&bed);
    create_native_views(&bed);
    bed.load("CREATE VIEW proxied AS SELECT id FROM things WHERE n > 1");
    for mut client in [bed.node("dn0"), bed.reference()] {
        client.run("CREATE VIEW over_proxied AS SELECT COUNT(*) AS row_count FROM proxied");
    }
    assert_same_views(&bed, &VIEWS);
    assert_eq!(bed.same("UPDATE everything SET n = 4 WHERE id = 1").error, None);

    let moved = "schemas.shop.tables.things = { nodes = ['dn2', 'dn3'], subtables = 'things_$0-1', key = 'id', plugin = 'slots' }";
    for (step, toml) in [&spread("things", "id", 4)[..], moved].into_iter().enumerate() {
        reshard(&bed, "things", toml, &[]).ok();
        bed.same(format!("INSERT INTO things VALUES ({}, 2, 'new')", 101 + step));
        assert_same_views(&bed, &VIEWS);
        assert!(bed.client().error("INSERT INTO everything VALUES (7000, 0, '')").message.contains("view"));
        assert_eq!(bed.same(format!("INSERT INTO unrelated VALUES ({}, 'new')", 3 + step)).error, None);
        bed.restart();
        assert_same_views(&bed, &VIEWS);
    }
}

#[test]
fn a_view_in_another_schema_follows_and_a_crash_or_cancel_leaves_it_whole() {
    let mut bed = Setup::default().without_proxy();
    let tap = Wiretap::new(&bed.backends, 2);
    let settings = tap.toml() + "schemas.reports.default_node = 'dn1'\nusers.app.schemas = ['shop', 'reports']\n";
    bed.serve(&settings);
    create_things(&bed);
    bed.node("dn1")
        .run(format!("CREATE VIEW summary AS SELECT SUM(id) AS total FROM {}.things", bed.backends.database("dn0")));
    let target = settings + "schemas.shop.tables.things = { nodes = ['dn2', 'dn3'], key = 'id', plugin = 'mod' }";

    let draining = tap.arm(|_, sql| sql.contains("_log_") && sql.ends_with("NOWAIT"), Moment::Before);
    bed.admin().run(statement(&bed, "things", &target));
    let held = draining.wait();
    bed.admin().run("RESHARD CANCEL");
    held.cut();
    wait_for(&mut bed.admin(), "|cancelled|");
    assert_eq!(bed.node("dn1").value("SELECT total FROM summary"), "210");
    let mut left = bed.node("dn1").column("SHOW TABLES");
    left.retain(|name| name != "_shardcat_commits");
    assert_eq!(left, ["summary"]);

    let swapping = tap.arm(|_, sql| sql.starts_with("RENAME") && sql.contains("_view_stub_"), Moment::Before);
    bed.admin().run(statement(&bed, "things", &target));
    let held = swapping.wait();
    bed.kill_proxy();
    held.cut();
    bed.restart();
    assert_eq!(bed.client().value("SELECT total FROM reports.summary"), "210");
    wait_for(&mut bed.admin(), "|done|");
    assert_eq!(counts(&bed, "things"), ["-", "-", "10", "10"]);
}

#[test]
fn a_view_over_two_tables_with_one_name_keeps_them_apart() {
    let settings = "schemas.archive.default_node = 'dn1'\nusers.app.schemas = ['shop', 'archive']\n";
    let bed = Bed::new(settings);
    create_things(&bed);
    let [shop, archive] = ["dn0", "dn1"].map(|node| bed.backends.database(node));
    bed.node("dn1").run("CREATE TABLE things (id INT PRIMARY KEY); INSERT INTO things VALUES (2), (3)");
    bed.node("dn0").run(format!(
        "CREATE VIEW correlated AS SELECT id FROM things
            WHERE EXISTS (SELECT 1 FROM {archive}.things WHERE {archive}.things.id = {shop}.things.id);
         CREATE VIEW joined AS SELECT {shop}.things.id FROM things
            JOIN {archive}.things ON {archive}.things.id = {shop}.things.id;
         CREATE VIEW derived AS SELECT id FROM (SELECT id FROM things) AS things WHERE id IN (2, 3)"
    ));
    assert_eq!(bed.client().value("SELECT COUNT(*) FROM archive.things"), "2");
    let layout = "schemas.shop.tables.things = { nodes = ['dn0', 'dn2'], key = 'id', plugin = 'mod' }";
    reshard(&bed, "things", &(settings.to_owned() + layout), &[]).ok();
    for name in ["correlated", "joined", "derived"] {
        assert_eq!(bed.client().column(format!("SELECT id FROM {name} ORDER BY id")), ["2", "3"], "{name}");
    }
}

#[test]
fn a_view_keeps_its_order_and_does_not_lose_its_collation() {
    let bed = Bed::new("");
    create_things(&bed);
    for mut client in [bed.node("dn0"), bed.reference()] {
        client.run(
            "CREATE VIEW newest AS SELECT id, n FROM things ORDER BY id DESC;
             CREATE VIEW ranking AS SELECT n, SUM(id) AS total FROM things GROUP BY n ORDER BY total DESC;
             SET NAMES utf8mb4 COLLATE utf8mb4_bin;
             CREATE VIEW filtered AS SELECT id FROM things WHERE note = 'NOTE 1' OR note IN ('note 2', 'note 3')",
        );
    }
    let target = spread("things", "id", 4);
    bed.node("dn0").run(
        "SET NAMES utf8mb4 COLLATE utf8mb4_bin; CREATE VIEW exact AS SELECT id FROM things WHERE IF(n, 'a', 'b') = 'A'",
    );
    let error = bed.admin().error(statement(&bed, "things", &target)).message;
    assert!(error.contains(".exact") && error.contains("utf8mb4_bin"), "{error}");
    bed.node("dn0").run("DROP VIEW exact");

    reshard(&bed, "things", &target, &[]).ok();
    assert_same_views(&bed, &["filtered"]);
    for query in ["SELECT id FROM newest", "SELECT id FROM newest WHERE n = 1 LIMIT 2", "SELECT n FROM ranking"] {
        assert_eq!(bed.client().column(query), bed.reference().column(query), "{query}");
    }
}

#[test]
fn a_read_of_a_view_waits_for_the_cutover() {
    let mut bed = Setup::default().without_proxy();
    let tap = Wiretap::new(&bed.backends, 2);
    bed.serve(&tap.toml());
    create_things(&bed);
    create_native_views(&bed);
    let swapping = tap.arm(|_, sql| sql.starts_with("RENAME") && sql.contains("_old_"), Moment::After);
    bed.admin().run(statement(&bed, "things", &(tap.toml() + &spread("things", "id", 4))));
    let (held, mut client, mut admin) = (swapping.wait(), bed.client(), bed.admin());
    std::thread::scope(|scope| {
        let reading = scope.spawn(|| client.value("SELECT COUNT(*) FROM everything"));
        wait_until(|| reading.is_finished() || admin.rows("SHOW PROCESSLIST").concat().concat().contains("everything"));
        drop(held);
        assert_eq!(reading.join().unwrap(), "20");
    });
}

#[test]
fn views_follow_a_reload_and_a_restart_with_another_layout() {
    const VIEWS: [&str; 4] = ["everything", "totals", "nested", "literals"];
    let mut bed = Bed::new("schemas.shop.tables.things = { node = 'dn0' }");
    create_things(&bed);
    create_native_views(&bed);
    let [dn0, dn1] = ["dn0", "dn1"].map(|node| bed.backends.database(node));
    bed.node("dn1").run(format!("CREATE VIEW unserved AS SELECT id FROM {dn0}.things"));
    bed.node("dn0").run(format!("CREATE VIEW indirect AS SELECT id FROM {dn1}.unserved"));
    assert_eq!(bed.client().rows("SELECT * FROM indirect").len(), 20);
    let by_range = |nodes: &str, map: &str| {
        format!(
            "schemas.shop.tables.things = {{ nodes = [{nodes}], key = 'id', plugin = 'range', files.map = {{ text = \"{map}\" }} }}"
        )
    };

    write_toml(&bed.scratch, &bed.backends, &by_range("'dn0', 'dn2'", "0-99=0\\n100-199=1"));
    bed.node("dn0").run("CREATE TRIGGER cascading AFTER DELETE ON labels FOR EACH ROW DELETE FROM things");
    assert!(bed.admin().error("RELOAD").message.contains(&format!("trigger {dn0}.cascading")));
    bed.node("dn0").run("DROP TRIGGER cascading");
    bed.admin().run("RELOAD");
    bed.same("INSERT INTO things VALUES (100, 1, 'far')");
    assert_same_views(&bed, &VIEWS);
    assert!(bed.client().error("SELECT * FROM indirect").message.contains("unserved"));
    bed.client().run("DROP VIEW indirect");

    bed.serve(&by_range("'dn0', 'dn2', 'dn3'", "0-99=0\\n100-199=1\\n200-299=2"));
    bed.same("INSERT INTO things VALUES (200, 2, 'farther')");
    assert_same_views(&bed, &VIEWS);
}

#[test]
fn a_view_or_stored_program_that_cannot_follow_stops_the_move_by_name() {
    let bed = Bed::new("");
    create_things(&bed);
    bed.load("CREATE TABLE accounts (id INT PRIMARY KEY, things INT)");
    bed.node("dn0").run(
        "CREATE VIEW everything AS SELECT * FROM things;
         CREATE FUNCTION twice(n INT) RETURNS INT DETERMINISTIC RETURN n * 2;
         CREATE TRIGGER harmless BEFORE UPDATE ON accounts FOR EACH ROW SET NEW.things = LENGTH('things')",
    );
    let (target, dn0) = (spread("things", "id", 4), bed.backends.database("dn0"));
    for (node, kind, definition) in [
        ("dn0", "TRIGGER", "AFTER INSERT ON accounts FOR EACH ROW INSERT INTO things (id) VALUES (NEW.id)"),
        ("dn0", "PROCEDURE", "() BEGIN DO 'it''s'; DELETE FROM things; DO 'it''s'; END"),
        ("dn0", "PROCEDURE", "(text TEXT) BEGIN SET @text = text; PREPARE s FROM @text; EXECUTE s; END"),
        ("dn0", "FUNCTION", "() RETURNS INT READS SQL DATA RETURN (SELECT COUNT(*) FROM everything)"),
        ("dn1", "EVENT", &format!("ON SCHEDULE EVERY 1 DAY DISABLE DO DELETE FROM {dn0}.things")),
        ("dn3", "PROCEDURE", "() SELECT COUNT(*) FROM things"),
        ("dn0", "VIEW", "AS SELECT twice(id) FROM things"),
        ("dn1", "VIEW", &format!("AS SELECT id FROM {dn0}.everything")),
    ] {
        bed.node(node).run(format!("CREATE {kind} offender {definition}"));
        let expected = format!("{} {}.offender", kind.to_lowercase(), bed.backends.database(node));
        let error = bed.admin().error(statement(&bed, "things", &target)).message;
        assert!(error.contains(&expected) && !error.contains("harmless"), "{definition}: {error}");
        bed.node(node).run(format!("DROP {kind} offender"));
    }
    assert!(bed.admin().rows("SHOW RESHARD").is_empty());

    // One that is created during the copy is found at the cutover.
    let (mut admin, start) = (bed.admin(), statement(&bed, "things", &target));
    admin.run(format!("{start} THROTTLE 1"));
    bed.node("dn0").run("CREATE TRIGGER late AFTER DELETE ON accounts FOR EACH ROW DELETE FROM things");
    assert!(reshard(&bed, "things", &target, &[]).failed().contains(&format!("trigger {dn0}.late")));
    assert_eq!(counts(&bed, "things"), ["20", "-", "-", "-"]);
    bed.node("dn0").run("DROP TRIGGER late");
    reshard(&bed, "things", &target, &[]).ok();
    assert_eq!(bed.client().rows("SELECT * FROM everything").len(), 20);
}

#[test]
fn a_definition_that_the_account_cannot_read_stops_the_move() {
    let options = &["--log-bin-trust-function-creators=1"];
    let mut bed = Setup { servers: Servers::Private(1), options, ..Setup::default() }.without_proxy();
    let mut root = Client::connect(bed.backends.server_opts(0));
    let databases = format!("`{}%`.*", bed.backends.database("dn"));
    root.run(format!(
        "CREATE USER modest@'127.0.0.1' IDENTIFIED BY 'modest';
         GRANT SELECT, INSERT, UPDATE, DELETE, CREATE, DROP, ALTER, TRIGGER, LOCK TABLES ON {databases} TO modest@'127.0.0.1'"
    ));
    let layout =
        |count| "groups.g0 = { user = 'modest', password = 'modest' }\n".to_owned() + &spread("things", "id", count);
    bed.serve(&layout(2));
    create_things(&bed);
    bed.node("dn0")
        .run("CREATE VIEW secret AS SELECT * FROM things; CREATE PROCEDURE purge_things() DELETE FROM things");
    assert!(bed.client().error("SELECT * FROM secret").message.contains("SHOW VIEW"));
    for (expected, grant) in
        [("secret", "SHOW VIEW"), ("EXECUTE", "EXECUTE"), ("EVENT", "EVENT"), ("purge_things", "USAGE")]
    {
        let error = bed.admin().error(statement(&bed, "things", &layout(3))).message;
        assert!(error.contains(expected), "{expected}: {error}");
        root.run(format!("GRANT {grant} ON {databases} TO modest@'127.0.0.1'"));
        // A connection keeps the privileges that it has on its current database.
        bed.restart();
    }
    assert_eq!(bed.client().rows("SELECT * FROM secret").len(), 20);
}
