//! The pieces that times are made of.

use crate::zone::OFFSET_HOURS_MAX;

pub const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
pub const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

/// The text that is yet to be read. After a `None`, it is at no certain place.
#[derive(Clone, Copy)]
pub struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    #[inline(always)]
    pub fn take(&mut self, byte: u8) -> bool {
        let found = self.0.first() == Some(&byte);
        self.0 = &self.0[usize::from(found)..];
        found
    }

    #[inline(always)]
    pub fn take_while(&mut self, test: impl Fn(&u8) -> bool) -> &'a [u8] {
        let (taken, rest) = self.0.split_at(self.0.iter().take_while(|byte| test(byte)).count());
        self.0 = rest;
        taken
    }

    /// Takes `word` in any letter case.
    pub fn take_word(&mut self, word: &str) -> bool {
        let found = self.0.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word.as_bytes()));
        self.0 = &self.0[if found { word.len() } else { 0 }..];
        found
    }

    #[inline(always)]
    pub fn take_spaces(&mut self) -> bool {
        !self.take_while(u8::is_ascii_whitespace).is_empty()
    }

    #[inline(always)]
    pub fn sign(&mut self) -> Option<i32> {
        if self.take(b'-') { Some(-1) } else { self.take(b'+').then_some(1) }
    }

    #[inline(always)]
    pub fn number(&mut self, digits_min: usize, digits_max: usize) -> Option<i32> {
        let (mut value, mut digits) = (0, 0);
        while digits < digits_max
            && let [digit @ b'0'..=b'9', rest @ ..] = self.0
        {
            (value, digits, self.0) = (value * 10 + i32::from(digit - b'0'), digits + 1, rest);
        }
        (digits >= digits_min).then_some(value)
    }

    /// The digits after a decimal point, as millionths.
    #[inline]
    pub fn fraction_us(&mut self) -> Option<i32> {
        let before = self.0.len();
        let value = self.number(1, 6)?;
        let scale = [100_000, 10_000, 1000, 100, 10, 1][before - self.0.len() - 1];
        self.take_while(u8::is_ascii_digit);
        Some(value * scale)
    }

    /// One of `names`, whole or cut to three letters. Gives its number, from 1.
    #[inline]
    pub fn name(&mut self, names: &[&str]) -> Option<i32> {
        let (start, rest) = self.0.split_first_chunk::<3>()?;
        let start = start.map(|letter| letter | 0x20);
        let index = names.iter().position(|name| name.as_bytes().first_chunk() == Some(&start))?;
        self.0 = rest;
        if rest.first().is_some_and(u8::is_ascii_alphabetic) {
            self.take_word(&names[index][3..]);
        }
        Some(index as i32 + 1)
    }

    /// Whether it is after noon.
    pub fn meridiem(&mut self) -> Option<bool> {
        if self.take_word("pm") || self.take_word("下午") {
            return Some(true);
        }
        (self.take_word("am") || self.take_word("上午")).then_some(false)
    }

    /// Seconds east of UTC, from `Z`, `UTC`, `+08`, `+0800`, `+08:00`, `GMT+8` and the like.
    #[inline]
    pub fn offset(&mut self) -> Option<i32> {
        let is_named =
            self.0.first()?.is_ascii_alphabetic() && ["z", "utc", "gmt"].iter().any(|name| self.take_word(name));
        let Some(sign) = self.sign() else { return is_named.then_some(0) };
        let hours = self.number(1, 2)?;
        let has_minutes = self.take(b':') || self.0.first().is_some_and(u8::is_ascii_digit);
        let minutes = if has_minutes { self.number(2, 2)? } else { 0 };
        (hours <= OFFSET_HOURS_MAX && minutes < 60).then_some(sign * (hours * 60 + minutes) * 60)
    }
}
