//! A counter goes back when a replica that lacks its last updates is promoted.

use shardcat_tests::Bed;

use super::{CREATE, TABLES, assert_distinct, draw, install_mycat_function};

const SEQUENCES: &str = r#"
[sequences]
blocks = { node = "dn0" }
mycat = { source = "mycat", node = "dn0" }
group = { source = "group", nodes = ["dn0"], slots = 1, block = 10, adjust = true }
"#;

#[test]
fn no_source_repeats_an_id_when_its_counter_goes_back() {
    let bed = Bed::new(&format!("{TABLES}{SEQUENCES}"));
    let (mut client, mut node) = (bed.client(), bed.node("dn0"));
    client.run(CREATE);
    install_mycat_function(&mut node, "current_value");
    node.run("INSERT INTO MYCAT_SEQUENCE VALUES ('MYCAT', 0, 100)");

    let mut drawn: [Vec<u64>; 4] = Default::default();
    // Each round needs more than the one before can have left in hand.
    for count in [10, 200, 2000] {
        for (name, ids) in ["BLOCKS", "MYCAT", "GROUP"].iter().zip(&mut drawn) {
            ids.extend(draw(&mut client, name, count));
        }
        let first = client.run(format!("INSERT INTO orders (buyer) VALUES {}", vec!["(2)"; count].join(",")));
        drawn[3].extend((first.last_insert_id.unwrap()..).take(count));
        node.run("UPDATE _shardcat_sequences_v1 SET next_id = 1; UPDATE MYCAT_SEQUENCE SET current_value = 0");
        node.run("UPDATE sequence SET value = 0");
        // As if the rows were lost too.
        bed.node("dn2").run("TRUNCATE orders");
    }
    drawn.iter_mut().for_each(|ids| assert_distinct(ids));
}
