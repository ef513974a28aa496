//! The client and admin listeners: logins, and the loop that reads a command and writes its reply.

mod admin;
mod certificate;
mod client;
mod login;
mod own;
mod prepared;
mod processes;
mod reply;
mod throttle;
mod web;
mod workers;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use shardcat_control::Control;
use tokio::net::{TcpListener, TcpSocket, TcpStream};

use login::Gate;
use workers::Workers;

const BACKLOG: u32 = 4096;
/// How often clients are checked against their time limits.
const PATROL: Duration = Duration::from_millis(100);

/// Serves until `shutdown` completes, and then for as long as `drain_ms` lets open transactions take.
pub async fn serve(control: Arc<Control>, shutdown: impl Future<Output = ()>) -> Result<()> {
    raise_file_limit();
    let config = control.catalog().config.clone();
    let (clients, admins) =
        (listen(config.server.listen, "server.listen")?, listen(config.server.admin_listen, "server.admin_listen")?);
    let gate = Arc::new(Gate::new(control.clone()));
    let mut workers = Workers::start(control.clone(), gate.clone())?;
    web::start(control.clone(), gate.clone(), workers.first())?;
    println!("ready: clients on {}, admin on {}", clients.local_addr()?, admins.local_addr()?);

    let (mut shutdown, mut patrol) = (std::pin::pin!(shutdown), tokio::time::interval(PATROL));
    loop {
        tokio::select! {
            socket = accept(&clients) => workers.hand_over(socket),
            socket = accept(&admins) => drop(tokio::spawn(admin::serve(socket, control.clone(), gate.clone()))),
            _ = patrol.tick() => {
                workers.keep_up_with(control.generation());
                gate.processes.enforce(&control.config().limits);
            }
            () = &mut shutdown => break,
        }
    }
    drop(clients);
    control.set_offline(true);
    gate.processes.drain();
    let deadline = tokio::time::Instant::now() + control.config().server.drain;
    while gate.processes.enforce(&control.config().limits) > 0 && tokio::time::Instant::now() < deadline {
        tokio::time::sleep(PATROL / 10).await;
    }
    Ok(())
}

fn listen(address: SocketAddr, setting: &str) -> Result<TcpListener> {
    let bind = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    bind().with_context(|| format!("cannot listen on {address}; stop what uses it, or change {setting}"))
}

async fn accept(listener: &TcpListener) -> TcpStream {
    loop {
        match listener.accept().await {
            Ok((socket, _)) => return socket,
            Err(error) => {
                // Usually the process is out of file descriptors, which takes a moment to change.
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

/// Each client needs a file, and the usual soft limit is 1,024. Where it cannot be raised, it stays.
fn raise_file_limit() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

    let files = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
}
