//! KILL, a client that leaves, and SHOW PROCESSLIST.

use std::time::{Duration, Instant};

use mysql_async::consts::Command::COM_QUERY;
use shardcat_tests::{ADMIN, APP, Bed, Client, Raw};
use shardcat_wire::SqlError;

/// Far less than the statements here would take.
const PROMPTLY: Duration = Duration::from_secs(20);

fn bed() -> Bed {
    let bed =
        Bed::new(r#"schemas.shop.tables.t = { nodes = ["dn0", "dn1", "dn2", "dn3"], key = "id", plugin = "mod" }"#);
    bed.load("CREATE TABLE t (id INT PRIMARY KEY, n INT)");
    bed.load("INSERT INTO t VALUES (0, 0), (1, 0), (2, 0), (3, 0)");
    bed
}

/// Waits until the servers are running statements with this alias, or none.
fn await_running(bed: &Bed, alias: &str, wanted: bool) {
    let count = format!(
        "SELECT COUNT(*) FROM information_schema.processlist WHERE info LIKE '%{alias}%' AND id <> CONNECTION_ID()"
    );
    let (mut nodes, start) = (["dn0", "dn1", "dn2", "dn3"].map(|node| bed.node(node)), Instant::now());
    while nodes.iter_mut().any(|node| node.value(&count) != "0") != wanted {
        assert!(start.elapsed() < PROMPTLY, "{alias} running: {}", !wanted);
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[test]
fn kill_query_undoes_the_statement_and_keeps_the_transaction() {
    let bed = bed();
    let (mut victim, mut holder) = (Raw::connect(bed.proxy().opts(), false), bed.client());
    holder.run("BEGIN; UPDATE t SET n = 9 WHERE id = 3");
    for sql in ["BEGIN", "UPDATE t SET n = 1 WHERE id = 0"] {
        assert_eq!(victim.ask(COM_QUERY, sql)[0][0], 0);
    }
    victim.send(COM_QUERY, "UPDATE t AS waits_for_lock SET n = n + 10");
    await_running(&bed, "waits_for_lock", true);
    bed.client().run(format!("KILL QUERY {}", victim.id));
    assert_eq!(SqlError::parse(&victim.read()).map(|error| error.code), Some(1317));
    holder.run("ROLLBACK");
    assert_eq!(victim.ask(COM_QUERY, "COMMIT")[0][0], 0);
    assert_eq!(holder.column("SELECT n FROM t ORDER BY id"), ["1", "0", "0", "0"]);
}

#[test]
fn a_killed_or_departed_client_leaves_nothing_running() {
    let bed = bed();
    for is_killed in [true, false] {
        let mut victim = Raw::connect(bed.proxy().opts(), false);
        victim.ask(COM_QUERY, "BEGIN");
        victim.ask(COM_QUERY, "UPDATE t SET n = 5");
        victim.send(COM_QUERY, "SELECT SLEEP(100) AS never_ends FROM t");
        await_running(&bed, "never_ends", true);
        if is_killed {
            bed.client().run(format!("KILL {}", victim.id));
            while victim.try_read().is_some() {}
        }
        drop(victim);
        await_running(&bed, "never_ends", false);
        assert_eq!(bed.client().column("SELECT n FROM t FOR UPDATE"), ["0"; 4]);
    }
}

#[test]
fn a_kill_never_reaches_another_clients_statement() {
    let bed = bed();
    let (mut victim, mut killer, mut bystander) = (bed.client(), bed.client(), bed.client());
    let kill = format!("KILL QUERY {}", victim.value("SELECT CONNECTION_ID()"));
    std::thread::scope(|scope| {
        let watched = scope.spawn(move || {
            for _ in 0..60 {
                assert_eq!(bystander.value("SELECT SLEEP(0.005) FROM t WHERE id = 1"), "0");
                assert_eq!(bystander.value("SELECT n FROM t WHERE id = 1"), "0");
            }
        });
        scope.spawn(move || (0..100).for_each(|_| drop(victim.ask("SELECT SLEEP(0.002) FROM t WHERE id = 1"))));
        while !watched.is_finished() {
            killer.ask(&kill);
            std::thread::sleep(Duration::from_millis(3));
        }
    });
}

#[test]
fn users_see_and_kill_only_their_own_connections() {
    let bed = bed();
    let mut other =
        Client::connect(bed.proxy().opts().user(Some(ADMIN.user)).pass(Some(ADMIN.password)).db_name(None::<&str>));
    let (mut app, others_id) = (bed.client(), other.value("SELECT CONNECTION_ID()"));
    let own_id = app.value("SELECT CONNECTION_ID()");
    let listed = app.rows("SHOW FULL PROCESSLIST");
    assert!(listed.iter().all(|row| row[1] == APP.user), "{listed:?}");
    let own = listed.iter().find(|row| row[0] == own_id).expect("its own");
    assert_eq!([&own[3], &own[4], &own[7]], ["shop", "Query", "SHOW FULL PROCESSLIST"]);
    assert_eq!(app.error(format!("KILL {others_id}")).code, 1095);
    assert_eq!(app.error("KILL 999999").code, 1094);
    assert_eq!(app.error("KILL QUERY CONNECTION_ID()").code, 1317);

    let mut admin = bed.admin();
    assert!([&own_id, &others_id].iter().all(|id| admin.column("SHOW PROCESSLIST").contains(id)));
    admin.run(format!("KILL CONNECTION {others_id}"));
    assert_eq!(other.error("DO 1").code, 0);
}
