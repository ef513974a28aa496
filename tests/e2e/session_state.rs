//! A pooled connection carries nothing from one client to the next.

use std::collections::BTreeMap;

use shardcat_tests::{Bed, Client, Detail, Order, Servers, Setup};

/// With one connection to each server, every client uses the same one.
const ONE_CONNECTION: &str = r#"
    server.workers = 1
    groups.g0.max_connections = 1
    schemas.shop.tables.parent = { nodes = ["dn0", "dn1"], key = "id", plugin = "mod" }
    schemas.shop.tables.child = { nodes = ["dn0", "dn1"], key = "id", plugin = "mod" }
"#;
const TABLES: &str = "CREATE TABLE parent (id INT PRIMARY KEY);
    CREATE TABLE child (id INT PRIMARY KEY, FOREIGN KEY (id) REFERENCES parent (id));
    INSERT INTO parent VALUES (1)";
/// These change by themselves.
const VOLATILE: [&str; 6] = ["error_count", "rand_seed1", "rand_seed2", "statement_id", "timestamp", "warning_count"];
/// Values for the variables that take no number.
const TEXT_VALUES: [(&str, &str); 12] = [
    ("character_set_", "'latin1'"),
    ("collation_", "'latin1_bin'"),
    ("default_collation_for_utf8mb4", "'utf8mb4_general_ci'"),
    ("lc_", "'de_DE'"),
    ("optimizer_switch", "'index_merge=off'"),
    ("optimizer_trace", "'enabled=on'"),
    ("session_track_system_variables", "'time_zone'"),
    ("storage_engine", "'MyISAM'"),
    ("default_storage_engine", "'MyISAM'"),
    ("default_tmp_storage_engine", "'MyISAM'"),
    ("system_versioning_asof", "'2020-01-01 00:00:00'"),
    ("time_zone", "'+05:00'"),
];

type Variables = BTreeMap<String, String>;

fn start_proxy(setup: Setup<'_>) -> Bed {
    let bed = setup.serve(ONE_CONNECTION);
    bed.load(TABLES);
    bed
}

fn start_on_shared_server() -> Bed {
    start_proxy(Setup { servers: Servers::Shared(1), ..Setup::default() })
}

fn read_variables(client: &mut Client, names: &[String]) -> Variables {
    let columns: Vec<_> = names.iter().map(|name| format!("@@session.{name}")).collect();
    let row = client.rows(format!("SELECT {} LIMIT 1", columns.join(", "))).remove(0);
    names.iter().cloned().zip(row).collect()
}

/// Every variable that has a session value.
fn list_session_variables(bed: &Bed) -> Vec<String> {
    let mut server = bed.reference();
    let mut names = server.column("SHOW SESSION VARIABLES");
    names.retain(|name| !name.contains('.') && server.ask(format!("SELECT @@session.{name}")).error.is_none());
    names
}

#[track_caller]
fn assert_same_variables(actual: &Variables, expected: &Variables, context: &str) {
    let differs = |(name, value): &(&String, &String)| !VOLATILE.contains(&name.as_str()) && expected[*name] != **value;
    let differences: Vec<_> = actual.iter().filter(differs).map(|it| (it, &expected[it.0])).collect();
    assert!(differences.is_empty(), "{context}: ((name, actual), expected) = {differences:?}");
}

/// Assigns another value than `current`, and returns the statement. None if no candidate is accepted.
fn change_variable(client: &mut Client, name: &str, current: &str) -> Option<String> {
    let number = current.parse::<f64>().ok().filter(|number| *number > 1.0);
    let texts = TEXT_VALUES.iter().filter(|(prefix, _)| name.starts_with(prefix)).map(|(_, value)| value.to_string());
    let numbers = number
        .into_iter()
        .flat_map(|it| [it * 2.0, it / 2.0])
        .filter(|it| *it < i64::MAX as f64)
        .map(|it| (it as u64).to_string());
    // 100000 is a harmless limit for a variable whose default is 0, such as a timeout.
    let mut candidates = texts.chain(numbers).chain(["100000", "0", "1", "2"].map(str::to_owned));
    candidates.find_map(|value| {
        let statement = format!("SET SESSION {name} = {value}");
        let is_accepted = client.ask(&statement).error.is_none();
        (is_accepted && client.value(format!("SELECT @@session.{name} LIMIT 1")) != current).then_some(statement)
    })
}

#[test]
fn no_session_variable_reaches_the_next_client() {
    let bed = start_on_shared_server();
    let (names, mut observer) = (list_session_variables(&bed), bed.client());
    // It includes `pseudo_thread_id`, so each comparison also proves that the backend connection is the same.
    let expected = read_variables(&mut observer, &names);
    assert!(expected.contains_key("pseudo_thread_id"));
    let mut changed = Vec::new();
    for name in &names {
        let mut client = bed.client();
        let Some(statement) = change_variable(&mut client, name, &expected[name]) else { continue };
        let own = read_variables(&mut client, &names);
        assert_same_variables(&read_variables(&mut observer, &names), &expected, &format!("after {statement}"));
        assert_same_variables(&read_variables(&mut client, &names), &own, &format!("restoring {statement}"));
        changed.push(name.as_str());
    }
    for name in ["foreign_key_checks", "unique_checks", "max_join_size", "collation_server", "sql_mode", "timestamp"] {
        assert!(changed.contains(&name), "{name} was not changed");
    }
    assert!(changed.len() > 100, "only {} variables were changed", changed.len());
    assert!(observer.value("SELECT ABS(@@timestamp - UNIX_TIMESTAMP(SYSDATE())) < 86400") == "1");
}

#[test]
fn coupled_variables_survive_a_change_of_client() {
    let bed = start_on_shared_server();
    let scripts = [
        "SET sql_big_selects = 1; SET max_join_size = 5000",
        "SET max_join_size = 6000; SET sql_big_selects = 1",
        "SET max_join_size = 7000; SET sql_big_selects = 1",
        "SET collation_server = 'latin1_bin'; SET character_set_server = 'ascii'",
        "SET character_set_server = 'ascii'; SET collation_server = 'latin1_bin'",
        "SET collation_connection = 'latin1_bin'; SET character_set_connection = 'ascii'",
        "SET @typed = 1.5; SET @typed = NULL",
        "DO 0",
    ];
    let mut pairs = scripts.map(|script| {
        let mut pair = bed.pair();
        format!("SET NAMES utf8mb4; {script}").split("; ").for_each(|sql| pair.load(sql));
        pair
    });
    let order = (0..scripts.len()).chain((0..scripts.len()).rev());
    for index in order {
        pairs[index].same(
            "SELECT @@max_join_size, @@sql_big_selects, @@character_set_server, @@collation_server, \
             @@character_set_connection, @@collation_connection",
        );
    }
    bed.client().run("SET @typed = 1.5; SET @typed = NULL");
    bed.same("SELECT @typed");
    pairs[6].same_as("SELECT @typed", Order::Any, Detail::Values);
}

#[test]
fn foreign_keys_stay_on_after_a_row_move_and_after_another_clients_set() {
    let bed = start_on_shared_server();
    let (mut first, mut second) = (bed.pair(), bed.pair());
    for (id, change) in [(2, "BEGIN"), (3, "COMMIT"), (4, "SET foreign_key_checks = 0, unique_checks = 0")] {
        first.load(change);
        first.load(&format!("UPDATE parent SET id = {id} WHERE id = {}", id - 1));
        first.same("SELECT @@foreign_key_checks, @@unique_checks, @@sql_mode, @@time_zone");
        if change != "BEGIN" {
            assert_eq!(second.same("INSERT INTO child VALUES (400)").error.map(|error| error.code), Some(1452));
            second.same("SELECT @@foreign_key_checks, @@unique_checks");
        }
    }
}

#[test]
fn a_user_variable_that_a_trigger_assigns_does_not_reach_another_client() {
    let bed = start_on_shared_server();
    for node in ["dn0", "dn1"] {
        bed.node(node).run("CREATE TRIGGER remember AFTER INSERT ON parent FOR EACH ROW SET @last_id = NEW.id");
    }
    let setups = [("DO 0", "NULL"), ("SET @last_id = 0", "0"), ("BEGIN; SELECT * FROM parent WHERE id = 1", "NULL")];
    for ((setup, expected), id) in setups.into_iter().zip(10..) {
        let (mut writer, mut reader) = (bed.client(), bed.client());
        writer.run(setup);
        writer.run(format!("INSERT INTO parent VALUES ({id}); COMMIT"));
        reader.run(setup);
        for _ in 0..2 {
            assert_eq!(reader.value("SELECT @last_id FROM parent WHERE id = 1"), expected, "after {setup}");
            reader.run("COMMIT");
        }
    }
}

#[test]
fn set_character_set_takes_the_schemas_collation() {
    let bed = start_on_shared_server();
    bed.load("CREATE TABLE note (body VARCHAR(9) CHARSET utf8mb4)");
    bed.same("SET CHARACTER SET utf8mb4");
    assert!(bed.same("SELECT @@collation_connection, @@collation_database, @@character_set_database").error.is_none());
    bed.load("INSERT INTO note VALUES ('a😀')");
    assert_eq!(bed.same("SELECT HEX(body) FROM note").into_result().unwrap().text(), [["61F09F9880"]]);
}

#[test]
fn show_cannot_assign_a_user_variable() {
    let bed = start_on_shared_server();
    bed.refused("SHOW VARIABLES WHERE Variable_name = 'port' AND (@a := 4) = 5");
    bed.refused("SHOW COLUMNS FROM parent WHERE (@a := Field) = 'id'");
    assert_eq!(bed.client().value("SELECT @a"), "NULL");
}

#[test]
fn a_failed_or_refused_set_leaves_nothing_behind() {
    let bed = start_on_shared_server();
    let (names, mut observer) = (list_session_variables(&bed), bed.client());
    let expected = read_variables(&mut observer, &names);
    for statement in [
        "SET foreign_key_checks = 0, time_zone = 'nowhere'",
        "SET foreign_key_checks = 0, sql_auto_is_null = 1, max_join_size = 9, character_set_results = 'utf16'",
    ] {
        let mut client = bed.client();
        client.run("BEGIN; SELECT * FROM parent WHERE id = 1");
        client.error(statement);
        assert_eq!(client.error("INSERT INTO child VALUES (400)").code, 1452, "{statement}");
        client.run("ROLLBACK");
        assert_same_variables(&read_variables(&mut observer, &names), &expected, statement);
    }
}

#[test]
fn the_effects_of_init_connect_are_kept() {
    let options = ["--init-connect=SET time_zone = '+03:00', div_precision_increment = 7"];
    let mut bed = Setup { servers: Servers::Private(1), options: &options, ..Setup::default() }.without_proxy();
    // The server skips `init_connect` for an administrator.
    let grant = "CREATE USER limited IDENTIFIED BY 'secret'; GRANT ALL ON `t%`.* TO limited";
    bed.node("dn0").run(grant);
    bed.serve(&format!("groups.g0.user = 'limited'\ngroups.g0.password = 'secret'\n{ONE_CONNECTION}"));
    let mut observer = bed.client();
    for statement in ["SET time_zone = '+09:00'", "SET div_precision_increment = 1", "SET @a = 1"] {
        bed.client().run(statement);
        assert_eq!(observer.rows("SELECT @@time_zone, @@div_precision_increment, @a IS NULL"), [["+03:00", "7", "1"]]);
    }
}
