//! Passwords written with `usingDecrypt`.

use base64::Engine;
use num_bigint::BigUint;

use crate::Origin;
use crate::problems::Report;

/// Mycat signs passwords with one published RSA key, Druid's default. This is its public half.
const MODULUS: &str = "A1C6C2AEEAD919B0B9180AC41CA9407C34998BB805067778CB13ADD2BC13A8A045CC6CA1B502EEE4F44A8C488E5D56BDE5A78820127A3A10B67FC163A855296B";
const EXPONENT: u32 = 65_537;
const MAX_BASE64_BYTES: usize = 88;

/// The password in the clear. An encrypted one starts with `owner`: `0:user:` or `1:host:user:`.
pub fn reveal(stored: &str, using_decrypt: Option<&str>, owner: &str, at: &Origin, report: &Report) -> Option<String> {
    if !using_decrypt.is_some_and(|switch| switch == "1" || switch.eq_ignore_ascii_case("true")) {
        return Some(stored.to_owned());
    }
    decrypt(stored).and_then(|text| text.strip_prefix(owner).map(str::to_owned)).or_else(|| {
        let message = format!("the password does not decrypt to `{owner}PASSWORD`");
        report.fail(at, message, "encrypt it again for this account, or write it plainly without `usingDecrypt`")
    })
}

fn decrypt(stored: &str) -> Option<String> {
    let stored: String = stored.split_whitespace().collect();
    let signed = base64::prelude::BASE64_STANDARD.decode(&stored).ok().filter(|_| stored.len() <= MAX_BASE64_BYTES)?;
    let modulus = BigUint::parse_bytes(MODULUS.as_bytes(), 16)?;
    let padded = BigUint::from_bytes_be(&signed).modpow(&EXPONENT.into(), &modulus).to_bytes_be();
    // PKCS #1 block type 1: 01, some FF, 00, then the text.
    let padded = padded.strip_prefix(&[1])?;
    let text = padded[padded.iter().position(|byte| *byte != 0xFF)?..].strip_prefix(&[0])?;
    String::from_utf8(text.to_vec()).ok()
}
