//! The commands, as a user types them.

use std::process::Command;

use shardcat_testbed::{Scratch, free_port};
use shardcat_tests::{ADMIN, APP, Bed, Output, install, run, shardcat};

/// Nothing connects to the group's address.
const OFFLINE: &str = "[users.app]
password = 'secret'
schemas = ['shop']
[groups.main]
primary = '127.0.0.1:1'
user = 'proxy'
password = 'secret'
[nodes]
dn0 = { group = 'main', database = 'a' }
dn1 = { group = 'main', database = 'b' }
[schemas.shop.tables]
regions = { nodes = ['dn0', 'dn1'], global = true }
Orders = { nodes = ['dn0', 'dn1'], subtables = ['o0', 'o1'], key = 'id', plugin = 'mod' }
events = { nodes = ['dn0', 'dn1'], key = 'id', plugin = 'range', properties = { map = '0-9=1' } }
";

/// Runs `shardcat COMMAND CONFIG ARGUMENTS`, which must leave nothing behind.
fn offline(command: &str, toml: &str, arguments: &[&str]) -> Output {
    let scratch = Scratch::new().unwrap();
    let config = scratch.write("shardcat.toml", toml).unwrap();
    let files = || std::fs::read_dir(scratch.path()).unwrap().count();
    let before = files();
    let output = run(shardcat().arg(command).arg(config).args(arguments).current_dir(scratch.path()));
    assert_eq!(files(), before);
    output
}

#[test]
fn check_configures_every_plugin() {
    assert_eq!(offline("check", OFFLINE, &[]).ok(), "ok: 1 schema, 3 tables, 2 nodes\n");
    let broken =
        OFFLINE.replace("0-9=1", "0-9=2").replace("plugin = 'mod'", "plugin = 'mod', properties = { cuont = 2 }");
    let problems = offline("check", &broken, &[]).failed();
    for part in ["shardcat.toml:13", "cuont", "shardcat.toml:14", "fix:"] {
        assert!(problems.contains(part), "{problems}");
    }
}

#[test]
fn locate_prints_a_line_for_each_key() {
    let locate = |arguments: &[&str]| offline("locate", OFFLINE, arguments);
    assert_eq!(locate(&["orders", "--", "0", "-3", "6"]).ok(), "dn0\to0\ndn1\to1\ndn1\to0\n");
    assert_eq!(locate(&["shop.regions", "1"]).ok(), "dn0,dn1\tregions\n");
    let lines = locate(&["events", "--", "10", "x\ny", "9"]).ok();
    assert_eq!(Vec::from_iter(lines.lines().map(|line| line.split_once('\t').unwrap().0)), ["error", "error", "dn1"]);
    assert!(locate(&["order", "1"]).failed().contains("shop.orders"));
}

#[test]
fn import_prints_a_configuration_that_places_keys_alike() {
    let scratch = Scratch::new().unwrap();
    let schema = r#"<mycat:schema xmlns:mycat="http://io.mycat/">
        <schema name="shop"><table name="t" dataNode="dn$0-2" rule="by-id"/></schema>
        <dataNode name="dn$0-2" dataHost="main" database="db$0-2"/>
        <dataHost name="main" maxCon="9" minCon="1" balance="0" dbType="mysql" dbDriver="native">
            <heartbeat>select 1</heartbeat><writeHost host="m" url="127.0.0.1:1" user="proxy" password="secret"/>
        </dataHost></mycat:schema>"#;
    let rule = r#"<mycat:rule xmlns:mycat="http://io.mycat/">
        <tableRule name="by-id"><rule><columns>id</columns><algorithm>f</algorithm></rule></tableRule>
        <function name="f" class="io.mycat.route.function.PartitionByMod"><property name="count">3</property></function>
        </mycat:rule>"#;
    let server = r#"<mycat:server xmlns:mycat="http://io.mycat/"><user name="app">
        <property name="password">secret</property><property name="schemas">shop</property></user></mycat:server>"#;
    for (name, text) in [("schema.xml", schema), ("rule.xml", rule), ("server.xml", server)] {
        scratch.write(name, text).unwrap();
    }
    let toml = run(shardcat().arg("import").arg(scratch.path())).ok();
    assert_eq!(run(shardcat().arg("locate").arg(scratch.path()).args(["t", "4", "5"])).ok(), "dn1\tt\ndn2\tt\n");
    assert_eq!(offline("locate", &toml, &["t", "4", "5"]).ok(), "dn1\tt\ndn2\tt\n");
}

#[test]
fn a_proxy_that_cannot_be_reached_is_explained_without_the_password() {
    assert!(run(shardcat().args(["plugin", "list"])).failed().contains("SHARDCAT_ADMIN"));
    let closed = format!("127.0.0.1:{}", free_port().unwrap());
    for (url, reason) in [(format!("mysql://a:hunter2@{closed}"), &*closed), (format!("a:hunter2@{closed}"), "form")] {
        let error = run(shardcat().args(["plugin", "list", "--admin", &url])).failed();
        assert!(error.contains(reason) && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn only_an_administrator_reaches_the_admin_port() {
    let bed = Bed::new("");
    let port = bed.proxy().admin.port().to_string();
    let as_app = format!("mysql://{}:{}@127.0.0.1:{port}", APP.user, APP.password);
    assert!(bed.cli(&["verify", "--admin", &as_app]).failed().contains("denied"));

    let mut client = Command::new(install().client().expect("a command-line client"));
    client.args(["--no-defaults", "-h127.0.0.1", "-P", &port, "-u", ADMIN.user, "-e", "SELECT USER(); PLUGIN LIST"]);
    assert!(run(client.env("MYSQL_PWD", ADMIN.password)).ok().contains(ADMIN.user));
    assert!(bed.admin().column("HELP").iter().any(|statement| statement.starts_with("PLUGIN LOAD")));
    assert_eq!(bed.admin().error("PLUGIN LAOD").code, 1064);
}

#[test]
fn bash_completes_commands_and_their_options() {
    let script = run(shardcat().args(["completions", "bash"])).ok();
    let scratch = Scratch::new().unwrap();
    let complete = r#"source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        _shardcat shardcat "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}""#;
    let script = scratch.write("shardcat.bash", script).unwrap();
    let offers =
        |words: &str| run(Command::new("bash").args(["-c", complete]).arg(&script).args(words.split(' '))).ok();
    assert_eq!(offers("shardcat dem"), "demo\n");
    assert_eq!(offers("shardcat plugin load --tab"), "--table\n");
}
