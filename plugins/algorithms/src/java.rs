//! Java's way of hashing text and reading numbers, on which Mycat's and TDDL's placements rest.

/// `String.hashCode` of these UTF-16 units.
#[inline]
pub fn hash_units(units: impl Iterator<Item = u16>) -> i32 {
    units.fold(0, |hash: i32, unit| hash.wrapping_mul(31).wrapping_add(unit.into()))
}

#[inline]
pub fn hash(text: &str) -> i32 {
    if text.is_ascii() { hash_units(text.bytes().map(u16::from)) } else { hash_units(text.encode_utf16()) }
}

/// `String.trim`.
pub fn trim(text: &str) -> &str {
    text.trim_matches(|character| character <= ' ')
}

/// The zero of each script in the Basic Multilingual Plane that has decimal digits.
const ZEROS: [u16; 36] = [
    0x0660, 0x06F0, 0x07C0, 0x0966, 0x09E6, 0x0A66, 0x0AE6, 0x0B66, 0x0BE6, 0x0C66, 0x0CE6, 0x0D66, 0x0DE6, 0x0E50,
    0x0ED0, 0x0F20, 0x1040, 0x1090, 0x17E0, 0x1810, 0x1946, 0x19D0, 0x1A80, 0x1A90, 0x1B50, 0x1BB0, 0x1C40, 0x1C50,
    0xA620, 0xA8D0, 0xA900, 0xA9D0, 0xA9F0, 0xAA50, 0xABF0, 0xFF10,
];

/// `Character.digit`.
#[inline]
pub fn digit(character: char, radix: u32) -> Option<u32> {
    if character.is_ascii() {
        character.to_digit(radix)
    } else {
        foreign_digit(character).filter(|&digit| digit < radix)
    }
}

fn foreign_digit(character: char) -> Option<u32> {
    let distance = |from: u32, count: u32| u32::from(character).checked_sub(from).filter(|&distance| distance < count);
    let full_width_letter = distance(0xFF21, 26).or(distance(0xFF41, 26));
    full_width_letter.map(|letter| letter + 10).or_else(|| ZEROS.iter().find_map(|&zero| distance(zero.into(), 10)))
}

/// Whether a number is negative, and its digits, which are not checked yet.
pub fn split_sign(text: &str) -> Option<(bool, &str)> {
    let digits = text.strip_prefix(['-', '+']).unwrap_or(text);
    (!digits.is_empty()).then_some((text.starts_with('-'), digits))
}

/// `Long.parseLong`.
pub fn parse_long(text: &str, radix: u32) -> Option<i64> {
    let (negative, digits) = split_sign(text)?;
    let mut magnitude = 0_u64;
    for character in digits.chars() {
        // Checked multiplication is a library call in WASM, and only the last digits can overflow.
        let shifted =
            if magnitude < 1 << 58 { magnitude * u64::from(radix) } else { magnitude.checked_mul(radix.into())? };
        magnitude = shifted.checked_add(digit(character, radix)?.into())?;
    }
    if negative { 0_i64.checked_sub_unsigned(magnitude) } else { magnitude.try_into().ok() }
}

/// `Integer.parseInt`.
pub fn parse_int(text: &str) -> Option<i32> {
    parse_long(text, 10)?.try_into().ok()
}

/// The UTF-16 units of `text` from `start` up to `end`, which is cut to the text's length.
#[inline]
pub fn units(text: &str, start: usize, end: usize) -> impl Iterator<Item = u16> {
    text.encode_utf16().take(end).skip(start)
}

/// `String.length`.
#[inline]
pub fn length(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { text.encode_utf16().count() }
}

/// `String.substring`. None if it is out of bounds, or would cut a character in half.
#[inline]
pub fn substring(text: &str, start: usize, end: usize) -> Option<&str> {
    if text.is_ascii() {
        return text.get(start..end);
    }
    let offset = |wanted: usize| {
        let (mut units, mut bytes, mut characters) = (0, 0, text.chars());
        while units < wanted {
            let character = characters.next()?;
            (units, bytes) = (units + character.len_utf16(), bytes + character.len_utf8());
        }
        (units == wanted).then_some(bytes)
    };
    text.get(offset(start)?..offset(end)?)
}
