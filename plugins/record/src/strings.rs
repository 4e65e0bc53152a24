//! Which bytes of a JSON text are inside strings, a block at a time and with no branch for each string.

#[derive(Default)]
pub struct Strings {
    /// All ones if the last block ended inside a string.
    inside: u64,
    /// One if it ended with a backslash that escapes the next byte.
    escapes_next: u64,
}

impl Strings {
    /// The bytes that follow a backslash which is not itself escaped.
    #[inline(always)]
    pub fn escaped(&mut self, backslashes: u64) -> u64 {
        const ODD: u64 = 0xaaaa_aaaa_aaaa_aaaa;
        let unescaped = backslashes & !self.escapes_next;
        // The borrow runs through each row of backslashes, and flips it or not by where the row starts.
        let alternating = ((unescaped << 1 | ODD).wrapping_sub(unescaped)) ^ ODD;
        let escaped = alternating ^ (backslashes | self.escapes_next);
        self.escapes_next = (alternating & backslashes) >> 63;
        escaped
    }

    #[inline(always)]
    pub fn is_in_escape(&self) -> bool {
        self.escapes_next != 0
    }

    /// From each opening quote up to the closing one. `quotes` are those that are not escaped.
    #[inline(always)]
    pub fn inside(&mut self, quotes: u64) -> u64 {
        // A running parity.
        let inside = [1, 2, 4, 8, 16, 32].iter().fold(quotes, |bits, shift| bits ^ bits << shift) ^ self.inside;
        self.inside = (inside as i64 >> 63) as u64;
        inside
    }
}
