//! Logs in to a database server.

use std::io;
use std::sync::Arc;

use mysql_common::packets::{AuthSwitchRequest, HandshakePacket, HandshakeResponse, SslRequest};
use mysql_common::proto::MySerialize;
use tokio_rustls::rustls::ClientConfig;

use super::{COMMON, FAST_PATH_PASSED, FULL_LOGIN_NEEDED, MORE_DATA, Method, REQUEST_PUBLIC_KEY, parse, sealed};
use crate::outcome::{EOF_MARKER, OK_MARKER};
use crate::transport::TlsRole;
use crate::{CapabilityFlags, MAX_PAYLOAD, SqlError, Stream, malformed};

pub struct Credentials<'a> {
    pub user: &'a str,
    pub password: &'a str,
    pub database: &'a str,
    /// UPDATE counts the rows that it matches, not those that it changes.
    pub found_rows: bool,
    /// With the host that the certificate must name.
    pub tls: Option<(Arc<ClientConfig>, &'a str)>,
}

/// Returns the server's id for the connection.
pub async fn log_in(stream: &mut Stream, credentials: &Credentials<'_>) -> io::Result<u32> {
    let greeting = parse_greeting(receive(stream).await?)?;
    let (id, mut nonce) = (greeting.connection_id(), greeting.nonce());
    let mut method = greeting.auth_plugin().as_ref().and_then(Method::of).unwrap_or(Method::Native);
    let offered = greeting.capabilities();
    let mut capabilities = (COMMON & offered).difference(CapabilityFlags::CLIENT_SESSION_TRACK);
    capabilities.set(CapabilityFlags::CLIENT_FOUND_ROWS, credentials.found_rows);
    capabilities.set(CapabilityFlags::CLIENT_SSL, credentials.tls.is_some());
    let response = HandshakeResponse::new(
        Some(method.proof(&nonce, credentials.password)?),
        (8, 0, 0),
        Some(credentials.user.as_bytes()),
        Some(credentials.database.as_bytes()),
        Some(method.plugin()),
        capabilities,
        None,
        MAX_PAYLOAD as u32,
    );
    if let Some((config, host)) = &credentials.tls {
        if !offered.contains(CapabilityFlags::CLIENT_SSL) {
            return Err(io::Error::other(
                "the server offers no TLS; give it a certificate, or remove the group's `tls`",
            ));
        }
        let request = SslRequest::new(response.capabilities(), MAX_PAYLOAD as u32, response.collation());
        stream.outbox.push_with(|payload| request.serialize(payload));
        let name = host.to_string().try_into().map_err(io::Error::other)?;
        stream.secure(TlsRole::Client(config.clone(), name)).await?;
    }
    stream.outbox.push_with(|payload| response.serialize(payload));
    let terminated = [credentials.password.as_bytes(), &[0]].concat();

    loop {
        let answer = match receive(stream).await? {
            [OK_MARKER, ..] => break,
            packet @ [EOF_MARKER, ..] => {
                let switch: AuthSwitchRequest<'_> = parse(packet, "a change of login method")?;
                method = Method::of(&switch.auth_plugin()).ok_or_else(|| unknown_method(&switch))?;
                nonce = switch.plugin_data().to_vec();
                method.proof(&nonce, credentials.password)?
            }
            [MORE_DATA, FAST_PATH_PASSED] => continue,
            [MORE_DATA, FULL_LOGIN_NEEDED] if credentials.tls.is_some() => terminated.clone(),
            [MORE_DATA, FULL_LOGIN_NEEDED] => vec![REQUEST_PUBLIC_KEY],
            [MORE_DATA, key @ ..] if method == Method::CachingSha2 => sealed::seal(&terminated, &nonce, key)?,
            _ => return Err(malformed("not a step of a login")),
        };
        stream.outbox.push(&answer);
    }
    stream.inbox.set_limit(MAX_PAYLOAD);
    Ok(id)
}

async fn receive(stream: &mut Stream) -> io::Result<&[u8]> {
    let payload = stream.receive().await?;
    SqlError::parse(payload).map_or(Ok(payload), |error| Err(io::Error::other(error)))
}

fn parse_greeting(payload: &[u8]) -> io::Result<HandshakePacket<'_>> {
    const WHAT: &str = "the server's greeting";
    const NONCE_LENGTH_AT: usize = 20;
    // mysql_common takes the nonce's length as signed, and overflows on some above 127.
    let after_version = payload.get(1..).and_then(|rest| rest.splitn(2, |&byte| byte == 0).nth(1));
    match after_version.and_then(|rest| rest.get(NONCE_LENGTH_AT)) {
        Some(..128) => parse(payload, WHAT),
        _ => Err(malformed(WHAT)),
    }
}

fn unknown_method(switch: &AuthSwitchRequest<'_>) -> io::Error {
    io::Error::other(format!(
        "the account logs in with {}; give it mysql_native_password or caching_sha2_password",
        String::from_utf8_lossy(switch.auth_plugin().as_bytes())
    ))
}

#[test]
fn a_greeting_may_claim_any_length_of_nonce() {
    let greeting = |length| [&b"\x0A8.4.0\0"[..], &[0; 13], &[0, 0x82], &[0; 5], &[length], &[0; 300]].concat();
    (0..=u8::MAX).for_each(|length| assert_eq!(parse_greeting(&greeting(length)).is_ok(), length < 128));
}
