//! How `caching_sha2_password` sends a password when there is no TLS: masked by the nonce, and encrypted with RSA.

use std::io;
use std::sync::LazyLock;

use rsa::pkcs8::{DecodePublicKey, EncodePublicKey, LineEnding};
use rsa::{PrivateKey, PublicKey};
use sha1::Sha1;

use crate::malformed;

const KEY_BITS: usize = 2048;

/// Made when a client first needs it, which takes a moment.
static KEY: LazyLock<PrivateKey> =
    LazyLock::new(|| PrivateKey::new(&mut rand::rng(), KEY_BITS).expect("the size is a valid one"));

pub async fn public_key() -> io::Result<String> {
    let pem = tokio::task::spawn_blocking(|| KEY.to_public_key().to_public_key_pem(LineEnding::LF));
    pem.await?.map_err(io::Error::other)
}

pub fn seal(password: &[u8], nonce: &[u8], key: &[u8]) -> io::Result<Vec<u8>> {
    let key = str::from_utf8(key).ok().and_then(|pem| PublicKey::from_public_key_pem(pem.trim_end_matches('\0')).ok());
    let key = key.ok_or_else(|| malformed("the server's public key"))?;
    key.oaep_encrypt::<Sha1>(&masked(password, nonce)).map_err(io::Error::other)
}

/// Empty if it was not sealed with our key.
pub async fn open(sealed: Vec<u8>, nonce: &[u8]) -> io::Result<Vec<u8>> {
    let opened = tokio::task::spawn_blocking(move || KEY.oaep_decrypt::<Sha1>(&sealed)).await?;
    Ok(masked(&opened.unwrap_or_default(), nonce))
}

fn masked(bytes: &[u8], nonce: &[u8]) -> Vec<u8> {
    bytes.iter().zip(nonce.iter().cycle()).map(|(byte, mask)| byte ^ mask).collect()
}
