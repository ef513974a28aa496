//! The HTTP listener. The console's pages are tested in a browser, in the `clients` suite.

mod calls;
mod guards;
mod metrics;

use std::time::{Duration, Instant};

use serde_json::json;
use shardcat_tests::{ADMIN, Account, Bed, Http, Page, TEST_TIMEOUT};

const ORDERS: &str = "schemas.shop.tables.orders = { nodes = ['dn0', 'dn1'], key = 'id', plugin = 'mod' }";

/// As the console's own page.
fn browser(bed: &Bed) -> Http {
    let address = bed.proxy().http();
    Http::new(address).with("Origin", &format!("http://{address}"))
}

fn log_in(http: &Http, Account { user, password }: Account) -> Page {
    http.post("/api/login", json!({ "user": user, "password": password }))
}

#[track_caller]
fn logged_in(bed: &Bed) -> Http {
    let http = browser(bed);
    let page = log_in(&http, ADMIN);
    let http = http.with("X-Shardcat-Token", page.json()["token"].as_str().unwrap());
    http.with("Cookie", &format!("other=青; {}", page.header("set-cookie").split(';').next().unwrap()))
}

#[track_caller]
fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < TEST_TIMEOUT, "{what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}
