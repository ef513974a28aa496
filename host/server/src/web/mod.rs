//! The HTTP listener: metrics, health and the console.

mod access;
mod api;
mod assets;
mod history;
mod http;
mod metrics;
mod results;
mod script;

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use shardcat_config::HttpListen;
use shardcat_control::Control;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use crate::login::Gate;
use crate::workers::Inbox;
use access::{Logins, Peer};
use history::History;
use http::{Refusal, Response};

const USUAL_PORT: u16 = 9067;
/// So that this listener cannot use up the file descriptors that clients need.
const MAX_CONNECTIONS: usize = 256;
/// For a handshake, for a request's head, and between requests.
const PATIENCE: Duration = Duration::from_secs(10);
const MAX_HEAD_BYTES: usize = 64 << 10;
/// The first byte of a TLS handshake, with which no HTTP request starts.
const TLS_HANDSHAKE: u8 = 0x16;

struct Site {
    control: Arc<Control>,
    gate: Arc<Gate>,
    /// Runs the SQL page's statements.
    worker: Inbox,
    address: SocketAddr,
    started: Instant,
    logins: Logins,
    history: History,
}

/// Serves on the current runtime, for as long as that lives.
pub fn start(control: Arc<Control>, gate: Arc<Gate>, worker: Inbox) -> Result<()> {
    let config = control.config();
    let listen = |address| crate::listen(address, "monitor.listen");
    let on_loopback = |port| listen((Ipv4Addr::LOCALHOST, port).into());
    let listener = match config.monitoring.listen {
        HttpListen::Off => return Ok(()),
        HttpListen::At(address) => listen(address)?,
        HttpListen::Usual => on_loopback(USUAL_PORT).or_else(|_| on_loopback(0))?,
    };
    let address = listener.local_addr()?;
    println!("console and metrics on {}://{address}/", if config.server.tls.is_some() { "https" } else { "http" });
    let (logins, history) = (Logins::new(address.port()), History::default());
    let site = Arc::new(Site { control, gate, worker, address, started: Instant::now(), logins, history });
    tokio::spawn(site.clone().accept(listener));
    tokio::spawn(async move { site.history.record(&site.control.traffic).await });
    Ok(())
}

impl Site {
    async fn accept(self: Arc<Self>, listener: TcpListener) {
        let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        while let Ok(place) = room.clone().acquire_owned().await {
            let (socket, site) = (crate::accept(&listener).await, self.clone());
            tokio::spawn(async move {
                site.connect(socket).await;
                drop(place);
            });
        }
    }

    /// One port speaks both HTTP and HTTPS, so that a probe needs no certificate.
    async fn connect(&self, socket: TcpStream) -> Option<()> {
        let address = socket.peer_addr().ok()?;
        let address = SocketAddr::new(address.ip().to_canonical(), address.port());
        socket.set_nodelay(true).ok()?;
        let mut first = [0];
        timeout(PATIENCE, socket.peek(&mut first)).await.ok()?.ok()?;
        if first != [TLS_HANDSHAKE] {
            return self.converse(socket, Peer { address, is_secure: false }).await;
        }
        let handshake = TlsAcceptor::from(self.gate.tls()?).accept(socket);
        self.converse(timeout(PATIENCE, handshake).await.ok()?.ok()?, Peer { address, is_secure: true }).await
    }

    async fn converse(&self, stream: impl AsyncRead + AsyncWrite + Unpin, peer: Peer) -> Option<()> {
        let service = service_fn(|request| async {
            let answer = self.route(request, peer).await;
            Ok::<_, std::convert::Infallible>(answer.unwrap_or_else(Refusal::into_response))
        });
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(PATIENCE).max_buf_size(MAX_HEAD_BYTES);
        builder.serve_connection(TokioIo::new(stream), service).await.ok()
    }

    async fn route(&self, request: Request<Incoming>, peer: Peer) -> Result<Response, Refusal> {
        let (config, path) = (self.control.config(), request.uri().path().to_owned());
        let operation = path.strip_prefix("/api/");
        match (request.method(), operation) {
            (&Method::POST, Some(_)) | (&Method::GET | &Method::HEAD, None) => {}
            (_, Some(_)) => return Err(Refusal::method("POST")),
            (_, None) => return Err(Refusal::method("GET, HEAD")),
        }
        match path.as_str() {
            "/health" => Ok(http::text("ok\n")),
            "/ready" => match self.control.readiness() {
                Ok(()) => Ok(http::text("ready\n")),
                Err(why) => Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, why)),
            },
            "/metrics" => {
                // Elsewhere they are open to the network anyway, and scrapers use names of their own.
                if self.address.ip().is_loopback() {
                    access::check_host(&config, request.headers())?;
                }
                self.metrics().await
            }
            _ => {
                access::check_console(&config, request.headers(), peer)?;
                match operation {
                    Some(operation) => self.api(operation, request, peer).await,
                    None => assets::find(&path).ok_or_else(|| Refusal::new(StatusCode::NOT_FOUND, "no such page")),
                }
            }
        }
    }
}
