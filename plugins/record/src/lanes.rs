//! Sixteen bytes at a time. Each test gives one bit for each byte, the first byte lowest.

pub const WIDTH: usize = 16;

#[derive(Clone, Copy)]
pub struct Lanes(imp::Vector);

impl Lanes {
    /// The bytes from `at` on, filled up with zeros past the end.
    #[inline(always)]
    pub fn load(bytes: &[u8], at: usize) -> Lanes {
        match bytes.get(at..at.wrapping_add(WIDTH)).and_then(<[u8]>::first_chunk) {
            Some(whole) => Lanes(imp::load(whole)),
            None => Lanes(imp::load_end(bytes, at)),
        }
    }

    #[inline(always)]
    pub fn equal(self, byte: u8) -> u32 {
        imp::equal(self.0, byte)
    }

    /// Bytes that equal `byte` once bit 5 is set, which makes `[` a `{` and `]` a `}`.
    #[inline(always)]
    pub fn equal_folded(self, byte: u8) -> u32 {
        imp::equal(imp::fold(self.0), byte)
    }

    /// Quotes, backslashes, control characters and bytes outside ASCII.
    #[inline(always)]
    pub fn not_plain(self) -> u32 {
        imp::not_plain(self.0)
    }

    /// Where `\u` starts, or a quote that has `first`, in either case, in `next` and a quote in `closing`.
    #[inline(always)]
    pub fn may_open_key(self, next: Lanes, closing: Lanes, first: u8) -> u32 {
        imp::may_open_key(self.0, next.0, closing.0, first | 0x20)
    }

    /// Quotes, backslashes and control characters.
    #[inline(always)]
    pub fn needs_escape(self) -> u32 {
        self.not_plain() & !self.not_ascii()
    }

    #[inline(always)]
    pub fn not_ascii(self) -> u32 {
        imp::not_ascii(self.0)
    }

    /// ASCII bytes that `table` lists: the low four bits pick an entry, and the others a bit of it.
    #[inline(always)]
    pub fn listed(self, table: &[u8; WIDTH]) -> u32 {
        imp::listed(self.0, table)
    }

    /// Appends the first `count` bytes. One store of fixed size is far cheaper than a call to copy.
    #[inline(always)]
    pub fn append(self, count: usize, out: &mut Vec<u8>) {
        let length = out.len() + count;
        out.extend_from_slice(&imp::bytes(self.0));
        out.truncate(length);
    }

    /// Bytes other than `0` to `9`. Bit 16 is always set.
    #[inline(always)]
    pub fn not_digit(self) -> u32 {
        !imp::digit(self.0)
    }
}

fn padded(bytes: &[u8], at: usize) -> [u8; WIDTH] {
    std::array::from_fn(|lane| bytes.get(at + lane).copied().unwrap_or(0))
}

#[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
mod imp {
    use std::arch::wasm32::*;

    use super::{WIDTH, padded};

    pub type Vector = v128;

    #[inline(always)]
    pub fn load(bytes: &[u8; WIDTH]) -> Vector {
        // SAFETY: the array is 16 readable bytes, and the load needs no alignment.
        unsafe { v128_load(bytes.as_ptr().cast()) }
    }

    #[inline]
    pub fn load_end(bytes: &[u8], at: usize) -> Vector {
        let Some(last) = bytes.last_chunk() else { return load(&padded(bytes, at)) };
        // Slides the last 16 bytes down; a swizzle gives zero for lanes past the end.
        let slide = u8x16_splat((at + WIDTH - bytes.len()).min(WIDTH) as u8);
        u8x16_swizzle(load(last), u8x16_add(u8x16(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15), slide))
    }

    #[inline(always)]
    pub fn equal(lanes: Vector, byte: u8) -> u32 {
        u8x16_bitmask(u8x16_eq(lanes, u8x16_splat(byte))).into()
    }

    #[inline(always)]
    pub fn fold(lanes: Vector) -> Vector {
        v128_or(lanes, u8x16_splat(0x20))
    }

    #[inline(always)]
    pub fn not_plain(lanes: Vector) -> u32 {
        let marks = v128_or(u8x16_eq(lanes, u8x16_splat(b'"')), u8x16_eq(lanes, u8x16_splat(b'\\')));
        // As signed numbers, the bytes outside ASCII are below a space too.
        u8x16_bitmask(v128_or(marks, i8x16_lt(lanes, i8x16_splat(0x20)))).into()
    }

    #[inline(always)]
    pub fn may_open_key(here: Vector, next: Vector, closing: Vector, first: u8) -> u32 {
        let is = |lanes, byte| u8x16_eq(lanes, u8x16_splat(byte));
        let key = v128_and(v128_and(is(here, b'"'), is(closing, b'"')), is(fold(next), first));
        u8x16_bitmask(v128_or(key, v128_and(is(here, b'\\'), is(next, b'u')))).into()
    }

    #[inline(always)]
    pub fn not_ascii(lanes: Vector) -> u32 {
        u8x16_bitmask(lanes).into()
    }

    #[inline(always)]
    pub fn listed(lanes: Vector, table: &[u8; WIDTH]) -> u32 {
        let entries = u8x16_swizzle(load(table), v128_and(lanes, u8x16_splat(15)));
        let bits = u8x16_swizzle(u64x2(0x8040_2010_0804_0201, 0), u8x16_shr(lanes, 4));
        (!u8x16_bitmask(u8x16_eq(v128_and(entries, bits), u8x16_splat(0)))).into()
    }

    #[inline(always)]
    pub fn bytes(lanes: Vector) -> [u8; WIDTH] {
        // SAFETY: both types are 16 bytes, of which every value is valid.
        unsafe { std::mem::transmute(lanes) }
    }

    #[inline(always)]
    pub fn digit(lanes: Vector) -> u32 {
        u8x16_bitmask(v128_and(i8x16_gt(lanes, i8x16_splat(0x2f)), i8x16_lt(lanes, i8x16_splat(0x3a)))).into()
    }
}

#[cfg(not(all(target_arch = "wasm32", target_feature = "simd128")))]
mod imp {
    use super::{WIDTH, padded};

    pub type Vector = [u8; WIDTH];

    fn mask(lanes: Vector, test: impl Fn(u8) -> bool) -> u32 {
        lanes.iter().enumerate().fold(0, |mask, (lane, &byte)| mask | u32::from(test(byte)) << lane)
    }

    pub fn load(bytes: &[u8; WIDTH]) -> Vector {
        *bytes
    }

    pub fn load_end(bytes: &[u8], at: usize) -> Vector {
        padded(bytes, at)
    }

    pub fn equal(lanes: Vector, byte: u8) -> u32 {
        mask(lanes, |lane| lane == byte)
    }

    pub fn fold(lanes: Vector) -> Vector {
        lanes.map(|lane| lane | 0x20)
    }

    pub fn not_plain(lanes: Vector) -> u32 {
        mask(lanes, |lane| matches!(lane, b'"' | b'\\' | ..0x20 | 0x80..))
    }

    pub fn may_open_key(here: Vector, next: Vector, closing: Vector, first: u8) -> u32 {
        equal(here, b'"') & equal(closing, b'"') & equal(fold(next), first) | equal(here, b'\\') & equal(next, b'u')
    }

    pub fn not_ascii(lanes: Vector) -> u32 {
        mask(lanes, |lane| !lane.is_ascii())
    }

    pub fn listed(lanes: Vector, table: &[u8; WIDTH]) -> u32 {
        mask(lanes, |lane| lane.is_ascii() && table[usize::from(lane & 15)] >> (lane >> 4) & 1 == 1)
    }

    pub fn bytes(lanes: Vector) -> [u8; WIDTH] {
        lanes
    }

    pub fn digit(lanes: Vector) -> u32 {
        mask(lanes, |lane| lane.is_ascii_digit())
    }
}
