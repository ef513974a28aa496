//! HTTP requests to whichever etcd member answers. Each has its own connection, so none meets a dead one.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use arc_swap::ArcSwapOption;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::{Bytes, Incoming};
use hyper::client::conn::http1::{self, SendRequest};
use hyper::{Request, Response, header};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use shardcat_config::Fleet;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::ServerName;

/// For one request to one member. It outlasts an election, which takes one to two seconds.
const PATIENCE: Duration = Duration::from_secs(3);
const MAX_ANSWER_BYTES: usize = 256 << 20;

type Sender = SendRequest<Full<Bytes>>;

pub struct Gateway {
    fleet: Fleet,
    /// The member to ask first.
    current: AtomicUsize,
    token: ArcSwapOption<String>,
}

pub struct Answer {
    pub body: Value,
    /// An earlier attempt may have taken effect.
    pub is_repeat: bool,
}

/// etcd declined the request, which so had no effect.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Refused(String);

impl Gateway {
    pub fn new(fleet: &Fleet) -> Self {
        Self { fleet: fleet.clone(), current: AtomicUsize::new(0), token: ArcSwapOption::empty() }
    }

    pub async fn call(&self, path: &str, request: &Value) -> Result<Answer> {
        let (request, mut attempts, mut is_repeat) = (Bytes::from(request.to_string()), self.attempts(), false);
        loop {
            let (member, mut is_sent) = (attempts.member, false);
            let attempt = async {
                let token = self.token(member).await?;
                let sender = self.connect(member).await?;
                is_sent = true;
                read(self.post(member, sender, path, token, request.clone()).await?).await
            };
            match in_time(attempt).await {
                Ok(body) => return Ok(Answer { body, is_repeat }),
                Err(error) => {
                    is_repeat |= is_sent && !error.is::<Refused>();
                    attempts.failed(error)?;
                }
            }
        }
    }

    /// Returns at the watch's first message after its confirmation, or when `time` is over.
    pub async fn watch(&self, request: &Value, time: Duration) -> Result<()> {
        let (request, mut attempts) = (Bytes::from(request.to_string()), self.attempts());
        loop {
            match in_time(self.open_watch(attempts.member, request.clone())).await {
                Ok(None) => return Ok(()),
                Ok(Some(mut rest)) => {
                    // A broken stream is a reason to look again, just as a change is.
                    let _ = timeout(time, rest.frame()).await;
                    return Ok(());
                }
                Err(error) => attempts.failed(error)?,
            }
        }
    }

    /// The stream after the line that confirms the watch. None if more has come already.
    async fn open_watch(&self, member: usize, request: Bytes) -> Result<Option<Incoming>> {
        let token = self.token(member).await?;
        let response = self.post(member, self.connect(member).await?, "watch", token, request).await?;
        if !response.status().is_success() {
            return read(response).await.map(|_| None);
        }
        let (mut body, mut text) = (response.into_body(), Vec::new());
        loop {
            text.extend_from_slice(&body.frame().await.context("it ended the watch")??.into_data().unwrap_or_default());
            let Some(end) = text.iter().position(|byte| *byte == b'\n') else { continue };
            let first: Value = serde_json::from_slice(&text[..end]).context("its answer is not JSON")?;
            if let Some(reason) = first["result"]["cancel_reason"].as_str() {
                bail!(Refused(reason.to_owned()));
            }
            ensure!(first["result"]["created"] == true, "it did not start the watch: {}", first["error"]["message"]);
            return Ok((end + 1 == text.len()).then_some(body));
        }
    }

    async fn token(&self, member: usize) -> Result<Option<String>> {
        let Some((user, password)) = &self.fleet.account else { return Ok(None) };
        if let Some(token) = self.token.load_full() {
            return Ok(Some(String::clone(&token)));
        }
        let login = json!({"name": user, "password": password.expose()}).to_string().into();
        let answer = read(self.post(member, self.connect(member).await?, "auth/authenticate", None, login).await?);
        let token = answer.await?["token"].as_str().context("it gave no token")?.to_owned();
        self.token.store(Some(token.clone().into()));
        Ok(Some(token))
    }

    async fn connect(&self, member: usize) -> Result<Sender> {
        let (host, port) = &self.fleet.etcd[member];
        let socket = TcpStream::connect((host.as_str(), *port)).await?;
        socket.set_nodelay(true)?;
        let Some(tls) = &self.fleet.tls else { return speak_http(socket).await };
        let name = ServerName::try_from(tls.name.as_ref().unwrap_or(host).clone())?;
        speak_http(TlsConnector::from(tls.load()?).connect(name, socket).await?).await
    }

    async fn post(
        &self,
        member: usize,
        mut sender: Sender,
        path: &str,
        token: Option<String>,
        body: Bytes,
    ) -> Result<Response<Incoming>> {
        let mut request = Request::post(format!("/v3/{path}"))
            .header(header::HOST, self.address(member))
            // A member that is cut off from the others says so at once.
            .header("grpc-metadata-hasleader", "true");
        if let Some(token) = token {
            request = request.header(header::AUTHORIZATION, token);
        }
        Ok(sender.send_request(request.body(Full::new(body))?).await?)
    }

    fn address(&self, member: usize) -> String {
        let (host, port) = &self.fleet.etcd[member];
        if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
    }

    fn attempts(&self) -> Attempts<'_> {
        let (member, may_log_in) = (self.current.load(Ordering::Relaxed), self.token.load().is_some());
        Attempts { gateway: self, member, may_log_in, failures: Vec::new() }
    }
}

/// Goes once round the members.
struct Attempts<'a> {
    gateway: &'a Gateway,
    member: usize,
    /// The token is from before, and may have expired.
    may_log_in: bool,
    failures: Vec<String>,
}

impl Attempts<'_> {
    /// An error when there is nothing left to try.
    fn failed(&mut self, error: anyhow::Error) -> Result<()> {
        let Gateway { fleet, current, token } = self.gateway;
        if error.is::<Refused>() && std::mem::take(&mut self.may_log_in) {
            token.store(None);
            return Ok(());
        }
        self.failures.push(format!("{}: {error:#}", self.gateway.address(self.member)));
        self.member = (self.member + 1) % fleet.etcd.len();
        current.store(self.member, Ordering::Relaxed);
        ensure!(self.failures.len() < fleet.etcd.len(), "etcd cannot be used ({})", self.failures.join("; "));
        Ok(())
    }
}

async fn in_time<T>(request: impl Future<Output = Result<T>>) -> Result<T> {
    timeout(PATIENCE, request).await.map_err(|_| anyhow!("no answer within {} s", PATIENCE.as_secs()))?
}

/// The connection ends when the request and its answer are dropped.
async fn speak_http(socket: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) -> Result<Sender> {
    let (sender, connection) = http1::handshake(TokioIo::new(socket)).await?;
    tokio::spawn(connection);
    Ok(sender)
}

async fn read(response: Response<Incoming>) -> Result<Value> {
    let status = response.status();
    let body = Limited::new(response.into_body(), MAX_ANSWER_BYTES).collect().await;
    let body = body.map_err(|error| anyhow!("{error}"))?.to_bytes();
    let answer = serde_json::from_slice::<Value>(&body);
    if status.is_success() {
        return answer.context("its answer is not JSON");
    }
    let message = answer.ok().and_then(|answer| answer["message"].as_str().map(str::to_owned));
    let message = message.unwrap_or_else(|| {
        format!("{status}: {}", String::from_utf8_lossy(&body).trim().chars().take(200).collect::<String>())
    });
    // 408 is what the gateway makes of a request that was cancelled halfway.
    Err(if status.is_client_error() && status != 408 { Refused(message).into() } else { anyhow!(message) })
}
