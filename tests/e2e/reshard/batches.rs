//! No result of a reshard, VERIFY or repair depends on a batch size.

use shardcat_tests::{Bed, Moment, Setup, Thresholds, Wiretap};

use super::{assert_nothing_is_left, fill, spread, statement, wait_for};

const CHILD: &str = "schemas.shop.tables.items = { parent = 'orders', key = 'order_id', parent_key = 'code' }\n";

fn create_orders(bed: &Bed) {
    bed.load(
        "CREATE TABLE orders (id INT PRIMARY KEY, customer INT NOT NULL, code INT NOT NULL, UNIQUE (code));
         CREATE TABLE items (order_id INT, line INT, PRIMARY KEY (order_id, line))",
    );
    fill(&mut [bed.client(), bed.reference()], "orders", 30, |n| format!("{n}, {}, {n}", n / 4));
    fill(&mut [bed.client(), bed.reference()], "items", 59, |n| format!("{}, {}", n / 3 + 1, n % 3));
}

#[track_caller]
fn assert_same_contents(bed: &Bed) {
    bed.same("SELECT * FROM orders ORDER BY id");
    bed.same("SELECT * FROM items ORDER BY order_id, line");
    bed.cli(&["verify"]).ok();
}

#[test]
fn a_reshard_copies_and_follows_every_row_with_shrunken_batches() {
    for seed in 0..3 {
        let mut bed = Setup { thresholds: Thresholds::Seed(seed), ..Setup::default() }.without_proxy();
        let tap = Wiretap::new(&bed.backends, 2);
        let layout = |key, count| tap.toml() + &spread("orders", key, count) + CHILD;
        bed.serve(&layout("id", 2));
        create_orders(&bed);
        let start = statement(&bed, "orders", &layout("customer", 3));
        let forecast = bed.admin().rows(format!("{start} DRY RUN"));
        assert_eq!(forecast.iter().map(|row| row[4].parse::<u64>().unwrap()).sum::<u64>(), 30 + 59, "seed {seed}");

        // The first writes are applied from the logs, and the second are still there during the comparison.
        let mut armed = Some(tap.arm(|_, sql| sql.starts_with("SELECT k0, id FROM"), Moment::Before));
        bed.admin().run(&start);
        for round in 0..2 {
            let held = armed.take().unwrap().wait();
            bed.same(format!("UPDATE orders SET customer = customer + 1 WHERE id % 3 <> {round}"));
            bed.same(format!("DELETE FROM items WHERE line = {round} AND order_id > 8"));
            bed.same(format!("INSERT INTO orders VALUES (10{round}, 5, 10{round})"));
            if round == 0 {
                armed = Some(tap.arm(|_, sql| sql.contains("SNAPSHOT; SELECT k0 FROM"), Moment::Before));
            }
            drop(held);
        }
        wait_for(&mut bed.admin(), "|done|");
        assert_same_contents(&bed);
        assert_nothing_is_left(&bed);
    }
}

#[test]
fn a_repair_moves_and_mends_every_row_with_shrunken_batches() {
    let global = "schemas.shop.tables.regions = { nodes = ['dn0', 'dn2'], global = true }\n";
    for seed in 0..3 {
        let bed = Setup { thresholds: Thresholds::Seed(seed), ..Setup::default() }
            .serve(&(spread("orders", "id", 3) + CHILD + global));
        create_orders(&bed);
        bed.load("CREATE TABLE regions (id INT PRIMARY KEY)");
        fill(&mut [bed.client(), bed.reference()], "regions", 20, |n| n.to_string());
        bed.node("dn2").run("DELETE FROM regions WHERE id > 5");
        for mut client in [bed.node("dn0"), bed.reference()] {
            fill(std::slice::from_mut(&mut client), "orders", 18, |n| format!("{}, 0, {}", 100 + n, 100 + n));
            fill(std::slice::from_mut(&mut client), "items", 18, |n| format!("{}, 0", 100 + n));
        }
        let report = bed.admin().rows("VERIFY");
        let get_counts = |table: &str| report.iter().find(|row| row[0] == table).unwrap()[1..4].to_vec();
        assert_eq!(
            [get_counts("shop.orders"), get_counts("shop.regions")],
            [["48", "12", "0"], ["20", "0", "15"]],
            "seed {seed}"
        );
        bed.admin().run("VERIFY REPAIR");
        assert_same_contents(&bed);
        assert_eq!(bed.node("dn2").value("SELECT COUNT(*) FROM regions"), "20");
    }
}
