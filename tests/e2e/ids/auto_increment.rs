use shardcat_tests::{Bed, Servers, Setup};

use super::{CREATE, Second, TABLES};

/// Also compares the id that the reply carries, and the one that the session keeps.
#[track_caller]
fn same_ids(bed: &Bed, statements: &[&str]) {
    let mut pair = bed.pair();
    for sql in statements {
        let [expected, found] = [&mut pair.reference, &mut pair.proxy].map(|client| client.run(sql).last_insert_id);
        assert_eq!(found, expected, "{sql}");
        pair.same("SELECT LAST_INSERT_ID() + 0");
    }
    pair.same("SELECT id, buyer FROM orders ORDER BY id");
}

#[test]
fn ids_are_those_of_one_server() {
    let bed = Bed::new(TABLES);
    bed.load(CREATE);
    let many = format!("INSERT INTO orders (buyer) VALUES {}", ["(1), (2), (3)"; 700].join(", "));
    same_ids(
        &bed,
        &[
            "INSERT INTO orders VALUES (7, 1)",
            "INSERT INTO orders (buyer) VALUES (2)",
            "INSERT INTO orders VALUES (NULL, 1), (0, 2), (DEFAULT, 3)",
            &many,
            "INSERT INTO orders VALUES (5000, 0)",
            "INSERT INTO orders VALUES (3, 0)",
            "INSERT INTO orders SET buyer = 3",
            "SET auto_increment_increment = 10, auto_increment_offset = 4",
            "INSERT INTO orders (buyer) VALUES (1), (2), (3)",
            "INSERT INTO orders (buyer) VALUES (0)",
            "INSERT INTO orders VALUES (18446744073709551615, 2)",
        ],
    );
    assert!(bed.client().error("INSERT INTO orders (buyer) VALUES (1)").message.contains("run out of ids"));
}

#[test]
fn ddl_sets_the_next_id() {
    let bed = Bed::new(TABLES);
    bed.load(&format!("{CREATE} AUTO_INCREMENT = 40 COMMENT 'x AUTO_INCREMENT=900'"));
    let insert = "INSERT INTO orders (buyer) VALUES (1), (2)";
    same_ids(&bed, &[insert, "ALTER TABLE orders AUTO_INCREMENT = 700", insert]);
    same_ids(&bed, &["DELETE FROM orders WHERE id > 100", "ALTER TABLE orders AUTO_INCREMENT = 1", insert]);
    same_ids(&bed, &["CREATE INDEX by_buyer ON orders (buyer)", insert, "TRUNCATE orders", insert]);
    same_ids(&bed, &["DROP TABLE orders", CREATE, insert]);
}

#[test]
fn a_small_column_is_used_to_its_end() {
    let bed = Bed::new(TABLES);
    bed.load("CREATE TABLE orders (id TINYINT AUTO_INCREMENT PRIMARY KEY, buyer INT NOT NULL) AUTO_INCREMENT = 125");
    same_ids(&bed, &["INSERT INTO orders (buyer) VALUES (1), (2)", "INSERT INTO orders (buyer) VALUES (3)"]);
    assert!(bed.client().error("INSERT INTO orders (buyer) VALUES (0)").message.contains("run out of ids"));
}

#[test]
fn an_id_that_an_update_stores_is_not_generated() {
    let bed = Bed::new(TABLES);
    bed.load(CREATE);
    let mut client = bed.client();
    client.run("INSERT INTO orders (buyer) VALUES (1)");
    client.run("UPDATE orders SET id = 2 WHERE buyer = 1");
    assert_eq!(client.run("INSERT INTO orders (buyer) VALUES (0)").last_insert_id, Some(3));
}

#[test]
fn a_restart_goes_on_above_rows_that_were_stored_directly() {
    let mut bed = Bed::new(TABLES);
    bed.load(CREATE);
    bed.client().run("INSERT INTO orders (buyer) VALUES (1)");
    bed.node("dn3").run("INSERT INTO orders VALUES (9000, 3)");
    bed.restart();
    assert_eq!(bed.client().run("INSERT INTO orders (buyer) VALUES (1)").last_insert_id, Some(9001));
}

#[test]
fn what_one_proxy_does_spoils_no_block_that_another_holds() {
    let bed = Bed::new(TABLES);
    bed.load(CREATE);
    let second = Second::start(&bed);
    let (mut one, mut other) = (bed.client(), second.client());
    for _ in 0..5 {
        let next = one.run("INSERT INTO orders (buyer) VALUES (0)").last_insert_id.unwrap() + 1;
        other.run(format!("INSERT INTO orders VALUES ({next}, 1)"));
        assert!(one.run("INSERT INTO orders (buyer) VALUES (2)").last_insert_id > Some(next));
        (one, other) = (other, one);
    }
    for _ in 0..2 {
        one.run("TRUNCATE orders");
        other.run("INSERT INTO orders (buyer) VALUES (1)");
        one.run(format!("INSERT INTO orders (buyer) VALUES {}", ["(0)"; 100].join(", ")));
        other.run("INSERT INTO orders (buyer) VALUES (1), (1)");
        let mut ids = one.column("SELECT id FROM orders ORDER BY id");
        ids.dedup();
        assert_eq!(ids.len(), 103);
    }
}

#[test]
fn the_servers_own_increment_applies_and_given_keys_need_no_counter() {
    let options = &["--auto-increment-increment=2", "--auto-increment-offset=2"];
    let bed = Setup { servers: Servers::Private(2), options, ..Setup::default() }.serve(&TABLES.replace("buyer", "id"));
    let mut client = bed.client();
    client.run(CREATE);
    client.run("INSERT INTO orders (buyer) VALUES (1), (1), (1)");
    assert_eq!(client.column("SELECT id FROM orders ORDER BY id"), ["2", "4", "6"]);
    bed.backends.private_server(0).kill();
    assert_eq!(client.run("INSERT INTO orders VALUES (1003, 1)").affected_rows, 1);
    assert!(client.error("INSERT INTO orders (buyer) VALUES (1)").message.contains("node dn0"));
}
