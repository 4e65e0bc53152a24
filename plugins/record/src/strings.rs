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
        let carried = self.escapes_next;
        let mut escaping = backslashes & !carried;
        // Most backslashes stand alone. In a row of them, each one that escapes disarms the next.
        while let followers @ 1.. = escaping & escaping << 1 {
            escaping ^= followers & !(followers << 1);
        }
        self.escapes_next = escaping >> 63;
        escaping << 1 | carried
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_are_those_that_reading_byte_by_byte_finds() {
        let (mut random, mut strings, mut is_escaped) = (fastrand::Rng::with_seed(1), Strings::default(), false);
        for round in 0..4000 {
            let (one, other) = (random.u64(..), random.u64(..));
            let backslashes = [one & other, one, one | other, u64::MAX][round % 4];
            let mut expected = 0;
            for bit in 0..64 {
                expected |= u64::from(is_escaped) << bit;
                is_escaped = !is_escaped && backslashes >> bit & 1 == 1;
            }
            assert_eq!(strings.escaped(backslashes), expected, "{backslashes:b}");
        }
    }
}
