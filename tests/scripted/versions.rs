//! Server versions that the other tests do not install.

use crate::proxy::Proxy;
use crate::server::{Reply, Server};
use crate::wait_until;

#[tokio::test]
async fn replication_is_monitored_in_each_versions_syntax() {
    for (version, expected) in [
        ("5.7.44", "SHOW SLAVE STATUS"),
        ("8.0.21", "SHOW SLAVE STATUS"),
        ("8.0.22", "SHOW REPLICA STATUS"),
        ("26.7.0", "SHOW REPLICA STATUS"),
        ("11.8.2-MariaDB", "SHOW ALL SLAVES STATUS"),
    ] {
        let (primary, replica) = (Server::start(version).await, Server::start_replica(version).await);
        let proxy = Proxy::start(&[&[&primary, &replica]], "").await;
        let mut client = proxy.connect().await;
        wait_until(&format!("a read reaches the replica of {version}"), async || {
            client.execute("SELECT n AS marked FROM t0").await;
            !replica.find_statements("marked").is_empty()
        })
        .await;
        assert!(!replica.find_statements(expected).is_empty(), "{version} was not sent {expected}");
    }
}

#[tokio::test]
async fn versioned_comments_are_resolved_for_the_servers_version() {
    for (version, expected) in [("5.7.44", "100"), ("8.4.0", "100+8"), ("11.8.2-MariaDB", "100+11")] {
        let server = Server::start(version).await;
        let proxy = Proxy::start(&[&[&server]], "").await;
        proxy.connect().await.execute("UPDATE t0 SET n = 100 /*!80000 + 8 */ /*M!110000 + 11 */").await;
        let sql = server.find_statements("n = 100")[0].sql.replace(' ', "");
        assert!(sql.ends_with(&format!("n={expected}")), "{version}: {sql}");
    }
}

#[tokio::test]
async fn aliases_of_one_variable_are_replayed_in_the_clients_order() {
    let server = Server::start("11.8.2-MariaDB").await;
    let proxy = Proxy::start(&[&[&server]], "max_connections = 1").await;
    let mut client = proxy.connect().await;
    for (name, level) in [("tx_isolation", "READ-UNCOMMITTED"), ("transaction_isolation", "SERIALIZABLE")] {
        server.reply_once(&format!("@@session.{name}"), Reply::from_rows(&[[level, level, "utf8mb3_general_ci"]]));
        client.execute(&format!("SET SESSION {name} = '{level}'")).await;
    }
    proxy.connect().await.execute("UPDATE t0 SET n = 101").await;
    client.execute("UPDATE t0 SET n = 102").await;
    let log = server.get_connection_log("n = 102");
    assert_eq!(log[log.len() - 2], "SET tx_isolation = 'READ-UNCOMMITTED', transaction_isolation = 'SERIALIZABLE'");
}
