//! Dumps are taken and restored through the proxy, by each server's own tools.

use std::fs::File;
use std::path::PathBuf;
use std::process::Command;

use mysql_async::OptsBuilder;
use shardcat_testbed::{Flavor, find_program};
use shardcat_tests::{Bed, Client, NODES, Servers, Setup, run, statements};

use crate::{install, login};

const TABLES: [&str; 5] = ["authors", "books", "countries", "settings", "visits"];

#[test]
fn mariadb_dump() {
    check_dumps(Flavor::MariaDb, "mariadb-dump");
}

#[test]
fn mysqldump() {
    check_dumps(Flavor::MySql, "mysqldump");
}

struct Tools<'a> {
    bed: &'a Bed,
    client: PathBuf,
    dumper: PathBuf,
}

impl Tools<'_> {
    fn dump(&self, source: OptsBuilder, options: &[&str]) -> PathBuf {
        let (file, [login @ .., _database]) = (self.bed.scratch.path().join("dump.sql"), login(&source.into()));
        let mut command = Command::new(&self.dumper);
        command.args(["--no-defaults", "--default-character-set=utf8mb4"]).args(login).args(options);
        let output = run(command.arg(format!("--result-file={}", file.display())).arg("shop"));
        let complaints: Vec<_> = output.stderr.lines().filter(|line| !line.contains("Using a password")).collect();
        assert!(complaints.is_empty(), "with {options:?}: {complaints:#?}");
        output.ok();
        file
    }

    fn restore(&self, file: PathBuf, target: OptsBuilder) {
        let mut command = Command::new(&self.client);
        command.arg("--no-defaults").args(login(&target.into())).stdin(File::open(file).expect("a dump"));
        let output = command.output().expect("a client");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
}

fn check_dumps(flavor: Flavor, dumper: &str) {
    let install = &install(flavor);
    let setup = Setup { servers: Servers::Private(2), install, private_reference: true, ..Setup::default() };
    let bed = &setup.serve(&format!(
        "[schemas.shop.tables]
         authors = {{ nodes = {NODES:?}, key = 'id', plugin = 'mod' }}
         books = {{ parent = 'authors', key = 'author_id', parent_key = 'id' }}
         countries = {{ nodes = {NODES:?}, global = true }}
         visits = {{ nodes = {NODES:?}, key = 'id', plugin = 'mod' }}"
    ));
    let client = install.client().expect("a client");
    let beside = Some(client.with_file_name(dumper)).filter(|path| path.is_file());
    let tools = Tools { bed, client, dumper: beside.or_else(|| find_program(dumper)).expect(dumper) };
    let (plain, sharded) = (bed.reference_opts(), bed.proxy().opts());
    let mut reference = bed.reference();
    statements(include_str!("library.sql")).iter().for_each(|sql| drop(reference.run(sql)));
    let contents = |side: &OptsBuilder| {
        let mut client = Client::connect(side.clone());
        TABLES.map(|table| client.run(format!("SELECT * FROM {table} ORDER BY 1")).rows)
    };
    let original = contents(&plain);

    println!("an unsharded database loads into a sharded one");
    tools.restore(tools.dump(plain.clone(), &["--single-transaction"]), sharded.clone());
    assert!(contents(&sharded) == original);
    assert_eq!(NODES.map(|node| bed.node(node).value("SELECT COUNT(*) FROM visits")), ["250"; 4]);

    let options: [&[&str]; 3] = [
        &["--single-transaction"],
        &["--single-transaction", "--routines", "--events", "--hex-blob", "--complete-insert", "--databases"],
        &["--lock-tables"],
    ];
    for options in options {
        println!("a dump of the proxy with {options:?} restores on either side");
        let file = tools.dump(sharded.clone(), options);
        for side in [&plain, &sharded] {
            Client::connect(side.clone()).run("DELETE FROM books; DELETE FROM visits; DROP TABLE settings");
            tools.restore(file.clone(), side.clone());
            assert!(contents(side) == original);
        }
    }
    for node in NODES {
        assert_eq!(bed.node(node).value("SELECT COUNT(*) FROM countries"), "2");
    }
    bed.same("INSERT INTO authors (name, country) VALUES ('after the restore', 'CN')");
    assert_eq!(bed.same("INSERT INTO books (author_id) VALUES (999)").error.map(|error| error.code), Some(1452));
    bed.same("SELECT name FROM authors ORDER BY id");
}
