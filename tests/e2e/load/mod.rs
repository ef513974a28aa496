//! LOAD DATA LOCAL.

mod failures;
mod formats;
mod placement;
mod random;

use shardcat_tests::{Bed, Client, Detail, NODES, Order, Pair, difference};

/// The size of the packets that a file is sent in, where it does not matter.
const PACKET: usize = 16 << 10;
const T: &str = "t = { ALL, key = 'id', plugin = 'mod' }\n";

/// `ALL` in the tables stands for every node.
fn serve(tables: &str, script: &str) -> Bed {
    let bed = Bed::new(&format!("[schemas.shop.tables]\n{}", tables.replace("ALL", &format!("nodes = {NODES:?}"))));
    bed.load(script);
    bed
}

/// `rest` starts at the table's name, or at REPLACE or IGNORE before it.
fn statement(rest: &str) -> String {
    let (verb, rest) =
        rest.split_at(["REPLACE ", "IGNORE "].iter().find(|it| rest.starts_with(**it)).map_or(0, |it| it.len()));
    format!("LOAD DATA LOCAL INFILE 'rows.txt' {verb}INTO TABLE {rest}")
}

/// How the answers, their info texts, their warnings or the table's rows differ between the sides, if they do.
fn load_difference(pair: &mut Pair, rest: &str, file: &[u8], packet: usize) -> Option<String> {
    let sql = statement(rest);
    let table = sql.split_once("INTO TABLE ").and_then(|(_, rest)| rest.split(' ').next()).expect("a table");
    let load = |client: &mut Client| {
        let answer = client.upload(&sql, file, packet);
        let remarks = answer.error.is_none().then(|| (client.driver().info().into_owned(), warnings(client)));
        (answer, remarks, client.ask(format!("SELECT * FROM {table}")))
    };
    let (expected, actual) = (load(&mut pair.reference), load(&mut pair.proxy));
    let remarks = || format!("server: {:#?}\nproxy:  {:#?}", expected.1, actual.1);
    difference(&expected.0, &actual.0, Order::Any, Detail::Values)
        .or_else(|| difference(&expected.2, &actual.2, Order::Any, Detail::Values))
        .or_else(|| (expected.1 != actual.1).then(remarks))
        .or_else(|| difference(&expected.0, &actual.0, Order::Any, Detail::Full))
}

/// Sorted, and without the names in backticks, since the databases' names differ. None if the list may be cut short.
fn warnings(client: &mut Client) -> Option<Vec<String>> {
    let plain = |row: Vec<String>| row.join(" ").split('`').step_by(2).collect::<String>();
    let mut found: Vec<_> = client.rows("SHOW WARNINGS").into_iter().map(plain).collect();
    found.sort();
    (found.len() < 64).then_some(found)
}

/// Loads each file on both sides, one after the other, and reports all that differ.
#[track_caller]
fn same_loads(bed: &Bed, setup: &str, loads: &[(&str, &[u8])]) {
    let (mut pair, mut faults) = (bed.pair(), Vec::new());
    for (rest, file) in loads {
        for packet in [PACKET, 1] {
            pair.load(setup);
            let found = load_difference(&mut pair, rest, file, packet);
            if let Some(found) = found {
                faults.push(format!("{rest}\n{} in packets of {packet}\n{found}", file.escape_ascii()));
                pair = bed.pair();
                for client in [&mut pair.reference, &mut pair.proxy] {
                    client.run(setup);
                }
                break;
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    bed.cli(&["verify"]).ok();
}
