//! The connection phase, from both sides, with `mysql_native_password` and `caching_sha2_password`.

mod as_client;
mod as_server;
mod sealed;

use mysql_common::auth::plugins::caching_sha2_password::scramble_sha256;
use mysql_common::auth::plugins::mysql_native_password::scramble_native;
use mysql_common::io::ParseBuf;
use mysql_common::packets::AuthPlugin;
use mysql_common::proto::MyDeserialize;

pub use as_client::{Credentials, log_in};
pub use as_server::{Applicant, Digests, Greeting, change_user, greet};

use crate::{CapabilityFlags, malformed};

const MORE_DATA: u8 = 0x01;
const REQUEST_PUBLIC_KEY: u8 = 0x02;
const FAST_PATH_PASSED: u8 = 0x03;
const FULL_LOGIN_NEEDED: u8 = 0x04;

/// What the proxy speaks on both sides.
const COMMON: CapabilityFlags = CapabilityFlags::CLIENT_LONG_PASSWORD
    .union(CapabilityFlags::CLIENT_LONG_FLAG)
    .union(CapabilityFlags::CLIENT_CONNECT_WITH_DB)
    .union(CapabilityFlags::CLIENT_LOCAL_FILES)
    .union(CapabilityFlags::CLIENT_SESSION_TRACK)
    .union(CapabilityFlags::CLIENT_PROTOCOL_41)
    .union(CapabilityFlags::CLIENT_TRANSACTIONS)
    .union(CapabilityFlags::CLIENT_SECURE_CONNECTION)
    .union(CapabilityFlags::CLIENT_MULTI_RESULTS)
    .union(CapabilityFlags::CLIENT_PS_MULTI_RESULTS)
    .union(CapabilityFlags::CLIENT_PLUGIN_AUTH)
    .union(CapabilityFlags::CLIENT_PLUGIN_AUTH_LENENC_CLIENT_DATA);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Native,
    CachingSha2,
}

impl Method {
    fn of(plugin: &AuthPlugin<'_>) -> Option<Self> {
        match plugin {
            AuthPlugin::MysqlNativePassword => Some(Self::Native),
            AuthPlugin::CachingSha2Password => Some(Self::CachingSha2),
            _ => None,
        }
    }

    fn plugin(self) -> AuthPlugin<'static> {
        match self {
            Self::Native => AuthPlugin::MysqlNativePassword,
            Self::CachingSha2 => AuthPlugin::CachingSha2Password,
        }
    }

    /// Empty for an empty password.
    fn proof(self, nonce: &[u8], password: &str) -> std::io::Result<Vec<u8>> {
        let nonce: &[u8; 20] = nonce.try_into().map_err(|_| malformed("the server's nonce"))?;
        let proof = match self {
            Self::Native => scramble_native(nonce, password.as_bytes()).map(Vec::from),
            Self::CachingSha2 => scramble_sha256(nonce, password.as_bytes()).map(Vec::from),
        };
        Ok(proof.unwrap_or_default())
    }
}

fn parse<'a, T: MyDeserialize<'a, Ctx = ()>>(payload: &'a [u8], what: &str) -> std::io::Result<T> {
    ParseBuf(payload).parse(()).map_err(|_| malformed(what))
}
