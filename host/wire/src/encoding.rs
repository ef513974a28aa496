//! The protocol's integers and strings. Readers advance their slice, and give None when it is too short.

#[inline]
pub fn take_array<const N: usize>(input: &mut &[u8]) -> Option<[u8; N]> {
    let (head, rest) = input.split_first_chunk()?;
    *input = rest;
    Some(*head)
}

#[inline]
pub fn take_u16(input: &mut &[u8]) -> Option<u16> {
    take_array(input).map(u16::from_le_bytes)
}

#[inline]
pub fn take_length(input: &mut &[u8]) -> Option<u64> {
    match *input.split_off_first()? {
        small @ 0..=0xFA => Some(small.into()),
        0xFC => take_u16(input).map(u64::from),
        0xFD => take_array(input).map(|[low, middle, high]| u32::from_le_bytes([low, middle, high, 0]).into()),
        0xFE => take_array(input).map(u64::from_le_bytes),
        _ => None,
    }
}

#[inline]
pub fn take_string<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = usize::try_from(take_length(input)?).ok()?;
    input.split_off(..length)
}

#[inline]
pub fn put_length(output: &mut Vec<u8>, length: u64) {
    let (marker, width) = match length {
        0..=0xFA => return output.push(length as u8),
        0xFB..=0xFFFF => (0xFC, 2),
        0x1_0000..=0xFF_FFFF => (0xFD, 3),
        _ => (0xFE, 8),
    };
    output.push(marker);
    output.extend_from_slice(&length.to_le_bytes()[..width]);
}

#[inline]
pub fn put_string(output: &mut Vec<u8>, string: &[u8]) {
    put_length(output, string.len() as u64);
    output.extend_from_slice(string);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lengths_round_trip_at_every_width() {
        for (length, bytes) in [(0, 1), (250, 1), (251, 3), (65_535, 3), (65_536, 4), (0xFF_FFFF, 4), (1 << 24, 9)] {
            let mut output = Vec::new();
            put_length(&mut output, length);
            assert_eq!(output.len(), bytes);
            assert_eq!(take_length(&mut &output[..]), Some(length));
            assert_eq!(take_length(&mut &output[..bytes - 1]), None);
        }
    }
}
