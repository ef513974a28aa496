use std::net::TcpStream;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use mysql_async::{Conn, prelude::Queryable};
use rustix::process::Signal;
use shardcat_testbed::{Install, Scratch, Server, client_opts};

const PATIENCE: Duration = Duration::from_secs(300);

#[tokio::test]
async fn rows_survive_a_kill_and_nothing_survives_a_drop() -> Result<()> {
    let mut server = Server::start(&Install::for_tests()?, &[])?;
    let (address, folder) = (server.address(), server.folder().to_owned());
    let mut connection = Conn::new(server.opts()).await?;
    connection.query_drop("CREATE DATABASE d; CREATE TABLE d.t (n INT); INSERT INTO d.t VALUES (7)").await?;
    assert!(Conn::new(client_opts(address, "root", "")).await.is_err());

    server.kill();
    assert!(TcpStream::connect(address).is_err());
    server.restart()?;
    assert_eq!(server.address(), address);
    assert_eq!(Conn::new(server.opts()).await?.query::<i32, _>("SELECT n FROM d.t").await?, [7]);

    drop(server);
    assert!(TcpStream::connect(address).is_err());
    assert!(!folder.exists());
    Ok(())
}

#[test]
fn a_bad_option_is_reported_with_the_servers_words() -> Result<()> {
    let error = Server::start(&Install::for_tests()?, &["--no-such-option"]).err().context("it started")?;
    assert!(format!("{error:#}").contains("no-such-option"), "{error:#}");
    Ok(())
}

/// Runs itself again, as the owner that is killed.
#[test]
fn a_server_ends_with_its_killed_owner() -> Result<()> {
    if std::env::var_os("TESTBED_OWNER").is_some() {
        let server = Server::start(&Install::for_tests()?, &[])?;
        println!("owning {} {}", server.address(), server.folder().display());
        std::thread::sleep(PATIENCE);
        return Ok(());
    }
    let scratch = Scratch::new()?;
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["a_server_ends_with_its_killed_owner", "--nocapture"]).env("TESTBED_OWNER", "1");
    let mut owner = scratch.spawn(&mut command, "log")?;
    let line = owner.wait_for_line("owning ", PATIENCE)?;
    let (address, folder) = line.split_once(' ').context("no folder")?;
    assert!(TcpStream::connect(address).is_ok());

    owner.signal(Signal::KILL)?;
    let deadline = Instant::now() + Duration::from_secs(30);
    while Path::new(folder).exists() || TcpStream::connect(address).is_ok() {
        assert!(Instant::now() < deadline, "{line} is still there");
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(())
}
