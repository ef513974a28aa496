//! A user's password, known either in the clear or by a server's hash of it.

use std::fmt;
use std::sync::{Arc, OnceLock};

use sha1::Sha1;
use sha2::Sha256;
use subtle::ConstantTimeEq;

const SALT_BYTES: usize = 20;
const CRYPT_ALPHABET: &[u8; 64] = b"./0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

#[derive(Clone)]
pub struct Password {
    stored: Stored,
    /// Beside a salted hash, it is known once somebody has given the password.
    sha2_digest: Arc<OnceLock<[u8; 32]>>,
}

#[derive(Clone, PartialEq)]
enum Stored {
    Native([u8; 20]),
    Salted { rounds: usize, salt: [u8; SALT_BYTES], hash: [u8; 43] },
}

impl Password {
    pub fn new(clear: &str) -> Self {
        let sha2_digest = Arc::new(sha2_digest(clear.as_bytes()).into());
        Self { stored: Stored::Native(native_digest(clear.as_bytes())), sha2_digest }
    }

    /// As `SHOW CREATE USER` prints it: `*` and 40 hexadecimal digits, or `$A$...`, also written as `0x...`.
    pub fn from_hash(text: &str) -> Option<Self> {
        let bytes = text.strip_prefix("0x").map_or(Ok(text.into()), hex::decode).ok()?;
        let stored = match &bytes[..] {
            [b'*', digits @ ..] => Stored::Native(hex::decode(digits).ok()?.try_into().ok()?),
            [b'$', b'A', b'$', rest @ ..] => {
                let (thousands, rest) = rest.split_first_chunk::<3>()?;
                let (salt, hash) = rest.strip_prefix(b"$")?.split_first_chunk()?;
                let rounds = usize::from_str_radix(str::from_utf8(thousands).ok()?, 16).ok()? * 1000;
                Stored::Salted { rounds, salt: *salt, hash: hash.try_into().ok()? }
            }
            _ => return None,
        };
        Some(Self { stored, sha2_digest: Arc::default() })
    }

    pub fn matches(&self, clear: &[u8]) -> bool {
        match &self.stored {
            Stored::Native(digest) => native_digest(clear).ct_eq(digest).into(),
            // MySQL's own limit. The hash takes time in the square of the length.
            Stored::Salted { .. } if clear.len() > 256 => false,
            Stored::Salted { rounds, salt, hash } => {
                let matches = bool::from(crypt_text(&sha256_crypt(clear, salt, *rounds)).ct_eq(hash));
                if matches {
                    self.sha2_digest.get_or_init(|| sha2_digest(clear));
                }
                matches
            }
        }
    }

    /// SHA-1 of SHA-1 of the password, which checks a `mysql_native_password` proof.
    pub fn native_digest(&self) -> Option<[u8; 20]> {
        match self.stored {
            Stored::Native(digest) => Some(digest),
            Stored::Salted { .. } => None,
        }
    }

    /// SHA-256 of SHA-256 of the password, which checks a `caching_sha2_password` proof.
    pub fn sha2_digest(&self) -> Option<[u8; 32]> {
        self.sha2_digest.get().copied()
    }
}

impl PartialEq for Password {
    fn eq(&self, other: &Self) -> bool {
        self.stored == other.stored
    }
}

impl fmt::Debug for Password {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("<secret>")
    }
}

fn native_digest(clear: &[u8]) -> [u8; 20] {
    use sha1::Digest;
    Sha1::digest(Sha1::digest(clear)).into()
}

fn sha2_digest(clear: &[u8]) -> [u8; 32] {
    sha256([&sha256([clear])[..]])
}

fn sha256<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> [u8; 32] {
    use sha2::Digest;
    parts.into_iter().fold(Sha256::new(), Sha256::chain_update).finalize().into()
}

/// SHA-crypt. The crates that have it cut the salt at 16 bytes, and MySQL's has 20.
fn sha256_crypt(clear: &[u8], salt: &[u8], rounds: usize) -> [u8; 32] {
    let stretched = |digest: [u8; 32], length| digest.into_iter().cycle().take(length).collect::<Vec<_>>();
    let alternate = sha256([clear, salt, clear]);
    let length_bits = (0..usize::BITS - clear.len().leading_zeros()).map(|bit| clear.len() >> bit & 1);
    let by_bits = length_bits.map(|bit| if bit == 1 { &alternate[..] } else { clear });
    let first = sha256([clear, salt, &stretched(alternate, clear.len())].into_iter().chain(by_bits));
    let key = stretched(sha256(std::iter::repeat_n(clear, clear.len())), clear.len());
    let salt = stretched(sha256(std::iter::repeat_n(salt, 16 + usize::from(first[0]))), salt.len());
    (0..rounds).fold(first, |last, round| {
        let (head, tail) = if round % 2 == 1 { (&key[..], &last[..]) } else { (&last[..], &key[..]) };
        let salted = if round % 3 == 0 { &[] } else { &salt[..] };
        sha256([head, salted, if round % 7 == 0 { &[] } else { &key[..] }, tail])
    })
}

/// Ten groups of three bytes that lie ten apart, then the last two, each from its low six bits up.
fn crypt_text(digest: &[u8; 32]) -> Vec<u8> {
    let triples = (0..10).map(|group| ([0, 10, 20].map(|offset| digest[(group * 21 + offset) % 30]), 4));
    let groups = triples.chain([([0, digest[31], digest[30]], 3)]);
    let letters = |([high, middle, low], count): ([u8; 3], u32)| {
        let bits = u32::from_be_bytes([0, high, middle, low]);
        (0..count).map(move |position| CRYPT_ALPHABET[(bits >> (6 * position)) as usize & 63])
    };
    groups.flat_map(letters).collect()
}
