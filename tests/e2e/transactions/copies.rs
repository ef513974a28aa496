//! Which copy a read uses.

use std::thread::scope;

use shardcat_tests::{Moment, Servers};

use super::*;

const CITIES: &str = r#"
    schemas.shop.tables.cities = { nodes = ["dn$0-3"], global = true }
    groups.g1.datacenter = "near"
    server.datacenter = "near"
"#;
const COUNT: &str = "SELECT COUNT(*) FROM cities";

#[test]
fn a_read_uses_the_nearest_copy_that_is_up() {
    let (bed, tap) = tapped(Servers::Private(2), CITIES);
    bed.load("CREATE TABLE cities (id INT PRIMARY KEY);\nINSERT INTO cities VALUES (1), (2)");
    let mut client = bed.client();
    let groups_read = |client: &mut Client| {
        let heard = tap.listen("COUNT(*) FROM", || assert_eq!(client.value(COUNT), "2"));
        heard.iter().filter(|it| it.sql.contains("cities")).map(|it| it.group).collect::<Vec<_>>()
    };
    assert_eq!(groups_read(&mut client), [1]);

    let trap = tap.arm(|_, sql| sql.contains("COUNT(*)") && sql.contains("cities"), Moment::Before);
    scope(|scope| {
        let count = scope.spawn(|| client.value(COUNT));
        let held = trap.wait();
        bed.backends.private_server(1).kill();
        held.cut();
        assert_eq!(count.join().unwrap(), "2");
    });
    assert_eq!(groups_read(&mut bed.client()), [0]);

    assert_eq!(client.error("INSERT INTO cities VALUES (3)").code, 1429);
    client.run(format!("BEGIN; {}", add(0, 1)));
    assert_eq!(client.error("DELETE FROM cities").code, 1429);
    client.run("COMMIT");
    assert_eq!(bed.node("dn0").value(COUNT), "2");
    assert_eq!(bed.node("dn0").value("SELECT balance FROM accounts"), "101");

    bed.backends.private_server(1).restart().unwrap();
    within_ten_seconds("reads return to the near copy", || groups_read(&mut client) == [1]);
}
