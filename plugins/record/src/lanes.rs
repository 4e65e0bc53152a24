//! Sixteen or sixty-four bytes at a time. A test's marks are one bit for each byte, the first byte lowest.

use std::ops::{BitAnd, BitOr};

use wide::{i8x16, u8x16};

pub const WIDTH: usize = 16;
pub const BLOCK_BYTES: usize = 4 * WIDTH;

#[derive(Clone, Copy)]
pub struct Lanes(u8x16);

/// A set of ASCII bytes. The low four bits pick an entry, and the others a bit of it.
pub type List = [u8; WIDTH];

pub const fn list(mut bytes: &[u8]) -> List {
    let mut list = [0; WIDTH];
    while let [byte, rest @ ..] = bytes {
        list[(*byte & 15) as usize] |= 1 << (*byte >> 4);
        bytes = rest;
    }
    list
}

/// Whether each lane has passed a test.
#[derive(Clone, Copy)]
pub struct Passed(u8x16);

impl Lanes {
    /// The bytes from `at` on, filled up with zeros past the end.
    #[inline(always)]
    pub fn load(bytes: &[u8], at: usize) -> Lanes {
        match bytes.get(at..at.wrapping_add(WIDTH)).and_then(<[u8]>::first_chunk) {
            Some(whole) => Lanes(u8x16::from_array(*whole)),
            None => Lanes::load_end(bytes, at),
        }
    }

    #[inline]
    fn load_end(bytes: &[u8], at: usize) -> Lanes {
        let Some(last) = bytes.last_chunk() else {
            return Lanes(u8x16::from_array(std::array::from_fn(|lane| bytes.get(at + lane).copied().unwrap_or(0))));
        };
        let slide = u8x16::splat((at + WIDTH - bytes.len()).min(WIDTH) as u8);
        Lanes(
            u8x16::from_array(*last).shuffle_zeroing(u8x16::from_array(std::array::from_fn(|lane| lane as u8)) + slide),
        )
    }

    #[inline(always)]
    pub fn is(self, byte: u8) -> Passed {
        Passed(self.0.simd_eq(u8x16::splat(byte)))
    }

    /// Sets bit 5, which makes `A` an `a`, `[` a `{` and `]` a `}`.
    #[inline(always)]
    pub fn folded(self) -> Lanes {
        Lanes(self.0 | u8x16::splat(0x20))
    }

    /// As signed numbers, the bytes outside ASCII are below all others.
    #[inline(always)]
    fn is_below(self, limit: i8) -> Passed {
        Passed(self.0.cast_signed().simd_lt(i8x16::splat(limit)).cast_unsigned())
    }

    /// Backslashes, control characters and bytes outside ASCII.
    #[inline(always)]
    pub fn is_unusual(self) -> Passed {
        self.is(b'\\') | self.is_below(0x20)
    }

    /// Only each lane's highest bit says so, which is all that marks take.
    #[inline(always)]
    pub fn is_outside_ascii(self) -> Passed {
        Passed(self.0)
    }

    #[inline(always)]
    pub fn is_digit(self) -> Passed {
        self.is_within(b'0', b'9')
    }

    /// Both are ASCII.
    #[inline(always)]
    pub fn is_within(self, lowest: u8, highest: u8) -> Passed {
        Lanes(self.0 + u8x16::splat(0x80 - lowest)).is_below(i8::MIN + (highest - lowest + 1) as i8)
    }

    #[inline(always)]
    pub fn is_listed(self, list: &List) -> Passed {
        const BITS: u8x16 = u8x16::from_array([1, 2, 4, 8, 16, 32, 64, 128, 0, 0, 0, 0, 0, 0, 0, 0]);
        let entries = u8x16::from_array(*list).shuffle_zeroing(self.0 & u8x16::splat(15));
        Passed((entries & BITS.shuffle_zeroing(self.0 >> 4)).simd_ne(u8x16::ZERO))
    }

    /// Appends the first `count` bytes. One store of fixed size is far cheaper than a call to copy.
    #[inline(always)]
    pub fn append(self, count: usize, out: &mut Vec<u8>) {
        let length = out.len() + count;
        out.extend_from_slice(self.0.as_array());
        out.truncate(length);
    }
}

impl Passed {
    #[inline(always)]
    pub fn marks(self) -> u32 {
        self.0.to_bitmask()
    }
}

impl BitOr for Passed {
    type Output = Passed;

    #[inline(always)]
    fn bitor(self, other: Passed) -> Passed {
        Passed(self.0 | other.0)
    }
}

impl BitAnd for Passed {
    type Output = Passed;

    #[inline(always)]
    fn bitand(self, other: Passed) -> Passed {
        Passed(self.0 & other.0)
    }
}

/// Up to 64 bytes. Near the end of a text it holds the last 64, and its marks leave out the earlier ones.
pub struct Block {
    lanes: [Lanes; 4],
    earlier: u32,
}

impl Block {
    /// `at` must lie within `bytes`.
    #[inline(always)]
    pub fn load(bytes: &[u8], at: usize) -> Block {
        let end = bytes.len().min(at + BLOCK_BYTES);
        match bytes[..end].last_chunk() {
            Some(whole) => Block::of(whole, at + BLOCK_BYTES - end),
            None => Block::of(&padded(bytes), at + BLOCK_BYTES - end),
        }
    }

    #[inline(always)]
    fn of(whole: &[u8; BLOCK_BYTES], earlier: usize) -> Block {
        let part = |index| Lanes::load(whole, index * WIDTH);
        Block { lanes: [part(0), part(1), part(2), part(3)], earlier: earlier as u32 }
    }

    #[inline(always)]
    pub fn marks(&self, test: impl Fn(Lanes) -> Passed) -> u64 {
        // On x86 LLVM would join the parts into a vector of 64 bits, and handle that bit by bit.
        let hide = |marks| if cfg!(target_arch = "x86_64") { std::hint::black_box(marks) } else { marks };
        let part = |index: usize| hide(test(self.lanes[index]).marks());
        (u64::from(part(0) | part(1) << WIDTH) | u64::from(part(2) | part(3) << WIDTH) << (2 * WIDTH)) >> self.earlier
    }

    /// Cheaper than marks, and may be true of the earlier bytes too.
    #[inline(always)]
    pub fn may_have(&self, test: impl Fn(Lanes) -> Passed) -> bool {
        let [first, second, third, fourth] = self.lanes;
        (test(first) | test(second) | test(third) | test(fourth)).marks() != 0
    }

    /// A mark for each byte.
    #[inline(always)]
    pub fn all(&self) -> u64 {
        u64::MAX >> self.earlier
    }
}

#[inline(never)]
fn padded(bytes: &[u8]) -> [u8; BLOCK_BYTES] {
    let mut whole = [0; BLOCK_BYTES];
    whole[BLOCK_BYTES - bytes.len()..].copy_from_slice(bytes);
    whole
}

/// The index of each mark, lowest first.
#[inline(always)]
pub fn indices(mut marks: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let index = (marks != 0).then(|| marks.trailing_zeros() as usize);
        marks &= marks.wrapping_sub(1);
        index
    })
}
