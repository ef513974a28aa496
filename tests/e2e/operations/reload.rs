//! Changing the configuration of a running proxy, and stopping it.

use std::thread::scope;

use rustix::process::Signal;
use shardcat_testbed::client_opts;
use shardcat_tests::TEST_TIMEOUT;

use super::*;

const CLERK: &str = "users.clerk.password = 'hush-hush'\n";

pub fn clerk_logs_in(proxy: &shardcat_tests::Proxy) -> bool {
    Client::try_connect(client_opts(proxy.clients, "clerk", "hush-hush")).is_ok()
}

fn orders(nodes: &str) -> String {
    format!("schemas.shop.tables.orders = {{ nodes = [{nodes}], key = 'id', plugin = 'mod' }}\n")
}

#[test]
fn a_reload_shows_what_changed_and_can_be_rolled_back() {
    let mut bed = plain("");
    let (mut admin, load) = (bed.admin(), Load::start([bed.proxy().opts()]));
    admin.error("CONFIG ROLLBACK");
    assert_eq!(
        reload(&bed, &format!("{CLERK}{}", orders("'dn0', 'dn2'"))),
        ["user clerk added", "table shop.orders added"]
    );
    assert!(clerk_logs_in(bed.proxy()));
    bed.load("CREATE TABLE orders (id INT PRIMARY KEY);\nINSERT INTO orders VALUES (1), (2), (3)");
    assert_eq!(bed.node("dn2").column("SELECT id FROM orders"), ["1", "3"]);

    rewrite(&bed, &orders("'dn0', 'dn2'"));
    assert!(bed.cli(&["reload"]).ok().contains("user clerk"));
    assert!(!clerk_logs_in(bed.proxy()));
    assert_eq!(admin.rows("CONFIG ROLLBACK"), [["user clerk", "added"]]);
    assert!(clerk_logs_in(bed.proxy()));
    let history = records(&mut admin, "SHOW CONFIG HISTORY");
    assert!(history.iter().any(|revision| revision["user"] == "admin"), "{history:?}");

    bed.proxy_mut().process.signal(Signal::HUP).unwrap();
    wait_until("the file is read again", || !clerk_logs_in(bed.proxy()));
    assert!(reload(&bed, &format!("server.workers = 7\n{}", orders("'dn0', 'dn2'")))[0].contains("needs a restart"));
    load.assert_nothing_failed("reloads");
    assert!(!bed.log().contains("hush-hush"));
}

#[test]
fn a_faulty_configuration_changes_nothing() {
    let mut bed = plain(&orders("'dn0', 'dn2'"));
    bed.load("CREATE TABLE orders (id INT PRIMARY KEY);\nINSERT INTO orders VALUES (1), (2), (3)");
    let mut admin = bed.admin();
    for (toml, reason) in [
        (orders("'dn0', 'dn9'"), "dn9"),
        (orders("'dn0', 'dn2'").replace("'mod'", "'absent.wasm'"), "absent.wasm"),
        (orders("'dn2', 'dn0'"), "belongs in"),
    ] {
        rewrite(&bed, &format!("{CLERK}{toml}"));
        let failure = admin.error("RELOAD");
        assert!(failure.message.contains(reason), "{toml}: {failure}");
        assert!(!clerk_logs_in(bed.proxy()));
        bed.same("SELECT id FROM orders WHERE id IN (1, 2) ORDER BY id");
    }
    std::fs::write(bed.config(), "[users").unwrap();
    bed.proxy_mut().process.signal(Signal::HUP).unwrap();
    wait_until("the fault is logged", || bed.log().contains("shardcat.toml:1"));
    bed.same("SELECT id FROM orders WHERE id = 3");
}

#[test]
fn a_configuration_is_checked_and_applied_as_text() {
    let mut bed = plain("");
    let mut admin = bed.admin();
    let toml = format!("{}\n[users.clerk]\npassword = 'hush-hush'\n", std::fs::read_to_string(bed.config()).unwrap());
    let quoted = mysql_async::Value::from(toml).as_sql(false);
    assert_eq!(admin.rows(format!("CONFIG CHECK {quoted}")), [["user clerk", "added"]]);
    assert!(!clerk_logs_in(bed.proxy()));
    assert_eq!(admin.rows(format!("CONFIG APPLY {quoted}")), [["user clerk", "added"]]);
    assert!(clerk_logs_in(bed.proxy()));
    bed.restart();
    assert!(clerk_logs_in(bed.proxy()));
}

#[test]
fn a_reload_takes_rights_from_clients_that_are_connected() {
    let bed = plain(CLERK);
    let mut app = bed.client();
    let mut clerk = Client::connect(client_opts(bed.proxy().clients, "clerk", "hush-hush").db_name(Some("shop")));
    app.run("DELETE FROM events");
    clerk.run(READ);
    reload(&bed, "users.app.read_only = true");
    app.error("DELETE FROM events");
    app.run(READ);
    clerk.error(READ);
}

#[test]
fn sigterm_lets_transactions_and_statements_finish() {
    let mut bed = plain("");
    let (mut open, mut busy, mut idle, opts) = (bed.client(), bed.client(), bed.client(), bed.proxy().opts());
    let mut node = bed.node("dn0");
    open.run("BEGIN; UPDATE place SET server = 1");
    scope(|scope| {
        scope.spawn(|| busy.run("UPDATE place SET server = server + 918273005"));
        wait_for_statement(&bed, "918273005", true);
        bed.proxy_mut().process.signal(Signal::TERM).unwrap();
        wait_until("no client is let in", || Client::try_connect(opts.clone()).is_err());
        wait_until("the idle client is sent away", || idle.ask("SELECT 1").error.is_some());
        open.run("INSERT INTO events VALUES (1)");
        open.run("COMMIT");
    });
    assert!(bed.proxy_mut().process.wait(Duration::from_secs(20)).unwrap().success());
    assert_eq!(node.value(READ), "918273006");

    bed.serve("server.drain_ms = 200");
    let mut stuck = bed.client();
    stuck.run("BEGIN; DELETE FROM events");
    bed.proxy_mut().process.signal(Signal::TERM).unwrap();
    bed.proxy_mut().process.wait(TEST_TIMEOUT).unwrap();
    assert_eq!(node.column("SELECT id FROM events FOR UPDATE"), ["1"]);
}

#[test]
fn the_log_can_be_json() {
    let json = "server.log_format = 'json'\nmonitor = { slow_ms = 0, slow_literals = true }\n";
    let bed = plain(json);
    let sql = "SELECT 'a \"quote\" and a\nline' FROM place";
    bed.client().run(sql);
    reload(&bed, &format!("{json}{CLERK}"));
    let log = bed.log();
    // The lines that say where it listens are on the standard output.
    let lines = log.lines().filter(|line| !line.starts_with("ready: ") && !line.starts_with("console "));
    let entries = Vec::from_iter(lines.map(|line| serde_json::from_str::<serde_json::Value>(line).expect(line)));
    assert!(entries.iter().all(|entry| entry["level"].is_string()), "{log}");
    assert!(entries.iter().any(|entry| entry["statement"] == sql) && log.contains("user clerk"), "{log}");
}
