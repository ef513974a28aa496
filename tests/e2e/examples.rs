//! The folders in `examples/` run as they are, with only the server's address and account changed.

use std::fs;
use std::path::Path;

use shardcat_testbed::{Scratch, Server, client_opts};
use shardcat_tests::{Client, Pair, Proxy, create_database, install, statements};

fn run(example: &str, schema: &str, lookups: &[&str]) {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples").join(example);
    let read = |name: &str| fs::read_to_string(source.join(name)).unwrap();
    let (server, scratch) = (Server::start(install(), &[]).unwrap(), Scratch::new().unwrap());
    for file in fs::read_dir(&source).unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_file()) {
        fs::copy(&file, scratch.path().join(file.file_name().unwrap())).unwrap();
    }
    let config = read("shardcat.toml")
        .replace("127.0.0.1:3306", &server.address().to_string())
        .replace("user = \"shardcat\"", &format!("user = \"{}\"", shardcat_testbed::USER))
        .replace("password = \"shardcat\"", &format!("password = \"{}\"", server.password()));
    let listeners = "[server]\nlisten = '127.0.0.1:0'\nadmin_listen = '127.0.0.1:0'\n";
    let proxy =
        Proxy::start(&scratch, &scratch.write("shardcat.toml", format!("{config}\n{listeners}")).unwrap()).unwrap();

    let client = Client::connect(client_opts(proxy.clients, "app", "change-me").db_name(Some(schema)));
    let mut pair = Pair { reference: Client::connect(create_database(server.opts(), "reference")), proxy: client };
    pair.load(&(read("schema.sql") + &read("data.sql")));
    assert_eq!(statements(&read("schema.sql")).len(), lookups.len());
    for lookup in lookups {
        let table = lookup.split(' ').next().unwrap();
        pair.same(format!("SELECT * FROM {table}"));
        assert!(pair.proxy.rows(format!("EXPLAIN SELECT * FROM {table}")).len() > 1);
        assert!(!pair.same(format!("SELECT * FROM {lookup}")).replies[0].rows.is_empty(), "{lookup}");
        assert_eq!(pair.proxy.rows(format!("EXPLAIN SELECT * FROM {lookup}")).len(), 1, "{lookup}");
    }
}

#[test]
fn six_rules() {
    let lookups = [
        "members WHERE id = 2",
        "loans WHERE id BETWEEN 10000 AND 19999",
        "shelves WHERE branch = 45",
        "books WHERE id = 900",
        "fines WHERE id = 142",
        "subjects WHERE code = 'QA76'",
    ];
    run("six-rules", "library", &lookups);
}

#[test]
fn two_databases_by_four_tables() {
    run("tddl", "trade", &["payments WHERE id = 6"]);
}

#[test]
fn a_ring_over_two_data_centres() {
    run("ring", "fleet", &["readings WHERE sensor = 1"]);
}
