//! Zigzag integers of seven bits a byte, and byte strings with such a length.

pub const BYTES_MAX: usize = 10;

#[inline]
pub fn get(rest: &mut &[u8]) -> Option<i64> {
    let mut bits = 0;
    for (index, &byte) in rest.iter().take(BYTES_MAX).enumerate() {
        bits |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            *rest = &rest[index + 1..];
            return Some((bits >> 1) as i64 ^ -((bits & 1) as i64));
        }
    }
    None
}

/// The inner `None` is null.
#[inline]
pub fn get_bytes<'a>(rest: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match get(rest)? {
        ..0 => Some(None),
        length => rest.split_off(..usize::try_from(length).ok()?).map(Some),
    }
}

#[inline]
pub fn put(out: &mut Vec<u8>, value: i64) {
    let mut bits = (value << 1 ^ value >> 63) as u64;
    while bits >= 0x80 {
        out.push(bits as u8 | 0x80);
        bits >>= 7;
    }
    out.push(bits as u8);
}

#[inline]
pub fn put_bytes(out: &mut Vec<u8>, bytes: Option<&[u8]>) {
    put(out, bytes.map_or(-1, |bytes| bytes.len() as i64));
    out.extend_from_slice(bytes.unwrap_or_default());
}
