//! When writes move to a replica.

use crate::proxy::{Client, Proxy};
use crate::server::{MYSQL, Server};
use crate::wait_until;

const WRITE: &str = "UPDATE t0 SET n = 101";

async fn start_group() -> (Server, Server, Proxy, Client) {
    let (primary, replica) = (Server::start(MYSQL).await, Server::start_replica(MYSQL).await);
    let proxy = Proxy::start(&[&[&primary, &replica]], "").await;
    let client = proxy.connect().await;
    wait_for_health_checks(&replica, 2).await;
    (primary, replica, proxy, client)
}

async fn wait_for_health_checks(server: &Server, check_count: usize) {
    let count_checks = || server.find_statements("@@read_only").len();
    let expected = count_checks() + check_count;
    wait_until("the proxy has checked the server", async || count_checks() >= expected).await;
}

fn promote_replica(replica: &Server) {
    let mut state = replica.lock_state();
    (state.is_read_only, state.is_replicating) = (false, false);
}

#[tokio::test]
async fn writes_move_to_a_replica_only_once_it_is_promoted() {
    let (primary, replica, _proxy, mut client) = start_group().await;
    primary.stop();
    wait_for_health_checks(&replica, 10).await;
    assert_eq!(client.try_execute(WRITE).await, Err(1429));
    assert!(replica.find_statements("n = 101").is_empty());

    promote_replica(&replica);
    wait_until("a write succeeds", async || client.try_execute(WRITE).await.is_ok()).await;
    assert_eq!(replica.find_statements("n = 101").len(), 1);
}

#[tokio::test]
async fn a_writable_replica_gets_no_write_while_the_primary_works() {
    let (primary, replica, _proxy, mut client) = start_group().await;
    promote_replica(&replica);
    wait_for_health_checks(&replica, 10).await;
    client.execute(WRITE).await;
    assert_eq!((primary.find_statements("n = 101").len(), replica.find_statements("n = 101").len()), (1, 0));
}

#[tokio::test]
async fn a_switchover_waits_for_the_primarys_last_transaction() {
    let (primary, replica, _proxy, mut client) = start_group().await;
    primary.lock_state().executed_transaction_count = 9;
    primary.lock_state().is_read_only = true;
    promote_replica(&replica);
    assert_eq!(client.try_execute(WRITE).await, Err(1290));
    assert!(replica.find_statements("n = 101").is_empty());

    replica.lock_state().executed_transaction_count = 9;
    wait_until("a write succeeds", async || client.try_execute(WRITE).await.is_ok()).await;
    assert_eq!(replica.find_statements("n = 101").len(), 1);
}
