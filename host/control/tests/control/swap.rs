//! The writers' side of a plugin swap, played by the test.

use std::time::Duration;

use crate::site::{Site, admin, eventually, is_misplaced};

const TABLES: &str = "t = { nodes = ['a', 'b'], key = 'id', plugin = 'mod', properties = { count = 1 } }";
const LOAD: &str = "PLUGIN LOAD DEFAULT mod FOR TABLE t PROPERTIES (count = 2)";

async fn site() -> Site {
    Site::new("CREATE TABLE t (id INT PRIMARY KEY)").await
}

#[tokio::test]
async fn a_swap_waits_for_an_open_transaction_and_then_sees_its_row() {
    let site = site().await;
    let control = site.start(TABLES).await;
    let writer = control.catalog().table("shop", "t").unwrap().writers.enter();
    let write = async {
        tokio::time::sleep(Duration::from_millis(500)).await;
        site.run("INSERT INTO a.t VALUES (7)").await;
        drop(writer);
    };
    let refusal = tokio::join!(control.admin("admin", LOAD), write).0.unwrap_err().message;
    assert!(refusal.contains("key 7 is in a.t and belongs in b.t"), "{refusal}");
    assert!(control.catalog().table("shop", "t").unwrap().trial.is_none());
}

#[tokio::test]
async fn a_transaction_that_outlasts_one_swap_holds_up_the_next() {
    let site = site().await;
    let control = site.start(TABLES).await;
    let writer = control.catalog().table("shop", "t").unwrap().writers.enter();
    let refusal = control.admin("admin", LOAD).await.unwrap_err().message;
    assert!(refusal.contains("still open"), "{refusal}");
    assert!(tokio::time::timeout(Duration::from_secs(1), control.admin("admin", LOAD)).await.is_err());
    drop(writer);
    eventually(&control, |catalog| {
        catalog.table("shop", "t").unwrap().layout.function().unwrap().properties["count"] == "2"
    })
    .await;
}

#[tokio::test]
async fn a_key_written_during_the_check_counts() {
    let site = site().await;
    let control = site.start(TABLES).await;
    let spoiled = async |statement: &str| {
        let writer = control.catalog().table("shop", "t").unwrap().writers.enter();
        let spoil = async {
            eventually(&control, |catalog| catalog.table("shop", "t").unwrap().trial.is_some()).await;
            assert!(control.catalog().table("shop", "t").unwrap().trial.as_ref().unwrap().spoil("9".into()));
            drop(writer);
        };
        tokio::join!(control.admin("admin", statement), spoil).0
    };
    let refusal = spoiled(LOAD).await.unwrap_err().message;
    assert!(refusal.contains("stored the key 9"), "{refusal}");
    assert!(admin(&control, "PLUGIN LIST").await[0].starts_with("shop.t mod count=1 checked configured"));

    spoiled(&format!("{LOAD} ALLOW MISPLACED")).await.unwrap();
    assert!(is_misplaced(&control.catalog(), "t"));
}

#[tokio::test]
async fn two_proxies_with_different_layouts_both_read_every_shard() {
    let site = site().await;
    let stale = site.start(TABLES).await;
    let newer = site.start(&TABLES.replace("count = 1", "count = 2")).await;
    for control in [&stale, &newer] {
        eventually(control, |catalog| is_misplaced(catalog, "t")).await;
    }
    let refusal = stale.admin("admin", "VERIFY REPAIR").await.unwrap_err().message;
    assert!(refusal.contains("another proxy"), "{refusal}");

    admin(&stale, LOAD).await;
    for control in [&stale, &newer] {
        eventually(control, |catalog| !is_misplaced(catalog, "t")).await;
    }
}
