//! `shardcat demo`: a small sharded shop on throwaway servers.

mod shop;
mod tour;

use std::net::{Ipv4Addr, SocketAddr};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use shardcat_testbed::{Install, Process, Scratch, Server, client_opts, free_port, is_free, random_password};
use tokio::signal::unix::{SignalKind, signal};

use tour::Tour;

const CLIENT_PORT: u16 = 8066;
const ADMIN_PORT: u16 = 9066;
const USER: &str = "demo";

/// The fields drop in this order, each before what it stands on.
struct Demo {
    proxy: Process,
    _servers: [Server; 2],
    _folder: Scratch,
}

pub async fn run() -> Result<()> {
    // Until the handlers are set, Ctrl-C kills us at once and the testbed cleans up behind us.
    let (mut demo, tour) = start().await?;
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let mut child_ended = signal(SignalKind::child())?;
    println!("{tour}");
    loop {
        ensure!(!demo.proxy.has_ended()?, "the proxy stopped:\n{}", demo.proxy.log());
        tokio::select! {
            _ = interrupt.recv() => break,
            _ = terminate.recv() => break,
            _ = child_ended.recv() => {}
        }
    }
    drop(demo);
    println!("\nStopped the servers and deleted their data.");
    Ok(())
}

/// Blocks its thread, which has nothing else to run yet.
async fn start() -> Result<(Demo, Tour)> {
    let install = Install::any()?;
    let client = install.client()?;
    println!("Starting two throwaway {install} servers...");
    let servers = [Server::start(&install, &[])?, Server::start(&install, &[])?];
    shop::create_nodes(&servers).await?;

    let (clients, admin, password) = (address(CLIENT_PORT)?, address(ADMIN_PORT)?, random_password());
    let folder = Scratch::new()?;
    let config = folder.write("shardcat.toml", shop::config(&servers, clients, admin, &password))?;
    let plugin = folder.write("grow.wasm", shardcat_builtin::EXAMPLE_GROW)?;
    let shardcat = std::env::current_exe()?;
    let mut serve = Command::new(&shardcat);
    let mut proxy = folder.spawn(serve.arg("serve").arg(&config).current_dir(folder.path()), "shardcat.log")?;
    proxy.wait_for_line("ready: ", Duration::from_secs(120)).context("the proxy did not start")?;
    let console = proxy.wait_for_line("console and metrics on ", Duration::ZERO)?;
    shop::fill(client_opts(clients, USER, &password)).await.context("cannot load the shop")?;

    let tour = Tour { flavor: install.flavor, client, shardcat, config, plugin, clients, admin, console, password };
    Ok((Demo { proxy, _servers: servers, _folder: folder }, tour))
}

fn address(usual_port: u16) -> Result<SocketAddr> {
    Ok((Ipv4Addr::LOCALHOST, if is_free(usual_port) { usual_port } else { free_port()? }).into())
}
