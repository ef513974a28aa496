//! Two-phase commit, with a failure at each step.

use opensrv_mysql::ErrorKind;

use crate::proxy::{Client, Proxy};
use crate::server::{MYSQL, Reply, Server};
use crate::wait_until;

/// The deciding server and the XA branch's, with a transaction that has written both.
async fn begin_transaction() -> (Server, Server, Proxy, Client) {
    let (decider, branch) = (Server::start(MYSQL).await, Server::start(MYSQL).await);
    let proxy = Proxy::start(&[&[&decider], &[&branch]], "").await;
    let mut client = proxy.connect().await;
    client.execute("BEGIN; UPDATE t0 SET n = 101; UPDATE t1 SET n = 101").await;
    (decider, branch, proxy, client)
}

/// The first two words of each statement that followed the write.
fn list_commit_steps(server: &Server) -> Vec<String> {
    let log = server.get_connection_log("n = 101");
    let steps = log.iter().skip_while(|sql| !sql.contains("n = 101")).skip(1);
    steps.map(|sql| sql.split(' ').take(2).collect::<Vec<_>>().join(" ")).collect()
}

async fn wait_until_recovered(branch: &Server) {
    wait_until("no branch is prepared", async || branch.lock_state().prepared_xids.is_empty()).await;
}

#[tokio::test]
async fn a_commit_records_its_decision_and_prepares_the_branch() {
    let (decider, branch, _proxy, mut client) = begin_transaction().await;
    client.execute("COMMIT").await;
    assert_eq!(list_commit_steps(&decider), ["INSERT INTO", "COMMIT"]);
    assert_eq!(list_commit_steps(&branch), ["XA END", "XA PREPARE", "XA COMMIT"]);
}

#[tokio::test]
async fn a_failed_prepare_rolls_back_both_servers() {
    let (decider, branch, _proxy, mut client) = begin_transaction().await;
    branch.reply_once("XA PREPARE", Reply::Error(ErrorKind::ER_XA_RBROLLBACK));
    assert_eq!(client.try_execute("COMMIT").await, Err(1402));
    assert_eq!(list_commit_steps(&decider), ["INSERT INTO", "ROLLBACK"]);
    assert_eq!(list_commit_steps(&branch).last().unwrap(), "XA ROLLBACK");
}

#[tokio::test]
async fn recovery_commits_a_branch_that_was_lost_after_the_commit_point() {
    let (decider, branch, _proxy, mut client) = begin_transaction().await;
    branch.reply_once("XA COMMIT", Reply::Disconnect);
    client.execute("COMMIT").await;
    wait_until_recovered(&branch).await;
    assert_eq!(decider.lock_state().decisions.len(), 1);
    assert_eq!((branch.find_statements("XA COMMIT").len(), branch.find_statements("XA ROLLBACK").len()), (2, 0));
}

#[tokio::test]
async fn recovery_rolls_back_a_branch_whose_decision_never_committed() {
    let (decider, branch, _proxy, mut client) = begin_transaction().await;
    decider.reply_once("COMMIT", Reply::Disconnect);
    assert_eq!(client.try_execute("COMMIT").await, Err(1429));
    wait_until_recovered(&branch).await;
    assert_eq!((branch.find_statements("XA COMMIT").len(), branch.find_statements("XA ROLLBACK").len()), (0, 1));
}
