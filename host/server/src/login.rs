//! Who may connect.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use shardcat_config::{AuthPlugin, Config, Password, User};
use shardcat_control::Control;
use shardcat_exec::Identity;
use shardcat_wire::login::{Applicant, Digests, Greeting, Method, change_user, greet};
use shardcat_wire::rustls::ServerConfig;
use shardcat_wire::{CapabilityFlags, SqlError, Stream, code};
use tokio::net::TcpStream;

use crate::certificate::Certificate;
use crate::processes::{Listing, Process, Processes};
use crate::reply::Reply;
use crate::throttle::{MAX_FAILURES, PAUSE, Throttle};

const LOGIN_TIME: Duration = Duration::from_secs(10);
/// Announced while no server has answered yet.
const FALLBACK_VERSION: &str = "8.0.0";
pub const UTF8MB4_GENERAL_CI: u8 = 45;

pub struct Gate {
    control: Arc<Control>,
    pub processes: Arc<Processes>,
    certificate: Certificate,
    /// For names that are no user's, and for those that are, so that a flood of the first pushes out none of the second.
    throttles: [Mutex<Throttle>; 2],
    /// Open connections by user.
    connections: Mutex<HashMap<String, Arc<AtomicUsize>>>,
}

/// A client whose password is right. It has not been told so yet.
pub struct Admitted {
    pub identity: Identity,
    pub schema: Option<Vec<u8>>,
    pub seat: Seat,
}

/// Counts towards the user's `max_connections` until it is dropped.
pub struct Seat(Arc<AtomicUsize>);

impl Drop for Seat {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Port {
    Client,
    Admin,
}

impl Gate {
    pub fn new(control: Arc<Control>) -> Self {
        Self {
            control,
            processes: Arc::new(Processes::new()),
            certificate: Certificate::default(),
            throttles: Default::default(),
            connections: Mutex::default(),
        }
    }

    /// None if the client was turned away or left.
    pub async fn admit(&self, socket: TcpStream, port: Port) -> Option<(Reply, Listing, Admitted)> {
        let mut address = socket.peer_addr().ok()?;
        address.set_ip(address.ip().to_canonical());
        let (mut stream, process) = (Stream::new(socket).ok()?, self.processes.add(address));
        let catalog = self.control.catalog();
        let version = announced(&catalog.server().version);
        let greeting = Greeting {
            version: &version,
            connection_id: process.id,
            collation: UTF8MB4_GENERAL_CI,
            method: self.method(),
            tls: self.tls(),
        };
        let applicant = tokio::time::timeout(LOGIN_TIME, greet(&mut stream, &greeting)).await.ok()?;
        let capabilities = applicant.as_ref().map_or(CapabilityFlags::empty(), |applicant| applicant.capabilities);
        let mut reply = Reply::new(stream, capabilities, process.clone());
        let admitted = self.decide(applicant, &mut reply, &process, port).await?;
        Some((reply, process, admitted))
    }

    /// For COM_CHANGE_USER.
    pub async fn admit_again(&self, reply: &mut Reply, process: &Process, request: &[u8]) -> Option<Admitted> {
        let changed = change_user(&mut reply.stream, request, reply.capabilities, self.method());
        let applicant = tokio::time::timeout(LOGIN_TIME, changed).await.ok()?;
        self.decide(applicant, reply, process, Port::Client).await
    }

    pub fn tls(&self) -> Option<Arc<ServerConfig>> {
        self.certificate.current(self.control.config().server.tls.as_ref()?)
    }

    /// What `check` says of a password. It is not asked after too many failures, on whichever ports they were.
    pub fn attempt(
        &self,
        config: &Config,
        name: &str,
        address: IpAddr,
        check: impl FnOnce() -> bool,
    ) -> Result<bool, SqlError> {
        let throttle = &self.throttles[usize::from(config.users.contains_key(name))];
        let passed =
            throttle.lock().unwrap_or_else(PoisonError::into_inner).attempt(address, name, Instant::now(), check);
        passed.ok_or_else(|| {
            let seconds = PAUSE.as_secs();
            let message =
                format!("'{name}'@'{address}' failed to log in {MAX_FAILURES} times; try again in {seconds} s");
            SqlError::own(code::HOST_BLOCKED, message)
        })
    }

    fn method(&self) -> Method {
        match self.control.catalog().config.server.auth_plugin {
            AuthPlugin::MysqlNativePassword => Method::Native,
            AuthPlugin::CachingSha2Password => Method::CachingSha2,
        }
    }

    async fn decide(
        &self,
        applicant: std::io::Result<Applicant>,
        reply: &mut Reply,
        process: &Process,
        port: Port,
    ) -> Option<Admitted> {
        let (config, stream) = (self.control.catalog().config.clone(), &mut reply.stream);
        let checked = async { self.check(applicant.map_err(bad_handshake)?, &config, stream, process, port).await };
        match tokio::time::timeout(LOGIN_TIME, checked).await.ok()? {
            Ok(admitted) => return Some(admitted),
            Err(error) => reply.finish(Err(error)),
        }
        reply.close().await;
        None
    }

    async fn check(
        &self,
        mut applicant: Applicant,
        config: &Config,
        stream: &mut Stream,
        process: &Process,
        port: Port,
    ) -> Result<Admitted, SqlError> {
        if !stream.is_secure() && config.server.tls.as_ref().is_some_and(|tls| tls.required) {
            let message =
                "connections without TLS are refused; turn it on in the client, or set `server.tls.required = false`";
            return Err(SqlError::own(code::INSECURE_TRANSPORT, message));
        }
        let address = process.address.ip();
        let name = String::from_utf8_lossy(&applicant.user).into_owned();
        let user = eligible(config, &name, address, port);
        let digests = user.map(|user| digests(&user.password));
        if let Some(digests) = digests {
            applicant.complete(stream, digests).await.map_err(bad_handshake)?;
        }
        let knows_password = || {
            let known = user.zip(digests);
            known.is_some_and(|(user, digests)| applicant.check(stream, digests, |clear| user.password.matches(clear)))
        };
        let passed = self.attempt(config, &name, address, knows_password)?;
        let user = user.filter(|_| passed).ok_or_else(|| {
            let used = if applicant.gave_password() { "YES" } else { "NO" };
            let message = format!("Access denied for user '{name}'@'{address}' (using password: {used})");
            SqlError::new(code::ACCESS_DENIED, message)
        })?;
        if port == Port::Client && self.control.is_offline() {
            return Err(SqlError::own(
                code::TOO_MANY_CONNECTIONS,
                "this proxy is offline; connect to another, or run ONLINE on its admin port",
            ));
        }
        let seat = Seat(
            self.connections.lock().unwrap_or_else(PoisonError::into_inner).entry(name.clone()).or_default().clone(),
        );
        let others = seat.0.fetch_add(1, Ordering::Relaxed);
        if let Some(most) = user.max_connections.filter(|&most| others >= most && port == Port::Client) {
            let message = format!("User '{name}' has exceeded the 'max_connections' resource (current value: {most})");
            return Err(SqlError::new(code::USER_LIMIT, message));
        }
        let identity = Identity {
            user: name,
            host: address.to_string(),
            connection_id: process.id,
            collation: applicant.collation,
            found_rows: applicant.capabilities.contains(CapabilityFlags::CLIENT_FOUND_ROWS),
        };
        let schema = applicant.database.or_else(|| user.default_schema.clone().map(String::into_bytes));
        Ok(Admitted { identity, schema, seat })
    }
}

/// The user, if the right password would let it in.
pub fn eligible<'a>(config: &'a Config, name: &str, address: IpAddr, port: Port) -> Option<&'a User> {
    config.users.get(name).filter(|user| user.may_connect_from(address) && (user.admin || port == Port::Client))
}

fn digests(password: &Password) -> Digests {
    Digests { native: password.native_digest(), sha2: password.sha2_digest() }
}

fn bad_handshake(error: std::io::Error) -> SqlError {
    SqlError::own(code::BAD_HANDSHAKE, error)
}

/// Drivers choose their SQL by the version, so it is the servers' own. MariaDB's comes behind the prefix that its
/// clients strip and that keeps MySQL's from expecting MySQL 10.
fn announced(version: &str) -> String {
    match version {
        "" => format!("{FALLBACK_VERSION}-shardcat"),
        _ if version.contains("MariaDB") => format!("5.5.5-{version}-shardcat"),
        _ => format!("{version}-shardcat"),
    }
}
