//! Who may use the console: from where, by which name, from which page, and with which login.

use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroUsize;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use hyper::StatusCode;
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::http::uri::Authority;
use lru::LruCache;
use sha2::{Digest, Sha256};
use shardcat_config::{Config, ConsoleAccess, Password};

use super::http::Refusal;
use crate::login::{Port, eligible};

const LIFETIME: Duration = Duration::from_secs(12 * 3600);
const MAX_LOGINS: NonZeroUsize = NonZeroUsize::new(256).unwrap();
const TOKEN_HEADER: &str = "x-shardcat-token";

#[derive(Clone, Copy)]
pub struct Peer {
    pub address: SocketAddr,
    pub is_secure: bool,
}

fn field(headers: &HeaderMap, name: impl header::AsHeaderName) -> &str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

pub fn check_console(config: &Config, headers: &HeaderMap, peer: Peer) -> Result<(), Refusal> {
    match config.monitoring.console {
        ConsoleAccess::Off => Err(Refusal::new(StatusCode::NOT_FOUND, "the console is off; see `monitor.console`")),
        ConsoleAccess::Local if !peer.address.ip().is_loopback() => Err(Refusal::forbidden(
            "the console serves only its own machine; use a tunnel, or set `monitor.console = \"remote\"`",
        )),
        _ if !peer.is_secure && config.server.tls.as_ref().is_some_and(|tls| tls.required) => {
            Err(Refusal::forbidden("the console needs TLS; use https://, or set `server.tls.required = false`"))
        }
        _ => check_host(config, headers),
    }
}

/// Another site can point its own name at this address, and the browser then lets it read our answers.
pub fn check_host(config: &Config, headers: &HeaderMap) -> Result<(), Refusal> {
    let authority = field(headers, header::HOST).parse::<Authority>().ok();
    let name = authority.map(|it| it.host().trim_matches(['[', ']']).to_ascii_lowercase()).unwrap_or_default();
    let is_known =
        name == "localhost" || name.parse::<IpAddr>().is_ok() || config.monitoring.host_names.contains(&name);
    is_known.then_some(()).ok_or_else(|| {
        Refusal::forbidden("this host name is not known; use the address, or list the name in `monitor.host_names`")
    })
}

/// Whether the page is on HTTPS, which a reverse proxy may have ended before us.
pub fn check_origin(headers: &HeaderMap) -> Result<bool, Refusal> {
    match field(headers, header::ORIGIN).split_once("://") {
        Some((scheme, host)) if host.eq_ignore_ascii_case(field(headers, header::HOST)) => Ok(scheme == "https"),
        _ => Err(Refusal::forbidden("only the console's own pages may call it: Origin must match Host")),
    }
}

/// A login has two secrets. Scripts cannot read the cookie, but browsers send it to every port of this host. The token
/// stays with our own pages.
pub struct Logins {
    cookie_name: String,
    /// By a digest of both secrets, so that a look-up's timing says nothing about them.
    open: Mutex<LruCache<[u8; 32], Login>>,
}

struct Login {
    user: String,
    password: Password,
    since: Instant,
}

impl Logins {
    pub fn new(port: u16) -> Self {
        Self { cookie_name: format!("shardcat-{port}"), open: Mutex::new(LruCache::new(MAX_LOGINS)) }
    }

    /// The `Set-Cookie` header, and the token.
    pub fn open(&self, user: &str, password: &Password, is_secure: bool) -> (HeaderValue, String) {
        let [cookie, token] = [(); 2].map(|()| hex::encode(rand::random::<[u8; 32]>()));
        let login = Login { user: user.to_owned(), password: password.clone(), since: Instant::now() };
        self.lock().put(key(&cookie, &token), login);
        (self.cookie(&cookie, if is_secure { "; Secure" } else { "" }), token)
    }

    /// A login ends when its user gets another password, or could no longer log in.
    pub fn user(&self, config: &Config, headers: &HeaderMap, peer: Peer) -> Result<String, Refusal> {
        let holds = |login: &&Login| {
            let user = eligible(config, &login.user, peer.address.ip(), Port::Admin);
            login.since.elapsed() < LIFETIME && user.is_some_and(|user| user.password == login.password)
        };
        let user = self.lock().get(&self.key_of(headers)).filter(holds).map(|login| login.user.clone());
        user.ok_or_else(|| Refusal::new(StatusCode::UNAUTHORIZED, "log in first"))
    }

    /// The `Set-Cookie` header.
    pub fn close(&self, headers: &HeaderMap) -> HeaderValue {
        self.lock().pop(&self.key_of(headers));
        self.cookie("", "; Max-Age=0")
    }

    fn key_of(&self, headers: &HeaderMap) -> [u8; 32] {
        // Other programs on this host may have set cookies that are not ASCII.
        let cookies = String::from_utf8_lossy(headers.get(header::COOKIE).map_or(&[], HeaderValue::as_bytes));
        let ours = cookies.split(';').find_map(|it| it.trim().strip_prefix(&self.cookie_name)?.strip_prefix('='));
        key(ours.unwrap_or_default(), field(headers, TOKEN_HEADER))
    }

    fn cookie(&self, value: &str, attributes: &str) -> HeaderValue {
        let cookie = format!("{}={value}; Path=/; HttpOnly; SameSite=Strict{attributes}", self.cookie_name);
        cookie.parse().expect("it is ASCII")
    }

    fn lock(&self) -> MutexGuard<'_, LruCache<[u8; 32], Login>> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn key(cookie: &str, token: &str) -> [u8; 32] {
    Sha256::digest(format!("{cookie};{token}")).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_machines_need_the_remote_setting() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("shardcat.toml");
        let toml = "users.a.password = 'a'\ngroups.g = { primary = '127.0.0.1:1', user = 'u', password = 'p' }\n\
                    nodes.n = { group = 'g', database = 'd' }\nschemas.s.default_node = 'n'";
        std::fs::write(&path, toml).unwrap();
        let mut config = shardcat_config::load(&path).unwrap().config;
        let headers = HeaderMap::from_iter([(header::HOST, HeaderValue::from_static("localhost"))]);
        let serves = |config: &Config, address: &str| {
            check_console(config, &headers, Peer { address: address.parse().unwrap(), is_secure: false }).is_ok()
        };
        assert!(serves(&config, "[::1]:1") && !serves(&config, "192.0.2.1:1"));
        config.monitoring.console = ConsoleAccess::Remote;
        assert!(serves(&config, "192.0.2.1:1"));
    }
}
