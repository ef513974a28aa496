//! Greets a client and checks its password.

use std::io;
use std::sync::Arc;

use mysql_common::packets::{AuthPlugin, AuthSwitchRequest, HandshakePacket, HandshakeResponse, SslRequest};
use mysql_common::proto::MySerialize;
use rsa::sha2::{Digest, Sha256};
use sha1::Sha1;
use subtle::ConstantTimeEq;
use tokio_rustls::rustls::ServerConfig;

use super::{COMMON, FAST_PATH_PASSED, FULL_LOGIN_NEEDED, MORE_DATA, Method, REQUEST_PUBLIC_KEY, parse, sealed};
use crate::encoding::take_u16;
use crate::transport::TlsRole;
use crate::{CapabilityFlags, StatusFlags, Stream, malformed};

const OFFERED: CapabilityFlags = COMMON
    .union(CapabilityFlags::CLIENT_FOUND_ROWS)
    .union(CapabilityFlags::CLIENT_INTERACTIVE)
    .union(CapabilityFlags::CLIENT_MULTI_STATEMENTS)
    .union(CapabilityFlags::CLIENT_CONNECT_ATTRS)
    .union(CapabilityFlags::CLIENT_DEPRECATE_EOF);

pub struct Greeting<'a> {
    pub version: &'a str,
    pub connection_id: u32,
    pub collation: u8,
    pub method: Method,
    pub tls: Option<Arc<ServerConfig>>,
}

/// A password hashed twice, by each method for which that is known.
#[derive(Clone, Copy, Default)]
pub struct Digests {
    pub native: Option<[u8; 20]>,
    pub sha2: Option<[u8; 32]>,
}

/// A client that has said who it is, and whose password is not checked yet.
pub struct Applicant {
    pub user: Vec<u8>,
    pub database: Option<Vec<u8>>,
    pub collation: u8,
    pub capabilities: CapabilityFlags,
    method: Method,
    nonce: [u8; 20],
    proof: Vec<u8>,
    /// The password itself, after a full login.
    clear: Option<Vec<u8>>,
}

/// Printable, because some clients read it as a C string.
fn new_nonce() -> [u8; 20] {
    std::array::from_fn(|_| rand::random_range(b'%'..=b'~'))
}

pub async fn greet(stream: &mut Stream, greeting: &Greeting<'_>) -> io::Result<Applicant> {
    let nonce = new_nonce();
    stream.outbox.push_with(|payload| write_greeting(greeting, &[&nonce[..], &[0]].concat(), payload));

    let start: SslRequest = parse(stream.receive().await?, "the client's handshake")?;
    if start.capabilities().contains(CapabilityFlags::CLIENT_SSL) {
        let config = greeting.tls.clone().ok_or_else(|| io::Error::other("TLS is not offered; set `server.tls`"))?;
        stream.secure(TlsRole::Server(config)).await?;
        stream.receive().await?;
    }
    let response: HandshakeResponse<'_> = parse(stream.inbox.payload(), "the client's handshake")?;
    let capabilities = response.capabilities() & OFFERED;
    if !capabilities.contains(CapabilityFlags::CLIENT_PROTOCOL_41) {
        return Err(malformed("a handshake from before MySQL 4.1"));
    }
    let used = response.auth_plugin().map_or(Some(Method::Native), Method::of);
    let mut applicant = Applicant {
        user: response.user().to_vec(),
        database: response.db_name().filter(|name| !name.is_empty()).map(<[u8]>::to_vec),
        collation: response.collation(),
        capabilities,
        method: used.unwrap_or(greeting.method),
        nonce,
        proof: response.scramble_buf().to_vec(),
        clear: None,
    };
    // A client that prefers another method than the greeting's may hold its proof back until it is asked.
    if used.is_none() || (used != Some(greeting.method) && applicant.proof.is_empty()) {
        applicant.ask_for_proof(stream).await?;
    }
    Ok(applicant)
}

/// Answers COM_CHANGE_USER. It asks for a proof with a new nonce, since clients differ in which old one they use.
pub async fn change_user(
    stream: &mut Stream,
    mut request: &[u8],
    capabilities: CapabilityFlags,
    method: Method,
) -> io::Result<Applicant> {
    fn take_terminated<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
        let length = input.iter().position(|&byte| byte == 0)?;
        input.split_off(..=length)?.get(..length)
    }
    let rest = &mut request;
    let mut read = || {
        let user = take_terminated(rest)?.to_vec();
        let proof_length = *rest.split_off_first()?;
        rest.split_off(..proof_length.into())?;
        let database = Some(take_terminated(rest)?.to_vec()).filter(|name| !name.is_empty());
        // Zero is no collation's id, so the session gets the default.
        let collation = take_u16(rest)?.try_into().unwrap_or(0);
        let method = Method::of(&AuthPlugin::from_bytes(take_terminated(rest)?)).unwrap_or(method);
        Some(Applicant {
            user,
            database,
            collation,
            capabilities,
            method,
            nonce: new_nonce(),
            proof: Vec::new(),
            clear: None,
        })
    };
    let mut applicant = read().ok_or_else(|| malformed("a change of user"))?;
    applicant.ask_for_proof(stream).await.map(|()| applicant)
}

fn write_greeting(greeting: &Greeting<'_>, nonce: &[u8], payload: &mut Vec<u8>) {
    let (head, tail) = nonce.split_first_chunk().expect("a nonce has 20 bytes");
    let (version, plugin) = (greeting.version.as_bytes(), greeting.method.plugin());
    let status = StatusFlags::SERVER_STATUS_AUTOCOMMIT;
    let id = greeting.connection_id;
    let mut offered = OFFERED;
    offered.set(CapabilityFlags::CLIENT_SSL, greeting.tls.is_some());
    HandshakePacket::new(
        10,
        version,
        id,
        *head,
        Some(tail),
        offered,
        greeting.collation,
        status,
        Some(plugin.as_bytes()),
    )
    .serialize(payload);
}

impl Applicant {
    async fn ask_for_proof(&mut self, stream: &mut Stream) -> io::Result<()> {
        let (plugin, terminated) = (self.method.plugin(), [&self.nonce[..], &[0]].concat());
        let switch = AuthSwitchRequest::new(plugin.as_bytes(), &terminated[..]);
        stream.outbox.push_with(|payload| switch.serialize(payload));
        self.proof = stream.receive().await?.to_vec();
        Ok(())
    }

    pub fn gave_password(&self) -> bool {
        // The MySQL client sends one zero byte for an empty caching_sha2 password.
        !matches!(self.proof[..], [] | [0])
    }

    /// Asks for more until `digests` can check it: a proof by the other method, or else the password itself.
    pub async fn complete(&mut self, stream: &mut Stream, digests: Digests) -> io::Result<()> {
        let usable = match (digests.native, digests.sha2) {
            (Some(_), Some(_)) => self.method,
            (Some(_), None) => Method::Native,
            (None, _) => Method::CachingSha2,
        };
        if std::mem::replace(&mut self.method, usable) != usable {
            self.ask_for_proof(stream).await?;
        }
        if digests.native.is_some() || digests.sha2.is_some() || !self.gave_password() {
            return Ok(());
        }
        stream.outbox.push(&[MORE_DATA, FULL_LOGIN_NEEDED]);
        let mut password = stream.receive().await?.to_vec();
        if !stream.is_secure() {
            if password == [REQUEST_PUBLIC_KEY] {
                stream.outbox.push(&[&[MORE_DATA], sealed::public_key().await?.as_bytes()].concat());
                password = stream.receive().await?.to_vec();
            }
            password = sealed::open(password, &self.nonce).await?;
        }
        password.pop_if(|byte| *byte == 0);
        self.clear = Some(password);
        Ok(())
    }

    /// Whether the client knows the password, which `matches` tells in the clear. The caller then sends OK or an error.
    pub fn check(&self, stream: &mut Stream, digests: Digests, matches: impl FnOnce(&[u8]) -> bool) -> bool {
        if self.clear.is_some() || !self.gave_password() {
            return matches(self.clear.as_deref().unwrap_or_default());
        }
        match self.method {
            Method::Native => digests.native.is_some_and(|digest| self.proves::<Sha1>(&digest, [&self.nonce, &digest])),
            Method::CachingSha2 => {
                let passed = digests.sha2.is_some_and(|digest| self.proves::<Sha256>(&digest, [&digest, &self.nonce]));
                if passed {
                    stream.outbox.push(&[MORE_DATA, FAST_PATH_PASSED]);
                }
                passed
            }
        }
    }

    /// A proof is the password's single hash, masked by the hash of `mask`.
    fn proves<Hash: Digest>(&self, digest: &[u8], mask: [&[u8]; 2]) -> bool {
        let mask = Hash::digest(mask.concat());
        let single: Vec<u8> = self.proof.iter().zip(&mask).map(|(byte, mask)| byte ^ mask).collect();
        self.proof.len() == digest.len() && bool::from(Hash::digest(single)[..].ct_eq(digest))
    }
}
