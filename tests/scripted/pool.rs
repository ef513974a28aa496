//! What becomes of a backend connection after a failure.

use opensrv_mysql::ErrorKind;

use crate::proxy::Proxy;
use crate::server::{MYSQL, Reply, Server};

const ONE_CONNECTION: &str = "max_connections = 1";

fn get_connection_id(server: &Server, pattern: &str) -> u32 {
    let statements = server.find_statements(pattern);
    assert_eq!(statements.len(), 1, "{pattern}: {statements:?}");
    statements[0].connection_id
}

#[tokio::test]
async fn a_connection_outlives_an_error_but_a_lost_write_is_not_repeated() {
    let server = Server::start(MYSQL).await;
    let proxy = Proxy::start(&[&[&server]], ONE_CONNECTION).await;
    let mut client = proxy.connect().await;
    server.reply_once("n = 101", Reply::Error(ErrorKind::ER_DUP_ENTRY));
    server.reply_once("n = 102", Reply::Disconnect);
    assert_eq!(client.try_execute("UPDATE t0 SET n = 101").await, Err(1062));
    assert_eq!(client.try_execute("UPDATE t0 SET n = 102").await, Err(1429));
    client.execute("UPDATE t0 SET n = 103").await;
    let [first, second, third] = ["n = 101", "n = 102", "n = 103"].map(|it| get_connection_id(&server, it));
    assert!(first == second && second != third, "connection ids: {first}, {second}, {third}");
}

#[tokio::test]
async fn a_connection_whose_rollback_failed_serves_nobody_else() {
    let server = Server::start(MYSQL).await;
    let proxy = Proxy::start(&[&[&server]], ONE_CONNECTION).await;
    let mut client = proxy.connect().await;
    server.reply_once("ROLLBACK", Reply::Error(ErrorKind::ER_ERROR_DURING_ROLLBACK));
    client.execute("BEGIN; UPDATE t0 SET n = 101; ROLLBACK").await;
    proxy.connect().await.execute("UPDATE t0 SET n = 102").await;
    assert_ne!(get_connection_id(&server, "n = 101"), get_connection_id(&server, "n = 102"));
}

#[tokio::test]
async fn no_statement_runs_until_another_clients_variable_is_restored() {
    let server = Server::start(MYSQL).await;
    let proxy = Proxy::start(&[&[&server]], ONE_CONNECTION).await;
    server.reply_once("@@session.foreign_key_checks", Reply::from_rows(&[["0", "0", "binary"]]));
    proxy.connect().await.execute("SET foreign_key_checks = 0").await;

    let mut client = proxy.connect().await;
    server.reply_once("SET foreign_key_checks = 1", Reply::Error(ErrorKind::ER_QUERY_INTERRUPTED));
    assert_eq!(client.try_execute("UPDATE t0 SET n = 101").await, Err(1317));
    assert!(server.find_statements("n = 101").is_empty());

    // The failed SET left the session unknown, so it is reset and read again.
    client.execute("UPDATE t0 SET n = 102").await;
    let log = server.get_connection_log("n = 102");
    assert_eq!(log.iter().filter(|sql| sql.contains("@@init_connect")).count(), 2, "{log:#?}");
}
