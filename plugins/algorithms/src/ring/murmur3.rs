//! Cassandra's MurmurHash3 x64. It sign-extends the last bytes, so no stock implementation gives its tokens.

const C1: u64 = 0x87c3_7b91_1142_53d5;
const C2: u64 = 0x4cf5_ad43_2745_937f;

#[inline]
pub fn token(key: &[u8]) -> i64 {
    let first = |word: u64| word.wrapping_mul(C1).rotate_left(31).wrapping_mul(C2);
    let second = |word: u64| word.wrapping_mul(C2).rotate_left(33).wrapping_mul(C1);
    let (blocks, tail) = key.as_chunks::<16>();
    let (mut h1, mut h2) = (0_u64, 0_u64);
    for block in blocks.iter().copied().map(u128::from_le_bytes) {
        h1 = (h1 ^ first(block as u64)).rotate_left(27).wrapping_add(h2).wrapping_mul(5).wrapping_add(0x52dc_e729);
        h2 ^= second((block >> 64) as u64);
        h2 = h2.rotate_left(31).wrapping_add(h1).wrapping_mul(5).wrapping_add(0x3849_5ab5);
    }
    let word = |bytes: &[u8]| bytes.iter().rev().fold(0, |word: u64, &byte| word << 8 ^ byte as i8 as u64);
    let (low, high) = tail.split_at(tail.len().min(8));
    h1 ^= first(word(low)) ^ key.len() as u64;
    h2 ^= second(word(high)) ^ key.len() as u64;
    h1 = h1.wrapping_add(h2);
    match mix(h1).wrapping_add(mix(h2.wrapping_add(h1))) as i64 {
        i64::MIN => i64::MAX,
        token => token,
    }
}

#[inline]
fn mix(word: u64) -> u64 {
    let word = (word ^ word >> 33).wrapping_mul(0xff51_afd7_ed55_8ccd);
    let word = (word ^ word >> 33).wrapping_mul(0xc4ce_b9fe_1a85_ec53);
    word ^ word >> 33
}
