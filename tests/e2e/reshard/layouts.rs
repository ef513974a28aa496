//! Each kind of layout, as a source and as a target.

use shardcat_tests::{Bed, Detail, Order, Servers, Setup};

use super::{assert_nothing_is_left, counts, fill, reshard, spread, statement, wait_for};

fn orders(bed: &Bed, count: u64) {
    bed.load("CREATE TABLE orders (id INT AUTO_INCREMENT PRIMARY KEY, customer INT NOT NULL, CHECK (customer >= 0))");
    fill(&mut [bed.client(), bed.reference()], "orders", count, |n| format!("{n}, {}", n / 10));
}

#[test]
fn a_dry_run_foretells_the_move_and_the_layout_outlives_a_restart() {
    let mut bed = Bed::new(&spread("orders", "id", 2));
    orders(&bed, 120);
    let three = spread("orders", "id", 3);
    let forecast = reshard(&bed, "orders", &three, &["--dry-run"]).ok();
    let lines: Vec<_> = forecast.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    let expected = ["dn0 orders 60 40 20 40", "dn1 orders 60 40 20 40", "dn2 orders 0 40 40 0"];
    assert_eq!(lines[1..], expected.map(|line| format!("shop.orders {line}")));
    assert_eq!(counts(&bed, "orders"), ["60", "60", "-", "-"]);
    assert_nothing_is_left(&bed);

    assert!(reshard(&bed, "orders", &three, &[]).ok().contains("120 rows"));
    assert_eq!(counts(&bed, "orders"), ["40", "40", "40", "-"]);
    assert_nothing_is_left(&bed);
    for _ in 0..2 {
        bed.same("SELECT * FROM orders WHERE id IN (2, 3, 4) ORDER BY id");
        assert_eq!(
            bed.client().error("INSERT INTO orders VALUES (500, -1)").state,
            bed.reference().error("INSERT INTO orders VALUES (500, -1)").state
        );
        bed.cli(&["verify"]).ok();
        bed.restart();
    }
    assert!(reshard(&bed, "orders", &three, &[]).failed().contains("already has the layout"));
}

#[test]
fn a_plain_table_takes_every_kind_of_layout_and_no_id_comes_twice() {
    let bed = Bed::new("");
    orders(&bed, 100);
    let table = |settings: &str| format!("schemas.shop.tables.orders = {{ {settings} }}\n");
    let new_database = "nodes.dn4 = { group = 'g1', database = '{dn3}_more' }\n".to_owned();
    let steps = [
        (spread("orders", "customer", 2), ["50", "50", "-", "-"]),
        (table("nodes = ['dn2', 'dn3'], global = true"), ["-", "-", "100", "100"]),
        (new_database.clone() + &table("nodes = ['dn4', 'dn1'], key = 'id', plugin = 'mod'"), ["-", "50", "-", "-"]),
        (table("nodes = ['dn1', 'dn2'], subtables = 'orders_$0-1', key = 'id', plugin = 'slots'"), ["-"; 4]),
        (table("node = 'dn0'"), ["100", "-", "-", "-"]),
    ];
    let mut highest = 100;
    for (toml, expected) in steps {
        let id = bed.client().run("INSERT INTO orders (customer) VALUES (1)").last_insert_id.unwrap();
        assert!(id > highest, "{id} after {highest}, before {toml}");
        highest = id;
        bed.client().run(format!("DELETE FROM orders WHERE id = {id}"));
        reshard(&bed, "orders", &toml, &[]).ok();
        assert_eq!(counts(&bed, "orders"), expected, "{toml}");
        bed.same("SELECT * FROM orders ORDER BY id");
        bed.same("SELECT id FROM orders WHERE customer = 3 AND id = 31");
        bed.cli(&["verify"]).ok();
    }
    assert!(bed.client().run("INSERT INTO orders (customer) VALUES (1)").last_insert_id.unwrap() > highest);
    assert_nothing_is_left(&bed);
}

#[test]
fn children_follow_a_parent_that_moves_meanwhile_and_neighbours_go_along() {
    let children = "schemas.shop.tables.items = { parent = 'orders', key = 'order_id', parent_key = 'id' }\n\
        schemas.shop.tables.notes = { parent = 'items', key = 'item_id', parent_key = 'id' }\n";
    let layout = |key, count| {
        [spread("orders", key, count), spread("bills", "id", count), spread("stays", "id", 2)].concat() + children
    };
    let bed = Bed::new(&layout("id", 2));
    orders(&bed, 40);
    bed.load(
        "CREATE TABLE items (id INT PRIMARY KEY, order_id INT, KEY (order_id));
         CREATE TABLE notes (id INT PRIMARY KEY, item_id INT, KEY (item_id));
         CREATE TABLE bills (id INT PRIMARY KEY, n INT); CREATE TABLE stays (id INT PRIMARY KEY, n INT)",
    );
    for table in ["items", "notes", "bills", "stays"] {
        fill(&mut [bed.client(), bed.reference()], table, 40, |n| format!("{n}, {}", 41 - n));
    }
    let (mut admin, start) = (bed.admin(), statement(&bed, "items", &layout("customer", 4)));
    let forecast = admin.rows(format!("{start} DRY RUN"));
    let after = |table: &str| Vec::from_iter(forecast.iter().filter(|row| row[0] == table).map(|row| row[4].clone()));
    assert_eq!([after("shop.notes"), after("shop.stays")], [after("shop.orders"), Vec::new()]);

    // A snapshot of another table keeps the cutover waiting, since it would see the new shards as they were then.
    admin.run(format!("{start} THROTTLE 20"));
    wait_for(&mut admin, "|copying|");
    let mut open = bed.client();
    open.run("BEGIN");
    open.run("SELECT * FROM stays");
    admin.run(&start);
    wait_for(&mut admin, "transaction to end");
    bed.same("UPDATE orders SET customer = 1 WHERE id < 5");
    assert_eq!(open.value("SELECT COUNT(*) FROM notes"), "40");
    open.run("COMMIT");
    wait_for(&mut admin, "|done|");

    for table in ["orders", "items", "notes"] {
        assert_eq!(counts(&bed, table), ["6", "14", "10", "10"], "{table}");
    }
    assert_eq!([counts(&bed, "bills"), counts(&bed, "stays")], [["10"; 4], ["20", "20", "-", "-"]]);
    // Its columns' flags follow a server's plan.
    let joined =
        "SELECT * FROM orders o JOIN items i ON i.order_id = o.id JOIN notes n ON n.item_id = i.id ORDER BY o.id";
    bed.same_as(joined, Order::Exact, Detail::Values);
    bed.cli(&["verify"]).ok();
}

#[test]
fn every_type_arrives_exactly_whether_copied_or_followed() {
    let options = &["--default-time-zone=+09:00", "--log-bin", "--server-id=1"];
    let bed = Setup { servers: Servers::Private(1), options, ..Setup::default() }.serve(&spread("things", "n", 2));
    bed.load(
        "SET sql_mode = '', time_zone = '+09:00';
         CREATE TABLE things (name VARCHAR(20) CHARACTER SET latin1, raw VARBINARY(8), at TIMESTAMP(3) NOT NULL DEFAULT 0,
           kind ENUM('b', 'a', ''), n BIGINT, f FLOAT, d DOUBLE, money DECIMAL(30, 10), bits BIT(9), day DATE, span TIME(6),
           y YEAR, flags SET('x', 'y'), doc JSON, wide TEXT CHARACTER SET utf16, words TEXT, big LONGBLOB, spot POINT,
           twice BIGINT AS (n * 2) STORED, _slot INT, PRIMARY KEY (name, raw, at, kind))",
    );
    let insert = |n: i64| {
        bed.same(format!(
            r#"INSERT INTO things VALUES ('é''\\{}', x'00ff275c{:02x}', '2024-01-01 0{}:00:00.125', {}, {n}, 1.1 * {n}, 1e-300 * {n},
             -12345678901234567890.0123456789, {n}, '0000-00-00', '-800:00:00.000001', 0, 3, '{{"k": [1.5, "é"]}}', '𝄞''', '𝄞\0\\',
             REPEAT(x'c327e05cf000', {n} * 2000), POINT(1, {n}), DEFAULT, NULL)"#,
            n % 2, n % 3, n % 5, n % 3 + 1
        ))
    };
    (1..=20).for_each(|n| drop(insert(n)));
    let target = "schemas.shop.tables.things = { nodes = ['dn1', 'dn2', 'dn3'], key = 'at', plugin = 'crc32-slots' }";
    let (mut admin, start) = (bed.admin(), statement(&bed, "things", target));
    admin.run(format!("{start} THROTTLE 4"));
    wait_for(&mut admin, "|copying|");
    (21..=25).for_each(|n| drop(insert(n)));
    bed.same("UPDATE things SET name = UPPER(name), words = NULL WHERE n < 4");
    bed.same("UPDATE things SET at = '0000-00-00' WHERE n = 5");
    bed.same("DELETE FROM things WHERE n = 6");
    admin.run(format!("{start} THROTTLE 19"));
    wait_for(&mut admin, "|done|");
    bed.same(
        "SELECT name, raw, at, kind + 0, n, f + 0e0, d, money, bits, day, span, y, flags, doc, wide, words, MD5(big), spot, \
         twice FROM things ORDER BY n",
    );
    assert_eq!(bed.client().value("SELECT COUNT(_slot) FROM things"), "24");
    bed.cli(&["verify"]).ok();
}
