use std::collections::BTreeMap;

use shardcat_tests::{Bed, Http, Servers, Setup};

use super::{ORDERS, browser, logged_in, wait_until};

/// By name and labels.
fn scrape(http: &Http) -> BTreeMap<String, f64> {
    let (page, mut samples, mut family) = (http.get("/metrics"), BTreeMap::new(), "");
    page.assert(200, "");
    for line in page.body.lines().filter(|line| !line.starts_with("# HELP ")) {
        if let Some(declaration) = line.strip_prefix("# TYPE ") {
            family = declaration.split(' ').next().unwrap();
            continue;
        }
        let (series, value) = line.rsplit_once(' ').unwrap();
        assert!(series.starts_with(family), "{line} is outside its family");
        assert_eq!(samples.insert(series["shardcat_".len()..].to_owned(), value.parse().unwrap()), None, "{line}");
    }
    samples
}

#[test]
fn metrics_count_what_clients_do_in_a_bounded_number_of_series() {
    let bed = Bed::new(&format!("{ORDERS}\nschemas.shop.tables.'a\"b' = {{ node = 'dn2' }}"));
    let (http, mut client) = (browser(&bed), bed.client());
    client.run("CREATE TABLE orders (id INT PRIMARY KEY)");
    client.run("INSERT INTO orders VALUES (1), (2), (3)");
    let before = scrape(&http);
    for id in [1, 3, 5, 2] {
        client.run(format!("SELECT id FROM orders WHERE id = {id}"));
    }
    client.error("SELECT nothing FROM orders WHERE id = 2");
    client.run("SELECT SLEEP(0.3)");
    let after = scrape(&http);
    let grown = |series: &str| after[series] - before.get(series).unwrap_or(&0.0);
    assert_eq!(
        ["statements_total", "statement_errors_total", "statement_duration_seconds_count"].map(grown),
        [6., 1., 6.]
    );
    assert_eq!(grown(r#"statement_duration_seconds_bucket{le="+Inf"}"#), 6.);
    assert!(
        grown(r#"statement_duration_seconds_bucket{le="0.25"}"#) < 6. && grown("statement_duration_seconds_sum") > 0.3
    );
    assert_eq!(grown(r#"shard_statements_total{schema="shop",table="orders",node="dn1",physical="orders"}"#), 3.);
    assert_eq!(after[r#"shard_statements_total{schema="shop",table="a\"b",node="dn2",physical="a\"b"}"#], 0.);
    assert_eq!(after[r#"clients{state="idle"}"#] + after[r#"clients{state="running"}"#], 1.);
    assert!(after.keys().any(|series| series.starts_with(r#"plugin_calls_total{plugin="mod""#) && grown(series) > 0.));
    let shapes = bed.admin().rows("SHOW SHAPES");
    let digest = &shapes.iter().find(|row| row[1].starts_with("SELECT id FROM")).unwrap()[0];
    assert_eq!(["statements", "rows"].map(|it| after[&format!("shape_{it}_total{{digest=\"{digest}\"}}")]), [4., 3.]);

    for label in 0..150 {
        client.run(format!("SELECT 1 AS private{label}"));
    }
    assert_eq!(scrape(&http).keys().filter(|series| series.starts_with("shape_rows_total")).count(), 100);
    assert!(!http.get("/metrics").body.contains("private"));
    http.with("Host", "other.test").get("/metrics").assert(403, "monitor.host_names");
    let console = logged_in(&bed);
    wait_until("the charts have the traffic", || {
        let traffic = console.post("/api/traffic", "").json();
        traffic["samples"]
            .as_array()
            .unwrap()
            .iter()
            .any(|it| it["statements"].as_f64() > Some(0.) && it["p99_ms"].is_f64())
    });
}

#[test]
fn readiness_follows_the_primaries_and_the_operator() {
    let bed = Setup { servers: Servers::Private(1), ..Setup::default() }.serve("");
    let http = browser(&bed);
    let servers_up = || scrape(&http).iter().filter(|it| it.0.starts_with("server_up{")).map(|it| it.1).sum::<f64>();
    http.get("/ready").assert(200, "ready");
    assert_eq!(servers_up(), 1.);
    bed.admin().run("OFFLINE");
    http.get("/ready").assert(503, "offline");
    bed.admin().run("ONLINE");
    http.get("/ready").assert(200, "ready");

    bed.backends.private_server(0).kill();
    wait_until("it notices", || http.get("/ready").status == 503);
    http.get("/health").assert(200, "ok");
    assert_eq!((servers_up(), scrape(&http)["ready"]), (0., 0.));
}
