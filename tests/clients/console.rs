//! Uses every page of the console in headless Chromium. `SHARDCAT_SCREENSHOTS` names a folder for a picture of each.

use std::fs;
use std::path::Path;
use std::process::Command;

use shardcat_tests::{ADMIN, Bed, run};

#[test]
fn every_page_works_in_a_browser() {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("browser");
    crate::drivers::copy_changes(&Path::new(env!("CARGO_MANIFEST_DIR")).join("clients/browser"), &folder);
    run(Command::new("npm").args(["install", "--no-audit", "--ignore-scripts"]).current_dir(&folder)).ok();

    let bed = Bed::new(
        "monitor.slow_ms = 100\n\
         schemas.shop.tables.orders = { nodes = ['dn0', 'dn1'], key = 'id', plugin = 'mod' }",
    );
    let plugin = bed.scratch.write("grow.wasm", shardcat_builtin::EXAMPLE_GROW).unwrap();
    let mut browser = Command::new("node");
    browser.args(["console.mjs", &format!("http://{}/", bed.proxy().http()), ADMIN.user, ADMIN.password]);
    run(browser.arg(plugin).current_dir(&folder)).ok();

    assert!(fs::read_to_string(bed.config()).unwrap().contains(r"# it's a \ comment"));
    assert_eq!(bed.client().value("SELECT COUNT(*) FROM orders"), "301");
    assert_eq!(bed.node("dn2").value("SELECT COUNT(*) FROM orders WHERE id % 3 = 2"), "100");
}
