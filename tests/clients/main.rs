//! Real clients log in and work, with each password method on each side of the proxy.
//!
//! Needs both servers with their clients, sysbench, a `python3` that has `requirements.txt`, Maven, Go, npm, PHP
//! and Chromium.

mod console;
mod drivers;
mod dumps;
mod rust_driver;

use std::process::Command;

use mysql_async::{Opts, OptsBuilder};
use shardcat_testbed::{Flavor, Install};
use shardcat_tests::{Bed, Client, NODES, Servers, Setup, run, sysbench};

const NATIVE: &str = "mysql_native_password";
const SHA2: &str = "caching_sha2_password";
const ACCESS_DENIED: &str = "1045";
/// Longer than a scramble, which both methods must then repeat or hash.
const BACKEND_PASSWORD: &str = "a backend password of more than twenty bytes";

#[test]
fn mariadb_backend() {
    check_clients(Flavor::MariaDb, "");
}

#[test]
fn mysql_backend_with_a_native_password() {
    check_clients(Flavor::MySql, &format!("WITH {NATIVE}"));
}

#[test]
fn mysql_backend_with_a_caching_sha2_password() {
    check_clients(Flavor::MySql, &format!("WITH {SHA2}"));
}

fn install(flavor: Flavor) -> Install {
    Install::of(flavor).expect("a server")
}

fn check_clients(backend: Flavor, identified: &str) {
    let server = install(backend);
    let setup = Setup { servers: Servers::Private(1), install: &server, private_reference: true, ..Setup::default() };
    let mut bed = setup.without_proxy();
    bed.node("dn0").run(format!(
        "CREATE USER proxy@'127.0.0.1' IDENTIFIED {identified} BY '{BACKEND_PASSWORD}';
         GRANT ALL ON *.* TO proxy@'127.0.0.1'"
    ));
    for offered in [NATIVE, SHA2] {
        println!("the proxy offers {offered}");
        bed.serve(&format!(
            "server.auth_plugin = '{offered}'
             groups.g0 = {{ user = 'proxy', password = '{BACKEND_PASSWORD}' }}
             [schemas.shop.tables]
             notes = {{ nodes = {NODES:?}, key = 'id', plugin = 'mod' }}
             sbtest1 = {{ nodes = {NODES:?}, key = 'id', plugin = 'mod' }}"
        ));
        check_cold_password_cache(&bed);
        for flavor in [Flavor::MariaDb, Flavor::MySql] {
            for method in [NATIVE, SHA2] {
                check_program(&bed, |opts| command_line_client(flavor, method, opts));
            }
        }
        check_program(&bed, pymysql);
        check_sysbench(&bed);
    }
}

/// Each open transaction needs a backend connection, whose login then finds MySQL's password cache empty.
fn check_cold_password_cache(bed: &Bed) {
    bed.client().run("CREATE TABLE notes (id INT PRIMARY KEY)");
    let mut clients: Vec<Client> = (0..8).map(|_| bed.client()).collect();
    for (id, client) in clients.iter_mut().enumerate() {
        bed.node("dn0").run("FLUSH PRIVILEGES");
        client.run("BEGIN");
        assert_eq!(client.run(format!("INSERT INTO notes (id) VALUES ({id})")).affected_rows, 1);
    }
    clients.iter_mut().for_each(|client| drop(client.run("ROLLBACK")));
    bed.client().run("DROP TABLE notes");
}

/// The program must print through the proxy what it prints on a plain server, and be kept out by a wrong password.
fn check_program(bed: &Bed, program: impl Fn(Opts) -> Command) {
    let output = |opts: OptsBuilder| run(&mut program(opts.into()));
    let expected = output(bed.reference_opts()).ok();
    assert!(expected.contains("青竹"), "{expected}");
    println!("{:?}", program(bed.proxy().opts().into()));
    assert_eq!(output(bed.proxy().opts()).ok(), expected);
    let denial = output(bed.proxy().opts().pass(Some("wrong"))).failed();
    assert!(denial.contains(ACCESS_DENIED), "{denial}");
}

fn command_line_client(flavor: Flavor, method: &str, target: Opts) -> Command {
    let mut command = Command::new(install(flavor).client().expect("a client"));
    command.args(["--no-defaults", "--default-character-set=utf8mb4", "--table"]);
    command.arg(format!("--default-auth={method}")).args(login(&target));
    command.arg("--execute").arg(include_str!("session.sql"));
    command
}

fn pymysql(target: Opts) -> Command {
    let mut command = Command::new("python3");
    command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/clients/pymysql_session.py")).args(login(&target));
    command.env("PYTHONUTF8", "1");
    command
}

fn login(target: &Opts) -> [String; 5] {
    [
        format!("--host={}", target.ip_or_hostname()),
        format!("--port={}", target.tcp_port()),
        format!("--user={}", target.user().unwrap_or_default()),
        format!("--password={}", target.pass().unwrap_or_default()),
        format!("--database={}", target.db_name().unwrap_or_default()),
    ]
}

#[test]
fn every_sysbench_script_runs_with_and_without_prepared_statements() {
    let bed = Bed::new(&format!("schemas.shop.tables.sbtest1 = {{ nodes = {NODES:?}, key = 'id', plugin = 'mod' }}"));
    let oltp = [
        "point_select",
        "read_only",
        "read_write",
        "write_only",
        "update_index",
        "update_non_index",
        "delete",
        "insert",
    ];
    let scripts = oltp.map(|script| format!("oltp_{script}"));
    for mode in ["--db-ps-mode=auto", "--db-ps-mode=disable"] {
        // With one thread and one seed, both sides are sent the same statements.
        for side in [bed.reference_opts(), bed.proxy().opts()] {
            let sysbench = |script: &str, verb: &str| {
                let mut command = sysbench::command(&side).expect("sysbench");
                command.args([mode, "--table-size=500", "--auto-inc=off", "--rand-seed=1", "--events=50", "--time=0"]);
                run(command.args(["--mysql-ignore-errors=", script, verb])).ok()
            };
            sysbench("oltp_read_write", "cleanup");
            sysbench("oltp_read_write", "prepare");
            // The rows that it prepares do not follow the seed.
            Client::connect(side.clone()).run("UPDATE sbtest1 SET k = id, c = MD5(id), pad = MD5(-id)");
            for script in scripts.iter().map(String::as_str).chain(["select_random_points", "select_random_ranges"]) {
                let report = sysbench(script, "run");
                assert_eq!(sysbench::figure(&report, "total number of events:").expect("a report"), 50.0, "{script}");
            }
        }
        // The ids that oltp_insert makes do not follow the seed.
        assert!(bed.same("SELECT k, c, pad FROM sbtest1 ORDER BY c, k, pad").replies[0].rows.len() > 400);
    }
}

fn check_sysbench(bed: &Bed) {
    let sysbench = |script: &str, verb: &str| {
        let mut command = sysbench::command(&bed.proxy().opts()).expect("sysbench");
        command.args(["--table-size=1000", "--auto-inc=off", "--db-ps-mode=disable", "--threads=4", "--events=400"]);
        run(command.args(["--time=0", script, verb])).ok()
    };
    let over_nodes = |sql: &str| NODES.map(|node| bed.node(node).value(sql).parse::<u64>().expect("a number"));
    let sum_of_k = || over_nodes("SELECT SUM(k) FROM sbtest1").iter().sum::<u64>();

    sysbench("oltp_point_select", "prepare");
    assert_eq!(over_nodes("SELECT COUNT(*) FROM sbtest1"), [250; 4]);
    assert_eq!(sysbench::figure(&sysbench("oltp_point_select", "run"), "read:").expect("a report"), 400.0);
    let before = sum_of_k();
    sysbench("oltp_update_index", "run");
    assert_eq!(sum_of_k(), before + 400);
    sysbench("oltp_point_select", "cleanup");
    assert_eq!(NODES.map(|node| bed.node(node).rows("SHOW TABLES LIKE 'sbtest1'").len()), [0; 4]);
}
