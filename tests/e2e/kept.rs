//! What earlier releases stored, and the plugins built for them, must still be served.
//!
//! Each folder in `tests/kept` is one release's: its components, its state folder and its nodes' databases.
//! `SHARDCAT_KEEP=1` adds this release's. A kept folder is never edited.

use std::fs;
use std::path::{Path, PathBuf};

use shardcat_tests::{Bed, Client, NODES, Setup};

const TABLES: &str = r#"
    server.time_zone = "UTC"
    sequences.ticket = { node = "dn0", start = 500 }
    [schemas.shop.tables]
    orders = { nodes = ["dn$0-3"], key = "id", plugin = "mod", properties = { count = 2 } }
    people = { nodes = ["dn$0-3"], key = "name", collation = "utf8mb4_general_ci" }
"#;
const NEXT_TICKET: &str = "SELECT NEXT VALUE FOR MYCATSEQ_TICKET";

fn kept() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("kept")
}

fn copy_state(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for path in fs::read_dir(from).unwrap().map(|entry| entry.unwrap().path()) {
        let target = to.join(path.file_name().unwrap());
        if path.is_file() {
            fs::copy(path, target).unwrap();
        } else if !path.ends_with("compiled") {
            copy_state(&path, &target);
        }
    }
}

fn dump(mut node: Client) -> String {
    let literal = |cell: &String| format!("'{}'", cell.replace('\\', "\\\\").replace('\'', "''"));
    let mut script = String::new();
    for table in node.column("SHOW TABLES") {
        script += &format!("{};\n", node.rows(format!("SHOW CREATE TABLE {table}"))[0][1].replace("\n", ""));
        for row in node.rows(format!("SELECT * FROM {table}")) {
            let values: Vec<_> = row.iter().map(literal).collect();
            script += &format!("INSERT INTO {table} VALUES ({});\n", values.join(", "));
        }
    }
    script
}

fn keep(folder: &Path) {
    fs::create_dir(folder).expect("this release is kept already");
    let bed = Bed::new(TABLES);
    let mut client = bed.client();
    client.run("CREATE TABLE orders (id INT PRIMARY KEY AUTO_INCREMENT, buyer INT)");
    client.run("CREATE TABLE people (name VARCHAR(20) COLLATE utf8mb4_general_ci PRIMARY KEY)");
    client.run("INSERT INTO orders (buyer) VALUES (1), (2), (3)");
    let component = |name: &str| kept().join(format!("../../plugins/builtin/components/{name}.wasm"));
    let (partition, catlet) = (component("example-grow"), component("hello-join"));
    let load = |file: &Path, rest: &str| {
        bed.cli(&[vec!["plugin", "load", file.to_str().unwrap()], rest.split(' ').collect()].concat()).ok()
    };
    load(&partition, "--table orders -p from=1000 -p old_count=2");
    load(&catlet, "--catlet buyers -p table=orders -p column=buyer");
    client.run("INSERT INTO orders VALUES (1002, 4), (1003, 5), (1004, 6)");
    client.run("INSERT INTO people VALUES ('Zoë'), ('Ada'), ('Grace'), ('Émile')");
    assert_eq!(client.value(NEXT_TICKET), "500");

    fs::write(folder.join("tables.toml"), TABLES.replace("\n    ", "\n").trim_start()).unwrap();
    copy_state(&bed.scratch.path().join("state"), &folder.join("state"));
    NODES.iter().for_each(|node| fs::write(folder.join(format!("{node}.sql")), dump(bed.node(node))).unwrap());
}

fn serve(folder: &Path) {
    let read = |name: &str| fs::read_to_string(folder.join(name)).unwrap();
    let mut bed = Setup::default().without_proxy();
    NODES.iter().for_each(|node| drop(bed.node(node).run(read(&format!("{node}.sql")))));

    // Only the recorded layout says that the rows do not follow the configured function.
    let refusal = bed.try_serve(&read("tables.toml")).unwrap_err();
    assert!(format!("{refusal:#}").contains("orders"), "{refusal:#}");
    copy_state(&folder.join("state"), &bed.scratch.path().join("state"));
    bed.restart();

    let mut client = bed.client();
    let lookups = ["id = 3", "id = 1003"].map(|key| format!("orders WHERE {key}"));
    let names = ["zoe", "ADA ", "grace", "EMILE"].map(|name| format!("people WHERE name = '{name}'"));
    for lookup in lookups.iter().chain(&names) {
        assert_eq!(client.rows(format!("SELECT * FROM {lookup}")).len(), 1, "{lookup}");
        assert_eq!(client.rows(format!("EXPLAIN SELECT * FROM {lookup}")).len(), 1, "{lookup}");
    }
    assert_eq!(client.rows("/*!mycat:catlet=buyers*/ SELECT id FROM orders WHERE id = 1003"), [["1003", "5"]]);
    assert!(client.value(NEXT_TICKET).parse::<u64>().unwrap() > 500);
    assert!(client.run("INSERT INTO orders (buyer) VALUES (7), (8), (9), (10)").last_insert_id > Some(1004));
    bed.cli(&["verify"]).ok();
}

#[test]
fn each_kept_release_is_served() {
    if std::env::var_os("SHARDCAT_KEEP").is_some() {
        keep(&kept().join(env!("CARGO_PKG_VERSION")));
    }
    let folders: Vec<_> = fs::read_dir(kept()).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!folders.is_empty());
    folders.iter().for_each(|folder| serve(folder));
}
