//! `encPasswd`: Blowfish in ECB mode, printed as one signed hexadecimal number.

use blowfish::Blowfish;
use blowfish::cipher::{Array, BlockCipherDecrypt, KeyInit};
use num_bigint::{BigInt, Sign};

/// The published default of the JBoss login module that TDDL's scheme comes from.
const DEFAULT_KEY: &str = "jaas is the way";
const BLOCK: usize = 8;
const MAX_DIGITS: usize = 1024;

pub fn decrypt(stored: &str, key: Option<&str>) -> Option<String> {
    let number = Some(stored)
        .filter(|text| text.len() <= MAX_DIGITS)
        .and_then(|text| BigInt::parse_bytes(text.as_bytes(), 16))?;
    let significant = number.to_signed_bytes_be();
    let filler = if number.sign() == Sign::Minus { 0xFF } else { 0 };
    let mut bytes = [vec![filler; significant.len().next_multiple_of(BLOCK) - significant.len()], significant].concat();
    let cipher = <Blowfish>::new_from_slice(key.unwrap_or(DEFAULT_KEY).as_bytes()).ok()?;
    cipher.decrypt_blocks(Array::slice_as_chunks_mut(&mut bytes).0);
    let padding = *bytes.last().filter(|length| (1..=BLOCK).contains(&usize::from(**length)))?;
    String::from_utf8(bytes.strip_suffix(&vec![padding; padding.into()][..])?.to_vec()).ok()
}
