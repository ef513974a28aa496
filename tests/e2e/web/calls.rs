use serde_json::{Value, json};
use shardcat_tests::{Bed, Http};

use super::{ORDERS, logged_in, wait_until};

fn sql(http: &Http, sql: &str) -> Value {
    http.post("/api/sql", json!({ "schema": "shop", "sql": sql })).json()
}

#[test]
fn a_script_runs_as_its_user_with_bounded_rows_and_leaves_nothing_open() {
    let bed = Bed::new(&format!("{ORDERS}\nschemas.hidden.default_node = 'dn3'\nusers.admin.schemas = ['shop']"));
    let http = logged_in(&bed);
    let created = || http.post("/api/catalog", "").json()["tables"][0]["created"].clone();
    assert_eq!(created(), false);
    let rows: Vec<_> = (1..=1500).map(|id| format!("({id}, REPEAT('x', 9000))")).collect();
    let script = format!(
        "CREATE TABLE orders (id INT PRIMARY KEY, note TEXT);\nINSERT INTO orders VALUES {}; -- end",
        rows.join(",")
    );
    let answer = sql(&http, &script);
    assert_eq!((&answer["error"], &answer["results"][1]["affected"]), (&Value::Null, &json!(1500)), "{answer}");
    assert_eq!((created(), bed.node("dn1").value("SELECT COUNT(*) FROM orders")), (json!(true), "750".into()));

    let answer = sql(&http, "SET @a = ';青'; SELECT USER(), @a, NULL, x'00ff', 18446744073709551615");
    assert_eq!(
        answer["results"][1]["rows"],
        json!([["admin@127.0.0.1", ";青", null, "0x00FF", "18446744073709551615"]])
    );
    assert_eq!(
        sql(&http, "SHOW TABLES FROM hidden")["error"]["code"],
        bed.client().error("SHOW TABLES FROM hidden").code
    );

    let answer = sql(&http, "BEGIN; SELECT id FROM orders ORDER BY id; COMMIT; SELECT id FROM orders ORDER BY id");
    for result in [&answer["results"][1], &answer["results"][3]] {
        assert_eq!(
            (&result["rows"][999][0], &result["rows"][1000], &result["more"]),
            (&json!("1000"), &Value::Null, &json!(true))
        );
    }
    let wide = http.post("/api/sql", json!({ "sql": "SELECT note, note FROM shop.orders" }));
    assert!(wide.body.len() < 9 << 20 && wide.json()["results"][0]["more"] == true);

    let answer = sql(&http, "BEGIN; DELETE FROM orders; SELECT nothing FROM orders; COMMIT");
    assert_eq!((&answer["error"]["code"], &answer["rolled_back"]), (&json!(1054), &json!(true)));
    let script =
        json!({ "schema": "shop", "sql": "SELECT * FROM orders WHERE id = 3; DELETE FROM orders", "explain": true });
    let plans = http.post("/api/sql", script).json();
    assert_eq!([&plans["results"][0]["rows"][0][1], &plans["results"][1]["rows"][0][0]], ["dn1", "Broadcast"]);
    assert_eq!(bed.client().value("SELECT COUNT(*) FROM orders"), "1500");

    let mut socket = http.connect();
    let script = json!({ "schema": "shop", "sql": "SELECT SLEEP(600) AS from_the_console; DELETE FROM orders" });
    http.send(&mut socket, "POST /api/sql", &script.to_string());
    let lists = |client: &mut shardcat_tests::Client| {
        client.rows("SHOW PROCESSLIST").concat().iter().any(|cell| cell.contains("from_the_console"))
    };
    let (mut server, mut admin) = (bed.node("dn0"), bed.admin());
    wait_until("the statement runs", || lists(&mut server) && lists(&mut admin));
    drop(socket);
    wait_until("leaving stops it", || !lists(&mut server) && !lists(&mut admin));
    assert_eq!(bed.client().value("SELECT COUNT(*) FROM orders"), "1500");
}

#[test]
fn keys_are_tried_on_the_live_layout_and_on_a_plugin_that_is_not_loaded() {
    let bed = Bed::new(ORDERS);
    let http = logged_in(&bed);
    let locate = |candidate: Value| {
        http.post(
            "/api/locate",
            json!({ "schema": "shop", "table": "orders", "keys": ["3", "x"], "candidate": candidate }),
        )
    };
    let places = locate(Value::Null).json();
    assert_eq!(places[0], json!({ "nodes": "dn1", "table": "orders" }));
    let printed = bed.cli(&["locate", "shardcat.toml", "orders", "--", "x"]).ok();
    assert_eq!(printed, format!("{}\torders\n", places[1]["nodes"].as_str().unwrap()));

    assert_eq!(locate(json!({ "name": "mod", "properties": { "count": "1" } })).json()[0]["nodes"], "dn0");
    locate(json!({ "name": "junk", "component": "0102" })).assert(422, "junk");
    assert_eq!(locate(Value::Null).json(), places);

    let admin = |statement: &str| http.post("/api/admin", json!({ "statement": statement }));
    admin("PLUGIN LOAD DEFAULT mod FOR TABLE orders PROPERTIES (count = 1)").assert(200, "loaded by admin");
    assert_eq!(locate(Value::Null).json()[0]["nodes"], "dn0");
    admin("PLUGIN ROLLBACK orders").assert(422, "expected FOR");
}
